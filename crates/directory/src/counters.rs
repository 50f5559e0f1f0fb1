use std::collections::BTreeMap;

use serde::Serialize;

pub(crate) const RECEIVED: &str = "received";
pub(crate) const ACCEPTED: &str = "accepted";
pub(crate) const STALE: &str = "stale";
pub(crate) const BOUND: &str = "bound";
pub(crate) const NOT_BOUND: &str = "not_bound";
pub(crate) const UNKNOWN: &str = "unknown";

/// Totals by name. Any name but those above is a reason of Layer A.
pub(crate) type Tally = BTreeMap<String, u64>;

/// Only `pending` ever falls. Each event received is refused, accepted or stale.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, schemars::JsonSchema)]
pub struct Counters {
    pub received: u64,
    pub refused: u64,
    pub refused_by_reason: BTreeMap<String, u64>,
    /// Inserted, or replacing an older event.
    pub accepted: u64,
    pub stale: u64,
    /// Verdicts of Layer B, one for each signer of a URL each time that it is checked.
    pub bound: u64,
    pub not_bound: u64,
    pub unknown: u64,
    /// URLs whose check is due.
    pub pending: u64,
}

impl Counters {
    pub(crate) fn new(mut tally: Tally, pending: u64) -> Self {
        tally.retain(|_, count| *count > 0);
        let [received, accepted, stale, bound, not_bound, unknown] =
            [RECEIVED, ACCEPTED, STALE, BOUND, NOT_BOUND, UNKNOWN].map(|name| tally.remove(name).unwrap_or(0));
        Self {
            received,
            refused: tally.values().sum(),
            refused_by_reason: tally,
            accepted,
            stale,
            bound,
            not_bound,
            unknown,
            pending,
        }
    }
}
