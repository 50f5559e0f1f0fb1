//! Keeps a client's events within a relay's rate limit, once the relay has said `rate-limited:`.
//!
//! Such a relay gets nothing for a minute. After that the events that have waited go one at a time, the most urgent
//! first, and no faster than the relay was seen to take them.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::time::Duration;

use nostr::Event;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;
use url::Url;

use super::{Transport, reasons};
use crate::{Fault, NetError};

/// Relays count events by the minute. The second more allows for the way there.
const WINDOW: Duration = Duration::from_secs(61);
/// What the strictest public relays take in a minute. A process may see fewer accepted, if others share its address.
const LEAST_ALLOWANCE: usize = 8;
/// How many of those an event that nobody waits for leaves free.
const KEPT_FREE: usize = 3;

/// The order in which events that wait for a relay are sent.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    /// Locked money waits for the event.
    Money,
    /// Someone waits for the event.
    Usual,
    /// An offer on a request, which anyone can send for free. The newest goes first, so a flood holds up no later one.
    Offer,
    /// Another relay has the event already.
    SpareCopy,
}

/// Why a relay does not have an event.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum NotPublished {
    /// The relay limits us. [`Pacer::publish_in_turn`] waits until it no longer does.
    RateLimited,
    Failed(NetError),
}

/// Publishes events, and remembers which relays limit us.
#[derive(Default)]
pub struct Pacer {
    relays: Mutex<HashMap<Url, Pace>>,
    /// Woken whenever an event stops waiting.
    turns: Notify,
}

/// An event's position in the line for a relay: its urgency, then its number, which for an offer counts down.
type Position = (Urgency, i64);

#[derive(Default)]
struct Pace {
    /// When the relay took each event of the last minute, oldest first.
    accepted: VecDeque<Instant>,
    silent_until: Option<Instant>,
    /// How many events the relay had taken in the minute before it last refused one.
    allowance: usize,
    line: BTreeSet<Position>,
    last_number: i64,
    /// The event from the line that is on its way.
    sending: Option<Position>,
}

impl Pace {
    fn forget_before(&mut self, now: Instant) {
        self.silent_until.take_if(|until| *until <= now);
        while self.accepted.front().is_some_and(|time| *time + WINDOW <= now) {
            self.accepted.pop_front();
        }
    }

    fn is_limited(&self) -> bool {
        self.silent_until.is_some() || !self.line.is_empty()
    }

    /// Lets the event at `position` be sent now, or says when to try again.
    fn take_turn(&mut self, position: Position) -> Result<(), Instant> {
        if self.sending.is_some() || self.line.first() != Some(&position) {
            return Err(Instant::now() + WINDOW);
        }
        if let Some(until) = self.silent_until {
            return Err(until);
        }
        if let Some(oldest) = self.accepted.len().checked_sub(self.allowance.max(LEAST_ALLOWANCE)) {
            return Err(self.accepted[oldest] + WINDOW);
        }
        self.sending = Some(position);
        Ok(())
    }

    fn join_line(&mut self, urgency: Urgency) -> Position {
        self.last_number += 1;
        let position = (urgency, if urgency == Urgency::Offer { -self.last_number } else { self.last_number });
        self.line.insert(position);
        position
    }

    fn leave_line(&mut self, position: Position) {
        self.line.remove(&position);
        self.sending.take_if(|sending| *sending == position);
    }
}

impl Pacer {
    /// Sends the event now, unless the relay limits us.
    pub async fn publish(&self, transport: &dyn Transport, relay: &Url, event: &Event) -> Result<(), NotPublished> {
        if self.with(relay, |pace| pace.is_limited()) {
            return Err(NotPublished::RateLimited);
        }
        self.send(transport, relay, event).await
    }

    /// Whether an event that nobody waits for is unlikely to take the place of one that matters: we have sent the relay
    /// little, or it has taken more than a strict one would without ever refusing.
    pub fn has_room_to_spare(&self, relay: &Url) -> bool {
        self.with(relay, |pace| {
            let is_quiet = pace.accepted.len() + KEPT_FREE < LEAST_ALLOWANCE;
            let is_generous = pace.accepted.len() > LEAST_ALLOWANCE && pace.allowance == 0;
            !pace.is_limited() && (is_quiet || is_generous)
        })
    }

    /// Sends the event now or, if the relay limits us, in its turn.
    pub async fn publish_or_wait(&self, transport: &dyn Transport, relay: &Url, event: &Event) -> Result<(), NetError> {
        match self.publish(transport, relay, event).await {
            Ok(()) => Ok(()),
            Err(NotPublished::Failed(error)) => Err(error),
            Err(NotPublished::RateLimited) => self.publish_in_turn(transport, relay, event, Urgency::Usual).await,
        }
    }

    /// Sends the event to a relay that limits us, once the limit allows it and nothing more urgent waits.
    pub async fn publish_in_turn(
        &self,
        transport: &dyn Transport,
        relay: &Url,
        event: &Event,
        urgency: Urgency,
    ) -> Result<(), NetError> {
        let position = self.with(relay, |pace| pace.join_line(urgency));
        // The event leaves the line also if the caller stops waiting.
        scopeguard::defer! {
            self.with(relay, |pace| pace.leave_line(position));
            self.turns.notify_waiters();
        }
        loop {
            let line_moved = self.turns.notified();
            if let Err(try_again_at) = self.with(relay, |pace| pace.take_turn(position)) {
                tokio::time::timeout_at(try_again_at, line_moved).await.ok();
                continue;
            }
            match self.send(transport, relay, event).await {
                Ok(()) => return Ok(()),
                Err(NotPublished::Failed(error)) => return Err(error),
                Err(NotPublished::RateLimited) => {}
            }
            self.with(relay, |pace| pace.sending = None);
            self.turns.notify_waiters();
        }
    }

    async fn send(&self, transport: &dyn Transport, relay: &Url, event: &Event) -> Result<(), NotPublished> {
        match transport.publish(relay, event).await {
            Ok(()) => {
                self.with(relay, |pace| pace.accepted.push_back(Instant::now()));
                Ok(())
            }
            Err(error) if is_rate_limit(&error.fault) => {
                self.with(relay, |pace| {
                    pace.silent_until = Some(Instant::now() + WINDOW);
                    pace.allowance = pace.accepted.len();
                });
                Err(NotPublished::RateLimited)
            }
            Err(error) => Err(NotPublished::Failed(error)),
        }
    }

    fn with<T>(&self, relay: &Url, change: impl FnOnce(&mut Pace) -> T) -> T {
        let now = Instant::now();
        let mut relays = self.relays.lock();
        if !relays.contains_key(relay) {
            // Strangers name relays, so those of which there is nothing to remember are dropped.
            relays.retain(|_, pace| {
                pace.forget_before(now);
                pace.is_limited() || !pace.accepted.is_empty()
            });
        }
        let pace = relays.entry(relay.clone()).or_default();
        pace.forget_before(now);
        change(pace)
    }
}

fn is_rate_limit(fault: &Fault) -> bool {
    match fault {
        Fault::Refused(why) => reasons::is_rate_limit(why),
        other => *other == Fault::Status(429),
    }
}
