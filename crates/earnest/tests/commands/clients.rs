//! Chromium and the official MCP client, driven by the scripts in `tests/clients`.

use anyhow::Result;
use earnest_directory::publish::EventDraft;
use earnest_net::relay::{Relays, Transport};
use earnest_sandbox::{Payment, Sandbox, Shot, Site, invoice};
use earnest_wallet::{CurrencyUnit, SendAmount, SendRequest};
use serde_json::json;

use crate::home::Home;
use crate::node_script::run_script;

const MARKUP: &str = "<img src=x onerror=alert(1)><script>alert(2)</script>";

async fn tokens(sandbox: &Sandbox, amounts: &[u64]) -> Result<Vec<String>> {
    let (wallet, mut tokens) = (sandbox.wallet("sender", 2000).await?, Vec::new());
    for amount in amounts {
        let (mint, amount) = (sandbox.mint_url.clone(), SendAmount::Exactly((*amount).into()));
        let request = SendRequest { mint, unit: CurrencyUnit::Sat, amount, lock: None, idempotency_key: None };
        tokens.push(wallet.send(&request).await?.token().unwrap().to_owned());
    }
    Ok(tokens)
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "second tier: needs Chromium"]
async fn a_new_user_does_everything_in_a_browser() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let (mint, relay) = (&sandbox.mint_url, &sandbox.relays[0].url);
    let (listings, cast) = (sandbox.list_mints(mint).await?, sandbox.cast(mint).await?);
    let hostile = EventDraft::review(listings.impostor_url.as_str(), Some(1), MARKUP)?;
    let hostile = hostile.sign(&nostr::Keys::generate(), nostr::Timestamp::now().as_secs());
    Relays::new(sandbox.net()?, vec![relay.clone()]).publish(relay, &hostile).await?;

    let home = Home::empty(&sandbox, "user").with("EARNEST_MARGIN", "10s").with("EARNEST_SKEW", "5s");
    let mut server = home.start(&["serve", "--listen", "127.0.0.1:0"])?;
    let photo = sandbox.path("harbour.jpg");
    // It has to be dated within the job's hour, which has yet to begin.
    let shot = Shot { time: Some(nostr::Timestamp::now().as_secs() + 1800), ..Shot::at("53.541,9.984".parse()?) };
    std::fs::write(&photo, sandbox.camera.take(&shot)?)?;
    let given = json!({
        "link": server.until("ready").await?["link"], "workerLink": cast.worker.link(), "oracleLink": cast.oracle.link(),
        "mint": mint, "impostor": listings.impostor_url, "site": sandbox.site.url, "markup": MARKUP, "photo": photo,
        "pixel": hex::encode(Site::PIXEL),
        "tokens": tokens(&sandbox, &[1, 1, 64]).await?, "invoice": invoice(21, Payment::Succeeds).to_string(),
    });
    run_script("browser/visit.cjs", given).await?;
    let left = home.balance().await?[0];
    assert_eq!(sandbox.issuer()?.spend(&home.send_all().await?).await?, left);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "second tier: needs the MCP client library"]
async fn the_official_mcp_client_completes_a_bounty_and_is_held_to_the_budget() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let (_listings, cast) = (sandbox.list_mints(&sandbox.mint_url).await?, sandbox.cast(&sandbox.mint_url).await?);
    let home = Home::new(&sandbox, "agent", &sandbox.mint_url.to_string()).await?.with("EARNEST_MARGIN", "10s");
    let given = json!({
        "command": env!("CARGO_BIN_EXE_earnest"), "home": home.path, "oracle": cast.oracle_key, "site": sandbox.site.url,
        "variables": home.variables, "token": tokens(&sandbox, &[1024]).await?[0],
    });
    run_script("mcp.cjs", given).await?;
    let spent = 1023 - sandbox.issuer()?.spend(&home.send_all().await?).await?;
    assert!((260..=360).contains(&spent), "{spent}");
    Ok(())
}
