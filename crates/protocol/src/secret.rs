//! Values that must not reach a log. None has a `Display`, and each `Debug` prints only the type's name.

use nostr::SECP256K1;
use nostr::hashes::{Hash, HashEngine, Hmac, HmacEngine, sha256};
use nostr::secp256k1::{Message, schnorr::Signature};
use rand::{Rng, rngs::StdRng};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

macro_rules! redacted {
    ($($name:ident),*) => {$(
        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(stringify!($name))
            }
        }
    )*};
}
pub(crate) use redacted;
redacted!(Preimage, JobKey, KeySecret, TokenText);

/// 32 bytes that are not secret, such as a SHA-256 value.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hash32(#[serde(with = "hex")] pub [u8; 32]);

impl Hash32 {
    pub fn of(bytes: &[u8]) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    /// Whether `signature` is `key`'s BIP-340 signature on this digest.
    pub fn is_signed(self, key: cashu::PublicKey, signature: &Signature) -> bool {
        SECP256K1.verify_schnorr(signature, &Message::from_digest(self.0), &key.x_only_public_key()).is_ok()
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

/// Seals one bounty's selection and result.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobKey(#[serde(with = "hex")] pub(crate) [u8; 32]);

impl JobKey {
    pub fn random(rng: &mut StdRng) -> Self {
        Self(rng.r#gen())
    }
}

/// A secp256k1 secret made for one bounty: a lock key or a Requester's Nostr key, never both.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, derive_more::From)]
pub struct KeySecret(cashu::SecretKey);

impl KeySecret {
    pub fn random(rng: &mut StdRng) -> Self {
        Self(nostr::secp256k1::SecretKey::new(rng).into())
    }

    /// A further key that only the holder of this one can make. Each `purpose` gives another.
    pub fn derive(&self, purpose: &str) -> Self {
        let mut engine = HmacEngine::<sha256::Hash>::new(self.0.as_secret_bytes());
        engine.input(purpose.as_bytes());
        let key = cashu::SecretKey::from_slice(Hmac::from_engine(engine).as_byte_array());
        Self(key.expect("a hash is no key with a chance of 2^-127"))
    }

    pub fn lock_key(&self) -> cashu::PublicKey {
        self.0.public_key()
    }

    pub fn expose(&self) -> &cashu::SecretKey {
        &self.0
    }

    pub(crate) fn sign(&self, digest: Hash32, rng: &mut StdRng) -> Signature {
        SECP256K1.sign_schnorr_with_rng(&Message::from_digest(digest.0), &self.0.keypair(SECP256K1), rng)
    }

    /// A signature on each proof of a token, in its order.
    pub(crate) fn sign_proofs(&self, token: &TokenText, rng: &mut StdRng) -> Vec<Signature> {
        token.digests().into_iter().map(|digest| self.sign(digest, rng)).collect()
    }

    pub fn nostr_keys(&self) -> nostr::Keys {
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

    /// Whether these are `key`'s signatures on each proof, in the token's order.
    pub(crate) fn is_signed(&self, key: cashu::PublicKey, signatures: &[Signature]) -> bool {
        let digests = self.digests();
        digests.len() == signatures.len()
            && std::iter::zip(digests, signatures).all(|(digest, signature)| digest.is_signed(key, signature))
    }

    /// The amount of each proof, in the token's order.
    pub fn amounts(&self) -> Vec<u64> {
        let groups = self.0.parse().map_or(Vec::new(), |token: cashu::TokenV4| token.token);
        groups.iter().flat_map(|group| &group.proofs).map(|proof| proof.amount.to_u64()).collect()
    }

    /// A token of just the proofs at these places. `None` if it would have none.
    pub(crate) fn only(&self, places: &[usize]) -> Option<Self> {
        let mut token: cashu::TokenV4 = self.0.parse().ok()?;
        let mut is_kept = (0..).map(|place| places.contains(&place));
        token.token.iter_mut().for_each(|group| group.proofs.retain(|_| is_kept.next() == Some(true)));
        token.token.retain(|group| !group.proofs.is_empty());
        (!token.token.is_empty()).then(|| Self(token.to_string()))
    }

    /// What NUT-11 signs for each proof, in the token's order. Empty if it is no V4 token.
    pub fn digests(&self) -> Vec<Hash32> {
        let groups = self.0.parse().map_or(Vec::new(), |token: cashu::TokenV4| token.token);
        groups.iter().flat_map(|group| &group.proofs).map(|proof| Hash32::of(proof.secret.as_bytes())).collect()
    }
}
