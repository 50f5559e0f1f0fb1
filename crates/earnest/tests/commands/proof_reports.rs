//! `proof report`: the page, the proof in it, and the command that it gives.

use anyhow::{Context, Result};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use earnest_sandbox::{MadeUpSession, Sandbox};
use futures_util::future::try_join_all;
use reqwest::Method;
use serde_json::{Value, json};

use crate::home::*;
use crate::market::{BRIEF, Market};
use crate::server::Api;

/// Each text that stands between `before` and the next `after`.
pub fn between<'a>(page: &'a str, before: &str, after: &str) -> Vec<&'a str> {
    page.split(before).skip(1).filter_map(|rest| Some(rest.split_once(after)?.0)).collect()
}

/// Does what the page tells its reader, in a home that knows nothing: downloads each proof, and runs its command.
pub async fn check_again(sandbox: &Sandbox, page: &str, roots: &str) -> Result<Vec<Value>> {
    let names = between(page, "<a download=\"", "\"");
    let proofs = between(page, ";base64,", "\"");
    let commands = between(page, "<pre class=\"command\">", "</pre>");
    let stranger = Home::empty(sandbox, "stranger").with("EARNEST_CA", roots);
    let mut verdicts = Vec::new();
    for ((name, proof), command) in names.into_iter().zip(proofs).zip(commands) {
        std::fs::write(sandbox.path(name), BASE64_STANDARD.decode(proof)?)?;
        let entities = [("&#39;", "'"), ("&#34;", "\""), ("&#60;", "<"), ("&#62;", ">"), ("&#38;", "&")];
        let command = entities.iter().fold(command.to_owned(), |text, (entity, symbol)| text.replace(entity, symbol));
        let script = format!(r#"earnest() {{ printf '%s\0' "$@"; }}; {command}"#);
        let words = String::from_utf8(std::process::Command::new("bash").args(["-c", &script]).output()?.stdout)?;
        let words: Vec<_> = words.split_terminator('\0').collect();
        assert_eq!(words[..3], ["proof", "verify", name]);
        let file = sandbox.path(name).display().to_string();
        let flags = words[3..].iter().copied();
        verdicts.push(stranger.json(&Vec::from_iter(["proof", "verify", &file].into_iter().chain(flags))).await?);
    }
    Ok(verdicts)
}

#[tokio::test]
async fn a_bountys_report_tells_the_way_and_the_values_and_can_be_checked_again() -> Result<()> {
    let market = Market::on_the_sandbox(&[]).await?;
    let requester = &market.homes[0];
    let url = market.sandbox.site.redirect(301, "/shop").to_string();
    let question = ["--pick", "title=css:h1", "--pick", "price=ld:offers['price']", "--contains", "Green tea"];
    let answer = requester.json(&market.ask(&url, &question)).await?;
    let id = text(&answer["query_id"]);
    let output = market.sandbox.path("report.html").display().to_string();
    let saved = requester.json(&["proof", "report", &id[..8], "--output", &output]).await?;
    assert_eq!(json!([saved["file"], saved["warnings"]]), json!([output, []]));

    let page = std::fs::read_to_string(&output)?;
    for wanted in
        ["Green tea &#38; a cup", ">12.50<", "301 Moved Permanently", &market.page("/shop"), &market.oracle_key, &id]
    {
        assert!(page.contains(wanted), "{wanted}");
    }
    let roots = market.sandbox.ca_file().display().to_string();
    let verdicts = check_again(&market.sandbox, &page, &roots).await?;
    assert_eq!(json!([verdicts.len(), verdicts[0]["values"]]), json!([1, answer["values"]]));

    let proof = market.sandbox.path(between(&page, "<a download=\"", "\"")[0]).display().to_string();
    let of_the_file = ["proof", "report", &proof, "--output", &output, "--oracle", &market.oracle_key];
    market.homes[1].json(&[&of_the_file[..], &["--pick", "link=css:a.buy@href"]].concat()).await?;
    let verdicts = check_again(&market.sandbox, &std::fs::read_to_string(&output)?, &roots).await?;
    assert_eq!(verdicts[0]["values"], json!({ "link": "/cart?item=7&n=1" }));

    let with_a_pick = requester.try_json(&["proof", "report", &id, "--output", &output, "--pick", "a=css:p"]).await?;
    assert_eq!(with_a_pick.1["error"]["code"], "usage");

    let api = Api::start(requester, &[]).await?;
    let path = format!("/bounties/{id}/report");
    let served = api.call(Method::GET, &path).send().await?;
    assert!(served.headers()["content-disposition"].to_str()?.starts_with("attachment;"));
    assert_eq!(between(&served.text().await?, ";base64,", "\""), between(&page, ";base64,", "\""));
    assert_eq!(api.anonymous(Method::GET, &format!("/api/v1{path}")).send().await?.status(), 401);
    Ok(())
}

#[tokio::test]
async fn a_quorums_report_holds_the_proof_of_each_oracle() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let mint = sandbox.mint_url.to_string();
    let homes =
        try_join_all(["one", "two", "worker", "requester"].map(|name| Home::new(&sandbox, name, &mint))).await?;
    let [one, two, worker, requester] = &homes[..] else { unreachable!() };
    requester.json(&["wallet", "topup", "1000"]).await?;
    let listen = ["oracle", "--listen", "127.0.0.1:0"];
    let mut oracles = [one.start(&listen)?, two.start(&listen)?];
    let ready = try_join_all(oracles.iter_mut().map(Running::next)).await?;
    let keys = format!("{},{}", text(&ready[0]["pubkey"]), text(&ready[1]["pubkey"]));
    let mut working = worker.start(&["work", "--oracle", &keys])?;
    working.until("ready").await?;
    let url = sandbox.site.page("/shop");
    let ask = ["ask", url.as_str(), "--bid", "100", "--oracle", &keys, "--quorum", "2", "--pick", "title=css:h1"];
    let answer = requester.json(&[&ask[..], &["--visibility", "requester_only"]].concat()).await?;

    let output = sandbox.path("report.html").display().to_string();
    requester.json(&["proof", "report", &text(&answer["query_id"]), "--output", &output]).await?;
    let page = std::fs::read_to_string(&output)?;
    assert!(page.contains("2 witnesses") && page.contains("The rest is the first one's word alone"));
    let verdicts = check_again(&sandbox, &page, &sandbox.ca_file().display().to_string()).await?;
    assert_eq!(verdicts.len(), 2);
    assert_ne!(verdicts[0]["oracle"], verdicts[1]["oracle"]);
    assert!(verdicts.iter().all(|verdict| verdict["values"] == answer["values"]));
    Ok(())
}

#[tokio::test]
async fn a_bounty_without_an_answer_gets_no_report() -> Result<()> {
    let market = Market::on_the_sandbox(&BRIEF).await?;
    let requester = &market.homes[0];
    let (_, failed) = requester.try_json(&market.ask(&market.page("/shop"), &["--pick", "a=css:.absent"])).await?;
    let output = market.sandbox.path("report.html");
    let report = ["proof", "report", &text(&failed["query_id"]), "--output", &output.display().to_string()];
    let (exit, refusal) = requester.try_json(&report).await?;
    assert_eq!(json!([exit, refusal["error"]["code"], output.exists()]), json!([1, "not_possible", false]));
    Ok(())
}

#[tokio::test]
async fn a_sites_markup_stays_text_and_a_proof_that_fails_gets_no_report() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let session = MadeUpSession::new()?;
    let path = |name: &str| sandbox.path(name).display().to_string();
    let [roots, file, output] = ["root.pem", "blocked.tlsn", "report.html"].map(path);
    std::fs::write(&roots, &session.root_pem)?;
    let body = "<h1>&lt;img src=x&gt; it's blocked</h1></pre></title><script>alert(1)</script><img src=//shop.test/x>";
    let head = format!("HTTP/1.1 451 No\r\nX-Why: </pre><iframe>\r\nContent-Length: {}\r\n\r\n", body.len());
    let proof = session.presentation(&session.request(), (head + body).as_bytes(), &[]);
    std::fs::write(&file, &proof)?;
    let home = Home::empty(&sandbox, "none").with("EARNEST_CA", &roots);
    let notary = session.claim.notary_keys[0].to_string();
    let report = async |file: &str, flags: &[&str]| {
        home.try_json(&[&["proof", "report", file, "--output", &output], flags].concat()).await
    };

    let trusted = ["--notary-key", &notary, "--status", "451"];
    let tampered = path("tampered.tlsn");
    let mut changed = proof.clone();
    changed[proof.windows(7).position(|word| word == b"blocked").context("the proof shows the body")?] = b'c';
    std::fs::write(&tampered, changed)?;
    for (file, flags, code) in [
        (&file, &trusted[2..], "unknown_notary"),
        (&file, &trusted[..2], "bad_status"),
        (&file, &[&trusted[..], &["--pick", "a=css:h2"]].concat(), "condition_unmet"),
        (&tampered, &trusted[..], "invalid_presentation"),
        (&path("absent.cose"), &trusted[..], "file"),
    ] {
        let (exit, refusal) = report(file, flags).await?;
        assert_eq!(json!([exit, refusal["error"]["code"]]), json!([1, code]));
        assert!(!sandbox.path("report.html").exists());
    }
    let over_its_proof =
        home.try_json(&[&["proof", "report", &file, "--output", &file], &trusted[..]].concat()).await?;
    assert_eq!((text(&over_its_proof.1["error"]["code"]), std::fs::read(&file)?), ("usage".into(), proof));

    let question = ["--pick", "why=css:h1", "--contains", "it's blocked</h1></pre>", "--regex", "-?<script>"];
    assert_eq!(report(&file, &[&trusted[..], &question].concat()).await?.0, 0);
    let page = std::fs::read_to_string(&output)?;
    assert!(page.contains("451 Unavailable For Legal Reasons") && page.contains("content=\"default-src 'none';"));
    assert!(page.contains("&#60;script&#62;alert(1)"));
    for markup in ["<script", "<img", "<iframe", "it's blocked"] {
        assert!(!page.contains(markup), "{markup}");
    }
    let verdicts = check_again(&sandbox, &page, &roots).await?;
    assert_eq!(verdicts[0]["values"], json!({ "why": "<img src=x> it's blocked" }));
    Ok(())
}
