//! t of n Oracles, under each lock.

use earnest_protocol::message::{Commitment, EscrowType, MessageType, Pledge, Visibility};
use earnest_protocol::requester::{Ask, Ending, RequesterStatus};
use earnest_protocol::{Disclosed, GRACE, Ignored, Inbound, Machine, worker};
use nostr::Event;

use crate::market::Conduct::*;
use crate::market::*;
use crate::world::*;

const QUORUMS: [EscrowType; 2] = [EscrowType::P2pkQuorum, EscrowType::P2pkFrost];

fn is_paid(market: &Market) -> bool {
    market.worker_can_spend() && market.ending() == Some(Ending::Approved { paid: 100.into() })
}

#[test]
fn invariant_18_no_order_or_repetition_of_events_changes_the_outcome_under_any_escrow_type() {
    for (escrow_type, seed) in
        ESCROW_TYPES.into_iter().flat_map(|escrow_type| (0..6).map(move |seed| (escrow_type, seed)))
    {
        let is_witnessed = seed < 4;
        let base = if is_witnessed { ask() } else { ask_with_outside_notary() };
        let mut market =
            Market::open(escrow_type, 2, &[Approves; 3], Ask { visibility: Visibility::Public, ..base }, seed);
        assert!(is_paid(market.run()), "{escrow_type}, seed {seed}");
        let events: Vec<_> = market.sent.iter().map(|event| Inbound::new(event.clone()).unwrap()).collect();
        let disclosed = Disclosed::assemble(&events[0], &events, &[]).unwrap();
        assert_eq!(disclosed.approvals.len(), if escrow_type == EscrowType::Htlc || !is_witnessed { 1 } else { 3 });
    }
}

#[test]
fn invariant_03_the_worker_with_any_t_releases_can_spend() {
    for escrow_type in QUORUMS {
        for odd_one in 0..3 {
            let mut conduct = [Approves; 3];
            conduct[odd_one] = Rejects;
            assert!(is_paid(Market::of(escrow_type, 2, &conduct).run()), "{escrow_type} without {odd_one}");
        }
        assert!(is_paid(Market::of(escrow_type, 3, &[Rejects, Approves, Approves, Rejects, Approves]).run()));
    }
    assert!(is_paid(Market::of(EscrowType::P2pkQuorum, 1, &[Rejects, Approves]).run()));
}

#[test]
fn invariant_02_fewer_than_t_approvals_pay_nothing_and_disclose_nothing() {
    for escrow_type in QUORUMS {
        let public = Ask { visibility: Visibility::Public, ..ask() };
        let mut market = Market::open(escrow_type, 2, &[Approves, Rejects, Dawdles], public, 1);
        market.run().wait(60).run();
        assert_eq!(
            (market.requester.status(), market.workers[0].status()),
            (RequesterStatus::Delivered, worker::WorkerStatus::Submitted)
        );
        market.conduct[2] = Rejects;
        assert_eq!(market.run().ending(), Some(Ending::Rejected { failures: vec!["wrong".into()], detail: None }));
        assert_eq!(market.workers[0].status(), worker::WorkerStatus::Unpaid { reason: "wrong".into() });
        assert!(!market.worker_can_spend() && !market.sent.iter().any(|event| is_a(event, MessageType::Disclosure)));
    }
}

#[test]
fn the_requester_goes_on_with_t_commitments_after_the_grace_and_not_with_fewer() {
    for escrow_type in QUORUMS {
        let mut market = Market::of(escrow_type, 2, &[Approves, Dead, Approves]);
        assert_eq!(
            market.run().wait(GRACE - 1).run().requester.status(),
            RequesterStatus::Committed { fee: 6.into(), oracles: 2 }
        );
        assert!(is_paid(market.wait(1).run()));

        let mut market = Market::of(escrow_type, 2, &[Dead, Dead, Approves]);
        let silent = public(&members(3))[..2].iter().rev().copied().collect();
        assert_eq!(
            market.run().wait(TIME_ALLOWED).ending(),
            Some(Ending::NoQuorum { committed: 1, needed: 2, ruled_out: vec![], silent })
        );
        assert!(market.proofs.is_empty());
    }
}

#[test]
fn an_oracle_that_dies_after_its_commitment_does_not_hold_the_worker_up() {
    for escrow_type in QUORUMS {
        let mut market = Market::of(escrow_type, 2, &[Dead, Approves, Approves]);
        let commitment = market.oracles[0].send_one();
        market.requester.hear(&commitment).unwrap();
        assert!(market.run().worker_can_spend());
        assert!(is_paid(market.wait(GRACE).run()));
    }
}

#[test]
fn a_worker_starts_only_on_the_word_of_t_oracles_that_it_trusts() {
    let mut market = Market::of(EscrowType::P2pkQuorum, 2, &[Dead, Approves, Approves]);
    let (request, oracles) = (market.sent[0].clone(), public(&members(3)));
    let trusting = |oracles: &[_]| {
        new_worker(&request, &worker::Policy { oracles: oracles.to_vec(), ..worker_policy() }, worker_keys())
    };
    assert_eq!(trusting(&oracles[..1]).err(), Some(Ignored::Unwanted("too few of its Oracles are trusted")));
    market.workers[0] = trusting(&oracles[..2]).unwrap();

    let mut with_all_three = market.clone();
    with_all_three.requester.hear(&with_all_three.oracles[0].send_one()).unwrap();
    assert_eq!(with_all_three.run().wait(9).run().workers[0].status(), worker::WorkerStatus::Selected);
    assert!(!with_all_three.wait(100).run().worker_can_spend());

    // Its quote says whom it trusts, so no money is locked for a panel that it would refuse.
    assert_eq!(market.run().wait(GRACE).run().wait(TIME_ALLOWED).ending(), Some(Ending::NoQuote));
    assert!(market.proofs.is_empty());
}

#[test]
fn of_several_oracles_for_one_seat_the_one_that_the_worker_trusts_is_hired() {
    for trusted in public(&members(3)) {
        let mut market = Market::of(EscrowType::Htlc, 1, &[Approves; 3]);
        let policy = worker::Policy { oracles: vec![trusted], ..worker_policy() };
        market.workers[0] = new_worker(&market.sent[0], &policy, worker_keys()).unwrap();
        assert!(is_paid(market.run()));
    }
}

#[test]
fn a_verdict_that_comes_after_the_grace_still_brings_its_version() {
    let mut market = Market::of(EscrowType::P2pkQuorum, 2, &[Approves, Approves, Dawdles]);
    assert!(is_paid(market.run().wait(GRACE).run()) && market.requester.query.machine.awaits_events());
    market.conduct[2] = Approves;
    let requester = &market.run().requester.query.machine;
    assert_eq!(requester.funded().unwrap().approvals(&requester.request().terms).len(), 3);
    assert!(!requester.awaits_events());
}

#[test]
fn one_oracle_cannot_spoil_the_lock_with_another_partys_key() {
    for (escrow_type, copies_the_worker) in [(QUORUMS[0], false), (QUORUMS[0], true), (QUORUMS[1], true)] {
        let mut market = Market::of(escrow_type, 2, &[Dead, Approves, Approves]);
        let request = market.requester.query.machine.request().clone();
        let read = |event: &Event| Commitment::read(&Inbound::new(event.clone()).unwrap(), &request).unwrap().body;
        let quoted = market.workers[0].unsent()[0]
            .tags
            .iter()
            .find(|tag| tag.as_slice()[0] == "lock_keys")
            .unwrap()
            .content()
            .unwrap()
            .parse();
        let pledge = if copies_the_worker {
            Pledge::LockKey(quoted.unwrap())
        } else {
            read(&market.oracles[1].unsent()[0]).pledge
        };
        let copy = Commitment { pledge, ..read(&market.oracles[0].unsent()[0]) }
            .sign(&request, &mut market.oracles[0].party.env());
        market.requester.hear(&copy.event).unwrap();
        assert!(is_paid(market.run()), "{escrow_type}");
        assert_eq!(market.workers[0].query.machine.hired().unwrap().sealed.selection.commitments.len(), 2);
    }
}

#[test]
fn invariant_06_signatures_count_only_on_this_escrow_and_once_for_each_oracle() {
    let mut other = Market::open(EscrowType::P2pkQuorum, 2, &[Approves; 3], ask(), 2);
    let mut market = Market::of(EscrowType::P2pkQuorum, 2, &[Approves, Dawdles, Dawdles]);
    let (first, message) = market.run().directs(0, "signatures").remove(0);
    let from = |oracle: usize, signatures: &serde_json::Value| {
        let keys = &members(3)[oracle];
        let content = serde_json::json!({ "version": 1, "query_id": message["query_id"], "type": "signatures", "signatures": signatures });
        let content = nostr::nips::nip44::encrypt(
            keys.secret_key(),
            &worker_keys().public_key(),
            content.to_string(),
            Default::default(),
        );
        rewritten(&first, keys, |_, text| *text = content.unwrap())
    };
    assert_eq!(market.workers[0].hear(&from(0, &message["signatures"])), Err(Ignored::Untimely));
    for signatures in
        [&message["signatures"], &other.run().directs(1, "signatures")[0].1["signatures"], &serde_json::json!([])]
    {
        assert!(matches!(market.workers[0].hear(&from(1, signatures)), Err(Ignored::Content(_))));
    }
    assert!(!market.worker_can_spend());
}

#[test]
fn invariant_19_a_selection_fits_an_event_or_no_money_is_locked() {
    let five = |bid: u64| {
        let large = Ask { bid: bid.into(), max_oracle_fee: bid.into(), ..ask() };
        let mut market = Market::open(EscrowType::P2pkQuorum, 3, &[Dawdles; 5], large, 1);
        market.run();
        let chosen = market.workers[0].query.machine.hired().map(|job| job.sealed.selection.commitments.len());
        (chosen, market.wait(TIME_ALLOWED).ending().filter(|_| market.proofs.is_empty()))
    };
    assert_eq!(five(400), (Some(5), None));
    // Oracles beyond t make room first.
    assert_eq!(five(1000), (Some(4), None));
    assert_eq!(five((1 << 30) - 2), (None, Some(Ending::TooLarge)));
}
