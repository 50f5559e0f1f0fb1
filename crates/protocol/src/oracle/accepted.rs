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
    pub job: Sealed,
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
    stage: Stage,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Stage {
    Undecided(Key),
    /// From here on a preimage or a lock key exists only as the encrypted release, or not at all.
    Ruled(Box<Ruling>),
    /// The Worker gave up. The Requester has been told so and may ask anew, so this must never be paid.
    Withdrawn,
}

impl AcceptedBounty {
    pub(super) fn new(job: Sealed, acceptance: Event, key: Key, fee: Option<(VerifiedEscrow, KeySecret)>) -> Self {
        Self {
            job,
            acceptance,
            fee,
            witness_sessions: 0,
            uploads: 0,
            result: None,
            referred: None,
            approvers: BTreeSet::new(),
            stage: Stage::Undecided(key),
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
        self.referred.as_deref().filter(|_| matches!(self.stage, Stage::Undecided(_)))
    }

    pub fn is_approved(&self) -> bool {
        matches!(self.release(), Release::Ready(_))
    }

    pub(super) fn release(&self) -> Release<'_> {
        match &self.stage {
            Stage::Undecided(_) => Release::NoVerdictYet,
            Stage::Ruled(ruling) if ruling.verdict.approves() => Release::Ready(&ruling.direct),
            Stage::Ruled(_) | Stage::Withdrawn => Release::Gone,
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
                Ignored::Untimely.unless(Verdict::read(inbound, request, &self.job)?.approves())?;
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
                &Disclosure::sign(request, &self.job, env),
                &request.relays,
                self.job.selection.locktime + RETAIN,
            );
        }
    }

    fn on_result(&mut self, inbound: &Inbound, request: &Signed<Request>, step: &mut Step) -> Result<(), Ignored> {
        let result = WorkResult::read(inbound, request, &self.job)?;
        match &self.result {
            Some(first) if first.event.id == result.event.id => {
                self.ruling().map(|(ruling, _)| ruling.repeat(request, step))
            }
            None if self.is_open() && result.event.created_at <= self.job.selection.deadline => {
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
        Ignored::WrongAuthor.unless(inbound.author() == self.job.selection.worker())?;
        Ignored::Untimely.unless(self.is_open())?;
        let refusal = Refusal::read(inbound, request, Some(&self.job))?.passed_on();
        outbox.send(&refusal.sign(request, Some(&self.job), env), &request.relays, self.job.selection.locktime);
        self.stage = Stage::Withdrawn;
        Ok(())
    }

    fn is_open(&self) -> bool {
        self.result.is_none() && matches!(self.stage, Stage::Undecided(_))
    }

    /// The verdict and the result of an approval, for a Requester that the relays have failed.
    pub fn approval(&self) -> Option<[&Event; 2]> {
        match (&self.stage, &self.result) {
            (Stage::Ruled(ruling), Some(result)) if ruling.verdict.approves() => {
                Some([&ruling.verdict.event, &result.event])
            }
            _ => None,
        }
    }

    fn on_direct(&mut self, inbound: &Inbound, request: &Signed<Request>, step: &mut Step) -> Result<(), Ignored> {
        let (author, worker) = (inbound.author(), self.job.selection.worker());
        Ignored::WrongAuthor.unless([worker, request.author()].contains(&author))?;
        match Direct::read(inbound, request.id(), author, step.env)? {
            Direct::ReleaseRequest if author == worker => {
                let (ruling, job) = self.ruling()?;
                ruling.on_poll(inbound.event().created_at, (request, job), step)
            }
            Direct::SignRequest { session, commitments } if author == worker => {
                let (ruling, job) = self.ruling()?;
                ruling.on_sign_request((session, &commitments), (request, job), step)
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
        if let Stage::Ruled(ruling) = &mut self.stage { Ok((ruling, &self.job)) } else { Err(Ignored::Untimely) }
    }

    pub(super) fn on_outcome(
        &mut self,
        outcome: Outcome,
        request: &Signed<Request>,
        step: &mut Step,
    ) -> Result<(), Ignored> {
        match (outcome, &mut self.stage) {
            (Outcome::FeeBanked, _) => self.fee = None,
            (Outcome::Judged(judgement), _) => self.rule(judgement, request, step)?,
            (Outcome::Referred(warnings), Stage::Undecided(_)) if self.result.is_some() => {
                self.referred = Some(warnings)
            }
            (Outcome::Decided { approves }, _) => {
                let warnings = self.referral().ok_or(Ignored::Unwanted("it does not wait for a decision"))?.to_vec();
                self.rule(Judgement::of_description(approves, warnings), request, step)?;
            }
            (Outcome::Mirrored, Stage::Ruled(ruling)) => ruling.owes_mirroring = false,
            (Outcome::ReleaseConfirmed, Stage::Ruled(ruling)) => {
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
        if let Stage::Ruled(ruling) = &mut self.stage {
            ruling.confirmed |= ruling.direct.id == event;
        }
    }

    /// Counts one more use of something that only the Worker may use, and only while it works.
    fn allow(&self, caller: PublicKey, used: u8, most: u8, now: Timestamp) -> Result<u8, Ignored> {
        Ignored::WrongAuthor.unless(caller == self.job.selection.worker())?;
        Ignored::Untimely.unless(self.is_open() && now <= self.job.selection.deadline)?;
        Ignored::Unwanted("this query has used up its allowance").unless(used < most).map(|()| used + 1)
    }

    fn rule(&mut self, judgement: Judgement, request: &Signed<Request>, step: &mut Step) -> Result<(), Ignored> {
        let (Stage::Undecided(key), Some(result)) = (&self.stage, &self.result) else {
            return Err(Ignored::Untimely);
        };
        step.outbox.remove(self.acceptance.id);
        let ruling = Ruling::make(judgement, (key, result.event.id), (request, &self.job), step)?;
        if ruling.verdict.approves() {
            // The Worker may have shown the result to the Oracle alone.
            step.outbox.resend(&result.event, &request.relays);
            self.count_approval(self.oracle(), request, step);
        }
        self.stage = Stage::Ruled(ruling.into());
        Ok(())
    }

    /// An acknowledgement or a fetch can be false comfort, so an approval is kept for the whole of `RETAIN`.
    pub(super) fn kept_until(&self) -> Option<Timestamp> {
        let locktime = self.job.selection.locktime;
        match &self.stage {
            Stage::Ruled(ruling) if ruling.overdue && !ruling.confirmed => None,
            _ if self.is_approved() => Some(locktime + RETAIN),
            _ => Some(locktime),
        }
    }

    /// Called once [`Self::kept_until`] has come. A release that may never have arrived is kept longer still.
    pub(super) fn may_be_erased(&mut self) -> bool {
        match &mut self.stage {
            Stage::Ruled(ruling) if ruling.verdict.approves() => {
                ruling.overdue = true;
                ruling.confirmed
            }
            _ => true,
        }
    }

    pub(super) fn tasks(&self) -> impl Iterator<Item = Task> {
        let own = match &self.stage {
            Stage::Undecided(_) => (self.result.is_some() && self.referred.is_none()).then_some(Task::Judge),
            Stage::Ruled(ruling) => ruling.task(),
            Stage::Withdrawn => None,
        };
        own.into_iter().chain(self.fee.is_some().then_some(Task::BankFee))
    }

    pub(super) fn status(&self) -> OracleStatus {
        let selection = &self.job.selection;
        match &self.stage {
            Stage::Undecided(_) if self.result.is_none() => OracleStatus::Accepted {
                fee: selection.commitment(self.oracle()).map_or(Amount::ZERO, |own| own.fee_sats),
            },
            Stage::Undecided(_) if self.referred.is_some() => OracleStatus::Referred,
            Stage::Undecided(_) => OracleStatus::Judging,
            Stage::Withdrawn => OracleStatus::Withdrawn,
            Stage::Ruled(ruling) if ruling.verdict.approves() => {
                OracleStatus::Approved { amount: selection.quote.amount }
            }
            Stage::Ruled(ruling) => OracleStatus::Rejected { failures: ruling.verdict.failures.clone() },
        }
    }
}
