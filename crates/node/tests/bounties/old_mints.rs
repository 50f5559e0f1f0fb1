//! Escrows at mints that enforce some locks wrongly, and the choice of a mint.

use anyhow::Result;
use earnest_node::Node;
use earnest_protocol::message::{EscrowType, MessageType, Refusal, RefusalCode};
use earnest_protocol::requester::{Ask, Ending};
use earnest_protocol::worker;
use earnest_sandbox::{Fault, Mint, MintConfig, Sandbox, fund};
use earnest_wallet::CurrencyUnit::Sat;
use serde_json::json;

use crate::cast::*;

/// Has these parties learn that the mint runs this software.
async fn tell(cast: &Cast, parties: &[&Node], version: &'static str) -> Result<()> {
    cast.sandbox.mint_proxy.pose_as(version);
    for party in parties {
        party.wallet().trust(&cast.sandbox.mint_url).await?;
    }
    cast.sandbox.mint_proxy.clear_rule();
    Ok(())
}

fn htlc(cast: &Cast) -> Ask {
    Ask { escrow_type: EscrowType::Htlc, ..cast.ask("/price") }
}

#[tokio::test]
async fn at_an_unsound_mint_an_htlc_is_not_asked_for_and_the_default_is_paid() -> Result<()> {
    let cast = Cast::new().await?;
    tell(&cast, &[&cast.requester, &cast.worker, &cast.oracle], "Nutshell/0.20.1").await?;
    let mut daemons = cast.daemons().await?;
    let refused = cast.post(&cast.order(json!({ "escrow_type": "htlc" }))).await.unwrap_err();
    assert_eq!((refused.code, home(&cast.requester).bounties(1)?.bounties.len()), (ErrorCode::UnsoundMint, 0));

    let report = cast.outcome(home(&cast.requester).prepare(cast.order(json!({})).parse(&[])?, |_| {}).await?).await?;
    assert_eq!((report.terms.escrow_type, daemons.pay().await?), (EscrowType::P2pkQuorum, Ok(100)));

    tell(&cast, &[&cast.requester], "Nutshell/0.16.5").await?;
    assert_eq!(cast.post(&cast.order(json!({}))).await.unwrap_err().code, ErrorCode::UnsoundMint);
    Ok(())
}

#[tokio::test]
async fn an_oracle_that_knows_the_mint_to_be_unsound_refuses_an_htlc_before_it_is_locked() -> Result<()> {
    let cast = Cast::new().await?;
    tell(&cast, &[&cast.oracle], "Nutshell/0.18.2").await?;
    let _daemons = cast.daemons().await?;
    let refusal = Refusal::because(RefusalCode::Unsupported, "unsound_mint");
    assert_eq!(cast.outcome(htlc(&cast)).await?.ending(), Some(&Ending::OracleRefused { refusal }));
    assert_eq!(spendable(&cast.requester), FUNDED);
    Ok(())
}

#[tokio::test]
async fn a_worker_that_knows_the_mint_to_be_unsound_quotes_for_no_htlc() -> Result<()> {
    let cast = Cast::new().await?;
    tell(&cast, &[&cast.worker], "Nutshell/0.18.2").await?;
    let mut daemons = cast.daemons().await?;
    let unquoted = cast.requester.ask(htlc(&cast))?;
    until_true(|| cast.sandbox.relays[0].seen().iter().any(|event| is_a(event, MessageType::Commitment))).await?;
    cast.outcome(cast.ask("/price")).await?;
    assert_eq!(
        (daemons.pay().await?, home(&cast.worker).terms(unquoted.id()).unwrap_err().code),
        (Ok(100), ErrorCode::NoSuchBounty)
    );
    Ok(())
}

#[tokio::test]
async fn pay_that_a_mint_refuses_after_the_locktime_is_named_as_lost() -> Result<()> {
    let cast = Cast::brief().await?;
    tell(&cast, &[&cast.worker], "Nutshell/0.18.2").await?;
    let mut daemons = cast.daemons().await?;
    let only_the_refund_key = r#"{"code":11000,"detail":"no valid signature provided for input"}"#;
    cast.sandbox.mint_proxy.set_rule(|call| match call.path.as_str() {
        "/v1/swap" if call.json()["inputs"][0]["witness"].is_string() => Fault::Answer(400, only_the_refund_key.into()),
        "/v1/info" => Fault::Rewrite(Box::new(|info| info["version"] = "Nutshell/0.18.2".into())),
        _ => Fault::None,
    });
    assert_eq!(cast.outcome(Ask { time_allowed: 6, ..cast.ask("/price") }).await?.state(), BountyState::Approved);
    until(&mut daemons.worker, |status| *status == worker::WorkerStatus::Released).await?;
    assert_eq!(daemons.pay().await?, Err("past_locktime".into()));
    assert!(home(&cast.worker).bounties(1)?.bounties[0].status.contains("escrow expired"));
    Ok(())
}

#[tokio::test]
async fn ask_picks_a_mint_that_its_oracle_serves_over_a_richer_one() -> Result<()> {
    let (cast, richer) = (Cast::new().await?, Mint::start(MintConfig::default()).await?);
    cast.requester.wallet().trust(&richer.url).await?;
    fund(cast.requester.wallet(), &richer.url, 5 * FUNDED, &Sat).await?;
    let _oracle = cast.oracle.start_oracle(Sandbox::oracle_options(0)).await?;
    until_true(|| cast.sandbox.relays.iter().all(|relay| !relay.seen().is_empty())).await?;

    let mut reason = String::new();
    let ask = home(&cast.requester)
        .prepare(cast.order(json!({})).parse(&[])?, |choice| reason.clone_from(&choice.reason))
        .await?;
    assert_eq!((&ask.mint, &*reason), (&cast.sandbox.mint_url, "it is the only funded mint that your Oracles serve"));
    Ok(())
}
