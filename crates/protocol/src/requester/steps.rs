//! What the Requester asks of its node, what it is told in return, and what it shows of itself.

use nostr::Timestamp;
use serde::{Deserialize, Serialize};

use super::Ending;
#[cfg(doc)]
use super::{FundedBounty, Requester};
use crate::Amount;
use crate::message::Tokens;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Task {
    /// Learn the Workers' records, and then wait for [`Requester::time_to_wait`].
    AwaitBetterQuote,
    /// Lock the escrow and the fees of [`Requester::funding`].
    Fund,
    /// Spend [`FundedBounty::reclaim`] at the mint.
    Reclaim,
    /// Get the verdicts and the result from the Oracles' endpoints, as events. This has no outcome of its own.
    AskOracle,
    /// Fetch and keep the blobs of [`FundedBounty::approvals`], which are by this many Oracles.
    SaveEvidence(usize),
    /// Take back whatever of [`FundedBounty::tokens`] is unspent.
    Refund,
}

pub enum Outcome {
    /// The wait for a better quote is over.
    Waited,
    /// The wallet has locked the money of this try.
    Funded { try_number: u8, tokens: Tokens },
    /// The wallet is sure that nothing is locked for this try.
    NotFunded { try_number: u8, why: String },
    /// The evidence that this many Oracles approved is saved.
    EvidenceSaved(usize),
    /// Some evidence is not to be had for now, and the rest is to be shown without it.
    EvidencePartlySaved,
    /// The approved result or a blob of it is not to be had, so the Oracle is to be asked.
    EvidenceMissing,
    /// The user waits for the answer once more.
    AwaitEvidence,
    /// What the return of this try's escrow has netted. That is zero if it was spent, or the mint no longer takes a return.
    Returned { try_number: u8, escrow: Amount, fees: Amount },
    /// What came back after the locktime, less the mint's fee. Each is zero if its tokens were spent.
    Refunded { escrow: Amount, fees: Amount },
    /// The user withdraws the bounty.
    Cancel,
    /// The user wants no Worker to be hired after the present one.
    StopTrying,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr, strum::VariantNames)]
#[serde(tag = "event", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum RequesterStatus {
    /// Too few Oracles have committed so far.
    Asking,
    /// This many Oracles have committed, for this fee in all, and a quote is awaited.
    Committed { fee: Amount, oracles: usize },
    /// The wallet is locking the Worker's price, and the fee of all hired Oracles together.
    Locking { price: Amount, fee: Amount, oracles: usize },
    /// The money is locked, and the selection is sent.
    Selected { price: Amount, locktime: Timestamp },
    /// A quorum of Oracles has accepted the selection.
    Accepted,
    /// The Worker has sent a result.
    Delivered,
    /// The result is approved, and its evidence is not saved yet.
    FetchingEvidence,
    /// The try has failed, and its escrow is on its way back.
    Returning { ending: Ending },
    /// The try has failed, its escrow is back, and another Worker is being chosen.
    Retrying { ending: Ending },
    /// `refunded` is set once the last escrow is no longer locked. It leaves out the rest of a batch that is paid in part.
    Ended { ending: Ending, refunded: Option<Amount> },
}
