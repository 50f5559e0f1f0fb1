//! The real role machines, their real driver and `bounties.db`, in a seeded world where things go wrong.
//! See `docs/testing.md`.

#![allow(clippy::unwrap_used)]

mod audit;
mod batch_audit;
mod batch_session;
mod batches;
mod books;
mod both_ways;
mod driver;
mod lost_release;
mod mint;
mod notary;
mod oracle;
mod records;
mod relay;
mod requester;
mod worker;
mod world;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;
use std::time::Instant;

use world::{Telling, play};

/// A long run prints its progress once for this many seeds.
const SEEDS_IN_A_LINE: u64 = 1000;

/// `EARNEST_SEEDS` is a range, or one seed whose story is then told.
fn seeds() -> Range<u64> {
    let wanted = std::env::var("EARNEST_SEEDS").unwrap_or("0..300".into());
    let number = |text: &str| text.parse::<u64>().expect("EARNEST_SEEDS reads like 7 or 0..1000");
    match wanted.split_once("..") {
        Some((from, to)) => number(from)..number(to),
        None => number(&wanted)..number(&wanted) + 1,
    }
}

#[test]
fn every_seed_keeps_the_invariants_and_its_sats() {
    let count = seeds().count();
    let telling = if count == 1 { Telling::Aloud } else { Telling::Silent };
    let started = Instant::now();
    let unplayed = Mutex::new(seeds());
    let tally = Mutex::new(BTreeMap::new());
    let failed = Mutex::new(Vec::new());
    let play_some = || {
        while failed.lock().unwrap().is_empty() {
            let Some(seed) = unplayed.lock().unwrap().next() else { return };
            let Ok(played) = std::panic::catch_unwind(|| play(seed, telling)) else {
                return failed.lock().unwrap().push(seed);
            };
            for (what, times) in played.tally {
                *tally.lock().unwrap().entry(what).or_insert(0) += times;
            }
            if (seed + 1) % SEEDS_IN_A_LINE == 0 {
                println!("seed {seed} holds, after {} s", started.elapsed().as_secs());
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, Into::into) {
            scope.spawn(play_some);
        }
    });
    let tally = tally.into_inner().unwrap();
    println!("{} seeds: {tally:#?}", count - unplayed.into_inner().unwrap().count());
    if let Some(seed) = failed.into_inner().unwrap().first() {
        panic!("replay it with EARNEST_SEEDS={seed}");
    }
    // A world in which little happened would keep any invariant.
    let under_each_lock =
        ["Paid", "Returned"].map(|way| ["htlc", "p2pk_quorum", "p2pk_frost"].map(|lock| format!("{way} under {lock}")));
    let others = [
        "Paid for a witnessed page",
        "Paid for a Worker's result",
        "Paid in a further try",
        "further tries",
        "Dropped as not_started",
        "Dropped as stalled",
        "Dropped as deadline_passed",
        "Returned in a calm world",
        "Refunded under htlc",
        "opened both ways by a two-faced Oracle",
        "batches paid in part",
        "batches paid in full",
        "batches with no page proven",
        "batches returned whole",
        "bad escrows",
        "crashes",
        "catch-ups",
        "changes by another process",
    ];
    for what in under_each_lock.as_flattened().iter().map(String::as_str).chain(others) {
        assert!(count < 300 || tally.get(what).is_some_and(|times| *times >= 5), "too few were {what}");
    }
}

#[test]
fn a_seed_replays_exactly() {
    let stories = || Vec::from_iter((0..8).map(|seed| play(seed, Telling::Silent).story));
    let first = stories();
    assert!(first == stories() && first[0] != first[1]);
}
