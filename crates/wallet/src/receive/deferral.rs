//! What is stored about queued proofs that are not swapped: why they wait, or that they never will be.

use std::collections::{HashMap, HashSet};

use crate::store::{Db, Fingerprint};
use crate::{DeferredReason, Error, OperationId, State, Token, now};

const FIRST_RETRY: u64 = 10;
const SLOWEST_RETRY: u64 = 60 * 60;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Loss {
    /// Remembered, so that offering it again costs nothing.
    Spent,
    /// Forgotten and handed back, in case the mint was wrong.
    Forged,
}

impl Db<'_> {
    /// Does nothing to an operation that is no longer deferred. One that was refused stays so while the mint is out of
    /// reach, or it would rejoin the swaps that it spoils.
    pub(crate) fn defer(&self, id: OperationId, reason: DeferredReason, cause: Option<String>) -> Result<(), Error> {
        let deferred = self.change_operation(id, |operation| {
            if operation.state != State::Deferred {
                return;
            }
            (operation.deferred_reason, operation.cause) = (Some(reason), cause);
            match reason {
                DeferredReason::Refused => {
                    operation.details.refused_at = Some(now());
                    operation.put_off();
                }
                DeferredReason::MintUnreachable if operation.details.refused_at.is_some() => {
                    operation.deferred_reason = Some(DeferredReason::Refused);
                }
                _ => operation.details.refused_at = None,
            }
        });
        deferred.map(drop)
    }

    /// Takes proofs that will never be ours out of their operations. One that is left with none has failed.
    pub(super) fn drop_from_queue(&self, proofs: &[Fingerprint], loss: Loss) -> Result<(), Error> {
        let mut by_operation: HashMap<OperationId, HashSet<Fingerprint>> = HashMap::new();
        for proof in proofs {
            if let Some(id) = self.holder_of(*proof)? {
                by_operation.entry(id).or_default().insert(*proof);
            }
        }
        for (id, dropped) in by_operation {
            let mut handed_back = Vec::new();
            for (fingerprint, incoming) in
                self.queued(id)?.into_iter().filter(|(fingerprint, _)| dropped.contains(fingerprint))
            {
                match loss {
                    Loss::Spent => self.settle_incoming(fingerprint)?,
                    Loss::Forged => {
                        self.forget_incoming(fingerprint)?;
                        handed_back.push(incoming.proof);
                    }
                }
            }
            let left = self.queued_amount(id)?;
            let changed = self.change_operation(id, |operation| {
                operation.hand_back(handed_back);
                match (left, loss) {
                    (0, Loss::Spent) => operation.enter(State::Failed, Some("the token was already spent".into())),
                    (0, Loss::Forged) => operation.enter(State::Failed, Some(Error::Forged.to_string())),
                    _ => operation.amount = left.into(),
                }
            })?;
            if let Some(send) = changed.details.reclaims.filter(|_| left == 0 && changed.part_of.is_none()) {
                self.change_operation(send, |claimed| claimed.enter(State::Finalized, None))?;
            }
        }
        Ok(())
    }
}

impl crate::Operation {
    /// Keeps timers and other tokens' swaps away from it for as long as it is old, so that it costs the mint ever less.
    pub(super) fn put_off(&mut self) {
        let age = now().saturating_sub(self.created_at);
        self.details.retry_at = Some(now() + age.saturating_sub(FIRST_RETRY).min(SLOWEST_RETRY));
    }

    /// Adds these proofs to the token that the operation gives back to its owner.
    pub(crate) fn hand_back(&mut self, proofs: Vec<cashu::nut00::ProofV3>) {
        if !proofs.is_empty() {
            let earlier = self.token().and_then(|text| text.parse::<Token>().ok()).map(|token| token.proofs);
            self.details.tokens =
                vec![Token::from_proofs(&self.mint, &self.unit, earlier.into_iter().flatten().chain(proofs)).encode()];
        }
    }
}
