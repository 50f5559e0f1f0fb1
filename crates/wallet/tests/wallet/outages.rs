//! Lost replies, crashes, and mints that are busy, silent or wrong.

use std::time::Duration;

use anyhow::Result;
use earnest_sandbox::Fault;
use earnest_wallet::{DeferredReason, Error, MintError, State};
use serde_json::{Value, json};

use crate::bench::*;

on_both_mints! {
    a_lost_reply_needs_no_second_step,
    a_batch_that_is_dropped_on_either_side_of_its_swap_is_recovered_whole,
    a_busy_mint_is_retried_later,
    a_send_that_is_interrupted_comes_back,
}

async fn a_lost_reply_needs_no_second_step(software: Software) -> Result<()> {
    let bench = Bench::new(software).await?;
    bench.proxy.fail_once("/mint/bolt11", Fault::LoseReply);
    bench.fund(64).await?;
    bench.proxy.fail_once("/swap", Fault::LoseReply);
    assert_eq!(bench.receive_new(&[16]).await?.state, State::Finalized);
    assert_eq!(bench.spend_all().await?, 64 + 15);
    bench.fund_one_proof(64).await?;
    bench.proxy.fail_once("/swap", Fault::LoseReply);
    assert_eq!(bench.issuer.spend(bench.send(33).await?.token().unwrap()).await?, 33);
    assert_eq!(bench.spend_all().await?, 64 - 33 - 1);
    Ok(())
}

async fn a_batch_that_is_dropped_on_either_side_of_its_swap_is_recovered_whole(software: Software) -> Result<()> {
    let bench = Bench::new(software).await?;
    for (stall, sender_takes_one_back) in
        [(Fault::StallRequest, false), (Fault::StallReply, false), (Fault::StallRequest, true)]
    {
        let tokens = bench.issuer.tokens(&[1, 8, 16]).await?;
        bench.proxy.fail_once("/swap", stall);
        tokio::select! {
            _ = bench.receive_all(&tokens) => unreachable!(),
            () = bench.proxy.stalled() => assert_eq!(bench.balance(), [0, 0, 25]),
        }
        if sender_takes_one_back {
            bench.issuer.spend(&tokens[1]).await?;
        }
        let recovered = bench.reopen().recover().await?;
        let received: Vec<_> =
            recovered.iter().filter(|one| one.kind.is_incoming() && one.state == State::Finalized).collect();
        assert!(
            received.len() == 3 - usize::from(sender_takes_one_back)
                && received.iter().all(|one| one.batch_id == received[0].batch_id)
        );
        assert_eq!(bench.spend_all().await?, if sender_takes_one_back { 16 } else { 24 });
    }
    Ok(())
}

async fn a_busy_mint_is_retried_later(software: Software) -> Result<()> {
    let bench = Bench::new(software).await?;
    let busy = r#"{"code":0,"detail":"failed to acquire database locks"}"#;
    for (status, body) in [(400, busy), (500, busy), (502, "<html>"), (0, "")] {
        for only_swaps in [true, false] {
            bench.proxy.set_rule(move |call| match status {
                _ if only_swaps && call.path != "/v1/swap" => Fault::None,
                0 => Fault::LoseRequest,
                _ => Fault::Answer(status, body.into()),
            });
            let held_up = bench.receive_all(&bench.issuer.tokens(&[8, 8]).await?).await?;
            assert!(
                held_up
                    .iter()
                    .all(|one| matches!(one.state, State::Deferred | State::Executing) && one.cause.is_some()),
                "{held_up:?}"
            );
            bench.wallet.recover().await?;
            assert_eq!(bench.balance()[1..].iter().sum::<u64>(), 16);
            bench.proxy.clear_rule();
            bench.wallet.tend().await?;
            assert_eq!((bench.balance(), bench.spend_all().await?), ([15, 0, 0], 15), "{status}");
        }
    }
    Ok(())
}

async fn a_send_that_is_interrupted_comes_back(software: Software) -> Result<()> {
    let bench = Bench::new(software).await?;
    for stall in [Fault::StallRequest, Fault::StallReply] {
        bench.fund_one_proof(64).await?;
        bench.proxy.fail_once("/swap", stall);
        tokio::select! {
            _ = bench.send(10) => unreachable!(),
            () = bench.proxy.stalled() => assert_eq!(bench.balance(), [0, 0, 64]),
        }
        bench.reopen().recover().await?;
        assert_eq!((bench.wallet.in_flight()?, bench.spend_all().await?), (vec![], 63));
    }
    Ok(())
}

#[tokio::test]
async fn silence_is_given_up_on_and_the_token_is_kept() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    let token = bench.issuer.tokens(&[8]).await?.remove(0);
    bench.proxy.fail_once("/checkstate", Fault::StallRequest);
    let skip_the_wait = async {
        bench.proxy.stalled().await;
        tokio::time::pause();
        tokio::time::advance(Duration::from_secs(60)).await;
        tokio::time::resume();
    };
    let received = tokio::join!(bench.receive(&token), skip_the_wait).0?;
    assert!(
        received.deferred_reason == Some(DeferredReason::MintUnreachable)
            && received.cause.unwrap().contains("did not answer in time")
    );
    bench.wallet.recover().await?;
    assert_eq!(bench.spend_all().await?, 7);
    Ok(())
}

#[tokio::test]
async fn a_wrong_answer_to_a_swap_is_not_believed_and_the_right_one_is_fetched() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    let corruptions: [fn(&mut Value); 7] = [
        |reply| *reply = json!([]),
        |reply| drop(reply["signatures"].as_array_mut().unwrap().pop()),
        |reply| reply["signatures"].as_array_mut().unwrap().reverse(),
        |reply| reply["signatures"][0]["amount"] = 1024.into(),
        |reply| reply["signatures"][0]["id"] = "00ffffffffffffff".into(),
        |reply| reply["signatures"][0]["C_"] = reply["signatures"][1]["C_"].clone(),
        |reply| {
            (reply["signatures"][0]["C_"], reply["signatures"][0]["dleq"]) =
                (reply["signatures"][1]["C_"].clone(), Value::Null)
        },
    ];
    for corrupt in corruptions {
        bench.proxy.fail_once("/swap", Fault::Rewrite(Box::new(corrupt)));
        assert_eq!((bench.receive_new(&[8]).await?.state, bench.spend_all().await?), (State::Finalized, 7));
    }
    Ok(())
}

#[tokio::test]
async fn a_mint_that_answers_nonsense_is_not_trusted_and_changes_nothing() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    let wallet = bench.other_home("new", &earnest_wallet::Seed::generate());
    for body in ["", "<html>", "null", r#"{"nuts":7}"#, r#"{"nuts":{"7":{"supported":true}}}"#] {
        bench.proxy.fail_once("/info", Fault::Answer(200, body.into()));
        assert!(
            matches!(
                wallet.trust(&bench.url).await,
                Err(Error::Mint(MintError::BadReply(_) | MintError::Unsupported(9)))
            ),
            "{body}"
        );
    }
    assert!(wallet.trusted_mints()?.is_empty());

    let swap_two_keys = |reply: &mut Value| reply["keysets"][0]["keys"]["1"] = reply["keysets"][0]["keys"]["2"].clone();
    bench.proxy.set_rule(move |call| {
        if call.path.contains("/keys/") { Fault::Rewrite(Box::new(swap_two_keys)) } else { Fault::None }
    });
    assert!(bench.fund(8).await.unwrap_err().to_string().contains("keys do not match"));
    bench.proxy.fail_once(
        "/quote/bolt11",
        Fault::Rewrite(Box::new(|quote| {
            quote["request"] = earnest_sandbox::invoice(9, earnest_sandbox::Payment::Succeeds).into()
        })),
    );
    assert!(bench.fund(8).await.unwrap_err().to_string().contains("another amount"));
    assert!(bench.wallet.history(10)?.is_empty());
    Ok(())
}
