//! One try of a bounty, from the moment that its money is locked.

mod answer;
mod events;
mod money;

use nostr::{Keys, Timestamp};
use serde::{Deserialize, Serialize};

pub use money::Reclaim;

use super::way_back::WayBack;
use super::{Ending, Outcome, Panel, RequesterStatus, Task};
use crate::message::{Refusal, Request, Sealed, Selection, Tokens, WorkResult, keep_only_the_head};
use crate::releases::Claimant;
use crate::timing::Grace;
use crate::{Amount, Env, Ignored, KeySecret, Result, START_WITHIN, Signed, Standing, Step, Timing};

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
    /// What a return has netted of the fees although its escrow was gone. It is told with the refund.
    #[serde(default)]
    fees_back_alone: Amount,
    #[serde(default)]
    ended_at: Option<Timestamp>,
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
            fees_back_alone: Amount::ZERO,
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

    pub fn is_approved(&self) -> bool {
        self.was_collected || (self.panel.approves() && (self.has_a_rest() || self.way_back.netted().is_none()))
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

    fn give_up(&mut self, why: Ending) {
        self.given_up.get_or_insert(why);
    }

    pub(super) fn check_cancellable(&self) -> Result<()> {
        ensure!(self.ending().is_none(), Ignored::Unwanted("it is already over"));
        if self.panel.has_accepted() {
            return Err(Ignored::Unwanted(
                "it has been accepted, so this Worker can no longer be turned away. No other will be tried",
            ));
        }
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
            // A rest that is not worth its own swap nets nothing so far, and waits in the wallet.
            Outcome::Returned { escrow, .. }
                if is_reclaiming && self.has_a_rest() && (escrow > Amount::ZERO || now < self.selection.locktime) =>
            {
                self.way_back.note_taken(escrow, now);
                self.lock_state = LockState::Locked;
            }
            Outcome::Returned { escrow, fees, .. } if is_reclaiming && escrow > Amount::ZERO => {
                // Near the locktime the mint may have refused a fee, which is then left to the refund.
                if now + self.skew < self.selection.locktime {
                    self.tokens.fees.retain(|oracle, _| !self.way_back.fee_signatures().contains_key(oracle));
                }
                self.way_back.note_taken(escrow + fees, now);
                self.seeks_answer = false;
                if self.tokens.fees.is_empty() {
                    self.lock_state = LockState::Refunded(Amount::ZERO);
                } else if !self.awaits_money() {
                    self.lock_state = LockState::Locked;
                }
            }
            Outcome::Returned { fees, .. } if is_reclaiming => {
                self.fees_back_alone = fees;
                self.way_back.close();
            }
            Outcome::Refunded { escrow, fees } if !self.is_settled() => {
                let was_hired = self.sealed.is_some() && !self.selection.is_withdrawn;
                let was_returned = self.way_back.netted().is_some();
                self.was_collected = was_hired && !was_returned && escrow < self.selection.quote.amount;
                // A batch with no proven page is refunded whole, and its reports still say why each page has failed.
                let has_an_answer = self.was_collected || self.has_a_rest();
                self.seeks_answer = has_an_answer && (self.seeks_answer || !self.has_evidence);
                let netted = [escrow, fees, self.fees_back_alone].map(|amount| amount.to_u64());
                self.lock_state = LockState::Refunded(netted.into_iter().fold(0, u64::saturating_add).into());
                self.way_back.close();
            }
            _ => return Err(Ignored::Untimely),
        }
        Ok(())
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
        let is_all_the_workers = self.is_approved() && !self.has_a_rest();
        if self.way_back.is_collecting() && (is_all_the_workers || self.lock_state != LockState::Locked) {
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
            Some(Ending::Approved { paid: self.pay() })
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
            Some(ending) if self.has_a_rest() && self.pay() > Amount::ZERO => {
                RequesterStatus::Ended { ending, refunded: self.is_settled().then_some(Amount::ZERO) }
            }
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
