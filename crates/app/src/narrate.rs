//! Each role's status as a sentence.

use std::slice::from_ref;

use earnest_evidence::FailureCode;
use earnest_net::printable;
use earnest_protocol::escrow::EscrowFaultCode;
use earnest_protocol::message::RefusalCode;
use earnest_protocol::requester::Ending;
use earnest_protocol::{Amount, Detail, Reason, RoleStatus, frost, oracle, requester, worker};
use itertools::Itertools;
use nostr::PublicKey;

use crate::Cost;

/// A status that can be told to a person.
pub trait Narrate {
    /// One line that is safe to print, although other people's codes may be in it.
    fn narrate(&self) -> String;
}

fn words(reasons: &[Reason]) -> String {
    printable(&reasons.iter().map(as_words).join(", "), 200)
}

/// A code with spaces for its underscores, unless it holds a term of the protocol that users do not know.
fn as_words(reason: &Reason) -> String {
    match reason {
        Reason::NoRelease => "no approval arrived from the Oracles".into(),
        Reason::PastLocktime => "the escrow had expired".into(),
        Reason::Escrow(EscrowFaultCode::LocktimeTooNear) => "the escrow expires too soon after the deadline".into(),
        Reason::Escrow(EscrowFaultCode::LocktimeTooFar) => "the escrow stays locked for too long".into(),
        _ => reason.to_string().replace('_', " "),
    }
}

/// A Requester's status, which for a refund also names the fees that did not come back.
pub(crate) fn narrate_with_fees(status: &requester::RequesterStatus, cost: Cost) -> String {
    let requester::RequesterStatus::Ended { ending, refunded: Some(amount) } = status else { return status.narrate() };
    let fees = match (cost.oracles, cost.mint) {
        (0, 0) => return status.narrate(),
        _ if *amount == Amount::ZERO => return status.narrate(),
        (oracles, 0) => format!("Oracle fees took {}", sats(oracles)),
        (0, mint) => format!("mint fees took {}", sats(mint)),
        (oracles, mint) => format!("Oracle fees took {} and mint fees {mint}", sats(oracles)),
    };
    format!("{}; {fees}, and {} came back", ending.narrate(), sats(amount.to_u64()))
}

fn sats(amount: u64) -> String {
    if amount == 1 { "1 sat".into() } else { format!("{amount} sats") }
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
            Self::Locking { price, fee: Amount::ZERO, .. } => format!("a Worker quoted {price} sats; locking that"),
            Self::Locking { price, fee, oracles: 1 } => {
                format!("a Worker quoted {price} sats; locking that, and {fee} for the Oracle")
            }
            Self::Locking { price, fee, oracles } => {
                format!("a Worker quoted {price} sats; locking that, and {fee} for {oracles} Oracles")
            }
            Self::Selected { .. } => "the escrow is locked, and is being checked".into(),
            Self::Accepted => "the escrow is accepted; waiting for the Worker's result".into(),
            Self::Delivered => "the Worker delivered its proof; waiting for the verdict".into(),
            Self::FetchingEvidence => "approved; fetching the proof".into(),
            Self::Returning { ending } => format!("{}; taking the escrow back", ending.narrate()),
            Self::Retrying { ending } => format!("{}; looking for another Worker", ending.narrate()),
            Self::Ended { ending, refunded: Some(amount) } if *amount > Amount::ZERO => {
                format!("{}; {amount} sats came back", ending.narrate())
            }
            Self::Ended { ending, .. } => ending.narrate(),
        }
    }
}

impl Narrate for Ending {
    fn narrate(&self) -> String {
        printable(&describe(self), 2000)
    }
}

fn describe(ending: &Ending) -> String {
    match ending {
        Ending::Approved { paid } => format!("the proof was approved, and the Worker gets {paid} sats"),
        Ending::Rejected { failures, detail: Some(detail) } => {
            format!("{}: {detail}", failures.iter().map(explain).join("; "))
        }
        Ending::Rejected { failures, detail: None } => {
            format!("the proof was rejected: {}", failures.iter().map(explain).join("; "))
        }
        Ending::OracleRefused { refusal } => {
            format!("the Oracle refused: {}", explain_with(&refusal.cause(), ending.detail()))
        }
        Ending::WorkerRefused { refusal } => {
            format!("the Worker gave up: {}", explain_with(&refusal.cause(), ending.detail()))
        }
        Ending::WorkerDropped { refusal } => {
            format!("the Worker was dropped: {}", explain_with(&refusal.cause(), ending.detail()))
        }
        Ending::FeeTooHigh { fee, limit } => {
            format!("the Oracle's fee is {fee}, and the most that you allow is {limit}")
        }
        Ending::MarginTooShort { needed } => format!(
            "the Oracle needs the money to stay locked for {} past the deadline, which is more than this home's `margin` setting",
            humantime::format_duration(std::time::Duration::from_secs(*needed))
        ),
        Ending::NoWitnessNotary => "the Oracle has no witness notary".into(),
        Ending::NotFunded { why } => format!("the escrow could not be locked: {why}"),
        Ending::MintTooSlow => "the escrow could not be locked before the request expired".into(),
        Ending::TooLarge => {
            "the escrow and the fees would not fit into one event; a rounder bid or fewer Oracles may".into()
        }
        Ending::Cancelled => "it was cancelled".into(),
        Ending::NoRelay => "no relay took the request".into(),
        Ending::NoCommitment => "no Oracle answered; check its key, and that it shares a relay with you".into(),
        Ending::NoQuorum { committed, needed, ruled_out, silent } => {
            let mut text =
                format!("only {committed} of the {needed} Oracles that it takes gave a commitment that can be used");
            for (oracle, why) in ruled_out {
                text += &format!("; {:.8}: {}", oracle.to_hex(), describe(why));
            }
            // With enough objections, the rest had no time to answer.
            if committed + silent.len() >= *needed {
                for oracle in silent {
                    text += &format!("; {:.8}: it is down, or shares no relay with you", oracle.to_hex());
                }
            }
            text
        }
        Ending::NoQuote => "no Worker quoted; a higher bid, or another mint or Oracle, may find one".into(),
        Ending::NoAcceptance => "too few Oracles accepted the escrow before the deadline".into(),
        Ending::NoResult => "no result had arrived from the Worker by the deadline".into(),
        Ending::NoVerdict => "too few Oracles gave a verdict before the escrow expired".into(),
    }
}

pub(crate) fn explain_with(reason: &Reason, detail: Option<&Detail>) -> String {
    match detail {
        Some(detail) => format!("{}: {detail}", explain(reason)),
        None => explain(reason),
    }
}

/// Most codes read well enough as words. These need more.
pub(crate) fn explain(reason: &Reason) -> String {
    let sentence = match reason {
        Reason::Evidence(FailureCode::ConditionUnmet) => "the site's answer does not meet the conditions",
        Reason::Evidence(FailureCode::BadStatus) => "the site's status is not one that counts as an answer",
        Reason::Evidence(FailureCode::NotJson) => "the site's answer is not JSON, or is too intricate",
        Reason::Evidence(FailureCode::UnframedResponse) => "the site's answer cannot be shown to be whole",
        Reason::Evidence(FailureCode::ResponseTooLarge) => "the site's answer is larger than 8 MiB",
        Reason::TlsUnsupported => "the site offers no TLS that this format of proof can hold",
        Reason::BadCertificate => "the Oracle does not trust the site's certificate",
        Reason::SiteUnreachable => "it cannot reach the site",
        Reason::SiteNotPublic => "the site's address is not one that it fetches from",
        Reason::DomainNotAllowed => "the site is not one that it fetches from",
        Reason::NotaryUnreachable => "it cannot reach the Oracle's endpoint",
        Reason::UntrustedMint => "it does not serve this mint",
        Reason::Escrow(EscrowFaultCode::UnsoundMint) => "this type of escrow is not safe at this mint",
        Reason::UntrustedOracle => "it trusts too few of the chosen Oracles",
        Reason::NoGroup => "it is in no FROST group of exactly these Oracles with this quorum",
        Reason::BidOutOfRange => "it does not judge bids of this size",
        Reason::KindOfRequest => "it does not judge this kind of request",
        Reason::NoTrustList => "it has no list of cameras to trust",
        Reason::NoPlaces => {
            "it cannot tell where a Worker is, as it has no database for such places or sees no addresses"
        }
        Reason::Evidence(FailureCode::WrongPlace) => "it is somewhere else",
        Reason::Evidence(FailureCode::UnknownPlace) => "the Oracle cannot tell where it is",
        Reason::NoRoom => "it has no room for more evidence",
        Reason::NoJudge => "it has no person or program to judge a description",
        Reason::NoAiCheck => "it has no program for an AI check",
        Reason::NotAsDescribed => "its judge finds that the result is not what was asked for",
        Reason::Evidence(FailureCode::UntrustedSigner) => "the photo's signer is not on its trust list",
        Reason::ProverFailed => "its prover gave no presentation",
        Reason::CredentialRevealed => "the proof would have shown one of your headers, so it was not submitted",
        Reason::Busy => "it had been hired for as many pages as it takes by the time that the money was locked",
        Reason::NotStarted => "it did not begin within 10 s",
        Reason::Stalled | Reason::WorkerBrokeOff => "it stopped in the middle of its work",
        Reason::GaveUp => "they withdrew from the job",
        Reason::Escrow(EscrowFaultCode::LocktimeTooNear) => {
            "it needs a longer margin between the deadline and the refund"
        }
        _ => return as_words(reason),
    };
    sentence.to_owned()
}

impl Narrate for requester::Vote {
    fn narrate(&self) -> String {
        match self {
            Self::Silent => "has not answered".into(),
            Self::Accepted => "accepted the escrow, and has given no verdict".into(),
            Self::Refused(refusal) if refusal.code == RefusalCode::Withdrawn => {
                "reports that the Worker gave up".into()
            }
            Self::Refused(refusal) if refusal.code == RefusalCode::Dropped => {
                format!("dropped the Worker: {}", words(&[refusal.cause()]))
            }
            Self::Refused(refusal) if refusal.code == RefusalCode::Failed => {
                format!("saw an answer that fails: {}", words(&[refusal.cause()]))
            }
            Self::Refused(refusal) => format!("refused: {}", words(&[refusal.cause()])),
            Self::Approved(_) => "approved".into(),
            Self::Rejected(verdict) => format!("rejected: {}", words(&verdict.failures)),
        }
    }
}

impl Narrate for worker::WorkerStatus {
    fn narrate(&self) -> String {
        match self {
            Self::Quoted { amount } => format!("quoted {amount} sats"),
            Self::NotChosen => "not chosen".into(),
            Self::Cancelled => "the Requester withdrew the job".into(),
            Self::Withdrawn => "you withdrew your quote".into(),
            Self::Selected => "selected; checking the escrow".into(),
            Self::Hired { .. } => "the escrow is good and accepted; waiting for your evidence".into(),
            Self::Working => "the escrow is good and accepted; fetching the page".into(),
            Self::Submitted => "done; waiting for the verdict".into(),
            Self::Released => "approved; collecting the pay".into(),
            Self::Paid { amount } => format!("paid {amount} sats"),
            Self::Unpaid { reason: Reason::PastLocktime } => {
                "not paid: it was approved, but not collected before the escrow expired, after which this mint pays only the \
                 Requester"
                    .into()
            }
            Self::Unpaid { reason: Reason::EscrowRefunded } => {
                "not paid: the escrow expired before the pay was collected, and the Requester took it back".into()
            }
            Self::Unpaid { reason: Reason::GaveUp } => "not paid: you gave the job up".into(),
            Self::Unpaid { reason } => format!("not paid: {}", words(from_ref(reason))),
        }
    }
}

impl Narrate for oracle::OracleStatus {
    fn narrate(&self) -> String {
        match self {
            Self::Refused { reason } => format!("refused: {}", words(from_ref(reason))),
            Self::Committed => "committed to its part of the lock".into(),
            Self::Cancelled => "cancelled by the Requester".into(),
            Self::Accepted { fee } => format!("checked the escrow and accepted it, for a fee of {fee} sats"),
            Self::Withdrawn => "the Worker gave up, so it gets nothing".into(),
            Self::Dropped { reason } => format!("dropped the Worker: {}", words(from_ref(reason))),
            Self::Judging => "verifying the proof".into(),
            Self::Referred => "its checks pass; waiting for you to judge it".into(),
            Self::Approved { amount } => format!("approved a pay of {amount} sats"),
            Self::Rejected { failures } => format!("rejected: {}", words(failures)),
            Self::Closed => "over; the Oracle has erased its keys and the evidence".into(),
        }
    }
}

impl Narrate for frost::CeremonyStatus {
    fn narrate(&self) -> String {
        let short = |keys: &[PublicKey]| keys.iter().map(|key| format!("{:.8}", key.to_hex())).join(", ");
        match self {
            Self::Waiting { round, waiting_for } => format!("round {round} of 3: waiting for {}", short(waiting_for)),
            Self::Ready { key } => format!("ready, with the key {key}"),
            Self::Retired { key } => format!("retired: the key {key} signs only for escrows that it already has"),
            Self::Aborted { fault, at_fault, by } => {
                let what = match fault {
                    frost::CeremonyFault::BadCommitment => "a bad commitment came from",
                    frost::CeremonyFault::BadShare => "a bad share came from",
                    frost::CeremonyFault::OtherTranscript => "another first round was seen by",
                    frost::CeremonyFault::NoCeremonyKey => {
                        "Earnest 0.2.1 or older, which leaves shares on relays, began it for"
                    }
                    frost::CeremonyFault::Silent => "nothing came in time from",
                };
                format!("aborted by {}: {what} {}. Try again with a new label", short(&[*by]), short(at_fault))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use earnest_protocol::message::Refusal;

    use super::*;

    #[test]
    fn no_reason_is_told_in_the_protocols_own_terms() {
        let codes = ["no_release", "past_locktime", "escrow_refunded", "locktime_too_near", "locktime_too_far"];
        for reason in codes.map(Reason::from) {
            let sentences = [
                explain(&reason),
                worker::WorkerStatus::Unpaid { reason: reason.clone() }.narrate(),
                oracle::OracleStatus::Refused { reason }.narrate(),
            ];
            assert!(
                !sentences.iter().any(|text| text.contains("locktime") || text.contains("releas")),
                "{sentences:?}"
            );
        }
    }

    #[test]
    fn refusals_are_explained() {
        let refused = |code: &str| Ending::OracleRefused { refusal: Refusal::because(RefusalCode::Unsupported, code) };
        assert!(refused("no_room").narrate().contains("no room"));
        assert!(refused("locktime_too_near").narrate().contains("longer margin"));
        let oracle = nostr::Keys::generate().public_key();
        let ruled_out = vec![(oracle, refused("no_group"))];
        let text = Ending::NoQuorum { committed: 0, needed: 2, ruled_out, silent: Vec::new() }.narrate();
        assert!(text.contains(&format!("{:.8}: the Oracle refused: it is in no FROST group", oracle.to_hex())));
    }
}
