//! A Worker's bounty from its selection to its pay.

mod events;
mod retention;
mod status;

use std::collections::{BTreeMap, BTreeSet};

use nostr::{Event, Keys, PublicKey, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Outcome, Task};
use crate::escrow::{EscrowFaultCode, MintReport, VerifiedEscrow};
use crate::message::{Refusal, RefusalCode, Request, Sealed, WorkResult};
use crate::releases::{Claimant, Releases, Unlock};
use crate::{Amount, Env, Ignored, RETAIN, Reason, Result, Signed, Step, Timing, retry_delay};

/// After the locktime the Requester has probably taken the escrow back, so asking often is not worth it.
const POLL_EVERY_AFTER_LOCKTIME: u64 = 60 * 60;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct HiredBounty {
    pub sealed: Sealed,
    escrow: Option<VerifiedEscrow>,
    /// The Oracles that the operator trusts. The others' releases are as good, but no work is done on their word.
    trusted: BTreeSet<PublicKey>,
    accepted: BTreeSet<PublicKey>,
    /// The Oracles that have refused or rejected, and why.
    against: BTreeMap<PublicKey, Reason>,
    /// One Oracle witnesses the page and opens no session until it has accepted, so the Worker need not wait to hear that.
    #[serde(default)]
    starts_early: bool,
    /// The releases are complete, but the sessions of further Oracles are left to end first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    early_unlock: Option<Unlock>,
    releases: Releases,
    /// A person brings the evidence, so no task does.
    is_by_hand: bool,
    /// What that person has handed in, so that they can see it again. Its blobs are kept with it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    sent: Option<WorkResult>,
    #[serde(rename = "stage")]
    phase: Phase,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Phase {
    /// Checking the escrow, waiting for acceptances, or proving.
    Preparing,
    /// The Worker has done its part, and polls the Oracles.
    Submitted(Box<Submission>),
    /// The Oracles have given all that it takes to spend the escrow.
    Released(Unlock),
    /// Our swap took the escrow, and netted this.
    Paid(Amount),
    /// Over after the escrow was verified. A late release is still taken.
    Unpaid(Reason),
    /// Over with no escrow ever verified. Anyone can cause this for free, so it is not kept for long.
    Unfunded { reason: Reason, until: Timestamp, is_over: bool },
}

/// Work that waits for its release.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Submission {
    /// `None` for a witnessed page, whose result each Oracle makes itself.
    result: Option<Event>,
    /// Why the Worker has given up. An Oracle may have seen the whole answer all the same, and then pays.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    gave_up: Option<Reason>,
    judged_by: BTreeSet<PublicKey>,
    polls: u32,
    poll_is_owed: bool,
    next_poll_at: Timestamp,
}

impl HiredBounty {
    pub(super) fn new(sealed: Sealed, trusted: &[PublicKey], request: &Signed<Request>, step: &mut Step) -> Self {
        let screened = sealed.expected_escrow(request).screen(step.env.now, step.env.timing);
        let selection = &sealed.selection;
        let is_method_offered = selection.quote.allows_method_of(selection.private_terms.as_ref());
        let mut hired = Self {
            starts_early: request.terms.uses_witness_notary() && selection.commitments.len() == 1,
            trusted: selection.oracles().filter(|oracle| trusted.contains(oracle)).collect(),
            sealed,
            escrow: None,
            accepted: BTreeSet::new(),
            against: BTreeMap::new(),
            early_unlock: None,
            releases: Releases::default(),
            is_by_hand: request.terms.tlsn_requirements.is_none(),
            sent: None,
            phase: Phase::Preparing,
        };
        if hired.trusted.len() < request.terms.quorum.min_approvals {
            hired.refuse(Refusal::because(RefusalCode::Declined, Reason::UntrustedOracle), request, step);
        } else if !is_method_offered {
            hired.refuse(Refusal::because(RefusalCode::Declined, Reason::PostNotAllowed), request, step);
        } else if let Err(fault) = screened {
            hired.refuse(Refusal::because(RefusalCode::BadEscrow, fault), request, step);
        }
        hired
    }

    /// A try of which only the selection is left. It does no work, and asks the Oracles for the release at once.
    pub(super) fn restored(sealed: Sealed, request: &Signed<Request>, mint: &MintReport, env: &Env) -> Result<Self> {
        // The rules on time protect work that is yet to be done, and the lost home's settings are not known.
        let lenient = Timing { margin: 0, ..env.timing };
        let mint = MintReport { clock_offset: None, ..mint.clone() };
        let escrow = sealed.expected_escrow(request).verify(&mint, sealed.event.created_at, lenient);
        let submission = Submission {
            result: None,
            gave_up: None,
            judged_by: BTreeSet::new(),
            polls: 0,
            poll_is_owed: false,
            next_poll_at: env.now,
        };
        Ok(Self {
            escrow: Some(escrow.map_err(|_| Ignored::Unwanted("its escrow is not good"))?),
            trusted: sealed.selection.oracles().filter(|oracle| sealed.selection.quote.trusts(*oracle)).collect(),
            sealed,
            accepted: BTreeSet::new(),
            against: BTreeMap::new(),
            starts_early: false,
            early_unlock: None,
            releases: Releases::default(),
            is_by_hand: request.terms.tlsn_requirements.is_none(),
            sent: None,
            phase: Phase::Submitted(submission.into()),
        })
    }

    pub fn has_acceptance_of(&self, oracle: PublicKey) -> bool {
        self.accepted.contains(&oracle)
    }

    pub fn has_release_from(&self, oracle: PublicKey) -> bool {
        self.releases.has_all_from(oracle)
    }

    pub fn trusted(&self) -> &BTreeSet<PublicKey> {
        &self.trusted
    }

    /// The Oracles from which something may still come.
    pub fn awaited(&self) -> Vec<PublicKey> {
        let is_awaited = |oracle: &_| !self.against.contains_key(oracle) && !self.releases.has_all_from(*oracle);
        self.sealed.selection.oracles().filter(is_awaited).collect()
    }

    pub(super) fn sent(&self) -> Option<&WorkResult> {
        self.sent.as_ref()
    }

    pub(super) fn released(&self) -> Option<(&VerifiedEscrow, &Unlock)> {
        if let Phase::Released(unlock) = &self.phase { Some((self.escrow.as_ref()?, unlock)) } else { None }
    }

    /// Goes on to redeeming once the releases are complete.
    pub(super) fn advance(&mut self, request: &Request, step: &mut Step) {
        let has_spare_oracles = self.sealed.selection.spare_oracles(request) > 0;
        let carries_further_sessions = has_spare_oracles && self.task(request) == Some(Task::Prove);
        if !carries_further_sessions && let Some(unlock) = self.early_unlock.take() {
            self.end(Phase::Released(unlock), step);
        }
    }

    pub(super) fn on_outcome(&mut self, outcome: Outcome, request: &Signed<Request>, step: &mut Step) -> Result<()> {
        let Env { now, timing, .. } = *step.env;
        let is_inspecting = self.task(request) == Some(Task::Inspect);
        let may_work = self.may_work(request);
        let is_under_way = self.is_under_way(request);
        match (outcome, &mut self.phase) {
            (Outcome::Inspected(mint), _) if is_inspecting => {
                match self.sealed.expected_escrow(request).verify(&mint, now, timing) {
                    Ok(escrow) => self.escrow = Some(escrow),
                    Err(fault) => self.refuse(Refusal::because(RefusalCode::BadEscrow, fault), request, step),
                }
            }
            (Outcome::Proved(result), _) if is_under_way => {
                let event = result.seal(request, &self.sealed, step.env)?;
                step.outbox.send(&event, &self.sealed.selection.relays(request), self.sealed.selection.locktime);
                self.sent = self.is_by_hand.then_some(result);
                self.await_release(Some(event), None, step.env);
            }
            (Outcome::SessionOpened(oracle), _) if may_work => _ = self.accepted.insert(oracle),
            (Outcome::TooEarly, _) if may_work => self.starts_early = false,
            (Outcome::Witnessed, _) if may_work => self.await_release(None, None, step.env),
            (Outcome::CannotProve(cause), _) if may_work => {
                self.refuse(Refusal::caused_by(RefusalCode::Declined, cause), request, step)
            }
            (Outcome::GiveUp, Phase::Preparing) => {
                self.refuse(Refusal::because(RefusalCode::Declined, Reason::GaveUp), request, step)
            }
            (Outcome::Polled, Phase::Submitted(submission)) => submission.poll_is_owed = false,
            (Outcome::NoRelease(oracle), Phase::Submitted(_)) => {
                self.count_against(oracle, Reason::NoRelease, request, step)
            }
            (Outcome::Redeemed(amount), Phase::Released(_)) => self.end(Phase::Paid(amount), step),
            (Outcome::EscrowGone, Phase::Submitted(_) | Phase::Released(_)) => {
                self.end(Phase::Unpaid(Reason::EscrowRefunded), step);
                self.compact();
            }
            (Outcome::PastLocktime, Phase::Released(_)) => {
                self.end(Phase::Unpaid(Reason::PastLocktime), step);
                self.compact();
            }
            _ => return Err(Ignored::Untimely),
        }
        Ok(())
    }

    /// Polls for the release, or gives up. Called once [`Self::wake_at`] has come.
    pub(super) fn on_due(&mut self, request: &Signed<Request>, step: &mut Step) {
        let selection = &self.sealed.selection;
        let now = step.env.now;
        let awaited = self.awaited();
        match &mut self.phase {
            Phase::Unfunded { is_over, .. } => *is_over = true,
            Phase::Submitted(submission) if now < selection.locktime + RETAIN => {
                self.releases.poll(&awaited, claimant(step.env.identity, request, &self.sealed), step);
                if let Some(result) = &submission.result
                    && now < selection.locktime
                {
                    for oracle in awaited.iter().filter(|oracle| !submission.judged_by.contains(oracle)) {
                        step.outbox.resend(result, selection.route_to(*oracle, request));
                    }
                }
                let pause = if now < selection.locktime {
                    retry_delay(submission.polls).as_secs()
                } else {
                    POLL_EVERY_AFTER_LOCKTIME
                };
                // A slow poll is left to finish rather than cut off by the next.
                if !submission.poll_is_owed {
                    submission.polls += 1;
                }
                submission.poll_is_owed = true;
                submission.next_poll_at = now + pause;
            }
            Phase::Submitted(_) => self.end(Phase::Unpaid(Reason::NoRelease), step),
            _ => self.give_up(Reason::Escrow(EscrowFaultCode::DeadlinePassed), request, step.env),
        }
    }

    fn end(&mut self, phase: Phase, step: &mut Step) {
        step.outbox.clear();
        self.phase = phase;
    }

    fn refuse(&mut self, refusal: Refusal, request: &Signed<Request>, step: &mut Step) {
        let event = refusal.sign(request, Some(&self.sealed), step.env);
        step.outbox.send(&event, self.sealed.selection.route_to_all(request), kept_until(request, step.env));
        self.give_up(refusal.cause(), request, step.env);
    }

    fn await_release(&mut self, result: Option<Event>, gave_up: Option<Reason>, env: &Env) {
        let next_poll_at = env.now + env.timing.release_wait;
        let judged_by = BTreeSet::new();
        let submission = Submission { result, gave_up, judged_by, polls: 0, poll_is_owed: false, next_poll_at };
        self.phase = Phase::Submitted(submission.into());
    }

    fn give_up(&mut self, reason: Reason, request: &Request, env: &Env) {
        let is_undecided = self.against.len() <= self.sealed.selection.spare_oracles(request);
        if request.terms.uses_witness_notary() && self.is_under_way(request) && is_undecided {
            return self.await_release(None, Some(reason), env);
        }
        self.phase = match self.escrow {
            Some(_) => Phase::Unpaid(reason),
            None => Phase::Unfunded { reason, until: kept_until(request, env), is_over: false },
        };
    }

    /// Whether the escrow is good, and a quorum of trusted Oracles has accepted it.
    fn is_under_way(&self, request: &Request) -> bool {
        let has_quorum = self.accepted.intersection(&self.trusted).count() >= request.terms.quorum.min_approvals;
        self.phase == Phase::Preparing && self.escrow.is_some() && has_quorum
    }

    fn may_work(&self, request: &Request) -> bool {
        self.is_under_way(request) || (self.phase == Phase::Preparing && self.escrow.is_some() && self.starts_early)
    }
}

fn claimant<'a>(keys: &'a Keys, request: &'a Signed<Request>, sealed: &'a Sealed) -> Claimant<'a> {
    Claimant { keys, request, sealed, needed: request.terms.quorum.min_approvals }
}

/// How long an unfunded bounty is kept: past the request's expiry, so that it gets no second quote, and long enough
/// for a refusal to leave.
fn kept_until(request: &Request, env: &Env) -> Timestamp {
    env.now.max(request.terms.expires_at) + env.timing.margin + 1
}
