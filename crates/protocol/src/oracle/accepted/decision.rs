//! The one decision on a try's escrow, and how long what it has made is kept.

use nostr::{PublicKey, Timestamp};

use super::{AcceptedBounty, Phase};
use crate::message::{Disclosure, Judgement, Refusal, Request, Visibility};
use crate::oracle::Ruling;
use crate::oracle::handover::{Handover, Recipient, Try};
use crate::{Ignored, RETAIN, Result, Signed, Step};

impl AcceptedBounty {
    pub(super) fn rule(&mut self, judgement: Judgement, request: &Signed<Request>, step: &mut Step) -> Result<()> {
        let (Phase::Undecided(key), Some(result)) = (&self.phase, &self.result) else {
            return Err(Ignored::Untimely);
        };
        step.outbox.remove(self.acceptance.id);
        step.outbox.remove(self.sealed.event.id);
        let of = Try { request, sealed: &self.sealed };
        let split = self.tally.as_ref().map(|tally| tally.split(&self.sealed));
        let mut ruling = Ruling::make(judgement, split.as_ref(), key, result.event.id, of, step)?;
        if ruling.verdict.approves() {
            if let Some(split) = split {
                let notice = ruling.verdict.event.clone().into();
                let requester = Recipient::Requester { notice, fee_signatures: Vec::new() };
                self.for_the_requester =
                    Handover::share(key, &split.for_the_requester, requester, of, step)?.map(Box::new);
            }
            let selection = &self.sealed.selection;
            if result.author() == selection.worker() {
                // The Worker may have shown the result to the Oracle alone.
                step.outbox.resend(&result.event, &request.relays);
            } else {
                step.outbox.send(&result.event, selection.route_of_record(self.oracle(), request), selection.locktime);
                // A stranger may look for its blob when the endpoint no longer has it.
                if request.terms.visibility == Visibility::Public && !result.attachments().is_empty() {
                    ruling.ask_for_mirroring();
                }
            }
            self.count_approval(self.oracle(), request, step);
        } else {
            self.for_the_requester =
                Handover::give_back(key, &ruling.verdict.event, Vec::new(), of, step).map(Box::new);
        }
        self.phase = Phase::Ruled(ruling.into());
        Ok(())
    }

    /// Ends an open try with no verdict, and returns its escrow.
    pub(super) fn end_unjudged(&mut self, refusal: Refusal, request: &Signed<Request>, step: &mut Step) {
        let Phase::Undecided(key) = std::mem::replace(&mut self.phase, Phase::Withdrawn) else {
            unreachable!("an open try is undecided");
        };
        let of = Try { request, sealed: &self.sealed };
        let event = refusal.sign(request, Some(&self.sealed), step.env);
        step.outbox.remove(self.acceptance.id);
        step.outbox.remove(self.sealed.event.id);
        step.outbox.send(&event, of.route(step.env), self.sealed.selection.locktime);
        self.for_the_requester = Handover::give_back(&key, &event, Vec::new(), of, step).map(Box::new);
        self.refusal = Some(Signed { event, body: refusal }.into());
        self.session_failure = None;
        self.sealed.erase_login();
    }

    pub(super) fn count_approval(
        &mut self,
        oracle: PublicKey,
        request: &Signed<Request>,
        Step { env, outbox }: &mut Step,
    ) {
        let is_new = request.terms.visibility == Visibility::Public && self.approvers.insert(oracle);
        if is_new && self.approvers.len() == request.terms.quorum.min_approvals {
            let disclosure = Disclosure::sign(request, &self.sealed, env);
            outbox.send(&disclosure, &request.relays, self.sealed.selection.locktime + RETAIN);
        }
    }

    /// When the secrets are due to be erased. An acknowledgement or a fetch can be false comfort, so an approval is kept
    /// for the whole of `RETAIN`.
    pub(in crate::oracle) fn kept_until(&self) -> Option<Timestamp> {
        let locktime = self.sealed.selection.locktime;
        match &self.phase {
            Phase::Ruled(ruling) if ruling.overdue && !ruling.confirmed => None,
            _ if self.is_approved() => Some(locktime + RETAIN),
            _ => Some(locktime),
        }
    }

    /// Called once [`Self::kept_until`] has come. A release that may never have arrived is kept longer still.
    pub(in crate::oracle) fn may_be_erased(&mut self) -> bool {
        match &mut self.phase {
            Phase::Ruled(ruling) if ruling.verdict.approves() => {
                ruling.overdue = true;
                ruling.confirmed
            }
            _ => true,
        }
    }
}
