//! The Oracle: commits to a secret, and for each try makes one decision, by which it releases the escrow to the Worker or
//! returns it to the Requester. It takes a further try only after it has returned the last.

mod accepted;
mod committed;
mod declined;
mod handover;
mod key;
mod policy;
mod ruling;

use nostr::{Event, EventId, PublicKey, Timestamp};
use serde::{Deserialize, Serialize};

pub use accepted::AcceptedBounty;
use committed::CommittedBounty;
use declined::DeclinedBounty;
use key::Key;
pub use policy::{Policy, fee_for};
use ruling::Ruling;

use crate::escrow::{MintReport, VerifiedEscrow};
use crate::message::{
    Cancellation, Judgement, MessageType, Refusal, RefusalCode, Request, Sealed, Selection, WorkResult,
};
use crate::{Amount, Env, Ignored, Inbound, Machine, Result, Role, RoleState, Signed};
use crate::{BountyId, Cause, Conduct, KeySecret, Mark, Party, Reason, Standing, Step, Timing};

/// The most selections that are refused with an answer. Only the Requester can send them, but it can send any number.
const MAX_REFUSALS: usize = 8;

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
    Closed { worker: PublicKey },
    /// Nothing came of it.
    Forgotten,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Task {
    /// Ask the mint about the tokens of [`Oracle::candidate`], which is the selection with this id.
    Inspect(EventId),
    /// Wait until the Worker of this selection has been without a live session for too long.
    AwaitSession(EventId),
    /// Give [`Oracle::fee`] to the wallet.
    BankFee,
    /// Store the blobs of [`AcceptedBounty::result`], and check its evidence.
    Judge,
    /// Put the approved blobs on the Oracle's Blossom servers.
    Mirror,
    /// Wait until the mint shows the whole escrow as spent.
    AwaitSpent,
}

pub enum Outcome {
    Inspected(EventId, MintReport),
    FeeBanked,
    Judged(Judgement),
    /// All passes that a program can check, with these warnings, and the rest is for the operator.
    Referred(Vec<String>),
    /// The operator's decision on a result that was referred to them.
    Decided {
        approves: bool,
    },
    Mirrored,
    /// The Worker fetched the release over HTTP, or the escrow is spent.
    ReleaseConfirmed,
    /// This key asks for a session of the witness notary, for this selection. Ignored if it may not have one.
    Witnessing {
        caller: PublicKey,
        selection: EventId,
    },
    /// What has come of a session for this selection.
    Session {
        selection: EventId,
        end: SessionEnd,
    },
    /// This key asks to upload a blob. Ignored if it may not.
    Uploading(PublicKey),
}

/// How a session of the witness notary has ended.
pub enum SessionEnd {
    /// The proof passes the checks, and its blob, if it has one, is stored. Without a judgement, a judge is yet to look.
    Proved { result: WorkResult, judgement: Option<Judgement> },
    /// There is no proof that passes. Unless the site's own answer was seen, the Worker may try again.
    Failed(Cause),
    /// The Worker is at fault, and gets no further session.
    Dropped(Cause),
    /// The Worker has let the time for its next session pass.
    NoneCame,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr, strum::VariantNames)]
#[serde(tag = "event", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum OracleStatus {
    /// The Oracle does not take the request, or its selection.
    Refused { reason: Reason },
    /// It waits for a selection.
    Committed,
    /// The Requester withdrew before any acceptance.
    Cancelled,
    /// The money is locked, and it waits for the result.
    Accepted { fee: Amount },
    /// The result is being checked.
    Judging,
    /// It waits for the operator.
    Referred,
    /// The Worker gave up.
    Withdrawn,
    /// The Worker has not done its part in time.
    Dropped { reason: Reason },
    /// This pay is released to the Worker.
    Approved { amount: Amount },
    /// The result or the site's answer has failed, and the Worker gets nothing.
    Rejected { failures: Vec<Reason> },
    /// Its secrets are erased.
    Closed,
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
            Phase::Closed { worker } if *worker == caller => Release::Gone,
            _ if self.earlier_workers.iter().any(|(worker, _)| *worker == caller) => Release::Gone,
            _ => Release::NotTheWorker,
        }
    }

    fn on_selection(&mut self, inbound: &Inbound, step: &mut Step) -> Result<()> {
        let sealed = Sealed::read(inbound, &self.request, step.env.identity)?;
        ensure!(sealed.selection.commitment(step.env.identity.public_key()).is_some(), Ignored::OtherBounty);
        if let Some((_, refusal)) = self.refusals.iter().find(|(refused, _)| *refused == sealed.event.id) {
            step.outbox.resend(refusal, &self.request.relays);
            return Ok(());
        }
        let is_in_turn = usize::from(sealed.selection.try_number) == self.earlier_workers.len() + 1;
        match &mut self.phase {
            Phase::Accepted(accepted) if accepted.sealed.event.id == sealed.event.id => {
                step.outbox.resend(&accepted.acceptance, &self.request.relays)
            }
            Phase::Declined(declined) if declined.is_about(sealed.event.id) => declined.repeat(&self.request, step),
            Phase::Accepted(accepted)
                if accepted.is_returned()
                    && sealed.selection.try_number == accepted.sealed.selection.try_number + 1
                    && let Some(standby) = self.standby.take() =>
            {
                // The Requester goes on only once it has the last escrow back, so that try's return can go.
                self.leave_try(Phase::Committed(standby));
                self.on_selection(inbound, step)?;
            }
            Phase::Committed(committed) if committed.candidates.is_empty() && is_in_turn => {
                ensure!(committed.is_named_by(&sealed), Ignored::OtherBounty);
                // A Worker hears only one selection, so it would be dropped and marked for each further one.
                let has_had_a_try = self.earlier_workers.iter().any(|(worker, _)| *worker == sealed.selection.worker());
                let screened = if has_had_a_try {
                    Err(Refusal::new(RefusalCode::AlreadySelected))
                } else {
                    committed.screen(&self.request, &sealed, step.env)
                };
                committed.candidates.push(sealed);
                if let Err(refusal) = screened {
                    self.decline(&refusal, step);
                }
            }
            Phase::Committed(committed) if committed.candidates.iter().any(|one| one.event.id == sealed.event.id) => {
                return Err(Ignored::Untimely);
            }
            Phase::Committed(_) | Phase::Accepted(_) | Phase::Declined(_) => self.refuse_out_of_turn(&sealed, step),
            Phase::Refused { .. } | Phase::Closed { .. } | Phase::Forgotten => return Err(Ignored::Untimely),
        }
        Ok(())
    }

    fn on_inspected(&mut self, selection: EventId, mint: &MintReport, step: &mut Step) -> Result<()> {
        let Phase::Committed(committed) = &self.phase else { return Err(Ignored::Untimely) };
        let sealed = self.candidate().filter(|sealed| sealed.event.id == selection).ok_or(Ignored::Untimely)?;
        match committed.accept(&self.request, sealed, mint, step) {
            Ok(mut accepted) => {
                for early in committed.early_events() {
                    // What is about another selection is dropped here, as it would have been on arrival.
                    accepted.on_event(&early, &self.request, step).ok();
                }
                if sealed.selection.can_be_returned() && sealed.selection.try_number < self.request.terms.most_tries() {
                    self.standby = Some(committed.for_the_next_try().into());
                }
                self.phase = Phase::Accepted(accepted.into());
            }
            Err(refusal) => self.decline(&refusal, step),
        }
        Ok(())
    }

    fn on_cancellation(&mut self, inbound: &Inbound, step: &mut Step) -> Result<()> {
        Cancellation::read(inbound, &self.request)?;
        let committed = match &mut self.phase {
            Phase::Committed(committed) => committed,
            _ => self.standby.as_mut().ok_or(Ignored::Untimely)?,
        };
        committed.cancelled = true;
        step.outbox.remove(committed.commitment.id);
        self.decline(&Refusal::new(RefusalCode::Cancelled), step);
        Ok(())
    }

    /// Refuses the candidate, if there is one, and returns its money.
    fn decline(&mut self, refusal: &Refusal, step: &mut Step) {
        if let (Phase::Committed(committed), Some(sealed)) = (&self.phase, self.candidate()) {
            let declined = DeclinedBounty::new(committed, sealed.clone(), refusal, &self.request, step);
            self.phase = Phase::Declined(declined.into());
        }
    }

    /// Refuses a selection for a try that is taken. Nothing is returned, since its escrow may be that try's.
    fn refuse_out_of_turn(&mut self, sealed: &Sealed, Step { env, outbox }: &mut Step) {
        if self.refusals.len() < MAX_REFUSALS {
            let event = Refusal::new(RefusalCode::AlreadySelected).sign(&self.request, Some(sealed), env);
            outbox.send(&event, &self.request.relays, env.now + env.timing.margin + 1);
            self.refusals.push((sealed.event.id, event));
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
                    let closed = Phase::Closed { worker: accepted.sealed.selection.worker() };
                    step.outbox.clear();
                    self.refusals.clear();
                    self.leave_try(closed);
                    self.standby = None;
                    self.earlier_fee = None;
                }
            }
            _ => match self.earlier_workers.last() {
                Some((worker, _)) => self.phase = Phase::Closed { worker: *worker },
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
        self.accepted().is_some_and(|accepted| accepted.release() != Release::Gone)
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
