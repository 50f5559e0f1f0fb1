//! Decides when one role's machines step and which of their effects run: store, then act.
//!
//! After each committed step the effects that the new state lists are compared with the tasks that are running. Those
//! that are missing start, and those that are no longer listed stop. A restart is the same comparison with none running.

mod catch_up;
mod io;
mod tasks;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use earnest_protocol::message::MessageType;
use earnest_protocol::{BountyId, Effect, Input, Machine, RoleState};
use earnest_store::lock;
use nostr::Timestamp;
use parking_lot::Mutex;
use tokio_util::sync::DropGuard;

pub use self::io::DriverIo;
use crate::{Error, Result, Store};

/// Which bounties a driver runs tasks for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Drives {
    All,
    One(BountyId),
    /// Steps are stored, and their effects left to the caller or to another process.
    Nothing,
}

/// The scheduling of one role in one process. It has no clock, runtime or network, but is handed a [`DriverIo`].
pub struct Driver<M: Machine> {
    store: Arc<Store>,
    drives: Drives,
    /// Held across a step, so that tasks are matched to states in the order in which those were stored.
    running: Mutex<Running<M>>,
    /// Tasks queue here for the store, since each that waited in the store itself would take up a thread.
    turn: tokio::sync::Mutex<()>,
    /// Held across a read of the store, so like `running` it is taken with [`lock`].
    wakefulness: Mutex<catch_up::Wakefulness>,
}

struct Running<M: Machine> {
    /// Dropping a task's guard withdraws the task.
    tasks: HashMap<BountyId, HashMap<Effect<M::Task>, DropGuard>>,
    /// The store's newest change when the driver last looked for those of others. `None` before the first look.
    last_change: Option<u64>,
    /// The changes that this driver has made itself since that look.
    own_changes: HashSet<u64>,
    /// The bounties whose state cannot be read. Each has been reported once, and its alarms are passed over.
    unreadable: HashSet<BountyId>,
}

impl<M: Machine> Driver<M> {
    /// A driver that runs no task until its first step or [`Self::tick`].
    pub fn new(store: Arc<Store>, drives: Drives, now: Timestamp) -> Self {
        let running = Mutex::new(Running {
            tasks: HashMap::new(),
            last_change: None,
            own_changes: HashSet::new(),
            unreadable: HashSet::new(),
        });
        Self { store, drives, running, turn: Default::default(), wakefulness: catch_up::Wakefulness::since(now).into() }
    }

    pub fn load(&self, id: BountyId) -> Result<RoleState<M>> {
        self.store.load(id)?.ok_or(Error::NoSuchBounty(id))
    }

    /// Stores a new bounty, unless it is there already. Among `most_unfunded`, another has to give way to it: otherwise
    /// one burst of requests would shut everyone out for as long as they are kept.
    pub fn admit(&self, io: &impl DriverIo<M>, state: &RoleState<M>, most_unfunded: usize) -> Result<()> {
        if self.store.count_unfunded::<M>()? >= most_unfunded && self.store.load::<M>(state.machine.id())?.is_none() {
            let candidates = self.store.giving_way(state, io.now())?;
            if !candidates.into_iter().any(|id| self.step(io, id, Input::CrowdedOut).is_ok()) {
                return Err(Error::NoRoom);
            }
        }
        let mut running = lock(&self.running);
        if let Some(change) = self.store.insert(state, io.now())? {
            running.own_changes.insert(change);
            io.report(&state.machine);
            self.match_tasks(io, &mut running, state);
        }
        Ok(())
    }

    /// Stores the state that this input leads to, and then starts and withdraws tasks to match it.
    pub fn step(&self, io: &impl DriverIo<M>, id: BountyId, input: Input<M>) -> Result<RoleState<M>> {
        self.step_ending(io, id, input, None)
    }

    /// Steps with the input that the task of the effect `ended` brings. If that is listed again, it is a new task.
    fn step_ending(
        &self,
        io: &impl DriverIo<M>,
        id: BountyId,
        input: Input<M>,
        ended: Option<Effect<M::Task>>,
    ) -> Result<RoleState<M>> {
        let cause = match &input {
            // A party can send any number of direct messages, and repeating one does no harm.
            Input::Event(inbound) | Input::Missed(inbound) if inbound.message_type() != MessageType::Direct => {
                Some(*inbound)
            }
            _ => None,
        };
        let mut running = lock(&self.running);
        let change = self.store.update(id, io.now(), cause, |state| Ok(io.with_env(|env| state.step(input, env))?))?;
        running.own_changes.extend(change.number);
        if let (Some(tasks), Some(ended)) = (running.tasks.get_mut(&id), ended) {
            tasks.remove(&ended);
        }
        if change.has_new_status {
            io.report(&change.state.machine);
        }
        self.match_tasks(io, &mut running, &change.state);
        Ok(change.state)
    }

    fn match_tasks(&self, io: &impl DriverIo<M>, running: &mut Running<M>, state: &RoleState<M>) {
        let id = state.machine.id();
        if !self.may_drive(id) || (self.drives == Drives::All && !io.drives(&state.machine)) {
            return;
        }
        io.on_change(state);
        // The tasks that are still in here at the end are dropped, and so withdrawn.
        let mut before = running.tasks.remove(&id).unwrap_or_default();
        for effect in state.effects() {
            if effect != Effect::Listen || io.subscribes(&state.machine) {
                let task = before.remove(&effect).unwrap_or_else(|| io.start_task(id, effect));
                running.tasks.entry(id).or_default().insert(effect, task);
            }
        }
    }

    /// Takes up what other processes have changed, and steps the bounties whose alarm has come. A driver that runs
    /// tasks has to be ticked at its start and then several times a second.
    pub fn tick(&self, io: &impl DriverIo<M>) -> Result<()> {
        let taken_up = self.take_up_changes(io);
        let woken = self.wake_those_due(io);
        taken_up.and(woken)
    }

    /// Matches tasks to all bounties that have something to do at the first tick, and later to those that others change.
    fn take_up_changes<Io: DriverIo<M>>(&self, io: &Io) -> Result<()> {
        let mut running = lock(&self.running);
        let is_first_tick = running.last_change.is_none();
        let mut ids = if let Some(last) = running.last_change {
            let mut changes = self.store.changed_since::<M>(last)?;
            running.last_change = changes.keys().copied().max().or(Some(last));
            let own_changes = std::mem::take(&mut running.own_changes);
            changes.retain(|number, _| !own_changes.contains(number));
            changes.into_values().collect()
        } else {
            let newest = self.store.last_change()?;
            let ids = match self.drives {
                Drives::One(id) => vec![id],
                _ => self.store.with_effects::<M>(Io::WATCHES)?,
            };
            running.last_change = Some(newest);
            ids
        };
        drop(running);

        ids.retain(|id| self.may_drive(*id));
        for id in ids {
            let mut running = lock(&self.running);
            // One bounty that cannot be read must not hold up the others.
            let loaded = self.store.load(id).inspect_err(|error| tracing::error!("bounty {id}: {error}"));
            let Ok(Some(state)) = loaded else { continue };
            self.match_tasks(io, &mut running, &state);
            if self.drives == Drives::One(id) || (!is_first_tick && Io::is_decided_elsewhere(&state.machine)) {
                io.report(&state.machine);
            }
        }
        Ok(())
    }

    fn wake_those_due(&self, io: &impl DriverIo<M>) -> Result<()> {
        self.look_at_clock(io);
        let mut due = self.store.due::<M>(io.now())?;
        due.retain(|id| self.may_drive(*id) && !lock(&self.running).unreadable.contains(id));
        let mut behind = Vec::new();
        // One bounty that cannot be stepped must not stop the clock of the others.
        let mut outcome = Ok(());
        for id in due {
            if self.is_behind(io, id)? {
                behind.push(id);
                continue;
            }
            match self.step(io, id, Input::Time) {
                Ok(_) => {}
                Err(error @ Error::DamagedBounty(_)) => {
                    tracing::error!("{error}");
                    lock(&self.running).unreadable.insert(id);
                }
                Err(error) => outcome = Err(error),
            }
        }
        self.begin_catching_up(io, behind);
        outcome
    }

    fn may_drive(&self, id: BountyId) -> bool {
        self.drives == Drives::All || self.drives == Drives::One(id)
    }
}
