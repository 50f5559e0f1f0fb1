//! What a bounty costs its Requester.

use earnest_protocol::requester::Requester;
use earnest_protocol::{Amount, Machine};
use earnest_wallet::State;

use super::lock_key;
use crate::{Node, Result};

/// What has left the wallet for a bounty and is not expected back. Until a refund, that refund's own fee is missing.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Cost {
    /// What the Worker nets, which is nothing without an approval.
    pub worker: Amount,
    /// The fees of the Oracles that have accepted.
    pub oracles: Amount,
    /// The mint's fees for locking the money, and for collecting it or taking it back.
    pub mint: Amount,
    pub total: Amount,
}

impl Node {
    /// What has left the wallet for all tries of a bounty, and has not come back so far.
    pub fn outlay(&self, requester: &Requester) -> Result<u64> {
        let mut outlay = 0u64;
        for one in requester.tries() {
            let lock = self.wallet.operation_with_key(&lock_key(requester.id(), one.selection().try_number))?;
            if let Some(lock) = lock.filter(|lock| lock.state == State::Finalized) {
                outlay += lock.amount.to_u64() + lock.fee.to_u64();
            } else if one.has_a_rest() && one.refunded().is_some() {
                // The batch was restored, and the lost home may have taken its rest back already.
                outlay += one.pay().to_u64() + one.selection().fees().to_u64();
                continue;
            } else {
                // The bounty was restored, and the mint's fee for its lock is not known.
                outlay += one.selection().quote.amount.to_u64() + one.selection().fees().to_u64();
            }
            outlay = outlay.saturating_sub(one.refunded().unwrap_or_default().to_u64());
        }
        Ok(outlay)
    }

    /// `None` unless money has been locked.
    pub fn cost_of(&self, requester: &Requester) -> Result<Option<Cost>> {
        let tries = requester.tries();
        let (Some(first), Some(last)) = (tries.first(), tries.last()) else { return Ok(None) };
        let worker = last.pay().to_u64();
        let total = self.outlay(requester)?.saturating_sub(last.due_back().to_u64());
        // An Oracle may have accepted, and then let its fee run out.
        let oracles = first.fees_taken().to_u64().min(total.saturating_sub(worker));
        let mint = total.saturating_sub(worker + oracles);
        Ok(Some(Cost { worker: worker.into(), oracles: oracles.into(), mint: mint.into(), total: total.into() }))
    }
}
