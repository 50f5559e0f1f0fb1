//! A commitment that waits for a selection.

use nostr::secp256k1::schnorr::Signature;
use nostr::{Event, JsonUtil, PublicKey};
use serde::{Deserialize, Serialize};

use super::handover::Try;
use super::{AcceptedBounty, Key, Policy, Tally, fee_for};
use crate::escrow::{EscrowFault, Expected, MintReport};
use crate::message::{
    Acceptance, Commitment, EscrowType, MAX_URLS, MessageType, Refusal, RefusalCode, Request, Sealed,
};
use crate::{Amount, Env, Ignored, Inbound, KeySecret, Preimage, Reason, Result, Signed, Step};

const MAX_EARLY_REFUSALS: usize = 4;
const MAX_REFUSAL_BYTES: usize = 4096;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CommittedBounty {
    pub commitment: Event,
    key: Key,
    /// For an `htlc`, the preimages of the second try and those after it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    later_preimages: Vec<Preimage>,
    fee_secret: KeySecret,
    /// The selection that waits for the mint's answer. A stored state of version 1 can have a second, which is dropped.
    pub candidates: Vec<Sealed>,
    pub cancelled: bool,
    /// Refusals that came before any acceptance. Whether one is the Worker's shows only once there is a selection.
    early_refusals: Vec<Event>,
    /// What the parties of a candidate went on to say once the other Oracles had accepted it: one event from each.
    early_news: Vec<Event>,
}

impl CommittedBounty {
    /// Signs a commitment to a request, unless there is a reason to refuse it.
    pub fn commit(request: &Signed<Request>, policy: &Policy, env: &mut Env) -> Result<Self, Reason> {
        policy.check(&request.terms, env)?;
        let (key, pledge) = Key::make(&request.terms, env)?;
        let fee_secret = KeySecret::random(env.rng);
        let later_tries =
            if request.terms.escrow_type == EscrowType::Htlc { request.terms.most_tries() - 1 } else { 0 };
        let later_preimages: Vec<_> = (0..later_tries).map(|_| Preimage::random(env.rng)).collect();
        let commitment = Commitment {
            pledge,
            later_hashes: later_preimages.iter().map(Preimage::hash).collect(),
            key_proof: key.prove_own(request.id(), env),
            fee_sats: fee_for(request.terms.bid(), policy.fee_ppm),
            fee_key: fee_secret.lock_key(),
            relays: policy.relays.iter().take(MAX_URLS).cloned().collect(),
            endpoint: Some(policy.endpoint.clone()),
            blossom_servers: policy.blossom_servers.iter().take(MAX_URLS).cloned().collect(),
            notary_key: Some(policy.notary_key),
            margin: env.timing.margin,
        };
        Ok(Self {
            commitment: commitment.sign(request, env).event,
            key,
            later_preimages,
            fee_secret,
            candidates: Vec::new(),
            cancelled: false,
            early_refusals: Vec::new(),
            early_news: Vec::new(),
        })
    }

    /// The commitment as it waits for a further try.
    pub fn for_the_next_try(&self) -> Self {
        Self { candidates: Vec::new(), early_refusals: Vec::new(), early_news: Vec::new(), ..self.clone() }
    }

    /// The Oracle's part of the lock of this selection's escrow.
    pub fn key_for(&self, sealed: &Sealed) -> Key {
        let place = usize::from(sealed.selection.try_number).checked_sub(2);
        place.and_then(|place| self.later_preimages.get(place)).cloned().map_or(self.key.clone(), Key::Preimage)
    }

    /// The signatures that give the Oracle's fee back, if it has a fee token that is locked as agreed.
    pub fn sign_fee(&self, of: Try, env: &mut Env) -> Vec<Signature> {
        match of.sealed.expected_fee(of.request, self.commitment.pubkey) {
            Some(fee) if fee.is_locked_as_agreed() => self.fee_secret.sign_proofs(fee.token, env.rng),
            _ => Vec::new(),
        }
    }

    pub fn hold_refusal(&mut self, refusal: &Event) -> Result<()> {
        ensure!(refusal.as_json().len() <= MAX_REFUSAL_BYTES, Ignored::TooLarge);
        ensure!(self.early_refusals.len() < MAX_EARLY_REFUSALS, Ignored::Untimely);
        ensure!(!self.early_refusals.contains(refusal), Ignored::Untimely);
        self.early_refusals.push(refusal.clone());
        Ok(())
    }

    pub fn hold_news(&mut self, inbound: &Inbound) -> Result<()> {
        let may_send_it = |sealed: &Sealed| match inbound.message_type() {
            MessageType::Result => sealed.selection.worker() == inbound.author(),
            _ => sealed.selection.commitment(inbound.author()).is_some(),
        };
        let is_first = self.early_news.iter().all(|held| held.pubkey != inbound.author());
        ensure!(is_first && self.candidates.iter().any(may_send_it), Ignored::Untimely);
        self.early_news.push(inbound.event().clone());
        Ok(())
    }

    /// Whether a selection holds this very commitment.
    pub fn is_named_by(&self, sealed: &Sealed) -> bool {
        sealed.selection.commitments.iter().any(|commitment| commitment.event.id == self.commitment.id)
    }

    /// Refuses a selection if that can be done without asking the mint.
    pub fn screen(&self, request: &Signed<Request>, sealed: &Sealed, env: &Env) -> Result<(), Refusal> {
        ensure!(!self.cancelled && !sealed.selection.is_withdrawn, Refusal::new(RefusalCode::Cancelled));
        ensure!(env.now <= request.terms.expires_at, Refusal::new(RefusalCode::Expired));
        let has_usable_headers = sealed.notary_headers(request, env.identity).is_ok();
        ensure!(has_usable_headers, Refusal::because(RefusalCode::Unsupported, Reason::BadContext));
        check_tokens(request, sealed, self.commitment.pubkey, |expected| expected.screen(env.now, env.timing))?;
        Ok(())
    }

    /// Checks a selection against the mint's report, and sends the acceptance.
    pub fn accept(
        &self,
        request: &Signed<Request>,
        sealed: &Sealed,
        mint: &MintReport,
        Step { env, outbox }: &mut Step,
    ) -> Result<AcceptedBounty, Refusal> {
        let own = self.commitment.pubkey;
        let verify = |expected: Expected| expected.verify_unspent(mint, env.now, env.timing);
        let (escrow, fee) = check_tokens(request, sealed, own, verify)?;
        let acceptance = Acceptance::sign(request, sealed, env);
        let route = sealed.selection.route_from(own, request);
        outbox.remove(self.commitment.id);
        if !route.mailboxes.is_empty() {
            // The Worker's time runs from now, so the Requester must not be able to keep the selection from it, or from
            // the other Oracles. It could else have this one drop the Worker just as another witnesses the page.
            outbox.resend(&sealed.event, sealed.selection.route_to_parties(request));
        }
        outbox.send(&acceptance, route, sealed.selection.deadline);
        let fee = fee.map(|token| (token, self.fee_secret.clone()));
        let tally = if sealed.selection.is_a_batch() { escrow.fee_ppk(mint).map(Tally::new) } else { None };
        Ok(AcceptedBounty::new(sealed.clone(), acceptance, self.key_for(sealed), fee, tally))
    }

    /// The events that overtook the acceptance.
    pub fn early_events(&self) -> impl Iterator<Item = Inbound> {
        self.early_refusals.iter().chain(&self.early_news).filter_map(|event| Inbound::new(event.clone()).ok())
    }
}

/// Runs one check on the escrow and, if a fee is due, on the fee token. Gives what it made of each.
fn check_tokens<T>(
    request: &Signed<Request>,
    sealed: &Sealed,
    own: PublicKey,
    check: impl Fn(Expected) -> Result<T, EscrowFault>,
) -> Result<(T, Option<T>), Refusal> {
    let escrow =
        check(sealed.expected_escrow(request)).map_err(|fault| Refusal::because(RefusalCode::BadEscrow, fault))?;
    if sealed.selection.commitment(own).is_some_and(|commitment| sealed.selection.fee_of(commitment) == Amount::ZERO) {
        return Ok((escrow, None));
    }
    let fee = sealed.expected_fee(request, own).ok_or(Refusal::new(RefusalCode::BadFee))?;
    let fee = check(fee).map_err(|fault| Refusal::because(RefusalCode::BadFee, fault))?;
    Ok((escrow, Some(fee)))
}
