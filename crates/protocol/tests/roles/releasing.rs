//! From the result to the pay or the refund.

use earnest_protocol::message::{Direct, Judgement, MessageType, Refusal, RefusalCode, Visibility, WorkResult};
use earnest_protocol::oracle::{self, Release};
use earnest_protocol::requester::{self, Ask, Ending};
use earnest_protocol::{Ignored, Input, Machine, RETAIN, Standing, worker};
use nostr::JsonUtil;

use crate::market::opened;
use crate::world::*;

fn release_for_worker(world: &World) -> Release<'_> {
    world.oracle.query.machine.release_for(worker_keys().public_key())
}

fn release_request(world: &mut World) -> nostr::Event {
    Direct::ReleaseRequest
        .sign(world.worker.query.machine.id(), oracle_keys().public_key(), &mut world.worker.party.env())
        .unwrap()
}

#[test]
fn invariant_01_no_release_leaves_before_the_approval_or_in_the_clear() {
    let mut world = World::accepted(Ask { visibility: Visibility::Public, ..ask() }, 1);
    let poll = release_request(&mut world);
    world.submit();
    assert_eq!(world.oracle.hear(&poll), Err(Ignored::Untimely));
    assert_eq!((release_for_worker(&world), world.oracle.unsent()), (Release::NoVerdictYet, vec![]));

    let mut rejected = world.clone();
    world.oracle.finish(oracle::Outcome::Judged(Judgement::default()));
    world.sent.extend(world.oracle.send_all());
    let release = world.sent(MessageType::Direct);
    world.worker.hear(&release).unwrap();
    let preimage = hex::encode(world.preimage().expose());
    assert!(world.sent.iter().all(|event| !event.as_json().contains(&preimage)));
    let read_by_requester =
        nostr::nips::nip44::decrypt(world.requester_keys().secret_key(), &release.pubkey, &release.content);
    assert!(read_by_requester.is_err());

    rejected.oracle.finish(oracle::Outcome::Judged(Judgement::failing("bad_status")));
    rejected.oracle.hear(&poll).unwrap();
    rejected.worker.hear(&of_type(&rejected.oracle.unsent(), MessageType::Direct)).unwrap();
    assert_eq!(rejected.worker.status(), worker::WorkerStatus::Unpaid { reason: "bad_status".into() });
    assert_eq!(release_for_worker(&rejected), Release::Gone);
    assert!(!serde_json::to_string(&rejected.oracle.query).unwrap().contains(&preimage));
    let readable = rejected.oracle.unsent().into_iter().filter_map(|event| opened(&event, &worker_keys()));
    assert_eq!(Vec::from_iter(readable.map(|message| message["type"].clone())), ["rejection"]);
    let printed = format!("{:?}", world.worker.query);
    assert!(!printed.contains(&preimage) && !printed.contains(&format!("{:?}", world.preimage().expose())));
}

#[test]
fn the_job_key_is_disclosed_only_for_an_approved_public_query() {
    for (visibility, failures, disclosed) in [
        (Visibility::Public, &[][..], true),
        (Visibility::Public, &["bad_status"], false),
        (Visibility::RequesterOnly, &[], false),
    ] {
        let world = World::judged(Ask { visibility, ..ask() }, 1, failures);
        let job_key =
            serde_json::to_string(&world.oracle.query.machine.accepted().unwrap().sealed.selection.job_key).unwrap();
        let all = [world.sent, world.oracle.unsent()].concat();
        assert_eq!(all.iter().any(|event| event.content.contains(&job_key)), disclosed);
    }
}

#[test]
fn invariant_06_a_release_for_one_query_unlocks_nothing_of_another() {
    let (mut ours, mut theirs) = (World::judged(ask(), 1, &[]), World::judged(ask(), 2, &[]));
    let their_release = of_type(&theirs.oracle.send_all(), MessageType::Direct);
    assert_eq!(ours.worker.hear(&their_release), Err(Ignored::OtherBounty));

    // Not even if the Oracle itself sends that preimage under our bounty's id.
    theirs.worker.hear(&their_release).unwrap();
    let preimage = theirs.preimage();
    let relabelled = Direct::Preimage { preimage }.sign(
        ours.worker.query.machine.id(),
        worker_keys().public_key(),
        &mut ours.oracle.party.env(),
    );
    assert!(matches!(ours.worker.hear(&relabelled.unwrap()), Err(Ignored::Content(_))));
    assert_eq!(ours.worker.status(), worker::WorkerStatus::Submitted);
}

#[test]
fn a_worker_polls_after_its_wait_with_a_new_event_each_time() {
    let mut world = World::judged(ask_with_outside_notary(), 1, &[]);
    let (mut times, mut polls) = (Vec::new(), Vec::new());
    for _ in 0..6 {
        let due = world.worker.query.wake_at(world.worker.party.timing).unwrap();
        world.worker.wait_until(due);
        assert!(matches!(world.worker.tasks()[..], [worker::Task::Poll(_)]));
        world.worker.finish(worker::Outcome::Polled);
        let sent = world.worker.send_all();
        assert_eq!(of_type(&sent, MessageType::Result), world.sent(MessageType::Result));
        polls.push(of_type(&sent, MessageType::Direct));
        times.push((due - START).as_secs());
    }
    assert_eq!(times, [30, 32, 36, 44, 104, 164]);
    assert!(polls.windows(2).all(|pair| pair[0].id != pair[1].id));

    let first_time = world.oracle.send_all();
    world.oracle.hear(&polls[0]).unwrap();
    assert_eq!(world.oracle.send_all(), first_time[..2]);
    world.worker.wait_until(LOCKTIME + RETAIN);
    assert_eq!(world.worker.query.machine.standing(), Standing::Done);
    world.worker.hear(&first_time[0]).unwrap();
    assert_eq!(world.worker.tasks(), [worker::Task::Redeem]);
}

#[test]
fn limit_an_approved_release_is_kept_for_the_whole_time_and_beyond_it_until_confirmed() {
    let mut acknowledged = World::judged(ask(), 1, &[]);
    let mut never_acknowledged = acknowledged.clone();
    acknowledged.oracle.send_all();
    acknowledged.oracle.wait_until(LOCKTIME + RETAIN - 1);
    assert!(
        matches!(release_for_worker(&acknowledged), Release::Ready(_))
            && acknowledged.oracle.query.machine.keeps_blobs()
    );
    acknowledged.oracle.wait_until(LOCKTIME + RETAIN);
    assert!(release_for_worker(&acknowledged) == Release::Gone && !acknowledged.oracle.query.machine.keeps_blobs());

    let world = &mut never_acknowledged;
    world.oracle.wait_until(LOCKTIME + 10 * RETAIN);
    assert_eq!(release_for_worker(world), Release::Ready(&world.oracle.unsent()[0]));
    assert_eq!(world.oracle.tasks(), [oracle::Task::AwaitSpent]);
    world.oracle.finish(oracle::Outcome::ReleaseConfirmed);
    assert_eq!((release_for_worker(world), world.oracle.query.effects()), (Release::Gone, vec![]));
}

#[test]
fn a_result_counts_only_if_made_by_the_deadline_seen_within_the_skew_and_judged_before_the_locktime() {
    let mut world = World::accepted(ask_with_outside_notary(), 1);
    let (request, job) =
        (world.worker.query.machine.request().clone(), world.worker.query.machine.hired().unwrap().sealed.clone());
    let mut result_at = |time| {
        world.worker.party.now = time;
        WorkResult::inline(b"proof").unwrap().seal(&request, &job, &mut world.worker.party.env()).unwrap()
    };
    let (late, in_time) = (result_at(DEADLINE + 1), result_at(DEADLINE));
    assert_eq!(world.oracle.hear(&late), Err(Ignored::Untimely));
    world.oracle.party.now = DEADLINE + 61;
    assert_eq!(world.oracle.hear(&in_time), Err(Ignored::Untimely));
    world.oracle.party.now = DEADLINE + 60;
    world.oracle.hear(&in_time).unwrap();
    assert_eq!(world.oracle.tasks(), [oracle::Task::Judge]);
    world.oracle.party.now = LOCKTIME;
    assert_eq!(
        world.oracle.step(Input::Outcome(oracle::Outcome::Judged(Judgement::default()))),
        Err(Ignored::Untimely)
    );
}

#[test]
fn limit_the_notary_serves_only_the_selected_worker_and_only_so_often() {
    let mut world = World::accepted(ask(), 1);
    let selection = world.sent(MessageType::Selection).id;
    let mut session = |caller: nostr::Keys| {
        world.oracle.step(Input::Outcome(oracle::Outcome::Witnessing { caller: caller.public_key(), selection }))
    };
    assert_eq!(session(keys(30)), Err(Ignored::WrongAuthor));
    assert_eq!((0..20).filter(|_| session(worker_keys()).is_ok()).count(), 5);
}

#[test]
fn a_requester_refunds_after_the_locktime_but_leaves_an_approved_escrow_for_long() {
    let mut silent = World::accepted(ask(), 1);
    silent.requester.wait_until(DEADLINE + 61);
    silent.requester.wait_until(LOCKTIME + 59);
    assert_eq!(
        silent.requester.status(),
        requester::RequesterStatus::Ended { ending: Ending::NoResult, refunded: None }
    );
    assert_eq!(silent.requester.tasks(), []);
    silent.requester.wait_until(LOCKTIME + 60);
    assert_eq!(silent.requester.tasks(), [requester::Task::Refund]);

    // The approval may turn up only then, and before its result.
    let mut approved = silent.clone();
    approved.submit();
    approved.oracle.finish(oracle::Outcome::Judged(Judgement::default()));
    for message in [MessageType::Verdict, MessageType::Result] {
        silent.requester.hear(&of_type(&approved.oracle.unsent(), message)).unwrap();
    }
    silent.requester.send_all();
    assert_eq!(silent.requester.tasks(), [requester::Task::SaveEvidence(1)]);
    silent.requester.finish(requester::Outcome::EvidenceSaved(1));
    silent.requester.wait_until(LOCKTIME + RETAIN - 1);
    assert_eq!(silent.requester.query.effects(), []);
    silent.requester.wait_until(LOCKTIME + RETAIN);
    assert_eq!(silent.requester.tasks(), [requester::Task::Refund]);
}

#[test]
fn a_worker_that_has_given_up_cannot_collect_after_all() {
    let mut world = World::accepted(ask_with_outside_notary(), 1);
    let mut cheat = world.clone();
    world.worker.finish(worker::Outcome::CannotProve(earnest_protocol::Reason::SiteUnreachable.into()));
    let refusal = world.worker.send_one();
    world.requester.hear(&refusal).unwrap();
    assert_eq!(world.requester.status(), requester::RequesterStatus::Accepted);

    world.oracle.hear(&refusal).unwrap();
    world.requester.hear(&world.oracle.send(MessageType::Refusal)).unwrap();
    assert!(matches!(
        world.requester.status(),
        requester::RequesterStatus::Returning { ending: Ending::WorkerRefused { .. } }
    ));
    cheat.submit();
    assert_eq!(
        (world.oracle.hear(&cheat.sent(MessageType::Result)), release_for_worker(&world)),
        (Err(Ignored::Untimely), Release::Gone)
    );
}

#[test]
fn a_worker_that_gives_up_a_page_is_paid_only_if_the_oracle_had_already_seen_the_answer() {
    for was_seen in [true, false] {
        let mut world = World::accepted(ask(), 1);
        let proved = oracle::SessionEnd::Proved { result: presentation(), judgement: Some(Judgement::default()) };
        world.worker.finish(worker::Outcome::CannotProve(earnest_protocol::Reason::NotaryUnreachable.into()));
        let refusal = world.worker.send_one();
        if !was_seen {
            world.oracle.hear(&refusal).unwrap();
        }
        assert_eq!(world.oracle.step(Input::Outcome(world.session(proved))).is_ok(), was_seen);
        assert_eq!(world.oracle.hear(&refusal), Err(Ignored::Untimely));
        let sent = world.oracle.send_all();
        sent.iter().for_each(|event| world.worker.hear(event).unwrap_or_default());
        assert_eq!(world.worker.tasks() == [worker::Task::Redeem], was_seen);
        assert_eq!(sent.iter().any(|event| is_a(event, MessageType::Result)), was_seen);
    }
}

#[test]
fn a_refusal_that_overtakes_the_acceptance_ends_the_try_and_leaves_the_worker_nothing_to_keep() {
    let mut world = World::chosen(ask(), 1);
    let selection = world.fund();
    world.worker.party.timing.margin += 1;
    world.worker.hear(&selection).unwrap();
    [world.worker.send_one(), selection.clone()].iter().for_each(|event| world.oracle.hear(event).unwrap());
    world.oracle.finish(oracle::Outcome::Inspected(selection.id, world.report()));
    world.requester.hear(&world.oracle.send(MessageType::Refusal)).unwrap();
    let requester::RequesterStatus::Returning { ending } = world.requester.status() else { panic!("it has not ended") };
    let refusal = Refusal::because(RefusalCode::Withdrawn, "locktime_too_near");
    assert_eq!(ending, Ending::WorkerRefused { refusal });
    // The one fee pays for the further tries too.
    assert_eq!(world.oracle.tasks(), [oracle::Task::BankFee]);
    world.worker.wait_until(LOCKTIME + 10);
    assert_eq!(world.worker.query.machine.standing(), Standing::Forgotten);
}
