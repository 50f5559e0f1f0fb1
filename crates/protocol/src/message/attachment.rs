//! Evidence too large for an event: AES-256-GCM ciphertext on Blossom servers, with its key inside the sealed result.

use aes_gcm::{Aes256Gcm, KeyInit, aead::Aead};
use rand::{CryptoRng, Rng};
use serde::{Deserialize, Serialize};
use url::Url;

use crate::Hash32;

pub const MAX_BLOB: usize = 32 << 20;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attachment {
    pub id: String,
    pub mime_type: String,
    /// The size of the ciphertext, which is also what is hashed.
    pub size: usize,
    pub blossom_hash: Hash32,
    pub blossom_servers: Vec<Url>,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct BlobKey {
    #[serde(with = "hex")]
    encrypt_key: [u8; 32],
    #[serde(with = "hex")]
    encrypt_iv: [u8; 12],
}

impl BlobKey {
    /// What encryption adds to a file.
    pub const TAG_BYTES: usize = 16;

    /// Encrypts under a new key. The key is made here, so that none can encrypt twice.
    pub fn encrypt(plaintext: &[u8], rng: &mut (impl Rng + CryptoRng)) -> (Self, Vec<u8>) {
        let key = Self { encrypt_key: rng.r#gen(), encrypt_iv: rng.r#gen() };
        let blob = key.cipher().encrypt(&key.encrypt_iv.into(), plaintext).expect("AES-GCM takes up to 64 GiB");
        (key, blob)
    }

    pub fn decrypt(&self, blob: &[u8]) -> Option<Vec<u8>> {
        self.cipher().decrypt(&self.encrypt_iv.into(), blob).ok()
    }

    fn cipher(&self) -> Aes256Gcm {
        Aes256Gcm::new(&self.encrypt_key.into())
    }
}

crate::secret::redacted!(BlobKey);
