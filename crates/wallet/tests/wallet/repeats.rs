//! A token or an invoice that comes twice is booked once.

use anyhow::Result;
use cashu::CurrencyUnit::Sat;
use earnest_sandbox::{Fault, Mint, MintConfig, Payment, fund, invoice};
use earnest_wallet::{Error, ReceiveOptions, State, parse_invoice};

use crate::bench::*;

#[tokio::test]
async fn a_token_is_a_success_again_only_under_the_key_that_it_came_with() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    let token = bench.issuer.tokens(&[16]).await?.remove(0);
    let receive = async |key: Option<&str>| {
        let options = ReceiveOptions { idempotency_key: key.map(Into::into), ..ReceiveOptions::default() };
        bench.reopen().receive(token.parse().unwrap(), &options).await
    };
    let first = receive(Some("order 1")).await?.operation;
    assert_eq!((first.state, &receive(Some("order 1")).await?.operation), (State::Finalized, &first));
    for key in [None, Some("order 2")] {
        let refused = receive(key).await.unwrap_err();
        assert!(matches!(refused, Error::AlreadyReceived(..)), "{refused:?}");
        assert_eq!(refused.earlier_operation(), Some(first.id));
    }
    assert_eq!(bench.spend_all().await?, 15);
    Ok(())
}

#[tokio::test]
async fn a_repeat_gives_all_parts_of_a_token_that_was_split() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    let token = bench.issuer.token(&bench.issuer.proofs(&[8, 16]).await?);
    let pending = |reply: &mut serde_json::Value| reply["states"][0]["state"] = "PENDING".into();
    bench.proxy.fail_once("checkstate", Fault::Rewrite(Box::new(pending)));
    let options = ReceiveOptions { idempotency_key: Some("order 1".into()), ..ReceiveOptions::default() };
    let first = bench.wallet.receive(token.parse()?, &options).await?;
    let again = bench.wallet.receive(token.parse()?, &options).await?;
    assert_eq!((&again.operation, first.rest[0].state), (&first.operation, State::Deferred));
    assert_eq!((again.rest[0].id, again.rest[0].state), (first.rest[0].id, State::Finalized));
    Ok(())
}

#[tokio::test]
async fn of_several_that_offer_one_token_at_once_one_receives_it() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    let token = bench.issuer.tokens(&[16]).await?.remove(0);
    let offer = async |_| bench.reopen().receive(token.parse().unwrap(), &ReceiveOptions::default()).await;
    let outcomes = futures_util::future::join_all((0..4).map(offer)).await;
    let refused = outcomes.iter().filter(|outcome| matches!(outcome, Err(Error::AlreadyReceived(..))));
    assert_eq!((refused.count(), bench.spend_all().await?), (3, 15));
    Ok(())
}

#[tokio::test]
async fn an_invoice_that_is_paid_twice_at_once_succeeds_once_at_one_mint_or_at_two() -> Result<()> {
    let (bench, other_mint) = (Bench::new(Software::Cdk).await?, Mint::start(MintConfig::default()).await?);
    bench.wallet.trust(&other_mint.url).await?;
    bench.fund(512).await?;
    fund(&bench.wallet, &other_mint.url, 512, &Sat).await?;
    for second_mint in [&bench.url, &other_mint.url] {
        let invoice = parse_invoice(&invoice(100, Payment::Succeeds))?;
        let pay = async |mint| bench.reopen().pay(mint, &Sat, &invoice, None).await;
        match tokio::join!(pay(&bench.url), pay(second_mint)) {
            (Ok(paid), Err(refused)) | (Err(refused), Ok(paid)) => {
                assert!(matches!(refused, Error::AlreadyPaid(..)), "{refused:?}");
                assert_eq!(refused.earlier_operation(), Some(paid.id));
            }
            both => panic!("{both:?}"),
        }
    }
    let held: u64 = bench.wallet.balances()?.iter().map(|held| held.spendable.to_u64()).sum();
    assert!((1024 - 2 * 104..=1024 - 200).contains(&held), "{held}");
    Ok(())
}

#[tokio::test]
async fn a_payment_is_a_success_again_under_its_key() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    bench.fund(512).await?;
    let invoice = parse_invoice(&invoice(100, Payment::Succeeds))?;
    let pay = async |key| bench.wallet.pay(&bench.url, &Sat, &invoice, Some(key)).await;
    assert_eq!(pay("order 1").await?, pay("order 1").await?);
    assert!(matches!(pay("order 2").await, Err(Error::AlreadyPaid(..))));
    Ok(())
}
