//! What an engine needs to know of the role that it drives.

use std::collections::HashSet;
use std::sync::Arc;

use earnest_protocol::{Machine, RoleState};
use nostr::PublicKey;
use url::Url;

use super::{Engine, Outcome, StatusOf, Task};
use crate::{Node, Result};

/// The I/O of one role.
pub trait Role: Sized + Send + Sync + 'static {
    type Machine: Machine;
    /// Whether a bounty that awaits events needs a subscription of its own.
    const WATCHES: bool = true;

    /// Whether another process can bring a bounty to a status that this engine has to report.
    fn is_decided_elsewhere(_: &Self::Machine) -> bool {
        false
    }

    /// Whether this relay's acknowledgement is enough for the event to leave the outbox.
    fn has_arrived(_: &Self::Machine, _: &nostr::Event, _acknowledged_by: &Url) -> bool {
        true
    }

    /// Whether an event that the mailboxes have taken goes to our own relays too, with nobody waiting for that.
    fn wants_a_copy_on_relays(_: &Self::Machine, _: &nostr::Event) -> bool {
        false
    }

    /// Those who may write about a bounty that awaits no event. What they wrote while a relay was not read is fetched.
    fn late_correspondents(_: &Engine<Self>) -> Result<HashSet<PublicKey>> {
        Ok(HashSet::new())
    }

    /// Hears of each event of its own that a relay has taken.
    fn on_delivered(_: &Arc<Engine<Self>>, _: &Self::Machine, _: &nostr::Event) {}

    /// Tries a task once. An error is a passing fault, after which it is tried again. `failures` counts those so far.
    fn perform(
        engine: &Arc<Engine<Self>>,
        machine: &Self::Machine,
        task: Task<Self>,
        failures: u32,
    ) -> impl Future<Output = Result<Outcome<Self>>> + Send;

    /// Hears of each status that this engine brings a bounty to.
    fn on_status(&self, _: &StatusOf<Self>) {}

    /// Whether an engine that drives all bounties drives this one.
    fn drives(&self, _: &Self::Machine) -> bool {
        true
    }

    /// Whether a bounty's own subscription and its catch-up also bring the cancellation of its request.
    fn follows_cancellations(&self) -> bool {
        false
    }

    /// The relays on which the bounty needs a subscription of its own while it awaits events.
    fn relays_to_watch(&self, _: &Node, machine: &Self::Machine) -> Vec<Url> {
        machine.relays().to_vec()
    }

    /// The Oracles whose mailboxes are read while the bounty awaits events.
    fn mailboxes_to_watch(&self, _: &Self::Machine) -> Vec<PublicKey> {
        Vec::new()
    }

    /// Every relay and mailbox that may hold an event which the bounty has missed.
    fn all_sources(&self, _: &Node, machine: &Self::Machine) -> Vec<Url> {
        machine.relays().to_vec()
    }

    /// The keys that are known to have a say in the bounty.
    fn parties(_: &Self::Machine) -> Vec<PublicKey>;

    /// Where the bounty's events are left while a relay limits us, or when no relay takes them.
    fn mailboxes_to_send_to(_: &Arc<Engine<Self>>, _: &Self::Machine) -> impl Future<Output = Vec<Url>> + Send {
        async { Vec::new() }
    }

    /// Is called several times a second, before the alarms that are due.
    fn on_tick(_: &Engine<Self>) {}

    /// Hears of each state of a bounty that the engine drives, from the one in which it is first found.
    fn on_change(_: &Engine<Self>, _: &RoleState<Self::Machine>) {}
}
