//! Payments over a Lightning network that charges fees, and moves between two mints on it.

use std::time::Duration;

use anyhow::Result;
use earnest_sandbox::{Fault, Lightning, MintConfig, NewInvoice};
use earnest_wallet::CurrencyUnit::Sat;
use earnest_wallet::{Error, FeeBound, Invoice, SendAmount, SendRequest, State};

use crate::bench::*;
use crate::history::assert_adds_up;

/// A wallet that holds these sats at a mint on the network.
async fn funded(network: &Lightning, sats: u64) -> Result<Bench> {
    let bench = Bench::with(Software::Cdk, MintConfig::on(network)).await?;
    let top_up = bench.wallet.begin_top_up(&bench.url, sats.into(), &Sat).await?;
    network.pay(top_up.invoice().unwrap())?;
    bench.wallet.await_top_up(top_up.id).await?;
    Ok(bench)
}

/// The same, and a second mint that the wallet trusts.
async fn two_mints(network: &Lightning, sats: u64) -> Result<(Bench, Bench)> {
    let from = funded(network, sats).await?;
    let to = Bench::with(Software::Cdk, MintConfig::on(network)).await?;
    from.wallet.trust(&to.url).await?;
    Ok((from, to))
}

async fn spend_all_at(from: &Bench, mint: &Bench) -> Result<u64> {
    match from.wallet.send(&SendRequest { amount: SendAmount::All, ..SendRequest::sats(&mint.url, 0) }).await {
        Err(Error::InsufficientFunds { .. }) => Ok(0),
        sent => mint.issuer.spend(sent?.token().unwrap()).await,
    }
}

#[tokio::test]
async fn a_payment_costs_no_more_than_its_quote_and_keeps_its_proof() -> Result<()> {
    let network = Lightning::default();
    let bench = funded(&network, 4096).await?;
    let invoice: Invoice = network.invoice(NewInvoice::new("shop", 1000, "green tea")).parse()?;
    let quote = bench.wallet.quote_payment(&bench.url, &Sat, invoice.clone(), None).await?;
    assert_eq!(quote.most_fee.to_u64(), 20 + 1);
    assert!(matches!(bench.wallet.pay_quoted(&quote, Some(FeeBound(20)), None).await, Err(Error::FeeTooHigh { .. })));
    assert_eq!(network.received_by("shop"), 0);

    let paid = bench.wallet.pay_quoted(&quote, Some(FeeBound(21)), None).await?;
    assert!(invoice.is_proven_by(paid.payment_preimage().unwrap()));
    assert_eq!((paid.fee.to_u64(), paid.description(), paid.explanation()), (5 + 1, Some("green tea"), None));
    assert_eq!((network.received_by("shop"), bench.spend_all().await?), (1000, 4096 - 1006));
    Ok(())
}

#[tokio::test]
async fn a_greedy_reserve_is_refused_and_a_wrong_preimage_is_no_proof() -> Result<()> {
    let network = Lightning::default();
    let bench = funded(&network, 4096).await?;
    let invoice = network.invoice(NewInvoice::new("shop", 1000, "")).parse()?;
    bench.proxy.fail_once("/melt/quote/bolt11", Fault::Rewrite(Box::new(|quote| quote["fee_reserve"] = 60.into())));
    let refused = bench.wallet.pay(&bench.url, &Sat, &invoice, None).await.unwrap_err();
    assert_eq!(refused.to_string(), "the fees could come to 61 sat, and 60 is the most that is allowed");

    let lie = |melt: &mut serde_json::Value| melt["payment_preimage"] = "11".repeat(32).into();
    bench.proxy.fail_once("/melt/bolt11", Fault::Rewrite(Box::new(lie)));
    let paid = bench.wallet.pay(&bench.url, &Sat, &invoice, None).await?;
    assert_eq!((paid.state, paid.payment_preimage()), (State::Finalized, None));
    assert!(paid.explanation().unwrap().contains("not the invoice's"));
    Ok(())
}

#[tokio::test]
async fn an_invoice_with_no_feature_bits_is_paid_at_a_mint_that_quotes_it() -> Result<()> {
    let network = Lightning::default();
    let bench = funded(&network, 256).await?;
    let bare = network.invoice(NewInvoice { has_feature_bits: false, ..NewInvoice::new("shop", 100, "") });
    assert!(bare.parse::<cashu::Bolt11Invoice>().is_err());
    // CDK's mint reads invoices strictly, so it is handed one that it takes.
    let strict = network.invoice(NewInvoice::new("shop", 100, ""));
    let quoted = serde_json::json!({ "request": strict, "unit": "sat" });
    bench.proxy.fail_once("/melt/quote/bolt11", Fault::Replace(quoted));
    let paid = bench.wallet.pay(&bench.url, &Sat, &earnest_wallet::parse_invoice(&bare)?, None).await?;
    assert!(bench.proxy.take_calls().iter().any(|call| call.json()["request"] == bare));
    assert_eq!((paid.state, network.received_by("shop")), (State::Finalized, 100));
    Ok(())
}

#[tokio::test]
async fn moving_all_leaves_only_the_unused_reserve() -> Result<()> {
    let network = Lightning::default();
    for sats in [20, 1000, 777_777] {
        let (from, to) = two_mints(&network, sats).await?;
        let quote = from.wallet.quote_move(&from.url, &to.url, SendAmount::All).await?;
        let moved = from.wallet.move_quoted(&quote, Some(FeeBound(quote.payment.most_fee.to_u64())), None).await?;
        let arrived = moved.top_up.amount.to_u64();
        assert_eq!(from.wallet.in_flight()?, []);
        assert_adds_up(&from.wallet, "");
        // One sat more can raise the rounded reserve by one as well, so that it does not fit.
        let unused = Lightning::fee_reserve(arrived) - Lightning::routing_fee(arrived);
        let step = Lightning::fee_reserve(arrived + 1) - Lightning::fee_reserve(arrived);
        let left = spend_all_at(&from, &from).await?;
        assert!((unused..=unused + step).contains(&left), "{left} left of {sats}");
        assert_eq!((spend_all_at(&from, &to).await?, arrived + moved.payment.fee.to_u64() + left), (arrived, sats));
    }
    Ok(())
}

#[tokio::test]
async fn a_move_that_is_cut_off_at_any_request_is_finished_by_one_recovery_or_never_began() -> Result<()> {
    let network = Lightning::default();
    let (from, to) = two_mints(&network, 100_000).await?;
    let mut arrived = 0;
    let steps = [
        (&to, "/mint/quote/bolt11", 0),
        (&from, "/melt/quote/bolt11", 0),
        (&from, "/melt/bolt11", 1000),
        (&from, "/restore", 1000),
        (&to, "/mint/bolt11", 1000),
    ];
    for (mint, path, brings) in steps {
        for stall in [Fault::StallRequest, Fault::StallReply] {
            mint.proxy.fail_once(path, stall);
            let moving = async {
                let quote = from.wallet.quote_move(&from.url, &to.url, SendAmount::Exactly(1000.into())).await?;
                from.wallet.move_quoted(&quote, Some(FeeBound(100)), None).await
            };
            tokio::select! {
                moved = moving => panic!("{path}: {moved:?}"),
                () = mint.proxy.stalled() => assert_adds_up(&from.wallet, path),
            }
            from.reopen().recover().await?;
            arrived += brings;
            assert_eq!(
                (from.wallet.available(&to.url, &Sat)?.to_u64(), from.wallet.in_flight()?),
                (arrived, vec![]),
                "{path}"
            );
        }
    }
    assert_eq!((spend_all_at(&from, &to).await?, spend_all_at(&from, &from).await?), (6000, 100_000 - 6 * 1006));
    Ok(())
}

#[tokio::test]
async fn a_move_with_a_key_is_made_once_and_one_that_fails_leaves_nothing_open() -> Result<()> {
    let network = Lightning::default();
    let (from, to) = two_mints(&network, 4096).await?;
    let quote = async || from.wallet.quote_move(&from.url, &to.url, SendAmount::Exactly(1000.into())).await;
    let unroutable = quote().await?;
    from.proxy.fail_once("/melt/bolt11", Fault::Answer(400, r#"{"code":20004,"detail":"no route"}"#.into()));
    assert!(matches!(
        from.wallet.move_quoted(&unroutable, Some(FeeBound(100)), Some("key")).await,
        Err(Error::PaymentFailed(_))
    ));
    assert!(from.wallet.in_flight()?.is_empty() && from.wallet.repeated_move("key").await?.is_none());

    let first = from.wallet.move_quoted(&quote().await?, Some(FeeBound(100)), Some("key")).await?;
    let second = from.wallet.move_quoted(&quote().await?, Some(FeeBound(100)), Some("key")).await?;
    assert_eq!((&first.payment, &first.top_up), (&second.payment, &second.top_up));
    assert_eq!((spend_all_at(&from, &to).await?, spend_all_at(&from, &from).await?), (1000, 4096 - 1006));
    Ok(())
}

#[tokio::test]
async fn an_invoice_that_has_expired_is_not_quoted() -> Result<()> {
    let network = Lightning::default();
    let bench = funded(&network, 256).await?;
    let invoice = network.invoice(NewInvoice::new("shop", 100, "")).parse()?;
    let later =
        bench.reopen().with_clock(std::sync::Arc::new(|| std::time::SystemTime::now() + Duration::from_secs(3700)));
    assert!(matches!(later.pay(&bench.url, &Sat, &invoice, None).await, Err(Error::BadInvoice("it has expired"))));
    Ok(())
}

#[tokio::test]
async fn a_move_from_a_home_whose_copy_has_spent_is_planned_again_with_one_top_up() -> Result<()> {
    let network = Lightning::default();
    let (from, to) = two_mints(&network, 10_000).await?;
    let twin = from.restored("twin").await?;
    twin.pay(&from.url, &Sat, &network.invoice(NewInvoice::new("shop", 900, "")).parse()?, None).await?;
    let quote = from.wallet.quote_move(&from.url, &to.url, SendAmount::Exactly(900.into())).await?;
    assert_eq!(from.wallet.move_quoted(&quote, Some(FeeBound(100)), Some("key")).await?.top_up.state, State::Finalized);
    assert!(from.wallet.in_flight()?.is_empty() && from.wallet.repeated_move("key").await?.is_some());
    assert_adds_up(&from.wallet, "");
    assert_eq!((spend_all_at(&from, &to).await?, spend_all_at(&from, &from).await?), (900, 10_000 - 2 * 906));
    Ok(())
}

#[tokio::test]
async fn nothing_is_moved_to_a_mint_that_was_dropped_after_the_quote() -> Result<()> {
    let (from, to) = two_mints(&Lightning::default(), 1000).await?;
    let quote = from.wallet.quote_move(&from.url, &to.url, SendAmount::Exactly(100.into())).await?;
    from.wallet.untrust(&to.url)?;
    assert!(matches!(from.wallet.move_quoted(&quote, Some(FeeBound(100)), None).await, Err(Error::UntrustedMint(_))));
    assert_eq!(from.spend_all().await?, 1000);
    Ok(())
}
