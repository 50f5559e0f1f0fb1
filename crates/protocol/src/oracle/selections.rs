//! Which selection an Oracle takes for each try, and how it refuses the others.

use nostr::EventId;

use super::{DeclinedBounty, Oracle, Phase};
use crate::escrow::MintReport;
use crate::message::{Cancellation, Refusal, RefusalCode, Sealed};
use crate::{Ignored, Inbound, Result, Step};

/// The most selections that are refused with an answer. Only the Requester can send them, but it can send any number.
const MAX_REFUSALS: usize = 8;

impl Oracle {
    pub(super) fn on_selection(&mut self, inbound: &Inbound, step: &mut Step) -> Result<()> {
        let sealed = Sealed::read(inbound, &self.request, step.env.identity)?;
        ensure!(sealed.selection.commitment(step.env.identity.public_key()).is_some(), Ignored::OtherBounty);
        if let Some((_, refusal)) = self.refusals.iter().find(|(refused, _)| *refused == sealed.event.id) {
            step.outbox.resend(refusal, &self.request.relays);
            return Ok(());
        }
        let is_in_turn = usize::from(sealed.selection.try_number) == self.earlier_workers.len() + 1;
        match &mut self.phase {
            Phase::Accepted(accepted) if accepted.sealed.event.id == sealed.event.id => {
                step.outbox.resend(&accepted.acceptance, &self.request.relays)
            }
            Phase::Declined(declined) if declined.is_about(sealed.event.id) => declined.repeat(&self.request, step),
            Phase::Accepted(accepted)
                if accepted.is_returned()
                    && sealed.selection.try_number == accepted.sealed.selection.try_number + 1
                    && let Some(standby) = self.standby.take() =>
            {
                // The Requester goes on only once it has the last escrow back, so that try's return can go.
                self.leave_try(Phase::Committed(standby));
                self.on_selection(inbound, step)?;
            }
            Phase::Committed(committed) if committed.candidates.is_empty() && is_in_turn => {
                ensure!(committed.is_named_by(&sealed), Ignored::OtherBounty);
                // A Worker hears only one selection, so it would be dropped and marked for each further one.
                let has_had_a_try = self.earlier_workers.iter().any(|(worker, _)| *worker == sealed.selection.worker());
                let screened = if has_had_a_try {
                    Err(Refusal::new(RefusalCode::AlreadySelected))
                } else {
                    committed.screen(&self.request, &sealed, step.env)
                };
                committed.candidates.push(sealed);
                if let Err(refusal) = screened {
                    self.decline(&refusal, step);
                }
            }
            Phase::Committed(committed) if committed.candidates.iter().any(|one| one.event.id == sealed.event.id) => {
                return Err(Ignored::Untimely);
            }
            Phase::Committed(_) | Phase::Accepted(_) | Phase::Declined(_) => self.refuse_out_of_turn(&sealed, step),
            Phase::Refused { .. } | Phase::Closed { .. } | Phase::Forgotten => return Err(Ignored::Untimely),
        }
        Ok(())
    }

    pub(super) fn on_inspected(&mut self, selection: EventId, mint: &MintReport, step: &mut Step) -> Result<()> {
        let Phase::Committed(committed) = &self.phase else { return Err(Ignored::Untimely) };
        let sealed = self.candidate().filter(|sealed| sealed.event.id == selection).ok_or(Ignored::Untimely)?;
        match committed.accept(&self.request, sealed, mint, step) {
            Ok(mut accepted) => {
                for early in committed.early_events() {
                    // What is about another selection is dropped here, as it would have been on arrival.
                    accepted.on_event(&early, &self.request, step).ok();
                }
                if sealed.selection.can_be_returned() && sealed.selection.try_number < self.request.terms.most_tries() {
                    self.standby = Some(committed.for_the_next_try().into());
                }
                self.phase = Phase::Accepted(accepted.into());
            }
            Err(refusal) => self.decline(&refusal, step),
        }
        Ok(())
    }

    pub(super) fn on_cancellation(&mut self, inbound: &Inbound, step: &mut Step) -> Result<()> {
        Cancellation::read(inbound, &self.request)?;
        let committed = match &mut self.phase {
            Phase::Committed(committed) => committed,
            _ => self.standby.as_mut().ok_or(Ignored::Untimely)?,
        };
        committed.cancelled = true;
        step.outbox.remove(committed.commitment.id);
        self.decline(&Refusal::new(RefusalCode::Cancelled), step);
        Ok(())
    }

    /// Refuses the candidate, if there is one, and returns its money.
    pub(super) fn decline(&mut self, refusal: &Refusal, step: &mut Step) {
        if let (Phase::Committed(committed), Some(sealed)) = (&self.phase, self.candidate()) {
            let declined = DeclinedBounty::new(committed, sealed.clone(), refusal, &self.request, step);
            self.phase = Phase::Declined(declined.into());
        }
    }

    /// Refuses a selection for a try that is taken. Nothing is returned, since its escrow may be that try's.
    fn refuse_out_of_turn(&mut self, sealed: &Sealed, Step { env, outbox }: &mut Step) {
        if self.refusals.len() < MAX_REFUSALS {
            let event = Refusal::new(RefusalCode::AlreadySelected).sign(&self.request, Some(sealed), env);
            outbox.send(&event, &self.request.relays, env.now + env.timing.margin + 1);
            self.refusals.push((sealed.event.id, event));
        }
    }
}
