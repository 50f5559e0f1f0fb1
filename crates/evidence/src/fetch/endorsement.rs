//! Ties a notary key to an Oracle's Nostr key, so that a third party has to know only the Oracle.

use std::str::FromStr;

use secp256k1::{Keypair, Message, SECP256K1, SecretKey, XOnlyPublicKey, schnorr};
use serde_with::{DeserializeFromStr, SerializeDisplay};
use sha2::{Digest, Sha256};

use crate::tlsn::{Invalid, NotaryKey};

/// What is hashed for a Nostr event starts with `[`, so no event's signature is an endorsement, nor the reverse.
const CONTEXT: &[u8] = b"earnest notary key v1";

/// An Oracle's Nostr public key, written in hex.
#[derive(
    Clone,
    Copy,
    PartialEq,
    Eq,
    SerializeDisplay,
    DeserializeFromStr,
    derive_more::Debug,
    derive_more::Display,
    derive_more::From,
)]
#[debug("{self}")]
#[display("{}", hex::encode(_0))]
pub struct OracleKey([u8; 32]);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("an Oracle's key is 64 hex digits")]
pub struct BadOracleKey;

impl OracleKey {
    pub fn to_bytes(self) -> [u8; 32] {
        self.0
    }
}

impl FromStr for OracleKey {
    type Err = BadOracleKey;

    fn from_str(text: &str) -> Result<Self, BadOracleKey> {
        hex::FromHex::from_hex(text).map(Self).map_err(|_| BadOracleKey)
    }
}

/// An Oracle's BIP-340 signature on its notary key.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Endorsement {
    pub(super) oracle: OracleKey,
    pub(super) signature: [u8; 64],
}

impl Endorsement {
    /// `oracle` is the secret of the Oracle's Nostr key, to which `nostr::SecretKey` dereferences.
    pub fn new(oracle: &SecretKey, notary_key: NotaryKey) -> Self {
        let keypair = Keypair::from_secret_key(SECP256K1, oracle);
        let (public_key, _) = keypair.x_only_public_key();
        let signature = SECP256K1.sign_schnorr_no_aux_rand(&digest_of(notary_key), &keypair);
        Self { oracle: OracleKey(public_key.serialize()), signature: signature.serialize() }
    }

    pub fn oracle(&self) -> OracleKey {
        self.oracle
    }

    pub(super) fn check(&self, notary_key: NotaryKey) -> Result<(), Invalid> {
        let verify = || {
            let signature = schnorr::Signature::from_slice(&self.signature)?;
            SECP256K1.verify_schnorr(&signature, &digest_of(notary_key), &XOnlyPublicKey::from_slice(&self.oracle.0)?)
        };
        verify().map_err(|_| Invalid::OracleSignature)
    }
}

fn digest_of(notary_key: NotaryKey) -> Message {
    Message::from_digest(Sha256::new_with_prefix(CONTEXT).chain_update(notary_key.to_bytes()).finalize().into())
}
