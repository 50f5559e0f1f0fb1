//! Locking a bounty's escrow and its Oracles' fees.

use earnest_protocol::message::{EscrowType, Selection, TokenPlan, Tokens};
use earnest_protocol::requester::{Outcome, Requester};
use earnest_protocol::{Amount, BountyId, Machine, MintUrl, Party, RETAIN, TokenText};
use earnest_wallet::{CurrencyUnit, Error as WalletError, LockedPart, Profile};

use super::RequesterRole;
use super::relay_limits::{Obstacle, plans_that_arrive};
use crate::engine::Engine;
use crate::{Error, Node};

const RELAY_RETRIES: u32 = 2;
const TOO_LARGE_FOR_THE_RELAYS: &str =
    "your relays, or the Oracles', take no event as large as the one that carries it; use a relay that takes 64 kB";

/// The wallet's idempotency key for a bounty's one lock.
pub fn lock_key(id: BountyId) -> String {
    format!("lock {id}")
}

/// Locks the money of the Requester's selection, or makes sure that it never will be. An error is one that can pass.
pub(super) async fn fund(
    engine: &Engine<RequesterRole>,
    requester: &Requester,
    failures: u32,
) -> Result<Outcome, Error> {
    let node = &engine.node;
    let request = requester.request();
    let selection = requester.funding().ok_or_else(Error::withdrawn)?;
    node.known_oracles.learn_from_selection(selection, |_| true);
    let plans = plans_that_arrive(&*node.transport, selection, request).await;
    // Read anew, as the bounty may have been cancelled while the relays were asked.
    let is_wanted = engine.load(requester.id())?.machine.wants_funding(node.now());
    let why_not = match plans {
        _ if !is_wanted => "the request is over".to_owned(),
        Err(Obstacle::Unanswered) if failures < RELAY_RETRIES => {
            return Err(Error::Delayed("a relay that is needed does not say what it takes".into()));
        }
        Err(_) => TOO_LARGE_FOR_THE_RELAYS.to_owned(),
        Ok(plans) => match node.lock(requester, selection, &plans).await {
            Ok(tokens) => return funded(&plans, tokens),
            Err(Error::Wallet(lasting)) if !lasting.is_passing() => lasting.to_string(),
            Err(passing) => return Err(passing),
        },
    };
    // Only the wallet can say that no earlier try, and no other process, has locked the money or still will.
    match node.wallet.forgo_lock(&lock_key(requester.id()), &request.terms.mint).await? {
        Some(tokens) => funded(&selection.token_plans(request).ok_or_else(Error::withdrawn)?, tokens),
        None => Ok(Outcome::NotFunded(why_not)),
    }
}

/// The wallet gives one token for each plan, of which the first is the escrow's.
fn funded(plans: &[TokenPlan], tokens: Vec<String>) -> Result<Outcome, Error> {
    let mut tokens = plans.iter().zip(tokens.into_iter().map(TokenText::new));
    let (_, escrow) = tokens.next().ok_or_else(Error::withdrawn)?;
    let fees = tokens.filter_map(|(plan, token)| Some((plan.fee_of?, token))).collect();
    Ok(Outcome::Funded(Tokens { escrow, fees }))
}

impl Node {
    /// Refuses a bounty whose lock is sure to fail, before anyone answers it. Gives what can be spent at the mint.
    pub fn check_can_pay(&self, mint: &MintUrl, bid: Amount, escrow_type: EscrowType) -> Result<Amount, WalletError> {
        if !self.wallet.trusted_mints()?.contains(mint) {
            return Err(WalletError::UntrustedMint(mint.clone()));
        }
        let profile = self.wallet.profile(mint)?;
        let fee_ppk = profile.as_ref().and_then(Profile::sat_fee_ppk).unwrap_or(0);
        // One swap locks the escrow, and another collects it.
        let least_fees = fee_ppk.div_ceil(1000).saturating_mul(2);
        let needed = Amount::from(bid.to_u64().saturating_add(least_fees));
        let held = self.wallet.available(mint, &CurrencyUnit::Sat)?;
        if held < needed {
            return Err(WalletError::InsufficientFunds { needed, held });
        }
        if let Some(profile) = profile.filter(Profile::knows_the_software) {
            profile.features().check_escrow(escrow_type.lock_kind())?;
        }
        Ok(held)
    }

    async fn lock(
        &self,
        requester: &Requester,
        selection: &Selection,
        plans: &[TokenPlan],
    ) -> Result<Vec<String>, Error> {
        let id = requester.id();
        let terms = &requester.request().terms;
        let secrets: Vec<_> = plans.iter().map(|plan| |nonce: &_| plan.lock.secret(nonce)).collect();
        let mut parts = Vec::new();
        for (plan, secret) in plans.iter().zip(&secrets) {
            parts.push(LockedPart { net: plan.net, most_proofs: plan.most_proofs, secret });
        }
        let needed_until = (selection.locktime + RETAIN).as_secs();
        let most_cost = self.store.charge_of(id)?.map(Amount::from);
        Ok(self
            .wallet
            .lock(&lock_key(id), &terms.mint, &parts, terms.escrow_type.lock_kind(), needed_until, most_cost)
            .await?)
    }
}
