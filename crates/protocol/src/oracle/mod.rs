//! The Oracle: commits to a secret, and for each try makes one decision, by which it releases the escrow to the Worker or
//! returns it to the Requester. It takes a further try only after it has returned the last.

mod accepted;
mod committed;
mod declined;
mod handover;
mod key;
mod policy;
mod ruling;
mod selections;
mod steps;
mod tally;

use nostr::{Event, EventId, PublicKey, Timestamp};
use serde::{Deserialize, Serialize};

pub use accepted::AcceptedBounty;
use committed::CommittedBounty;
use declined::DeclinedBounty;
use key::Key;
pub use policy::{Policy, fee_for};
use ruling::Ruling;
pub use steps::{OracleStatus, Outcome, SessionEnd, Task};
pub use tally::Tally;

use crate::escrow::VerifiedEscrow;
use crate::message::{MessageType, Refusal, RefusalCode, Request, Sealed, Selection};
use crate::{BountyId, Conduct, KeySecret, Mark, Party, Reason, Standing, Step, Timing};
use crate::{Env, Ignored, Inbound, Machine, Result, Role, RoleState, Signed};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Oracle {
    request: Signed<Request>,
    /// The selections that came out of turn, with the answer that each got.
    refusals: Vec<(EventId, Event)>,
    phase: Phase,
    /// The commitment, while the accepted try may be followed by another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    standby: Option<Box<CommittedBounty>>,
    /// The Workers of the tries that are no longer kept, and what each has shown.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    earlier_workers: Vec<(PublicKey, Option<Conduct>)>,
    /// The fee of the first try, if the wallet did not have it by the time that the second began.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    earlier_fee: Option<Fee>,
}

/// A fee token that is the Oracle's, and is yet to be given to the wallet.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fee {
    pub token: VerifiedEscrow,
    pub key: KeySecret,
    pub locktime: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Phase {
    /// The request is refused, and is remembered until this time.
    Refused { refusal: Box<Event>, reason: Reason, until: Timestamp },
    /// A commitment waits for its selection.
    #[serde(rename = "offered")]
    Committed(Box<CommittedBounty>),
    /// A selection is accepted, and no other will be for its try.
    Accepted(Box<AcceptedBounty>),
    /// A selection is refused, which ends the bounty here.
    Declined(Box<DeclinedBounty>),
    /// All secrets are erased. What is left lets the Worker be told so.
    Closed {
        worker: PublicKey,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        missed_locktime: bool,
    },
    /// Nothing came of it.
    Forgotten,
}

/// The answer to a Worker that polls for its release.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Release<'a> {
    NotTheWorker,
    NoVerdictYet,
    /// Rejected, or erased.
    Gone,
    /// The direct message, which only the Worker can read.
    Ready(&'a Event),
}

impl Oracle {
    /// Answers a new request with a commitment or a refusal.
    pub fn open(inbound: &Inbound, policy: &Policy, env: &mut Env) -> Result<RoleState<Self>> {
        let request = Request::read(inbound, Some(env.identity))?;
        let expires_at = request.terms.expires_at;
        ensure!(request.terms.oracle_ids.contains(&env.identity.public_key()), Ignored::OtherBounty);
        ensure!(request.terms.tries.is_some(), Ignored::Foreign);
        ensure!(env.now <= expires_at, Ignored::Untimely);
        RoleState::begin(env, |Step { env, outbox }| {
            let phase = match CommittedBounty::commit(&request, policy, env) {
                Ok(committed) => {
                    outbox.send(&committed.commitment, &request.relays, expires_at + 1);
                    Phase::Committed(committed.into())
                }
                Err(reason) => {
                    let refusal = Refusal::because(RefusalCode::Unsupported, reason.clone()).sign(&request, None, env);
                    let until = expires_at.min(env.now + env.timing.margin) + 1;
                    outbox.send(&refusal, &request.relays, until);
                    Phase::Refused { refusal: refusal.into(), reason, until }
                }
            };
            Ok(Self {
                request,
                refusals: Vec::new(),
                phase,
                standby: None,
                earlier_workers: Vec::new(),
                earlier_fee: None,
            })
        })
    }

    /// The selection whose tokens are being checked.
    pub fn candidate(&self) -> Option<&Sealed> {
        if let Phase::Committed(committed) = &self.phase { committed.candidates.first() } else { None }
    }

    pub fn accepted(&self) -> Option<&AcceptedBounty> {
        if let Phase::Accepted(accepted) = &self.phase { Some(accepted) } else { None }
    }

    /// Whether its approval had reached nobody by the locktime, as far as its last step knew.
    pub fn has_missed_locktime(&self) -> bool {
        match &self.phase {
            Phase::Accepted(accepted) => accepted.has_missed_locktime(),
            Phase::Closed { missed_locktime, .. } => *missed_locktime,
            _ => false,
        }
    }

    /// The fee that the wallet is yet to get.
    pub fn fee(&self) -> Option<Fee> {
        let Some(AcceptedBounty { fee: Some((token, key)), sealed, .. }) = self.accepted() else {
            return self.earlier_fee.clone();
        };
        Some(Fee { token: token.clone(), key: key.clone(), locktime: sealed.selection.locktime })
    }

    /// What the evidence has to show to this Oracle, once it has accepted.
    pub fn claim(&self, timing: Timing) -> Option<earnest_evidence::Claim> {
        let accepted = self.accepted()?;
        accepted.sealed.claim(&self.request, accepted.oracle(), timing)
    }

    pub fn release_for(&self, caller: PublicKey) -> Release<'_> {
        match &self.phase {
            Phase::Accepted(accepted) if accepted.sealed.selection.worker() == caller => accepted.release(),
            Phase::Closed { worker, .. } if *worker == caller => Release::Gone,
            _ if self.earlier_workers.iter().any(|(worker, _)| *worker == caller) => Release::Gone,
            _ => Release::NotTheWorker,
        }
    }

    /// Goes on from an accepted try, and keeps of it only its Worker and its fee.
    fn leave_try(&mut self, next: Phase) {
        self.earlier_fee = self.fee();
        if let Some(accepted) = self.accepted() {
            self.earlier_workers.push((accepted.sealed.selection.worker(), accepted.conduct(&self.request)));
        }
        self.phase = next;
    }

    /// When the present phase is over.
    fn phase_ends_at(&self, timing: Timing) -> Option<Timestamp> {
        match &self.phase {
            Phase::Refused { until, .. } => Some(*until),
            Phase::Committed(_) if let Some(sealed) = self.candidate() => Some(sealed.selection.deadline),
            Phase::Committed(_) => Some(self.commitment_ends_at(timing)),
            Phase::Accepted(accepted) => accepted.kept_until(),
            Phase::Declined(declined) => Some(declined.kept_until),
            Phase::Closed { .. } | Phase::Forgotten => None,
        }
    }

    /// A commitment outlives its request by the margin, so that the money of a late selection can be returned.
    fn commitment_ends_at(&self, timing: Timing) -> Timestamp {
        self.expires_at() + timing.margin + 1
    }

    fn end_phase(&mut self, step: &mut Step) {
        match &mut self.phase {
            Phase::Committed(committed) if !committed.candidates.is_empty() => {
                self.decline(&Refusal::new(RefusalCode::Expired), step)
            }
            Phase::Accepted(accepted) => {
                if accepted.may_be_erased() {
                    let worker = accepted.sealed.selection.worker();
                    let closed = Phase::Closed { worker, missed_locktime: accepted.has_missed_locktime() };
                    step.outbox.clear();
                    self.refusals.clear();
                    self.leave_try(closed);
                    self.standby = None;
                    self.earlier_fee = None;
                }
            }
            _ => match self.earlier_workers.last() {
                Some((worker, _)) => self.phase = Phase::Closed { worker: *worker, missed_locktime: false },
                None => self.phase = Phase::Forgotten,
            },
        }
    }
}

impl Party for Oracle {
    fn request(&self) -> &Signed<Request> {
        &self.request
    }

    fn selection(&self) -> Option<&Selection> {
        self.accepted().map(|accepted| &accepted.sealed).or(self.candidate()).map(|sealed| &sealed.selection)
    }
}

impl Machine for Oracle {
    const ROLE: &'static str = Role::Oracle.into_str();
    type Task = Task;
    type Outcome = Outcome;
    type Status = OracleStatus;

    fn id(&self) -> BountyId {
        self.request.id()
    }

    fn relays(&self) -> &[url::Url] {
        &self.request.relays
    }

    fn expires_at(&self) -> Timestamp {
        self.request.terms.expires_at
    }

    fn on_event(&mut self, inbound: &Inbound, step: &mut Step) -> Result<()> {
        let request = &self.request;
        match (inbound.message_type(), &mut self.phase) {
            (MessageType::Request, Phase::Refused { refusal, .. }) => step.outbox.resend(refusal, &request.relays),
            (MessageType::Request, Phase::Committed(committed)) if !committed.cancelled => {
                step.outbox.resend(&committed.commitment, &request.relays)
            }
            (MessageType::Selection, _) => self.on_selection(inbound, step)?,
            (MessageType::Cancellation, _) => self.on_cancellation(inbound, step)?,
            (MessageType::Refusal, Phase::Committed(committed)) => committed.hold_refusal(inbound.event())?,
            (MessageType::Result | MessageType::Verdict, Phase::Committed(committed)) => {
                committed.hold_news(inbound)?
            }
            // The next Worker's refusal can overtake its selection.
            (MessageType::Refusal, Phase::Accepted(accepted))
                if accepted.is_returned()
                    && inbound.author() != accepted.sealed.selection.worker()
                    && let Some(standby) = &mut self.standby =>
            {
                standby.hold_refusal(inbound.event())?
            }
            (MessageType::Direct, Phase::Declined(declined)) => declined.on_direct(inbound, request, step)?,
            (_, Phase::Accepted(accepted)) => accepted.on_event(inbound, request, step)?,
            _ => return Err(Ignored::Untimely),
        }
        Ok(())
    }

    fn on_outcome(&mut self, outcome: Outcome, step: &mut Step) -> Result<()> {
        match (outcome, &mut self.phase) {
            (Outcome::Inspected(selection, mint), _) => self.on_inspected(selection, &mint, step),
            (Outcome::FeeBanked, phase) => {
                if let Phase::Accepted(accepted) = phase {
                    accepted.fee = None;
                }
                self.earlier_fee = None;
                Ok(())
            }
            (outcome, Phase::Accepted(accepted)) => accepted.on_outcome(outcome, &self.request, step),
            _ => Err(Ignored::Untimely),
        }
    }

    fn on_time(&mut self, step: &mut Step) {
        let Env { now, timing, .. } = *step.env;
        if let Phase::Accepted(accepted) = &mut self.phase {
            accepted.on_time(&self.request, step);
            if accepted.is_approved() || self.commitment_ends_at(timing) <= now {
                self.standby = None;
            }
        }
        if self.phase_ends_at(timing).is_some_and(|end| end <= now) {
            self.end_phase(step);
        }
    }

    fn on_crowded_out(&mut self) -> Result<()> {
        ensure!(self.standing() == Standing::Unfunded && self.candidate().is_none(), Ignored::Untimely);
        self.phase = Phase::Forgotten;
        Ok(())
    }

    fn on_acknowledged(&mut self, event: EventId) {
        if let Phase::Accepted(accepted) = &mut self.phase {
            accepted.on_acknowledged(event);
        }
    }

    fn tasks(&self) -> Vec<Task> {
        let mut tasks = match self.accepted() {
            Some(accepted) => accepted.tasks(&self.request),
            None => Vec::from_iter(self.candidate().map(|sealed| Task::Inspect(sealed.event.id))),
        };
        if self.fee().is_some() {
            tasks.push(Task::BankFee);
        }
        tasks
    }

    fn wake_at(&self, timing: Timing) -> Option<Timestamp> {
        let dropping = self.accepted().and_then(|accepted| accepted.drops_worker_at(timing));
        let end_of_standby = self.standby.as_ref().map(|_| self.commitment_ends_at(timing));
        [self.phase_ends_at(timing), dropping, end_of_standby].into_iter().flatten().min()
    }

    fn awaits_events(&self) -> bool {
        match &self.phase {
            // A selection that follows a cancellation has locked money, which is to be returned.
            Phase::Committed(_) => true,
            Phase::Accepted(accepted) => accepted.is_open() || (accepted.is_returned() && self.standby.is_some()),
            _ => false,
        }
    }

    fn standing(&self) -> Standing {
        match self.phase {
            Phase::Accepted(_) => Standing::Funded,
            Phase::Committed(_) | Phase::Declined(_) if !self.earlier_workers.is_empty() => Standing::Funded,
            Phase::Refused { .. } | Phase::Committed(_) | Phase::Declined(_) => Standing::Unfunded,
            Phase::Closed { .. } => Standing::Done,
            Phase::Forgotten => Standing::Forgotten,
        }
    }

    fn marks(&self) -> Vec<Mark> {
        let present = self.accepted().map(|one| (one.sealed.selection.worker(), one.conduct(&self.request)));
        let tries = self.earlier_workers.iter().copied().chain(present);
        tries.filter_map(|(worker, conduct)| Some(Mark { worker, conduct: conduct? })).collect()
    }

    fn keeps_blobs(&self) -> bool {
        // An operator can look again at what they have rejected. The endpoint serves only what is approved.
        self.accepted().is_some_and(|accepted| accepted.release() != Release::Gone || accepted.was_referred())
    }

    fn status(&self) -> OracleStatus {
        match &self.phase {
            Phase::Refused { reason, .. } => OracleStatus::Refused { reason: reason.clone() },
            Phase::Committed(committed) if committed.cancelled => OracleStatus::Cancelled,
            Phase::Committed(_) => OracleStatus::Committed,
            Phase::Accepted(accepted) => accepted.status(),
            Phase::Declined(declined) if declined.reason == RefusalCode::Cancelled.into() => OracleStatus::Cancelled,
            Phase::Declined(declined) => OracleStatus::Refused { reason: declined.reason.clone() },
            Phase::Closed { .. } | Phase::Forgotten => OracleStatus::Closed,
        }
    }
}
