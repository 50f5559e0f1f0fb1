//! The Oracle: commits to a secret, accepts one selection, judges one result and releases the secret to one Worker.

mod accepted;
mod committed;
mod key;
mod policy;
mod ruling;

use nostr::{Event, EventId, PublicKey, Timestamp};
use serde::{Deserialize, Serialize};

pub use accepted::AcceptedBounty;
use committed::CommittedBounty;
use key::Key;
pub use policy::{Policy, fee_for};
use ruling::Ruling;

use crate::escrow::MintReport;
use crate::message::{Judgement, MessageType, Refusal, RefusalCode, Request, Sealed, Selection};
use crate::{Amount, Env, Ignored, Inbound, Machine, Result, Role, RoleState, Signed};
use crate::{BountyId, Cause, Party, Reason, Standing, Step, Timing};

/// The most selections that are refused with an answer. Only the Requester can send them, but it can send any number.
const MAX_REFUSALS: usize = 8;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Oracle {
    request: Signed<Request>,
    /// The selections that were refused, with the answer that each got.
    refusals: Vec<(EventId, Event)>,
    phase: Phase,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Phase {
    /// The request is refused, and is remembered until this time.
    Refused { refusal: Box<Event>, reason: Reason, until: Timestamp },
    /// A commitment waits for its selection.
    #[serde(rename = "offered")]
    Committed(Box<CommittedBounty>),
    /// A selection is accepted, and no other will be.
    Accepted(Box<AcceptedBounty>),
    /// All secrets are erased. What is left lets the Worker be told so.
    Closed { worker: PublicKey },
    /// Nothing came of it.
    Forgotten,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Task {
    /// Ask the mint about the tokens of [`Oracle::candidate`], which is the selection with this id.
    Inspect(EventId),
    /// Give [`AcceptedBounty::fee`] to the wallet.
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
    /// This key asks for a session of the witness notary. Ignored if it may not have one.
    Witnessing(PublicKey),
    /// A session of the witness notary gave no proof.
    SessionFailed(Cause),
    /// This key asks to upload a blob. Ignored if it may not.
    Uploading(PublicKey),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr, strum::VariantNames)]
#[serde(tag = "event", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum OracleStatus {
    /// The Oracle does not take the request.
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
    /// This pay is released to the Worker.
    Approved { amount: Amount },
    /// The result has failed, and nothing is released.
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
            Ok(Self { request, refusals: Vec::new(), phase })
        })
    }

    /// The selection whose tokens are being checked.
    pub fn candidate(&self) -> Option<&Sealed> {
        if let Phase::Committed(committed) = &self.phase { committed.candidates.first() } else { None }
    }

    pub fn accepted(&self) -> Option<&AcceptedBounty> {
        if let Phase::Accepted(accepted) = &self.phase { Some(accepted) } else { None }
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
        match &mut self.phase {
            Phase::Accepted(accepted) if accepted.sealed.event.id == sealed.event.id => {
                step.outbox.resend(&accepted.acceptance, &self.request.relays)
            }
            Phase::Accepted(_) => self.refuse(&sealed, &Refusal::new(RefusalCode::AlreadySelected), step),
            Phase::Committed(committed) => {
                ensure!(committed.is_named_by(&sealed), Ignored::OtherBounty);
                ensure!(committed.candidates.iter().all(|other| other.event.id != sealed.event.id), Ignored::Untimely);
                match committed.screen(&self.request, &sealed, step.env) {
                    Ok(()) => committed.candidates.push(sealed),
                    Err(refusal) => self.refuse(&sealed, &refusal, step),
                }
            }
            _ => return Err(Ignored::Untimely),
        }
        Ok(())
    }

    fn on_inspected(&mut self, selection: EventId, mint: &MintReport, step: &mut Step) -> Result<()> {
        ensure!(self.candidate().is_some_and(|sealed| sealed.event.id == selection), Ignored::Untimely);
        let Phase::Committed(committed) = &mut self.phase else { return Err(Ignored::Untimely) };
        let sealed = committed.candidates.remove(0);
        match committed.accept(&self.request, &sealed, mint, step) {
            Ok(mut accepted) => {
                for news in committed.early_news.drain(..).filter_map(|event| Inbound::new(event).ok()) {
                    // What is about another selection is dropped here, as it would have been on arrival.
                    accepted.on_event(&news, &self.request, step).ok();
                }
                self.refuse_candidates(RefusalCode::AlreadySelected, step);
                self.phase = Phase::Accepted(accepted.into());
            }
            Err(refusal) => self.refuse(&sealed, &refusal, step),
        }
        Ok(())
    }

    fn refuse_candidates(&mut self, code: RefusalCode, step: &mut Step) {
        if let Phase::Committed(committed) = &mut self.phase {
            for sealed in std::mem::take(&mut committed.candidates) {
                self.refuse(&sealed, &Refusal::new(code), step);
            }
        }
    }

    fn refuse(&mut self, sealed: &Sealed, refusal: &Refusal, Step { env, outbox }: &mut Step) {
        if self.refusals.len() < MAX_REFUSALS {
            let event = refusal.sign(&self.request, Some(sealed), env);
            outbox.send(&event, &self.request.relays, env.now + env.timing.margin + 1);
            self.refusals.push((sealed.event.id, event));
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
            (MessageType::Cancellation, Phase::Committed(committed)) => {
                crate::message::Cancellation::read(inbound, request)?;
                committed.cancelled = true;
                step.outbox.remove(committed.commitment.id);
                self.refuse_candidates(RefusalCode::Cancelled, step);
            }
            (MessageType::Refusal, Phase::Committed(committed)) => committed.hold_refusal(inbound.event())?,
            (MessageType::Result | MessageType::Verdict, Phase::Committed(committed)) => {
                committed.hold_news(inbound)?
            }
            (_, Phase::Accepted(accepted)) => accepted.on_event(inbound, request, step)?,
            _ => return Err(Ignored::Untimely),
        }
        Ok(())
    }

    fn on_outcome(&mut self, outcome: Outcome, step: &mut Step) -> Result<()> {
        match (outcome, &mut self.phase) {
            (Outcome::Inspected(selection, mint), _) => self.on_inspected(selection, &mint, step),
            (outcome, Phase::Accepted(accepted)) => accepted.on_outcome(outcome, &self.request, step),
            _ => Err(Ignored::Untimely),
        }
    }

    fn on_time(&mut self, step: &mut Step) {
        let now = step.env.now;
        if self.wake_at(step.env.timing).is_none_or(|due| now < due) {
            return;
        }
        match &mut self.phase {
            Phase::Committed(committed) if !committed.candidates.is_empty() => {
                self.refuse_candidates(RefusalCode::Expired, step)
            }
            Phase::Accepted(accepted) => {
                if accepted.may_be_erased() {
                    step.outbox.clear();
                    self.refusals.clear();
                    self.phase = Phase::Closed { worker: accepted.sealed.selection.worker() };
                }
            }
            _ => self.phase = Phase::Forgotten,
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
        match self.accepted() {
            Some(accepted) => accepted.tasks(),
            None => Vec::from_iter(self.candidate().map(|sealed| Task::Inspect(sealed.event.id))),
        }
    }

    fn wake_at(&self, timing: Timing) -> Option<Timestamp> {
        match &self.phase {
            Phase::Refused { until, .. } => Some(*until),
            Phase::Committed(_) if let Some(sealed) = self.candidate() => Some(sealed.selection.deadline),
            // A commitment outlives its request by the margin, so that a late selection is told that it is late.
            Phase::Committed(_) => Some(self.expires_at() + timing.margin + 1),
            Phase::Accepted(accepted) => accepted.kept_until(),
            Phase::Closed { .. } | Phase::Forgotten => None,
        }
    }

    fn awaits_events(&self) -> bool {
        matches!(self.status(), OracleStatus::Committed | OracleStatus::Accepted { .. })
    }

    fn standing(&self) -> Standing {
        match self.phase {
            Phase::Refused { .. } | Phase::Committed(_) => Standing::Unfunded,
            Phase::Accepted(_) => Standing::Funded,
            Phase::Closed { .. } => Standing::Done,
            Phase::Forgotten => Standing::Forgotten,
        }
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
            Phase::Closed { .. } | Phase::Forgotten => OracleStatus::Closed,
        }
    }
}
