//! The node's errors.

use earnest_net::{Forbidden, NetError};
use earnest_protocol::requester::BadAsk;
use earnest_protocol::{BountyId, Ignored};
use earnest_store::StoreError;

/// Why a role could not do something. `earnest-app` gives each variant its public code.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Storage(#[from] StoreError),
    #[error(transparent)]
    Wallet(#[from] earnest_wallet::Error),
    #[error(transparent)]
    Unreachable(#[from] NetError),
    #[error(transparent)]
    BadRequest(#[from] BadAsk),
    #[error("an idempotency key has 1 to {0} bytes")]
    BadIdempotencyKey(usize),
    #[error("this idempotency key was used for another request")]
    KeyReused,
    #[error("with all fees it may cost {needed} sats, and {left} are left of the budget")]
    OverBudget { needed: u64, left: u64 },
    #[error(transparent)]
    BadGroup(#[from] earnest_protocol::frost::BadGroup),
    #[error("the Oracle cannot announce itself: {0}")]
    BadAnnouncement(Ignored),
    #[error("this home has no bounty {0}")]
    NoSuchBounty(BountyId),
    #[error(transparent)]
    NotPossible(#[from] Ignored),
    #[error("another {0} is already running in this home")]
    AlreadyRunning(&'static str),
    #[error(transparent)]
    DamagedBounty(crate::UnreadableState),
    #[error("too many requests are open")]
    NoRoom,
    #[error("as many pages as are allowed at once are under way")]
    Busy,
    #[error("the wallet trusts no mint")]
    NoMint,
    #[error("cannot listen on {0}: {1}")]
    CannotListen(std::net::SocketAddr, std::io::Error),
    #[error("Workers would not dial the endpoint {0}: {1}")]
    BadEndpoint(String, Forbidden),
    #[error("the request has expired, and the mint has yet to say whether it locked the escrow. Nothing is lost")]
    LockUnsettled,
    #[error("no relay could be read: {0}")]
    NoRelay(String),
    #[error("its evidence cannot be read: {}", .0.to_string().replace('_', " "))]
    UnusableEvidence(earnest_protocol::Reason),
    #[error("{0}")]
    TooMuchEvidence(String),
    #[error("this bounty does not wait for evidence from this home")]
    NotHired,
    #[error("this bounty does not wait for a decision")]
    NotReferred,
    /// A task that cannot be finished yet, and is tried again.
    #[error("{0}")]
    Delayed(String),
}

impl Error {
    /// How long a mint's rate limit rules out another try.
    pub(crate) fn retry_after(&self) -> Option<std::time::Duration> {
        if let Self::Wallet(error) = self { error.retry_after() } else { None }
    }

    /// Whether a database could not be read or written, as when the disk is full.
    pub(crate) fn is_storage(&self) -> bool {
        matches!(self, Self::Storage(_) | Self::Wallet(earnest_wallet::Error::Storage(_)))
    }

    /// For a task that its state no longer asks for, as when another process has finished it.
    pub(crate) fn withdrawn() -> Self {
        Ignored::Untimely.into()
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        Self::Storage(error.into())
    }
}
