//! How a bounty ended for its Requester, and what to tell the person who asked.

use std::fmt;

use nostr::PublicKey;
use serde::{Deserialize, Serialize};

use crate::Amount;
use crate::message::Refusal;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, strum::EnumDiscriminants)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[strum_discriminants(name(EndingKind), derive(Serialize, schemars::JsonSchema), serde(rename_all = "snake_case"))]
pub enum Ending {
    Approved { paid: Amount },
    Rejected { failures: Vec<String> },
    OracleRefused { refusal: Refusal },
    WorkerRefused { refusal: Refusal },
    FeeTooHigh { fee: Amount, limit: Amount },
    MarginTooShort { needed: u64 },
    NoWitnessNotary,
    NotFunded { why: String },
    MintTooSlow,
    TooLarge,
    Cancelled,
    NoRelay,
    NoCommitment,
    NoQuorum { committed: usize, needed: usize, ruled_out: Vec<(PublicKey, Ending)>, silent: Vec<PublicKey> },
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

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let refused = |refusal: &Refusal| explain(refusal.reason.as_deref().unwrap_or(refusal.code.into()));
        match self {
            Self::Approved { paid } => {
                write!(f, "the proof was approved, which releases {paid} sats to the Worker")
            }
            Self::Rejected { failures } => {
                write!(
                    f,
                    "the proof was rejected: {}",
                    failures.iter().map(|code| explain(code)).collect::<Vec<_>>().join("; ")
                )
            }
            Self::OracleRefused { refusal } => write!(f, "the Oracle refused: {}", refused(refusal)),
            Self::WorkerRefused { refusal } => write!(f, "the Worker gave up: {}", refused(refusal)),
            Self::FeeTooHigh { fee, limit } => {
                write!(f, "the Oracle's fee is {fee}, and the most that you allow is {limit}")
            }
            Self::MarginTooShort { needed } => write!(f, "the Oracle needs a margin of {needed}s or more"),
            Self::NoWitnessNotary => f.write_str("the Oracle has no witness notary"),
            Self::NotFunded { why } => write!(f, "the escrow could not be locked: {why}"),
            Self::MintTooSlow => f.write_str("the escrow could not be locked before the request expired"),
            Self::TooLarge => {
                f.write_str("the escrow and the fees would not fit into one event; a rounder bid or fewer Oracles may")
            }
            Self::Cancelled => f.write_str("it was cancelled"),
            Self::NoRelay => f.write_str("no relay took the request"),
            Self::NoCommitment => f.write_str("no Oracle answered; check its key, and that it shares a relay with you"),
            Self::NoQuorum { committed, needed, ruled_out, silent } => {
                write!(f, "only {committed} of the {needed} Oracles that it takes gave a commitment that can be used")?;
                ruled_out.iter().try_for_each(|(oracle, why)| write!(f, "; {:.8}: {why}", oracle.to_hex()))?;
                // With enough objections, the rest had no time to answer.
                let mut silent = silent.iter().filter(|_| committed + silent.len() >= *needed);
                silent.try_for_each(|oracle| {
                    write!(f, "; {:.8}: it is down, or shares no relay with you", oracle.to_hex())
                })
            }
            Self::NoQuote => f.write_str("no Worker quoted; a higher bid, or another mint or Oracle, may find one"),
            Self::NoAcceptance => f.write_str("too few Oracles accepted the escrow before the deadline"),
            Self::NoResult => f.write_str("the Worker delivered nothing before the deadline"),
            Self::NoVerdict => f.write_str("too few Oracles gave a verdict before the locktime"),
        }
    }
}

/// Most codes read well enough as words. These need more.
fn explain(code: &str) -> String {
    let sentence = match code {
        "condition_unmet" => "the site's answer does not meet the conditions",
        "bad_status" => "the site answered with an error or a redirect, not with a 2xx status",
        "not_json" => "the site's answer is not JSON, or is too intricate",
        "unframed_response" => {
            "the site does not state the length of its answer, so the answer cannot be shown to be whole"
        }
        "response_too_large" => "the site's answer is larger than 8 MiB",
        "tls_unsupported" => "the site offers no TLS 1.2 with P-256, which a proof needs",
        "bad_certificate" => "the Oracle does not trust the site's certificate",
        "site_unreachable" => "it cannot reach the site",
        "site_not_public" => "the site's address is not one that it fetches from",
        "notary_unreachable" => "it cannot reach the Oracle's endpoint",
        "untrusted_mint" => "it does not serve this mint",
        "unsound_mint" => "this type of escrow is not safe at this mint",
        "untrusted_oracle" => "it trusts too few of the chosen Oracles",
        "no_group" => "it is in no FROST group of exactly these Oracles with this quorum",
        "bid_out_of_range" => "it does not judge bids of this size",
        "kind_of_request" => "it does not judge this kind of request",
        "no_trust_list" => "it has no list of cameras to trust",
        "no_room" => "it has no room for more evidence",
        "no_judge" => "it has no person or program to judge a description",
        "no_ai_check" => "it has no program for an AI check",
        "not_as_described" => "its judge finds that the result is not what was asked for",
        "untrusted_signer" => "the photo's signer is not on its trust list",
        "prover_failed" => "its prover gave no presentation",
        "credential_revealed" => "the proof would have shown one of your headers, so it was not submitted",
        "busy" => "it had been hired for as many pages as it takes by the time that the money was locked",
        "gave_up" => "they withdrew from the job",
        "locktime_too_near" => "it needs a longer margin between deadline and locktime",
        _ => return code.replace('_', " "),
    };
    sentence.to_owned()
}
