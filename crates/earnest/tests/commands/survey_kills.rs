//! A survey on the sandbox while its Requester, two Workers and the Oracle are killed at random.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use earnest_sandbox::Sandbox;
use itertools::Itertools;
use rand::{Rng, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};

use crate::home::*;

const BID: u64 = 4;

/// `EARNEST_PAGES` says how many.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "second tier: it waits for real locktimes"]
async fn invariant_26_whatever_is_killed_the_workers_get_exactly_the_proven_pages() -> Result<()> {
    let count: u64 = std::env::var("EARNEST_PAGES").map_or(Ok(300), |count| count.parse())?;
    let sandbox = Sandbox::start().await?;
    let funded = 3 * BID * count;
    let mut rng = StdRng::seed_from_u64(count);
    let mut homes = Vec::new();
    for (name, sats) in [("requester", funded), ("worker", 0), ("second", 0), ("oracle", 0)] {
        sandbox.wallet(name, sats).await?;
        let timing = [("EARNEST_MARGIN", "30s"), ("EARNEST_SKEW", "10s"), ("EARNEST_RELEASE_WAIT", "3s")];
        homes.push(timing.into_iter().fold(Home::empty(&sandbox, name), |home, (name, value)| home.with(name, value)));
    }
    let mut oracle = homes[3].start(&["oracle", "--listen", "127.0.0.1:0", "--fee-ppm", "30000"])?;
    let ready = oracle.next().await?;
    let (key, address) = (text(&ready["pubkey"]), text(&ready["listen"]));

    // Long URLs make small batches, and so many of them. One page in ten is missing.
    let padding = "x".repeat(600);
    let path_of = |page: u64| if page % 10 == 9 { "status/404" } else { "price" };
    let urls = (0..count).map(|page| sandbox.site.page(&format!("/{}?{page}={padding}", path_of(page)))).join("\n");
    let list = sandbox.path("list.txt").display().to_string();
    std::fs::write(&list, urls)?;
    let survey = ["survey", &list, "--bid", "4", "--oracle", &key, "--deadline", "40s", "--tries", "10"];
    let work = ["work", "--oracle", &key];
    let commands = [&survey[..], &work, &work, &["oracle", "--listen", &address, "--fee-ppm", "30000"]];
    let start = |party: usize| homes[party].start(commands[party]).map(Running::unread);
    let mut running = [start(0)?, start(1)?, start(2)?, oracle.unread()];

    let mut kills = [0; 4];
    let id = loop {
        tokio::time::sleep(Duration::from_millis(rng.gen_range(0..900))).await;
        let victim = rng.gen_range(0..4);
        kills[victim] += 1;
        ensure!(kills.iter().sum::<u64>() < 1000 + count, "the survey never ends");
        running[victim].kill().await?;
        // The same command would begin a survey that has finished anew.
        if victim == 0 {
            let surveys = homes[0].json(&["survey", "list"]).await?;
            if surveys["surveys"][0]["state"] == "finished" {
                break text(&surveys["surveys"][0]["survey_id"]);
            }
        }
        running[victim] = start(victim)?;
    };

    let exported = homes[0].run(&["survey", "export", &id, "--json"]).await?.stdout;
    let rows: Vec<Value> = exported.lines().map(serde_json::from_str).try_collect()?;
    let proven = rows.iter().filter(|row| row["state"] == "proven").count() as u64;
    let batches: BTreeSet<_> = rows.iter().filter_map(|row| row["query_id"].as_str()).collect();
    let all_collected = async {
        while homes[1].balance().await?[0] + homes[2].balance().await?[0] < proven * BID {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        anyhow::Ok(())
    };
    tokio::time::timeout(Duration::from_secs(120), all_collected).await.context("a Worker is not paid")??;
    for process in &mut running[1..] {
        process.kill().await?;
    }

    let mut held = Vec::new();
    for home in &homes {
        assert_eq!(home.json(&["recover"]).await?["problems"], json!([]));
        let [spendable, deferred, reserved] = home.balance().await?;
        assert_eq!([deferred, reserved], [0, 0]);
        held.push(spendable);
    }
    let failures = rows.iter().filter_map(|row| row["code"].as_str()).counts();
    println!(
        "{proven} of {count} pages proven in {} batches, kills {kills:?}: {funded} sats became {held:?}; {failures:?}",
        batches.len()
    );
    assert_eq!(rows.len() as u64, count);
    assert!(proven > count / 2 && rows.iter().skip(9).step_by(10).all(|row| row["state"] == "failed"));
    assert_eq!(rows.iter().filter_map(|row| row["cost"].as_u64()).sum::<u64>(), proven * BID);
    // Each share carries the mint's fee, of which a shared swap may leave a sat or two to the Worker.
    assert!((proven * BID..=proven * BID + 2 * batches.len() as u64).contains(&(held[1] + held[2])));
    let released = homes[3].json(&["bounty", "list", "--limit", "100000"]).await?["bounties"].take();
    let mut released_pages = 0;
    for bounty in released.as_array().unwrap().iter().filter(|bounty| bounty["stage"] == "approved") {
        released_pages +=
            homes[0].try_json(&["bounty", "show", &text(&bounty["query_id"])]).await?.1["paid"].as_u64().unwrap() / BID;
    }
    assert_eq!(released_pages, proven, "a page was paid twice, or is missing from the table");
    assert_eq!(homes[0].json(&["survey", "show", &id]).await?["cost"]["total"], funded - held[0]);
    assert_eq!(sandbox.mint.outstanding().await?, held.iter().sum::<u64>(), "money is left locked");
    let issuer = sandbox.issuer()?;
    for (home, held) in homes.iter().zip(held).filter(|(_, held)| *held > 0) {
        assert_eq!(issuer.spend(&home.send_all().await?).await?, held);
    }
    Ok(())
}
