//! Photos, tasks and private pages, with each role in a process of its own.

use anyhow::Result;
use earnest_sandbox::{Sandbox, Shot, Site, StandInProver};
use serde_json::{Value, json};

use crate::home::*;

struct Town {
    sandbox: Sandbox,
    requester: Home,
    worker: Home,
    oracle: Home,
    daemon: Running,
    oracle_key: String,
}

impl Town {
    async fn start() -> Result<Self> {
        let sandbox = Sandbox::start().await?;
        let home = async |name| Home::new(&sandbox, name, &sandbox.mint_url.to_string()).await;
        let (requester, worker, oracle) = (home("requester").await?, home("worker").await?, home("oracle").await?);
        requester.json(&["wallet", "topup", "1000"]).await?;
        let mut daemon = oracle.start(&["oracle", "--listen", "127.0.0.1:0", "--attended"])?;
        let ready = daemon.next().await?;
        assert_eq!(ready["factors"], json!(["tlsn", "fetch", "timestamp", "nonce", "c2pa", "gps", "oracle"]));
        Ok(Self { sandbox, requester, worker, oracle, daemon, oracle_key: text(&ready["pubkey"]) })
    }

    /// Gives the `ask`, and the job once it is listed.
    async fn post(&self, wanted: &[&str]) -> Result<(Running, Value)> {
        let asking =
            self.requester.start(&[&["ask", "--bid", "100", "--oracle", &self.oracle_key], wanted].concat())?;
        let listed = async {
            loop {
                if let Some(job) = self.worker.json(&["jobs"]).await?["jobs"].get(0) {
                    return anyhow::Ok(job.clone());
                }
            }
        };
        Ok((asking, eventually(listed).await??))
    }

    fn file(&self, name: &str, bytes: &[u8]) -> Result<String> {
        std::fs::write(self.sandbox.path(name), bytes)?;
        Ok(self.sandbox.path(name).display().to_string())
    }
}

#[tokio::test]
async fn a_person_is_paid_for_a_photo_after_being_told_why_another_would_fail() -> Result<()> {
    let town = Town::start().await?;
    let (mut asking, job) = town
        .post(&[
            "--photo",
            "The bridge",
            "--near",
            "-33.85,151.21",
            "--within",
            "1",
            "--unjudged",
            "--visibility",
            "public",
        ])
        .await?;
    let id = text(&job["query_id"]);
    assert_eq!([&job["kind"], &job["near"]["lat"]], [&json!("photo"), &json!(-33.85)]);
    assert_eq!(town.worker.try_json(&["quote", &id[..8]]).await?.0, 2, "no Oracle is trusted unasked");
    assert_eq!(
        town.worker.json(&["quote", &id[..8], "--oracle", &town.oracle_key, "--price", "80"]).await?["event"],
        "hired"
    );

    let shot = Shot::at("-33.8545,151.21".parse()?);
    let placeless = town.file("placeless.jpg", &town.sandbox.camera.take(&Shot { place: None, ..shot.clone() })?)?;
    let refused = town.worker.try_json(&["submit", &id, &placeless]).await?.1;
    assert!(text(&refused["error"]["message"]).contains("placeless.jpg: its camera signed no place"), "{refused}");
    let photo = town.sandbox.camera.take(&shot)?;
    let paid = town.worker.json(&["submit", &id, &town.file("bridge.jpg", &photo)?]).await?;
    assert_eq!(
        (json!([paid["event"], paid["amount"], paid["query_id"]]), town.worker.balance().await?),
        (json!(["paid", 80, id]), [80, 0, 0])
    );

    let (answer, stranger) = (asking.next().await?, Home::empty(&town.sandbox, "stranger"));
    assert_eq!((&answer["state"], (answer["distance_km"].as_f64().unwrap() * 10.0).round()), (&json!("approved"), 5.0));
    assert!(std::fs::read(text(&answer["files"][0]))? == photo);
    let audit = async {
        loop {
            if let (0, audit) = stranger.try_json(&["proof", "audit", &id, "--oracle", &town.oracle_key]).await? {
                return anyhow::Ok(audit);
            }
        }
    };
    let audit = eventually(audit).await??;
    assert_eq!(audit["photos"], answer["photos"]);
    assert_eq!(stranger.try_json(&["proof", "audit", &id, "--oracle", &text(&audit["worker"])]).await?.0, 1);
    Ok(())
}

#[tokio::test]
async fn a_task_is_judged_by_the_operator_and_paid_to_a_worker_who_was_away_in_between() -> Result<()> {
    let mut town = Town::start().await?;
    let (mut asking, job) =
        town.post(&["--task", "Count the \u{1b}[2J swans", "--visibility", "requester_only"]).await?;
    let id = text(&job["query_id"]);
    assert!(!town.worker.run(&["jobs"]).await?.stdout.contains('\u{1b}'));
    town.worker.json(&["quote", &id, "--oracle", &town.oracle_key, "--no-wait"]).await?;
    town.daemon.until("accepted").await?;
    assert_eq!(town.worker.json(&["quote", &id]).await?["event"], "hired");
    let submitting = town.worker.start(&["submit", &id, &town.file("tally.exe", b"||||")?, "--note", "Four"])?;
    town.daemon.until("referred").await?;
    drop(submitting);

    assert_eq!(town.oracle.json(&["judge"]).await?["waiting"][0]["query_id"], id);
    let shown = town.oracle.json(&["judge", &id[..8]]).await?;
    let file = text(&shown["files"][0]);
    assert_eq!(
        (&shown["notes"], file.ends_with("/tally.exe.bin"), std::fs::read(&file)?),
        (&json!("Four"), true, b"||||".to_vec())
    );
    town.oracle.json(&["judge", &id, "--approve"]).await?;
    assert!(!std::path::Path::new(&file).exists());

    assert_eq!(asking.next().await?["notes"], "Four");
    assert_eq!(town.worker.json(&["submit", &id]).await?["amount"], 100);
    assert_eq!(town.sandbox.issuer()?.spend(&town.worker.send_all().await?).await?, 100);
    Ok(())
}

#[tokio::test]
async fn a_person_who_gives_up_frees_the_requester_at_once() -> Result<()> {
    let town = Town::start().await?;
    let (mut asking, job) = town.post(&["--task", "Count the swans", "--visibility", "public"]).await?;
    town.worker.json(&["quote", &text(&job["query_id"]), "--oracle", &town.oracle_key]).await?;
    town.worker.json(&["bounty", "cancel", &text(&job["query_id"])]).await?;
    assert_eq!(asking.next().await?["state"], "rejected");
    Ok(())
}

#[tokio::test]
async fn a_page_behind_a_login_is_proven_by_an_invited_workers_prover() -> Result<()> {
    let town = Town::start().await?;
    let prover = StandInProver::start(&town.sandbox.path("prover"), town.sandbox.net()?, 0)?;
    let mut working = town.worker.start(&["work", "--oracle", &town.oracle_key, "--prover", &prover.command])?;
    let (worker, page, notary) =
        (text(&working.next().await?["pubkey"]), town.sandbox.site.page("/account/7"), prover.notary_key.to_string());
    let terms =
        ["--bid", "100", "--oracle", &town.oracle_key, "--visibility", "requester_only", "--notary-key", &notary];
    let ask = [&["ask", page.as_str(), "--private", "--headers", "-"], &terms[..]].concat();
    let headers = format!("Authorization: {}\r\n", Site::AUTHORIZATION);

    assert_eq!(town.requester.run_with_input(&ask, headers.as_bytes()).await?.status, 2, "without an invitation");
    let asked = town.requester.run_with_input(&[&ask[..], &["--invite", &worker]].concat(), headers.as_bytes()).await?;
    assert_eq!((asked.status, asked.stdout.trim()), (0, Site::ACCOUNT));
    assert_eq!(working.until("paid").await?["amount"], 100);
    Ok(())
}
