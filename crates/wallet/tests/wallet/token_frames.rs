//! The frames of animated QR codes, as a scanner hands them over.

use cashu::secret::Secret;
use cashu::{CurrencyUnit, Proof, SecretKey};
use earnest_wallet::{Token, TokenError, find_tokens};
use itertools::Itertools;
use rand::{SeedableRng, rngs::StdRng, seq::SliceRandom};

/// A made-up token, which is the same on every run, and so are the mixes in its frames.
fn token(proofs: u8) -> cashu::Token {
    let proof = |number: u8| {
        let signature = SecretKey::from_slice(&[number; 32]).unwrap().public_key();
        Proof::new(1.into(), "009a1f293253e41e".parse().unwrap(), Secret::new(hex::encode([number; 32])), signature)
    };
    cashu::Token::new("https://mint.test".parse().unwrap(), (1..=proofs).map(proof).collect(), None, CurrencyUnit::Sat)
}

/// The first `rounds` times as many frames as the token has fragments, as the `cashu` crate makes them.
fn frames(proofs: u8, fragment_length: usize, rounds: usize) -> Vec<String> {
    let mut encoder = token(proofs).ur_encoder(fragment_length).unwrap();
    (0..rounds * encoder.fragment_count()).map(|_| encoder.next_part().unwrap()).collect()
}

fn amounts_in(text: &str) -> Vec<Result<u64, TokenError>> {
    let amounts = find_tokens(text).unwrap().into_iter().map(|token| Ok(token?.amount().to_u64()));
    amounts.sorted_by_key(|amount: &Result<_, _>| amount.clone().ok()).collect()
}

/// A frame that says whatever it is told to.
fn made_up(number: u32, count: u32, length: u32, checksum: u32) -> String {
    let data: &minicbor::bytes::ByteSlice = b"data"[..].into();
    let cbor = minicbor::to_vec((number, count, length, checksum, data)).unwrap();
    format!("ur:bytes/{number}-{count}/{}\n", ur::bytewords::encode(&cbor, ur::bytewords::Style::Minimal))
}

#[test]
fn frames_give_their_token_however_they_are_handed_over() {
    let plain = frames(6, 100, 1);
    let mut shuffled = [frames(6, 100, 2), frames(6, 100, 3)].concat();
    shuffled.shuffle(&mut StdRng::seed_from_u64(16));
    let wrapped = |frame: &String| frame.as_bytes().chunks(72).map(|line| str::from_utf8(line).unwrap()).join("\r\n> ");
    let texts = [
        plain.join("\n"),
        plain.join(""),
        plain.join("\r\n").to_uppercase(),
        plain.iter().rev().map(|frame| format!("QR-Code:{frame} scanned at noon")).join("\n"),
        plain.iter().map(wrapped).join("\r\n> "),
        serde_json::to_string(&plain).unwrap().replace('/', "\\/"),
        shuffled.join(" "),
        // The camera came late, and saw only mixes.
        frames(6, 100, 6)[plain.len()..].join("\n"),
        // A frame is damaged, and the mixes make up for it.
        format!("{}\n{}", &plain[0][..60], frames(6, 100, 3)[1..].join("\n")),
        // The sender changed the size of the frames.
        [&frames(6, 50, 1)[..3], &plain, &frames(6, 150, 1)[..2]].concat().join("\n"),
        frames(6, 2000, 1).join(""),
    ];
    for (index, text) in texts.iter().enumerate() {
        assert_eq!(text.parse::<Token>(), token(6).to_string().parse(), "form {index}");
    }
}

#[test]
fn the_frames_of_two_tokens_are_told_apart_and_missing_ones_are_counted() {
    let (six, seven) = (frames(6, 100, 1), frames(7, 100, 1));
    assert_eq!(amounts_in(&six.iter().interleave(&seven).join("\n")), [Ok(6), Ok(7)]);
    let missing = TokenError::FramesMissing { missing: 3, count: seven.len() };
    assert!(missing.to_string().contains(&format!("lacks 3 of its {} frames", seven.len())));
    assert_eq!(amounts_in(&six.iter().interleave(&seven[3..]).join("\n")), [Err(missing), Ok(6)]);
}

#[test]
fn frames_that_hold_no_token_are_named() {
    let damaged = |text: &str| matches!(text.parse::<Token>(), Err(TokenError::Damaged(_)));
    assert!(damaged("ur:bytes/1-9/lpadascfadaxcy") && damaged("ur:bytes/") && damaged(&made_up(0, 0, 0, 0)));
    assert!(damaged(&made_up(1, 1, 4, 7)) && damaged(&made_up(1, 1, u32::MAX, 7)));
    let other = ur::encode(b"\x45hello", &ur::Type::Bytes);
    assert!(matches!(other.parse::<Token>(), Err(TokenError::SomethingElse(_))));
}

#[test]
fn limit_frames_cost_little_whatever_they_claim() {
    for count in [1001, u32::MAX] {
        assert_eq!(amounts_in(&made_up(u32::MAX, count, u32::MAX, 7)), [Err(TokenError::TooManyFrames)]);
    }
    assert_eq!(amounts_in(&made_up(1, 1000, 4000, 7)), [Err(TokenError::FramesMissing { missing: 999, count: 1000 })]);
    let mixes = |frames: u32| (0..frames).map(|number| made_up(2000 + number, 1000, 4000, number % 20)).join("");
    assert!(amounts_in(&mixes(20_000)).iter().all(|found| matches!(found, Err(TokenError::FramesMissing { .. }))));
    assert_eq!(amounts_in(&mixes(20_001)), [Err(TokenError::TooManyFrames)]);
}
