//! `proof report` on a survey: the table, each cell's own proof, and what lies beside a large one.

use anyhow::Result;
use reqwest::Method;
use serde_json::{Value, json};

use crate::home::*;
use crate::proof_reports::{between, check_again};
use crate::server::Api;
use crate::surveying::Surveying;

/// Runs a survey of these pages to its end, and gives its id. The bid makes the Oracle's fee worth redeeming at once.
async fn survey(world: &Surveying, pages: &[String], flags: &[&str]) -> Result<String> {
    let rows = pages.iter().map(|page| format!("{page},for me alone"));
    let list = world.list(&Vec::from_iter(["url,note".to_owned()].into_iter().chain(rows)))?;
    world.home.run(&[&["survey", &list, "--bid", "500"], flags].concat()).await?;
    Ok(text(&world.survey().await?["survey_id"]))
}

fn each(verdicts: &[Value], pointer: &str) -> Value {
    verdicts.iter().map(|verdict| verdict.pointer(pointer).cloned()).collect()
}

/// Only Linux gives loopback the addresses that the sandbox's database knows.
#[cfg(target_os = "linux")]
#[tokio::test(flavor = "multi_thread")]
async fn a_surveys_report_marks_what_differs_between_places_and_each_cell_can_be_checked_alone() -> Result<()> {
    use earnest_sandbox::places::{IN_GERMANY, IN_JAPAN};

    let mut world = Surveying::without_workers(8000).await?;
    for address in [IN_GERMANY, IN_JAPAN] {
        world.add_worker(&["--bind", &address.to_string()]).await?;
    }
    let (sandbox, requester) = (&world.sandbox, &world.home);
    let pages = ["/local-price", "/price", "/status/404"].map(|path| sandbox.site.page(path).to_string());
    let flags = ["--from", "DE,JP", "--pick", r"price=regex:\d+"];
    let id = survey(&world, &pages, &flags).await?;
    let output = world.file("report.html");
    let saved = requester.json(&["proof", "report", &id[..8], "--output", &output]).await?;
    assert_eq!(json!([saved["folder"], saved["warnings"]]), json!([null, []]));

    let page = std::fs::read_to_string(&output)?;
    assert_eq!(between(&page, "<th scope=\"col\">", "<"), ["Page", "Germany (DE)", "Japan (JP)"]);
    assert_eq!(between(&page, "<tr class=\"", "\""), ["differs", "", "failed"]);
    assert_eq!(between(&page, "<mark>≠ <bdi>", "<"), ["12", "1980"]);
    assert_eq!(between(&page, "<strong>Failed</strong> <code>", "<"), ["bad_status"; 2]);
    assert!(!page.contains("for me alone"));

    let verdicts = check_again(sandbox, &page, &sandbox.ca_file().display().to_string()).await?;
    assert_eq!(each(&verdicts, "/url"), json!([pages[0], pages[0], pages[1], pages[1]]));
    assert_eq!(each(&verdicts, "/place/country"), json!(["DE", "JP", "DE", "JP"]));
    assert_eq!(each(&verdicts[..2], "/values/price"), json!(["12", "1980"]));
    let second_pages_proof = std::fs::read(sandbox.path(between(&page, "<a download=\"", "\"")[2]))?;
    let proof_as_text = String::from_utf8_lossy(&second_pages_proof);
    assert!(proof_as_text.contains("/price") && !proof_as_text.contains("/local-price"));

    let api = Api::start(requester, &[]).await?;
    let path = format!("/surveys/{id}/report");
    let served = api.call(Method::GET, &path).send().await?;
    assert!(served.headers()["content-disposition"].to_str()?.starts_with("attachment;"));
    assert_eq!(between(&served.text().await?, ";base64,", "\""), between(&page, ";base64,", "\""));
    assert_eq!(api.call(Method::GET, &format!("{path}?round=2")).send().await?.status(), 400);

    for flags in [["--round", "2"], ["--pick", "a=css:p"]] {
        let refusal =
            requester.try_json(&[&["proof", "report", &id, "--output", &output], &flags[..]].concat()).await?;
        assert_eq!(refusal.1["error"]["code"], "usage");
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn limit_proofs_that_are_too_large_for_a_surveys_report_lie_beside_it() -> Result<()> {
    let world = Surveying::start(8000).await?;
    let (sandbox, requester) = (&world.sandbox, &world.home);
    let pages = Vec::from_iter((0..11).map(|page| world.page(&format!("/large/{}", 1_000_000 + page))));
    let id = survey(&world, &pages, &[]).await?;
    let output = world.file("report.html");
    let saved = requester.json(&["proof", "report", &id, "--output", &output]).await?;

    let page = std::fs::read_to_string(&output)?;
    assert!(page.len() < 50_000 && page.contains("11 answers proven"));
    let last_link = between(&page, ".cose\" href=\"", "\"")[10];
    let proof = sandbox.path(last_link);
    let verdict = world.verify(&proof, &pages[10]).await?;
    assert_eq!(verdict["body_size"], 1_000_010);
    let table = std::fs::read_to_string(format!("{}/table.csv", text(&saved["folder"])))?;
    assert!(table.ends_with(&format!(",{id:.8}-1-11.cose\n")) && !table.contains("for me alone"), "{table}");

    let api = Api::start(requester, &[]).await?;
    let served = api.call(Method::GET, &format!("/surveys/{id}/report")).send().await?.text().await?;
    let path = between(&served, "Save <code>/api/v1", "<")[10];
    assert_eq!(api.call(Method::GET, path).send().await?.bytes().await?, std::fs::read(proof)?);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_surveys_report_is_of_the_last_round_and_says_which_proofs_are_gone() -> Result<()> {
    let world = Surveying::start(8000).await?;
    let pages = [world.page("/visit/1000"), world.page("/visit/1000")];
    let schedule = ["--every", "1s", "--budget", "1700", "--private", "--visibility", "requester_only"];
    let id = survey(&world, &pages, &[&schedule[..], &["--pick", "all=regex:.+"]].concat()).await?;
    let rounds = world.survey().await?["rounds"].take();
    let output = world.file("report.html");
    let report = async |flags: &[&str]| {
        let saved = world.home.json(&[&["proof", "report", &id, "--output", &output], flags].concat()).await?;
        anyhow::Ok((saved, std::fs::read_to_string(&output)?))
    };

    let (_, last) = report(&[]).await?;
    assert!(last.contains(&format!("round {rounds} of {rounds}")) && last.contains("Changed since round"));
    let (_, first) = report(&["--round", "1"]).await?;
    assert!(first.contains("round 1 of") && !first.contains("Changed since round"));
    let verdicts = check_again(&world.sandbox, &first, &world.sandbox.ca_file().display().to_string()).await?;
    assert_eq!(each(&verdicts, "/values/all"), json!(between(&first, "<span>all</span> <bdi>", "<")));
    assert_eq!(verdicts.len(), 2);

    let exported = world.home.run(&["survey", "export", &id, "--json"]).await?.stdout;
    let first_row: Value = serde_json::from_str(exported.lines().next().unwrap())?;
    world.home.until(&["bounty", "forget", &text(&first_row["query_id"])], |status, _| status == 0).await?;
    let (saved, forgotten) = report(&["--round", "1"]).await?;
    assert!(text(&saved["warnings"][0]).contains("no proof of 2 answers") && !forgotten.contains(";base64,"));
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn under_a_quorum_each_cell_of_a_surveys_report_has_one_oracles_proof() -> Result<()> {
    let mut world = Surveying::without_workers(8000).await?;
    world.add_oracle().await?;
    world.add_worker(&[]).await?;
    let pages = world.prices(2);
    let id = survey(&world, &pages, &["--quorum", "2"]).await?;
    let output = world.file("report.html");
    world.home.json(&["proof", "report", &id, "--output", &output]).await?;
    let roots = world.sandbox.ca_file().display().to_string();
    let verdicts = check_again(&world.sandbox, &std::fs::read_to_string(output)?, &roots).await?;
    assert_eq!(each(&verdicts, "/url"), json!(pages));
    Ok(())
}
