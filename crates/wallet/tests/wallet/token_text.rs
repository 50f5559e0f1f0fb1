//! Tokens as they travel.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use earnest_wallet::{Token, TokenError, find_tokens};
use rand::{Rng, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};

fn forms() -> Vec<Value> {
    serde_json::from_str(include_str!("forms.json")).unwrap()
}

fn form(name: &str) -> String {
    forms().iter().find(|form| form["name"] == name).unwrap()["input"].as_str().unwrap().to_owned()
}

fn wrap(text: &str, columns: usize, line_end: &str) -> String {
    text.as_bytes().chunks(columns).map(|line| str::from_utf8(line).unwrap()).collect::<Vec<_>>().join(line_end)
}

#[test]
fn each_recorded_form_gives_its_result() {
    assert_eq!(forms().len(), 33);
    for form in forms() {
        let found = match form["input"].as_str().unwrap().parse::<Token>() {
            Ok(token) => {
                json!({ "mint": token.mint(), "unit": token.unit(), "amount": token.amount(), "proofs": token.proof_count() })
            }
            Err(error) => json!({ "error": error.to_string() }),
        };
        assert_eq!(found, form["expect"], "{}", form["name"]);
    }
}

#[test]
fn a_token_survives_chat_mail_links_and_json() {
    for name in
        ["v4-plain", "v3-plain", "v4-with-dleq", "v3-standard-base64", "v4-standard-base64-padded", "v4-p2pk-locked"]
    {
        let text = form(name);
        let percent = text.replace('+', "%2B").replace('/', "%2f").replace('=', "%3D");
        let hidden: String = text.bytes().map(|byte| char::from_u32(0xe0100 + u32::from(byte) - 16).unwrap()).collect();
        let travelled = [
            format!("`{text}`"),
            format!("_{text}_"),
            format!("“{text}”."),
            format!("({text})"),
            format!("\u{feff}{text}\r\n"),
            format!("{text}thanks"),
            format!("C{}", &text[1..]),
            format!("\x1b[32m{text}\x1b[0m"),
            format!("🥜{hidden}"),
            text.replace('_', "\\_").replace('-', "\\-"),
            text.replace("--", "—"),
            wrap(&text, 40, "\u{200b}"),
            wrap(&text, 40, "\u{ad}"),
            wrap(&text, 64, " "),
            wrap(&format!("here is the money, as promised: {text}\nBest"), 35, "\n"),
            format!("> > {}\n\nOn Monday you wrote", wrap(&text, 72, "\r\n> > ")),
            format!("│ {} │", wrap(&text, 50, " │\n│ ")),
            format!("{}=\r\n{}", &text[..75], text[75..].replace('=', "=3D")),
            format!("<p>{}</p>", wrap(&text, 60, "<br/>").replace('+', "&#43;")),
            format!("<td>{}</td>", wrap(&text.replace('/', "_"), 20, "<wbr>")),
            format!("https://wallet.test/?a=1&token={percent}&b=2"),
            format!("https://redirect.test/?to=https%3A%2F%2Fwallet.test%2F%23token%3D{}", percent.replace('%', "%25")),
            format!("https://wallet.test/claim/{text}/"),
            json!({ "note": "x", "token": wrap(&text, 76, "\n") })
                .to_string()
                .replace('/', "\\/")
                .replace('=', "\\u003d"),
            json!(json!([text]).to_string()).to_string(),
            format!("id;token;note\r\n7;\"{text}\";lunch\r\n"),
        ];
        for (index, travelled) in travelled.iter().enumerate() {
            assert_eq!(travelled.parse::<Token>(), Ok(text.parse().unwrap()), "{name}, form {index}");
        }
    }
}

#[test]
fn several_tokens_are_all_found_and_a_broken_one_hides_none() {
    let (a, b) = (form("v4-plain"), form("v3-plain"));
    for between in ["", " ", "\n", ",", "\n\nand cashu Bob's: "] {
        let found = find_tokens(&[&a[..], &b, &a[..200], &a].join(between)).unwrap();
        let amounts: Vec<_> = found.into_iter().map(|token| token.map(|token| token.amount().to_u64())).collect();
        assert_eq!(amounts, [Ok(21), Ok(10), Err(TokenError::CutShort), Ok(21)], "{between:?}");
    }
}

#[test]
fn a_token_cut_anywhere_is_named_as_such_even_with_words_after_it() {
    for text in [form("v4-plain"), form("v3-plain")] {
        for end in "cashuB".len()..text.len() {
            let with_words = format!("{} {}", &text[..end], "a".repeat(text.len()));
            assert!(with_words.parse::<Token>().is_err(), "{end}");
            assert_eq!(text[..end].parse::<Token>(), Err(TokenError::CutShort), "{end}");
        }
    }
}

#[test]
fn other_things_are_named() {
    for (text, error) in [
        ("creqApWF0gaNhdGVub3N0cmFh", TokenError::SomethingElse("a payment request")),
        (
            &format!("lightning:{}", form("lightning-invoice").to_uppercase()),
            TokenError::SomethingElse("a Lightning invoice"),
        ),
        ("I like cashu. Cashu Bitcoin is neat", TokenError::NoToken),
        (" \r\n", TokenError::Empty),
    ] {
        assert_eq!(text.parse::<Token>(), Err(error));
    }
}

#[test]
fn a_witness_is_read_and_written_under_the_name_that_nut_00_gives_it() {
    let mut token: cashu::TokenV4 = form("v4-p2pk-locked").parse().unwrap();
    token.token[0].proofs[0].witness = Some(cashu::P2PKWitness { signatures: vec!["abcd".into()] }.into());
    let ours = token.to_string().parse::<Token>().unwrap();
    let cbor = String::from_utf8_lossy(&URL_SAFE_NO_PAD.decode(&ours.encode()[6..]).unwrap()).into_owned();
    assert!(cbor.contains("aw") && cbor.contains("abcd") && !cbor.contains("witness"));
    assert_eq!(ours.encode().parse(), Ok(ours));
}

#[test]
fn limit_text_that_would_take_gigabytes_to_hold_is_refused_unread() {
    let nulls = format!("cashuBo2F0n_b2{}", "9vb2".repeat(1_000_001));
    assert_eq!(nulls.parse::<Token>().err(), Some(TokenError::Damaged("it has too many parts")));
    assert!(matches!(find_tokens(&"cashuBo2F".repeat(350_001)), Err(TokenError::Damaged(_))));
}

#[test]
fn no_damage_panics() {
    let mut rng = StdRng::seed_from_u64(6);
    for text in [form("v4-with-dleq"), form("v3-plain")] {
        let bytes = URL_SAFE_NO_PAD.decode(text[6..].trim_end_matches('=')).unwrap();
        let refused = (0..2000).filter(|_| {
            let mut damaged = bytes.clone();
            for _ in 0..rng.gen_range(1..4) {
                damaged[rng.gen_range(0..bytes.len())] = rng.r#gen();
            }
            format!("{}{}", &text[..6], STANDARD.encode(damaged)).parse::<Token>().map(|token| token.encode()).is_err()
        });
        assert!(refused.count() > 1000);
    }
    let deep = format!("cashuB{}", URL_SAFE_NO_PAD.encode([&[0xa3, 0x61, b'm'][..], &[0x81; 100_000]].concat()));
    assert!(matches!(deep.parse::<Token>(), Err(TokenError::Damaged(_))));
}
