//! Dust and batches.

use anyhow::Result;
use earnest_sandbox::MintConfig;
use earnest_wallet::{DeferredReason, Error, Event, Filter, ReceiveOptions, Seed, State};

use crate::bench::*;

on_both_mints! {
    two_hundred_single_sats_keep_180_at_once_or_one_by_one,
    two_hundred_tokens_of_8_keep_1580_in_at_most_6_requests,
    one_sat_then_ten_are_one_batch,
    a_token_pasted_twice_is_one_entry_and_costs_no_request,
    limit_eleven_hundred_queued_proofs_take_several_swaps,
    the_rest_of_a_partly_spent_token_is_received,
    proofs_that_cost_more_than_they_bring_stay_out,
    several_handles_receive_at_once,
}

async fn two_hundred_single_sats_keep_180_at_once_or_one_by_one(software: Software) -> Result<()> {
    let bench = Bench::new(software).await?;
    bench.receive_all(&bench.issuer.tokens(&[1; 200]).await?).await?;
    assert_eq!((bench.swaps(), bench.spend_all().await?), (1, 180));
    for token in bench.issuer.tokens(&[1; 200]).await? {
        bench.receive(&token).await?;
    }
    assert_eq!((bench.swaps(), bench.balance(), bench.spend_all().await?), (20, [180, 0, 0], 180));
    Ok(())
}

async fn two_hundred_tokens_of_8_keep_1580_in_at_most_6_requests(software: Software) -> Result<()> {
    let bench = Bench::new(software).await?;
    let (tokens, cold) = (parse(&bench.issuer.tokens(&[8; 200]).await?), bench.other_home("cold", &Seed::generate()));
    bench.proxy.take_calls();
    let receipts = cold.receive_many(tokens, &trusting()).await?;
    assert!(bench.proxy.take_calls().len() <= 6);
    let operations: Vec<_> = receipts.into_iter().map(|receipt| receipt.unwrap().operation).collect();
    assert!(operations.iter().all(|one| one.state == State::Finalized && one.batch_id == operations[0].batch_id));
    assert_eq!((operations.iter().map(net_of).sum::<u64>(), cold.history(1000)?.len()), (1580, 200));
    assert_eq!(bench.spend_all_of(&cold).await?, 1580);
    Ok(())
}

async fn one_sat_then_ten_are_one_batch(software: Software) -> Result<()> {
    let bench = Bench::new(software).await?;
    let mut events = bench.wallet.subscribe();
    let dust = bench.receive_new(&[1]).await?;
    assert_eq!(
        (dust.state, dust.deferred_reason, bench.balance()),
        (State::Deferred, Some(DeferredReason::Dust), [0, 1, 0])
    );
    assert!(dust.is_at_risk() && bench.wallet.in_flight()? == [dust.clone()]);
    assert_eq!(bench.wallet.redeem(&Filter::default()).await?, std::slice::from_ref(&dust));

    let ten = bench.receive_new(&[8, 2]).await?;
    assert_eq!((net_of(&bench.now(&dust)), net_of(&ten), bench.now(&dust).batch_id), (1, 9, ten.batch_id));
    let told: Vec<_> =
        std::iter::from_fn(|| events.try_recv().ok()).filter(|event| !matches!(event, Event::Executing(_))).collect();
    assert_eq!(told, [Event::Deferred(dust.clone()), Event::Finalized(bench.now(&dust)), Event::Finalized(ten)]);
    assert_eq!((bench.swaps(), bench.spend_all().await?), (1, 10));
    Ok(())
}

async fn a_token_pasted_twice_is_one_entry_and_costs_no_request(software: Software) -> Result<()> {
    let bench = Bench::new(software).await?;
    let [dust, large] = <[String; 2]>::try_from(bench.issuer.tokens(&[1, 16]).await?).unwrap();
    let as_v3 = |token: &str| token.parse::<cashu::Token>().unwrap().to_v3_string();
    for (token, state) in [(&dust, State::Deferred), (&large, State::Finalized)] {
        let first = bench.receive_all(&[token.clone(), token.clone()]).await?;
        bench.proxy.take_calls();
        let again = bench.wallet.receive(as_v3(token).parse()?, &ReceiveOptions::default()).await;
        assert!(matches!(again, Err(Error::AlreadyReceived(earlier, _)) if earlier == first[0].id), "{again:?}");
        assert!(first[0] == first[1] && first[0].state == state);
        assert!(bench.proxy.take_calls().is_empty());
    }
    assert_eq!((bench.wallet.history(10)?.len(), bench.spend_all().await?), (2, 16));
    Ok(())
}

async fn limit_eleven_hundred_queued_proofs_take_several_swaps(software: Software) -> Result<()> {
    let bench = Bench::new(software).await?;
    let proofs = bench.issuer.proofs(&[1; 1100]).await?;
    // The third token straddles the mint's limit of 1000.
    let queued = bench.queue(&proofs.chunks(400).map(|proofs| bench.issuer.token(proofs)).collect::<Vec<_>>()).await?;
    assert_eq!((queued[0].deferred_reason, bench.balance()), (Some(DeferredReason::MintUnreachable), [0, 1100, 0]));
    let redeemed = bench.wallet.redeem(&Filter::default()).await?;
    assert_eq!(
        redeemed.iter().map(|one| (one.state, one.amount.to_u64())).collect::<Vec<_>>(),
        [400, 400, 200, 100].map(|sats| (State::Finalized, sats))
    );
    assert_eq!((bench.swaps(), bench.spend_all().await?), (2, 990));
    Ok(())
}

async fn the_rest_of_a_partly_spent_token_is_received(software: Software) -> Result<()> {
    let bench = Bench::new(software).await?;
    let proofs = bench.issuer.proofs(&[32, 1]).await?;
    bench.queue(&[bench.issuer.token(&proofs)]).await?;
    bench.issuer.spend(&bench.issuer.token(&proofs[1..])).await?;
    let recovered = bench.wallet.recover().await?;
    assert_eq!(
        (recovered[0].state, recovered[0].amount.to_u64(), bench.spend_all().await?),
        (State::Finalized, 32, 31)
    );
    Ok(())
}

async fn proofs_that_cost_more_than_they_bring_stay_out(software: Software) -> Result<()> {
    let bench = Bench::with(software, MintConfig { fee_ppk: 2000, ..MintConfig::default() }).await?;
    bench.receive_all(&bench.issuer.tokens(&[1; 10]).await?).await?;
    assert_eq!((net_of(&bench.receive_new(&[8]).await?), bench.balance()), (6, [6, 10, 0]));

    let mixed = bench
        .wallet
        .receive(bench.issuer.token(&bench.issuer.proofs(&[16, 1]).await?).parse()?, &ReceiveOptions::default())
        .await?;
    assert_eq!((net_of(&mixed.operation), mixed.rest[0].deferred_reason), (14, Some(DeferredReason::Dust)));
    assert_eq!((bench.balance(), bench.spend_all().await?), ([20, 11, 0], 20));
    Ok(())
}

async fn several_handles_receive_at_once(software: Software) -> Result<()> {
    let bench = Bench::new(software).await?;
    let receiving = parse(&bench.issuer.tokens(&[16; 6]).await?).into_iter().map(|token| {
        let wallet = bench.reopen();
        tokio::spawn(async move { wallet.receive(token, &ReceiveOptions::default()).await.unwrap().operation })
    });
    let operations = futures_util::future::try_join_all(receiving).await?;
    assert!(operations.iter().all(|operation| operation.state == State::Finalized));
    assert_eq!(bench.spend_all().await?, operations.iter().map(net_of).sum::<u64>());
    Ok(())
}

#[tokio::test]
async fn an_untrusted_mint_is_never_dialled_and_its_token_can_be_had_back() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    let (wallet, tokens) = (bench.other_home("wary", &Seed::generate()), parse(&bench.issuer.tokens(&[8, 16]).await?));
    bench.proxy.take_calls();
    let receipts = wallet.receive_many(tokens, &ReceiveOptions::default()).await?;
    let waiting = wallet.redeem(&Filter::default()).await?;
    assert!(receipts.len() == 2 && wallet.recover().await? == waiting && bench.proxy.take_calls().is_empty());
    assert!(waiting.iter().all(|operation| operation.deferred_reason == Some(DeferredReason::UntrustedMint)));

    let handed_back = wallet.cancel(waiting[0].id).await?.remove(0);
    assert_eq!(bench.issuer.spend(handed_back.token().unwrap()).await?, 8);
    wallet.trust(&bench.url).await?;
    assert_eq!(
        (wallet.settle_queue(&bench.url).await?[0].state, bench.spend_all_of(&wallet).await?),
        (State::Finalized, 15)
    );
    Ok(())
}

#[tokio::test]
async fn a_mint_trusted_from_a_token_is_dialled_only_at_a_public_address() -> Result<()> {
    let (bench, folder) = (Bench::new(Software::Cdk).await?, tempfile::tempdir()?);
    let wallet = earnest_wallet::Wallet::create(
        folder.path(),
        &Seed::generate(),
        earnest_net::Net::new(earnest_net::Network::Public),
    )?;
    let ((listener, address), proofs) = (earnest_sandbox::listen("http").await?, bench.issuer.proofs(&[8, 8]).await?);
    for (scheme, proof, why) in [("http", &proofs[0], "must use TLS"), ("https", &proofs[1], "must be public")] {
        let mint = address.as_str().replace("http", scheme).parse()?;
        let token = cashu::Token::new(mint, vec![proof.clone()], None, cashu::CurrencyUnit::Sat).to_string();
        let receipt = wallet.receive(token.parse()?, &trusting()).await?;
        assert!(receipt.operation.cause.unwrap().contains(why));
    }
    assert!(listener.into_std()?.accept().is_err(), "it was dialled");
    Ok(())
}
