//! An accepted selection: its result, its verdict, and how long it is kept.

use std::collections::BTreeSet;

use nostr::{Event, EventId, PublicKey, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Key, OracleStatus, Outcome, Release, Ruling, Task};
use crate::escrow::VerifiedEscrow;
use crate::message::{Direct, Disclosure, Judgement, MAX_ATTACHMENTS, MessageType, Refusal, Request, Sealed};
use crate::message::{Verdict, Visibility, WorkResult};
use crate::{Amount, Cause, Ignored, Inbound, KeySecret, RETAIN, Result, Signed, Step};

/// Enough for a Worker that crashes or loses its connection a few times.
const MAX_WITNESS_SESSIONS: u8 = 5;
const MAX_UPLOADS: u8 = 3 * MAX_ATTACHMENTS as u8;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct AcceptedBounty {
    #[serde(rename = "job")]
    pub sealed: Sealed,
    pub(super) acceptance: Event,
    /// The fee token and the key that spends it, until the wallet has them.
    fee: Option<(VerifiedEscrow, KeySecret)>,
    witness_sessions: u8,
    /// Why the last session failed. The Worker is told only the code, and the Requester gets the detail from here.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    session_failure: Option<Cause>,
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

impl Phase {
    fn ruling(&mut self) -> Result<&mut Ruling> {
        if let Self::Ruled(ruling) = self { Ok(ruling) } else { Err(Ignored::Untimely) }
    }
}

impl AcceptedBounty {
    pub(super) fn new(sealed: Sealed, acceptance: Event, key: Key, fee: Option<(VerifiedEscrow, KeySecret)>) -> Self {
        Self {
            sealed,
            acceptance,
            fee,
            witness_sessions: 0,
            session_failure: None,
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

    /// The part of the result that this Oracle judges.
    pub fn result(&self) -> Option<WorkResult> {
        self.result.as_ref().map(|result| result.for_oracle(self.oracle()))
    }

    /// The warnings so far, while the result waits for the operator.
    pub fn referral(&self) -> Option<&[String]> {
        if let Phase::Undecided(_) = self.phase { self.referred.as_deref() } else { None }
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

    fn count_approval(&mut self, oracle: PublicKey, request: &Signed<Request>, Step { env, outbox }: &mut Step) {
        let is_new = request.terms.visibility == Visibility::Public && self.approvers.insert(oracle);
        if is_new && self.approvers.len() == request.terms.quorum.min_approvals {
            let disclosure = Disclosure::sign(request, &self.sealed, env);
            outbox.send(&disclosure, &request.relays, self.sealed.selection.locktime + RETAIN);
        }
    }

    fn on_result(&mut self, inbound: &Inbound, request: &Signed<Request>, step: &mut Step) -> Result<()> {
        let result = WorkResult::read(inbound, request, &self.sealed)?;
        if self.result.as_ref().is_some_and(|first| first.event.id == result.event.id) {
            self.phase.ruling()?.repeat(request, step);
            return Ok(());
        }
        ensure!(self.is_open() && result.event.created_at <= self.sealed.selection.deadline, Ignored::Untimely);
        self.result = Some(result);
        // No session is allowed from here on.
        self.session_failure = None;
        self.sealed.erase_login();
        Ok(())
    }

    fn on_refusal(&mut self, inbound: &Inbound, request: &Signed<Request>, step: &mut Step) -> Result<()> {
        ensure!(inbound.author() == self.sealed.selection.worker(), Ignored::WrongAuthor);
        ensure!(self.is_open(), Ignored::Untimely);
        let mut refusal = Refusal::read(inbound, request, Some(&self.sealed), step.env.identity)?.passed_on();
        if let Some(Cause { reason, detail: Some(detail) }) = self.session_failure.take()
            && reason == refusal.cause()
        {
            refusal.detail = Some(detail);
        }
        let refusal = refusal.sign(request, Some(&self.sealed), step.env);
        step.outbox.send(&refusal, &request.relays, self.sealed.selection.locktime);
        self.sealed.erase_login();
        self.phase = Phase::Withdrawn;
        Ok(())
    }

    fn is_open(&self) -> bool {
        self.result.is_none() && matches!(self.phase, Phase::Undecided(_))
    }

    /// The verdict and the result of an approval, for a Requester that the relays have failed.
    pub fn approval(&self) -> Option<[&Event; 2]> {
        let Phase::Ruled(ruling) = &self.phase else { return None };
        ruling.verdict.approves().then_some([&ruling.verdict.event, &self.result.as_ref()?.event])
    }

    fn on_direct(&mut self, inbound: &Inbound, request: &Signed<Request>, step: &mut Step) -> Result<()> {
        let author = inbound.author();
        let worker = self.sealed.selection.worker();
        ensure!([worker, request.author()].contains(&author), Ignored::WrongAuthor);
        match Direct::read(inbound, request.id(), author, step.env)? {
            Direct::ReleaseRequest if author == worker => {
                self.phase.ruling()?.on_poll(inbound.event(), request, &self.sealed, step)
            }
            Direct::SignRequest { session, commitments } if author == worker => {
                self.phase.ruling()?.on_sign_request(session, &commitments, request, &self.sealed, step)
            }
            Direct::ResultRequest if author == request.author() => {
                for event in self.approval().ok_or(Ignored::Untimely)? {
                    step.outbox.resend(event, &request.relays);
                }
                self.phase.ruling().map(Ruling::ask_for_mirroring)
            }
            _ => Err(Ignored::WrongAuthor),
        }
    }

    pub(super) fn on_outcome(&mut self, outcome: Outcome, request: &Signed<Request>, step: &mut Step) -> Result<()> {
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
                self.check_use(caller, MAX_WITNESS_SESSIONS.saturating_sub(self.witness_sessions), step.env.now)?;
                self.witness_sessions += 1;
            }
            (Outcome::SessionFailed(cause), Phase::Undecided(_)) if self.result.is_none() => {
                self.session_failure = Some(cause)
            }
            (Outcome::Uploading(caller), _) => {
                self.check_use(caller, MAX_UPLOADS.saturating_sub(self.uploads), step.env.now)?;
                self.uploads += 1;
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

    /// Allows the notary and uploads only to the Worker, only while it works, and only so often.
    fn check_use(&self, caller: PublicKey, uses_left: u8, now: Timestamp) -> Result<()> {
        ensure!(caller == self.sealed.selection.worker(), Ignored::WrongAuthor);
        ensure!(self.is_open() && now <= self.sealed.selection.deadline, Ignored::Untimely);
        ensure!(uses_left > 0, Ignored::Unwanted("this bounty has used up its allowance"));
        Ok(())
    }

    fn rule(&mut self, judgement: Judgement, request: &Signed<Request>, step: &mut Step) -> Result<()> {
        let (Phase::Undecided(key), Some(result)) = (&self.phase, &self.result) else {
            return Err(Ignored::Untimely);
        };
        step.outbox.remove(self.acceptance.id);
        let ruling = Ruling::make(judgement, key, result.event.id, request, &self.sealed, step)?;
        if ruling.verdict.approves() {
            // The Worker may have shown the result to the Oracle alone.
            step.outbox.resend(&result.event, &request.relays);
            self.count_approval(self.oracle(), request, step);
        }
        self.phase = Phase::Ruled(ruling.into());
        Ok(())
    }

    /// When the secrets are due to be erased. An acknowledgement or a fetch can be false comfort, so an approval is kept
    /// for the whole of `RETAIN`.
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

    pub(super) fn tasks(&self) -> Vec<Task> {
        let mut tasks = match &self.phase {
            Phase::Undecided(_) if self.result.is_some() && self.referred.is_none() => vec![Task::Judge],
            Phase::Ruled(ruling) => Vec::from_iter(ruling.task()),
            Phase::Undecided(_) | Phase::Withdrawn => Vec::new(),
        };
        if self.fee.is_some() {
            tasks.push(Task::BankFee);
        }
        tasks
    }

    pub(super) fn status(&self) -> OracleStatus {
        let selection = &self.sealed.selection;
        let fee = selection.commitment(self.oracle()).map_or(Amount::ZERO, |own| own.fee_sats);
        match &self.phase {
            Phase::Undecided(_) if self.result.is_none() => OracleStatus::Accepted { fee },
            Phase::Undecided(_) if self.referred.is_some() => OracleStatus::Referred,
            Phase::Undecided(_) => OracleStatus::Judging,
            Phase::Withdrawn => OracleStatus::Withdrawn,
            Phase::Ruled(_) if self.is_approved() => OracleStatus::Approved { amount: selection.quote.amount },
            Phase::Ruled(ruling) => OracleStatus::Rejected { failures: ruling.verdict.failures.clone() },
        }
    }
}
