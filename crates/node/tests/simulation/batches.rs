//! Batches in which one party crashes while the pages are being fetched, which is rare among the seeds at large.

use earnest_protocol::requester::Ask;
use rand::{SeedableRng, rngs::StdRng};

use crate::requester::{FALSE_CLAIM, batch_ask};
use crate::world::{Conduct, Kind, LIFE_OF_A_BOUNTY, Played, SECOND, Storm, Telling, Who, World, play_with};

const WORLDS: u64 = 6;
const PAGES: u64 = 12;
const REQUESTER: Who = 0;
const WORKER: Who = 1;
const ORACLE: Who = 2;

/// Plays a batch of honest parties in several worlds. One of them crashes when the Oracle has accepted and has made so many proofs.
fn play_crashes(victim: Who, proofs: usize, downtime: u64, ask: fn(&World) -> Ask) -> Vec<Played> {
    let cast = [Kind::Requester, Kind::Worker, Kind::Oracle].map(|kind| (kind, Conduct::Honest));
    // It has no faults of its own, and tells the audit that this world is not calm.
    let storm = Storm { ends_at: downtime, ..Storm::default() };
    let play = |seed| {
        play_with(&cast, storm, StdRng::seed_from_u64(seed), Telling::Silent, |world| {
            world.ask_after(0, REQUESTER, ask(world));
            crash_after(world, victim, proofs, downtime);
        })
    };
    (0..WORLDS).map(play).collect()
}

fn crash_after(world: &mut World, victim: Who, proofs: usize, downtime: u64) {
    let accepted = world.audit.escrows.first().filter(|escrow| !escrow.accepted_by.is_empty());
    if accepted.is_some_and(|escrow| escrow.batch.as_ref().unwrap().times_proven >= proofs) {
        world.kill(victim);
        world.after(downtime, move |world| world.start(victim));
    } else {
        world.after(5, move |world| crash_after(world, victim, proofs, downtime));
    }
}

fn count(worlds: &[Played], what: &str) -> u64 {
    worlds.iter().filter_map(|played| played.tally.get(what)).sum()
}

fn usual(world: &World) -> Ask {
    batch_ask(world, PAGES, 2)
}

#[test]
fn invariant_26_the_proofs_that_an_oracle_loses_in_a_crash_are_fetched_again_and_paid_once() {
    let worlds = play_crashes(ORACLE, 6, SECOND, usual);
    assert!(count(&worlds, "batches that lost proofs") > 0);
    assert_eq!(count(&worlds, "batches paid in part") + count(&worlds, "batches paid in full"), WORLDS);
    assert!(worlds.iter().all(|played| played.escrows[0].batch.as_ref().unwrap().stored.len() > 6));
}

#[test]
fn invariant_26_a_worker_that_crashes_halfway_and_comes_back_late_is_paid_for_its_half() {
    let worlds = play_crashes(WORKER, 6, 60 * SECOND, usual);
    assert_eq!(count(&worlds, "batches paid in part"), WORLDS);
    assert!(worlds.iter().all(|played| played.escrows[0].batch.as_ref().unwrap().stored.len() == 6));
}

#[test]
fn invariant_26_a_requester_that_comes_back_after_the_locktime_gets_the_rest_and_the_reports() {
    let all_false = |world: &World| Ask { description: FALSE_CLAIM.into(), ..usual(world) };
    let worlds = play_crashes(REQUESTER, 0, LIFE_OF_A_BOUNTY, all_false);
    assert_eq!(count(&worlds, "batches whose rest is refunded"), WORLDS);

    let worlds = play_crashes(REQUESTER, 0, LIFE_OF_A_BOUNTY, usual);
    assert!(count(&worlds, "batches whose rest is refunded") > 0);
}
