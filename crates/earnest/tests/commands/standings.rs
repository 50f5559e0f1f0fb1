//! What the list of bounties and a bounty say of where each role stands.

use std::time::Duration;

use anyhow::Result;
use earnest_sandbox::{RelayFault, until_true};
use nostr::Timestamp;
use reqwest::Method;
use serde_json::{Value, json};

use crate::home::*;
use crate::judged_tasks::*;
use crate::market::BRIEF;
use crate::mcp::Client;
use crate::surveying::Surveying;

/// The seconds for the work. Tests wait them out, and a busy machine has to finish within them.
const DEADLINE: u64 = 25;

fn ids(list: &Value) -> Vec<String> {
    list.as_array().unwrap().iter().map(|bounty| text(&bounty["query_id"])).collect()
}

fn is_erased(bounty: &Value) -> bool {
    bounty["timeline"].as_array().unwrap().last().unwrap()["stage"] == "closed"
}

fn stage(bounty: &Value) -> &Value {
    &bounty["roles"][0]["stage"]
}

#[tokio::test(flavor = "multi_thread")]
async fn an_approval_is_not_yet_sent_until_the_oracle_runs_and_then_the_quote_is_what_was_paid() -> Result<()> {
    let mut world = JudgedTasks::start(&[]).await?;
    let id = world.post(json!({ "task": "Count the swans" })).await?;
    world.hire(&id).await?;
    let to_hand_in = world.homes[1].json(&["bounty", "list", "--limit", "0"]).await?;
    assert_eq!(ids(&to_hand_in["bounties"]), [id.as_str()], "what waits is listed whatever the limit");
    let mut submitting = world.deliver(&id).await?;
    assert_eq!(ids(&world.judge.get("/bounties?limit=0").await?["bounties"]), [id.as_str()]);

    world.oracle.signal("TERM").await?;
    assert_eq!(world.decide(&id, true).await?["oracle_is_running"], false);
    let unsent = &world.judge.get("/bounties/overview").await?["waiting"][0];
    assert!(
        unsent["holdup"] == "not_sent" && text(&unsent["status"]).starts_with("approved, not yet sent"),
        "{unsent}"
    );

    world.restart_oracle().await?;
    assert_eq!(submitting.until("paid").await?["amount"], 150);
    let judged = shown(&world.judge, &id, |bounty| bounty["roles"][0]["holdup"].is_null()).await?;
    assert_eq!(json!([judged["evidence"][0]["notes"], judged["roles"][0]["paid"]]), json!(["Four", 150]));
    assert_eq!(world.judge.get("/bounties/overview").await?["waiting"], json!([]));

    shown(&world.requester, &id, |bounty| bounty["state"] == "approved").await?;
    let listed = &world.requester.get("/bounties/overview").await?["bounties"][0];
    assert_eq!(json!([listed["bid"], listed["paid"], listed["cost"]["worker"]]), json!([200, 150, 150]));
    assert_eq!(listed["cost"]["total"], 2000 - world.homes[0].balance().await?[0]);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn an_approval_that_is_not_sent_before_the_escrow_expires_says_so_even_once_it_is_sent() -> Result<()> {
    let mut world = JudgedTasks::start(&BRIEF).await?;
    let id = world.post(json!({ "task": "Count the swans", "deadline": DEADLINE })).await?;
    world.hire(&id).await?;
    let _submitting = world.deliver(&id).await?;
    let referred = world.judge.get(&format!("/bounties/{id}")).await?;
    assert!(referred["decide_by"].is_u64() && referred["roles"][0]["due_at"] == referred["decide_by"], "{referred}");
    world.oracle.signal("TERM").await?;
    world.decide(&id, true).await?;

    shown(&world.requester, &id, |bounty| bounty["stage"] == "refunded").await?;
    let standing = async |world: &JudgedTasks| {
        let overview = world.judge.get("/bounties/overview").await?;
        let listed = &overview["bounties"][0];
        anyhow::Ok(json!([overview["waiting"], listed["holdup"], listed["due_at"]]))
    };
    assert_eq!(standing(&world).await?, json!([[], "not_sent_in_time", null]));
    world.restart_oracle().await?;
    let store = rusqlite::Connection::open(world.homes[2].path.join("bounties.db"))?;
    let sent = r#"SELECT 1 FROM queries WHERE state LIKE '%"confirmed":true%'"#;
    until_true(|| store.query_row(sent, [], |_| Ok(())).is_ok()).await?;
    assert_eq!(standing(&world).await?, json!([[], "not_sent_in_time", null]));
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_requester_that_was_away_until_the_escrow_expired_sees_the_delivery_at_its_true_time() -> Result<()> {
    let mut world = JudgedTasks::start(&BRIEF).await?;
    let id = world.post(json!({ "task": "Count the swans", "deadline": DEADLINE })).await?;
    world.hire(&id).await?;
    let refund_at = world.requester.get(&format!("/bounties/{id}")).await?["refund_at"].as_u64().unwrap();
    world.requester.process.signal("TERM").await?;
    let began = Timestamp::now().as_secs();
    let mut submitting = world.deliver(&id).await?;
    world.decide(&id, true).await?;
    submitting.until("paid").await?;
    let ended = Timestamp::now().as_secs();

    tokio::time::sleep(Duration::from_secs((refund_at + 1).saturating_sub(ended))).await;
    let bounty = shown(&serve(&world.homes[0]).await?, &id, |bounty| bounty["notes"] == "Four").await?;
    let timeline = bounty["timeline"].as_array().unwrap();
    assert!(timeline.iter().all(|entry| entry["stage"] != "expired"), "{timeline:?}");
    for stage in ["delivered", "fetching_evidence"] {
        let at = timeline.iter().find(|entry| entry["stage"] == stage).and_then(|entry| entry["at"].as_u64());
        assert!(at.is_some_and(|at| (began..=ended).contains(&at)), "{stage} in {began}..{ended}: {timeline:?}");
    }
    assert!(timeline.is_sorted_by_key(|entry| entry["at"].as_u64()), "{timeline:?}");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rejection_stays_one_for_its_judge_and_its_refund_names_the_fees() -> Result<()> {
    let world = JudgedTasks::start(&BRIEF).await?;
    let id = world.post(json!({ "task": "Count the swans", "deadline": DEADLINE })).await?;
    world.hire(&id).await?;
    let _submitting = world.deliver(&id).await?;
    world.decide(&id, false).await?;

    let judged = world.judge.get(&format!("/bounties/{id}")).await?;
    assert_eq!(json!([judged["evidence"][0]["notes"], judged["proven"]]), json!(["Four", false]));
    let file = world.judge.anonymous(Method::GET, &text(&judged["evidence"][0]["files"][0]["href"]));
    assert_eq!(file.bearer_auth(&world.judge.token).send().await?.text().await?, "||||");

    let refunded = shown(&world.requester, &id, |bounty| bounty["stage"] == "refunded").await?;
    let Value::Object(cost) = &refunded["cost"] else { panic!("{refunded}") };
    let fees =
        format!("Oracle fees took {} sats and mint fees {}, and 150 sats came back", cost["oracles"], cost["mint"]);
    let last_entry = refunded["timeline"].as_array().unwrap().last().unwrap();
    for sentence in [&refunded["reason"], &refunded["roles"][0]["status"], &last_entry["text"]] {
        assert!(text(sentence).ends_with(&fees), "{sentence}");
    }

    let erased = shown(&world.judge, &id, is_erased).await?;
    assert_eq!(json!([stage(&erased), erased["evidence"]]), json!(["rejected", []]));
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_verdict_that_is_too_late_is_not_asked_for_and_a_late_refund_names_its_mint() -> Result<()> {
    let mut world = JudgedTasks::start(&BRIEF).await?;
    let id = world.post(json!({ "task": "Count the swans", "deadline": DEADLINE })).await?;
    world.hire(&id).await?;
    let _submitting = world.deliver(&id).await?;
    world.oracle.signal("TERM").await?;
    world.sandbox.mint_proxy.set_down(true).await?;

    let late = shown(&world.requester, &id, |bounty| bounty["roles"][0]["holdup"] == "refund_due").await?;
    assert!(text(&late["roles"][0]["status"]).ends_with(&world.sandbox.mint_url.to_string()), "{late}");
    let overview = world.judge.get("/bounties/overview").await?;
    assert_eq!(json!([overview["waiting"], overview["bounties"][0]["stage"]]), json!([[], "expired"]));

    world.restart_oracle().await?;
    assert_eq!(stage(&shown(&world.judge, &id, is_erased).await?), "expired");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_withdrawal_that_the_oracle_has_yet_to_answer_says_so() -> Result<()> {
    let mut world = JudgedTasks::start(&[]).await?;
    let id = world.post(json!({ "task": "Count the swans" })).await?;
    shown(&world.requester, &id, |bounty| stage(bounty) == "committed").await?;
    world.oracle.signal("TERM").await?;
    let _quoting = world.homes[1].start(&["quote", &id, "--oracle", &world.oracle_key])?;
    shown(&world.requester, &id, |bounty| stage(bounty) == "selected").await?;

    let (_, withdrawn) = world.requester.spend(&format!("/bounties/{id}/cancel"), "", &json!({})).await?;
    assert_eq!(withdrawn["roles"][0]["holdup"], "not_returned", "{withdrawn}");
    world.restart_oracle().await?;
    shown(&world.requester, &id, |bounty| bounty["roles"][0]["holdup"].is_null()).await.map(drop)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_private_page_shows_its_address_to_its_owner_and_to_no_model() -> Result<()> {
    let world = JudgedTasks::start(&[]).await?;
    let url = world.sandbox.site.page("/price?order=7");
    let mut model = Client::connect(&world.homes[0], &["--no-probe", "--oracle", &world.oracle_key]).await?;
    let fields = json!({ "url": url, "bid": 100, "private": true, "deadline": 600, "wait_seconds": 0 });
    let asked = model.call("ask", fields).await?;
    let id = text(&asked["query_id"]);
    let judges = shown(&world.judge, &id, |_| true).await?;
    let cancelled = model.call("cancel_bounty", json!({ "query_id": id })).await?;
    assert_eq!(cancelled["stage"], "cancelled", "{cancelled}");
    for others in [asked, judges, cancelled] {
        assert!(!others.to_string().contains("order=7"), "{others}");
    }

    let bounty = world.requester.get(&format!("/bounties/{id}")).await?;
    assert_eq!(json!([bounty["private_url"], bounty["roles"][0]["private_url"]]), json!([url, url]));
    assert!(world.homes[0].run(&["bounty", "show", &id]).await?.stderr.contains(&format!("{url} (private")));
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_request_that_no_relay_takes_says_so_and_the_stream_tells_when_one_has() -> Result<()> {
    let world = JudgedTasks::start(&[]).await?;
    world.sandbox.relays.iter().for_each(|relay| relay.set_rule(|_| RelayFault::Refuse));
    // No Oracle answers, so the request's leaving is the only change.
    let id =
        world.post(json!({ "task": "Count the swans", "oracles": [nostr::Keys::generate().public_key()] })).await?;
    tokio::time::sleep(Duration::from_secs(1)).await;
    let unsent = world.requester.get(&format!("/bounties/{id}")).await?;
    assert_eq!(
        json!([unsent["roles"][0]["holdup"], unsent["roles"][0]["due_at"]]),
        json!(["not_sent", unsent["expires_at"]])
    );

    let mut stream = world.requester.call(Method::GET, "/events").send().await?;
    world.sandbox.relays[0].set_rule(|_| RelayFault::None);
    let mut heard = String::new();
    while !world.requester.get(&format!("/bounties/{id}")).await?["roles"][0]["holdup"].is_null()
        || !heard.contains("event: bounties")
    {
        heard += std::str::from_utf8(&eventually(stream.chunk()).await??.unwrap())?;
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn the_overview_has_each_bounty_on_one_page_and_leaves_those_of_surveys_out() -> Result<()> {
    let world = Surveying::start(1000).await?;
    let api = serve(&world.home).await?;
    let (_, survey) = api.spend("/surveys", "survey", &json!({ "urls": world.prices(2), "bid": 2 })).await?;
    api.get(&format!("/surveys/{}?wait=60", text(&survey["survey_id"]))).await?;
    let batch = &api.get("/bounties/overview?surveys=true").await?["bounties"][0];
    assert_eq!(api.get(&format!("/bounties/{}", text(&batch["query_id"]))).await?["survey"], survey["survey_id"]);

    let task = json!({ "task": "Count the swans", "bid": 10, "oracles": [nostr::Keys::generate().public_key()] });
    let mut posted = Vec::new();
    for number in 0..52 {
        posted.insert(0, text(&api.spend("/bounties", &number.to_string(), &task).await?.1["query_id"]));
    }
    let first = api.get("/bounties/overview").await?;
    let second = api.get(&format!("/bounties/overview?before={}", first["next_before"])).await?;
    assert_eq!([ids(&first["bounties"]), ids(&second["bounties"])], [&posted[..50], &posted[50..]]);
    assert_eq!(json!([second["next_before"], second["has_surveys"]]), json!([null, true]));
    Ok(())
}
