//! A relay that loses, delays and repeats, and that swallows an event which it has already.

use std::rc::Rc;

use earnest_protocol::message::MessageType;
use earnest_protocol::{BountyId, Inbound};
use nostr::Event;
use rand::Rng;

use crate::audit;
use crate::world::{Kind, SECOND, Who, World};

#[derive(Default)]
pub struct Relay {
    stored: Vec<Rc<Inbound>>,
}

impl World {
    /// Whether it was acknowledged.
    pub fn publish(&mut self, who: Who, event: &Event) -> bool {
        if self.relay.stored.iter().any(|stored| stored.event().id == event.id) {
            return true;
        }
        let event = Rc::new(Inbound::new(event.clone()).expect("invariant 19: an event breaks the limits"));
        audit::on_leaving(self, who, &event);
        if self.strikes(self.storm.relay_refuses) {
            return false;
        }
        let is_swallowed = self.strikes(self.storm.relay_swallows);
        self.tell_of(
            who,
            format!("sends {:?} {:.8}, swallowed: {is_swallowed}", event.message_type(), event.event().id.to_hex()),
        );
        if !is_swallowed {
            self.relay.stored.push(event.clone());
            (0..self.parties.len()).for_each(|reader| self.deliver(reader, &event));
            crate::worker::on_sent(self, who, &event);
        }
        true
    }

    fn deliver(&mut self, who: Who, event: &Rc<Inbound>) {
        let is_subscribed = match (self.parties[who].kind, event.message_type()) {
            (Kind::Worker, MessageType::Request) | (Kind::Oracle, MessageType::Cancellation) => true,
            (Kind::Requester, _) => self.audit.asked.get(&event.bounty_id()) == Some(&who),
            _ => event.event().tags.public_keys().any(|key| *key == self.key(who)),
        };
        for _ in 0..u8::from(is_subscribed) * (1 + u8::from(self.strikes(self.storm.repeat))) {
            let longest = if self.strikes(self.storm.delay) { 40 * SECOND } else { 200 };
            let (wait, event) = (self.rng.gen_range(0..longest), event.clone());
            self.plan(who, wait, move |world| world.hear(who, &event));
        }
    }

    pub fn resubscribe(&mut self, who: Who) {
        self.relay.stored.clone().iter().for_each(|event| self.deliver(who, event));
    }

    pub fn stored_about(&self, query: BountyId) -> Vec<Rc<Inbound>> {
        self.relay.stored.iter().filter(|event| event.bounty_id() == query).cloned().collect()
    }
}
