//! A query whose money is locked.

use nostr::{Keys, Timestamp};
use serde::{Deserialize, Serialize};
use url::Url;

use super::{Ending, Outcome, Status, Task};
use crate::message::{
    Acceptance, Direct, MessageType, Refusal, RefusalCode, Request, Sealed, Selection, Verdict, WorkResult,
};
use crate::{Amount, Ignored, Inbound, RETAIN, Signed, Step, Timing, TokenText};

/// How long an approval waits for its evidence before it is reported without. Fetching goes on.
const PATIENCE_FOR_EVIDENCE: u64 = 120;
/// An honest Worker makes one result. Another could make several, of which the Oracle judges the first that it sees.
const MAX_RESULTS: usize = 4;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bounty {
    selection: Selection,
    tokens: (TokenText, Option<TokenText>),
    /// `None` if the money was locked too late for the selection to be sent.
    sealed: Option<Sealed>,
    accepted: bool,
    results: Vec<Signed<WorkResult>>,
    verdict: Option<Verdict>,
    /// Why no verdict is expected. One that comes all the same overrides this.
    given_up: Option<Ending>,
    /// What the Worker has said. Only the Oracle's word makes it final: the Worker could still submit.
    workers_refusal: Option<Refusal>,
    /// The mint shows that the Worker took the escrow, which takes an approval whether or not we have seen one.
    was_collected: bool,
    /// Until the evidence is saved, there is known to be none, or the Oracle no longer keeps it.
    seeks_answer: bool,
    awaits_evidence_until: Option<Timestamp>,
    has_evidence: bool,
    funds: Funds,
    /// The skew when the money was locked. The time of refund that was promised then holds under later settings.
    skew: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Funds {
    Locked,
    RefundDue,
    Refunded(Amount),
}

impl Bounty {
    pub(super) fn new(selection: Selection, tokens: (TokenText, Option<TokenText>), skew: u64) -> Self {
        Self {
            selection,
            tokens,
            sealed: None,
            accepted: false,
            results: Vec::new(),
            verdict: None,
            given_up: None,
            workers_refusal: None,
            was_collected: false,
            seeks_answer: false,
            awaits_evidence_until: None,
            has_evidence: false,
            funds: Funds::Locked,
            skew,
        }
    }

    pub fn selection(&self) -> &Selection {
        &self.selection
    }

    pub fn sealed(&self) -> Option<&Sealed> {
        self.sealed.as_ref()
    }

    /// The escrow and, if there is one, the Oracle's fee.
    pub fn tokens(&self) -> impl Iterator<Item = &TokenText> {
        [&self.tokens.0].into_iter().chain(&self.tokens.1)
    }

    pub fn approved_result(&self) -> Option<&WorkResult> {
        let verdict = self.verdict.as_ref().filter(|verdict| verdict.approves())?;
        self.results.iter().find(|result| result.event.id == verdict.result).map(|result| &result.body)
    }

    /// The approved result, once its blobs are stored.
    pub fn saved_result(&self) -> Option<&WorkResult> {
        self.approved_result().filter(|_| self.has_evidence)
    }

    pub fn warnings(&self) -> &[String] {
        self.verdict.as_ref().map_or(&[], |verdict| &verdict.warnings)
    }

    pub fn is_approved(&self) -> bool {
        self.was_collected || self.verdict.as_ref().is_some_and(Verdict::approves)
    }

    /// When whatever is unspent is taken back. After an approval the Worker is given long to collect.
    pub fn refund_at(&self, timing: Timing) -> Timestamp {
        // A mint opens the refund path only once its clock is strictly past the locktime.
        self.selection.locktime + if self.is_approved() { RETAIN } else { timing.skew.min(self.skew).max(1) }
    }

    /// [`Self::refund_at`], for as long as money is expected to come back.
    pub fn expected_refund_at(&self, timing: Timing) -> Option<Timestamp> {
        (!self.is_approved() && self.refunded().is_none()).then(|| self.refund_at(timing))
    }

    pub fn refunded(&self) -> Option<Amount> {
        if let Funds::Refunded(amount) = self.funds { Some(amount) } else { None }
    }

    pub(super) fn relays(&self, request: &Request) -> Vec<Url> {
        self.selection.relays(request)
    }

    pub(super) fn send_selection(&mut self, request: &Signed<Request>, keys: &Keys, Step { env, outbox }: &mut Step) {
        match self.selection.clone().seal(request, self.tokens.clone(), keys, env) {
            Ok(sealed) => {
                outbox.send(&sealed.event, &self.relays(request), request.terms.expires_at + 1);
                (self.sealed, self.seeks_answer) = (Some(sealed), true);
            }
            Err(_) => self.give_up(Ending::TooLarge),
        }
    }

    pub(super) fn ask_for_result(
        &self,
        request: &Signed<Request>,
        keys: &Keys,
        Step { env, outbox }: &mut Step,
    ) -> Result<(), Ignored> {
        Ignored::Untimely.unless(self.seeks_answer && self.is_approved())?;
        outbox.resend(
            &Direct::ResultRequest.sign_as(keys, request.id(), self.selection.oracle(), env)?,
            &self.relays(request),
        );
        Ok(())
    }

    pub(super) fn give_up(&mut self, why: Ending) {
        self.given_up.get_or_insert(why);
    }

    pub(super) fn check_cancellable(&self) -> Result<(), Ignored> {
        Ignored::Unwanted("it is already over").unless(self.ending().is_none())?;
        Ignored::Unwanted("the Oracle has accepted it, so the Worker can no longer be turned away")
            .unless(!self.accepted)
    }

    pub(super) fn on_event(
        &mut self,
        inbound: &Inbound,
        request: &Signed<Request>,
        step: &mut Step,
    ) -> Result<(), Ignored> {
        let job = self.sealed.as_ref().ok_or(Ignored::Untimely)?;
        match inbound.message_type() {
            MessageType::Acceptance => {
                Acceptance::read(inbound, request, job)?;
                self.accepted = true;
                step.outbox.remove(job.event.id);
            }
            MessageType::Refusal => match Refusal::read(inbound, request, Some(job))? {
                refusal if inbound.author() == self.selection.worker() => self.workers_refusal = Some(refusal),
                refusal if refusal.code == RefusalCode::Withdrawn => self.give_up(Ending::WorkerRefused { refusal }),
                refusal if refusal.code == RefusalCode::Cancelled => self.give_up(Ending::Cancelled),
                refusal => self.give_up(Ending::OracleRefused { refusal }),
            },
            MessageType::Result => {
                let result = WorkResult::read(inbound, request, job)?;
                let is_the_judged_one = self.verdict.as_ref().is_some_and(|verdict| verdict.result == result.event.id);
                Ignored::Untimely.unless(
                    !self.results.contains(&result) && (is_the_judged_one || self.results.len() < MAX_RESULTS),
                )?;
                self.results.push(result);
            }
            MessageType::Verdict if self.verdict.is_none() => {
                self.verdict = Some(Verdict::read(inbound, request, job)?.body);
                self.accepted = true;
                self.seeks_answer &= self.is_approved();
                if self.seeks_answer {
                    self.awaits_evidence_until = Some(step.env.now + PATIENCE_FOR_EVIDENCE);
                    self.funds = if self.funds == Funds::RefundDue { Funds::Locked } else { self.funds };
                }
            }
            _ => return Err(Ignored::Untimely),
        }
        Ok(())
    }

    pub(super) fn on_outcome(&mut self, outcome: Outcome) -> Result<(), Ignored> {
        match outcome {
            Outcome::EvidenceSaved => (self.has_evidence, self.seeks_answer) = (true, false),
            Outcome::Refunded(amount) if self.refunded().is_none() => {
                self.was_collected = self.sealed.is_some() && amount < self.selection.quote.amount;
                self.seeks_answer &= self.was_collected;
                self.funds = Funds::Refunded(amount);
            }
            _ => return Err(Ignored::Untimely),
        }
        Ok(())
    }

    pub(super) fn on_time(&mut self, now: Timestamp, timing: Timing) {
        self.seeks_answer &= now < self.selection.locktime + RETAIN;
        self.awaits_evidence_until.take_if(|until| *until <= now || !self.seeks_answer);
        if let Some((_, why)) = self.next_giving_up(timing).filter(|(at, _)| *at <= now) {
            self.give_up(why);
        }
        if self.funds == Funds::Locked && self.refund_at(timing) <= now {
            self.funds = Funds::RefundDue;
        }
    }

    fn next_giving_up(&self, timing: Timing) -> Option<(Timestamp, Ending)> {
        let after_deadline = self.selection.locktime.min(self.selection.deadline + timing.skew + 1);
        match self.workers_refusal.clone() {
            _ if self.verdict.is_some() || self.given_up.is_some() => None,
            _ if !self.results.is_empty() => Some((self.selection.locktime, Ending::NoVerdict)),
            Some(refusal) => Some((after_deadline, Ending::WorkerRefused { refusal })),
            None => Some((after_deadline, if self.accepted { Ending::NoResult } else { Ending::NoAcceptance })),
        }
    }

    pub(super) fn wake_at(&self, timing: Timing) -> Option<Timestamp> {
        let refund_at = (self.funds == Funds::Locked).then(|| self.refund_at(timing));
        let end_of_search = self.seeks_answer.then(|| self.selection.locktime + RETAIN);
        [self.awaits_evidence_until, self.next_giving_up(timing).map(|(at, _)| at), refund_at, end_of_search]
            .into_iter()
            .flatten()
            .min()
    }

    pub(super) fn tasks(&self) -> impl Iterator<Item = Task> {
        let for_the_answer = if self.approved_result().is_some() { Task::SaveEvidence } else { Task::AskOracle };
        let for_the_answer = (self.seeks_answer && self.is_approved()).then_some(for_the_answer);
        for_the_answer.into_iter().chain((self.funds == Funds::RefundDue).then_some(Task::Refund))
    }

    pub(super) fn awaits_events(&self) -> bool {
        self.seeks_answer && self.approved_result().is_none()
    }

    pub(super) fn is_over(&self) -> bool {
        self.refunded().is_some() && !self.seeks_answer
    }

    fn ending(&self) -> Option<Ending> {
        match &self.verdict {
            _ if self.is_approved() => Some(Ending::Approved { paid: self.selection.quote.amount }),
            Some(verdict) => Some(Ending::Rejected { failures: verdict.failures.clone() }),
            None => self.given_up.clone(),
        }
    }

    pub(super) fn status(&self) -> Status {
        match self.ending() {
            Some(_) if self.awaits_evidence_until.is_some() => Status::FetchingEvidence,
            Some(ending) => Status::Ended { ending, refunded: self.refunded() },
            None if !self.results.is_empty() => Status::Delivered,
            None if self.accepted => Status::Accepted,
            None => Status::Selected { price: self.selection.quote.amount, locktime: self.selection.locktime },
        }
    }
}
