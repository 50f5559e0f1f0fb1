//! The directory's commands, and what the wallet and `ask` take from it.

use anyhow::Result;
use earnest_directory::publish::EventDraft;
use earnest_directory::{Directory, MintInfo};
use earnest_sandbox::{Mint, MintConfig, RelayFault, Sandbox};
use nostr::{EventBuilder, JsonUtil, Keys, Kind};
use reqwest::Method;
use serde_json::{Value, json};

use crate::home::*;
use crate::server::{Api, answer};

async fn listed(home: &Home, filters: &[&str]) -> Result<Vec<String>> {
    let list = home.json(&[&["mints", "list"], filters].concat()).await?;
    Ok(list["mints"].as_array().unwrap().iter().map(|mint| text(&mint["id"])).collect())
}

#[tokio::test]
async fn a_sync_needs_no_wallet_and_tells_the_sandboxs_mint_from_its_impostor() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let (listings, home) = (sandbox.list_mints(&sandbox.mint_url).await?, Home::empty(&sandbox, "visitor"));
    let (real, impostor) = (sandbox.mint_url.to_string(), listings.impostor_url.as_str().trim_end_matches('/'));
    sandbox.mint_proxy.take_calls();
    assert_eq!(home.json(&["mints", "sync", "--no-probe"]).await?["pending"], 2);
    assert!(sandbox.mint_proxy.take_calls().is_empty() && listed(&home, &["--escrow"]).await?.is_empty());

    let synced = home.json(&["mints", "sync"]).await?;
    assert_eq!([&synced["accepted"], &synced["bound"], &synced["pending"]], [0, 2, 0]);
    assert_eq!(listed(&home, &["--escrow", "--online", "--unit", "sat", "--nuts", "7,14"]).await?, [&real, impostor]);
    assert!(listed(&home, &["--chain", "mainnet"]).await?.is_empty());

    let shown = home.json(&["mints", "show", &format!("{real}/")]).await?;
    assert_eq!([&shown["reviews"], &shown["opinions"][0]["author_name"]], [&json!(6), &json!("Sandbox reviewer 1")]);
    assert_eq!(shown["listed_by"][0]["binding"]["verdict"], "bound");
    assert!(home.run(&["mints", "show", impostor]).await?.stdout.contains("[the operator; not counted]"));
    assert_eq!(home.json(&["mints", "xray"]).await?["counters"]["accepted"], 15);
    assert_eq!(home.try_json(&["mints", "show", "https://unheard-of.example"]).await?.0, 1);
    Ok(())
}

#[tokio::test]
async fn what_one_home_publishes_reaches_another_that_follows() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let mint = sandbox.mint_url.to_string();
    let (author, reader) = (Home::new(&sandbox, "author", &mint).await?, Home::empty(&sandbox, "reader"));
    let mut following = reader.start(&["mints", "sync", "--follow"])?;
    following.until("ready").await?;

    author.json(&["mints", "announce", &mint, "--chain", "regtest"]).await?;
    author.json(&["mints", "review", &mint, "--rating", "2"]).await?;
    author.json(&["mints", "review", &mint, "--rating", "4", "--text", "- better now"]).await?;
    let opinions = async |home: &Home| {
        let (_, shown) = home.try_json(&["mints", "show", &mint]).await?;
        anyhow::Ok(json!([shown["listers"], shown["reviews"], shown["rating"], shown["opinions"][0]["text"]]))
    };
    let expected = json!([1, 1, 4.0, "- better now"]);
    assert_eq!(opinions(&author).await?, expected);
    while opinions(&reader).await? != expected {
        following.until("counters").await?;
    }
    assert_eq!(following.signal("INT").await?, Some(0));

    assert_eq!(author.try_json(&["mints", "review", &mint, "--rating", "6"]).await?.0, 2);
    sandbox.relays.iter().for_each(|relay| relay.set_rule(|_| RelayFault::Refuse));
    assert_eq!(author.try_json(&["mints", "review", &mint, "--rating", "1"]).await?.0, 1);
    assert_eq!(opinions(&author).await?, expected);
    Ok(())
}

#[tokio::test]
async fn markup_and_terminal_escapes_in_an_imported_file_stay_text() -> Result<()> {
    const SLY: &str = "<b>\u{1b}[2J\u{9b}\u{202e}\r\nx";
    let (sandbox, keys, url) = (Sandbox::start().await?, Keys::generate(), "https://m.example");
    let info = MintInfo { name: Some(SLY.into()), description: Some(SLY.into()), ..MintInfo::default() };
    let events = [
        EventDraft::cashu_announcement(url, &info, SLY)?.sign(&keys, 10),
        EventDraft::review(url, Some(5), SLY)?.sign(&keys, 10),
        EventBuilder::new(Kind::Metadata, json!({ "name": SLY }).to_string()).sign_with_keys(&keys)?,
    ];
    // As PowerShell saves it.
    let lines = format!("\u{feff}{}\r\n", events.map(|event| event.as_json()).join("\r\n"));
    let (home, utf16): (_, Vec<_>) =
        (Home::empty(&sandbox, "h"), lines.encode_utf16().flat_map(u16::to_le_bytes).collect());
    assert_eq!(home.run_with_input(&["mints", "import", "-"], &utf16).await?.status, 0);

    assert_eq!(home.json(&["mints", "show", url]).await?["opinions"][0]["author_name"], SLY);
    for command in [&["mints", "list"][..], &["mints", "show", url]] {
        let shown = home.run(command).await?.stdout;
        assert!(shown.contains("<b>") && !shown.contains(['\u{1b}', '\u{9b}', '\u{202e}', '\r']), "{shown:?}");
    }
    assert_eq!(home.run_with_input(&["mints", "import", "-"], b"no events here").await?.status, 1);
    Ok(())
}

#[tokio::test]
async fn a_listing_is_shown_with_a_token_and_at_trust_but_makes_no_mint_trusted() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let (mint, _listings) = (sandbox.mint_url.to_string(), sandbox.list_mints(&sandbox.mint_url).await?);
    let (payer, home) = (Home::new(&sandbox, "payer", &mint).await?, Home::empty(&sandbox, "payee"));
    payer.json(&["wallet", "topup", "64"]).await?;
    home.json(&["init"]).await?;
    home.json(&["mints", "sync"]).await?;

    let (_, received) = home.try_json(&["wallet", "receive", &payer.send_all().await?]).await?;
    assert_eq!(received["operations"][0]["deferred_reason"], "untrusted-mint");
    assert_eq!((&received["directory"][0]["reviews"], home.balance().await?), (&json!(6), [0, 64, 0]));
    assert_eq!(home.json(&["wallet", "trust", &mint]).await?["directory"]["reviews"], 6);
    assert_eq!(home.balance().await?, [63, 0, 0]);
    Ok(())
}

#[tokio::test]
async fn ask_takes_the_best_ranked_mint_at_which_it_can_pay_and_says_why() -> Result<()> {
    let (sandbox, other) = (Sandbox::start().await?, Mint::start(MintConfig::default()).await?);
    let (reviewed, richer) = (sandbox.mint_url.to_string(), other.url.to_string());
    let home = Home::new(&sandbox, "requester", &reviewed).await?;
    home.json(&["wallet", "trust", &richer]).await?;
    for (mint, sats) in [(&reviewed, "200"), (&richer, "1000")] {
        home.json(&["wallet", "topup", sats, "--mint", mint]).await?;
    }
    let (page, oracle) = (sandbox.site.page("/price"), Keys::generate().public_key().to_hex());
    let choice = async |bid| {
        let terms = ["--oracle", &oracle, "--visibility", "public", "--deadline", "1s", "--json"];
        let asked = home.run(&[&["ask", page.as_str(), "--bid", bid], &terms[..]].concat()).await?;
        anyhow::Ok((text(&serde_json::from_str::<Value>(&asked.stdout)?["mint"]), asked.stderr))
    };

    let (mint, why) = choice("100").await?;
    assert!(mint == richer && why.contains("it holds the most"), "{why}");
    let _listings = sandbox.list_mints(&sandbox.mint_url).await?;
    home.json(&["mints", "sync"]).await?;
    let (mint, why) = choice("100").await?;
    assert!(mint == reviewed && why.contains("it ranks best"), "{why}");
    let (mint, why) = choice("500").await?;
    assert!(mint == richer && why.contains("the only funded mint"), "{why}");
    Ok(())
}

#[tokio::test]
async fn the_commands_warn_of_a_shared_name_and_know_a_trusted_mint_that_nobody_has_listed() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let mint = sandbox.mint_url.to_string();
    let home = Home::new(&sandbox, "user", &mint).await?;
    let shown = home.json(&["mints", "show", &mint]).await?;
    assert_eq!([&shown["status"], &shown["holds_escrow"]], [&json!("unchecked"), &json!(true)]);
    assert!(listed(&home, &[]).await?.is_empty());

    let info = MintInfo { name: Some(text(&shown["name"]).to_uppercase()), ..MintInfo::default() };
    let announce = |url| anyhow::Ok(EventDraft::cashu_announcement(url, &info, "regtest")?.sign(&Keys::generate(), 10));
    Directory::open(&home.path)?.add([announce("https://other.test")?])?;
    // A copy of the user's own mint is warned of too, and does not pass for the older one.
    for command in [["wallet", "trust", &mint], ["mints", "show", &mint], ["mints", "show", "https://other.test"]] {
        let said = home.run(&command).await?.stdout;
        assert!(said.contains("1 other mint, so go by the address. It is not known which had it first"), "{said}");
    }
    let api = Api::start(&home, &["--no-probe"]).await?;
    assert_eq!(api.get("/mints").await?["mints"][0]["shared_name"]["earliest"][0]["id"], mint);
    assert_eq!(answer(api.anonymous(Method::GET, "/api/v1/mints")).await?.1["mints"][0]["shared_name"], Value::Null);
    drop(api);
    home.json(&["wallet", "untrust", &mint]).await?;
    let said = home.run(&["wallet", "trust", &mint]).await?.stdout;
    assert!(said.contains("https://other.test was seen with it first"), "{said}");

    Directory::open(&home.path)?.add([announce(&mint)?])?;
    assert_eq!(home.json(&["mints", "list"]).await?["trusted"], json!([mint]));
    let list = home.run(&["mints", "list"]).await?.stdout;
    let counts = ["SHARED NAME", "trusted", "not checked"].map(|mark| list.matches(mark).count());
    assert_eq!(counts, [2, 1, 2], "{list}");
    assert!(home.run(&["mints", "show", &mint]).await?.stdout.contains("the mint has not been checked"));
    for (limit, is_cut) in [("1", true), ("2", false)] {
        assert_eq!(home.json(&["mints", "list", "--limit", limit]).await?["is_at_its_limit"], is_cut);
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_review_keeps_its_text_under_new_stars_and_is_only_its_authors_own() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let mint = sandbox.mint_url.to_string();
    let home = Home::new(&sandbox, "author", &mint).await?;
    let path = format!("/api/v1/mints/{}", String::from_iter(url::form_urlencoded::byte_serialize(mint.as_bytes())));
    let api = Api::start(&home, &["--no-probe"]).await?;
    // That the wallet trusts it is no stranger's business.
    assert_eq!(answer(api.anonymous(Method::GET, &path)).await?.0, 404);

    let review = async |flags: &[&str]| {
        home.json(&[&["mints", "review", &mint], flags].concat()).await?;
        anyhow::Ok(home.json(&["mints", "show", &mint]).await?["opinions"][0].take())
    };
    review(&["--rating", "2", "--text", "Slow."]).await?;
    assert_eq!(review(&["--rating", "3"]).await?["text"], "Slow.");
    // A home that is restored from the words has the review only on the relays.
    let restored = Home::empty(&sandbox, "restored");
    let words = text(&home.json(&["words", "--yes"]).await?["mnemonic"]);
    restored.run_with_input(&["init", "--restore"], words.as_bytes()).await?;
    let published = restored.json(&["mints", "review", &mint, "--rating", "5"]).await?;
    assert_eq!(published["event"]["content"], "[5/5] Slow.");
    let own = review(&["--rating", "4"]).await?;
    assert_eq!(json!([own["rating"], own["text"], own["is_own"]]), json!([4, "Slow.", true]));
    assert_eq!(review(&["--rating", "4", "--text", ""]).await?["text"], "");

    let public = Api::start(&home, &["--no-probe", "--directory-only", "--viewer", &text(&own["author"])]).await?;
    for server in [api, public] {
        assert_eq!(answer(server.anonymous(Method::GET, &path)).await?.1["opinions"][0]["is_own"], false);
        assert_eq!(answer(server.anonymous(Method::GET, "/api/v1/mints")).await?.1["trusted"], json!([]));
    }
    Ok(())
}

#[tokio::test]
async fn xray_drops_a_relay_that_is_no_longer_in_the_settings() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let home = Home::empty(&sandbox, "visitor");
    home.json(&["mints", "sync"]).await?;
    assert_eq!(home.json(&["mints", "xray"]).await?["relays"].as_array().unwrap().len(), 2);
    let kept = sandbox.relays[1].url.as_str();
    let relays = home.with("EARNEST_RELAYS", kept).json(&["mints", "xray"]).await?["relays"].take();
    assert_eq!(json!([relays[0]["url"], relays[1]]), json!([kept, null]));
    Ok(())
}
