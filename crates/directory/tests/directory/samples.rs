//! Real events, info bodies and invite codes. No address that they name is dialled.

use std::collections::BTreeMap;
use std::path::PathBuf;

use earnest_directory::{Counters, InfoFetcher, Invite, MintKind, Scheduler, SyncOptions};
use earnest_net::relay::{Relays, Transport};
use earnest_sandbox::Outside;
use nostr::{Event, JsonUtil};
use serde_json::{Value, json};

use crate::mints::{Mints, Reply};
use crate::rig::{Rig, net};

fn path(name: &str) -> PathBuf {
    PathBuf::from(std::env::var("EARNEST_SAMPLES").unwrap()).join("nip87").join(name)
}

fn sample(name: &str) -> String {
    std::fs::read_to_string(path(name)).unwrap()
}

fn events() -> Vec<Event> {
    sample("events.jsonl").lines().map(|line| Event::from_json(line).unwrap()).collect()
}

/// The totals, and then each mint and each opinion against the labels.
fn assert_read_rightly(rig: &Rig, counters: &Counters) {
    assert_eq!((counters.received, counters.accepted), (143, 139));
    assert_eq!(counters.refused_by_reason, [("other_application".into(), 4)].into());
    let entries = rig.entries();
    let count = |kind| entries.iter().filter(|entry| entry.kind == kind).count();
    assert_eq!([MintKind::Cashu, MintKind::Fedimint].map(count), [31, 5]);
    assert_eq!(entries.iter().map(|entry| entry.reviews).sum::<u64>(), 55);

    let labels = sample("expected.jsonl");
    let mut labelled: Vec<(Event, Value)> =
        events().into_iter().zip(labels.lines().map(|line| serde_json::from_str(line).unwrap())).collect();
    labelled.sort_by_key(|(event, _)| (event.created_at, std::cmp::Reverse(event.id)));
    let mut expected = BTreeMap::<String, BTreeMap<_, _>>::new();
    for (event, label) in labelled.iter().filter(|(_, label)| label["class"] != "not_nip87") {
        let opinions = expected.entry(label["mint"].as_str().unwrap().into()).or_default();
        opinions.extend(label.get("rating").map(|stars| (event.pubkey, stars.as_u64().map(|stars| stars as u8))));
    }
    let opinions = |id: &str| rig.detail(id).opinions.iter().map(|opinion| (opinion.author, opinion.rating)).collect();
    assert_eq!(BTreeMap::from_iter(entries.iter().map(|entry| (entry.id.clone(), opinions(&entry.id)))), expected);
}

#[test]
#[ignore = "needs EARNEST_SAMPLES"]
fn the_real_events_give_their_totals_when_imported() {
    let rig = Rig::new();
    assert_read_rightly(&rig, &rig.directory.import(&sample("events.jsonl")).unwrap());

    let by_its_contact = |opinion: &earnest_directory::Opinion| opinion.author.to_hex().starts_with("8c382ee1");
    let opinions = rig.detail("21mint.me").opinions;
    assert!(opinions.iter().any(by_its_contact));
    assert!(opinions.iter().all(|opinion| opinion.is_operator == by_its_contact(opinion)));
}

#[tokio::test]
#[ignore = "needs EARNEST_SAMPLES, and the relays that scripts/interop installs"]
async fn the_real_events_give_their_totals_when_paged_from_each_independent_relay() {
    for relay in [Outside::python_relay().await.unwrap(), Outside::npm_relay().await.unwrap()] {
        let publisher = Relays::new(net(), vec![relay.url.clone()]);
        for event in events() {
            publisher.publish(&relay.url, &event).await.unwrap();
        }
        let (rig, options) = (Rig::new(), SyncOptions::from_relays(vec![relay.url.clone()]));
        let scheduler = Scheduler::new(&rig.directory, net(), SyncOptions { probe: false, ..options }).unwrap();
        let state = scheduler.sync_once().await.unwrap().remove(0);
        assert_eq!((state.problem, state.may_be_missing), (None, vec![]));
        assert_read_rightly(&rig, &scheduler.snapshot().unwrap());
    }
}

#[tokio::test]
#[ignore = "needs EARNEST_SAMPLES"]
async fn the_real_info_bodies_are_read_rightly() {
    // The name, the start of each key that it names, its units, its NUTs past 12, and what else is of note.
    let expected = [
        ("cdk-mintd-0.10.1", "testmint1 | | sat | 14 15 17 19 20 | escrow"),
        ("lnbits-0.5", "STPI Cashu Mint | | sat | | described no-deposits"),
        ("nutmix-0.1", "NUTMIX MUTINYNET | abea3f6e | | | described"),
        ("nutshell-0.15.0-pairs", "My Cashu mint | a2118b42 | sat | | described"),
        ("nutshell-0.15.3-8333", "Cashu test mint | e3d23e1b | sat | | described"),
        ("nutshell-0.16.0-minibits", "Minibits mint | 3cf092fb b33bf9e9 | sat | 17 | described"),
        ("nutshell-0.16.0-testnut", "Testnut mint | 96d0aa13 | sat usd | 17 | described"),
        ("nutshell-0.16.3-testnut", "Testnut mint | 96d0aa13 | sat usd eur | 14 17 | described"),
        ("nutshell-0.16.4-auth", "Testnut auth mint | 0fbbac41 | sat usd eur | 14 17 20 21 22 | login"),
        ("nutshell-0.16.4-bare", "Cashu mint | 3ef9a3cd | sat | 14 15 17 20 |"),
        ("nutshell-0.17.0-null", "Cashu test mint | e3d23e1b | sat | 14 17 19 20 | described escrow"),
        ("nutshell-0.18.2-minibits", "Minibits mint | 3cf092fb b33bf9e9 | sat | 14 15 17 19 20 | described escrow"),
    ];
    assert_eq!(std::fs::read_dir(path("info")).unwrap().count(), expected.len());
    let (mints, fetcher) = (Mints::start().await, InfoFetcher::new(net(), 1));
    for (file, expected) in expected {
        let url = mints.set(file, Reply::Text(sample(&format!("info/{file}.json"))));
        let info = &fetcher.fetch(&url).await.outcome.unwrap().info;
        let notes = [
            (info.description.is_some(), "described"),
            (info.holds_escrow(), "escrow"),
            (info.needs_login(), "login"),
            (info.deposits_disabled, "no-deposits"),
            (info.withdrawals_disabled, "no-withdrawals"),
        ];
        let fields: [Vec<String>; 5] = [
            info.name.iter().cloned().collect(),
            info.named_keys().iter().map(|key| key.to_hex()[..8].into()).collect(),
            info.units.clone(),
            info.nuts.iter().filter(|nut| **nut > 12).map(u16::to_string).collect(),
            notes.into_iter().filter(|(holds, _)| *holds).map(|(_, note)| note.into()).collect(),
        ];
        assert_eq!(fields.join(&"|".to_owned()).join(" "), expected, "{file}");
    }
}

#[test]
#[ignore = "needs EARNEST_SAMPLES"]
fn the_real_invite_codes_give_their_federations_and_guardians() {
    let samples: Vec<Value> = serde_json::from_str(&sample("invites.json")).unwrap();
    assert_eq!(samples.len(), 9);
    for sample in samples {
        let code = sample["invite"].as_str().unwrap();
        let expected = json!({ "federation_id": sample["federation_id"], "guardians": sample["guardians"] });
        assert_eq!(json!(Invite::decode(code)), expected);
        assert_eq!(json!(Invite::decode(&format!(" {}\n", code.to_uppercase()))), expected);
    }
}
