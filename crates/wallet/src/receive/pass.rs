//! One pass over a mint's queue: which groups are worth a swap, and why each proof that stays does so.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use cashu::{CurrencyUnit, KeySetInfo, State as ProofState};

use super::deferral::{Deferral, Loss};
use super::queue::QueueScope;
use super::swap::GroupSwap;
use super::timing::{QueuedToken, Trigger, should_swap};
use crate::fees::total;
use crate::mint::Mint;
use crate::store::{Fingerprint, IncomingProof};
use crate::{DeferredReason, Kind, Operation, Result};

/// Proofs are redeemed this many seconds before their keyset expires.
const BEFORE_EXPIRY: u64 = 24 * 60 * 60;

/// A queued proof that can be swapped.
pub struct Candidate {
    pub incoming: IncomingProof,
    pub keyset: KeySetInfo,
    /// The operation that held the proof at the start of the pass. A swap may since have moved it to another.
    pub operation: Arc<Operation>,
    /// The proof came with the call that began this pass.
    pub is_fresh: bool,
}

pub fn value_of(candidates: &[Candidate]) -> u64 {
    total(candidates.iter().map(|candidate| candidate.incoming.proof.amount.to_u64()))
}

pub fn ppks_of(candidates: &[Candidate]) -> Vec<u64> {
    candidates.iter().map(|candidate| candidate.keyset.input_fee_ppk).collect()
}

pub fn fingerprints_of(candidates: &[Candidate]) -> Vec<Fingerprint> {
    candidates.iter().map(|candidate| candidate.incoming.fingerprint).collect()
}

/// Queued proofs that can share a swap.
#[derive(Default)]
pub struct SwapGroup {
    pub unit: CurrencyUnit,
    pub candidates: Vec<Candidate>,
    /// The group is one operation that shares a swap with nothing else.
    pub is_alone: bool,
    pub needs_state_check: bool,
}

pub struct QueuePass<'m, 'w> {
    pub mint: &'m mut Mint<'w>,
    pub trigger: Trigger,
    /// The keysets have changed, so what is left needs another pass.
    pub is_stale: bool,
    /// Some proof was left for another pass, because a second one has the same secret.
    pub has_twins: bool,
    /// Why each proof is still queued, should it be at the end.
    deferrals: HashMap<Fingerprint, Deferral>,
}

impl<'m, 'w> QueuePass<'m, 'w> {
    pub fn new(mint: &'m mut Mint<'w>, trigger: Trigger) -> Self {
        Self { mint, trigger, is_stale: false, has_twins: false, deferrals: HashMap::new() }
    }

    /// Notes why these proofs stay in the queue.
    pub fn defer(&mut self, proofs: &[Fingerprint], deferral: Deferral) {
        self.deferrals.extend(proofs.iter().map(|proof| (*proof, deferral.clone())));
    }

    /// Swaps what is due of these operations, and stores why the rest waits.
    pub async fn run(&mut self, operations: Vec<Operation>, scope: &QueueScope) -> Result<()> {
        let outcome = self.swap_groups(operations, scope).await;
        self.mint.store.write(|db| {
            let mut by_operation = BTreeMap::new();
            for (proof, mut deferral) in self.deferrals.drain() {
                // After an error, being dust is not why anything stayed.
                if let (DeferredReason::Dust, Err(error)) = (deferral.reason, &outcome) {
                    deferral = Deferral::with_cause(DeferredReason::MintUnreachable, error);
                }
                let Some(id) = db.holder_of(proof)? else { continue };
                if by_operation.get(&id).is_none_or(|kept: &Deferral| kept.reason == DeferredReason::Dust) {
                    by_operation.insert(id, deferral);
                }
            }
            by_operation.into_iter().try_for_each(|(id, deferral)| db.defer(id, deferral))
        })?;
        outcome
    }

    /// Tries each group in turn. One group's trouble holds up no other, unless the mint is out of reach.
    async fn swap_groups(&mut self, operations: Vec<Operation>, scope: &QueueScope) -> Result<()> {
        for group in self.form_groups(operations, scope).await? {
            let proofs = fingerprints_of(&group.candidates);
            match self.swap_group(group).await {
                Err(error) if error.stops_all_at_mint() || error.retry_after().is_some() => return Err(error),
                Err(error) => self.defer(&proofs, Deferral::with_cause(DeferredReason::MintUnreachable, error)),
                Ok(()) => {}
            }
        }
        Ok(())
    }

    async fn swap_group(&mut self, mut group: SwapGroup) -> Result<()> {
        if self.is_stale || !self.is_worth_swapping(&group.candidates) {
            return Ok(());
        }
        if group.needs_state_check {
            let ys: Vec<_> = group.candidates.iter().map(|candidate| candidate.incoming.y).collect();
            let states = self.mint.states(&ys).await?;
            group.candidates = self.keep_unspent(group.candidates, &states)?;
            if !self.is_worth_swapping(&group.candidates) {
                return Ok(());
            }
        }
        let keyset = self.mint.output_keyset(&group.unit, self.mint.store.now()).await?;
        GroupSwap::run(self, group, keyset).await
    }

    pub fn is_worth_swapping(&self, candidates: &[Candidate]) -> bool {
        let by_operation = candidates.chunk_by(|one, next| one.operation.id == next.operation.id);
        let tokens: Vec<_> = by_operation.map(queued_token).collect();
        should_swap(&tokens, self.trigger, self.mint.store.now())
    }

    /// Gives the unspent candidates. Spent ones leave the queue for good, and pending ones sit this pass out.
    pub fn keep_unspent(&mut self, candidates: Vec<Candidate>, states: &[ProofState]) -> Result<Vec<Candidate>> {
        let mut unspent = Vec::new();
        let mut spent = Vec::new();
        for (candidate, state) in candidates.into_iter().zip(states) {
            match state {
                ProofState::Unspent => unspent.push(candidate),
                ProofState::Spent => spent.push(candidate.incoming.fingerprint),
                _ => self.defer(&[candidate.incoming.fingerprint], Deferral::new(DeferredReason::ProofsPending)),
            }
        }
        self.drop_from_queue(&spent, Loss::Spent)?;
        Ok(unspent)
    }

    pub fn drop_from_queue(&self, proofs: &[Fingerprint], loss: Loss) -> Result<()> {
        if proofs.is_empty() { Ok(()) } else { self.mint.store.write(|db| db.drop_from_queue(proofs, loss)) }
    }
}

/// Sums up the candidates of one operation.
fn queued_token(candidates: &[Candidate]) -> QueuedToken {
    let operation = &candidates[0].operation;
    let expiries = candidates.iter().filter_map(|candidate| candidate.keyset.final_expiry);
    QueuedToken {
        amount: value_of(candidates),
        ppks: ppks_of(candidates),
        since: operation.created_at,
        deadline: expiries.map(|expiry| expiry.saturating_sub(BEFORE_EXPIRY)).chain(operation.details.deadline).min(),
        is_patient: operation.kind == Kind::Fee,
    }
}
