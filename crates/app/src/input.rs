//! Reading what people type, paste and save.

use std::io::Read;
use std::path::Path;

use itertools::Itertools;
use nostr::PublicKey;
use url::Url;

use crate::{Error, ErrorCode, Result};

/// Reads a file, or stdin for `-`. It stops one byte past `limit`, so that the caller can refuse in its own words.
pub fn read_bytes(path: &Path, limit: usize) -> Result<Vec<u8>> {
    let source: Box<dyn Read> = match path.to_str() {
        Some("-") => Box::new(std::io::stdin()),
        _ => Box::new(std::fs::File::open(path).map_err(Error::file(path))?),
    };
    let mut bytes = Vec::new();
    source.take(limit as u64 + 1).read_to_end(&mut bytes).map_err(Error::file(path))?;
    Ok(bytes)
}

/// Reads a text file of up to `limit` bytes, or stdin for `-`.
pub fn read_text(path: &Path, limit: usize) -> Result<String> {
    Ok(to_text(&read_whole(path, limit)?))
}

/// Reads a file with tokens in it, or stdin for `-`. Binary tokens, as from NFC, come as their text.
pub fn read_tokens(path: &Path) -> Result<String> {
    Ok(to_text(&earnest_wallet::spell_out_binary_tokens(&read_whole(path, crate::MAX_TEXT)?)))
}

fn read_whole(path: &Path, limit: usize) -> Result<Vec<u8>> {
    let bytes = read_bytes(path, limit)?;
    if bytes.len() > limit {
        return Err(Error::new(ErrorCode::TooLarge, format!("{} is larger than {} KiB", path.display(), limit >> 10)));
    }
    Ok(bytes)
}

/// Decodes UTF-8, or whatever a byte order mark says.
pub(crate) fn to_text(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.into_owned()
}

/// Parses a URL whose scheme may be left out.
pub fn url(text: &str, usual_scheme: &str) -> Result<Url> {
    earnest_net::pasted_url(text, usual_scheme).map_err(|error| Error::usage(format!("it is not a URL: {error}")))
}

/// Parses a key in hex or as an npub. The error does not repeat the text, which may be a secret key.
pub fn key(text: &str) -> Result<PublicKey> {
    let key = PublicKey::parse(text.trim()).ok().filter(|key| key.xonly().is_ok());
    key.ok_or_else(|| Error::usage("a public key is an npub or 64 hex digits, and this is not one, or is mistyped"))
}

/// Parses keys, and drops those that are repeated.
pub fn keys(texts: &[String]) -> Result<Vec<PublicKey>> {
    let keys: Vec<_> = texts.iter().map(|text| key(text)).try_collect()?;
    Ok(keys.into_iter().unique().collect())
}

/// Parses 64 hex digits.
pub fn bytes32(text: &str) -> Result<[u8; 32]> {
    hex::FromHex::from_hex(text.trim()).map_err(|_| Error::usage("it is not 64 hex digits"))
}

/// Parses a duration such as `90s`, `1h 30m` or bare seconds. Parts of a second round up.
pub fn seconds(text: &str) -> Result<u64> {
    if let Ok(seconds) = text.trim().parse() {
        return Ok(seconds);
    }
    let time = humantime::parse_duration(text.trim()).map_err(|_| Error::usage("a duration reads like 90s or 15m"))?;
    Ok(time.as_secs().saturating_add(u64::from(time.subsec_nanos() > 0)))
}
