//! Each role's status as a sentence.

use earnest_net::printable;
use earnest_protocol::message::RefusalCode;
use earnest_protocol::requester::Ending;
use earnest_protocol::{Amount, RoleStatus, frost, oracle, requester, worker};
use nostr::PublicKey;

pub trait Narrate {
    /// One line that is safe to print, although other people's codes may be in it.
    fn narrate(&self) -> String;
}

fn words(code: &str) -> String {
    printable(&code.replace('_', " "), 200)
}

impl Narrate for RoleStatus {
    fn narrate(&self) -> String {
        match self {
            Self::Requester(status) => status.narrate(),
            Self::Worker(status) => status.narrate(),
            Self::Oracle(status) => status.narrate(),
            Self::Group(status) => status.narrate(),
        }
    }
}

impl Narrate for requester::RequesterStatus {
    fn narrate(&self) -> String {
        match self {
            Self::Asking => "asking for an Oracle and a Worker".into(),
            Self::Committed { fee, oracles: 1 } => format!("the Oracle will judge it, for a fee of {fee} sats"),
            Self::Committed { fee, oracles } => {
                format!("{oracles} Oracles will judge it, for fees of {fee} sats in all")
            }
            Self::Locking { price, fee, oracles: 1 } => {
                format!("a Worker quoted {price} sats; locking that, and {fee} for the Oracle")
            }
            Self::Locking { price, fee, oracles } => {
                format!("a Worker quoted {price} sats; locking that, and {fee} for {oracles} Oracles")
            }
            Self::Selected { .. } => "the escrow is locked, and is being checked".into(),
            Self::Accepted => "the escrow is accepted; the Worker is at work".into(),
            Self::Delivered => "the Worker delivered its proof; waiting for the verdict".into(),
            Self::FetchingEvidence => "approved; fetching the proof".into(),
            Self::Ended { ending, refunded: Some(amount) } if *amount > Amount::ZERO => {
                format!("{}; {amount} sats came back", ending.narrate())
            }
            Self::Ended { ending, .. } => ending.narrate(),
        }
    }
}

impl Narrate for Ending {
    fn narrate(&self) -> String {
        printable(&self.to_string(), 2000)
    }
}

impl Narrate for requester::Vote {
    fn narrate(&self) -> String {
        match self {
            Self::Silent => "has not answered".into(),
            Self::Accepted => "accepted the escrow, and has given no verdict".into(),
            Self::Refused(refusal) if refusal.code == RefusalCode::Withdrawn => {
                "reports that the Worker gave up".into()
            }
            Self::Refused(refusal) => {
                format!("refused: {}", words(refusal.reason.as_deref().unwrap_or(refusal.code.into())))
            }
            Self::Approved(_) => "approved".into(),
            Self::Rejected(verdict) => format!("rejected: {}", words(&verdict.failures.join(", "))),
        }
    }
}

impl Narrate for worker::WorkerStatus {
    fn narrate(&self) -> String {
        match self {
            Self::Quoted { amount } => format!("quoted {amount} sats"),
            Self::NotChosen => "not chosen".into(),
            Self::Selected => "selected; checking the escrow".into(),
            Self::Hired { .. } => "the escrow is good and accepted; waiting for your evidence".into(),
            Self::Working => "the escrow is good and accepted; fetching the page".into(),
            Self::Submitted => "submitted the proof".into(),
            Self::Released => "got the release; redeeming the escrow".into(),
            Self::Paid { amount } => format!("paid {amount} sats"),
            Self::Unpaid { reason } if reason == "past_locktime" => {
                "not paid: it was approved, but not collected before the locktime, after which this mint pays only the \
                 Requester"
                    .into()
            }
            Self::Unpaid { reason } if reason == "escrow_refunded" => {
                "not paid: the locktime passed before the pay was collected, and the Requester took it back".into()
            }
            Self::Unpaid { reason } => format!("not paid: {}", words(reason)),
        }
    }
}

impl Narrate for oracle::OracleStatus {
    fn narrate(&self) -> String {
        match self {
            Self::Refused { reason } => format!("refused: {}", words(reason)),
            Self::Committed => "committed to its part of the lock".into(),
            Self::Cancelled => "cancelled by the Requester".into(),
            Self::Accepted { fee } => format!("checked the escrow and accepted it, for a fee of {fee} sats"),
            Self::Withdrawn => "the Worker gave up, so nothing will be released".into(),
            Self::Judging => "verifying the proof".into(),
            Self::Referred => "its checks pass; waiting for you to judge it".into(),
            Self::Approved { amount } => format!("approved, and sent its release of {amount} sats"),
            Self::Rejected { failures } => format!("rejected: {}", words(&failures.join(", "))),
            Self::Closed => "closed".into(),
        }
    }
}

impl Narrate for frost::CeremonyStatus {
    fn narrate(&self) -> String {
        let short =
            |keys: &[PublicKey]| keys.iter().map(|key| format!("{:.8}", key.to_hex())).collect::<Vec<_>>().join(", ");
        match self {
            Self::Waiting { round, waiting_for } => format!("round {round} of 3: waiting for {}", short(waiting_for)),
            Self::Ready { key } => format!("ready, with the key {key}"),
            Self::Retired { key } => format!("retired: the key {key} signs only for escrows that it already has"),
            Self::Aborted { fault, at_fault, by } => {
                let what = match fault {
                    frost::Fault::BadCommitment => "a bad commitment came from",
                    frost::Fault::BadShare => "a bad share came from",
                    frost::Fault::OtherTranscript => "another first round was seen by",
                    frost::Fault::NoCeremonyKey => {
                        "Earnest 0.2.1 or older, which leaves shares on relays, began it for"
                    }
                    frost::Fault::Silent => "nothing came in time from",
                };
                format!("aborted by {}: {what} {}. Try again with a new label", short(&[*by]), short(at_fault))
            }
        }
    }
}
