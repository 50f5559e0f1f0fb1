//! Bounties on the sandbox while the Requester, two Workers and the Oracle are killed at random. A third Worker
//! quotes and then fails, so that bounties are between two tries when a kill comes.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use anyhow::{Context, Result};
use earnest_sandbox::{Sandbox, Site};
use rand::{Rng, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};

use crate::home::*;
use crate::server::Api;

const BID: u64 = 100;
/// More than the relays allow subscriptions.
const AT_ONCE: usize = 40;

async fn bounties(home: &Home) -> Result<Vec<Value>> {
    Ok(serde_json::from_value(home.json(&["bounty", "list", "--limit", "100000"]).await?["bounties"].take())?)
}

/// `EARNEST_BOUNTIES` says how many.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "second tier: it waits for real locktimes"]
async fn every_sat_is_accounted_for_and_every_approved_worker_is_paid() -> Result<()> {
    let count: u64 = std::env::var("EARNEST_BOUNTIES").map_or(Ok(60), |count| count.parse())?;
    let (sandbox, funded, mut rng) = (Sandbox::start().await?, 2 * BID * count, StdRng::seed_from_u64(count));
    let mut homes = Vec::new();
    for (name, sats) in [("requester", funded), ("worker", 0), ("oracle", 0), ("second", 0), ("failing", 0)] {
        sandbox.wallet(name, sats).await?;
        let timing = [("EARNEST_MARGIN", "30s"), ("EARNEST_SKEW", "10s"), ("EARNEST_RELEASE_WAIT", "3s")];
        homes.push(timing.into_iter().fold(Home::empty(&sandbox, name), |home, (name, value)| home.with(name, value)));
    }
    let start_oracle = |address: &str| homes[2].start(&["oracle", "--listen", address, "--fee-ppm", "30000"]);
    let mut oracle = start_oracle("127.0.0.1:0")?;
    let ready = oracle.next().await?;
    let (key, address) = (text(&ready["pubkey"]), text(&ready["listen"]));
    let start_worker = |home: &Home| home.start(&["work", "--oracle", &key]).map(Running::unread);
    let mut oracle = oracle.unread();
    let mut worker = start_worker(&homes[1])?;
    let mut second_worker = start_worker(&homes[3])?;
    // It is the cheapest, and refuses the site that each page redirects to.
    let site = sandbox.site.page_at("other", "/price");
    let failing =
        ["work", "--oracle", &key, "--price", "50", "--max-jobs", "40", "--deny-domain", site.host_str().unwrap()];
    let mut failing_worker = homes[4].start(&failing)?.unread();
    let mut api = Api::start(&homes[0], &["--oracle", &key]).await?;

    // One in ten is a false claim, and one is for a site that every Worker fails at. Their money has to come back.
    let untrusted_site = Site::start().await?;
    let is_false = |number: u64| number % 5 == 4;
    let mut false_claims = BTreeSet::new();
    let order = |number: u64| {
        let claim = if number % 10 == 9 { "price=1" } else { "price=12.5" };
        let url =
            if number % 10 == 4 { untrusted_site.page("/price") } else { sandbox.site.redirect(302, site.as_str()) };
        json!({ "url": url, "bid": BID, "expect": [claim], "deadline": 40 })
    };
    let (mut unposted, mut open, mut kills) = (VecDeque::from_iter(0..count), BTreeSet::new(), [0; 4]);
    while !(unposted.is_empty() && open.is_empty()) {
        let living = Duration::from_millis(rng.gen_range(0..600));
        let working = async {
            for id in open.clone() {
                if api.get(&format!("/bounties/{id}")).await?["state"] != "open" {
                    open.remove(&id);
                }
            }
            // A post that a kill cuts off is repeated under its key.
            while let Some(number) = unposted.front().filter(|_| open.len() < AT_ONCE) {
                let id = text(&api.spend("/bounties", &number.to_string(), &order(*number)).await?.1["query_id"]);
                false_claims.extend(is_false(*number).then(|| id.clone()));
                open.insert(id);
                unposted.pop_front();
            }
            std::future::pending::<Result<()>>().await
        };
        tokio::time::timeout(living, working).await.unwrap_or(Ok(()))?;
        anyhow::ensure!(kills.iter().sum::<u64>() < 1000 + 5 * count, "some never end: {open:?}");
        let victim = rng.gen_range(0..4);
        kills[victim] += 1;
        [&mut api.process.process, &mut worker, &mut oracle, &mut second_worker][victim].kill().await?;
        match victim {
            0 => api = Api::start(&homes[0], &["--oracle", &key]).await?,
            1 => worker = start_worker(&homes[1])?,
            2 => oracle = start_oracle(&address)?.unread(),
            _ => second_worker = start_worker(&homes[3])?,
        }
    }

    let is_at_work =
        |bounty: &Value| ["working", "submitted", "released"].iter().any(|stage| bounty["stage"] == *stage);
    let all_settled = async {
        while api.get("/wallet/balance").await?["locked"] != json!([])
            || bounties(&homes[1]).await?.iter().chain(&bounties(&homes[3]).await?).any(is_at_work)
        {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        anyhow::Ok(())
    };
    tokio::time::timeout(Duration::from_secs(600), all_settled).await.context("some money stays locked")??;
    let mut further_tries = 0;
    let mut outcomes = BTreeMap::new();
    for bounty in bounties(&homes[0]).await? {
        let shown = api.get(&format!("/bounties/{}", text(&bounty["query_id"]))).await?;
        further_tries += shown["tries"].as_array().unwrap().len().saturating_sub(1);
        *outcomes.entry(shown["code"].as_str().unwrap_or("answered").to_owned()).or_insert(0) += 1;
    }
    for process in [&mut api.process.process, &mut worker, &mut oracle, &mut second_worker, &mut failing_worker] {
        process.kill().await?;
    }
    let (mut held, mut fees, mut in_stage) = (Vec::new(), 0, Vec::new());
    for (home, stage) in homes.iter().zip(["approved", "paid", "approved", "paid", "paid"]) {
        assert_eq!(home.json(&["recover"]).await?["problems"], json!([]));
        let [spendable, deferred, reserved] = home.balance().await?;
        assert_eq!([deferred, reserved], [0, 0]);
        held.push(spendable);
        let history = home.json(&["wallet", "history", "--limit", "100000"]).await?;
        let done = history["operations"].as_array().unwrap().iter().filter(|one| one["state"] == "finalized");
        fees += done.map(|one| one["fee"].as_u64().unwrap()).sum::<u64>();
        let ids =
            bounties(home).await?.into_iter().filter(|one| one["stage"] == stage).map(|one| text(&one["query_id"]));
        in_stage.push(BTreeSet::from_iter(ids));
    }
    let approved = in_stage[2].len() as u64;
    println!(
        "{count} bounties, {approved} approved, {further_tries} further tries, kills {kills:?}: {funded} sats = {held:?} + {fees} in the mint's fees"
    );
    println!("{outcomes:?}");
    assert_eq!(bounties(&homes[0]).await?.len() as u64, count);
    assert!(in_stage[0] == in_stage[2] && approved > count / 2 && further_tries as u64 >= count / 10);
    assert!(in_stage[1].is_disjoint(&in_stage[3]) && in_stage[4].is_empty(), "a page was paid twice, or for nothing");
    assert_eq!(&in_stage[1] | &in_stage[3], in_stage[2]);
    assert!(false_claims.len() as u64 == count / 5 && false_claims.is_disjoint(&in_stage[2]));
    // Each escrow carries 1 sat for the mint, which a shared swap may leave to the Worker.
    assert!((approved * BID..=approved * (BID + 1)).contains(&(held[1] + held[3])));
    assert_eq!(held.iter().sum::<u64>() + fees, funded);
    assert_eq!(sandbox.mint.outstanding().await?, held.iter().sum::<u64>(), "money is left locked");
    let issuer = sandbox.issuer()?;
    for (home, held) in homes.iter().zip(held).filter(|(_, held)| *held > 0) {
        assert_eq!(issuer.spend(&home.send_all().await?).await?, held);
    }
    Ok(())
}
