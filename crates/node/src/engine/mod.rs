//! Runs one role on tokio and the network. [`Driver`] decides what is done when, and [`Engine`] does it.

mod backlog;
mod deliver;
mod driver;
mod fetch;
mod listen;
mod role;
mod service;
mod shared_subscriptions;

use std::collections::{HashMap, HashSet};
use std::hash::RandomState;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use earnest_protocol::{BountyId, Effect, Env, Inbound, Input, Machine, Outgoing, RoleState, retry_delay};
use hashlink::LruCache;
use nostr::{EventId, Timestamp};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, mpsc};
use tokio_util::sync::{CancellationToken, DropGuard};
use url::Url;

pub use self::driver::{Driver, DriverIo, Drives};
pub use self::service::{Service, Update};
pub use self::{listen::BOUNTIES_PER_FILTER, listen::READY_WAIT, role::Role};
use crate::{Error, Node, Result};

/// How often alarms, which are set to the second, and other processes' changes are looked for.
pub const CLOCK_TICK: Duration = Duration::from_millis(200);
const FLUSH_TIME: Duration = Duration::from_secs(3);
const SEEN_CAPACITY: usize = 8192;

pub type Task<R> = <<R as Role>::Machine as Machine>::Task;
pub type Outcome<R> = <<R as Role>::Machine as Machine>::Outcome;
pub type StatusOf<R> = <<R as Role>::Machine as Machine>::Status;

/// One role at work in this process. `load`, `admit`, `step`, `receive`, `catch_up` and `drive_once` are [`Driver`]'s.
pub struct Engine<R: Role> {
    pub node: Node,
    pub role: R,
    pub backlog: backlog::Backlog<R>,
    driver: Driver<R::Machine>,
    /// The events last handled. Each arrives once from every relay, and a repeat would cost a resend.
    seen: Mutex<LruCache<EventId, (), RandomState>>,
    /// Those of our own relays that cannot be read at present.
    inboxes_down: Mutex<HashSet<Url>>,
    own_subscriptions: Semaphore,
    shared_subscriptions: Mutex<HashMap<Url, shared_subscriptions::Members>>,
    is_unheard: AtomicBool,
    updates: mpsc::UnboundedSender<Update<StatusOf<R>>>,
    stop: CancellationToken,
}

impl<R: Role> Engine<R> {
    /// Starts an engine. It and everything that it starts end when the service is dropped.
    pub fn start(node: &Node, role: R, drives: Drives) -> (Arc<Self>, Service<StatusOf<R>>) {
        let (updates, receiver) = mpsc::unbounded_channel();
        let engine = Arc::new(Self {
            node: node.clone(),
            role,
            backlog: Default::default(),
            driver: Driver::new(node.store.clone(), drives, node.now()),
            seen: LruCache::with_hasher(SEEN_CAPACITY, RandomState::new()).into(),
            inboxes_down: Mutex::default(),
            own_subscriptions: Semaphore::new(shared_subscriptions::OWN_SUBSCRIPTIONS),
            shared_subscriptions: Mutex::default(),
            is_unheard: AtomicBool::new(false),
            updates,
            stop: CancellationToken::new(),
        });
        if drives != Drives::Nothing {
            engine.spawn(engine.clone().keep_time());
            engine.spawn(engine.clone().work_off_backlog());
        }
        let service = Service::new(receiver, engine.stop.clone());
        (engine, service)
    }

    /// Runs a task for as long as the engine runs.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.stop.clone().run_until_cancelled_owned(task));
    }

    /// Runs a future in the caller's task, but no longer than the engine runs.
    pub async fn until_stopped<T>(&self, future: impl Future<Output = T>) -> Option<T> {
        self.stop.run_until_cancelled(future).await
    }

    pub fn load(&self, id: BountyId) -> Result<RoleState<R::Machine>> {
        self.driver.load(id)
    }

    pub fn admit(self: &Arc<Self>, state: &RoleState<R::Machine>, most_unfunded: usize) -> Result<()> {
        self.driver.admit(self, state, most_unfunded)
    }

    pub fn step(self: &Arc<Self>, id: BountyId, input: Input<R::Machine>) -> Result<RoleState<R::Machine>> {
        self.driver.step(self, id, input)
    }

    pub fn receive(self: &Arc<Self>, inbound: &Inbound) -> Result<()> {
        self.driver.receive(self, inbound)
    }

    pub async fn catch_up(self: &Arc<Self>, ids: &[BountyId]) {
        self.driver.catch_up(self, ids).await;
    }

    pub async fn drive_once(self: &Arc<Self>, id: BountyId) -> Result<Option<Error>> {
        self.driver.drive_once(self, id).await
    }

    /// Gives what is in a bounty's outbox a moment to leave, as the process is about to end.
    pub async fn flush(&self, id: BountyId) -> Result<()> {
        let flushed = async {
            let mut changes = self.node.store.watch();
            while self.load(id)?.outbox.iter().next().is_some() {
                tokio::time::timeout(CLOCK_TICK, changes.changed()).await.ok();
            }
            Ok(())
        };
        tokio::time::timeout(FLUSH_TIME, flushed).await.unwrap_or(Ok(()))
    }

    async fn keep_time(self: Arc<Self>) {
        let mut changes = self.node.store.watch();
        loop {
            R::on_tick(&self);
            if let Err(error) = self.driver.tick(&self) {
                tracing::warn!("{error}");
                tokio::time::sleep(retry_delay(0)).await;
            }
            tokio::time::timeout(CLOCK_TICK, changes.changed()).await.ok();
        }
    }
}

impl<R: Role> DriverIo<R::Machine> for Arc<Engine<R>> {
    const WATCHES: bool = R::WATCHES;

    fn now(&self) -> Timestamp {
        self.node.now()
    }

    fn with_env<T>(&self, step: impl FnOnce(&mut Env) -> T) -> T {
        self.node.with_env(step)
    }

    async fn sleep(&self, time: Duration) {
        tokio::time::sleep(time).await;
    }

    fn drives(&self, machine: &R::Machine) -> bool {
        self.role.drives(machine)
    }

    fn subscribes(&self, machine: &R::Machine) -> bool {
        R::WATCHES && !self.role.relays_to_watch(&self.node, machine).is_empty()
    }

    fn is_decided_elsewhere(machine: &R::Machine) -> bool {
        R::is_decided_elsewhere(machine)
    }

    fn report(&self, machine: &R::Machine) {
        self.role.on_status(&machine.status());
        self.updates.send(Update { status: machine.status(), query_id: machine.id() }).ok();
    }

    fn on_change(&self, state: &RoleState<R::Machine>) {
        R::on_change(self, state);
    }

    fn start_task(&self, id: BountyId, effect: Effect<Task<R>>) -> DropGuard {
        let engine = self.clone();
        let task = async move { engine.driver.see_through(&engine, id, effect).await };
        let withdrawn = self.stop.child_token();
        tokio::spawn(withdrawn.clone().run_until_cancelled_owned(task));
        withdrawn.drop_guard()
    }

    fn start_catching_up(&self, ids: Vec<BountyId>) {
        let engine = self.clone();
        self.spawn(async move { engine.driver.catch_up_patiently(&engine, ids).await });
    }

    async fn listen(&self, machine: &R::Machine) {
        self.watch(machine).await;
    }

    async fn fetch_missed(&self, ids: &[BountyId]) -> bool {
        self.fetch_from_all_sources(ids).await
    }

    async fn send(&self, machine: &R::Machine, outgoing: &Outgoing) -> Result<()> {
        self.deliver(machine, outgoing).await
    }

    async fn perform(&self, machine: &R::Machine, task: Task<R>, failures: u32) -> Result<Outcome<R>> {
        R::perform(self, machine, task, failures).await
    }
}
