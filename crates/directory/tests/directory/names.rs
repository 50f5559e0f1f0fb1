//! Shared names, searches, and whose words describe a mint.

use earnest_directory::MintSearch;
use nostr::Event;
use serde_json::json;

use crate::events::*;
use crate::mints::{Mints, info_naming};
use crate::rig::{BACK_TO_SCHEMA_2, DAY, Rig};

fn named(number: u64, name: &str, at: u64) -> Event {
    named_announcement(&person(number), "d", &[&url(number)], name, at)
}

/// For each mint that has a warning, in the list's order: how many others there are, and which was seen first.
fn warnings(rig: &Rig) -> Vec<(String, u64, Option<String>)> {
    let warned = rig.entries().into_iter().filter_map(|entry| Some((entry.id, entry.shared_name?)));
    warned.map(|(id, shared)| (id, shared.others, shared.seen_first)).collect()
}

fn found(rig: &Rig, text: &str) -> Vec<String> {
    rig.ids(MintSearch { search: Some(text.into()), ..MintSearch::all() })
}

#[test]
fn a_copy_gains_nothing_by_rank_by_an_earlier_date_or_by_renaming_an_older_mint() {
    let rig = Rig::with([named(1, "Something else", 1), named(3, "Bystander", 1)]);
    rig.pass(DAY);
    rig.add([named(2, "Minibits", 1000)]);
    assert_eq!(warnings(&rig), []);
    rig.pass(DAY);
    rig.add((10..22).map(|n| review(&person(n), &url(1), 5, 10)).chain([named(1, "m\u{456}ni\u{200b} BITS", 2)]));
    assert_eq!(warnings(&rig), [(url(1), 1, Some(url(2))), (url(2), 1, Some(url(2)))]);

    let alone = rig.directory.list(&MintSearch { search: Some(url(1)), ..MintSearch::all() }).unwrap();
    assert!(matches!(&alone[..], [copy] if copy.shared_name.is_some()));
    rig.add([named(1, "Something else", 3)]);
    assert_eq!(warnings(&rig), []);
}

#[test]
fn strangers_who_rename_a_mint_for_a_while_do_not_make_it_the_newer_one() {
    let rig = Rig::with([named(1, "Minibits", 1)]);
    rig.pass(DAY);
    let lies = [8, 9].map(|n| named_announcement(&person(n), "d", &[&url(1)], "Other", 1));
    rig.add(lies.iter().cloned().chain([named(2, "Minibits", 1)]));
    rig.pass(DAY);
    rig.add([deletion_by_id(&person(8), &lies[0], 2), deletion_by_id(&person(9), &lies[1], 2)]);
    assert_eq!(warnings(&rig)[0], (url(1), 1, Some(url(1))));
}

#[test]
fn of_mints_that_came_with_one_sync_none_is_first_and_only_a_few_are_named() {
    let rig = Rig::with([named(0, "Mint", 1)]);
    rig.pass(60);
    rig.add((1..40).map(|n| named(n, "Mint", 1)));
    let shared = rig.detail(&url(39)).entry.shared_name.unwrap();
    assert_eq!((shared.others, shared.seen_first, shared.earliest.len()), (39, None, 5));
}

#[tokio::test]
async fn the_name_that_a_mint_gives_itself_counts_over_the_announced_one() {
    let mints = Mints::start().await;
    let copy = mints.serve("m", json!({ "name": "Minibits" }));
    let rig = Rig::with([named_announcement(&person(2), "d", &[&copy], "Harmless", 1)]);
    rig.probe_due().await;
    rig.add([named(1, "Minibits", 1)]);
    assert_eq!(warnings(&rig).len(), 2);
}

#[test]
fn the_names_in_a_directory_of_schema_2_are_compared_and_searched() {
    let rig = Rig::with([named(1, "Café", 1)]);
    rig.database().execute_batch(BACK_TO_SCHEMA_2).unwrap();
    let rig = rig.restarted();
    assert_eq!(found(&rig, "cafe"), [url(1)]);
    rig.add([named(2, "CAFE", 1)]);
    assert_eq!(warnings(&rig)[1], (url(2), 1, Some(url(1))));
}

#[test]
fn a_search_takes_a_final_slash_an_invite_code_and_a_name_without_its_accents() {
    let (federation, code) = (hex::encode([7; 32]), invite([7; 32], "wss://a.example"));
    let rig = Rig::with([named(1, "Café Öl", 1), named(2, "Tea", 1)]);
    rig.add([event(&person(3), 38173, 1, &[["d", &federation], ["u", &code]], "")]);
    for text in ["cafe", "CAFÉ ol", "https://mint1.example/", "t1.example/", "https://MINT1.example:443"] {
        assert_eq!(found(&rig, text), [url(1)], "{text}");
    }
    assert_eq!(found(&rig, &invite([7; 32], "wss://another.example")), [federation]);
}

#[tokio::test]
async fn only_the_operator_describes_a_mint_that_does_not_describe_itself() {
    let mints = Mints::start().await;
    let mint = mints.serve("m", info_naming(&person(1)));
    let saying = |signer, at, text: &str| {
        event(&person(signer), 38172, at, &[["d", "d"], ["u", &mint]], &json!({ "description": text }).to_string())
    };
    let rig = Rig::with([saying(1, 10, ""), saying(2, 99, "We have moved")]);
    rig.probe_due().await;
    let detail = rig.detail(&mint);
    assert_eq!((detail.description, detail.listed_by[1].description.as_deref()), (None, Some("We have moved")));
    rig.add([saying(1, 11, "Since 2023")]);
    assert_eq!(rig.detail(&mint).description.as_deref(), Some("Since 2023"));
}
