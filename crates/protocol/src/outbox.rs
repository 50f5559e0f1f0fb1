//! Events that are stored and not yet delivered.

use itertools::Itertools;
use nostr::{Event, EventId, Timestamp};
use serde::{Deserialize, Serialize};
use url::Url;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outbox(Vec<Outgoing>);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outgoing {
    pub event: Event,
    /// Where it goes besides the sender's own relays, in order of importance.
    pub to: Vec<Url>,
    /// The mailboxes that are tried first. If all of them take it, it goes to no relay.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub via: Vec<Url>,
    /// Retried until a relay acknowledges it or this time passes. `None` is a resend, which is tried once: some relays
    /// never acknowledge a duplicate.
    pub until: Option<Timestamp>,
}

/// Where an event is to go: to these mailboxes if there are any and all of them take it, and else to the relays.
#[derive(Debug, Clone, Default)]
pub struct Route {
    pub mailboxes: Vec<Url>,
    pub relays: Vec<Url>,
}

impl<Relays: AsRef<[Url]> + ?Sized> From<&Relays> for Route {
    fn from(relays: &Relays) -> Self {
        Self { mailboxes: Vec::new(), relays: relays.as_ref().to_vec() }
    }
}

impl Outbox {
    pub fn get(&self, id: EventId) -> Option<&Outgoing> {
        self.0.iter().find(|outgoing| outgoing.event.id == id)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Outgoing> {
        self.0.iter()
    }

    pub(crate) fn send(&mut self, event: &Event, route: impl Into<Route>, until: Timestamp) {
        self.push(event, route.into(), Some(until));
    }

    pub(crate) fn resend(&mut self, event: &Event, route: impl Into<Route>) {
        self.push(event, route.into(), None);
    }

    pub(crate) fn remove(&mut self, id: EventId) {
        self.0.retain(|outgoing| outgoing.event.id != id);
    }

    pub(crate) fn clear(&mut self) {
        self.0.clear();
    }

    pub(crate) fn drop_expired(&mut self, now: Timestamp) {
        self.0.retain(|outgoing| outgoing.until.is_none_or(|until| now < until));
    }

    pub(crate) fn next_expiry(&self) -> Option<Timestamp> {
        self.0.iter().filter_map(|outgoing| outgoing.until).min()
    }

    fn push(&mut self, event: &Event, Route { mailboxes, relays }: Route, until: Option<Timestamp>) {
        let Some(waiting) = self.0.iter_mut().find(|outgoing| outgoing.event.id == event.id) else {
            return self.0.push(Outgoing { event: event.clone(), to: relays, via: mailboxes, until });
        };
        waiting.to = distinct(waiting.to.iter().chain(&relays));
        let are_relays_wanted = waiting.via.is_empty() || mailboxes.is_empty();
        waiting.via = if are_relays_wanted { Vec::new() } else { distinct(waiting.via.iter().chain(&mailboxes)) };
    }
}

/// The URLs without repeats, in the order given.
pub(crate) fn distinct<'a>(urls: impl IntoIterator<Item = &'a Url>) -> Vec<Url> {
    urls.into_iter().unique().cloned().collect()
}
