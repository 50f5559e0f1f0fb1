//! Forged, damaged and awkward tokens among good ones.

use anyhow::Result;
use cashu::Proof;
use earnest_sandbox::Fault;
use earnest_wallet::{DeferredReason, Error, Filter, ReceiveOptions, Seed, State, Token};

use crate::bench::*;

on_both_mints!(one_forged_proof_blocks_no_good_one, forged_dust_costs_a_good_sat_beside_it_nothing);

/// It passes the state check, and without a DLEQ proof only the mint can tell.
fn forged(real: &Proof) -> Proof {
    Proof { secret: cashu::secret::Secret::generate(), dleq: None, ..real.clone() }
}

async fn one_forged_proof_blocks_no_good_one(software: Software) -> Result<()> {
    for has_dleq in [true, false] {
        let bench = Bench::new(software).await?;
        let mut proofs = bench.issuer.proofs(&[1; 6]).await?;
        proofs.insert(3, forged(&proofs[0]));
        proofs.iter_mut().filter(|_| !has_dleq).for_each(|proof| proof.dleq = None);
        let queued =
            bench.receive_all(&proofs.chunks(1).map(|proof| bench.issuer.token(proof)).collect::<Vec<_>>()).await?;
        let fresh = bench.receive_new(&[32]).await?;
        assert_eq!((fresh.state, net_of(&fresh)), (State::Finalized, 31));

        let states: Vec<_> = queued.iter().map(|operation| bench.now(operation).state).collect();
        // Without DLEQ proofs the good dust is not known to be good, and waits for the next swap.
        let (good, expected) = if has_dleq { (State::Finalized, [37, 0, 0]) } else { (State::Deferred, [31, 6, 0]) };
        assert_eq!(states, [good, good, good, State::Failed, good, good, good]);
        assert_eq!(bench.balance(), expected);
        bench.receive_new(&[4]).await?;
        assert_eq!(bench.spend_all().await?, 40);
    }
    Ok(())
}

#[tokio::test]
async fn a_forgery_is_refused_at_entry_and_cannot_take_a_real_proofs_place() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    bench.fund(1).await?;
    let [real, other] = <[Proof; 2]>::try_from(bench.issuer.proofs(&[16, 16]).await?).unwrap();
    let wrong_signature = Proof { c: other.c, ..real.clone() };
    let refused = bench.receive(&bench.issuer.token(std::slice::from_ref(&wrong_signature))).await.unwrap_err();
    assert!(matches!(refused.downcast_ref(), Some(Error::Forged)) && bench.wallet.history(10)?.len() == 1);

    bench.queue(&[bench.issuer.token(&[Proof { dleq: None, ..wrong_signature }])]).await?;
    bench.receive(&bench.issuer.token(&[real])).await?;
    assert_eq!(bench.spend_all().await?, 16);
    Ok(())
}

#[tokio::test]
async fn a_pending_proof_sits_the_round_out_and_an_unknown_keyset_is_set_aside() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    let proofs = bench.issuer.proofs(&[4, 8, 16]).await?;
    let unknown = Proof { keyset_id: "00ffffffffffffff".parse()?, ..proofs[0].clone() };
    bench.proxy.take_calls();
    bench
        .proxy
        .fail_once("checkstate", Fault::Rewrite(Box::new(|reply| reply["states"][0]["state"] = "PENDING".into())));
    let received = bench
        .receive_all(&[unknown, proofs[1].clone(), proofs[2].clone()].map(|proof| bench.issuer.token(&[proof])))
        .await?;
    let reasons: Vec<_> = received.iter().map(|operation| operation.deferred_reason).collect();
    assert_eq!(reasons, [Some(DeferredReason::UnknownKeyset), Some(DeferredReason::ProofsPending), None]);

    bench.wallet.recover().await?;
    assert_eq!(bench.proxy.take_calls().iter().filter(|call| call.path == "/v1/keysets").count(), 1);
    assert_eq!((bench.balance(), bench.spend_all().await?), ([22, 4, 0], 22));
    Ok(())
}

#[tokio::test]
async fn a_proof_that_the_mint_chokes_on_never_holds_up_a_fresh_token() -> Result<()> {
    for code in [0, 11000] {
        let bench = Bench::new(Software::Cdk).await?;
        let proofs = bench.issuer.proofs(&[4, 8]).await?;
        let poison = proofs[0].secret.to_string();
        bench.proxy.set_rule(move |call| match call.json().to_string().contains(&poison) {
            true => Fault::Answer(400, format!(r#"{{"code":{code},"detail":"cannot handle {poison}"}}"#)),
            false => Fault::None,
        });
        let queued = bench.queue(&proofs.chunks(1).map(|proof| bench.issuer.token(proof)).collect::<Vec<_>>()).await?;
        assert_eq!(bench.receive_new(&[16]).await?.state, State::Finalized);
        assert_eq!([&queued[0], &queued[1]].map(|one| bench.now(one).state), [State::Deferred, State::Finalized]);
        assert!(bench.now(&queued[0]).cause.unwrap().contains("cannot handle …"));
        assert_eq!(bench.balance()[0], bench.spend_all().await?);
    }
    Ok(())
}

#[tokio::test]
async fn a_forgery_of_our_own_token_or_of_one_to_come_changes_no_balance() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    bench.fund(15).await?;
    let sent = bench.send(8).await?;
    let ours = sent
        .token()
        .unwrap()
        .parse::<cashu::Token>()?
        .proofs(&bench.wallet.profile(&bench.url)?.unwrap().keysets)?
        .remove(0);
    let inflated = Proof { amount: 16.into(), dleq: None, ..ours };
    assert_eq!(
        (bench.receive(&bench.issuer.token(&[inflated])).await?.state, bench.balance()),
        (State::Failed, [7, 0, 0])
    );

    let real = Proof { dleq: None, ..bench.issuer.proofs(&[64]).await?.remove(0) };
    bench.receive(&bench.issuer.token(&[Proof { amount: 1.into(), ..real.clone() }])).await?;
    bench.receive(&bench.issuer.token(&[real])).await?;
    assert_eq!(bench.spend_all().await?, 7 + 63);
    Ok(())
}

#[tokio::test]
async fn a_token_of_many_forgeries_costs_few_swaps_and_is_handed_back_whole() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    let real = bench.issuer.proofs(&[1]).await?.remove(0);
    // So large that it could not be issued in one swap even if it were real.
    let forgeries: Vec<_> = (0..1000).map(|_| Proof { amount: (1 << 31).into(), ..forged(&real) }).collect();
    let queued = bench.queue(&[bench.issuer.token(&forgeries)]).await?.remove(0);
    assert_eq!(bench.receive_new(&[64]).await?.state, State::Finalized);
    assert!(bench.swaps() < 25 && bench.now(&queued).state == State::Failed);
    assert_eq!(bench.now(&queued).token().unwrap().parse::<Token>()?.proof_count(), 1000);

    let mut bloated = real;
    bloated.add_preimage("0".repeat(2000));
    assert!(matches!(
        bench.receive(&bench.issuer.token(&[bloated])).await.unwrap_err().downcast_ref(),
        Some(Error::BadToken(_))
    ));
    Ok(())
}

#[tokio::test]
async fn a_copy_with_a_damaged_dleq_proof_does_not_cost_the_real_one() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    let (wallet, proofs) = (bench.other_home("new", &Seed::generate()), bench.issuer.proofs(&[64, 64]).await?);
    let receive = async |copy| wallet.receive(bench.issuer.token(&[copy]).parse()?, &ReceiveOptions::default()).await;
    receive(Proof { dleq: proofs[1].dleq.clone(), ..proofs[0].clone() }).await?;
    assert!(matches!(receive(proofs[0].clone()).await, Err(Error::AlreadyReceived(..))));
    wallet.trust(&bench.url).await?;
    wallet.recover().await?;
    assert_eq!(bench.spend_all_of(&wallet).await?, 63);
    Ok(())
}

#[tokio::test]
async fn dust_that_was_refused_by_mistake_is_batched_again() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    bench.fund(2).await?;
    bench.receive_all(&bench.issuer.tokens(&[1; 4]).await?).await?;
    let refusal = r#"{"code":11000,"detail":"no"}"#;
    bench.proxy.set_rule(|call| if call.path == "/v1/swap" { Fault::Answer(400, refusal.into()) } else { Fault::None });
    assert!(
        bench
            .wallet
            .redeem(&Filter::default())
            .await?
            .iter()
            .all(|one| one.deferred_reason == Some(DeferredReason::Refused))
    );
    bench.proxy.clear_rule();
    bench.wallet.redeem(&Filter::default()).await?;
    assert_eq!(bench.spend_all().await?, 2 + 3);
    Ok(())
}

#[tokio::test]
async fn a_lock_to_us_takes_no_risk_away_until_the_proof_is_known_to_be_signed() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    bench.fund(1).await?;
    let to_us = cashu::SpendingConditions::new_p2pk(bench.wallet.receiving_key(), None);
    let real = bench.locked(&[8], &to_us).await?.remove(0);
    let forgery = Proof { secret: to_us.try_into()?, ..forged(&real) };
    let queued = bench.queue(&[real, forgery].map(|proof| bench.issuer.token(&[proof]))).await?;
    assert_eq!([queued[0].is_at_risk(), queued[1].is_at_risk()], [false, true]);
    assert_eq!(bench.wallet.balances()?[0].at_risk, 8.into());
    Ok(())
}

async fn forged_dust_costs_a_good_sat_beside_it_nothing(software: Software) -> Result<()> {
    let bench = Bench::new(software).await?;
    let real = bench.issuer.proofs(&[1]).await?.remove(0);
    let good = bench.receive(&bench.issuer.token(std::slice::from_ref(&real))).await?;
    let forgeries: Vec<_> = (0..9).map(|_| bench.issuer.token(&[forged(&real)])).collect();
    let forgeries = bench.receive_all(&forgeries).await?;
    bench.wallet.redeem(&Filter::default()).await?;
    assert!(forgeries.iter().all(|forgery| bench.now(forgery).state == State::Failed));
    assert_eq!((bench.now(&good).state, bench.balance()), (State::Deferred, [0, 1, 0]));

    bench.receive_new(&[8]).await?;
    assert_eq!(bench.spend_all().await?, 8);
    Ok(())
}
