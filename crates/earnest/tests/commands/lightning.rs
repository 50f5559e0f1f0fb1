//! Getting money out: Lightning addresses, moves, cashing out, and the history that shows it.

use anyhow::Result;
use earnest_sandbox::{
    Fault, FaultProxy, Lightning, LnurlServer, Mint, MintConfig, NewInvoice, Nutshell, Outside, Sandbox,
};
use serde_json::{Value, json};

use crate::home::*;
use crate::server::Api;
use crate::surveying::rows_of;

struct Town {
    sandbox: Sandbox,
    network: Lightning,
    server: LnurlServer,
    home: Home,
}

impl Town {
    /// A home that holds these sats at a mint on a Lightning network, and a server of addresses.
    async fn start(sats: u64) -> Result<Self> {
        let network = Lightning::default();
        let sandbox = Sandbox::with_mint(MintConfig::on(&network)).await?;
        let server = LnurlServer::start(&network, &sandbox.site).await?;
        let home = Home::new(&sandbox, "home", &sandbox.mint_url.to_string()).await?;
        let town = Self { sandbox, network, server, home };
        town.top_up(sats).await?;
        Ok(town)
    }

    async fn top_up(&self, sats: u64) -> Result<()> {
        let top_up = self.home.json(&["wallet", "topup", &sats.to_string(), "--no-wait"]).await?;
        self.network.pay(&text(&top_up["invoice"]))?;
        self.home.json(&["recover"]).await.map(drop)
    }

    async fn refusal(&self, arguments: &[&str]) -> Result<(String, String)> {
        let (_, json) = self.home.try_json(&[&["wallet", "pay"], arguments].concat()).await?;
        Ok((text(&json["error"]["code"]), text(&json["error"]["message"])))
    }
}

#[tokio::test]
async fn an_address_an_lnurl_and_an_invoice_with_no_amount_are_paid() -> Result<()> {
    let town = Town::start(10_000).await?;
    let Town { home, network, server, .. } = &town;
    let address = server.address("alice");
    let preview = home.json(&["wallet", "pay", &address, "--amount", "1000", "--dry-run"]).await?;
    assert_eq!((&preview["most_cost"], network.received_by("alice")), (&json!(1021), 0));
    let paid = home.json(&["wallet", "pay", &address, "--amount", "1000"]).await?;
    let shown = home.run(&["wallet", "show", &text(&paid["id"])]).await?.stdout;
    assert!(shown.contains(&format!("{address}: Sats for alice")) && shown.contains(&text(&paid["payment_preimage"])));

    home.json(&["wallet", "pay", &format!("lightning:{}", server.lnurl("bob")), "--amount", "200"]).await?;
    let open = || network.invoice(NewInvoice { msat: None, ..NewInvoice::new("carol", 0, "=1+1") });
    assert_eq!(town.refusal(&[&open()]).await?.0, "amount_needed");
    home.json(&["wallet", "pay", &open(), "--amount", "30"]).await?;
    assert_eq!(["alice", "bob", "carol"].map(|name| network.received_by(name)), [1000, 200, 30]);
    assert!(home.run(&["wallet", "history", "--csv", "--limit", "1"]).await?.stdout.trim_end().ends_with(",'=1+1,"));

    for (payee, name, before) in [(open(), "carol", 30), (server.address("dave"), "dave", 0)] {
        town.top_up(5000).await?;
        home.json(&["wallet", "pay", &payee, "--all"]).await?;
        let sats = network.received_by(name) - before;
        assert!(home.balance().await?[0] <= Lightning::fee_reserve(sats + 1) - Lightning::routing_fee(sats), "{sats}");
    }
    Ok(())
}

#[tokio::test]
async fn a_server_that_cheats_or_refuses_gets_nothing() -> Result<()> {
    let town = Town::start(10_000).await?;
    for (name, amount, code, words) in [
        ("greedy", "100", "bad_lnurl", "another amount"),
        ("swapped", "100", "bad_lnurl", "something else"),
        ("closed", "100", "bad_lnurl", "the shop is closed"),
        ("nobody", "100", "bad_lnurl", "no such user"),
        ("inward", "100", "bad_lnurl", "was not dialled"),
        ("small", "501", "bad_amount", "from 10 to 500 sats"),
        ("alice", "9990", "insufficient_funds", "10000 can be spent"),
    ] {
        let refusal = town.refusal(&[&town.server.address(name), "--amount", amount]).await?;
        assert!(refusal.0 == code && refusal.1.contains(words), "{name}: {refusal:?}");
    }
    assert!(town.refusal(&[&town.server.address("small"), "--all"]).await?.1.contains("no more than 500"));
    let alice = town.server.address("alice");
    assert_eq!(town.refusal(&[&alice, "--amount", "1000", "--max-fee", "20"]).await?.0, "fee_too_high");
    let priced = town.network.invoice(NewInvoice::new("alice", 100, ""));
    assert_eq!(town.refusal(&[&priced, "--amount", "10"]).await?.0, "usage");
    assert_eq!(town.home.balance().await?, [10_000, 0, 0]);
    Ok(())
}

#[tokio::test]
async fn the_api_pays_an_address_and_moves_money_once_for_each_key() -> Result<()> {
    let town = Town::start(10_000).await?;
    let second = Mint::start(MintConfig::on(&town.network)).await?;
    town.home.json(&["wallet", "trust", &second.url.to_string()]).await?;
    let api = Api::start(&town.home, &["--no-probe"]).await?;
    let payment = json!({ "invoice": town.server.address("alice"), "amount": 100 });
    let moving = json!({ "from": town.sandbox.mint_url, "to": second.url, "amount": 1000 });
    for (path, body, id) in [("/wallet/pay", &payment, "/id"), ("/wallet/move", &moving, "/top_up/id")] {
        assert_eq!(api.spend(&format!("{path}/preview"), "", body).await?.1["amount"], body["amount"]);
        let (first, beside) = tokio::try_join!(api.spend(path, path, body), api.spend(path, path, body))?;
        let later = api.spend(path, path, body).await?;
        let ids = [&first, &beside, &later].map(|(_, json)| json.pointer(id).unwrap_or(json));
        assert!(first.0 == 200 && ids[0] == ids[1] && ids[0] == ids[2], "{ids:?}");
    }
    assert_eq!((town.network.received_by("alice"), town.home.balance().await?), (100, [10_000 - 102 - 6, 0, 0]));
    Ok(())
}

#[tokio::test]
async fn repeating_a_payment_or_a_move_that_was_cut_off_does_not_make_a_second() -> Result<()> {
    let town = Town::start(10_000).await?;
    let Town { home, network, sandbox, .. } = &town;
    let second = Mint::start(MintConfig::on(network)).await?;
    let [from, to] = [&sandbox.mint_url, &second.url].map(ToString::to_string);
    home.json(&["wallet", "trust", &to]).await?;
    let address = town.server.address("alice");
    let paying = ["wallet", "pay", &address, "--amount", "300"];
    let moving = ["wallet", "move", "200", "--from", &from, "--to", &to];
    for (command, payee, sats) in [(&paying[..], "alice", 300), (&moving[..], "mint", 200)] {
        let before = network.received_by(payee);
        sandbox.mint_proxy.fail_once("/melt/bolt11", Fault::StallRequest);
        let mut running = home.start(command)?;
        sandbox.mint_proxy.stalled().await;
        running.process.kill().await?;
        for flag in ["--dry-run", "--yes"] {
            assert_eq!(home.try_json(&[command, &[flag]].concat()).await?.1["error"]["code"], "payment_open");
        }
        assert_eq!(network.received_by(payee), before);
        home.json(&["recover"]).await?;
        for _ in 0..2 {
            home.json(&[command, &["--idempotency-key", payee]].concat()).await?;
        }
        assert_eq!(network.received_by(payee), before + 2 * sats);
    }
    Ok(())
}

#[tokio::test]
async fn a_payment_that_was_cut_off_holds_up_only_its_own_payee_and_its_repeat_says_how_it_stands() -> Result<()> {
    let town = Town::start(1000).await?;
    let Town { home, network, server, sandbox } = &town;
    let cut_off = async |payee: &str| {
        sandbox.mint_proxy.fail_once("/melt/bolt11", Fault::StallRequest);
        let mut running = home.start(&["wallet", "pay", payee, "--amount", "100"])?;
        sandbox.mint_proxy.stalled().await;
        running.process.kill().await.map_err(anyhow::Error::from)
    };
    cut_off(&server.lnurl("bob")).await?;
    assert_eq!(town.refusal(&[&server.lnurl("bob"), "--amount", "100"]).await?.0, "payment_open");
    home.json(&["wallet", "pay", &server.lnurl("eve"), "--amount", "20"]).await?;
    assert_eq!(["bob", "eve"].map(|name| network.received_by(name)), [100, 20]);

    let invoice = network.invoice(NewInvoice::new("shop", 100, "tea"));
    cut_off(&invoice).await?;
    assert!(town.refusal(&[&invoice, "--dry-run"]).await?.1.contains("is already paying"));
    assert!(town.refusal(&[&invoice]).await?.1.contains("that invoice is paid"));
    assert_eq!(network.received_by("shop"), 100);
    assert!(town.refusal(&[&home.send_all().await?]).await?.1.contains("that is a Cashu token"));
    Ok(())
}

#[tokio::test]
async fn a_failed_payment_to_an_address_that_is_repeated_by_its_key_keeps_the_payees_words() -> Result<()> {
    let town = Town::start(1000).await?;
    let address = town.server.address("alice");
    let paying = [&address, "--amount", "300", "--idempotency-key", "rent"];
    town.sandbox
        .mint_proxy
        .fail_once("/melt/bolt11", Fault::Answer(400, r#"{"code":20004,"detail":"no route"}"#.into()));
    assert_eq!(town.refusal(&paying).await?.0, "payment_failed");
    let paid = town.home.json(&[&["wallet", "pay"], &paying[..]].concat()).await?;
    assert_eq!(paid["description"], format!("{address}: Sats for alice"));
    assert_eq!(town.network.received_by("alice"), 300);
    Ok(())
}

#[tokio::test]
async fn a_worker_sweeps_what_passes_its_limit() -> Result<()> {
    let town = Town::start(300).await?;
    let key = text(&town.home.json(&["id"]).await?["pubkey"]);
    let work = |address| ["work", "--oracle", &key, "--cash-out", address, "--above", "500"];
    let unknown = town.server.address("nobody");
    assert_eq!(town.home.try_json(&work(&unknown)).await?.1["error"]["code"], "bad_lnurl");

    let address = town.server.address("worker");
    let mut worker = town.home.start(&work(&address))?;
    worker.until("ready").await?;
    town.top_up(700).await?;
    let swept = worker.until("cashed_out").await?["operation"]["amount"].as_u64().unwrap();
    assert!(swept > 970 && swept == town.network.received_by("worker"), "{swept}");
    assert!(town.home.balance().await?[0] <= 20);
    Ok(())
}

#[tokio::test]
async fn the_table_of_the_history_adds_up_and_names_its_bounties() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let cast = sandbox.cast(&sandbox.mint_url).await?;
    sandbox.wallet("user", 1000).await?;
    let home = Home::empty(&sandbox, "user").with("EARNEST_MARGIN", "10s");
    let page = sandbox.site.page("/price").to_string();
    let oracle = cast.oracle_key.to_hex();
    let bounty = home.json(&["ask", &page, "--bid", "100", "--oracle", &oracle]).await?;
    let sent = home
        .json(&["wallet", "send", "100", "--to", &format!("P2PK:02{}", text(&home.json(&["id"]).await?["pubkey"]))])
        .await?;
    home.json(&["wallet", "cancel", &text(&sent["id"])]).await?;

    // The mint moves, and its rows with it.
    let moved = FaultProxy::start(&sandbox.mint.url.to_string()).await?;
    let trusted = home.json(&["wallet", "trust", moved.url.as_str()]).await?;
    assert_eq!(trusted["same_keys_as"], sandbox.mint_url.to_string());
    let searched = home.json(&["wallet", "restore", "--mint", moved.url.as_str()]).await?;
    assert!(text(&searched["problems"][0]).contains("unless you relocate"), "{searched}");
    home.json(&["wallet", "relocate", &sandbox.mint_url.to_string(), moved.url.as_str()]).await?;
    let rows = rows_of(&home.run(&["wallet", "history", "--csv"]).await?.stdout)?;
    assert_eq!(rows.iter().map(|row| row["kind"].as_str()).collect::<Vec<_>>(), ["top-up", "lock", "send", "reclaim"]);
    assert!(rows[1]["bounty"] == text(&bounty["query_id"]) && rows[1]["description"].contains(&page), "{rows:?}");
    let changes: i64 = rows.iter().map(|row| row["change"].parse::<i64>().unwrap()).sum();
    assert_eq!(changes.to_string(), rows[3]["balance"]);
    assert_eq!(sandbox.issuer()?.spend(&home.send_all().await?).await? as i64, changes);

    for earner in ["worker", "oracle"] {
        let home = Home::empty(&sandbox, earner);
        home.until(&["wallet", "history"], |_, history| history["operations"][0].is_object()).await?;
        let rows = rows_of(&home.run(&["wallet", "history", "--csv"]).await?.stdout)?;
        let is_named = rows[0]["bounty"] == text(&bounty["query_id"]) && rows[0]["description"].contains(&page);
        assert!(is_named, "{earner}: {rows:?}");
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs the Nutshell that scripts/interop installs"]
async fn nutshell_pays_an_invoice_with_no_feature_bits_and_an_address_and_takes_a_move() -> Result<()> {
    let town = Town::start(100).await?;
    let nutshell = Outside::nutshell(Nutshell::V0_21_0, 100).await?;
    let url = nutshell.url.as_str();
    let home = Home::new(&town.sandbox, "at nutshell", url).await?;
    home.json(&["wallet", "topup", "5000"]).await?;
    let bare = town.network.invoice(NewInvoice { has_feature_bits: false, ..NewInvoice::new("shop", 100, "tea") });
    home.json(&["wallet", "pay", &bare]).await?;
    home.json(&["wallet", "pay", &town.server.address("alice"), "--amount", "100"]).await?;

    // Both fake nodes call any invoice paid, so this shows only that the two mints take each other's.
    let cdk = Mint::start(MintConfig::default()).await?;
    let cdk_url = cdk.url.to_string();
    home.json(&["wallet", "trust", &cdk_url]).await?;
    let out: Value = home.json(&["wallet", "move", "--all", "--from", url, "--to", &cdk_url]).await?;
    assert!(out["top_up"]["amount"].as_u64() > Some(4650), "{out}");
    let back = home.json(&["wallet", "move", "1000", "--from", &cdk_url, "--to", url]).await?;
    assert_eq!(back["top_up"]["state"], "finalized");
    Ok(())
}
