//! How many proofs a selection has room for. It has to be known before any money is locked.

use nostr::{JsonUtil, PublicKey};

use super::payload::MAX_PLAINTEXT;
use super::{Request, Selection};
use crate::{Amount, Lock, Signed};

/// The CBOR around a secret: its amount, signature and DLEQ proof.
const PROOF_BYTES: usize = 180;
/// The CBOR around a token's proofs and mint, and the key under which it is filed.
const TOKEN_BYTES: usize = 130;
/// The field names, keys and times around the tokens and the events.
const OVERHEAD_BYTES: usize = 400;
/// The version, nonce, length and MAC of NIP-44.
const SEAL_BYTES: usize = 67;
/// An event's fields besides its content, and the tags that every selection has.
const ENVELOPE_BYTES: usize = 500;
/// The `p` and `key` tags of one reader.
const READER_BYTES: usize = 340;

/// The most bytes that an event may come to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct EventSize {
    pub json: usize,
    pub content: usize,
}

/// One token that a selection needs.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TokenPlan {
    /// The Oracle whose fee it is. `None` for the escrow, which comes first.
    pub fee_of: Option<PublicKey>,
    pub lock: Lock,
    /// What its payee has to be left with.
    pub net: Amount,
    pub most_proofs: usize,
}

impl Selection {
    /// `None` if they would not fit into an event.
    pub fn token_plans(&self, request: &Signed<Request>) -> Option<Vec<TokenPlan>> {
        self.token_plans_within(request, |_| true)
    }

    /// For relays that carry less than the protocol allows.
    pub fn token_plans_within(
        &self,
        request: &Signed<Request>,
        is_carried: impl Fn(EventSize) -> bool,
    ) -> Option<Vec<TokenPlan>> {
        let fees = self.commitments.iter().filter(|commitment| commitment.fee_sats > Amount::ZERO);
        let fees = fees.map(|commitment| (Some(commitment.author()), self.fee_lock(commitment), commitment.fee_sats));
        let tokens: Vec<_> = [(None, self.escrow_lock(request), self.quote.amount)].into_iter().chain(fees).collect();

        let events = self.commitments.iter().map(|commitment| &commitment.event).chain([&self.quote.event]);
        let private = self.target_url.iter().map(url::Url::as_str).chain(self.encrypted_context.as_deref());
        let fixed_bytes = OVERHEAD_BYTES
            + events.map(|event| event.as_json().len()).sum::<usize>()
            + private.map(|text| serde_json::json!(text).to_string().len()).sum::<usize>()
            + self.private_terms.as_ref().map_or(0, |terms| serde_json::json!(terms).to_string().len());
        let mint_bytes = request.terms.mint.to_string().len();
        let text_bytes = |part: &TokenPlan| {
            (TOKEN_BYTES + mint_bytes + part.most_proofs * (PROOF_BYTES + part.lock.secret(&[0; 32]).len())) * 4 / 3
        };
        [ample_proofs, few_proofs].into_iter().find_map(|proofs_for| {
            let part = |(fee_of, lock, net): (_, Lock, Amount)| {
                let most_proofs = proofs_for(net.to_u64()).min(lock.most_proofs());
                (few_proofs(net.to_u64()) <= lock.most_proofs()).then_some(TokenPlan { fee_of, lock, net, most_proofs })
            };
            let token_plans: Vec<_> = tokens.iter().cloned().map(part).collect::<Option<_>>()?;
            let plaintext = fixed_bytes + token_plans.iter().map(text_bytes).sum::<usize>();
            (plaintext <= MAX_PLAINTEXT && is_carried(self.size_when_sealed(plaintext))).then_some(token_plans)
        })
    }

    fn size_when_sealed(&self, plaintext: usize) -> EventSize {
        // NIP-44 pads to an eighth of the next power of two.
        let padded = plaintext.next_multiple_of(plaintext.next_power_of_two() / 8);
        let content = (padded + SEAL_BYTES).div_ceil(3) * 4;
        EventSize { json: content + ENVELOPE_BYTES + READER_BYTES * (self.commitments.len() + 1), content }
    }
}

/// Enough under mint fees of several sats a proof.
fn ample_proofs(net: u64) -> usize {
    (net.checked_ilog2().unwrap_or(0) as usize + 3).max(8)
}

/// Enough under mint fees of up to a sat a proof.
fn few_proofs(net: u64) -> usize {
    let is_enough = |count: &u32| (0..=*count).all(|fee| net.saturating_add(fee.into()).count_ones() <= *count);
    (1..u64::BITS).find(is_enough).unwrap_or(u64::BITS) as usize
}
