//! What opening, committing and abandoning a batch each store. Each is one transaction.

use cashu::{Amount, MintUrl, Proof};

use super::run::Issuance;
use super::{Batch, BatchFailure, Participant, Plan, Purpose, Settled};
use crate::fees::{Payer, shares, total};
use crate::mint::Mint;
use crate::operation::Details;
use crate::store::{Db, Holding};
use crate::{Error, Kind, MintError, Operation, OperationId, State, Token};

impl Db<'_> {
    /// Stores the request, and ties its operations and those of its inputs that are ours to it.
    pub fn open_batch(&self, mint: &MintUrl, plan: Plan) -> Result<Batch, Error> {
        let batch = self.add_batch(mint, plan)?;
        for (_, y) in batch.plan.own_inputs() {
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
    /// `is_late` says that the call that opened the batch has already returned, or died.
    pub(super) fn commit(&self, batch: &Batch, answer: Issuance, is_late: bool) -> Result<Settled, Error> {
        let plan = &batch.plan;
        // Nobody has seen the token of a send that is finished late, so its plain proofs are simply ours again.
        let is_unwanted = is_late
            && matches!(plan.purpose, Purpose::Spend { is_keyed: false, .. })
            && plan.outputs.iter().all(|output| output.counter.is_some());
        self.wallet.store.write(|db| {
            db.remove_batch(batch.id)?;
            plan.own_inputs().try_for_each(|(_, y)| db.set_holding(y, None))?;
            let (mut kept, mut tokens) = (0u64, Vec::<Vec<Proof>>::new());
            for (output, proof) in plan.outputs.iter().zip(answer.proofs) {
                match (proof, output.token.filter(|_| !is_unwanted)) {
                    (None, _) => {
                        output.counter.into_iter().try_for_each(|counter| db.free_counter(plan.keyset, counter))?
                    }
                    (Some(proof), None) => {
                        db.add_proof(&self.url, &plan.unit, &proof, Holding::Spendable)?;
                        kept = kept.saturating_add(proof.amount.to_u64());
                    }
                    (Some(proof), Some(token)) => {
                        tokens.resize_with(tokens.len().max(token + 1), Vec::new);
                        tokens[token].push(proof);
                    }
                }
            }
            match &plan.purpose {
                Purpose::Receive(members) => finalize_members(db, members, plan)?,
                Purpose::Spend { operation, .. } => hand_out(db, *operation, tokens, plan.fee)?,
                Purpose::TopUp { operation, .. } => {
                    drop(db.change_operation(*operation, |top_up| top_up.enter(State::Finalized, None))?)
                }
                Purpose::Pay { operation, .. } => drop(db.change_operation(*operation, |payment| {
                    let spent = total(plan.inputs.iter().map(|proof| proof.amount.to_u64())).saturating_sub(kept);
                    payment.enter(State::Finalized, None);
                    payment.fee = spent.saturating_sub(payment.amount.to_u64()).into();
                    payment.details.payment_preimage = answer.payment_preimage;
                })?),
            }
            Ok(Settled::Committed)
        })
    }

    /// Only for a request that has not been carried out and never can be.
    pub(super) fn abandon(&self, batch: &Batch, refusal: BatchFailure) -> Result<Settled, Error> {
        let plan = &batch.plan;
        self.wallet.store.write(|db| {
            db.remove_batch(batch.id)?;
            for (index, y) in plan.own_inputs() {
                db.set_holding(
                    y,
                    refusal.states.get(index).copied().map_or(Some(Holding::Spendable), Holding::as_the_mint_says),
                )?;
            }
            for counter in plan.outputs.iter().filter_map(|output| output.counter).filter(|_| !refusal.outputs_used) {
                db.free_counter(plan.keyset, counter)?;
            }
            let state = match plan.purpose {
                Purpose::Receive(_) => State::Deferred,
                Purpose::TopUp { .. } => State::Pending,
                Purpose::Spend { .. } | Purpose::Pay { .. } => State::Failed,
            };
            for id in plan.operations() {
                db.change_operation(id, |operation| {
                    operation.enter(state, Some(refusal.error.to_string()));
                    operation.batch_id = None;
                })?;
                if state == State::Failed {
                    db.release_key(id)?;
                }
            }
            Ok(())
        })?;
        Ok(Settled::Abandoned(refusal))
    }

    /// Tells the operations of a batch that stays open why it does.
    pub(super) fn note_delay(&self, batch: &Batch, settled: Result<Settled, Error>) -> Result<Settled, Error> {
        if let Err(Error::Mint(error)) = &settled {
            let is_on_its_way = *error == MintError::Pending && matches!(batch.plan.purpose, Purpose::Pay { .. });
            let note = |operation: &mut Operation| {
                operation.enter(if is_on_its_way { State::Pending } else { operation.state }, Some(error.to_string()))
            };
            self.wallet.store.write(|db| {
                batch.plan.operations().into_iter().try_for_each(|id| db.change_operation(id, note).map(drop))
            })?;
        }
        settled
    }
}

fn finalize_members(db: &Db, members: &[Participant], plan: &Plan) -> Result<(), Error> {
    let payer = |member: &Participant| Payer { id: member.operation, amount: member.amount, most_fee: member.most_fee };
    let payers: Vec<_> = members.iter().map(payer).collect();
    for (member, share) in members.iter().zip(shares(&payers, plan.fee)) {
        member.proofs.iter().try_for_each(|proof| db.settle_incoming(*proof))?;
        let done = db.change_operation(member.operation, |operation| {
            operation.enter(State::Finalized, None);
            (operation.amount, operation.fee, operation.unit) = (member.amount.into(), share.into(), plan.unit.clone());
        })?;
        // An operation has one batch and one fee, so proofs that sat this one out go on as another.
        if let left_over @ 1.. = db.queued_amount(done.id)? {
            let rest = Operation::new(done.kind, State::Deferred, &done.mint, &done.unit, left_over.into());
            let rest = Operation {
                part_of: done.part_of.or(Some(done.id)),
                created_at: done.created_at,
                details: Details { tokens: Vec::new(), ..done.details },
                ..rest
            };
            db.move_queued(done.id, db.add_operation(rest, None)?)?;
        }
    }
    Ok(())
}

fn hand_out(db: &Db, id: OperationId, tokens: Vec<Vec<Proof>>, fee: u64) -> Result<(), Error> {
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
        operation.details.tokens = tokens
            .iter()
            .map(|proofs| Token::from_proofs(&operation.mint, &operation.unit, proofs.clone()).encode())
            .collect();
    })?;
    for proof in tokens.iter().flatten().filter(|_| operation.kind == Kind::Send) {
        db.add_proof(&operation.mint, &operation.unit, proof, Holding::Sent(id))?;
    }
    Ok(())
}
