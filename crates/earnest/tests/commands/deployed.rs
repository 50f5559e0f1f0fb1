//! The main job as it is in the world: Nutshell with its default rate limits, and a relay that takes 8 events a minute.

use anyhow::Result;
use earnest_sandbox::{Fault, FaultProxy, ForwardProxy, Nutshell, Outside, Relay, Sandbox, Site};
use futures_util::future::try_join_all;
use serde_json::Value;

use crate::home::eventually;
use crate::market::{BRIEF, Market};

/// What stands between the three roles and the mint and the relay.
struct World {
    /// It counts the requests that the mint refuses.
    front: FaultProxy,
    relay: Relay,
    /// Each role has an address of its own, and none is 127.0.0.1, which Nutshell exempts from its limits.
    _networks: Vec<ForwardProxy>,
    _mint: Outside,
}

impl World {
    async fn start(release: Nutshell, variables: &[(&'static str, &str)], funds: u64) -> Result<(Self, Market)> {
        let (sandbox, mint) = (Sandbox::start().await?, Outside::nutshell(release, 100).await?);
        let (front, relay) = (FaultProxy::start(mint.url.as_str()).await?, Relay::capped_at(500).await?);
        relay.limit_events_per_minute(8);
        let networks = try_join_all([2, 3, 4].map(ForwardProxy::for_client)).await?;
        let mut homes = Market::homes(&sandbox, front.url.as_str(), variables).await?;
        for (home, network) in homes.iter_mut().zip(&networks) {
            *home =
                home.clone().with("EARNEST_RELAYS", relay.url.as_str()).with("EARNEST_PROXY", &network.url("socks5h"));
        }
        let market = Market::with_homes(sandbox, front.url.as_str(), homes, funds).await?;
        Ok((Self { front, relay, _networks: networks, _mint: mint }, market))
    }

    /// How many swaps in a row the mint takes from a new client.
    async fn swaps_allowed(&self) -> Result<usize> {
        let client = reqwest::Client::builder().no_proxy().local_address(Some([127, 0, 0, 9].into())).build()?;
        let empty_swap = serde_json::json!({ "inputs": [], "outputs": [] });
        let mut allowed = 0;
        while allowed < 100
            && client.post(self.front.url.join("v1/swap")?).json(&empty_swap).send().await?.status() != 429
        {
            allowed += 1;
        }
        Ok(allowed)
    }
}

async fn bounties_are_paid_and_refunded(release: Nutshell) -> Result<()> {
    let (world, market) = World::start(release, &[], 1000).await?;
    market.play_all().await?;
    assert_eq!(world.relay.rate_limited(), 0, "three pages fit into a relay's minute");
    assert_eq!(world.front.rate_limited(), 0);
    assert!(world.swaps_allowed().await? <= 20, "the mint's limit is off");
    Ok(())
}

#[tokio::test]
#[ignore = "needs the Nutshell that scripts/interop installs"]
async fn bounties_are_paid_and_refunded_at_nutshell_0_18_2() -> Result<()> {
    bounties_are_paid_and_refunded(Nutshell::V0_18_2).await
}

#[tokio::test]
#[ignore = "needs the Nutshell that scripts/interop installs"]
async fn bounties_are_paid_and_refunded_at_nutshell_0_20_1() -> Result<()> {
    bounties_are_paid_and_refunded(Nutshell::V0_20_1).await
}

#[tokio::test]
#[ignore = "needs the Nutshell that scripts/interop installs"]
async fn bounties_are_paid_and_refunded_at_nutshell_0_21_0() -> Result<()> {
    bounties_are_paid_and_refunded(Nutshell::V0_21_0).await
}

#[tokio::test]
#[ignore = "needs the Nutshell that scripts/interop installs"]
async fn with_the_oracle_down_each_nutshell_refunds_an_escrow_that_opens_both_ways() -> Result<()> {
    let refunded_at = async |release| {
        let (world, mut market) = World::start(release, &BRIEF, 1000).await?;
        world.front.fail_once("/swap", Fault::StallReply);
        let mut asking = market.homes[0].start(&market.ask(&market.page("/price"), &["--deadline", "12s"]))?;
        eventually(world.front.stalled()).await?;
        asking.process.kill().await?;
        market.oracle.process.kill().await?;
        let is_settled = |_, recovery: &Value| recovery["bounties"][0]["stage"] == "refunded";
        market.homes[0].until(&["recover"], is_settled).await?;
        assert_eq!(market.issuer.spend(&market.homes[0].send_all().await?).await?, 998, "{release:?}");
        anyhow::Ok(())
    };
    try_join_all([Nutshell::V0_18_2, Nutshell::V0_20_1, Nutshell::V0_21_0].map(refunded_at)).await.map(drop)
}

#[tokio::test]
#[ignore = "needs the Nutshell that scripts/interop installs"]
async fn each_nutshell_splits_a_batchs_escrow_and_takes_a_rest_of_dust_after_its_locktime() -> Result<()> {
    let split_at = async |release| {
        let (_world, mut market) = World::start(release, &BRIEF, 1000).await?;
        let paths = ["/price?1", "/price?2", "/price?3", "/price?4", "/price?5", "/status/404"];
        let list = paths.map(|path| market.page(path)).join("\n");
        for (bid, pay, dust) in [("1", 5, 1), ("4", 20, 0)] {
            let survey = ["survey", "-", "--bid", bid, "--oracle", &market.oracle_key, "--deadline", "15s"];
            assert_eq!(market.homes[0].run_with_input(&survey, list.as_bytes()).await?.status, 0);
            assert_eq!(market.worker.until("paid").await?["amount"], pay, "{release:?}");
            assert_eq!(market.homes[0].balance().await?[1], dust, "{release:?}");
            // The dust is swapped with the next rest, by when its locktime has passed.
            tokio::time::sleep(std::time::Duration::from_secs(18 * dust)).await;
        }
        anyhow::Ok(())
    };
    try_join_all([Nutshell::V0_18_2, Nutshell::V0_20_1, Nutshell::V0_21_0].map(split_at)).await.map(drop)
}

#[tokio::test]
#[ignore = "needs the Nutshell that scripts/interop installs"]
async fn an_htlc_is_locked_only_at_the_nutshell_that_enforces_it() -> Result<()> {
    for release in [Nutshell::V0_18_2, Nutshell::V0_20_1, Nutshell::V0_21_0] {
        let (_world, mut market) = World::start(release, &[], 1000).await?;
        let (status, answer) =
            market.homes[0].try_json(&market.ask(&market.page("/price"), &["--escrow", "htlc"])).await?;
        if release == Nutshell::V0_21_0 {
            assert_eq!((status, &market.worker.until("paid").await?["amount"]), (0, &100.into()));
            let missing = market.page("/status/404");
            let (_, failed) = market.homes[0].try_json(&market.ask(&missing, &["--escrow", "htlc"])).await?;
            assert_eq!(failed["stage"], "refunded", "{failed}");
        } else {
            assert_eq!((status, &answer["error"]["code"]), (1, &"unsound_mint".into()));
            assert_eq!(market.homes[0].balance().await?, [1000, 0, 0]);
        }
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs the Nutshell that scripts/interop installs, and waits out its limit"]
async fn thirty_six_bounties_in_a_row_are_all_paid_with_one_refusal_for_each_role_at_most() -> Result<()> {
    let (world, mut market) = World::start(Nutshell::V0_18_2, &[], 4096).await?;
    let began = std::time::Instant::now();
    for _ in 0..36 {
        assert_eq!(market.homes[0].json(&market.ask(&market.page("/price"), &[])).await?["body"], Site::PRICE);
    }
    for _ in 0..36 {
        assert!(market.worker.until("paid").await?["amount"].as_u64() >= Some(100));
    }
    let refused = world.front.rate_limited();
    println!("36 bounties were paid in {:.0?}, and the mint refused {refused} requests", began.elapsed());
    assert!((1..=3).contains(&refused), "{refused}");
    assert!(world.relay.rate_limited() > 0, "the relay's limit was never reached");
    Ok(())
}
