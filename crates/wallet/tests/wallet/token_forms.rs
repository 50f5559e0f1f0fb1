//! Money in the forms that other wallets give it: loose DLEQ proofs, binary tokens, nutzaps and several mints.

use anyhow::Result;
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use cashu::{Proof, SecretKey, SpendingConditions};
use ciborium::{Value as Cbor, cbor};
use earnest_wallet::{Error, MintUrl, State, Token, TokenError, find_tokens, spell_out_binary_tokens};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::bench::*;

fn v3(entries: Value) -> String {
    format!("cashuA{}", URL_SAFE_NO_PAD.encode(json!({ "token": entries }).to_string()))
}

/// The CBOR of a V4 token with one proof, whose keyset id and signature are written by `spell`.
fn v4(mint: &MintUrl, proof: &Proof, dleq: Cbor, spell: fn(Vec<u8>) -> Cbor) -> Vec<u8> {
    let (id, c) = (spell(proof.keyset_id.to_bytes()), spell(proof.c.to_bytes().into()));
    let proof = cbor!({ "a" => proof.amount, "s" => proof.secret, "c" => c, "d" => dleq }).unwrap();
    let token = cbor!({ "m" => mint, "u" => "sat", "t" => [{ "i" => id, "p" => [proof] }] }).unwrap();
    let mut bytes = Vec::new();
    ciborium::into_writer(&token, &mut bytes).unwrap();
    bytes
}

fn amounts_in(text: &str) -> Vec<Result<u64, TokenError>> {
    find_tokens(text).unwrap().into_iter().map(|token| Ok(token?.amount().to_u64())).collect()
}

/// Receives all that the text holds, and gives the state of each operation.
async fn receive_text(bench: &Bench, text: &str) -> Result<Vec<State>> {
    let (received, errors) = bench.wallet.receive_found(find_tokens(text)?, &trusting()).await?;
    assert!(errors.is_empty(), "{errors:?}");
    Ok(received.iter().map(|one| one.operation.state).collect())
}

#[tokio::test]
async fn a_dleq_proof_that_cannot_be_read_counts_as_none() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    let mut proofs = bench.issuer.proofs(&[8; 10]).await?.into_iter();
    let mut tokens = Vec::new();
    let key = SecretKey::generate();
    let (digits, bytes) = (key.to_secret_hex(), Cbor::Bytes(key.to_secret_bytes().into()));
    for dleq in [
        json!({ "e": digits, "s": digits }),
        json!({ "e": digits, "s": digits, "r": "00" }),
        json!({ "e": digits, "s": digits, "r": "00".repeat(32) }),
        json!({ "e": [1, 2], "s": null, "r": "" }),
        json!("none"),
    ] {
        let mut proof = json!(proofs.next().unwrap());
        proof["dleq"] = dleq;
        proof["witness"] = "".into();
        tokens.push(v3(json!([{ "mint": bench.url, "proofs": [proof] }])));
    }
    let as_hex = |bytes| Cbor::Text(hex::encode(bytes));
    let as_typed_array = |bytes| Cbor::Tag(64, Cbor::Bytes(bytes).into());
    type Spelling = fn(Vec<u8>) -> Cbor;
    let forms: [(Cbor, Spelling); 5] = [
        (cbor!({ "e" => bytes, "s" => bytes })?, Cbor::Bytes),
        (cbor!({ "e" => bytes, "s" => bytes, "r" => Cbor::Bytes(vec![0]) })?, Cbor::Bytes),
        (cbor!({ "e" => digits, "s" => digits, "r" => digits })?, Cbor::Bytes),
        (cbor!({})?, as_hex),
        (Cbor::Null, as_typed_array),
    ];
    for (dleq, spell) in forms {
        tokens.push(format!("cashuB{}", URL_SAFE_NO_PAD.encode(v4(&bench.url, &proofs.next().unwrap(), dleq, spell))));
    }
    assert_eq!(receive_text(&bench, &tokens.join("\n")).await?, [State::Finalized; 10]);
    assert_eq!(bench.spend_all().await?, 79);

    // One that can be read and is wrong still shows a forgery.
    let proof = bench.issuer.proofs(&[8]).await?.remove(0);
    let wrong = v4(&bench.url, &proof, cbor!({ "e" => bytes, "s" => bytes, "r" => bytes })?, Cbor::Bytes);
    let refused = bench.receive(&format!("cashuB{}", URL_SAFE_NO_PAD.encode(wrong))).await.unwrap_err();
    assert!(matches!(refused.downcast()?, Error::Forged));
    Ok(())
}

#[test]
fn a_base64_keyset_id_is_kept_in_either_alphabet() {
    let c = SecretKey::generate().public_key();
    let token = |id| {
        let proof = json!({ "id": id, "amount": 2, "secret": "s", "C": c, "dleq": { "e": "01", "s": "02" } });
        v3(json!([{ "mint": "https://mint.test", "proofs": [proof] }])).parse::<Token>().unwrap()
    };
    let written = URL_SAFE_NO_PAD.decode(&token("g2V-slZuBc3H").encode()[6..]).unwrap();
    assert_eq!(serde_json::from_slice::<Value>(&written).unwrap()["token"][0]["proofs"][0]["id"], "g2V+slZuBc3H");
    assert_eq!(token("g2V+slZuBc3H"), token("g2V-slZuBc3H"));
}

#[tokio::test]
async fn a_token_of_two_mints_gives_an_operation_for_each() -> Result<()> {
    let (bench, other) = (Bench::new(Software::Cdk).await?, Bench::new(Software::Cdk).await?);
    bench.wallet.trust(&other.url).await?;
    let (ours, theirs) = (bench.issuer.proofs(&[8, 4]).await?, other.issuer.proofs(&[32]).await?);
    let entries = json!([
        { "mint": bench.url, "proofs": [ours[0]] },
        { "mint": other.url, "proofs": theirs },
        { "mint": "https://empty.test", "proofs": [] },
        { "mint": format!("{}/", bench.url), "proofs": [ours[1]] },
    ]);
    assert_eq!(v3(entries.clone()).parse::<Token>(), Err(TokenError::SeveralMints));
    assert_eq!(receive_text(&bench, &v3(entries)).await?, [State::Finalized; 2]);
    assert_eq!([bench.spend_all().await?, other.spend_all_of(&bench.wallet).await?], [11, 31]);

    let twice = json!([{ "mint": "https://a.test", "proofs": [ours[0], ours[0]] }, { "mint": "https://b.test", "proofs": theirs }]);
    assert_eq!(amounts_in(&v3(twice)), [Err(TokenError::Damaged("it holds one proof twice")), Ok(32)]);
    let mut bad_point =
        json!([{ "mint": "https://a.test", "proofs": [ours[0]] }, { "mint": "https://b.test", "proofs": theirs }]);
    bad_point[0]["proofs"][0]["C"] = "00".into();
    assert_eq!(amounts_in(&v3(bad_point)), [Ok(32), Err(TokenError::Damaged("its content cannot be read"))]);
    Ok(())
}

#[tokio::test]
async fn a_binary_token_is_found_in_bytes_in_hex_and_in_base64() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    let proofs = bench.issuer.proofs(&[8, 16, 32]).await?;
    let binary = |at: usize| [b"crawB", &v4(&bench.url, &proofs[at], Cbor::Null, Cbor::Bytes)[..]].concat();
    let as_text = |bytes: &[u8]| String::from_utf8_lossy(&spell_out_binary_tokens(bytes)).into_owned();
    let written = bench.issuer.token(&proofs[2..]);
    // As the dump of an NFC tag has it: after a record's header, and before the end mark and padding.
    let tag =
        [b"\x03\xd2\x18\x9aapplication/octet-stream", &binary(0)[..], b"\xfe\0\0", &binary(1), written.as_bytes()];
    assert_eq!(amounts_in(&as_text(&tag.concat())), [Ok(8), Ok(16), Ok(32)]);
    assert_eq!(amounts_in(&as_text(&binary(0)[..90])), [Err(TokenError::CutShort)]);

    let spaced = |between| binary(0).iter().map(|byte| format!("{byte:02X}")).join(between);
    let encoded = [
        spaced(""),
        spaced(" "),
        spaced("\u{a0}"),
        spaced(":"),
        STANDARD.encode(binary(0)),
        URL_SAFE_NO_PAD.encode(binary(0)),
    ];
    for text in encoded {
        assert_eq!(amounts_in(&format!("read: {text}\r\nbad luck")), [Ok(8)], "{text}");
    }
    let mangled = find_tokens(&String::from_utf8_lossy(&binary(0))).unwrap_err();
    assert!(mangled.to_string().contains("it is binary"), "{mangled}");

    assert_eq!(receive_text(&bench, &as_text(&tag.concat())).await?, [State::Finalized; 3]);
    assert_eq!(bench.spend_all().await?, 55);
    Ok(())
}

#[tokio::test]
async fn a_nutzap_is_received_if_it_is_locked_to_our_key() -> Result<()> {
    let bench = Bench::new(Software::Cdk).await?;
    let nutzap = async |key, amounts: &[u64]| {
        let proofs = bench.locked(amounts, &SpendingConditions::new_p2pk(key, None)).await?;
        let mut tags: Vec<_> = proofs.iter().map(|proof| json!(["proof", json!(proof).to_string()])).collect();
        tags.extend([json!(["unit", "sat"]), json!(["u", bench.url]), json!(["p", "ab".repeat(32)]), json!([])]);
        anyhow::Ok(json!({ "kind": 9321, "content": "Thanks :} \"{", "tags": tags, "created_at": 1 }))
    };
    let key = bench.wallet.receiving_key();
    let (first, second) = (nutzap(key, &[16, 4]).await?, nutzap(key, &[8]).await?);
    assert_eq!(first.to_string().parse::<Token>()?.memo(), Some("Thanks :} \"{"));
    let note = json!({ "kind": 1, "content": first.to_string(), "tags": [] });
    for text in [
        format!("{first}{second}").replacen("\"proof\"", "\"Proof \"", 1).replace(":9321", ":\"9321\""),
        format!("{first}\n{note}\n{second}\n"),
        format!("{:#}", json!([first, second])).replace('\n', "\r\n"),
        format!("{}{}", json!(["EVENT", "zaps", first]), json!({ "event": second })),
        format!("A 5\" zap {{ for you:\n```json\n{first:#}\n```\nand {second}."),
    ] {
        assert_eq!(amounts_in(&text), [Ok(20), Ok(8)], "{text}");
    }
    let cut = format!("{first}\n{{\"kind\": 9321, \"tags\": [[");
    assert_eq!(amounts_in(&cut), [Ok(20), Err(TokenError::Damaged("it is a nutzap whose JSON is not whole"))]);
    let nameless = first.to_string().replace("\"u\"", "\"x\"");
    assert_eq!(amounts_in(&nameless), [Err(TokenError::Damaged("it is a nutzap that names no mint"))]);

    let for_another = nutzap(SecretKey::generate().public_key(), &[8]).await?.to_string();
    assert!(matches!(bench.receive(&for_another).await.unwrap_err().downcast()?, Error::MissingKey));
    assert_eq!(receive_text(&bench, &json!([first, second]).to_string()).await?, [State::Finalized; 2]);
    assert_eq!(bench.spend_all().await?, 27);
    Ok(())
}

#[test]
fn limit_text_that_only_begins_nutzaps_or_binary_tokens_is_refused() {
    for filler in ["{\"", "{\\\"{}", "{\"{}", "{\"a\":"] {
        let found = amounts_in(&format!("\"kind\":9321 {}", filler.repeat(100_000)));
        assert_eq!(found, [Err(TokenError::Damaged("it is a nutzap whose JSON is not whole"))]);
    }
    let large = json!({ "kind": 9321, "content": "a".repeat(1 << 20) }).to_string();
    assert_eq!(amounts_in(&large), [Err(TokenError::Damaged("it is a nutzap of over 1 MiB"))]);
    assert!(matches!(find_tokens(&"Y3Jhd0Kj".repeat(350_001)), Err(TokenError::Damaged(_))));
}
