//! The pages of a batch that an Oracle has reported on so far, and whose proofs of the escrow that makes them.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::message::{MAX_PARTS, Part, Sealed, WorkResult};
use crate::shares::share_netting;
use crate::{Ignored, Result};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    /// The mint's fee for each proof of the escrow, in thousandths of a sat.
    fee_ppk: u64,
    parts: WorkResult,
    proven: BTreeSet<usize>,
    failed: BTreeSet<usize>,
}

/// Who gets which proofs of the escrow, by their places in the token. No proof is in both lists.
pub struct Split {
    pub proven_pages: usize,
    pub for_the_worker: Vec<usize>,
    pub for_the_requester: Vec<usize>,
}

impl Tally {
    pub(super) fn new(fee_ppk: u64) -> Self {
        Self { fee_ppk, parts: WorkResult::default(), proven: BTreeSet::new(), failed: BTreeSet::new() }
    }

    pub fn has_reported_on(&self, page: usize) -> bool {
        self.proven.contains(&page) || self.failed.contains(&page)
    }

    pub fn parts(&self) -> &WorkResult {
        &self.parts
    }

    pub(super) fn proven_pages(&self) -> usize {
        self.proven.len()
    }

    pub(super) fn add(&mut self, part: Part, pages: usize) -> Result<()> {
        let are_new = part.proven.iter().chain(&part.failed).all(|page| *page < pages && !self.has_reported_on(*page));
        ensure!(are_new && self.parts.attachments().len() < MAX_PARTS, Ignored::Untimely);
        self.parts.append(part.attached);
        self.proven.extend(part.proven);
        self.failed.extend(part.failed);
        Ok(())
    }

    pub(super) fn split(&self, sealed: &Sealed) -> Split {
        let amounts = sealed.tokens.escrow.amounts();
        let all = 0..amounts.len();
        let proven_pages = self.proven.len();
        let for_the_worker = if proven_pages == sealed.selection.pages.len() {
            // What the escrow holds for fees beyond the Worker's would cost as much to take back.
            all.clone().collect()
        } else {
            share_netting(&amounts, sealed.selection.pay_for(proven_pages).to_u64(), self.fee_ppk)
        };
        let for_the_requester = all.filter(|place| !for_the_worker.contains(place)).collect();
        Split { proven_pages, for_the_worker, for_the_requester }
    }
}
