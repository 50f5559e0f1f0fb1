//! What the mint itself enforces.

use std::slice::from_ref;
use std::time::Duration;

use anyhow::Result;
use cashu::{SecretKey, secret::Secret};
use earnest_protocol::requester::Ending;
use earnest_protocol::{Hash32, Lock, Spenders};
use earnest_sandbox::{Issuer, Sandbox};
use nostr::Timestamp;

use crate::cast::*;

/// Whether the mint takes a swap of a new escrow under `spenders` and the Requester's keys, for each way of signing it.
async fn opened_by(
    spenders: Spenders,
    requester: &[SecretKey],
    refund: &SecretKey,
    ways: &[(&[u8], Vec<&SecretKey>)],
) -> Result<Vec<bool>> {
    let sandbox = Sandbox::start().await?;
    let (issuer, mut opened) = (Issuer::new(&sandbox.mint_url, &sandbox.mint_url)?, Vec::new());
    let return_keys = public(requester);
    let lock = Lock {
        spenders,
        return_keys,
        nonce_prefix: Vec::new(),
        locktime: Timestamp::now() + 600,
        refund: refund.public_key(),
    };
    for (preimage, signers) in ways {
        let mut proofs = issuer.proofs_with(&[64, 4], || Secret::new(lock.secret(&rand::random()))).await?;
        for proof in &mut proofs {
            if matches!(lock.spenders, Spenders::Htlc { .. }) {
                proof.add_preimage(hex::encode(preimage));
            }
            signers.iter().try_for_each(|key| proof.sign_p2pk((*key).clone()))?;
        }
        opened.push(issuer.spend(&issuer.token(&proofs)).await.is_ok());
    }
    Ok(opened)
}

fn public(keys: &[SecretKey]) -> Vec<cashu::PublicKey> {
    keys.iter().map(SecretKey::public_key).collect()
}

#[tokio::test]
async fn invariant_02_htlc_opens_only_for_either_party_with_the_preimage() -> Result<()> {
    let preimage = [7; 32];
    let [worker, requester, refund, oracle] = [(); 4].map(|()| SecretKey::generate());
    let ways: [(&[u8], _); 7] = [
        (&preimage, vec![&refund, &oracle]),
        (&[], vec![&requester, &refund]),
        (&preimage, vec![]),
        (&[], vec![&worker]),
        (&[8; 32], vec![&worker, &requester]),
        (&preimage, vec![&worker]),
        (&preimage, vec![&requester]),
    ];
    let spenders = Spenders::Htlc { hash: Hash32::of(&preimage), worker: worker.public_key() };
    let opened = opened_by(spenders, from_ref(&requester), &refund, &ways).await?;
    assert_eq!(opened, [false, false, false, false, false, true, true]);
    Ok(())
}

#[tokio::test]
async fn invariant_02_p2pk_quorum_opens_only_for_the_worker_with_t_oracles_or_the_requester_with_the_rest_and_one()
-> Result<()> {
    for (t, m) in [(1, 1), (1, 2), (2, 3), (3, 5), (1, 5), (5, 5)] {
        let keys = |count: usize| Vec::from_iter((0..count).map(|_| SecretKey::generate()));
        let [oracles, worker, requester] = [m, m - t + 1, t].map(keys);
        let refund = SecretKey::generate();
        let ways = [
            oracles.iter().chain([&refund]).collect(),
            worker.iter().chain(&oracles[..t - 1]).chain([&refund]).collect(),
            worker.iter().chain(&oracles[..t - 1]).chain([&worker[0]]).collect(),
            requester.iter().chain(&oracles[..m - t]).chain([&refund]).collect(),
            worker.iter().chain(&oracles[..t]).collect(),
            worker.iter().chain(&oracles[m - t..]).collect(),
            requester.iter().chain(&oracles[t - 1..]).collect(),
        ];
        let spenders = Spenders::Quorum { worker: public(&worker), oracles: public(&oracles) };
        let opened = opened_by(spenders, &requester, &refund, &ways.map(|signers| (&[][..], signers))).await?;
        assert_eq!(opened, [false, false, false, false, true, true, true], "{t} of {m}");
    }
    Ok(())
}

#[tokio::test]
async fn invariant_02_p2pk_frost_opens_only_for_either_party_with_the_group() -> Result<()> {
    let [worker, requester, refund, group] = [(); 4].map(|()| SecretKey::generate());
    let ways = [
        vec![&group, &refund],
        vec![&requester, &refund],
        vec![&worker, &worker],
        vec![&worker, &group],
        vec![&requester, &group],
    ];
    let spenders = Spenders::Group { worker: worker.public_key(), key: group.public_key(), threshold: 2 };
    let opened = opened_by(spenders, from_ref(&requester), &refund, &ways.map(|signers| (&[][..], signers))).await?;
    assert_eq!(opened, [false, false, false, true, true]);
    Ok(())
}

#[tokio::test]
async fn invariant_15_escrow_and_fee_come_back_with_the_help_of_the_mint_alone() -> Result<()> {
    let mut cast = Cast::brief().await?;
    let [report] = cast.stranded().await?;
    assert_eq!(spendable(&cast.requester), FUNDED - 106);

    cast.sandbox.relays = [earnest_sandbox::Relay::start().await?, earnest_sandbox::Relay::start().await?];
    tokio::time::sleep(Duration::from_secs((report.refund_at.unwrap() - Timestamp::now()).as_secs())).await;
    let recovery = home(&cast.reopen("requester", cast.requester.settings().clone())?).recover().await?;
    assert!(recovery.bounties[0].status.ends_with("104 sats came back"), "{:?}", recovery.problems);
    assert_eq!(cast.requester.report(report.query_id).await?.ending(), Some(&Ending::NoAcceptance));
    assert_eq!(cast.ledger().await?, [998, 0, 0]);
    Ok(())
}
