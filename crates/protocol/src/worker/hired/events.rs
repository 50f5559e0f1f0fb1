//! What a hired Worker makes of its Oracles' acceptances, refusals, verdicts and releases.

use nostr::PublicKey;

use super::{HiredBounty, Phase, claimant};
use crate::message::{Acceptance, Direct, MessageType, Refusal, RefusalCode, Request, Verdict};
use crate::{Ignored, Inbound, Reason, Result, Signed, Step};

impl HiredBounty {
    pub(in crate::worker) fn on_event(
        &mut self,
        inbound: &Inbound,
        request: &Signed<Request>,
        step: &mut Step,
    ) -> Result<()> {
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

    pub(super) fn count_against(
        &mut self,
        oracle: PublicKey,
        reason: Reason,
        request: &Signed<Request>,
        step: &mut Step,
    ) {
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
}
