//! The money of a bounty that fails comes back at once, under each kind of lock.

use std::time::Duration;

use anyhow::Result;
use earnest_node::Report;
use earnest_protocol::START_WITHIN;
use earnest_protocol::message::{EscrowType, Refusal, RefusalCode};
use earnest_protocol::requester::{Ask, Ending, RequesterStatus, Wanted};
use earnest_sandbox::{Call, Fault, Sandbox, skip_ahead};
use nostr::Timestamp;

use crate::cast::*;
use crate::quorums::Bench;

/// A type of escrow, and how many Oracles it has. Of three it takes two.
pub type LockCase = (EscrowType, usize);

pub const LOCKS: [LockCase; 4] =
    [(EscrowType::P2pkQuorum, 1), (EscrowType::Htlc, 1), (EscrowType::P2pkQuorum, 3), (EscrowType::P2pkFrost, 3)];

/// The most that the mint takes for locking the money of one try and for giving it back.
const MINT_FEES: u64 = 8;

impl Bench {
    pub fn under(&self, (escrow_type, oracles): LockCase, ask: Ask) -> Ask {
        Ask { escrow_type, oracles: self.keys()[..oracles].to_vec(), quorum: oracles.min(2), ..ask }
    }

    /// Three Oracles that reject every task, and no Worker.
    async fn strict() -> Result<Self> {
        let cast = Cast::new().await?;
        let options =
            earnest_node::OracleOptions { fee_ppm: FEE_PPM, ..cast.judging_by(r#"echo '{"approve":false}'"#)? };
        Self::without_a_worker(cast, options).await
    }
}

/// Runs one bounty of a single try under each lock, and checks that its escrow is back by the time that it has ended.
/// Each of its Oracles may keep `fee`.
async fn under_each_lock(
    bench: &Bench,
    ask: Ask,
    fee: u64,
    run: impl AsyncFn(Ask) -> Result<Report>,
    is_the_ending: impl Fn(&Ending) -> bool,
) -> Result<()> {
    for lock in LOCKS {
        let before = spendable(&bench.cast.requester);
        let report = run(bench.under(lock, Ask { tries: 1, ..ask.clone() })).await?;
        let spent = before - spendable(&bench.cast.requester);
        assert!(report.ending().is_some_and(&is_the_ending), "{lock:?}: {:?}", report.status);
        assert!(spent <= fee * lock.1 as u64 + MINT_FEES, "{lock:?}: {spent} sats are gone");
        if lock.1 == 1 {
            let cost = report.cost.unwrap();
            assert_eq!([cost.worker, cost.oracles, cost.total], [0, fee, spent].map(Into::into), "{lock:?}");
            assert_eq!(report.refund_at, None);
        }
    }
    Ok(())
}

/// The first Oracle has sat on four bounties and the others on two, and nobody else has been paid.
async fn assert_only_fees_were_paid(bench: &Bench) -> Result<()> {
    let [_, worker, first, second, third] = bench.ledger().await?;
    assert!(worker == 0 && first >= 12 && second >= 6 && third >= 6, "{:?}", [worker, first, second, third]);
    Ok(())
}

#[tokio::test]
async fn a_false_condition_gives_the_escrow_back_at_once() -> Result<()> {
    let bench = Bench::of(Cast::new().await?).await?;
    let cast = &bench.cast;
    let ask = cast.sandbox.ask(cast.oracle.public_key(), "/order", &["status=paid"])?;
    let is_unmet =
        |ending: &_| matches!(ending, Ending::Rejected { failures, .. } if *failures == ["condition_unmet".into()]);
    under_each_lock(&bench, ask, 3, async |ask| cast.outcome(ask).await, is_unmet).await?;
    assert_only_fees_were_paid(&bench).await
}

#[tokio::test]
async fn a_rejected_task_gives_the_escrow_back_at_once() -> Result<()> {
    let bench = Bench::strict().await?;
    let cast = &bench.cast;
    let run = async |ask| {
        let mut hired = cast.hire_for(cast.requester.ask(ask)?, bench.keys()).await?;
        hired.assignment.submit(files([b"no swans".to_vec()])).await?;
        Ok(hired.outcome().await?.0)
    };
    let is_rejected = |ending: &_| matches!(ending, Ending::Rejected { .. });
    under_each_lock(&bench, cast.ask_for(Wanted::Task), 3, run, is_rejected).await?;
    assert_only_fees_were_paid(&bench).await
}

#[tokio::test]
async fn a_person_who_gives_up_gives_the_escrow_back_at_once() -> Result<()> {
    let bench = Bench::strict().await?;
    let cast = &bench.cast;
    let run = async |ask| {
        let mut hired = cast.hire_for(cast.requester.ask(ask)?, bench.keys()).await?;
        hired.assignment.give_up().await?;
        Ok(hired.outcome().await?.0)
    };
    let given_up = Ending::WorkerRefused { refusal: Refusal::because(RefusalCode::Withdrawn, "gave_up") };
    under_each_lock(&bench, cast.ask_for(Wanted::Task), 3, run, |ending| *ending == given_up).await?;
    assert_only_fees_were_paid(&bench).await
}

#[tokio::test]
async fn a_worker_that_never_starts_gives_the_escrow_back_after_ten_seconds() -> Result<()> {
    let bench = Bench::strict().await?;
    let cast = &bench.cast;
    let run = async |ask| {
        let mut following = cast.requester.ask(ask)?;
        cast.puppet_hired(following.id()).await?;
        skip_ahead(START_WITHIN).await;
        Ok(eventually(following.outcome(|_| {})).await??)
    };
    let dropped = Ending::WorkerDropped { refusal: Refusal::because(RefusalCode::Dropped, "not_started") };
    under_each_lock(&bench, cast.ask("/price"), 3, run, |ending| *ending == dropped).await?;
    assert_only_fees_were_paid(&bench).await
}

/// Nobody but the mint has been paid. Two returns of three free an escrow, so only the fee of a third Oracle, whose
/// return came after those, may still wait for the locktime.
async fn assert_the_fees_came_back_too(bench: &Bench) -> Result<()> {
    let mut locked = 0;
    for bounty in home(&bench.cast.requester).bounties(10)?.bounties {
        let state = bench.cast.state_of(bounty.query_id);
        let funded = state.funded().unwrap();
        if !funded.is_settled() {
            assert_eq!((funded.selection().commitments.len(), funded.due_back()), (3, 3.into()));
            assert!(bench.cast.requester.report(bounty.query_id).await?.refund_at.is_some());
            // With its sat for the mint.
            locked += 4;
        }
    }
    assert_eq!(bench.ledger_besides(locked).await?[1..], [0; 4]);
    Ok(())
}

#[tokio::test]
async fn a_cancellation_while_the_mint_locks_gives_the_escrow_and_the_fee_back_at_once() -> Result<()> {
    let bench = Bench::strict().await?;
    let cast = &bench.cast;
    let run = async |ask| {
        cast.sandbox.mint_proxy.take_calls();
        cast.sandbox.mint_proxy.fail_once("/swap", Fault::Delay(Duration::from_millis(200)));
        let mut following = cast.requester.ask(ask)?;
        cast.puppet_quotes(following.id()).await?;
        until_true(|| cast.mint_calls("/v1/swap") > 0).await?;
        following.cancel().await?;
        Ok(eventually(following.outcome(|_| {})).await??)
    };
    under_each_lock(&bench, cast.ask("/price"), 0, run, |ending| *ending == Ending::Cancelled).await?;
    assert_the_fees_came_back_too(&bench).await
}

#[tokio::test]
async fn a_cancellation_before_the_acceptance_gives_the_escrow_and_the_fee_back_at_once() -> Result<()> {
    let bench = Bench::strict().await?;
    let cast = &bench.cast;
    let run = async |ask: Ask| {
        let mut unchecked = 0..ask.oracles.len();
        let oracles = unchecked.clone();
        cast.sandbox.mint_proxy.set_rule(move |call| {
            if is_a_check(call) && unchecked.next().is_some() { Fault::StallRequest } else { Fault::None }
        });
        let mut following = cast.requester.ask(ask)?;
        cast.puppet_quotes(following.id()).await?;
        for _ in oracles {
            eventually(cast.sandbox.mint_proxy.stalled()).await?;
        }
        following.cancel().await?;
        Ok(eventually(following.outcome(|_| {})).await??)
    };
    under_each_lock(&bench, cast.ask("/price"), 0, run, |ending| *ending == Ending::Cancelled).await?;
    assert_the_fees_came_back_too(&bench).await
}

fn is_a_check(call: &Call) -> bool {
    call.path == "/v1/checkstate"
}

/// Has the mint tell that many Oracles that the proofs are being spent.
pub fn deny_the_escrow(sandbox: &Sandbox, oracles: usize) {
    let mut unchecked = 0..oracles;
    sandbox.mint_proxy.set_rule(move |call| match is_a_check(call) && unchecked.next().is_some() {
        true => Fault::Rewrite(Box::new(|answer| {
            answer["states"].as_array_mut().unwrap().iter_mut().for_each(|proof| proof["state"] = "PENDING".into())
        })),
        false => Fault::None,
    });
}

#[tokio::test]
async fn a_selection_that_the_oracles_refuse_gives_the_escrow_and_the_fee_back_at_once() -> Result<()> {
    let bench = Bench::of(Cast::new().await?).await?;
    let cast = &bench.cast;
    let run = async |ask: Ask| {
        deny_the_escrow(&cast.sandbox, ask.oracles.len());
        cast.outcome(ask).await
    };
    let refused = Ending::OracleRefused { refusal: Refusal::because(RefusalCode::BadEscrow, "not_unspent") };
    under_each_lock(&bench, cast.ask("/price"), 0, run, |ending| *ending == refused).await?;
    assert_the_fees_came_back_too(&bench).await
}

#[tokio::test]
async fn invariant_15_with_the_oracles_down_the_locktime_gives_each_escrow_back() -> Result<()> {
    let mut bench = Bench::without_a_worker(Cast::brief().await?, Sandbox::oracle_options(FEE_PPM)).await?;
    let oracles = std::mem::take(&mut bench.oracles);
    let cast = &bench.cast;
    let hired = LOCKS.map(async |lock| {
        let following = cast.requester.ask(bench.under(lock, Ask { time_allowed: 8, ..cast.ask("/price") }))?;
        cast.puppet_hired(following.id()).await.map(|_| following.id())
    });
    let ids = futures_util::future::try_join_all(hired).await?;
    drop(oracles);
    assert!(spendable(&cast.requester) < FUNDED - 400);

    for id in ids {
        assert!(cast.refund(id).await? >= 100);
        let report = cast.requester.report(id).await?;
        assert_eq!((report.ending(), report.tries.len()), (Some(&Ending::NoResult), 1));
    }
    let [requester, worker, ..] = bench.ledger().await?;
    assert!(requester > FUNDED - 60 && worker == 0, "{requester} and {worker}");
    Ok(())
}

#[tokio::test]
async fn a_return_that_the_mint_is_down_for_until_after_the_locktime_still_comes_back() -> Result<()> {
    // After the locktime some mints still take the return, and others only the refund key's one signature.
    let cases = [true, false].map(async |takes_a_late_return| {
        let cast = Cast::brief().await?;
        let _worker = cast.worker.start_worker(cast.worker_options()).await?;
        // A fee that the outage kept from its Oracle would be free for either of them to take.
        let _oracle = cast.oracle.start_oracle(Sandbox::oracle_options(0)).await?;
        let signatures = |call: &Call| {
            let witness = call.json()["inputs"][0]["witness"].as_str().map(serde_json::from_str::<serde_json::Value>);
            witness.map_or(0, |witness| witness.unwrap()["signatures"].as_array().unwrap().len())
        };
        let outage =
            move |call: &Call| if signatures(call) > 0 { Fault::Answer(503, String::new()) } else { Fault::None };
        cast.sandbox.mint_proxy.set_rule(outage);
        let mut following = cast.requester.ask(Ask { time_allowed: 6, ..cast.ask("/status/500") })?;
        reached(&mut following, |status| matches!(status, RequesterStatus::Returning { .. })).await?;
        let id = following.id();
        let refund_at = cast.requester.report(id).await?.refund_at.unwrap();
        until_true(|| Timestamp::now() > refund_at).await?;
        drop(following);
        assert_eq!(spendable(&cast.requester), FUNDED - 102);

        cast.sandbox.mint_proxy.set_rule(move |call| match signatures(call) > 1 && !takes_a_late_return {
            true => Fault::Answer(400, r#"{"code":11000,"detail":"no valid signature provided for input"}"#.into()),
            false => Fault::None,
        });
        assert_eq!(cast.requester.recover().await?.problems, [""; 0]);
        let report = cast.requester.report(id).await?;
        let RequesterStatus::Ended { refunded, .. } = report.status else { panic!("{:?}", report.status) };
        assert_eq!(refunded, Some(100.into()));
        assert_eq!((report.state(), cast.ledger().await?), (BountyState::Rejected, [998, 0, 0]));
        anyhow::Ok(())
    });
    futures_util::future::try_join_all(cases).await.map(drop)
}
