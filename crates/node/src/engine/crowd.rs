//! Relays allow a connection only some twenty subscriptions, so past a few, queries share theirs.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use earnest_net::relay::FilterSource;
use earnest_protocol::QueryId;
use tokio::sync::{Semaphore, oneshot, watch};
use tokio::time::{sleep, timeout};
use url::Url;

use super::listen::events_of;
use super::{Engine, Role};

const OWN_SUBSCRIPTIONS: usize = 8;
/// Some relays take no message over 16 KiB.
const QUERIES_PER_FILTER: usize = 200;
/// Subscribing anew brings all their events again, so newcomers are let in together.
const SHORTEST_SUBSCRIPTION: Duration = Duration::from_millis(500);
/// Newcomers also wait for the relay's answer, or a steady stream of them would keep it from ever coming.
const LONGEST_ANSWER: Duration = Duration::from_secs(15);

/// A query is listed twice if its new watch has begun before its old one has ended.
type Members = watch::Sender<Vec<QueryId>>;

pub struct Crowd {
    own_subscriptions: Semaphore,
    by_relay: Mutex<HashMap<Url, Members>>,
}

impl Default for Crowd {
    fn default() -> Self {
        Self { own_subscriptions: Semaphore::new(OWN_SUBSCRIPTIONS), by_relay: Mutex::default() }
    }
}

impl Crowd {
    fn by_relay(&self) -> MutexGuard<'_, HashMap<Url, Members>> {
        self.by_relay.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Place<'a> {
    crowd: &'a Crowd,
    relay: Url,
    id: QueryId,
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut by_relay = self.crowd.by_relay();
        let Some(members) = by_relay.get(&self.relay) else { return };
        // One that leaves is no reason to subscribe anew.
        members.send_if_modified(|ids| {
            ids.iter().position(|id| *id == self.id).map(|place| ids.swap_remove(place));
            false
        });
        if members.borrow().is_empty() {
            by_relay.remove(&self.relay);
        }
    }
}

impl<R: Role> Engine<R> {
    pub(super) async fn watch(self: &Arc<Self>, id: QueryId, relays: Vec<Url>) {
        match self.crowd.own_subscriptions.try_acquire() {
            Ok(_own) => self.follow_queries(&relays, &[id], None).await,
            Err(_) => {
                let _places: Vec<_> = relays.into_iter().map(|relay| self.join_crowd(relay, id)).collect();
                std::future::pending().await
            }
        }
    }

    fn join_crowd(self: &Arc<Self>, relay: Url, id: QueryId) -> Place<'_> {
        let open = || {
            let (members, listed) = watch::channel(Vec::new());
            self.spawn(self.clone().watch_crowd(relay.clone(), listed));
            members
        };
        self.crowd.by_relay().entry(relay.clone()).or_insert_with(open).send_modify(|ids| ids.push(id));
        Place { crowd: &self.crowd, relay, id }
    }

    /// Until its last member has left.
    async fn watch_crowd(self: Arc<Self>, relay: Url, mut listed: watch::Receiver<Vec<QueryId>>) {
        let mut has_members = listed.changed().await.is_ok();
        while has_members {
            let (ids, (answered, has_answered)) = (listed.borrow_and_update().clone(), oneshot::channel());
            let next_round = async {
                let _ = tokio::join!(sleep(SHORTEST_SUBSCRIPTION), timeout(LONGEST_ANSWER, has_answered));
                listed.changed().await.is_ok()
            };
            has_members = tokio::select! {
                goes_on = next_round => goes_on,
                () = self.follow_queries(std::slice::from_ref(&relay), &ids, Some(answered)) => false,
            };
        }
    }

    async fn follow_queries(self: &Arc<Self>, relays: &[Url], ids: &[QueryId], ready: Option<oneshot::Sender<()>>) {
        let source = |filter: nostr::Filter| Arc::new(move || filter.clone()) as FilterSource;
        let filters: Vec<_> = ids.chunks(QUERIES_PER_FILTER).map(events_of).map(source).collect();
        self.follow(relays, &filters, ready, |engine, inbound| engine.receive(&inbound)).await;
    }
}
