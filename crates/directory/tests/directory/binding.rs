//! Layer B: who runs a URL.

use earnest_directory::{Binding, MintStatus, Scheduler, SyncOptions};
use earnest_net::{Net, Network};
use nostr::{Keys, ToBech32};
use serde_json::json;

use crate::events::*;
use crate::mints::{Mints, info_naming};
use crate::rig::{DAY, Rig};

fn not_bound(operator: &Keys) -> Binding {
    Binding::NotBound { mint_names: vec![operator.public_key()] }
}

#[tokio::test]
async fn a_signer_is_bound_by_the_mints_key_or_contact_and_a_third_party_is_not() {
    let (mints, [operator, fan]) = (Mints::start().await, [1, 2].map(person));
    let contact = json!([{ "method": "nostr", "info": operator.public_key().to_bech32().unwrap() }]);
    let urls = [
        mints.serve("even", info_naming(&operator)),
        mints.serve("odd", json!({ "pubkey": format!("03{}", operator.public_key()) })),
        mints.serve("contact", json!({ "name": "M", "contact": contact })),
    ];
    let rig = Rig::with(urls.iter().flat_map(|url| [announcement(&operator, url, 10), announcement(&fan, url, 20)]));
    assert_eq!(rig.binding(&urls[0], &operator), Binding::Unknown);
    rig.probe_due().await;
    for url in urls {
        assert_eq!([&operator, &fan].map(|keys| rig.binding(&url, keys)), [Binding::Bound, not_bound(&operator)]);
        assert_eq!(rig.detail(&url).entry.operator, Some(operator.public_key()));
    }
    let counters = rig.directory.xray().unwrap().counters;
    assert_eq!([counters.bound, counters.not_bound, counters.unknown, counters.pending], [3, 3, 0, 0]);
}

#[tokio::test]
async fn an_impostor_that_copies_a_name_and_d_gets_its_own_row_and_none_of_the_reviews() {
    let (mints, [victim, impostor]) = (Mints::start().await, [1, 2].map(person));
    let [real, fake] =
        [("real", &victim), ("fake", &impostor)].map(|(name, keys)| mints.serve(name, info_naming(keys)));
    let d = victim.public_key().to_hex();
    let rig = Rig::with([
        named_announcement(&victim, &d, &[&real], "A mint", 10),
        named_announcement(&impostor, &d, &[&fake], "A mint", 20),
        event(&person(3), 38000, 15, &[["d", &d], ["k", "38172"], ["u", &real]], "[5/5]"),
        review_by_d(&person(4), &d, 5, 15),
    ]);
    rig.probe_due().await;
    let rows: Vec<_> = rig.entries().into_iter().map(|entry| (entry.id, entry.reviews, entry.operator)).collect();
    assert_eq!(rows, [(real, 1, Some(victim.public_key())), (fake, 0, Some(impostor.public_key()))]);
}

#[tokio::test]
async fn listing_ones_own_url_beside_the_real_one_binds_only_ones_own() {
    let (mints, [victim, impostor]) = (Mints::start().await, [1, 2].map(person));
    let [real, fake] =
        [("real", &victim), ("fake", &impostor)].map(|(name, keys)| mints.serve(name, info_naming(keys)));
    let rig = Rig::with([named_announcement(&impostor, "d", &[&fake, &real], "", 10)]);
    rig.probe_due().await;
    assert_eq!([&fake, &real].map(|url| rig.binding(url, &impostor)), [Binding::Bound, not_bound(&victim)]);
    assert_eq!(rig.detail(&real).entry.operator, None);
}

#[tokio::test]
async fn the_new_urls_of_a_replaced_announcement_start_unknown() {
    let (mints, signer) = (Mints::start().await, person(1));
    let (old, new) = (mints.serve("old", info_naming(&signer)), mints.serve("new", info_naming(&person(2))));
    let rig = Rig::with([named_announcement(&signer, "d", &[&old], "", 10)]);
    rig.probe_due().await;
    assert_eq!(rig.binding(&old, &signer), Binding::Bound);

    assert_eq!(rig.add([named_announcement(&signer, "d", &[&new], "", 20)]).pending, 1);
    assert_eq!((rig.listed(), rig.binding(&new, &signer)), (vec![new], Binding::Unknown));
}

#[tokio::test]
async fn a_verdict_that_comes_after_a_replace_does_not_land_on_the_new_announcement() {
    let (mints, signer) = (Mints::start().await, person(1));
    let (old, new) = (mints.serve("old", info_naming(&signer)), mints.serve("new", info_naming(&person(2))));
    let rig = Rig::with([named_announcement(&signer, "d", &[&old], "", 10)]);
    let scheduler = rig.scheduler(&[]);
    mints.allow(0);
    let replace = async {
        mints.until_asked(1).await;
        rig.add([named_announcement(&signer, "d", &[&new], "", 20)]);
        mints.allow(usize::MAX);
    };
    tokio::join!(scheduler.probe(&old), replace).0.unwrap();

    assert_eq!((rig.listed(), rig.binding(&new, &signer)), (vec![new.clone()], Binding::Unknown));
    assert!(rig.detail(&new).probes.is_empty());
    scheduler.sync_once().await.unwrap();
    assert_eq!(rig.binding(&new, &signer), not_bound(&person(2)));
}

#[tokio::test]
async fn a_verdict_expires_and_failures_never_make_it_not_bound() {
    let (mints, signer) = (Mints::start().await, person(1));
    let url = mints.serve("m", info_naming(&signer));
    let rig = Rig::with([announcement(&signer, &url, 10)]);
    rig.probe_due().await;
    mints.fail("m");
    for (seconds, expected) in [(DAY - 1, Binding::Bound), (1, Binding::Unknown), (DAY, Binding::Unknown)] {
        rig.pass(seconds);
        rig.probe_due().await;
        assert_eq!(rig.binding(&url, &signer), expected);
    }
    assert_eq!(rig.directory.xray().unwrap().counters.not_bound, 0);
}

#[tokio::test]
async fn the_back_off_doubles_up_to_an_hour_across_restarts_and_new_announcements() {
    let mints = Mints::start().await;
    let url = mints.fail("m");
    let mut rig = Rig::with([announcement(&person(0), &url, 10)]);
    rig.probe_due().await;
    for (probes, wait) in (1..).zip([30, 60, 120, 240, 480, 960, 1920, 3600, 3600]) {
        rig = rig.restarted();
        rig.add([announcement(&person(probes as u64), &url, 10)]);
        for (seconds, expected) in [(wait - 1, probes), (1, probes + 1)] {
            rig.pass(seconds);
            rig.probe_due().await;
            assert_eq!(mints.asked().len(), expected, "around a wait of {wait} s");
        }
    }
}

#[tokio::test]
async fn a_path_is_fetched_as_written_and_a_url_that_the_info_leaves_out_is_noted() {
    let mints = Mints::start().await;
    let url = mints.serve("Bitcoin", json!({ "name": "No key", "urls": ["https://elsewhere.example"] }));
    let rig = Rig::with([announcement(&person(1), &format!("{url}/"), 10)]);
    rig.probe_due().await;
    let detail = rig.detail(&url);
    assert_eq!((mints.asked(), detail.entry.status), (vec!["Bitcoin".to_owned()], MintStatus::Online));
    assert!(detail.is_missing_from_its_urls);
}

#[tokio::test]
async fn a_proxy_that_is_down_does_not_count_against_a_mint() {
    let mint = "https://mint.test";
    let rig = Rig::with([announcement(&person(1), mint, 10)]);
    let proxy = earnest_sandbox::ForwardProxy::down().unwrap();
    let net = Net::new(Network::Public).with_proxies(proxy.as_socks());
    Scheduler::new(&rig.directory, net, SyncOptions::from_relays(vec![])).unwrap().sync_once().await.unwrap();

    let entry = rig.detail(mint).entry;
    assert_eq!(entry.status, MintStatus::Unchecked);
    assert!(entry.problem.unwrap().contains("the proxy"));
}

#[tokio::test]
async fn on_the_public_network_a_url_on_a_private_address_is_listed_but_never_dialled() {
    let (listener, address) = earnest_sandbox::listen("http").await.unwrap();
    let plain = format!("{address}m");
    let secure = plain.replace("http:", "https:");
    let rig = Rig::with([&plain, &secure].map(|url| announcement(&person(1), url, 10)));
    let scheduler = Scheduler::new(&rig.directory, Net::new(Network::Public), SyncOptions::from_relays(vec![]));
    scheduler.unwrap().sync_once().await.unwrap();

    for (url, why) in [(plain, "must use TLS"), (secure, "must be public")] {
        let entry = rig.detail(&url).entry;
        assert_eq!(entry.status, MintStatus::Unchecked);
        assert_eq!(entry.problem.unwrap(), format!("not dialled: an address from someone else {why}"));
    }
    assert!(listener.into_std().unwrap().accept().is_err(), "it was dialled");
}
