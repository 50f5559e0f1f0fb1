//! How a bounty ended for its Requester.

use nostr::PublicKey;
use serde::{Deserialize, Serialize};

use crate::escrow::EscrowFaultCode;
use crate::message::{Refusal, RefusalCode};
use crate::{Amount, Detail, Reason};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, strum::EnumDiscriminants)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[strum_discriminants(name(EndingKind), derive(Serialize, schemars::JsonSchema), serde(rename_all = "snake_case"))]
pub enum Ending {
    Approved {
        paid: Amount,
    },
    Rejected {
        failures: Vec<Reason>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        detail: Option<Detail>,
    },
    OracleRefused {
        refusal: Refusal,
    },
    WorkerRefused {
        refusal: Refusal,
    },
    WorkerDropped {
        refusal: Refusal,
    },
    FeeTooHigh {
        fee: Amount,
        limit: Amount,
    },
    MarginTooShort {
        needed: u64,
    },
    NoWitnessNotary,
    NotFunded {
        why: String,
    },
    MintTooSlow,
    TooLarge,
    Cancelled,
    NoRelay,
    NoCommitment,
    NoQuorum {
        committed: usize,
        needed: usize,
        ruled_out: Vec<(PublicKey, Ending)>,
        silent: Vec<PublicKey>,
    },
    NoQuote,
    NoAcceptance,
    NoResult,
    NoVerdict,
}

/// The outcome of a bounty for its Requester.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::IntoStaticStr, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum BountyState {
    Open,
    Approved,
    /// Someone said no.
    Rejected,
    /// Nobody said anything in time, or the bounty was cancelled.
    Expired,
}

impl Ending {
    /// The ending of a try that too many Oracles have refused, going by one of their refusals.
    pub(super) fn of_refusal(refusal: Refusal) -> Self {
        match refusal.code {
            RefusalCode::Withdrawn => Self::WorkerRefused { refusal },
            RefusalCode::Dropped if refusal.cause() == EscrowFaultCode::DeadlinePassed.into() => Self::NoResult,
            RefusalCode::Dropped => Self::WorkerDropped { refusal },
            RefusalCode::Failed => Self::Rejected { failures: vec![refusal.cause()], detail: refusal.detail },
            RefusalCode::Cancelled => Self::Cancelled,
            _ => Self::OracleRefused { refusal },
        }
    }

    /// What went wrong with the page, in the words of the Worker or of the Oracle that witnessed it.
    pub fn detail(&self) -> Option<&Detail> {
        match self {
            Self::WorkerRefused { refusal } | Self::WorkerDropped { refusal } | Self::OracleRefused { refusal } => {
                refusal.detail.as_ref()
            }
            Self::Rejected { detail, .. } => detail.as_ref(),
            _ => None,
        }
    }

    pub fn state(&self) -> BountyState {
        match self {
            Self::Approved { .. } => BountyState::Approved,
            Self::Rejected { .. }
            | Self::OracleRefused { .. }
            | Self::WorkerRefused { .. }
            | Self::FeeTooHigh { .. }
            | Self::MarginTooShort { .. }
            | Self::NoWitnessNotary
            | Self::NotFunded { .. }
            | Self::TooLarge => BountyState::Rejected,
            Self::NoQuorum { ruled_out, .. } if !ruled_out.is_empty() => BountyState::Rejected,
            _ => BountyState::Expired,
        }
    }
}
