//! A selection that an Oracle has refused, and whose money it has given back.

use nostr::{Event, EventId, Timestamp};
use serde::{Deserialize, Serialize};

use super::CommittedBounty;
use super::handover::{Handover, Try};
use crate::message::{Direct, Refusal, Request, Sealed};
use crate::{Ignored, Inbound, Reason, Result, Signed, Step};

/// The commitment's keys are gone with this, so no selection can use the money again once it has been returned.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeclinedBounty {
    pub sealed: Sealed,
    pub reason: Reason,
    refusal: Event,
    /// `None` if the escrow cannot be returned, or is not locked as agreed.
    for_the_requester: Option<Handover>,
    pub kept_until: Timestamp,
}

impl DeclinedBounty {
    pub fn new(
        committed: &CommittedBounty,
        mut sealed: Sealed,
        refusal: &Refusal,
        request: &Signed<Request>,
        step: &mut Step,
    ) -> Self {
        let of = Try { request, sealed: &sealed };
        let kept_until = step.env.now.max(request.terms.expires_at) + step.env.timing.margin + 1;
        let event = refusal.sign(request, Some(&sealed), step.env);
        step.outbox.remove(committed.commitment.id);
        step.outbox.send(&event, &request.relays, kept_until);
        let mut for_the_requester = None;
        if sealed.expected_escrow(request).is_locked_as_agreed() {
            let fee_signatures = committed.sign_fee(of, step.env);
            for_the_requester = Handover::give_back(&committed.key_for(&sealed), &event, fee_signatures, of, step);
        }
        sealed.erase_login();
        Self { sealed, reason: refusal.cause(), refusal: event, for_the_requester, kept_until }
    }

    pub fn is_about(&self, selection: EventId) -> bool {
        self.sealed.event.id == selection
    }

    pub fn repeat(&self, request: &Request, step: &mut Step) {
        step.outbox.resend(&self.refusal, &request.relays);
    }

    pub fn on_direct(&mut self, inbound: &Inbound, request: &Signed<Request>, step: &mut Step) -> Result<()> {
        let of = Try { request, sealed: &self.sealed };
        let message = Direct::read(inbound, request.id(), request.author(), step.env)?;
        match (message, &mut self.for_the_requester) {
            (Direct::ReleaseRequest, Some(handover)) => handover.on_poll(inbound.event(), of, step),
            (Direct::SignRequest { session, commitments }, Some(handover)) => {
                handover.on_sign_request(session, &commitments, of, step)
            }
            _ => Err(Ignored::Untimely),
        }
    }
}
