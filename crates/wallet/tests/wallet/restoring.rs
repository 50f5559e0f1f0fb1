//! The seed alone.

use anyhow::Result;
use earnest_sandbox::Fault;
use earnest_wallet::{ReceiveOptions, SendRequest, State};

use crate::bench::*;

on_both_mints! {
    a_spent_token_offered_50_times_leaves_no_gap,
    restoring_after_a_send_and_twice_finds_everything_once,
    a_seed_in_two_homes_heals_itself,
}

async fn a_spent_token_offered_50_times_leaves_no_gap(software: Software) -> Result<()> {
    let bench = Bench::new(software).await?;
    let spent = bench.issuer.tokens(&[1024]).await?.remove(0);
    bench.issuer.spend(&spent).await?;
    for _ in 0..50 {
        assert_eq!(bench.receive(&spent).await?.state, State::Failed);
    }
    bench.receive_new(&[16]).await?;
    assert_eq!(bench.spend_all_of(&bench.restored("new").await?).await?, 15);
    Ok(())
}

async fn restoring_after_a_send_and_twice_finds_everything_once(software: Software) -> Result<()> {
    let bench = Bench::new(software).await?;
    bench.fund_one_proof(128).await?;
    bench.issuer.spend(bench.send(20).await?.token().unwrap()).await?;
    let unclaimed = bench.send(3).await?;
    assert_eq!((bench.wallet.restore(&bench.url, drop).await?, bench.balance()[0]), (vec![], 104));

    let restored = bench.restored("new").await?;
    assert_eq!((restored.restore(&bench.url, drop).await?, restored.balances()?[0].spendable.to_u64()), (vec![], 107));
    bench.proxy.take_calls();
    // Its own unclaimed token, which it has just counted as its own.
    restored.receive(unclaimed.token().unwrap().parse()?, &ReceiveOptions::default()).await?;
    restored.receive(bench.issuer.tokens(&[16]).await?[0].parse()?, &ReceiveOptions::default()).await?;
    assert_eq!((bench.swaps(), bench.spend_all_of(&restored).await?), (2, 104 + 2 + 15));
    Ok(())
}

async fn a_seed_in_two_homes_heals_itself(software: Software) -> Result<()> {
    let bench = Bench::new(software).await?;
    bench.fund_one_proof(64).await?;
    // This home has the words, and was never told to restore.
    let twin = bench.other_home("twin", bench.wallet.seed());
    let received = twin.receive(bench.issuer.tokens(&[16]).await?[0].parse()?, &trusting()).await?;
    assert_eq!((received.operation.state, twin.balances()?[0].spendable.to_u64()), (State::Finalized, 79));

    bench.issuer.spend(twin.send(&SendRequest::sats(&bench.url, 40)).await?.token().unwrap()).await?;
    bench.issuer.spend(bench.send(5).await?.token().unwrap()).await?;
    assert_eq!(bench.spend_all().await?, 79 - (40 + 1) - 5 - bench.wallet.history(2)?[1].fee.to_u64());
    Ok(())
}

#[tokio::test]
async fn no_number_of_refused_swaps_leaves_a_gap_in_the_counters() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    bench.fund_one_proof(1 << 20).await?;
    bench.proxy.set_rule(|call| {
        if call.path == "/v1/swap" { Fault::Answer(400, r#"{"code":11000,"detail":"no"}"#.into()) } else { Fault::None }
    });
    // Some forty outputs each, so more than any restore would cross.
    for _ in 0..40 {
        assert!(bench.send(1).await.is_err());
    }
    bench.proxy.clear_rule();
    bench.send(1).await?;
    bench.proxy.take_calls();
    let restored = bench.restored("new").await?;
    assert_eq!(bench.proxy.take_calls().iter().filter(|call| call.path == "/v1/checkstate").count(), 1);
    assert_eq!(bench.spend_all_of(&restored).await?, (1 << 20) - 1);
    Ok(())
}

#[tokio::test]
async fn restoring_covers_every_keyset_and_holds_a_pending_proof_apart() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    for (sats, has_v2_id) in [(64, false), (32, true), (16, true)] {
        bench.fund(sats).await?;
        bench.cdk.as_ref().unwrap().rotate(100, has_v2_id, None).await?;
    }
    assert_eq!(bench.pay_in_vain(10).await?.state, State::Pending);

    let restored = bench.restored("new").await?;
    restored.restore(&bench.url, drop).await?;
    restored.recover().await?;
    assert_eq!([restored.balances()?[0].spendable, restored.balances()?[0].reserved], [96.into(), 16.into()]);
    let received = restored.receive(bench.issuer.tokens(&[8]).await?[0].parse()?, &ReceiveOptions::default()).await?;
    assert_eq!((received.operation.state, bench.spend_all_of(&restored).await?), (State::Finalized, 103));
    Ok(())
}
