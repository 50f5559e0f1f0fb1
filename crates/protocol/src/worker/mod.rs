//! The Worker: quotes, checks the escrow, proves, and collects.

mod hired;
mod policy;

use nostr::{Event, PublicKey, Timestamp};
use serde::{Deserialize, Serialize};

pub use hired::HiredBounty;
pub use policy::{Policy, check_hosts};

use crate::escrow::MintReport;
use crate::message::{Cancellation, MAX_URLS, MessageType, Quote, Request, Sealed, Selection, WorkResult};
use crate::{Amount, BountyId, Env, Ignored, Inbound, KeySecret, MAX_OPEN, Machine, Party, Result, Role, RoleState};
use crate::{Cause, Reason, Signed, Standing, Step, Timing, Unlock};

/// How many answers are kept from each Oracle before the selection comes. Some may be about other selections.
const MAX_EARLY_ANSWERS: usize = 3;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Worker {
    request: Signed<Request>,
    quote: Signed<Quote>,
    lock_secrets: Vec<KeySecret>,
    phase: Phase,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Phase {
    Quoted {
        /// The request's Oracles that the operator trusts.
        oracles: Vec<PublicKey>,
        /// The Oracles' acceptances and refusals that overtook the selection.
        early: Vec<Event>,
        /// The Requester has selected someone else, or nobody in time. Should a selection of us turn up, it still counts.
        is_passed_over: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        withdrawal: Option<Withdrawal>,
    },
    Hired(Box<HiredBounty>),
    Forgotten,
}

/// What was taken back while a person's quote waited.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Withdrawal {
    /// The Requester has cancelled. A selection still counts, as only the Oracles can say which of the two came first.
    OfTheRequest,
    /// The person no longer wants the job. No message takes a quote back, so a selection is declined.
    OfTheQuote,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Task {
    /// Get the mint's keys for the escrow.
    Inspect,
    /// Carry each Oracle's session to the site, or get a presentation from a prover.
    Prove,
    /// Ask the Oracles' endpoints and the relays for the release. The number tells one poll from the next.
    Poll(u32),
    /// Spend [`Worker::claim`] at the mint.
    Redeem,
}

pub enum Outcome {
    Inspected(MintReport),
    Proved(WorkResult),
    /// This Oracle's notary has opened a session, as it does only for a selection that it has accepted.
    SessionOpened(PublicKey),
    /// The notary opens no session yet, so its Oracle's acceptance is awaited.
    TooEarly,
    /// The Oracles have seen what the site answers, and judge that themselves.
    Witnessed,
    /// No evidence can be had. The cause goes to the Requester.
    CannotProve(Cause),
    /// A person no longer wants a job for which they have handed nothing in.
    GiveUp,
    Polled,
    /// This Oracle's endpoint says that there is no release, and will be none.
    NoRelease(PublicKey),
    /// Our own swap took the escrow, and netted this.
    Redeemed(Amount),
    /// Someone else's swap took the escrow.
    EscrowGone,
    /// The locktime has passed, and the mint now pays only the Requester.
    PastLocktime,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr, strum::VariantNames)]
#[serde(tag = "event", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum WorkerStatus {
    /// The quote waits for the Requester to choose.
    Quoted { amount: Amount },
    /// Someone else was selected, or nobody.
    NotChosen,
    /// The Requester has withdrawn a photo job or a task before selecting anyone.
    Cancelled,
    /// The person has withdrawn their quote.
    Withdrawn,
    /// The escrow is being checked, or the Oracles have yet to accept.
    Selected,
    /// The pay is locked, and a person has until this time to submit.
    Hired { deadline: Timestamp },
    /// The page is being proved.
    Working,
    /// The work is done, and waits for its release.
    Submitted,
    /// The release has come, and the escrow is being redeemed.
    Released,
    /// The escrow is redeemed, and netted this.
    Paid { amount: Amount },
    /// It ended after the selection, with no pay.
    Unpaid { reason: Reason },
}

impl WorkerStatus {
    pub fn is_over(&self) -> bool {
        matches!(self, Self::NotChosen | Self::Cancelled | Self::Withdrawn | Self::Paid { .. } | Self::Unpaid { .. })
    }
}

impl Worker {
    /// Answers a new request with a quote, if the policy wants it.
    pub fn open(inbound: &Inbound, policy: &Policy, env: &mut Env) -> Result<RoleState<Self>> {
        let request = Request::read(inbound, Some(env.identity))?;
        ensure!(request.is_open_to(env.identity.public_key()), Ignored::OtherBounty);
        let expires_at = request.terms.expires_at;
        let is_current = env.now < expires_at && expires_at <= env.now + MAX_OPEN + env.timing.skew;
        ensure!(is_current, Ignored::Unwanted("it has expired, or stays open for too long"));
        let amount = policy.price_for(&request.terms)?;
        RoleState::begin(env, |Step { env, outbox }| {
            let lock_secrets = lock_secrets(&request, env);
            let oracles = policy.oracles_for(&request.terms);
            let lock_keys = lock_secrets.iter().map(KeySecret::lock_key).collect();
            let only = (oracles != request.terms.oracle_ids).then(|| oracles.clone());
            let allows_post = policy.allow_post && request.terms.has_private_terms();
            let mailboxes = policy.mailboxes.iter().filter(|(oracle, _)| oracles.contains(oracle));
            let mailboxes = mailboxes.map(|(_, url)| url.clone()).take(MAX_URLS).collect();
            let quote = Quote { amount, lock_keys, oracles: only, allows_post, mailboxes }.sign(&request, env);
            outbox.send(&quote.event, &request.relays, expires_at);
            let phase = Phase::Quoted { oracles, early: Vec::new(), is_passed_over: false, withdrawal: None };
            Ok(Self { request, quote, lock_secrets, phase })
        })
    }

    /// Takes up a bounty whose state was lost, only to collect its pay if the Oracles release that.
    pub fn restore(
        request: Signed<Request>,
        sealed: Sealed,
        mint: &MintReport,
        env: &mut Env,
    ) -> Result<RoleState<Self>> {
        let quote = sealed.selection.quote.clone();
        let lock_secrets = lock_secrets(&request, env);
        ensure!(lock_secrets.iter().map(KeySecret::lock_key).eq(quote.lock_keys.iter().copied()), Ignored::OtherBounty);
        let phase = Phase::Hired(HiredBounty::restored(sealed, &request, mint, env)?.into());
        RoleState::begin(env, |_| Ok(Self { request, quote, lock_secrets, phase }))
    }

    /// Whether a restored state of the same bounty holds an escrow that this one has not checked, and no longer can.
    pub fn is_behind(&self, restored: &Self, now: Timestamp) -> bool {
        let is_too_late = restored.selection().is_some_and(|selection| selection.deadline <= now);
        self.standing() == Standing::Unfunded && is_too_late
    }

    pub fn hired(&self) -> Option<&HiredBounty> {
        if let Phase::Hired(hired) = &self.phase { Some(hired) } else { None }
    }

    /// What the Worker has quoted.
    pub fn price(&self) -> Amount {
        self.quote.amount
    }

    /// What a person has handed in, for as long as that is kept.
    pub fn sent(&self) -> Option<&WorkResult> {
        self.hired()?.sent()
    }

    /// Those of the bounty's Oracles that the operator trusts.
    pub fn trusted_oracles(&self) -> Vec<PublicKey> {
        self.request.terms.oracle_ids.iter().filter(|oracle| self.quote.trusts(**oracle)).copied().collect()
    }

    /// What spends the escrow once the release has come: the token, the Oracles' part, and the Worker's keys in the lock.
    pub fn claim(&self) -> Option<(&crate::escrow::VerifiedEscrow, &Unlock, &[KeySecret])> {
        let hired = self.hired()?;
        let in_the_lock = self.lock_secrets.len().min(hired.sealed.selection.spare_oracles(&self.request) + 1);
        hired.released().map(|(escrow, unlock)| (escrow, unlock, &self.lock_secrets[..in_the_lock]))
    }
}

/// The Worker's keys for a bounty's lock. They come from its identity, so that its seed is enough to collect its pay.
fn lock_secrets(request: &Signed<Request>, env: &Env) -> Vec<KeySecret> {
    let identity = KeySecret::from(cashu::SecretKey::from(**env.identity.secret_key()));
    let places = 0..request.terms.worker_keys();
    places.map(|place| identity.derive(&format!("earnest-v2 worker key {} {place}", request.id()))).collect()
}

impl Party for Worker {
    fn request(&self) -> &Signed<Request> {
        &self.request
    }

    fn selection(&self) -> Option<&Selection> {
        self.hired().map(|hired| &hired.sealed.selection)
    }
}

impl Machine for Worker {
    const ROLE: &'static str = Role::Worker.into_str();
    type Task = Task;
    type Outcome = Outcome;
    type Status = WorkerStatus;

    fn id(&self) -> BountyId {
        self.request.id()
    }

    fn relays(&self) -> &[url::Url] {
        &self.request.relays
    }

    fn expires_at(&self) -> Timestamp {
        self.request.terms.expires_at
    }

    /// A cancellation changes only what a person is told: whether it came in time is for the Oracle to say, by refusing
    /// the selection.
    fn on_event(&mut self, inbound: &Inbound, step: &mut Step) -> Result<()> {
        match (inbound.message_type(), &mut self.phase) {
            (MessageType::Acceptance | MessageType::Refusal, Phase::Quoted { early, .. }) => {
                ensure!(self.request.terms.oracle_ids.contains(&inbound.author()), Ignored::WrongAuthor);
                inbound.require_party(self.quote.author())?;
                ensure!(!early.contains(inbound.event()), Ignored::Untimely);
                let held = early.iter().filter(|event| event.pubkey == inbound.author()).count();
                ensure!(held < MAX_EARLY_ANSWERS, Ignored::Untimely);
                early.push(inbound.event().clone());
            }
            (MessageType::Cancellation, Phase::Quoted { is_passed_over: false, withdrawal: withdrawal @ None, .. })
                if self.request.terms.tlsn_requirements.is_none() =>
            {
                Cancellation::read(inbound, &self.request)?;
                *withdrawal = Some(Withdrawal::OfTheRequest);
                step.outbox.remove(self.quote.event.id);
            }
            (MessageType::Selection, Phase::Quoted { is_passed_over, .. })
                if inbound.author() == self.request.author()
                    && !inbound.event().tags.public_keys().any(|key| *key == self.quote.author()) =>
            {
                *is_passed_over = true;
                step.outbox.remove(self.quote.event.id);
            }
            (MessageType::Selection, Phase::Quoted { oracles, early, withdrawal, .. }) => {
                let sealed = Sealed::read(inbound, &self.request, step.env.identity)?;
                ensure!(sealed.selection.quote.event.id == self.quote.event.id, Ignored::OtherBounty);
                step.outbox.remove(self.quote.event.id);
                let mut hired = HiredBounty::new(sealed, oracles, &self.request, step);
                if *withdrawal == Some(Withdrawal::OfTheQuote) {
                    // This fails only if the selection has been refused for another reason.
                    hired.on_outcome(Outcome::GiveUp, &self.request, step).ok();
                }
                for answer in early.drain(..).filter_map(|event| Inbound::new(event).ok()) {
                    // One that is about another selection is dropped here, as it would have been on arrival.
                    hired.on_event(&answer, &self.request, step).ok();
                }
                self.phase = Phase::Hired(hired.into());
            }
            (_, Phase::Hired(hired)) => hired.on_event(inbound, &self.request, step)?,
            _ => return Err(Ignored::Untimely),
        }
        Ok(())
    }

    fn on_outcome(&mut self, outcome: Outcome, step: &mut Step) -> Result<()> {
        match (outcome, &mut self.phase) {
            (Outcome::GiveUp, Phase::Quoted { withdrawal, .. }) => {
                *withdrawal = Some(Withdrawal::OfTheQuote);
                step.outbox.remove(self.quote.event.id);
                Ok(())
            }
            (outcome, Phase::Hired(hired)) => hired.on_outcome(outcome, &self.request, step),
            _ => Err(Ignored::Untimely),
        }
    }

    fn on_time(&mut self, step: &mut Step) {
        if let Phase::Hired(hired) = &mut self.phase {
            hired.advance(&self.request, step);
            hired.compact_if_over(step.env.now);
        }
        while self.wake_at(step.env.timing).is_some_and(|due| due <= step.env.now) {
            match &mut self.phase {
                Phase::Hired(hired) => {
                    hired.on_due(&self.request, step);
                    return hired.advance(&self.request, step);
                }
                Phase::Quoted { is_passed_over: is_passed_over @ false, .. } => *is_passed_over = true,
                _ => self.phase = Phase::Forgotten,
            }
        }
    }

    fn on_crowded_out(&mut self) -> Result<()> {
        ensure!(self.standing() == Standing::Unfunded && self.tasks().is_empty(), Ignored::Untimely);
        self.phase = Phase::Forgotten;
        Ok(())
    }

    fn tasks(&self) -> Vec<Task> {
        self.hired().and_then(|hired| hired.task(&self.request)).into_iter().collect()
    }

    fn wake_at(&self, timing: Timing) -> Option<Timestamp> {
        let terms = &self.request.terms;
        match &self.phase {
            Phase::Quoted { is_passed_over: false, .. } => Some(terms.expires_at + timing.margin.min(timing.skew)),
            // A selection made in time may reach us late: after a restart, or when a person next looks.
            Phase::Quoted { .. } if terms.tlsn_requirements.is_some() => Some(terms.expires_at + timing.margin),
            Phase::Quoted { .. } => Some(terms.expires_at + MAX_OPEN),
            Phase::Hired(hired) => hired.wake_at(),
            Phase::Forgotten => None,
        }
    }

    fn awaits_events(&self) -> bool {
        matches!(self.phase, Phase::Quoted { .. }) || self.hired().is_some_and(HiredBounty::awaits_events)
    }

    fn standing(&self) -> Standing {
        match &self.phase {
            Phase::Quoted { .. } => Standing::Unfunded,
            Phase::Hired(hired) => hired.standing(),
            Phase::Forgotten => Standing::Forgotten,
        }
    }

    fn keeps_blobs(&self) -> bool {
        self.hired().is_some_and(HiredBounty::keeps_blobs)
    }

    fn status(&self) -> WorkerStatus {
        match &self.phase {
            Phase::Quoted { withdrawal: Some(Withdrawal::OfTheRequest), .. } => WorkerStatus::Cancelled,
            Phase::Quoted { withdrawal: Some(Withdrawal::OfTheQuote), .. } => WorkerStatus::Withdrawn,
            Phase::Quoted { is_passed_over: true, .. } | Phase::Forgotten => WorkerStatus::NotChosen,
            Phase::Quoted { .. } => WorkerStatus::Quoted { amount: self.quote.amount },
            Phase::Hired(hired) => hired.status(&self.request),
        }
    }
}
