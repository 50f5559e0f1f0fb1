//! Follows subscriptions, and hands each event that they bring to the role's handler once.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use earnest_net::relay::{Delivery, FilterSource};
use earnest_protocol::message::{FEEDBACK_KIND, REQUEST_KIND, RESULT_KIND};
use earnest_protocol::{BountyId, Ignored, Inbound, MAX_OPEN};
use futures_util::future::join_all;
use nostr::{Event, EventId, Filter, Kind, PublicKey};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use super::backlog::is_worth_keeping;
use super::{Engine, Role};
use crate::{Error, Result};

/// How much earlier than our own clock would suggest another party's event may be dated.
pub const SINCE_SLACK: u64 = 10 * 60;
/// How many ids or keys go in one filter, since some relays take no message over 16 KiB.
pub const BOUNTIES_PER_FILTER: usize = 200;
/// A daemon reports that it is ready after this long even if a relay has not sent all that it stores.
pub const READY_WAIT: Duration = Duration::from_millis(500);

/// What a role does with an event that has come.
pub type Handler<R> = fn(&Arc<Engine<R>>, &Inbound) -> Result<()>;

/// Nothing is sent on this. Its channel closes when all subscriptions that hold a clone have had their relays' answers.
pub type Ready = mpsc::Sender<()>;

/// What a subscription is for, which decides what has to be fetched besides.
#[derive(Clone, Copy)]
pub(super) enum Subject<'a> {
    /// Requests and cancellations from anyone.
    Strangers,
    /// What is addressed to us from now on. What the open bounties have missed is fetched by their ids.
    NewForUs,
    /// All events of these bounties.
    Bounties(&'a [BountyId]),
}

impl<R: Role> Engine<R> {
    /// The filter for all that is said about these bounties after their requests.
    pub(super) fn events_of(&self, ids: &[BountyId]) -> Filter {
        let filter = Filter::new().kinds([FEEDBACK_KIND, RESULT_KIND]).events(ids.iter().map(|id| id.0));
        if self.role.follows_cancellations() { filter.kind(Kind::EventDeletion) } else { filter }
    }

    /// The filter for the requests that name one of these Oracles and can still be open.
    pub fn requests_for(&self, oracles: Vec<PublicKey>) -> FilterSource {
        let node = self.node.clone();
        Arc::new(move || {
            Filter::new().kind(REQUEST_KIND).pubkeys(oracles.clone()).since(node.now() - MAX_OPEN - SINCE_SLACK)
        })
    }

    /// The filter for all that is addressed to us from now on. What is stored is mostly about settled bounties.
    fn new_events_for_us(&self) -> FilterSource {
        let node = self.node.clone();
        Arc::new(move || {
            // An event that waited for its relay arrives long after its date.
            let oldest = match node.store.awaiting_since::<R::Machine>() {
                Ok(oldest) => oldest.unwrap_or(node.now()),
                Err(_) => 0.into(),
            };
            Filter::new()
                .kinds([FEEDBACK_KIND, RESULT_KIND])
                .pubkey(node.public_key())
                .since(oldest - SINCE_SLACK - node.settings.timing.skew)
                .limit(0)
        })
    }

    /// Follows all that is addressed to us on these relays, and what the filters match, for as long as the engine runs.
    /// Returns once the relays have answered.
    pub async fn follow_inboxes(self: &Arc<Self>, relays: Vec<Url>, filters: Vec<FilterSource>, handler: Handler<R>) {
        let engine = self.clone();
        let (ready, mut is_ready) = mpsc::channel(1);
        self.spawn(async move { engine.follow_as_inboxes(&relays, &filters, Some(ready), handler).await });
        tokio::time::timeout(READY_WAIT, is_ready.recv()).await.ok();
    }

    /// As [`Self::follow_inboxes`], until the call is dropped.
    pub async fn follow_as_inboxes(
        self: &Arc<Self>,
        relays: &[Url],
        filters: &[FilterSource],
        ready: Option<Ready>,
        handler: Handler<R>,
    ) {
        let addressed = [self.new_events_for_us()];
        tokio::join!(
            self.follow(relays, &addressed, ready.clone(), handler, Subject::NewForUs),
            self.follow(relays, filters, ready, handler, Subject::Strangers),
        );
    }

    /// How many of our own relays cannot be read at present.
    pub fn inboxes_down(&self) -> usize {
        self.inboxes_down.lock().len()
    }

    /// Handles what these relays send under the filters, until the call is dropped.
    pub(super) async fn follow(
        self: &Arc<Self>,
        relays: &[Url],
        filters: &[FilterSource],
        mut ready: Option<Ready>,
        handler: Handler<R>,
        subject: Subject<'_>,
    ) {
        // One at a time, as there can be a call of this for each relay that a stranger has named.
        let (sink, mut deliveries) = mpsc::channel(1);
        let transport = &self.node.transport;
        let mut subscriptions = Vec::new();
        for relay in relays {
            subscriptions.extend(filters.iter().map(|filter| transport.follow(relay, filter.clone(), sink.clone())));
        }
        let mut unanswered = subscriptions.len();
        let mut fetches = HashMap::new();
        let reading = async {
            while let Some(delivery) = deliveries.recv().await {
                if let Delivery::CaughtUp(_) | Delivery::Lost(..) = delivery {
                    unanswered = unanswered.saturating_sub(1);
                }
                match (delivery, subject) {
                    (Delivery::Event(event), _) => {
                        self.handle_once(*event, handler);
                        // A flood must not keep the tasks on this thread from running.
                        tokio::task::yield_now().await;
                    }
                    (Delivery::CaughtUp(relay), _) => {
                        self.inboxes_down.lock().remove(&relay);
                        if let Subject::NewForUs = subject {
                            let fetch = tokio::spawn(self.clone().fetch_for_open_bounties(relay.clone(), handler));
                            fetches.insert(relay, AbortOnDropHandle::new(fetch));
                        }
                    }
                    (Delivery::Lost(relay, error), _) => {
                        if transport.inboxes().contains(&relay) && self.inboxes_down.lock().insert(relay.clone()) {
                            tracing::warn!(relay = relay.host_str(), "the relay {error}; trying again");
                        }
                    }
                    (Delivery::Crowded(second), Subject::Bounties(ids)) => {
                        self.spawn(self.clone().reread_second(relays.to_vec(), ids.to_vec(), second, handler));
                    }
                    (Delivery::Crowded(second), _) => {
                        tracing::debug!("a relay may hold more requests dated {second} than it will send");
                    }
                }
                if unanswered == 0 {
                    drop(ready.take());
                }
            }
        };
        // In this order an event is handled in the poll that parses it. Parsed events that wait fragment the heap.
        tokio::join!(biased; join_all(subscriptions), reading);
    }

    /// Handles an event unless it was seen lately or has changed its bounty. If it cannot be taken now, it joins the backlog.
    pub(super) fn handle_once(self: &Arc<Self>, event: Event, handler: Handler<R>) {
        let id = event.id;
        let bounty_id = match event.tags.event_ids().next() {
            Some(request) if event.kind != REQUEST_KIND => BountyId(*request),
            _ => BountyId(id),
        };
        let is_seen = self.seen.lock().contains_key(&id);
        if is_seen || self.node.store.has_taken::<R::Machine>(bounty_id, id).unwrap_or(false) {
            return;
        }
        // Only a checked event counts as seen, or a forgery with its id could shut it out.
        let inbound = match Inbound::new(event) {
            Ok(inbound) => inbound,
            Err(forged) => return tracing::debug!("event {id} was ignored: {forged}"),
        };
        match handler(self, &inbound) {
            Err(error) if is_worth_keeping(&error) => {
                self.seen.lock().insert(id, ());
                if let Some(dropped) = self.backlog.keep(inbound, handler, &error) {
                    self.seen.lock().remove(&dropped.event().id);
                }
            }
            outcome => self.note_handled(id, outcome),
        }
    }

    pub(super) fn note_handled(&self, event: EventId, outcome: Result<()>) {
        if let Err(reason) = &outcome {
            tracing::debug!("event {event} was ignored: {reason}");
        }
        match outcome {
            // Its time may yet come, and its sender sends it again.
            Err(Error::NotPossible(Ignored::Untimely)) => self.seen.lock().remove(&event),
            _ => self.seen.lock().insert(event, ()),
        };
    }
}
