//! The two kinds of file that prove a page.

use serde::{Deserialize, Serialize};

use crate::{fetch, tlsn};

/// The format of a page's proof.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    schemars::JsonSchema,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Format {
    /// Earnest's fetch proof, which holds TLS 1.2 or 1.3 and a chain of redirects.
    #[default]
    Cose,
    /// TLSNotary's presentation, which holds one answer over TLS 1.2 with P-256.
    Tlsnotary,
}

impl Format {
    /// The format that a file starts like, if any.
    pub fn of(file: &[u8]) -> Option<Self> {
        if fetch::is_proof(file) {
            return Some(Self::Cose);
        }
        tlsn::is_binary(file).then_some(Self::Tlsnotary)
    }

    /// The ending of a file's name, without the dot.
    pub fn extension(self) -> &'static str {
        match self {
            Self::Cose => "cose",
            Self::Tlsnotary => "tlsn",
        }
    }
}
