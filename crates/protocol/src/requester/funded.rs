//! A bounty whose money is locked.

use nostr::{Keys, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Ending, Outcome, Panel, RequesterStatus, Task, Vote};
use crate::message::{Acceptance, Direct, MessageType, Refusal, RefusalCode, Request, Sealed, Selection, Terms};
use crate::message::{Tokens, Verdict, WorkResult, keep_only_the_head};
use crate::timing::Grace;
use crate::{Amount, Approval, Env, Ignored, Inbound, RETAIN, Result, Signed, Standing, Step, Timing};

/// How long an approval waits for its evidence before it is reported without. Fetching goes on.
const PATIENCE_FOR_EVIDENCE: u64 = 120;
/// An honest Worker makes one result. Another could make several, of which each Oracle judges the first that it sees.
const MAX_RESULTS: usize = 4;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FundedBounty {
    selection: Selection,
    tokens: Tokens,
    /// The selection as it was sent, or `None` if the money was locked too late for that.
    sealed: Option<Sealed>,
    panel: Panel,
    results: Vec<Signed<WorkResult>>,
    /// The wait for verdicts beyond the quorum, on presentations that could show the others to differ.
    for_the_rest: Grace,
    /// Why no verdict is expected. One that comes all the same overrides this.
    given_up: Option<Ending>,
    /// What the Worker has said. Only the Oracles' word makes it final: the Worker could still submit.
    workers_refusal: Option<Refusal>,
    /// The mint shows that the Worker took the escrow, which takes an approval whether or not we have seen one.
    was_collected: bool,
    /// Set until the evidence is saved, there is known to be none, or the Oracles no longer keep it.
    seeks_answer: bool,
    awaits_evidence_until: Option<Timestamp>,
    has_evidence: bool,
    /// How many Oracles' evidence is saved whole.
    saved_approvals: usize,
    #[serde(rename = "funds")]
    lock_state: LockState,
    /// The skew when the money was locked. The time of refund that was promised then holds under later settings.
    skew: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum LockState {
    Locked,
    RefundDue,
    Refunded(Amount),
}

impl FundedBounty {
    pub(super) fn new(selection: Selection, tokens: Tokens, request: &Request, skew: u64) -> Self {
        Self {
            panel: Panel::new(selection.oracles(), request.terms.quorum.min_approvals),
            selection,
            tokens,
            sealed: None,
            results: Vec::new(),
            for_the_rest: Grace::default(),
            given_up: None,
            workers_refusal: None,
            was_collected: false,
            seeks_answer: false,
            awaits_evidence_until: None,
            has_evidence: false,
            saved_approvals: 0,
            lock_state: LockState::Locked,
            skew,
        }
    }

    pub fn selection(&self) -> &Selection {
        &self.selection
    }

    pub fn sealed(&self) -> Option<&Sealed> {
        self.sealed.as_ref()
    }

    pub fn tokens(&self) -> &Tokens {
        &self.tokens
    }

    pub fn panel(&self) -> &Panel {
        &self.panel
    }

    /// The approved evidence, by who approved it. Empty unless the bounty is approved.
    pub fn approvals(&self, terms: &Terms) -> Vec<Approval> {
        if self.is_approved() { Approval::gather(terms, self.panel.approvals(), &self.results) } else { Vec::new() }
    }

    /// Whether the blobs of the approvals are stored, as far as they could be had.
    pub fn has_evidence(&self) -> bool {
        self.has_evidence
    }

    pub fn is_approved(&self) -> bool {
        self.was_collected || self.panel.approves()
    }

    /// How many approvals have come together with their result.
    fn approvals_with_results(&self) -> usize {
        self.panel.approvals().filter(|(_, judged)| self.results.iter().any(|one| one.event.id == *judged)).count()
    }

    fn knows_what_was_approved(&self) -> bool {
        self.panel.approves() && self.approvals_with_results() == self.panel.approvals().count()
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

    /// The fees of the Oracles that have accepted. Each takes its own then, whatever comes of the bounty.
    pub fn fees_taken(&self) -> Amount {
        let mut commitments = self.selection.commitments.clone();
        commitments.retain(|commitment| self.panel.has_acceptance_of(commitment.author()));
        super::open::fees(&commitments)
    }

    /// The fees of all hired Oracles.
    pub fn fees_locked(&self) -> Amount {
        super::open::fees(&self.selection.commitments)
    }

    pub fn refunded(&self) -> Option<Amount> {
        if let LockState::Refunded(amount) = self.lock_state { Some(amount) } else { None }
    }

    pub(super) fn send_selection(&mut self, request: &Signed<Request>, keys: &Keys, Step { env, outbox }: &mut Step) {
        match self.selection.clone().seal(request, self.tokens.clone(), keys, env) {
            Ok(sealed) => {
                outbox.send(&sealed.event, &self.selection.relays(request), request.terms.expires_at + 1);
                self.sealed = Some(sealed);
                self.seeks_answer = true;
            }
            Err(_) => self.give_up(Ending::TooLarge),
        }
    }

    pub(super) fn ask_for_result(&self, request: &Signed<Request>, keys: &Keys, step: &mut Step) -> Result<()> {
        ensure!(self.seeks_answer && self.is_approved(), Ignored::Untimely);
        for oracle in self.selection.oracles() {
            let message = Direct::ResultRequest.sign_as(keys, request.id(), oracle, step.env)?;
            step.outbox.resend(&message, &self.selection.relays(request));
        }
        Ok(())
    }

    pub(super) fn give_up(&mut self, why: Ending) {
        self.given_up.get_or_insert(why);
    }

    pub(super) fn check_cancellable(&self) -> Result<()> {
        ensure!(self.ending().is_none(), Ignored::Unwanted("it is already over"));
        if self.panel.has_accepted() {
            return Err(Ignored::Unwanted("it has been accepted, so the Worker can no longer be turned away"));
        }
        Ok(())
    }

    pub(super) fn on_event(
        &mut self,
        inbound: &Inbound,
        request: &Signed<Request>,
        keys: &Keys,
        step: &mut Step,
    ) -> Result<()> {
        let sealed = self.sealed.as_ref().ok_or(Ignored::Untimely)?;
        let vote = match inbound.message_type() {
            MessageType::Acceptance => Acceptance::read(inbound, request, sealed).map(|()| Vote::Accepted)?,
            MessageType::Refusal if inbound.author() == self.selection.worker() => {
                self.workers_refusal = Some(Refusal::read(inbound, request, Some(sealed), keys)?);
                return Ok(());
            }
            MessageType::Refusal => Vote::Refused(Refusal::read(inbound, request, Some(sealed), keys)?),
            MessageType::Result => return self.on_result(WorkResult::read(inbound, request, sealed)?),
            MessageType::Verdict => match Verdict::read(inbound, request, sealed)?.body {
                verdict if verdict.approves() => Vote::Approved(verdict),
                verdict => Vote::Rejected(verdict),
            },
            _ => return Err(Ignored::Untimely),
        };
        let had_approved = self.panel.approves();
        self.panel.record(inbound.author(), vote.clone())?;
        if let Vote::Refused(refusal) = vote
            && self.panel.is_against()
        {
            self.give_up(match refusal.code {
                RefusalCode::Withdrawn => Ending::WorkerRefused { refusal: self.panel.with_detail(refusal) },
                RefusalCode::Cancelled => Ending::Cancelled,
                _ => Ending::OracleRefused { refusal },
            });
        }
        self.seeks_answer &= self.was_collected || !self.panel.rejects();
        if self.seeks_answer && self.panel.approves() && !had_approved {
            self.awaits_evidence_until = Some(step.env.now + PATIENCE_FOR_EVIDENCE);
            if self.lock_state == LockState::RefundDue {
                self.lock_state = LockState::Locked;
            }
        }
        Ok(())
    }

    fn on_result(&mut self, result: Signed<WorkResult>) -> Result<()> {
        let is_approved = self.panel.approvals().any(|(_, judged)| judged == result.event.id);
        let is_new = self.results.iter().all(|known| known.event.id != result.event.id);
        ensure!(is_new && (is_approved || self.results.len() < MAX_RESULTS), Ignored::Untimely);
        self.results.push(result);
        Ok(())
    }

    pub(super) fn on_outcome(&mut self, outcome: Outcome) -> Result<()> {
        match outcome {
            Outcome::EvidenceSaved(oracles) if oracles == self.approvals_with_results() => {
                self.saved_approvals = oracles;
                self.show_evidence();
            }
            Outcome::EvidencePartlySaved => self.show_evidence(),
            Outcome::Refunded { escrow, fees } if self.refunded().is_none() => {
                self.was_collected = self.sealed.is_some() && escrow < self.selection.quote.amount;
                self.seeks_answer &= self.was_collected;
                self.lock_state = LockState::Refunded(escrow.to_u64().saturating_add(fees.to_u64()).into());
            }
            _ => return Err(Ignored::Untimely),
        }
        Ok(())
    }

    fn show_evidence(&mut self) {
        self.has_evidence = true;
        self.awaits_evidence_until = None;
    }

    /// Begins the wait for missing evidence anew, for someone who comes back for it.
    pub(super) fn await_evidence(&mut self, now: Timestamp) {
        if self.seeks_answer && self.panel.approves() && !self.has_evidence {
            self.awaits_evidence_until = Some(now + PATIENCE_FOR_EVIDENCE);
        }
    }

    /// Whether an Oracle that has a presentation of its own is yet to judge it. Its verdict may settle a difference.
    fn is_a_version_undecided(&self) -> bool {
        self.panel.undecided().any(|oracle| self.results.iter().any(|result| result.has_presentation_for(oracle)))
    }

    fn has_saved_all(&self) -> bool {
        self.knows_what_was_approved() && self.saved_approvals == self.approvals_with_results()
    }

    fn end_of_search(&self) -> Timestamp {
        self.selection.locktime + if self.has_saved_all() { 0 } else { RETAIN }
    }

    /// An Oracle's acceptance does not show that the Worker has the selection, as they may read different relays.
    fn is_selection_known_to_all(&self) -> bool {
        let worker_has_acted = !self.results.is_empty() || self.workers_refusal.is_some() || self.is_approved();
        self.panel.have_all_answered() && (worker_has_acted || self.panel.is_against())
    }

    pub(super) fn on_time(&mut self, Step { env, outbox }: &mut Step) {
        let Env { now, timing, .. } = **env;
        if let Some(sealed) = &self.sealed
            && self.is_selection_known_to_all()
        {
            outbox.remove(sealed.event.id);
        }
        self.seeks_answer &= now < self.end_of_search() && (!self.has_saved_all() || self.is_a_version_undecided());
        if self.seeks_answer && self.is_approved() && self.approvals_with_results() > 0 {
            let is_any_awaited = self.is_a_version_undecided() || !self.knows_what_was_approved();
            self.for_the_rest.advance(now, Timestamp::max(), is_any_awaited);
        }
        self.awaits_evidence_until.take_if(|until| *until <= now || !self.seeks_answer);
        if let Some((_, why)) = self.next_giving_up(timing).filter(|(at, _)| *at <= now) {
            self.give_up(why);
        }
        if self.lock_state == LockState::Locked && self.refund_at(timing) <= now {
            self.lock_state = LockState::RefundDue;
        }
        if self.ending().is_some() {
            self.erase_login();
        }
        if self.standing() != Standing::Funded {
            self.compact();
        }
    }

    fn erase_login(&mut self) {
        self.selection.encrypted_login = None;
        if let Some(sealed) = &mut self.sealed {
            sealed.erase_login();
        }
    }

    /// Drops the ciphertexts and copies that are no longer needed. Approved evidence stays until its owner forgets it.
    fn compact(&mut self) {
        self.selection.compact();
        if let Some(sealed) = &mut self.sealed {
            sealed.compact();
        }
        self.results.iter_mut().for_each(|result| keep_only_the_head(&mut result.event));
        if self.refunded().is_some() {
            self.tokens = Tokens::erased();
            let approved: Vec<_> = self.panel.approvals().map(|(_, result)| result).collect();
            self.results.retain(|result| approved.contains(&result.event.id));
        }
    }

    /// When the bounty is given up if nothing more is heard, and with which ending.
    fn next_giving_up(&self, timing: Timing) -> Option<(Timestamp, Ending)> {
        if self.panel.approves() || self.panel.is_against() || self.given_up.is_some() {
            return None;
        }
        if !self.results.is_empty() {
            return Some((self.selection.locktime, Ending::NoVerdict));
        }
        let ending = match self.workers_refusal.clone() {
            Some(refusal) => Ending::WorkerRefused { refusal },
            None if self.panel.has_accepted() => Ending::NoResult,
            None => Ending::NoAcceptance,
        };
        Some((self.selection.locktime.min(self.selection.deadline + timing.skew + 1), ending))
    }

    pub(super) fn wake_at(&self, timing: Timing) -> Option<Timestamp> {
        let giving_up = self.next_giving_up(timing).map(|(at, _)| at);
        let refund = (self.lock_state == LockState::Locked).then(|| self.refund_at(timing));
        let end_of_search = self.seeks_answer.then(|| self.end_of_search());
        let grace = if self.seeks_answer { self.for_the_rest.wake_at() } else { None };
        [self.awaits_evidence_until, giving_up, refund, end_of_search, grace].into_iter().flatten().min()
    }

    pub(super) fn tasks(&self) -> Vec<Task> {
        let mut tasks = Vec::new();
        let is_sought = self.seeks_answer && self.is_approved();
        if is_sought && !self.knows_what_was_approved() {
            tasks.push(Task::AskOracle);
        }
        let to_save = self.approvals_with_results();
        if is_sought && self.for_the_rest == Grace::Over && to_save > self.saved_approvals {
            tasks.push(Task::SaveEvidence(to_save));
        }
        if self.lock_state == LockState::RefundDue {
            tasks.push(Task::Refund);
        }
        tasks
    }

    pub(super) fn awaits_events(&self) -> bool {
        self.seeks_answer && (!self.knows_what_was_approved() || self.is_a_version_undecided())
    }

    pub(super) fn standing(&self) -> Standing {
        match self.lock_state {
            _ if self.seeks_answer => Standing::Funded,
            LockState::Refunded(_) => Standing::Done,
            LockState::Locked | LockState::RefundDue if self.is_approved() => Standing::Approved,
            LockState::Locked | LockState::RefundDue => Standing::Funded,
        }
    }

    fn ending(&self) -> Option<Ending> {
        let failures = self.panel.failures();
        if self.is_approved() {
            Some(Ending::Approved { paid: self.selection.quote.amount })
        } else if self.panel.is_against() && !failures.is_empty() {
            Some(Ending::Rejected { failures })
        } else {
            self.given_up.clone()
        }
    }

    pub(super) fn status(&self) -> RequesterStatus {
        match self.ending() {
            Some(_) if self.awaits_evidence_until.is_some() => RequesterStatus::FetchingEvidence,
            Some(ending) => RequesterStatus::Ended { ending, refunded: self.refunded() },
            None if !self.results.is_empty() => RequesterStatus::Delivered,
            None if self.panel.has_accepted() => RequesterStatus::Accepted,
            None => RequesterStatus::Selected { price: self.selection.quote.amount, locktime: self.selection.locktime },
        }
    }
}
