use std::sync::LazyLock;
use std::time::Duration;

use earnest_net::{NetError, printable};
use regex::Regex;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum MintError {
    #[error("the mint {0}")]
    Unreachable(#[from] NetError),
    #[error("the mint answered with HTTP status {0}")]
    Status(u16),
    /// Nothing goes to the path that it refused for this long.
    #[error("the mint limits its requests, and is left alone for another {} s", .0.as_secs_f64().ceil())]
    RateLimited(Duration),
    #[error("the mint wants a login (NUT-21 or NUT-22), which this wallet does not support")]
    NeedsLogin,
    #[error("the mint refused: {detail} (code {code})")]
    Refused { code: u32, detail: String },
    #[error("the mint's answer is wrong: {0}")]
    BadReply(&'static str),
    #[error("the mint does not support NUT-{0:02}, which this needs")]
    Unsupported(u8),
    #[error("the mint has no active keyset in this unit that lasts long enough")]
    NoKeyset,
    #[error("the mint's keyset would make this wallet reuse the secrets of another keyset")]
    CollidingKeyset,
    #[error("the mint is still working on it")]
    Pending,
}

/// What an error says of the request that caused it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ErrorClass {
    /// The mint did not look at it.
    NotTaken,
    /// The mint may have carried it out.
    Unknown,
    /// The mint said no, for a reason that can pass. A busy mint answers so.
    Vague,
    /// The mint said no, and would again.
    Final,
    /// The mint did not sign one of its inputs.
    Forged,
    /// The mint has seen one of its outputs before.
    OutputsUsed,
}

impl MintError {
    /// The error for a refused request. Mints repeat what they refuse, so long runs of hex are cut out of their words.
    pub(crate) fn refused(code: u32, detail: &str) -> Self {
        // Nutshell numbered these from 80001 before the NUTs did.
        if matches!(code, 30001 | 30002 | 31001..=31004 | 80001 | 80002 | 81001..=81004) {
            return Self::NeedsLogin;
        }
        static SECRET: LazyLock<Regex> =
            LazyLock::new(|| Regex::new("[[:xdigit:]-]{32,}").expect("the pattern is valid"));
        Self::Refused { code, detail: printable(&SECRET.replace_all(detail, "…"), 160) }
    }

    pub(crate) fn class(&self) -> ErrorClass {
        match self {
            Self::Unreachable(error) if error.never_sent() => ErrorClass::NotTaken,
            Self::RateLimited(_) | Self::NeedsLogin => ErrorClass::NotTaken,
            Self::Status(413 | 422) => ErrorClass::Final,
            Self::Status(300..500) => ErrorClass::Vague,
            // 10002 and 10003 are the numbers that 11003 and 10001 used to have.
            Self::Refused { code: 10002 | 11003 | 11004 | 11008, .. } => ErrorClass::OutputsUsed,
            Self::Refused { code: 10001 | 10003, .. } => ErrorClass::Forged,
            Self::Refused { code: 11002 | 20005, .. } => ErrorClass::Vague,
            Self::Refused { code: 10000..30000, .. } => ErrorClass::Final,
            Self::Refused { .. } => ErrorClass::Vague,
            _ => ErrorClass::Unknown,
        }
    }

    /// Whether the request had too many inputs or outputs. A mint need not publish its cap.
    pub(crate) fn is_too_many(&self) -> bool {
        matches!(self, Self::Refused { code: 11014 | 11015, .. } | Self::Status(413 | 422))
    }

    pub fn is_passing(&self) -> bool {
        match self {
            Self::Unreachable(error) => !matches!(error.fault, earnest_net::Fault::Forbidden(_)),
            Self::Unsupported(_) | Self::NoKeyset | Self::CollidingKeyset | Self::NeedsLogin => false,
            _ => matches!(self.class(), ErrorClass::NotTaken | ErrorClass::Unknown | ErrorClass::Vague),
        }
    }
}
