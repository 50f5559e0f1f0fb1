//! A relay that loses, delays and repeats, and the Oracles' mailboxes. Each swallows an event that it has already.

use std::collections::BTreeSet;
use std::rc::Rc;

use earnest_protocol::message::MessageType;
use earnest_protocol::{BountyId, Inbound, Outgoing};
use nostr::Event;
use rand::Rng;

use crate::world::{Kind, SECOND, Who, World};
use crate::{audit, oracle, requester, worker};

/// The longest that a storm holds an event up.
pub const LONGEST_DELAY: u64 = 40 * SECOND;

#[derive(Default)]
pub struct Relay {
    sent: Vec<Sent>,
}

struct Sent {
    event: Rc<Inbound>,
    is_on_relay: bool,
    /// The Oracles whose mailboxes have it.
    hosts: BTreeSet<Who>,
    /// The subscribers that can read it, on the relay or in a mailbox.
    readers: BTreeSet<Who>,
}

impl World {
    /// Sends an event to its mailboxes or, unless all of those take it, to the relay. Says whether it was acknowledged.
    pub fn send(&mut self, who: Who, Outgoing { event, to, via, .. }: &Outgoing) -> bool {
        let hosts = self.all(Kind::Oracle).into_iter().filter(|host| via.contains(&oracle::endpoint(*host)));
        let taken = Vec::from_iter(hosts).into_iter().filter(|host| self.leave_in_mailbox(who, event, *host)).count();
        if taken > 0 && taken == via.len() {
            return true;
        }
        // A mailbox can also stand among the relays, as it does when a Worker polls.
        for host in self.all(Kind::Oracle) {
            if to.contains(&oracle::endpoint(host)) {
                self.leave_in_mailbox(who, event, host);
            }
        }
        self.publish(who, event)
    }

    /// Sends an event to an Oracle's mailbox, and says whether it was taken.
    pub fn leave_in_mailbox(&mut self, who: Who, event: &Event, host: Who) -> bool {
        let at = self.note_leaving(who, event);
        if host != who && (self.parties[host].process.is_none() || !self.is_answered()) {
            return false;
        }
        if MessageType::of(event) == Some(MessageType::Direct) && self.strikes(self.storm.mailbox_swallows) {
            self.tell_of(who, format!("sends {:.8}, which a mailbox swallows", event.id.to_hex()));
            return true;
        }
        // A Worker that does not watch the mailboxes reads them only once it is hired.
        let is_a_selection = self.relay.sent[at].event.message_type() == MessageType::Selection;
        let mut readers = self.subscribers(&self.relay.sent[at].event);
        readers.retain(|reader| match self.parties[*reader].kind {
            Kind::Requester => true,
            Kind::Worker => !is_a_selection || worker::watches_mailboxes(*reader),
            Kind::Oracle => *reader == host,
        });
        // The Oracle hears what is new to its mailbox, even if the relay has brought it once, when it was too early.
        let sent = &mut self.relay.sent[at];
        if sent.hosts.insert(host) && readers.contains(&host) && sent.readers.contains(&host) {
            let event = sent.event.clone();
            self.deliver(host, &event);
        }
        self.store_for(who, at, readers, "a mailbox");
        true
    }

    /// Sends an event to the relay, and says whether it was acknowledged.
    pub fn publish(&mut self, who: Who, event: &Event) -> bool {
        let at = self.note_leaving(who, event);
        if self.relay.sent[at].is_on_relay {
            return true;
        }
        if self.strikes(self.storm.relay_refuses) {
            return false;
        }
        if self.strikes(self.storm.relay_swallows) {
            self.tell_of(who, format!("sends {:.8}, which is swallowed", event.id.to_hex()));
        } else {
            self.relay.sent[at].is_on_relay = true;
            self.store_for(who, at, self.subscribers(&self.relay.sent[at].event), "the relay");
        }
        true
    }

    /// Has an event audited the first time that it leaves its author. Gives its place among all that were sent.
    fn note_leaving(&mut self, who: Who, event: &Event) -> usize {
        if let Some(at) = self.relay.sent.iter().rposition(|sent| sent.event.event().id == event.id) {
            return at;
        }
        let event = Rc::new(Inbound::new(event.clone()).expect("invariant 19: an event breaks the limits"));
        audit::on_leaving(self, who, &event);
        self.relay.sent.push(Sent { event, is_on_relay: false, hosts: BTreeSet::new(), readers: BTreeSet::new() });
        self.relay.sent.len() - 1
    }

    fn store_for(&mut self, sender: Who, at: usize, readers: Vec<Who>, place: &str) {
        let event = self.relay.sent[at].event.clone();
        let is_new = self.relay.sent[at].readers.is_empty();
        self.tell_of(sender, format!("sends {:?} {:.8} to {place}", event.message_type(), event.event().id.to_hex()));
        for reader in readers {
            if self.relay.sent[at].readers.insert(reader) {
                self.deliver(reader, &event);
            }
        }
        if is_new {
            audit::on_stored(self, sender, &event);
            worker::on_sent(self, sender, &event);
            requester::on_sent(self, &event);
        }
    }

    fn subscribers(&self, event: &Inbound) -> Vec<Who> {
        let asked = &self.audit.asked[&event.bounty_id()];
        let is_named = |key| event.event().tags.public_keys().any(|named| *named == key);
        let is_subscribed = |who: &Who| match (self.parties[*who].kind, event.message_type()) {
            (Kind::Worker, MessageType::Request) | (Kind::Oracle, MessageType::Cancellation) => true,
            (Kind::Requester, _) => asked.by == *who && is_named(asked.keys.public_key()),
            _ => is_named(self.key(*who)),
        };
        (0..self.parties.len()).filter(is_subscribed).collect()
    }

    fn deliver(&mut self, who: Who, event: &Rc<Inbound>) {
        let copies = if self.strikes(self.storm.repeat) { 2 } else { 1 };
        for _ in 0..copies {
            let longest = if self.strikes(self.storm.delay) { LONGEST_DELAY } else { 200 };
            let wait = self.rng.gen_range(0..longest);
            let event = event.clone();
            self.plan(who, wait, move |world| world.hear(who, event));
        }
    }

    pub fn resubscribe(&mut self, who: Who) {
        for event in self.stored_for(who) {
            self.deliver(who, &event);
        }
    }

    /// What is stored for this party about these bounties after their requests, or `None` if it cannot be read.
    pub fn fetch(&mut self, who: Who, ids: &[BountyId]) -> Option<Vec<Rc<Inbound>>> {
        let mut events = self.stored_for(who);
        events.retain(|event| event.message_type() != MessageType::Request && ids.contains(&event.bounty_id()));
        self.is_answered().then_some(events)
    }

    pub fn stored_for(&self, who: Who) -> Vec<Rc<Inbound>> {
        self.relay.sent.iter().filter(|sent| sent.readers.contains(&who)).map(|sent| sent.event.clone()).collect()
    }
}
