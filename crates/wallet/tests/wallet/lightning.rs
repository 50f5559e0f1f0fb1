//! Top-ups and payments.

use anyhow::Result;
use earnest_sandbox::{Fault, Payment, eventually, invoice};
use earnest_wallet::{CurrencyUnit::Sat, Error, Operation, State, parse_invoice};

use crate::bench::*;

on_both_mints! {
    a_payment_returns_its_change_and_is_made_once,
    a_payment_that_is_dropped_on_either_side_is_finished_by_recovery,
    a_top_up_that_nobody_waits_for_is_minted_by_recovery,
}

async fn pay(bench: &Bench, invoice: &str) -> Result<Operation, Error> {
    bench.wallet.pay(&bench.url, &Sat, &parse_invoice(invoice)?, None).await
}

async fn a_payment_returns_its_change_and_is_made_once(software: Software) -> Result<()> {
    let (bench, invoice) = (Bench::new(software).await?, invoice(100, Payment::Succeeds));
    bench.fund(1024).await?;
    let paid = pay(&bench, &invoice).await?;
    assert!(paid.state == State::Finalized && paid.amount == 100.into() && paid.fee <= 3.into(), "{paid:?}");
    assert!(
        matches!(pay(&bench, &invoice).await, Err(Error::AlreadyPaid(earlier, State::Finalized)) if earlier == paid.id)
    );

    // The blank outputs that were not needed are used again.
    bench.fund(63).await?;
    assert_eq!(bench.spend_all_of(&bench.restored("new").await?).await?, 1024 - 100 - paid.fee.to_u64() + 63);
    Ok(())
}

async fn a_payment_that_is_dropped_on_either_side_is_finished_by_recovery(software: Software) -> Result<()> {
    let bench = Bench::new(software).await?;
    for stall in [Fault::StallRequest, Fault::StallReply] {
        let invoice = invoice(100, Payment::Succeeds);
        bench.fund_one_proof(256).await?;
        bench.proxy.fail_once("/melt/bolt11", stall);
        tokio::select! {
            _ = pay(&bench, &invoice) => unreachable!(),
            () = bench.proxy.stalled() => assert_eq!(bench.balance(), [0, 0, 256]),
        }
        let paid = bench.reopen().recover().await?.pop().unwrap();
        assert!(paid.state == State::Finalized && paid.fee <= 3.into(), "{paid:?}");
        assert_eq!(bench.spend_all().await?, 156 - paid.fee.to_u64());
    }
    Ok(())
}

async fn a_top_up_that_nobody_waits_for_is_minted_by_recovery(software: Software) -> Result<()> {
    let bench = Bench::new(software).await?;
    let top_up = bench.wallet.begin_top_up(&bench.url, 21.into(), &Sat).await?;
    assert!(top_up.invoice().unwrap().starts_with("lnbc"));
    eventually(async {
        while bench.reopen().recover().await.unwrap()[0].state != State::Finalized {
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
    })
    .await?;
    assert_eq!(bench.spend_all().await?, 21);
    Ok(())
}

#[tokio::test]
async fn change_that_the_mint_stores_a_moment_after_the_payment_is_found() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    bench.fund(256).await?;
    let (mut lost, mut empty) =
        (Some(Fault::LoseReply), Some(Fault::Answer(200, r#"{"outputs":[],"signatures":[]}"#.into())));
    bench.proxy.set_rule(move |call| {
        let fault = lost.take_if(|_| call.path == "/v1/melt/bolt11");
        fault.or(empty.take_if(|_| call.path == "/v1/restore")).unwrap_or(Fault::None)
    });
    let paid = pay(&bench, &invoice(100, Payment::Succeeds)).await?;
    assert!(paid.fee <= 3.into(), "{paid:?}");
    assert_eq!(bench.spend_all().await?, 156 - paid.fee.to_u64());
    Ok(())
}

#[tokio::test]
async fn a_refused_payment_leaves_the_balance_whole() -> Result<()> {
    let (bench, invoice) = (Bench::new(Software::Cdk).await?, invoice(100, Payment::Fails));
    bench.fund(256).await?;
    for _ in 0..2 {
        assert!(matches!(pay(&bench, &invoice).await, Err(Error::PaymentFailed(_))));
    }
    assert!(matches!(
        pay(&bench, &earnest_sandbox::invoice(255, Payment::Succeeds)).await,
        Err(Error::InsufficientFunds { .. })
    ));
    assert_eq!((bench.wallet.in_flight()?, bench.spend_all().await?), (vec![], 256));
    Ok(())
}

#[tokio::test]
async fn a_pending_payment_keeps_its_proofs_reserved_and_blocks_nothing_else() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    bench.fund_one_proof(128).await?;
    bench.fund_one_proof(32).await?;
    let pending = bench.pay_in_vain(100).await?;
    assert_eq!((bench.wallet.recover().await?[0].state, bench.balance()), (State::Pending, [32, 0, 128]));
    assert!(matches!(bench.wallet.cancel(pending.id).await, Err(Error::NotCancellable(_))));
    bench.receive_new(&[8]).await?;
    assert_eq!(bench.spend_all().await?, 39);
    Ok(())
}

#[tokio::test]
async fn a_payment_that_was_pending_ends_paid_with_change_or_failed_with_the_money_back() -> Result<()> {
    for (payment, state, left) in
        [(Payment::Succeeds, State::Finalized, 154..=155), (Payment::Fails, State::Failed, 256..=256)]
    {
        let bench = Bench::new(Software::Cdk).await?;
        bench.fund(256).await?;
        // The mint has in truth finished, and says for now that it has not.
        let still_pending = |reply: &mut serde_json::Value| reply["state"] = "PENDING".into();
        bench.proxy.set_rule(move |call| {
            match call.path.contains("/melt/quote/bolt11/") || call.path.ends_with("/melt/bolt11") {
                true => Fault::Rewrite(Box::new(still_pending)),
                false => Fault::None,
            }
        });
        assert_eq!(pay(&bench, &invoice(100, payment)).await?.state, State::Pending);
        bench.proxy.clear_rule();
        bench.proxy.take_calls();
        assert_eq!(bench.wallet.recover().await?[0].state, state);
        assert!(bench.proxy.take_calls().iter().all(|call| !call.path.ends_with("/melt/bolt11")));
        assert!(left.contains(&bench.spend_all().await?));
    }
    Ok(())
}

#[test]
fn an_invoice_is_found_in_links_capitals_and_broken_lines() {
    let plain = invoice(100, Payment::Succeeds);
    let wrapped =
        plain.as_bytes().chunks(70).map(|line| str::from_utf8(line).unwrap()).collect::<Vec<_>>().join("\r\n> ");
    for text in [
        format!("LIGHTNING:{}", plain.to_uppercase()),
        format!("bitcoin:bc1q?amount=1&lightning={plain}&x=1"),
        format!("pay {wrapped} please"),
    ] {
        assert_eq!(parse_invoice(&text).unwrap().to_string(), plain);
    }
    assert!(parse_invoice(&plain[..plain.len() - 1]).unwrap_err().to_string().contains("cut short"));
}
