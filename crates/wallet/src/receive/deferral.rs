//! What is stored about queued proofs that are not swapped: why they wait, or that they never will be.

use std::collections::{HashMap, HashSet};

use crate::sent::Spender;
use crate::store::{Db, Fingerprint};
use crate::{DeferredReason, Error, Operation, OperationId, Result, State, Token};

const FIRST_RETRY: u64 = 10;
const SLOWEST_RETRY: u64 = 60 * 60;

/// Why a proof or an operation waits in the queue.
#[derive(Clone)]
pub struct Deferral {
    pub reason: DeferredReason,
    /// The details, for people.
    pub cause: Option<String>,
}

impl Deferral {
    pub fn new(reason: DeferredReason) -> Self {
        Self { reason, cause: None }
    }

    pub fn with_cause(reason: DeferredReason, cause: impl ToString) -> Self {
        Self { reason, cause: Some(cause.to_string()) }
    }
}

/// Why a queued proof will never be ours.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Loss {
    /// It is remembered, so that offering it again costs nothing.
    Spent,
    /// It is forgotten and handed back, in case the mint was wrong.
    Forged,
}

impl Db<'_> {
    /// Stores why an operation waits, unless it is no longer deferred.
    pub(super) fn defer(&self, id: OperationId, deferral: Deferral) -> Result<()> {
        let now = self.store.now();
        self.change_operation(id, |operation| {
            if operation.state != State::Deferred {
                return;
            }
            operation.deferred_reason = Some(deferral.reason);
            operation.cause = deferral.cause;
            match deferral.reason {
                DeferredReason::Refused => {
                    operation.details.refused_at = Some(now);
                    operation.put_off(now);
                }
                // It stays refused while the mint is out of reach, or it would rejoin the swaps that it spoils.
                DeferredReason::MintUnreachable if operation.details.refused_at.is_some() => {
                    operation.deferred_reason = Some(DeferredReason::Refused);
                }
                _ => operation.details.refused_at = None,
            }
        })?;
        Ok(())
    }

    /// Takes proofs that will never be ours out of their operations. One that is left with none has failed.
    pub(crate) fn drop_from_queue(&self, proofs: &[Fingerprint], loss: Loss) -> Result<()> {
        let mut by_operation: HashMap<OperationId, HashSet<Fingerprint>> = HashMap::new();
        for proof in proofs {
            if let Some(id) = self.holder_of(*proof)? {
                by_operation.entry(id).or_default().insert(*proof);
            }
        }
        for (id, dropped) in by_operation {
            let mint = self.operation(id)?.mint;
            let mut lost = self.queued(id)?;
            lost.retain(|incoming| dropped.contains(&incoming.fingerprint));
            match loss {
                Loss::Spent => {
                    lost.iter().try_for_each(|incoming| self.settle_incoming(incoming.fingerprint))?;
                    self.settle_sent(&mint, &Vec::from_iter(lost.iter().map(|incoming| incoming.y)), Spender::Payee)?;
                }
                Loss::Forged => {
                    lost.iter().try_for_each(|incoming| self.forget_incoming(incoming.fingerprint))?;
                    self.stop_taking_back(&mint, &lost)?;
                }
            }
            let left = self.queued_amount(id)?;
            self.change_operation(id, |operation| {
                if loss == Loss::Forged {
                    operation.hand_back(lost.into_iter().map(|incoming| incoming.proof).collect());
                }
                match (left, loss) {
                    (0, Loss::Spent) => operation.enter(State::Failed, Some("the token was already spent".into())),
                    (0, Loss::Forged) => operation.enter(State::Failed, Some(Error::Forged.to_string())),
                    (_, Loss::Spent) => {
                        operation.details.already_spent += operation.amount.to_u64().saturating_sub(left);
                        operation.amount = left.into();
                    }
                    (_, Loss::Forged) => operation.amount = left.into(),
                }
            })?;
        }
        Ok(())
    }
}

impl Operation {
    /// Keeps timers and other tokens' swaps away from it for as long as it is old, so that it costs the mint ever less.
    pub(super) fn put_off(&mut self, now: u64) {
        let age = now.saturating_sub(self.created_at);
        self.details.retry_at = Some(now + age.saturating_sub(FIRST_RETRY).min(SLOWEST_RETRY));
    }

    /// Adds these proofs to the token that the operation gives back to its owner.
    pub(crate) fn hand_back(&mut self, proofs: Vec<cashu::nut00::ProofV3>) {
        if !proofs.is_empty() {
            let earlier = self.token().and_then(|text| text.parse::<Token>().ok()).map(|token| token.proofs);
            self.details.tokens = vec![self.token_of(earlier.into_iter().flatten().chain(proofs)).encode()];
        }
    }
}
