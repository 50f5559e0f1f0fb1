//! Being paid: `wallet receive --require`, and our own payment requests.

use anyhow::Result;
use earnest_sandbox::{Fault, Sandbox};
use reqwest::Method;
use serde_json::json;

use crate::home::*;
use crate::server::{Api, answer};

/// A home with 1,000 sats, and an empty one.
pub async fn payer_and_shop(sandbox: &Sandbox) -> Result<(Home, Home)> {
    sandbox.wallet("payer", 1000).await?;
    sandbox.wallet("shop", 0).await?;
    Ok((Home::empty(sandbox, "payer"), Home::empty(sandbox, "shop")))
}

#[tokio::test]
async fn a_shop_succeeds_only_with_enough_also_after_a_kill() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let ((_, shop), issuer) = (payer_and_shop(&sandbox).await?, sandbox.issuer()?);
    let token = issuer.tokens(&[64]).await?.remove(0);
    for (arguments, status, code) in [
        (vec![token.as_str(), "--require", "64"], 1, "too_small"),
        (vec![&token, &token[..100], "--require", "9"], 1, "bad_token"),
        (vec![&token, "--require", "9", "--trust"], 2, "usage"),
        (vec![&token, "--require", "0"], 2, "bad_amount"),
    ] {
        let (found, refused) = shop.try_json(&[&["wallet", "receive"], &arguments[..]].concat()).await?;
        assert_eq!((found, text(&refused["error"]["code"])), (status, code.into()));
    }
    assert_eq!(shop.json(&["wallet", "history"]).await?["operations"], json!([]));

    let receive = ["wallet", "receive", &token, "--require", "63", "--idempotency-key", "order 1"];
    sandbox.mint_proxy.fail_once("/swap", Fault::StallReply);
    let mut killed = shop.start(&receive)?;
    sandbox.mint_proxy.stalled().await;
    killed.process.kill().await?;
    assert_eq!(shop.json(&receive).await?["operations"][0]["state"], "finalized");
    assert_eq!(issuer.spend(&shop.send_all().await?).await?, 63);
    Ok(())
}

#[tokio::test]
async fn a_waiting_request_is_paid_by_nostr_and_by_http() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let (payer, shop) = payer_and_shop(&sandbox).await?;
    for way in [&[][..], &["--listen", "127.0.0.1:0"]] {
        let mut waiting = shop.start(&[&["wallet", "request", "100", "--description", "Tea"], way].concat())?;
        let request = text(&waiting.until("requested").await?["text"]);
        let preview = payer.json(&["wallet", "pay", &request, "--dry-run"]).await?;
        assert!(text(&preview["description"]).ends_with(": Tea"), "{preview}");
        let before = payer.balance().await?[0];
        let sent = payer.json(&["wallet", "pay", &format!("cashu:{request}")]).await?;
        assert_eq!((&sent["token"], &preview["most_cost"]), (&json!(null), &json!(before - payer.balance().await?[0])));
        assert_eq!(waiting.until("paid").await?["state"], "paid");
        assert!(eventually(waiting.process.wait()).await??.success());

        let again = payer.try_json(&["wallet", "pay", &request]).await?.1;
        assert_eq!([&again["error"]["code"], &again["error"]["operation"]], [&json!("already_paid"), &sent["id"]]);
    }
    assert_eq!(sandbox.issuer()?.spend(&shop.send_all().await?).await?, 200);
    Ok(())
}

#[tokio::test]
async fn recovery_collects_what_came_while_nothing_ran_and_a_cancelled_request_ends_its_wait() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let (payer, shop) = payer_and_shop(&sandbox).await?;
    let open = shop.json(&["wallet", "request", "100", "--no-wait"]).await?;
    let mut waiting = shop.start(&["wallet", "request", "50"])?;
    let cancelled = waiting.until("requested").await?;
    shop.json(&["wallet", "requests", "cancel", &text(&cancelled["id"])]).await?;
    assert_eq!(waiting.next().await?["error"]["code"], "request_closed");

    for request in [&open, &cancelled] {
        payer.json(&["wallet", "pay", &text(&request["text"])]).await?;
    }
    let recovery = shop.json(&["recover"]).await?;
    assert_eq!((recovery["operations"].as_array().unwrap().len(), &recovery["problems"]), (2, &json!([])));
    sandbox.mint_proxy.take_calls();
    assert_eq!(shop.json(&["recover"]).await?["operations"], json!([]));
    assert!(sandbox.mint_proxy.take_calls().is_empty());
    let listed = shop.json(&["wallet", "requests"]).await?;
    assert_eq!([&listed["requests"][0]["state"], &listed["requests"][1]["state"]], ["cancelled", "paid"]);
    assert_eq!(sandbox.issuer()?.spend(&shop.send_all().await?).await?, 150);
    Ok(())
}

#[tokio::test]
async fn the_words_bring_back_a_payment_that_a_lost_home_had_not_collected() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let (payer, _) = payer_and_shop(&sandbox).await?;
    let (lost, restored) = (Home::empty(&sandbox, "lost"), Home::empty(&sandbox, "restored"));
    let (words, mint) = (text(&lost.json(&["init"]).await?["mnemonic"]), sandbox.mint_url.to_string());
    lost.json(&["wallet", "trust", &mint]).await?;
    let request = lost.json(&["wallet", "request", "100", "--no-wait"]).await?;
    payer.json(&["wallet", "pay", &text(&request["text"])]).await?;

    restored.run_with_input(&["init", "--restore"], words.as_bytes()).await?;
    // A payment that cannot be taken now stays on its relay for the next recovery.
    sandbox
        .mint_proxy
        .set_rule(|call| if call.path.ends_with("/checkstate") { Fault::LoseRequest } else { Fault::None });
    let found = restored.json(&["wallet", "restore", "--mint", &mint]).await?;
    assert!(found["problems"].to_string().contains("waits on its relay"), "{found}");
    sandbox.mint_proxy.clear_rule();
    restored.json(&["recover"]).await?;
    assert_eq!(sandbox.issuer()?.spend(&restored.send_all().await?).await?, 100);
    Ok(())
}

#[tokio::test]
async fn a_listener_refuses_what_does_not_pay_and_can_be_started_again() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let ((_, shop), issuer) = (payer_and_shop(&sandbox).await?, sandbox.issuer()?);
    let mut first = shop.start(&["wallet", "request", "63", "--listen", "127.0.0.1:0"])?;
    let request = first.until("requested").await?;
    first.process.kill().await?;
    let (id, url) = (text(&request["id"]), text(&request["url"]));
    assert_eq!(shop.try_json(&["wallet", "requests", "wait", &id]).await?.0, 2);
    let address = url.trim_start_matches("http://").trim_end_matches('/');
    let mut second = shop.start(&["wallet", "requests", "wait", &id, "--listen", address])?;

    let client = reqwest::Client::builder().no_proxy().build()?;
    let preflight = eventually(async {
        loop {
            match client.request(Method::OPTIONS, &url).send().await {
                Ok(response) => return response,
                Err(_) => tokio::time::sleep(std::time::Duration::from_millis(50)).await,
            }
        }
    });
    assert_eq!(preflight.await?.headers()["access-control-allow-origin"], "*");
    let proofs = issuer.proofs(&[32, 64]).await?;
    let payload = |at: usize| json!({ "id": id, "mint": sandbox.mint_url, "unit": "sat", "proofs": [proofs[at]] });
    assert_eq!(answer(client.post(&url).body("hello")).await?.0, 400);
    let (status, refused) = answer(client.post(&url).json(&payload(0))).await?;
    assert_eq!((status, &refused["error"]["code"]), (409, &json!("too_small")));
    assert_eq!(answer(client.post(&url).json(&payload(1))).await?.0, 200);
    second.until("paid").await?;
    assert_eq!(
        [issuer.spend(&shop.send_all().await?).await?, issuer.spend(&issuer.token(&proofs[..1])).await?],
        [63, 32]
    );
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn the_server_collects_a_payment_and_tells_of_it() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let (payer, shop) = payer_and_shop(&sandbox).await?;
    let api = Api::start(&shop, &["--no-probe"]).await?;
    let mut events = api.call(Method::GET, "/events").send().await?;
    let (_, request) = api.spend("/wallet/requests", "", &json!({ "amount": 100 })).await?;
    assert!(request["qr_code"].is_array(), "{request}");
    payer.json(&["wallet", "pay", &text(&request["text"])]).await?;
    let mut told = String::new();
    while !told.contains("event: request_paid") {
        told += &String::from_utf8_lossy(&eventually(events.chunk()).await??.unwrap());
    }
    let path = format!("/wallet/requests/{}", text(&request["id"]));
    assert_eq!(api.get(&path).await?["state"], "paid");
    assert_eq!(api.get("/wallet/requests").await?, shop.json(&["wallet", "requests"]).await?);
    assert_eq!(api.spend(&format!("{path}/cancel"), "", &json!({})).await?.1["error"]["code"], "not_cancellable");
    assert_eq!(api.spend("/wallet/requests/0/cancel", "", &json!({})).await?.0, 404);

    let token = sandbox.issuer()?.tokens(&[8]).await?.remove(0);
    assert_eq!(api.spend("/wallet/receive", "a", &json!({ "text": token, "require": 8 })).await?.0, 409);
    assert_eq!(api.spend("/wallet/receive", "b", &json!({ "text": token, "require": 7 })).await?.0, 200);
    assert_eq!(sandbox.issuer()?.spend(&shop.send_all().await?).await?, 107);
    Ok(())
}
