//! A verdict, and getting its release to the Worker.

use nostr::{Event, EventId, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Key, Task};
use crate::frost::{Signer, Signers};
use crate::message::{Direct, Judgement, Request, Sealed, Verdict, Visibility};
use crate::{Ignored, RETAIN, Result, Signed, Step};

/// Asking for the result is free, and sending its blobs out is not.
const MAX_MIRRORINGS: u8 = 5;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ruling {
    pub verdict: Signed<Verdict>,
    /// The release or the rejection. For a group, the latest nonce commitments.
    pub direct: Event,
    /// A group member's signer. It exists only after an approval, so nothing can be signed before one.
    signer: Option<Signer>,
    /// The date of the last poll that got new nonces. A relay that replays polls gets none.
    last_poll: Option<Timestamp>,
    /// A relay acknowledged the release, the Worker fetched it, or the escrow is spent.
    pub confirmed: bool,
    /// The time for keeping it is over, and only the lack of a confirmation keeps it.
    pub overdue: bool,
    mirrorings: u8,
    pub owes_mirroring: bool,
}

impl Ruling {
    /// Signs the verdict on a result, and sends it with the release or the rejection.
    pub fn make(
        Judgement { failures, warnings }: Judgement,
        key: &Key,
        result: EventId,
        request: &Signed<Request>,
        sealed: &Sealed,
        Step { env, outbox }: &mut Step,
    ) -> Result<Self> {
        let (direct, signer) = match failures.first() {
            None => key.release(sealed, env)?,
            Some(reason) => (Direct::Rejection { reason: reason.clone() }, None),
        };
        let direct = direct.sign(request.id(), sealed.selection.worker(), env)?;
        let checks = request.terms.verification_requirements.iter().map(|factor| <&str>::from(factor).to_owned());
        let verdict = Verdict { result, checks: checks.collect(), failures, warnings }.sign(request, sealed, env);

        let kept_until = sealed.selection.locktime + if verdict.approves() { RETAIN } else { 0 };
        outbox.send(&direct, &request.relays, if verdict.approves() { Timestamp::max() } else { kept_until });
        let is_for_other_oracles =
            request.terms.visibility == Visibility::Public && sealed.selection.commitments.len() > 1;
        let relays = if is_for_other_oracles { &sealed.selection.relays(request) } else { &request.relays };
        outbox.send(&verdict.event, relays, kept_until);
        Ok(Self {
            verdict,
            direct,
            signer,
            last_poll: None,
            confirmed: false,
            overdue: false,
            mirrorings: 0,
            owes_mirroring: false,
        })
    }

    pub fn repeat(&self, request: &Request, step: &mut Step) {
        step.outbox.resend(&self.direct, &request.relays);
        step.outbox.resend(&self.verdict.event, &request.relays);
    }

    pub fn on_poll(&mut self, poll: &Event, request: &Signed<Request>, sealed: &Sealed, step: &mut Step) -> Result<()> {
        if self.signer.is_some() && self.last_poll < Some(poll.created_at) {
            self.last_poll = Some(poll.created_at);
            self.offer_nonces(request, sealed, step)?;
        }
        self.repeat(request, step);
        Ok(())
    }

    /// Sends signature shares. What is signed comes from the accepted escrow, and from nowhere else.
    pub fn on_sign_request(
        &mut self,
        session: u32,
        signers: &Signers,
        request: &Signed<Request>,
        sealed: &Sealed,
        step: &mut Step,
    ) -> Result<()> {
        let signer = self.signer.as_mut().ok_or(Ignored::Untimely)?;
        // After a restart there are none to sign with, and all that can be done is to offer new ones.
        if signer.has_usable_nonces(step.env) {
            let shares = signer.sign(session, signers, &sealed.tokens.escrow.digests(), step.env)?;
            let shares = shares.sign(request.id(), sealed.selection.worker(), step.env)?;
            step.outbox.send(&shares, &request.relays, step.env.now + step.env.timing.margin + 1);
        }
        self.offer_nonces(request, sealed, step)
    }

    fn offer_nonces(&mut self, request: &Signed<Request>, sealed: &Sealed, step: &mut Step) -> Result<()> {
        let signer = self.signer.as_mut().ok_or(Ignored::Untimely)?;
        let offer = signer.offer(sealed.tokens.escrow.digests().len(), step.env)?;
        step.outbox.remove(self.direct.id);
        self.direct = offer.sign(request.id(), sealed.selection.worker(), step.env)?;
        step.outbox.send(&self.direct, &request.relays, Timestamp::max());
        Ok(())
    }

    pub fn ask_for_mirroring(&mut self) {
        if !self.owes_mirroring && self.mirrorings < MAX_MIRRORINGS {
            self.owes_mirroring = true;
            self.mirrorings += 1;
        }
    }

    pub fn task(&self) -> Option<Task> {
        if self.overdue {
            return (!self.confirmed).then_some(Task::AwaitSpent);
        }
        self.owes_mirroring.then_some(Task::Mirror)
    }
}
