//! Scores, order and filters.

use earnest_directory::{Circle, MintKind, MintSearch, MintStatus};
use nostr::ToBech32;
use serde_json::json;

use crate::events::*;
use crate::mints::{Mints, info_naming};
use crate::rig::{DAY, Rig};

#[test]
fn one_five_star_review_ranks_above_a_hundred_of_one_star() {
    let rig = Rig::with((0..100).map(|n| review(&person(n), &url("loathed"), 1, 10)));
    rig.add([review(&person(0), &url("liked"), 5, 10)]);
    let scores: Vec<_> = rig.entries().into_iter().map(|entry| (entry.id, entry.score)).collect();
    assert_eq!(scores, [(url("liked"), 22.5 / 6.0), (url("loathed"), 117.5 / 105.0)]);
}

#[test]
fn a_review_without_a_rating_is_counted_but_is_not_a_zero() {
    let rig = Rig::with([review(&person(1), &url(1), 4, 10)]);
    rig.add([event(&person(2), 38000, 10, &[["d", "x"], ["u", &url(1)]], "5 stars - Cool!")]);
    let entry = rig.detail(&url(1)).entry;
    assert_eq!((entry.reviews, entry.rating), (2, Some(4.0)));
}

#[test]
fn two_followed_keys_outweigh_fifty_fresh_ones() {
    let (viewer, friends) = (person(100), [person(101), person(102)]);
    let (sound, hyped) = (url("sound"), url("hyped"));
    let rig = Rig::with((0..50).flat_map(|n| [review(&person(n), &hyped, 5, 10), review(&person(n), &sound, 1, 10)]));
    rig.add(friends.iter().map(|friend| review(friend, &sound, 5, 10)));
    rig.add([follows(&viewer, &[&friends[0], &friends[1]], 10)]);

    assert_eq!(rig.listed(), [hyped.as_str(), &sound]);
    let personal = MintSearch { viewer: Some(viewer.public_key()), ..MintSearch::all() };
    assert_eq!(rig.ids(personal.clone()), [sound.as_str(), &hyped]);
    assert_eq!(rig.ids(MintSearch { limit: 1, ..personal }), [sound]);
}

#[test]
fn someone_followed_by_someone_followed_outweighs_strangers_too() {
    let [viewer, friend, acquaintance] = [100, 101, 102].map(person);
    let rig = Rig::with((0..50).map(|n| review(&person(n), &url("hyped"), 5, 10)));
    rig.add([follows(&viewer, &[&friend], 10), follows(&friend, &[&acquaintance], 10)]);
    rig.add([review(&acquaintance, &url("hyped"), 1, 5), announcement(&person(0), &url("unrated"), 10)]);

    let viewer = Some(viewer.public_key());
    assert_eq!(rig.ids(MintSearch { viewer, ..MintSearch::all() }), [url("unrated"), url("hyped")]);
    let opinions = rig.directory.detail(&url("hyped"), viewer).unwrap().unwrap().opinions;
    assert_eq!((opinions[0].rating, opinions[0].circle), (Some(1), Some(Circle::FollowedByFollowed)));
}

#[tokio::test]
async fn an_operators_praise_is_left_out_but_naming_a_critic_as_a_contact_silences_nobody() {
    let (mints, [operator, critic]) = (Mints::start().await, [1, 2].map(person));
    let contacts = [&operator, &critic].map(|keys| ["nostr".into(), keys.public_key().to_bech32().unwrap()]);
    let mint = mints.serve("m", json!({ "name": "M", "contact": contacts }));
    let rig = Rig::with([review(&operator, &mint, 5, 20), review(&critic, &mint, 1, 10)]);
    rig.probe_due().await;

    let detail = rig.detail(&mint);
    assert_eq!(detail.entry.rating, Some(1.0));
    let labels: Vec<_> = detail.opinions.iter().map(|opinion| (opinion.is_operator, opinion.counts)).collect();
    assert_eq!(labels, [(true, false), (true, true)]);
}

#[tokio::test]
async fn a_five_star_mint_that_fails_three_probes_shows_it_and_sinks() {
    let mints = Mints::start().await;
    let [loved, plain] = ["loved", "plain"].map(|name| mints.serve(name, info_naming(&person(99))));
    let rig = Rig::with((0..20).map(|n| review(&person(n), &loved, 5, 10)));
    rig.add([announcement(&person(0), &plain, 10)]);
    rig.probe_due().await;
    assert_eq!(rig.listed(), [loved.as_str(), &plain]);

    mints.fail("loved");
    for _ in 0..3 {
        rig.pass(3600);
        rig.probe_due().await;
    }
    let entry = rig.detail(&loved).entry;
    assert_eq!((entry.status, entry.failures), (MintStatus::Offline, 3));
    assert_eq!((entry.problem.as_deref(), entry.rating), (Some("status 502"), Some(5.0)));
    assert_eq!(rig.ids(MintSearch::default()), [plain.as_str(), &loved]);

    rig.pass(8 * DAY);
    rig.probe_due().await;
    assert_eq!(rig.ids(MintSearch::default()), [plain.as_str()]);
    mints.serve("loved", info_naming(&person(99)));
    rig.pass(3600);
    rig.probe_due().await;
    assert_eq!(rig.ids(MintSearch::default()), [loved, plain]);
}

#[tokio::test]
async fn filters_go_by_the_live_info_and_not_by_what_is_announced() {
    let mints = Mints::start().await;
    let info = |name: &str, unit: &str, nuts: &[u16]| {
        let setting = json!({ "supported": true, "methods": [{ "method": "bolt11", "unit": unit }] });
        let nuts: serde_json::Map<_, _> = nuts.iter().map(|nut| (nut.to_string(), setting.clone())).collect();
        json!({ "name": name, "nuts": nuts })
    };
    let able = mints.serve("a", info("Able", "sat", &[4, 7, 9, 10, 11, 12, 14]));
    let dollars = mints.serve("b", info("Dollars", "usd", &[4, 7]));
    let (down, federation) = (mints.fail("c"), hex::encode([7; 32]));
    let boast = |url, network| {
        event(&person(1), 38172, 10, &[["d", url], ["u", url], ["nuts", "4,7,9,10,11,12,14"], ["n", network]], "")
    };
    let rig = Rig::with([boast(&able, "bitcoin"), boast(&dollars, "signet"), boast(&down, "signet")]);
    rig.add([event(&person(1), 38000, 10, &[["d", &federation], ["k", "38173"]], "")]);
    rig.probe_due().await;

    let cases = [
        (MintSearch { holds_escrow: true, ..MintSearch::all() }, vec![&able]),
        (MintSearch { nuts: vec![7], ..MintSearch::all() }, vec![&able, &dollars]),
        (MintSearch { nuts: vec![7, 11], ..MintSearch::all() }, vec![&able]),
        (MintSearch { unit: Some("USD".into()), ..MintSearch::all() }, vec![&dollars]),
        (MintSearch { online: true, ..MintSearch::all() }, vec![&able, &dollars]),
        (MintSearch { network: Some("mainnet".into()), ..MintSearch::all() }, vec![&able]),
        (MintSearch { search: Some("doLL".into()), ..MintSearch::all() }, vec![&dollars]),
        (MintSearch { search: Some("%".into()), ..MintSearch::all() }, vec![]),
        (MintSearch { kind: Some(MintKind::Fedimint), ..MintSearch::all() }, vec![&federation]),
    ];
    for (query, expected) in cases {
        assert_eq!(Vec::from_iter(&rig.ids(query.clone())), expected, "{query:?}");
    }
}

#[test]
fn one_followed_person_cannot_outvote_the_others_by_following_made_up_keys() {
    let ([viewer, friend, other_friend, sly], puppets) =
        ([100, 101, 102, 103].map(person), Vec::from_iter((0..50).map(person)));
    let rig = Rig::with([
        follows(&viewer, &[&friend, &other_friend, &sly], 10),
        follows(&sly, &Vec::from_iter(&puppets), 10),
    ]);
    for (keys, good, bad) in puppets.iter().map(|keys| (keys, 1, 5)).chain([(&friend, 5, 1), (&other_friend, 5, 1)]) {
        rig.add([review(keys, &url("good"), good, 10), review(keys, &url("bad"), bad, 10)]);
    }
    assert_eq!(
        rig.ids(MintSearch { viewer: Some(viewer.public_key()), ..MintSearch::all() }),
        [url("good"), url("bad")]
    );
}

#[tokio::test]
async fn a_stranger_neither_hides_a_mint_from_its_network_nor_discredits_a_critic() {
    let (mints, [operator, stranger, critic]) = (Mints::start().await, [1, 2, 3].map(person));
    let mint = mints.serve("m", info_naming(&operator));
    let lie = json!({ "contact": [["nostr", critic.public_key()]] }).to_string();
    let rig = Rig::with([
        event(&operator, 38172, 10, &[["d", "x"], ["u", &mint], ["n", "mainnet"]], ""),
        event(&stranger, 38172, u64::MAX, &[["d", "x"], ["u", &mint], ["n", "regtest"]], &lie),
        review(&critic, &mint, 1, 10),
    ]);
    let found = || {
        ["mainnet", "regtest"].map(|name| rig.ids(MintSearch { network: Some(name.into()), ..MintSearch::all() }).len())
    };
    assert_eq!(found(), [1, 1]);
    rig.probe_due().await;
    assert_eq!(found(), [1, 0]);
    assert!(!rig.detail(&mint).opinions[0].is_operator);
}
