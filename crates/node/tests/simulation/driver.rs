//! A party's process: the engine's own [`Driver`], with the world in place of its clock, its runtime and its network.

use std::any::Any;
use std::cell::{RefCell, RefMut};
use std::future::pending;
use std::rc::Rc;
use std::time::Duration;

use earnest_node::{Driver, DriverIo, Drives, Error};
use earnest_protocol::message::MessageType;
use earnest_protocol::oracle::Oracle;
use earnest_protocol::requester::Requester;
use earnest_protocol::worker::Worker;
use earnest_protocol::{BountyId, Effect, Env, Inbound, Input, MAX_OPEN, Machine, Outgoing, RoleState, retry_delay};
use nostr::Timestamp;
use rand::Rng;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::audit;
use crate::world::{Kind, LIFE_OF_A_BOUNTY, SECOND, TIMING, Who, World, sleep};

/// The longest that a process takes to notice what another has stored.
const TICK: u64 = 200;
/// Ticks that would find nothing to do are left out. A look at the clock this often keeps that from seeming a sleep.
const LOOK_EVERY: u64 = 3 * SECOND;

/// The world's side of a role.
pub trait Role: Machine {
    /// The new bounty that a request starts, if it starts one.
    fn answer(world: &mut World, who: Who, request: &Inbound) -> Option<RoleState<Self>>;
    /// Tries a task. `None` is a passing fault.
    async fn perform(&self, process: &Process<Self>, task: Self::Task) -> Option<Self::Outcome>;
    /// Called when the status of a stored bounty has changed.
    fn on_status(&self, world: &mut World, who: Who);
}

/// A process of any role.
pub trait AnyProcess: Any {
    fn hear(&self, event: &Inbound);
    fn tick(&self);
    fn look_at_clock(&self);
}

#[derive(Clone)]
pub struct Process<M: Role> {
    world: Rc<RefCell<World>>,
    pub who: Who,
    driver: Rc<Driver<M>>,
    /// Cancelled when the process crashes. The tokens of its tasks are children of this one.
    life: CancellationToken,
}

/// What the world does with processes. A driver borrows the world, so each call is made as soon as that is free.
impl World {
    /// Starts the party's process, which has nothing but its store to go on from.
    pub fn start(&mut self, who: Who) {
        let party = &mut self.parties[who];
        party.life = CancellationToken::new();
        party.keyring.run += 1;
        self.parties[who].process = Some(match self.parties[who].kind {
            Kind::Requester => Rc::new(self.new_process::<Requester>(who, Drives::All)),
            Kind::Worker => Rc::new(self.new_process::<Worker>(who, Drives::All)),
            Kind::Oracle => Rc::new(self.new_process::<Oracle>(who, Drives::All)),
        });
        self.tick(who);
        self.keep_awake(who);
        self.resubscribe(who);
    }

    fn new_process<M: Role>(&self, who: Who, drives: Drives) -> Process<M> {
        let party = &self.parties[who];
        let driver = Rc::new(Driver::new(party.store.clone(), drives, self.now(who)));
        Process { world: self.shared(), who, driver, life: party.life.clone() }
    }

    /// Once every locktime is past, the machine sleeps from one alarm to the next.
    fn keep_awake(&mut self, who: Who) {
        if self.elapsed < self.locktimes_past {
            self.with_process(who, |process| process.look_at_clock());
            self.plan(who, LOOK_EVERY, move |world| world.keep_awake(who));
        }
    }

    fn with_process(&mut self, who: Who, call: impl FnOnce(&dyn AnyProcess) + 'static) {
        if let Some(process) = self.parties[who].process.clone() {
            self.soon(move || call(&*process));
        }
    }

    fn with_process_of<M: Role>(&mut self, who: Who, call: impl FnOnce(&Process<M>) + 'static) {
        self.with_process(who, |process| call((process as &dyn Any).downcast_ref().unwrap()));
    }

    fn tick(&mut self, who: Who) {
        self.with_process(who, |process| process.tick());
    }

    /// Ticks the party's process, whichever that is by then, when the state's alarm comes.
    fn tick_at_alarm<M: Role>(&mut self, who: Who, state: &RoleState<M>) {
        if let Some(alarm) = state.wake_at(TIMING)
            && self.parties[who].alarms.insert(alarm)
        {
            self.after((alarm - self.now(who)).as_secs() * SECOND, move |world| {
                world.parties[who].alarms.remove(&alarm);
                world.tick(who);
            });
        }
    }

    /// Only an alarm is sure to run a bounty's clock, so one has to be due whenever the clock would bring a new effect.
    fn check_alarm<M: Role>(&mut self, who: Who, state: &RoleState<M>) {
        if state.wake_at(TIMING).is_some_and(|alarm| alarm <= self.now(who)) {
            return;
        }
        let env = self.env(who);
        // With a copy of the random numbers, so that looking does not change the story.
        let later = state.step(Input::Time, &mut Env { rng: &mut env.rng.clone(), ..env }).unwrap();
        let effects = state.effects();
        let unscheduled = later.effects().into_iter().find(|effect| !effects.contains(effect));
        assert!(unscheduled.is_none(), "scheduling: no alarm is set for {unscheduled:?} of a {}", M::ROLE);
    }

    pub fn load<M: Role>(&self, who: Who, id: BountyId) -> Option<RoleState<M>> {
        self.parties[who].store.load(id).unwrap()
    }

    pub fn hear(&mut self, who: Who, event: Rc<Inbound>) {
        self.with_process(who, move |process| process.hear(&event));
    }

    pub fn begin<M: Role>(&mut self, who: Who, state: RoleState<M>) {
        self.with_process_of(who, move |process| process.admit(&state));
    }

    pub fn step<M: Role>(&mut self, who: Who, id: BountyId, outcome: M::Outcome) {
        self.with_process_of::<M>(who, move |process| process.step(id, outcome));
    }

    /// Stores a new bounty from another process, as a command does beside a daemon.
    pub fn begin_elsewhere<M: Role>(&mut self, who: Who, state: RoleState<M>) {
        self.in_another_process(who, state.machine.id(), move |process| process.admit(&state));
    }

    /// Stores a step from another process, as a command does beside a daemon.
    pub fn step_elsewhere<M: Role>(&mut self, who: Who, id: BountyId, outcome: M::Outcome) {
        self.in_another_process::<M>(who, id, move |process| process.step(id, outcome));
    }

    fn in_another_process<M: Role>(&mut self, who: Who, id: BountyId, call: impl FnOnce(&Process<M>) + 'static) {
        let process = self.new_process(who, Drives::Nothing);
        self.soon(move || call(&process));
        let wait = self.rng.gen_range(0..TICK);
        self.after(wait, move |world| {
            world.tick(who);
            if let Some(state) = world.load::<M>(who, id) {
                world.tick_at_alarm(who, &state);
            }
            // Right after the tick, before yet another process can store a change.
            let shared = world.shared();
            world.soon(move || audit::on_ticked::<M>(&mut shared.borrow_mut(), who, id));
        });
    }

    pub fn kill(&mut self, who: Who) {
        self.tell_of(who, "crashes");
        self.parties[who].life.cancel();
        self.parties[who].process = None;
    }

    fn crash(&mut self, who: Who) {
        self.kill(who);
        self.audit.count("crashes");
        // A Requester may stay away until all is over. Workers and Oracles have to be there to be paid.
        let stays_away = self.parties[who].kind == Kind::Requester && self.rng.gen_bool(0.2);
        let downtime = self.rng.gen_range(0..if stays_away { 2 * LIFE_OF_A_BOUNTY } else { 20 * SECOND });
        self.after(downtime, move |world| world.start(who));
    }
}

impl<M: Role> Process<M> {
    pub fn world(&self) -> RefMut<'_, World> {
        self.world.borrow_mut()
    }

    pub async fn pause(&self, milliseconds: u64) {
        sleep(&self.world, milliseconds).await;
    }

    /// A point at which the process may crash: before a step is stored, which is after any effect, and right after.
    fn survives(&self) -> bool {
        let mut world = self.world();
        let odds = world.storm.crash;
        if !self.life.is_cancelled() && world.strikes(odds) {
            world.crash(self.who);
        }
        !self.life.is_cancelled()
    }

    fn admit(&self, state: &RoleState<M>) {
        if self.survives() {
            self.driver.admit(self, state, usize::MAX).unwrap();
        }
    }

    fn step(&self, id: BountyId, outcome: M::Outcome) {
        if self.survives() {
            expect_stored_or_ignored(self.driver.step(self, id, Input::Outcome(outcome)).map(drop));
        }
    }

    /// Makes a call over the network. The request and the answer each take time, in which the task can be withdrawn.
    pub async fn over_network<T>(&self, call: impl FnOnce(&mut World) -> Option<T>) -> Option<T> {
        let wait = self.world().rng.gen_range(0..300);
        sleep(&self.world, wait).await;
        let answer = call(&mut self.world());
        let wait = self.world().rng.gen_range(0..50);
        sleep(&self.world, wait).await;
        if !self.survives() {
            pending::<()>().await;
        }
        answer
    }
}

fn passing_fault() -> Error {
    Error::Delayed("the call failed".into())
}

fn expect_stored_or_ignored(outcome: Result<(), Error>) {
    match outcome {
        Ok(()) | Err(Error::NotPossible(_) | Error::NoSuchBounty(_)) => {}
        Err(other) => panic!("the store failed: {other}"),
    }
}

impl<M: Role> AnyProcess for Process<M> {
    fn hear(&self, event: &Inbound) {
        let id = event.bounty_id();
        let is_known = self.world().parties[self.who].store.has_taken::<M>(id, id.0).unwrap();
        if is_known && self.survives() {
            expect_stored_or_ignored(self.driver.receive(self, event));
        } else if !is_known && event.message_type() == MessageType::Request {
            let answered = M::answer(&mut self.world(), self.who, event);
            if let Some(state) = answered {
                self.admit(&state);
            }
        }
    }

    fn tick(&self) {
        if self.survives() {
            self.driver.tick(self).unwrap();
        }
    }

    fn look_at_clock(&self) {
        self.driver.look_at_clock(self);
    }
}

impl<M: Role> DriverIo<M> for Process<M> {
    const WATCHES: bool = true;

    fn now(&self) -> Timestamp {
        self.world().now(self.who)
    }

    fn with_env<T>(&self, step: impl FnOnce(&mut Env) -> T) -> T {
        step(&mut self.world().env(self.who))
    }

    async fn sleep(&self, time: Duration) {
        // What still fails once every locktime is past is not worth a try a minute for a week.
        let locktimes_past = self.world().locktimes_past;
        let is_hopeless = time >= retry_delay(0) && self.world().elapsed > locktimes_past;
        sleep(&self.world, if is_hopeless { MAX_OPEN * SECOND } else { time.as_millis() as u64 }).await;
    }

    fn drives(&self, _: &M) -> bool {
        true
    }

    fn subscribes(&self, _: &M) -> bool {
        true
    }

    fn is_decided_elsewhere(_: &M) -> bool {
        false
    }

    fn report(&self, machine: &M) {
        let mut world = self.world();
        world.tell_of(self.who, format!("{:.8} {:?}", machine.id(), machine.status()));
        machine.on_status(&mut world, self.who);
    }

    fn on_change(&self, state: &RoleState<M>) {
        self.world().check_alarm(self.who, state);
        self.world().tick_at_alarm(self.who, state);
        self.survives();
    }

    fn start_task(&self, id: BountyId, effect: Effect<M::Task>) -> DropGuard {
        let withdrawn = self.life.child_token();
        audit::on_task_started(&mut self.world(), self.who, id, effect, &withdrawn);
        let process = self.clone();
        self.world().spawn(withdrawn.clone(), async move { process.driver.see_through(&process, id, effect).await });
        withdrawn.drop_guard()
    }

    fn start_catching_up(&self, ids: Vec<BountyId>) {
        let process = self.clone();
        self.world().audit.count("catch-ups");
        self.world().spawn(self.life.clone(), async move {
            process.driver.catch_up_patiently(&process, ids).await;
            process.tick();
        });
    }

    /// The relay delivers to a party for as long as it is up, so there is nothing to do but to wait.
    async fn listen(&self, _: &M) {
        pending().await
    }

    async fn fetch_missed(&self, ids: &[BountyId]) -> bool {
        let fetched = self.over_network(|world| world.fetch(self.who, ids)).await;
        for event in fetched.iter().flatten() {
            let store = self.world().parties[self.who].store.clone();
            if !store.has_taken::<M>(event.bounty_id(), event.event().id).unwrap() {
                self.hear(event);
            }
        }
        fetched.is_some()
    }

    async fn send(&self, _: &M, outgoing: &Outgoing) -> Result<(), Error> {
        self.over_network(|world| world.send(self.who, outgoing).then_some(())).await.ok_or_else(passing_fault)
    }

    async fn perform(&self, machine: &M, task: M::Task, _: u32) -> Result<M::Outcome, Error> {
        machine.perform(self, task).await.ok_or_else(passing_fault)
    }
}
