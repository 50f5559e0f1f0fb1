//! Why a bounty has no answer, in one code.

use earnest_protocol::Reason;
use earnest_protocol::requester::{Ending, EndingKind};
use schemars::JsonSchema;
use serde::Serialize;

use crate::Answer;

/// Why a bounty has ended without an answer. In JSON it is one word in snake case.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(with = "String")]
#[non_exhaustive]
pub enum OutcomeCode {
    /// It was approved, but too few Oracles saw the same.
    NoAgreement,
    /// It was approved, but the evidence of too few Oracles has arrived.
    EvidenceNotArrived,
    /// A party's reason, or the first check that the evidence fails. One that this version does not know is a stranger's text.
    #[serde(untagged)]
    Reason(Reason),
    /// An ending that has no finer cause.
    #[serde(untagged)]
    Ending(EndingKind),
}

impl OutcomeCode {
    pub(crate) fn of_ending(ending: &Ending) -> Self {
        let reason = match ending {
            Ending::Rejected { failures, .. } => failures.first().cloned(),
            Ending::OracleRefused { refusal }
            | Ending::WorkerRefused { refusal }
            | Ending::WorkerDropped { refusal } => Some(refusal.cause()),
            _ => None,
        };
        reason.map_or(Self::Ending(ending.into()), Self::Reason)
    }
}

/// Why evidence that was approved gives no answer.
pub(crate) struct Shortfall {
    pub(crate) code: OutcomeCode,
    /// The cause in words that can follow "but".
    pub(crate) reason: String,
}

impl Shortfall {
    /// `None` if there is an answer.
    pub(crate) fn of(answer: &Answer) -> Option<Self> {
        if answer.proven {
            return None;
        }
        if answer.accepted {
            let is_of_a_whole_page = answer.evidence.iter().any(|one| one.url.is_some() && one.page.values.is_empty());
            let advice = if is_of_a_whole_page { "; use --pick for the values that they can agree on" } else { "" };
            let reason = format!("too few Oracles saw the same, so there is no answer{advice}");
            return Some(Self { code: OutcomeCode::NoAgreement, reason });
        }
        let failed = answer.evidence.iter().map(|version| &version.failed);
        let first_failure = failed.flat_map(|failed| failed.failures.iter().zip(&failed.reasons)).next();
        Some(match first_failure {
            Some((code, why)) => {
                Self { code: OutcomeCode::Reason((*code).into()), reason: format!("it fails here: {why}") }
            }
            None => {
                Self { code: OutcomeCode::EvidenceNotArrived, reason: "too little of the evidence has arrived".into() }
            }
        })
    }
}
