//! A wallet stores its state only between two requests to the mint. So killing the process on either side of each
//! request in turn kills it after every stored step.

use anyhow::Result;
use earnest_sandbox::{Fault, Payment, Sandbox, invoice};

use crate::home::*;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Operation {
    Receive,
    Batch,
    Send,
    TopUp,
    Pay,
}

const FUNDED: u64 = 256;

/// Gives each sum that the wallet was left with, every one of them spent at the mint.
async fn kill_at_every_step(operation: Operation) -> Result<Vec<u64>> {
    let sandbox = Sandbox::start().await?;
    let (issuer, proxy, mut outcomes) = (sandbox.issuer()?, &sandbox.mint_proxy, Vec::new());
    for step in 0.. {
        let name = format!("step {step}");
        drop(
            sandbox
                .wallet(&name, if matches!(operation, Operation::Send | Operation::Pay) { FUNDED } else { 0 })
                .await?,
        );
        let home = Home::empty(&sandbox, &name);
        if matches!(operation, Operation::Send) {
            // This uses up the small change, so that the next send needs a swap.
            issuer.spend(&text(&home.json(&["wallet", "send", "32"]).await?["token"])).await?;
            issuer.spend(&text(&home.json(&["wallet", "send", "31"]).await?["token"])).await?;
            home.json(&["recover"]).await?;
        }
        let arguments = match operation {
            Operation::Receive => vec!["receive".into(), issuer.tokens(&[64]).await?.remove(0)],
            Operation::Batch => [vec!["receive".into()], issuer.tokens(&[1, 1, 8, 32]).await?].concat(),
            Operation::Send => vec!["send".into(), "11".into()],
            Operation::TopUp => vec!["topup".into(), "100".into()],
            Operation::Pay => vec!["pay".into(), invoice(100, Payment::Succeeds)],
        };

        let mut calls = 0;
        proxy.set_rule(move |call| {
            // A subscription runs beside the requests, and nothing is stored for it.
            if call.path == "/v1/ws" {
                return Fault::LoseRequest;
            }
            calls += 1;
            match (calls == step / 2 + 1, step % 2) {
                (false, _) => Fault::None,
                (true, 0) => Fault::StallRequest,
                (true, _) => Fault::StallReply,
            }
        });
        let mut running = home.start(&[vec!["wallet"], arguments.iter().map(String::as_str).collect()].concat())?;
        tokio::select! {
            status = running.process.wait() => {
                assert!(status?.success());
                break;
            }
            () = proxy.stalled() => running.process.kill().await?,
        }
        proxy.clear_rule();

        // The fake Lightning node takes a moment to be paid.
        let is_unpaid = |one: &serde_json::Value| one["kind"] == "top-up" && one["state"] == "pending";
        home.until(&["recover"], |_, recovery| !recovery["operations"].as_array().unwrap().iter().any(is_unpaid))
            .await?;
        let [spendable, deferred, reserved] = home.balance().await?;
        assert_eq!(
            (deferred, reserved, &home.json(&["wallet", "pending"]).await?["operations"]),
            (0, 0, &serde_json::json!([])),
            "{name}"
        );
        let history = home.json(&["wallet", "history"]).await?;
        let change = |one: &serde_json::Value| {
            let (amount, fee) = (one["amount"].as_i64().unwrap(), one["fee"].as_i64().unwrap());
            if one["kind"] == "send" || one["kind"] == "pay" { -amount - fee } else { amount - fee }
        };
        let recorded: i64 =
            history["operations"].as_array().unwrap().iter().filter(|one| one["state"] != "failed").map(change).sum();
        assert_eq!(recorded, spendable as i64, "{name}: {history}");
        outcomes.push(if spendable > 0 { issuer.spend(&home.send_all().await?).await? } else { 0 });
    }
    Ok(outcomes)
}

#[tokio::test]
async fn a_receive() -> Result<()> {
    assert_eq!(kill_at_every_step(Operation::Receive).await?, [63; 6]);
    Ok(())
}

#[tokio::test]
async fn a_batch() -> Result<()> {
    assert_eq!(kill_at_every_step(Operation::Batch).await?, [41; 6]);
    Ok(())
}

#[tokio::test]
async fn a_send() -> Result<()> {
    assert_eq!(kill_at_every_step(Operation::Send).await?, [FUNDED - 63 - 1; 2]);
    Ok(())
}

#[tokio::test]
async fn a_top_up() -> Result<()> {
    // Until the invoice is stored it has not been shown, so nobody can have paid it.
    let outcomes = kill_at_every_step(Operation::TopUp).await?;
    assert!(
        outcomes[..4] == [0; 4] && outcomes.len() >= 8 && outcomes[4..].iter().all(|left| *left == 100),
        "{outcomes:?}"
    );
    Ok(())
}

#[tokio::test]
async fn a_payment() -> Result<()> {
    // Killed around the quote it is not made; from then on it is, for 1 sat of the mint's and 1 of Lightning's.
    assert_eq!(kill_at_every_step(Operation::Pay).await?, [FUNDED, FUNDED, 154, 154, 154, 154]);
    Ok(())
}
