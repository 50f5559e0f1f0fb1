//! Roles that are stopped dead, and roles that run twice.

use anyhow::Result;
use earnest_node::Error;
use earnest_protocol::message::MessageType;
use earnest_protocol::requester::RequesterStatus;
use earnest_protocol::worker;
use earnest_sandbox::{Fault, ForwardProxy, Sandbox, Site};
use earnest_wallet::Kind;

use crate::cast::*;

fn distinct(cast: &Cast, wanted: MessageType) -> usize {
    cast.events().iter().filter(|event| is_a(event, wanted)).count()
}

fn assert_one_of_each(cast: &Cast) {
    use MessageType::*;
    assert_eq!(
        [Request, Commitment, Quote, Selection, Acceptance, Result, Verdict].map(|message| distinct(cast, message)),
        [1; 7]
    );
    let history = cast.requester.wallet().history(100).unwrap();
    assert_eq!(history.iter().filter(|operation| operation.kind == Kind::Lock).count(), 1);
}

async fn restart(cast: &Cast, daemons: Daemons) -> Result<Daemons> {
    let address = daemons.oracle.listening_on;
    drop(daemons);
    let oracle = cast.oracle_again(address).await?;
    Ok(Daemons { oracle, worker: cast.worker.start_worker(cast.worker_options()).await? })
}

async fn finish(cast: &Cast, id: earnest_protocol::BountyId) -> Result<()> {
    assert_eq!(eventually(cast.requester.follow(id).await?.outcome(|_| {})).await??.body(), Some(Site::PRICE));
    until_true(|| spendable(&cast.worker) > 0).await?;
    assert_one_of_each(cast);
    assert_eq!(cast.ledger().await?, [894, 100, 3]);
    Ok(())
}

#[tokio::test]
async fn invariant_16_all_roles_stop_after_any_step_and_every_sat_is_accounted_for() -> Result<()> {
    for steps in 1.. {
        let cast = Cast::new().await?;
        let mut daemons = cast.daemons().await?;
        let mut following = cast.requester.ask(cast.ask("/price"))?;
        let (id, mut was_paid) = (following.id(), false);
        for _ in 0..steps {
            tokio::select! {
                _ = following.next() => {}
                _ = daemons.oracle.service.next() => {}
                Some(update) = daemons.worker.next() => was_paid = matches!(update.status, worker::WorkerStatus::Paid { .. }),
            }
            if was_paid {
                assert!(steps > 10);
                return Ok(());
            }
        }
        drop(following);
        let _daemons = restart(&cast, daemons).await?;
        finish(&cast, id).await?;
    }
    Ok(())
}

#[tokio::test]
async fn invariant_16_all_roles_stop_on_either_side_of_each_swap() -> Result<()> {
    // The first swap locks the escrow and the second redeems it.
    for (swap, reaches_the_mint) in [(1, false), (1, true), (2, false), (2, true)] {
        let cast = Cast::new().await?;
        let daemons = cast.daemons().await?;
        let mut swaps = 0;
        cast.sandbox.mint_proxy.set_rule(move |call| {
            swaps += usize::from(call.path == "/v1/swap");
            match (call.path == "/v1/swap" && swaps == swap, reaches_the_mint) {
                (false, _) => Fault::None,
                (true, false) => Fault::StallRequest,
                (true, true) => Fault::StallReply,
            }
        });
        let following = cast.requester.ask(cast.ask("/price"))?;
        eventually(cast.sandbox.mint_proxy.stalled()).await?;
        let id = following.id();
        drop(following);
        let _daemons = restart(&cast, daemons).await?;
        finish(&cast, id).await?;
    }
    Ok(())
}

#[tokio::test]
async fn invariant_05_two_nodes_of_one_home_that_drive_one_query_make_one_escrow() -> Result<()> {
    let cast = Cast::new().await?;
    let mut first = cast.requester.ask(cast.ask("/price"))?;
    let mut second = cast.reopen("requester", cast.sandbox.settings())?.follow(first.id()).await?;
    let _daemons = cast.daemons().await?;
    assert!(matches!(
        cast.reopen("oracle", cast.sandbox.settings())?.start_oracle(Sandbox::oracle_options(0)).await,
        Err(Error::AlreadyRunning(_))
    ));
    let (one, other) = eventually(async { tokio::try_join!(first.outcome(|_| {}), second.outcome(|_| {})) }).await??;
    assert!(matches!(one.status, RequesterStatus::Ended { .. }) && one.status == other.status);
    finish(&cast, one.query_id).await
}

#[tokio::test]
async fn recover_collects_the_pay_of_a_worker_that_stopped_after_submitting() -> Result<()> {
    let cast = Cast::new().await?;
    let mut daemons = cast.daemons().await?;
    let mut following = cast.requester.ask(cast.ask("/price"))?;
    until(&mut daemons.worker, |status| *status == worker::WorkerStatus::Submitted).await?;
    drop(daemons.worker);
    cast.worker.recover().await?;
    eventually(following.outcome(|_| {})).await??;
    cast.worker.recover().await?;
    assert_eq!(cast.ledger().await?[1], 100);
    Ok(())
}

#[tokio::test]
async fn a_requester_that_comes_back_after_the_deadline_hears_of_the_approval() -> Result<()> {
    let cast = Cast::new().await?;
    let mut daemons = cast.daemons().await?;
    let mut following = cast.requester.ask(cast.ask("/price"))?;
    while eventually(following.next()).await? != RequesterStatus::Accepted {}
    let id = following.id();
    drop(following);
    assert_eq!(daemons.pay().await?, Ok(100));
    let later = later(&cast.requester, 900);
    assert_eq!(eventually(later.follow(id).await?.outcome(|_| {})).await??.body(), Some(Site::PRICE));
    assert_eq!(cast.ledger().await?, [894, 100, 3]);
    Ok(())
}

#[tokio::test]
async fn a_requester_whose_machine_slept_past_the_deadline_hears_of_the_approval() -> Result<()> {
    let (cast, network) = (Cast::new().await?, ForwardProxy::start().await?);
    let (laptop, clock) = with_a_hand_on_the_clock(&cast.behind(&network, &cast.requester, "requester")?);
    let _oracle = cast.oracle.start_oracle(cast.judging_by(r#"echo '{"approve":true}'"#)?).await?;
    let asked = laptop.ask(cast.ask_for(earnest_protocol::requester::Wanted::Task))?;
    let mut hired = cast.hire_for(asked, vec![cast.oracle.public_key()]).await?;
    while eventually(hired.following.next()).await? != RequesterStatus::Accepted {}

    // The connections of a machine that sleeps stay open, and bring nothing.
    network.freeze_connections();
    hired.assignment.submit(files([b"three swans".to_vec()])).await?;
    eventually(hired.assignment.until(|_| false, |_| {})).await??;
    clock.advance(900);
    assert_eq!(eventually(hired.following.outcome(|_| {})).await??.state(), BountyState::Approved);
    Ok(())
}
