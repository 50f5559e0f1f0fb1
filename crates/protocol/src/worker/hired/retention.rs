//! How long a Worker keeps a finished bounty's escrow and the files that it sent.

use nostr::Timestamp;

use super::{HiredBounty, Phase};
use crate::releases::Releases;
use crate::{RETAIN, Reason};

impl HiredBounty {
    /// The blobs are stored before the result that names them.
    pub(in crate::worker) fn keeps_blobs(&self) -> bool {
        self.phase == Phase::Preparing || self.sent.is_some()
    }

    pub(in crate::worker) fn compact_if_over(&mut self, now: Timestamp) {
        if matches!(self.phase, Phase::Paid(_)) || self.gives_up_escrow_at().is_some_and(|time| time <= now) {
            self.compact();
        }
        if self.drops_sent_at().is_some_and(|time| time <= now) {
            self.sent = None;
        }
    }

    /// Files take up to 64 MiB for each job, so they go once no verdict on them is awaited any more.
    pub(super) fn drops_sent_at(&self) -> Option<Timestamp> {
        self.sent.is_some().then(|| self.sealed.selection.locktime + RETAIN)
    }

    /// An unpaid bounty keeps its escrow for a week after the locktime, in case a release still comes. One whose result
    /// got no verdict keeps it for good.
    pub(super) fn gives_up_escrow_at(&self) -> Option<Timestamp> {
        let is_given_up = matches!(&self.phase, Phase::Unpaid(why) if *why != Reason::NoRelease);
        (is_given_up && self.escrow.is_some()).then(|| self.sealed.selection.locktime + RETAIN)
    }

    /// Drops the tokens, the releases and the ciphertexts. What is left is history.
    pub(super) fn compact(&mut self) {
        self.sealed.compact();
        self.escrow = None;
        self.releases = Releases::default();
    }
}
