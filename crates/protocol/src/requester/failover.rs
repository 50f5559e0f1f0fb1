//! What a try says of its Worker, and whether another Worker is worth a try.

use nostr::{PublicKey, Timestamp};

use super::{Ending, FundedBounty};
use crate::message::{RefusalCode, Request};
use crate::{Conduct, Mark};

/// How long the returns of further Oracles are waited for, so that they can judge the next try too.
const WAIT_FOR_SPARE_ORACLES: u64 = 3;

/// What can follow a try.
pub enum Prospect {
    /// That depends on what is yet to come, or on this time.
    Unknown(Option<Timestamp>),
    /// Its escrow is back, and these Oracles will judge another Worker for the fee that they have.
    AnotherTry(Vec<PublicKey>),
    End,
}

impl FundedBounty {
    /// Another try follows only once the mint has given this escrow back, so no two Workers can be paid.
    pub(super) fn prospect(&self, request: &Request, now: Timestamp) -> Prospect {
        let way_back = self.way_back();
        match self.ending() {
            None => return Prospect::Unknown(None),
            Some(_) if !self.may_be_the_workers_fault(request) => return Prospect::End,
            Some(_) => {}
        }
        let Some(taken_at) = way_back.taken_at() else {
            return if way_back.is_awaited() { Prospect::Unknown(None) } else { Prospect::End };
        };
        let paid = self.selection().oracles().filter(|oracle| self.panel().has_acceptance_of(*oracle));
        let (ready, others): (Vec<_>, Vec<_>) = paid.partition(|oracle| way_back.returned_by().contains(oracle));
        if !others.is_empty() && now < taken_at + WAIT_FOR_SPARE_ORACLES {
            return Prospect::Unknown(Some(taken_at + WAIT_FOR_SPARE_ORACLES));
        }
        if ready.len() < request.terms.quorum.min_approvals { Prospect::End } else { Prospect::AnotherTry(ready) }
    }

    /// Whether an Oracle has seen the site's answer, passing or not.
    fn has_reached_the_site(&self, request: &Request) -> bool {
        let is_judged = self.is_approved() || !self.panel().failures().is_empty();
        let has_failed = self.panel().main_refusal().is_some_and(|refusal| refusal.code == RefusalCode::Failed);
        has_failed || (is_judged && request.terms.uses_witness_notary())
    }

    fn may_be_the_workers_fault(&self, request: &Request) -> bool {
        use Ending::{NoResult, Rejected, WorkerDropped, WorkerRefused};
        let is_about_the_work =
            matches!(self.ending(), Some(Rejected { .. } | WorkerRefused { .. } | WorkerDropped { .. } | NoResult));
        is_about_the_work && !self.has_reached_the_site(request)
    }
}

/// What these tries of one bounty have shown of their Workers.
pub(super) fn marks(tries: &[&FundedBounty], request: &Request) -> Vec<Mark> {
    let is_the_site_up = tries.iter().any(|one| one.is_approved() || one.has_reached_the_site(request));
    let conduct = |one: &FundedBounty| match one.ending()? {
        Ending::Approved { .. } => Conduct::of_approval(one.panel().proven_pages(), request.terms.pages()),
        _ if !one.may_be_the_workers_fault(request) => None,
        Ending::WorkerRefused { refusal } | Ending::WorkerDropped { refusal }
            if refusal.cause().may_be_the_sites() && !is_the_site_up =>
        {
            None
        }
        // Without the Oracles' word, it may be they who are down.
        _ if !one.panel().is_against() => None,
        _ => Some(Conduct::Failed),
    };
    tries.iter().filter_map(|one| Some(Mark { worker: one.selection().worker(), conduct: conduct(one)? })).collect()
}
