//! A batch: many pages under one escrow, of which the Worker is paid for just those that are proven.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use url::Url;

use super::{BlobKey, EscrowType, Factor, Terms, Visibility, WebRequirements, WorkResult};
use crate::{BountyId, Cause};

pub const MAX_PAGES: usize = 200;
/// The most blobs that an Oracle reports a batch's pages in. Their keys fit into one result.
pub const MAX_PARTS: usize = 50;

/// What a request shows of its batch. The URLs come with the selection.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Batch {
    /// How many of the pages each host has.
    pub hosts: BTreeMap<String, u8>,
    /// The batch in which another Worker has failed at these pages.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rest_of: Option<BountyId>,
}

/// What an Oracle has made of one page, which is named by its place in the selection.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PageReport {
    pub page: usize,
    /// The HTTP status of an answer that fails the terms. It is only the Oracle's word.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    #[serde(flatten)]
    pub outcome: PageOutcome,
}

#[serde_with::serde_as]
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PageOutcome {
    /// A proof that passes the terms.
    Proof(#[serde_as(as = "serde_with::Bytes")] Vec<u8>),
    Failure(Cause),
}

/// The reports on some of a batch's pages, as one attachment of its result.
pub struct Part {
    pub(crate) attached: WorkResult,
    pub(crate) proven: Vec<usize>,
    pub(crate) failed: Vec<usize>,
}

impl Batch {
    pub fn of(urls: &[Url], rest_of: Option<BountyId>) -> Self {
        let mut hosts = BTreeMap::<_, u8>::new();
        for url in urls {
            let count = hosts.entry(url.host_str().unwrap_or_default().to_owned()).or_default();
            *count = count.saturating_add(1);
        }
        Self { hosts, rest_of }
    }

    pub fn pages(&self) -> usize {
        self.hosts.values().copied().map(usize::from).sum()
    }

    /// Checks that one Oracle can split the escrow by its own word. The error completes "its content …".
    pub(super) fn validate(&self, terms: &Terms, web: &WebRequirements) -> Result<(), String> {
        let pages = self.pages();
        ensure!((1..=MAX_PAGES).contains(&pages), "has a batch of no pages, or of more than 200");
        let is_a_host = |(host, count): (&String, &u8)| *count > 0 && web.root_of(host).is_ok();
        ensure!(self.hosts.iter().all(is_a_host), "has a batch with a host that cannot be fetched from");
        ensure!(terms.bid().to_u64().is_multiple_of(pages as u64), "bids no whole number of sats for each page");
        // Oracles that differ on one page would release different proofs, and a preimage opens all or none.
        let has_one_signer = terms.escrow_type == EscrowType::P2pkQuorum && terms.quorum.min_approvals == 1;
        ensure!(has_one_signer, "has a batch under a quorum or an htlc");
        ensure!(terms.tries == Some(1), "has a batch with further tries");
        let is_only_witnessed =
            terms.uses_witness_notary() && !terms.needs(Factor::Oracle) && !terms.needs(Factor::AiCheck);
        ensure!(is_only_witnessed, "has a batch for an outside notary or a judge");
        ensure!(
            !web.login && terms.visibility == Visibility::RequesterOnly,
            "has a batch that is public or has a login"
        );
        Ok(())
    }
}

impl Part {
    /// Encrypts the reports, and gives the blob that `server` has to serve.
    pub fn seal(reports: &[PageReport], server: Url, rng: &mut (impl rand::Rng + rand::CryptoRng)) -> (Self, Vec<u8>) {
        let mut plaintext = Vec::new();
        ciborium::into_writer(reports, &mut plaintext).expect("writing to memory does not fail");
        let (key, blob) = BlobKey::encrypt(&plaintext, rng);
        let mut part = Self { attached: WorkResult::default(), proven: Vec::new(), failed: Vec::new() };
        part.attached.attach(super::Attached::Pages, &blob, key, vec![server]);
        for PageReport { page, outcome, .. } in reports {
            match outcome {
                PageOutcome::Proof(_) => part.proven.push(*page),
                PageOutcome::Failure(_) => part.failed.push(*page),
            }
        }
        (part, blob)
    }

    /// The reports in a decrypted blob, or `None` if it holds something else.
    pub fn read(plaintext: &[u8]) -> Option<Vec<PageReport>> {
        ciborium::from_reader(plaintext).ok()
    }
}
