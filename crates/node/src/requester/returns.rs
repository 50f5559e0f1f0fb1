//! Taking back an escrow that its Oracles have returned, with the fees of those that did not accept.

use earnest_protocol::requester::{Outcome, Requester};
use earnest_protocol::{Amount, KeySecret, Machine, Party, Unlock};
use earnest_wallet::Returned;

use crate::node::token;
use crate::release::OraclesPart;
use crate::{Error, Node, Result};

pub(super) async fn reclaim(node: &Node, requester: &Requester) -> Result<Outcome> {
    let funded = requester.funded().ok_or_else(Error::withdrawn)?;
    let reclaim = funded.reclaim().ok_or_else(Error::withdrawn)?;
    let id = requester.id();
    let try_number = funded.selection().try_number;
    let own_keys = requester.return_secrets(funded.selection());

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
