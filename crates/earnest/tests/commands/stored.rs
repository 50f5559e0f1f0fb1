//! Homes as earlier versions left them. `tests/stored/<n>` holds dumps with play money, and is never edited.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use earnest_app::{Allowance, Budget, ErrorCode, NewSend, Stage};
use earnest_net::{Net, Network};
use earnest_node::mailbox::{Bounds, Mailbox, PageSize};
use earnest_node::{Node, Settings};
use earnest_sandbox::{ForwardProxy, Issuer, Nutshell, Outside, Site};
use serde_json::json;

use crate::home::*;
use crate::surveying::{cells, rows_of};

/// The addresses in such a home are of servers that are gone, so no test may dial them.
fn restore(version: u32, name: &str, into: &Path) -> Result<Home> {
    let (stored, path) =
        (Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/stored/{version}")), into.join(name));
    std::fs::create_dir(&path)?;
    for dump in std::fs::read_dir(stored.join(name))? {
        let dump = dump?;
        let database = rusqlite::Connection::open(path.join(dump.file_name()).with_extension("db"))?;
        database.pragma_update(None, "foreign_keys", false)?;
        database.execute_batch(&std::fs::read_to_string(dump.path())?)?;
    }
    let ca = stored.join("site-root.pem").display().to_string();
    Ok(Home { path, variables: vec![("EARNEST_NETWORK", "loopback".into()), ("EARNEST_CA", ca)] })
}

#[tokio::test]
async fn homes_of_schema_1_open_whole() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (requester, worker) =
        (restore(1, "requester_and_oracle", folder.path())?, restore(1, "worker", folder.path())?);
    for (home, sats, operations, bounties) in [(&requester, 301, 7, 6), (&worker, 119, 3, 3)] {
        assert_eq!(home.balance().await?, [sats, 0, 0]);
        assert_eq!(home.json(&["wallet", "history"]).await?["operations"].as_array().unwrap().len(), operations);
        assert_eq!(home.json(&["bounty", "list"]).await?["bounties"].as_array().unwrap().len(), bounties);
    }
    assert_eq!(requester.json(&["wallet", "balance"]).await?["locked"][0]["amount"], 64);
    assert_eq!(requester.json(&["mints", "list"]).await?["mints"][0]["reviews"], 6);

    let mut answers = Vec::new();
    for bounty in worker.json(&["bounty", "list"]).await?["bounties"].as_array().unwrap() {
        let shown = requester.json(&["bounty", "show", &text(&bounty["query_id"])]).await?;
        answers.push(json!([shown["state"], shown["body"], shown["photos"][0]["gps"]["lat"]]));
    }
    answers.sort_by_key(ToString::to_string);
    assert_eq!(
        json!(answers),
        json!([["approved", Site::PRICE, null], ["approved", null, 53.541], ["rejected", null, null]])
    );
    Ok(())
}

#[tokio::test]
async fn homes_of_schema_2_open_whole() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let [requester, oracle, worker] =
        ["requester", "oracle", "worker"].map(|name| restore(2, name, folder.path()).unwrap());
    for (home, sats, operations) in [(&requester, 144, 4), (&oracle, 4, 2), (&worker, 31, 1)] {
        assert_eq!(home.balance().await?[0], sats);
        assert_eq!(home.json(&["wallet", "history"]).await?["operations"].as_array().unwrap().len(), operations);
        assert_eq!(home.json(&["bounty", "list"]).await?["bounties"].as_array().unwrap().len(), 2);
    }
    assert_eq!(oracle.json(&["group", "list"]).await?["groups"][0]["state"], "ready");
    let paid = text(&requester.json(&["bounty", "list"]).await?["bounties"][1]["query_id"]);
    assert_eq!(requester.json(&["bounty", "show", &paid]).await?["body"], Site::PRICE);

    let node = Node::open(&requester.path, Net::new(Network::Loopback), Settings::default())?;
    let home = earnest_app::Home::of_node(&node);
    let allowance = Allowance { budget: Some(Budget { name: "mcp".into(), sats: 100 }), ..Allowance::default() };
    assert_eq!(home.budget_left(&allowance)?, 32);
    let last = home.bounty(paid.parse()?).await?.timeline.pop().unwrap();
    assert!(last.stage == Stage::Approved && last.text.contains("approved"));
    let other_call = home.send(NewSend { all: true, ..NewSend::default() }, Some("stored".into())).await;
    assert_eq!(other_call.err().unwrap().code, ErrorCode::KeyReused);
    let mailbox = Mailbox::open(&oracle.path.join("mailbox.db"), Bounds::default(), Arc::new(nostr::Timestamp::now))?;
    assert!(mailbox.page(&[nostr::Filter::new()], 0, PageSize::FULL, Duration::ZERO).await?.events.len() > 5);
    Ok(())
}

#[tokio::test]
async fn homes_of_schema_3_open_whole() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let [requester, oracle, worker] =
        ["requester", "oracle", "worker"].map(|name| restore(3, name, folder.path()).unwrap());
    for (home, sats, operations) in [(&requester, 305, 4), (&oracle, 8, 3), (&worker, 128, 2)] {
        assert_eq!(home.balance().await?, [sats, 0, 0]);
        assert_eq!(home.json(&["wallet", "history"]).await?["operations"].as_array().unwrap().len(), operations);
        assert_eq!(home.json(&["bounty", "list"]).await?["bounties"].as_array().unwrap().len(), 3);
    }
    assert_eq!(requester.json(&["wallet", "balance"]).await?["locked"][0]["amount"], 64);

    let listed = requester.json(&["bounty", "list"]).await?;
    let show = async |kind: &str| {
        let is_wanted = |bounty: &&serde_json::Value| bounty["kind"] == kind && bounty["stage"] == "approved";
        let bounty = listed["bounties"].as_array().unwrap().iter().find(is_wanted).unwrap();
        requester.json(&["bounty", "show", &text(&bounty["query_id"])]).await
    };
    assert_eq!(show("web").await?["body"], "member=7");
    let photo = show("photo").await?;
    assert_eq!(json!([photo["photos"][0]["gps"]["lat"], photo["checked_at"]]), json!([53.541, 1_798_879_684]));
    Ok(())
}

#[tokio::test]
async fn homes_of_schema_4_open_whole() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let [requester, oracle, worker] =
        ["requester", "oracle", "worker"].map(|name| restore(4, name, folder.path()).unwrap());
    for (home, sats, operations) in [(&requester, 374, 3), (&oracle, 5, 2), (&worker, 64, 1)] {
        assert_eq!(home.balance().await?, [sats, 0, 0]);
        assert_eq!(home.json(&["wallet", "history"]).await?["operations"].as_array().unwrap().len(), operations);
        assert_eq!(home.json(&["bounty", "list"]).await?["bounties"].as_array().unwrap().len(), 2);
    }
    assert_eq!(requester.json(&["wallet", "balance"]).await?["locked"][0]["amount"], 64);

    let listed = requester.json(&["bounty", "list"]).await?;
    let show = async |stage: &str| {
        let bounty = listed["bounties"].as_array().unwrap().iter().find(|bounty| bounty["stage"] == stage).unwrap();
        requester.json(&["bounty", "show", &text(&bounty["query_id"])]).await
    };
    let paid = show("approved").await?;
    assert_eq!(json!([paid["values"]["price"], paid["redirects"][0]["status"]]), json!(["12.5", 302]));
    let failed = show("rejected").await?;
    assert!(text(&failed["timeline"].as_array().unwrap().last().unwrap()["text"]).contains("status 451"));
    Ok(())
}

#[tokio::test]
async fn a_home_of_schema_5_opens_whole() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let requester = restore(5, "requester", folder.path())?;
    assert_eq!(requester.balance().await?, [226, 0, 0]);
    assert_eq!(requester.json(&["bounty", "list"]).await?["bounties"].as_array().unwrap().len(), 2);
    assert_eq!(requester.json(&["bounty", "show", "389d4e27"]).await?["values"]["price"], "12.5");
    assert_eq!(requester.json(&["survey", "list"]).await?["surveys"], json!([]));
    Ok(())
}

#[tokio::test]
async fn the_surveys_of_schema_6_open_whole() -> Result<()> {
    let folder = tempfile::tempdir()?;
    // A stop drives the home's bounties, which must not dial their old servers.
    let nowhere = ForwardProxy::down()?;
    let requester = restore(6, "requester", folder.path())?.with("EARNEST_PROXY", &nowhere.url("socks5h"));
    assert_eq!(requester.balance().await?, [230, 0, 0]);
    let rows = rows_of(&requester.run(&["survey", "export", "3483aef1"]).await?.stdout)?;
    assert_eq!(cells(&rows, &["sku", "cost", "price", "code"]), ["a 20 12.5", "b 0  bad_status", "c 20 12.5"]);
    assert!(Path::new(&rows[2]["proof"]).exists());

    // A stop has to read the batches that were stored and never posted.
    assert_eq!(requester.json(&["survey", "show", "d737a4a9"]).await?["state"], "paused");
    let stopped = requester.json(&["survey", "stop", "d737a4a9"]).await?;
    assert_eq!(json!([stopped["every"], stopped["totals"]["pending"], stopped["cost"]["total"]]), json!([3600, 2, 24]));
    Ok(())
}

/// Release 0.6.0 took back a send of 100 whole, one of which 64 were claimed, and began to take back one of 1 sat. A copy
/// of the home had spent 512.
#[tokio::test]
async fn the_history_of_wallet_schema_2_is_put_right() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let home = restore(6, "take_backs", folder.path())?;
    assert_eq!(home.balance().await?, [420, 1, 0]);
    let rows = rows_of(&home.run(&["wallet", "history", "--csv"]).await?.stdout)?;
    let expected = [
        "top-up finalized 1000",
        "send cancelled 899",
        "reclaim finalized 998",
        "send finalized 898",
        "reclaim finalized 933",
        "send pending 932",
        "reclaim deferred 932",
        "write-off finalized 420",
    ];
    assert_eq!(cells(&rows, &["kind", "state", "balance"]), expected);
    assert_eq!(rows[3]["note"], "64 claimed, 36 taken back");
    Ok(())
}

#[tokio::test]
#[ignore = "needs the Nutshell that scripts/interop installs"]
async fn a_take_back_that_waited_in_wallet_schema_2_is_given_up_begun_again_and_spent() -> Result<()> {
    let mint = Outside::nutshell_with(Nutshell::V0_21_0, 100, &[("MINT_PRIVATE_KEY", "stored sends")]).await?;
    let folder = tempfile::tempdir()?;
    let network = ForwardProxy::start().await?;
    let nowhere = ForwardProxy::down()?;
    network.redirect("*", &nowhere.address.to_string());
    network.redirect("127.0.0.1:28183", mint.url.authority());
    let home = restore(6, "take_backs", folder.path())?.with("EARNEST_PROXY", &network.url("socks5h"));
    home.json(&["wallet", "cancel", "7"]).await?;
    home.json(&["wallet", "cancel", "6"]).await?;
    let issuer = Issuer::new(&mint.url.as_str().parse()?, &"http://127.0.0.1:28183".parse()?)?;
    home.json(&["wallet", "receive", &issuer.tokens(&[8]).await?[0]]).await?;
    assert_eq!(home.json(&["wallet", "show", "6"]).await?["state"], "cancelled");
    assert_eq!(issuer.spend(&home.send_all().await?).await?, 420 + 1 + 7);
    Ok(())
}

#[tokio::test]
async fn the_requests_of_wallet_schema_3_and_the_names_of_directory_schema_3_open_whole() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let shop = restore(7, "shop", folder.path())?;
    assert_eq!(shop.balance().await?, [50, 0, 0]);
    let requests = &shop.json(&["wallet", "requests"]).await?["requests"];
    assert_eq!([&requests[0]["state"], &requests[1]["state"], &requests[1]["description"]], ["open", "paid", "tea"]);
    let mints = shop.json(&["mints", "list", "--all"]).await?;
    assert!([0, 1].iter().all(|place| mints["mints"][place]["shared_name"].is_object()), "{mints}");
    Ok(())
}

#[tokio::test]
async fn the_pages_of_each_earlier_schema_are_in_the_work_log() -> Result<()> {
    for (schema, pay, reason) in
        [(1, 64, "condition_unmet"), (2, 31, "condition_unmet"), (3, 64, "condition_unmet"), (4, 64, "bad_status")]
    {
        let folder = tempfile::tempdir()?;
        let worker = restore(schema, "worker", folder.path())?;
        // A damaged state must not keep the home from opening.
        let damaged =
            "INSERT INTO queries (role, id, standing, awaits_events, has_effects, stored_at, expires_at, state)
            VALUES ('worker', 'x', 'done', 0, 0, 0, 0, '{')";
        rusqlite::Connection::open(worker.path.join("bounties.db"))?.execute(damaged, [])?;
        let log = worker.json(&["work", "log"]).await?;
        assert_eq!(log["total"], json!({ "jobs": 2, "paid_jobs": 1, "paid": pay }), "{schema}");
        assert_eq!(json!([log["jobs"][0]["reason"], log["jobs"][1]["outcome"]]), json!([reason, "paid"]), "{schema}");
        assert!(text(&log["jobs"][1]["url"]).starts_with("https://localhost:"), "{log}");
    }
    Ok(())
}

#[tokio::test]
async fn a_home_of_schema_2_that_has_lost_its_bounties_is_refused_and_not_migrated() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let home = restore(2, "worker", folder.path())?;
    // That release left this lock file beside the database.
    std::fs::write(home.path.join("bounties.lock"), "")?;
    std::fs::remove_file(home.path.join("bounties.db"))?;
    let wallet = std::fs::read(home.path.join("wallet.db"))?;
    assert!(
        text(&home.try_json(&["recover"]).await?.1["error"]["message"]).contains("bounties.db is empty or missing")
    );
    assert!(std::fs::read(home.path.join("wallet.db"))? == wallet && !home.path.join("bounties.db").exists());
    Ok(())
}

/// Release 0.2.1 locked two HTLCs of 101 sats at a Nutshell 0.18.2 with this key. The mint refused its refund of one.
#[tokio::test]
#[ignore = "needs the Nutshell that scripts/interop installs"]
async fn htlcs_of_schema_2_are_refunded_at_nutshell_0_18_even_after_a_refusal() -> Result<()> {
    let mint = Outside::nutshell_with(Nutshell::V0_18_2, 100, &[("MINT_PRIVATE_KEY", "stored escrows")]).await?;
    let (folder, network) = (tempfile::tempdir()?, ForwardProxy::start().await?);
    let nowhere = ForwardProxy::down()?;
    network.redirect("*", &nowhere.address.to_string());
    network.redirect("127.0.0.1:28182", mint.url.authority());
    let home = restore(2, "htlc_at_nutshell_0_18", folder.path())?.with("EARNEST_PROXY", &network.url("socks5h"));
    assert_eq!(home.balance().await?, [52, 101, 0]);

    assert_eq!(home.json(&["recover"]).await?["problems"], json!([]));
    assert_eq!(home.json(&["wallet", "balance"]).await?["locked"], json!([]));
    let issuer = Issuer::new(&mint.url.as_str().parse()?, &mint.url.as_str().parse()?)?;
    assert_eq!(issuer.spend(&home.send_all().await?).await?, 52 + 2 * 101 - 1);
    Ok(())
}
