//! The search for the answer that an approved try has paid for.

use nostr::{Keys, Timestamp};

use super::FundedBounty;
use crate::message::{Direct, Request, Terms};
use crate::{Approval, Ignored, RETAIN, Result, Signed, Step};

/// How long an approval waits for its evidence before it is reported without. Fetching goes on.
pub(super) const PATIENCE_FOR_EVIDENCE: u64 = 120;

impl FundedBounty {
    /// The approved evidence, by who approved it. Empty unless the bounty is approved.
    pub fn approvals(&self, terms: &Terms) -> Vec<Approval> {
        if self.is_approved() { Approval::gather(terms, self.panel.approvals(), &self.results) } else { Vec::new() }
    }

    /// Whether the blobs of the approvals are stored, as far as they could be had.
    pub fn has_evidence(&self) -> bool {
        self.has_evidence
    }

    /// The date that the Worker gave its first result. A witnessed page has none, as its result is the Oracle's.
    pub fn delivered_at(&self) -> Option<Timestamp> {
        let workers_own = self.results.iter().filter(|result| result.author() == self.selection.worker());
        workers_own.map(|result| result.event.created_at).min()
    }

    /// How many approvals have come together with their result.
    pub(super) fn approvals_with_results(&self) -> usize {
        self.panel.approvals().filter(|(_, judged)| self.results.iter().any(|one| one.event.id == *judged)).count()
    }

    pub(super) fn knows_what_was_approved(&self) -> bool {
        self.panel.approves() && self.approvals_with_results() == self.panel.approvals().count()
    }

    pub(in crate::requester) fn ask_for_result(
        &self,
        request: &Signed<Request>,
        keys: &Keys,
        step: &mut Step,
    ) -> Result<()> {
        ensure!(self.seeks_answer && self.is_approved(), Ignored::Untimely);
        for oracle in self.selection.oracles() {
            let message = Direct::ResultRequest.sign_as(keys, request.id(), oracle, step.env)?;
            step.outbox.resend(&message, &self.selection.relays(request));
        }
        Ok(())
    }

    pub(super) fn show_evidence(&mut self) {
        self.has_evidence = true;
        self.awaits_evidence_until = None;
    }

    /// Begins the wait for missing evidence anew, for someone who comes back for it.
    pub(in crate::requester) fn await_evidence(&mut self, now: Timestamp) {
        if self.seeks_answer && self.panel.approves() && !self.has_evidence {
            self.awaits_evidence_until = Some(now + PATIENCE_FOR_EVIDENCE);
        }
    }

    /// Whether an Oracle may yet approve a proof of its own. Its verdict may settle a difference.
    pub(super) fn is_a_version_undecided(&self) -> bool {
        let has_own_versions = self.results.iter().any(|result| result.author() != self.selection.worker());
        has_own_versions && self.panel.undecided().next().is_some()
    }

    pub(super) fn has_saved_all(&self) -> bool {
        self.knows_what_was_approved() && self.saved_approvals == self.approvals_with_results()
    }

    pub(super) fn end_of_search(&self) -> Timestamp {
        self.selection.locktime + if self.has_saved_all() { 0 } else { RETAIN }
    }
}
