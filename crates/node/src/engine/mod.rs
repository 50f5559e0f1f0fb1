//! Drives one role's machines: store, then act.
//!
//! After each committed step the effects that the new state lists are compared with the tasks that are running. Those
//! that are missing start, and those that are no longer listed stop. A restart is the same comparison with none running.

mod backlog;
mod catch_up;
mod deliver;
mod listen;
mod once;
mod role;
mod service;
mod shared_subscriptions;

use std::collections::{HashMap, HashSet};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

pub use self::{listen::READY_WAIT, role::Role, service::Service};
use earnest_protocol::message::MessageType;
use earnest_protocol::{BountyId, Effect, Input, Machine, RoleState, retry_delay};
use serde::Serialize;
use tokio::sync::mpsc;
use tokio_util::sync::{CancellationToken, DropGuard};
use url::Url;

use crate::store::Change;
use crate::{Error, Node};

/// For alarms, which are set to the second, and for other processes' changes. Nothing else waits for it.
pub const CLOCK_TICK: Duration = Duration::from_millis(200);
const FLUSH_TIME: Duration = Duration::from_secs(3);

pub type Task<R> = <<R as Role>::Machine as Machine>::Task;
pub type Outcome<R> = <<R as Role>::Machine as Machine>::Outcome;
pub type StatusOf<R> = <<R as Role>::Machine as Machine>::Status;

/// A bounty's status has changed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Update<S> {
    #[serde(flatten)]
    pub status: S,
    pub query_id: BountyId,
}

/// Which bounties an engine runs tasks for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Drives {
    All,
    One(BountyId),
    /// Steps are stored, and their effects left to the caller or to another process.
    Nothing,
}

struct Running<R: Role> {
    tasks: HashMap<BountyId, HashMap<Effect<Task<R>>, DropGuard>>,
    /// The changes that this engine has made itself since it last looked for those of others.
    own_changes: HashSet<u64>,
    /// The bounties whose state cannot be read. Each has been reported once, and its alarms are passed over.
    damaged: HashSet<BountyId>,
}

pub struct Engine<R: Role> {
    pub node: Node,
    pub role: R,
    drives: Drives,
    /// Held across a step, so that tasks are matched to states in the order in which those were stored.
    running: Mutex<Running<R>>,
    seen: Mutex<listen::Seen>,
    down: Mutex<HashSet<Url>>,
    subscriptions: shared_subscriptions::SharedSubscriptions,
    pub backlog: backlog::Backlog<R>,
    wakefulness: Mutex<catch_up::Wakefulness>,
    is_unheard: AtomicBool,
    updates: mpsc::UnboundedSender<Update<StatusOf<R>>>,
    stop: CancellationToken,
}

impl<R: Role> Engine<R> {
    /// Everything that the engine starts ends when the service is dropped.
    pub fn start(node: &Node, role: R, drives: Drives) -> (Arc<Self>, Service<StatusOf<R>>) {
        let ((updates, receiver), stop) = (mpsc::unbounded_channel(), CancellationToken::new());
        let service = Service::new(receiver, stop.clone());
        let engine = Arc::new(Self {
            node: node.clone(),
            role,
            drives,
            running: Running { tasks: HashMap::new(), own_changes: HashSet::new(), damaged: HashSet::new() }.into(),
            seen: Mutex::default(),
            down: Mutex::default(),
            subscriptions: Default::default(),
            backlog: Default::default(),
            wakefulness: catch_up::Wakefulness::since(node.now()).into(),
            is_unheard: AtomicBool::new(false),
            updates,
            stop,
        });
        if drives != Drives::Nothing {
            engine.spawn(engine.clone().keep_time());
            engine.spawn(engine.clone().work_off_backlog());
        }
        (engine, service)
    }

    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.stop.clone().run_until_cancelled_owned(task));
    }

    pub fn load(&self, id: BountyId) -> Result<RoleState<R::Machine>, Error> {
        self.node.store.load(id)?.ok_or(Error::NoSuchBounty(id))
    }

    /// Stores a new bounty, unless it is there already. Among `most_unfunded`, another has to give way to it: otherwise
    /// one burst of requests would shut everyone out for as long as they are kept.
    pub fn admit(self: &Arc<Self>, query: &RoleState<R::Machine>, most_unfunded: usize) -> Result<(), Error> {
        let store = &self.node.store;
        if store.count_unfunded::<R::Machine>()? >= most_unfunded
            && store.load::<R::Machine>(query.machine.id())?.is_none()
        {
            let candidates = store.giving_way(query, self.node.now())?;
            if !candidates.into_iter().any(|id| self.step(id, Input::CrowdedOut).is_ok()) {
                return Err(Error::NoRoom);
            }
        }
        let mut running = self.running();
        if let Some(change) = store.insert(query, self.node.now())? {
            running.own_changes.insert(change);
            self.report(&query.machine);
            self.reconcile(&mut running, query);
        }
        Ok(())
    }

    pub fn step(self: &Arc<Self>, id: BountyId, input: Input<R::Machine>) -> Result<RoleState<R::Machine>, Error> {
        self.step_ending(id, input, None)
    }

    /// Gives what is in a bounty's outbox a moment to leave, as the process is about to end.
    pub async fn flush(&self, id: BountyId) -> Result<(), Error> {
        let flushed = async {
            let mut changes = self.node.store.watch();
            while self.load(id)?.outbox.iter().next().is_some() {
                tokio::time::timeout(CLOCK_TICK, changes.changed()).await.ok();
            }
            Ok(())
        };
        tokio::time::timeout(FLUSH_TIME, flushed).await.unwrap_or(Ok(()))
    }

    /// `ended` is the effect whose task brings this input. Should the new state list it again, it is a new one.
    fn step_ending(
        self: &Arc<Self>,
        id: BountyId,
        input: Input<R::Machine>,
        ended: Option<Effect<Task<R>>>,
    ) -> Result<RoleState<R::Machine>, Error> {
        let mut running = self.running();
        let cause = match &input {
            // A party can send any number of direct messages, and repeating one does no harm.
            Input::Event(inbound) | Input::Missed(inbound) if inbound.message_type() != MessageType::Direct => {
                Some(inbound.event().id)
            }
            _ => None,
        };
        let mut status_before = None;
        let Change { query, number } =
            self.node.store.update(id, (self.node.now(), cause), |query: &RoleState<R::Machine>| {
                status_before = Some(query.machine.status());
                Ok(self.node.with_env(|env| query.step(input, env))?)
            })?;
        running.own_changes.extend(number);
        if let Some((tasks, ended)) = running.tasks.get_mut(&id).zip(ended) {
            tasks.remove(&ended);
        }
        if status_before != Some(query.machine.status()) {
            self.report(&query.machine);
        }
        self.reconcile(&mut running, &query);
        Ok(query)
    }

    fn report(&self, machine: &R::Machine) {
        self.role.on_status(&machine.status());
        self.updates.send(Update { status: machine.status(), query_id: machine.id() }).ok();
    }

    fn reconcile(self: &Arc<Self>, running: &mut Running<R>, query: &RoleState<R::Machine>) {
        let id = query.machine.id();
        if self.drives != Drives::One(id) && !(self.drives == Drives::All && self.role.drives(&query.machine)) {
            return;
        }
        R::on_change(self, &query.machine);
        let mut before = running.tasks.remove(&id).unwrap_or_default();
        let mut wanted = query.effects();
        wanted.retain(|effect| {
            *effect != Effect::Listen
                || (R::WATCHES && !self.role.relays_to_watch(&self.node, &query.machine).is_empty())
        });
        let keep_or_start = |effect| {
            let guard = before.remove(&effect).unwrap_or_else(|| {
                let withdrawn = self.stop.child_token();
                tokio::spawn(withdrawn.clone().run_until_cancelled_owned(self.clone().see_through(id, effect)));
                withdrawn.drop_guard()
            });
            (effect, guard)
        };
        if !wanted.is_empty() {
            running.tasks.insert(id, wanted.into_iter().map(keep_or_start).collect());
        }
    }

    /// Boxed, because a task's step starts further tasks and the future would otherwise contain itself.
    fn see_through(
        self: Arc<Self>,
        id: BountyId,
        effect: Effect<Task<R>>,
    ) -> futures_util::future::BoxFuture<'static, ()> {
        Box::pin(async move {
            let mut failures = 0;
            loop {
                let error = match self.attempt(id, effect, failures).await {
                    Ok(()) => return,
                    // Another process has deleted it.
                    Err(Error::NoSuchBounty(_)) => return drop(self.running().tasks.remove(&id)),
                    Err(error) => error,
                };
                match error {
                    Error::NotPossible(_) => tracing::debug!("{id}: {error}"),
                    _ => tracing::warn!(bounty = %format_args!("{:.8}", id), "{error}; trying again"),
                }
                // A rate limit says when to come back, and is no failure of the task.
                let pause = error.retry_after().unwrap_or_else(|| retry_delay(failures));
                failures += u32::from(error.retry_after().is_none());
                tokio::time::sleep(pause).await;
            }
        })
    }

    async fn attempt(self: &Arc<Self>, id: BountyId, effect: Effect<Task<R>>, failures: u32) -> Result<(), Error> {
        // Read anew, so that only what is committed is acted on, also after another process's step.
        let query = self.load(id)?;
        let input = match effect {
            _ if !query.effects().contains(&effect) => Input::Time,
            Effect::Listen => {
                self.watch(&query.machine).await;
                return Err(Error::withdrawn());
            }
            Effect::Send(event) => match query.outbox.get(event).ok_or_else(Error::withdrawn)? {
                outgoing if outgoing.until.is_some() => {
                    self.deliver(&query.machine, outgoing).await.map(|()| Input::Acknowledged(event))?
                }
                resend => self
                    .deliver(&query.machine, resend)
                    .await
                    .map_or(Input::GaveUp(event), |()| Input::Acknowledged(event)),
            },
            Effect::Do(task) => Input::Outcome(R::perform(self, &query.machine, task, failures).await?),
        };
        self.wait_until_caught_up(id).await?;
        self.step_ending(id, input, Some(effect)).map(drop)
    }

    async fn keep_time(self: Arc<Self>) {
        let (mut changes, mut last_seen) = (self.node.store.watch(), None);
        loop {
            if let Err(error) = self.take_up_changes(&mut last_seen).and(self.wake_those_due()) {
                tracing::warn!("{error}");
                tokio::time::sleep(retry_delay(0)).await;
            }
            tokio::time::timeout(CLOCK_TICK, changes.changed()).await.ok();
        }
    }

    /// At the start, all bounties that have something to do. After that, those which others have changed.
    fn take_up_changes(self: &Arc<Self>, last_seen: &mut Option<u64>) -> Result<(), Error> {
        let store = &self.node.store;
        let (newest, mut ids) = match (*last_seen, self.drives) {
            (None, Drives::One(id)) => (store.last_change()?, vec![id]),
            (None, _) => (store.last_change()?, store.with_effects::<R::Machine>(R::WATCHES)?),
            (Some(last), _) => {
                let mut running = self.running();
                let (changed, own) =
                    (store.changed_since::<R::Machine>(last)?, std::mem::take(&mut running.own_changes));
                let by_others = changed.iter().filter(|(_, change)| !own.contains(change)).map(|(id, _)| *id);
                (changed.last().map_or(last, |(_, change)| *change), by_others.collect())
            }
        };
        ids.retain(|id| self.may_drive(*id));
        for id in ids {
            let mut running = self.running();
            // One bounty that cannot be read must not hold up the others.
            let Ok(Some(query)) = store.load(id).inspect_err(|error| tracing::error!("bounty {id}: {error}")) else {
                continue;
            };
            self.reconcile(&mut running, &query);
            if self.drives == Drives::One(id) || (last_seen.is_some() && R::is_decided_elsewhere(&query.machine)) {
                self.report(&query.machine);
            }
        }
        *last_seen = Some(newest);
        Ok(())
    }

    fn wake_those_due(self: &Arc<Self>) -> Result<(), Error> {
        let mut due = self.node.store.due::<R::Machine>(self.node.now())?;
        due.retain(|id| self.may_drive(*id) && !self.running().damaged.contains(id));
        let mut behind = Vec::new();
        // One bounty that cannot be stepped must not stop the clock of the others.
        let mut outcome = Ok(());
        for id in due {
            if self.is_behind(id)? {
                behind.push(id);
                continue;
            }
            match self.step(id, Input::Time) {
                Ok(_) => {}
                Err(error @ Error::DamagedBounty(_)) => {
                    tracing::error!("{error}");
                    self.running().damaged.insert(id);
                }
                Err(error) => outcome = Err(error),
            }
        }
        self.begin_catching_up(behind);
        outcome
    }

    fn may_drive(&self, id: BountyId) -> bool {
        [Drives::All, Drives::One(id)].contains(&self.drives)
    }

    fn running(&self) -> MutexGuard<'_, Running<R>> {
        self.running.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
