//! What the mint itself enforces.

use std::time::Duration;

use anyhow::Result;
use cashu::{CurrencyUnit, PreMintSecrets, Proof, SecretKey, SwapRequest, Token};
use earnest_net::{Address, Limits, Request};
use earnest_protocol::message::MessageType;
use earnest_protocol::requester::{Ask, Ending};
use earnest_protocol::{Hash32, Lock, escrow};
use earnest_sandbox::{RelayFault, Sandbox};
use earnest_wallet::LockedPart;
use nostr::Timestamp;

use crate::cast::*;

#[tokio::test]
async fn invariant_02_before_the_locktime_only_the_worker_with_the_release_can_spend() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let wallet = sandbox.wallet("requester", FUNDED).await?;
    let (preimage, [worker, requester, oracle]) = ([7; 32], [(); 3].map(|()| SecretKey::generate()));
    let lock = Lock {
        hash: Some(Hash32::of(&preimage)),
        payee: worker.public_key(),
        locktime: Timestamp::now() + 600,
        refund: requester.public_key(),
    };
    let part = LockedPart { net: 100.into(), most_proofs: 8, secret: &|nonce| lock.secret(nonce) };
    let tokens = wallet.lock("escrow", &sandbox.mint_url, &[part], &escrow::NUTS, 0).await?;
    let keysets = wallet.profile(&sandbox.mint_url)?.unwrap().keysets;
    let token: Token = tokens[0].parse()?;
    assert_eq!(token.unit(), Some(CurrencyUnit::Sat));

    let swap = async |shown: &[u8], signers: &[&SecretKey]| -> Result<u16> {
        let mut inputs: Vec<Proof> = token.proofs(&keysets)?;
        for proof in &mut inputs {
            proof.add_preimage(hex::encode(shown));
            signers.iter().try_for_each(|key| proof.sign_p2pk((*key).clone()))?;
        }
        let amounts = [64, 32, 4].map(Into::into).to_vec();
        let outputs = PreMintSecrets::from_secrets(
            keysets[0].id,
            amounts,
            [(); 3].map(|()| cashu::secret::Secret::generate()).into(),
        )?;
        let address = Address::configured(sandbox.mint_url.join("v1/swap")?);
        let request = Request::post_json(address, &SwapRequest::new(inputs, outputs.blinded_messages()));
        Ok(sandbox.net()?.send(request, Limits { time: Duration::from_secs(30), bytes: 1 << 20 }).await?.status)
    };
    assert_eq!(swap(&preimage, &[&requester, &oracle]).await?, 400);
    assert_eq!(swap(&[], &[&requester]).await?, 400);
    assert_eq!(swap(&preimage, &[]).await?, 400);
    assert_eq!(swap(&[], &[&worker]).await?, 400);
    assert_eq!(swap(&[8; 32], &[&worker, &requester]).await?, 400);
    assert_eq!(swap(&preimage, &[&worker]).await?, 200);
    Ok(())
}

#[tokio::test]
async fn invariant_15_escrow_and_fee_come_back_with_the_help_of_the_mint_alone() -> Result<()> {
    let mut cast = Cast::brief().await?;
    for relay in &cast.sandbox.relays {
        relay
            .set_rule(|event| if is_a(event, MessageType::Selection) { RelayFault::Swallow } else { RelayFault::None });
    }
    let daemons = cast.daemons().await?;
    let report = cast.outcome(Ask { time_allowed: 5, ..cast.ask("/price") }).await?;
    assert_eq!((report.ending(), spendable(&cast.requester)), (Some(&Ending::NoAcceptance), FUNDED - 106));

    drop(daemons);
    cast.sandbox.relays = [earnest_sandbox::Relay::start().await?, earnest_sandbox::Relay::start().await?];
    tokio::time::sleep(Duration::from_secs((report.refund_at.unwrap() - Timestamp::now()).as_secs())).await;
    let recovery = cast.reopen("requester", cast.requester.settings().clone())?.recover().await?;
    assert!(recovery.bounties[0].status.ends_with("104 sats came back"), "{recovery:?}");
    assert_eq!(cast.ledger().await?, [998, 0, 0]);
    Ok(())
}
