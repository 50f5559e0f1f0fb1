//! Rotation, changing fees, expiry, and units.

use anyhow::Result;
use earnest_sandbox::{Fault, MintConfig};
use earnest_wallet::{CurrencyUnit, Filter, Kind, State};

use crate::bench::*;

const DAY: u64 = 24 * 60 * 60;

#[tokio::test]
async fn a_rotation_or_a_new_fee_between_two_steps_is_met_by_a_refresh() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    let (mint, far) = (bench.cdk.as_ref().unwrap(), cashu::util::unix_time() + 365 * DAY);
    let [first, second] = <[String; 2]>::try_from(bench.issuer.tokens(&[32, 64]).await?).unwrap();
    mint.rotate(1500, true, Some(far)).await?;
    assert_eq!(net_of(&bench.receive(&first).await?), 31);

    // This time with the swap already stored and on its way.
    bench.proxy.fail_once("/swap", Fault::StallRequest);
    tokio::select! {
        _ = bench.receive(&second) => unreachable!(),
        () = bench.proxy.stalled() => mint.rotate(0, false, None).await?,
    }
    assert_eq!(net_of(&bench.wallet.recover().await?[0]), 63);

    mint.rotate(100, true, None).await?;
    bench.fund(128).await?;
    mint.rotate(200, true, None).await?;
    let sent = bench.send(100).await?;
    assert_eq!(
        bench.issuer.spend(sent.token().unwrap()).await? + sent.fee.to_u64() + bench.spend_all().await?,
        31 + 63 + 128
    );
    Ok(())
}

#[tokio::test]
async fn a_fee_that_was_cached_wrongly_is_put_right() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    bench
        .proxy
        .fail_once("/keysets", Fault::Rewrite(Box::new(|reply| reply["keysets"][0]["input_fee_ppk"] = 0.into())));
    bench.wallet.trust(&bench.url).await?;
    assert_eq!((net_of(&bench.receive_new(&[8]).await?), bench.spend_all().await?), (7, 7));
    Ok(())
}

#[tokio::test]
async fn proofs_leave_a_keyset_before_it_expires() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    let mint = bench.cdk.as_ref().unwrap();
    mint.rotate(100, true, Some(cashu::util::unix_time() + DAY / 2)).await?;
    bench.fund_one_proof(64).await?;
    let dust = bench.issuer.tokens(&[1, 1]).await?;
    assert!(bench.receive_all(&dust).await?.iter().all(|operation| operation.state == State::Finalized));

    mint.rotate(100, true, None).await?;
    bench.wallet.recover().await?;
    assert_eq!((bench.wallet.history(1)?[0].kind, bench.balance()[0]), (Kind::Renew, 64));
    let lasting = bench.issuer.proofs(&[1]).await?[0].keyset_id;
    let token: cashu::Token = bench.send(64).await?.token().unwrap().parse()?;
    assert_eq!(token.proofs(&bench.wallet.profile(&bench.url)?.unwrap().keysets)?[0].keyset_id, lasting);
    assert_eq!(bench.issuer.spend(&token.to_string()).await?, 64);
    Ok(())
}

#[tokio::test]
async fn proofs_of_an_expired_keyset_are_not_counted_and_block_no_swap() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    bench.fund(3).await?;
    let old = serde_json::json!(bench.issuer.proofs(&[1]).await?[0].keyset_id);
    bench.cdk.as_ref().unwrap().rotate(100, true, None).await?;
    bench.fund_one_proof(64).await?;
    let expire = move |reply: &mut serde_json::Value| {
        reply["keysets"].as_array_mut().unwrap().iter_mut().find(|keyset| keyset["id"] == old).unwrap()["final_expiry"] =
            1.into();
    };
    bench.proxy.fail_once("/keysets", Fault::Rewrite(Box::new(expire)));
    bench.wallet.trust(&bench.url).await?;
    assert_eq!((bench.balance()[0], bench.wallet.balances()?[0].expired), (64, 3.into()));
    crate::history::assert_adds_up(&bench.wallet, "");
    assert_eq!((bench.send(11).await?.fee, bench.spend_all().await?), (1.into(), 52));
    Ok(())
}

#[tokio::test]
async fn a_null_fee_and_an_unpublished_cap_are_borne() -> Result<()> {
    let bench = Bench::with(Software::Cdk, MintConfig { fee_ppk: 0, ..MintConfig::default() }).await?;
    let token = bench.issuer.token(&bench.issuer.proofs(&[1; 9]).await?);
    bench.proxy.set_rule(|call| match ["inputs", "Ys"].iter().any(|list| call.json()[list].get(4).is_some()) {
        true => Fault::Answer(400, r#"{"code":11014,"detail":"Max inputs exceeded"}"#.into()),
        false if call.path.contains("/keys/") => {
            Fault::Rewrite(Box::new(|reply| drop(reply["keysets"][0]["input_fee_ppk"].take())))
        }
        false => Fault::None,
    });
    bench.receive(&token).await?;
    assert_eq!((bench.balance(), bench.spend_all().await?), ([9, 0, 0], 9));
    Ok(())
}

#[tokio::test]
async fn a_token_is_received_in_its_own_unit() -> Result<()> {
    let mut bench = Bench::with(
        Software::Cdk,
        MintConfig { units: vec![CurrencyUnit::Msat, CurrencyUnit::Sat], ..MintConfig::default() },
    )
    .await?;
    let sats = bench.issuer.tokens(&[16]).await?;
    bench.issuer.unit = CurrencyUnit::Msat;
    let msats = bench.issuer.proofs(&[2048, 1024, 512]).await?;
    let find = |amount: u64| vec![msats.iter().find(|proof| proof.amount == amount.into()).unwrap().clone()];
    bench.queue(&[sats[0].clone(), bench.issuer.token(&find(2048))]).await?;
    let redeemed = bench.wallet.redeem(&Filter { mint: None, unit: Some(CurrencyUnit::Msat) }).await?;
    assert_eq!((redeemed.len(), &redeemed[0].unit, bench.wallet.deferred()?.len()), (1, &CurrencyUnit::Msat, 1));

    let unnamed = cashu::TokenV3::new(bench.url.clone(), find(1024), None, None)?.to_string();
    assert_eq!(bench.receive(&unnamed).await?.unit, CurrencyUnit::Msat);
    let mislabelled = cashu::Token::new(bench.url.clone(), find(512), None, CurrencyUnit::Sat).to_string();
    assert_eq!(bench.receive(&mislabelled).await?.unit, CurrencyUnit::Msat);
    assert_eq!(bench.spend_all().await?, 2047 + 1023 + 511);

    bench.wallet.recover().await?;
    bench.issuer.unit = CurrencyUnit::Sat;
    assert_eq!(bench.spend_all().await?, 15);
    Ok(())
}
