//! Drives one role's machines: store, then act.
//!
//! After each committed step the effects that the new state lists are compared with the tasks that are running. Those
//! that are missing start, and those that are no longer listed stop. A restart is the same comparison with none running.

mod deliver;
mod listen;
mod once;
mod service;

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

pub use self::{listen::READY_WAIT, service::Service};
use earnest_protocol::{Effect, Inbound, Input, Machine, Query, QueryId, retry_delay};
use serde::Serialize;
use tokio::sync::mpsc;
use tokio_util::sync::{CancellationToken, DropGuard};
use url::Url;

use crate::store::Change;
use crate::{Error, Node};

/// Alarms are set to the second, and nothing on the way to a payment waits for one.
const CLOCK_TICK: Duration = Duration::from_millis(200);
const FLUSH_TIME: Duration = Duration::from_secs(3);

pub type Task<R> = <<R as Role>::Machine as Machine>::Task;
pub type Outcome<R> = <<R as Role>::Machine as Machine>::Outcome;
pub type Status<R> = <<R as Role>::Machine as Machine>::Status;

/// The I/O of one role.
pub trait Role: Sized + Send + Sync + 'static {
    type Machine: Machine;

    /// An error is a passing fault, after which the task is tried again. `failures` counts those so far.
    fn perform(
        engine: &Arc<Engine<Self>>,
        machine: &Self::Machine,
        task: Task<Self>,
        failures: u32,
    ) -> impl Future<Output = Result<Outcome<Self>, Error>> + Send;

    /// The relays on which one query needs a subscription of its own.
    fn relays_to_watch(&self, node: &Node, machine: &Self::Machine) -> Vec<Url>;
}

/// A query's status has changed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Update<S> {
    #[serde(flatten)]
    pub status: S,
    pub query_id: QueryId,
}

/// Which queries an engine runs tasks for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Drives {
    All,
    One(QueryId),
    /// Steps are stored, and their effects left to the caller or to another process.
    Nothing,
}

type Running<R> = HashMap<QueryId, HashMap<Effect<Task<R>>, DropGuard>>;

pub struct Engine<R: Role> {
    pub node: Node,
    pub role: R,
    drives: Drives,
    /// Held across a step, so that tasks are matched to states in the order in which those were stored.
    running: Mutex<Running<R>>,
    own_steps: AtomicU64,
    seen: Mutex<listen::Seen>,
    updates: mpsc::UnboundedSender<Update<Status<R>>>,
    stop: CancellationToken,
}

impl<R: Role> Engine<R> {
    /// Everything that the engine starts ends when the service is dropped.
    pub fn start(node: &Node, role: R, drives: Drives) -> (Arc<Self>, Service<Status<R>>) {
        let ((updates, receiver), stop) = (mpsc::unbounded_channel(), CancellationToken::new());
        let service = Service::new(receiver, stop.clone());
        let engine = Arc::new(Self {
            node: node.clone(),
            role,
            drives,
            running: Mutex::default(),
            own_steps: AtomicU64::default(),
            seen: Mutex::default(),
            updates,
            stop,
        });
        if drives != Drives::Nothing {
            engine.spawn(engine.clone().keep_time());
        }
        (engine, service)
    }

    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.stop.clone().run_until_cancelled_owned(task));
    }

    pub fn load(&self, id: QueryId) -> Result<Query<R::Machine>, Error> {
        self.node.store.load(id)?.ok_or(Error::NoSuchBounty(id))
    }

    /// Stores a new query, unless it is there already. Among `most_unfunded`, the one that would stay longest gives
    /// way: otherwise one burst of long-lived requests would shut everyone out for a day.
    pub fn admit(self: &Arc<Self>, query: &Query<R::Machine>, most_unfunded: usize) -> Result<(), Error> {
        let store = &self.node.store;
        if store.count_unfunded::<R::Machine>()? >= most_unfunded
            && store.load::<R::Machine>(query.machine.id())?.is_none()
        {
            let longest =
                store.outlasting(query)?.ok_or(earnest_protocol::Ignored::Unwanted("too many queries are open"))?;
            self.step(longest, Input::CrowdedOut)?;
        }
        let mut running = self.running();
        if store.insert(query, self.node.now())? {
            self.report(&query.machine);
            self.reconcile(&mut running, query);
        }
        Ok(())
    }

    pub fn step(self: &Arc<Self>, id: QueryId, input: Input<R::Machine>) -> Result<Query<R::Machine>, Error> {
        self.step_ending(id, input, None)
    }

    pub fn receive(self: &Arc<Self>, inbound: &Inbound) -> Result<(), Error> {
        self.step(inbound.query(), Input::Event(inbound)).map(drop)
    }

    /// Gives what is in a query's outbox a moment to leave, as the process is about to end.
    pub async fn flush(&self, id: QueryId) -> Result<(), Error> {
        let flushed = async {
            while self.load(id)?.outbox.iter().next().is_some() {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
            Ok(())
        };
        tokio::time::timeout(FLUSH_TIME, flushed).await.unwrap_or(Ok(()))
    }

    /// `ended` is the effect whose task brings this input. Should the new state list it again, it is a new one.
    fn step_ending(
        self: &Arc<Self>,
        id: QueryId,
        input: Input<R::Machine>,
        ended: Option<Effect<Task<R>>>,
    ) -> Result<Query<R::Machine>, Error> {
        let mut running = self.running();
        let Change { before, after } =
            self.node.store.update(id, |query| Ok(self.node.with_env(|env| query.step(input, env))?))?;
        self.own_steps.fetch_add(1, Ordering::Relaxed);
        if let Some((tasks, ended)) = running.get_mut(&id).zip(ended) {
            tasks.remove(&ended);
        }
        if after.machine.status() != before.machine.status() {
            self.report(&after.machine);
        }
        self.reconcile(&mut running, &after);
        Ok(after)
    }

    fn report(&self, machine: &R::Machine) {
        self.updates.send(Update { status: machine.status(), query_id: machine.id() }).ok();
    }

    fn reconcile(self: &Arc<Self>, running: &mut Running<R>, query: &Query<R::Machine>) {
        let id = query.machine.id();
        if self.drives != Drives::All && self.drives != Drives::One(id) {
            return;
        }
        let mut before = running.remove(&id).unwrap_or_default();
        let mut wanted = query.effects();
        wanted.retain(|effect| {
            *effect != Effect::Listen || !self.role.relays_to_watch(&self.node, &query.machine).is_empty()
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
            running.insert(id, wanted.into_iter().map(keep_or_start).collect());
        }
    }

    /// Boxed, because a task's step starts further tasks and the future would otherwise contain itself.
    fn see_through(
        self: Arc<Self>,
        id: QueryId,
        effect: Effect<Task<R>>,
    ) -> futures_util::future::BoxFuture<'static, ()> {
        Box::pin(async move {
            for failures in 0.. {
                match self.attempt(id, effect, failures).await {
                    Ok(()) => return,
                    Err(error @ (Error::NotPossible(_) | Error::NoSuchBounty(_))) => tracing::debug!("{id}: {error}"),
                    Err(error) => tracing::warn!("bounty {:.8}: {error}; trying again", id.to_string()),
                }
                tokio::time::sleep(retry_delay(failures)).await;
            }
        })
    }

    async fn attempt(self: &Arc<Self>, id: QueryId, effect: Effect<Task<R>>, failures: u32) -> Result<(), Error> {
        // Read anew, so that only what is committed is acted on, also after another process's step.
        let query = self.load(id)?;
        let input = match effect {
            _ if !query.effects().contains(&effect) => Input::Time,
            Effect::Listen => {
                self.watch(id, self.role.relays_to_watch(&self.node, &query.machine)).await;
                return Err(Error::withdrawn());
            }
            Effect::Send(event) => match query.outbox.get(event).ok_or_else(Error::withdrawn)? {
                outgoing if outgoing.until.is_some() => {
                    self.deliver(outgoing).await.map(|()| Input::Acknowledged(event))?
                }
                resend => self.deliver(resend).await.map_or(Input::GaveUp(event), |()| Input::Acknowledged(event)),
            },
            Effect::Do(task) => Input::Outcome(R::perform(self, &query.machine, task, failures).await?),
        };
        self.step_ending(id, input, Some(effect)).map(drop)
    }

    async fn keep_time(self: Arc<Self>) {
        let mut outside_changes = None;
        loop {
            if let Err(error) = self.tick(&mut outside_changes) {
                tracing::warn!("{error}");
                tokio::time::sleep(retry_delay(0)).await;
            }
            tokio::time::sleep(CLOCK_TICK).await;
        }
    }

    /// Wakes the queries that are due. At the start, and after anyone else has written, it looks at all open ones.
    fn tick(self: &Arc<Self>, outside_changes: &mut Option<u64>) -> Result<(), Error> {
        let store = &self.node.store;
        let changes = {
            let _no_step_under_way = self.running();
            store.changes()? - self.own_steps.load(Ordering::Relaxed)
        };
        if *outside_changes != Some(changes) {
            let ids = match self.drives {
                Drives::One(id) => vec![id],
                _ => store.with_effects::<R::Machine>()?,
            };
            for id in ids {
                let mut running = self.running();
                // One query that cannot be read must not hold up the others.
                if let Ok(Some(query)) =
                    store.load::<R::Machine>(id).inspect_err(|error| tracing::error!("bounty {id}: {error}"))
                {
                    self.reconcile(&mut running, &query);
                    if self.drives == Drives::One(id) {
                        self.report(&query.machine);
                    }
                }
            }
            *outside_changes = Some(changes);
        }
        let due = store
            .due::<R::Machine>(self.node.now())?
            .into_iter()
            .filter(|id| [Drives::All, Drives::One(*id)].contains(&self.drives));
        // One query that cannot be stepped must not stop the clock of the others.
        due.map(|id| self.step(id, Input::Time).map(drop)).fold(Ok(()), Result::and)
    }

    fn running(&self) -> MutexGuard<'_, Running<R>> {
        self.running.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
