//! What a Requester and its one Oracle keep from the Worker, for a page behind a login: the headers and the answer.

use aes_gcm::{Aes256Gcm, KeyInit, aead::AeadInPlace};
use earnest_evidence::Credentials;
use nostr::{Keys, PublicKey};
use rand::{CryptoRng, Rng, rngs::StdRng};
use serde::{Deserialize, Serialize};

use super::payload::{self, Cipher};
use crate::Result;

const IV_BYTES: usize = 12;

/// The secret headers that the Oracle's witness notary sends.
#[derive(Serialize, Deserialize)]
pub(crate) struct Login {
    pub headers: Credentials,
}

impl Login {
    pub fn encrypt(&self, requester: &Keys, oracle: PublicKey, rng: &mut StdRng) -> Result<String> {
        Cipher::between(requester, oracle).encrypt(&payload::encode(self), rng)
    }
}

/// The key under which the Worker gets, and hands in, the proof of a page behind a login.
///
/// The Requester and the Oracle each derive it, so it is neither sent nor stored.
#[derive(Clone)]
pub struct AnswerKey([u8; 32]);

crate::secret::redacted!(AnswerKey);

impl AnswerKey {
    pub(super) fn between(own: &Keys, other: PublicKey, challenge: &[u8; 32]) -> Self {
        Self(Cipher::between(own, other).derive_key(&[b"earnest-v1 answer key", &challenge[..]].concat()))
    }

    /// AES-256-GCM in place: the ciphertext, its tag, and then the IV, which is new for each session.
    pub fn encrypt(&self, mut proof: Vec<u8>, rng: &mut (impl Rng + CryptoRng)) -> Vec<u8> {
        let iv: [u8; IV_BYTES] = rng.r#gen();
        self.cipher().encrypt_in_place(&iv.into(), &[], &mut proof).expect("AES-GCM takes up to 64 GiB");
        proof.extend(iv);
        proof
    }

    pub fn decrypt(&self, mut encrypted: Vec<u8>) -> Option<Vec<u8>> {
        let iv = *encrypted.last_chunk::<IV_BYTES>()?;
        encrypted.truncate(encrypted.len() - IV_BYTES);
        self.cipher().decrypt_in_place(&iv.into(), &[], &mut encrypted).ok()?;
        Some(encrypted)
    }

    fn cipher(&self) -> Aes256Gcm {
        Aes256Gcm::new(&self.0.into())
    }
}
