//! Floods, crowds and slow mints.

use std::time::Duration;

use anyhow::Result;
use earnest_net::relay::{Relays, Transport};
use earnest_node::WorkerOptions;
use earnest_protocol::requester::{Ask, Requester, RequesterStatus};
use earnest_protocol::{Env, Timing};
use earnest_sandbox::{Fault, Relay, Sandbox, Site, fund};
use earnest_wallet::CurrencyUnit::Sat;
use futures_util::future::try_join_all;
use nostr::{Keys, Timestamp};

use crate::cast::*;

/// Publishes requests that nobody will ever follow up.
async fn flood(cast: &Cast, count: usize, seconds_open: u64) -> Result<()> {
    let relays = Relays::new(cast.sandbox.net()?, Vec::new());
    let (identity, keyring, rng) = (&Keys::generate(), &Default::default(), &mut rand::SeedableRng::seed_from_u64(1));
    for _ in 0..count {
        let env = &mut Env {
            now: Timestamp::now(),
            timing: Timing::default(),
            identity,
            keyring,
            records: &Default::default(),
            rng,
        };
        let query = Requester::open(Ask { time_allowed: seconds_open, ..cast.ask("/price") }, env)?;
        relays.publish(&cast.sandbox.relays[0].url, &query.outbox.iter().next().unwrap().event).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_bounty_is_paid_straight_after_1000_requests_that_expire_in_5_seconds() -> Result<()> {
    let cast = Cast::new().await?;
    let mut daemons = cast.daemons().await?;
    flood(&cast, 1000, 5).await?;
    assert_eq!((cast.outcome(cast.ask("/price")).await?.body(), daemons.pay().await?), (Some(Site::PRICE), Ok(100)));
    Ok(())
}

#[tokio::test]
async fn a_worker_whose_table_is_full_of_expired_quotes_quotes_again() -> Result<()> {
    let cast = Cast::new().await?;
    let worker = cast.worker.start_worker(WorkerOptions { max_jobs: 2000, ..cast.worker_options() }).await?;
    flood(&cast, 1000, 60).await?;
    let database = cast.database("worker")?;
    until_true(|| database.query_row("SELECT count(*) FROM queries", [], |row| row.get(0)) == Ok(1000)).await?;
    drop(worker);

    let _worker = later(&cast.worker, 61).start_worker(cast.worker_options()).await?;
    let _oracle = cast.oracle.start_oracle(Sandbox::oracle_options(0)).await?;
    let mut following = cast.requester.ask(cast.ask("/price"))?;
    while eventually(following.next()).await? != RequesterStatus::Accepted {}
    Ok(())
}

/// Posts all at once and has one node attend to them, as `serve` does.
async fn all_settle(bounties: u64, page_size: usize) -> Result<()> {
    let relay = Relay::capped_at(page_size).await?;
    let cast = Cast::with(Default::default(), |settings| settings.relays = vec![relay.url.clone()]).await?;
    fund(cast.requester.wallet(), &cast.sandbox.mint_url, 110 * bounties, &Sat).await?;
    let _oracle = cast.oracle.start_oracle(Sandbox::oracle_options(0)).await?;
    let mut workers = Vec::new();
    for number in 0..4 {
        let node = cast.sandbox.node(&format!("worker {number}"), 0, cast.worker.settings().clone()).await?;
        workers.push((node.start_worker(cast.worker_options()).await?, node));
    }
    let _attending = cast.requester.run_in_background();
    for _ in 0..bounties {
        cast.post(&cast.order(serde_json::json!({}))).await?;
    }
    let database = cast.database("requester")?;
    let count = "SELECT count(*) FROM queries WHERE standing = 'approved'";
    until_true(|| database.query_row(count, [], |row| row.get(0)) == Ok(bounties)).await?;
    until_true(|| workers.iter().map(|(_, node)| spendable(node)).sum::<u64>() >= 100 * bounties).await
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "slow: the second tier runs it"]
async fn two_hundred_bounties_at_once_all_settle_over_pages_of_500() -> Result<()> {
    all_settle(200, 500).await
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "slow: the second tier runs it"]
async fn a_hundred_and_twenty_bounties_at_once_all_settle_over_pages_of_20() -> Result<()> {
    all_settle(120, 20).await
}

#[tokio::test(flavor = "multi_thread")]
async fn twenty_bounties_at_once_all_settle_over_pages_of_5() -> Result<()> {
    all_settle(20, 5).await
}

#[tokio::test]
async fn an_oracle_that_restarts_into_a_crowded_second_finds_its_selection() -> Result<()> {
    let relay = Relay::capped_at(5).await?;
    let cast = Cast::with(Default::default(), |settings| settings.relays = vec![relay.url.clone()]).await?;
    let oracle = cast.oracle.start_oracle(Sandbox::oracle_options(0)).await?;
    let mut following = cast.requester.ask(Ask { relays: vec![relay.url.clone()], ..cast.ask("/price") })?;
    while !matches!(eventually(following.next()).await?, RequesterStatus::Committed { .. }) {}
    let options = earnest_node::OracleOptions { listen: oracle.listening_on, ..Sandbox::oracle_options(0) };
    drop(oracle);

    let _worker = cast.worker.start_worker(cast.worker_options()).await?;
    let is_selection = |event: &nostr::Event| is_a(event, earnest_protocol::message::MessageType::Selection);
    until_true(|| relay.seen().iter().any(is_selection)).await?;
    let selection = relay.seen().into_iter().find(is_selection).unwrap();
    let relays = Relays::new(cast.sandbox.net()?, Vec::new());
    for _ in 0..200 {
        let copy = nostr::EventBuilder::new(selection.kind, "").tags(selection.tags.clone());
        relays
            .publish(&relay.url, &copy.custom_created_at(selection.created_at).sign_with_keys(&Keys::generate())?)
            .await?;
    }
    let _oracle = cast.oracle.start_oracle(options).await?;
    assert_eq!(eventually(following.outcome(|_| {})).await??.body(), Some(Site::PRICE));
    Ok(())
}

#[tokio::test]
async fn a_second_ask_counts_on_the_change_of_the_first() -> Result<()> {
    let cast = Cast::new().await?;
    let requester = cast.sandbox.node("just enough", 225, cast.sandbox.settings()).await?;
    let _daemons = cast.daemons().await?;
    cast.sandbox.mint_proxy.set_rule(|_| Fault::Delay(Duration::from_millis(200)));
    let first = requester.ask(cast.ask("/price"))?;
    until_true(|| spendable(&requester) < 100).await?;
    let second =
        requester.ask(home(&requester).prepare(cast.order(serde_json::json!({})).parse(&[])?, |_| {}).await?)?;
    let outcomes = [first, second].map(async |mut following| following.outcome(|_| {}).await);
    assert!(eventually(try_join_all(outcomes)).await??.iter().all(|report| report.state() == BountyState::Approved));
    Ok(())
}
