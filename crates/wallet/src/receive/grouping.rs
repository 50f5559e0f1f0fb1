//! Sorts a mint's queued proofs into the groups that can share a swap.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use cashu::{Id, KeySetInfo};

use super::admission::is_genuine;
use super::deferral::{Deferral, Loss};
use super::pass::{Candidate, QueuePass, SwapGroup, ppks_of};
use super::queue::QueueScope;
use super::timing::Trigger;
use crate::DeferredReason::{Dust, MintUnreachable, ProofsPending, Refused, UnknownKeyset};
use crate::fees::input_fee;
use crate::store::{Fingerprint, IncomingProof};
use crate::{Kind, Operation, Result};

/// What is found wrong while a queue is sorted.
#[derive(Default)]
struct Defects {
    forged: Vec<Fingerprint>,
    /// The keysets whose keys could not be had, which are not asked for again in this pass.
    keyless: HashMap<Id, Deferral>,
}

impl QueuePass<'_, '_> {
    pub async fn form_groups(&mut self, operations: Vec<Operation>, scope: &QueueScope) -> Result<Vec<SwapGroup>> {
        if !self.mint.profile.knows_the_software() {
            self.mint.refresh().await?;
        }
        let mut defects = Defects::default();
        let mut groups = BTreeMap::new();
        for operation in operations.into_iter().map(Arc::new) {
            let is_fresh = matches!(scope, QueueScope::Fresh(fresh) if fresh.contains(&operation));
            let mut candidates = Vec::new();
            let mut is_proven = true;
            for mut incoming in self.mint.store.read(|db| db.queued(operation.id))? {
                self.defer(&[incoming.fingerprint], Deferral::new(Dust));
                let keyset = self.examine(&operation, &mut incoming, &mut defects).await?;
                is_proven &= keyset.is_some() && incoming.is_genuine;
                if let Some(keyset) = keyset {
                    candidates.push(Candidate { incoming, keyset, operation: operation.clone(), is_fresh });
                }
            }
            let store = self.mint.store;
            if is_proven && operation.details.is_unproven && operation.details.locked_to_us {
                store.write(|db| db.change_operation(operation.id, |stored| stored.details.is_unproven = false))?;
            }
            // The unit in a token is only its sender's word.
            if let Some(first) = candidates.first().filter(|first| first.keyset.unit != operation.unit) {
                let unit = first.keyset.unit.clone();
                store.write(|db| db.change_operation(operation.id, |stored| stored.unit = unit))?;
            }
            // What was refused is kept from the others, unless it is dust and could never be tried again alone.
            let can_go_alone = operation.amount.to_u64() > input_fee(ppks_of(&candidates));
            let is_alone = operation.details.alone || (operation.deferred_reason == Some(Refused) && can_go_alone);
            // The state of an escrow was checked before it was queued, and the swap itself will say if it is gone since.
            let needs_state_check =
                !operation.kind.collects_escrow() || matches!(operation.deferred_reason, Some(Refused | ProofsPending));

            for candidate in candidates {
                let unit = candidate.keyset.unit.clone();
                let group = groups.entry((is_alone.then_some(operation.id), unit.to_string()));
                let group = group.or_insert_with(|| SwapGroup { unit, is_alone, ..SwapGroup::default() });
                group.needs_state_check |= needs_state_check;
                group.candidates.push(candidate);
            }
        }
        self.drop_from_queue(&defects.forged, Loss::Forged)?;
        let mut groups: Vec<_> = groups.into_values().collect();
        self.leave_out_twins(&mut groups);
        Ok(groups)
    }

    /// Checks a proof's DLEQ proof if that is still to be done, and gives its keyset if it can be swapped.
    async fn examine(
        &mut self,
        operation: &Operation,
        incoming: &mut IncomingProof,
        defects: &mut Defects,
    ) -> Result<Option<KeySetInfo>> {
        let proof = &incoming.proof;
        let is_set_aside = operation.deferred_reason == Some(UnknownKeyset) && self.trigger != Trigger::Redeem;
        if self.mint.profile.keyset_named(&proof.keyset_id).is_none() && !self.mint.is_fresh && !is_set_aside {
            self.mint.refresh().await?;
        }
        let Some(keyset) = self.mint.profile.keyset_named(&proof.keyset_id).cloned() else {
            self.defer(&[incoming.fingerprint], Deferral::new(UnknownKeyset));
            return Ok(None);
        };
        // An escrow is spent whole: others watch its proofs, and its fees were paid for when it was locked.
        let may_leave_proofs_out = matches!(operation.kind, Kind::Receive | Kind::Reclaim);
        let costs_more_than_it_brings = proof.amount.to_u64().saturating_mul(1000) < keyset.input_fee_ppk;
        if may_leave_proofs_out && costs_more_than_it_brings {
            return Ok(None);
        }
        if incoming.is_genuine {
            return Ok(Some(keyset));
        }
        if let Some(deferral) = defects.keyless.get(&keyset.id) {
            self.defer(&[incoming.fingerprint], deferral.clone());
            return Ok(None);
        }
        match self.mint.keys(keyset.id).await {
            Ok(keys) if keys.amount_key(proof.amount).is_none() => defects.forged.push(incoming.fingerprint),
            // A wrong DLEQ proof may be all that is wrong, and a whole copy would now count as a duplicate.
            Ok(keys) => {
                incoming.is_genuine = is_genuine(proof, &keyset, &keys).unwrap_or(false);
                return Ok(Some(keyset));
            }
            Err(error) if error.stops_all_at_mint() => return Err(error),
            Err(error) => {
                let deferral = Deferral::with_cause(MintUnreachable, error);
                self.defer(&[incoming.fingerprint], deferral.clone());
                defects.keyless.insert(keyset.id, deferral);
            }
        }
        Ok(None)
    }

    /// Keeps only the likeliest of proofs with one secret. At most one is real, and no two can share a swap.
    fn leave_out_twins(&mut self, groups: &mut [SwapGroup]) {
        let likelihood = |incoming: &IncomingProof| (incoming.is_genuine, incoming.proof.amount);
        let mut likeliest = HashMap::new();
        for Candidate { incoming, .. } in groups.iter().flat_map(|group| &group.candidates) {
            let kept = likeliest.entry(incoming.y).or_insert(incoming);
            self.has_twins |= kept.fingerprint != incoming.fingerprint;
            if likelihood(incoming) > likelihood(kept) {
                *kept = incoming;
            }
        }
        let kept: HashSet<_> = likeliest.into_values().map(|incoming| incoming.fingerprint).collect();
        for group in groups {
            group.candidates.retain(|candidate| kept.contains(&candidate.incoming.fingerprint));
        }
    }
}
