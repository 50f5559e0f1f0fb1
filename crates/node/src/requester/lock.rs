//! Locking a bounty's escrow and its Oracles' fees.

use std::collections::HashMap;

use earnest_net::relay::{SizeLimit, Transport};
use earnest_protocol::message::{EscrowType, EventSize, Request, Selection, TokenPlan, Tokens};
use earnest_protocol::requester::{Outcome, Requester};
use earnest_protocol::{Amount, BountyId, Machine, MintUrl, Party, RETAIN, Signed, TokenText};
use earnest_wallet::{CurrencyUnit, Error as WalletError, LockedPart, Profile};
use futures_util::{StreamExt, stream::FuturesUnordered};
use url::Url;

use super::RequesterEngine;
use crate::{Error, Node, Result};

const RELAY_RETRIES: u32 = 2;
const TOO_LARGE_FOR_THE_RELAYS: &str =
    "your relays, or the Oracles', take no event as large as the one that carries it; use a relay that takes 64 kB";

/// The wallet's idempotency key for the one lock of a try.
pub fn lock_key(id: BountyId, try_number: u8) -> String {
    if try_number == 1 { format!("lock {id}") } else { format!("lock {id} {try_number}") }
}

/// Locks the money of the Requester's selection, or makes sure that it never will be. An error is one that can pass.
pub(super) async fn fund(engine: &RequesterEngine, requester: &Requester, failures: u32) -> Result<Outcome> {
    let node = &engine.node;
    let request = requester.request();
    let selection = requester.funding().ok_or_else(Error::withdrawn)?;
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
            Ok(tokens) => return funded(selection, &plans, tokens),
            Err(Error::Wallet(lasting)) if !lasting.is_passing() => lasting.to_string(),
            Err(passing) => return Err(passing),
        },
    };
    // Only the wallet can say that no earlier try, and no other process, has locked the money or still will.
    match node.wallet.forgo_lock(&lock_key(requester.id(), selection.try_number), &request.terms.mint).await? {
        Some(tokens) => funded(selection, &selection.token_plans(request).ok_or_else(Error::withdrawn)?, tokens),
        None => Ok(Outcome::NotFunded { try_number: selection.try_number, why: why_not }),
    }
}

/// Why a selection cannot reach its readers. Money that is locked for such a one would wait for the locktime.
enum Obstacle {
    TooLarge,
    /// Too large for the relays that have answered. Another may yet.
    Unanswered,
}

/// The token plans with which the Worker and t Oracles each have a relay that takes the selection, by the relays' own word.
/// It asks no longer than it has to, so a silent relay costs no time where another will do.
async fn plans_that_arrive(
    transport: &dyn Transport,
    selection: &Selection,
    request: &Signed<Request>,
) -> Result<Vec<TokenPlan>, Obstacle> {
    // A mailbox takes any event.
    if !selection.own_route(request).mailboxes.is_empty() {
        return selection.token_plans(request).ok_or(Obstacle::TooLarge);
    }
    let relays = selection.relays(request);
    let mut limits = HashMap::<&Url, SizeLimit>::new();
    let mut asking: FuturesUnordered<_> =
        relays.iter().map(|relay| async move { Some((relay, transport.size_limit(relay).await?)) }).collect();
    while let Some(answer) = asking.next().await {
        limits.extend(answer);
        let one_takes = |size: EventSize, relays: &[Url]| {
            let stated = Vec::from_iter(relays.iter().filter_map(|relay| limits.get(relay)));
            let is_nothing_to_learn = stated.is_empty() && (asking.is_empty() || relays.is_empty());
            is_nothing_to_learn || stated.iter().any(|limit| size.json <= limit.json && size.content <= limit.content)
        };
        let plans = selection.token_plans_within(request, |size| {
            let oracles = selection.commitments.iter().filter(|commitment| one_takes(size, &commitment.relays));
            one_takes(size, &request.relays) && oracles.count() >= request.terms.quorum.min_approvals
        });
        if let Some(plans) = plans {
            return Ok(plans);
        }
    }
    Err(if limits.len() < relays.len() { Obstacle::Unanswered } else { Obstacle::TooLarge })
}

/// The wallet gives one token for each plan, of which the first is the escrow's.
fn funded(selection: &Selection, plans: &[TokenPlan], tokens: Vec<String>) -> Result<Outcome> {
    let mut tokens = plans.iter().zip(tokens.into_iter().map(TokenText::new));
    let (_, escrow) = tokens.next().ok_or_else(Error::withdrawn)?;
    let fees = tokens.filter_map(|(plan, token)| Some((plan.fee_of?, token))).collect();
    Ok(Outcome::Funded { try_number: selection.try_number, tokens: Tokens { escrow, fees } })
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
            return Err(WalletError::InsufficientFunds { needed, held, unit: CurrencyUnit::Sat });
        }
        if let Some(profile) = profile.filter(Profile::knows_the_software) {
            profile.features().check_escrow(escrow_type.lock_kind())?;
        }
        Ok(held)
    }

    async fn lock(&self, requester: &Requester, selection: &Selection, plans: &[TokenPlan]) -> Result<Vec<String>> {
        let id = requester.id();
        let terms = &requester.request().terms;
        let secrets: Vec<_> = plans.iter().map(|plan| |nonce: &_| plan.lock.secret(nonce)).collect();
        let mut parts = Vec::new();
        for (plan, secret) in plans.iter().zip(&secrets) {
            parts.push(LockedPart {
                net: plan.net,
                is_divisible: plan.is_divisible,
                most_proofs: plan.most_proofs,
                secret,
            });
        }
        let needed_until = (selection.locktime + RETAIN).as_secs();
        let outlay = self.outlay(requester)?;
        let most_cost = self.store.charge_of(id)?.map(|charge| charge.saturating_sub(outlay).into());
        let kind = terms.escrow_type.lock_kind();
        Ok(self
            .wallet
            .lock(&lock_key(id, selection.try_number), &terms.mint, &parts, kind, needed_until, most_cost)
            .await?)
    }
}
