//! The limits on bounties, each at its value and just past it.

use earnest_protocol::frost::{BadGroup, Group};
use earnest_protocol::message::{Announcement, Attached, BlobKey, EscrowType, MessageType, Request, WorkResult};
use earnest_protocol::requester::{Ask, Requester, RequesterStatus};
use earnest_protocol::{Ignored, Inbound, Input, Lock, Spenders, oracle, worker};
use nostr::{Event, JsonUtil, Keys};
use rand::{SeedableRng, rngs::StdRng};
use url::Url;

use crate::market::*;
use crate::world::*;

/// With a tag that no reader knows, so that its JSON has exactly this length.
fn padded(event: &Event, author: &Keys, bytes: usize) -> Event {
    let with = |letters| rewritten(event, author, |tags, _| tags.push(vec!["padding".into(), "a".repeat(letters)]));
    with(bytes - with(0).as_json().len())
}

fn urls(count: usize) -> Vec<Url> {
    (0..count).map(|number| format!("wss://{number}.test").parse().unwrap()).collect()
}

fn can_ask(ask: Ask) -> bool {
    Requester::open(ask, &mut Party::new(keys(10), 1).env()).is_ok()
}

#[test]
fn each_kind_of_event_has_its_size() {
    let (world, stranger) = (World::chosen(ask(), 1), keys(30));
    let hear = |event: Event| new_requester(ask(), 1).hear(&event);
    let [request, quote, commitment] =
        [MessageType::Request, MessageType::Quote, MessageType::Commitment].map(|wanted| world.sent(wanted));
    let announcement = announcement().sign(&mut Party::new(oracle_keys(), 1).env()).unwrap().event;
    type Reader<'a> = &'a dyn Fn(Event) -> Result<(), Ignored>;
    let cases: [(_, _, _, Reader); 5] = [
        (&quote, &stranger, 64_000, &|event| Inbound::new(event).map(drop)),
        (&request, &stranger, 8192, &|event| Request::read(&Inbound::new(event)?, None).map(drop)),
        (&quote, &stranger, 4096, &hear),
        (&commitment, &oracle_keys(), 4096, &hear),
        (&announcement, &stranger, 16_384, &|event| Announcement::read(event).map(drop)),
    ];
    for (event, author, most, read) in cases {
        assert_eq!([most, most + 1].map(|bytes| read(padded(event, author, bytes))), [Ok(()), Err(Ignored::TooLarge)]);
    }
}

#[test]
fn oracles_members_and_servers_are_counted() {
    let with = |escrow_type, count| can_ask(Ask { oracles: public(&members(count)), quorum: 2, escrow_type, ..ask() });
    assert_eq!([5, 6].map(|count| with(EscrowType::P2pkQuorum, count)), [true, false]);
    assert_eq!([15, 16].map(|count| with(EscrowType::P2pkFrost, count)), [true, false]);
    assert_eq!(
        [15, 16].map(|count| Group::new(&public(&members(count)), 2, "test").err()),
        [None, Some(BadGroup::Size)]
    );
    assert_eq!([0, 1, 10, 11].map(|tries| can_ask(Ask { tries, ..ask() })), [false, true, true, false]);
    assert_eq!([8, 9].map(|count| can_ask(Ask { relays: urls(count), ..ask() })), [true, false]);

    let world = World::chosen(ask(), 1);
    let commitment = &world.requester.query.machine.funding().unwrap().commitments[0];
    let is_taken = |count| {
        let mut listing = commitment.body.clone();
        listing.blossom_servers = urls(count);
        let signed = listing.sign(world.requester.query.machine.request(), &mut Party::new(oracle_keys(), 1).env());
        new_requester(ask(), 1).hear(&signed.event).is_ok()
    };
    assert_eq!([8, 9].map(is_taken), [true, false]);
}

#[test]
fn a_larger_threshold_leaves_a_frost_escrow_fewer_proofs() {
    let world = World::chosen(ask(), 1);
    let lock = world.escrow_lock(world.requester.query.machine.funding().unwrap());
    let most_proofs = |threshold| {
        let spenders = Spenders::Group { worker: lock.refund, key: lock.refund, threshold };
        Lock { spenders, ..lock.clone() }.most_proofs()
    };
    assert_eq!([2, 6, 7, 15].map(most_proofs), [32, 32, 31, 14]);
}

#[test]
fn a_requester_keeps_the_eight_cheapest_quotes() {
    let mut requester = new_requester(Ask { compare_for: 20, ..ask() }, 1);
    let request = requester.send_one();
    requester.hear(&new_oracle(&request, &oracle_policy(), 1).unwrap().send_one()).unwrap();
    let mut is_kept = |price: u8| {
        let policy = worker::Policy { price: Some(u64::from(price).into()), ..worker_policy() };
        requester.hear(&new_worker(&request, &policy, keys(price)).unwrap().send_one()).is_ok()
    };
    assert_eq!((50..100).filter(|price| is_kept(*price)).count(), 8);
    assert!((20..50).rev().all(is_kept));
    assert_eq!(serde_json::to_string(&requester.query).unwrap().matches("payment-required").count(), 8);
    requester.wait_until(START + 20);
    assert!(matches!(requester.status(), RequesterStatus::Locking { price, .. } if price == 20.into()));
}

#[test]
fn a_result_has_eight_files_and_a_requester_keeps_four_results() {
    let (mut world, mut rng) = (World::accepted(ask_with_outside_notary(), 1), StdRng::seed_from_u64(1));
    let worker = world.worker.query.machine.clone();
    let mut is_taken = |files| {
        let mut result = WorkResult::default();
        for _ in 0..files {
            let (key, blob) = BlobKey::encrypt(b"a file", &mut rng);
            result.attach(Attached::File { name: None, media_type: "text/plain" }, &blob, key, urls(8));
        }
        let sealed = result.seal(worker.request(), &worker.hired().unwrap().sealed, &mut world.worker.party.env());
        world.requester.hear(&sealed.unwrap()).is_ok()
    };
    assert!(!is_taken(9));
    assert_eq!((0..20).filter(|_| is_taken(8)).count(), 4);
}

#[test]
fn one_selection_waits_for_the_mint_and_eight_more_are_answered() {
    let mut world = World::chosen(ask(), 1);
    for second in 0..30 {
        let mut twin = world.clone();
        twin.requester.party.now = START + second;
        world.oracle.hear(&twin.fund()).unwrap();
    }
    assert_eq!(world.oracle.send_all().len(), 8);
    let mut inspected = 0;
    while let [oracle::Task::Inspect(selection)] = world.oracle.tasks()[..] {
        world.oracle.finish(oracle::Outcome::Inspected(selection, Default::default()));
        inspected += 1;
    }
    assert_eq!(inspected, 1);
}

#[test]
fn only_the_selected_worker_uploads_and_only_so_often() {
    let of_a_witnessed_page = oracle::Outcome::Uploading(worker_keys().public_key());
    assert!(World::accepted(ask(), 1).oracle.step(Input::Outcome(of_a_witnessed_page)).is_err());
    let mut world = World::accepted(ask_with_outside_notary(), 1);
    let mut upload = |caller: Keys| world.oracle.step(Input::Outcome(oracle::Outcome::Uploading(caller.public_key())));
    assert_eq!(upload(keys(30)), Err(Ignored::WrongAuthor));
    assert_eq!((0..300).filter(|_| upload(worker_keys()).is_ok()).count(), 24);
}

#[test]
fn the_size_that_is_foreseen_for_a_selection_is_never_too_small() {
    for (escrow_type, oracles) in ESCROW_TYPES.into_iter().zip([1, 5, 3]) {
        let mut market = Market::of(escrow_type, 2, &vec![Conduct::Dawdles; oracles]);
        let requester = &market.run().requester.query.machine;
        let (request, sealed) = (requester.request(), requester.funded().unwrap().sealed().unwrap());
        // Only the parts with the fewest proofs are ever refused for their size, so those are the ones to try.
        let foreseen = std::cell::Cell::new(None);
        sealed.selection.token_plans_within(request, |size| foreseen.replace(Some(size)).is_some_and(|_| false));
        let (foreseen, event) = (foreseen.get().unwrap(), &sealed.event);
        assert!((event.content.len()..event.content.len() * 3 / 2).contains(&foreseen.content), "{escrow_type}");
        assert!(event.as_json().len() - event.content.len() <= foreseen.json - foreseen.content, "{escrow_type}");
    }
}
