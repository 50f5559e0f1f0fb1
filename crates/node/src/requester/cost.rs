//! What a bounty costs its Requester.

use earnest_protocol::Amount;
use earnest_protocol::requester::FundedBounty;
use earnest_wallet::Operation;

/// What has left the wallet for a bounty and is not expected back. Until a refund, that refund's own fee is missing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Cost {
    /// What the Worker nets, which is nothing without an approval.
    pub worker: Amount,
    /// The fees of the Oracles that have accepted.
    pub oracles: Amount,
    /// The mint's fees for locking the money, and for collecting it or taking it back.
    pub mint: Amount,
    pub total: Amount,
}

impl Cost {
    /// `lock` is the wallet's operation that locked the bounty's money.
    pub(super) fn of(funded: &FundedBounty, lock: &Operation) -> Self {
        let price = funded.selection().quote.amount.to_u64();
        let worker = if funded.is_approved() { price } else { 0 };
        let oracles = funded.fees_taken().to_u64();
        let unclaimed = (price - worker) + (funded.fees_locked().to_u64() - oracles);
        let returned = funded.refunded().map_or(unclaimed, u64::from);
        let total = (lock.amount.to_u64() + lock.fee.to_u64()).saturating_sub(returned);
        // An Oracle may have accepted, and then let its fee run out.
        let oracles = oracles.min(total.saturating_sub(worker));
        let mint = total.saturating_sub(worker + oracles);
        Self { worker: worker.into(), oracles: oracles.into(), mint: mint.into(), total: total.into() }
    }
}
