//! Bounties on the sandbox while the Requester, the Worker and the Oracle are killed at random.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use anyhow::{Context, Result};
use earnest_sandbox::Sandbox;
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
    for (name, sats) in [("requester", funded), ("worker", 0), ("oracle", 0)] {
        sandbox.wallet(name, sats).await?;
        let timing = [("EARNEST_MARGIN", "30s"), ("EARNEST_SKEW", "10s"), ("EARNEST_RELEASE_WAIT", "3s")];
        homes.push(timing.into_iter().fold(Home::empty(&sandbox, name), |home, (name, value)| home.with(name, value)));
    }
    let start_oracle = |address: &str| homes[2].start(&["oracle", "--listen", address, "--fee-ppm", "30000"]);
    let mut oracle = start_oracle("127.0.0.1:0")?;
    let ready = oracle.next().await?;
    let (key, address) = (text(&ready["pubkey"]), text(&ready["listen"]));
    let start_worker = || homes[1].start(&["work", "--oracle", &key]).map(Running::unread);
    let (mut oracle, mut worker) = (oracle.unread(), start_worker()?);
    let mut api = Api::start(&homes[0], &["--oracle", &key]).await?;

    // One in ten is a false claim, which has to end in a refund.
    let (is_false, mut false_claims) = (|number: u64| number % 10 == 9, BTreeSet::new());
    let order = |number: u64| {
        let claim = if is_false(number) { "price=1" } else { "price=12.5" };
        json!({ "url": sandbox.site.page("price"), "bid": BID, "visibility": "requester_only", "expect": [claim], "deadline": 40 })
    };
    let (mut unposted, mut open, mut kills) = (VecDeque::from_iter(0..count), BTreeSet::new(), [0; 3]);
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
        let victim = rng.gen_range(0..3);
        kills[victim] += 1;
        [&mut api.process.process, &mut worker, &mut oracle][victim].kill().await?;
        match victim {
            0 => api = Api::start(&homes[0], &["--oracle", &key]).await?,
            1 => worker = start_worker()?,
            _ => oracle = start_oracle(&address)?.unread(),
        }
    }

    let is_at_work = |bounty: &Value| ["submitted", "released"].iter().any(|stage| bounty["stage"] == *stage);
    let all_settled = async {
        while api.get("/wallet/balance").await?["locked"] != json!([])
            || bounties(&homes[1]).await?.iter().any(is_at_work)
        {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        anyhow::Ok(())
    };
    tokio::time::timeout(Duration::from_secs(600), all_settled).await.context("some money stays locked")??;
    for process in [&mut api.process.process, &mut worker, &mut oracle] {
        process.kill().await?;
    }
    let (mut held, mut fees, mut in_stage) = (Vec::new(), 0, Vec::new());
    for (home, stage) in homes.iter().zip(["approved", "paid", "approved"]) {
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
        "{count} bounties, {approved} approved, kills {kills:?}: {funded} sats = {held:?} + {fees} in the mint's fees"
    );
    assert_eq!(bounties(&homes[0]).await?.len() as u64, count);
    assert!(in_stage[0] == in_stage[2] && in_stage[1] == in_stage[2] && approved > count / 2);
    assert!(false_claims.len() as u64 == count / 10 && false_claims.is_disjoint(&in_stage[2]));
    // Each escrow carries 1 sat for the mint, which a shared swap may leave to the Worker.
    assert!((approved * BID..=approved * (BID + 1)).contains(&held[1]));
    assert_eq!(held.iter().sum::<u64>() + fees, funded);
    assert_eq!(sandbox.mint.outstanding().await?, held.iter().sum::<u64>(), "money is left locked");
    let issuer = sandbox.issuer()?;
    for (home, held) in homes.iter().zip(held) {
        assert_eq!(issuer.spend(&home.send_all().await?).await?, held);
    }
    Ok(())
}
