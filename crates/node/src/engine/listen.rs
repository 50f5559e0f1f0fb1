//! From subscriptions to steps.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::{Arc, MutexGuard, PoisonError};
use std::time::Duration;

use earnest_net::relay::{Delivery, FilterSource};
use earnest_protocol::message::{FEEDBACK_KIND, REQUEST_KIND, RESULT_KIND};
use earnest_protocol::{BountyId, Ignored, Inbound, MAX_OPEN, retry_delay};
use futures_util::future::join_all;
use nostr::{Event, EventId, Filter, PublicKey, Timestamp};
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use super::backlog::Backlog;
use super::{Engine, Role};
use crate::Error;

const SEEN_CAPACITY: usize = 8192;
/// How much earlier than our own clock would suggest another party's event may be dated.
const SINCE_SLACK: u64 = 10 * 60;
/// Some relays take no message over 16 KiB.
pub(super) const QUERIES_PER_FILTER: usize = 200;
/// A daemon reports that it is ready after this long even if a relay has not sent all that it stores.
pub const READY_WAIT: Duration = Duration::from_millis(500);

/// What a role does with an event that has come.
pub type Handler<R> = fn(&Arc<Engine<R>>, &Inbound) -> Result<(), Error>;

/// What a subscription is for, which decides what has to be fetched besides.
#[derive(Clone, Copy)]
pub(super) enum Subject<'a> {
    /// Requests and cancellations from anyone.
    Strangers,
    /// What is addressed to us from now on. What the open bounties have missed is fetched by their ids.
    NewForUs,
    Queries(&'a [BountyId]),
}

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

pub(super) fn events_of(queries: &[BountyId]) -> Filter {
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

    /// All that is addressed to us from now on. What is stored is mostly about settled bounties, and is not asked for.
    fn new_events_for_us(&self) -> FilterSource {
        let node = self.node.clone();
        Arc::new(move || {
            // An event that waited for its relay arrives long after its date.
            let oldest =
                node.store.awaiting_since::<R::Machine>().map_or(0.into(), |oldest| oldest.unwrap_or(node.now()));
            Filter::new()
                .kinds([FEEDBACK_KIND, RESULT_KIND])
                .pubkey(node.public_key())
                .since(oldest - SINCE_SLACK - node.settings.timing.skew)
                .limit(0)
        })
    }

    /// Follows all that is addressed to us on these relays, and what the filters match, for as long as the engine runs.
    /// Returns once the relays have answered.
    pub async fn follow_inboxes(self: &Arc<Self>, relays: Vec<Url>, filters: Vec<FilterSource>, handle: Handler<R>) {
        let engine = self.clone();
        let (ready, is_ready) = oneshot::channel();
        self.spawn(async move { engine.follow_as_inboxes(&relays, &filters, Some(ready), handle).await });
        tokio::time::timeout(READY_WAIT, is_ready).await.ok();
    }

    /// As [`Self::follow_inboxes`], until the call is dropped. `ready` is dropped once the relays have answered.
    pub async fn follow_as_inboxes(
        self: &Arc<Self>,
        relays: &[Url],
        filters: &[FilterSource],
        ready: Option<oneshot::Sender<()>>,
        handle: Handler<R>,
    ) {
        let (addressed_ready, is_addressed_ready) = oneshot::channel();
        let (matching_ready, is_matching_ready) = oneshot::channel();
        let addressed = [self.new_events_for_us()];
        tokio::join!(
            self.follow(relays, &addressed, Some(addressed_ready), handle, Subject::NewForUs),
            self.follow(relays, filters, Some(matching_ready), handle, Subject::Strangers),
            async {
                let _ = tokio::join!(is_addressed_ready, is_matching_ready);
                drop(ready);
            }
        );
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
        handle: Handler<R>,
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
                match delivery {
                    Delivery::Event(event) => {
                        self.handle_once(*event, handle);
                        // A flood must not keep the tasks on this thread from running.
                        tokio::task::yield_now().await;
                        continue;
                    }
                    Delivery::CaughtUp(relay) => {
                        self.down().remove(&relay);
                        if let Subject::NewForUs = subject {
                            let fetch = self.clone().fetch_for_open_queries(relay.clone(), handle);
                            fetches.insert(relay, AbortOnDropHandle::new(tokio::spawn(fetch)));
                        }
                    }
                    Delivery::Lost(relay, error)
                        if transport.inboxes().contains(&relay) && self.down().insert(relay.clone()) =>
                    {
                        tracing::warn!(relay = relay.host_str(), "the relay {error}; trying again");
                    }
                    Delivery::Lost(..) => {}
                    Delivery::Crowded(second) => {
                        if let Subject::Queries(ids) = subject {
                            self.fetch_parties_events(relays, ids, second, handle);
                        } else {
                            tracing::debug!("a relay may hold more requests dated {second} than it will send");
                        }
                        continue;
                    }
                }
                unanswered = unanswered.saturating_sub(1);
                ready.take_if(|_| unanswered == 0);
            }
        };
        tokio::join!(join_all(subscriptions), reading);
    }

    /// Fetches what a relay stores for us about the bounties that await events, until it has all been read.
    async fn fetch_for_open_queries(self: Arc<Self>, relay: Url, handle: Handler<R>) {
        for failures in 0.. {
            match self.try_fetch_for_open_queries(&relay, handle).await {
                Ok(()) => return,
                Err(error) => tracing::debug!("open queries were not caught up on: {error}"),
            }
            tokio::time::sleep(retry_delay(failures)).await;
        }
    }

    async fn try_fetch_for_open_queries(self: &Arc<Self>, relay: &Url, handle: Handler<R>) -> Result<(), Error> {
        for ids in self.node.store.awaiting::<R::Machine>()?.chunks(QUERIES_PER_FILTER) {
            for second in self.fetch(relay, events_of(ids).pubkey(self.node.public_key()), handle).await? {
                self.fetch_parties_events(std::slice::from_ref(relay), ids, second, handle);
            }
        }
        for authors in Vec::from_iter(R::late_correspondents(self)?).chunks(QUERIES_PER_FILTER) {
            // Whoever wrote earlier than that has given up, or writes again.
            let lately = Filter::new().kind(FEEDBACK_KIND).since(self.node.now() - SINCE_SLACK);
            self.fetch(relay, lately.authors(authors.iter().copied()).pubkey(self.node.public_key()), handle).await?;
        }
        Ok(())
    }

    /// Reads a crowded second again for just the events of the bounties' own parties, which strangers cannot crowd out.
    fn fetch_parties_events(self: &Arc<Self>, relays: &[Url], ids: &[BountyId], second: Timestamp, handle: Handler<R>) {
        let engine = self.clone();
        let relays = relays.to_vec();
        let ids = ids.to_vec();
        self.spawn(async move {
            // Each bounty brings a few authors into the filter.
            for some in ids.chunks(QUERIES_PER_FILTER / 4) {
                let queries = some.iter().filter_map(|id| engine.load(*id).ok());
                let parties: Vec<_> = queries.flat_map(|query| R::parties(&query.machine)).collect();
                let filter = events_of(some).authors(parties).since(second).until(second + 1);
                join_all(Vec::from_iter(relays.iter().map(|relay| engine.fetch(relay, filter.clone(), handle)))).await;
            }
        });
    }

    /// Handles all that a relay stores under the filter, and gives the seconds that it could not be read in full for.
    async fn fetch(self: &Arc<Self>, relay: &Url, filter: Filter, handle: Handler<R>) -> Result<Vec<Timestamp>, Error> {
        let (sink, mut deliveries) = mpsc::channel(1);
        let mut crowded = Vec::new();
        let reading = async {
            while let Some(delivery) = deliveries.recv().await {
                match delivery {
                    Delivery::Event(event) => self.handle_once(*event, handle),
                    Delivery::Crowded(second) => crowded.push(second),
                    Delivery::CaughtUp(_) | Delivery::Lost(..) => {}
                }
            }
        };
        tokio::join!(self.node.transport.fetch(relay, filter, sink), reading).0?;
        Ok(crowded)
    }

    fn handle_once(self: &Arc<Self>, event: Event, handle: Handler<R>) {
        let id = event.id;
        let query = match event.tags.event_ids().next() {
            Some(request) if event.kind != REQUEST_KIND => BountyId(*request),
            _ => BountyId(id),
        };
        if self.seen().ids.contains(&id) || self.node.store.has_taken::<R::Machine>(query, id).unwrap_or(false) {
            return;
        }
        // Only a checked event counts as seen, or a forgery with its id could shut it out.
        let inbound = match Inbound::new(event) {
            Ok(inbound) => inbound,
            Err(forged) => return tracing::debug!("event {id} was ignored: {forged}"),
        };
        match handle(self, &inbound) {
            Err(error) if Backlog::<R>::is_worth_keeping(&error) => {
                self.seen().add(id);
                if let Some(dropped) = self.backlog.keep(inbound, handle, &error) {
                    self.seen().ids.remove(&dropped.event().id);
                }
            }
            outcome => self.note_handled(id, outcome),
        }
    }

    pub(super) fn note_handled(&self, event: EventId, outcome: Result<(), Error>) {
        if let Err(reason) = &outcome {
            tracing::debug!("event {event} was ignored: {reason}");
        }
        match outcome {
            // Its time may yet come, and its sender sends it again.
            Err(Error::NotPossible(Ignored::Untimely)) => drop(self.seen().ids.remove(&event)),
            _ => self.seen().add(event),
        }
    }

    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
