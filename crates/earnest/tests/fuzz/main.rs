//! Each parser of strangers' input, on damaged inputs of our own making. The protocol's events are fuzzed in its crate.

#![allow(clippy::unwrap_used)]

#[path = "../../../protocol/tests/roles/garble.rs"]
mod garble;
mod proofs;

use std::io::Write;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use cashu::{CurrencyUnit, Proof, SecretKey, TokenV3, secret::Secret};
use earnest_directory::publish::EventDraft;
use earnest_directory::{Directory, Invite, MintInfo, MintSearch};
use earnest_evidence::photo::PhotoClaim;
use earnest_evidence::{Condition, Credentials, WebClaim, http, tlsn};
use earnest_sandbox::{Camera, MadeUpSession, Payment, Shot, invoice};
use earnest_wallet::{Token, find_tokens, parse_invoice};
use garble::fuzz;
use nostr::{JsonUtil, Keys, Tag, UnsignedEvent};
use rand::Rng;
use rand::seq::SliceRandom;
use serde_json::json;

const BODY: &str = r#"{"price":12.5,"items":[{"name":"tea"}]}"#;

fn responses() -> Vec<Vec<u8>> {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    gzip.write_all(BODY.as_bytes()).unwrap();
    let (gzip, length) = (gzip.finish().unwrap(), BODY.len());
    vec![
        format!("HTTP/1.1 200 OK\r\nSet-Cookie: id=1\r\nContent-Length: {length}\r\n\r\n{BODY}").into(),
        format!("HTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n{length:x};a=b\r\n{BODY}\r\n0\r\nA: b\r\n\r\n").into(),
        [format!("HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: {}\r\n\r\n", gzip.len()).into(), gzip].concat(),
    ]
}

#[test]
fn a_damaged_presentation_proves_nothing_new() {
    let session = MadeUpSession::new().unwrap();
    let request = session.request();
    let file = session.presentation(&request, &responses()[0], &[]);
    assert!(session.claim.check(&file, &session.roots).accepted());
    fuzz(3000, |rng| {
        let findings = session.claim.check(&garble::bytes(&file, rng), &session.roots);
        assert!(!findings.accepted() || findings.body.unwrap().text() == Some(BODY));
        tlsn::unwrap_text(&garble::text(&json!({ "data": hex::encode(&file[..40]) }).to_string(), rng));
    });
}

/// Signed after the damage, as a site or a prover could make it.
#[test]
fn a_transcript_is_accepted_only_if_it_is_whole_and_for_the_page() {
    let (session, responses) = (MadeUpSession::new().unwrap(), responses());
    let claim = WebClaim {
        conditions: vec![Condition::from_expectation("items[0].name=tea").unwrap()],
        ..session.claim.clone()
    };
    fuzz(1000, |rng| {
        let (mut sent, mut received) = (session.request(), responses.choose(rng).unwrap().clone());
        let damaged = if rng.r#gen() { &mut sent } else { &mut received };
        *damaged = garble::bytes(damaged, rng);
        let start = rng.gen_range(0..=sent.len());
        let hidden = Some(start..sent.len().min(start + rng.gen_range(0..9)))
            .filter(|range| !range.is_empty() && rng.gen_bool(0.3));
        let findings = claim.check(&session.presentation(&sent, &received, hidden.as_slice()), &session.roots);
        if findings.accepted() {
            assert!(sent.starts_with(b"GET /price HTTP/1.") && findings.body.unwrap().text().unwrap().contains("tea"));
            let is_whole = |bytes| http::check_framing(bytes, http::Closing::Unproven).is_ok();
            let without_line_breaks = received.trim_ascii_end();
            assert!(is_whole(&received) && !is_whole(&without_line_breaks[..without_line_breaks.len() - 1]));
        }
    });
}

#[test]
fn a_condition_that_is_taken_can_be_judged_and_stored() {
    let session = MadeUpSession::new().unwrap();
    let file = session.presentation(&session.request(), &responses()[0], &[]);
    fuzz(600, |rng| {
        let path = garble::text(
            ["$..items[?@.name == 'tea'].name=tea", "items[-1:0:-1]['name']", "price=1.25e1"].choose(rng).unwrap(),
            rng,
        );
        let regex = Condition::Regex { expression: garble::text(r"(?i)\bt[a-e]{1,3}|\p{L}+$", rng) };
        let conditions: Vec<_> = Condition::from_expectation(&path)
            .into_iter()
            .chain([regex])
            .filter(|one| Condition::validate_all(std::slice::from_ref(one)).is_ok())
            .collect();
        assert_eq!(serde_json::from_value::<Vec<Condition>>(json!(conditions)).unwrap(), conditions);
        let findings = WebClaim { conditions, ..session.claim.clone() }.check(&file, &session.roots);
        assert!(findings.failures.iter().all(|failure| failure.code().to_string() == "condition_unmet"));
        garble::text("Authorization: Bearer abc\r\nCookie: a=b\n", rng).parse::<Credentials>().ok();
    });
}

#[test]
fn a_damaged_photo_proves_no_other_place() {
    let (camera, place) = (Camera::new().unwrap(), "53.54,9.98".parse().unwrap());
    let (photo, trusted) = (camera.take(&Shot::at(place)).unwrap(), camera.trust_list().unwrap());
    let claim = PhotoClaim { area: None, time: None, challenge: None };
    let signed = claim.check(&photo, &trusted).gps.unwrap();
    fuzz(200, |rng| {
        let findings = claim.check(&garble::bytes(&photo, rng), &trusted);
        assert!(!findings.accepted() || findings.gps == Some(signed));
    });
}

#[test]
fn a_token_that_is_found_is_written_and_read_back_the_same() {
    let proof = |amount: u64| {
        let point = SecretKey::from_slice(&[amount as u8; 32]).unwrap().public_key();
        Proof::new(amount.into(), "009a1f293253e41e".parse().unwrap(), Secret::new(format!("{amount:064}")), point)
    };
    let (mint, proofs) = ("https://mint.example".parse::<cashu::MintUrl>().unwrap(), vec![proof(1), proof(8)]);
    let v3 = json!(TokenV3::new(mint.clone(), proofs.clone(), Some("tea".into()), Some(CurrencyUnit::Sat)).unwrap());
    let v4 = cashu::Token::new(mint, proofs, Some("tea".into()), CurrencyUnit::Sat).to_string();
    let cbor = URL_SAFE_NO_PAD.decode(v4["cashuB".len()..].trim_end_matches('=')).unwrap();
    let invoice = invoice(21, Payment::Succeeds);
    fuzz(600, |rng| {
        let mut json = v3.clone();
        garble::json(&mut json, rng);
        let text = match rng.gen_range(0..3) {
            0 => format!("cashuA{}", URL_SAFE_NO_PAD.encode(json.to_string())),
            1 => format!("cashuB{}", URL_SAFE_NO_PAD.encode(garble::bytes(&cbor, rng))),
            _ => garble::text(
                &format!("> <a href=3D\"web+cashu://{}=\r\n{}%3D\">&amp; \\n {v4}", &v4[..50], &v4[50..]),
                rng,
            ),
        };
        for token in find_tokens(&text).into_iter().flatten().flatten() {
            let again: Token = token.encode().parse().unwrap();
            assert_eq!((again.mint(), again.amount(), again.encode()), (token.mint(), token.amount(), token.encode()));
        }
        let pasted = parse_invoice(&garble::text(&format!("bitcoin:?lightning={invoice}&x"), rng));
        assert!(pasted.iter().all(|read| read.to_string() == invoice));
    });
}

fn invite(payload: &[u8]) -> String {
    let bits = Vec::from_iter(payload.iter().flat_map(|byte| (0..8).map(move |bit| byte >> bit & 1)));
    let digit = |bits: &[u8]| {
        char::from_digit(bits.iter().rev().fold(0, |digit, bit| digit << 1 | u32::from(*bit)), 32).unwrap()
    };
    format!("fedimint{}", String::from_iter(bits.chunks(5).map(digit)))
}

fn invite_payload() -> Vec<u8> {
    [&[2, 0, 15, 13][..], b"wss://a.test/", &[0, 1, 32], &[0xab; 32]].concat()
}

#[test]
fn an_invite_code_that_is_read_has_an_id_and_a_guardian() {
    assert!(Invite::decode(&invite(&invite_payload())).is_some());
    fuzz(3000, |rng| {
        let codes = [invite(&garble::bytes(&invite_payload(), rng)), garble::text(&invite(&invite_payload()), rng)];
        assert!(
            codes
                .iter()
                .filter_map(|code| Invite::decode(code))
                .all(|read| read.federation_id.len() == 64 && !read.guardians.is_empty())
        );
    });
}

#[test]
fn every_directory_event_is_counted_and_leaves_the_directory_readable() {
    let (folder, keys) = (tempfile::tempdir().unwrap(), Keys::parse(&"11".repeat(32)).unwrap());
    let (directory, key) = (Directory::open(folder.path()).unwrap(), keys.public_key().to_hex());
    let info = json!({ "name": "Mint", "pubkey": format!("02{key}"), "contact": [{ "method": "nostr", "info": key }], "urls": ["https://a.example"],
        "nuts": { "4": { "methods": [{ "method": "bolt11", "unit": "sat" }], "disabled": false }, "7": { "supported": true } } });
    let drafts = [
        EventDraft::cashu_announcement("https://a.example", &MintInfo::parse(&info).unwrap(), "mainnet"),
        EventDraft::fedimint_announcement(&invite(&invite_payload()), "mainnet"),
        EventDraft::review("https://a.example", Some(4), "Fine"),
    ];
    let mut samples = Vec::from_iter(
        drafts
            .map(|draft| draft.unwrap().sign(&keys, 1))
            .iter()
            .map(|event| json!([event.kind, event.tags, event.content])),
    );
    samples.extend([
        json!([0, [], r#"{"name":"Someone"}"#]),
        json!([3, [["p", key]], ""]),
        json!([5, [["a", format!("38000:{key}:https://a.example")], ["e", key], ["k", "38000"]], ""]),
        json!([10002, [["r", "wss://relay.example", "write"]], ""]),
    ]);
    fuzz(1000, |rng| {
        let (mut sample, mut info) = (samples.choose(rng).unwrap().clone(), info.clone());
        garble::json(&mut sample[rng.gen_range(1..3)], rng);
        garble::json(&mut info, rng);
        MintInfo::parse(&info);
        let Ok((kind, tags, content)) = serde_json::from_value::<(u16, Vec<Tag>, String)>(sample) else { return };
        let at = [rng.r#gen::<u32>().into(), rng.r#gen::<u64>()][usize::from(rng.gen_bool(0.1))];
        let event =
            UnsignedEvent::new(keys.public_key(), at.into(), kind.into(), tags, content).sign_with_keys(&keys).unwrap();
        directory.import(&garble::text(&format!("[\"EVENT\",\"1\",{}]\n[]", event.as_json()), rng)).unwrap();
        let counted = directory.add([event]).unwrap();
        assert_eq!(counted.accepted + counted.stale + counted.refused, 1);
    });
    for mint in directory.list(&MintSearch { viewer: Some(keys.public_key()), ..MintSearch::all() }).unwrap() {
        assert!(directory.detail(&mint.id, None).unwrap().is_some(), "{:?} cannot be shown", mint.id);
    }
}
