//! A home that has settled many bounties costs no more to use than a new one.

use anyhow::Result;
use earnest_protocol::BountyId;
use earnest_protocol::message::MessageType;
use earnest_sandbox::{Sandbox, Site};

use crate::cast::*;

const EIGHT_DAYS: u64 = 8 * 86_400;

/// Has this many bounties approved, and their pay and fees collected.
async fn settle(cast: &Cast, count: usize) -> Result<Vec<BountyId>> {
    let (mut daemons, mut ids) = (cast.daemons().await?, Vec::new());
    for _ in 0..count {
        ids.push(cast.outcome(cast.ask("/price")).await?.query_id);
        daemons.pay().await?.unwrap();
    }
    cast.oracle.wallet().redeem(&Default::default()).await?;
    Ok(ids)
}

#[tokio::test]
async fn approved_bounties_are_closed_together_and_never_before_a_new_one() -> Result<()> {
    let cast = Cast::new().await?;
    settle(&cast, 5).await?;
    cast.sandbox.mint_proxy.take_calls();
    assert!(home(&cast.requester).recover().await?.bounties.is_empty());
    let requester = later(&cast.requester, EIGHT_DAYS);
    requester.collect_refunds().await?;
    assert_eq!(cast.sandbox.mint_proxy.take_calls().len(), 0);

    for requests in [1, 0] {
        requester.settle_approved().await?;
        assert_eq!(cast.sandbox.mint_proxy.take_calls().len(), requests);
    }
    Ok(())
}

#[tokio::test]
async fn a_settled_bounty_keeps_little_state_and_all_of_its_evidence() -> Result<()> {
    let cast = Cast::new().await?;
    let id = settle(&cast, 1).await?[0];
    let requester = later(&cast.requester, EIGHT_DAYS);
    requester.recover().await?;
    later(&cast.worker, EIGHT_DAYS).recover().await?;
    let bytes =
        |home| anyhow::Ok(cast.database(home)?.query_row("SELECT length(state) FROM queries", [], |row| row.get(0))?);
    let kept: [usize; 2] = [bytes("requester")?, bytes("worker")?];
    assert!(kept[0] < 10_000 && kept[1] < 6_000, "{kept:?}");
    assert_eq!(requester.report(id).await?.body(), Some(Site::PRICE));
    Ok(())
}

#[tokio::test]
async fn restarted_daemons_download_no_event_of_a_settled_bounty_but_its_request() -> Result<()> {
    let cast = Cast::new().await?;
    // With an outside prover, so that the relays hold all of their events.
    let prover = cast.prover()?;
    let mut daemons = cast.daemons_with(&prover).await?;
    for _ in 0..3 {
        cast.outcome(cast.ask_of(&prover, "/price")).await?;
        assert_eq!(daemons.pay().await?, Ok(100));
    }
    drop(daemons);
    let relay = &cast.sandbox.relays[0];
    relay.take_served();
    let _worker = cast.reopen("worker", cast.sandbox.settings())?.start_worker(cast.worker_options()).await?;
    let _oracle = cast.reopen("oracle", cast.sandbox.settings())?.start_oracle(Sandbox::oracle_options(0)).await?;
    let mut served = Vec::new();
    until_true(|| {
        served.extend(relay.take_served());
        served.iter().filter(|event| is_a(event, MessageType::Request)).count() >= 2 * 3
    })
    .await?;
    tokio::time::sleep(std::time::Duration::from_millis(300)).await;
    served.extend(relay.take_served());
    // Each daemon's subscription to new events begins with the newest stored one.
    served.retain(|event| MessageType::of(event).is_some_and(|kind| kind != MessageType::Request));
    assert_eq!(served.len(), 2);
    Ok(())
}
