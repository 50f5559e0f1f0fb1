//! Relays and mints that limit their clients.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::Result;
use earnest_protocol::message::{MessageType, Visibility};
use earnest_protocol::requester::Ask;
use earnest_sandbox::{Fault, Relay, RelayFault, Site};
use futures_util::future::try_join_all;

use crate::cast::*;

#[tokio::test]
async fn over_a_relay_that_takes_8_events_a_minute_bounties_go_on_through_the_oracles_mailbox() -> Result<()> {
    let relay = Relay::capped_at(500).await?;
    relay.limit_events_per_minute(8);
    let cast = Cast::with(Default::default(), |settings| settings.relays = vec![relay.url.clone()]).await?;
    let mut daemons = cast.daemons().await?;
    let ask = || Ask { relays: vec![relay.url.clone()], ..cast.ask("/price") };
    // All three roles share one address, and so the 8 events. The relay takes no more within this test.
    let four_bounties = async {
        for visibility in [Visibility::RequesterOnly, Visibility::Public].repeat(2) {
            let report = cast.outcome(Ask { visibility, ..ask() }).await?;
            assert_eq!((report.body(), daemons.pay().await?), (Some(Site::PRICE), Ok(100)));
        }
        anyhow::Ok(())
    };
    tokio::time::timeout(Duration::from_secs(55), four_bounties).await??;

    // A result is sent by its Worker, and once more by the Oracle that approves it.
    let offered: Vec<_> =
        relay.seen().iter().filter(|event| !is_a(event, MessageType::Result)).map(|event| event.id).collect();
    assert_eq!(HashSet::<_>::from_iter(&offered).len(), offered.len(), "an event was sent again into the limit");
    assert!((3..=6).contains(&relay.rate_limited()), "{} refusals for three roles", relay.rate_limited());
    Ok(())
}

#[tokio::test]
async fn the_oracle_completes_the_public_record_of_a_requester_that_was_limited_and_left() -> Result<()> {
    let relay = Relay::capped_at(500).await?;
    let cast = Cast::with(Default::default(), |settings| settings.relays = vec![relay.url.clone()]).await?;
    let _daemons = cast.daemons().await?;
    let mut is_limited = true;
    relay.set_rule(move |event| match is_a(event, MessageType::Request) && std::mem::take(&mut is_limited) {
        true => RelayFault::RateLimit,
        false => RelayFault::None,
    });
    until_true(|| !relay.seen().is_empty()).await?;
    let ask = Ask { visibility: Visibility::Public, relays: vec![relay.url.clone()], ..cast.ask("/price") };
    let id = cast.outcome(ask).await?.query_id;

    until_true(|| relay.seen().iter().any(|event| is_a(event, MessageType::Selection))).await?;
    let audited = async {
        loop {
            if let Ok(audit) = home(&cast.oracle).audit(id, &[]).await {
                return anyhow::Ok(audit);
            }
        }
    };
    assert_eq!(eventually(audited).await??.answer.agreed.body.text.as_deref(), Some(Site::PRICE));
    Ok(())
}

#[tokio::test]
async fn pay_that_a_429_held_up_is_collected_in_one_swap() -> Result<()> {
    let cast = Cast::new().await?;
    let mut daemons = cast.daemons().await?;
    let (mut has_refused, worker_swaps) = (false, std::sync::Arc::new(std::sync::atomic::AtomicUsize::new(0)));
    let counted = worker_swaps.clone();
    cast.sandbox.mint_proxy.set_rule(move |call| {
        let is_pay = call.path == "/v1/swap" && call.json().to_string().contains("n_sigs");
        counted.fetch_add(is_pay.into(), std::sync::atomic::Ordering::Relaxed);
        if is_pay && !std::mem::replace(&mut has_refused, true) { Fault::RateLimited(Some(6)) } else { Fault::None }
    });
    try_join_all((0..4).map(|_| cast.outcome(cast.ask("/price")))).await?;
    let mut paid = 0;
    for _ in 0..4 {
        paid += daemons.pay().await?.unwrap();
    }
    // The four escrows carry 4 sats for the mint, and their 16 proofs cost 2.
    assert_eq!((paid, worker_swaps.load(std::sync::atomic::Ordering::Relaxed)), (402, 2));
    Ok(())
}

#[tokio::test]
async fn refunds_that_are_due_together_are_one_swap() -> Result<()> {
    let cast = Cast::brief().await?;
    let reports: [_; 4] = cast.stranded().await?;
    until_true(|| reports.iter().all(|report| Some(nostr::Timestamp::now()) > report.refund_at)).await?;
    cast.sandbox.mint_proxy.take_calls();
    cast.requester.collect_refunds().await?;
    assert_eq!((cast.mint_calls("/v1/swap"), home(&cast.requester).balance()?.locked.len()), (1, 0));
    cast.ledger().await.map(drop)
}
