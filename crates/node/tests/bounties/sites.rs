//! What a site sees of a bounty and when, and sites that take their time.

use std::time::Duration;

use anyhow::Result;
use earnest_evidence::Target;
use earnest_protocol::START_WITHIN;
use earnest_protocol::requester::{Ask, Ending, Page};
use earnest_sandbox::{Fault, Site, listen_as_a_site};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

use crate::cast::*;
use crate::returns::deny_the_escrow;

/// A bounty for the price at a port of its own, where the test stands in front of the site.
async fn ask_at_a_front(cast: &Cast) -> Result<(Ask, TcpListener)> {
    let (front, url) = listen_as_a_site().await?;
    Ok((cast.ask_for(Page::public(Target::get(url.join("price")?)?, Vec::new()).into()), front))
}

async fn dial_the_site(cast: &Cast) -> Result<TcpStream> {
    Ok(TcpStream::connect(("127.0.0.1", cast.sandbox.site.url.port().unwrap())).await?)
}

#[tokio::test]
async fn a_site_that_takes_longer_than_ten_seconds_does_not_get_its_worker_dropped() -> Result<()> {
    let cast = Cast::new().await?;
    let mut daemons = cast.daemons().await?;
    let (ask, front) = ask_at_a_front(&cast).await?;
    let mut following = cast.requester.ask(ask)?;
    let mut worker = eventually(front.accept()).await??.0;
    let mut site = dial_the_site(&cast).await?;
    let (mut from_worker, mut to_worker) = worker.split();
    let (mut from_site, mut to_site) = site.split();
    let slow_to_take_the_request = async {
        let mut greeting = Vec::with_capacity(1 << 16);
        from_worker.read_buf(&mut greeting).await?;
        to_site.write_all(&greeting).await?;
        from_worker.peek(&mut [0]).await?;
        hurry_through(3 * START_WITHIN).await;
        assert!(cast.sandbox.site.requests().is_empty());
        tokio::io::copy(&mut from_worker, &mut to_site).await
    };
    let carrying = async {
        let _ = tokio::join!(slow_to_take_the_request, tokio::io::copy(&mut from_site, &mut to_worker));
        std::future::pending().await
    };
    let report = tokio::select! {
        report = eventually(following.outcome(|_| {})) => report??,
        never = carrying => never,
    };
    assert_eq!((report.body(), report.tries.len()), (Some(Site::PRICE), 1));
    assert_eq!((daemons.pay().await?, cast.ledger().await?), (Ok(100), [894, 100, 3]));
    Ok(())
}

#[tokio::test]
async fn invariant_21_a_site_gets_no_byte_before_the_oracle_has_checked_the_escrow_at_the_mint() -> Result<()> {
    let cast = Cast::new().await?;
    let mut daemons = cast.daemons().await?;
    let (ask, front) = ask_at_a_front(&cast).await?;
    // The Worker has dialled, and the Oracle's question to the mint gets no answer.
    cast.sandbox.mint_proxy.fail_once("/checkstate", Fault::StallRequest);
    let mut following = cast.requester.ask(ask.clone())?;
    let mut dialled = eventually(front.accept()).await??.0;
    eventually(cast.sandbox.mint_proxy.stalled()).await?;
    let waited = timeout(Duration::from_millis(500), dialled.read(&mut [0])).await;
    assert!(matches!(waited, Err(_) | Ok(Ok(0))), "{waited:?}");
    following.cancel().await?;
    assert_eq!(eventually(following.outcome(|_| {})).await??.ending(), Some(&Ending::Cancelled));
    assert!(daemons.pay().await?.is_err());
    assert_eq!(eventually(dialled.read(&mut [0])).await??, 0);

    // Nor does it get one if the mint's answer is no.
    deny_the_escrow(&cast.sandbox, 1);
    assert!(matches!(cast.outcome(ask.clone()).await?.ending(), Some(Ending::OracleRefused { .. })));
    assert!(daemons.pay().await?.is_err());
    while let Ok(dialled) = timeout(Duration::from_millis(50), front.accept()).await {
        assert_eq!(eventually(dialled?.0.read(&mut [0])).await??, 0);
    }

    let _following = cast.requester.ask(ask)?;
    let mut dialled = eventually(front.accept()).await??.0;
    let (sent, _) = eventually(tokio::io::copy_bidirectional(&mut dialled, &mut dial_the_site(&cast).await?)).await??;
    assert!(sent > 0);
    assert_eq!((daemons.pay().await?, cast.ledger().await?[1..].to_vec()), (Ok(100), vec![100, 3]));
    Ok(())
}
