//! The `limit` that pages are asked for with. Most relays lower one that is too high, but some refuse the filter.

use super::reasons;

/// Tried in this order at a relay that refuses a limit and states none that it takes.
const FALLBACKS: [usize; 2] = [500, 100];

/// The `limit` of a filter. `None` leaves it to the relay.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PageLimit(pub Option<usize>);

impl PageLimit {
    /// For a relay of which nothing is known.
    pub const USUAL: Self = Self(Some(5000));

    /// This limit, kept within the `max_limit` of the relay's NIP-11 document.
    pub fn within(self, max_limit: Option<usize>) -> Self {
        Self(self.0.map(|limit| limit.min(max_limit.unwrap_or(limit))))
    }

    /// The limit to try after the relay refused this one with `why`. `None` if a lower one would not help.
    pub fn after_denial(self, why: &str, max_limit: Option<usize>) -> Option<Self> {
        let refused = self.0?;
        if self.within(max_limit) != self {
            return Some(self.within(max_limit));
        }
        if !reasons::is_about_filter_limit(why) {
            return None;
        }
        Some(Self(FALLBACKS.into_iter().find(|fallback| *fallback < refused)))
    }
}
