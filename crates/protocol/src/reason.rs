//! The codes that say why a bounty was refused, rejected or left unpaid.

use std::fmt;

use earnest_evidence::FailureCode;
use serde::{Deserialize, Serialize};
use strum::{EnumIter, IntoEnumIterator};

use crate::escrow::EscrowFaultCode;
use crate::message::RefusalCode;

/// Why a bounty did not go on. On the wire, in stored state and in text it is one code in snake case, which quotes no
/// evidence and no private terms.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize, derive_more::From, schemars::JsonSchema, EnumIter)]
#[serde(rename_all = "snake_case", from = "String")]
#[schemars(with = "String")]
#[non_exhaustive]
pub enum Reason {
    // An Oracle refuses a request.
    KindOfRequest,
    NoTrustList,
    NoJudge,
    NoAiCheck,
    NoPlaces,
    NoRoom,
    UntrustedMint,
    BidOutOfRange,
    OpenTooLong,
    WellKnownNotary,
    NoGroup,
    // A Worker gives up.
    UntrustedOracle,
    PostNotAllowed,
    Busy,
    GaveUp,
    BadContext,
    SiteNotPublic,
    DomainNotAllowed,
    PortNotAllowed,
    SiteUnreachable,
    NotaryUnreachable,
    ProverFailed,
    CredentialRevealed,
    // A witness notary's session fails.
    SiteBrokeOff,
    BadHostName,
    BadCertificate,
    TlsUnsupported,
    TlsFailed,
    // An Oracle drops a Worker.
    NotStarted,
    Stalled,
    WorkerBrokeOff,
    // An Oracle rejects a result.
    EvidenceTooLarge,
    BlobMismatch,
    BlobUndecryptable,
    NotAsDescribed,
    // A Worker that has submitted is not paid.
    NoPageProven,
    NoRelease,
    EscrowRefunded,
    PastLocktime,
    /// A refusal that gave no finer reason.
    #[from]
    #[serde(untagged)]
    #[strum(disabled)]
    Refusal(RefusalCode),
    /// A rule of the escrow check is broken.
    #[from]
    #[serde(untagged)]
    #[strum(disabled)]
    Escrow(EscrowFaultCode),
    /// The evidence falls short of the claim.
    #[from]
    #[serde(untagged)]
    #[strum(disabled)]
    Evidence(FailureCode),
    /// A code that this version does not know. It is a stranger's text, and is made only by parsing.
    #[serde(untagged)]
    #[strum(disabled)]
    Other(String),
}

impl Reason {
    /// Whether a session that fails like this has shown the site's own answer, so that no other Worker would do better.
    pub fn is_witnessed(&self) -> bool {
        match self {
            // The Worker may have cut the connection.
            Self::Evidence(FailureCode::UnframedResponse) => false,
            _ if self.is_about_the_place() => false,
            Self::Evidence(_) | Self::CredentialRevealed => true,
            _ => false,
        }
    }

    /// Whether the Worker was not shown to be where it was asked to be.
    pub fn is_about_the_place(&self) -> bool {
        matches!(self, Self::Evidence(FailureCode::WrongPlace | FailureCode::UnknownPlace))
    }

    /// Whether the site may be the cause, so that a Worker is not blamed unless another then gets through.
    pub fn may_be_the_sites(&self) -> bool {
        use Reason::{BadCertificate, BadHostName, CredentialRevealed, DomainNotAllowed, Evidence, PortNotAllowed};
        use Reason::{SiteBrokeOff, SiteNotPublic, SiteUnreachable, TlsFailed, TlsUnsupported};
        // An unknown place is excused in the same way, as the Oracle's own proxy may be the cause.
        if *self == Evidence(FailureCode::WrongPlace) {
            return false;
        }
        let is_about_dialling = matches!(self, SiteUnreachable | SiteNotPublic | DomainNotAllowed | PortNotAllowed);
        let is_about_tls = matches!(self, BadHostName | BadCertificate | TlsUnsupported | TlsFailed | SiteBrokeOff);
        is_about_dialling || is_about_tls || matches!(self, Evidence(_) | CredentialRevealed)
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Debug for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.to_string())
    }
}

impl From<&str> for Reason {
    fn from(code: &str) -> Self {
        let wrapped =
            code.parse().map(Self::Refusal).or(code.parse().map(Self::Escrow)).or(code.parse().map(Self::Evidence));
        let known = wrapped.ok().or_else(|| Self::iter().find(|own| own.to_string() == code));
        known.unwrap_or_else(|| Self::Other(code.to_owned()))
    }
}

impl From<String> for Reason {
    fn from(code: String) -> Self {
        code.as_str().into()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_code_has_one_value_and_one_spelling() {
        let all = Reason::iter()
            .chain(RefusalCode::iter().map(Reason::from))
            .chain(EscrowFaultCode::iter().map(Reason::from))
            .chain(FailureCode::iter().map(Reason::from))
            .chain([Reason::Other("from_a_later_version".into()), Reason::Other("escrow".into())]);
        for reason in all {
            let code = reason.to_string();
            assert_eq!(json!(reason), json!(code));
            assert_eq!(serde_json::from_value::<Reason>(json!(code)).unwrap(), reason);
        }
        assert_eq!(Reason::NoAiCheck.to_string(), "no_ai_check");
        assert_eq!(Reason::Escrow(EscrowFaultCode::NotAToken).to_string(), "not_a_token");
        assert!(serde_json::from_value::<Reason>(json!({ "busy": null })).is_err());
    }
}
