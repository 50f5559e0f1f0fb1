//! A Worker's query from its selection to its pay.

use nostr::{Event, PublicKey, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Outcome, Status, Task};
use crate::escrow::{EscrowFault, VerifiedEscrow};
use crate::message::{Acceptance, Direct, MessageType, Refusal, RefusalCode, Request, Sealed, Verdict};
use crate::{Amount, Env, Ignored, Inbound, Preimage, RETAIN, Signed, Standing, Step, retry_delay};

/// After the locktime the Requester has probably taken the escrow back, so asking often is not worth it.
const POLL_EVERY_AFTER_LOCKTIME: u64 = 60 * 60;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Job {
    pub sealed: Sealed,
    escrow: Option<VerifiedEscrow>,
    accepted: bool,
    /// A person brings the evidence, so no task does.
    is_by_hand: bool,
    stage: Stage,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Stage {
    /// Checking the escrow, waiting for the acceptance, or proving.
    Preparing,
    Submitted(Box<Waiting>),
    Released(Preimage),
    Paid(Amount),
    Unpaid(String),
    /// Over with no escrow ever verified. Anyone can cause this for free, so it is not kept for long.
    Unfunded {
        reason: String,
        until: Timestamp,
        is_over: bool,
    },
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Waiting {
    result: Event,
    has_verdict: bool,
    polls: u32,
    poll_is_owed: bool,
    next_poll_at: Timestamp,
}

impl Job {
    pub(super) fn new(sealed: Sealed, trusted: &[PublicKey], request: &Signed<Request>, step: &mut Step) -> Self {
        let screened = sealed.expected_escrow(request).screen(step.env.now, step.env.timing);
        let is_by_hand = request.terms.tlsn_requirements.is_none();
        let mut job = Self { sealed, escrow: None, accepted: false, is_by_hand, stage: Stage::Preparing };
        if !trusted.contains(&job.sealed.selection.oracle()) {
            job.refuse(RefusalCode::Declined, "untrusted_oracle", request, step);
        } else if let Err(fault) = screened {
            job.refuse_escrow(fault, request, step);
        }
        job
    }

    pub(super) fn released(&self) -> Option<(&VerifiedEscrow, &Preimage)> {
        if let Stage::Released(preimage) = &self.stage { Some((self.escrow.as_ref()?, preimage)) } else { None }
    }

    pub(super) fn on_event(
        &mut self,
        inbound: &Inbound,
        request: &Signed<Request>,
        step: &mut Step,
    ) -> Result<(), Ignored> {
        let oracle = self.sealed.selection.oracle();
        Ignored::WrongAuthor.unless(inbound.author() == oracle)?;
        match (inbound.message_type(), &mut self.stage) {
            (MessageType::Acceptance, Stage::Preparing) => {
                Acceptance::read(inbound, request, &self.sealed)?;
                self.accepted = true;
            }
            (MessageType::Refusal, Stage::Preparing) if !self.accepted => {
                let refusal = Refusal::read(inbound, request, Some(&self.sealed))?;
                self.give_up(refusal.code.into(), request, step.env);
            }
            (MessageType::Verdict, Stage::Submitted(waiting)) => {
                let verdict = Verdict::read(inbound, request, &self.sealed)?;
                Ignored::OtherQuery.unless(verdict.result == waiting.result.id)?;
                waiting.has_verdict = true;
                if let Some(failure) = verdict.failures.first() {
                    self.end(Stage::Unpaid(failure.clone()), step);
                }
            }
            // A release is money, so it is taken even after the job was given up.
            (MessageType::Direct, Stage::Submitted(_) | Stage::Unpaid(_)) => {
                match Direct::read(inbound, request.id(), oracle, step.env)? {
                    Direct::Preimage { preimage } if self.escrow.is_some() => {
                        Ignored::content("is not this escrow's release")
                            .unless(preimage.hash() == self.sealed.selection.commitment.hash)?;
                        self.end(Stage::Released(preimage), step);
                    }
                    Direct::Rejection { reason } if matches!(self.stage, Stage::Submitted(_)) => {
                        self.end(Stage::Unpaid(reason), step)
                    }
                    _ => return Err(Ignored::Untimely),
                }
            }
            _ => return Err(Ignored::Untimely),
        }
        Ok(())
    }

    pub(super) fn on_outcome(
        &mut self,
        outcome: Outcome,
        request: &Signed<Request>,
        step: &mut Step,
    ) -> Result<(), Ignored> {
        let (now, timing, task, is_under_way) = (step.env.now, step.env.timing, self.task(), self.is_under_way());
        match (outcome, &mut self.stage) {
            (Outcome::Inspected(mint), _) if task == Some(Task::Inspect) => {
                match self.sealed.expected_escrow(request).verify(&mint, now, timing) {
                    Ok(escrow) => self.escrow = Some(escrow),
                    Err(fault) => self.refuse_escrow(fault, request, step),
                }
            }
            (Outcome::Proved(result), _) if is_under_way => {
                let result = result.seal(request, &self.sealed, step.env)?;
                step.outbox.send(&result, &self.sealed.selection.relays(request), self.sealed.selection.locktime);
                let next_poll_at = now + timing.release_wait;
                self.stage = Stage::Submitted(
                    Waiting { result, has_verdict: false, polls: 0, poll_is_owed: false, next_poll_at }.into(),
                );
            }
            (Outcome::CannotProve(reason), _) if is_under_way => {
                self.refuse(RefusalCode::Declined, &reason, request, step)
            }
            (Outcome::Polled, Stage::Submitted(waiting)) => waiting.poll_is_owed = false,
            (Outcome::NoRelease, Stage::Submitted(_)) => self.end(Stage::Unpaid("no_release".into()), step),
            (Outcome::Redeemed(amount), Stage::Released(_)) => self.end(Stage::Paid(amount), step),
            (Outcome::EscrowGone, Stage::Submitted(_) | Stage::Released(_)) => {
                self.end(Stage::Unpaid("escrow_refunded".into()), step)
            }
            _ => return Err(Ignored::Untimely),
        }
        Ok(())
    }

    /// Called once [`Self::wake_at`] has come.
    pub(super) fn on_due(&mut self, request: &Signed<Request>, step: &mut Step) {
        let (selection, now) = (&self.sealed.selection, step.env.now);
        match &mut self.stage {
            Stage::Unfunded { is_over, .. } => *is_over = true,
            Stage::Submitted(waiting) if now < selection.locktime + RETAIN => {
                let relays = selection.relays(request);
                // Each poll is a new event, since relays swallow duplicates.
                if let Ok(poll) = Direct::ReleaseRequest.sign(request.id(), selection.oracle(), step.env) {
                    step.outbox.resend(&poll, &relays);
                }
                if !waiting.has_verdict && now < selection.locktime {
                    step.outbox.resend(&waiting.result, &relays);
                }
                let pause = if now < selection.locktime {
                    retry_delay(waiting.polls).as_secs()
                } else {
                    POLL_EVERY_AFTER_LOCKTIME
                };
                // A slow poll is left to finish rather than cut off by the next.
                waiting.polls += u32::from(!waiting.poll_is_owed);
                (waiting.poll_is_owed, waiting.next_poll_at) = (true, now + pause);
            }
            Stage::Submitted(_) => self.end(Stage::Unpaid("no_release".into()), step),
            _ => self.give_up("deadline_passed", request, step.env),
        }
    }

    fn end(&mut self, stage: Stage, step: &mut Step) {
        step.outbox.clear();
        self.stage = stage;
    }

    fn refuse_escrow(&mut self, fault: EscrowFault, request: &Signed<Request>, step: &mut Step) {
        self.refuse(RefusalCode::BadEscrow, fault.into(), request, step);
    }

    fn refuse(&mut self, code: RefusalCode, reason: &str, request: &Signed<Request>, Step { env, outbox }: &mut Step) {
        let refusal = Refusal::because(code, reason).sign(request, Some(&self.sealed), env);
        outbox.send(&refusal, &self.sealed.selection.relays(request), kept_until(request, env));
        self.give_up(reason, request, env);
    }

    fn give_up(&mut self, reason: &str, request: &Request, env: &Env) {
        self.stage = match self.escrow {
            Some(_) => Stage::Unpaid(reason.to_owned()),
            None => Stage::Unfunded { reason: reason.to_owned(), until: kept_until(request, env), is_over: false },
        };
    }

    fn is_under_way(&self) -> bool {
        self.stage == Stage::Preparing && self.escrow.is_some() && self.accepted
    }

    pub(super) fn task(&self) -> Option<Task> {
        match &self.stage {
            Stage::Preparing if self.escrow.is_none() => Some(Task::Inspect),
            Stage::Preparing if self.accepted && !self.is_by_hand => Some(Task::Prove),
            Stage::Submitted(waiting) if waiting.poll_is_owed => Some(Task::Poll(waiting.polls)),
            Stage::Released(_) => Some(Task::Redeem),
            _ => None,
        }
    }

    pub(super) fn wake_at(&self) -> Option<Timestamp> {
        match &self.stage {
            Stage::Preparing => Some(self.sealed.selection.deadline + 1),
            Stage::Submitted(waiting) => Some(waiting.next_poll_at),
            Stage::Unfunded { until, is_over: false, .. } => Some(*until),
            _ => None,
        }
    }

    pub(super) fn standing(&self) -> Standing {
        match self.stage {
            Stage::Unfunded { is_over: true, .. } => Standing::Forgotten,
            Stage::Paid(_) | Stage::Unpaid(_) => Standing::Done,
            _ if self.escrow.is_none() => Standing::Unfunded,
            _ => Standing::Funded,
        }
    }

    pub(super) fn status(&self) -> Status {
        match &self.stage {
            Stage::Preparing if self.is_under_way() && self.is_by_hand => {
                Status::Hired { deadline: self.sealed.selection.deadline }
            }
            Stage::Preparing if self.is_under_way() => Status::Working,
            Stage::Preparing => Status::Selected,
            Stage::Submitted(_) => Status::Submitted,
            Stage::Released(_) => Status::Released,
            Stage::Paid(amount) => Status::Paid { amount: *amount },
            Stage::Unpaid(reason) | Stage::Unfunded { reason, .. } => Status::Unpaid { reason: reason.clone() },
        }
    }
}

/// Past the request's expiry, so that it gets no second quote, and long enough for a refusal to leave.
fn kept_until(request: &Request, env: &Env) -> Timestamp {
    env.now.max(request.terms.expires_at) + env.timing.margin + 1
}
