//! The bytes of V3 (JSON) and V4 (CBOR) tokens. Both say where they end, so what follows one does no harm.

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use cashu::nut00::token::TokenV4Token;
use cashu::{CurrencyUnit, MintUrl, TokenV4};
use ciborium::Value;
use ciborium_ll::{Decoder, Header};
use itertools::Itertools;
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::written::{CborGroup, JsonProof};
use super::{Token, TokenError, UNREADABLE};
use crate::mint::base64_id;

/// NUT-00's name for a proof's witness.
const NUT_WITNESS: &str = "w";
/// The name that the `cashu` crate uses instead.
const CRATE_WITNESS: &str = "witness";
/// The CBOR items of some 200,000 proofs. One byte can be an item, which takes 32 in memory.
const MAX_ITEMS: usize = 3_000_000;
/// Each mint's part of a V3 token gets a copy of the unit, so its length has to be bounded.
const MAX_UNIT_LEN: usize = 256;

#[derive(Deserialize)]
struct WrittenV3<'a> {
    #[serde(borrow)]
    token: Vec<&'a RawValue>,
    memo: Option<String>,
    unit: Option<CurrencyUnit>,
}

#[derive(Deserialize)]
struct WrittenEntry {
    mint: MintUrl,
    proofs: Vec<JsonProof>,
}

#[derive(Deserialize)]
struct WrittenV4 {
    #[serde(rename = "m")]
    mint: MintUrl,
    #[serde(rename = "u")]
    unit: Option<CurrencyUnit>,
    #[serde(rename = "d")]
    memo: Option<String>,
    #[serde(rename = "t")]
    groups: Vec<CborGroup>,
}

/// What was found at the start of some bytes.
pub struct Decoded {
    /// A token for each mint, of which V3 can have several. One that is damaged does not spoil the others.
    pub tokens: Vec<Result<Token, TokenError>>,
    pub bytes_used: usize,
}

impl Decoded {
    pub fn tokens_or_error(decoded: Result<Self, TokenError>) -> Vec<Result<Token, TokenError>> {
        decoded.map_or_else(|error| vec![Err(error)], |decoded| decoded.tokens)
    }
}

pub fn decode_v3(bytes: &[u8]) -> Result<Decoded, TokenError> {
    let mut stream = serde_json::Deserializer::from_slice(bytes).into_iter::<WrittenV3>();
    let WrittenV3 { token: entries, mut memo, unit } = match stream.next() {
        Some(Ok(token)) => token,
        Some(Err(error)) if !error.is_eof() => return Err(UNREADABLE),
        _ => return Err(TokenError::CutShort),
    };
    if unit.as_ref().is_some_and(|unit| unit.to_string().len() > MAX_UNIT_LEN) {
        return Err(TokenError::Damaged("its unit is longer than any mint's"));
    }
    let mut by_mint = BTreeMap::<MintUrl, Vec<JsonProof>>::new();
    let mut unreadable = None;
    for entry in entries {
        match serde_json::from_str(entry.get()) {
            Ok(WrittenEntry { proofs, .. }) if proofs.is_empty() => {}
            Ok(WrittenEntry { mint, proofs }) => by_mint.entry(mint).or_default().extend(proofs),
            Err(_) => unreadable = Some(UNREADABLE),
        }
    }
    if by_mint.is_empty() {
        return Err(unreadable.unwrap_or(TokenError::Damaged("it holds no proofs")));
    }
    let token_of = |(mint, proofs): (MintUrl, Vec<JsonProof>)| {
        let proofs = proofs.into_iter().map(JsonProof::read).try_collect()?;
        Token { mint, unit: unit.clone(), memo: memo.take(), proofs }.checked()
    };
    let tokens = by_mint.into_iter().map(token_of).chain(unreadable.map(Err)).collect();
    Ok(Decoded { tokens, bytes_used: stream.byte_offset() })
}

pub fn decode_v4(bytes: &[u8]) -> Result<Decoded, TokenError> {
    if bytes.len() > MAX_ITEMS && items(bytes).nth(MAX_ITEMS).is_some() {
        return Err(TokenError::Damaged("it has too many parts"));
    }
    let mut rest = bytes;
    let value: Value = match ciborium::de::from_reader_with_recursion_limit(&mut rest, 16) {
        Ok(value) => value,
        Err(ciborium::de::Error::Io(_)) => return Err(TokenError::CutShort),
        Err(_) => return Err(UNREADABLE),
    };
    let WrittenV4 { mint, unit, memo, groups } = value.deserialized().map_err(|_| UNREADABLE)?;
    drop(value);
    let proofs = groups.into_iter().map(CborGroup::read).flatten_ok().try_collect()?;
    let token = Token { mint, unit, memo, proofs }.checked()?;
    Ok(Decoded { tokens: vec![Ok(token)], bytes_used: bytes.len() - rest.len() })
}

fn items(mut bytes: &[u8]) -> impl Iterator<Item = ()> {
    std::iter::from_fn(move || {
        if let Header::Bytes(Some(length)) | Header::Text(Some(length)) = Decoder::from(&mut bytes).pull().ok()? {
            bytes = bytes.get(length..)?;
        }
        Some(())
    })
}

/// Writes a token as V4, unless it has a base64 keyset id, which only V3 can hold.
pub fn encode(token: &Token) -> String {
    if token.proofs.iter().any(|proof| base64_id::original(&proof.keyset_id.to_bytes()).is_some()) {
        return encode_v3(token);
    }
    let mut groups: Vec<TokenV4Token> = Vec::new();
    for proof in &token.proofs {
        let keyset_id = proof.keyset_id.clone();
        match groups.iter_mut().find(|group| group.keyset_id == keyset_id) {
            Some(group) => group.proofs.push(proof.clone().into()),
            None => groups.push(TokenV4Token { keyset_id, proofs: vec![proof.clone().into()] }),
        }
    }
    let v4 = TokenV4 { mint_url: token.mint.clone(), unit: token.unit(), memo: token.memo.clone(), token: groups };
    let mut value: Value = ciborium::from_reader(to_cbor(&v4).as_slice()).expect("what was just written can be read");
    respell(&mut value, CRATE_WITNESS, NUT_WITNESS);
    format!("cashuB{}", URL_SAFE_NO_PAD.encode(to_cbor(&value)))
}

fn encode_v3(token: &Token) -> String {
    let mut proofs = json!(token.proofs);
    base64_id::swap_out(&mut proofs);
    let written = json!({ "token": [{ "mint": token.mint, "proofs": proofs }], "unit": token.unit() });
    format!("cashuA{}", URL_SAFE_NO_PAD.encode(written.to_string()))
}

/// `Value`'s own conversions count as human-readable, and `cashu` then writes keys as hex, so bytes go in between.
fn to_cbor(value: &impl serde::Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    ciborium::into_writer(value, &mut bytes).expect("a token has a CBOR form, and memory takes any write");
    bytes
}

/// Renames a key wherever it occurs, and drops null members, on which some wallets choke.
fn respell(value: &mut Value, from: &str, to: &str) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| respell(item, from, to)),
        Value::Map(members) => {
            members.retain(|(_, member)| !member.is_null());
            for (key, member) in members {
                if key.as_text() == Some(from) {
                    *key = to.into();
                }
                respell(member, from, to);
            }
        }
        _ => {}
    }
}
