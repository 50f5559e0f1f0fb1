//! The sessions in which an Oracle witnesses a page, as its endpoint and its Worker run them.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;

use earnest_evidence::FailureCode;
use earnest_protocol::message::{Attached, BlobKey, Judgement, WorkResult};
use earnest_protocol::oracle::{Oracle, Outcome, SessionEnd};
use earnest_protocol::worker::{self, Worker};
use earnest_protocol::{BountyId, GRACE, Machine, Party, Reason, START_WITHIN, retry_delay};
use nostr::{EventId, PublicKey};
use rand::Rng;

use crate::driver::Process;
use crate::world::{Conduct, SECOND, Who, World};
use crate::{audit, batch_session, oracle};

const RETRIES: u32 = 2;

#[derive(Default)]
pub struct Notaries {
    /// When the latest session of each Oracle for each selection ends.
    busy_until: BTreeMap<(Who, EventId), u64>,
}

/// What a Worker knows of its session with one notary.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Session {
    TooEarly,
    /// It is under way, or has come to nothing.
    Unfinished,
    Witnessed,
}

/// Returns once the selection's Worker has been without a session for too long.
pub async fn await_absence(process: &Process<Oracle>, selection: EventId) {
    let mut silent_since = process.world().elapsed;
    loop {
        let wait = (silent_since + START_WITHIN * SECOND).saturating_sub(process.world().elapsed);
        process.pause(wait).await;
        match process.world().notaries.busy_until.get(&(process.who, selection)) {
            Some(time) if *time > silent_since => silent_since = *time,
            _ => return,
        }
    }
}

/// Carries a session to each Oracle, until a quorum of trusted ones has witnessed the page and the rest have had their time.
pub async fn carry_all(process: &Process<Worker>, machine: &Worker) -> worker::Outcome {
    let hired = machine.hired().unwrap();
    let mut left = hired.awaited();
    let mut witnessed = Vec::from_iter(hired.trusted().iter().copied().filter(|key| hired.has_release_from(*key)));
    let needed = machine.request().terms.quorum.min_approvals;
    let is_enough =
        |witnessed: &[PublicKey]| witnessed.iter().filter(|key| hired.trusted().contains(key)).count() >= needed;
    for failures in 0..=RETRIES {
        let length = process.world().rng.gen_range(100..1500);
        let open_all = |world: &mut World| {
            Some(Vec::from_iter(left.iter().map(|key| (*key, open(world, process.who, machine, *key, length)))))
        };
        let sessions = process.over_network(open_all).await.unwrap();
        if hired.sealed.selection.commitments.len() == 1 && sessions[0].1.get() == Session::TooEarly {
            return if hired.has_acceptance_of(left[0]) {
                worker::Outcome::Witnessed
            } else {
                worker::Outcome::TooEarly
            };
        }
        process.pause(length + 1).await;
        witnessed.extend(sessions.iter().filter(|(_, end)| end.get() == Session::Witnessed).map(|(key, _)| key));
        left.retain(|key| !witnessed.contains(key));
        let is_past_the_grace = is_enough(&witnessed) && retry_delay(failures).as_secs() > GRACE / 2;
        if left.is_empty() || is_past_the_grace || failures == RETRIES {
            break;
        }
        process.pause(retry_delay(failures).as_secs() * SECOND).await;
    }
    if is_enough(&witnessed) {
        worker::Outcome::Witnessed
    } else {
        worker::Outcome::CannotProve(Reason::SiteBrokeOff.into())
    }
}

/// Asks a notary for a session. What comes of one that is opened is known after `length` milliseconds.
fn open(world: &mut World, who: Who, machine: &Worker, notary: PublicKey, length: u64) -> Rc<Cell<Session>> {
    let id = machine.id();
    let selection = machine.hired().unwrap().sealed.event.id;
    let session = Rc::new(Cell::new(Session::Unfinished));
    let Some(state) = oracle::reach(world, notary, id) else { return session };
    match state.machine.accepted().filter(|accepted| accepted.sealed.event.id == selection) {
        None => session.set(Session::TooEarly),
        Some(accepted) if !accepted.is_open() => session.set(Session::Witnessed),
        Some(_) => {
            let host = world.holder_of(notary).unwrap();
            audit::on_working(world, who, machine.hired().unwrap());
            world.step::<Oracle>(host, id, Outcome::Witnessing { caller: world.key(who), selection });
            world.step::<Worker>(who, id, worker::Outcome::SessionOpened(notary));
            let length = if world.conduct(who) == Conduct::Dawdles { START_WITHIN * SECOND } else { length };
            world.notaries.busy_until.insert((host, selection), world.elapsed + length);
            if let Some(accepted) = state.machine.accepted().filter(|accepted| accepted.tally().is_some()) {
                batch_session::begin(world, who, id, accepted, length, session.clone());
                return session;
            }
            let carrier = world.parties[who].life.clone();
            let session = session.clone();
            world.plan(host, length, move |world| {
                let end = if carrier.is_cancelled() {
                    SessionEnd::Failed(Reason::WorkerBrokeOff.into())
                } else {
                    witness(world, host, who, id, selection)
                };
                let has_seen_the_answer = match &end {
                    SessionEnd::Failed(cause) => cause.reason.is_witnessed(),
                    end => matches!(end, SessionEnd::Proved { .. }),
                };
                world.step::<Oracle>(host, id, Outcome::Session { selection, end });
                // The Worker hears of the end only once that is stored.
                if has_seen_the_answer {
                    world.plan(host, 0, move |_| session.set(Session::Witnessed));
                }
            });
        }
    }
    session
}

/// What an Oracle makes of a session that its Worker has not broken off.
fn witness(world: &mut World, host: Who, carrier: Who, id: BountyId, selection: EventId) -> SessionEnd {
    let fails = SessionEnd::Failed(Reason::from(FailureCode::ConditionUnmet).into());
    match (world.conduct(host), world.conduct(carrier)) {
        (_, Conduct::Dawdles) => SessionEnd::Dropped(Reason::Stalled.into()),
        (Conduct::RejectsAll, _) => fails,
        (Conduct::ApprovesAll, _) => proved(world, host, id, selection),
        (Conduct::TwoFaced, _) => {
            let end = proved(world, host, id, selection);
            oracle::release_on_the_side(world, host, id, Outcome::Session { selection, end });
            SessionEnd::Dropped(Reason::Stalled.into())
        }
        (_, Conduct::Cheats) => SessionEnd::Failed(Reason::BadCertificate.into()),
        _ if !world.is_answered() => SessionEnd::Failed(Reason::SiteBrokeOff.into()),
        _ if world.audit.asked[&id].is_false => fails,
        _ => proved(world, host, id, selection),
    }
}

fn proved(world: &mut World, host: Who, id: BountyId, selection: EventId) -> SessionEnd {
    let (key, blob) = BlobKey::encrypt(crate::worker::GOOD, &mut world.rng);
    world.parties[host].store.add_blob::<Oracle>(id, &blob, usize::MAX).unwrap();
    let mut result = WorkResult::default();
    result.attach(Attached::Presentation, &blob, key, vec![oracle::endpoint(host)]);
    if world.conduct(host) == Conduct::Dawdles {
        return SessionEnd::Proved { result, judgement: None };
    }
    audit::on_found_good(world, host, selection);
    SessionEnd::Proved { result, judgement: Some(Judgement::default()) }
}
