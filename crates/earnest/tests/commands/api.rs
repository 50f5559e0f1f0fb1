//! `earnest serve`, as a program sees it.

use anyhow::Result;
use earnest_sandbox::{Payment, Sandbox, invoice};
use futures_util::future::try_join_all;
use reqwest::Method;
use serde_json::json;

use crate::home::{Home, eventually, text};
use crate::server::{Api, answer};

async fn funded(sandbox: &Sandbox) -> Result<Home> {
    sandbox.wallet("user", 1000).await?;
    Ok(Home::empty(sandbox, "user"))
}

#[tokio::test(flavor = "multi_thread")]
async fn every_call_in_the_document_but_the_directorys_reads_needs_the_token() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let api = Api::start(&funded(&sandbox).await?, &[]).await?;
    let (_, document) = answer(api.anonymous(Method::GET, "/api/v1/openapi.json")).await?;
    let mut open = Vec::new();
    for (path, methods) in document["paths"].as_object().unwrap() {
        for (method, call) in methods.as_object().unwrap() {
            let request = || api.anonymous(method.to_uppercase().parse().unwrap(), &path.replace(['{', '}'], ""));
            let status = request().send().await?.status();
            assert_eq!(request().bearer_auth("0".repeat(64)).send().await?.status(), status);
            assert_eq!(status == 401, call["security"].is_array(), "{method} {path}");
            open.extend((status != 401).then(|| format!("{method} {}", path.replace("/api/v1", ""))));
        }
    }
    open.sort();
    assert_eq!(open, ["get /mints", "get /mints/events", "get /mints/xray", "get /mints/{id}", "get /session"]);
    for reference in document.to_string().split("\"$ref\":\"#").skip(1) {
        assert!(document.pointer(reference.split('"').next().unwrap()).is_some(), "{reference:.60}");
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn every_module_that_the_pages_import_is_served() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let api = Api::start(&Home::empty(&sandbox, "user"), &["--no-probe"]).await?;
    let client = reqwest::Client::builder().no_proxy().build()?;
    let mut modules = vec![url::Url::parse(&api.url)?.join("/assets/app.js")?];
    let mut next = 0;
    while let Some(module) = modules.get(next).cloned() {
        let response = client.get(module.clone()).send().await?.error_for_status()?;
        assert_eq!(response.headers()["content-type"], "text/javascript; charset=utf-8");
        for line in response.text().await?.lines() {
            let Some((_, path)) = line.strip_suffix(".js\";").and_then(|line| line.rsplit_once('"')) else { continue };
            let imported = module.join(&format!("{path}.js"))?;
            if !modules.contains(&imported) {
                modules.push(imported);
            }
        }
        next += 1;
    }
    assert!(modules.iter().any(|module| module.path() == "/assets/core/spending.js"));
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn other_hosts_and_origins_cannot_call() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let api = Api::start(&funded(&sandbox).await?, &[]).await?;
    let rebound = api.url.replace("http://127.0.0.1", "evil.example");
    for (name, value, status) in [
        ("origin", api.url.as_str(), 200),
        ("origin", "https://evil.example", 403),
        ("origin", "http://127.0.0.1:1", 403),
        ("origin", "null", 403),
        ("host", &rebound, 403),
    ] {
        let response = api.call(Method::GET, "/wallet/balance").header(name, value).send().await?;
        assert_eq!(response.status(), status, "{name}: {value}");
        assert!(response.headers()["content-security-policy"].to_str()?.starts_with("default-src 'none'"));
    }
    let exposed = Home::empty(&sandbox, "user").try_json(&["serve", "--listen", "0.0.0.0:0"]).await?;
    assert!(exposed.0 == 2 && text(&exposed.1["error"]["message"]).contains("in the clear"));
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn answers_have_the_shape_of_the_commands_json() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let (home, _listings) = (funded(&sandbox).await?, sandbox.list_mints(&sandbox.mint_url).await?);
    home.json(&["mints", "sync"]).await?;
    let api = Api::start(&home, &["--no-probe"]).await?;
    let mints = api.get("/mints").await?;
    assert!(mints["mints"].as_array().unwrap().len() == 2 && mints == home.json(&["mints", "list"]).await?);
    assert_eq!(api.get("/wallet/balance").await?, home.json(&["wallet", "balance"]).await?);
    for (path, status, code) in
        [("/mints?nuts=x", 400, "usage"), ("/mints/no.example", 404, "unknown_mint"), ("/nope", 404, "no_such_call")]
    {
        let (got, json) = answer(api.call(Method::GET, path)).await?;
        assert_eq!((got, &json["error"]["code"]), (status, &json!(code)));
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_repeated_spend_costs_once_at_the_same_time_and_after_a_restart() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let (home, oracle) = (funded(&sandbox).await?, nostr::Keys::generate().public_key());
    let mut api = Api::start(&home, &[]).await?;
    let calls = [
        ("/wallet/send", json!({ "amount": 100 }), "id"),
        ("/wallet/pay", json!({ "invoice": invoice(200, Payment::Succeeds).to_string() }), "id"),
        ("/bounties", json!({ "task": "Wave", "bid": 50, "oracles": [oracle], "visibility": "public" }), "query_id"),
    ];
    for (path, body, id) in &calls {
        assert_eq!(answer(api.call(Method::POST, path).json(body)).await?.0, 400);
        let mut answers = try_join_all((0..4).map(|_| api.spend(path, path, body))).await?;
        api.process.signal("KILL").await?;
        api = Api::start(&home, &[]).await?;
        answers.push(api.spend(path, path, body).await?);
        assert!(answers.iter().all(|(status, json)| *status == 200 && json[id] == answers[0].1[id]), "{answers:?}");
    }
    assert!((690..=700).contains(&home.balance().await?[0]));
    assert_eq!(api.get("/bounties").await?["bounties"].as_array().unwrap().len(), 1);
    assert_eq!(api.spend(calls[1].0, "new", &calls[1].1).await?.1["error"]["code"], "already_paid");
    let (status, reused) = api.spend("/wallet/send", "/wallet/send", &json!({ "amount": 101 })).await?;
    assert_eq!((status, &reused["error"]["code"]), (422, &json!("key_reused")));
    let (issuer, left) = (sandbox.issuer()?, home.balance().await?[0]);
    let sent = text(&api.spend(calls[0].0, calls[0].0, &calls[0].1).await?.1["token"]);
    assert_eq!([issuer.spend(&sent).await?, issuer.spend(&home.send_all().await?).await?], [100, left]);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_token_is_a_conflict_the_second_time_unless_its_key_is_repeated() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let api = Api::start(&funded(&sandbox).await?, &[]).await?;
    let body = json!({ "text": sandbox.issuer()?.tokens(&[16]).await?.concat() });
    let (first, repeated) =
        (api.spend("/wallet/receive", "one", &body).await?, api.spend("/wallet/receive", "one", &body).await?);
    let id = &first.1["operations"][0]["id"];
    assert_eq!((first.0, repeated.0, &repeated.1["operations"][0]["id"]), (200, 200, id));

    let keyless = answer(api.call(Method::POST, "/wallet/receive").json(&body)).await?;
    for (status, refused) in [keyless, api.spend("/wallet/receive", "two", &body).await?] {
        assert_eq!(
            (status, &refused["error"]["code"], &refused["error"]["operation"]),
            (409, &json!("already_received"), id)
        );
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bounty_is_paid_and_only_the_private_stream_tells_of_it() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let cast = sandbox.cast(&sandbox.mint_url).await?;
    let home = funded(&sandbox).await?.with("EARNEST_MARGIN", "10s");
    let api = Api::start(&home, &["--oracle", &cast.oracle_key.to_hex()]).await?;
    let mut private = api.call(Method::GET, "/events").send().await?;
    let public = api.anonymous(Method::GET, "/api/v1/mints/events").send().await?;
    let order =
        json!({ "url": sandbox.site.page("price"), "bid": 100, "visibility": "requester_only", "contains": ["12.5"] });
    let id = text(&api.spend("/bounties", "one", &order).await?.1["query_id"]);
    let bounty = api.get(&format!("/bounties/{id}?wait=120")).await?;
    assert!(
        bounty["state"] == "approved" && bounty["paid"] == 100 && text(&bounty["body"]).contains("12.5"),
        "{bounty}"
    );
    assert!(bounty["evidence"][0]["checks"].as_array().unwrap().iter().all(|check| check["outcome"] == "passed"));
    let proof = api
        .anonymous(Method::GET, &text(&bounty["evidence"][0]["files"][0]["href"]))
        .bearer_auth(&api.token)
        .send()
        .await?;
    assert!(proof.headers()["content-disposition"].to_str()?.starts_with("attachment"));

    api.spend("/wallet/send", "all", &json!({ "all": true })).await?;
    assert_eq!(
        api.spend("/wallet/untrust", "", &json!({ "mint": sandbox.mint_url })).await?.1["error"]["code"],
        "mint_in_use"
    );

    let mut heard = String::new();
    while !(heard.contains(r#""stage":"approved""#) && heard.contains(r#""kind":"send""#) && heard.ends_with("\n\n")) {
        heard += std::str::from_utf8(&eventually(private.chunk()).await??.unwrap())?;
    }
    assert!(heard.starts_with("event: ready") && heard.contains("event: operation") && !heard.contains("cashuB"));
    let (mut api, mut public, mut heard) = (api, public, Vec::new());
    assert_eq!(api.process.signal("TERM").await?, Some(0));
    while let Ok(Some(chunk)) = public.chunk().await {
        heard.extend(chunk);
    }
    let heard = String::from_utf8(heard)?;
    assert!(heard.contains("event: ready") && !heard.contains("event: bounty") && !heard.contains("event: operation"));
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_public_directory_has_no_wallet() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let (home, _listings) = (Home::empty(&sandbox, "public"), sandbox.list_mints(&sandbox.mint_url).await?);
    let api = Api::start(&home, &["--directory-only"]).await?;
    let mut changes = api.anonymous(Method::GET, "/api/v1/mints/events").send().await?;
    while api.get("/mints").await?["mints"].as_array().unwrap().len() < 2 {
        eventually(changes.chunk()).await??;
    }
    assert_eq!(api.get("/session").await?["has_wallet"], false);
    assert_eq!(answer(api.call(Method::GET, "/wallet/balance")).await?.0, 404);
    assert!(api.token.is_empty() && !home.path.join("wallet.db").exists() && !home.path.join("bounties.db").exists());
    Ok(())
}
