//! A person's quotes, files and earnings, through the command, the API and the pages.

use std::path::Path;

use anyhow::Result;
use earnest_sandbox::Sandbox;
use earnest_sandbox::cast::Cast;
use reqwest::Method;
use serde_json::{Value, json};

use crate::home::{Home, Running, text};
use crate::node_script::run_script_with;
use crate::server::Api;

/// Long enough that no quote is chosen during a test.
const NO_HURRY: [&str; 2] = ["--wait", "600"];

struct Town {
    sandbox: Sandbox,
    cast: Cast,
    requester: Home,
    person: Home,
    judge: Home,
}

impl Town {
    async fn start() -> Result<Self> {
        let sandbox = Sandbox::start().await?;
        let cast = sandbox.cast(&sandbox.mint_url).await?;
        let home = |name| Home::empty(&sandbox, name).with("EARNEST_MARGIN", "10s");
        sandbox.wallet("asker", 1000).await?;
        sandbox.wallet("person", 200).await?;
        let town = Self { requester: home("asker"), person: home("person"), judge: home("oracle"), cast, sandbox };
        for home in [&town.requester, &town.person] {
            home.json(&["oracles", "trust", &town.cast.oracle_key.to_hex()]).await?;
        }
        Ok(town)
    }

    /// Gives the `ask`, and the job's id once it is listed.
    async fn post(&self, by: &Home, kind: &str, description: &str, more: &[&str]) -> Result<(Running, String)> {
        let asking = by.start(&[&["ask", kind, description, "--bid", "100"], more].concat())?;
        let find =
            |open: &Value| open["jobs"].as_array()?.iter().find(|job| job["description"] == description).cloned();
        let open = self.person.until(&["jobs"], |_, open| find(open).is_some()).await?;
        Ok((asking, text(&find(&open).unwrap()["query_id"])))
    }

    async fn approve(&self, id: &str) -> Result<()> {
        self.judge.until(&["judge", id, "--approve"], |status, _| status == 0).await.map(drop)
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_quote_keeps_its_price_and_ends_when_its_requester_withdraws() -> Result<()> {
    let town = Town::start().await?;
    let (_asking, id) = town.post(&town.requester, "--task", "Wave", &NO_HURRY).await?;
    let own = town.requester.json(&["jobs"]).await?;
    assert_eq!(own["jobs"][0]["own_part"]["role"], "requester");
    let refused = town.requester.try_json(&["quote", &id]).await?.1;
    assert!(text(&refused["error"]["message"]).contains("your own job"), "{refused}");

    let api = Api::start(&town.person, &["--no-probe"]).await?;
    let quote = async |price: u64| api.spend(&format!("/jobs/{id}/quote"), "none", &json!({ "price": price })).await;
    for price in [0, 101] {
        assert_eq!(quote(price).await?.1["error"]["field"], "price");
    }
    for _ in 0..2 {
        assert_eq!(quote(80).await?.1["event"], "quoted");
    }
    let (status, lower) = quote(60).await?;
    assert_eq!(json!([status, lower["error"]["field"]]), json!([409, "price"]));
    assert!(text(&lower["error"]["message"]).contains("already quoted 80 sats"), "{lower}");
    let listed = api.get("/jobs").await?["jobs"][0].take();
    assert_eq!(json!([listed["own_part"]["stage"], listed["time_allowed"]]), json!(["quoted", 3600]));

    town.requester.json(&["bounty", "cancel", &id]).await?;
    assert_eq!(api.get(&format!("/bounties/{id}?wait=60")).await?["roles"][0]["stage"], "cancelled");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_person_who_was_away_hears_of_the_withdrawal() -> Result<()> {
    let town = Town::start().await?;
    let (_asking, id) = town.post(&town.requester, "--task", "Wave", &NO_HURRY).await?;
    town.person.json(&["quote", &id, "--no-wait"]).await?;
    town.requester.json(&["bounty", "cancel", &id]).await?;
    let (status, ended) = town.person.try_json(&["quote", &id]).await?;
    assert_eq!(json!([status, ended["event"]]), json!([1, "cancelled"]));
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_withdrawn_quote_that_is_chosen_frees_the_requester_at_once() -> Result<()> {
    let town = Town::start().await?;
    let (mut asking, id) = town.post(&town.requester, "--task", "Wave", &[]).await?;
    asking.signal("KILL").await?;
    town.person.json(&["quote", &id, "--no-wait"]).await?;
    assert_eq!(town.person.json(&["bounty", "cancel", &id]).await?["roles"][0]["stage"], "withdrawn");

    let _serving = Api::start(&town.person, &["--no-probe"]).await?;
    let ended = town.requester.try_json(&["bounty", "wait", &id]).await?.1;
    assert_eq!(json!([ended["code"], ended["stage"]]), json!(["gave_up", "refunded"]));
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_tasks_files_keep_their_names_for_all_three_and_its_pay_is_in_the_log() -> Result<()> {
    let town = Town::start().await?;
    let (mut asking, id) = town.post(&town.requester, "--task", "=Count the swans", &[]).await?;
    town.person.json(&["quote", &id, "--price", "80"]).await?;
    let given = ["a/Report.docx", "b/report.docx", "a/.run.sh", "a/Größe 1.txt"];
    let paths = given.map(|name| town.sandbox.path(name).display().to_string());
    for (path, content) in paths.iter().zip(given) {
        std::fs::create_dir_all(Path::new(path).parent().unwrap())?;
        std::fs::write(path, content)?;
    }
    let arguments = [&["submit", &id, "--note", "Four"][..], &paths.each_ref().map(String::as_str)].concat();
    let mut submitting = town.person.start(&arguments)?;

    let check_saved = |bounty: &Value| {
        let names = ["Report.docx", "2 report.docx", "run.sh.bin", "Größe 1.txt"];
        for (place, (name, content)) in names.into_iter().zip(given).enumerate() {
            let path = text(&bounty["files"][place]);
            assert!(path.ends_with(&format!("/{id}/{name}")), "{path}");
            assert_eq!(std::fs::read_to_string(path).unwrap(), content);
            assert_eq!(bounty["evidence"][0]["files"][place]["name"], name);
        }
    };
    check_saved(&town.judge.until(&["judge", &id], |status, _| status == 0).await?);
    town.approve(&id).await?;
    check_saved(&asking.next().await?);

    let sent = submitting.next().await?["sent"].take();
    assert_eq!(json!([sent["notes"], sent["files"][0]["size"]]), json!(["Four", given[0].len()]));
    assert!(town.person.run(&["bounty", "show", &id]).await?.stdout.contains("Report.docx (13 bytes)"));
    let api = Api::start(&town.person, &["--no-probe"]).await?;
    let file = api.call(Method::GET, &text(&sent["files"][3]["href"]).replace("/api/v1", "")).send().await?;
    assert_eq!(file.headers()["content-disposition"], "attachment; filename*=UTF-8''Gr%C3%B6%C3%9Fe%201.txt");
    assert_eq!(file.text().await?, given[3]);
    assert_eq!(api.call(Method::GET, &format!("/jobs/{id}/sent/4")).send().await?.status(), 404);

    let log = api.get("/work/log").await?;
    assert_eq!(json!([log["jobs"][0]["kind"], log["total"]["paid"]]), json!(["task", 80]));
    let table = town.person.run(&["work", "log", "--csv"]).await?.stdout;
    assert!(table.trim_end().ends_with(",80,80,paid,,'=Count the swans"), "{table}");

    town.judge.json(&["wallet", "redeem"]).await?;
    town.requester.json(&["bounty", "forget", &id]).await?;
    assert_eq!(town.requester.path.join("evidence").read_dir()?.count(), 0);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "second tier: needs Chromium"]
async fn a_person_quotes_works_and_sees_the_pay_in_a_browser() -> Result<()> {
    const TASK: &str =
        "Find out when the first ferry leaves on Sunday and what a ticket costs for two adults and one bike";
    let town = Town::start().await?;
    let worker = Home::empty(&town.sandbox, "worker").with("EARNEST_MARGIN", "10s");
    worker.json(&["wallet", "topup", "200"]).await?;
    town.requester.json(&["ask", town.sandbox.site.page("/price").as_str(), "--bid", "20"]).await?;
    let place = [&NO_HURRY[..], &["--near", "53.54,9.98", "--within", "1km"]].concat();
    let (_photo, photo) = town.post(&town.requester, "--photo", "The harbour at noon", &place).await?;
    let (_task, task) = town.post(&town.requester, "--task", TASK, &[]).await?;
    let _wave = town.post(&town.requester, "--task", "Wave", &NO_HURRY).await?;
    let _own = town.post(&worker, "--task", "Water my plants", &["--oracle", &town.cast.oracle_key.to_hex()]).await?;

    let given =
        json!({ "link": town.cast.worker.link(), "task": TASK, "pixel": hex::encode(earnest_sandbox::Site::PIXEL) });
    run_script_with("browser/jobs.cjs", given, async |name, _| match name {
        "withdraw the photo" => town.requester.json(&["bounty", "cancel", &photo]).await,
        _ => town.approve(&task).await.map(|()| Value::Null),
    })
    .await
}
