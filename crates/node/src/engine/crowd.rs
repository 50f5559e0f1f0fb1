//! Relays allow a connection only some twenty subscriptions, so past a few, queries share theirs.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use earnest_net::relay::FilterSource;
use earnest_protocol::QueryId;
use futures_util::future::join_all;
use tokio::sync::{Notify, Semaphore};
use url::Url;

use super::listen::events_of;
use super::{Engine, Role};

const OWN_SUBSCRIPTIONS: usize = 8;
const QUERIES_PER_FILTER: usize = 250;
/// Subscribing anew brings all their events again, so newcomers are let in together.
const SHORTEST_SUBSCRIPTION: Duration = Duration::from_millis(500);

/// The last turn, and the members by theirs: a query's new watch may begin before its old one has ended.
type Members = (u64, BTreeMap<u64, (QueryId, Vec<Url>)>);

pub struct Crowd {
    own_subscriptions: Semaphore,
    members: Mutex<Members>,
    changed: Notify,
}

impl Default for Crowd {
    fn default() -> Self {
        Self { own_subscriptions: Semaphore::new(OWN_SUBSCRIPTIONS), members: Mutex::default(), changed: Notify::new() }
    }
}

struct Place<'a>(&'a Crowd, u64);

impl Crowd {
    fn members(&self) -> MutexGuard<'_, Members> {
        self.members.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn join(&self, id: QueryId, relays: Vec<Url>) -> Place<'_> {
        let (turn, members) = &mut *self.members();
        *turn += 1;
        members.insert(*turn, (id, relays));
        self.changed.notify_one();
        Place(self, *turn)
    }

    fn by_relay(&self) -> HashMap<Url, Vec<QueryId>> {
        let mut by_relay = HashMap::<_, Vec<_>>::new();
        for (id, relays) in self.members().1.values() {
            relays.iter().for_each(|relay| by_relay.entry(relay.clone()).or_default().push(*id));
        }
        by_relay
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let members = &mut self.0.members().1;
        members.remove(&self.1);
        if members.is_empty() {
            self.0.changed.notify_one();
        }
    }
}

impl<R: Role> Engine<R> {
    pub(super) async fn watch(self: &Arc<Self>, id: QueryId, relays: Vec<Url>) {
        match self.crowd.own_subscriptions.try_acquire() {
            Ok(_own) => self.follow_queries(relays, vec![id]).await,
            Err(_) => {
                let _place = self.crowd.join(id, relays);
                std::future::pending().await
            }
        }
    }

    pub(super) async fn watch_the_crowd(self: Arc<Self>) {
        self.crowd.changed.notified().await;
        loop {
            let following =
                join_all(self.crowd.by_relay().into_iter().map(|(relay, ids)| self.follow_queries(vec![relay], ids)));
            let changed =
                async { tokio::join!(tokio::time::sleep(SHORTEST_SUBSCRIPTION), self.crowd.changed.notified()) };
            tokio::select! {
                _ = changed => {}
                () = async { drop(following.await); std::future::pending().await } => {}
            }
        }
    }

    async fn follow_queries(self: &Arc<Self>, relays: Vec<Url>, ids: Vec<QueryId>) {
        let source = |filter: nostr::Filter| Arc::new(move || filter.clone()) as FilterSource;
        let filters: Vec<_> = ids.chunks(QUERIES_PER_FILTER).map(events_of).map(source).collect();
        self.follow(&relays, &filters, None, |engine, inbound| engine.receive(&inbound)).await;
    }
}
