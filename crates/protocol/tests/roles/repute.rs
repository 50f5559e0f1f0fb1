//! Which quote a Requester takes, and how long it waits for one.

use std::time::Duration;

use earnest_protocol::requester::{self, Ask, Ending, Requester};
use earnest_protocol::{Conduct, Count, OwnRecord, worker};
use nostr::{Event, PublicKey};

use crate::world::*;

const PROVEN: u8 = 21;
const VOUCHED: u8 = 22;
const FAILING: u8 = 23;
const NEWCOMER: u8 = 24;

fn key(seed: u8) -> PublicKey {
    keys(seed).public_key()
}

fn record(last: Conduct) -> OwnRecord {
    let count = Count { delivered: u64::from(last == Conduct::Delivered), failed: u64::from(last == Conduct::Failed) };
    OwnRecord { count, last, last_at: START }
}

/// A Requester that knows the three records above, and has its Oracle's commitment.
fn knowing(ask: Ask, seed: u64) -> Actor<Requester> {
    let mut requester = committed(ask, seed);
    let records = &mut requester.party.records;
    records.set_own(key(PROVEN), record(Conduct::Delivered));
    records.set_own(key(FAILING), record(Conduct::Failed));
    records.set_oracles(oracle_keys().public_key(), [(key(VOUCHED), Count { delivered: 5, failed: 0 })].into());
    requester
}

fn committed(ask: Ask, seed: u64) -> Actor<Requester> {
    let mut requester = new_requester(ask, seed);
    let request = requester.send_one();
    requester.hear(&new_oracle(&request, &oracle_policy(), 1).unwrap().send_one()).unwrap();
    requester
}

fn quote(requester: &Actor<Requester>, worker: u8, price: u64) -> Event {
    let policy = worker::Policy { price: Some(price.into()), ..worker_policy() };
    new_worker(&requester.query.machine.request().event, &policy, keys(worker)).unwrap().unsent().remove(0)
}

fn hired(requester: &Actor<Requester>) -> Option<PublicKey> {
    Some(requester.query.machine.funding()?.worker())
}

fn time_to_wait(requester: &mut Actor<Requester>) -> Duration {
    assert_eq!(requester.tasks(), [requester::Task::AwaitBetterQuote]);
    requester.query.machine.time_to_wait(&requester.party.env())
}

#[test]
fn a_better_record_comes_before_a_lower_price_and_an_earlier_quote() {
    let worst_first = [FAILING, NEWCOMER, VOUCHED, PROVEN];
    for quoting in 1..=4 {
        let mut requester = knowing(Ask { compare_for: 5, ..ask() }, 1);
        for (worker, price) in worst_first[..quoting].iter().zip(10..) {
            requester.hear(&quote(&requester, *worker, price)).unwrap();
        }
        requester.wait_until(START + 5);
        assert_eq!(hired(&requester), Some(key(worst_first[quoting - 1])));
    }
}

#[test]
fn a_requester_waits_a_second_for_a_better_record_only_if_it_knows_of_one() {
    let mut requester = knowing(ask(), 1);
    requester.hear(&quote(&requester, NEWCOMER, 5)).unwrap();
    assert_eq!(time_to_wait(&mut requester), Duration::from_secs(1));
    let mut in_vain = requester.clone();
    in_vain.finish(requester::Outcome::Waited);
    requester.hear(&quote(&requester, PROVEN, 100)).unwrap();
    assert_eq!([hired(&requester), hired(&in_vain)], [Some(key(PROVEN)), Some(key(NEWCOMER))]);

    let mut knows_nobody = committed(ask(), 1);
    knows_nobody.hear(&quote(&knows_nobody, NEWCOMER, 5)).unwrap();
    assert_eq!(time_to_wait(&mut knows_nobody), Duration::ZERO);
}

#[test]
fn a_worker_that_gains_a_record_during_the_wait_is_hired_at_its_end() {
    for tries in [1, 3] {
        let mut requester = knowing(Ask { tries, ..ask() }, 1);
        requester.hear(&quote(&requester, NEWCOMER, 5)).unwrap();
        assert_eq!(time_to_wait(&mut requester), Duration::from_secs(1));
        requester.party.records.set_own(key(NEWCOMER), record(Conduct::Delivered));
        requester.finish(requester::Outcome::Waited);
        assert_eq!(hired(&requester), Some(key(NEWCOMER)));
    }
}

#[test]
fn a_failing_worker_is_hired_only_once_the_busy_good_ones_have_had_their_time_to_quote() {
    let mut requester = knowing(ask(), 1);
    requester.wait_until(START + 2);
    requester.hear(&quote(&requester, FAILING, 5)).unwrap();
    assert_eq!(time_to_wait(&mut requester), Duration::from_secs(5));

    let mut in_a_hurry = knowing(Ask { time_allowed: 8, ..ask() }, 1);
    in_a_hurry.hear(&quote(&in_a_hurry, FAILING, 5)).unwrap();
    assert_eq!(time_to_wait(&mut in_a_hurry), Duration::from_secs(2));
}

#[test]
fn limit_a_flood_of_cheap_quotes_pushes_out_none_of_a_better_repute() {
    let mut requester = knowing(Ask { compare_for: 5, ..ask() }, 1);
    requester.hear(&quote(&requester, PROVEN, 100)).unwrap();
    assert_eq!((50..70).filter(|fresh| requester.hear(&quote(&requester, *fresh, 5)).is_ok()).count(), 8);
    requester.wait_until(START + 5);
    assert_eq!(hired(&requester), Some(key(PROVEN)));
}

#[test]
fn about_one_bounty_in_ten_waits_a_moment_for_a_newcomer() {
    let goes_to_a_newcomer = |seed: &u64| {
        let mut requester = knowing(ask(), *seed);
        requester.hear(&quote(&requester, PROVEN, 5)).unwrap();
        if hired(&requester).is_none() {
            assert_eq!(time_to_wait(&mut requester), Duration::from_millis(250));
            requester.hear(&quote(&requester, NEWCOMER, 100)).unwrap();
        }
        hired(&requester) == Some(key(NEWCOMER))
    };
    let share = (0..200).filter(goes_to_a_newcomer).count();
    assert!((8..=35).contains(&share), "{share}");
}

#[test]
fn with_nobody_there_the_user_is_told_when_the_patience_ends_and_nothing_is_locked() {
    let patient = Ask { patience: Some(20), compare_for: 5, ..ask() };
    let mut no_oracle = new_requester(patient.clone(), 1);
    no_oracle.send_one();
    for (mut requester, ending) in [(no_oracle, Ending::NoCommitment), (committed(patient, 1), Ending::NoQuote)] {
        requester.wait_until(START + 24);
        assert_eq!((requester.ending(), requester.query.wake_at(requester.party.timing)), (None, Some(START + 25)));
        requester.wait_until(START + 25);
        assert_eq!((requester.ending(), requester.tasks()), (Some(ending), vec![]));
    }
}

#[test]
fn patience_lasts_while_the_request_waits_for_a_relay_or_workers_deliver_other_bounties() {
    let patient = Ask { patience: Some(20), ..ask() };
    let mut unsent = new_requester(patient.clone(), 1);
    unsent.wait_until(START + 100);
    unsent.send_one();
    let mut busy = committed(patient, 1);
    busy.party.records.set_own(key(PROVEN), OwnRecord { last_at: START + 100, ..record(Conduct::Delivered) });
    for mut requester in [unsent, busy] {
        requester.wait_until(START + 119);
        assert_eq!(requester.ending(), None);
        requester.wait_until(START + 120);
        assert!(requester.ending().is_some());
    }
}
