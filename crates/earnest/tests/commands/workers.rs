//! `workers`, and a Worker's choice to be listed.

use anyhow::Result;
use earnest_net::relay::Transport;
use earnest_protocol::message::WorkerListing;
use earnest_sandbox::Sandbox;
use nostr::{EventBuilder, Keys, Tag, Timestamp};
use serde_json::{Value, json};

use crate::home::{Home, text};
use crate::market::Market;
use crate::mcp::Client;
use crate::server::Api;

fn count(online: &Value) -> usize {
    online["workers"].as_array().unwrap().len()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_is_listed_only_by_its_choice_with_its_record_and_until_it_stops() -> Result<()> {
    let mut market = Market::on_the_sandbox(&[]).await?;
    let [requester, worker, _] = market.homes.clone();
    requester.json(&["oracles", "trust", &market.oracle_key]).await?;
    requester.json(&market.ask(&market.page("/price"), &[])).await?;
    market.worker.until("paid").await?;
    market.worker.signal("INT").await?;
    assert!(market.sandbox.relays[0].seen().iter().all(|event| event.kind != WorkerListing::KIND));

    let listed = ["work", "--oracle", &market.oracle_key, "--listed", "--price", "12", "--allow-post"];
    let mut working = worker.start(&listed)?;
    let key = working.until("ready").await?["pubkey"].take();
    let online =
        requester.until(&["workers"], |_, found| found["workers"][0]["record"]["oracles"]["delivered"] == 1).await?;
    let one = &online["workers"][0];
    assert_eq!(json!([one["pubkey"], one["price"], one["min_price"], one["allows_post"]]), json!([key, 12, 5, true]));
    let once = json!({ "delivered": 1, "failed": 0 });
    assert_eq!(one["record"], json!({ "repute": "proven", "own": once, "oracles": once }));

    let api = Api::start(&requester, &["--no-probe"]).await?;
    assert_eq!(api.get("/workers").await?, online);
    let mut model = Client::connect(&requester, &["--no-probe"]).await?;
    assert_eq!(model.call("find_workers", json!({})).await?["untrusted"]["data"], online);

    // A home with no wallet has no memory of its own, and takes no word from an Oracle that it does not trust.
    let stranger = Home::empty(&market.sandbox, "stranger");
    let repute = |found: Value| text(&found["workers"][0]["record"]["repute"]);
    assert_eq!(repute(stranger.json(&["workers", "--oracle", &market.oracle_key]).await?), "vouched");
    stranger.json(&["oracles", "trust", &Keys::generate().public_key().to_hex()]).await?;
    assert_eq!(count(&stranger.json(&["workers"]).await?), 0);
    assert_eq!(repute(stranger.json(&["workers", "--all"]).await?), "newcomer");

    // Each of these may come in the same second as the one before.
    for _ in 0..2 {
        assert_eq!(working.signal("TERM").await?, Some(0));
        assert_eq!(count(&requester.json(&["workers"]).await?), 0);
        working = worker.start(&listed)?;
        requester.until(&["workers"], |_, found| count(found) == 1).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_listing_is_only_its_authors_word_and_holds_for_minutes_whatever_it_says() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let relays = sandbox.settings().transport(&sandbox.net()?);
    let now = Timestamp::now();
    let content = json!({
        "version": 1, "online": true, "place": { "country": "DE", "asn": 3320 }, "min_price_sats": 5,
        "oracles": [], "mints": [], "domains": ["\u{1b}[2J\n  record     proven"],
    });
    for date in [now, now - 11 * 60, now + 3600] {
        let tags = [Tag::identifier("earnest-v1"), Tag::expiration(now + 86_400)];
        let draft = EventBuilder::new(WorkerListing::KIND, content.to_string()).tags(tags).custom_created_at(date);
        // A mailbox refuses at once what a relay leaves to the reader.
        relays.publish(&sandbox.relays[0].url, &draft.sign_with_keys(&Keys::generate())?).await.ok();
    }
    let home = Home::empty(&sandbox, "user");
    let online = home.json(&["workers"]).await?;
    assert_eq!((count(&online), &online["workers"][0]["place"]), (1, &content["place"]));
    let shown = home.run(&["workers"]).await?.stdout;
    assert!(shown.contains("DE, AS3320, it says") && shown.contains("own word"), "{shown}");
    assert!(!shown.contains('\u{1b}') && !shown.contains("\n  record     proven"), "{shown}");
    Ok(())
}
