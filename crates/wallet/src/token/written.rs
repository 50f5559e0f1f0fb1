//! Proofs as other wallets write them, which is looser than the `cashu` crate reads.
//!
//! A proof is money without its DLEQ proof or its witness, so one of those that cannot be read is left out.

use cashu::nut00::ProofV3;
use cashu::nut02::ShortKeysetId;
use cashu::secret::Secret;
use cashu::{Amount, ProofDleq, PublicKey, SecretKey, Witness};
use ciborium::Value;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_with::{DisplayFromStr, PickFirst, serde_as};

use super::{TokenError, UNREADABLE};
use crate::mint::base64_id;

/// A proof in a V3 token, a nutzap or the payment of a request.
#[serde_as]
#[derive(Deserialize)]
pub struct JsonProof {
    /// A program that writes cashu-ts's proofs with `JSON.stringify` has their amounts in quotes.
    #[serde_as(as = "PickFirst<(_, DisplayFromStr)>")]
    amount: u64,
    id: String,
    secret: Secret,
    #[serde(rename = "C")]
    c: PublicKey,
    witness: Option<Box<RawValue>>,
    dleq: Option<Box<RawValue>>,
}

/// The proofs of one keyset in a V4 token.
#[derive(Deserialize)]
pub struct CborGroup {
    #[serde(rename = "i")]
    id: Value,
    #[serde(rename = "p")]
    proofs: Vec<CborProof>,
}

#[derive(Deserialize)]
struct CborProof {
    #[serde(rename = "a")]
    amount: Amount,
    #[serde(rename = "s")]
    secret: Secret,
    c: Value,
    /// The `cashu` crate writes the long name, and NUT-00 the short one.
    #[serde(rename = "w", alias = "witness")]
    witness: Option<Value>,
    #[serde(rename = "d")]
    dleq: Option<Value>,
}

impl JsonProof {
    pub fn read(self) -> Result<ProofV3, TokenError> {
        let Self { amount, id, secret, c, witness, dleq } = self;
        let witness = witness.and_then(|json| match serde_json::from_str(json.get()) {
            Ok(text) => witness_from(text),
            Err(_) => witness_from(json.get().to_owned()),
        });
        let dleq = dleq.and_then(|json| serde_json::from_str(json.get()).ok());
        Ok(without_old_dleq(ProofV3 { amount: amount.into(), keyset_id: keyset_named(&id)?, secret, c, witness, dleq }))
    }
}

impl CborGroup {
    pub fn read(self) -> Result<Vec<ProofV3>, TokenError> {
        let keyset_id = match &self.id {
            Value::Text(id) => keyset_named(id)?,
            other => keyset_of(&bytes_of(other).ok_or(UNREADABLE)?)?,
        };
        self.proofs.into_iter().map(|proof| proof.read(keyset_id.clone())).collect()
    }
}

impl CborProof {
    fn read(self, keyset_id: ShortKeysetId) -> Result<ProofV3, TokenError> {
        let Self { amount, secret, c, witness, dleq } = self;
        let c = bytes_of(&c).and_then(|bytes| PublicKey::from_slice(&bytes).ok()).ok_or(UNREADABLE)?;
        let witness = witness.and_then(|value| match value {
            Value::Text(text) => witness_from(text),
            other => witness_from(serde_json::to_string(&other).ok()?),
        });
        let dleq = dleq.as_ref().and_then(dleq_from);
        Ok(without_old_dleq(ProofV3 { amount, keyset_id, secret, c, witness, dleq }))
    }
}

/// Reads a keyset id in hex, or in the base64 of old mints.
fn keyset_named(id: &str) -> Result<ShortKeysetId, TokenError> {
    match base64_id::stand_in(&id.replace('-', "+").replace('_', "/")) {
        Some(stand_in) => keyset_of(&stand_in.to_bytes()),
        None => keyset_of(&hex::decode(id).map_err(|_| UNREADABLE)?),
    }
}

/// Each proof of a V4 group gets a copy of the id, so its length has to be bounded.
fn keyset_of(bytes: &[u8]) -> Result<ShortKeysetId, TokenError> {
    const LONGEST_ID: usize = 33;
    if bytes.len() > LONGEST_ID {
        return Err(TokenError::Damaged("a keyset id in it is too long"));
    }
    ShortKeysetId::from_bytes(bytes).map_err(|_| UNREADABLE)
}

/// Wallets of the time of base64 ids hashed a secret to the curve in another way, so their DLEQ proofs look forged.
fn without_old_dleq(mut proof: ProofV3) -> ProofV3 {
    if base64_id::original(&proof.keyset_id.to_bytes()).is_some() {
        proof.dleq = None;
    }
    proof
}

fn witness_from(json: String) -> Option<Witness> {
    serde_json::from_value(json.into()).ok()
}

fn dleq_from(value: &Value) -> Option<ProofDleq> {
    let members = value.as_map()?;
    let scalar = |name| {
        let (_, member) = members.iter().find(|(key, _)| key.as_text() == Some(name))?;
        SecretKey::from_slice(member.as_bytes()?).ok()
    };
    Some(ProofDleq::new(scalar("e")?, scalar("s")?, scalar("r")?))
}

/// Bytes as CBOR libraries write them: as such, under a tag, as a list of numbers, or as hex text.
fn bytes_of(value: &Value) -> Option<Vec<u8>> {
    match value {
        Value::Bytes(bytes) => Some(bytes.clone()),
        Value::Tag(_, tagged) => bytes_of(tagged),
        Value::Array(numbers) => numbers.iter().map(|number| number.as_integer()?.try_into().ok()).collect(),
        Value::Text(digits) => hex::decode(digits).ok(),
        _ => None,
    }
}
