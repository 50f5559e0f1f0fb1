//! The limits on files, on the API and on MCP.

use std::time::Instant;

use anyhow::Result;
use earnest_directory::{Directory, publish::EventDraft};
use earnest_net::relay::{Relays, Transport};
use earnest_sandbox::{Payment, Sandbox, invoice, until_true, waited_out};
use reqwest::Method;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use crate::home::*;
use crate::server::{Api, answer};

const MIB: usize = 1 << 20;

/// Reviews of as many made-up mints, none of which is ever dialled.
fn list_mints(home: &Home, count: usize) -> Result<()> {
    let review = |number| {
        let draft = EventDraft::review(&format!("https://mint{number}.test"), Some(5), "").unwrap();
        draft.sign(&nostr::Keys::generate(), nostr::Timestamp::now().as_secs())
    };
    Ok(Directory::open(&home.path)?.add((0..count).map(review)).map(drop)?)
}

#[tokio::test(flavor = "multi_thread")]
async fn each_file_is_read_up_to_its_size() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let (home, new) = (Home::new(&sandbox, "home", &sandbox.mint_url.to_string()).await?, Home::empty(&sandbox, "new"));
    home.json(&["wallet", "topup", "100"]).await?;
    let filled = |text: &str, bytes: usize| format!("{text}{}", " ".repeat(bytes - text.len()));
    let words = earnest_wallet::Seed::generate().words();
    for (home, command, text, most) in [
        (&home, &["wallet", "pay"][..], invoice(10, Payment::Succeeds), 64 << 10),
        (&new, &["init", "--restore"], words, 4 << 10),
    ] {
        let refused = home.run_with_input(command, filled(&text, most + 1).as_bytes()).await?;
        assert!(refused.status != 0 && refused.stderr.contains("larger than"), "{}", refused.stderr);
        assert_eq!(home.run_with_input(command, filled(&text, most).as_bytes()).await?.status, 0, "{command:?}");
    }
    for (file, text) in [(home.path.join("config.toml"), ""), (sandbox.ca_file(), &sandbox.site.root_pem)] {
        for (bytes, is_read) in [(4 * MIB + 1, false), (4 * MIB, true)] {
            std::fs::write(&file, filled(text, bytes))?;
            let finished = home.run(&["wallet", "balance"]).await?;
            assert_eq!((finished.status == 0, finished.stderr.contains("larger than")), (is_read, !is_read));
        }
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn the_api_takes_bodies_of_2_mib_and_keys_of_255_bytes() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    sandbox.wallet("user", 100).await?;
    let api = Api::start(&Home::empty(&sandbox, "user"), &[]).await?;
    for (body, key, status) in [(2 * MIB + 1, 1, 413), (2 * MIB, 256, 400), (2 * MIB, 255, 200)] {
        let request = api.call(Method::POST, "/wallet/send").header("content-type", "application/json");
        let padded = format!(r#"{{"amount":1{}}}"#, " ".repeat(body - r#"{"amount":1}"#.len()));
        assert_eq!(answer(request.header("idempotency-key", "k".repeat(key)).body(padded)).await?.0, status);
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "slow: scripts/limits runs it"]
async fn without_the_token_a_list_has_1000_mints_and_there_are_512_streams() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let home = Home::new(&sandbox, "user", &sandbox.mint_url.to_string()).await?;
    list_mints(&home, 1100)?;
    let api = Api::start(&home, &["--no-probe"]).await?;
    let count = |list: Value| list["mints"].as_array().unwrap().len();
    assert_eq!(count(answer(api.anonymous(Method::GET, "/api/v1/mints?all=true")).await?.1), 1000);
    assert_eq!(count(api.get("/mints?all=true").await?), 1100);

    let mut streams = Vec::new();
    for _ in 0..520 {
        streams.push(api.anonymous(Method::GET, "/api/v1/mints/events").send().await?);
    }
    assert_eq!(streams.iter().filter(|stream| stream.status() == 200).count(), 512);
    assert_eq!(api.call(Method::GET, "/events").send().await?.status(), 200);
    Ok(())
}

#[tokio::test]
async fn the_api_waits_for_a_bounty_for_two_minutes() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let cast = sandbox.cast(&sandbox.mint_url).await?;
    let (link, client) = (cast.requester.link(), reqwest::Client::builder().no_proxy().build()?);
    let token = cast.requester.token.clone().unwrap();
    let call =
        |method, path: &str| client.request(method, link.join(&format!("/api/v1{path}")).unwrap()).bearer_auth(&token);
    let order = json!({ "task": "Wave", "bid": 100, "visibility": "public" });
    let id = text(
        &answer(call(Method::POST, "/bounties").header("idempotency-key", "one").json(&order)).await?.1["query_id"],
    );
    // A whole exchange gives the first request the time to arrive.
    let has_arrived = answer(call(Method::GET, "/wallet/balance"));
    let (answered, seconds) =
        waited_out(answer(call(Method::GET, &format!("/bounties/{id}?wait=9999"))), has_arrived).await;
    assert!(answered?.1["state"] == "open" && (119..130).contains(&seconds), "{seconds}");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "slow: scripts/limits runs it"]
async fn mcp_lists_50_mints_or_oracles_cuts_a_page_at_50_000_characters_and_ends_its_wait() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let (cast, _) = (sandbox.cast(&sandbox.mint_url).await?, sandbox.wallet("agent", 1000).await?);
    let home = Home::empty(&sandbox, "agent").with("EARNEST_MARGIN", "10s");
    list_mints(&home, 60)?;
    let mut oracles = vec![cast.oracle_key.to_hex()];
    until_true(|| !sandbox.relays[0].seen().is_empty()).await?;
    let (relay, announcement) = (&sandbox.relays[0].url, sandbox.relays[0].seen().remove(0));
    let relays = Relays::new(sandbox.net()?, Vec::new());
    for keys in (0..60).map(|_| nostr::Keys::generate()) {
        let copy = nostr::EventBuilder::new(announcement.kind, &announcement.content).tags(announcement.tags.clone());
        relays.publish(relay, &copy.sign_with_keys(&keys)?).await?;
        oracles.push(keys.public_key().to_hex());
    }
    let mut server = home.start(&["mcp", "--budget", "500", "--oracle", &oracles.join(",")])?;
    let mut input = server.process.stdin.take().unwrap();
    let mut call = async |method: &str, params: Value| {
        input
            .write_all(
                format!("{}\n", json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params })).as_bytes(),
            )
            .await?;
        anyhow::Ok(server.next().await?["result"]["structuredContent"].take())
    };
    let client = json!({ "name": "test", "version": "1" });
    call("initialize", json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client })).await?;
    let mut tool =
        async |name: &str, arguments: Value| call("tools/call", json!({ "name": name, "arguments": arguments })).await;

    assert_eq!(tool("find_mints", json!({ "limit": 1000 })).await?["count"], 50);
    assert_eq!(tool("find_oracles", json!({})).await?["untrusted"]["data"]["announced"].as_array().unwrap().len(), 50);
    let (url, oracles) = (sandbox.site.page("large/60000"), &oracles[..1]);
    let order = json!({ "url": url, "bid": 100, "oracles": oracles, "visibility": "requester_only" });
    let page = tool("ask", order).await?["untrusted"]["data"]["answer"].take();
    assert!(text(&page["body"]).len() == 50_000 && page["body_is_cut_short"] == true);
    let began = Instant::now();
    let unanswered = tool(
        "ask",
        json!({ "task": "Wave", "bid": 100, "oracles": oracles, "visibility": "public", "wait_seconds": 9999 }),
    )
    .await?;
    assert!(unanswered["state"] == "open" && began.elapsed().as_secs() >= 45);
    Ok(())
}
