//! One try of a bounty, from the moment that its money is locked.

use nostr::secp256k1::schnorr::Signature;
use nostr::{Keys, PublicKey, Timestamp};
use serde::{Deserialize, Serialize};

use super::way_back::WayBack;
use super::{Ending, Outcome, Panel, RequesterStatus, Task, Vote};
use crate::message::{Acceptance, Direct, MessageType, Refusal, Request, Sealed, Selection, Terms};
use crate::message::{Tokens, Verdict, WorkResult, keep_only_the_head};
use crate::releases::Claimant;
use crate::timing::Grace;
use crate::{Amount, Approval, Env, Ignored, Inbound, RETAIN, Result, Signed, Standing, Step, Timing};
use crate::{KeySecret, START_WITHIN, TokenText, Unlock};

/// How long an approval waits for its evidence before it is reported without. Fetching goes on.
const PATIENCE_FOR_EVIDENCE: u64 = 120;
/// An honest Worker makes one result. Another could make several, of which each Oracle judges the first that it sees.
const MAX_WORKERS_RESULTS: usize = 4;
/// A witnessed page that has not ended after this many seconds may have lost an event, so its Oracles are asked.
const FIRST_POLL_AFTER: u64 = START_WITHIN + 5;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FundedBounty {
    selection: Selection,
    tokens: Tokens,
    /// The selection as it was sent, or `None` if it never was.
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
    #[serde(default)]
    way_back: WayBack,
    /// The fees of the first try whose Oracles never accepted. Their tokens have moved here, for the one refund.
    #[serde(default)]
    earlier_fees_due: Amount,
    #[serde(default)]
    ended_at: Option<Timestamp>,
}

/// What takes a returned escrow back, besides the Requester's own keys.
pub struct Reclaim<'a> {
    pub escrow: &'a TokenText,
    pub unlock: &'a Unlock,
    /// The fee tokens that came back with it, each with its Oracle's signatures.
    pub fees: Vec<(&'a TokenText, &'a [Signature])>,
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
            way_back: WayBack::default(),
            earlier_fees_due: Amount::ZERO,
            ended_at: None,
        }
    }

    /// A try of which only the selection is left. Its Oracles are asked at once what has become of it.
    pub(super) fn restored(sealed: Sealed, request: &Request, env: &Env) -> Self {
        let mut funded = Self::new(sealed.selection.clone(), sealed.tokens.clone(), request, env.timing.skew);
        if sealed.selection.is_withdrawn {
            funded.give_up(Ending::Cancelled);
        }
        funded.seeks_answer = !sealed.selection.is_withdrawn;
        funded.sealed = Some(sealed);
        funded.way_back.poll_from(env.now);
        funded
    }

    /// Takes over what is still locked of the try before, which is then only history.
    pub(super) fn succeed(&mut self, earlier: &mut Self) {
        if earlier.lock_state == LockState::Locked {
            self.earlier_fees_due = earlier.fees_due_back();
            self.tokens.fees = std::mem::take(&mut earlier.tokens.fees);
            earlier.lock_state = LockState::Refunded(Amount::ZERO);
        }
        earlier.compact();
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
        self.was_collected || (self.panel.approves() && self.way_back.netted().is_none())
    }

    /// How many approvals have come together with their result.
    fn approvals_with_results(&self) -> usize {
        self.panel.approvals().filter(|(_, judged)| self.results.iter().any(|one| one.event.id == *judged)).count()
    }

    fn knows_what_was_approved(&self) -> bool {
        self.panel.approves() && self.approvals_with_results() == self.panel.approvals().count()
    }

    /// Whether money is still locked that is expected to come back.
    fn awaits_money(&self) -> bool {
        let is_all_back = self.way_back.netted().is_some() && self.fees_due_back() == Amount::ZERO;
        !self.is_approved() && !is_all_back && !self.is_settled()
    }

    /// Whether nothing of it is locked any more.
    pub fn is_settled(&self) -> bool {
        matches!(self.lock_state, LockState::Refunded(_))
    }

    /// When whatever is unspent is taken back. Money that others have earned is left to them for long.
    pub fn refund_at(&self, timing: Timing) -> Timestamp {
        // A mint opens the refund path only once its clock is strictly past the locktime.
        self.selection.locktime + if self.awaits_money() { timing.skew.min(self.skew).max(1) } else { RETAIN }
    }

    /// [`Self::refund_at`], for as long as money is expected to come back.
    pub fn expected_refund_at(&self, timing: Timing) -> Option<Timestamp> {
        self.awaits_money().then(|| self.refund_at(timing))
    }

    /// Whether the refund is to be made now. A return that is under way has the escrow until the mint has answered.
    pub fn is_refund_due(&self, now: Timestamp, timing: Timing) -> bool {
        !self.is_settled() && self.way_back.unlock().is_none() && self.refund_at(timing) <= now
    }

    /// The fees of the Oracles that have accepted. Each takes its own then, whatever comes of the bounty.
    pub fn fees_taken(&self) -> Amount {
        self.fees_of(|oracle| self.panel.has_acceptance_of(oracle))
    }

    /// The fees that are still locked for Oracles that have not accepted.
    fn fees_due_back(&self) -> Amount {
        let own =
            self.fees_of(|oracle| self.tokens.fees.contains_key(&oracle) && !self.panel.has_acceptance_of(oracle));
        own + self.earlier_fees_due
    }

    fn fees_of(&self, counts: impl Fn(PublicKey) -> bool) -> Amount {
        let commitments = self.selection.commitments.iter().filter(|commitment| counts(commitment.author()));
        commitments.map(|one| self.selection.fee_of(one).to_u64()).fold(0, u64::saturating_add).into()
    }

    /// What is still locked and is nobody else's, before the mint's fee for taking it back.
    pub fn due_back(&self) -> Amount {
        if self.is_settled() {
            return Amount::ZERO;
        }
        let is_escrow_gone = self.is_approved() || self.way_back.netted().is_some();
        self.fees_due_back() + if is_escrow_gone { Amount::ZERO } else { self.selection.quote.amount }
    }

    /// What has come back, by a return or a refund. `None` while the escrow may still be locked.
    pub fn refunded(&self) -> Option<Amount> {
        match (self.way_back.netted(), self.lock_state) {
            (returned, LockState::Refunded(refunded)) => Some(returned.unwrap_or_default() + refunded),
            (returned, _) => returned,
        }
    }

    /// The Oracles' returns, from when they are complete until the wallet has used them.
    pub fn reclaim(&self) -> Option<Reclaim<'_>> {
        let fee = |(oracle, signatures)| Some((self.tokens.fees.get(oracle)?, Vec::as_slice(signatures)));
        let fees = self.way_back.fee_signatures().iter().filter_map(fee).collect();
        Some(Reclaim { escrow: &self.tokens.escrow, unlock: self.way_back.unlock()?, fees })
    }

    pub(super) fn way_back(&self) -> &WayBack {
        &self.way_back
    }

    /// The seconds from the selection to the try's end.
    pub fn seconds(&self) -> Option<u64> {
        Some((self.ended_at? - self.sealed.as_ref()?.event.created_at).as_secs())
    }

    pub(super) fn send_selection(&mut self, request: &Signed<Request>, keys: &Keys, Step { env, outbox }: &mut Step) {
        let Ok(sealed) = self.selection.clone().seal(request, self.tokens.clone(), keys, env) else {
            return self.give_up(Ending::TooLarge);
        };
        // One that comes too late for an acceptance still gets its money returned.
        let until = request.terms.expires_at + if self.selection.can_be_returned() { env.timing.margin } else { 0 };
        outbox.send(&sealed.event, self.selection.own_route(request), until + 1);
        self.sealed = Some(sealed);
        self.seeks_answer = !self.selection.is_withdrawn;
        if request.terms.uses_witness_notary() {
            self.way_back.poll_from(env.now + FIRST_POLL_AFTER);
        }
    }

    /// Gives up a try whose money was locked when it was no longer wanted, and asks its Oracles for that money.
    pub(super) fn withdraw(&mut self, why: Ending, request: &Signed<Request>, keys: &Keys, step: &mut Step) {
        self.give_up(why);
        if self.selection.can_be_returned() {
            self.selection.is_withdrawn = true;
            self.send_selection(request, keys, step);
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

    fn give_up(&mut self, why: Ending) {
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
            MessageType::Direct => return self.on_return(inbound, request, keys, step),
            MessageType::Result => return self.on_result(WorkResult::read(inbound, request, sealed)?),
            MessageType::Verdict => match Verdict::read(inbound, request, sealed)?.body {
                verdict if verdict.approves() => Vote::Approved(verdict),
                verdict => Vote::Rejected(verdict),
            },
            _ => return Err(Ignored::Untimely),
        };
        let had_approved = self.panel.approves();
        self.panel.record(inbound.author(), vote)?;
        if self.panel.is_against() {
            self.seeks_answer &= self.was_collected;
            if let Some(refusal) = self.panel.main_refusal() {
                self.give_up(Ending::of_refusal(refusal.clone()));
            }
        }
        if self.seeks_answer && self.panel.approves() && !had_approved {
            self.awaits_evidence_until = Some(step.env.now + PATIENCE_FOR_EVIDENCE);
            if self.lock_state == LockState::RefundDue {
                self.lock_state = LockState::Locked;
            }
        }
        Ok(())
    }

    fn on_return(&mut self, inbound: &Inbound, request: &Signed<Request>, keys: &Keys, step: &mut Step) -> Result<()> {
        let oracle = inbound.author();
        ensure!(self.selection.commitment(oracle).is_some(), Ignored::WrongAuthor);
        ensure!(self.selection.can_be_returned() && !self.is_approved(), Ignored::Untimely);
        // From the locktime on, many mints take only the refund key.
        ensure!(step.env.now < self.selection.locktime, Ignored::Untimely);
        let Direct::Return(message) = Direct::read_as(keys, inbound, request.id(), oracle)? else {
            return Err(Ignored::Untimely);
        };
        let notice = Inbound::new(message.notice.clone())?;
        let is_a_decision = matches!(notice.message_type(), MessageType::Refusal | MessageType::Verdict);
        ensure!(is_a_decision && notice.author() == oracle, Ignored::WrongAuthor);
        match self.on_event(&notice, request, keys, step) {
            // The notice may have come by itself already.
            Ok(()) | Err(Ignored::Untimely) => {}
            Err(of_another_try) => return Err(of_another_try),
        }
        let approves = self.panel.approvals().any(|(approver, _)| approver == oracle);
        ensure!(!approves, Ignored::content("returns an escrow that its Oracle has approved"));
        let sealed = self.sealed.as_ref().ok_or(Ignored::Untimely)?;
        self.way_back.on_return(oracle, *message, claimant(keys, request, sealed), step);
        Ok(())
    }

    fn on_result(&mut self, result: Signed<WorkResult>) -> Result<()> {
        let is_approved = self.panel.approvals().any(|(_, judged)| judged == result.event.id);
        let is_new = self.results.iter().all(|known| known.event.id != result.event.id);
        let most = if result.author() == self.selection.worker() { MAX_WORKERS_RESULTS } else { 1 };
        let has_room = self.results.iter().filter(|known| known.author() == result.author()).count() < most;
        ensure!(is_new && (is_approved || has_room), Ignored::Untimely);
        self.results.push(result);
        Ok(())
    }

    pub(super) fn on_outcome(&mut self, outcome: Outcome, now: Timestamp) -> Result<()> {
        let is_reclaiming = self.way_back.unlock().is_some();
        match outcome {
            Outcome::EvidenceSaved(oracles) if oracles == self.approvals_with_results() => {
                self.saved_approvals = oracles;
                self.show_evidence();
            }
            Outcome::EvidencePartlySaved => self.show_evidence(),
            Outcome::Returned { escrow, fees, .. } if is_reclaiming && escrow > Amount::ZERO => {
                self.tokens.fees.retain(|oracle, _| !self.way_back.fee_signatures().contains_key(oracle));
                self.way_back.note_taken(escrow + fees, now);
                self.seeks_answer = false;
                if self.tokens.fees.is_empty() {
                    self.lock_state = LockState::Refunded(Amount::ZERO);
                } else if !self.awaits_money() {
                    self.lock_state = LockState::Locked;
                }
            }
            Outcome::Returned { .. } if is_reclaiming => self.way_back.close(),
            Outcome::Refunded { escrow, fees } if !self.is_settled() => {
                let was_hired = self.sealed.is_some() && !self.selection.is_withdrawn;
                let was_returned = self.way_back.netted().is_some();
                self.was_collected = was_hired && !was_returned && escrow < self.selection.quote.amount;
                self.seeks_answer = self.was_collected && (self.seeks_answer || !self.has_evidence);
                self.lock_state = LockState::Refunded(escrow.to_u64().saturating_add(fees.to_u64()).into());
                self.way_back.close();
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

    /// Whether an Oracle may yet approve a proof of its own. Its verdict may settle a difference.
    fn is_a_version_undecided(&self) -> bool {
        let has_own_versions = self.results.iter().any(|result| result.author() != self.selection.worker());
        has_own_versions && self.panel.undecided().next().is_some()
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

    pub(super) fn on_time(&mut self, request: &Signed<Request>, key: &KeySecret, step: &mut Step) {
        let Env { now, timing, .. } = *step.env;
        if let Some(sealed) = &self.sealed
            && self.is_selection_known_to_all()
        {
            step.outbox.remove(sealed.event.id);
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
        if self.ending().is_some() && self.ended_at.is_none() && request.terms.tries.is_some() {
            self.ended_at = Some(now);
            if self.selection.can_be_returned() && now < self.selection.locktime {
                self.way_back.await_returns(now);
            }
        }
        self.tend_way_back(request, key, step);
        if self.ending().is_some() {
            self.erase_login();
        }
        if self.standing() != Standing::Funded {
            self.compact();
        }
    }

    fn tend_way_back(&mut self, request: &Signed<Request>, key: &KeySecret, step: &mut Step) {
        let now = step.env.now;
        self.way_back.stop_waiting_if_due(now);
        if self.way_back.is_collecting() && (self.is_approved() || self.lock_state != LockState::Locked) {
            self.way_back.close();
        }
        if let Some(sealed) = &self.sealed
            && self.way_back.is_poll_due(now)
        {
            // With the Oracles silent, the relays are where a restored home can find this escrow.
            if self.ended_at.is_none() && self.way_back.is_first_poll() {
                step.outbox.resend(&sealed.event, &self.selection.relays(request));
            }
            self.way_back.poll(claimant(&key.nostr_keys(), request, sealed), step);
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
        if self.is_settled() {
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
        [self.awaits_evidence_until, giving_up, refund, end_of_search, grace, self.way_back.wake_at()]
            .into_iter()
            .flatten()
            .min()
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
        if self.way_back.unlock().is_some() {
            tasks.push(Task::Reclaim);
        } else if self.lock_state == LockState::RefundDue {
            tasks.push(Task::Refund);
        }
        tasks
    }

    pub(super) fn awaits_events(&self) -> bool {
        let awaits_returns = self.selection.can_be_returned() && self.sealed.is_some() && self.way_back.is_collecting();
        awaits_returns || (self.seeks_answer && (!self.knows_what_was_approved() || self.is_a_version_undecided()))
    }

    pub(super) fn standing(&self) -> Standing {
        match self.lock_state {
            _ if self.seeks_answer => Standing::Funded,
            LockState::Refunded(_) => Standing::Done,
            LockState::Locked | LockState::RefundDue if !self.awaits_money() => Standing::Approved,
            LockState::Locked | LockState::RefundDue => Standing::Funded,
        }
    }

    /// How the try has ended, once it has.
    pub fn ending(&self) -> Option<Ending> {
        let failures = self.panel.failures();
        if self.is_approved() {
            Some(Ending::Approved { paid: self.selection.quote.amount })
        } else if self.panel.is_against() && !failures.is_empty() {
            Some(Ending::Rejected { failures, detail: None })
        } else {
            self.given_up.clone()
        }
    }

    pub(super) fn status(&self) -> RequesterStatus {
        match self.ending() {
            Some(_) if self.awaits_evidence_until.is_some() => RequesterStatus::FetchingEvidence,
            Some(ending) if self.way_back.is_awaited() => RequesterStatus::Returning { ending },
            Some(ending) => RequesterStatus::Ended { ending, refunded: self.refunded() },
            None if !self.results.is_empty() => RequesterStatus::Delivered,
            None if self.panel.has_accepted() => RequesterStatus::Accepted,
            None => RequesterStatus::Selected { price: self.selection.quote.amount, locktime: self.selection.locktime },
        }
    }
}

fn claimant<'a>(keys: &'a Keys, request: &'a Signed<Request>, sealed: &'a Sealed) -> Claimant<'a> {
    Claimant { keys, request, sealed, needed: sealed.selection.spare_oracles(request) + 1 }
}
