//! Sorts a mint's queued proofs into the groups that can share a swap.

use std::collections::{BTreeMap, HashMap};

use cashu::{Id, KeySetInfo};

use super::admission::is_genuine;
use super::deferral::Loss;
use super::pass::{Candidate, QueuePass, SwapGroup};
use super::queue::QueueScope;
use super::timing::{Trigger, pays_its_way};
use crate::fees::input_fee;
use crate::store::{Fingerprint, IncomingProof};
use crate::{DeferredReason, Error, Kind, MintError, Operation, OperationId};

/// Proofs are redeemed this many seconds before their keyset expires.
const BEFORE_EXPIRY: u64 = 24 * 60 * 60;

#[derive(Default)]
struct Sorting {
    /// By unit, and by the operation if it goes alone.
    groups: BTreeMap<(Option<OperationId>, String), SwapGroup>,
    forged: Vec<Fingerprint>,
    keyless: HashMap<Id, String>,
}

impl QueuePass<'_, '_> {
    pub async fn sort(&mut self, operations: Vec<Operation>, scope: &QueueScope) -> Result<Vec<SwapGroup>, Error> {
        if !self.mint.profile.knows_the_software() {
            self.mint.refresh().await?;
        }
        let mut sorting = Sorting::default();
        for operation in operations {
            let mut usable = Vec::new();
            let mut is_proven = true;
            for (fingerprint, mut incoming) in self.mint.wallet.store.read(|db| db.queued(operation.id))? {
                self.stays(fingerprint, DeferredReason::Dust, None);
                if let Some(keyset) = self.examine(&operation, fingerprint, &mut incoming, &mut sorting).await? {
                    is_proven &= incoming.is_genuine;
                    usable.push((fingerprint, incoming, keyset));
                } else {
                    is_proven = false;
                }
            }
            if is_proven && operation.details.is_unproven && operation.details.locked_to_us {
                let store = &self.mint.wallet.store;
                store.write(|db| db.change_operation(operation.id, |stored| stored.details.is_unproven = false))?;
            }
            // The unit in a token is only its sender's word.
            if let Some((.., keyset)) = usable.first().filter(|(.., keyset)| keyset.unit != operation.unit) {
                self.mint
                    .wallet
                    .store
                    .write(|db| db.change_operation(operation.id, |stored| stored.unit = keyset.unit.clone()))?;
            }
            // What was refused is kept from the others, unless it is dust and could never be tried again alone.
            let can_go_alone =
                operation.amount.to_u64() > input_fee(usable.iter().map(|(.., keyset)| keyset.input_fee_ppk));
            let is_alone =
                operation.details.alone || (operation.deferred_reason == Some(DeferredReason::Refused) && can_go_alone);
            // The state of an escrow was checked before it was queued, and the swap itself will say if it is gone since.
            let needs_state_check = !operation.kind.collects_escrow()
                || matches!(operation.deferred_reason, Some(DeferredReason::Refused | DeferredReason::ProofsPending));

            for (fingerprint, incoming, keyset) in usable {
                let group = sorting.groups.entry((is_alone.then_some(operation.id), keyset.unit.to_string()));
                let group = group.or_insert_with(|| SwapGroup {
                    unit: keyset.unit,
                    candidates: Vec::new(),
                    is_alone,
                    needs_state_check: false,
                });
                group.needs_state_check |= needs_state_check;
                let expiry = keyset.final_expiry.map(|expiry| expiry.saturating_sub(BEFORE_EXPIRY));
                group.candidates.push(Candidate {
                    fingerprint,
                    incoming,
                    keyset: keyset.id,
                    ppk: keyset.input_fee_ppk,
                    operation: operation.id,
                    since: operation.created_at,
                    deadline: expiry.into_iter().chain(operation.details.deadline).min(),
                    kind: operation.kind,
                    is_fresh: scope.is_fresh(&operation),
                });
            }
        }
        if !sorting.forged.is_empty() {
            self.mint.wallet.store.write(|db| db.drop_from_queue(&sorting.forged, Loss::Forged))?;
        }
        let mut groups: Vec<_> = sorting.groups.into_values().collect();
        self.leave_out_twins(&mut groups);
        Ok(groups)
    }

    /// The proof's keyset, if the proof can be swapped.
    async fn examine(
        &mut self,
        operation: &Operation,
        fingerprint: Fingerprint,
        incoming: &mut IncomingProof,
        sorting: &mut Sorting,
    ) -> Result<Option<KeySetInfo>, Error> {
        let is_set_aside =
            operation.deferred_reason == Some(DeferredReason::UnknownKeyset) && self.trigger != Trigger::Redeem;
        if self.mint.profile.keyset_named(&incoming.proof.keyset_id).is_none() && !self.mint.is_fresh && !is_set_aside {
            self.mint.refresh().await?;
        }
        let Some(keyset) = self.mint.profile.keyset_named(&incoming.proof.keyset_id).cloned() else {
            self.stays(fingerprint, DeferredReason::UnknownKeyset, None);
            return Ok(None);
        };
        // An escrow is spent whole: others watch its proofs, and its fees were paid for when it was locked.
        if matches!(operation.kind, Kind::Receive | Kind::Reclaim)
            && !pays_its_way(incoming.proof.amount.to_u64(), keyset.input_fee_ppk)
        {
            return Ok(None);
        }
        if incoming.is_genuine {
            return Ok(Some(keyset));
        }
        let cause = match sorting.keyless.get(&keyset.id) {
            Some(cause) => cause.clone(),
            None => match self.mint.keys(keyset.id).await {
                Ok(keys) if keys.amount_key(incoming.proof.amount).is_none() => {
                    sorting.forged.push(fingerprint);
                    return Ok(None);
                }
                // A wrong DLEQ proof may be all that is wrong, and a whole copy would now count as a duplicate.
                Ok(keys) => {
                    incoming.is_genuine = is_genuine(&incoming.proof, &keyset, &keys).unwrap_or(false);
                    return Ok(Some(keyset));
                }
                Err(error @ (Error::Storage(_) | Error::Mint(MintError::Unreachable(_)))) => return Err(error),
                Err(error) => error.to_string(),
            },
        };
        sorting.keyless.insert(keyset.id, cause.clone());
        self.stays(fingerprint, DeferredReason::MintUnreachable, Some(cause));
        Ok(None)
    }

    /// Of proofs with one secret at most one is real, and no two can share a swap. The likeliest goes first.
    fn leave_out_twins(&mut self, groups: &mut [SwapGroup]) {
        let promise = |candidate: &Candidate| (candidate.incoming.is_genuine, candidate.incoming.proof.amount);
        let mut best = HashMap::new();
        for candidate in groups.iter().flat_map(|group| &group.candidates) {
            let this = (promise(candidate), candidate.fingerprint);
            best.entry(candidate.incoming.y)
                .and_modify(|kept: &mut (_, _)| *kept = if this.0 > kept.0 { this } else { *kept })
                .or_insert(this);
        }
        for group in groups {
            let before = group.candidates.len();
            group.candidates.retain(|candidate| best[&candidate.incoming.y].1 == candidate.fingerprint);
            self.has_twins |= group.candidates.len() < before;
        }
    }
}
