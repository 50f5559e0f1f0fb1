//! A full disk, and files or rows that are damaged.

use anyhow::Result;
use earnest_net::{Address, Limits, Request};
use earnest_node::RunningOracle;
use earnest_protocol::message::MessageType;
use earnest_protocol::requester::RequesterStatus;
use earnest_sandbox::{RelayFault, Sandbox, Site};

use crate::cast::*;

/// While this lives, the home's bounties cannot be stored.
struct FullDisk(rusqlite::Connection);

impl FullDisk {
    fn under(cast: &Cast, home: &str) -> Result<Self> {
        let database = cast.database(home)?;
        database.execute_batch(
            "CREATE TRIGGER full_disk BEFORE UPDATE ON counters BEGIN SELECT raise(FAIL, 'the disk is full'); END",
        )?;
        Ok(Self(database))
    }
}

impl Drop for FullDisk {
    fn drop(&mut self) {
        self.0.execute_batch("DROP TRIGGER full_disk").unwrap();
    }
}

fn has_seen(cast: &Cast, wanted: MessageType) -> bool {
    cast.sandbox.relays.iter().all(|relay| relay.seen().iter().any(|event| is_a(event, wanted)))
}

/// Waits until the Oracle's `/health` names this problem, or none.
async fn until_health_says(cast: &Cast, oracle: &RunningOracle, problem: Option<&str>) -> Result<()> {
    let (net, address) = (cast.sandbox.net()?, Address::configured(oracle.endpoint.join("health")?));
    let limits = Limits { time: std::time::Duration::from_secs(30), bytes: 1000 };
    eventually(async {
        loop {
            let response = net.send(Request::get(address.clone()), limits).await?;
            if serde_json::from_slice::<serde_json::Value>(&response.body)?["problem"].as_str() == problem {
                assert_eq!(response.is_success(), problem.is_none());
                return Ok(());
            }
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
    })
    .await?
}

#[tokio::test]
async fn a_selection_that_came_while_the_workers_disk_was_full_is_taken_afterwards() -> Result<()> {
    let cast = Cast::new().await?;
    let worker = cast.worker.start_worker(cast.worker_options()).await?;
    let mut following = cast.requester.ask(cast.ask("/price"))?;
    until_true(|| has_seen(&cast, MessageType::Quote)).await?;
    let full = FullDisk::under(&cast, "worker")?;
    let mut daemons = Daemons { worker, oracle: cast.oracle.start_oracle(Sandbox::oracle_options(0)).await? };
    while eventually(following.next()).await? != RequesterStatus::Accepted {}
    assert_eq!(home(&cast.worker).bounties(1)?.bounties[0].stage, Stage::Quoted);

    drop(full);
    assert_eq!(eventually(following.outcome(|_| {})).await??.body(), Some(Site::PRICE));
    assert_eq!(daemons.pay().await?, Ok(100));
    Ok(())
}

#[tokio::test]
async fn an_oracle_is_unwell_while_its_disk_is_full_or_no_relay_takes_its_events() -> Result<()> {
    let cast = Cast::new().await?;
    let daemons = cast.daemons().await?;
    let full = FullDisk::under(&cast, "oracle")?;
    let oracle = cast.oracle.public_key();
    for relay in &cast.sandbox.relays {
        relay.set_rule(move |event| if event.pubkey == oracle { RelayFault::Refuse } else { RelayFault::None });
    }
    let mut following = cast.requester.ask(cast.ask("/price"))?;
    until_health_says(&cast, &daemons.oracle, Some("the database cannot be written")).await?;
    drop(full);
    until_health_says(&cast, &daemons.oracle, Some("no relay takes its events")).await?;

    cast.sandbox.relays.iter().for_each(|relay| relay.set_rule(|_| RelayFault::None));
    assert_eq!(eventually(following.outcome(|_| {})).await??.state(), BountyState::Approved);
    // That bounty may have gone on through the mailbox alone, and the next shows that the relays work.
    assert_eq!(cast.outcome(cast.ask("/price")).await?.state(), BountyState::Approved);
    until_health_says(&cast, &daemons.oracle, None).await
}

#[tokio::test]
async fn an_unreadable_bounty_is_reported_and_holds_up_no_other_refund() -> Result<()> {
    let cast = Cast::brief().await?;
    let [damaged, sound] = cast.stranded().await?;
    cast.database("requester")?
        .execute("UPDATE queries SET state = '{' WHERE id = ?", [damaged.query_id.to_string()])?;
    let funds = home(&cast.requester).balance()?;
    assert_eq!((funds.locked.len(), funds.problems.len()), (1, 1));

    until_true(|| Some(nostr::Timestamp::now()) > sound.refund_at).await?;
    let (before, recovery) = (spendable(&cast.requester), home(&cast.requester).recover().await?);
    assert!(recovery.problems.len() == 1 && recovery.problems[0].contains(&damaged.query_id.to_string()[..8]));
    assert_eq!(spendable(&cast.requester) - before, 104);
    Ok(())
}

#[tokio::test]
async fn a_bounty_that_becomes_unreadable_during_a_recovery_is_passed_over() -> Result<()> {
    let cast = Cast::brief().await?;
    let [damaged, sound] = cast.stranded().await?;
    // The row can be read until the recovery stores its refund.
    cast.database("requester")?.execute_batch(&format!(
        "CREATE TRIGGER damage AFTER UPDATE OF change ON queries WHEN new.id = '{}'
         BEGIN UPDATE queries SET state = '{{' WHERE id = new.id; END",
        damaged.query_id
    ))?;

    until_true(|| Some(nostr::Timestamp::now()) > sound.refund_at.max(damaged.refund_at)).await?;
    let recovery = cast.requester.recover().await?;
    let reported: Vec<_> = recovery.bounties.iter().map(|bounty| (bounty.id, bounty.has_moved)).collect();
    assert_eq!(reported, [(sound.query_id, true)]);
    assert!(recovery.problems.len() == 1 && recovery.problems[0].contains(&damaged.query_id.to_string()[..8]));
    Ok(())
}

#[tokio::test]
async fn a_used_bounties_file_that_is_emptied_or_missing_is_refused_and_not_made_anew() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    drop(sandbox.node("used", 0, sandbox.settings()).await?);
    let file = sandbox.path("used/bounties.db");
    let is_refused = || {
        let opened = earnest_node::Node::open(&sandbox.path("used"), sandbox.net().unwrap(), sandbox.settings());
        opened.is_err_and(|error| error.to_string().contains("bounties.db"))
    };
    std::fs::write(&file, "")?;
    assert!(is_refused() && std::fs::read(&file)?.is_empty());
    std::fs::remove_file(&file)?;
    assert!(is_refused() && !file.exists());
    Ok(())
}
