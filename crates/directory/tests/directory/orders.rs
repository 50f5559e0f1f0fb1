//! Any order and repetition of a set of events gives the same directory.

use earnest_directory::{Detail, MintSearch};
use nostr::{Event, PublicKey};
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};

use crate::events::*;
use crate::rig::Rig;

/// So few people, mints, addresses and seconds that most events collide with another in some way.
fn tangle(random: &mut StdRng) -> Vec<Event> {
    let mut events = Vec::<Event>::new();
    while events.len() < 60 {
        let (signer, at) = (person(random.gen_range(0..4)), random.gen_range(1..5));
        let (d, stars) = (*["a", "b", "c"].choose(random).unwrap(), random.gen_range(1..=5));
        let [mint, other] = [(); 2].map(|()| url(random.gen_range(0..4)));
        let federation = [random.gen_range(0..2); 32];
        let (id, code) = (hex::encode(federation), invite(federation, &format!("wss://{d}.example")));
        let earlier = events.choose(random).filter(|event| event.kind.is_addressable());
        let by_its_author = |event: &Event| (0..4).map(person).find(|keys| keys.public_key() == event.pubkey).unwrap();
        events.push(match (random.gen_range(0..13), earlier) {
            (0, _) => named_announcement(&signer, d, &[&mint, &other], "", at),
            (1 | 2, _) => named_announcement(&signer, d, &[&mint], &format!("Name {stars}"), at),
            (3, _) => review_by_d(&signer, d, stars, at),
            (4, _) => event(&signer, 38173, at, &[["d", &id], ["u", &code], ["n", d]], ""),
            (5, _) => event(&signer, 38000, at, &[["d", &id], ["k", "38173"]], &format!("[{stars}/5]")),
            (6, _) => event(&signer, 0, at, &[], &format!(r#"{{"name":"{d}"}}"#)),
            (7, _) => follows(&signer, &[&person(random.gen_range(0..4))], at),
            (8, Some(target)) => deletion_by_id(&by_its_author(target), target, at),
            (9, Some(target)) => deletion_by_address(&by_its_author(target), target, at),
            (10, Some(target)) => forged(target.clone()),
            _ => event(&signer, 38000, at, &[["d", d], ["u", &mint]], &format!("[{}/5] {at}", stars - 1)),
        });
    }
    events
}

fn all_that_shows(rig: &Rig) -> Vec<Detail> {
    let seen_by = |viewer: Option<PublicKey>| {
        let ids = rig.ids(MintSearch { viewer, ..MintSearch::all() });
        ids.into_iter().map(move |id| rig.directory.detail(&id, viewer).unwrap().unwrap())
    };
    [None, Some(person(0).public_key())].into_iter().flat_map(seen_by).collect()
}

#[test]
fn any_order_and_repetition_of_events_gives_the_same_directory() {
    for seed in 0..40 {
        let random = &mut StdRng::seed_from_u64(seed);
        let events = tangle(random);
        let expected = all_that_shows(&Rig::with(events.clone()));
        assert!(!expected.is_empty(), "seed {seed}");
        for entry in expected.iter().map(|detail| (detail.entry.reviews, detail.opinions.len() as u64)) {
            assert_eq!(entry.0, entry.1, "seed {seed}: a running total has drifted from the events");
        }
        for _ in 0..3 {
            let mut arrivals: Vec<_> = events.iter().chain(events.choose_multiple(random, 30)).cloned().collect();
            arrivals.shuffle(random);
            let rig = Rig::new();
            for batch in arrivals.chunks(random.gen_range(1..20)) {
                rig.add(batch.to_vec());
            }
            assert_eq!(all_that_shows(&rig), expected, "seed {seed}");
        }
    }
}
