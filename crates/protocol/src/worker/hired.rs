//! A Worker's bounty from its selection to its pay.

use std::collections::{BTreeMap, BTreeSet};

use nostr::{Event, Keys, PublicKey, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Outcome, Task, WorkerStatus};
use crate::escrow::{EscrowFaultCode, MintReport, VerifiedEscrow};
use crate::message::{Acceptance, Direct, MessageType, Refusal, RefusalCode, Request, Sealed, Verdict, WorkResult};
use crate::releases::{Claimant, Releases, Unlock};
use crate::{Amount, Env, Ignored, Inbound, RETAIN, Reason, Result, Signed, Standing, Step, Timing, retry_delay};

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

    /// The blobs are stored before the result that names them.
    pub(super) fn keeps_blobs(&self) -> bool {
        self.phase == Phase::Preparing || self.sent.is_some()
    }

    pub(super) fn released(&self) -> Option<(&VerifiedEscrow, &Unlock)> {
        if let Phase::Released(unlock) = &self.phase { Some((self.escrow.as_ref()?, unlock)) } else { None }
    }

    pub(super) fn on_event(&mut self, inbound: &Inbound, request: &Signed<Request>, step: &mut Step) -> Result<()> {
        let oracle = inbound.author();
        ensure!(self.sealed.selection.commitment(oracle).is_some(), Ignored::WrongAuthor);
        match (inbound.message_type(), &mut self.phase) {
            (MessageType::Acceptance, Phase::Preparing) => {
                Acceptance::read(inbound, request, &self.sealed)?;
                ensure!(self.accepted.insert(oracle), Ignored::Untimely);
            }
            (MessageType::Refusal, Phase::Preparing | Phase::Submitted(_)) => {
                let refusal = Refusal::read(inbound, request, Some(&self.sealed), step.env.identity)?;
                let reason = if refusal.code.follows_acceptance() { refusal.cause() } else { refusal.code.into() };
                self.count_against(oracle, reason, request, step);
            }
            (MessageType::Verdict, Phase::Submitted(submission)) => {
                let verdict = Verdict::read(inbound, request, &self.sealed)?;
                let is_of_our_result = submission.result.as_ref().is_none_or(|result| result.id == verdict.result);
                ensure!(is_of_our_result, Ignored::OtherBounty);
                submission.judged_by.insert(oracle);
                if let Some(failure) = verdict.failures.first() {
                    self.count_against(oracle, failure.clone(), request, step);
                }
            }
            // A release is money, so it is taken even after the bounty was given up.
            (MessageType::Direct, Phase::Preparing | Phase::Submitted(_) | Phase::Unpaid(_))
                if self.escrow.is_some() =>
            {
                match Direct::read(inbound, request.id(), oracle, step.env)? {
                    Direct::Rejection { .. } if matches!(self.phase, Phase::Unpaid(_)) => {
                        return Err(Ignored::Untimely);
                    }
                    Direct::Rejection { reason } => self.count_against(oracle, reason, request, step),
                    release => self.take_release(oracle, release, request, step)?,
                }
            }
            _ => return Err(Ignored::Untimely),
        }
        Ok(())
    }

    fn take_release(
        &mut self,
        oracle: PublicKey,
        release: Direct,
        request: &Signed<Request>,
        step: &mut Step,
    ) -> Result<()> {
        let claimant = claimant(step.env.identity, request, &self.sealed);
        if let Some(unlock) = self.releases.take(oracle, release, claimant, step)? {
            self.early_unlock = Some(unlock);
        }
        Ok(())
    }

    /// Goes on to redeeming once the releases are complete.
    pub(super) fn advance(&mut self, request: &Request, step: &mut Step) {
        let has_spare_oracles = self.sealed.selection.spare_oracles(request) > 0;
        let carries_further_sessions = has_spare_oracles && self.task(request) == Some(Task::Prove);
        if !carries_further_sessions && let Some(unlock) = self.early_unlock.take() {
            self.end(Phase::Released(unlock), step);
        }
    }

    fn count_against(&mut self, oracle: PublicKey, reason: Reason, request: &Signed<Request>, step: &mut Step) {
        let reason = self.against.entry(oracle).or_insert(reason).clone();
        let lost = self.against.keys().filter(|oracle| !self.releases.has_all_from(**oracle));
        let is_lost = lost.count() > self.sealed.selection.spare_oracles(request);
        let trusted_left = self.trusted.iter().filter(|oracle| !self.against.contains_key(oracle)).count();
        match &self.phase {
            // Its refusal stays in the outbox, for the Oracles that have yet to hear it.
            Phase::Submitted(submission) if is_lost && let Some(why) = &submission.gave_up => {
                self.phase = Phase::Unpaid(why.clone())
            }
            Phase::Submitted(_) if is_lost => self.end(Phase::Unpaid(reason), step),
            Phase::Preparing if self.awaited().is_empty() && is_lost => self.give_up(reason, request, step.env),
            // The other Oracles are told, so that they can return the escrow.
            Phase::Preparing if trusted_left < request.terms.quorum.min_approvals => {
                self.refuse(Refusal::because(RefusalCode::Declined, reason), request, step)
            }
            _ => {}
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

    pub(super) fn compact_if_over(&mut self, now: Timestamp) {
        if matches!(self.phase, Phase::Paid(_)) || self.gives_up_escrow_at().is_some_and(|time| time <= now) {
            self.compact();
        }
        if self.drops_sent_at().is_some_and(|time| time <= now) {
            self.sent = None;
        }
    }

    /// Files take up to 64 MiB for each job, so they go once no verdict on them is awaited any more.
    fn drops_sent_at(&self) -> Option<Timestamp> {
        self.sent.is_some().then(|| self.sealed.selection.locktime + RETAIN)
    }

    /// An unpaid bounty keeps its escrow for a week after the locktime, in case a release still comes. One whose result
    /// got no verdict keeps it for good.
    fn gives_up_escrow_at(&self) -> Option<Timestamp> {
        let is_given_up = matches!(&self.phase, Phase::Unpaid(why) if *why != Reason::NoRelease);
        (is_given_up && self.escrow.is_some()).then(|| self.sealed.selection.locktime + RETAIN)
    }

    /// Drops the tokens, the releases and the ciphertexts. What is left is history.
    fn compact(&mut self) {
        self.sealed.compact();
        self.escrow = None;
        self.releases = Releases::default();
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

    pub(super) fn task(&self, request: &Request) -> Option<Task> {
        match &self.phase {
            Phase::Preparing if self.escrow.is_none() => Some(Task::Inspect),
            Phase::Preparing if self.may_work(request) && !self.is_by_hand => Some(Task::Prove),
            Phase::Submitted(submission) if submission.poll_is_owed => Some(Task::Poll(submission.polls)),
            Phase::Released(_) => Some(Task::Redeem),
            _ => None,
        }
    }

    pub(super) fn wake_at(&self) -> Option<Timestamp> {
        match &self.phase {
            Phase::Preparing => Some(self.sealed.selection.deadline + 1),
            Phase::Submitted(submission) => Some(submission.next_poll_at),
            Phase::Paid(_) | Phase::Unpaid(_) => self.gives_up_escrow_at().or(self.drops_sent_at()),
            Phase::Unfunded { until, is_over: false, .. } => Some(*until),
            _ => None,
        }
    }

    pub(super) fn awaits_events(&self) -> bool {
        matches!(self.phase, Phase::Preparing | Phase::Submitted(_))
    }

    pub(super) fn standing(&self) -> Standing {
        match self.phase {
            Phase::Unfunded { is_over: true, .. } => Standing::Forgotten,
            Phase::Paid(_) | Phase::Unpaid(_) => Standing::Done,
            _ if self.escrow.is_none() => Standing::Unfunded,
            _ => Standing::Funded,
        }
    }

    pub(super) fn status(&self, request: &Request) -> WorkerStatus {
        match &self.phase {
            Phase::Preparing if self.is_under_way(request) && self.is_by_hand => {
                WorkerStatus::Hired { deadline: self.sealed.selection.deadline }
            }
            Phase::Preparing if self.is_under_way(request) => WorkerStatus::Working,
            Phase::Preparing => WorkerStatus::Selected,
            Phase::Submitted(submission) => match &submission.gave_up {
                Some(reason) => WorkerStatus::Unpaid { reason: reason.clone() },
                None => WorkerStatus::Submitted,
            },
            Phase::Released(_) => WorkerStatus::Released,
            Phase::Paid(amount) => WorkerStatus::Paid { amount: *amount },
            Phase::Unpaid(reason) | Phase::Unfunded { reason, .. } => WorkerStatus::Unpaid { reason: reason.clone() },
        }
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
