//! `work log`.

use std::time::{Duration, Instant};

use anyhow::Result;
use earnest_sandbox::Sandbox;
use reqwest::Method;
use serde_json::{Value, json};

use crate::home::{Home, text};
use crate::market::Market;
use crate::server::Api;

fn column(rows: &Value, name: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[name].clone()).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn the_operator_sees_each_page_with_its_pay_and_its_outcome() -> Result<()> {
    let mut market = Market::on_the_sandbox(&[]).await?;
    market.worker.signal("INT").await?;
    let [requester, worker, _] = &market.homes;
    // The site is on loopback, and so exempt.
    let mut working = worker.start(&["work", "--oracle", &market.oracle_key, "--site-limit", "1/1h"])?;
    working.until("ready").await?;
    assert!(worker.run(&["work", "log"]).await?.stdout.contains("No job"));
    let paid = market.page("/price?a=1,2;=3");
    let unpaid = market.page("/order");
    requester.json(&market.ask(&paid, &["--private"])).await?;
    requester.try_json(&market.ask(&unpaid, &["--expect", "status=paid"])).await?;

    let is_over = |_, log: &Value| column(&log["jobs"], "outcome") == json!(["unpaid", "paid"]);
    let log = worker.until(&["work", "log"], is_over).await?;
    assert_eq!(column(&log["jobs"], "url"), json!([unpaid, paid]));
    assert_eq!(column(&log["jobs"], "reason"), json!(["condition_unmet", null]));
    assert_eq!(json!([column(&log["jobs"], "price"), column(&log["jobs"], "paid")]), json!([[100, 100], [0, 100]]));
    assert_eq!(column(&log["jobs"][0]["connections"], "host"), json!(["localhost"]));
    assert_eq!(log["total"], json!({ "jobs": 2, "paid_jobs": 1, "paid": 100 }));

    let api = Api::start(worker, &["--no-probe"]).await?;
    assert_eq!(api.get("/work/log").await?, log);
    let table = worker.run(&["work", "log", "--csv"]).await?.stdout;
    assert_eq!(api.call(Method::GET, "/work/log.csv").send().await?.text().await?, table);
    assert!(table.lines().count() == 3 && table.contains("/price?a=1,2;'=3\","), "{table}");
    assert_eq!(requester.json(&["work", "log"]).await?["jobs"], json!([]));
    Ok(())
}

#[tokio::test]
async fn a_long_log_is_summed_by_day_at_once_and_a_strangers_text_stays_text() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let home = Home::new(&sandbox, "worker", &sandbox.mint_url.to_string()).await?;
    home.json(&["work", "log"]).await?;
    // A thousand pages a day from 2027-01-01 on, of which every tenth is unpaid. One more row is damaged.
    rusqlite::Connection::open(home.path.join("bounties.db"))?.execute_batch(
        "WITH RECURSIVE numbers(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n < 99999)
        INSERT INTO work_log SELECT printf('%064x', n), 1798761600 + n / 1000 * 86400 + n % 1000, 'GET', 'https://shop.test/',
            7, iif(n % 10 = 9, 'unpaid', 'paid'), iif(n % 10 = 9, '=1+1' || char(27) || '[2J', NULL), iif(n % 10 = 9, 0, 7)
        FROM numbers;
        UPDATE work_log SET stage = 'nonsense' WHERE query = printf('%064x', 99990)",
    )?;

    let began = Instant::now();
    let log = home.json(&["work", "log"]).await?;
    assert!(began.elapsed() < Duration::from_secs(3), "{:?}", began.elapsed());
    assert_eq!(log["total"], json!({ "jobs": 100_000, "paid_jobs": 90_000, "paid": 630_000 }));
    assert_eq!(log["days"][99], json!({ "day": "2027-01-01", "jobs": 1000, "paid_jobs": 900, "paid": 6300 }));
    assert_eq!(log["jobs"].as_array().map(Vec::len), Some(49));

    let last_day = text(&log["days"][0]["day"]);
    let shown = home.run(&["work", "log", "--since", &last_day]).await?.stdout;
    assert!(shown.contains("of 1000. --all") && !shown.contains('\u{1b}'), "{shown}");
    let table = home.run(&["work", "log", "--csv", "--since", &last_day]).await?.stdout;
    assert_eq!(table.lines().count(), 1000);
    assert!(table.lines().nth(1).unwrap().ends_with(",unpaid,'=1+1\u{fffd}[2J,"), "{table}");
    assert_eq!(home.try_json(&["work", "log", "--csv"]).await?.0, 2);
    Ok(())
}
