//! How many proofs a selection has room for. It has to be known before any money is locked.

use nostr::{JsonUtil, PublicKey};

use super::payload::MAX_PLAINTEXT;
use super::{Request, Selection};
use crate::escrow::MAX_PROOFS;
use crate::{Amount, Lock, Signed};

/// The CBOR around a secret: its amount, signature and DLEQ proof.
const PROOF_BYTES: usize = 180;
/// The CBOR around a token's proofs and mint, and the key under which it is filed.
const TOKEN_BYTES: usize = 130;
/// The field names, keys and times around the tokens and the events.
const OVERHEAD_BYTES: usize = 450;
/// The version, nonce, length and MAC of NIP-44.
const SEAL_BYTES: usize = 67;
/// An event's fields besides its content, and the tags that every selection has.
const ENVELOPE_BYTES: usize = 530;
/// The `p` and `key` tags of one reader.
pub const READER_BYTES: usize = 340;

/// A proof under the lock of one Oracle, as it stands in a token's text.
const BATCH_PROOF_BYTES: usize = 860;
/// All of a batch's selection but its escrow's proofs, its URLs and its private terms: an Oracle's fee token, and a
/// quote and a commitment that each list several relays.
const BATCH_OVERHEAD_BYTES: usize = 7500;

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
    /// Whether some of its proofs have to add up to any part of that.
    pub is_divisible: bool,
    pub most_proofs: usize,
}

impl TokenPlan {
    /// A plan with the fewest proofs that can make up `net`, or `None` if the lock allows fewer still.
    fn new(fee_of: Option<PublicKey>, lock: Lock, net: Amount, is_divisible: bool) -> Option<Self> {
        let most_proofs = if is_divisible { divisible_proofs(net.to_u64()) } else { few_proofs(net.to_u64()) };
        (most_proofs <= lock.most_proofs()).then_some(Self { fee_of, lock, net, is_divisible, most_proofs })
    }
}

impl Selection {
    /// The escrow and the fee tokens to lock, or `None` if they would not fit into an event.
    pub fn token_plans(&self, request: &Signed<Request>) -> Option<Vec<TokenPlan>> {
        self.token_plans_within(request, |_| true)
    }

    /// Like [`Self::token_plans`], for relays that carry less than the protocol allows.
    pub fn token_plans_within(
        &self,
        request: &Signed<Request>,
        is_carried: impl Fn(EventSize) -> bool,
    ) -> Option<Vec<TokenPlan>> {
        let mut plans = vec![TokenPlan::new(None, self.escrow_lock(request), self.quote.amount, self.is_a_batch())?];
        for commitment in self.commitments.iter().filter(|commitment| self.fee_of(commitment) > Amount::ZERO) {
            let lock = self.fee_lock(request, commitment);
            plans.push(TokenPlan::new(Some(commitment.author()), lock, commitment.fee_sats, false)?);
        }
        let fixed_bytes = self.bytes_besides_tokens();
        let mint_bytes = request.terms.mint.to_string().len();
        for proofs_for in [ample_proofs, few_proofs] {
            let mut plaintext = fixed_bytes;
            for plan in &mut plans {
                if !plan.is_divisible {
                    plan.most_proofs = proofs_for(plan.net.to_u64()).min(plan.lock.most_proofs());
                }
                let proof_bytes = PROOF_BYTES + plan.lock.secret(&[0; 32]).len();
                plaintext += (TOKEN_BYTES + mint_bytes + plan.most_proofs * proof_bytes) * 4 / 3;
            }
            if plaintext <= MAX_PLAINTEXT && is_carried(self.size_when_sealed(plaintext)) {
                return Some(plans);
            }
        }
        None
    }

    fn bytes_besides_tokens(&self) -> usize {
        let events = self.commitments.iter().map(|commitment| &commitment.event).chain([&self.quote.event]);
        OVERHEAD_BYTES
            + events.map(|event| event.as_json().len()).sum::<usize>()
            + json_bytes(&self.return_keys)
            + self.target_url.as_ref().map_or(0, json_bytes)
            + self.pages.iter().map(|url| json_bytes(url) + 1).sum::<usize>()
            + self.encrypted_context.as_ref().map_or(0, json_bytes)
            + self.encrypted_login.as_ref().map_or(0, json_bytes)
            + self.private_terms.as_ref().map_or(0, json_bytes)
    }

    fn size_when_sealed(&self, plaintext: usize) -> EventSize {
        // NIP-44 pads to an eighth of the next power of two.
        let padded = plaintext.next_multiple_of(plaintext.next_power_of_two() / 8);
        let content = (padded + SEAL_BYTES).div_ceil(3) * 4;
        EventSize { json: content + ENVELOPE_BYTES + READER_BYTES * (self.commitments.len() + 1), content }
    }
}

pub(crate) fn json_bytes(value: &impl serde::Serialize) -> usize {
    serde_json::json!(value).to_string().len()
}

/// The bytes of JSON that a batch with this bid in all has for its URLs and its private terms.
pub fn room_for_urls(bid: u64) -> usize {
    MAX_PLAINTEXT.saturating_sub(BATCH_OVERHEAD_BYTES + divisible_proofs(bid) * BATCH_PROOF_BYTES)
}

/// How many proofs can pay any part of `net`, under mint fees of up to a sat a proof: each power of two below it, and
/// as many again for what those lack.
fn divisible_proofs(net: u64) -> usize {
    2 * net.saturating_add(MAX_PROOFS as u64).ilog2() as usize
}

/// How many proofs make up `net` under mint fees of several sats a proof.
fn ample_proofs(net: u64) -> usize {
    (net.checked_ilog2().unwrap_or(0) as usize + 3).max(8)
}

/// How many proofs make up `net` under mint fees of up to a sat a proof.
fn few_proofs(net: u64) -> usize {
    let is_enough = |count: &u32| (0..=*count).all(|fee| net.saturating_add(fee.into()).count_ones() <= *count);
    (1..u64::BITS).find(is_enough).unwrap_or(u64::BITS) as usize
}
