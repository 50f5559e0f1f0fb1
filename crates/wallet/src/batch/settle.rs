//! What opening, committing and abandoning a batch each store. Each is one transaction.

use cashu::{Amount, MintUrl, Proof};

use super::run::Issuance;
use super::{Batch, BlindedOutput, Participant, Plan, PlanUsage, Purpose, Settled, ys_of};
use crate::details::Details;
use crate::fees::{shares, total};
use crate::mint::Mint;
use crate::sent::Spender;
use crate::store::{Db, Holding};
use crate::{Kind, MintError, Operation, OperationId, Result, State};

impl Db<'_> {
    /// Stores the request, and ties its operations and those of its inputs that are ours to it.
    pub fn open_batch(&self, mint: &MintUrl, plan: Plan) -> Result<Batch> {
        let batch = self.add_batch(mint, plan)?;
        for y in ys_of(batch.plan.own_inputs()) {
            self.set_holding(y, Some(Holding::Reserved(batch.id)))?;
        }
        for id in batch.plan.operations() {
            self.change_operation(id, |operation| {
                operation.enter(State::Executing, None);
                operation.batch_id = Some(batch.id);
            })?;
        }
        Ok(batch)
    }
}

impl Mint<'_> {
    /// Stores what a request has brought, and finishes its operations.
    pub(super) fn commit(&self, batch: &Batch, issuance: Issuance) -> Result<Settled> {
        let plan = &batch.plan;
        // Nobody has seen the token of a send that a later call finishes, so its plain proofs are simply ours again.
        let is_unwanted = batch.unanswered_at.is_some()
            && matches!(plan.purpose, Purpose::Spend { is_keyed: false, .. })
            && !plan.outputs.iter().any(BlindedOutput::is_locked);
        self.store.write(|db| {
            db.remove_batch(batch.id)?;
            for y in ys_of(plan.own_inputs()) {
                db.set_holding(y, None)?;
            }
            let mut kept = 0u64;
            let mut tokens: Vec<Vec<Proof>> = Vec::new();
            for (output, proof) in plan.outputs.iter().zip(issuance.proofs) {
                match (proof, output.token) {
                    (None, _) => output.free_counter(db, plan.keyset)?,
                    (Some(proof), Some(token)) if !is_unwanted => {
                        tokens.resize_with(tokens.len().max(token + 1), Vec::new);
                        tokens[token].push(proof);
                    }
                    (Some(proof), _) => {
                        db.add_proof(&self.url, &plan.unit, &proof, Holding::Spendable)?;
                        kept = kept.saturating_add(proof.amount.to_u64());
                    }
                }
            }
            match &plan.purpose {
                Purpose::Receive(participants) => {
                    // A token of ours that someone pays us with was not taken back.
                    let is_a_payment = db.operation(participants[0].operation)?.details.required.is_some();
                    let spender = if is_a_payment { Spender::Payee } else { Spender::ThisWallet };
                    db.settle_sent(&self.url, &ys_of(&plan.inputs), spender)?;
                    finalize_participants(db, participants, plan)?;
                }
                Purpose::Spend { operation, .. } => hand_out(db, *operation, tokens, plan.fee)?,
                Purpose::TopUp { operation, .. } => db.set_state(*operation, State::Finalized, None)?,
                Purpose::Pay { operation, .. } => {
                    let spent = total(plan.inputs.iter().map(|proof| proof.amount.to_u64())).saturating_sub(kept);
                    db.change_operation(*operation, |payment| {
                        payment.finish_payment(spent, issuance.payment_preimage)
                    })?;
                }
            }
            Ok(Settled::Committed)
        })
    }

    /// Undoes the opening of a batch. Only for a request that has not been carried out and never can be.
    pub(super) fn abandon(&self, batch: &Batch, error: MintError, usage: PlanUsage) -> Result<Settled> {
        let plan = &batch.plan;
        let state = match plan.purpose {
            Purpose::Receive(_) => State::Deferred,
            Purpose::TopUp { .. } => State::Pending,
            Purpose::Spend { .. } | Purpose::Pay { .. } => State::Failed,
        };
        self.store.write(|db| {
            db.remove_batch(batch.id)?;
            let first_own = plan.inputs.len() - plan.own_inputs().len();
            let state_of = |position: usize| usage.inputs.get(position).copied().unwrap_or(cashu::State::Unspent);
            db.follow_the_mint(&self.url, plan.own_inputs().iter().zip((first_own..).map(state_of)))?;
            if !usage.outputs_used {
                plan.outputs.iter().try_for_each(|output| output.free_counter(db, plan.keyset))?;
            }
            for id in plan.operations() {
                let operation = db.change_operation(id, |operation| {
                    operation.enter(state, Some(error.to_string()));
                    operation.batch_id = None;
                })?;
                if state == State::Failed {
                    db.release_key(id)?;
                    db.give_up_move(&operation, usage.inputs_changed())?;
                }
                db.fail_if_all_or_nothing(id)?;
            }
            Ok(Settled::Abandoned(error, usage))
        })
    }

    /// Tells the operations of a batch that stays open why it does.
    pub(super) fn note_delay(&self, batch: &Batch, error: &MintError) -> Result<()> {
        let is_on_its_way = *error == MintError::Pending && matches!(batch.plan.purpose, Purpose::Pay { .. });
        self.store.write(|db| {
            for id in batch.plan.operations() {
                let state = if is_on_its_way { State::Pending } else { db.operation(id)?.state };
                db.set_state(id, state, Some(error.to_string()))?;
            }
            Ok(())
        })
    }
}

fn finalize_participants(db: &Db, participants: &[Participant], plan: &Plan) -> Result<()> {
    for (participant, share) in participants.iter().zip(shares(participants, plan.fee)) {
        participant.proofs.iter().try_for_each(|proof| db.settle_incoming(*proof))?;
        let done = db.change_operation(participant.operation, |operation| {
            operation.enter(State::Finalized, None);
            operation.amount = participant.amount.into();
            operation.fee = share.into();
            operation.unit = plan.unit.clone();
        })?;
        db.close_request_paid_by(&done)?;
        // An operation has one batch and one fee, so proofs that sat this one out go on as another.
        let left_over = db.queued_amount(done.id)?;
        if left_over > 0 {
            let mut rest = Operation::new(done.kind, State::Deferred, &done.mint, &done.unit, left_over.into());
            rest.part_of = done.part_of.or(Some(done.id));
            rest.created_at = done.created_at;
            rest.details = Details { tokens: Vec::new(), already_spent: 0, ..done.details };
            db.move_queued(done.id, db.add_operation(rest, None)?)?;
        }
    }
    Ok(())
}

/// Finishes a swap of our own proofs, whose operation gets the tokens that it made.
fn hand_out(db: &Db, id: OperationId, tokens: Vec<Vec<Proof>>, fee: u64) -> Result<()> {
    let operation = db.change_operation(id, |operation| {
        match operation.kind {
            Kind::Send if tokens.is_empty() => {
                operation.enter(State::Cancelled, Some("it was interrupted before the token was shown".into()));
                operation.amount = Amount::ZERO;
            }
            Kind::Send => operation.enter(State::Pending, None),
            _ => operation.enter(State::Finalized, None),
        }
        operation.fee = fee.into();
        operation.details.tokens = tokens.iter().map(|proofs| operation.token_of(proofs.clone()).encode()).collect();
    })?;
    if operation.kind == Kind::Send {
        for proof in tokens.iter().flatten() {
            db.add_proof(&operation.mint, &operation.unit, proof, Holding::Sent(id))?;
        }
    }
    Ok(())
}
