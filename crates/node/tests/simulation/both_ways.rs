//! Races for one escrow between its Worker and its Requester, which are rare among the seeds at large.
//!
//! The invariants are checked as in any run. These tests add that each side wins some of the races.

use earnest_protocol::message::EscrowType;
use earnest_protocol::requester::Ask;
use rand::{SeedableRng, rngs::StdRng};

use crate::requester::plain_ask;
use crate::world::{Conduct, Kind, Storm, Telling, Who, play_with};

const RACES: u64 = 16;
const REQUESTER: Who = 0;

/// Plays one bounty in many calm worlds, and checks that its money is paid in some and returned in others.
fn race(cast: &[(Kind, Conduct)], escrow_type: EscrowType, quorum: usize) {
    let mut paid = 0;
    let mut returned = 0;
    for seed in 0..RACES {
        let played = play_with(cast, Storm::default(), StdRng::seed_from_u64(seed), Telling::Silent, |world| {
            world.ask_after(0, REQUESTER, Ask { escrow_type, quorum, ..plain_ask(world) });
        });
        paid += played.tally.get(&format!("Paid under {escrow_type}")).unwrap_or(&0);
        returned += played.tally.get(&format!("Returned under {escrow_type}")).unwrap_or(&0);
    }
    println!("{escrow_type}: {paid} escrows were paid and {returned} returned");
    assert!(paid > 0 && returned > 0, "under {escrow_type} one side wins every race");
}

#[test]
fn invariant_24_a_requester_that_hires_and_withdraws_at_once_cannot_have_both() {
    for (escrow_type, oracles, quorum) in
        [(EscrowType::Htlc, 1, 1), (EscrowType::P2pkQuorum, 3, 2), (EscrowType::P2pkFrost, 3, 2)]
    {
        let mut cast = vec![(Kind::Requester, Conduct::Reclaims), (Kind::Worker, Conduct::Honest)];
        cast.extend(vec![(Kind::Oracle, Conduct::Honest); oracles]);
        race(&cast, escrow_type, quorum);
    }
}

#[test]
fn invariant_25_an_oracle_that_releases_both_ways_cannot_make_a_requester_pay_two_workers() {
    let mut cast = vec![(Kind::Requester, Conduct::Honest), (Kind::Oracle, Conduct::TwoFaced)];
    cast.extend([(Kind::Worker, Conduct::Honest); 3]);
    race(&cast, EscrowType::Htlc, 1);
}
