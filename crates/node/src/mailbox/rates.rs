//! What has passed in the current ten seconds. Behind a proxy all callers have one address, so authors are counted.

use std::collections::HashMap;

use nostr::{PublicKey, Timestamp};

use super::Bounds;

const WINDOW_SECS: u64 = 10;

pub struct Rates {
    bounds: Bounds,
    window: u64,
    by_author: HashMap<PublicKey, u32>,
    taken: u64,
    served: u64,
}

impl Rates {
    pub fn new(bounds: Bounds) -> Self {
        Self { bounds, window: 0, by_author: HashMap::new(), taken: 0, served: 0 }
    }

    /// Whether an event is within the rates. If it is, it is counted.
    pub fn may_write(&mut self, author: PublicKey, bytes: u64, now: Timestamp) -> bool {
        self.turn(now);
        let is_allowed = self.taken + bytes <= self.bounds.bytes_taken
            && self.by_author.get(&author).is_none_or(|events| *events < self.bounds.events_per_author);
        if is_allowed {
            *self.by_author.entry(author).or_default() += 1;
            self.taken += bytes;
        }
        is_allowed
    }

    pub fn may_read(&mut self, now: Timestamp) -> bool {
        self.turn(now);
        self.served < self.bounds.bytes_served
    }

    pub fn count_served(&mut self, bytes: u64) {
        self.served += bytes;
    }

    fn turn(&mut self, now: Timestamp) {
        let window = now.as_secs() / WINDOW_SECS;
        if window != self.window {
            *self = Self { window, ..Self::new(self.bounds) };
        }
    }
}
