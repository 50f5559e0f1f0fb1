//! What the engine does, on the world's clock: store a step, start its effects, and find them again after a crash.

use std::rc::Rc;

use earnest_node::{Change, Error};
use earnest_protocol::message::MessageType;
use earnest_protocol::oracle::Oracle;
use earnest_protocol::requester::Requester;
use earnest_protocol::worker::Worker;
use earnest_protocol::{BountyId, Effect, Inbound, Input, MAX_OPEN, RoleState, retry_delay};
use rand::Rng;

use crate::world::{Kind, SECOND, TIMING, Who, World};

/// The world's side of a role.
pub trait Role: earnest_protocol::Machine {
    /// The new bounty that a request starts, if it starts one.
    fn answer(world: &mut World, who: Who, request: &Inbound) -> Option<RoleState<Self>>;
    /// `None` is a passing fault.
    fn perform(&self, world: &mut World, who: Who, task: Self::Task) -> Option<Self::Outcome>;
    /// Called when the status of a stored bounty has changed.
    fn on_status(&self, world: &mut World, who: Who);
}

impl World {
    pub fn load<M: Role>(&self, who: Who, id: BountyId) -> Option<Rc<RoleState<M>>> {
        let party = &self.parties[who];
        party
            .remembered
            .get(&id)
            .and_then(|query| query.clone().downcast().ok())
            .or_else(|| party.store.load(id).unwrap().map(Rc::new))
    }

    pub fn hear(&mut self, who: Who, event: &Inbound) {
        match self.parties[who].kind {
            Kind::Requester => self.hear_as::<Requester>(who, event),
            Kind::Worker => self.hear_as::<Worker>(who, event),
            Kind::Oracle => self.hear_as::<Oracle>(who, event),
        }
    }

    fn hear_as<M: Role>(&mut self, who: Who, event: &Inbound) {
        let is_known = self.parties[who].store.has_taken::<M>(event.bounty_id(), event.bounty_id().0).unwrap();
        if is_known {
            self.step::<M>(who, event.bounty_id(), Input::Event(event));
        } else if event.message_type() == MessageType::Request
            && let Some(query) = M::answer(self, who, event)
        {
            self.begin(who, query);
        }
    }

    pub fn begin<M: Role>(&mut self, who: Who, query: RoleState<M>) {
        if self.survives(who) {
            self.parties[who].store.insert(&query, self.now(who)).unwrap();
            self.changed(who, query, true);
        }
    }

    pub fn step<M: Role>(&mut self, who: Who, id: BountyId, input: Input<M>) {
        if !self.survives(who) {
            return;
        }
        let (store, mut before) = (self.parties[who].store.clone(), None);
        let stepped = store.update(id, (self.now(who), None), |query: &RoleState<M>| {
            before = Some(query.machine.status());
            Ok(query.step(input, &mut self.env(who))?)
        });
        match stepped {
            Ok(Change { query, .. }) => {
                let has_new_status = before != Some(query.machine.status());
                self.changed(who, query, has_new_status);
            }
            Err(Error::NotPossible(_) | Error::NoSuchBounty(_)) => {}
            Err(other) => panic!("the store failed: {other}"),
        }
    }

    fn changed<M: Role>(&mut self, who: Who, query: RoleState<M>, has_new_status: bool) {
        let query = &Rc::new(query);
        self.parties[who].remembered.insert(query.machine.id(), query.clone());
        if has_new_status {
            self.tell_of(who, format!("{:.8} {:?}", query.machine.id(), query.machine.status()));
            query.machine.on_status(self, who);
        }
        if self.survives(who) {
            self.start_effects(who, query);
        }
    }

    fn start_effects<M: Role>(&mut self, who: Who, query: &RoleState<M>) {
        let id = query.machine.id();
        for effect in query.effects().into_iter().filter(|effect| *effect != Effect::Listen) {
            if self.parties[who].running.insert(format!("{id} {effect:?}")) {
                let wait = self.rng.gen_range(0..300);
                self.plan(who, wait, move |world| world.attempt::<M>(who, id, effect, 0));
            }
        }
        if let Some(alarm) = query.wake_at(TIMING)
            && self.parties[who].running.insert(alarm.to_string())
        {
            self.plan(who, (alarm - self.now(who)).as_secs() * SECOND, move |world| {
                world.parties[who].running.remove(&alarm.to_string());
                for id in world.parties[who].store.due::<M>(world.now(who)).unwrap() {
                    world.step::<M>(who, id, Input::Time);
                }
            });
        }
    }

    fn attempt<M: Role>(&mut self, who: Who, id: BountyId, effect: Effect<M::Task>, failures: u32) {
        let query = self.load::<M>(who, id).filter(|query| query.effects().contains(&effect));
        let input = query.map(|query| match effect {
            Effect::Do(task) => query.machine.perform(self, who, task).map(Input::Outcome),
            Effect::Send(event) => match query.outbox.get(event).unwrap() {
                outgoing if self.publish(who, &outgoing.event) => Some(Input::Acknowledged(event)),
                outgoing => outgoing.until.is_none().then_some(Input::GaveUp(event)),
            },
            Effect::Listen => None,
        });
        if let Some(None) = input {
            // What still fails once every locktime is past is not worth a try a minute for a week.
            let pause = if self.elapsed > 700 * SECOND { MAX_OPEN } else { retry_delay(failures).as_secs() };
            return self.plan(who, pause * SECOND, move |world| world.attempt::<M>(who, id, effect, failures + 1));
        }
        self.parties[who].running.remove(&format!("{id} {effect:?}"));
        if let Some(Some(input)) = input {
            self.step::<M>(who, id, input);
        }
    }

    /// A point at which the party may crash: before a step is stored, which is after any effect, and right after.
    fn survives(&mut self, who: Who) -> bool {
        if self.parties[who].is_up && self.strikes(self.storm.crash) {
            self.tell_of(who, "crashes");
            self.audit.count("crashes");
            let party = &mut self.parties[who];
            (party.is_up, party.life, party.keyring.run) = (false, party.life + 1, party.keyring.run + 1);
            party.running.clear();
            party.remembered.clear();
            let downtime = self.rng.gen_range(0..20 * SECOND);
            self.after(downtime, move |world| match world.parties[who].kind {
                Kind::Requester => world.restart::<Requester>(who),
                Kind::Worker => world.restart::<Worker>(who),
                Kind::Oracle => world.restart::<Oracle>(who),
            });
        }
        self.parties[who].is_up
    }

    fn restart<M: Role>(&mut self, who: Who) {
        self.parties[who].is_up = true;
        for id in self.parties[who].store.unfinished::<M>().unwrap() {
            self.start_effects(who, &self.load::<M>(who, id).unwrap());
        }
        self.resubscribe(who);
    }
}
