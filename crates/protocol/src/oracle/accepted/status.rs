//! How an accepted try stands, and what it waits for.

use super::{AcceptedBounty, Phase};
use crate::message::{RefusalCode, Request};
use crate::oracle::{OracleStatus, Tally, Task};
use crate::{Amount, Conduct};

impl AcceptedBounty {
    pub(in crate::oracle) fn status(&self) -> OracleStatus {
        let selection = &self.sealed.selection;
        let fee = selection.commitment(self.oracle()).map_or(Amount::ZERO, |own| selection.fee_of(own));
        match &self.phase {
            Phase::Undecided(_) if self.result.is_none() => OracleStatus::Accepted { fee },
            Phase::Undecided(_) if self.referred.is_some() => OracleStatus::Referred,
            Phase::Undecided(_) => OracleStatus::Judging,
            Phase::Withdrawn => match self.refusal.as_ref().map(|refusal| (refusal.code, refusal.cause())) {
                Some((RefusalCode::Failed, reason)) => OracleStatus::Rejected { failures: vec![reason] },
                Some((RefusalCode::Dropped, reason)) => OracleStatus::Dropped { reason },
                _ => OracleStatus::Withdrawn,
            },
            Phase::Ruled(ruling) if self.is_approved() => {
                OracleStatus::Approved { amount: ruling.verdict.pay(selection) }
            }
            Phase::Ruled(ruling) => OracleStatus::Rejected { failures: ruling.verdict.failures.clone() },
        }
    }

    pub(in crate::oracle) fn tasks(&self, request: &Request) -> Vec<Task> {
        let is_timed = request.terms.uses_witness_notary() && request.terms.tries.is_some();
        match &self.phase {
            Phase::Undecided(_) if self.is_open() && is_timed => vec![Task::AwaitSession(self.sealed.event.id)],
            Phase::Undecided(_) if self.result.is_some() && self.referred.is_none() => vec![Task::Judge],
            Phase::Ruled(ruling) => Vec::from_iter(ruling.task()),
            Phase::Undecided(_) | Phase::Withdrawn => Vec::new(),
        }
    }

    /// What the try has shown of its Worker. A site that is down, or whose answer fails, shows nothing.
    pub(in crate::oracle) fn conduct(&self, request: &Request) -> Option<Conduct> {
        match (&self.phase, &self.refusal) {
            _ if self.is_approved() => {
                Conduct::of_approval(self.tally.as_ref().map(Tally::proven_pages), request.terms.pages())
            }
            (Phase::Ruled(_), _) if !request.terms.uses_witness_notary() => Some(Conduct::Failed),
            (_, Some(refusal)) if refusal.code == RefusalCode::Dropped && !refusal.cause().may_be_the_sites() => {
                Some(Conduct::Failed)
            }
            _ => None,
        }
    }
}
