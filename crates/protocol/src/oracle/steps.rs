//! What the Oracle asks of its node, what it is told in return, and what it shows of itself.

use nostr::{EventId, PublicKey};
use serde::{Deserialize, Serialize};

#[cfg(doc)]
use super::{AcceptedBounty, Oracle};
use crate::escrow::MintReport;
use crate::message::{Judgement, Part, WorkResult};
use crate::{Amount, Cause, Reason};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Task {
    /// Ask the mint about the tokens of [`Oracle::candidate`], which is the selection with this id.
    Inspect(EventId),
    /// Wait until the Worker of this selection has been without a live session for too long.
    AwaitSession(EventId),
    /// Give [`Oracle::fee`] to the wallet.
    BankFee,
    /// Store the blobs of [`AcceptedBounty::result`], and check its evidence.
    Judge,
    /// Put the approved blobs on the Oracle's Blossom servers.
    Mirror,
    /// Wait until the mint shows the whole escrow as spent.
    AwaitSpent,
}

pub enum Outcome {
    Inspected(EventId, MintReport),
    FeeBanked,
    Judged(Judgement),
    /// All passes that a program can check, with these warnings, and the rest is for the operator.
    Referred(Vec<String>),
    /// The operator's decision on a result that was referred to them.
    Decided {
        approves: bool,
    },
    Mirrored,
    /// The Worker fetched the release over HTTP, or the escrow is spent.
    ReleaseConfirmed,
    /// This key asks for a session of the witness notary, for this selection. Ignored if it may not have one.
    Witnessing {
        caller: PublicKey,
        selection: EventId,
    },
    /// What has come of a session for this selection.
    Session {
        selection: EventId,
        end: SessionEnd,
    },
    /// This key asks to upload a blob. Ignored if it may not.
    Uploading(PublicKey),
}

/// How a session of the witness notary has ended.
pub enum SessionEnd {
    /// The proof passes the checks, and its blob, if it has one, is stored. Without a judgement, a judge is yet to look.
    Proved { result: WorkResult, judgement: Option<Judgement> },
    /// There is no proof that passes. Unless the site's own answer was seen, the Worker may try again.
    Failed(Cause),
    /// The Worker is at fault, and gets no further session.
    Dropped(Cause),
    /// The Worker has let the time for its next session pass.
    NoneCame,
    /// The blob of these pages of a batch is stored. The sessions go on.
    Reported(Part),
    /// The Worker has fetched all that it will of a batch, or the time is up.
    BatchOver,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr, strum::VariantNames)]
#[serde(tag = "event", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum OracleStatus {
    /// The Oracle does not take the request, or its selection.
    Refused { reason: Reason },
    /// It waits for a selection.
    Committed,
    /// The Requester withdrew before any acceptance.
    Cancelled,
    /// The money is locked, and it waits for the result.
    Accepted { fee: Amount },
    /// The result is being checked.
    Judging,
    /// It waits for the operator.
    Referred,
    /// The Worker gave up.
    Withdrawn,
    /// The Worker has not done its part in time.
    Dropped { reason: Reason },
    /// This pay is released to the Worker.
    Approved { amount: Amount },
    /// The result or the site's answer has failed, and the Worker gets nothing.
    Rejected { failures: Vec<Reason> },
    /// Its secrets are erased.
    Closed,
}
