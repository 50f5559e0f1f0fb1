//! The limits on what the directory takes, each at its value and just past it.

use earnest_directory::MintSearch;
use nostr::Event;

use crate::events::*;
use crate::mints::{Mints, info_naming};
use crate::rig::Rig;

fn letters(count: usize) -> String {
    "a".repeat(count)
}

fn announcing(d: &str, urls: &[&str], more_tags: &[[&str; 2]], content: &str) -> Event {
    let tags: Vec<_> = urls.iter().map(|url| ["u", url]).chain([["d", d]]).chain(more_tags.iter().copied()).collect();
    event(&person(1), 38172, 1, &tags, content)
}

#[test]
fn each_field_of_an_event_has_its_size() {
    let mint = url(1);
    // Each part of a tag counts for one byte more than its length.
    let other_tags = ["u", &mint, "d", "d", "x", ""].iter().map(|part| part.len() + 1).sum::<usize>();
    type Maker<'a> = &'a dyn Fn(usize) -> Event;
    let cases: [(usize, Maker); 5] = [
        (16 << 10, &|bytes| announcing("d", &[&mint], &[], &letters(bytes))),
        (64 << 10, &|bytes| announcing("d", &[&mint], &[["x", &letters(bytes - other_tags)]], "")),
        (16, &|count| announcing("d", &vec![mint.as_str(); count], &[], "")),
        (512, &|bytes| announcing("d", &[&format!("{mint}/{}", letters(bytes - mint.len() - 1))], &[], "")),
        (512, &|bytes| announcing(&letters(bytes), &[&mint], &[], "")),
    ];
    for (most, make) in cases {
        assert_eq!([most, most + 1].map(|size| Rig::new().add([make(size)]).accepted), [1, 0], "{most}");
    }
}

#[test]
fn names_and_texts_are_cut_at_a_whole_character() {
    let mint = url(1);
    let review = event(&person(2), 38000, 1, &[["d", &mint], ["k", "38172"], ["u", &mint]], &"ü".repeat(5000));
    let detail = Rig::with([named_announcement(&person(1), "d", &[&mint], &"ü".repeat(5000), 1), review]).detail(&mint);
    assert_eq!((detail.entry.name, &detail.opinions[0].text), (Some("ü".repeat(100)), &"ü".repeat(2000)));
}

#[test]
fn only_the_first_5000_follows_and_1000_deletions_count() {
    let (viewer, mint) = (person(1), url(1));
    let strangers = |count: u64| (0..count).map(|number| format!("{number:064x}"));
    let naming = |signer, kind, tag, before, last: String| {
        let values: Vec<_> = strangers(before).chain([last]).collect();
        event(signer, kind, 5, &Vec::from_iter(values.iter().map(|value| [tag, value.as_str()])), "")
    };
    let (critic, criticism) = (person(2), review(&person(2), &mint, 1, 1));
    let is_followed = |before| {
        let rig = Rig::with([criticism.clone(), naming(&viewer, 3, "p", before, critic.public_key().to_hex())]);
        let personal =
            rig.directory.list(&MintSearch { viewer: Some(viewer.public_key()), ..MintSearch::all() }).unwrap();
        personal[0].score < rig.entries()[0].score
    };
    assert_eq!([4999, 5000].map(is_followed), [true, false]);
    let is_deleted = |before| {
        Rig::with([criticism.clone(), naming(&critic, 5, "e", before, criticism.id.to_hex())]).listed().is_empty()
    };
    assert_eq!([999, 1000].map(is_deleted), [true, false]);
}

#[tokio::test]
#[ignore = "slow: scripts/limits runs it"]
async fn a_sync_probes_2000_mints_and_16_at_once() {
    let mints = Mints::start().await;
    let announce = |n: u64| announcement(&person(n / 500), &mints.serve(&n.to_string(), info_naming(&person(1))), 10);
    let rig = Rig::with((0..2100).map(announce));
    mints.allow(0);
    let holding_back = async {
        mints.until_asked(16).await;
        // A whole exchange gives any request beyond the limit the time to arrive.
        earnest_directory::InfoFetcher::new(crate::rig::net(), 1).fetch(&mints.fail("no/such")).await;
        assert_eq!(mints.asked().len(), 16);
        mints.allow(usize::MAX);
    };
    tokio::join!(rig.probe_due(), holding_back);
    assert_eq!(mints.asked().len(), 2000);
}
