//! Each role's status as a sentence.

use earnest_net::printable;
use earnest_protocol::requester::Ending;
use earnest_protocol::{Amount, oracle, requester, worker};

pub trait Narrate {
    /// One line that is safe to print, although other people's codes may be in it.
    fn narrate(&self) -> String;
}

fn words(code: &str) -> String {
    printable(&code.replace('_', " "), 200)
}

impl Narrate for requester::Status {
    fn narrate(&self) -> String {
        match self {
            Self::Asking => "asking".into(),
            Self::Committed { fee, oracles: 1 } => format!("the Oracle will judge it, for a fee of {fee} sats"),
            Self::Committed { fee, oracles } => {
                format!("{oracles} Oracles will judge it, for fees of {fee} sats in all")
            }
            Self::Locking { price } => format!("a Worker quoted {price} sats; locking the escrow"),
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
        printable(&self.to_string(), 500)
    }
}

impl Narrate for requester::Vote {
    fn narrate(&self) -> String {
        match self {
            Self::Silent => "has not answered".into(),
            Self::Accepted => "accepted the escrow, and has given no verdict".into(),
            Self::Refused(refusal) => {
                format!("refused: {}", words(refusal.reason.as_deref().unwrap_or(refusal.code.into())))
            }
            Self::Approved(_) => "approved".into(),
            Self::Rejected(verdict) => format!("rejected: {}", words(&verdict.failures.join(", "))),
        }
    }
}

impl Narrate for worker::Status {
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
            Self::Unpaid { reason } => format!("not paid: {}", words(reason)),
        }
    }
}

impl Narrate for oracle::Status {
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
