//! Notary keys and their signatures over a header.

use std::str::FromStr;

use derive_more::Display;
use k256::ecdsa::Signature;
use k256::ecdsa::signature::{DigestVerifier, Signer, Verifier};
use serde_with::{DeserializeFromStr, SerializeDisplay};
use sha3::{Digest, Keccak256};

use super::format::{EncodedKey, Header, SignedHeader, canonical};
use super::verify::Invalid;

const CURVE_SECP256K1: u8 = 1;
const CURVE_P256: u8 = 2;
const SIGNATURE_SECP256K1: u8 = 1;
const SIGNATURE_P256: u8 = 2;
const SIGNATURE_ETHEREUM: u8 = 3;

/// A notary's public key as a SEC1 point in hex. Compressed and uncompressed forms are equal.
///
/// A key given as text does not say which curve it is on, so the compressed bytes are what is compared. Nobody knows
/// the secret of one x-coordinate on both curves.
#[derive(Clone, Copy, PartialEq, Eq, SerializeDisplay, DeserializeFromStr, derive_more::Debug, Display)]
#[debug("{self}")]
#[display("{}", hex::encode(_0))]
pub struct NotaryKey([u8; 33]);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("a notary key is a secp256k1 or P-256 point in hex, 66 or 130 digits long")]
pub struct BadNotaryKey;

impl NotaryKey {
    fn from_point(point: &[u8]) -> Result<Self, BadNotaryKey> {
        let compressed = match k256::ecdsa::VerifyingKey::from_sec1_bytes(point) {
            Ok(key) => key.to_encoded_point(true),
            Err(_) => p256::ecdsa::VerifyingKey::from_sec1_bytes(point).or(Err(BadNotaryKey))?.to_encoded_point(true),
        };
        compressed.as_bytes().try_into().map(Self).or(Err(BadNotaryKey))
    }

    pub(crate) fn to_bytes(self) -> [u8; 33] {
        self.0
    }

    /// Whether this is the key of TLSNotary's examples, whose secret is 32 bytes of 1: anyone can sign with it.
    pub fn is_well_known(&self) -> bool {
        const EXAMPLE_X: [&str; 2] = [
            "1b84c5567b126440995d3ed5aaba0565d71e1834604819ff9c17f5e9d5dd078f",
            "6ff03b949241ce1dadd43519e6960e0a85b41a69a05c328103aa2bce1594ca16",
        ];
        EXAMPLE_X.contains(&hex::encode(&self.0[1..]).as_str())
    }
}

impl From<secp256k1::PublicKey> for NotaryKey {
    fn from(key: secp256k1::PublicKey) -> Self {
        Self(key.serialize())
    }
}

impl FromStr for NotaryKey {
    type Err = BadNotaryKey;

    fn from_str(text: &str) -> Result<Self, BadNotaryKey> {
        Self::from_point(&hex::decode(text.trim().trim_start_matches("0x")).map_err(|_| BadNotaryKey)?)
    }
}

/// A notary's secret secp256k1 key.
#[derive(Clone)]
pub struct NotarySigner(k256::ecdsa::SigningKey);

impl NotarySigner {
    /// The signer with this secret. `None` if the bytes are not a scalar of the curve.
    pub fn new(secret: &[u8; 32]) -> Option<Self> {
        k256::ecdsa::SigningKey::from_slice(secret).ok().map(Self)
    }

    pub fn key(&self) -> NotaryKey {
        NotaryKey::from_point(&self.encoded_key().point).expect("a signing key has a valid point")
    }

    pub(crate) fn secret(&self) -> secp256k1::SecretKey {
        secp256k1::SecretKey::from_slice(&self.0.to_bytes()).expect("both libraries take the same scalars")
    }

    pub(super) fn encoded_key(&self) -> EncodedKey {
        EncodedKey { curve: CURVE_SECP256K1, point: self.0.verifying_key().to_sec1_bytes().into_vec().into() }
    }

    pub(super) fn sign(&self, header: Header) -> SignedHeader {
        let signature: Signature = self.0.sign(&canonical(&header));
        SignedHeader { algorithm: SIGNATURE_SECP256K1, signature: signature.to_vec().into(), header }
    }
}

/// Checks the header's signature and says who made it.
pub(super) fn signer_of(signed: &SignedHeader, key: &EncodedKey) -> Result<NotaryKey, Invalid> {
    verify_signature(signed, key).map_err(|_| Invalid::NotarySignature)?;
    NotaryKey::from_point(&key.point).map_err(|_| Invalid::NotarySignature)
}

/// Checks a notary's signature. k256 refuses a high `s` and p256 accepts one, just as the format asks.
fn verify_signature(signed: &SignedHeader, key: &EncodedKey) -> Result<(), k256::ecdsa::Error> {
    let message = canonical(&signed.header);
    let on_k256 = || k256::ecdsa::VerifyingKey::from_sec1_bytes(&key.point);
    let on_p256 = || p256::ecdsa::VerifyingKey::from_sec1_bytes(&key.point);
    match (signed.algorithm, key.curve, signed.signature.as_slice()) {
        (SIGNATURE_SECP256K1, CURVE_SECP256K1, rs) => on_k256()?.verify(&message, &Signature::from_slice(rs)?),
        (SIGNATURE_P256, CURVE_P256, rs) => on_p256()?.verify(&message, &p256::ecdsa::Signature::from_slice(rs)?),
        (SIGNATURE_ETHEREUM, CURVE_SECP256K1, [rs @ .., 27 | 28]) => {
            on_k256()?.verify_digest(Keccak256::new_with_prefix(&message), &Signature::from_slice(rs)?)
        }
        _ => Err(k256::ecdsa::Error::new()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_example_key_is_known_on_both_curves_and_in_both_forms() {
        let on_k256 = NotarySigner::new(&[1; 32]).unwrap();
        let uncompressed = hex::encode(on_k256.0.verifying_key().to_encoded_point(false));
        assert_eq!(uncompressed.parse(), Ok(on_k256.key()));
        assert!(on_k256.key().is_well_known());

        let on_p256 = p256::ecdsa::SigningKey::from_slice(&[1; 32]).unwrap();
        assert!(NotaryKey::from_point(&on_p256.verifying_key().to_sec1_bytes()).unwrap().is_well_known());
        assert!(!NotarySigner::new(&[7; 32]).unwrap().key().is_well_known());
    }
}
