//! A release that is acknowledged and never arrives, so that its Worker has to ask for it.

use rand::{SeedableRng, rngs::StdRng};

use crate::requester::plain_ask;
use crate::world::{Conduct, Kind, SECOND, Storm, Telling, play_with};

#[test]
fn invariant_12_a_worker_whose_release_the_mailbox_swallows_asks_for_it() {
    let cast = [Kind::Requester, Kind::Worker, Kind::Oracle].map(|kind| (kind, Conduct::Honest));
    let storm = Storm { ends_at: 100 * SECOND, mailbox_swallows: 1.0, ..Storm::default() };
    let played = play_with(&cast, storm, StdRng::seed_from_u64(0), Telling::Silent, |world| {
        world.ask_after(0, 0, plain_ask(world));
    });
    assert_eq!(played.tally.get("Paid under htlc"), Some(&1));
}
