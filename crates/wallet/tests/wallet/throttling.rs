//! Mints that limit their clients: silence after a 429, no needless polls, and one swap for all that is due.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use cashu::CurrencyUnit::Sat;
use cashu::{SecretKey, SpendingConditions};
use earnest_sandbox::{Fault, ForwardProxy, Nutshell, eventually};
use earnest_wallet::{Error, Refund, Release, RestoreProgress, SendRequest, State, Token, Wallet};
use futures_util::future::try_join_all;
use serde_json::Value;

use crate::bench::*;

on_both_mints!(forty_seven_refunds_are_one_swap_and_one_fee);

#[tokio::test]
async fn after_a_429_no_process_of_the_home_uses_that_path_for_65_seconds() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    bench.fund_one_proof(64).await?;
    bench.proxy.fail_once("/swap", Fault::RateLimited(None));
    let held_up = bench.receive_new(&[8]).await?;
    assert_eq!((held_up.state, bench.swaps()), (State::Deferred, 1));

    let other_process = bench.reopen();
    other_process.tend().await?;
    other_process.recover().await?;
    let wait = other_process.send(&SendRequest::sats(&bench.url, 3)).await.unwrap_err().retry_after().unwrap();
    assert!(wait > Duration::from_secs(30) && wait <= Duration::from_secs(65), "{wait:?}");
    // The mint's other paths are not silenced.
    bench.fund(32).await?;
    assert_eq!((bench.swaps(), bench.balance()), (0, [96, 8, 0]));
    Ok(())
}

#[tokio::test]
async fn retry_after_sets_the_length_of_the_silence() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    bench.fund(64).await?;
    for (header, longest) in [(0, 1), (2, 2), (u32::MAX.into(), 3600)] {
        bench.proxy.fail_once("/swap", Fault::RateLimited(Some(header)));
        let lock = Some(SpendingConditions::new_p2pk(SecretKey::generate().public_key(), None));
        let request = SendRequest { lock, ..SendRequest::sats(&bench.url, 3) };
        let wait = bench.wallet.send(&request).await.unwrap_err().retry_after().unwrap();
        assert_eq!(wait, Duration::from_secs(longest));
        if longest < 60 {
            tokio::time::sleep(wait).await;
            bench.wallet.send(&request).await?;
        }
    }
    Ok(())
}

/// Has the mint call every quote unpaid until the flag that it gives is set, and refuse its WebSocket.
fn hide_payments(bench: &Bench) -> Arc<AtomicBool> {
    let is_paid = Arc::new(AtomicBool::new(false));
    let flag = is_paid.clone();
    bench.proxy.set_rule(move |call| match call.path.as_str() {
        "/v1/ws" => Fault::LoseRequest,
        path if path.starts_with("/v1/mint/quote/bolt11/") && !is_paid.load(Ordering::Relaxed) => {
            Fault::Rewrite(Box::new(|quote: &mut Value| quote["state"] = "UNPAID".into()))
        }
        _ => Fault::None,
    });
    flag
}

#[tokio::test]
async fn however_many_wait_for_a_top_up_their_polls_stay_within_the_limit() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    bench.proxy.limit_like_nutshell();
    let is_paid = hide_payments(&bench);
    let top_up = bench.wallet.begin_top_up(&bench.url, 21.into(), &Sat).await?;
    let processes: Vec<_> = (0..30).map(|_| bench.reopen()).collect();
    let waiting = try_join_all(processes.iter().map(|wallet| wallet.await_top_up(top_up.id)));
    let mut polls = 0;
    let used_up = async {
        earnest_sandbox::until_true(|| {
            polls += bench.calls_to("/v1/mint/quote/bolt11/");
            polls >= 18
        })
        .await?;
        tokio::time::sleep(Duration::from_millis(600)).await;
        anyhow::Ok(())
    };
    tokio::select! {
        early = waiting => panic!("{early:?}"),
        outcome = used_up => outcome?,
    }
    assert_eq!(polls + bench.calls_to("/v1/mint/quote/bolt11/"), 18);

    is_paid.store(true, Ordering::Relaxed);
    bench.wallet.recover().await?;
    assert_eq!((bench.proxy.rate_limited(), bench.spend_all().await?), (0, 21));
    Ok(())
}

#[tokio::test]
async fn a_mints_websocket_ends_the_wait_for_a_top_up_when_no_poll_may() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    let top_up = bench.wallet.begin_top_up(&bench.url, 21.into(), &Sat).await?;
    // The home has used up its polls of this quote, for far longer than this test waits.
    rusqlite::Connection::open(bench.home().join("wallet.db"))?.execute(
        "INSERT INTO paths (mint, path, polls, polled_at)
         SELECT mint, 'mint/quote/bolt11/' || (details ->> 'quote'), 18, unixepoch() * 1000 FROM operations",
        [],
    )?;
    bench.proxy.take_calls();
    let minted = tokio::time::timeout(Duration::from_secs(50), bench.wallet.await_top_up(top_up.id)).await??;
    assert_eq!((minted.state, bench.calls_to("/v1/mint/quote/bolt11/")), (State::Finalized, 1));
    Ok(())
}

#[tokio::test]
#[ignore = "needs the Nutshell that scripts/interop installs, and takes 70 s"]
async fn a_top_up_that_is_paid_after_70_seconds_is_collected_under_nutshells_own_limits() -> Result<()> {
    let top_up = async |release| {
        let bench = Bench::new(Software::Nutshell(release)).await?;
        // Nutshell's fake Lightning node calls an invoice paid as soon as it is asked, so the proxy has to deny that.
        let is_paid = hide_payments(&bench);
        let stranger = ForwardProxy::for_client(2).await?;
        let wallet = Wallet::open(&bench.home(), net().with_proxies(stranger.as_socks()))?;
        let paying = async {
            tokio::time::sleep(Duration::from_secs(70)).await;
            assert_eq!(bench.balance(), [0; 3]);
            is_paid.store(true, Ordering::Relaxed);
        };
        tokio::join!(earnest_sandbox::fund(&wallet, &bench.url, 21, &Sat), paying).0?;
        assert_eq!((bench.proxy.rate_limited(), bench.balance()), (0, [21, 0, 0]), "{release:?}");
        anyhow::Ok(())
    };
    eventually(try_join_all([Nutshell::V0_18_2, Nutshell::V0_20_1, Nutshell::V0_21_0].map(top_up))).await??;
    Ok(())
}

/// Leaves 8 sats in each of ten keysets.
async fn with_ten_keysets() -> Result<Bench> {
    let bench = Bench::new(Software::Cdk).await?;
    for keyset in 1..=10 {
        bench.fund(8).await?;
        if keyset < 10 {
            bench.cdk.as_ref().unwrap().rotate(0, true, None).await?;
            bench.wallet.trust(&bench.url).await?;
        }
    }
    Ok(bench)
}

#[tokio::test]
async fn a_restore_of_ten_keysets_fits_into_nutshells_limit_and_waits_out_a_429() -> Result<()> {
    let bench = with_ten_keysets().await?;
    let wallet = bench.other_home("new", bench.wallet.seed());
    wallet.trust(&bench.url).await?;
    bench.proxy.limit_like_nutshell();
    bench.proxy.take_calls();
    let mut restores = 0;
    bench.proxy.set_rule(move |call| {
        restores += usize::from(call.path == "/v1/restore");
        if call.path == "/v1/restore" && restores == 6 { Fault::RateLimited(Some(1)) } else { Fault::None }
    });
    let mut shown = Vec::new();
    let restored = wallet.restore(&bench.url, |progress| shown.push(progress)).await?;

    let keyset = |number| RestoreProgress::Keyset { number, of: 10 };
    assert_eq!(shown[2..5], [keyset(3), RestoreProgress::Waiting(Duration::from_secs(1)), keyset(4)]);
    assert_eq!((restored.len(), bench.calls_to("/v1/restore"), bench.proxy.rate_limited()), (10, 21, 1));
    assert_eq!(bench.spend_all_of(&wallet).await?, 80);
    Ok(())
}

async fn forty_seven_refunds_are_one_swap_and_one_fee(software: Software) -> Result<()> {
    let bench = Bench::new(software).await?;
    let key = SecretKey::generate();
    let lock = SpendingConditions::new_p2pk(SecretKey::generate().public_key(), Some(refundable_to(&key)));
    let refund = |(number, proof)| Refund {
        idempotency_key: format!("refund {number}"),
        tokens: vec![bench.issuer.token(&[proof]).parse().unwrap()],
        signer: &key,
    };
    let refunds = bench.locked(&[16; 47], &lock).await?.into_iter().enumerate().map(refund).collect();
    let mut netted = 0;
    for refunded in bench.wallet.refund(&bench.url, refunds).await? {
        netted += refunded?.to_u64();
    }
    assert_eq!((bench.swaps(), netted, bench.spend_all().await?), (1, 47 * 16 - 5, 47 * 16 - 5));
    Ok(())
}

#[tokio::test]
async fn pay_fees_and_refunds_that_a_rate_limit_held_up_share_the_next_swap() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    let key = SecretKey::generate();
    let token = async |lock| anyhow::Ok(bench.issuer.token(&bench.locked(&[16], &lock).await?).parse::<Token>()?);
    let to_us = || SpendingConditions::new_p2pk(key.public_key(), None);
    let (pay, fee) = (token(to_us()).await?, token(to_us()).await?);
    let refund = token(hash_lock(&[7; 32], refundable_to(&key))).await?;

    bench.proxy.fail_once("/swap", Fault::RateLimited(Some(3)));
    let redeem =
        async || bench.wallet.redeem_escrow("pay", pay.clone(), Release::Signatures(&|_| vec![]), &[&key]).await;
    let wait = redeem().await.unwrap_err().retry_after().unwrap();
    bench.wallet.collect_fee("fee", fee, &key, u64::MAX).await?;
    let held_up = bench.refund("refund", &refund, &key).await;
    assert!(held_up.as_ref().is_err_and(Error::is_passing), "{held_up:?}");
    tokio::time::sleep(wait).await;
    redeem().await?;
    assert_eq!((bench.swaps(), bench.balance()), (2, [47, 0, 0]));
    Ok(())
}

#[tokio::test]
async fn a_token_that_the_mint_chokes_on_is_left_alone_for_as_long_as_it_is_old() -> Result<()> {
    for code in [0, 11000] {
        let bench = Bench::new(Software::Cdk).await?;
        bench.queue(&bench.issuer.tokens(&[8]).await?).await?;
        let file = rusqlite::Connection::open(bench.home().join("wallet.db"))?;
        file.execute("UPDATE operations SET created_at = created_at - 600", [])?;
        bench.proxy.set_rule(move |call| match call.path.as_str() {
            "/v1/swap" => Fault::Answer(400, format!(r#"{{"code":{code},"detail":"no"}}"#)),
            _ => Fault::None,
        });
        bench.wallet.tend().await?;
        assert!((1..=2).contains(&bench.swaps()));
        bench.wallet.tend().await?;
        assert_eq!(bench.swaps(), 0, "{code}");
    }
    Ok(())
}

#[tokio::test]
async fn a_429_does_not_undo_what_a_refusal_has_shown() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    let queued = bench.queue(&bench.issuer.tokens(&[8]).await?).await?.remove(0);
    for fault in [Fault::Answer(400, r#"{"code":11000,"detail":"no"}"#.into()), Fault::RateLimited(None)] {
        bench.proxy.fail_once("/swap", fault);
        bench.wallet.recover().await?;
        assert_eq!(bench.now(&queued).deferred_reason, Some(earnest_wallet::DeferredReason::Refused));
    }
    Ok(())
}

#[tokio::test]
async fn riders_that_another_wallet_has_spent_cost_one_refused_swap() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    for _ in 0..20 {
        bench.fund(255).await?;
    }
    bench.spend_all_of(&bench.restored("twin").await?).await?;
    assert_eq!(bench.balance()[0], 20 * 255);
    bench.proxy.take_calls();
    assert_eq!(
        (bench.receive_new(&[16]).await?.state, bench.swaps(), bench.balance()),
        (State::Finalized, 2, [15, 0, 0])
    );
    Ok(())
}

#[tokio::test]
async fn forged_escrows_use_up_none_of_the_mints_limits() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    bench.proxy.limit_like_nutshell();
    let real = bench.issuer.proofs(&[16]).await?.remove(0);
    let inspect = async |proof| bench.wallet.inspect(&bench.url, &[bench.issuer.token(&[proof]).parse()?]).await;
    for _ in 0..70 {
        let forged = cashu::Proof { secret: cashu::secret::Secret::generate(), ..real.clone() };
        assert!(inspect(forged).await?.states.is_empty());
        let of_no_keyset = inspect(cashu::Proof { keyset_id: "00ffffffffffffff".parse()?, ..real.clone() }).await;
        assert!(of_no_keyset.map_or_else(|error| error.is_passing(), |found| found.keysets.is_empty()));
    }
    assert_eq!((inspect(real).await?.states.len(), bench.proxy.rate_limited()), (1, 0));
    Ok(())
}
