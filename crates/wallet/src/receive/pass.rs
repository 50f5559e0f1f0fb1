//! One pass over a mint's queue: which groups are worth a swap, and why each proof that stays does so.

use std::collections::{BTreeMap, HashMap};

use cashu::{CurrencyUnit, Id, State as ProofState};

use super::deferral::Loss;
use super::swap::GroupSwap;
use super::timing::{QueuedToken, Trigger, should_swap};
use crate::fees::total;
use crate::mint::Mint;
use crate::store::{Fingerprint, IncomingProof};
use crate::{DeferredReason, Error, Kind, MintError, OperationId, now};

/// A queued proof that can be swapped.
pub struct Candidate {
    pub fingerprint: Fingerprint,
    pub incoming: IncomingProof,
    pub keyset: Id,
    pub ppk: u64,
    /// At the start of the round. A swap may since have moved the proof to another.
    pub operation: OperationId,
    pub since: u64,
    pub deadline: Option<u64>,
    pub kind: Kind,
    pub is_fresh: bool,
}

pub struct SwapGroup {
    pub unit: CurrencyUnit,
    pub candidates: Vec<Candidate>,
    pub is_alone: bool,
    pub needs_state_check: bool,
}

/// One pass over a mint's queue.
pub struct QueuePass<'m, 'w> {
    pub mint: &'m mut Mint<'w>,
    pub trigger: Trigger,
    /// The keysets have changed, so what is left has to be sorted anew.
    pub is_stale: bool,
    /// Some proof was left out because another has the same secret.
    pub has_twins: bool,
    /// Why each proof is still queued, should it be at the end.
    reasons: HashMap<Fingerprint, (DeferredReason, Option<String>)>,
}

impl<'m, 'w> QueuePass<'m, 'w> {
    pub fn new(mint: &'m mut Mint<'w>, trigger: Trigger) -> Self {
        Self { mint, trigger, is_stale: false, has_twins: false, reasons: HashMap::new() }
    }

    pub fn stays(&mut self, proof: Fingerprint, reason: DeferredReason, cause: Option<String>) {
        self.reasons.insert(proof, (reason, cause));
    }

    /// Stores the reasons, and says whether another round is needed. After an `error`, dust is not why anything stayed.
    pub fn finish(self, error: Option<&Error>) -> Result<bool, Error> {
        self.mint.wallet.store.write(|db| {
            let mut by_operation = BTreeMap::new();
            for (proof, why) in self.reasons {
                let why = match (why, error) {
                    ((DeferredReason::Dust, _), Some(error)) => {
                        (DeferredReason::MintUnreachable, Some(error.to_string()))
                    }
                    (why, _) => why,
                };
                if let Some(id) = db.holder_of(proof)? {
                    let kept = by_operation.entry(id).or_insert(why.clone());
                    if kept.0 == DeferredReason::Dust {
                        *kept = why;
                    }
                }
            }
            by_operation.into_iter().try_for_each(|(id, (reason, cause))| db.defer(id, reason, cause))
        })?;
        Ok(self.is_stale || self.has_twins)
    }

    /// Fails only if the mint is out of reach, so that one group's trouble holds up no other.
    pub async fn settle(&mut self, group: SwapGroup) -> Result<(), Error> {
        let proofs: Vec<_> = group.candidates.iter().map(|candidate| candidate.fingerprint).collect();
        match self.try_group(group).await {
            Err(error @ (Error::Storage(_) | Error::Mint(MintError::Unreachable(_) | MintError::RateLimited(_)))) => {
                return Err(error);
            }
            Err(error) => proofs
                .into_iter()
                .for_each(|proof| self.stays(proof, DeferredReason::MintUnreachable, Some(error.to_string()))),
            Ok(()) => {}
        }
        Ok(())
    }

    async fn try_group(&mut self, group: SwapGroup) -> Result<(), Error> {
        let SwapGroup { unit, mut candidates, is_alone, needs_state_check } = group;
        if self.is_stale || !self.is_worth_swapping(&candidates) {
            return Ok(());
        }
        if needs_state_check {
            let states =
                self.mint.states(&candidates.iter().map(|candidate| candidate.incoming.y).collect::<Vec<_>>()).await?;
            candidates = self.keep_unspent(candidates, &states)?;
            if !self.is_worth_swapping(&candidates) {
                return Ok(());
            }
        }
        let keyset = self.mint.output_keyset(&unit, now()).await?;
        GroupSwap::new(self, candidates, keyset, is_alone).run().await
    }

    pub fn is_worth_swapping(&self, candidates: &[Candidate]) -> bool {
        let waiting = |proofs: &[Candidate]| QueuedToken {
            amount: total(proofs.iter().map(|proof| proof.incoming.proof.amount.to_u64())),
            ppks: proofs.iter().map(|proof| proof.ppk).collect(),
            since: proofs[0].since,
            deadline: proofs.iter().filter_map(|proof| proof.deadline).min(),
            is_patient: proofs[0].kind == Kind::Fee,
        };
        should_swap(
            &candidates.chunk_by(|a, b| a.operation == b.operation).map(waiting).collect::<Vec<_>>(),
            self.trigger,
            now(),
        )
    }

    /// Spent proofs end for good, and pending ones sit the round out.
    pub fn keep_unspent(&mut self, candidates: Vec<Candidate>, states: &[ProofState]) -> Result<Vec<Candidate>, Error> {
        let (mut unspent, mut spent) = (Vec::new(), Vec::new());
        for (candidate, state) in candidates.into_iter().zip(states) {
            match state {
                ProofState::Unspent => unspent.push(candidate),
                ProofState::Spent => spent.push(candidate.fingerprint),
                _ => self.stays(candidate.fingerprint, DeferredReason::ProofsPending, None),
            }
        }
        if !spent.is_empty() {
            self.mint.wallet.store.write(|db| db.drop_from_queue(&spent, Loss::Spent))?;
        }
        Ok(unspent)
    }
}
