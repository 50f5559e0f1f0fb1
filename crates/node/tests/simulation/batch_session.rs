//! A session in which an Oracle witnesses the pages of a batch. It stores them in parts, and a crash loses the others.

use std::cell::Cell;
use std::collections::VecDeque;
use std::rc::Rc;

use earnest_evidence::FailureCode;
use earnest_protocol::message::{PageOutcome, PageReport, Part};
use earnest_protocol::oracle::{AcceptedBounty, Oracle, Outcome, SessionEnd};
use earnest_protocol::{BountyId, Hash32, Reason};
use nostr::EventId;
use rand::Rng;
use tokio_util::sync::CancellationToken;

use crate::notary::Session;
use crate::world::{Conduct, Who, World};
use crate::{oracle, worker};

/// What the Oracle's process has in memory of the session.
struct BatchSession {
    host: Who,
    carrier: Who,
    carriers_life: CancellationToken,
    id: BountyId,
    selection: EventId,
    wanted: VecDeque<usize>,
    /// The milliseconds that a page takes, and so does the end.
    pace: u64,
    unreported: Vec<PageReport>,
    seen_by_the_worker: Rc<Cell<Session>>,
}

/// Offers the Worker the pages that are not reported on. The session is over within `length` milliseconds.
pub fn begin(
    world: &mut World,
    carrier: Who,
    id: BountyId,
    accepted: &AcceptedBounty,
    length: u64,
    seen_by_the_worker: Rc<Cell<Session>>,
) {
    let pages = 0..accepted.sealed.selection.pages.len();
    let wanted = VecDeque::from_iter(pages.filter(|page| !accepted.tally().unwrap().has_reported_on(*page)));
    let session = BatchSession {
        host: world.holder_of(accepted.oracle()).unwrap(),
        carrier,
        carriers_life: world.parties[carrier].life.clone(),
        id,
        selection: accepted.sealed.event.id,
        pace: length / (wanted.len() as u64 + 1),
        wanted,
        unreported: Vec::new(),
        seen_by_the_worker,
    };
    session.plan_next(world);
}

impl BatchSession {
    fn plan_next(self, world: &mut World) {
        world.plan(self.host, self.pace, move |world| self.go_on(world));
    }

    fn go_on(mut self, world: &mut World) {
        if self.carriers_life.is_cancelled() {
            return self.report(world);
        }
        let Some(page) = self.wanted.pop_front() else { return self.end(world) };
        if let Some(outcome) = self.witness(world) {
            if matches!(outcome, PageOutcome::Proof(_)) {
                world.audit.escrow(self.selection).batch.as_mut().unwrap().times_proven += 1;
            }
            self.unreported.push(PageReport { page, status: None, outcome });
        }
        // As if the proofs had grown large enough for a part.
        if world.rng.gen_bool(0.25) {
            self.report(world);
        }
        self.plan_next(world);
    }

    /// What the Oracle makes of a page. `None` if the Worker does not fetch it.
    fn witness(&self, world: &mut World) -> Option<PageOutcome> {
        let proof = PageOutcome::Proof(worker::GOOD.to_vec());
        let failure = |reason: Reason| PageOutcome::Failure(reason.into());
        Some(match (world.conduct(self.host), world.conduct(self.carrier)) {
            (_, Conduct::Dawdles) if world.rng.r#gen() => return None,
            (Conduct::RejectsAll, _) => failure(FailureCode::ConditionUnmet.into()),
            (Conduct::ApprovesAll, _) => proof,
            (_, Conduct::Cheats) if world.rng.r#gen() => failure(Reason::BadCertificate),
            _ if !world.is_answered() => failure(Reason::SiteBrokeOff),
            _ if world.audit.asked[&self.id].is_false || world.rng.gen_bool(0.1) => {
                failure(FailureCode::ConditionUnmet.into())
            }
            _ => proof,
        })
    }

    /// Stores what is not reported yet as a part: first its blob, and then the step.
    fn report(&mut self, world: &mut World) {
        let reports = std::mem::take(&mut self.unreported);
        if reports.is_empty() || world.conduct(self.host) == Conduct::Dawdles {
            return;
        }
        let (part, blob) = Part::seal(&reports, oracle::endpoint(self.host), &mut world.rng);
        world.audit.escrow(self.selection).batch.as_mut().unwrap().on_sealed(Hash32::of(&blob), &reports);
        world.parties[self.host].store.add_blob::<Oracle>(self.id, &blob, usize::MAX).unwrap();
        world.step::<Oracle>(self.host, self.id, self.outcome(SessionEnd::Reported(part)));
    }

    fn end(mut self, world: &mut World) {
        if world.conduct(self.host) == Conduct::TwoFaced {
            // It splits the escrow without the last part, and then again with it.
            oracle::release_on_the_side(world, self.host, self.id, self.outcome(SessionEnd::BatchOver));
        }
        self.report(world);
        if world.conduct(self.carrier) == Conduct::Dawdles {
            return world.step::<Oracle>(self.host, self.id, self.outcome(SessionEnd::Dropped(Reason::Stalled.into())));
        }
        world.step::<Oracle>(self.host, self.id, self.outcome(SessionEnd::BatchOver));
        // The Worker hears of the end only once that is stored.
        world.plan(self.host, 0, move |_| self.seen_by_the_worker.set(Session::Witnessed));
    }

    fn outcome(&self, end: SessionEnd) -> Outcome {
        Outcome::Session { selection: self.selection, end }
    }
}
