//! The flags with which a page is asked for, and what the result then says.

use anyhow::{Context, Result};
use earnest_sandbox::{MadeUpSession, Sandbox, Site};
use futures_util::future::try_join_all;
use serde_json::{Value, json};

use crate::home::*;
use crate::market::Market;
use crate::mcp::Client;
use crate::server::Api;

/// Runs the command that stderr offers for a saved proof, split as a shell would, in a home that knows nothing.
async fn run_the_hint(market: &Market, asked: &Finished) -> Result<Finished> {
    let hint = asked.stderr.lines().find_map(|line| line.strip_prefix("Anyone can check it: earnest "));
    let words = shlex::split(hint.with_context(|| asked.stderr.clone())?).unwrap();
    let stranger = Home { path: market.sandbox.path("stranger"), variables: Vec::new() };
    stranger.run(&words.iter().map(String::as_str).collect::<Vec<_>>()).await
}

#[tokio::test]
async fn a_result_has_the_way_to_the_answer_its_values_and_what_the_wallet_paid() -> Result<()> {
    let market = Market::on_the_sandbox(&[]).await?;
    let requester = &market.homes[0];
    let url = market.sandbox.site.redirect(301, "/shop").to_string();
    let picks = ["--pick", "title=css:h1", "--pick", "link=css:a.buy@href", "--pick", "cost=ld:offers.price"];
    let shown = requester.run(&market.ask(&url, &[&picks[..], &["--json"]].concat())).await?;
    let answer: Value = serde_json::from_str(&shown.stdout)?;
    // A key that came twice would be lost in parsing.
    assert_eq!(answer.to_string().len(), shown.stdout.trim().len());
    assert!(
        shown.stdout.contains(r#""values":{"title":"Green tea & a cup","link":"/cart?item=7&n=1","cost":"12.50"}"#)
    );
    assert_eq!(
        json!([answer["asked_url"], answer["redirects"], answer["url"], answer["status"], answer["code"]]),
        json!([url, [{ "url": url, "status": 301 }], market.page("/shop"), 200, null])
    );
    assert_eq!(answer["headers"]["content-type"], "text/html; charset=utf-8");
    assert_eq!(answer["worker"], market.homes[1].json(&["id"]).await?["pubkey"]);
    assert_eq!(answer["cost"], json!({ "worker": 100, "oracles": 3, "mint": 3, "total": 106 }));
    assert_eq!(requester.balance().await?[0], 1000 - 106);

    let again = requester.run(&["bounty", "wait", &text(&answer["query_id"])]).await?;
    assert_eq!(again.stdout, "title: Green tea & a cup\nlink: /cart?item=7&n=1\ncost: 12.50\n");
    assert!(again.status == 0 && again.stderr.contains(&format!("301 from {url}")), "{}", again.stderr);
    let one = requester.run(&market.ask(&market.page("/price"), &["--pick", "price=json:price"])).await?;
    assert_eq!(one.stdout, "12.5\n");
    Ok(())
}

#[tokio::test]
async fn a_failure_has_a_code_and_its_cause_and_costs_what_does_not_come_back() -> Result<()> {
    let market = Market::on_the_sandbox(&[]).await?;
    let requester = &market.homes[0];
    let url = market.page("/hops/1");
    let (exit, failed) = requester.try_json(&market.ask(&url, &["--no-redirects"])).await?;
    assert_eq!(json!([exit, failed["code"], failed["url"], failed["status"]]), json!([1, "bad_status", url, null]));
    assert!(text(&failed["reason"]).contains("302"), "{failed}");
    assert_eq!(failed["cost"], json!({ "worker": 0, "oracles": 3, "mint": 3, "total": 6 }));
    assert_eq!(json!([failed["stage"], failed["refund_at"]]), json!(["refunded", null]));
    assert_eq!(requester.balance().await?, [1000 - 6, 0, 0]);
    Ok(())
}

#[tokio::test]
async fn the_command_that_is_offered_for_a_saved_proof_works_as_printed() -> Result<()> {
    let market = Market::on_the_sandbox(&[]).await?;
    let folder = market.sandbox.path("Anne's proofs");
    let save = ["--save", folder.to_str().unwrap()];
    let ask = async |path: &str, flags: &[&str]| {
        market.homes[0].run(&market.ask(&market.page(path), &[flags, &save].concat())).await
    };

    let blocked = ask("/status/451", &["--status", "4xx", "--pick", r"why=regex:For (\w+ \w+)"]).await?;
    assert_eq!((blocked.status, blocked.stdout.as_str()), (0, "Legal Reasons\n"), "{}", blocked.stderr);
    assert!(blocked.stderr.contains(".presentation.cose") && blocked.stderr.contains(&market.oracle_key));
    let checked = run_the_hint(&market, &blocked).await?;
    assert!(checked.status == 0 && checked.stdout.contains("451 from"), "{}{}", checked.stdout, checked.stderr);
    assert!(checked.stdout.ends_with("\n\nLegal Reasons\n"), "{}", checked.stdout);

    let proof = blocked.stderr.lines().find_map(|line| line.strip_prefix("Saved ")).unwrap();
    let verify = async |flags: &[&str]| market.homes[1].try_json(&[&["proof", "verify", proof], flags].concat()).await;
    let (exit, found) = verify(&["--oracle", &market.oracle_key]).await?;
    assert_eq!(json!([exit, found["failures"], found["status"]]), json!([1, ["bad_status"], 451]));
    let another = nostr::Keys::generate().public_key().to_hex();
    assert_eq!(verify(&["--oracle", &another, "--status", "451"]).await?.1["failures"], json!(["unknown_oracle"]));

    let older = ask("/price", &["--format", "tlsnotary"]).await?;
    assert!(older.stderr.contains(".presentation.tlsn") && older.stderr.contains("--notary-key"), "{}", older.stderr);
    let checked = run_the_hint(&market, &older).await?;
    assert!(checked.status == 0 && checked.stdout.contains(Site::PRICE), "{}", checked.stdout);
    Ok(())
}

#[tokio::test]
async fn a_public_bounty_is_audited_in_either_format() -> Result<()> {
    let market = Market::on_the_sandbox(&[]).await?;
    let url = market.page("/language");
    for format in ["cose", "tlsnotary"] {
        let terms = ["--bid", "100", "--oracle", &market.oracle_key, "--visibility", "public", "--format", format];
        let question = ["ask", &url, "--header", "Accept-Language: de", "--pick", r"word=regex:\w+"];
        let answer = market.homes[0].json(&[&question[..], &terms].concat()).await?;
        assert_eq!(json!([answer["format"], answer["request_headers"]]), json!([format, ["Accept-Language: de"]]));
        let stranger = Home::empty(&market.sandbox, "stranger");
        let audit = stranger.until(&["proof", "audit", &text(&answer["query_id"])], |exit, _| exit == 0).await?;
        assert_eq!(json!([audit["url"], audit["status"], audit["values"]]), json!([url, 200, { "word": "Grüner" }]));
    }
    Ok(())
}

#[tokio::test]
async fn a_quorum_has_an_answer_from_a_page_with_a_clock_only_with_picks() -> Result<()> {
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
    let ask = ["ask", url.as_str(), "--bid", "100", "--oracle", &keys, "--quorum", "2", "--visibility", "public"];

    let (exit, whole) = requester.try_json(&ask).await?;
    assert_eq!(
        json!([exit, whole["state"], whole["code"], whole["body"]]),
        json!([1, "approved", "no_agreement", null])
    );
    let waited = requester.run(&["bounty", "wait", &text(&whole["query_id"])]).await?;
    assert!(waited.status == 1 && waited.stderr.contains("--pick"), "{}", waited.stderr);

    let picked = requester.json(&[&ask[..], &["--pick", "price=css:.price"]].concat()).await?;
    assert_eq!(json!([picked["values"], picked["status"], picked["url"]]), json!([{ "price": "12.50 €" }, 200, url]));
    assert!(picked["body"].is_null(), "only one Oracle saw each text");
    assert!(text(&picked["evidence"][0]["other_body"]).contains("Today only"));
    Ok(())
}

#[tokio::test]
async fn what_cannot_work_is_refused_before_a_wallet_is_needed() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let home = Home::empty(&sandbox, "none");
    let secrets = sandbox.path("secrets.txt");
    std::fs::write(&secrets, "Cookie: session=hunter2\n")?;
    let secrets = secrets.to_str().unwrap();
    let [oracle, other] = [(); 2].map(|()| nostr::Keys::generate().public_key().to_hex());
    let notary = MadeUpSession::new()?.claim.notary_keys[0].to_string();
    let url = sandbox.site.page("/price");
    let cases: [(&[&str], &str); 17] = [
        (&["--expect", "price==12.5"], "`price=12.5`"),
        (&["--expect", "price>10"], "--pick"),
        (&["--header", "Authorization: Bearer hunter2"], "--notary-headers"),
        (&["--header", "Host: hunter2"], "cannot be set"),
        (&["--header", "hunter2"], "`Name: value`"),
        (&["--status", "4**"], "`200,404`"),
        (&["--pick", "h1"], "NAME=css:"),
        (&["--pick", "a=css:h1", "--pick", "a=css:h2"], "two picks"),
        (&["--format", "pdf"], "`cose` or `tlsnotary`"),
        (&["--format", "cose", "--notary-key", &notary], "`tlsnotary`"),
        (&["--notary-headers", "Cookie: hunter2"], "takes a file"),
        (&["--notary-headers", secrets, "--oracle", &other], "one Oracle"),
        (&["--notary-headers", secrets, "--visibility", "public"], "requester_only"),
        (&["--notary-headers", secrets, "--post", "a=1"], "GET"),
        (&["--notary-headers", secrets, "--format", "tlsnotary"], "tlsnotary"),
        (&["--notary-headers", secrets, "--notary-key", &notary], "outside notary"),
        (&["--deadline", "48h"], "24 hours"),
    ];
    for (flags, advice) in cases {
        for mode in [&[][..], &["--dry-run"]] {
            let mut ask = [&["ask", url.as_str(), "--bid", "100", "--oracle", &oracle], flags, mode].concat();
            if !flags.contains(&"--visibility") {
                ask.extend(["--visibility", "requester_only"]);
            }
            let refused = home.run(&ask).await?;
            assert!(refused.status == 2 && refused.stderr.contains(advice), "{ask:?}: {}", refused.stderr);
            assert!(!refused.stderr.contains("hunter2"), "{}", refused.stderr);
        }
    }
    assert!(sandbox.site.connections() == 0 && !home.path.exists());
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn the_api_takes_secret_headers_and_neither_echoes_nor_stores_them() -> Result<()> {
    let market = Market::on_the_sandbox(&[]).await?;
    let worker = Home::new(&market.sandbox, "with logins", &market.sandbox.mint_url.to_string()).await?;
    let mut working = worker.start(&["work", "--oracle", &market.oracle_key, "--allow-logins"])?;
    let workers_key = working.until("ready").await?["pubkey"].take();
    let api = Api::start(&market.homes[0], &["--no-probe", "--oracle", &market.oracle_key]).await?;
    let header = format!("Authorization: {}", Site::AUTHORIZATION);
    let order = |headers: Value| json!({ "url": market.page("/account/7"), "bid": 100, "visibility": "requester_only", "notary_headers": headers });

    for misshapen in [json!(header), json!({ "Authorization": Site::AUTHORIZATION }), json!([Site::AUTHORIZATION])] {
        let (_, refused) = api.spend("/bounties", "misshapen", &order(misshapen)).await?;
        assert!(refused["error"]["code"] == "usage" && !refused.to_string().contains(Site::AUTHORIZATION), "{refused}");
    }
    let id = text(&api.spend("/bounties", "login", &order(json!([header]))).await?.1["query_id"]);
    let answer = api.get(&format!("/bounties/{id}?wait=60")).await?;
    assert_eq!(json!([answer["body"], answer["login"], answer["worker"]]), json!([Site::ACCOUNT, true, workers_key]));
    assert!(!answer.to_string().contains(Site::AUTHORIZATION));
    for file in std::fs::read_dir(&market.homes[0].path)? {
        let stored = std::fs::read(file?.path()).unwrap_or_default();
        assert!(!String::from_utf8_lossy(&stored).contains(Site::AUTHORIZATION));
    }

    let mut model = Client::connect(&market.homes[0], &["--oracle", &market.oracle_key, "--no-probe"]).await?;
    let refused = model.call("ask", order(json!([header]))).await?;
    assert!(text(&refused["error"]["message"]).starts_with("only the user"), "{refused}");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_model_gets_a_sites_text_only_as_untrusted_and_no_private_terms() -> Result<()> {
    let market = Market::on_the_sandbox(&[]).await?;
    let mut model = Client::connect(&market.homes[0], &["--oracle", &market.oracle_key, "--no-probe"]).await?;
    let url = market.sandbox.site.redirect(302, "/shop");
    for dry_run in [true, false] {
        let order = json!({ "url": url, "bid": 100, "visibility": "public", "pick": ["h=css:h1"], "dry_run": dry_run });
        let mut reply = model.call("ask", order).await?;
        assert_eq!(reply["untrusted"].take()["data"]["values"]["h"], Site::HEADLINE);
        assert_eq!(json!([reply["status"], reply["cost"]["total"]]), json!([200, 106]));
        assert_eq!(reply["budget_left"], if dry_run { 500 } else { 394 });
        assert!(["tea", "shop", "html"].iter().all(|word| !reply.to_string().contains(word)), "{reply}");
    }

    let hidden_path = market.sandbox.site.redirect(302, "/price?hush").to_string();
    for (flags, state) in [(["--header", "X-Mood: hush"], "approved"), (["--contains", "hush"], "rejected")] {
        let ask = market.ask(&hidden_path, &["--private", flags[0], flags[1]]);
        let (_, own) = market.homes[0].try_json(&ask).await?;
        assert!(own.to_string().contains("hush"));
        let told = model.call("bounty_status", json!({ "query_id": own["query_id"] })).await?;
        assert!(told["state"] == state && !told.to_string().contains("hush"), "{told}");
    }
    Ok(())
}
