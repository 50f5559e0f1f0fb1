//! Making tokens, and taking them back.

use anyhow::Result;
use earnest_sandbox::{Call, Fault, Payment, invoice};
use earnest_wallet::{Error, Kind, SendAmount, SendRequest, State, Token, parse_invoice};

use crate::bench::*;

on_both_mints!(a_cancelled_send_of_one_sat_loses_nothing, a_send_is_taken_back_unless_it_was_claimed);

async fn a_cancelled_send_of_one_sat_loses_nothing(software: Software) -> Result<()> {
    let bench = Bench::new(software).await?;
    bench.fund(33).await?;
    let sent = bench.send(1).await?;
    assert_eq!((sent.fee.to_u64(), bench.swaps()), (0, 0));
    let cancelled = bench.wallet.cancel(sent.id).await?;
    assert_eq!((cancelled[0].state, cancelled[1].kind, bench.balance()), (State::Pending, Kind::Reclaim, [32, 1, 0]));
    bench.receive_new(&[8]).await?;
    assert_eq!(bench.now(&sent).state, State::Cancelled);
    assert_eq!(bench.spend_all().await?, 33 + 7);
    Ok(())
}

#[tokio::test]
async fn the_fee_for_taking_a_send_back_is_known_beforehand() -> Result<()> {
    // At 100 ppk, the eleventh proof costs a second sat.
    for (proofs, fee) in [(1, 1), (10, 1), (11, 2)] {
        let bench = Bench::new(Software::Cdk).await?;
        bench.fund(100_000).await?;
        let sent = bench.send(((1 << proofs) - 1) << 2).await?;
        assert_eq!(sent.token().unwrap().parse::<Token>()?.proof_count(), proofs);
        assert_eq!(bench.wallet.reclaim_fee(&sent)?, Some(fee));
        let cancelled = bench.wallet.cancel(sent.id).await?;
        assert_eq!((cancelled[1].fee.to_u64(), bench.wallet.reclaim_fee(&cancelled[0])?), (fee, None));
    }
    Ok(())
}

async fn a_send_is_taken_back_unless_it_was_claimed(software: Software) -> Result<()> {
    let bench = Bench::new(software).await?;
    bench.fund(8 + 16 + 32).await?;
    let (unclaimed, claimed, noticed) = (bench.send(8).await?, bench.send(16).await?, bench.send(32).await?);
    for sent in [&claimed, &noticed] {
        bench.issuer.spend(sent.token().unwrap()).await?;
    }
    assert!(matches!(bench.wallet.cancel(claimed.id).await, Err(Error::NotCancellable(_))));
    bench.wallet.recover().await?;
    assert_eq!(
        [&unclaimed, &claimed, &noticed].map(|sent| bench.now(sent).state),
        [State::Pending, State::Finalized, State::Finalized]
    );

    bench.wallet.cancel(unclaimed.id).await?;
    assert!(bench.issuer.spend(unclaimed.token().unwrap()).await.is_err());
    assert_eq!(bench.spend_all().await?, 7);
    Ok(())
}

#[tokio::test]
async fn a_send_with_a_key_gives_one_token_however_often_it_is_repeated() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    bench.fund_one_proof(64).await?;
    let request = SendRequest { idempotency_key: Some("order 7".into()), ..SendRequest::sats(&bench.url, 10) };
    bench.proxy.fail_once("/swap", earnest_sandbox::Fault::StallReply);
    tokio::select! {
        _ = bench.wallet.send(&request) => unreachable!(),
        () = bench.proxy.stalled() => {}
    }
    let sent = bench.reopen().send(&request).await?;
    assert_eq!(bench.wallet.send(&request).await?, sent);
    assert_eq!((bench.issuer.spend(sent.token().unwrap()).await?, bench.spend_all().await?), (10, 53));
    Ok(())
}

#[tokio::test]
async fn a_send_that_cannot_be_made_changes_nothing() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    bench.fund_one_proof(64).await?;
    for amount in [0, 65, u64::MAX] {
        assert!(matches!(
            bench.wallet.send(&SendRequest::sats(&bench.url, amount)).await,
            Err(Error::BadAmount | Error::InsufficientFunds { .. })
        ));
    }
    bench.proxy.set_down(true).await?;
    assert!(matches!(bench.wallet.send(&SendRequest::sats(&bench.url, 10)).await, Err(Error::Mint(_))));
    assert!(matches!(bench.wallet.untrust(&bench.url), Err(Error::MintInUse(why)) if why.contains("holds money")));
    assert_eq!((bench.wallet.in_flight()?, bench.spend_all().await?), (vec![], 64));
    Ok(())
}

#[tokio::test]
async fn spending_keeps_the_number_of_proofs_low() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    for _ in 0..12 {
        bench.fund(6).await?;
    }
    bench.fund(4096).await?;
    let fees: u64 = futures_util::future::try_join_all([501, 1001, 1501].map(|amount| bench.send(amount)))
        .await?
        .iter()
        .map(|sent| sent.fee.to_u64())
        .sum();
    let rest: Token = bench.send(bench.balance()[0]).await?.token().unwrap().parse()?;
    // Without merging there would be those 24, beside the small change.
    assert!(fees <= 3 && rest.proof_count() <= 30, "{fees} {rest:?}");
    Ok(())
}

#[tokio::test]
async fn proofs_are_merged_as_they_pile_up_and_at_no_cost() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    for token in bench.issuer.tokens(&[64; 150]).await? {
        bench.receive(&token).await?;
    }
    let all = bench.wallet.send(&SendRequest { amount: SendAmount::All, ..SendRequest::sats(&bench.url, 0) }).await?;
    // Each receive pays 1 sat and brings six proofs, which would make 900.
    let proofs = all.token().unwrap().parse::<Token>()?.proof_count();
    assert!(all.amount == (150 * 63).into() && proofs < 120, "{} in {proofs} proofs", all.amount);
    Ok(())
}

#[tokio::test]
async fn a_payment_that_needs_more_proofs_than_a_request_holds_merges_them_first() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    bench.proxy.set_rule(|call| match call.path.as_str() {
        "/v1/info" => Fault::Rewrite(Box::new(|info| info["max_array_length"] = 20.into())),
        _ => Fault::None,
    });
    bench.wallet.trust(&bench.url).await?;
    for _ in 0..60 {
        bench.fund(8).await?;
    }
    let invoice = parse_invoice(&invoice(400, Payment::Succeeds))?;
    bench.proxy.take_calls();
    assert_eq!(bench.wallet.pay(&bench.url, &bench.issuer.unit, &invoice, None).await?.state, State::Finalized);
    let inputs = |call: &Call| call.json()["inputs"].as_array().map_or(0, Vec::len);
    assert_eq!(bench.proxy.take_calls().iter().map(inputs).max(), Some(20));
    let fees: u64 = bench.wallet.history(100)?.iter().map(|operation| operation.fee.to_u64()).sum();
    assert!(fees <= 8 && bench.spend_all().await? == 80 - fees, "{fees}");
    Ok(())
}
