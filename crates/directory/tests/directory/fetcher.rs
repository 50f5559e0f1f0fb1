//! The `/v1/info` client by itself.

use earnest_directory::InfoFetcher;
use futures_util::future::join_all;
use serde_json::json;

use crate::events::{announcement, person};
use crate::mints::{GIGABYTE, Mints, Reply};
use crate::rig::{Rig, net};

#[tokio::test]
async fn an_answer_is_reused_for_five_minutes_and_a_failure_for_thirty_seconds() {
    let (mints, rig) = (Mints::start().await, Rig::new());
    let fetcher = InfoFetcher::new(net(), 4).with_clock(rig.clock());
    for (url, lifetime) in [(mints.serve("up", json!({ "name": "Up" })), 300), (mints.fail("down"), 30)] {
        let before = mints.asked().len();
        for (seconds, requests) in [(0, 1), (lifetime - 1, 1), (1, 2)] {
            rig.pass(seconds);
            fetcher.fetch(&url).await;
            assert_eq!(mints.asked().len() - before, requests, "{url}");
        }
    }
}

#[tokio::test]
async fn concurrent_callers_share_one_request_however_they_spell_the_url() {
    let (mints, fetcher) = (Mints::start().await, InfoFetcher::new(net(), 4));
    let url = mints.serve("m", json!({ "name": "Shared" }));
    let spellings = [url.clone(), format!("{url}/"), url.replace("http", "HTTP")];
    for probe in join_all(spellings.iter().map(|url| fetcher.fetch(url))).await {
        assert_eq!(probe.outcome.unwrap().info.name.as_deref(), Some("Shared"));
    }
    assert_eq!(mints.asked(), ["m"]);
}

#[tokio::test]
async fn requests_past_the_limit_wait_their_turn_in_order() {
    let (mints, fetcher) = (Mints::start().await, InfoFetcher::new(net(), 2));
    let names = ["a", "b", "c", "d", "e"];
    let urls = names.map(|name| mints.serve(name, json!({ "name": name })));
    mints.allow(0);
    let let_through_one_by_one = async {
        for answered in 0..names.len() {
            let under_way = names.len().min(answered + 2);
            mints.until_asked(under_way).await;
            // A whole exchange with another fetcher gives any request beyond the limit the time to arrive.
            InfoFetcher::new(net(), 1).fetch(&format!("{}/elsewhere", urls[0])).await;
            let mut asked = mints.asked();
            asked[..2].sort();
            assert_eq!(asked, names[..under_way]);
            mints.allow(answered + 1);
        }
    };
    let (probes, ()) = tokio::join!(join_all(urls.iter().map(|url| fetcher.fetch(url))), let_through_one_by_one);
    assert!(probes.iter().all(|probe| probe.outcome.is_ok()));
}

#[tokio::test]
async fn errors_read_plainly() {
    let (mints, fetcher) = (Mints::start().await, InfoFetcher::new(net(), 4));
    let cases = [
        (mints.fail("a"), "status 502"),
        (mints.set("b", Reply::Text("<html>".into())), "not JSON"),
        (mints.serve("c", json!({ "error": "no such page" })), "not a mint's info"),
        ("no url at all".into(), "not a URL"),
    ];
    for (url, expected) in cases {
        assert_eq!(fetcher.fetch(&url).await.outcome.unwrap_err().to_string(), expected);
    }
}

#[tokio::test]
async fn limit_a_mint_that_is_silent_drips_or_sends_a_gigabyte_costs_one_bounded_attempt() {
    let mints = Mints::start().await;
    let urls = [("silent", Reply::Silence), ("drip", Reply::Drip), ("huge", Reply::Gigabyte)]
        .map(|(name, reply)| mints.set(name, reply));
    let rig = Rig::with((0..5).flat_map(|n| urls.each_ref().map(|url| announcement(&person(n), url, 10))));
    rig.probe_due().await;
    rig.probe_due().await;

    let [silent, drip, huge] = urls.map(|url| rig.detail(&url).entry.problem.unwrap());
    assert_eq!([silent, drip], ["timed out"; 2]);
    assert!(huge.contains("262144 bytes"), "{huge}");
    assert_eq!(mints.asked().len(), 3);
    // What it got rid of beyond the limit lay in the sockets' buffers.
    assert!(mints.bytes_sent() < GIGABYTE / 16);
}
