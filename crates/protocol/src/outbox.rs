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
    /// Retried until a relay acknowledges it or this time passes. `None` is a resend, which is tried once: some relays
    /// never acknowledge a duplicate.
    pub until: Option<Timestamp>,
}

impl Outbox {
    pub fn get(&self, id: EventId) -> Option<&Outgoing> {
        self.0.iter().find(|outgoing| outgoing.event.id == id)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Outgoing> {
        self.0.iter()
    }

    pub(crate) fn send(&mut self, event: &Event, to: &[Url], until: Timestamp) {
        self.push(event, to, Some(until));
    }

    pub(crate) fn resend(&mut self, event: &Event, to: &[Url]) {
        self.push(event, to, None);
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

    fn push(&mut self, event: &Event, to: &[Url], until: Option<Timestamp>) {
        match self.0.iter_mut().find(|outgoing| outgoing.event.id == event.id) {
            Some(waiting) => waiting.to = distinct(waiting.to.iter().chain(to)),
            None => self.0.push(Outgoing { event: event.clone(), to: to.to_vec(), until }),
        }
    }
}

/// The URLs without repeats, in the order given.
pub(crate) fn distinct<'a>(urls: impl IntoIterator<Item = &'a Url>) -> Vec<Url> {
    urls.into_iter().unique().cloned().collect()
}
