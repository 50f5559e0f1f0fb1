//! The Earnest bounty protocol: its messages, its locks and its three role machines.
//!
//! There is no I/O and no clock here. Time and randomness come in through [`Env`], so a run can be replayed exactly.
//! Read [`RoleState`] and [`Machine`] first: a driver feeds a role state its [`Input`]s, stores what comes back, and only
//! then does what the stored state asks. Programs should use `earnest-app` and its `Home`, which does the driving.
//!
//! ```
//! use earnest_protocol::{Amount, oracle::fee_for};
//!
//! // An Oracle that charges 2% asks 3 sats for a bid of 101: fees round up.
//! assert_eq!(fee_for(Amount::from(101), 20_000), Amount::from(3));
//! ```

/// Returns the error unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $error:expr) => {
        if !$condition {
            return Err($error.into());
        }
    };
}

mod cause;
mod disclosed;
pub mod escrow;
pub mod frost;
mod lock;
mod machine;
pub mod message;
pub mod oracle;
mod outbox;
mod reason;
mod records;
mod releases;
pub mod requester;
mod secret;
mod shares;
mod status;
mod timing;
pub mod worker;

pub use cashu::{Amount, MintUrl};
pub use cause::{Cause, Detail};
pub use disclosed::{Disclosed, Undisclosed};
pub use earnest_mints::{Features, LockKind};
pub use lock::{Lock, Spenders};
pub use machine::{Effect, Env, Input, Machine, Party, RoleState, Standing, Step};
pub use message::{Approval, BountyId, Ignored, Inbound, Signed};
pub use outbox::{Outbox, Outgoing, Route};
pub use reason::Reason;
pub use records::{Conduct, Count, Mark, OwnRecord, Records, Repute};
pub use releases::Unlock;
pub use secret::{Hash32, JobKey, KeySecret, Preimage, TokenText};
pub use status::{Role, RoleStatus, Stage};
pub use timing::{GRACE, MAX_LOCK, MAX_OPEN, QUOTE_WITHIN, RESTORABLE_FOR, RETAIN, START_WITHIN, Timing, retry_delay};

/// What most steps of the protocol give: a value, or why their input changed nothing.
type Result<T, E = Ignored> = std::result::Result<T, E>;
