//! A mint that moves to a new URL.

use anyhow::Result;
use cashu::{SecretKey, SpendingConditions};
use earnest_sandbox::{Fault, FaultProxy};
use earnest_wallet::{Error, MintUrl, State, Token};

use crate::bench::*;
use crate::history::assert_adds_up;

async fn second_address(bench: &Bench) -> Result<(FaultProxy, MintUrl)> {
    let proxy = FaultProxy::start(&bench.cdk.as_ref().unwrap().url.to_string()).await?;
    let url = proxy.url.as_str().parse()?;
    Ok((proxy, url))
}

#[tokio::test]
async fn all_that_names_the_old_url_goes_on_at_the_new_one() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    bench.fund(1000).await?;
    let sent = bench.send(16).await?;
    let key = SecretKey::generate();
    let lock = SpendingConditions::new_p2pk(SecretKey::generate().public_key(), Some(refundable_to(&key)));
    let escrow: Token = bench.issuer.token(&bench.locked(&[128], &lock).await?).parse()?;
    let tokens = bench.issuer.tokens(&[32, 64]).await?;
    bench.proxy.set_down(true).await?;
    assert_eq!(bench.receive(&tokens[0]).await?.state, State::Deferred);

    let (_proxy, new) = second_address(&bench).await?;
    bench.wallet.relocate(&bench.url, &new).await?;
    assert_eq!(bench.wallet.trusted_mints()?, std::slice::from_ref(&new));
    assert_eq!(bench.now(&sent).token().unwrap().parse::<Token>()?.mint(), &new);
    assert_eq!(bench.receive(&tokens[1]).await?.mint, new);
    assert!(matches!(bench.receive(&tokens[0]).await.unwrap_err().downcast()?, Error::AlreadyReceived(..)));
    assert_eq!(bench.refund("refund", &escrow, &key).await?.to_u64(), 127);
    assert_eq!(bench.wallet.cancel(sent.id).await?[0].state, State::Cancelled);
    assert_adds_up(&bench.wallet, "");
    assert_eq!(bench.spend_all().await?, 999 + 95 + 127);
    Ok(())
}

#[tokio::test]
async fn another_mint_is_refused_even_if_it_copies_the_public_keys() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    bench.fund(1000).await?;
    let other = Bench::new(Software::Cdk).await?;
    let (copycat, copycat_url) = second_address(&bench).await?;
    copycat.set_rule(|call| match call.path.as_str() {
        "/v1/restore" => Fault::Answer(200, r#"{"outputs":[],"signatures":[]}"#.into()),
        _ => Fault::None,
    });
    for (url, why) in [(&other.url, "lacks keys"), (&copycat_url, "has not signed")] {
        let refused = bench.wallet.relocate(&bench.url, url).await.unwrap_err();
        assert!(matches!(refused, Error::AnotherMint(reason) if reason.contains(why)), "{refused}");
    }
    assert!(copycat.take_calls().iter().all(|call| call.json()["inputs"].is_null()));
    assert_eq!((bench.wallet.trusted_mints()?, bench.spend_all().await?), (vec![bench.url.clone()], 1000));

    // With nothing left to spend, what was signed earlier still tells the two apart.
    assert!(matches!(bench.wallet.relocate(&bench.url, &copycat_url).await, Err(Error::AnotherMint(_))));
    copycat.clear_rule();
    bench.wallet.relocate(&bench.url, &copycat_url).await?;
    Ok(())
}

#[tokio::test]
async fn a_token_that_came_under_the_old_url_is_known_under_the_new_one() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    let order = earnest_wallet::ReceiveOptions { idempotency_key: Some("order 7".into()), ..Default::default() };
    let payment = parse(&bench.issuer.tokens(&[128]).await?);
    let first = bench.wallet.receive_at_least(payment.clone(), 100, &order).await?;
    let sent = bench.send(1).await?;
    let waiting = bench.wallet.cancel(sent.id).await?;

    let (_proxy, new) = second_address(&bench).await?;
    bench.wallet.relocate(&bench.url, &new).await?;
    assert_eq!(bench.wallet.receive_at_least(payment, 100, &order).await?.operation.id, first.operation.id);
    assert_eq!((bench.wallet.cancel(sent.id).await?[1].id, bench.balance()), (waiting[1].id, [126, 1, 0]));
    Ok(())
}
