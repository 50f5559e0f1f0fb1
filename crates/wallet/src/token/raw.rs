//! Binary tokens, as NFC carries them: `crawB` and then the CBOR of a V4 token.

use std::borrow::Cow;
use std::sync::LazyLock;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use regex::Regex;
use serde::de::IgnoredAny;

use super::{BASE64, Token, TokenError, codec, pattern};

const PREFIX_LEN: usize = "crawB".len();

/// The prefix and the start of a CBOR map, which is a byte that cannot follow a letter in UTF-8.
static START: LazyLock<regex::bytes::Regex> =
    LazyLock::new(|| regex::bytes::Regex::new(r"(?-u)crawB[\xa0-\xbf]").expect("the pattern is valid"));
/// The same in hex, whose bytes NFC tools set apart with spaces or colons.
static HEX_START: LazyLock<Regex> = LazyLock::new(|| pattern(r"63[\s:]?72[\s:]?61[\s:]?77[\s:]?42[\s:]?[abAB]"));
static BASE64_START: LazyLock<Regex> = LazyLock::new(|| pattern("Y3Jhd0K[g-n5_/]"));

/// Replaces each binary token in a file's bytes with its text, so that the whole can be decoded as text.
pub fn spell_out_binary_tokens(bytes: &[u8]) -> Cow<'_, [u8]> {
    let mut starts = START.find_iter(bytes).map(|found| found.start()).peekable();
    let Some(&first) = starts.peek() else { return Cow::Borrowed(bytes) };
    // What comes before may look like a byte order mark, which the line break keeps from being taken for one.
    let mut spelled = [b"\n", &bytes[..first]].concat();
    while let Some(start) = starts.next() {
        let body = &bytes[start + PREFIX_LEN..starts.peek().copied().unwrap_or(bytes.len())];
        let mut rest = body;
        let is_whole = ciborium::de::from_reader_with_recursion_limit::<IgnoredAny, _>(&mut rest, 16).is_ok();
        let (cbor, after) = body.split_at(if is_whole { body.len() - rest.len() } else { body.len() });
        spelled.extend(format!("cashuB{}.", URL_SAFE_NO_PAD.encode(cbor)).bytes());
        spelled.extend(after);
    }
    Cow::Owned(spelled)
}

/// Up to `most` binary tokens that `text` holds in hex, and as many in base64.
pub fn find(text: &str, most: usize) -> Vec<Result<Token, TokenError>> {
    let in_hex = pieces(text, &HEX_START, most).map(from_hex);
    let in_base64 = pieces(text, &BASE64_START, most).map(from_base64);
    let decode = |bytes: Vec<u8>| codec::decode_v4(bytes.get(PREFIX_LEN..).unwrap_or_default());
    in_hex.chain(in_base64).map(decode).flat_map(codec::Decoded::tokens_or_error).collect()
}

/// The text from each match of `start` up to the next.
fn pieces<'t>(text: &'t str, start: &'t Regex, most: usize) -> impl Iterator<Item = &'t str> {
    let mut starts = start.find_iter(text).map(|found| found.start()).take(most).peekable();
    std::iter::from_fn(move || Some(&text[starts.next()?..starts.peek().copied().unwrap_or(text.len())]))
}

fn from_hex(piece: &str) -> Vec<u8> {
    let unspaced = piece.chars().filter(|c| !c.is_whitespace() && *c != ':');
    let digits: String = unspaced.take_while(char::is_ascii_hexdigit).collect();
    hex::decode(&digits[..digits.len() / 2 * 2]).unwrap_or_default()
}

fn from_base64(piece: &str) -> Vec<u8> {
    let url_safe = |byte| match byte {
        b'+' => Some(b'-'),
        b'/' => Some(b'_'),
        _ => (byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_')).then_some(byte),
    };
    let digits: Vec<u8> = piece.bytes().filter(|byte| !byte.is_ascii_whitespace()).map_while(url_safe).collect();
    BASE64.decode(&digits[..digits.len() - usize::from(digits.len() % 4 == 1)]).unwrap_or_default()
}
