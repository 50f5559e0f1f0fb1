//! `earnest mcp`, spoken to directly.

use anyhow::Result;
use earnest_sandbox::{MadeUpSession, Sandbox, Site};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use crate::home::{Home, Running, text};

pub struct Client(Running);

impl Client {
    pub async fn connect(home: &Home, arguments: &[&str]) -> Result<Self> {
        let mut client = Self(home.start(&[&["mcp", "--budget", "500"], arguments].concat())?);
        let hello = json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": { "name": "test", "version": "1" } });
        client.send(json!({ "jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello })).await?;
        client.0.next().await?;
        client.send(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" })).await?;
        Ok(client)
    }

    async fn send(&mut self, message: Value) -> Result<()> {
        Ok(self.0.process.stdin.as_mut().unwrap().write_all(format!("{message}\n").as_bytes()).await?)
    }

    pub async fn call(&mut self, tool: &str, arguments: Value) -> Result<Value> {
        let call = json!({ "name": tool, "arguments": arguments });
        self.send(json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call })).await?;
        Ok(self.0.next().await?["result"]["structuredContent"].take())
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_model_relies_only_on_the_oracles_and_notaries_that_the_user_named() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let cast = sandbox.cast(&sandbox.mint_url).await?;
    sandbox.wallet("agent", 1000).await?;
    let home = Home::empty(&sandbox, "agent").with("EARNEST_MARGIN", "10s");
    let order = |field: &str, value: Value| json!({ "url": sandbox.site.page("pixel.png"), "bid": 100, "visibility": "requester_only", field: value });

    let mut with_none = Client::connect(&home, &[]).await?;
    assert_eq!(with_none.call("find_oracles", json!({})).await?["untrusted"]["data"]["announced"], json!([]));
    let refused = with_none.call("ask", order("oracles", json!([cast.oracle_key]))).await?;
    assert_eq!(refused["error"]["code"], "oracle_not_allowed");
    assert!(text(&refused["error"]["message"]).contains("without --oracle"));

    let mut with_one = Client::connect(&home, &["--oracle", &cast.oracle_key.to_hex()]).await?;
    let stranger = nostr::Keys::generate().public_key();
    let refused = with_one.call("ask", order("oracles", json!([cast.oracle_key, stranger]))).await?;
    assert_eq!(refused["error"]["code"], "oracle_not_allowed");
    let refused = with_one.call("ask", order("notary_keys", json!(MadeUpSession::new()?.claim.notary_keys))).await?;
    assert_eq!(refused["error"]["code"], "notary_not_allowed");
    assert_eq!(home.json(&["bounty", "list"]).await?["bounties"], json!([]));

    let bought = with_one.call("ask", order("oracles", json!([]))).await?;
    let answer = &bought["untrusted"]["data"]["answer"];
    assert_eq!(
        json!([bought["state"], answer["body"], answer["body_size"], answer["body_type"]]),
        json!(["approved", null, Site::PIXEL.len(), "image/png"])
    );
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_model_reads_a_long_page_in_parts_and_is_told_why_another_failed() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let cast = sandbox.cast(&sandbox.mint_url).await?;
    sandbox.wallet("agent", 1000).await?;
    let home = Home::empty(&sandbox, "agent").with("EARNEST_MARGIN", "10s");
    let mut model = Client::connect(&home, &["--oracle", &cast.oracle_key.to_hex()]).await?;
    let url = sandbox.site.page("/large/100001");

    let mut reply = model.call("ask", json!({ "url": url, "bid": 50 })).await?;
    let mut parts = vec![text(&reply["untrusted"]["data"]["answer"]["body"])];
    while let Some(offset) = reply["next_offset"].as_u64() {
        assert_eq!(reply["untrusted"]["data"]["answer"]["body_is_cut_short"], true);
        reply = model.call("bounty_status", json!({ "query_id": reply["query_id"], "offset": offset })).await?;
        parts.push(text(&reply["untrusted"]["data"]["answer"]["body"]));
    }
    assert_eq!(Vec::from_iter(parts.iter().map(String::len)), [50_000, 50_000, 1]);
    assert!(parts.concat() == Site::large(100_001));
    let tried = model.call("ask", json!({ "url": url, "dry_run": true, "offset": 50_000 })).await?;
    assert!(tried["untrusted"]["data"]["body"] == parts[1] && tried["next_offset"] == 100_000);
    let refused = model.call("ask", json!({ "url": url, "bid": 50, "offset": 50_000 })).await?;
    assert!(refused["error"]["code"] == "usage" && refused.to_string().contains("bounty_status"), "{refused}");
    assert_eq!(model.call("balance", json!({})).await?["budget_left"], tried["budget_left"]);

    let failed = model.call("ask", json!({ "url": sandbox.site.page("/status/404"), "bid": 50 })).await?;
    assert_eq!(json!([failed["code"], failed["next_offset"]]), json!(["bad_status", null]));
    Ok(())
}
