//! Taking back an escrow that its Oracles have returned, with the fees of those that did not accept.

use earnest_protocol::requester::{Outcome, Requester, Task};
use earnest_protocol::{Amount, BountyId, Input, KeySecret, Machine, Party, Unlock};
use earnest_wallet::Returned;
use futures_util::future::join_all;

use super::RequesterEngine;
use crate::node::token;
use crate::release::OraclesPart;
use crate::{Error, Node, Result};

/// Finishes the returns of these bounties that an earlier run began. One that fails again is left to its own task.
pub(super) async fn finish_returns(engine: &RequesterEngine, ids: &[BountyId]) {
    let mut requesters: Vec<_> = ids.iter().filter_map(|id| engine.load(*id).ok()).map(|state| state.machine).collect();
    requesters.retain(|requester| requester.tasks().contains(&Task::Reclaim));
    let finish = async |requester: &Requester| {
        let outcome = reclaim(&engine.node, requester).await?;
        engine.step(requester.id(), Input::Outcome(outcome))
    };
    // All at once, so that they share a swap.
    join_all(Vec::from_iter(requesters.iter().map(finish))).await;
}

pub(super) async fn reclaim(node: &Node, requester: &Requester) -> Result<Outcome> {
    let funded = requester.funded().ok_or_else(Error::withdrawn)?;
    let reclaim = funded.reclaim().ok_or_else(Error::withdrawn)?;
    let id = requester.id();
    let try_number = funded.selection().try_number;
    let mut own_keys = requester.return_secrets(funded.selection());
    if funded.selection().is_a_batch() {
        // Its rest can be dust, which waits in the wallet past the locktime. Many mints then take only this key.
        own_keys.push(requester.refund_secret().clone());
    }

    let escrow_part = OraclesPart::new(reclaim.escrow, reclaim.unlock);
    let mut returned = vec![Returned {
        idempotency_key: format!("return {id} {try_number}"),
        token: token(reclaim.escrow)?,
        release: escrow_part.release(),
        signers: own_keys.iter().map(KeySecret::expose).collect(),
    }];
    let fee_parts = reclaim.fees.iter().map(|(fee, signatures)| (*fee, Unlock::Signatures(vec![signatures.to_vec()])));
    let fee_parts: Vec<_> = fee_parts.map(|(fee, unlock)| (fee, OraclesPart::new(fee, &unlock))).collect();
    for (place, (fee, part)) in fee_parts.iter().enumerate() {
        let idempotency_key = format!("return fee {id} {place}");
        returned.push(Returned { idempotency_key, token: token(fee)?, release: part.release(), signers: Vec::new() });
    }

    let netted = node.wallet.take_back(&requester.request().terms.mint, returned).await?;
    let fees = netted[1..].iter().fold(Amount::ZERO, |sum, fee| sum + *fee);
    Ok(Outcome::Returned { try_number, escrow: netted[0], fees })
}
