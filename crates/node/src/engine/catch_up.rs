//! Hearing what happened to a bounty while this process was not running or its machine slept.
//!
//! That comes before any timer. Otherwise the clock would call a bounty expired that was approved in time.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, MutexGuard, PoisonError};
use std::time::Duration;

use earnest_protocol::{BountyId, Inbound, Input, Machine};
use futures_util::future::join_all;
use nostr::Timestamp;
use tokio::time::Instant;
use url::Url;

use super::listen::events_of;
use super::{CLOCK_TICK, Drives, Engine, Role};
use crate::{Error, stored_events};

const FETCH_TIME: Duration = Duration::from_secs(5);
/// So that their events stay under what one look at a relay takes in.
const QUERIES_PER_FETCH: usize = 100;
/// An engine looks at the clock several times a second, so a step of this many seconds means that the machine slept.
const SLEEP_GAP: u64 = 5;
/// How long a machine that has woken may take to find its network again. Timers then go on without the relays.
const PATIENCE_AFTER_SLEEP: Duration = Duration::from_secs(30);
const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// Since when the engine has been listening without a break.
pub struct Wakefulness {
    last_look: Timestamp,
    awake_since: Timestamp,
    /// When it last woke from sleep.
    woke_at: Option<Instant>,
    /// The older bounties whose relays have been read since.
    caught_up: HashSet<BountyId>,
    is_catching_up: bool,
}

impl Wakefulness {
    pub fn since(now: Timestamp) -> Self {
        Self { last_look: now, awake_since: now, woke_at: None, caught_up: HashSet::new(), is_catching_up: false }
    }
}

impl<R: Role> Engine<R> {
    /// Whether a timer is due that events from before the engine woke could make needless.
    pub(super) fn is_behind(&self, id: BountyId) -> Result<bool, Error> {
        let awake_since = {
            let wakefulness = self.wakefulness();
            if wakefulness.caught_up.contains(&id) {
                return Ok(false);
            }
            wakefulness.awake_since
        };
        self.node.store.is_overdue::<R::Machine>(id, self.node.now(), awake_since)
    }

    /// Holds a task's outcome back, since taking it would run the bounty's clock.
    pub(super) async fn wait_until_caught_up(&self, id: BountyId) -> Result<(), Error> {
        while self.drives != Drives::Nothing && self.is_behind(id)? {
            tokio::time::sleep(CLOCK_TICK).await;
        }
        Ok(())
    }

    /// Catches up on these bounties in the background, unless that is under way.
    pub(super) fn begin_catching_up(self: &Arc<Self>, ids: Vec<BountyId>) {
        // This also keeps the time of the last look, so it is called at every tick.
        let mut wakefulness = self.wakefulness();
        if ids.is_empty() || wakefulness.is_catching_up {
            return;
        }
        wakefulness.is_catching_up = true;
        let give_up_at = wakefulness.woke_at.map(|time| time + PATIENCE_AFTER_SLEEP);
        let engine = self.clone();
        self.spawn(async move {
            let relays = engine.relays_of(&ids);
            while !engine.fetch_missed(&relays).await && give_up_at.is_some_and(|time| Instant::now() < time) {
                tokio::time::sleep(RETRY_PAUSE).await;
            }
            let mut wakefulness = engine.wakefulness();
            wakefulness.caught_up.extend(ids);
            wakefulness.is_catching_up = false;
        });
    }

    /// Takes all that the relays store about those of these bounties that await events. A relay that is down is skipped.
    pub async fn catch_up(self: &Arc<Self>, ids: &[BountyId]) {
        self.fetch_missed(&self.relays_of(ids)).await;
        self.wakefulness().caught_up.extend(ids);
    }

    /// Takes all that these relays store about one bounty, as a poll does.
    pub async fn fetch_events(self: &Arc<Self>, id: BountyId, relays: &[Url]) {
        self.fetch_missed(&relays.iter().map(|relay| (relay.clone(), vec![id])).collect()).await;
    }

    /// The bounties that await events, by each relay or mailbox that may hold some.
    fn relays_of(&self, ids: &[BountyId]) -> HashMap<Url, Vec<BountyId>> {
        let mut by_relay: HashMap<Url, Vec<BountyId>> = HashMap::new();
        for query in ids.iter().filter_map(|id| self.load(*id).ok()).filter(|query| query.machine.awaits_events()) {
            let relays: HashSet<_> = self.role.all_sources(&self.node, &query.machine).into_iter().collect();
            for relay in relays {
                by_relay.entry(relay).or_default().push(query.machine.id());
            }
        }
        by_relay
    }

    /// Says whether any relay could be read, or there was none to read.
    async fn fetch_missed(self: &Arc<Self>, by_relay: &HashMap<Url, Vec<BountyId>>) -> bool {
        let take = |event| {
            if let Err(reason) = Inbound::new(event).map_err(Error::from).and_then(|inbound| self.take_once(&inbound)) {
                tracing::debug!("an event was ignored: {reason}");
            }
        };
        let read = async |(relay, ids): (&Url, &Vec<BountyId>)| {
            for some in ids.chunks(QUERIES_PER_FETCH) {
                let relays = std::slice::from_ref(relay);
                if stored_events::for_each(&*self.node.transport, relays, events_of(some), FETCH_TIME, take)
                    .await
                    .is_err()
                {
                    return false;
                }
            }
            true
        };
        let outcomes = join_all(Vec::from_iter(by_relay.iter().map(read))).await;
        outcomes.is_empty() || outcomes.contains(&true)
    }

    /// An event that was taken before is skipped, as a repeat would cost a resend.
    fn take_once(self: &Arc<Self>, inbound: &Inbound) -> Result<(), Error> {
        if self.node.store.has_taken::<R::Machine>(inbound.bounty_id(), inbound.event().id)? {
            return Ok(());
        }
        self.receive(inbound)
    }

    pub fn receive(self: &Arc<Self>, inbound: &Inbound) -> Result<(), Error> {
        let id = inbound.bounty_id();
        let input = if self.is_behind(id)? { Input::Missed(inbound) } else { Input::Event(inbound) };
        self.step(id, input).map(drop)
    }

    /// Notices, at each look, whether the machine has slept since the last.
    fn wakefulness(&self) -> MutexGuard<'_, Wakefulness> {
        let mut wakefulness = self.wakefulness.lock().unwrap_or_else(PoisonError::into_inner);
        let now = self.node.now();
        if self.drives != Drives::Nothing && wakefulness.last_look + SLEEP_GAP <= now {
            wakefulness.awake_since = now;
            wakefulness.woke_at = Some(Instant::now());
            wakefulness.caught_up.clear();
        }
        wakefulness.last_look = now;
        wakefulness
    }
}
