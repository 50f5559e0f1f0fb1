//! The bytes of V3 (JSON) and V4 (CBOR) tokens. Both say where they end, so what follows one does no harm.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use cashu::nut00::ProofV3;
use cashu::nut00::token::TokenV4Token;
use cashu::nut02::ShortKeysetId;
use cashu::secret::Secret;
use cashu::{Amount, CurrencyUnit, MintUrl, ProofDleq, PublicKey, TokenV3, TokenV4, Witness};
use ciborium::Value;
use ciborium_ll::{Decoder, Header};
use serde::Deserialize;
use serde_json::json;

use super::{Token, TokenError};
use crate::mint::base64_id;

/// NUT-00's name for a proof's witness.
const NUT_WITNESS: &str = "w";
/// The name that the `cashu` crate uses instead.
const CRATE_WITNESS: &str = "witness";
/// The CBOR items of some 200,000 proofs. One byte can be an item, which takes 32 in memory.
const MAX_ITEMS: usize = 3_000_000;
const UNREADABLE: TokenError = TokenError::Damaged("its content cannot be read");

/// A V3 token as it is written. The `cashu` crate's own type cannot read a base64 keyset id.
#[derive(Deserialize)]
struct WrittenToken {
    token: Vec<WrittenEntry>,
    memo: Option<String>,
    unit: Option<CurrencyUnit>,
}

#[derive(Deserialize)]
struct WrittenEntry {
    mint: MintUrl,
    proofs: Vec<WrittenProof>,
}

#[derive(Deserialize)]
struct WrittenProof {
    amount: Amount,
    id: String,
    secret: Secret,
    #[serde(rename = "C")]
    c: PublicKey,
    witness: Option<Witness>,
    dleq: Option<ProofDleq>,
}

impl WrittenProof {
    fn read(self) -> Result<ProofV3, TokenError> {
        let Self { amount, id, secret, c, witness, dleq } = self;
        let Some(stand_in) = base64_id::stand_in(&id) else {
            let keyset_id = id.try_into().map_err(|_| UNREADABLE)?;
            return Ok(ProofV3 { amount, keyset_id, secret, c, witness, dleq });
        };
        let keyset_id = ShortKeysetId::from_bytes(&stand_in.to_bytes()).map_err(|_| UNREADABLE)?;
        // Wallets of that time hashed a secret to the curve in another way, so their DLEQ proofs would look forged.
        Ok(ProofV3 { amount, keyset_id, secret, c, witness, dleq: None })
    }
}

/// A token that was found at the start of some bytes.
pub struct Decoded {
    pub token: Token,
    pub bytes_used: usize,
}

pub fn decode_v3(bytes: &[u8]) -> Result<Decoded, TokenError> {
    let mut stream = serde_json::Deserializer::from_slice(bytes).into_iter::<WrittenToken>();
    let WrittenToken { token: entries, memo, unit } = match stream.next() {
        Some(Ok(token)) => token,
        Some(Err(error)) if !error.is_eof() => return Err(UNREADABLE),
        _ => return Err(TokenError::CutShort),
    };
    let mint = entries.first().map(|entry| entry.mint.clone()).ok_or(TokenError::Damaged("it holds no proofs"))?;
    if entries.iter().any(|entry| entry.mint != mint) {
        return Err(TokenError::SeveralMints);
    }
    let proofs =
        entries.into_iter().flat_map(|entry| entry.proofs).map(WrittenProof::read).collect::<Result<_, _>>()?;
    Ok(Decoded { token: Token { mint, unit, memo, proofs }.checked()?, bytes_used: stream.byte_offset() })
}

pub fn decode_v4(bytes: &[u8]) -> Result<Decoded, TokenError> {
    if bytes.len() > MAX_ITEMS && items(bytes).nth(MAX_ITEMS).is_some() {
        return Err(TokenError::Damaged("it has too many parts"));
    }
    let mut rest = bytes;
    let mut value: Value = match ciborium::de::from_reader_with_recursion_limit(&mut rest, 16) {
        Ok(value) => value,
        Err(ciborium::de::Error::Io(_)) => return Err(TokenError::CutShort),
        Err(_) => return Err(UNREADABLE),
    };
    respell(&mut value, NUT_WITNESS, CRATE_WITNESS);
    let v4: TokenV4 = ciborium::from_reader(to_cbor(&value).as_slice()).map_err(|_| UNREADABLE)?;
    let TokenV3 { token: mut entries, memo, unit } = v4.into();
    let entry = entries.pop().ok_or(UNREADABLE)?;
    let token = Token { mint: entry.mint, unit, memo, proofs: entry.proofs }.checked()?;
    Ok(Decoded { token, bytes_used: bytes.len() - rest.len() })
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
