use std::collections::BTreeMap;

use serde::Serialize;

pub(crate) const RECEIVED: &str = "received";
pub(crate) const ACCEPTED: &str = "accepted";
pub(crate) const STALE: &str = "stale";
pub(crate) const BOUND: &str = "bound";
pub(crate) const NOT_BOUND: &str = "not_bound";
pub(crate) const UNKNOWN: &str = "unknown";

/// Totals by name. Any name but those above is that of a [`crate::BadEvent`].
pub(crate) type Tally = BTreeMap<String, u64>;

/// What the directory has done. Each event received is refused, accepted or stale. Only `pending` ever falls.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, schemars::JsonSchema)]
pub struct Counters {
    pub received: u64,
    pub refused: u64,
    pub refused_by_reason: BTreeMap<String, u64>,
    /// Events that were inserted, or that replaced an older one.
    pub accepted: u64,
    pub stale: u64,
    /// The results of Layer B, one for each signer of a URL each time that it is checked.
    pub bound: u64,
    pub not_bound: u64,
    pub unknown: u64,
    /// URLs whose check is due.
    pub pending: u64,
}

impl Counters {
    pub(crate) fn new(mut tally: Tally, pending: u64) -> Self {
        tally.retain(|_, count| *count > 0);
        let mut take = |name| tally.remove(name).unwrap_or(0);
        Self {
            received: take(RECEIVED),
            accepted: take(ACCEPTED),
            stale: take(STALE),
            bound: take(BOUND),
            not_bound: take(NOT_BOUND),
            unknown: take(UNKNOWN),
            refused: tally.values().sum(),
            refused_by_reason: tally,
            pending,
        }
    }
}
