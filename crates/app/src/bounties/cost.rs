//! What a bounty has cost, and what one would cost.

use std::time::Duration;

use earnest_directory::InfoFetcher;
use earnest_net::Address;
use earnest_protocol::oracle::fee_for;
use earnest_protocol::requester::Ending;
use earnest_wallet::MintUrl;
use nostr::PublicKey;
use schemars::JsonSchema;
use serde::Serialize;

use crate::{Home, ListedOracle, NewBounty};

/// How long an estimate waits for the relays and the mint, before it assumes what they would say.
const LOOKUP_TIME: Duration = Duration::from_secs(3);
/// The fee that is assumed of an unknown mint, in thousandths of a sat for each proof.
const ASSUMED_FEE_PPK: u64 = 100;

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

/// What a bounty would cost if it were approved.
pub(super) struct Estimate {
    pub(super) cost: Cost,
    /// Where each part of the cost comes from, as sentences.
    pub(super) basis: String,
    /// How the bounty would end, if too few of its Oracles charge as little as it allows.
    pub(super) obstacle: Option<Ending>,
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
    fn of_approved(pay: u64, oracle_fees: &[u64], fee_ppk: u64) -> Self {
        // An amount takes one proof for each of its binary ones.
        let swap_fee = |amount: u64| fee_ppk.saturating_mul(amount.count_ones().into()).div_ceil(1000);
        let oracles = oracle_fees.iter().copied().fold(0, u64::saturating_add);
        let collecting = oracle_fees.iter().copied().map(swap_fee).fold(swap_fee(pay), u64::saturating_add);
        let locked = pay.saturating_add(oracles).saturating_add(collecting);
        let locking = swap_fee(locked);
        Self { worker: pay, oracles, mint: collecting.saturating_add(locking), total: locked.saturating_add(locking) }
    }
}

impl Home {
    /// Estimates from what the mint and the Oracles publish, without the wallet. `named` are the Oracles to look up.
    pub(super) async fn estimate(&self, new: &NewBounty, named: &[PublicKey]) -> Estimate {
        let (announced, stated_ppk) = tokio::join!(self.announcements(named), self.stated_fee_ppk(new.mint.as_ref()));
        let limit = new.fee_limit();
        let fee_of = |oracle: &PublicKey| match announced.iter().find(|listed| listed.pubkey == *oracle) {
            Some(listed) => fee_for(new.bid.into(), listed.fee_ppm).to_u64(),
            None => limit,
        };
        let mut fees: Vec<_> = new.panel.oracles.iter().map(fee_of).collect();
        fees.sort_unstable();
        let affordable = fees.partition_point(|fee| *fee <= limit);
        let quorum = new.panel.quorum;
        let obstacle =
            (affordable < quorum).then(|| Ending::FeeTooHigh { fee: fees[affordable].into(), limit: limit.into() });
        // Whichever Oracles commit first are hired, so the dearest of those that can be are counted.
        let candidates = &fees[..affordable.max(quorum)];
        let hired =
            if new.panel.hires_no_spares { quorum } else { new.panel.escrow_type.largest_panel(candidates.len()) };
        let cost =
            Cost::of_approved(new.bid, &candidates[candidates.len() - hired..], stated_ppk.unwrap_or(ASSUMED_FEE_PPK));

        let of_oracles = match announced.len() {
            0 => format!("No Oracle's fee is known, so each counts with the most that you allow, {limit}."),
            known if known == fees.len() => "The Oracles' fees are those that they announce.".into(),
            _ => format!("The Oracles' fees are those that they announce, or else the most that you allow, {limit}."),
        };
        let of_mint = match stated_ppk {
            Some(ppk) => format!("The mint states a fee of {ppk} ppk."),
            None => {
                format!("The mint's fee is taken to be {ASSUMED_FEE_PPK} ppk; name a mint that answers for its own.")
            }
        };
        Estimate { cost, basis: format!("{of_oracles} {of_mint}"), obstacle }
    }

    /// The announcements of those of the Oracles that can be found in time.
    async fn announcements(&self, oracles: &[PublicKey]) -> Vec<ListedOracle> {
        if oracles.is_empty() {
            return Vec::new();
        }
        let mut listed = self.announced_oracles(LOOKUP_TIME).await.unwrap_or_default();
        listed.retain(|one| oracles.contains(&one.pubkey));
        listed
    }

    /// The mint counts as a stranger's address, since a model can name it.
    async fn stated_fee_ppk(&self, mint: Option<&MintUrl>) -> Option<u64> {
        let address = Address::learnt(mint?.to_string().parse().ok()?);
        let net = self.net().ok()?;
        tokio::time::timeout(LOOKUP_TIME, InfoFetcher::fetch_now(&net, &address)).await.ok()?.ok()?.info.fee_ppk
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_swap_is_counted_and_no_sum_overflows() {
        assert_eq!(Cost::of_approved(100, &[3], 100), Cost { worker: 100, oracles: 3, mint: 3, total: 106 });
        assert_eq!(Cost::of_approved(100, &[3, 0], 0), Cost { worker: 100, oracles: 3, mint: 0, total: 103 });
        assert_eq!(Cost::of_approved(u64::MAX, &[u64::MAX; 2], u64::MAX).total, u64::MAX);
    }
}
