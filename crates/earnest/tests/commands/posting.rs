//! What a bounty costs before it is posted, the refusals that name their field, and the form that shows both.

use anyhow::{Result, bail};
use earnest_sandbox::{Sandbox, fund};
use earnest_wallet::CurrencyUnit;
use reqwest::Method;
use serde_json::{Value, json};

use crate::home::*;
use crate::market::Market;
use crate::mcp::Client;
use crate::node_script::run_script_with;
use crate::server::{Api, answer};

async fn preview(api: &Api, body: Value) -> Result<Value> {
    Ok(answer(api.call(Method::POST, "/bounties/preview").json(&body)).await?.1)
}

/// A market whose Requester has 1,000 sats, and trusts an Oracle that has announced its 3%.
async fn market() -> Result<Market> {
    let market = Market::on_the_sandbox(&[]).await?;
    market.homes[0].json(&["oracles", "trust", &market.oracle_key]).await?;
    market.homes[0].until(&["oracles"], |_, listed| listed["oracles"][0].is_object()).await?;
    Ok(market)
}

#[tokio::test(flavor = "multi_thread")]
async fn the_preview_and_the_command_say_what_the_bounty_then_takes() -> Result<()> {
    let market = market().await?;
    let requester = &market.homes[0];
    let api = Api::start(requester, &["--no-probe"]).await?;
    let page = preview(&api, json!({ "bid": 100 })).await?;
    assert_eq!(page["cost"], json!({ "worker": 100, "oracles": 3, "mint": 3, "total": 106 }));
    assert_eq!(json!([page["most_cost"], page["lost_if_refunded"], page["problem"]]), json!([117, 10, null]));
    let task = preview(&api, json!({ "task": "", "bid": 100, "max_fee": 3 })).await?;
    assert_eq!(json!([task["most_cost"], task["lost_if_refunded"]]), json!([106, 6]));
    assert_eq!(preview(&api, json!({ "bid": 100, "max_fee": 2 })).await?["problem"]["field"], "max_fee");
    assert_eq!(api.get("/oracles").await?["oracles"][0]["places"], json!({ "countries": false, "networks": false }));

    let asked = requester.run(&market.ask(&market.page("/price"), &[])).await?;
    let said = "costs 106 sats: 100 for the Worker, 3 for Oracles, 3 for the mint";
    assert!(asked.status == 0 && asked.stderr.contains(said), "{}", asked.stderr);
    assert_eq!(requester.balance().await?[0], 1000 - 106);

    // No certificate of this site is good, so no Worker can prove it.
    let unprovable = market.sandbox.site.page_at("expired", "/price");
    let failed = requester.try_json(&market.ask(unprovable.as_str(), &["--tries", "1"])).await?.1;
    assert_eq!(failed["cost"]["total"], task["lost_if_refunded"], "{failed}");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bid_that_leaves_too_little_for_fees_is_refused_unpublished_with_the_largest_that_would_do() -> Result<()> {
    let market = market().await?;
    let requester = &market.homes[0];
    let url = market.page("/price");
    let body = json!({ "url": url, "bid": 990 });
    let api = Api::start(requester, &["--no-probe"]).await?;
    let mut model = Client::connect(requester, &["--no-probe"]).await?;
    let refusals = [
        requester.try_json(&["ask", &url, "--bid", "990"]).await?.1,
        requester.try_json(&["ask", &url, "--bid", "990", "--mint", &market.sandbox.mint_url.to_string()]).await?.1,
        api.spend("/bounties", "too much", &body).await?.1,
        model.call("ask", body.clone()).await?,
    ];
    let largest = preview(&api, body).await?["largest_bid"].as_u64().unwrap();
    for refusal in refusals {
        let error = &refusal["error"];
        assert_eq!([&error["code"], &error["field"]], ["insufficient_funds", "bid"], "{refusal}");
        assert!(text(&error["message"]).contains(&format!("largest bid that would do is {largest}")), "{refusal}");
    }
    let one_more = requester.try_json(&["ask", &url, "--bid", &(largest + 1).to_string()]).await?.1;
    assert_eq!(one_more["error"]["code"], "insufficient_funds");
    assert_eq!(api.get("/bounties").await?["bounties"], json!([]));

    assert_eq!(requester.json(&["ask", &url, "--bid", &largest.to_string()]).await?["state"], "approved");
    assert!(requester.balance().await?[0] <= 1);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_lock_of_many_small_proofs_costs_what_was_shown_and_fits_its_charge_to_a_budget() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let mint = sandbox.mint_url.to_string();
    let wallet = sandbox.wallet("requester", 0).await?;
    for _ in 0..70 {
        fund(&wallet, &sandbox.mint_url, 1, &CurrencyUnit::Sat).await?;
    }
    let homes = [
        Home::empty(&sandbox, "requester"),
        Home::new(&sandbox, "worker", &mint).await?,
        Home::new(&sandbox, "oracle", &mint).await?,
    ];
    let market = Market::with_homes(sandbox, &mint, homes, 1).await?;
    let requester = &market.homes[0];
    let api = Api::start(requester, &["--no-probe", "--oracle", &market.oracle_key]).await?;
    let body = json!({ "url": market.page("/price"), "bid": 58, "max_fee": 2, "tries": 1 });
    let shown = preview(&api, body.clone()).await?;
    assert_eq!(shown["cost"], json!({ "worker": 58, "oracles": 2, "mint": 9, "total": 69 }));

    let mut model = Client::connect(requester, &["--no-probe", "--oracle", &market.oracle_key]).await?;
    let answered = model.call("ask", body).await?;
    assert_eq!(answered["state"], "approved", "{answered}");
    assert_eq!(requester.balance().await?[0], 71 - 69);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn each_refusal_names_its_field_in_plain_words() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    sandbox.wallet("user", 100).await?;
    let keys = [(); 6].map(|()| nostr::Keys::generate().public_key().to_hex());
    let home = Home::empty(&sandbox, "user");
    let api = Api::start(&home, &["--no-probe", "--oracle", &keys[0]]).await?;
    let page = |field: &str, value: Value| json!({ "url": sandbox.site.page("/price"), "bid": 20, field: value });
    let photo =
        |near: Option<&str>, within: Option<&str>| json!({ "photo": "A", "bid": 20, "near": near, "within": within });
    let cases = [
        (page("url", json!("not a url")), "url", "such as https://"),
        (page("url", json!("tea")), "url", "such as https://"),
        (page("bid", json!(0)), "bid", "1 sat or more"),
        (page("expect", json!(["a.b[=1"])), "expect", "should read like"),
        (page("pick", json!(["a=css:h1", "b=json:x["])), "pick", "number 2 of 2"),
        (page("regex", json!(["(a"])), "regex", "not valid: unclosed group"),
        (page("status", json!("fine")), "status", "200,404"),
        (page("from", json!(["Germany"])), "from", "write DE"),
        (page("headers", json!(["Cookie: a"])), "headers", "login header"),
        (page("oracles", json!(["npub1mistyped"])), "oracles", "mistyped"),
        (page("oracles", json!(keys)), "oracles", "5 Oracles"),
        (page("invite", json!(["abc"])), "invite", "mistyped"),
        (page("quorum", json!(2)), "quorum", "number of Oracles"),
        (page("tries", json!(11)), "tries", "between 1 and 10"),
        (page("wait", json!(600)), "wait", "before the deadline"),
        (page("deadline", json!(0)), "deadline", "24 hours"),
        (page("mint", json!("http://127.0.0.1:1")), "mint", "not trusted"),
        (photo(Some("53.5,10"), None), "within", "how far"),
        (photo(None, Some("1km")), "near", "needs the place"),
        (photo(Some("Hamburg"), Some("1km")), "near", "latitude"),
        (photo(Some("53.5,10"), Some("500")), "within", "metres or kilometres"),
        (json!({ "task": "a".repeat(9000), "bid": 20 }), "task", "8 KiB"),
    ];
    for (number, (body, field, words)) in cases.into_iter().enumerate() {
        let error = api.spend("/bounties", &number.to_string(), &body).await?.1["error"].take();
        let message = text(&error["message"]);
        assert!(error["field"] == field && message.contains(words), "{field}: {error}");
        assert!(!message.contains("parser") && !message.contains("--"), "{message}");
    }
    let ask = ["ask", "--photo", "A", "--near", "53.5,10", "--within", "500", "--bid", "20", "--oracle", &keys[0]];
    let refused = home.run(&ask).await?;
    assert!(refused.status == 2 && refused.stderr.contains("metres or kilometres"), "{}", refused.stderr);
    assert_eq!(api.get("/bounties").await?["bounties"], json!([]));
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "second tier: needs Chromium"]
async fn the_form_shows_costs_tries_pages_keeps_its_draft_and_follows_the_home() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let cast = sandbox.cast(&sandbox.mint_url).await?;
    sandbox.wallet("user", 1000).await?;
    let home = Home::empty(&sandbox, "user").with("EARNEST_MARGIN", "10s").with("EARNEST_SKEW", "5s");
    let mut server = home.start(&["serve", "--listen", "127.0.0.1:0", "--no-probe"])?;
    let other = nostr::Keys::generate().public_key().to_hex();
    let given = json!({
        "link": server.until("ready").await?["link"], "site": sandbox.site.url, "oracle": cast.oracle_key, "other": other,
    });
    run_script_with("browser/posting.cjs", given, async |name, detail| match name {
        "earnest" => {
            let arguments: Vec<String> = serde_json::from_value(detail)?;
            home.json(&Vec::from_iter(arguments.iter().map(String::as_str))).await
        }
        _ => bail!("the script asked for {name}"),
    })
    .await
}
