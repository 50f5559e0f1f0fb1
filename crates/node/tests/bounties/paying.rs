//! Bounties with nothing going wrong on the way.

use anyhow::Result;
use earnest_app::Narrate;
use earnest_evidence::{Method, Target};
use earnest_node::{OracleOptions, Settings, WorkerOptions};
use earnest_protocol::message::MessageType;
use earnest_protocol::requester::{Ask, Ending, Page, RequesterStatus};
use earnest_protocol::{oracle, worker};
use earnest_sandbox::{Sandbox, Site, demo};
use nostr::JsonUtil;

use crate::cast::*;

#[tokio::test]
async fn the_demos_ledger_adds_up_to_the_sat() -> Result<()> {
    let ledger = demo::play(&|_| {}).await?;
    assert_eq!((ledger.funded, ledger.worker), (1000, if cfg!(target_os = "linux") { 360 } else { 300 }));
    assert!(ledger.oracle >= 6 && ledger.mint_fees > 0);
    Ok(())
}

#[tokio::test]
async fn relays_and_mailboxes_see_neither_the_money_nor_the_answer() -> Result<()> {
    let cast = Cast::new().await?;
    let mut daemons = cast.daemons().await?;
    cast.outcome(cast.ask("/price")).await?;
    daemons.pay().await?.unwrap();
    let seen: String = cast.events().iter().map(|event| event.as_json()).collect();
    assert!(
        seen.contains("payment-required")
            && !["cashuB", "green tea", "preimage", "job_key"].iter().any(|secret| seen.contains(secret))
    );
    assert_eq!(cast.ledger().await?, [894, 100, 3]);
    Ok(())
}

#[tokio::test]
async fn a_megabyte_travels_encrypted_through_blossom_or_the_oracles_endpoint() -> Result<()> {
    for (is_witnessed, uses_blossom) in [(false, true), (false, false), (true, true)] {
        let mut cast = Cast::new().await?;
        let blossom = Vec::from_iter(uses_blossom.then(|| cast.sandbox.blossom.url.clone()));
        cast.worker = cast.reopen("worker", Settings { blossom, ..cast.sandbox.settings() })?;
        let prover = cast.prover()?;
        let mut daemons = cast.daemons_with(&prover).await?;
        let path = "/large/1000000";
        let report = cast.outcome(if is_witnessed { cast.ask(path) } else { cast.ask_of(&prover, path) }).await?;
        assert!(report.body() == Some(&Site::large(1_000_000)));
        assert_eq!(daemons.pay().await?, Ok(100));
        let blobs = cast.sandbox.blossom.blobs();
        // The Oracle keeps the proof that it has made itself.
        assert_eq!(blobs.len(), usize::from(uses_blossom && !is_witnessed));
        assert!(blobs.iter().all(|blob| blob.len() > 1_000_000 && !blob.windows(9).any(|bytes| bytes == b"line 0000")));
    }
    Ok(())
}

#[tokio::test]
async fn a_false_claim_pays_nothing_and_is_refunded() -> Result<()> {
    let cast = Cast::new().await?;
    let mut daemons = cast.daemons().await?;
    let report = cast.outcome(cast.sandbox.ask(cast.oracle.public_key(), "/order", &["status=paid"])?).await?;
    assert_eq!((report.state(), report.body()), (BountyState::Rejected, None));
    assert_eq!(daemons.pay().await?, Err("condition_unmet".into()));
    assert_eq!(cast.refund(report.query_id).await?, 100);
    assert_eq!(cast.ledger().await?, [994, 0, 3]);
    Ok(())
}

#[tokio::test]
async fn what_cannot_be_proven_or_is_past_the_notarys_limit_gets_a_plain_reason() -> Result<()> {
    let cast = Cast::new().await?;
    let _daemons = cast.daemons().await?;
    let site = &cast.sandbox.site;
    let stranger = Site::start().await?;
    for (url, reason) in [
        (site.page_at("alert", "/price"), "the TLS alert handshake_failure"),
        (stranger.page("/price"), "does not trust the site's certificate"),
        (site.page("/status/404"), "status 404"),
        (site.page("/large/10000000"), "larger than 8 MiB"),
    ] {
        let report = cast.fetch(Page::public(Target::get(url)?, Vec::new())).await?;
        assert!(report.status.narrate().contains(reason), "{}", report.status.narrate());
        assert!(report.state() == BountyState::Rejected && report.refund_at.is_none());
    }
    // No answer was given away.
    assert!(!cast.events().iter().any(|event| is_a(event, MessageType::Result)));
    Ok(())
}

#[tokio::test]
async fn a_post_is_proven_by_a_worker_that_allows_it_and_the_cheapest_quote_wins() -> Result<()> {
    let cast = Cast::new().await?;
    let _get_only = cast.daemons().await?;
    let mut services = Vec::new();
    for price in [80, 30] {
        let mut options = cast.worker_options();
        (options.policy.price, options.policy.allow_post) = (Some(price.into()), true);
        services.push(
            cast.sandbox.node(&format!("at {price}"), 0, cast.sandbox.settings()).await?.start_worker(options).await?,
        );
    }
    let target = Target::new(cast.sandbox.site.page("/echo"), Method::Post, r#"{"ü":1}"#.into())?;
    let report = cast
        .outcome(Ask { wanted: Page::public(target.clone(), Vec::new()).into(), compare_for: 3, ..cast.ask("/") })
        .await?;
    assert_eq!((report.ending(), report.body()), (Some(&Ending::Approved { paid: 30.into() }), Some(target.body())));
    until(&mut services[1], |status| *status == worker::WorkerStatus::Paid { amount: 30.into() }).await?;
    assert!(home(&cast.worker).bounties(10)?.bounties.is_empty());
    Ok(())
}

#[tokio::test]
async fn many_bounties_at_once_pass_through_one_job_at_a_time() -> Result<()> {
    let cast = Cast::new().await?;
    let worker = cast.worker.start_worker(WorkerOptions { max_jobs: 1, ..cast.worker_options() }).await?;
    let mut daemons = Daemons { worker, oracle: cast.oracle.start_oracle(Sandbox::oracle_options(FEE_PPM)).await? };
    let reports = futures_util::future::try_join_all((0..8).map(|_| cast.outcome(cast.ask("/price")))).await?;
    for report in reports {
        assert_eq!((report.body(), daemons.pay().await?), (Some(Site::PRICE), Ok(100)));
    }
    // Eight fees of 3 and 1 for the mint, redeemed in one swap rather than eight.
    assert_eq!(cast.ledger().await?[1..], [800, 31]);
    Ok(())
}

#[tokio::test]
async fn limit_an_oracle_holds_only_so_many_commitments_and_the_longest_gives_way() -> Result<()> {
    let cast = Cast::new().await?;
    let (node, clock) = with_a_hand_on_the_clock(&cast.oracle);
    let mut oracle = node.start_oracle(OracleOptions { max_open: 2, ..Sandbox::oracle_options(0) }).await?;
    let mut open = Vec::new();
    for _ in 0..2 {
        open.push(cast.requester.ask(cast.ask("/price"))?);
        until(&mut oracle.service, |status| *status == oracle::OracleStatus::Committed).await?;
    }
    let longer = cast.requester.ask(Ask { time_allowed: 3600, ..cast.ask("/price") })?;
    until_true(|| cast.sandbox.relays.iter().all(|relay| relay.seen().iter().any(|event| event.id == longer.id().0)))
        .await?;
    let shorter = cast.requester.ask(Ask { time_allowed: 60, ..cast.ask("/price") })?;
    until_true(|| cast.sandbox.relays[0].seen().iter().any(|event| event.id == shorter.id().0)).await?;
    // None gives way in its first ten seconds, in which its Requester may be locking money.
    assert!(tokio::time::timeout(std::time::Duration::from_millis(600), oracle.service.next()).await.is_err());
    clock.advance(11);
    until(&mut oracle.service, |status| *status == oracle::OracleStatus::Committed).await?;
    let kept: Vec<_> = home(&cast.oracle).bounties(10)?.bounties.iter().map(|summary| summary.query_id).collect();
    assert!(kept.len() == 2 && kept.contains(&shorter.id()) && !kept.contains(&longer.id()));
    Ok(())
}

#[tokio::test]
async fn invariant_14_an_oracle_that_starts_after_a_cancellation_does_not_take_the_query() -> Result<()> {
    let cast = Cast::new().await?;
    let mut worker = cast.worker.start_worker(cast.worker_options()).await?;
    let mut following = cast.requester.ask(cast.ask("/price"))?;
    eventually(worker.next()).await?;
    following.cancel().await?;
    assert_eq!(
        eventually(following.outcome(|_| {})).await??.status,
        RequesterStatus::Ended { ending: Ending::Cancelled, refunded: None }
    );

    // A relay that keeps deleted requests.
    let keeping = earnest_sandbox::Relay::start().await?;
    let relays = earnest_net::relay::Relays::new(cast.sandbox.net()?, Vec::new());
    let seen = cast.sandbox.relays[0].seen();
    let oracle = cast.reopen(
        "oracle",
        Settings { relays: vec![cast.sandbox.relays[0].url.clone(), keeping.url.clone()], ..Settings::default() },
    )?;
    earnest_net::relay::Transport::publish(
        &relays,
        &keeping.url,
        seen.iter().find(|event| is_a(event, MessageType::Request)).unwrap(),
    )
    .await?;
    until(&mut oracle.start_oracle(Sandbox::oracle_options(0)).await?.service, |status| {
        *status == oracle::OracleStatus::Cancelled
    })
    .await?;
    assert_eq!(spendable(&cast.requester), FUNDED);
    Ok(())
}
