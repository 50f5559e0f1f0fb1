//! A person as the Worker of a task: withdrawals, and what is kept of a hand-in.

use earnest_evidence::File;
use earnest_protocol::message::{Attached, BlobKey, Cancellation, Factor, Judgement, MessageType, WorkResult};
use earnest_protocol::requester::{self, Ask, Ending, Wanted};
use earnest_protocol::worker::{Outcome, WorkerStatus};
use earnest_protocol::{Inbound, Input, Machine, Party, RETAIN, Reason, oracle, worker};
use nostr::{Event, Keys};
use rand::{SeedableRng, rngs::StdRng};

use crate::world::*;

fn quoted_task() -> World {
    let oracle = oracle::Policy { factors: vec![Factor::Oracle], ..oracle_policy() };
    let person = worker::Policy { is_a_person: true, ..worker_policy() };
    World::chosen_under(Ask { wanted: Wanted::Task, ..ask() }, 1, &oracle, &person)
}

fn cancellation_by(keys: &Keys, world: &mut World) -> Event {
    Cancellation::sign(world.requester.query.machine.request(), keys, &mut world.requester.party.env())
}

fn hire(world: &mut World) {
    let selection = world.fund();
    world.check(&selection, &world.report());
    world.oracle.finish(oracle::Outcome::FeeBanked);
    world.worker.hear(&world.oracle.send(MessageType::Acceptance)).unwrap();
}

#[test]
fn invariant_14_a_person_hears_of_a_cancellation_and_is_still_hired_if_the_oracle_accepted_first() {
    let mut world = quoted_task();
    let strangers = cancellation_by(&keys(77), &mut world);
    assert!(world.worker.hear(&strangers).is_err());
    let cancellation = cancellation_by(&world.requester_keys(), &mut world);
    world.worker.hear(&cancellation).unwrap();
    assert_eq!(world.worker.status(), WorkerStatus::Cancelled);
    hire(&mut world);
    assert_eq!(world.worker.status(), WorkerStatus::Hired { deadline: DEADLINE });
    assert!(world.worker.hear(&cancellation).is_err());
}

#[test]
fn a_selection_is_declined_if_the_person_gave_up_before_it_or_during_its_check() {
    for is_before in [true, false] {
        let mut world = quoted_task();
        let selection = world.fund();
        if is_before {
            world.worker.finish(Outcome::GiveUp);
            assert_eq!(world.worker.status(), WorkerStatus::Withdrawn);
        }
        world.worker.hear(&selection).unwrap();
        if !is_before {
            world.worker.finish(Outcome::GiveUp);
        }
        assert_eq!(world.worker.status(), WorkerStatus::Unpaid { reason: Reason::GaveUp });

        world.oracle.hear(&selection).unwrap();
        world.oracle.hear(&world.worker.send(MessageType::Refusal)).unwrap();
        if world.oracle.tasks().contains(&oracle::Task::Inspect(selection.id)) {
            world.oracle.finish(oracle::Outcome::Inspected(selection.id, world.report()));
        }
        for event in world.oracle.send_all() {
            world.requester.hear(&event).ok();
        }
        let requester::RequesterStatus::Returning { ending } = world.requester.status() else {
            panic!("{:?}", world.requester.status())
        };
        assert!(matches!(ending, Ending::WorkerRefused { refusal } if refusal.cause() == Reason::GaveUp));
    }
}

#[test]
fn what_a_person_sent_outlasts_the_pay_by_a_week_and_cannot_be_given_up() {
    let mut world = quoted_task();
    hire(&mut world);
    let (key, blob) = BlobKey::encrypt(b"Four", &mut StdRng::seed_from_u64(1));
    let mut result = WorkResult::default();
    result.attach(Attached::File { name: Some("Swans.txt"), media_type: "text/plain" }, &blob, key, Vec::new());
    world.worker.finish(Outcome::Proved(result));
    assert!(world.worker.step(Input::Outcome(Outcome::GiveUp)).is_err());
    world.oracle.hear(&world.worker.send_one()).unwrap();
    world.oracle.finish(oracle::Outcome::Judged(Judgement::default()));
    world.worker.hear(&world.oracle.send(MessageType::Direct)).unwrap();
    world.worker.finish(Outcome::Redeemed(100.into()));

    let worker = &world.worker.query.machine;
    let files = worker.sent().unwrap().open(vec![blob]).unwrap().files;
    assert!(files == [File::new(b"Four".to_vec(), "txt").named("Swans.txt")] && worker.keeps_blobs());
    assert_eq!(worker.wake_at(world.worker.party.timing), Some(LOCKTIME + RETAIN));
    world.worker.wait_until(LOCKTIME + RETAIN);
    let worker = &world.worker.query.machine;
    assert!(worker.sent().is_none() && !worker.keeps_blobs());
    assert_eq!(worker.wake_at(world.worker.party.timing), None);
    assert_eq!(worker.status(), WorkerStatus::Paid { amount: 100.into() });
}

#[test]
fn a_requester_that_hears_of_an_approval_after_the_locktime_is_woken_to_fetch_the_evidence() {
    let mut world = quoted_task();
    hire(&mut world);
    world.worker.finish(Outcome::Proved(WorkResult::with_notes(Some("Four".into()))));
    let result = world.worker.send_one();
    world.oracle.hear(&result).unwrap();
    world.oracle.finish(oracle::Outcome::Judged(Judgement::default()));
    let verdict = world.oracle.send(MessageType::Verdict);

    let requester = &mut world.requester;
    let (now, timing) = (LOCKTIME + 3600, requester.party.timing);
    requester.party.now = now;
    for event in [result, verdict] {
        requester.step(Input::Missed(&Inbound::new(event).unwrap())).unwrap();
        assert!(requester.query.wake_at(timing).is_some_and(|alarm| alarm <= now));
    }
    requester.wait_until(now);
    assert_eq!(requester.tasks(), [requester::Task::SaveEvidence(1)]);
    assert!(requester.query.wake_at(timing) > Some(now));
}
