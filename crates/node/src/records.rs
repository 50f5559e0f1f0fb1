//! What this home knows of Workers, by which its Requester chooses among them: its own records from the store, and the
//! counts that Oracles publish.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use earnest_net::relay::Transport;
use earnest_protocol::Records;
use earnest_protocol::message::{TOPIC, WorkerCounts};
use futures_util::{StreamExt, stream::FuturesUnordered};
use nostr::{Event, Filter, PublicKey, Timestamp};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until, timeout_at};
use tokio_util::sync::CancellationToken;

use crate::{Clock, Node, Store, stored_events};

/// A choice waits for an Oracle's counts until this long after they were asked for.
const WORTH_WAITING_FOR: Duration = Duration::from_secs(1);
/// Counts that come later than that still serve the next bounty.
const LOOK_UP_TIME: Duration = Duration::from_secs(10);
/// The relays are not asked about an Oracle again for this long, since it publishes no more often.
const LOOK_UP_LASTS: Duration = Duration::from_secs(60);
const LOOK_FOR_OTHERS_MARKS_EVERY: Duration = Duration::from_secs(1);
/// A start reads the records of this many Workers, those last dealt with.
const MOST_OWN_RECORDS: usize = 5000;

/// The records that one process goes by. All of its bounties share them.
#[derive(Default)]
pub(crate) struct KnownRecords {
    snapshot: Mutex<Arc<Records>>,
    own_read: Mutex<OwnRead>,
    look_ups: Mutex<HashMap<PublicKey, LookUp>>,
    /// The date of the counts that are held of each Oracle.
    counts_dated: Mutex<HashMap<PublicKey, Timestamp>>,
}

/// How far the home's own records have been read.
#[derive(Default)]
struct OwnRead {
    last_change: u64,
    at: Option<Instant>,
}

/// A question to the relays about one Oracle's counts.
#[derive(Clone)]
struct LookUp {
    began: Instant,
    /// Cancelled once there is nothing more to wait for.
    answered: CancellationToken,
}

impl KnownRecords {
    pub fn snapshot(&self) -> Arc<Records> {
        self.snapshot.lock().clone()
    }

    /// Takes in the marks that any process has stored since the last call.
    pub fn read_own(&self, store: &Store) {
        let last_change = self.own_read.lock().last_change;
        let rows = store.own_records_since(last_change, MOST_OWN_RECORDS).unwrap_or_else(|error| {
            tracing::warn!("the records of Workers were not read: {error}");
            Vec::new()
        });
        let mut read = self.own_read.lock();
        read.at = Some(Instant::now());
        // Another thread may have taken in newer rows meanwhile.
        let taken_in = read.last_change;
        for row in rows.into_iter().filter(|row| row.change > taken_in) {
            read.last_change = read.last_change.max(row.change);
            Arc::make_mut(&mut self.snapshot.lock()).set_own(row.worker, row.record);
        }
    }

    /// As [`Self::read_own`], unless that has just been done.
    pub fn read_own_now_and_then(&self, store: &Store) {
        let read_at = self.own_read.lock().at;
        if read_at.is_none_or(|time| time.elapsed() >= LOOK_FOR_OTHERS_MARKS_EVERY) {
            self.read_own(store);
        }
    }

    /// Takes in an Oracle's counts unless newer ones are held, and gives their author if they are good.
    fn learn_from_event(&self, event: Event, now: Timestamp) -> Option<PublicKey> {
        let counts = WorkerCounts::read(event, now).ok()?;
        let oracle = counts.author();
        let mut dated = self.counts_dated.lock();
        if dated.get(&oracle).is_none_or(|held| *held < counts.event.created_at) {
            dated.insert(oracle, counts.event.created_at);
            Arc::make_mut(&mut self.snapshot.lock()).set_oracles(oracle, counts.body.workers.into_iter().collect());
        }
        Some(oracle)
    }

    async fn look_up(self: Arc<Self>, wanted: HashMap<PublicKey, LookUp>, transport: Arc<dyn Transport>, clock: Clock) {
        let began = Instant::now();
        let filter = Filter::new().kind(WorkerCounts::KIND).identifier(TOPIC).authors(wanted.keys().copied());
        let learn = |event| {
            if let Some(look_up) = self.learn_from_event(event, clock()).and_then(|oracle| wanted.get(&oracle)) {
                look_up.answered.cancel();
            }
        };
        let ask = |relay| stored_events::for_each(&*transport, relay, filter.clone(), LOOK_UP_TIME, learn);
        let mut under_way: FuturesUnordered<_> = transport.inboxes().chunks(1).map(ask).collect();

        // An Oracle may have published nothing. Once one relay has said all that it has, the rest get as long again.
        while under_way.next().await.is_some_and(|outcome| outcome.is_err()) {}
        let grace_ends = Instant::now() + began.elapsed();
        timeout_at(grace_ends, under_way.by_ref().count()).await.ok();
        for look_up in wanted.values() {
            look_up.answered.cancel();
        }
        under_way.count().await;
    }
}

impl Node {
    /// Asks the relays for these Oracles' counts in the background, unless that has lately been done.
    pub(crate) fn begin_learning_records(&self, oracles: &[PublicKey]) {
        let mut look_ups = self.records.look_ups.lock();
        look_ups.retain(|_, look_up| look_up.began.elapsed() < LOOK_UP_LASTS);
        let mut wanted = HashMap::new();
        for oracle in oracles.iter().filter(|oracle| !look_ups.contains_key(oracle)) {
            wanted.insert(*oracle, LookUp { began: Instant::now(), answered: CancellationToken::new() });
        }
        if !wanted.is_empty() {
            look_ups.extend(wanted.clone());
            tokio::spawn(self.records.clone().look_up(wanted, self.transport.clone(), self.clock.clone()));
        }
    }

    /// Brings the records up to date for a bounty with these Oracles. It takes a second at most.
    pub(crate) async fn learn_records(&self, oracles: &[PublicKey]) {
        self.begin_learning_records(oracles);
        for oracle in oracles {
            let look_up = self.records.look_ups.lock().get(oracle).cloned();
            if let Some(LookUp { began, answered }) = look_up {
                answered.run_until_cancelled(sleep_until(began + WORTH_WAITING_FOR)).await;
            }
        }
        self.records.read_own(&self.store);
    }
}
