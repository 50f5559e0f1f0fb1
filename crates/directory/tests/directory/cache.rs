//! Layer A and the cache: which events count, and which mint each is about.

use earnest_directory::{MintKind, MintStatus};
use nostr::JsonUtil;

use crate::events::*;
use crate::rig::Rig;

#[test]
fn an_announcement_with_no_review_and_no_binding_is_listed() {
    let rig = Rig::with([named_announcement(&person(1), "k3j2h1", &["https://m.example"], "Lonely", 10)]);
    let [entry] = &rig.directory.list(&Default::default()).unwrap()[..] else { panic!("one mint is listed") };
    assert_eq!((entry.id.as_str(), entry.name.as_deref()), ("https://m.example", Some("Lonely")));
    assert_eq!((entry.reviews, entry.rating, entry.operator, entry.status), (0, None, None, MintStatus::Unchecked));
}

#[test]
fn spellings_of_one_url_are_one_mint_and_a_path_keeps_its_case() {
    let spellings = ["https://M.example/", "https://m.example", "m.example", " https://m.example:443// "];
    let rig = Rig::with((0..).zip(spellings).map(|(n, url)| review(&person(n), url, 5, 10)));
    rig.add(["https://m.example/Bitcoin/", "https://m.example/bitcoin"].map(|url| announcement(&person(9), url, 10)));
    assert_eq!(rig.listed(), ["https://m.example", "https://m.example/Bitcoin", "https://m.example/bitcoin"]);
    assert_eq!(rig.detail("M.EXAMPLE/").entry.reviews, 4);
}

#[test]
fn two_signers_with_two_invites_to_one_federation_make_one_row() {
    let (id, codes) = (hex::encode([7; 32]), ["wss://a.example", "wss://b.example"].map(|url| invite([7; 32], url)));
    let rig = Rig::with([0, 1].map(|n| event(&person(n), 38173, 20 - n, &[["d", &id], ["u", &codes[n as usize]]], "")));
    assert_eq!(rig.listed(), [id.as_str()]);
    let detail = rig.detail(&codes[1]);
    assert_eq!(detail.entry.kind, MintKind::Fedimint);
    let listers: Vec<_> = detail.listed_by.into_iter().map(|by| (by.signer, by.invites, by.binding)).collect();
    assert_eq!(listers, [0, 1].map(|n| (person(n).public_key(), vec![codes[n as usize].clone()], None)));
}

#[test]
fn layer_a_counts_each_refusal_under_its_reason() {
    let (signer, other_id) = (person(1), hex::encode([8; 32]));
    let refused = [
        ("no_url", announcement(&signer, "ftp://m.example", 1)),
        ("no_url", announcement(&signer, "not a url", 1)),
        ("no_invite", event(&signer, 38173, 1, &[["d", &other_id]], "")),
        ("id_mismatch", event(&signer, 38173, 1, &[["d", &other_id], ["u", &invite([7; 32], "wss://a.example")]], "")),
        ("oversized", named_announcement(&signer, "d", &["https://m.example"], &"n".repeat(20_000), 1)),
        ("oversized", named_announcement(&signer, "d", &["https://m.example"; 17], "", 1)),
        ("other_application", event(&signer, 38000, 1, &[["d", "ballot"]], "[5/5]")),
        ("other_kind", event(&signer, 1, 1, &[], "hello")),
        ("bad_signature", forged(announcement(&signer, "https://m.example", 1))),
    ];
    let rig = Rig::new();
    for (reason, event) in refused {
        assert_eq!(rig.add([event]).refused_by_reason, [(reason.to_owned(), 1)].into());
    }
    assert!(rig.rows().is_empty());
}

#[test]
fn the_newest_event_of_an_address_stays_and_the_lower_id_wins_a_tie() {
    let version = |name, at| named_announcement(&person(1), "d", &["https://m.example"], name, at);
    let mut tied = ["one", "other"].map(|name| (version(name, 20), name));
    tied.sort_by_key(|(event, _)| event.id);
    let [(lower, winner), (higher, _)] = tied;
    let rig = Rig::new();
    let arrivals = [version("old", 10), higher.clone(), lower.clone(), higher, lower, version("old", 10)];
    assert_eq!(arrivals.map(|event| rig.add([event]).accepted), [1, 1, 1, 0, 0, 0]);
    assert_eq!(rig.detail("m.example").entry.name.as_deref(), Some(winner));
}

#[test]
fn a_forged_copy_neither_replaces_an_event_nor_shuts_it_out() {
    let genuine = review(&person(1), &url(1), 5, 10);
    let rig = Rig::with([forged(genuine.clone()), genuine, forged(review(&person(1), &url(1), 1, 20))]);
    assert_eq!(rig.detail(&url(1)).entry.rating, Some(5.0));
}

#[test]
fn a_deletion_holds_in_either_order_but_not_for_a_later_version_or_from_a_stranger() {
    let (owner, stranger) = (person(1), person(2));
    let [early, late] = [10, 30].map(|at| announcement(&owner, &url(1), at));
    let cases = [
        (&early, deletion_by_address(&owner, &early, 20), false),
        (&early, deletion_by_id(&owner, &early, 20), false),
        (&late, deletion_by_address(&owner, &early, 20), true),
        (&late, deletion_by_id(&owner, &early, 40), true),
        (&early, deletion_by_address(&stranger, &early, 20), true),
        (&early, deletion_by_id(&stranger, &early, 20), true),
        (&early, forged(deletion_by_id(&owner, &early, 20)), true),
    ];
    for (event, deletion, is_visible) in cases {
        for [first, second] in [[event, &deletion], [&deletion, event]] {
            let rig = Rig::with([first.clone()]);
            rig.add([second.clone()]);
            assert_eq!(rig.listed().len(), usize::from(is_visible), "{first:?} then {second:?}");
        }
    }
}

#[test]
fn a_review_joins_by_d_only_while_one_mint_has_that_d() {
    let rig = Rig::with([review_by_d(&person(3), "key", 5, 5)]);
    assert!(rig.listed().is_empty());
    let original = named_announcement(&person(1), "key", &[&url(1)], "", 10);
    rig.add([original.clone()]);
    assert_eq!(rig.detail(&url(1)).entry.reviews, 1);

    rig.add([named_announcement(&person(2), "key", &[&url(2)], "", 20)]);
    assert_eq!([1, 2].map(|n| rig.detail(&url(n)).entry.reviews), [0, 0]);
    rig.add([deletion_by_id(&person(1), &original, 30)]);
    assert_eq!((rig.listed(), rig.detail(&url(2)).entry.reviews), (vec![url(2)], 0));
}

#[test]
fn limit_repeats_add_no_weight_and_one_signer_adds_only_so_many_mints() {
    let (spammer, target) = (person(1), url("target"));
    let shout = |n: u64| event(&spammer, 38000, n, &[["d", &n.to_string()], ["u", &target]], "[5/5]");
    let rig = Rig::with((0..1000).map(shout).chain([review(&person(2), &target, 1, 0)]));
    assert_eq!((rig.detail(&target).entry.reviews, rig.detail(&target).opinions.len()), (2, 2));

    rig.add((0..1100).map(|n| announcement(&spammer, &url(n), n)));
    let listed = rig.listed();
    assert_eq!(listed.len(), 1 + 1000);
    assert!(listed.contains(&url(100)) && !listed.contains(&url(99)), "the newest are kept");
}

#[test]
fn a_long_list_of_tiny_items_is_one_unreadable_value() {
    assert_eq!(Rig::new().directory.import(&format!("[{}0]", "0,".repeat(1000))).unwrap().received, 1);
}

#[test]
fn an_import_takes_events_however_tools_lay_them_out_and_skips_the_rest() {
    let events = [1, 2, 3].map(|n| announcement(&person(n), &url(n), 10));
    let [a, b, c] = events.each_ref().map(JsonUtil::as_json);
    let frames = events.each_ref().map(|event| serde_json::json!(["EVENT", "s", event]));
    let layouts = [
        (format!("{a}\r\n\r\n{b}\r\n{c}"), 0),
        (format!("[{a},{b},{c}]"), 0),
        (serde_json::to_string_pretty(&events).unwrap(), 0),
        (events.each_ref().map(JsonUtil::as_pretty_json).join("\n"), 0),
        (format!("{}\n[\"EOSE\",\"s\"]\n", frames.each_ref().map(ToString::to_string).join("\n")), 0),
        (serde_json::to_string(&frames).unwrap(), 0),
        (format!("\n\nconnecting…\n{a}\n{}\n{b}\n{{\"id\":1\n{c}\n{{}}\n[", &a[..40]), 5),
    ];
    for (text, unreadable) in layouts {
        let rig = Rig::new();
        let counters = rig.directory.import(&text).unwrap();
        assert_eq!((rig.listed(), counters.refused), ([1, 2, 3].map(url).to_vec(), unreadable), "{text}");
    }
}
