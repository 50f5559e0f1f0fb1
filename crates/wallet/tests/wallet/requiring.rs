//! Receiving all or nothing.

use anyhow::Result;
use earnest_sandbox::{Fault, Issuer, Mint, MintConfig};
use earnest_wallet::{CurrencyUnit, Error, ReceiveOptions, Received, State};

use crate::bench::*;

on_both_mints!(
    a_token_that_is_too_small_stays_unspent_and_can_be_offered_again,
    one_forged_proof_leaves_the_good_ones_unspent,
    after_a_lost_reply_only_the_same_key_succeeds,
);

async fn require(bench: &Bench, tokens: &[String], sats: u64, key: Option<&str>) -> Result<Received, Error> {
    let options = ReceiveOptions { idempotency_key: key.map(str::to_owned), ..ReceiveOptions::default() };
    bench.wallet.receive_at_least(parse(tokens), sats, &options).await
}

async fn a_token_that_is_too_small_stays_unspent_and_can_be_offered_again(software: Software) -> Result<()> {
    let bench = Bench::new(software).await?;
    let proofs = bench.issuer.proofs(&[64, 32]).await?;
    let token = [bench.issuer.token(&proofs)];
    let refused = require(&bench, &token, 96, None).await;
    assert!(matches!(refused, Err(Error::TooSmall { brings: 95, spent: 0, required: 96 })), "{refused:?}");

    bench.issuer.spend(&bench.issuer.token(&proofs[1..])).await?;
    let refused = require(&bench, &token, 64, None).await;
    assert!(matches!(refused, Err(Error::TooSmall { brings: 63, spent: 32, .. })), "{refused:?}");
    assert_eq!((bench.wallet.history(9)?.len(), bench.swaps()), (0, 0));

    let taken = require(&bench, &token, 63, None).await?.operation;
    assert_eq!((taken.state, net_of(&taken), taken.already_spent().to_u64()), (State::Finalized, 63, 32));
    assert!(
        matches!(require(&bench, &token, 63, None).await, Err(Error::AlreadyReceived(id, State::Finalized)) if id == taken.id)
    );
    assert_eq!(bench.spend_all().await?, 63);
    Ok(())
}

async fn one_forged_proof_leaves_the_good_ones_unspent(software: Software) -> Result<()> {
    let bench = Bench::new(software).await?;
    let mut proofs = bench.issuer.proofs(&[64, 32]).await?;
    proofs[1].c = proofs[0].c;
    proofs[1].dleq = None;
    assert!(matches!(require(&bench, &[bench.issuer.token(&proofs)], 90, None).await, Err(Error::Forged)));
    assert_eq!((bench.balance(), bench.wallet.in_flight()?.len()), ([0; 3], 0));
    require(&bench, &[bench.issuer.token(&proofs[..1])], 63, None).await?;
    assert_eq!(bench.spend_all().await?, 63);
    Ok(())
}

async fn after_a_lost_reply_only_the_same_key_succeeds(software: Software) -> Result<()> {
    let bench = Bench::new(software).await?;
    let token = bench.issuer.tokens(&[64]).await?;
    let mut has_swapped = false;
    bench.proxy.set_rule(move |call| match (has_swapped, call.path.ends_with("/swap")) {
        (true, _) => Fault::LoseRequest,
        (false, true) => {
            has_swapped = true;
            Fault::LoseReply
        }
        (false, false) => Fault::None,
    });
    for _ in 0..2 {
        assert!(matches!(require(&bench, &token, 63, Some("order 1")).await, Err(Error::Unfinished { .. })));
    }
    bench.proxy.clear_rule();
    for (sats, key) in [(63, None), (63, Some("order 2")), (64, Some("order 1"))] {
        assert!(matches!(require(&bench, &token, sats, key).await, Err(Error::AlreadyReceived(..))), "{sats} {key:?}");
    }
    assert!(require(&bench, &token, 63, Some("order 1")).await?.duplicate);
    assert_eq!(bench.spend_all().await?, 63);
    Ok(())
}

#[tokio::test]
async fn a_swap_that_recovery_finds_refused_is_not_deferred() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    let proofs = bench.issuer.proofs(&[64, 32]).await?;
    let token = [bench.issuer.token(&proofs)];
    bench.proxy.fail_once("/swap", Fault::StallRequest);
    tokio::select! {
        _ = require(&bench, &token, 95, None) => panic!("the swap was answered"),
        () = bench.proxy.stalled() => {}
    }
    bench.issuer.spend(&bench.issuer.token(&proofs[1..])).await?;
    assert_eq!(bench.reopen().recover().await?[0].state, State::Failed);
    assert_eq!((bench.balance(), bench.issuer.spend(&bench.issuer.token(&proofs[..1])).await?), ([0; 3], 64));
    Ok(())
}

#[tokio::test]
async fn another_unit_another_mint_and_an_outage_leave_nothing_behind() -> Result<()> {
    let config = MintConfig { units: vec![CurrencyUnit::Sat, CurrencyUnit::Msat], ..MintConfig::default() };
    let mut bench = Bench::with(Software::Cdk, config).await?;
    let other = Mint::start(MintConfig::default()).await?;
    let foreign = Issuer::new(&other.url, &other.url)?.tokens(&[64]).await?;
    let good = bench.issuer.tokens(&[64]).await?;
    bench.issuer.unit = CurrencyUnit::Msat;
    let millisats = bench.issuer.proofs(&[1024]).await?;
    bench.issuer.unit = CurrencyUnit::Sat;

    assert!(matches!(require(&bench, &[bench.issuer.token(&millisats)], 9, None).await, Err(Error::UnfitPayment(_))));
    assert!(matches!(require(&bench, &foreign, 9, None).await, Err(Error::UntrustedMint(_))));
    assert!(matches!(require(&bench, &[good.clone(), foreign].concat(), 9, None).await, Err(Error::UnfitPayment(_))));
    bench.proxy.set_down(true).await?;
    assert!(matches!(require(&bench, &good, 9, None).await, Err(Error::Mint(_))));
    bench.proxy.set_down(false).await?;
    assert!(bench.wallet.history(9)?.is_empty());

    bench.proxy.fail_once("/swap", Fault::RateLimited(Some(1)));
    assert!(matches!(require(&bench, &good, 9, None).await, Err(Error::Mint(_))));
    assert_eq!((bench.wallet.in_flight()?.len(), bench.issuer.spend(&good[0]).await?), (0, 64));
    Ok(())
}

#[tokio::test]
async fn tokens_count_together_and_once_and_bear_no_fee_of_the_queue() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    bench.receive_all(&bench.issuer.tokens(&[1; 9]).await?).await?;
    let tokens = bench.issuer.tokens(&[32, 32]).await?;
    let twice = [tokens[0].clone(), tokens[0].clone()];
    assert!(matches!(require(&bench, &twice, 63, None).await, Err(Error::TooSmall { brings: 31, .. })));
    assert_eq!(net_of(&require(&bench, &tokens, 63, None).await?.operation), 63);
    assert_eq!((bench.balance(), bench.spend_all().await?), ([63, 9, 0], 63));
    Ok(())
}
