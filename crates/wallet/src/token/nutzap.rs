//! Finds NIP-61 nutzaps in text: Nostr events whose tags hold proofs and name their mint.
//!
//! An event's signature is not checked. It tells who paid, and the proofs are money whoever passed them on.

use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

use super::written::JsonProof;
use super::{Token, TokenError, UNREADABLE, pattern};

/// No relay passes on a larger event.
const MAX_EVENT: usize = 1 << 20;

static KIND: LazyLock<Regex> = LazyLock::new(|| pattern(r#""kind"\s*:\s*"?9321(?-u:\b)"#));
/// A JSON object with no other inside it, which an event is wherever it stands: in a list, a relay's message or prose.
static FLAT_OBJECT: LazyLock<Regex> = LazyLock::new(|| pattern(r#"\{(?:[^{}"\\]|"(?:[^"\\]|\\.)*")*\}"#));

#[derive(Deserialize)]
struct Nutzap {
    tags: Vec<Vec<String>>,
    content: Option<String>,
}

/// A token for each nutzap in `text`, up to `most` of them.
pub fn find(text: &str, most: usize) -> Vec<Result<Token, TokenError>> {
    let begun = KIND.find_iter(text).take(most).count();
    if begun == 0 {
        return Vec::new();
    }
    let events = FLAT_OBJECT.find_iter(text).map(|found| found.as_str()).filter(|object| KIND.is_match(object));
    let mut found: Vec<_> = events.take(most).map(read).collect();
    if found.len() < begun {
        found.push(Err(TokenError::Damaged("it is a nutzap whose JSON is not whole")));
    }
    found
}

fn read(json: &str) -> Result<Token, TokenError> {
    if json.len() > MAX_EVENT {
        return Err(TokenError::Damaged("it is a nutzap of over 1 MiB"));
    }
    let nutzap: Nutzap = serde_json::from_str(json).map_err(|_| UNREADABLE)?;
    let mint = nutzap.values_of("u").next().ok_or(TokenError::Damaged("it is a nutzap that names no mint"))?;
    let proof = |json| serde_json::from_str::<JsonProof>(json).map_err(|_| UNREADABLE)?.read();
    let token = Token {
        mint: mint.parse().map_err(|_| TokenError::Damaged("its mint is not a URL"))?,
        unit: nutzap.values_of("unit").next().and_then(|unit| unit.parse().ok()),
        memo: nutzap.content.clone().filter(|comment| !comment.is_empty()),
        proofs: nutzap.proofs().map(proof).collect::<Result<_, _>>()?,
    };
    token.checked()
}

impl Nutzap {
    fn values_of(&self, name: &'static str) -> impl Iterator<Item = &str> {
        self.pairs().filter(move |(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    /// The JSON of each proof. One under a misspelt tag counts too, so that no money is passed over in silence.
    fn proofs(&self) -> impl Iterator<Item = &str> {
        let is_proof = |(key, value): &(&str, &str)| *key == "proof" || value.contains(r#""secret""#);
        self.pairs().filter(is_proof).map(|(_, value)| value)
    }

    fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.tags.iter().filter_map(|tag| Some((tag.first()?.trim(), tag.get(1)?.trim())))
    }
}
