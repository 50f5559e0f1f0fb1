//! Surveys that are killed, run out of money, are stopped, or go on for several rounds.

use anyhow::Result;
use earnest_sandbox::Fault;
use serde_json::json;

use crate::home::*;
use crate::surveying::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_killed_survey_goes_on_where_it_was_and_pays_no_page_twice() -> Result<()> {
    let world = Surveying::start(2000).await?;
    let pages = world.prices(420);
    let (list, table) = (world.list(&pages)?, world.file("prices.csv"));
    let survey = ["survey", &list, "--bid", "1", "--csv", &table];

    // First while the mint's answer to a lock is on its way, then once some rows have ended.
    world.sandbox.mint_proxy.fail_once("/swap", Fault::StallReply);
    let mut first = world.home.start(&survey)?;
    eventually(world.sandbox.mint_proxy.stalled()).await?;
    let (_, second_at_once) = world.home.try_json(&survey).await?;
    assert_eq!(second_at_once["error"]["code"], "already_running");
    first.process.kill().await?;
    assert_eq!(world.survey().await?["state"], "paused");
    let mut second = world.home.start(&survey)?;
    let is_halfway = |_, list: &serde_json::Value| list["surveys"][0]["totals"]["proven"] != 0;
    world.home.until(&["survey", "list"], is_halfway).await?;
    second.process.kill().await?;

    if world.survey().await?["state"] != "finished" {
        let last = world.home.run(&survey).await?;
        assert!(last.status == 0 && last.stderr.contains("Going on with survey"), "{}", last.stderr);
    }
    let expected: Vec<_> = pages.iter().map(|url| format!("{url} proven 1")).collect();
    assert_eq!(cells(&rows_in(&table)?, &["url", "state", "cost"]), expected);
    assert_eq!(world.audit().await?["cost"]["worker"], 420);
    assert_eq!(world.sandbox.site.requests().len(), 420);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_survey_pauses_when_its_budget_or_the_wallet_runs_out_and_goes_on_with_more() -> Result<()> {
    let mut world = Surveying::start(100).await?;
    let (list, table) = (world.list(&world.prices(60))?, world.file("prices.csv"));
    let with_budget = |sats| ["survey", &list, "--bid", "2", "--csv", &table, "--budget", sats];

    for _ in 0..2 {
        assert_eq!(world.home.try_json(&with_budget("50")).await?.1["error"]["code"], "over_budget");
        let survey = world.audit().await?;
        assert!((30..=50).contains(&survey["cost"]["total"].as_u64().unwrap()), "{survey}");
        assert!(survey["state"] == "paused" && survey["totals"]["failed"] == 0, "{survey}");
    }
    assert_eq!(cells(&rows_in(&table)?, &["state"])[59], "pending");

    let poor = world.home.run(&with_budget("500")).await?;
    assert!(poor.status == 1 && poor.stderr.contains("is paused"), "{}", poor.stderr);
    assert!(world.audit().await?["cost"]["total"].as_u64() > Some(80));

    world.top_up(200).await?;
    assert_eq!(world.home.run(&with_budget("500")).await?.status, 0);
    assert_eq!(cells(&rows_in(&table)?, &["state"]), ["proven"; 60]);
    assert_eq!(world.audit().await?["cost"]["worker"], 120);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn an_oracle_that_is_too_dear_pauses_the_survey_and_fails_no_page() -> Result<()> {
    let world = Surveying::start(1000).await?;
    let list = world.list(&world.prices(50))?;
    let (_, paused) = world.home.try_json(&["survey", &list, "--bid", "2", "--max-fee", "0"]).await?;
    assert!(paused["error"]["code"] == "survey_paused" && paused.to_string().contains("fee is 3"), "{paused}");
    assert_eq!(world.audit().await?["totals"]["pending"], 50);
    assert_eq!(world.home.run(&["survey", &list, "--bid", "2", "--max-fee", "1"]).await?.status, 0);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_schedule_appends_its_rounds_marks_changes_and_ends_with_its_budget() -> Result<()> {
    let world = Surveying::start(1000).await?;
    let (list, table) = (world.list(&[world.page("/visit/2"), world.page("/price")])?, world.file("prices.csv"));
    let survey = ["survey", &list, "--bid", "10", "--every", "2s", "--budget", "90", "--csv", &table];

    let mut first = world.home.start(&survey)?;
    assert_eq!(first.next().await?["round"], 1);
    first.process.kill().await?;
    let edited = format!("{}my note\n", std::fs::read_to_string(&table)?);
    let mut second = world.home.start(&survey)?;
    while second.next().await?["round"] != 2 {}
    std::fs::write(&table, &edited)?;
    while second.next().await?["error"]["code"] != "over_budget" {}

    let changes = ["1", "1", "2 body", "2", "3", "3"];
    assert_eq!(cells(&rows_in(&table)?, &["round", "changed"]), changes);
    let files = std::fs::read_dir(world.file(""))?.map(|file| std::fs::read_to_string(file?.path()));
    assert_eq!(files.flatten().filter(|content| *content == edited).count(), 1, "the edited table is kept");

    assert_eq!(world.home.try_json(&survey).await?.1["error"]["code"], "over_budget");
    let survey = world.audit().await?;
    assert_eq!(json!([survey["rounds"], survey["cost"]["worker"], survey["totals"]["changed"]]), json!([3, 60, 1]));
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stop_reaches_another_process_and_withdraws_what_is_open() -> Result<()> {
    let mut world = Surveying::without_workers(1000).await?;
    let (list, table) = (world.list(&world.prices(5))?, world.file("prices.csv"));
    let survey = ["survey", &list, "--bid", "2", "--csv", &table];
    let has_bounties = |count| move |_, list: &serde_json::Value| list["bounties"].as_array().unwrap().len() == count;

    let mut running = world.home.start(&survey)?;
    world.home.until(&["bounty", "list"], has_bounties(1)).await?;
    let stopped = world.home.json(&["survey", "stop", &text(&world.survey().await?["survey_id"])]).await?;
    assert_eq!(json!([stopped["state"], stopped["totals"]["pending"]]), json!(["stopped", 5]));
    assert!(eventually(running.process.wait()).await??.success());

    // A stopped survey is not taken up again, and Ctrl-C only pauses.
    let mut running = world.home.start(&survey)?;
    world.home.until(&["bounty", "list"], has_bounties(2)).await?;
    assert_eq!(running.signal("INT").await?, Some(1));
    let paused = world.survey().await?;
    assert!(paused["state"] == "paused" && paused["survey_id"] != stopped["survey_id"], "{paused}");
    world.home.json(&["survey", "stop", &text(&paused["survey_id"])]).await?;

    world.add_worker(&[]).await?;
    world.home.json(&["recover"]).await?;
    let bounties = world.home.json(&["bounty", "list"]).await?["bounties"].take();
    assert!(
        bounties.as_array().unwrap().iter().all(|batch| text(&batch["status"]).contains("cancelled")),
        "{bounties}"
    );
    assert_eq!(cells(&rows_in(&table)?, &["state"]), ["pending"; 5]);
    assert_eq!(world.audit().await?["cost"]["total"], 0);
    Ok(())
}
