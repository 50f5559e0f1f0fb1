//! Mints and blob servers that fail for a while.

use std::time::Duration;

use anyhow::Result;
use earnest_node::Settings;
use earnest_protocol::message::MessageType;
use earnest_protocol::requester::Ending;
use earnest_protocol::{oracle, worker};
use earnest_sandbox::{Fault, FaultProxy, Site};
use tokio::sync::mpsc;

use crate::cast::*;

fn answers_so_far(cast: &Cast) -> usize {
    let is_answer = |event: &&nostr::Event| {
        [MessageType::Verdict, MessageType::Refusal, MessageType::Direct].iter().any(|kind| is_a(event, *kind))
    };
    cast.events().iter().filter(is_answer).count()
}

#[tokio::test]
async fn invariant_17_a_mint_that_fails_or_babbles_is_waited_for() -> Result<()> {
    let answers = [(503, ""), (200, "<html>"), (200, r#"{"states":[]}"#), (400, r#"{"code":0,"detail":"busy"}"#)];
    // Side by side, as the pauses of one Oracle would grow to a minute.
    let waited_for = answers.map(async |(status, body)| {
        let cast = Cast::new().await?;
        let mut daemons = cast.daemons().await?;
        let (tell, mut checks) = mpsc::unbounded_channel();
        let mut faults = [Fault::Answer(status, body.into()), Fault::Delay(Duration::from_millis(500))].into_iter();
        cast.sandbox.mint_proxy.set_rule(move |call| {
            let fault = call.path.ends_with("checkstate").then(|| faults.next()).flatten();
            fault.inspect(|_| _ = tell.send(())).unwrap_or(Fault::None)
        });
        let mut following = cast.requester.ask(cast.ask("/price"))?;
        for _ in 0..2 {
            eventually(checks.recv()).await?;
        }
        assert_eq!((answers_so_far(&cast), cast.sandbox.site.requests().len()), (0, 0), "{body}");
        assert_eq!(eventually(following.outcome(|_| {})).await??.body(), Some(Site::PRICE));
        assert_eq!((daemons.pay().await?, cast.ledger().await?), (Ok(100), [894, 100, 3]));
        anyhow::Ok(())
    });
    futures_util::future::try_join_all(waited_for).await.map(drop)
}

/// A cast whose Worker uploads through a proxy.
async fn with_blob_proxy() -> Result<(Cast, FaultProxy)> {
    let mut cast = Cast::new().await?;
    let proxy = FaultProxy::start(cast.sandbox.blossom.url.as_str()).await?;
    cast.worker = cast.reopen("worker", Settings { blossom: vec![proxy.url.clone()], ..cast.sandbox.settings() })?;
    Ok((cast, proxy))
}

#[tokio::test]
async fn invariant_17_a_blob_server_that_is_down_brings_a_retry_and_no_verdict() -> Result<()> {
    let (cast, proxy) = with_blob_proxy().await?;
    let prover = cast.prover()?;
    let mut daemons = cast.daemons_with(&prover).await?;
    let (tell, mut downloads) = mpsc::unbounded_channel();
    let mut count = 0;
    // It fails the Oracle twice, serves it once, and has deleted the blob by the time that the Requester comes.
    proxy.set_rule(move |call| {
        count += usize::from(call.path != "/upload");
        tell.send(count).ok();
        match count {
            1 => Fault::LoseReply,
            2 | 4.. => Fault::Answer(404, String::new()),
            _ => Fault::None,
        }
    });
    let mut following = cast.requester.ask(cast.ask_of(&prover, "/large/100000"))?;
    while eventually(downloads.recv()).await? != Some(2) {}
    until(&mut daemons.oracle.service, |status| *status == oracle::OracleStatus::Judging).await?;
    assert_eq!(answers_so_far(&cast), 0);
    assert!(eventually(following.outcome(|_| {})).await??.body() == Some(&Site::large(100_000)));
    assert_eq!((daemons.pay().await?, cast.ledger().await?), (Ok(100), [894, 100, 3]));
    Ok(())
}

#[tokio::test]
async fn a_blob_that_is_not_the_one_announced_is_rejected() -> Result<()> {
    let (cast, proxy) = with_blob_proxy().await?;
    let prover = cast.prover()?;
    let mut daemons = cast.daemons_with(&prover).await?;
    proxy.set_rule(
        |call| if call.path == "/upload" { Fault::None } else { Fault::Answer(200, "something else".into()) },
    );
    let report = cast.outcome(cast.ask_of(&prover, "/large/100000")).await?;
    assert_eq!(report.ending(), Some(&Ending::Rejected { failures: vec!["blob_mismatch".into()], detail: None }));
    assert_eq!(daemons.pay().await?, Err("blob_mismatch".into()));
    Ok(())
}

#[tokio::test]
async fn a_worker_whose_blob_server_is_down_uses_the_oracles() -> Result<()> {
    let (cast, proxy) = with_blob_proxy().await?;
    proxy.set_down(true).await?;
    let prover = cast.prover()?;
    let mut daemons = cast.daemons_with(&prover).await?;
    assert!(cast.outcome(cast.ask_of(&prover, "/large/100000")).await?.body() == Some(&Site::large(100_000)));
    assert_eq!((daemons.pay().await?, cast.ledger().await?), (Ok(100), [894, 100, 3]));
    Ok(())
}

#[tokio::test]
async fn a_worker_whose_blob_server_withholds_downloads_uses_the_oracles() -> Result<()> {
    let (cast, proxy) = with_blob_proxy().await?;
    proxy.set_rule(|call| if call.path == "/upload" { Fault::None } else { Fault::Answer(402, String::new()) });
    let prover = cast.prover()?;
    let mut daemons = cast.daemons_with(&prover).await?;
    assert!(cast.outcome(cast.ask_of(&prover, "/large/100000")).await?.body() == Some(&Site::large(100_000)));
    assert_eq!(daemons.pay().await?, Ok(100));
    Ok(())
}

#[tokio::test]
async fn parties_that_share_only_some_relays_still_meet() -> Result<()> {
    let mut cast = Cast::new().await?;
    let only = |index: usize| Settings { relays: vec![cast.sandbox.relays[index].url.clone()], ..Settings::default() };
    (cast.worker, cast.oracle) = (cast.reopen("worker", only(0))?, cast.reopen("oracle", only(1))?);
    let mut daemons = cast.daemons().await?;
    let mut following = cast.requester.ask(cast.ask("/price"))?;
    until(&mut daemons.worker, |status| *status == worker::WorkerStatus::Working).await?;
    cast.sandbox.relays.iter().for_each(|relay| relay.hang_up());
    assert_eq!(eventually(following.outcome(|_| {})).await??.body(), Some(Site::PRICE));
    assert_eq!((daemons.pay().await?, cast.ledger().await?), (Ok(100), [894, 100, 3]));
    Ok(())
}
