//! A relay that loses, delays and repeats, and that swallows an event which it has already.

use std::rc::Rc;

use earnest_protocol::message::MessageType;
use earnest_protocol::{BountyId, Inbound};
use nostr::Event;
use rand::Rng;

use crate::audit;
use crate::world::{Kind, SECOND, Who, World};

/// The longest that a storm holds an event up.
pub const LONGEST_DELAY: u64 = 40 * SECOND;

#[derive(Default)]
pub struct Relay {
    stored: Vec<Rc<Inbound>>,
}

impl World {
    /// Sends an event to the relay, and says whether it was acknowledged.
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
            audit::on_stored(self, who, &event);
            for reader in 0..self.parties.len() {
                self.deliver(reader, &event);
            }
            crate::worker::on_sent(self, who, &event);
        }
        true
    }

    fn is_subscribed(&self, who: Who, event: &Inbound) -> bool {
        match (self.parties[who].kind, event.message_type()) {
            (Kind::Worker, MessageType::Request) | (Kind::Oracle, MessageType::Cancellation) => true,
            (Kind::Requester, _) => self.audit.asked.get(&event.bounty_id()) == Some(&who),
            _ => event.event().tags.public_keys().any(|key| *key == self.key(who)),
        }
    }

    fn deliver(&mut self, who: Who, event: &Rc<Inbound>) {
        if !self.is_subscribed(who, event) {
            return;
        }
        let copies = if self.strikes(self.storm.repeat) { 2 } else { 1 };
        for _ in 0..copies {
            let longest = if self.strikes(self.storm.delay) { LONGEST_DELAY } else { 200 };
            let wait = self.rng.gen_range(0..longest);
            let event = event.clone();
            self.plan(who, wait, move |world| world.hear(who, event));
        }
    }

    pub fn resubscribe(&mut self, who: Who) {
        for event in self.relay.stored.clone() {
            self.deliver(who, &event);
        }
    }

    /// What the relay stores for this party about these bounties after their requests, or `None` if it cannot be read.
    pub fn fetch(&mut self, who: Who, ids: &[BountyId]) -> Option<Vec<Rc<Inbound>>> {
        let mut events: Vec<_> = ids.iter().flat_map(|id| self.stored_about(*id)).collect();
        events.retain(|event| event.message_type() != MessageType::Request && self.is_subscribed(who, event));
        self.is_answered().then_some(events)
    }

    pub fn stored_about(&self, id: BountyId) -> Vec<Rc<Inbound>> {
        self.relay.stored.iter().filter(|event| event.bounty_id() == id).cloned().collect()
    }
}
