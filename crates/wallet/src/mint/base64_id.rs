//! The base64 keyset ids of mints from before 2024, whose tokens are still about.
//!
//! The `cashu` crate has no form for them. Inside the wallet each has a stand-in: a version 2 id that holds the old
//! id's 9 bytes and then a fixed mark. It is turned back wherever it leaves, in a request or in a token.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bitcoin::hashes::{Hash, sha256};
use cashu::{Id, Keys};
use serde_json::Value;

const ID_BYTES: usize = 9;
/// With the version byte and the old id, this fills the 33 bytes of a version 2 id.
const MARK: &[u8; 23] = b"stands in for base64 id";

/// The stand-in for a base64 id. `None` for any other text.
pub fn stand_in(id: &str) -> Option<Id> {
    let bytes: [u8; ID_BYTES] = STANDARD.decode(id).ok()?.try_into().ok()?;
    Id::from_bytes(&[&[1], &bytes[..], MARK].concat()).ok()
}

/// The base64 id that the id with these bytes stands in for. `None` if it is no stand-in.
pub fn original(id: &[u8]) -> Option<String> {
    let bytes = id.strip_suffix(MARK)?.strip_prefix(&[1])?;
    Some(STANDARD.encode(bytes))
}

/// Puts the stand-in into the `id` of a JSON object that came from outside.
pub fn swap_in(object: &mut Value) {
    if let Some(id) = object["id"].as_str().and_then(stand_in) {
        object["id"] = id.to_string().into();
    }
}

/// Puts the base64 id back into the `id` of each JSON object in a list that is about to leave.
pub fn swap_out(list: &mut Value) {
    for object in list.as_array_mut().into_iter().flatten() {
        let bytes = object["id"].as_str().and_then(|id| hex::decode(id).ok());
        if let Some(id) = bytes.as_deref().and_then(original) {
            object["id"] = id.into();
        }
    }
}

/// The base64 id of a keyset: the start of the hash of its keys, in hex and by rising amount.
pub fn of_keys(keys: &Keys) -> String {
    let joined: String = keys.iter().map(|(_, key)| key.to_hex()).collect();
    STANDARD.encode(&sha256::Hash::hash(joined.as_bytes())[..ID_BYTES])
}
