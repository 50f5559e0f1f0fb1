//! The key that a member makes for one key generation, under which its shares travel.
//!
//! Relays keep the messages for ever. Under the members' standing keys, whoever later learnt a member's recovery words
//! could read its share from them. A ceremony key is random, and is erased once the shares have arrived.

use frost_secp256k1_tr::keys::SigningShare;
use nostr::PublicKey;
use rand::rngs::StdRng;
use serde::{Deserialize, Serialize};

use crate::KeySecret;
use crate::message::Cipher;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct CeremonyKey(KeySecret);

/// A share in hex, under NIP-44 between its sender's and its recipient's ceremony keys.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct EncryptedShare(String);

impl CeremonyKey {
    pub fn random(rng: &mut StdRng) -> Self {
        Self(KeySecret::random(rng))
    }

    pub fn public_key(&self) -> PublicKey {
        self.0.nostr_keys().public_key()
    }

    /// `None` if `recipient` is not a point.
    pub fn encrypt(&self, share: &SigningShare, recipient: PublicKey, rng: &mut StdRng) -> Option<EncryptedShare> {
        let ciphertext = self.cipher(recipient)?.encrypt(&hex::encode(share.serialize()), rng);
        ciphertext.ok().map(EncryptedShare)
    }

    /// `None` unless it is a share that `sender` encrypted to this key.
    pub fn decrypt(&self, share: &EncryptedShare, sender: PublicKey) -> Option<SigningShare> {
        let plaintext = self.cipher(sender)?.decrypt(&share.0).ok()?;
        SigningShare::deserialize(&hex::decode(plaintext).ok()?).ok()
    }

    fn cipher(&self, other: PublicKey) -> Option<Cipher> {
        // A ceremony key has signed nothing, so nothing else has shown it to be a point.
        other.xonly().ok()?;
        Some(Cipher::between(&self.0.nostr_keys(), other))
    }
}
