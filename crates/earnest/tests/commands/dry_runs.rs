//! `ask --dry-run`, which fetches from this machine and spends nothing.

use anyhow::Result;
use earnest_sandbox::{Sandbox, Site};
use reqwest::Method;
use serde_json::{Value, json};

use crate::home::*;
use crate::market::Market;
use crate::mcp::Client;
use crate::server::{Api, answer};

async fn dry_run(home: &Home, url: impl AsRef<str>, flags: &[&str]) -> Result<(i32, Value)> {
    home.try_json(&[&["ask", url.as_ref(), "--dry-run"], flags].concat()).await
}

#[tokio::test]
async fn it_needs_only_a_url_and_shows_the_status_values_conditions_and_cost() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let home = Home::empty(&sandbox, "none");
    let url = sandbox.site.page("/hops/1");
    let (exit, run) = dry_run(&home, &url, &[]).await?;
    assert_eq!(json!([exit, run["status"], run["body"], run["code"]]), json!([0, 200, Site::PRICE, null]));
    assert_eq!(json!([run["redirects"][0]["url"], run["url"]]), json!([url, sandbox.site.page("/hops/0")]));
    assert_eq!(run["cost"], json!({ "worker": 5, "oracles": 1, "mint": 3, "total": 9 }));
    assert!(text(&run["cost_basis"]).starts_with("With no bid"));

    let flags = ["--pick", "price=json:price", "--contains", "coffee", "--expect", "currency=EUR"];
    let shown = home.run(&[&["ask", url.as_str(), "--dry-run"], &flags[..]].concat()).await?;
    let heads: Vec<_> = shown.stdout.lines().map(|line| line[..9].trim()).collect();
    assert_eq!(heads, ["Redirect", "Status", "Body", "Value", "Met", "Not met", "Met", "Cost", "", "The bount"]);
    assert!(shown.status == 1 && shown.stdout.contains("Value    price: 12.5\n"), "{}", shown.stdout);
    let blocked = home.run(&["ask", sandbox.site.page("/status/451").as_str(), "--dry-run"]).await?;
    assert!(blocked.stdout.contains("status 451") && blocked.stderr.contains("--status"), "{}", blocked.stderr);
    assert!(!home.path.exists());
    Ok(())
}

#[tokio::test]
async fn it_obeys_each_flag_and_fails_as_the_bounty_would() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let home = Home::empty(&sandbox, "none");
    let site = &sandbox.site;
    let secrets = sandbox.path("secrets.txt");
    std::fs::write(&secrets, format!("Cookie: {}", Site::COOKIE))?;
    let cases: [(_, &[&str], Value); 9] = [
        (site.page("/language"), &["--header", "Accept-Language: de"], json!([null, 200, "Grüner Tee"])),
        (site.page("/account/7"), &["--notary-headers", secrets.to_str().unwrap()], json!([null, 200, Site::ACCOUNT])),
        (site.page("/status/403"), &["--status", "403"], json!([null, 403, "Forbidden"])),
        (site.page("/status/403"), &["--contains", "For"], json!(["bad_status", 403, "Forbidden"])),
        (site.page("/hops/1"), &["--no-redirects"], json!(["bad_status", 302, "Moved"])),
        (site.page("/hops/1"), &["--format", "tlsnotary"], json!(["bad_status", 302, "Moved"])),
        (site.page("/echo"), &["--post", "a=1", "--pick", "a=json:a"], json!(["not_json", 200, "a=1"])),
        (site.page("/price"), &["--quorum", "2"], json!([null, 200, Site::PRICE])),
        (site.page_at("expired", "/price"), &[], json!(["bad_certificate", null, null])),
    ];
    for (url, flags, expected) in cases {
        let (exit, run) = dry_run(&home, &url, flags).await?;
        assert_eq!(json!([run["code"], run["status"], run["body"]]), expected, "{url} {flags:?}: {run}");
        let would_fail = !run["code"].is_null();
        assert_eq!([exit == 1, run["reason"].is_string(), run["accepted"] == false], [would_fail; 3]);
        assert!(run["checks"].as_array().unwrap().iter().all(|check| check["outcome"] != "passed"));
    }
    Ok(())
}

#[tokio::test]
async fn a_value_can_neither_steer_the_terminal_nor_forge_a_line() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let url = sandbox.site.page("/echo");
    let body = r#"{"a":"x\u001b[2J\nValue    b: forged","b":"y"}"#;
    let ask = ["ask", url.as_str(), "--dry-run", "--post", body, "--pick", "a=json:a", "--pick", "b=json:b"];
    let shown = Home::empty(&sandbox, "none").run(&ask).await?.stdout;
    assert!(!shown.contains('\u{1b}') && shown.contains("forged"), "{shown}");
    assert_eq!(shown.lines().filter(|line| line.starts_with("Value")).count(), 2, "{shown}");
    Ok(())
}

#[tokio::test]
async fn its_cost_is_what_the_bounty_then_takes() -> Result<()> {
    let market = Market::on_the_sandbox(&[]).await?;
    let requester = &market.homes[0];
    requester.until(&["oracles"], |_, listed| listed["oracles"][0].is_object()).await?;
    let url = market.page("/price");
    let mint = market.sandbox.mint_url.to_string();
    let run = requester.json(&market.ask(&url, &["--mint", &mint, "--dry-run"])).await?;
    assert!(text(&run["cost_basis"]).ends_with("those that they announce. The mint states a fee of 100 ppk."), "{run}");
    assert_eq!(requester.json(&["bounty", "list"]).await?["bounties"], json!([]));
    assert_eq!(run["cost"], requester.json(&market.ask(&url, &[])).await?["cost"]);

    let (exit, too_dear) = requester.try_json(&market.ask(&url, &["--max-fee", "2", "--dry-run"])).await?;
    assert_eq!(json!([exit, too_dear["code"], too_dear["status"]]), json!([1, "fee_too_high", 200]));
    Ok(())
}

/// On the public network the sandbox's own site is a private address.
#[tokio::test(flavor = "multi_thread")]
async fn no_front_end_reaches_a_private_address_and_a_model_sends_no_post() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    sandbox.wallet("user", 0).await?;
    let home = Home::empty(&sandbox, "user").with("EARNEST_NETWORK", "public");
    let url = sandbox.site.page("/price");
    let fields = json!({ "url": url, "dry_run": true });
    assert_eq!(dry_run(&home, &url, &[]).await?.1["code"], "site_not_public");
    let api = Api::start(&home, &["--no-probe"]).await?;
    assert_eq!(answer(api.call(Method::POST, "/bounties").json(&fields)).await?.1["code"], "site_not_public");
    let mut model = Client::connect(&home, &["--no-probe"]).await?;
    assert_eq!(model.call("ask", fields).await?["code"], "site_not_public");

    let mut model = Client::connect(&Home::empty(&sandbox, "user"), &["--no-probe"]).await?;
    let refused = model.call("ask", json!({ "url": url, "dry_run": true, "post": "a=1" })).await?;
    assert_eq!(refused["error"]["code"], "usage");
    assert_eq!(sandbox.site.connections(), 0);
    Ok(())
}
