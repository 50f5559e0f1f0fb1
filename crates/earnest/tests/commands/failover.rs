//! Workers that freeze, die or are not there, as a user of `ask` meets them.

use anyhow::Result;
use earnest_sandbox::{Fault, Site};
use serde_json::{Value, json};

use crate::home::*;
use crate::market::Market;

/// A further Worker at the market's Oracle, and its key.
async fn another_worker(market: &Market, name: &str, flags: &[&str]) -> Result<(Running, Value)> {
    let home = Home::new(&market.sandbox, name, &market.sandbox.mint_url.to_string()).await?;
    let mut worker = home.start(&[&["work", "--oracle", &market.oracle_key], flags].concat())?;
    worker.until("ready").await?;
    Ok((worker, home.json(&["id"]).await?["pubkey"].take()))
}

fn tries(answer: &Value) -> Value {
    answer["tries"].as_array().unwrap().iter().map(|one| json!([one["worker"], one["outcome"]])).collect()
}

#[tokio::test]
async fn a_frozen_worker_is_replaced_for_one_fee_and_is_not_hired_again() -> Result<()> {
    let market = Market::on_the_sandbox(&[]).await?;
    let requester = &market.homes[0];
    let good = market.homes[1].json(&["id"]).await?["pubkey"].take();
    let (mut cheap, frozen) = another_worker(&market, "cheap", &["--price", "10"]).await?;
    let url = market.page("/price");
    let comparing = market.ask(&url, &["--wait", "3s"]);

    // The lock's answer is held back, so that the cheap Worker has been chosen and knows nothing of it.
    market.sandbox.mint_proxy.fail_once("/swap", Fault::StallReply);
    let mut asking = requester.start(&comparing)?;
    eventually(market.sandbox.mint_proxy.stalled()).await?;
    cheap.send_signal("STOP").await?;
    asking.process.kill().await?;
    let id = text(&requester.json(&["bounty", "list"]).await?["bounties"][0]["query_id"]);
    let answer = requester.json(&["bounty", "wait", &id]).await?;

    assert_eq!(json!([answer["body"], answer["worker"]]), json!([Site::PRICE, good]));
    assert_eq!(tries(&answer), json!([[frozen, "not_started"], [good, "approved"]]));
    assert!(answer["tries"][0]["seconds"].as_u64() >= Some(10), "{answer}");
    assert_eq!(answer["cost"], json!({ "worker": 100, "oracles": 3, "mint": 5, "total": 108 }));
    assert_eq!(requester.json(&["bounty", "list"]).await?["bounties"].as_array().unwrap().len(), 1);

    cheap.send_signal("CONT").await?;
    assert_eq!(cheap.until("unpaid").await?["reason"], "not_started");
    assert_eq!(tries(&requester.json(&comparing).await?), json!([[good, "approved"]]));
    cheap.until("quoted").await?;
    assert_eq!(market.spend_everything().await?[0], 1000 - 108 - 106);
    Ok(())
}

#[tokio::test]
async fn a_site_that_is_down_is_tried_by_as_many_workers_as_allowed_for_one_fee() -> Result<()> {
    let market = Market::on_the_sandbox(&[]).await?;
    let _others = [another_worker(&market, "second", &[]).await?, another_worker(&market, "third", &[]).await?];
    let untrusted = Site::start().await?;
    let url = untrusted.page("/price").to_string();
    let mut spent = 0;
    for (flags, count) in [(&[][..], 3), (&["--tries", "2"], 2), (&["--tries", "1"], 1), (&["--tries", "10"], 3)] {
        let (status, failed) = market.homes[0].try_json(&market.ask(&url, flags)).await?;
        assert_eq!(json!([status, failed["code"], failed["refund_at"]]), json!([1, "bad_certificate", null]));
        assert_eq!(failed["tries"].as_array().unwrap().len(), count, "{failed}");
        // Each try has a lock and a return, and the Oracle's fee has its own swap.
        assert_eq!(failed["cost"], json!({ "worker": 0, "oracles": 3, "mint": 2 * count + 1, "total": 2 * count + 4 }));
        spent += 2 * count as u64 + 4;
        assert_eq!(market.homes[0].balance().await?, [1000 - spent, 0, 0]);
    }

    let (_, failed) = market.homes[0].try_json(&market.ask(&market.page("/price"), &["--contains", "coffee"])).await?;
    assert_eq!(tries(&failed), json!([[failed["worker"], "condition_unmet"]]));
    for tries in ["0", "11"] {
        let refused = market.homes[0].run(&market.ask(&url, &["--tries", tries])).await?;
        assert!(refused.status == 2 && refused.stderr.contains("between 1 and 10"), "{}", refused.stderr);
    }
    Ok(())
}

#[tokio::test]
async fn a_worker_whose_slot_is_held_by_a_lost_quote_is_waited_for() -> Result<()> {
    let market = Market::on_the_sandbox(&[]).await?;
    let price = market.page("/price");
    // It has a record from now on, and so wins against a newcomer.
    market.homes[0].json(&market.ask(&price, &[])).await?;
    let (mut second, key) = another_worker(&market, "second", &["--max-jobs", "1"]).await?;
    let untrusted = Site::start().await?;
    let url = untrusted.page("/price").to_string();
    // One bounty in ten prefers a newcomer, whose slot is then free again.
    market.homes[0].try_json(&market.ask(&url, &["--tries", "1"])).await?;
    second.until("quoted").await?;

    let (_, failed) = market.homes[0].try_json(&market.ask(&url, &[])).await?;
    assert!(failed["tries"].as_array().unwrap().iter().any(|one| one["worker"] == key), "{failed}");
    Ok(())
}

#[tokio::test]
async fn a_wallet_that_cannot_pay_for_a_further_try_says_so() -> Result<()> {
    let market = Market::on_the_sandbox(&[]).await?;
    let _second = another_worker(&market, "second", &[]).await?;
    let poor = Home::new(&market.sandbox, "poor", &market.sandbox.mint_url.to_string()).await?;
    poor.json(&["wallet", "topup", "106"]).await?;
    let untrusted = Site::start().await?;
    let (_, failed) = poor.try_json(&market.ask(untrusted.page("/price").as_str(), &[])).await?;
    assert!(text(&failed["reason"]).contains("another Worker could not be hired: "), "{failed}");
    assert_eq!(poor.balance().await?, [100, 0, 0]);
    Ok(())
}

#[tokio::test]
async fn with_no_worker_the_user_is_soon_told_what_to_try_and_nothing_is_locked() -> Result<()> {
    let mut market = Market::on_the_sandbox(&[]).await?;
    market.worker.process.kill().await?;
    let asked = market.homes[0].run(&market.ask(&market.page("/price"), &[])).await?;
    assert!(asked.status == 1 && asked.stderr.contains("no Worker quoted; a higher bid"), "{}", asked.stderr);
    assert_eq!(market.homes[0].balance().await?, [1000, 0, 0]);

    let id = text(&market.homes[0].json(&["bounty", "list"]).await?["bounties"][0]["query_id"]);
    let shown = market.homes[0].try_json(&["bounty", "show", &id]).await?.1;
    assert_eq!(json!([shown["code"], shown["tries"], shown["cost"]["total"]]), json!(["no_quote", [], 0]));
    Ok(())
}
