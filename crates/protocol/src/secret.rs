//! Values that must not reach a log. None has a `Display`, and each `Debug` prints only the type's name.

use std::fmt;

use rand::{Rng, rngs::StdRng};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

macro_rules! redacted {
    ($($name:ident),*) => {$(
        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(stringify!($name))
            }
        }
    )*};
}
redacted!(Preimage, JobKey, KeySecret, TokenText);

/// A SHA-256 value. It is not secret.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hash32(#[serde(with = "hex")] pub [u8; 32]);

impl Hash32 {
    pub fn of(bytes: &[u8]) -> Self {
        Self(Sha256::digest(bytes).into())
    }
}

/// An Oracle's release of an `htlc` escrow.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Preimage(#[serde(with = "hex")] [u8; 32]);

impl Preimage {
    pub fn random(rng: &mut StdRng) -> Self {
        Self(rng.r#gen())
    }

    pub fn hash(&self) -> Hash32 {
        Hash32::of(&self.0)
    }

    pub fn expose(&self) -> [u8; 32] {
        self.0
    }
}

/// Seals one query's selection and result.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobKey(#[serde(with = "hex")] pub(crate) [u8; 32]);

impl JobKey {
    pub fn random(rng: &mut StdRng) -> Self {
        Self(rng.r#gen())
    }
}

/// A secp256k1 secret made for one query: a lock key or a Requester's Nostr key, never both.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeySecret(cashu::SecretKey);

impl KeySecret {
    pub fn random(rng: &mut StdRng) -> Self {
        Self(nostr::secp256k1::SecretKey::new(rng).into())
    }

    pub fn lock_key(&self) -> cashu::PublicKey {
        self.0.public_key()
    }

    pub fn expose(&self) -> &cashu::SecretKey {
        &self.0
    }

    pub(crate) fn nostr_keys(&self) -> nostr::Keys {
        nostr::Keys::new((*self.0).into())
    }
}

/// A Cashu token in its text form, not yet checked.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TokenText(String);

impl TokenText {
    pub fn new(text: String) -> Self {
        Self(text)
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}
