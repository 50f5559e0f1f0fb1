//! What a home remembers of Workers, the counts that an Oracle publishes, and how both reach a Requester's choice.

use std::time::{Duration, Instant};

use anyhow::Result;
use earnest_net::relay::Transport;
use earnest_node::{Node, OracleOptions, Service, Settings, WorkerOptions};
use earnest_protocol::Count;
use earnest_protocol::message::WorkerCounts;
use earnest_protocol::requester::Ask;
use earnest_protocol::worker::{Policy, WorkerStatus};
use earnest_sandbox::{Relay, Sandbox};
use nostr::{Event, EventBuilder, Keys, PublicKey, Tag, Timestamp};
use serde_json::json;

use crate::cast::*;

fn counts_at(relay: &Relay) -> Vec<Event> {
    relay.seen().into_iter().filter(|event| event.kind == WorkerCounts::KIND).collect()
}

fn count_in(event: &Event, worker: PublicKey) -> Option<Count> {
    WorkerCounts::read(event.clone(), Timestamp::now()).unwrap().workers.get(&worker).copied()
}

fn delivered(times: u64) -> Option<Count> {
    Some(Count { delivered: times, failed: 0 })
}

/// The cast's Worker asks 100, and the one that this starts asks 10.
async fn start_a_cheaper_worker(cast: &Cast) -> Result<(Node, Service<WorkerStatus>)> {
    let node = cast.sandbox.node("cheaper", 0, cast.sandbox.settings()).await?;
    let usual = cast.worker_options();
    let policy = Policy { price: Some(10.into()), ..usual.policy.clone() };
    let service = node.start_worker(WorkerOptions { policy, ..usual }).await?;
    Ok((node, service))
}

async fn publish_failures(cast: &Cast, author: &Keys, worker: PublicKey) -> Result<()> {
    let content = json!({ "version": 1, "workers": { worker.to_hex(): { "delivered": 0, "failed": 5 } } });
    let tags = [Tag::identifier("earnest-v1"), Tag::expiration(Timestamp::now() + 600)];
    let event = EventBuilder::new(WorkerCounts::KIND, content.to_string()).tags(tags).sign_with_keys(author)?;
    let relays = cast.sandbox.settings().transport(&cast.sandbox.net()?);
    Ok(relays.publish(&cast.sandbox.relays[1].url, &event).await?)
}

/// Whom a Requester hires that has both quotes before it.
async fn choice_of(cast: &Cast, requester: &Node) -> Result<Option<PublicKey>> {
    let mut following = requester.ask(Ask { compare_for: 2, ..cast.ask("/price") })?;
    Ok(eventually(following.outcome(|_| {})).await??.worker)
}

#[tokio::test]
async fn a_delivery_counts_once_and_outlives_its_bounty() -> Result<()> {
    let cast = Cast::new().await?;
    let mut daemons = cast.daemons().await?;
    let own_count = || anyhow::Ok(cast.requester.store().own_record(cast.worker.public_key())?.map(|own| own.count));
    let first = cast.outcome(cast.ask("/price")).await?;
    cast.outcome(cast.ask("/price")).await?;
    assert_eq!([daemons.pay().await?, daemons.pay().await?], [Ok(100), Ok(100)]);
    assert_eq!(own_count()?, delivered(2));

    // Closing the bounties stores each again.
    cast.oracle.wallet().recover().await?;
    let much_later = later(&cast.requester, 30 * 24 * 3600);
    much_later.recover().await?;
    home(&much_later).forget_bounty(first.query_id).await?;
    assert_eq!(own_count()?, delivered(2));
    Ok(())
}

#[tokio::test]
async fn an_oracle_publishes_what_it_has_judged_but_nothing_of_invited_bounties() -> Result<()> {
    let cast = Cast::new().await?;
    let mut daemons = cast.daemons().await?;
    let relay = &cast.sandbox.relays[0];
    let worker = cast.worker.public_key();
    cast.outcome(cast.ask("/price")).await?;
    until_true(|| !counts_at(relay).is_empty()).await?;
    assert_eq!(count_in(&counts_at(relay)[0], worker), delivered(1));

    cast.outcome(Ask { invited: vec![worker], ..cast.ask("/price") }).await?;
    assert_eq!([daemons.pay().await?, daemons.pay().await?], [Ok(100), Ok(100)]);
    let to_be_published: u64 =
        cast.database("oracle")?.query_row("SELECT delivered FROM records", [], |row| row.get(0))?;
    assert_eq!(to_be_published, 1);
    assert_eq!(cast.requester.store().own_record(worker)?.map(|own| own.count), delivered(2));
    Ok(())
}

#[tokio::test]
async fn counts_are_published_at_most_once_a_minute_even_across_a_restart() -> Result<()> {
    let cast = Cast::new().await?;
    let (oracle, clock) = with_a_hand_on_the_clock(&cast.oracle);
    let relay = &cast.sandbox.relays[0];
    let worker = cast.worker.public_key();
    let database = cast.database("oracle")?;
    database.execute(r#"INSERT INTO records VALUES ('oracle', ?, 1, 0, '"delivered"', 0, 1)"#, [worker.to_hex()])?;
    let running = oracle.start_oracle(Sandbox::oracle_options(0)).await?;
    until_true(|| !counts_at(relay).is_empty()).await?;

    database.execute("UPDATE records SET delivered = 2", [])?;
    drop(running);
    let _running = oracle.start_oracle(Sandbox::oracle_options(0)).await?;
    tokio::time::sleep(Duration::from_millis(1500)).await;
    assert_eq!(counts_at(relay).len(), 1);
    clock.advance(60);
    until_true(|| counts_at(relay).len() == 2).await?;
    assert_eq!(count_in(&counts_at(relay)[1], worker), delivered(2));
    Ok(())
}

#[tokio::test]
async fn a_flood_of_judged_keys_leaves_the_best_and_the_latest_in_one_small_event() -> Result<()> {
    let cast = Cast::new().await?;
    let keys: Vec<_> = (0..1000).map(|_| Keys::generate().public_key()).collect();
    let mut database = cast.database("oracle")?;
    let rows = database.transaction()?;
    for (number, key) in keys.iter().enumerate() {
        let deliveries = if number < 100 { 2_000_000_000 - number } else { 0 };
        let sql = r#"INSERT INTO records VALUES ('oracle', ?, ?, 1000000000, '"failed"', 0, ?)"#;
        rows.execute(sql, (key.to_hex(), deliveries, number))?;
    }
    rows.commit()?;
    let relay = &cast.sandbox.relays[0];

    let unlisted = cast.oracle.start_oracle(OracleOptions { is_listed: false, ..Sandbox::oracle_options(0) }).await?;
    tokio::time::sleep(Duration::from_millis(300)).await;
    assert!(counts_at(relay).is_empty());
    drop(unlisted);

    let _oracle = cast.oracle.start_oracle(Sandbox::oracle_options(0)).await?;
    until_true(|| !counts_at(relay).is_empty()).await?;
    let counts = WorkerCounts::read(counts_at(relay).remove(0), Timestamp::now())?;
    assert_eq!(counts.workers.len(), WorkerCounts::MAX_WORKERS);
    assert_eq!([0, 500, 999].map(|number| counts.workers.contains_key(&keys[number])), [true, false, true]);
    Ok(())
}

#[tokio::test]
async fn a_requester_goes_by_its_own_oracles_counts_and_by_nobody_elses() -> Result<()> {
    let cast = Cast::new().await?;
    let oracle_options = OracleOptions { is_listed: false, ..Sandbox::oracle_options(0) };
    let _oracle = cast.oracle.start_oracle(oracle_options).await?;
    let _worker = cast.worker.start_worker(cast.worker_options()).await?;
    let (cheaper, _service) = start_a_cheaper_worker(&cast).await?;

    publish_failures(&cast, &Keys::generate(), cheaper.public_key()).await?;
    assert_eq!(choice_of(&cast, &cast.requester).await?, Some(cheaper.public_key()));

    publish_failures(&cast, &keys_of(&cast.oracle), cheaper.public_key()).await?;
    let newcomer = cast.sandbox.node("newcomer", FUNDED, cast.sandbox.settings()).await?;
    assert_eq!(choice_of(&cast, &newcomer).await?, Some(cast.worker.public_key()));
    Ok(())
}

#[tokio::test]
async fn a_failure_that_another_process_has_seen_counts_in_the_next_choice() -> Result<()> {
    let cast = Cast::new().await?;
    let _daemons = cast.daemons().await?;
    let (cheaper, _service) = start_a_cheaper_worker(&cast).await?;
    assert_eq!(choice_of(&cast, &cast.requester).await?, Some(cheaper.public_key()));

    let sql = r#"UPDATE counters SET changes = changes + 1;
        UPDATE records SET failed = 1, last = '"failed"', change = (SELECT changes FROM counters)"#;
    cast.database("requester")?.execute_batch(sql)?;
    assert_eq!(choice_of(&cast, &cast.requester).await?, Some(cast.worker.public_key()));
    Ok(())
}

#[tokio::test]
async fn a_relay_that_never_answers_does_not_hold_the_choice_up() -> Result<()> {
    let cast = Cast::new().await?;
    let _daemons = cast.daemons().await?;
    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let relays = vec![format!("ws://{}", silent.local_addr()?).parse()?];
    // The counts are asked of the node's own relay, and the bounty goes over the sandbox's.
    let requester = cast.reopen("requester", Settings { relays, ..cast.sandbox.settings() })?;
    let began = Instant::now();
    let mut following = requester.ask(cast.ask("/price"))?;
    assert_eq!(eventually(following.outcome(|_| {})).await??.paid(), 100.into());
    assert!(began.elapsed() < Duration::from_secs(8), "{:?}", began.elapsed());
    Ok(())
}
