//! Hearing what happened to a bounty while this process was not running or its machine slept.
//!
//! That comes before any timer. Otherwise the clock would call a bounty expired that was approved in time.

use std::collections::HashSet;
use std::time::Duration;

use earnest_protocol::{BountyId, Inbound, Input, Machine};
use earnest_store::lock;
use nostr::Timestamp;

use super::{Driver, DriverIo, Drives};
use crate::Result;

/// A driver looks at the clock several times a second, so a step of this many seconds means that the machine slept.
const SLEEP_GAP: u64 = 5;
/// How many seconds a machine that has woken may take to find its network again. Timers then go on without the relays.
const PATIENCE_AFTER_SLEEP: u64 = 30;
const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// Since when the driver has been listening without a break.
#[derive(Default)]
pub struct Wakefulness {
    last_look: Timestamp,
    awake_since: Timestamp,
    /// Until this time, relays that cannot be read are tried again before any timer fires.
    patient_until: Timestamp,
    /// The bounties from before `awake_since` whose relays have been read since.
    caught_up: HashSet<BountyId>,
    is_catching_up: bool,
}

impl Wakefulness {
    pub fn since(now: Timestamp) -> Self {
        Self { last_look: now, awake_since: now, ..Self::default() }
    }
}

impl<M: Machine> Driver<M> {
    /// Steps a bounty with an event. While other events may have been missed, the bounty's clock is not run.
    pub fn receive(&self, io: &impl DriverIo<M>, inbound: &Inbound) -> Result<()> {
        let id = inbound.bounty_id();
        let input = if self.is_behind(io, id)? { Input::Missed(inbound) } else { Input::Event(inbound) };
        self.step(io, id, input).map(drop)
    }

    /// Takes all that the relays store about those of these bounties that await events. A relay that is down is skipped.
    pub async fn catch_up(&self, io: &impl DriverIo<M>, ids: &[BountyId]) {
        io.fetch_missed(ids).await;
        self.look_at_clock(io);
        lock(&self.wakefulness).caught_up.extend(ids);
    }

    /// Catches up on bounties whose alarms wait for that. After a sleep, it gives the network time to come back.
    pub async fn catch_up_patiently(&self, io: &impl DriverIo<M>, ids: Vec<BountyId>) {
        while !io.fetch_missed(&ids).await && io.now() < lock(&self.wakefulness).patient_until {
            io.sleep(RETRY_PAUSE).await;
        }
        self.look_at_clock(io);
        let mut wakefulness = lock(&self.wakefulness);
        wakefulness.caught_up.extend(ids);
        wakefulness.is_catching_up = false;
    }

    /// Notices whether the machine has slept since the last look. Each [`Self::tick`] does this.
    pub fn look_at_clock(&self, io: &impl DriverIo<M>) {
        let mut wakefulness = lock(&self.wakefulness);
        let now = io.now();
        if self.drives != Drives::Nothing && wakefulness.last_look + SLEEP_GAP <= now {
            wakefulness.awake_since = now;
            wakefulness.patient_until = now + PATIENCE_AFTER_SLEEP;
            wakefulness.caught_up.clear();
        }
        wakefulness.last_look = now;
    }

    /// Whether a timer is due that events from before the driver woke could make needless.
    pub(super) fn is_behind(&self, io: &impl DriverIo<M>, id: BountyId) -> Result<bool> {
        self.look_at_clock(io);
        let wakefulness = lock(&self.wakefulness);
        Ok(!wakefulness.caught_up.contains(&id) && self.store.is_overdue::<M>(id, io.now(), wakefulness.awake_since)?)
    }

    /// Catches up on these bounties in the background, unless that is under way.
    pub(super) fn begin_catching_up(&self, io: &impl DriverIo<M>, ids: Vec<BountyId>) {
        let mut wakefulness = lock(&self.wakefulness);
        if !ids.is_empty() && !wakefulness.is_catching_up {
            wakefulness.is_catching_up = true;
            io.start_catching_up(ids);
        }
    }
}
