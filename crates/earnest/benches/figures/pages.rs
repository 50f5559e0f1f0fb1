//! How soon Chromium draws each page of the web app, on a home with a long past.

use std::path::Path;

use anyhow::{Result, ensure};
use earnest_sandbox::Sandbox;
use serde_json::{Value, json};

use crate::home::{Home, text};
use crate::node_script::run_script_with;
use crate::server::Api;
use crate::{long_history, long_survey};

const BOUNTIES: usize = 10_000;
const OPERATIONS: usize = 100_000;
const SURVEY_ROWS: u64 = 100_000;
const TARGET_MS: f64 = 200.0;

pub async fn run() -> Result<()> {
    if std::env::var_os("EARNEST_TOOLS").is_none() {
        println!("the pages are not timed: that needs Chromium, and EARNEST_TOOLS as for the second tier");
        return Ok(());
    }
    let sandbox = Sandbox::start().await?;
    let _listings = sandbox.list_mints(&sandbox.mint_url).await?;
    let mut cast = sandbox.cast(&sandbox.mint_url).await?;
    sandbox.add_worker_in_japan(&mut cast, &sandbox.mint_url).await?;
    long_history::fill(&sandbox, "old", OPERATIONS).await?;
    let home = Home::empty(&sandbox, "old").with("EARNEST_MARGIN", "10s").with("EARNEST_SKEW", "5s");
    home.json(&["oracles", "trust", &cast.oracle_key.to_hex()]).await?;

    let mut api = Api::start(&home, &[]).await?;
    let page = |item: &str| sandbox.site.page(&format!("/shop/{item}"));
    let pick = ["price=css:.price"];
    let bounty =
        ended(&api, "/bounties", "query_id", json!({ "url": page("sencha"), "bid": 100, "pick": pick })).await?;
    let fields = json!({ "urls": [page("sencha"), page("matcha")], "bid": 5, "pick": pick, "from": ["DE", "JP"] });
    let survey = ended(&api, "/surveys", "survey_id", fields).await?;
    api.process.process.kill().await?;
    copy_bounty(&home.path, &bounty)?;
    long_survey::lengthen(&home.path, &survey, SURVEY_ROWS)?;

    let api = Api::start(&home, &[]).await?;
    let listed = api.get("/bounties?limit=20").await?;
    ensure!(listed["bounties"].as_array().map(Vec::len) == Some(20), "the copies cannot be read: {listed}");
    let mint: String = url::form_urlencoded::byte_serialize(sandbox.mint_url.to_string().as_bytes()).collect();
    // The script adds the page of each tab.
    let pages = json!({
        "A bounty": format!("#/bounties/{bounty}"),
        "Post a bounty": "#/bounties/new",
        "Oracles": "#/oracles",
        "Earnings": "#/earnings",
        "Workers online": "#/workers",
        "A survey": format!("#/surveys/{survey}"),
        "A survey's last rows": format!("#/surveys/{survey}?offset={}", SURVEY_ROWS - 50),
        "A survey's one difference": format!("#/surveys/{survey}?only=differs"),
        "New survey": "#/surveys/new",
        "A mint": format!("#/mints/{mint}"),
    });
    println!("with {BOUNTIES} bounties, {OPERATIONS} operations and a survey of {SURVEY_ROWS} pages from two places:");
    let given = json!({ "link": format!("{}/#token={}", api.url, api.token), "pages": pages });
    run_script_with("browser/timing.cjs", given, async |name, times| {
        let [after_data, in_all] = ["afterData", "inAll"].map(|time| times[time].as_f64().unwrap());
        println!(
            "  {name}: drawn {after_data:.0} ms after its data (target {TARGET_MS}), {in_all:.0} ms after navigation"
        );
        Ok(Value::Null)
    })
    .await
}

/// Posts a bounty or a survey, and gives its id once it has succeeded.
async fn ended(api: &Api, path: &str, id_field: &str, fields: Value) -> Result<String> {
    let (status, posted) = api.spend(path, path, &fields).await?;
    ensure!(status == 200, "{posted}");
    let id = text(&posted[id_field]);
    let ended = api.get(&format!("{path}/{id}?wait=60")).await?;
    ensure!(ended["state"] == "approved" || ended["state"] == "finished", "{ended}");
    Ok(id)
}

/// Copies a real bounty, with its timeline, under other ids.
fn copy_bounty(home: &Path, id: &str) -> Result<()> {
    let database = rusqlite::Connection::open(home.join("bounties.db"))?;
    database.execute_batch(&format!(
        "BEGIN;
        CREATE TEMP TABLE ids AS
            WITH RECURSIVE numbers (n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM numbers WHERE n < {BOUNTIES})
            SELECT lower(hex(randomblob(32))) AS copy FROM numbers;
        CREATE TEMP TABLE copies AS SELECT queries.* FROM queries CROSS JOIN ids WHERE id = '{id}';
        UPDATE copies SET id = copy, state = replace(state, '{id}', copy) FROM ids WHERE ids.rowid = copies.rowid;
        INSERT INTO queries SELECT * FROM copies;
        INSERT INTO timeline (role, query, at, stage, text, status)
            SELECT role, copy, at, stage, text, status FROM ids CROSS JOIN timeline WHERE query = '{id}';
        COMMIT;"
    ))?;
    Ok(())
}
