//! A bounty from funding to pay, or to refund.

use anyhow::Result;
use earnest_protocol::message::MessageType;
use earnest_sandbox::{Fault, Nutshell, Outside, RelayFault, Sandbox, Site};
use serde_json::json;

use crate::home::*;
use crate::market::Market;

#[tokio::test]
async fn bounties_are_paid_and_refunded_with_each_role_in_its_own_process() -> Result<()> {
    Market::on_the_sandbox(&[]).await?.play_all().await
}

async fn play_against_nutshell(relay: Outside) -> Result<()> {
    let (mint, relay_url) = (Outside::nutshell(Nutshell::V0_21_0, 100).await?, relay.url.to_string());
    Market::start(Sandbox::start().await?, mint.url.as_str(), &[("EARNEST_RELAYS", &relay_url)]).await?.play_all().await
}

#[tokio::test]
#[ignore = "needs the Nutshell and the relay that scripts/interop installs"]
async fn the_same_against_nutshell_and_the_npm_relay() -> Result<()> {
    play_against_nutshell(Outside::npm_relay().await?).await
}

#[tokio::test]
#[ignore = "needs the Nutshell and the relay that scripts/interop installs"]
async fn the_same_against_nutshell_and_the_python_relay() -> Result<()> {
    play_against_nutshell(Outside::python_relay().await?).await
}

#[tokio::test]
async fn invariant_12_relays_that_drop_all_after_the_quote_do_not_cost_the_worker_its_pay() -> Result<()> {
    let mut market = Market::on_the_sandbox(&[]).await?;
    let follows_the_quote = |event: &nostr::Event| {
        MessageType::of(event)
            .is_some_and(|kind| !matches!(kind, MessageType::Request | MessageType::Commitment | MessageType::Quote))
    };
    for relay in &market.sandbox.relays {
        relay.set_rule(move |event| if follows_the_quote(event) { RelayFault::Swallow } else { RelayFault::None });
    }
    market.homes[0].json(&market.ask(&market.page("/price"), &[])).await?;
    market.worker.until("paid").await?;
    assert_eq!(market.spend_everything().await?, [894, 100, 3]);
    Ok(())
}

#[tokio::test]
async fn invariant_16_each_role_is_killed_in_turn_and_no_sat_is_lost() -> Result<()> {
    let mut market = Market::on_the_sandbox(&[]).await?;
    let [requester, worker, oracle] = market.homes.clone();
    let proxy = &market.sandbox.mint_proxy;

    proxy.fail_once("/swap", Fault::StallReply);
    let mut asking = requester.start(&market.ask(&market.page("/price"), &[]))?;
    eventually(proxy.stalled()).await?;
    asking.process.kill().await?;
    market.oracle.process.kill().await?;

    proxy.fail_once("/swap", Fault::StallReply);
    let id = text(&requester.json(&["bounty", "list"]).await?["bounties"][0]["query_id"]);
    let mut waiting = requester.start(&["bounty", "wait", &id[..8]])?;
    market.worker.until("selected").await?;
    market.oracle = oracle.start(&["oracle", "--listen", market.ready["listen"].as_str().unwrap()])?;
    eventually(proxy.stalled()).await?;
    market.worker.process.kill().await?;

    market.worker = worker.start(&["work", "--oracle", &market.oracle_key])?;
    assert_eq!(
        (&market.worker.until("paid").await?["amount"], &waiting.next().await?["body"]),
        (&json!(100), &json!(Site::PRICE))
    );
    assert_eq!(market.spend_everything().await?, [894, 100, 3]);
    Ok(())
}

#[tokio::test]
async fn saved_evidence_can_be_checked_by_anyone_who_names_the_notary() -> Result<()> {
    let market = Market::on_the_sandbox(&[]).await?;
    let (url, folder) = (market.page("/price"), market.sandbox.path("saved"));
    let answer = market.homes[0].json(&market.ask(&url, &["--save", folder.to_str().unwrap()])).await?;
    let (proof, body) = (text(&answer["files"][0]), text(&answer["files"][1]));
    assert_eq!(std::fs::read_to_string(body)?, Site::PRICE);
    assert_eq!(market.homes[0].run(&["bounty", "show", &text(&answer["query_id"])]).await?.stdout.trim(), Site::PRICE);

    let (stranger, notary) = (Home::empty(&market.sandbox, "stranger"), text(&market.ready["notary_key"]));
    let failures = async |more: &[&str]| {
        let (status, found) = stranger.try_json(&[&["proof", "verify", &proof], more].concat()).await.unwrap();
        assert!(found["valid"] == true && found["accepted"] == (status == 0));
        found["failures"].clone()
    };
    assert_eq!(
        failures(&[
            "--notary-key",
            &notary,
            "--url",
            &url,
            "--expect",
            "price=12.5",
            "--since",
            "2020-01-01T00:00:00Z"
        ])
        .await,
        json!([])
    );
    assert_eq!(failures(&[]).await, json!(["unknown_oracle"]));
    assert_eq!(
        failures(&["--notary-key", &notary, "--url", &market.page("/order"), "--challenge", &"00".repeat(32)]).await,
        json!(["wrong_challenge", "wrong_path"])
    );
    assert!(!stranger.path.exists());
    Ok(())
}

#[tokio::test]
async fn a_bounty_is_cancelled_by_another_process_or_by_ctrl_c_and_expires_by_itself() -> Result<()> {
    let mut market = Market::on_the_sandbox(&[]).await?;
    market.worker.process.kill().await?;
    let (requester, url) = (market.homes[0].clone(), market.page("/price"));

    let mut asking = requester.start(&market.ask(&url, &[]))?;
    let id = text(&market.oracle.until("committed").await?["query_id"]);
    requester.json(&["bounty", "cancel", &id]).await?;
    assert_eq!(asking.next().await?["state"], "expired");
    market.oracle.until("cancelled").await?;

    let mut asking = requester.start(&market.ask(&url, &[]))?;
    market.oracle.until("committed").await?;
    assert_eq!(asking.signal("INT").await?, Some(1));
    market.oracle.until("cancelled").await?;

    let (status, answer) = requester.try_json(&market.ask(&url, &["--deadline", "3s"])).await?;
    assert!(status == 1 && answer["state"] == "expired" && answer["refund_at"].is_null());
    assert_eq!(requester.balance().await?, [1000, 0, 0]);
    Ok(())
}

#[tokio::test]
async fn a_sites_answer_cannot_steer_the_terminal() -> Result<()> {
    let mut market = Market::on_the_sandbox(&[]).await?;
    market.worker.process.kill().await?;
    market.worker = market.homes[1].start(&["work", "--oracle", &market.oracle_key, "--allow-post"])?;
    let shown = market.homes[0].run(&market.ask(&market.page("/echo"), &["--post", "a\u{1b}[2Jb\nc"])).await?;
    assert_eq!((shown.status, shown.stdout.as_str()), (0, "a\u{fffd}[2Jb\nc\n"));
    Ok(())
}

#[tokio::test]
async fn forgetting_a_bounty_deletes_its_evidence_but_never_its_claim_to_a_refund() -> Result<()> {
    let mut market = Market::on_the_sandbox(&[]).await?;
    let requester = market.homes[0].clone();
    let paid = text(&requester.json(&market.ask(&market.page("/price"), &[])).await?["query_id"]);
    market.worker.until("paid").await?;
    let rejected = requester.try_json(&market.ask(&market.page("/order"), &["--expect", "status=paid"])).await?.1;
    let refused = requester.try_json(&["bounty", "forget", &text(&rejected["query_id"])]).await?;
    assert_eq!((refused.0, &refused.1["error"]["code"]), (1, &json!("not_settled")));

    market.homes[2].json(&["wallet", "redeem"]).await?;
    requester.json(&["bounty", "forget", &paid[..8]]).await?;
    let listed = requester.json(&["bounty", "list"]).await?;
    assert!(listed["bounties"].as_array().unwrap().len() == 1 && listed["bounties"][0]["query_id"] != paid);
    Ok(())
}
