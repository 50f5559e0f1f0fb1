//! P2PK and HTLC tokens, and escrow.

use anyhow::Result;
use cashu::util::unix_time;
use cashu::{Conditions, SecretKey, SigFlag, SpendingConditions};
use earnest_sandbox::{Fault, eventually};
use earnest_wallet::{DeferredReason, Error, LockKind, LockedPart, ReceiveOptions, Seed, SendRequest, State, Token};

use crate::bench::*;

on_both_mints! {
    a_token_sent_to_a_key_is_received_by_that_key_alone,
    sig_all_goes_alone_and_a_signed_lock_needs_no_key,
    a_hash_lock_needs_its_preimage,
    a_refund_that_is_refused_stays_listed_and_is_retried,
}

async fn a_token_sent_to_a_key_is_received_by_that_key_alone(software: Software) -> Result<()> {
    let bench = Bench::new(software).await?;
    bench.fund(64).await?;
    let payee = bench.other_home("payee", &Seed::generate());
    // As an npub gives it: the x-coordinate, with no word on its parity.
    let key = format!("02{}", payee.receiving_key().x_only_public_key()).parse()?;
    let sent = bench
        .wallet
        .send(&SendRequest { lock: Some(SpendingConditions::new_p2pk(key, None)), ..SendRequest::sats(&bench.url, 20) })
        .await?;
    assert!(matches!(bench.wallet.cancel(sent.id).await, Err(Error::NotCancellable(_))));

    let (token, thief) = (sent.token().unwrap().parse::<Token>()?, bench.other_home("thief", &Seed::generate()));
    let trusting = trusting();
    assert!(matches!(thief.receive(token.clone(), &trusting).await, Err(Error::MissingKey)));
    assert!(thief.history(1)?.is_empty() && thief.trusted_mints()?.is_empty());

    let waiting = payee.receive(token, &ReceiveOptions::default()).await?.operation;
    // Without the keys of its mint, the payee cannot tell it from a forgery.
    assert!(waiting.state == State::Deferred && waiting.is_at_risk());
    let handed_back: Token = payee.cancel(waiting.id).await?[0].token().unwrap().parse()?;
    assert!(matches!(thief.receive(handed_back.clone(), &trusting).await, Err(Error::MissingKey)));
    payee.receive(handed_back, &trusting).await?;
    assert_eq!(bench.spend_all_of(&payee).await?, 19);
    Ok(())
}

async fn sig_all_goes_alone_and_a_signed_lock_needs_no_key(software: Software) -> Result<()> {
    let bench = Bench::new(software).await?;
    let sig_all = Conditions { sig_flag: SigFlag::SigAll, ..Conditions::default() };
    let ours =
        bench.locked(&[8, 4], &SpendingConditions::new_p2pk(bench.wallet.receiving_key(), Some(sig_all))).await?;
    let stranger = SecretKey::generate();
    let mut signed = bench.locked(&[16], &SpendingConditions::new_p2pk(stranger.public_key(), None)).await?;
    signed[0].sign_p2pk(stranger)?;

    let received = bench
        .receive_all(&[ours, signed, bench.issuer.proofs(&[1]).await?].map(|proofs| bench.issuer.token(&proofs)))
        .await?;
    assert!(received.iter().all(|operation| operation.state == State::Finalized), "{received:?}");
    assert!(received[0].batch_id != received[1].batch_id && received[1].batch_id == received[2].batch_id);
    assert_eq!(bench.spend_all().await?, 11 + 16);
    Ok(())
}

async fn a_hash_lock_needs_its_preimage(software: Software) -> Result<()> {
    let bench = Bench::new(software).await?;
    let to_us = Conditions { pubkeys: Some(vec![bench.wallet.receiving_key()]), ..Conditions::default() };
    for conditions in [to_us, Conditions::default()] {
        let token: Token = bench.issuer.token(&bench.locked(&[8], &hash_lock(&[7; 32], conditions)).await?).parse()?;
        for preimage in [None, Some([8; 32])] {
            assert!(matches!(
                bench.wallet.receive(token.clone(), &ReceiveOptions { preimage, ..ReceiveOptions::default() }).await,
                Err(Error::MissingPreimage)
            ));
        }
        bench.wallet.receive(token, &ReceiveOptions { preimage: Some([7; 32]), ..ReceiveOptions::default() }).await?;
        assert_eq!(bench.spend_all().await?, 7);
    }
    Ok(())
}

async fn a_refund_that_is_refused_stays_listed_and_is_retried(software: Software) -> Result<()> {
    let bench = Bench::new(software).await?;
    let refund_key = SecretKey::generate();
    let lock = hash_lock(&[7; 32], refundable_to(&refund_key));
    let escrow: Token = bench.issuer.token(&bench.locked(&[16, 4], &lock).await?).parse()?;

    // As a mint whose clock is behind would.
    let refusal = r#"{"code":11000,"detail":"no HTLC preimage provided"}"#;
    bench.proxy.set_rule(|call| if call.path == "/v1/swap" { Fault::Answer(400, refusal.into()) } else { Fault::None });
    assert!(bench.refund("refund", &escrow, &refund_key).await.unwrap_err().is_passing());
    assert_eq!(
        (bench.wallet.in_flight()?[0].deferred_reason, bench.balance()),
        (Some(DeferredReason::Refused), [0, 20, 0])
    );
    bench.proxy.clear_rule();
    assert_eq!((bench.refund("refund", &escrow, &refund_key).await?, bench.spend_all().await?), (19.into(), 19));
    Ok(())
}

#[tokio::test]
async fn locked_dust_is_redeemed_before_its_locktime_and_an_expired_lock_is_ours_to_reclaim() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    let until = |locktime, refund: cashu::PublicKey| Conditions {
        locktime: Some(locktime),
        refund_keys: Some(vec![refund]),
        ..Conditions::default()
    };
    let (ours, stranger) = (bench.wallet.receiving_key(), SecretKey::generate().public_key());
    let soon =
        bench.locked(&[1], &SpendingConditions::new_p2pk(ours, Some(until(unix_time() + 600, stranger)))).await?;
    bench.receive_new(&[1]).await?;
    assert_eq!(bench.receive(&bench.issuer.token(&soon)).await?.state, State::Finalized);

    bench.fund(32 + 4).await?;
    let send_for = async |sats, seconds| {
        let lock = Some(SpendingConditions::new_p2pk(stranger, Some(until(unix_time() + seconds, ours))));
        bench.wallet.send(&SendRequest { lock, ..SendRequest::sats(&bench.url, sats) }).await
    };
    let too_early = bench.wallet.cancel(send_for(3, 3600).await?.id).await;
    assert!(matches!(too_early, Err(Error::StillLocked(wait)) if wait.as_secs().abs_diff(3600) < 60), "{too_early:?}");
    let sent = send_for(8, 2).await?;
    eventually(async {
        while let Err(Error::StillLocked(_)) = bench.wallet.cancel(sent.id).await {
            tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        }
    })
    .await?;
    assert_eq!(bench.spend_all().await?, 1 + 32 - 2);
    Ok(())
}

#[tokio::test]
async fn a_lock_is_made_once_for_its_key_or_never() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    bench.fund(256).await?;
    let (payee, preimage) = (SecretKey::generate(), [7; 32]);
    let lock = hash_lock(&preimage, Conditions { pubkeys: Some(vec![payee.public_key()]), ..Conditions::default() });
    let secret = |_: &[u8; 32]| cashu::secret::Secret::try_from(lock.clone()).unwrap().to_string();
    let parts = [LockedPart { net: 100.into(), is_divisible: false, most_proofs: 8, secret: &secret }];
    let lock_under = async |key| bench.wallet.lock(key, &bench.url, &parts, LockKind::Htlc, 0, None).await;

    assert_eq!(bench.wallet.forgo_lock("too late", &bench.url).await?, None);
    assert!(matches!(lock_under("too late").await, Err(Error::KeyUsed)));

    bench.proxy.set_rule(|call| if call.path == "/v1/swap" { Fault::LoseRequest } else { Fault::None });
    assert!(matches!(lock_under("query").await, Err(Error::Unfinished { .. })));
    assert!(matches!(bench.wallet.forgo_lock("query", &bench.url).await, Err(Error::Unfinished { .. })));
    bench.proxy.clear_rule();
    let tokens = lock_under("query").await?;
    assert_eq!(
        (lock_under("query").await?, bench.wallet.forgo_lock("query", &bench.url).await?),
        (tokens.clone(), Some(tokens.clone()))
    );

    let (worker, rival) = (bench.other_home("worker", &Seed::generate()), bench.other_home("rival", &Seed::generate()));
    for (wallet, netted) in [(&worker, 100), (&worker, 100), (&rival, 0)] {
        wallet.trust(&bench.url).await?;
        assert_eq!(
            wallet
                .redeem_escrow("pay", tokens[0].parse()?, earnest_wallet::Release::Preimage(preimage), &[&payee])
                .await?,
            netted.into()
        );
    }
    assert_eq!((bench.spend_all_of(&worker).await?, bench.spend_all().await?), (100, 154));
    Ok(())
}
