//! Why a page could not be proven: a code that anyone may read, and a sentence that only the parties may.

use earnest_evidence::Failure;
use serde::{Deserialize, Serialize};

use crate::Reason;

/// A [`Reason`], with the detail that tells a Requester what to change.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cause {
    pub reason: Reason,
    pub detail: Option<Detail>,
}

/// One line that names the status, the hop, the TLS alert, the encoding or the condition. It can quote private terms
/// and a redirect's URL, so it travels sealed. It is a stranger's word, and proves nothing.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, derive_more::Display)]
#[serde(from = "String")]
pub struct Detail(String);

crate::secret::redacted!(Detail);

impl Cause {
    pub fn new(reason: impl Into<Reason>, detail: impl Into<String>) -> Self {
        Self { reason: reason.into(), detail: Some(detail.into().into()) }
    }
}

impl From<Reason> for Cause {
    fn from(reason: Reason) -> Self {
        Self { reason, detail: None }
    }
}

impl From<Failure> for Cause {
    fn from(failure: Failure) -> Self {
        Self::new(failure.code(), failure.to_string())
    }
}

impl std::fmt::Display for Cause {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.detail {
            Some(detail) => write!(f, "{detail} ({})", self.reason),
            None => self.reason.fmt(f),
        }
    }
}

impl std::error::Error for Cause {}

impl Detail {
    /// A longer text is cut, so that a refusal stays a small event.
    pub const MAX_BYTES: usize = 512;

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<String> for Detail {
    /// Replaces whatever could steer a terminal or reorder text, and cuts the line to [`Self::MAX_BYTES`].
    fn from(text: String) -> Self {
        const ELLIPSIS: char = '…';
        let steers = |c: char| {
            c.is_control() || matches!(c, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        };
        let mut line = text.replace(steers, "\u{fffd}");
        if line.len() > Self::MAX_BYTES {
            line.truncate(line.floor_char_boundary(Self::MAX_BYTES - ELLIPSIS.len_utf8()));
            line.push(ELLIPSIS);
        }
        Self(line)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_detail_is_one_short_inert_line_however_it_is_made() {
        let read: Detail = serde_json::from_str(r#""a\u001b[2J\nb\u202e""#).unwrap();
        assert_eq!(read.as_str(), "a\u{fffd}[2J\u{fffd}b\u{fffd}");

        let cut = Detail::from("ü".repeat(1000));
        assert!(cut.as_str().len() <= Detail::MAX_BYTES && cut.as_str().ends_with("ü…"));
        assert_eq!(Detail::from(cut.to_string()), cut);
    }
}
