//! Works through one mint's queue: sorts the proofs into groups, and says why each one that stays does.

use std::collections::{BTreeMap, HashMap, HashSet};

use cashu::{CurrencyUnit, MintUrl};

use super::entry::{check_unit, is_genuine};
use super::round::{Candidate, Group, Round};
use super::when::{Trigger, pays_its_way};
use crate::mint::Mint;
use crate::store::{Db, Fingerprint};
use crate::{DeferredReason, Error, Kind, Operation, OperationId, State, Token, Wallet};

/// Enough for the keysets to change once, and for a real proof to get past a forgery with its secret.
const MAX_ROUNDS: usize = 3;
/// Proofs are redeemed this many seconds before their keyset expires.
const BEFORE_EXPIRY: u64 = 24 * 60 * 60;

pub enum Scope {
    All,
    Unit(CurrencyUnit),
    /// Operations that were just stored, with their units. The rest of those units' queues rides along.
    Fresh(HashSet<OperationId>, Vec<CurrencyUnit>),
    /// One operation that goes alone.
    Only(OperationId),
}

impl Scope {
    pub fn add(&mut self, id: OperationId, unit: CurrencyUnit) {
        if let Self::Fresh(ids, units) = self {
            ids.insert(id);
            units.extend(Some(unit).filter(|unit| !units.contains(unit)));
        }
    }

    pub fn is_fresh(&self, operation: &Operation) -> bool {
        let id = operation.part_of.unwrap_or(operation.id);
        match self {
            Self::Fresh(ids, _) => ids.contains(&id),
            Self::Only(only) => *only == id,
            Self::All | Self::Unit(_) => false,
        }
    }

    /// What is set aside is not tried again with every receive.
    fn operations(&self, db: &Db, mint: &MintUrl) -> Result<Vec<Operation>, Error> {
        let mut operations = match self {
            Self::Only(id) => [vec![db.operation(*id)?], db.parts_of(*id)?].concat(),
            _ => db.operations_at(mint, State::Deferred)?,
        };
        operations.retain(|operation| match self {
            Self::All => true,
            Self::Only(_) => operation.state == State::Deferred,
            Self::Unit(unit) => operation.unit == *unit,
            Self::Fresh(_, units) => {
                self.is_fresh(operation) || (units.contains(&operation.unit) && !operation.details.alone)
            }
        });
        Ok(operations)
    }
}

impl Wallet {
    /// Fails only if the store does. Whatever else goes wrong is written on the operations that it holds up.
    pub(crate) async fn work_queue(&self, url: &MintUrl, scope: &Scope, trigger: Trigger) -> Result<(), Error> {
        let (reason, cause) = match self.try_queue(url, scope, trigger).await {
            Ok(()) => return Ok(()),
            Err(Error::UntrustedMint(_)) => (DeferredReason::UntrustedMint, None),
            Err(Error::Storage(error)) => return Err(error.into()),
            Err(other) => (DeferredReason::MintUnreachable, Some(other.to_string())),
        };
        self.store.write(|db| {
            // Only what is new is touched then, so that queueing n tokens one by one does not cost n².
            let ids = match scope {
                Scope::Fresh(ids, _) => ids.iter().copied().collect(),
                _ => scope.operations(db, url)?.iter().map(|operation| operation.id).collect::<Vec<_>>(),
            };
            ids.into_iter().try_for_each(|id| db.defer(id, reason, cause.clone()))
        })
    }

    async fn try_queue(&self, url: &MintUrl, scope: &Scope, trigger: Trigger) -> Result<(), Error> {
        Mint::cached(self, url)?;
        let _lock = self.lock_mint(url).await?;
        let mut mint = Mint::cached(self, url)?;
        mint.resume_open_batches().await?;
        mint.work_queue(scope, trigger).await
    }
}

impl Mint<'_> {
    /// The caller holds the mint's lock.
    pub(crate) async fn work_queue(&mut self, scope: &Scope, trigger: Trigger) -> Result<(), Error> {
        for _ in 0..MAX_ROUNDS {
            let operations = self.wallet.store.read(|db| scope.operations(db, &self.url))?;
            if operations.is_empty() {
                break;
            }
            let mut round = Round::new(self, trigger);
            let settled = async {
                for group in round.sort(operations, scope).await? {
                    if !round.is_stale {
                        round.settle(group).await?;
                    }
                }
                Ok::<_, Error>(())
            }
            .await;
            let needs_another = round.finish(settled.as_ref().err())?;
            settled?;
            if !needs_another {
                break;
            }
        }
        Ok(())
    }
}

impl Round<'_, '_> {
    /// One group for each unit, and one for each operation that goes alone.
    async fn sort(&mut self, operations: Vec<Operation>, scope: &Scope) -> Result<Vec<Group>, Error> {
        if self.mint.profile.keysets.is_empty() {
            self.mint.refresh().await?;
        }
        let mut groups: BTreeMap<(Option<OperationId>, String), Group> = BTreeMap::new();
        let (mut invalid, mut seen) = (Vec::new(), HashSet::new());
        for mut operation in operations {
            let (is_fresh, was_assumed) = (scope.is_fresh(&operation), operation.details.unit_assumed);
            let mut candidates = Vec::new();
            for (fingerprint, mut incoming) in self.mint.wallet.store.read(|db| db.queued(operation.id))? {
                self.stays(fingerprint, DeferredReason::Dust, None);
                let is_set_aside =
                    operation.deferred_reason == Some(DeferredReason::UnknownKeyset) && self.trigger != Trigger::Redeem;
                if self.mint.profile.keyset_named(&incoming.proof.keyset_id).is_none()
                    && !self.mint.is_fresh
                    && !is_set_aside
                {
                    self.mint.refresh().await?;
                }
                let Some(keyset) = self.mint.profile.keyset_named(&incoming.proof.keyset_id).cloned() else {
                    self.stays(fingerprint, DeferredReason::UnknownKeyset, None);
                    continue;
                };
                // An escrow is spent whole: others watch its proofs, and its fees were paid for when it was locked.
                if matches!(operation.kind, Kind::Receive | Kind::Reclaim)
                    && !pays_its_way(incoming.proof.amount.to_u64(), keyset.input_fee_ppk)
                {
                    continue;
                }
                let checked = match check_unit(&mut operation, &keyset) {
                    Ok(()) if !incoming.is_genuine => {
                        is_genuine(&incoming.proof, &keyset, &*self.mint.keys(keyset.id).await?)
                    }
                    other => other.map(|()| true),
                };
                match checked {
                    Err(why) => invalid.push((fingerprint, why.to_string())),
                    // Two proofs with one secret cannot share a swap. The second gets the next round.
                    Ok(_) if !seen.insert(incoming.y) => self.has_twins = true,
                    Ok(is_genuine) => {
                        incoming.is_genuine = is_genuine;
                        let expiry = keyset.final_expiry.map(|expiry| expiry.saturating_sub(BEFORE_EXPIRY));
                        candidates.push(Candidate {
                            fingerprint,
                            incoming,
                            keyset: keyset.id,
                            ppk: keyset.input_fee_ppk,
                            operation: operation.id,
                            since: operation.created_at,
                            deadline: expiry.into_iter().chain(operation.details.deadline).min(),
                            is_patient: operation.kind == Kind::Fee,
                            is_fresh,
                        });
                    }
                }
            }
            if was_assumed && !operation.details.unit_assumed {
                let learnt = |stored: &mut Operation| {
                    (stored.unit, stored.details.unit_assumed) = (operation.unit.clone(), false)
                };
                self.mint.wallet.store.write(|db| db.change_operation(operation.id, learnt))?;
            }
            let alone = operation.details.alone.then_some(operation.id);
            // An escrow was checked before, and races its refund: the swap itself will say if it is gone.
            let skips_state_check =
                operation.kind == Kind::Redeem && operation.deferred_reason == Some(DeferredReason::Queued);
            let new_group = || Group {
                unit: operation.unit.clone(),
                candidates: Vec::new(),
                is_alone: alone.is_some(),
                skips_state_check,
            };
            groups.entry((alone, operation.unit.to_string())).or_insert_with(new_group).candidates.extend(candidates);
        }
        if !invalid.is_empty() {
            self.mint.wallet.store.write(|db| db.drop_from_queue(&invalid, Loss::Invalid))?;
        }
        Ok(groups.into_values().collect())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Loss {
    /// Remembered, so that offering it again costs nothing.
    Spent,
    /// Forgotten and handed back, in case the mint was wrong.
    Invalid,
}

impl Db<'_> {
    /// Does nothing to an operation that is no longer deferred.
    pub(crate) fn defer(&self, id: OperationId, reason: DeferredReason, cause: Option<String>) -> Result<(), Error> {
        self.change_operation(id, |operation| {
            if operation.state == State::Deferred {
                (operation.deferred_reason, operation.cause) = (Some(reason), cause);
                operation.details.alone |= reason == DeferredReason::Refused;
            }
        })
        .map(drop)
    }

    /// Takes proofs that will never be ours out of their operations. One that is left with none has failed.
    pub(super) fn drop_from_queue(&self, proofs: &[(Fingerprint, String)], loss: Loss) -> Result<(), Error> {
        let mut by_operation: HashMap<OperationId, (Vec<Fingerprint>, &str)> = HashMap::new();
        for (fingerprint, why) in proofs {
            if let Some(id) = self.holder_of(*fingerprint)? {
                by_operation.entry(id).or_insert((Vec::new(), why)).0.push(*fingerprint);
            }
        }
        for (id, (fingerprints, why)) in by_operation {
            let before = self.queued(id)?;
            for fingerprint in fingerprints {
                if loss == Loss::Spent {
                    self.settle_incoming(fingerprint)
                } else {
                    self.forget_incoming(fingerprint)
                }?;
            }
            let left = self.queued_amount(id)?;
            let changed = self.change_operation(id, |operation| {
                if left > 0 {
                    operation.amount = left.into();
                    return;
                }
                operation.enter(State::Failed, Some(why.to_owned()));
                if loss == Loss::Invalid {
                    let proofs = before.into_iter().map(|(_, incoming)| incoming.proof);
                    operation.details.tokens =
                        vec![Token::from_proofs(&operation.mint, &operation.unit, proofs).encode()];
                }
            })?;
            if let Some(send) = changed.details.reclaims.filter(|_| left == 0 && changed.part_of.is_none()) {
                self.change_operation(send, |claimed| claimed.enter(State::Finalized, None))?;
            }
        }
        Ok(())
    }
}
