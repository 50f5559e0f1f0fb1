//! What of a try's money is still locked, whose it is, and when it is taken back.

use nostr::secp256k1::schnorr::Signature;
use nostr::{PublicKey, Timestamp};

use super::{FundedBounty, LockState};
use crate::{Amount, RETAIN, Timing, TokenText, Unlock};

/// What takes a returned escrow back, besides the Requester's own keys.
pub struct Reclaim<'a> {
    pub escrow: &'a TokenText,
    pub unlock: &'a Unlock,
    /// The fee tokens that came back with it, each with its Oracle's signatures.
    pub fees: Vec<(&'a TokenText, &'a [Signature])>,
}

impl FundedBounty {
    /// Whether money is still locked that is expected to come back.
    pub(super) fn awaits_money(&self) -> bool {
        let is_all_back = self.way_back.netted().is_some() && self.fees_due_back() == Amount::ZERO;
        (!self.is_approved() || self.has_a_rest()) && !is_all_back && !self.is_settled()
    }

    /// What is released to the Worker.
    pub fn pay(&self) -> Amount {
        let quote = self.selection.quote.amount;
        match self.panel.proven_pages() {
            _ if !self.is_approved() => Amount::ZERO,
            Some(pages) => self.selection.pay_for(pages),
            // Only the mint shows the approval, by what it had left to refund.
            None if self.selection.is_a_batch() => {
                quote.to_u64().saturating_sub(self.refunded().unwrap_or_default().to_u64()).into()
            }
            None => quote,
        }
    }

    /// Whether an approval leaves part of the escrow to the Requester, as that of a batch with unproven pages does.
    pub fn has_a_rest(&self) -> bool {
        self.panel.proven_pages().is_some_and(|pages| pages < self.selection.pages.len())
    }

    /// Whether nothing of it is locked any more.
    pub fn is_settled(&self) -> bool {
        matches!(self.lock_state, LockState::Refunded(_))
    }

    /// When whatever is unspent is taken back. Money that others have earned is left to them for long.
    pub fn refund_at(&self, timing: Timing) -> Timestamp {
        // A mint opens the refund path only once its clock is strictly past the locktime.
        self.selection.locktime + if self.awaits_money() { timing.skew.min(self.skew).max(1) } else { RETAIN }
    }

    /// [`Self::refund_at`], for as long as money is expected to come back.
    pub fn expected_refund_at(&self, timing: Timing) -> Option<Timestamp> {
        self.awaits_money().then(|| self.refund_at(timing))
    }

    /// Whether the refund is to be made now. A return that is under way has the escrow until the mint has answered.
    pub fn is_refund_due(&self, now: Timestamp, timing: Timing) -> bool {
        !self.is_settled() && self.way_back.unlock().is_none() && self.refund_at(timing) <= now
    }

    /// The fees of the Oracles that have accepted. Each takes its own then, whatever comes of the bounty.
    pub fn fees_taken(&self) -> Amount {
        self.fees_of(|oracle| self.panel.has_acceptance_of(oracle))
    }

    /// The fees that are still locked for Oracles that have not accepted.
    pub(super) fn fees_due_back(&self) -> Amount {
        let own =
            self.fees_of(|oracle| self.tokens.fees.contains_key(&oracle) && !self.panel.has_acceptance_of(oracle));
        own + self.earlier_fees_due
    }

    fn fees_of(&self, counts: impl Fn(PublicKey) -> bool) -> Amount {
        let commitments = self.selection.commitments.iter().filter(|commitment| counts(commitment.author()));
        commitments.map(|one| self.selection.fee_of(one).to_u64()).fold(0, u64::saturating_add).into()
    }

    /// What is still locked and is nobody else's, before the mint's fee for taking it back.
    pub fn due_back(&self) -> Amount {
        if self.is_settled() {
            return Amount::ZERO;
        }
        let is_returned = self.way_back.netted().is_some();
        self.fees_due_back() + if is_returned { Amount::ZERO } else { self.selection.quote.amount - self.pay() }
    }

    /// What has come back, by a return or a refund. `None` while the escrow may still be locked.
    pub fn refunded(&self) -> Option<Amount> {
        match (self.way_back.netted(), self.lock_state) {
            (returned, LockState::Refunded(refunded)) => Some(returned.unwrap_or_default() + refunded),
            (returned, _) => returned,
        }
    }

    /// The Oracles' returns, from when they are complete until the wallet has used them.
    pub fn reclaim(&self) -> Option<Reclaim<'_>> {
        let fee = |(oracle, signatures)| Some((self.tokens.fees.get(oracle)?, Vec::as_slice(signatures)));
        let fees = self.way_back.fee_signatures().iter().filter_map(fee).collect();
        let unlock = self.way_back.unlock()?;
        Some(Reclaim { escrow: unlock.part_of(&self.tokens.escrow), unlock, fees })
    }
}
