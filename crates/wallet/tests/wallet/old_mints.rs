//! What differs between the mints that are deployed.

use anyhow::Result;
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE};
use bitcoin::hashes::{Hash, sha256};
use cashu::CurrencyUnit::Sat;
use cashu::{Conditions, SecretKey, SigFlag, SpendingConditions};
use earnest_sandbox::{Call, Fault, Nutshell};
use earnest_wallet::{Error, LockKind, LockedPart, MintError, Release, Seed, State, Token, Unfit};
use serde_json::{Value, json};

use crate::bench::*;

on_each_nutshell! {
    an_htlc_is_refunded_in_one_swap,
    an_htlc_is_refunded_where_the_mint_hides_its_version,
    a_sig_all_token_is_received_in_one_swap,
    a_top_up_is_locked_to_a_key_of_its_own,
    pay_after_the_locktime_is_collected_or_named_as_lost,
}

async fn expired_htlc(bench: &Bench, refund_key: &SecretKey) -> Result<Token> {
    let worker = Some(vec![SecretKey::generate().public_key()]);
    let lock = hash_lock(&[7; 32], Conditions { pubkeys: worker, ..refundable_to(refund_key) });
    Ok(bench.issuer.token(&bench.locked(&[16, 4], &lock).await?).parse()?)
}

async fn an_htlc_is_refunded_in_one_swap(software: Software) -> Result<()> {
    let (bench, key) = (Bench::new(software).await?, SecretKey::generate());
    assert_eq!(bench.refund("refund", &expired_htlc(&bench, &key).await?, &key).await?, 19.into());
    assert_eq!((bench.swaps(), bench.spend_all().await?), (1, 19));
    Ok(())
}

async fn an_htlc_is_refunded_where_the_mint_hides_its_version(software: Software) -> Result<()> {
    let (bench, key) = (Bench::new(software).await?, SecretKey::generate());
    bench.proxy.pose_as("a mint");
    bench.wallet.trust(&bench.url).await?;
    assert_eq!(bench.refund("refund", &expired_htlc(&bench, &key).await?, &key).await?, 19.into());
    Ok(())
}

async fn a_sig_all_token_is_received_in_one_swap(software: Software) -> Result<()> {
    let bench = Bench::new(software).await?;
    let sig_all = Conditions { sig_flag: SigFlag::SigAll, ..Conditions::default() };
    let lock = SpendingConditions::new_p2pk(bench.wallet.receiving_key(), Some(sig_all));
    let received = bench.receive(&bench.issuer.token(&bench.locked(&[8, 4], &lock).await?)).await?;
    assert_eq!((received.cause, bench.swaps(), bench.spend_all().await?), (None, 1, 11));
    Ok(())
}

async fn a_top_up_is_locked_to_a_key_of_its_own(software: Software) -> Result<()> {
    let bench = Bench::new(software).await?;
    bench.fund(8).await?;
    bench.fund(16).await?;
    let calls = bench.proxy.take_calls();
    let field = |path: &str, name: &str| -> Vec<_> {
        calls.iter().filter(|call| call.path == path).filter_map(|call| call.json().get(name).cloned()).collect()
    };
    let keys = field("/v1/mint/quote/bolt11", "pubkey");
    assert!(keys.len() == 2 && keys[0] != keys[1], "{keys:?}");
    assert_eq!((field("/v1/mint/bolt11", "signature").len(), bench.spend_all().await?), (2, 24));
    Ok(())
}

#[tokio::test]
async fn cdk_takes_locked_quotes_and_late_pay() -> Result<()> {
    a_top_up_is_locked_to_a_key_of_its_own(Software::Cdk).await?;
    pay_after_the_locktime_is_collected_or_named_as_lost(Software::Cdk).await
}

async fn pay_after_the_locktime_is_collected_or_named_as_lost(software: Software) -> Result<()> {
    let (bench, worker, requester) = (Bench::new(software).await?, SecretKey::generate(), SecretKey::generate());
    let lock = SpendingConditions::new_p2pk(worker.public_key(), Some(refundable_to(&requester)));
    let escrow: Token = bench.issuer.token(&bench.locked(&[16], &lock).await?).parse()?;
    let late = bench.wallet.redeem_escrow("pay", escrow.clone(), Release::Signatures(&|_| vec![]), &[&worker]).await;
    if matches!(software, Software::Nutshell(Nutshell::V0_18_2)) {
        assert!(matches!(late, Err(Error::PastLocktime)), "{late:?}");
        assert_eq!((bench.balance(), bench.refund("refund", &escrow, &requester).await?), ([0; 3], 15.into()));
    } else {
        assert_eq!(late?, 15.into());
    }
    Ok(())
}

/// Nutshell 0.18 refuses an HTLC's refund unless its preimage is 64 zeros. CDK takes only an empty one.
fn want_zeros_in_a_refund(call: &Call) -> Fault {
    if call.path != "/v1/swap" {
        return Fault::None;
    }
    let (body, zeros) = (call.json().to_string(), "0".repeat(64));
    match body.contains(&zeros) {
        true => Fault::Replace(serde_json::from_str(&body.replace(&zeros, "")).unwrap()),
        false => Fault::Answer(400, r#"{"code":11000,"detail":"no HTLC preimage provided"}"#.into()),
    }
}

#[tokio::test]
async fn a_refunds_witness_follows_the_mints_version_and_then_its_refusal() -> Result<()> {
    for (version, swaps) in [("Nutshell/0.18.2", 1), ("a mint", 2)] {
        let (bench, key) = (Bench::new(Software::Cdk).await?, SecretKey::generate());
        bench.proxy.pose_as(version);
        bench.wallet.trust(&bench.url).await?;
        bench.proxy.set_rule(move |call| match call.path.as_str() {
            "/v1/info" => Fault::Rewrite(Box::new(move |info| info["version"] = version.into())),
            _ => want_zeros_in_a_refund(call),
        });
        assert_eq!(bench.refund("refund", &expired_htlc(&bench, &key).await?, &key).await?, 19.into());
        assert_eq!(bench.swaps(), swaps, "{version}");
    }
    Ok(())
}

#[tokio::test]
async fn nothing_is_locked_at_a_mint_that_is_not_known_to_enforce_the_lock() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    bench.fund(256).await?;
    let parts =
        [LockedPart { net: 100.into(), is_divisible: false, most_proofs: 8, secret: &|nonce| hex::encode(nonce) }];
    for (version, lock) in [("Nutshell/0.16.5", LockKind::P2pk), ("Nutshell/0.20.1", LockKind::Htlc)] {
        bench.proxy.pose_as(version);
        bench.wallet.trust(&bench.url).await?;
        let refused = bench.wallet.lock(version, &bench.url, &parts, lock, 0, None).await.unwrap_err();
        assert!(matches!(refused, Error::UnfitMint(Unfit::CountsSignatures | Unfit::UnsoundHtlc)), "{refused:?}");
        assert_eq!((bench.swaps(), bench.balance()), (0, [256, 0, 0]));
    }
    Ok(())
}

#[tokio::test]
async fn a_paid_quote_is_known_by_any_of_its_three_fields() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    for kept in ["paid", "state", "amount_paid"] {
        let keep_one = move |quote: &mut Value| {
            let is_paid = quote["state"] == "PAID";
            let fields =
                json!({ "paid": is_paid, "state": quote["state"], "amount_paid": if is_paid { 8 } else { 0 } });
            *quote = json!({ "quote": quote["quote"], "request": quote["request"], kept: fields[kept] });
        };
        bench.proxy.set_rule(move |call| match call.path.as_str() {
            "/v1/ws" => Fault::LoseRequest,
            path if path.starts_with("/v1/mint/quote") => Fault::Rewrite(Box::new(keep_one)),
            _ => Fault::None,
        });
        earnest_sandbox::eventually(bench.fund(8)).await??;
    }
    assert_eq!(bench.spend_all().await?, 24);
    Ok(())
}

#[tokio::test]
async fn a_token_of_a_keyset_with_a_base64_id_is_received() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    let (proofs, keyset) = (bench.issuer.proofs(&[8, 4]).await?, bench.issuer.active_keyset().await?);
    bench.cdk.as_ref().unwrap().rotate(100, true, None).await?;
    let joined_keys: String = keyset.keys.iter().map(|(_, key)| key.to_hex()).collect();
    let (hex_id, old_id) = (keyset.id.to_string(), STANDARD.encode(&sha256::Hash::hash(joined_keys.as_bytes())[..9]));
    let renamed =
        |json: &Value, from: &str, to: &str| serde_json::from_str(&json.to_string().replace(from, to)).unwrap();
    let as_of_old: Value = renamed(&json!(proofs), &hex_id, &old_id);
    let token = json!({ "token": [{ "mint": bench.url, "proofs": as_of_old }] });

    let keys_path = format!("/v1/keys/{}", old_id.replace('+', "-").replace('/', "_"));
    let keys = json!({ "keysets": [keyset] }).to_string().replace(&hex_id, &old_id);
    bench.proxy.set_rule(move |call| {
        let (hex_id, old_id) = (hex_id.clone(), old_id.clone());
        match call.path.as_str() {
            "/v1/keysets" => Fault::Rewrite(Box::new(move |listed| *listed = renamed(listed, &hex_id, &old_id))),
            "/v1/swap" if call.json()["inputs"][0]["id"] == old_id => {
                Fault::Replace(renamed(&call.json(), &old_id, &hex_id))
            }
            path if path == keys_path => Fault::Answer(200, keys.clone()),
            _ => Fault::None,
        }
    });
    let received = bench.receive(&format!("cashuA{}", URL_SAFE.encode(token.to_string()))).await?;
    assert_eq!((received.state, received.cause, bench.spend_all().await?), (State::Finalized, None, 11));
    Ok(())
}

#[tokio::test]
async fn a_mint_that_wants_a_login_is_refused_by_name() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    let lists_login = |info: &mut Value| info["nuts"]["22"] = serde_json::json!({ "bat_max_mint": 50 });
    bench.proxy.fail_once("/info", Fault::Rewrite(Box::new(lists_login)));
    let refused = bench.other_home("new", &Seed::generate()).trust(&bench.url).await.unwrap_err();
    assert!(matches!(refused, Error::Mint(MintError::NeedsLogin)), "{refused:?}");

    for (status, body) in [(400, r#"{"code":30001,"detail":"auth"}"#), (400, r#"{"code":31001}"#), (401, "")] {
        bench.proxy.fail_once("/quote/bolt11", Fault::Answer(status, body.into()));
        let refused = bench.wallet.begin_top_up(&bench.url, 8.into(), &Sat).await.unwrap_err();
        assert!(matches!(refused, Error::Mint(MintError::NeedsLogin)) && !refused.is_passing(), "{body}");
    }
    Ok(())
}
