//! Many bounties of one Requester in a calm world, in which only its records of Workers decide who is hired.

use earnest_protocol::requester::Ask;
use rand::{SeedableRng, rngs::StdRng};

use crate::audit::Escrow;
use crate::requester::plain_ask;
use crate::world::{Conduct, Kind, SECOND, Storm, Telling, Who, play_with};

const BOUNTIES: usize = 60;
const REQUESTER: Who = 0;
const PROVEN: Who = 2;
const RIVAL: Who = 3;

/// The tries of the bounties for which a Worker that has delivered once competes with this rival.
fn tries_against(rival: Conduct, compare_for: u64) -> Vec<Escrow> {
    let honest = [Kind::Requester, Kind::Oracle, Kind::Worker].map(|kind| (kind, Conduct::Honest));
    let cast = [&honest[..], &[(Kind::Worker, rival)]].concat();
    let mut played = play_with(&cast, Storm::default(), StdRng::seed_from_u64(compare_for), Telling::Silent, |world| {
        world.ask_after(0, REQUESTER, Ask { invited: vec![world.key(PROVEN)], ..plain_ask(world) });
        for number in 1..=BOUNTIES as u64 {
            world.ask_after(number * 5 * SECOND, REQUESTER, Ask { compare_for, ..plain_ask(world) });
        }
    });
    assert_eq!(played.escrows.remove(0).worker, Some(PROVEN));
    played.escrows
}

fn paid_to(worker: Who, tries: &[Escrow]) -> usize {
    tries.iter().filter(|one| one.worker == Some(worker) && !one.approved_by.is_empty()).count()
}

#[test]
fn a_flood_of_fresh_keys_that_quote_first_and_cheapest_does_not_starve_a_proven_worker() {
    for compare_for in [0, 3] {
        let tries = tries_against(Conduct::Floods, compare_for);
        let of_the_flood = tries.iter().filter(|one| one.worker.is_none()).count();
        println!("compare_for {compare_for}: the flood had {of_the_flood} tries in {BOUNTIES} bounties");
        assert_eq!(paid_to(PROVEN, &tries), BOUNTIES, "records: a flood starves a proven Worker");
        assert!((1..=BOUNTIES / 4).contains(&of_the_flood), "records: fresh keys get {of_the_flood} tries");
    }
}

#[test]
fn a_newcomer_gets_a_share_beside_a_proven_worker_and_then_has_a_record_too() {
    for compare_for in [0, 3] {
        let tries = tries_against(Conduct::Honest, compare_for);
        let shares = [PROVEN, RIVAL].map(|worker| paid_to(worker, &tries));
        println!("compare_for {compare_for}: the proven Worker and the newcomer were paid {shares:?} times");
        assert!(shares.iter().all(|share| *share >= BOUNTIES / 6), "records: the shares are {shares:?}");
    }
}
