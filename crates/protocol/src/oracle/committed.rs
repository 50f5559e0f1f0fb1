//! A commitment that waits for a selection.

use nostr::{Event, JsonUtil, PublicKey};
use serde::{Deserialize, Serialize};

use super::{AcceptedBounty, Key};
use crate::escrow::{EscrowFault, Expected, MintReport};
use crate::message::{Acceptance, MessageType, Refusal, RefusalCode, Request, Sealed};
use crate::{Amount, Env, Ignored, Inbound, KeySecret, Signed, Step};

const MAX_CANDIDATES: usize = 2;
const MAX_EARLY_REFUSALS: usize = 4;
const MAX_REFUSAL_BYTES: usize = 2048;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CommittedBounty {
    pub commitment: Event,
    key: Key,
    fee_secret: KeySecret,
    /// Selections that wait for the mint's answer, in order of arrival.
    pub candidates: Vec<Sealed>,
    pub cancelled: bool,
    /// Refusals that came before any acceptance. Whether one is the Worker's shows only once there is a selection.
    early_refusals: Vec<Event>,
    /// What the parties of a candidate went on to say once the other Oracles had accepted it: one event from each.
    pub early_news: Vec<Event>,
}

impl CommittedBounty {
    pub fn new(commitment: Event, key: Key, fee_secret: KeySecret) -> Self {
        let (candidates, early_refusals, early_news) = Default::default();
        Self { commitment, key, fee_secret, candidates, cancelled: false, early_refusals, early_news }
    }

    pub fn hold_refusal(&mut self, refusal: &Event) -> Result<(), Ignored> {
        Ignored::TooLarge.unless(refusal.as_json().len() <= MAX_REFUSAL_BYTES)?;
        Ignored::Untimely
            .unless(self.early_refusals.len() < MAX_EARLY_REFUSALS && !self.early_refusals.contains(refusal))?;
        self.early_refusals.push(refusal.clone());
        Ok(())
    }

    pub fn hold_news(&mut self, inbound: &Inbound) -> Result<(), Ignored> {
        let may_send_it = |sealed: &Sealed| match inbound.message_type() {
            MessageType::Result => sealed.selection.worker() == inbound.author(),
            _ => sealed.selection.commitment(inbound.author()).is_some(),
        };
        let is_first = self.early_news.iter().all(|held| held.pubkey != inbound.author());
        Ignored::Untimely.unless(is_first && self.candidates.iter().any(may_send_it))?;
        self.early_news.push(inbound.event().clone());
        Ok(())
    }

    /// Queues a selection for the mint, unless it can be refused at once.
    pub fn consider(
        &mut self,
        request: &Signed<Request>,
        sealed: &Sealed,
        env: &Env,
    ) -> Result<Option<Refusal>, Ignored> {
        let own = self.commitment.pubkey;
        Ignored::OtherBounty
            .unless(sealed.selection.commitment(own).is_some_and(|one| one.event.id == self.commitment.id))?;
        Ignored::Untimely.unless(self.candidates.iter().all(|waiting| waiting.event.id != sealed.event.id))?;
        let refusal = if self.cancelled {
            Some(Refusal::new(RefusalCode::Cancelled))
        } else if env.now > request.terms.expires_at {
            Some(Refusal::new(RefusalCode::Expired))
        } else if self.candidates.len() == MAX_CANDIDATES {
            Some(Refusal::new(RefusalCode::AlreadySelected))
        } else {
            check_tokens(request, sealed, own, |expected| expected.screen(env.now, env.timing)).err()
        };
        self.candidates.extend(refusal.is_none().then(|| sealed.clone()));
        Ok(refusal)
    }

    pub fn accept(
        &self,
        request: &Signed<Request>,
        sealed: &Sealed,
        mint: &MintReport,
        step: &mut Step,
    ) -> Result<AcceptedBounty, Refusal> {
        let Step { env, outbox } = step;
        let fee = check_tokens(request, sealed, self.commitment.pubkey, |expected| {
            expected.verify(mint, env.now, env.timing)
        })?;
        let from_the_worker = self.early_refusals.iter().filter(|event| event.pubkey == sealed.selection.worker());
        if let Some(refusal) = from_the_worker
            .filter_map(|event| Refusal::read(&Inbound::new(event.clone()).ok()?, request, Some(sealed)).ok())
            .next()
        {
            return Err(refusal.passed_on());
        }
        let acceptance = Acceptance::sign(request, sealed, env);
        outbox.remove(self.commitment.id);
        outbox.send(&acceptance, &request.relays, sealed.selection.deadline);
        Ok(AcceptedBounty::new(
            sealed.clone(),
            acceptance,
            self.key.clone(),
            fee.map(|fee| (fee, self.fee_secret.clone())),
        ))
    }
}

/// Runs one check on the escrow and, if a fee is due, on the fee token. Gives what it made of the latter.
fn check_tokens<T>(
    request: &Signed<Request>,
    sealed: &Sealed,
    own: PublicKey,
    check: impl Fn(Expected) -> Result<T, EscrowFault>,
) -> Result<Option<T>, Refusal> {
    check(sealed.expected_escrow(request)).map_err(|fault| Refusal::because(RefusalCode::BadEscrow, fault))?;
    if sealed.selection.commitment(own).is_some_and(|commitment| commitment.fee_sats == Amount::ZERO) {
        return Ok(None);
    }
    let fee = sealed.expected_fee(request, own).ok_or(Refusal::new(RefusalCode::BadFee))?;
    check(fee).map(Some).map_err(|fault| Refusal::because(RefusalCode::BadFee, fault))
}
