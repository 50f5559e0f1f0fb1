//! The ends of a Worker's sessions at the notary, and dropping a Worker that brings no result.

use nostr::Timestamp;

use super::AcceptedBounty;
use crate::message::{Judgement, Refusal, RefusalCode, Request, WorkResult};
use crate::oracle::{SessionEnd, Tally};
use crate::{Cause, Ignored, Reason, Result, Signed, Step, Timing};

impl AcceptedBounty {
    pub(super) fn on_session_end(&mut self, end: SessionEnd, request: &Signed<Request>, step: &mut Step) -> Result<()> {
        ensure!(self.is_open(), Ignored::Untimely);
        match end {
            SessionEnd::Proved { result, judgement } if self.tally.is_none() => {
                self.take_own_result(result, judgement, request, step)?
            }
            SessionEnd::Proved { .. } => return Err(Ignored::Untimely),
            SessionEnd::Reported(part) => {
                self.tally.as_mut().ok_or(Ignored::Untimely)?.add(part, self.sealed.selection.pages.len())?
            }
            SessionEnd::BatchOver => self.drop_worker(Reason::GaveUp.into(), request, step),
            SessionEnd::Failed(cause) if cause.reason.is_witnessed() => {
                self.end_unjudged(Refusal::caused_by(RefusalCode::Failed, cause), request, step)
            }
            SessionEnd::Failed(cause) => self.session_failure = Some(cause),
            SessionEnd::Dropped(cause) => self.drop_worker(cause, request, step),
            SessionEnd::NoneCame => {
                let reason = if self.witness_sessions == 0 { Reason::NotStarted } else { Reason::Stalled };
                self.drop_worker(self.session_failure.clone().unwrap_or(reason.into()), request, step);
            }
        }
        Ok(())
    }

    fn take_own_result(
        &mut self,
        result: WorkResult,
        judgement: Option<Judgement>,
        request: &Signed<Request>,
        step: &mut Step,
    ) -> Result<()> {
        let event = result.seal(request, &self.sealed, step.env)?;
        self.take_result(Signed { event, body: result });
        judgement.map_or(Ok(()), |judgement| self.rule(judgement, request, step))
    }

    /// Ends the Worker's try. It keeps the pay for the pages of a batch that it has proven, however it has ended.
    pub(super) fn drop_worker(&mut self, cause: Cause, request: &Signed<Request>, step: &mut Step) {
        if let Some(parts) = self.tally.as_ref().map(Tally::parts).cloned()
            && !parts.attachments().is_empty()
            && self.take_own_result(parts, Some(Judgement::default()), request, step).is_ok()
        {
            return;
        }
        self.end_unjudged(Refusal::caused_by(RefusalCode::Dropped, cause), request, step);
    }

    /// When a Worker that has sent no result is dropped. If that would give nothing back, its result may still come.
    pub(in crate::oracle) fn drops_worker_at(&self, timing: Timing) -> Option<Timestamp> {
        let selection = &self.sealed.selection;
        (self.is_open() && selection.can_be_returned()).then(|| selection.deadline + timing.skew + 1)
    }
}
