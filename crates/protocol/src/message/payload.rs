//! The JSON content of events, in the clear or under NIP-44.

use std::{collections::HashSet, fmt};

use base64::{Engine, engine::general_purpose::STANDARD};
use nostr::hashes::{Hash, HashEngine, Hmac, HmacEngine, sha256};
use nostr::nips::nip44::v2::{self, ConversationKey};
use nostr::{Keys, PublicKey};
use rand::rngs::StdRng;
use serde::de::{self, DeserializeOwned, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use crate::{Ignored, JobKey, Result};

pub const MAX_PLAINTEXT: usize = 32_768;
/// The version of every payload but a request's, which has that of the protocol.
const VERSION: u64 = 1;

pub fn encode(body: &impl Serialize) -> String {
    encode_as(VERSION, body)
}

pub fn encode_as(version: u64, body: &impl Serialize) -> String {
    #[derive(Serialize)]
    struct Versioned<'a, T> {
        version: u64,
        #[serde(flatten)]
        body: &'a T,
    }
    serde_json::to_string(&Versioned { version, body }).expect("payloads are maps with text keys")
}

pub fn decode<T: DeserializeOwned>(json: &str) -> Result<T> {
    decode_as(VERSION, json)
}

/// Reads a payload of this version. Errors give a position and never quote the text, which can hold a secret.
pub fn decode_as<T: DeserializeOwned>(expected: u64, json: &str) -> Result<T> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u64,
    }
    let at = |problem: &'static str| {
        move |error: serde_json::Error| Ignored::Content(format!("{problem} at column {}", error.column()))
    };
    serde_json::from_str::<UniqueKeys>(json).map_err(at("is not JSON, or repeats a key,"))?;
    ensure!(serde_json::from_str(json).is_ok_and(|Versioned { version }| version == expected), Ignored::Foreign);
    serde_json::from_str(json).map_err(at("lacks a field, or has one of the wrong form,"))
}

/// A NIP-44 v2 conversation.
pub struct Cipher(ConversationKey);

impl Cipher {
    pub fn sealing(key: &JobKey) -> Self {
        Self(ConversationKey::new(key.0))
    }

    /// # Panics
    /// If `other` is not a point. Callers pass only a key that has signed an event, or that they have checked.
    pub fn between(own: &Keys, other: PublicKey) -> Self {
        Self(ConversationKey::derive(own.secret_key(), &other).expect("a key that has signed is a point"))
    }

    /// A key for another use: the HMAC-SHA-256 of `purpose` under the conversation key.
    pub fn derive_key(&self, purpose: &[u8]) -> [u8; 32] {
        let mut engine = HmacEngine::<sha256::Hash>::new(self.0.as_bytes());
        engine.input(purpose);
        Hmac::from_engine(engine).to_byte_array()
    }

    pub fn encrypt(&self, plaintext: &str, rng: &mut StdRng) -> Result<String> {
        ensure!(plaintext.len() <= MAX_PLAINTEXT, Ignored::TooLarge);
        let sealed =
            v2::encrypt_to_bytes_with_rng(rng, &self.0, plaintext.as_bytes()).map_err(|_| Ignored::TooLarge)?;
        Ok(STANDARD.encode(sealed))
    }

    /// Decrypts a payload and decodes it.
    pub fn open<T: DeserializeOwned>(&self, content: &str) -> Result<T> {
        decode(&self.decrypt(content)?)
    }

    pub fn decrypt(&self, content: &str) -> Result<String> {
        let sealed = STANDARD.decode(content).map_err(|_| Ignored::Undecryptable)?;
        ensure!(sealed.first() == Some(&2), Ignored::Undecryptable);
        let plaintext = v2::decrypt_to_bytes(&self.0, &sealed).map_err(|_| Ignored::Undecryptable)?;
        ensure!(plaintext.len() <= MAX_PLAINTEXT, Ignored::TooLarge);
        String::from_utf8(plaintext).map_err(|_| Ignored::Undecryptable)
    }
}

/// Any JSON in which no object repeats a key. With a repeated key, two parsers could read two sets of terms.
struct UniqueKeys;

impl<'de> Deserialize<'de> for UniqueKeys {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self)
    }
}

macro_rules! accept_scalars {
    ($($method:ident($($value:ty)?)),*) => {$(
        fn $method<E>(self $(, _: $value)?) -> Result<Self, E> {
            Ok(self)
        }
    )*};
}

impl<'de> Visitor<'de> for UniqueKeys {
    type Value = Self;

    accept_scalars!(visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        while items.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Self, A::Error> {
        let mut seen = HashSet::new();
        while let Some((key, Self)) = members.next_entry::<String, Self>()? {
            if !seen.insert(key) {
                return Err(de::Error::custom("repeated key"));
            }
        }
        Ok(self)
    }
}
