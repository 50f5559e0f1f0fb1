//! Surveys through the API and MCP, and under `serve`.

use anyhow::Result;
use earnest_sandbox::{Fault, Site};
use reqwest::Method;
use serde_json::json;

use crate::home::*;
use crate::mcp::Client;
use crate::server::{Api, answer};
use crate::surveying::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_survey_through_the_api_outlives_its_server_and_is_made_once() -> Result<()> {
    let world = Surveying::start(1000).await?;
    let pages = [world.prices(4), vec![world.page("/status/500")]].concat();
    let fields = json!({ "urls": pages, "bid": 2, "pick": ["price=json:price"] });
    let mut api = Api::start(&world.home, &["--no-probe"]).await?;
    assert_eq!(answer(api.call(Method::POST, "/surveys").json(&fields)).await?.0, 400, "it has no key");
    assert_eq!(answer(api.anonymous(Method::GET, "/api/v1/surveys")).await?.0, 401);
    for wrong in [
        json!({ "bid": 2 }),
        json!({ "urls": pages, "bid": 2, "every": 60 }),
        json!({ "urls": pages, "bid": 2, "evry": 60 }),
    ] {
        assert_eq!(api.spend("/surveys", "wrong", &wrong).await?.1["error"]["code"], "usage", "{wrong}");
    }

    world.sandbox.mint_proxy.fail_once("/swap", Fault::StallReply);
    let (_, posted) = api.spend("/surveys", "once", &fields).await?;
    assert_eq!(posted["state"], "running", "{posted}");
    eventually(world.sandbox.mint_proxy.stalled()).await?;
    api.process.process.kill().await?;

    let api = Api::start(&world.home, &["--no-probe"]).await?;
    let path = format!("/surveys/{}", text(&posted["survey_id"]));
    let ended = api.get(&format!("{path}?wait=30")).await?;
    assert_eq!(json!([ended["state"], ended["totals"]["proven"], ended["cost"]["worker"]]), json!(["finished", 4, 8]));
    assert_eq!(api.spend("/surveys", "once", &fields).await?.1, ended);
    assert_eq!(api.spend("/surveys", "once", &json!({ "urls": pages, "bid": 3 })).await?.0, 422);
    assert_eq!(world.audit().await?, ended);

    let some = api.get(&format!("{path}/rows?offset=1&limit=2")).await?;
    assert_eq!(
        json!([some["rows"][1]["url"], some["rows"][1]["values"], some["next_offset"]]),
        json!([pages[2], { "price": "12.5" }, 3])
    );
    let table = rows_of(&api.call(Method::GET, &format!("{path}/table")).send().await?.text().await?)?;
    assert_eq!(cells(&table, &["price", "code"]), ["12.5", "12.5", "12.5", "12.5", "bad_status"]);
    let proof = api.anonymous(Method::GET, &table[2]["proof"]).bearer_auth(&api.token).send().await?;
    std::fs::write(world.file("row.cose"), proof.bytes().await?)?;
    assert_eq!(world.verify(world.file("row.cose").as_ref(), &pages[2]).await?["body"], Site::PRICE);
    for row in [0, 5, 6] {
        assert_eq!(answer(api.call(Method::GET, &format!("{path}/rounds/1/rows/{row}/proof"))).await?.0, 404);
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn serve_runs_a_schedule_that_a_command_has_left_to_it() -> Result<()> {
    let world = Surveying::start(1000).await?;
    let (list, table) = (world.list(&world.prices(3))?, world.file("prices.csv"));
    let flags = ["--bid", "2", "--every", "1s", "--budget", "900", "--csv", &table, "--background"];
    let stored = world.home.json(&[&["survey", &list], &flags[..]].concat()).await?;
    assert_eq!(stored["state"], "paused");

    let api = Api::start(&world.home, &["--no-probe"]).await?;
    let id = text(&stored["survey_id"]);
    world.home.until(&["survey", "show", &id], |_, survey| survey["rounds"].as_u64() >= Some(3)).await?;
    let (_, stopped) = api.spend(&format!("/surveys/{id}/stop"), "none", &json!({})).await?;
    assert_eq!(stopped["state"], "stopped");
    let rows = cells(&rows_in(&table)?, &["round", "state"]);
    assert_eq!(rows[..6], [["1 proven"; 3], ["2 proven"; 3]].concat());
    assert_eq!(rows.len(), stopped["totals"]["rows"]);
    assert_eq!(world.audit().await?, stopped);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_survey_that_has_used_up_its_budget_goes_on_under_a_higher_one() -> Result<()> {
    let world = Surveying::start(1000).await?;
    let api = Api::start(&world.home, &["--no-probe"]).await?;
    let set_budget = async |id: &str, budget: u64| {
        answer(api.call(Method::POST, &format!("/surveys/{id}/budget")).json(&json!({ "budget": budget }))).await
    };
    let fields = json!({ "urls": world.prices(40), "bid": 2, "budget": 50 });
    let id = text(&api.spend("/surveys", "once", &fields).await?.1["survey_id"]);
    let paused = api.get(&format!("/surveys/{id}?wait=60")).await?;
    assert!(text(&paused["reason"]).contains("budget") && paused["totals"]["pending"] != 0, "{paused}");

    assert_eq!(set_budget(&id, 0).await?.1["error"]["field"], "budget");
    assert_eq!(set_budget("0707070707070707", 200).await?.0, 404);
    assert_eq!(set_budget(&id, 200).await?.1["budget"], 200);
    let ended = api.get(&format!("/surveys/{id}?wait=60")).await?;
    assert_eq!(json!([ended["state"], ended["totals"]["proven"]]), json!(["finished", 40]));
    assert_eq!(world.audit().await?["cost"], ended["cost"]);
    assert_eq!(set_budget(&id, 300).await?.1["error"]["code"], "not_possible");

    // The command would give its own budget again.
    let list = world.list(&world.prices(40))?;
    world.home.run(&["survey", &list, "--bid", "2", "--budget", "50"]).await?;
    let of_a_command = api.get("/surveys").await?["surveys"].as_array().unwrap().clone();
    let of_a_command = of_a_command.iter().find(|survey| survey["background"] == false).unwrap();
    assert_eq!(of_a_command["state"], "paused");
    assert_eq!(set_budget(&text(&of_a_command["survey_id"]), 300).await?.1["error"]["code"], "not_possible");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_model_surveys_within_its_budget_and_reads_the_rows_in_parts() -> Result<()> {
    let world = Surveying::start(2000).await?;
    let mut model = Client::connect(&world.home, &["--no-probe"]).await?;
    let pages = world.prices(60);
    let stranger = nostr::Keys::generate().public_key();
    for (fields, code) in [
        (json!({ "urls": pages, "bid": 9 }), "over_budget"),
        (json!({ "urls": pages, "bid": 2, "oracles": [stranger] }), "oracle_not_allowed"),
        (json!({ "urls": pages, "bid": 2, "every": 60, "budget": 1000 }), "usage"),
        (json!({ "urls": pages, "bid": 2, "notary_headers": ["Cookie: a"] }), "usage"),
    ] {
        assert_eq!(model.call("survey", fields).await?["error"]["code"], code);
    }

    let fields = json!({ "urls": pages, "bid": 2, "pick": ["item=json:item"], "idempotency_key": "once" });
    let mut ended = model.call("survey", fields.clone()).await?;
    assert_eq!(model.call("survey", fields).await?, ended);
    let cost = world.audit().await?["cost"]["total"].as_u64().unwrap();
    assert_eq!(
        json!([ended["state"], ended["budget_left"], ended["next_offset"]]),
        json!(["finished", 500 - cost, 50])
    );
    assert_eq!(ended["untrusted"].take()["data"]["rows"][49]["values"]["item"], "green tea");
    assert!(!ended.to_string().contains("green tea"));
    let rest = model.call("survey_status", json!({ "survey_id": ended["survey_id"], "offset": 50 })).await?;
    assert_eq!(json!([rest["untrusted"]["data"]["rows"][9]["url"], rest["next_offset"]]), json!([pages[59], null]));

    let own = world.home.json(&["survey", &world.list(&pages)?, "--bid", "2", "--background"]).await?;
    for tool in ["survey_status", "stop_survey"] {
        assert_eq!(
            model.call(tool, json!({ "survey_id": own["survey_id"] })).await?["error"]["code"],
            "no_such_survey"
        );
    }
    Ok(())
}
