//! From subscriptions to steps.

use std::collections::{HashSet, VecDeque};
use std::sync::{Arc, MutexGuard, PoisonError};
use std::time::Duration;

use earnest_net::relay::{Delivery, FilterSource};
use earnest_protocol::message::{FEEDBACK_KIND, REQUEST_KIND, RESULT_KIND};
use earnest_protocol::{Ignored, Inbound, MAX_OPEN, Machine, QueryId};
use futures_util::future::join_all;
use nostr::{Event, EventId, Filter, PublicKey};
use tokio::sync::{mpsc, oneshot};
use url::Url;

use super::{Engine, Role};
use crate::{Error, stored_events};

const SEEN_CAPACITY: usize = 8192;
/// How much earlier than our own clock would suggest another party's event may be dated.
const SINCE_SLACK: u64 = 10 * 60;
const CATCH_UP_TIME: Duration = Duration::from_secs(5);
/// A daemon reports that it is ready after this long even if a relay has not sent all that it stores.
pub const READY_WAIT: Duration = Duration::from_millis(500);

/// The events last handled. Each arrives once from every relay, and a repeat would cost a resend.
#[derive(Default)]
pub struct Seen {
    ids: HashSet<EventId>,
    order: VecDeque<EventId>,
}

impl Seen {
    fn add(&mut self, id: EventId) {
        if self.ids.insert(id) {
            self.order.push_back(id);
        }
        if self.order.len() > SEEN_CAPACITY {
            self.order.pop_front().map(|oldest| self.ids.remove(&oldest));
        }
    }
}

pub(super) fn events_of(queries: &[QueryId]) -> Filter {
    Filter::new().kinds([FEEDBACK_KIND, RESULT_KIND]).events(queries.iter().map(|id| id.0))
}

impl<R: Role> Engine<R> {
    /// The requests that name one of these Oracles and can still be open.
    pub fn requests_for(&self, oracles: Vec<PublicKey>) -> FilterSource {
        let node = self.node.clone();
        Arc::new(move || {
            Filter::new().kind(REQUEST_KIND).pubkeys(oracles.clone()).since(node.now() - MAX_OPEN - SINCE_SLACK)
        })
    }

    /// All that is addressed to us, back to the oldest query that could have missed something.
    pub fn events_for_us(&self) -> FilterSource {
        let node = self.node.clone();
        Arc::new(move || {
            let oldest =
                node.store.awaiting_since::<R::Machine>().map_or(0.into(), |oldest| oldest.unwrap_or(node.now()));
            Filter::new()
                .kinds([FEEDBACK_KIND, RESULT_KIND])
                .pubkey(node.public_key())
                .since(oldest - SINCE_SLACK - node.settings.timing.skew)
        })
    }

    /// Follows these relays for as long as the engine runs. Returns once they have answered.
    pub async fn follow_inboxes(
        self: &Arc<Self>,
        relays: Vec<Url>,
        filters: Vec<FilterSource>,
        handle: fn(&Arc<Self>, Inbound) -> Result<(), Error>,
    ) {
        let (engine, (ready, is_ready)) = (self.clone(), oneshot::channel());
        self.spawn(async move { engine.follow(&relays, &filters, Some(ready), handle).await });
        tokio::time::timeout(READY_WAIT, is_ready).await.ok();
    }

    /// How many of our own relays cannot be read at present.
    pub fn inboxes_down(&self) -> usize {
        self.down().len()
    }

    fn down(&self) -> MutexGuard<'_, HashSet<Url>> {
        self.down.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) async fn follow(
        self: &Arc<Self>,
        relays: &[Url],
        filters: &[FilterSource],
        mut ready: Option<oneshot::Sender<()>>,
        handle: fn(&Arc<Self>, Inbound) -> Result<(), Error>,
    ) {
        // One at a time, as there can be a call of this for each relay that a stranger has named.
        let (sink, mut deliveries) = mpsc::channel(1);
        let transport = &self.node.transport;
        let mut subscriptions = Vec::new();
        for relay in relays {
            subscriptions.extend(filters.iter().map(|filter| transport.follow(relay, filter.clone(), sink.clone())));
        }
        let mut unanswered = subscriptions.len();
        let reading = async {
            while let Some(delivery) = deliveries.recv().await {
                match delivery {
                    Delivery::Event(event) => {
                        self.handle_once(*event, handle);
                        // A flood must not keep the tasks on this thread from running.
                        tokio::task::yield_now().await;
                        continue;
                    }
                    Delivery::CaughtUp(relay) => drop(self.down().remove(&relay)),
                    Delivery::Lost(relay, error)
                        if transport.inboxes().contains(&relay) && self.down().insert(relay.clone()) =>
                    {
                        tracing::warn!(relay = relay.host_str(), "the relay {error}; trying again");
                    }
                    Delivery::Lost(..) => {}
                    Delivery::Crowded(_) => continue,
                }
                unanswered = unanswered.saturating_sub(1);
                ready.take_if(|_| unanswered == 0);
            }
        };
        tokio::join!(join_all(subscriptions), reading);
    }

    fn handle_once(self: &Arc<Self>, event: Event, handle: fn(&Arc<Self>, Inbound) -> Result<(), Error>) {
        let (id, seen) = (event.id, || self.seen.lock().unwrap_or_else(PoisonError::into_inner));
        let query =
            QueryId(event.tags.event_ids().next().copied().filter(|_| event.kind != REQUEST_KIND).unwrap_or(id));
        if seen().ids.contains(&id) || self.node.store.has_taken::<R::Machine>(query, id).unwrap_or(false) {
            return;
        }
        // Only a checked event counts as seen, or a forgery with its id could shut it out.
        match Inbound::new(event).map(|inbound| handle(self, inbound)) {
            Err(forged) => tracing::debug!("event {id} was ignored: {forged}"),
            Ok(Err(error @ Error::Storage(_))) => tracing::warn!("event {id} was not stored: {error}"),
            // Its time may yet come, and its sender sends it again.
            Ok(Err(Error::NotPossible(Ignored::Untimely))) => tracing::debug!("event {id} was ignored as untimely"),
            Ok(handled) => {
                if let Err(reason) = handled {
                    tracing::debug!("event {id} was ignored: {reason}");
                }
                seen().add(id);
            }
        }
    }

    /// For a query that is taken up again. What happened meanwhile comes before the clock, which would call it expired.
    pub async fn catch_up_if_waiting(self: &Arc<Self>, machine: &R::Machine) {
        if machine.awaits_events() {
            self.catch_up(machine.id(), machine.relays()).await;
        }
    }

    /// Steps a query with all that these relays store about it. A relay that is down is skipped.
    pub async fn catch_up(self: &Arc<Self>, id: QueryId, relays: &[Url]) {
        let handle = |event| {
            if let Err(reason) = Inbound::new(event).map_err(Error::from).and_then(|inbound| self.receive(&inbound)) {
                tracing::debug!("an event of {id} was ignored: {reason}");
            }
        };
        stored_events::for_each(&*self.node.transport, relays, events_of(&[id]), CATCH_UP_TIME, handle).await.ok();
    }
}
