//! What the Worker and the Oracles say about a try.

use nostr::Keys;

use super::answer::PATIENCE_FOR_EVIDENCE;
use super::{FundedBounty, LockState, claimant};
use crate::message::{Acceptance, Direct, MessageType, Refusal, Request, Verdict, WorkResult};
use crate::requester::{Ending, Vote};
use crate::{Ignored, Inbound, Result, Signed, Step};

/// An honest Worker makes one result. Another could make several, of which each Oracle judges the first that it sees.
const MAX_WORKERS_RESULTS: usize = 4;

impl FundedBounty {
    pub(in crate::requester) fn on_event(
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
        ensure!(self.selection.can_be_returned() && (!self.is_approved() || self.has_a_rest()), Ignored::Untimely);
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
        let is_a_share = matches!(message.release, Direct::Share { .. });
        let fits_its_notice = if is_a_share { self.has_a_rest() } else { !approves };
        ensure!(fits_its_notice, Ignored::content("returns what its Oracle has approved"));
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
}
