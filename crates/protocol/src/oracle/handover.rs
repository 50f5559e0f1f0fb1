//! Getting an Oracle's part of the lock to the one party that it has decided for.

use nostr::secp256k1::schnorr::Signature;
use nostr::{Event, Timestamp};
use serde::{Deserialize, Serialize};

use super::Key;
use crate::frost::{Signer, Signers};
use crate::message::{Direct, Request, Return, Sealed};
use crate::{Env, Ignored, Reason, Result, Route, Signed, Step};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Handover {
    /// The release, the rejection or the return. For a group, the latest nonce commitments.
    pub direct: Event,
    /// A group member's signer. It exists only after a decision, so nothing can be signed before one.
    signer: Option<Signer>,
    /// The date of the last poll that got new nonces. A relay that replays polls gets none.
    last_poll: Option<Timestamp>,
    #[serde(default)]
    recipient: Recipient,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Recipient {
    #[default]
    Worker,
    /// Each message goes in a [`Return`] with these.
    Requester { notice: Box<Event>, fee_signatures: Vec<Signature> },
}

/// The try that a decision is about.
#[derive(Clone, Copy)]
pub struct Try<'a> {
    pub request: &'a Signed<Request>,
    pub sealed: &'a Sealed,
}

impl Try<'_> {
    /// The route of what this Oracle tells the parties.
    pub fn route(self, env: &Env) -> Route {
        self.sealed.selection.route_from(env.identity.public_key(), self.request)
    }
}

impl Handover {
    /// Sends the Oracle's part of the lock.
    pub fn release(key: &Key, recipient: Recipient, of: Try, step: &mut Step) -> Result<Self> {
        let (message, signer) = key.release(of.sealed, step.env)?;
        Self::begin(message, signer, recipient, of, step)
    }

    /// Sends the Oracle's signatures on the proofs at these places of a batch's escrow, if there are any.
    pub fn share(key: &Key, proofs: &[usize], recipient: Recipient, of: Try, step: &mut Step) -> Result<Option<Self>> {
        let message = key.release_share(of.sealed, proofs, step.env);
        message.map(|message| Self::begin(message, None, recipient, of, step)).transpose()
    }

    fn begin(message: Direct, signer: Option<Signer>, recipient: Recipient, of: Try, step: &mut Step) -> Result<Self> {
        let handover = Self { direct: recipient.sign(message, of, step.env)?, signer, last_poll: None, recipient };
        handover.send(of, step);
        Ok(handover)
    }

    /// Sends the return of an escrow that can be returned, with the refusal or verdict that says why.
    pub fn give_back(
        key: &Key,
        notice: &Event,
        fee_signatures: Vec<Signature>,
        of: Try,
        step: &mut Step,
    ) -> Option<Self> {
        if !of.sealed.selection.can_be_returned() {
            return None;
        }
        let recipient = Recipient::Requester { notice: notice.clone().into(), fee_signatures };
        // It fails for a group in which the Oracle no longer has a share. The locktime then remains.
        Self::release(key, recipient, of, step).ok()
    }

    /// Tells the Worker that it gets nothing.
    pub fn rejection(reason: Reason, of: Try, Step { env, outbox }: &mut Step) -> Result<Self> {
        let direct = Recipient::Worker.sign(Direct::Rejection { reason }, of, env)?;
        outbox.send(&direct, of.route(env), of.sealed.selection.locktime);
        Ok(Self { direct, signer: None, last_poll: None, recipient: Recipient::Worker })
    }

    /// Sends the message again, over the relays too, as the mailbox has not got it to its reader.
    pub fn repeat(&self, request: &Request, step: &mut Step) {
        step.outbox.resend(&self.direct, &request.relays);
    }

    pub fn on_poll(&mut self, poll: &Event, of: Try, step: &mut Step) -> Result<()> {
        if self.signer.is_some() && self.last_poll < Some(poll.created_at) {
            self.last_poll = Some(poll.created_at);
            self.offer_nonces(of, step)?;
        }
        self.repeat(of.request, step);
        Ok(())
    }

    /// Sends signature shares. What is signed comes from the escrow that was decided on, and from nowhere else.
    pub fn on_sign_request(&mut self, session: u32, signers: &Signers, of: Try, step: &mut Step) -> Result<()> {
        let signer = self.signer.as_mut().ok_or(Ignored::Untimely)?;
        // After a restart there are none to sign with, and all that can be done is to offer new ones.
        if signer.has_usable_nonces(step.env) {
            let shares = signer.sign(session, signers, &of.sealed.tokens.escrow.digests(), step.env)?;
            let shares = self.recipient.sign(shares, of, step.env)?;
            step.outbox.send(&shares, self.route(of, step.env), step.env.now + step.env.timing.margin + 1);
        }
        self.offer_nonces(of, step)
    }

    fn offer_nonces(&mut self, of: Try, step: &mut Step) -> Result<()> {
        let signer = self.signer.as_mut().ok_or(Ignored::Untimely)?;
        let offer = signer.offer(of.sealed.tokens.escrow.digests().len(), step.env)?;
        step.outbox.remove(self.direct.id);
        self.direct = self.recipient.sign(offer, of, step.env)?;
        self.send(of, step);
        Ok(())
    }

    fn send(&self, of: Try, Step { env, outbox }: &mut Step) {
        let until = match self.recipient {
            Recipient::Worker => Timestamp::max(),
            // From then on the mint alone gives it back.
            Recipient::Requester { .. } => of.sealed.selection.locktime,
        };
        outbox.send(&self.direct, self.route(of, env), until);
    }

    /// A party that has had to poll may not be able to read the mailbox.
    fn route(&self, of: Try, env: &Env) -> Route {
        if self.last_poll.is_some() { Route::from(&of.request.relays) } else { of.route(env) }
    }
}

impl Recipient {
    fn sign(&self, message: Direct, of: Try, env: &mut Env) -> Result<Event> {
        match self.clone() {
            Self::Worker => message.sign(of.request.id(), of.sealed.selection.worker(), env),
            Self::Requester { notice, fee_signatures } => {
                let wrapped = Direct::Return(Return { notice: *notice, release: message, fee_signatures }.into());
                wrapped.sign(of.request.id(), of.request.author(), env)
            }
        }
    }
}
