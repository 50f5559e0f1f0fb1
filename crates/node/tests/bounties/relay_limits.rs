//! Money is locked only for a selection that can arrive, and one that is locked does arrive.
//!
//! The pages here have an outside prover, since the selection of a witnessed one goes to a mailbox first.

use anyhow::Result;
use axum::http::{HeaderMap, StatusCode};
use earnest_node::Settings;
use earnest_protocol::message::MessageType;
use earnest_protocol::requester::{Ask, Ending, RequesterStatus};
use earnest_sandbox::{Fault, Relay, RelayFault, Site, serving};
use serde_json::json;

use crate::cast::*;

#[tokio::test]
async fn nothing_is_locked_unless_the_worker_and_the_oracle_each_have_a_relay_that_takes_the_selection() -> Result<()> {
    let (small, large) = (json!({ "max_content_length": 4096 }), json!({ "max_message_length": 16_384 }));
    // The request names as many relays as it says, and the Oracle reads those from its first on.
    for (limitations, named, oracles_first, is_paid) in [
        ([&small, &small], 2, 0, false),
        ([&small, &large], 1, 0, false),
        ([&large, &small], 2, 1, false),
        ([&small, &large], 2, 0, true),
    ] {
        let mut cast = Cast::new().await?;
        cast.sandbox.relays = [Relay::capped_at(500).await?, Relay::capped_at(500).await?];
        cast.sandbox.relays.iter().zip(limitations).for_each(|(relay, stated)| relay.set_limitation(stated.clone()));
        let urls = cast.sandbox.relay_urls();
        let on = |home, relays: &[_]| cast.reopen(home, Settings { relays: relays.to_vec(), ..Settings::default() });
        (cast.requester, cast.worker, cast.oracle) =
            (on("requester", &urls[..named])?, on("worker", &urls)?, on("oracle", &urls[oracles_first..])?);
        let prover = cast.prover()?;
        let mut daemons = cast.daemons_with(&prover).await?;
        let report = cast.outcome(Ask { relays: urls[..named].to_vec(), ..cast.ask_of(&prover, "/price") }).await?;
        if is_paid {
            assert_eq!((report.body(), daemons.pay().await?), (Some(Site::PRICE), Ok(100)));
        } else {
            assert!(matches!(report.ending(), Some(Ending::NotFunded { why }) if why.contains("64 kB")), "{report:?}");
            assert_eq!(cast.ledger().await?, [FUNDED, 0, 0]);
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_relay_that_is_down_behind_its_proxy_takes_nothing_and_a_cancellation_meanwhile_locks_nothing() -> Result<()>
{
    for is_cancelled in [false, true] {
        let mut cast = Cast::new().await?;
        cast.sandbox.relays[0] = Relay::capped_at(500).await?;
        cast.sandbox.relays[0].set_limitation(json!({ "max_content_length": 4096 }));
        let (gate, is_open) = tokio::sync::watch::channel(!is_cancelled);
        let document = async move |headers: HeaderMap| match headers.contains_key("upgrade") {
            false if is_cancelled => {
                is_open.clone().wait_for(|is_open| *is_open).await.map_or(StatusCode::GONE, |_| StatusCode::OK)
            }
            _ => StatusCode::BAD_GATEWAY,
        };
        let (mut proxy, _server) = serving(axum::Router::new().fallback(document)).await?;
        proxy.set_scheme("ws").unwrap();
        let relays = vec![cast.sandbox.relays[0].url.clone(), proxy];
        let on = |home| cast.reopen(home, Settings { relays: relays.clone(), ..Settings::default() });
        (cast.requester, cast.worker, cast.oracle) = (on("requester")?, on("worker")?, on("oracle")?);
        let prover = cast.prover()?;
        let _daemons = cast.daemons_with(&prover).await?;
        let mut following = cast.requester.ask(Ask { relays, ..cast.ask_of(&prover, "/price") })?;
        if is_cancelled {
            while !matches!(eventually(following.next()).await?, RequesterStatus::Locking { .. }) {}
            // Lets the task begin, with the state as it was before.
            tokio::task::yield_now().await;
            // The cancellation is stored at once, and then waits for the task to end.
            tokio::join!(biased; following.cancel(), async { gate.send_replace(true) }).0?;
        }
        let report = eventually(following.outcome(|_| {})).await??;
        assert_eq!(report.ending() == Some(&Ending::Cancelled), is_cancelled);
        assert_eq!(cast.ledger().await?, [FUNDED, 0, 0]);
    }
    Ok(())
}

#[tokio::test]
async fn a_selection_that_only_the_oracles_inbox_took_is_sent_again_after_a_restart() -> Result<()> {
    let mut cast = Cast::new().await?;
    let relays = cast.sandbox.relay_urls()[..1].to_vec();
    let on_one = Settings { relays: relays.clone(), ..Settings::default() };
    (cast.requester, cast.worker) = (cast.reopen("requester", on_one.clone())?, cast.reopen("worker", on_one)?);
    let refusing = |event: &_| if is_a(event, MessageType::Selection) { RelayFault::Refuse } else { RelayFault::None };
    cast.sandbox.relays[0].set_rule(refusing);
    let prover = cast.prover()?;
    let mut daemons = cast.daemons_with(&prover).await?;
    let mut following = cast.requester.ask(Ask { relays, ..cast.ask_of(&prover, "/price") })?;
    while eventually(following.next()).await? != RequesterStatus::Accepted {}
    let id = following.id();
    drop(following);

    cast.sandbox.relays[0].set_rule(|_| RelayFault::None);
    let report = eventually(cast.requester.follow(id).await?.outcome(|_| {})).await??;
    assert_eq!((report.body(), daemons.pay().await?), (Some(Site::PRICE), Ok(100)));
    assert_eq!(cast.ledger().await?, [894, 100, 3]);
    Ok(())
}

#[tokio::test]
async fn a_lock_whose_answer_is_lost_is_paid_though_the_mint_restores_no_dleq_proofs() -> Result<()> {
    let (cast, mut lost) = (Cast::new().await?, [Fault::LoseReply, Fault::Answer(503, String::new())].into_iter());
    let without_dleq = |reply: &mut serde_json::Value| {
        reply["signatures"].as_array_mut().unwrap().iter_mut().for_each(|signature| drop(signature["dleq"].take()))
    };
    cast.sandbox.mint_proxy.set_rule(move |call| match call.path.as_str() {
        "/v1/swap" => lost.next().unwrap_or(Fault::None),
        "/v1/restore" => Fault::Rewrite(Box::new(without_dleq)),
        _ => Fault::None,
    });
    let mut daemons = cast.daemons().await?;
    assert_eq!(cast.outcome(cast.ask("/price")).await?.body(), Some(Site::PRICE));
    assert_eq!((daemons.pay().await?, cast.ledger().await?), (Ok(100), [894, 100, 3]));
    Ok(())
}

#[tokio::test]
async fn a_selection_that_every_relay_refuses_goes_through_the_oracles_mailbox() -> Result<()> {
    let cast = Cast::new().await?;
    for relay in &cast.sandbox.relays {
        relay.set_rule(|event| if is_a(event, MessageType::Selection) { RelayFault::Refuse } else { RelayFault::None });
    }
    let prover = cast.prover()?;
    let mut daemons = cast.daemons_with(&prover).await?;
    assert_eq!(
        (cast.outcome(cast.ask_of(&prover, "/price")).await?.state(), daemons.pay().await?),
        (BountyState::Approved, Ok(100))
    );
    Ok(())
}
