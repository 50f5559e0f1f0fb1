//! An accepted selection: its result, its verdict, and how long it is kept.

use std::collections::BTreeSet;

use nostr::{Event, EventId, PublicKey, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Key, OracleStatus, Outcome, Release, Ruling, Task};
use crate::escrow::VerifiedEscrow;
use crate::message::{Direct, Disclosure, Judgement, MAX_ATTACHMENTS, MessageType, Refusal, Request, Sealed};
use crate::message::{Verdict, Visibility, WorkResult};
use crate::{Amount, Ignored, Inbound, KeySecret, RETAIN, Signed, Step};

/// Enough for a Worker that crashes or loses its connection a few times.
const MAX_WITNESS_SESSIONS: u8 = 5;
const MAX_UPLOADS: u8 = 3 * MAX_ATTACHMENTS as u8;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct AcceptedBounty {
    #[serde(rename = "job")]
    pub sealed: Sealed,
    pub(super) acceptance: Event,
    /// Until the wallet has it.
    fee: Option<(VerifiedEscrow, KeySecret)>,
    witness_sessions: u8,
    uploads: u8,
    result: Option<Signed<WorkResult>>,
    /// The warnings so far, once the result waits for the operator.
    referred: Option<Vec<String>>,
    /// The Oracles known to have approved a `public` bounty, this one included.
    approvers: BTreeSet<PublicKey>,
    #[serde(rename = "stage")]
    phase: Phase,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Phase {
    Undecided(Key),
    /// From here on a preimage or a lock key exists only as the encrypted release, or not at all.
    Ruled(Box<Ruling>),
    /// The Worker gave up. The Requester has been told so and may ask anew, so this must never be paid.
    Withdrawn,
}

impl AcceptedBounty {
    pub(super) fn new(sealed: Sealed, acceptance: Event, key: Key, fee: Option<(VerifiedEscrow, KeySecret)>) -> Self {
        Self {
            sealed,
            acceptance,
            fee,
            witness_sessions: 0,
            uploads: 0,
            result: None,
            referred: None,
            approvers: BTreeSet::new(),
            phase: Phase::Undecided(key),
        }
    }

    pub fn fee(&self) -> Option<&(VerifiedEscrow, KeySecret)> {
        self.fee.as_ref()
    }

    pub fn oracle(&self) -> PublicKey {
        self.acceptance.pubkey
    }

    /// The part of it that this Oracle judges.
    pub fn result(&self) -> Option<WorkResult> {
        self.result.as_ref().map(|result| result.for_oracle(self.oracle()))
    }

    /// The warnings so far, while the result waits for the operator.
    pub fn referral(&self) -> Option<&[String]> {
        self.referred.as_deref().filter(|_| matches!(self.phase, Phase::Undecided(_)))
    }

    pub fn is_approved(&self) -> bool {
        matches!(self.release(), Release::Ready(_))
    }

    pub(super) fn release(&self) -> Release<'_> {
        match &self.phase {
            Phase::Undecided(_) => Release::NoVerdictYet,
            Phase::Ruled(ruling) if ruling.verdict.approves() => Release::Ready(&ruling.direct),
            Phase::Ruled(_) | Phase::Withdrawn => Release::Gone,
        }
    }

    pub(super) fn on_event(
        &mut self,
        inbound: &Inbound,
        request: &Signed<Request>,
        step: &mut Step,
    ) -> Result<(), Ignored> {
        match inbound.message_type() {
            MessageType::Refusal => self.on_refusal(inbound, request, step),
            MessageType::Result => self.on_result(inbound, request, step),
            MessageType::Direct => self.on_direct(inbound, request, step),
            MessageType::Verdict if inbound.author() != self.oracle() => {
                Ignored::Untimely.unless(Verdict::read(inbound, request, &self.sealed)?.approves())?;
                self.count_approval(inbound.author(), request, step);
                Ok(())
            }
            _ => Err(Ignored::Untimely),
        }
    }

    fn count_approval(&mut self, oracle: PublicKey, request: &Signed<Request>, Step { env, outbox }: &mut Step) {
        let is_new = request.terms.visibility == Visibility::Public && self.approvers.insert(oracle);
        if is_new && self.approvers.len() == request.terms.quorum.min_approvals {
            outbox.send(
                &Disclosure::sign(request, &self.sealed, env),
                &request.relays,
                self.sealed.selection.locktime + RETAIN,
            );
        }
    }

    fn on_result(&mut self, inbound: &Inbound, request: &Signed<Request>, step: &mut Step) -> Result<(), Ignored> {
        let result = WorkResult::read(inbound, request, &self.sealed)?;
        match &self.result {
            Some(first) if first.event.id == result.event.id => {
                self.ruling().map(|(ruling, _)| ruling.repeat(request, step))
            }
            None if self.is_open() && result.event.created_at <= self.sealed.selection.deadline => {
                self.result = Some(result);
                Ok(())
            }
            _ => Err(Ignored::Untimely),
        }
    }

    fn on_refusal(
        &mut self,
        inbound: &Inbound,
        request: &Signed<Request>,
        Step { env, outbox }: &mut Step,
    ) -> Result<(), Ignored> {
        Ignored::WrongAuthor.unless(inbound.author() == self.sealed.selection.worker())?;
        Ignored::Untimely.unless(self.is_open())?;
        let refusal = Refusal::read(inbound, request, Some(&self.sealed))?.passed_on();
        outbox.send(&refusal.sign(request, Some(&self.sealed), env), &request.relays, self.sealed.selection.locktime);
        self.phase = Phase::Withdrawn;
        Ok(())
    }

    fn is_open(&self) -> bool {
        self.result.is_none() && matches!(self.phase, Phase::Undecided(_))
    }

    /// The verdict and the result of an approval, for a Requester that the relays have failed.
    pub fn approval(&self) -> Option<[&Event; 2]> {
        match (&self.phase, &self.result) {
            (Phase::Ruled(ruling), Some(result)) if ruling.verdict.approves() => {
                Some([&ruling.verdict.event, &result.event])
            }
            _ => None,
        }
    }

    fn on_direct(&mut self, inbound: &Inbound, request: &Signed<Request>, step: &mut Step) -> Result<(), Ignored> {
        let (author, worker) = (inbound.author(), self.sealed.selection.worker());
        Ignored::WrongAuthor.unless([worker, request.author()].contains(&author))?;
        match Direct::read(inbound, request.id(), author, step.env)? {
            Direct::ReleaseRequest if author == worker => {
                let (ruling, sealed) = self.ruling()?;
                ruling.on_poll(inbound.event().created_at, (request, sealed), step)
            }
            Direct::SignRequest { session, commitments } if author == worker => {
                let (ruling, sealed) = self.ruling()?;
                ruling.on_sign_request((session, &commitments), (request, sealed), step)
            }
            Direct::ResultRequest if author == request.author() => self.repeat_result(request, step),
            _ => Err(Ignored::WrongAuthor),
        }
    }

    fn repeat_result(&mut self, request: &Request, step: &mut Step) -> Result<(), Ignored> {
        self.approval()
            .ok_or(Ignored::Untimely)?
            .into_iter()
            .for_each(|event| step.outbox.resend(event, &request.relays));
        self.ruling().map(|(ruling, _)| ruling.ask_for_mirroring())
    }

    fn ruling(&mut self) -> Result<(&mut Ruling, &Sealed), Ignored> {
        if let Phase::Ruled(ruling) = &mut self.phase { Ok((ruling, &self.sealed)) } else { Err(Ignored::Untimely) }
    }

    pub(super) fn on_outcome(
        &mut self,
        outcome: Outcome,
        request: &Signed<Request>,
        step: &mut Step,
    ) -> Result<(), Ignored> {
        match (outcome, &mut self.phase) {
            (Outcome::FeeBanked, _) => self.fee = None,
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
                step.outbox.remove(ruling.direct.id);
            }
            (Outcome::Witnessing(caller), _) => {
                self.witness_sessions =
                    self.allow(caller, self.witness_sessions, MAX_WITNESS_SESSIONS, step.env.now)?;
            }
            (Outcome::Uploading(caller), _) => {
                self.uploads = self.allow(caller, self.uploads, MAX_UPLOADS, step.env.now)?
            }
            _ => return Err(Ignored::Untimely),
        }
        Ok(())
    }

    pub(super) fn on_acknowledged(&mut self, event: EventId) {
        if let Phase::Ruled(ruling) = &mut self.phase {
            ruling.confirmed |= ruling.direct.id == event;
        }
    }

    /// Counts one more use of something that only the Worker may use, and only while it works.
    fn allow(&self, caller: PublicKey, used: u8, most: u8, now: Timestamp) -> Result<u8, Ignored> {
        Ignored::WrongAuthor.unless(caller == self.sealed.selection.worker())?;
        Ignored::Untimely.unless(self.is_open() && now <= self.sealed.selection.deadline)?;
        Ignored::Unwanted("this query has used up its allowance").unless(used < most).map(|()| used + 1)
    }

    fn rule(&mut self, judgement: Judgement, request: &Signed<Request>, step: &mut Step) -> Result<(), Ignored> {
        let (Phase::Undecided(key), Some(result)) = (&self.phase, &self.result) else {
            return Err(Ignored::Untimely);
        };
        step.outbox.remove(self.acceptance.id);
        let ruling = Ruling::make(judgement, (key, result.event.id), (request, &self.sealed), step)?;
        if ruling.verdict.approves() {
            // The Worker may have shown the result to the Oracle alone.
            step.outbox.resend(&result.event, &request.relays);
            self.count_approval(self.oracle(), request, step);
        }
        self.phase = Phase::Ruled(ruling.into());
        Ok(())
    }

    /// An acknowledgement or a fetch can be false comfort, so an approval is kept for the whole of `RETAIN`.
    pub(super) fn kept_until(&self) -> Option<Timestamp> {
        let locktime = self.sealed.selection.locktime;
        match &self.phase {
            Phase::Ruled(ruling) if ruling.overdue && !ruling.confirmed => None,
            _ if self.is_approved() => Some(locktime + RETAIN),
            _ => Some(locktime),
        }
    }

    /// Called once [`Self::kept_until`] has come. A release that may never have arrived is kept longer still.
    pub(super) fn may_be_erased(&mut self) -> bool {
        match &mut self.phase {
            Phase::Ruled(ruling) if ruling.verdict.approves() => {
                ruling.overdue = true;
                ruling.confirmed
            }
            _ => true,
        }
    }

    pub(super) fn tasks(&self) -> impl Iterator<Item = Task> {
        let own = match &self.phase {
            Phase::Undecided(_) => (self.result.is_some() && self.referred.is_none()).then_some(Task::Judge),
            Phase::Ruled(ruling) => ruling.task(),
            Phase::Withdrawn => None,
        };
        own.into_iter().chain(self.fee.is_some().then_some(Task::BankFee))
    }

    pub(super) fn status(&self) -> OracleStatus {
        let selection = &self.sealed.selection;
        match &self.phase {
            Phase::Undecided(_) if self.result.is_none() => OracleStatus::Accepted {
                fee: selection.commitment(self.oracle()).map_or(Amount::ZERO, |own| own.fee_sats),
            },
            Phase::Undecided(_) if self.referred.is_some() => OracleStatus::Referred,
            Phase::Undecided(_) => OracleStatus::Judging,
            Phase::Withdrawn => OracleStatus::Withdrawn,
            Phase::Ruled(ruling) if ruling.verdict.approves() => {
                OracleStatus::Approved { amount: selection.quote.amount }
            }
            Phase::Ruled(ruling) => OracleStatus::Rejected { failures: ruling.verdict.failures.clone() },
        }
    }
}
