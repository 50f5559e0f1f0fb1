//! An accepted selection: its state, and the events and outcomes that move it.

mod decision;
mod sessions;
mod status;

use std::collections::BTreeSet;

use nostr::{Event, EventId, PublicKey, Timestamp};
use serde::{Deserialize, Serialize};

use super::handover::{Handover, Try};
use super::{Key, Outcome, Release, Ruling, Tally};
use crate::escrow::{EscrowFaultCode, VerifiedEscrow};
use crate::message::{Direct, Judgement, MAX_ATTACHMENTS, MessageType, Refusal, Request, Sealed, Verdict, WorkResult};
use crate::{Cause, Ignored, Inbound, KeySecret, Reason, Result, Signed, Step};

/// Enough for a Worker that crashes or loses its connection a few times.
const MAX_WITNESS_SESSIONS: u8 = 5;
const MAX_UPLOADS: u8 = 3 * MAX_ATTACHMENTS as u8;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct AcceptedBounty {
    #[serde(rename = "job")]
    pub sealed: Sealed,
    pub(super) acceptance: Event,
    /// The fee token and the key that spends it, until the wallet has them.
    pub(super) fee: Option<(VerifiedEscrow, KeySecret)>,
    witness_sessions: u8,
    /// Why the last session failed. The Worker is told only the code, and the Requester gets the detail from here.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    session_failure: Option<Cause>,
    uploads: u8,
    /// For a batch, the pages so far.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    tally: Option<Tally>,
    result: Option<Signed<WorkResult>>,
    /// The warnings so far, once the result waits for the operator.
    referred: Option<Vec<String>>,
    /// The Oracles known to have approved a `public` bounty, this one included.
    approvers: BTreeSet<PublicKey>,
    #[serde(rename = "stage")]
    phase: Phase,
    /// Why there will be no verdict.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    refusal: Option<Box<Signed<Refusal>>>,
    /// The return of the escrow. It is made in the step that ends [`Phase::Undecided`] without an approval, or
    /// with one that leaves part of a batch unpaid.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    for_the_requester: Option<Box<Handover>>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Phase {
    /// The try's key is here and nowhere else, so leaving this phase is the one chance to release the escrow.
    Undecided(Key),
    Ruled(Box<Ruling>),
    /// Over with no verdict. The Requester has been told so and may hire another Worker, so this must never be paid.
    Withdrawn,
}

impl Phase {
    fn ruling(&mut self) -> Result<&mut Ruling> {
        if let Self::Ruled(ruling) = self { Ok(ruling) } else { Err(Ignored::Untimely) }
    }
}

impl AcceptedBounty {
    pub(super) fn new(
        sealed: Sealed,
        acceptance: Event,
        key: Key,
        fee: Option<(VerifiedEscrow, KeySecret)>,
        tally: Option<Tally>,
    ) -> Self {
        Self {
            sealed,
            acceptance,
            fee,
            witness_sessions: 0,
            session_failure: None,
            uploads: 0,
            tally,
            result: None,
            referred: None,
            approvers: BTreeSet::new(),
            phase: Phase::Undecided(key),
            refusal: None,
            for_the_requester: None,
        }
    }

    pub fn oracle(&self) -> PublicKey {
        self.acceptance.pubkey
    }

    /// The part of the result that this Oracle judges.
    pub fn result(&self) -> Option<WorkResult> {
        self.result.as_ref().map(|result| result.for_oracle(self.oracle()))
    }

    pub fn tally(&self) -> Option<&Tally> {
        self.tally.as_ref()
    }

    /// The warnings so far, while the result waits for the operator.
    pub fn referral(&self) -> Option<&[String]> {
        if let Phase::Undecided(_) = self.phase { self.referred.as_deref() } else { None }
    }

    /// Whether the result was left to the operator, who may have decided on it since.
    pub fn was_referred(&self) -> bool {
        self.referred.is_some()
    }

    /// Whether there is a verdict whose message to the Worker no relay or mailbox has taken yet.
    pub fn has_unsent_verdict(&self) -> bool {
        matches!(&self.phase, Phase::Ruled(ruling) if !ruling.confirmed)
    }

    pub(super) fn has_missed_locktime(&self) -> bool {
        matches!(&self.phase, Phase::Ruled(ruling) if ruling.verdict.approves() && ruling.missed_locktime)
    }

    pub fn is_approved(&self) -> bool {
        matches!(self.release(), Release::Ready(_))
    }

    /// Whether the Oracle has given the escrow back to the Requester.
    pub fn is_returned(&self) -> bool {
        self.for_the_requester.is_some()
    }

    pub(super) fn release(&self) -> Release<'_> {
        match &self.phase {
            Phase::Undecided(_) => Release::NoVerdictYet,
            Phase::Ruled(ruling) if ruling.verdict.approves() => Release::Ready(&ruling.for_the_worker.direct),
            Phase::Ruled(_) | Phase::Withdrawn => Release::Gone,
        }
    }

    pub(super) fn on_event(&mut self, inbound: &Inbound, request: &Signed<Request>, step: &mut Step) -> Result<()> {
        match inbound.message_type() {
            MessageType::Refusal => self.on_refusal(inbound, request, step),
            MessageType::Result => self.on_result(inbound, request, step),
            MessageType::Direct => self.on_direct(inbound, request, step),
            MessageType::Verdict if inbound.author() != self.oracle() => {
                ensure!(Verdict::read(inbound, request, &self.sealed)?.approves(), Ignored::Untimely);
                self.count_approval(inbound.author(), request, step);
                Ok(())
            }
            _ => Err(Ignored::Untimely),
        }
    }

    fn on_result(&mut self, inbound: &Inbound, request: &Signed<Request>, step: &mut Step) -> Result<()> {
        ensure!(inbound.author() == self.sealed.selection.worker(), Ignored::WrongAuthor);
        let result = WorkResult::read(inbound, request, &self.sealed)?;
        if self.result.as_ref().is_some_and(|first| first.event.id == result.event.id) {
            self.phase.ruling()?.repeat(request, step);
            return Ok(());
        }
        ensure!(self.is_open() && result.event.created_at <= self.sealed.selection.deadline, Ignored::Untimely);
        self.take_result(result);
        Ok(())
    }

    fn take_result(&mut self, result: Signed<WorkResult>) {
        self.result = Some(result);
        // No session is allowed from here on.
        self.session_failure = None;
        self.sealed.erase_login();
    }

    fn on_refusal(&mut self, inbound: &Inbound, request: &Signed<Request>, step: &mut Step) -> Result<()> {
        ensure!(inbound.author() == self.sealed.selection.worker(), Ignored::WrongAuthor);
        ensure!(self.is_open(), Ignored::Untimely);
        // Its sessions may hold proven pages that are not reported yet. The batch ends when they do.
        ensure!(self.tally.is_none() || self.witness_sessions == 0, Ignored::Untimely);
        let mut refusal = Refusal::read(inbound, request, Some(&self.sealed), step.env.identity)?.passed_on();
        if let Some(Cause { reason, detail: Some(detail) }) = self.session_failure.take()
            && reason == refusal.cause()
        {
            refusal.detail = Some(detail);
        }
        self.end_unjudged(refusal, request, step);
        Ok(())
    }

    pub(super) fn on_time(&mut self, request: &Signed<Request>, step: &mut Step) {
        if self.drops_worker_at(step.env.timing).is_some_and(|time| time <= step.env.now) {
            self.drop_worker(Reason::from(EscrowFaultCode::DeadlinePassed).into(), request, step);
        }
        if let Phase::Ruled(ruling) = &mut self.phase {
            ruling.missed_locktime |= !ruling.confirmed && self.sealed.selection.locktime <= step.env.now;
        }
    }

    /// Whether the Worker may still bring evidence.
    pub fn is_open(&self) -> bool {
        self.result.is_none() && matches!(self.phase, Phase::Undecided(_))
    }

    /// The verdict and the result of an approval, for a Requester that the relays have failed.
    pub fn approval(&self) -> Option<[&Event; 2]> {
        let Phase::Ruled(ruling) = &self.phase else { return None };
        ruling.verdict.approves().then_some([&ruling.verdict.event, &self.result.as_ref()?.event])
    }

    fn on_direct(&mut self, inbound: &Inbound, request: &Signed<Request>, step: &mut Step) -> Result<()> {
        let author = inbound.author();
        let is_the_worker = author == self.sealed.selection.worker();
        ensure!(is_the_worker || author == request.author(), Ignored::WrongAuthor);
        let of = Try { request, sealed: &self.sealed };
        let handover = match &mut self.phase {
            Phase::Ruled(ruling) if is_the_worker => Some(&mut ruling.for_the_worker),
            _ if is_the_worker => None,
            _ => self.for_the_requester.as_deref_mut(),
        };
        match Direct::read(inbound, request.id(), author, step.env)? {
            Direct::ReleaseRequest => {
                if let Some(handover) = handover {
                    handover.on_poll(inbound.event(), of, step)?;
                }
                let decision = match &self.phase {
                    Phase::Ruled(ruling) => &ruling.verdict.event,
                    _ => &self.refusal.as_ref().ok_or(Ignored::Untimely)?.event,
                };
                step.outbox.resend(decision, &request.relays);
                Ok(())
            }
            Direct::SignRequest { session, commitments } => {
                handover.ok_or(Ignored::Untimely)?.on_sign_request(session, &commitments, of, step)
            }
            Direct::ResultRequest if !is_the_worker => {
                for event in self.approval().ok_or(Ignored::Untimely)? {
                    step.outbox.resend(event, &request.relays);
                }
                self.phase.ruling().map(Ruling::ask_for_mirroring)
            }
            _ => Err(Ignored::WrongAuthor),
        }
    }

    pub(super) fn on_outcome(&mut self, outcome: Outcome, request: &Signed<Request>, step: &mut Step) -> Result<()> {
        let selection_id = self.sealed.event.id;
        match (outcome, &mut self.phase) {
            (Outcome::Judged(judgement), _) => self.rule(judgement, request, step)?,
            (Outcome::Referred(warnings), Phase::Undecided(_)) if self.result.is_some() => {
                self.referred = Some(warnings)
            }
            (Outcome::Decided { approves }, _) => {
                let warnings = self.referral().ok_or(Ignored::Unwanted("it does not wait for a decision"))?.to_vec();
                self.rule(Judgement::of_description(approves, warnings), request, step)?;
            }
            (Outcome::Mirrored, Phase::Ruled(ruling)) => ruling.owes_mirroring = false,
            (Outcome::ReleaseConfirmed, Phase::Ruled(ruling)) => {
                ruling.confirmed = true;
                step.outbox.remove(ruling.for_the_worker.direct.id);
            }
            (Outcome::Witnessing { caller, selection }, _) if selection == selection_id => {
                self.check_use(caller, MAX_WITNESS_SESSIONS.saturating_sub(self.witness_sessions), step.env.now)?;
                self.witness_sessions += 1;
            }
            (Outcome::Session { selection, end }, _) if selection == selection_id => {
                self.on_session_end(end, request, step)?
            }
            (Outcome::Uploading(caller), _) if !request.terms.uses_witness_notary() => {
                self.check_use(caller, MAX_UPLOADS.saturating_sub(self.uploads), step.env.now)?;
                self.uploads += 1;
            }
            _ => return Err(Ignored::Untimely),
        }
        Ok(())
    }

    pub(super) fn on_acknowledged(&mut self, event: EventId) {
        if let Phase::Ruled(ruling) = &mut self.phase {
            ruling.confirmed |= ruling.for_the_worker.direct.id == event;
        }
    }

    /// Allows the notary and uploads only to the Worker, only while it works, and only so often.
    fn check_use(&self, caller: PublicKey, uses_left: u8, now: Timestamp) -> Result<()> {
        ensure!(caller == self.sealed.selection.worker(), Ignored::WrongAuthor);
        ensure!(self.is_open() && now <= self.sealed.selection.deadline, Ignored::Untimely);
        ensure!(uses_left > 0, Ignored::Unwanted("this bounty has used up its allowance"));
        Ok(())
    }
}
