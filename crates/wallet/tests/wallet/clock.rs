//! What depends on wall time follows the wallet's clock, so none of these tests waits.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use cashu::util::unix_time;
use cashu::{Conditions, SecretKey, SpendingConditions};
use earnest_sandbox::Fault;
use earnest_wallet::{Error, Kind, ReceiveOptions, SendRequest, State, Token, Wallet};

use crate::bench::*;

const HOUR: u64 = 60 * 60;
const DAY: u64 = 24 * HOUR;

/// The bench's home, opened with a clock that is this many seconds ahead.
fn later(bench: &Bench, seconds: u64) -> Wallet {
    bench.reopen().with_clock(Arc::new(move || SystemTime::now() + Duration::from_secs(seconds)))
}

#[tokio::test]
async fn proofs_are_renewed_in_their_keysets_last_month_and_not_counted_after_it() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    let mint = bench.cdk.as_ref().unwrap();
    mint.rotate(100, true, Some(unix_time() + 100 * DAY)).await?;
    bench.fund(64).await?;
    mint.rotate(100, true, None).await?;
    assert_eq!(later(&bench, 101 * DAY).balances()?[0].spendable, 0.into());

    later(&bench, 69 * DAY).tend().await?;
    assert_eq!(bench.wallet.history(1)?[0].kind, Kind::TopUp);
    later(&bench, 71 * DAY).tend().await?;
    assert_eq!(bench.wallet.history(1)?[0].kind, Kind::Renew);
    assert_eq!(bench.spend_all_of(&later(&bench, 101 * DAY)).await?, 63);
    Ok(())
}

#[tokio::test]
async fn a_stored_rate_limit_ends_by_the_clock() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    bench.fund_one_proof(64).await?;
    bench.proxy.fail_once("/swap", Fault::RateLimited(Some(HOUR)));
    let request = SendRequest::sats(&bench.url, 3);
    assert!(bench.wallet.send(&request).await.is_err());

    let wait = later(&bench, HOUR / 2).send(&request).await.unwrap_err().retry_after().unwrap();
    assert!(wait <= Duration::from_secs(HOUR / 2), "{wait:?}");
    assert_eq!(bench.swaps(), 1);
    let sent = later(&bench, HOUR).send(&request).await?;
    assert_eq!(bench.issuer.spend(sent.token().unwrap()).await?, 3);
    Ok(())
}

#[tokio::test]
async fn dust_is_swapped_once_it_has_waited_for_a_day() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    let dust = bench.receive_all(&bench.issuer.tokens(&[1, 1]).await?).await?.remove(0);
    later(&bench, DAY - HOUR).tend().await?;
    assert_eq!(bench.now(&dust).state, State::Deferred);
    later(&bench, DAY).tend().await?;
    assert_eq!((bench.now(&dust).state, bench.spend_all().await?), (State::Finalized, 1));
    Ok(())
}

#[tokio::test]
async fn a_locktime_puts_our_token_at_risk_and_opens_a_strangers_to_our_refund_key() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    bench.fund(1).await?;
    let ours = bench.wallet.receiving_key();
    let stranger = SecretKey::generate().public_key();
    let locked_for_a_day = async |payee, refund_key| {
        let locktime = Some(unix_time() + DAY);
        let conditions = Conditions { locktime, refund_keys: Some(vec![refund_key]), ..Conditions::default() };
        let proofs = bench.locked(&[1], &SpendingConditions::new_p2pk(payee, Some(conditions))).await?;
        anyhow::Ok(bench.issuer.token(&proofs).parse::<Token>()?)
    };
    let options = ReceiveOptions::default();

    let waiting = bench.wallet.receive(locked_for_a_day(ours, stranger).await?, &options).await?.operation;
    assert!(waiting.state == State::Deferred && !waiting.is_at_risk());
    assert!(later(&bench, DAY).operation(waiting.id)?.is_at_risk());
    assert_eq!(later(&bench, DAY).balances()?[0].at_risk, 1.into());

    let refundable = locked_for_a_day(stranger, ours).await?;
    assert!(matches!(bench.wallet.receive(refundable.clone(), &options).await, Err(Error::MissingKey)));
    // The mint's own clock has not moved, so it would refuse the swap.
    bench.proxy.set_down(true).await?;
    assert_eq!(later(&bench, DAY + HOUR).receive(refundable, &options).await?.operation.state, State::Deferred);
    Ok(())
}

#[tokio::test]
async fn a_mint_is_made_ready_with_a_request_only_when_it_is_stale_and_only_once_a_minute() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    let requests = || bench.proxy.take_calls().len();
    requests();
    bench.wallet.prepare_to_inspect(&bench.url).await?;
    assert_eq!(requests(), 1, "the keys");
    bench.wallet.prepare_to_inspect(&bench.url).await?;
    later(&bench, HOUR / 2).prepare_to_lock(&bench.url).await?;
    assert_eq!(requests(), 0);
    later(&bench, HOUR / 2).prepare_to_inspect(&bench.url).await?;
    assert_eq!(requests(), 2, "the info and the keysets");

    bench.proxy.set_rule(|call| if call.path == "/v1/info" { Fault::Answer(500, String::new()) } else { Fault::None });
    let wallet = later(&bench, DAY);
    assert!(wallet.prepare_to_lock(&bench.url).await.is_err());
    wallet.prepare_to_inspect(&bench.url).await?;
    assert_eq!(bench.proxy.take_calls().iter().filter(|call| call.path == "/v1/info").count(), 1);
    Ok(())
}
