//! The server side of a mailbox. It keeps the protocol's events for a while, within bounds on space and rate.
//!
//! Anyone can write to it, so it has two lanes. Events of those who have money at stake are *reserved*, and no flood
//! of others can push them out or hold them up.

mod rates;
mod routes;
mod store;

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use earnest_net::relay::{mailbox::MailboxPage, tags_are_light};
use earnest_protocol::message::Announcement;
use earnest_protocol::{Ignored, Inbound};
use nostr::filter::MatchEventOptions;
use nostr::{Event, Filter};
use tokio::sync::broadcast;

use self::rates::Rates;
pub use self::routes::routes;
use self::store::MailboxStore;
pub use self::store::PageSize;
use crate::{Clock, Error};

/// The reserved bytes that one party gets in one bounty, so that a cheap bounty cannot empty the reserved lane.
const RESERVED_PER_PARTY: u64 = 2 << 20;
const MAX_ADDRESSEES: usize = 64;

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
        Ok(Self {
            store: MailboxStore::open(file, bounds.stored_bytes)?,
            rates: Rates::new(bounds).into(),
            clock,
            arrivals: broadcast::Sender::new(256),
        })
    }

    /// Takes a stranger's event. `has_money_at_stake` says whether it may go in the reserved lane.
    pub fn post(&self, event: Event, has_money_at_stake: impl FnOnce(&Inbound) -> bool) -> Result<(), Refused> {
        let is_reserved = match Inbound::new(event.clone()) {
            Ok(inbound) => has_money_at_stake(&inbound) && self.store.reserved_by(&inbound)? < RESERVED_PER_PARTY,
            // An Oracle's announcement is the only event that is taken without a bounty.
            Err(Ignored::Foreign) => {
                Announcement::read(event.clone())?;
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
        if !self.rates().may_write(event.pubkey, bytes, (self.clock)()) {
            return Err(Refused::RateLimited);
        }
        Ok(self.keep(&event, is_reserved)?)
    }

    /// Takes an event with no check and at any rate.
    pub fn keep(&self, event: &Event, is_reserved: bool) -> Result<(), Error> {
        if self.store.add(event, is_reserved, (self.clock)())? {
            self.arrivals.send(event.clone().into()).ok();
        }
        Ok(())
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

    fn rates(&self) -> MutexGuard<'_, Rates> {
        self.rates.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn matches(filters: &[Filter], event: &Event) -> bool {
    filters.iter().any(|filter| filter.match_event(event, MatchEventOptions::new()))
}
