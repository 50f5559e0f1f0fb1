//! Where events go, and for how long relays are asked to keep them.

use earnest_protocol::message::{EscrowType, Judgement, MessageType, Visibility};
use earnest_protocol::requester::{self, Ask};
use earnest_protocol::{MAX_LOCK, MAX_OPEN, Machine, RETAIN, START_WITHIN, oracle, worker};
use nostr::Event;

use crate::failover::three_tries;
use crate::market::*;
use crate::world::*;

/// The types of the waiting events that go straight to relays. All others have the Oracle's mailbox to try first.
fn for_relays<M: Machine>(actor: &Actor<M>) -> Vec<MessageType> {
    let mut types = Vec::new();
    for outgoing in actor.query.outbox.iter() {
        assert!(outgoing.to.contains(&ask().relays[0]), "the relays are the fallback");
        if outgoing.via.is_empty() {
            types.extend(MessageType::of(&outgoing.event));
        } else {
            assert_eq!(outgoing.via, [oracle_policy().endpoint]);
        }
    }
    types
}

/// A bounty that is chosen, with a Worker that reads the Oracle's mailbox or does not.
pub fn chosen(ask: Ask, reads_the_mailbox: bool) -> World {
    let mut world = World::chosen(ask.clone(), 1);
    if reads_the_mailbox {
        let mailboxes = vec![(oracle_keys().public_key(), oracle_policy().endpoint)];
        world.worker =
            new_worker(&world.sent[0], &worker::Policy { mailboxes, ..worker_policy() }, worker_keys()).unwrap();
        world.requester = new_requester(ask, 1);
        world.requester.send_one();
        for offer in [world.sent(MessageType::Commitment), world.worker.send_one()] {
            world.requester.consider(&offer).unwrap();
        }
    }
    world
}

/// What goes to relays after the quote, in a bounty that is approved.
fn on_relays(ask: Ask, reads_the_mailbox: bool) -> Vec<MessageType> {
    let mut world = chosen(ask, reads_the_mailbox);
    world.requester.finish(funded(tokens(token(&world.escrow), Some(token(&world.fee)))));
    let mut types = for_relays(&world.requester);
    world.sent.push(world.requester.send_one());
    world.check(&world.sent(MessageType::Selection), &world.report());
    types.extend(for_relays(&world.oracle));
    world.worker.hear(&world.oracle.send(MessageType::Acceptance)).unwrap();
    world.submit();
    world.oracle.finish(oracle::Outcome::Judged(Judgement::default()));
    types.extend(for_relays(&world.oracle));
    types.dedup();
    types
}

#[test]
fn after_its_quote_a_witnessed_page_uses_relays_only_for_the_public_and_for_a_worker_that_reads_no_mailbox() {
    use MessageType::*;
    assert_eq!(on_relays(ask(), true), []);
    assert_eq!(on_relays(ask(), false), [Selection]);
    assert_eq!(
        on_relays(Ask { visibility: Visibility::Public, ..ask() }, true),
        [Selection, Verdict, Result, Disclosure]
    );
    assert_eq!(on_relays(ask_with_outside_notary(), true), [Selection, Acceptance, Direct, Verdict, Result]);
}

#[test]
fn a_return_goes_through_the_mailbox_and_over_the_relays_once_it_has_been_asked_for() {
    let mut world = World::accepted(ask(), 1);
    world.oracle.finish(world.session(oracle::SessionEnd::NoneCame));
    assert_eq!((world.oracle.unsent().len(), for_relays(&world.oracle)), (2, vec![]));
    world.oracle.send_all();

    // With the Oracle silent, a restored home has to find the escrow on the relays.
    world.requester.wait_until(START + START_WITHIN + 5);
    assert_eq!(for_relays(&world.requester), [MessageType::Selection]);
    world.oracle.hear(&world.requester.send(MessageType::Direct)).unwrap();
    assert_eq!(for_relays(&world.oracle), [MessageType::Direct, MessageType::Refusal]);
}

#[test]
fn every_event_expires_and_none_while_it_can_be_needed() {
    let public = Ask { visibility: Visibility::Public, ..ask() };
    let mut paid = three_tries(EscrowType::P2pkFrost, Conduct::Approves, &[Effort::Freezes, Effort::Delivers], public);
    let mut cancelled = Market::of(EscrowType::Htlc, 1, &[Conduct::Approves]);
    cancelled.until_the_lock().requester.finish(requester::Outcome::Cancel);
    let mut events =
        [&paid.run().wait(START_WITHIN).run().sent[..], &cancelled.run().sent, &generate_key(2, 2, Some).1].concat();
    events.push(announcement().sign(&mut Party::new(oracle_keys(), 1).env()).unwrap().event);

    let lifetime = |event: &Event| (*event.tags.expiration().unwrap() - event.created_at).as_secs();
    let mut types = Vec::new();
    for event in &events {
        let is_an_offer = is_a(event, MessageType::Quote) || is_a(event, MessageType::Commitment);
        assert!(lifetime(event) > if is_an_offer { MAX_OPEN } else { MAX_OPEN + MAX_LOCK + RETAIN }, "{event:?}");
        if !types.contains(&MessageType::of(event)) {
            types.push(MessageType::of(event));
        }
    }
    assert_eq!(types.len(), 12, "each type of message, and the announcement: {types:?}");

    use MessageType::*;
    for of_the_record in [Request, Selection, Result, Verdict, Disclosure] {
        assert_eq!(lifetime(&of_type(&paid.sent, of_the_record)), 365 * 24 * 60 * 60);
    }
}

#[test]
fn an_oracle_passes_a_selection_that_it_accepts_on_to_the_other_oracles_and_to_where_the_worker_reads() {
    for reads_a_mailbox in [true, false] {
        let mut market = Market::of(EscrowType::P2pkQuorum, 2, &[Conduct::Approves; 3]);
        let oracles = public(&members(3));
        let endpoint = |place: usize| format!("https://oracle{place}.test").parse::<url::Url>().unwrap();
        let request = earnest_protocol::Inbound::new(market.sent[0].clone()).unwrap();
        for (place, oracle) in market.oracles.iter_mut().enumerate() {
            let policy = oracle::Policy { endpoint: endpoint(place), ..oracle_policy() };
            oracle.query = oracle::Oracle::open(&request, &policy, &mut oracle.party.env()).unwrap();
        }
        let mailboxes = Vec::from_iter(reads_a_mailbox.then(|| (oracles[1], endpoint(1))));
        let policy = worker::Policy { oracles, mailboxes, ..worker_policy() };
        market.workers[0] = new_worker(request.event(), &policy, worker_keys()).unwrap();
        market.run_with(|event| Some(event).filter(|event| !is_a(event, MessageType::Selection)));

        let selection = &market.requester.query.machine.funded().unwrap().sealed().unwrap().event;
        market.oracles[0].hear(selection).unwrap();
        market.oracles[0].finish(oracle::Outcome::Inspected(selection.id, all_unspent(&market.proofs)));
        let passed_on = market.oracles[0].query.outbox.get(selection.id).unwrap();
        assert_eq!(passed_on.via, if reads_a_mailbox { [2, 1, 0].map(endpoint).to_vec() } else { Vec::new() });
    }
}
