//! The wallet's pages from the first run on, and the calls that they rely on.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Result, bail};
use earnest_sandbox::{
    Fault, Lightning, LnurlServer, Mint, MintConfig, NewInvoice, Payment, RelayFault, Sandbox, invoice, listen,
    until_true,
};
use reqwest::Method;
use serde_json::{Value, json};
use tokio::process::{Child, Command};

use crate::home::*;
use crate::node_script::run_script_with;
use crate::server::{Api, answer};

async fn post(api: &Api, path: &str, body: Value) -> Result<Value> {
    Ok(answer(api.call(Method::POST, path).json(&body)).await?.1)
}

#[tokio::test]
async fn serve_on_an_empty_home_makes_a_wallet_once_and_only_for_its_owner() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let home = Home::empty(&sandbox, "new");
    let api = Api::start(&home, &["--no-probe"]).await?;
    assert_eq!(api.get("/session").await?["needs_wallet"], true);
    assert_eq!(answer(api.anonymous(Method::POST, "/api/v1/wallet/create").json(&json!({}))).await?.0, 401);
    assert_eq!(answer(api.call(Method::GET, "/wallet/balance")).await?.1["error"]["code"], "no_wallet");

    let made = post(&api, "/wallet/create", json!({})).await?;
    assert_eq!(post(&api, "/wallet/create", json!({})).await?["error"]["code"], "wallet_exists");
    assert_eq!(home.json(&["words", "--yes"]).await?["mnemonic"], made["mnemonic"]);
    assert_eq!(api.get("/session").await?["pubkey"], made["pubkey"]);

    let by_command = Home::empty(&sandbox, "by command");
    let api = Api::start(&by_command, &["--no-probe"]).await?;
    let made = by_command.json(&["init"]).await?;
    assert_eq!(api.get("/session").await?["pubkey"], made["pubkey"]);
    Ok(())
}

#[tokio::test]
async fn a_body_that_cannot_be_read_is_refused_with_its_field_or_its_limit() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let api = Api::start(&Home::new(&sandbox, "home", &sandbox.mint_url.to_string()).await?, &["--no-probe"]).await?;
    let whole_number = "`amount` has to be a whole number that is not negative, of up to 19 digits";
    for (body, message, field) in [
        (json!({ "amount": 1.5 }), whole_number, json!("amount")),
        (json!({ "amount": "cashuBsecret" }), whole_number, json!("amount")),
        (json!({}), "`amount` is needed", json!("amount")),
        (json!({ "amount": 1, "mnit": "" }), "this call has no field `mnit`", Value::Null),
        (json!("text"), "the body has to be a JSON object", Value::Null),
        (json!({ "mint": "x".repeat(2 << 20) }), "this is larger than the 2 MiB that can be sent at once", Value::Null),
    ] {
        let error = &post(&api, "/wallet/topup", body).await?["error"];
        assert_eq!((&error["message"], &error["field"]), (&json!(message), &field));
    }
    Ok(())
}

#[tokio::test]
async fn a_wallets_error_names_the_field_at_fault_and_the_unit_of_its_amounts() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    sandbox.wallet("home", 100).await?;
    let (home, second) = (Home::empty(&sandbox, "home"), Mint::start(MintConfig::default()).await?);
    home.json(&["wallet", "trust", &second.url.to_string()]).await?;
    let api = Api::start(&home, &["--no-probe"]).await?;
    let moving = json!({ "amount": 0, "from": sandbox.mint_url, "to": second.url });
    for (path, body, code, field) in [
        ("/wallet/send/preview", json!({ "amount": 500 }), "insufficient_funds", "amount"),
        ("/wallet/send/preview", json!({ "amount": 5, "mint": "not a url" }), "bad_mint_url", "mint"),
        ("/wallet/move/preview", moving, "bad_amount", "amount"),
        ("/wallet/pay/preview", json!({ "invoice": "lnbc1" }), "bad_invoice", "invoice"),
        ("/wallet/receive", json!({ "text": "no token" }), "bad_token", "text"),
        ("/wallet/receive", json!({ "text": "", "preimage": "xy" }), "usage", "preimage"),
        ("/wallet/restore", json!({ "mints": ["not a url"] }), "bad_mint_url", "mints"),
        ("/wallet/requests", json!({ "amount": 0 }), "bad_amount", "amount"),
        ("/wallet/topup", json!({ "amount": 5 }), "usage", "mint"),
    ] {
        let error = &post(&api, path, body).await?["error"];
        assert_eq!((&error["code"], &error["field"]), (&json!(code), &json!(field)), "{path}: {error}");
    }

    for (words, advice) in [(["wallet", "send", "500"], "it takes 501 sat,"), (["wallet", "topup", "5"], "--mint")] {
        let message = text(&home.try_json(&words).await?.1["error"]["message"]);
        assert!(message.contains(advice), "{message}");
    }
    Ok(())
}

#[tokio::test]
async fn a_send_costs_what_its_preview_said_and_open_ones_do_not_hide_the_history() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    sandbox.wallet("home", 1000).await?;
    let home = Home::empty(&sandbox, "home");
    let api = Api::start(&home, &["--no-probe"]).await?;
    let mut fees = Vec::new();
    for number in 0..16 {
        let send = json!({ "amount": 21 });
        let preview = post(&api, "/wallet/send/preview", send.clone()).await?;
        let (_, sent) = api.spend("/wallet/send", &number.to_string(), &send).await?;
        assert_eq!(preview["most_fee"], sent["fee"]);
        fees.push(sent["fee"].as_u64().unwrap());
    }
    assert!(fees.contains(&0) && fees.contains(&1), "{fees:?}");
    assert_eq!(api.get("/wallet/history?ended=true&limit=15").await?["operations"][0]["kind"], "top-up");

    // A recovery that cannot ask about the sends says so.
    sandbox.mint_proxy.set_down(true).await?;
    assert!(text(&home.json(&["recover"]).await?["problems"][0]).ends_with("cannot be reached: Connection refused"));
    Ok(())
}

#[tokio::test]
async fn a_top_up_that_is_cancelled_and_then_paid_is_still_collected() -> Result<()> {
    let network = Lightning::default();
    let sandbox = Sandbox::with_mint(MintConfig::on(&network)).await?;
    let home = Home::new(&sandbox, "home", &sandbox.mint_url.to_string()).await?;
    let top_up = home.json(&["wallet", "topup", "100", "--no-wait"]).await?;
    assert_eq!(home.json(&["wallet", "cancel", &text(&top_up["id"])]).await?["operations"][0]["state"], "cancelled");
    assert_eq!(home.json(&["wallet", "pending"]).await?["operations"], json!([]));
    assert_eq!(home.try_json(&["wallet", "untrust", &text(&top_up["mint"])]).await?.1["error"]["code"], "mint_in_use");
    network.pay(&text(&top_up["invoice"]))?;
    home.json(&["recover"]).await?;
    assert_eq!(sandbox.issuer()?.spend(&home.send_all().await?).await?, 100);
    Ok(())
}

/// `serve` behind Caddy, with the link that it prints.
async fn serve_behind_a_proxy(sandbox: &Sandbox, home: &Home) -> Result<(Value, Running, Child)> {
    let site = format!("localhost:{}", listen("https").await?.1.port().unwrap());
    let own_address = listen("http").await?.1.authority().to_owned();
    let mut server = home.start(&["serve", "--no-probe", "--listen", &own_address, "--public-url", &site])?;
    let link = server.until("ready").await?["link"].take();

    let folder = sandbox.path("caddy");
    std::fs::create_dir(&folder)?;
    let on_loopback = "{\nadmin off\ndefault_bind 127.0.0.1\nauto_https disable_redirects\nskip_install_trust\n}";
    std::fs::write(folder.join("Caddyfile"), format!("{on_loopback}\n{site} {{\nreverse_proxy {own_address}\n}}"))?;
    let mut caddy = Command::new("caddy");
    caddy.arg("run").current_dir(&folder).envs([("XDG_DATA_HOME", &folder), ("XDG_CONFIG_HOME", &folder)]);
    let caddy = caddy.stderr(Stdio::null()).kill_on_drop(true).spawn()?;
    until_true(|| folder.join("caddy/certificates/local/localhost/localhost.crt").exists()).await?;
    Ok((link, server, caddy))
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "second tier: needs Chromium and Caddy"]
async fn a_new_user_makes_and_uses_a_wallet_in_a_browser_behind_a_tls_proxy() -> Result<()> {
    let network = Lightning::default();
    let sandbox = Sandbox::with_mint(MintConfig::on(&network)).await?;
    let second = Mint::start(MintConfig::on(&network)).await?;
    let hasty =
        Mint::start(MintConfig { invoice_lifetime: Duration::from_secs(2), ..MintConfig::on(&network) }).await?;
    let addresses = LnurlServer::start(&network, &sandbox.site).await?;
    let home = Home::empty(&sandbox, "user");
    let friend = Home::new(&sandbox, "friend", &sandbox.mint_url.to_string()).await?;
    let (link, _server, _caddy) = serve_behind_a_proxy(&sandbox, &home).await?;
    let mut elsewhere =
        Home::empty(&sandbox, "elsewhere").start(&["serve", "--no-probe", "--listen", "127.0.0.1:0"])?;
    let given = json!({
        "link": link, "secondLink": elsewhere.until("ready").await?["link"],
        "mint": sandbox.mint_url, "secondMint": second.url, "hastyMint": hasty.url, "address": addresses.address("alice"),
        "expiredInvoice": network.invoice(NewInvoice { lifetime: Duration::ZERO, ..NewInvoice::new("shop", 100, "") }),
        "fickleAddress": addresses.address("fickle"), "secondAddress": addresses.address("bob"),
        "unroutableInvoice": invoice(100, Payment::Fails),
    });
    run_script_with("browser/wallet.cjs", given, async |name, detail| {
        match name {
            "trust" => drop(home.json(&["wallet", "trust", &text(&detail)]).await?),
            "pay" => network.pay(&text(&detail))?,
            "receive" => {
                return Ok(friend.json(&["wallet", "receive", &text(&detail)]).await?["operations"][0]["amount"].take());
            }
            "is whole" => {
                return Ok(earnest_wallet::find_tokens(&text(&detail))
                    .is_ok_and(|found| found.iter().any(Result::is_ok))
                    .into());
            }
            "pay request" => drop(friend.json(&["wallet", "pay", &text(&detail)]).await?),
            "request" => return Ok(friend.json(&["wallet", "request", "20", "--no-wait"]).await?["text"].take()),
            "relays refuse" => {
                let refuses = detail == true;
                for relay in &sandbox.relays {
                    relay.set_rule(move |_| if refuses { RelayFault::Refuse } else { RelayFault::None });
                }
            }
            "delay payments" => sandbox.mint_proxy.fail_once("/melt/bolt11", Fault::Delay(Duration::from_secs(3))),
            "mint down" => sandbox.mint_proxy.set_down(detail == true).await?,
            _ => bail!("the script asked for {name}"),
        }
        Ok(Value::Null)
    })
    .await?;
    assert_eq!(["alice", "bob", "fickle"].map(|name| network.received_by(name)), [1000, 50, 0]);
    let collected = friend.json(&["recover"]).await?["operations"].take();
    let receives = collected.as_array().unwrap().iter().filter(|operation| operation["kind"] == "receive");
    assert_eq!(receives.map(|receive| &receive["balance_change"]).collect::<Vec<_>>(), [20]);
    // The second mint has 500, and the request has cost 20 and a sat for each side's swap.
    assert_eq!(sandbox.issuer()?.spend(&home.send_all().await?).await?, 3067 - 500 - 22);
    Ok(())
}
