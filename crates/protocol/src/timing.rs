//! Spans of time, in seconds. Each party enforces them on its own clock.

use std::time::Duration;

use nostr::Timestamp;
use serde::{Deserialize, Serialize};

pub(crate) const DAY: u64 = 24 * 60 * 60;

/// The furthest locktime that a Worker or an Oracle takes.
pub const MAX_LOCK: u64 = 7 * DAY;
/// How long after the locktime an Oracle keeps what it approved, and a Requester leaves an approved escrow alone.
pub const RETAIN: u64 = 7 * DAY;
/// The longest that a request may wait for quotes. Asking is free, so what it makes others store must expire.
pub const MAX_OPEN: u64 = DAY;
/// How long after its request a home that was lost can still find an escrow from its seed.
pub const RESTORABLE_FOR: u64 = 90 * DAY;
/// How long the other Oracles are waited for once t have answered. Each that comes is one more that may fail.
pub const GRACE: u64 = 5;
/// How long a Worker that is hired for a page may be without a live session, or silent in one, before it is dropped.
pub const START_WITHIN: u64 = 10;
/// How long after a request an idle Worker has quoted for it. A further try waits no longer for a quote.
pub const QUOTE_WITHIN: u64 = 7;

// A request that waited as long as it may must still be able to get as long again for the work.
const _: () = assert!(2 * MAX_OPEN < MAX_LOCK);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Timing {
    /// How far two clocks may differ.
    pub skew: u64,
    /// The time between deadline and locktime, in which the Oracle judges and the Worker redeems unopposed.
    pub margin: u64,
    /// How long a Worker waits for its release before it asks for it.
    pub release_wait: u64,
}

impl Default for Timing {
    fn default() -> Self {
        Self { skew: 60, margin: 15 * 60, release_wait: 30 }
    }
}

/// The pause after a try that failed, given how many failed before it: 2, 4 and 8 s, then a minute.
pub fn retry_delay(earlier_failures: u32) -> Duration {
    Duration::from_secs(if earlier_failures < 3 { 2 << earlier_failures } else { 60 })
}

/// A wait of [`GRACE`] that is begun once.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Grace {
    #[default]
    NotBegun,
    Until(Timestamp),
    Over,
}

impl Grace {
    /// Begins the wait, or ends it if it is due or nobody is awaited. It takes a quarter of the time left at most.
    pub fn advance(&mut self, now: Timestamp, limit: Timestamp, is_anyone_awaited: bool) {
        if *self == Self::NotBegun {
            *self = Self::Until(now + GRACE.min((limit - now).as_secs() / 4));
        }
        if !is_anyone_awaited || self.wake_at().is_some_and(|due| due <= now) {
            *self = Self::Over;
        }
    }

    pub fn wake_at(self) -> Option<Timestamp> {
        if let Self::Until(due) = self { Some(due) } else { None }
    }
}
