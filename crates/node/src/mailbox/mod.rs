//! The server side of a mailbox. It keeps the protocol's events for a while, within bounds on space and rate.
//!
//! Anyone can write to it, so it has two lanes. Events of those who have money at stake are *reserved*, and no flood
//! of others can push them out or hold them up.

mod routes;
mod store;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use earnest_net::relay::{mailbox::MailboxPage, tags_are_light};
use earnest_protocol::message::{Announcement, WorkerCounts, WorkerListing};
use earnest_protocol::{Ignored, Inbound};
use nostr::filter::MatchEventOptions;
use nostr::{Event, Filter, PublicKey, Timestamp};
use parking_lot::Mutex;
use tokio::sync::broadcast;

pub use self::routes::routes;
use self::store::MailboxStore;
pub use self::store::PageSize;
use crate::{Clock, Error};

/// The reserved bytes that one party gets in one bounty, so that a cheap bounty cannot empty the reserved lane.
const RESERVED_PER_PARTY: u64 = 2 << 20;
const MAX_ADDRESSEES: usize = 64;
const WINDOW_SECS: u64 = 10;

/// The limits of a mailbox. The three rates are each for ten seconds.
#[derive(Debug, Clone, Copy)]
pub struct Bounds {
    /// The size of each lane, past which its oldest events give way.
    pub stored_bytes: u64,
    pub events_per_author: u32,
    /// The bytes taken in events that are not reserved.
    pub bytes_taken: u64,
    pub bytes_served: u64,
}

impl Default for Bounds {
    fn default() -> Self {
        Self { stored_bytes: 128 << 20, events_per_author: 2000, bytes_taken: 16 << 20, bytes_served: 256 << 20 }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Refused {
    #[error("invalid: {0}")]
    Invalid(#[from] Ignored),
    #[error("rate-limited: try again in a few seconds")]
    RateLimited,
    #[error("error: try again later")]
    Storage(#[from] Error),
}

pub struct Mailbox {
    store: MailboxStore,
    rates: Mutex<Rates>,
    clock: Clock,
    arrivals: broadcast::Sender<Arc<Event>>,
}

impl Mailbox {
    /// Opens the mailbox in `file`, which only one process may have open.
    pub fn open(file: &Path, bounds: Bounds, clock: Clock) -> Result<Self, Error> {
        let store = MailboxStore::open(file, bounds.stored_bytes)?;
        Ok(Self { store, rates: Rates::new(bounds).into(), clock, arrivals: broadcast::Sender::new(256) })
    }

    /// Takes a stranger's event. `has_money_at_stake` says whether it may go in the reserved lane.
    pub fn post(&self, event: Event, has_money_at_stake: impl FnOnce(&Inbound) -> bool) -> Result<(), Refused> {
        let is_reserved = match Inbound::new(event.clone()) {
            Ok(inbound) => has_money_at_stake(&inbound) && self.store.reserved_by(&inbound)? < RESERVED_PER_PARTY,
            Err(Ignored::Foreign) => {
                check_addressable(event.clone(), (self.clock)())?;
                false
            }
            Err(other) => return Err(other.into()),
        };
        if event.tags.public_keys().count() > MAX_ADDRESSEES {
            return Err(Ignored::Tag("p").into());
        }
        // Readers skip an event with heavy tags, so the Oracle must not act on one either.
        if !tags_are_light(&serde_json::json!(event.tags).to_string()) {
            return Err(Ignored::TooLarge.into());
        }
        // A repeat costs its author nothing, or anyone could use up another's rate by replaying.
        if self.store.has(&event)? {
            return Ok(());
        }
        let bytes = if is_reserved { 0 } else { store::weight(&event) };
        if !self.rates.lock().may_write(event.pubkey, bytes, (self.clock)()) {
            return Err(Refused::RateLimited);
        }
        Ok(self.keep(&[&event], is_reserved)?)
    }

    /// Takes events with no check and at any rate. Readers are woken only after the last, so that one page has them all.
    pub fn keep(&self, events: &[&Event], is_reserved: bool) -> Result<(), Error> {
        let mut new = Vec::new();
        let stored = events.iter().try_for_each(|event| {
            if self.store.add(event, is_reserved, (self.clock)())? {
                new.push(Arc::new((*event).clone()));
            }
            Ok(())
        });
        for event in new {
            self.arrivals.send(event).ok();
        }
        stored
    }

    /// The next events that match. While there are none it waits, and is woken by the first to arrive.
    pub async fn page(
        &self,
        filters: &[Filter],
        after: u64,
        size: PageSize,
        wait: Duration,
    ) -> Result<MailboxPage, Error> {
        let mut arrivals = self.arrivals.subscribe();
        let page = self.store.page(filters, after, size)?;
        if !page.events.is_empty() || page.more == Some(true) || wait.is_zero() {
            return Ok(page);
        }
        // A reader that has fallen behind the arrivals looks again too.
        let next_match = async { while arrivals.recv().await.is_ok_and(|event| !matches(filters, &event)) {} };
        tokio::time::timeout(wait, next_match).await.ok();
        self.store.page(filters, page.cursor.as_u64().unwrap_or(after), size)
    }

    /// The cursor after which only events that are yet to come follow.
    pub fn newest_cursor(&self) -> Result<u64, Error> {
        Ok(self.store.page(&[], 0, PageSize::SMALL)?.cursor.as_u64().unwrap_or(0))
    }
}

/// Announcements, listings and counts are the only events that are taken without a bounty.
fn check_addressable(event: Event, now: Timestamp) -> Result<(), Ignored> {
    if event.kind == WorkerListing::KIND {
        WorkerListing::read(event, now).map(drop)
    } else if event.kind == WorkerCounts::KIND {
        WorkerCounts::read(event, now).map(drop)
    } else {
        Announcement::read(event).map(drop)
    }
}

fn matches(filters: &[Filter], event: &Event) -> bool {
    filters.iter().any(|filter| filter.match_event(event, MatchEventOptions::new()))
}

/// What has passed in the current ten seconds. Behind a proxy all callers have one address, so authors are counted.
struct Rates {
    bounds: Bounds,
    window: u64,
    by_author: HashMap<PublicKey, u32>,
    taken: u64,
    served: u64,
}

impl Rates {
    fn new(bounds: Bounds) -> Self {
        Self { bounds, window: 0, by_author: HashMap::new(), taken: 0, served: 0 }
    }

    /// Whether an event is within the rates. If it is, it is counted.
    fn may_write(&mut self, author: PublicKey, bytes: u64, now: Timestamp) -> bool {
        self.turn(now);
        let is_allowed = self.taken + bytes <= self.bounds.bytes_taken
            && self.by_author.get(&author).is_none_or(|events| *events < self.bounds.events_per_author);
        if is_allowed {
            *self.by_author.entry(author).or_default() += 1;
            self.taken += bytes;
        }
        is_allowed
    }

    fn may_read(&mut self, now: Timestamp) -> bool {
        self.turn(now);
        self.served < self.bounds.bytes_served
    }

    fn turn(&mut self, now: Timestamp) {
        let window = now.as_secs() / WINDOW_SECS;
        if window != self.window {
            *self = Self { window, ..Self::new(self.bounds) };
        }
    }
}
