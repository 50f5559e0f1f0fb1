//! What a bounty has cost, and what one would cost.

use earnest_protocol::oracle::fee_for;
use earnest_protocol::requester::Ending;
use earnest_wallet::LockFees;
use nostr::PublicKey;
use schemars::JsonSchema;
use serde::Serialize;

use crate::NewBounty;

/// The fee that is assumed of an unknown mint, in thousandths of a sat for each proof.
pub(super) const ASSUMED_FEE_PPK: u64 = 100;

/// The sats that a bounty takes from the wallet for good, by who gets them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Cost {
    /// What the Worker nets, which is nothing without an approval.
    pub worker: u64,
    /// The fees of the Oracles that have accepted.
    pub oracles: u64,
    /// The mint's fees for locking the money, and for collecting it or taking it back.
    pub mint: u64,
    /// The sum of those. Money that is still locked and is expected back is no part of it.
    pub total: u64,
}

impl From<earnest_node::Cost> for Cost {
    fn from(cost: earnest_node::Cost) -> Self {
        Self {
            worker: cost.worker.to_u64(),
            oracles: cost.oracles.to_u64(),
            mint: cost.mint.to_u64(),
            total: cost.total.to_u64(),
        }
    }
}

impl Cost {
    /// The cost of this pay and these fees. One swap locks them all, and one collects each.
    fn of_approved(pay: u64, oracle_fees: &[u64], mint: &LockFees) -> Self {
        let oracles = oracle_fees.iter().copied().fold(0, u64::saturating_add);
        let collecting =
            oracle_fees.iter().map(|fee| mint.collecting(*fee)).fold(mint.collecting(pay), u64::saturating_add);
        let locked = pay.saturating_add(oracles).saturating_add(collecting);
        let locking = mint.locking(locked);
        Self { worker: pay, oracles, mint: collecting.saturating_add(locking), total: locked.saturating_add(locking) }
    }
}

/// Works out what a bounty would cost, from its terms and from what its Oracles announce.
pub(super) struct Pricing<'a> {
    new: &'a NewBounty,
    /// Each listed Oracle's fee in millionths of the bid. One that is not known counts with the most that is allowed.
    fees_ppm: Vec<Option<u32>>,
}

impl<'a> Pricing<'a> {
    pub(super) fn new(new: &'a NewBounty, announced_ppm: impl Fn(&PublicKey) -> Option<u32>) -> Self {
        Self { new, fees_ppm: new.panel.oracles.iter().map(announced_ppm).collect() }
    }

    /// The cost if every Oracle charged the most that the bounty allows.
    pub(super) fn at_the_fee_limit(new: &'a NewBounty) -> Self {
        Self::new(new, |_| None)
    }

    /// The cost if the first Worker quotes the whole bid and is approved. The wallet needs this much to hire anyone.
    pub(super) fn cost(&self, mint: &LockFees) -> Cost {
        self.cost_at(self.new.bid, mint)
    }

    /// That cost with the mint's fees for all further tries, each of which takes an escrow back and locks another.
    pub(super) fn cost_with_all_tries(&self, mint: &LockFees) -> u64 {
        let collecting = mint.collecting(self.new.bid);
        let of_one = collecting.saturating_add(mint.locking_again(self.new.bid.saturating_add(collecting)));
        let further_tries = self.new.most_tries().saturating_sub(1);
        self.cost(mint).total.saturating_add(of_one.saturating_mul(further_tries.into()))
    }

    /// The largest bid that `held` sats pay for on the same terms, which is 0 if there is none.
    pub(super) fn largest_bid(&self, held: u64, mint: &LockFees) -> u64 {
        let mut affordable = 0;
        let mut too_dear = held.saturating_add(1);
        while too_dear - affordable > 1 {
            let bid = affordable.midpoint(too_dear);
            if self.cost_at(bid, mint).total <= held {
                affordable = bid;
            } else {
                too_dear = bid;
            }
        }
        affordable
    }

    /// How the bounty would end, if too few of its Oracles charge as little as it allows.
    pub(super) fn obstacle(&self) -> Option<Ending> {
        let limit = self.new.fee_limit(self.new.bid);
        let fees = self.rising_fees(self.new.bid);
        let fee = fees.into_iter().take(self.new.panel.quorum).find(|fee| *fee > limit)?;
        Some(Ending::FeeTooHigh { fee: fee.into(), limit: limit.into() })
    }

    /// Where the Oracles' part of the cost comes from, as a sentence.
    pub(super) fn basis(&self) -> String {
        let limit = self.new.fee_limit(self.new.bid);
        match self.fees_ppm.iter().flatten().count() {
            0 => format!("No Oracle's fee is known, so each counts with the most that you allow, {limit}."),
            known if known == self.fees_ppm.len() => "The Oracles' fees are those that they announce.".into(),
            _ => format!("The Oracles' fees are those that they announce, or else the most that you allow, {limit}."),
        }
    }

    fn cost_at(&self, bid: u64, mint: &LockFees) -> Cost {
        let panel = &self.new.panel;
        let limit = self.new.fee_limit(bid);
        let mut fees = self.rising_fees(bid);
        fees.retain(|fee| *fee <= limit);
        // With too few left the bounty cannot go on, unless Oracles come down to the limit.
        fees.resize(fees.len().max(panel.quorum), limit);
        // Whichever Oracles commit first are hired, so the dearest of those that can be are counted.
        let hired = if panel.hires_no_spares { panel.quorum } else { panel.escrow_type.largest_panel(fees.len()) };
        Cost::of_approved(bid, &fees[fees.len() - hired..], mint)
    }

    fn rising_fees(&self, bid: u64) -> Vec<u64> {
        let fee = |ppm: &Option<u32>| ppm.map_or(self.new.fee_limit(bid), |ppm| fee_for(bid.into(), ppm).to_u64());
        let mut fees: Vec<_> = self.fees_ppm.iter().map(fee).collect();
        fees.sort_unstable();
        fees
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_swap_is_counted_and_no_sum_overflows() {
        let cost = |pay, fees: &[u64], ppk| Cost::of_approved(pay, fees, &LockFees::without_wallet(ppk));
        assert_eq!(cost(100, &[3], 100), Cost { worker: 100, oracles: 3, mint: 3, total: 106 });
        assert_eq!(cost(100, &[3, 0], 0), Cost { worker: 100, oracles: 3, mint: 0, total: 103 });
        assert_eq!(cost(u64::MAX, &[u64::MAX; 2], u64::MAX).total, u64::MAX);
    }
}
