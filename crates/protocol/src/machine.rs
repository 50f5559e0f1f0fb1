//! What the three roles have in common: a state, the inputs that change it, and the effects that it calls for.
//!
//! Effects are a function of the state. Storing the state therefore stores them, a restart finds them again, and an
//! effect that no longer matters disappears with the state that asked for it.

use std::{fmt::Debug, hash::Hash};

use nostr::{EventId, Keys, PublicKey, Timestamp};
use rand::rngs::StdRng;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::frost::Keyring;
use crate::message::{PrivateTerms, Request, Selection, Terms};
use crate::{BountyId, Ignored, Inbound, Mark, Outbox, Records, Result, RoleStatus, Signed, Timing};

/// All that a machine knows of the world during one step.
pub struct Env<'a> {
    pub now: Timestamp,
    pub timing: Timing,
    /// A Worker's or Oracle's standing key. A Requester makes its own for each bounty.
    pub identity: &'a Keys,
    /// An Oracle's shares of group keys.
    pub keyring: &'a Keyring,
    /// What a Requester knows of Workers.
    pub records: &'a Records,
    pub rng: &'a mut StdRng,
}

/// A step under way.
pub struct Step<'a, 'e> {
    pub(crate) env: &'a mut Env<'e>,
    pub(crate) outbox: &'a mut Outbox,
}

/// What a bounty is worth to the store that holds it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Standing {
    /// No money is locked for it yet. Anyone can cause these, so their number is bounded.
    Unfunded,
    Funded,
    /// A Requester's bounty that is answered, or whose pay is back. All that is left is one late look for money that
    /// nobody took.
    Approved,
    /// Only its history is left.
    Done,
    /// It can be deleted.
    Forgotten,
}

/// One role's part in one bounty, or in making one group's key.
pub trait Machine: Clone + PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static {
    /// The name of its [`crate::Role`], under which it is stored.
    const ROLE: &'static str;
    /// Work for the driver. Each is safe to repeat, and is retried until it has an [`Self::Outcome`] or is withdrawn.
    type Task: Debug + Copy + Eq + Hash + Send + Sync;
    type Outcome: Send;
    /// Where things stand, for people.
    type Status: Debug + Clone + PartialEq + Send + Sync + Into<RoleStatus>;

    fn id(&self) -> BountyId;
    /// Where the others send their events.
    fn relays(&self) -> &[url::Url];
    /// When it ends if nothing comes of it.
    fn expires_at(&self) -> Timestamp;
    fn on_event(&mut self, inbound: &Inbound, step: &mut Step) -> Result<()>;
    fn on_outcome(&mut self, outcome: Self::Outcome, step: &mut Step) -> Result<()>;
    fn on_time(&mut self, step: &mut Step);
    /// Makes the bounty [`Standing::Forgotten`], unless someone may have locked money for it.
    fn on_crowded_out(&mut self) -> Result<()> {
        Err(Ignored::Untimely)
    }
    fn on_acknowledged(&mut self, _event: EventId) {}
    fn tasks(&self) -> Vec<Self::Task>;
    /// When [`Self::on_time`] next has something to do.
    fn wake_at(&self, timing: Timing) -> Option<Timestamp>;
    /// Whether an event could still change the outcome.
    fn awaits_events(&self) -> bool;
    fn standing(&self) -> Standing;
    /// Whether blobs that the driver stored for this bounty are still wanted.
    fn keeps_blobs(&self) -> bool {
        self.standing() != Standing::Forgotten
    }

    /// What the bounty has shown so far of the Workers that were hired for it.
    fn marks(&self) -> Vec<Mark> {
        Vec::new()
    }

    fn status(&self) -> Self::Status;
}

/// A Requester, a Worker or an Oracle.
pub trait Party: Machine {
    fn request(&self) -> &Signed<Request>;

    /// The selection, once this party has one.
    fn selection(&self) -> Option<&Selection>;

    /// The Requester, the listed Oracles and, once there is one, the selected Worker.
    fn parties(&self) -> Vec<PublicKey> {
        let request = self.request();
        let worker = self.selection().map(Selection::worker);
        request.terms.oracle_ids.iter().copied().chain([request.author()]).chain(worker).collect()
    }

    /// A private page's method, body and conditions, if this party knows them.
    fn private_terms(&self) -> Option<&PrivateTerms> {
        self.selection()?.private_terms.as_ref()
    }

    /// The request's terms, with as much of a private page's as this party knows.
    fn known_terms(&self) -> Terms {
        let mut terms = self.request().terms.clone();
        terms.tlsn_requirements = terms.tlsn_requirements.map(|web| web.completed_by(self.private_terms()));
        terms
    }
}

pub enum Input<'a, M: Machine> {
    Event(&'a Inbound),
    /// An event from a time in which the driver was not listening. The clock is not run, as it would decide on the
    /// bounty before the rest of what happened meanwhile has been heard. The alarm stays due until it has run.
    Missed(&'a Inbound),
    Outcome(M::Outcome),
    /// A relay acknowledged an event of the outbox.
    Acknowledged(EventId),
    /// The one try of a resend failed.
    GaveUp(EventId),
    /// The store is full of unfunded bounties, and wants this one's place.
    CrowdedOut,
    Time,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Effect<Task> {
    Send(EventId),
    Do(Task),
    Listen,
}

/// A machine with its undelivered events: the unit that is stored.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RoleState<M> {
    pub machine: M,
    pub outbox: Outbox,
    /// Since when the clock has to catch up with an [`Input::Missed`], which may have put off the machine's own alarm.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    clock_owed_since: Option<Timestamp>,
}

impl<M: Machine> RoleState<M> {
    pub(crate) fn begin<E>(env: &mut Env, open: impl FnOnce(&mut Step) -> Result<M, E>) -> Result<Self, E> {
        let mut outbox = Outbox::default();
        Ok(Self { machine: open(&mut Step { env, outbox: &mut outbox })?, outbox, clock_owed_since: None })
    }

    /// The next state. An input that is ignored leaves none, so it can change nothing.
    pub fn step(&self, input: Input<M>, env: &mut Env) -> Result<Self> {
        let Self { mut machine, mut outbox, clock_owed_since } = self.clone();
        let step = &mut Step { env, outbox: &mut outbox };
        let runs_the_clock = !matches!(input, Input::Missed(_));
        // First, so that no input is taken after its time however late the driver's timer is.
        if runs_the_clock {
            machine.on_time(step);
        }
        match input {
            Input::Event(inbound) | Input::Missed(inbound) => {
                ensure!(inbound.bounty_id() == machine.id(), Ignored::OtherBounty);
                machine.on_event(inbound, step)?
            }
            Input::Outcome(outcome) => machine.on_outcome(outcome, step)?,
            Input::Acknowledged(event) => {
                step.outbox.remove(event);
                machine.on_acknowledged(event);
            }
            Input::GaveUp(event) => step.outbox.remove(event),
            Input::CrowdedOut => machine.on_crowded_out()?,
            Input::Time => {}
        }
        if runs_the_clock {
            machine.on_time(step);
        }
        outbox.drop_expired(env.now);
        if machine.standing() == Standing::Forgotten {
            outbox.clear();
        }
        let clock_owed_since = (!runs_the_clock).then(|| clock_owed_since.unwrap_or(env.now));
        Ok(Self { machine, outbox, clock_owed_since })
    }

    pub fn effects(&self) -> Vec<Effect<M::Task>> {
        let mut effects = Vec::new();
        // Listening comes first, so that an answer to what is sent next is not missed.
        if self.machine.awaits_events() {
            effects.push(Effect::Listen);
        }
        effects.extend(self.outbox.iter().map(|outgoing| Effect::Send(outgoing.event.id)));
        effects.extend(self.machine.tasks().into_iter().map(Effect::Do));
        effects
    }

    pub fn wake_at(&self, timing: Timing) -> Option<Timestamp> {
        [self.machine.wake_at(timing), self.outbox.next_expiry(), self.clock_owed_since].into_iter().flatten().min()
    }
}
