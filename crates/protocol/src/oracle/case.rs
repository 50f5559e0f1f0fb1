//! An accepted selection: its result, its verdict, and the keeping of its release.

use nostr::{Event, EventId, PublicKey, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Outcome, Release, Status, Task};
use crate::escrow::VerifiedEscrow;
use crate::message::{
    Direct, Disclosure, Judgement, MAX_ATTACHMENTS, Refusal, Request, Sealed, Verdict, Visibility, WorkResult,
};
use crate::{Ignored, Inbound, KeySecret, Preimage, RETAIN, Signed, Step};

/// Enough for a Worker that crashes or loses its connection a few times.
const MAX_WITNESS_SESSIONS: u8 = 5;
const MAX_UPLOADS: u8 = 3 * MAX_ATTACHMENTS as u8;
/// Asking for the result is free, and sending its blobs out is not.
const MAX_MIRRORINGS: u8 = 5;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Case {
    pub job: Sealed,
    pub(super) acceptance: Event,
    /// Until the wallet has it.
    fee: Option<(VerifiedEscrow, KeySecret)>,
    witness_sessions: u8,
    uploads: u8,
    result: Option<Signed<WorkResult>>,
    /// The warnings so far, once the result waits for the operator.
    referred: Option<Vec<String>>,
    stage: Stage,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Stage {
    Undecided(Preimage),
    /// From here on the preimage exists only inside the encrypted release, or not at all.
    Ruled(Box<Ruling>),
    /// The Worker gave up. The Requester has been told so and may ask anew, so this must never be paid.
    Withdrawn,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Ruling {
    verdict: Signed<Verdict>,
    /// The release or the rejection.
    direct: Event,
    /// A relay acknowledged it, the Worker fetched it, or the escrow is spent.
    confirmed: bool,
    /// The time for keeping it is over, and only the lack of a confirmation keeps it.
    overdue: bool,
    mirrorings: u8,
    owes_mirroring: bool,
}

impl Case {
    pub(super) fn new(
        job: Sealed,
        acceptance: Event,
        preimage: Preimage,
        fee: Option<(VerifiedEscrow, KeySecret)>,
    ) -> Self {
        Self {
            job,
            acceptance,
            fee,
            witness_sessions: 0,
            uploads: 0,
            result: None,
            referred: None,
            stage: Stage::Undecided(preimage),
        }
    }

    pub fn fee(&self) -> Option<&(VerifiedEscrow, KeySecret)> {
        self.fee.as_ref()
    }

    pub fn result(&self) -> Option<&WorkResult> {
        self.result.as_deref()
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

    pub(super) fn on_result(
        &mut self,
        inbound: &Inbound,
        request: &Signed<Request>,
        step: &mut Step,
    ) -> Result<(), Ignored> {
        let result = WorkResult::read(inbound, request, &self.job)?;
        match &self.result {
            Some(first) if first.event.id == result.event.id => self.repeat_ruling(request, step),
            None if self.is_open() && result.event.created_at <= self.job.selection.deadline => {
                self.result = Some(result);
                Ok(())
            }
            _ => Err(Ignored::Untimely),
        }
    }

    pub(super) fn on_refusal(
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

    pub(super) fn on_direct(
        &mut self,
        inbound: &Inbound,
        request: &Signed<Request>,
        step: &mut Step,
    ) -> Result<(), Ignored> {
        let (author, worker) = (inbound.author(), self.job.selection.worker());
        Ignored::WrongAuthor.unless([worker, request.author()].contains(&author))?;
        match Direct::read(inbound, request.id(), author, step.env)? {
            Direct::ReleaseRequest if author == worker => self.repeat_ruling(request, step),
            Direct::ResultRequest if author == request.author() => self.repeat_result(request, step),
            _ => Err(Ignored::WrongAuthor),
        }
    }

    fn repeat_result(&mut self, request: &Request, step: &mut Step) -> Result<(), Ignored> {
        self.approval()
            .ok_or(Ignored::Untimely)?
            .into_iter()
            .for_each(|event| step.outbox.resend(event, &request.relays));
        if let Stage::Ruled(ruling) = &mut self.stage
            && !ruling.owes_mirroring
            && ruling.mirrorings < MAX_MIRRORINGS
        {
            (ruling.owes_mirroring, ruling.mirrorings) = (true, ruling.mirrorings + 1);
        }
        Ok(())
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

    fn rule(
        &mut self,
        Judgement { failures, warnings }: Judgement,
        request: &Signed<Request>,
        Step { env, outbox }: &mut Step,
    ) -> Result<(), Ignored> {
        let (Stage::Undecided(preimage), Some(result)) = (&self.stage, &self.result) else {
            return Err(Ignored::Untimely);
        };
        let (job, relays) = (&self.job, &request.relays);
        let direct = match failures.first() {
            None => Direct::Preimage { preimage: preimage.clone() },
            Some(reason) => Direct::Rejection { reason: reason.clone() },
        };
        let direct = direct.sign(request.id(), job.selection.worker(), env)?;
        let checks =
            request.terms.verification_requirements.iter().map(|factor| <&str>::from(factor).to_owned()).collect();
        let verdict = Verdict { result: result.event.id, checks, failures, warnings }.sign(request, job, env);

        let kept_until = job.selection.locktime + if verdict.approves() { RETAIN } else { 0 };
        outbox.remove(self.acceptance.id);
        outbox.send(&direct, relays, if verdict.approves() { Timestamp::max() } else { kept_until });
        outbox.send(&verdict.event, relays, kept_until);
        if verdict.approves() {
            // The Worker may have shown the result to the Oracle alone.
            outbox.resend(&result.event, relays);
            if request.terms.visibility == Visibility::Public {
                outbox.send(&Disclosure::sign(request, job, env), relays, kept_until);
            }
        }
        self.stage = Stage::Ruled(
            Ruling { verdict, direct, confirmed: false, overdue: false, mirrorings: 0, owes_mirroring: false }.into(),
        );
        Ok(())
    }

    fn repeat_ruling(&self, request: &Request, step: &mut Step) -> Result<(), Ignored> {
        let Stage::Ruled(ruling) = &self.stage else { return Err(Ignored::Untimely) };
        step.outbox.resend(&ruling.direct, &request.relays);
        step.outbox.resend(&ruling.verdict.event, &request.relays);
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
            Stage::Ruled(ruling) if ruling.overdue => (!ruling.confirmed).then_some(Task::AwaitSpent),
            Stage::Ruled(ruling) => ruling.owes_mirroring.then_some(Task::Mirror),
            Stage::Withdrawn => None,
        };
        own.into_iter().chain(self.fee.is_some().then_some(Task::BankFee))
    }

    pub(super) fn status(&self) -> Status {
        let selection = &self.job.selection;
        match &self.stage {
            Stage::Undecided(_) if self.result.is_none() => Status::Accepted { fee: selection.commitment.fee_sats },
            Stage::Undecided(_) if self.referred.is_some() => Status::Referred,
            Stage::Undecided(_) => Status::Judging,
            Stage::Withdrawn => Status::Withdrawn,
            Stage::Ruled(ruling) if ruling.verdict.approves() => Status::Approved { amount: selection.quote.amount },
            Stage::Ruled(ruling) => Status::Rejected { failures: ruling.verdict.failures.clone() },
        }
    }
}
