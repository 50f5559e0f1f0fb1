//! Nostr relays and HTTP mailboxes, one outcome per relay. An acknowledgement is that relay's own `OK true`, a dead
//! relay is an error rather than an empty list, and a slow reader slows the relay down instead of losing events.
//!
//! Events come out parsed and matching their filter, with their signatures **not** yet checked.

mod connection;
mod information;
pub mod mailbox;
mod notices;
mod pacing;
mod paging;
mod pool;
mod raw_event;
mod reading;
mod reasons;
mod split;

use std::sync::Arc;

use futures_util::future::BoxFuture;
use nostr::{Event, Filter};
use tokio::sync::mpsc;
use url::Url;

pub use information::SizeLimit;
pub use pacing::{NotPublished, Pacer, Urgency};
pub use pool::Relays;
pub use raw_event::tags_are_light;

use crate::NetError;

/// Makes the filter of a subscription. It is called again at each reconnection, so that `since` can move on.
pub type FilterSource = Arc<dyn Fn() -> Filter + Send + Sync>;

#[derive(Debug)]
pub enum Delivery {
    Event(Box<Event>),
    /// This second filled a page even under a filter that cannot be split further, so the relay's cap may hide more of
    /// it. It comes once each time that the stored events are read.
    Crowded(nostr::Timestamp),
    /// The relay has sent all that it stores. What follows is live.
    CaughtUp(Url),
    /// The subscription broke or was refused, and will be opened again.
    Lost(Url, NetError),
}

/// Carries events to and from relays. It may drop, repeat, delay or reorder them.
pub trait Transport: Send + Sync {
    /// The relays that the operator chose. Any other is held to the policy for learnt addresses.
    fn inboxes(&self) -> &[Url];

    /// Sends an event. It is `Ok` only with the relay's acknowledgement of this very event.
    fn publish<'a>(&'a self, relay: &'a Url, event: &'a Event) -> BoxFuture<'a, Result<(), NetError>>;

    /// What the relay says that it takes. `None` if it cannot be asked.
    fn size_limit<'a>(&'a self, _relay: &'a Url) -> BoxFuture<'a, Option<SizeLimit>> {
        Box::pin(async { Some(SizeLimit::UNSTATED) })
    }

    /// Sends every stored event that matches to `sink`, page by page, whatever the relay's cap on one answer.
    fn fetch<'a>(
        &'a self,
        relay: &'a Url,
        filter: Filter,
        sink: mpsc::Sender<Delivery>,
    ) -> BoxFuture<'a, Result<(), NetError>>;

    /// Like [`Self::fetch`], then live, and again after every break, until `sink` is closed. A filter whose
    /// `limit` is 0 asks only for what comes live.
    fn follow<'a>(&'a self, relay: &'a Url, filter: FilterSource, sink: mpsc::Sender<Delivery>) -> BoxFuture<'a, ()>;
}
