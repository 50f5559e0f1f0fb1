//! Taking locked money back after its locktime. All that is due together at a mint goes in one swap, for one fee.

use std::collections::HashMap;
use std::time::Duration;

use earnest_protocol::requester::{Outcome, Requester};
use earnest_protocol::{BountyId, Input, Machine, MintUrl, Party, Standing};
use earnest_wallet::{MintError, Refund};
use itertools::Itertools;
use tokio::time::Instant;

use super::RequesterEngine;
use super::returns::finish_returns;
use crate::node::token;
use crate::{Error, Node, Result};

/// How many bounties share one refund. Their proofs about fill one request to a mint.
pub const REFUNDS_AT_ONCE: u32 = 200;
/// A failure this recent also answers the other tasks that shared the swap, which would only fail again.
const FAILURE_SHARED_FOR: Duration = Duration::from_secs(1);

/// Why a bounty's money has not come back yet.
#[derive(Debug, Clone)]
pub struct RefundFailure {
    pub cause: String,
    retry_after: Option<Duration>,
    at: Instant,
}

/// Lets an engine's refund tasks take turns, so that the first does the work of all.
#[derive(Default)]
pub struct RefundTurns(tokio::sync::Mutex<HashMap<BountyId, RefundFailure>>);

impl RefundFailure {
    fn of(error: &Error) -> Self {
        Self { cause: error.to_string(), retry_after: error.retry_after(), at: Instant::now() }
    }

    fn into_error(self) -> Error {
        match self.retry_after {
            Some(wait) => earnest_wallet::Error::from(MintError::RateLimited(wait)).into(),
            None => Error::Delayed(self.cause),
        }
    }
}

/// One bounty's refund task. It stores the outcomes of all that are due, its own too, so it ends with none to give.
pub async fn refund_with_the_others(engine: &RequesterEngine, id: BountyId) -> Result<Outcome> {
    let mut failures = engine.role.refunds.0.lock().await;
    failures.retain(|_, failure| failure.at.elapsed() < FAILURE_SHARED_FOR);
    if !failures.contains_key(&id) && engine.node.is_refund_due(&engine.load(id)?.machine) {
        let mut ids = vec![id];
        for standing in [Standing::Funded, Standing::Approved] {
            let due = engine.node.store.pressing::<Requester>(standing, engine.node.now(), REFUNDS_AT_ONCE)?;
            ids.extend(due.into_iter().filter(|other| *other != id));
        }
        failures.extend(refund_all(engine, &ids).await);
    }
    Err(failures.remove(&id).map_or_else(Error::withdrawn, RefundFailure::into_error))
}

/// Takes back the money of those of these bounties whose time has come, and stores each outcome.
pub async fn refund_all(engine: &RequesterEngine, ids: &[BountyId]) -> HashMap<BountyId, RefundFailure> {
    finish_returns(engine, ids).await;
    let due_among = |ids: &[BountyId]| {
        let requesters = ids.iter().filter_map(|id| engine.load(*id).ok()).map(|state| state.machine);
        requesters.filter(|requester| engine.node.is_refund_due(requester)).collect::<Vec<_>>()
    };
    let (awaiting, mut due): (Vec<_>, Vec<_>) = due_among(ids).into_iter().partition(Requester::awaits_events);
    // An approval that we were not there to see would give the Worker longer to collect.
    let awaiting: Vec<_> = awaiting.iter().map(Requester::id).collect();
    engine.catch_up(&awaiting).await;
    due.extend(due_among(&awaiting));

    let by_mint = due.into_iter().into_group_map_by(|requester| requester.request().terms.mint.clone());
    let mut failures = HashMap::new();
    for (mint, requesters) in &by_mint {
        let outcomes = match refund_at(&engine.node, mint, requesters).await {
            Ok(outcomes) => outcomes,
            Err(error) => {
                failures.extend(requesters.iter().map(|requester| (requester.id(), RefundFailure::of(&error))));
                continue;
            }
        };
        for (requester, outcome) in requesters.iter().zip(outcomes) {
            match outcome.and_then(|outcome| engine.step(requester.id(), Input::Outcome(outcome))) {
                // Another process has stored the same outcome.
                Ok(_) | Err(Error::NotPossible(_)) => {}
                Err(error) => {
                    failures.insert(requester.id(), RefundFailure::of(&error));
                }
            }
        }
    }
    failures
}

/// The outcome for each of the bounties, which are all at this mint.
async fn refund_at(node: &Node, mint: &MintUrl, requesters: &[Requester]) -> Result<Vec<Result<Outcome>>> {
    let mut refunds = Vec::new();
    for requester in requesters {
        let id = requester.id();
        let tokens = requester.funded().ok_or_else(Error::withdrawn)?.tokens();
        let signer = requester.refund_secret().expose();
        // Apart, as only what comes back of the escrow itself says whether the Worker took it.
        let fees = tokens.fees.values().map(token).collect::<Result<_, _>>()?;
        refunds.push(Refund { idempotency_key: format!("refund {id}"), tokens: vec![token(&tokens.escrow)?], signer });
        refunds.push(Refund { idempotency_key: format!("refund fees {id}"), tokens: fees, signer });
    }
    let netted = node.wallet.refund(mint, refunds).await?.into_iter().tuples();
    Ok(netted.map(|(escrow, fees)| Ok(Outcome::Refunded { escrow: escrow?, fees: fees? })).collect())
}

impl Node {
    fn is_refund_due(&self, requester: &Requester) -> bool {
        requester.funded().is_some_and(|funded| funded.is_refund_due(self.now(), self.settings.timing))
    }
}
