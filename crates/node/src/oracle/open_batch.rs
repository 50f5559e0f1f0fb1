//! What the sessions of one batch share while they run: which pages are taken, and the reports that are not stored yet.
//!
//! Small proofs are stored many at a time, since a commit for each would cost more than its fetch. A crash loses those
//! that wait here, and the Worker is then offered their pages again.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};

use earnest_evidence::Claim;
use earnest_protocol::message::{MAX_PARTS, PageOutcome, PageReport};
use earnest_protocol::oracle::{Oracle, Tally};
use earnest_protocol::{Cause, Reason};
use nostr::EventId;
use parking_lot::Mutex;

use super::live_sessions::LiveSession;
use super::notary::FailedFetch;
use crate::MAX_FILES_BYTES;
use crate::witness::{FetchOrder, SESSIONS_OF_A_BATCH};

/// Proofs are stored once they have this many bytes together.
const PART_BYTES: usize = 2 << 20;
/// A page whose connection has failed gets one more fetch.
const FETCHES_OF_A_PAGE: u8 = 2;

/// The batches that have a session, by their selections.
pub type OpenBatches = Mutex<HashMap<EventId, Weak<OpenBatch>>>;

/// One session's hold on its batch.
pub type Seat = Arc<OpenBatch>;

pub struct OpenBatch {
    /// The bounty as it was when the first of the sessions began.
    pub oracle: Oracle,
    /// What to fetch for each page, and what its proof has to show.
    pub pages: Vec<(FetchOrder, Claim)>,
    pub progress: Mutex<Progress>,
    pub _live: LiveSession,
}

pub struct Progress {
    pages: Vec<PageState>,
    proofs: Vec<PageReport>,
    bytes_of_proofs: usize,
    /// The last failure of each page. They are stored last, as a further fetch may yet succeed.
    failures: BTreeMap<usize, PageReport>,
    parts: usize,
    /// The bytes of all proofs so far, stored or not.
    bytes_in_all: usize,
    /// Why the Worker gets no further session, if it has fallen silent or is in the wrong place.
    pub fault: Option<Cause>,
    /// The Worker has said that it is done, or the deadline has come.
    pub is_over: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum PageState {
    Free { fetches_left: u8 },
    Taken { fetches_left: u8 },
    Over,
}

impl Progress {
    pub fn after(tally: &Tally, pages: usize) -> Self {
        let state_of = |page| match tally.has_reported_on(page) {
            true => PageState::Over,
            false => PageState::Free { fetches_left: FETCHES_OF_A_PAGE },
        };
        let parts = tally.parts().attachments();
        Self {
            pages: (0..pages).map(state_of).collect(),
            proofs: Vec::new(),
            bytes_of_proofs: 0,
            failures: BTreeMap::new(),
            parts: parts.len(),
            bytes_in_all: parts.iter().map(|part| part.size).sum(),
            fault: None,
            is_over: false,
        }
    }

    pub fn free_pages(&self) -> Vec<usize> {
        (0..self.pages.len()).filter(|page| matches!(self.pages[*page], PageState::Free { .. })).collect()
    }

    /// Takes a page for one fetch. The error is what the Worker is told.
    pub fn take(&mut self, page: usize) -> Result<(), Reason> {
        // Each page under way can still make a part, and so can the failures.
        if self.bytes_in_all >= MAX_FILES_BYTES || self.parts + SESSIONS_OF_A_BATCH >= MAX_PARTS {
            return Err(Reason::NoRoom);
        }
        let Some(PageState::Free { fetches_left }) = self.pages.get(page).copied() else { return Err(Reason::Busy) };
        self.pages[page] = PageState::Taken { fetches_left: fetches_left - 1 };
        Ok(())
    }

    /// Keeps a proof that passes. Gives the reports of a part, once there are enough for one.
    pub fn add_proof(&mut self, page: usize, proof: Vec<u8>) -> Option<Vec<PageReport>> {
        self.pages[page] = PageState::Over;
        self.failures.remove(&page);
        self.bytes_of_proofs += proof.len();
        self.bytes_in_all += proof.len();
        self.proofs.push(PageReport { page, status: None, outcome: PageOutcome::Proof(proof) });
        if self.bytes_of_proofs < PART_BYTES {
            return None;
        }
        self.bytes_of_proofs = 0;
        self.parts += 1;
        Some(std::mem::take(&mut self.proofs))
    }

    pub fn add_failure(&mut self, page: usize, FailedFetch { cause, status }: FailedFetch) {
        self.pages[page] = match self.pages[page] {
            PageState::Taken { fetches_left: fetches_left @ 1.. } if !cause.reason.is_witnessed() => {
                PageState::Free { fetches_left }
            }
            _ => PageState::Over,
        };
        // A page that the Worker has left is as good as not begun, and a later session may have it.
        if !matches!(cause.reason, Reason::WorkerBrokeOff | Reason::Stalled) {
            self.failures.insert(page, PageReport { page, status, outcome: PageOutcome::Failure(cause) });
        }
    }

    /// All that is not stored yet.
    pub fn into_reports(self) -> Vec<PageReport> {
        self.proofs.into_iter().chain(self.failures.into_values()).collect()
    }
}
