//! The escrow of a failed try comes back before its locktime, under each lock.

use earnest_evidence::FailureCode;
use earnest_protocol::message::{Direct, EscrowType, MessageType, Refusal, RefusalCode};
use earnest_protocol::requester::{self, Ask, Ending, RequesterStatus};
use earnest_protocol::{Ignored, Inbound, Input, Machine, Reason, START_WITHIN, Standing, Unlock, oracle};
use nostr::Event;

use crate::market::Conduct::*;
use crate::market::*;
use crate::world::*;

/// Two of three Oracles, or the one of an `htlc`, and a Worker that asks 50 sats.
fn under_each_lock(conduct: Conduct, effort: Effort, base: Ask) -> [Market; 3] {
    ESCROW_TYPES.map(|escrow_type| {
        let oracles = if escrow_type == EscrowType::Htlc { 1 } else { 3 };
        Market::open(escrow_type, 2, &vec![conduct; oracles], base.clone(), 1)
            .with_workers(std::slice::from_ref(&effort))
    })
}

/// The ending of a bounty whose escrow has opened for the Requester, and for no Worker.
#[track_caller]
fn ending_with_the_escrow_back(market: &Market) -> Ending {
    assert!(market.taken_back.contains(&market.locked[0].escrow) && !market.worker_can_spend());
    let RequesterStatus::Ended { ending, refunded: Some(refunded) } = market.requester.status() else {
        panic!("{:?}", market.requester.status());
    };
    assert!(refunded >= 50.into() && market.requester.party.now < LOCKTIME);
    ending
}

#[test]
fn a_rejection_returns_the_escrow() {
    for base in [ask(), ask_with_outside_notary()] {
        for mut market in under_each_lock(Rejects, Effort::Delivers, base) {
            let rejected = Ending::Rejected { failures: vec!["wrong".into()], detail: None };
            assert_eq!(ending_with_the_escrow_back(market.run()), rejected);
            assert_eq!(market.taken_back.len(), 1, "the fees are earned");
        }
    }
}

#[test]
fn a_failing_answer_returns_the_escrow_and_nobody_gets_a_proof() {
    for mut market in under_each_lock(SeesItFail, Effort::Delivers, ask()) {
        let failures = vec![FailureCode::ConditionUnmet.into()];
        let rejected = Ending::Rejected { failures, detail: Some("it costs 13".to_owned().into()) };
        assert_eq!(ending_with_the_escrow_back(market.run()), rejected);
        assert!(!market.sent.iter().any(|event| is_a(event, MessageType::Result)));
    }
}

#[test]
fn a_workers_giving_up_returns_the_escrow() {
    for base in [ask(), ask_with_outside_notary()] {
        for mut market in under_each_lock(Approves, Effort::GivesUp(Reason::SiteUnreachable), base) {
            let refusal = Refusal::because(RefusalCode::Withdrawn, Reason::SiteUnreachable);
            assert_eq!(ending_with_the_escrow_back(market.run()), Ending::WorkerRefused { refusal });
        }
    }
}

#[test]
fn a_worker_that_opens_no_session_is_dropped_and_the_escrow_returned() {
    for mut market in under_each_lock(Approves, Effort::Freezes, ask()) {
        assert_eq!(market.run().wait(START_WITHIN - 1).run().requester.status(), RequesterStatus::Accepted);
        let refusal = Refusal::because(RefusalCode::Dropped, Reason::NotStarted);
        assert_eq!(ending_with_the_escrow_back(market.wait(1).run()), Ending::WorkerDropped { refusal });
        market.efforts[0] = Effort::Delivers;
        assert!(!market.run().wait(60).run().worker_can_spend());
    }
}

#[test]
fn a_worker_that_sends_the_result_itself_has_until_the_deadline() {
    for mut market in under_each_lock(Approves, Effort::Freezes, ask_with_outside_notary()) {
        assert_eq!(market.run().wait(TIME_ALLOWED + 60).run().requester.status(), RequesterStatus::Accepted);
        assert_eq!(ending_with_the_escrow_back(market.wait(1).run()), Ending::NoResult);
    }
}

#[test]
fn invariant_14_a_cancellation_before_or_after_the_lock_returns_the_escrow_and_the_fee() {
    for is_before_the_lock in [true, false] {
        for mut market in under_each_lock(Approves, Effort::Delivers, ask()) {
            let mut held_back = Vec::new();
            if is_before_the_lock {
                market.until_the_lock();
            } else {
                market.run_with(|event| hold_back(event, MessageType::Selection, &mut held_back));
            }
            market.requester.finish(requester::Outcome::Cancel);
            market.run();
            for selection in &held_back {
                market.oracles.iter_mut().for_each(|oracle| oracle.hear(selection).unwrap());
            }
            assert_eq!(ending_with_the_escrow_back(market.run()), Ending::Cancelled);
            assert!(market.banked.is_empty() && market.taken_back.len() > 1);
        }
    }
}

fn hold_back(event: Event, wanted: MessageType, held_back: &mut Vec<Event>) -> Option<Event> {
    if !is_a(&event, wanted) {
        return Some(event);
    }
    held_back.push(event);
    None
}

#[test]
fn a_selection_that_comes_after_the_request_has_expired_is_returned_with_its_fee() {
    for mut market in under_each_lock(Approves, Effort::Delivers, ask()) {
        let mut locked_late = market.clone();
        assert_eq!(
            ending_with_the_escrow_back(locked_late.until_the_lock().wait(TIME_ALLOWED + 1).run()),
            Ending::MintTooSlow
        );

        let mut held_back = Vec::new();
        market.run_with(|event| hold_back(event, MessageType::Selection, &mut held_back)).wait(TIME_ALLOWED + 1);
        market.oracles.iter_mut().for_each(|oracle| oracle.hear(&held_back[0]).unwrap());
        let refusal = Refusal::new(RefusalCode::Expired);
        assert_eq!(ending_with_the_escrow_back(market.run()), Ending::OracleRefused { refusal });
        assert!([market, locked_late].iter().all(|market| market.banked.is_empty() && market.taken_back.len() > 1));
    }
}

#[test]
fn with_its_escrow_and_its_fee_back_a_bounty_has_nothing_left_to_wait_for() {
    let [mut market, ..] = under_each_lock(Approves, Effort::Delivers, ask());
    market.until_the_lock().requester.finish(requester::Outcome::Cancel);
    let ended = RequesterStatus::Ended { ending: Ending::Cancelled, refunded: Some(53.into()) };
    assert_eq!(market.run().requester.status(), ended);
    assert_eq!((market.requester.query.machine.standing(), market.requester.query.effects()), (Standing::Done, vec![]));
}

#[test]
fn a_frost_panel_of_which_the_quorum_is_no_majority_waits_for_the_locktime() {
    let mut market = Market::open(EscrowType::P2pkFrost, 2, &[Rejects; 4], Ask { tries: 3, ..ask() }, 1)
        .with_workers(&[Effort::Delivers, Effort::Delivers]);
    let rejected = Ending::Rejected { failures: vec!["wrong".into()], detail: None };
    assert_eq!(market.run().requester.status(), RequesterStatus::Ended { ending: rejected, refunded: None });
    let requester = market.requester.query.machine.keys();
    assert!(!market.sent.iter().any(|event| is_a(event, MessageType::Direct) && is_for(event, &requester)));
    assert_eq!(market.wait(TIME_ALLOWED + 900 + 60).requester.tasks(), [requester::Task::Refund]);
    assert_eq!(market.locked.len(), 1);
}

#[test]
fn invariant_24_the_escrow_opens_for_one_party_however_the_oracles_vote() {
    for (escrow_type, t) in [(EscrowType::P2pkQuorum, 1), (EscrowType::P2pkQuorum, 3), (EscrowType::P2pkFrost, 2)] {
        for approvals in 0..=3 {
            let mut conduct = [Rejects; 3];
            conduct[..approvals].fill(Approves);
            let mut market = Market::open(escrow_type, t, &conduct, ask_with_outside_notary(), 1);
            market.run().wait(40).run();
            let opens_for = (market.worker_can_spend(), !market.taken_back.is_empty());
            assert_eq!(opens_for, (approvals >= t, approvals < t), "{escrow_type}, {approvals} of {t}");
        }
    }
}

#[test]
fn invariant_24_one_return_too_few_does_not_open_the_lock() {
    let mut market = Market::of(EscrowType::P2pkQuorum, 2, &[Rejects, Dawdles, Dawdles]);
    let requester = &market.run().requester.query.machine.clone();
    let message =
        market.sent.iter().filter_map(|event| opened(event, &requester.keys())).find(|one| one["type"] == "return");
    let signatures = serde_json::from_value(message.unwrap()["release"]["signatures"].clone()).unwrap();
    let own_keys = requester.return_secrets(requester.selection().unwrap());
    assert!(market.taken_back.is_empty());
    assert!(!market.opens(&market.locked[0].escrow, &Unlock::Signatures(vec![signatures]), &own_keys));
}

#[test]
fn invariant_24_nothing_that_a_requester_sends_after_an_acceptance_gets_it_a_return() {
    for conduct in [Dawdles, Approves] {
        for mut market in under_each_lock(conduct, Effort::Delivers, Ask { tries: 3, ..ask() }) {
            let mut cheat = market.until_the_lock().clone();
            market.run();
            // The same money in a selection that is withdrawn, a cancellation, and a poll.
            cheat.requester.finish(requester::Outcome::Cancel);
            cheat.requester.finish(funded(market.locked[0].clone()));
            let keys = cheat.requester.query.machine.keys();
            let mut party = Party::new(keys.clone(), 1);
            for oracle in &mut market.oracles {
                let id = oracle.query.machine.id();
                let poll = Direct::ReleaseRequest.sign(id, oracle.party.keys.public_key(), &mut party.env()).unwrap();
                for event in cheat.requester.unsent().iter().chain([&poll]) {
                    oracle.hear(event).ok();
                }
                let answers = oracle.send_all();
                assert_eq!(status_tag(&of_type(&answers, MessageType::Refusal)), ["error", "already_selected"]);
                assert!(!answers.iter().any(|event| is_a(event, MessageType::Direct) && is_for(event, &keys)));
            }
        }
    }
}

#[test]
fn invariant_24_money_that_was_returned_is_not_accepted_even_after_the_oracle_has_forgotten_it() {
    let [.., mut market] = under_each_lock(Approves, Effort::Delivers, ask());
    let mut cheat = market.until_the_lock().clone();
    market.requester.finish(requester::Outcome::Cancel);
    market.run();
    cheat.requester.finish(funded(market.locked[0].clone()));
    let again = cheat.requester.send_one();
    let mut oracle = market.oracles[0].clone();
    oracle.hear(&again).unwrap();
    assert_eq!(
        (oracle.tasks(), status_tag(&oracle.send_one())),
        (vec![], vec!["error".into(), "already_selected".into()])
    );

    // A group's key is the same in the new commitment, and the old signatures would open the old money.
    oracle.step(Input::CrowdedOut).unwrap();
    assert_eq!(oracle.query.machine.standing(), Standing::Forgotten);
    let request = cheat.requester.query.machine.request();
    let inbound = Inbound::new(request.event.clone()).unwrap();
    oracle.query = oracle::Oracle::open(&inbound, &oracle_policy(), &mut oracle.party.env()).unwrap();
    let commitment =
        earnest_protocol::message::Commitment::read(&Inbound::new(oracle.send_one()).unwrap(), request).unwrap();
    assert_eq!(oracle.hear(&again), Err(Ignored::OtherBounty));

    let mut selection = cheat.requester.query.machine.selection().unwrap().clone();
    let own = selection.commitments.iter().position(|one| one.author() == commitment.author()).unwrap();
    selection.commitments[own] = commitment;
    let keys = cheat.requester.query.machine.keys();
    let renewed = selection.seal(request, market.locked[0].clone(), &keys, &mut Party::new(keys.clone(), 1).env());
    oracle.hear(&renewed.unwrap().event).unwrap();
    assert_eq!(oracle.status(), oracle::OracleStatus::Refused { reason: "wrong_lock".into() });
    assert!(is_a(&oracle.send_one(), MessageType::Refusal));
}

#[test]
fn returns_that_are_lost_are_asked_for_again() {
    for mut market in under_each_lock(Rejects, Effort::Delivers, ask()) {
        market.run_with(|event| hold_back(event, MessageType::Direct, &mut Vec::new()));
        assert!(matches!(market.requester.status(), RequesterStatus::Returning { .. }));
        ending_with_the_escrow_back(market.wait(2).run());
    }
}

#[test]
fn the_user_waits_twelve_seconds_for_the_returns_and_a_later_one_is_still_taken() {
    let [mut market, ..] = under_each_lock(Rejects, Effort::Delivers, ask());
    market.run_with(|event| hold_back(event, MessageType::Direct, &mut Vec::new()));
    assert!(matches!(market.wait(11).requester.status(), RequesterStatus::Returning { .. }));
    assert!(matches!(market.wait(1).requester.status(), RequesterStatus::Ended { refunded: None, .. }));
    ending_with_the_escrow_back(market.run());
}

#[test]
fn invariant_15_a_return_that_the_mint_does_not_take_leaves_the_refund() {
    let [mut market, ..] = under_each_lock(Dawdles, Effort::Delivers, ask());
    market.run().conduct[0] = Rejects;
    market.is_mint_slow = true;
    assert_eq!(market.run().wait(TIME_ALLOWED + 900 + 60).requester.tasks(), [requester::Task::Reclaim]);
    market.requester.finish(requester::Outcome::Returned { try_number: 1, escrow: 0.into(), fees: 0.into() });
    assert_eq!(market.requester.tasks(), [requester::Task::Refund]);
}

#[test]
fn invariant_16_a_fee_that_comes_back_without_its_escrow_is_counted_in_the_refund() {
    let [mut market, ..] = under_each_lock(Dawdles, Effort::Delivers, ask());
    market.run().conduct[0] = Rejects;
    market.is_mint_slow = true;
    market.run().wait(TIME_ALLOWED + 900 + 60);
    market.requester.finish(requester::Outcome::Returned { try_number: 1, escrow: 0.into(), fees: 2.into() });
    market.requester.finish(requester::Outcome::Refunded { escrow: 0.into(), fees: 1.into() });
    assert_eq!(market.requester.query.machine.funded().unwrap().refunded(), Some(3.into()));
}

#[test]
fn invariant_15_a_returned_fee_that_the_mint_no_longer_takes_is_refunded() {
    let mut market = Market::of(EscrowType::P2pkQuorum, 1, &[Approves]);
    market.until_the_lock().requester.finish(requester::Outcome::Cancel);
    // The lock is let through, and the return is not.
    market.run_with(|event| (!is_a(&event, MessageType::Direct)).then_some(event));
    market.is_mint_slow = true;
    market.wait(2).run();
    assert_eq!(market.requester.query.machine.funded().unwrap().reclaim().unwrap().fees.len(), 1);

    market.wait(TIME_ALLOWED + 900 + 60);
    market.requester.finish(requester::Outcome::Returned { try_number: 1, escrow: 100.into(), fees: 0.into() });
    assert_eq!(market.requester.tasks(), [requester::Task::Refund]);
    assert_eq!(market.requester.query.machine.funded().unwrap().tokens().fees.len(), 1);
}

#[test]
fn invariant_02_members_that_are_not_hired_cannot_open_a_frost_escrow_for_the_requester() {
    let has_a_return_key = |members| {
        let base = Ask { hires_no_spares: true, ..ask() };
        let mut market = Market::open(EscrowType::P2pkFrost, 2, &vec![Approves; members], base, 1);
        market.until_the_lock().requester.query.machine.funding().unwrap().can_be_returned()
    };
    assert_eq!([3, 4].map(has_a_return_key), [true, false]);
}

#[test]
fn a_return_whose_notice_is_an_approval_is_not_taken() {
    let mut world = World::judged(ask(), 1, &[]);
    let sent = world.oracle.send_all();
    world.worker.hear(&of_type(&sent, MessageType::Direct)).unwrap();
    let release = Direct::Preimage { preimage: world.preimage() };
    let message = earnest_protocol::message::Return {
        notice: of_type(&sent, MessageType::Verdict),
        release,
        fee_signatures: Vec::new(),
    };
    let (id, requester) = (world.requester.query.machine.id(), world.requester_keys().public_key());
    let event = Direct::Return(message.into()).sign(id, requester, &mut world.oracle.party.env()).unwrap();
    assert!(matches!(world.requester.hear(&event), Err(Ignored::Content(_))));
}
