//! The real role machines and `bounties.db`, in a seeded world where things go wrong. See `docs/testing.md`.

#![allow(clippy::unwrap_used)]

mod audit;
mod driver;
mod mint;
mod oracle;
mod relay;
mod requester;
mod worker;
mod world;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;

use world::World;

/// `EARNEST_SEEDS` is a range, or one seed whose story is then told.
fn seeds() -> Range<u64> {
    let wanted = std::env::var("EARNEST_SEEDS").unwrap_or("0..300".into());
    let number = |text: &str| text.parse::<u64>().expect("EARNEST_SEEDS reads like 7 or 0..1000");
    wanted.split_once("..").map_or_else(|| number(&wanted)..number(&wanted) + 1, |(from, to)| number(from)..number(to))
}

#[test]
fn every_seed_keeps_the_invariants_and_its_sats() {
    let (is_told, count) = (seeds().count() == 1, seeds().count());
    let (unplayed, tally, failed) = (Mutex::new(seeds()), Mutex::new(BTreeMap::new()), Mutex::new(Vec::new()));
    let play = || {
        while let Some(seed) = { unplayed.lock().unwrap().next() }.filter(|_| failed.lock().unwrap().is_empty()) {
            match std::panic::catch_unwind(|| World::new(seed, is_told).play().audit.tally) {
                Ok(seen) => {
                    seen.into_iter().for_each(|(what, times)| *tally.lock().unwrap().entry(what).or_insert(0) += times)
                }
                Err(_) => failed.lock().unwrap().push(seed),
            }
        }
    };
    std::thread::scope(|scope| {
        (0..std::thread::available_parallelism().map_or(1, Into::into)).for_each(|_| drop(scope.spawn(play)))
    });
    if let Some(seed) = failed.into_inner().unwrap().first() {
        panic!("replay it with EARNEST_SEEDS={seed}");
    }
    let tally = tally.into_inner().unwrap();
    println!("{count} seeds: {tally:#?}");
    // A world in which little happened would keep any invariant.
    for what in ["paid by Htlc", "paid by P2pkQuorum", "paid by P2pkFrost", "refunded", "crashes", "bad escrows"] {
        assert!(count < 300 || tally.get(what).is_some_and(|times| *times >= 10), "too few were {what}");
    }
}

#[test]
fn a_seed_replays_exactly() {
    let stories = || Vec::from_iter((0..8).map(|seed| World::new(seed, false).play().story));
    let first = stories();
    assert!(first == stories() && first[0] != first[1]);
}
