//! Receiving all or nothing, for a payee who gives something in return.
//!
//! The token bypasses the queue. It is stored together with its swap, and forgotten if that swap is refused, so it is
//! never deferred and can be offered again. The swap holds no other token, whose fee it could come to bear.

use std::sync::Arc;

use cashu::{CurrencyUnit, State as ProofState};
use itertools::Itertools;

use super::admission::{Admission, IncomingToken, is_genuine};
use super::pass::{Candidate, fingerprints_of, ppks_of, value_of};
use super::swap::riders;
use super::witness::{self, WitnessForm};
use crate::batch::{Batch, Participant, Plan, Purpose, Settled};
use crate::coins;
use crate::fees::input_fee;
use crate::mint::{ErrorClass, Mint, OutputKeyset, SWAP_PATH};
use crate::store::{Db, Fingerprint, Holding};
use crate::{
    Error, Kind, MintError, Operation, OperationId, ReceiveOptions, Received, Result, State, Token, TokenError, Wallet,
};

/// One try for stale keysets, one for used counters or the other form of a witness, and one to succeed.
const MAX_TRIES: usize = 3;

/// What a token has to meet to be taken.
#[derive(Default)]
pub struct Requirement<'a> {
    /// The least that it has to bring after the mint's fee.
    pub sats: u64,
    pub preimage: Option<[u8; 32]>,
    /// The idempotency key of the call.
    pub call: Option<&'a str>,
    /// Whether the mint is asked only about proofs that it is shown to have signed, as forgeries cost nothing to make.
    pub needs_dleq: bool,
}

/// Stores whatever else belongs to the operation, in the transaction that stores its swap.
pub type OnStoring<'a> = &'a (dyn Fn(&Db, OperationId) -> Result<()> + Sync);

/// How one swap is put to the mint.
#[derive(Clone, Copy)]
struct Attempt {
    form: WitnessForm,
    takes_riders: bool,
}

impl Wallet {
    /// Takes tokens of one trusted mint only if together they bring at least `sats` after its fee.
    ///
    /// Any error but [`Error::Unfinished`] means that this call has spent and kept nothing of them.
    pub async fn receive_at_least(&self, tokens: Vec<Token>, sats: u64, options: &ReceiveOptions) -> Result<Received> {
        let call = options.idempotency_key.as_deref();
        let requirement = Requirement { sats, preimage: options.preimage, call, needs_dleq: false };
        self.receive_if_enough(as_one(tokens)?, &requirement, &|_, _| Ok(())).await
    }

    pub(crate) async fn receive_if_enough(
        &self,
        mut token: Token,
        requirement: &Requirement<'_>,
        on_storing: OnStoring<'_>,
    ) -> Result<Received> {
        if requirement.sats == 0 {
            return Err(Error::BadAmount);
        }
        let mut mint = Mint::locked(self, &token.mint).await?;
        token.mint = mint.url.clone();
        if let Some(operation) = mint.earlier_receive(&token, requirement).await? {
            return Ok(Received { operation, duplicate: true });
        }
        let mut token = Admission::new(self).admit(token, Kind::Receive, requirement.preimage)?;
        token.operation.enter(State::Executing, None);
        token.operation.details.call = requirement.call.map(str::to_owned);
        token.operation.details.required = Some(requirement.sats);
        let id = mint.swap_whole(&token, requirement, on_storing).await?;
        Ok(Received { operation: self.operation(id)?, duplicate: false })
    }
}

/// Joins tokens, without the proofs that they repeat. Swaps at two mints could not both succeed or both fail.
fn as_one(tokens: Vec<Token>) -> Result<Token> {
    let mut tokens = tokens.into_iter();
    let mut whole = tokens.next().ok_or(TokenError::Empty)?;
    for token in tokens {
        if token.mint != whole.mint {
            return Err(Error::UnfitPayment("its tokens are of more than one mint"));
        }
        whole.proofs.extend(token.proofs);
    }
    whole.proofs = whole.proofs.into_iter().unique_by(|proof| Fingerprint::of(&whole.mint, proof)).collect();
    Ok(whole.checked()?)
}

impl Mint<'_> {
    /// The finished operation that this very call has made of the token before. Any other that holds it is an error.
    async fn earlier_receive(&mut self, token: &Token, requirement: &Requirement<'_>) -> Result<Option<Operation>> {
        if let Some(open) = self.holder_of_any(token)?.filter(|holder| holder.state == State::Executing) {
            let resumed = self.resume_open_batches().await;
            resumed.map_err(|error| Error::Unfinished { id: open.id, cause: error.to_string() })?;
        }
        let Some(holder) = self.holder_of_any(token)? else { return Ok(None) };
        let is_repeat = holder.is_of_call(requirement.call) && holder.details.required == Some(requirement.sats);
        match holder.state {
            State::Executing => Err(Error::Unfinished { id: holder.id, cause: holder.cause.unwrap_or_default() }),
            State::Finalized if is_repeat => Ok(Some(holder)),
            state => Err(Error::AlreadyReceived(holder.part_of.unwrap_or(holder.id), state)),
        }
    }

    /// An operation that has taken, or is taking, some proof of the token.
    fn holder_of_any(&self, token: &Token) -> Result<Option<Operation>> {
        self.store.read(|db| {
            for proof in &token.proofs {
                let Some(id) = db.holder_of_proof(&token.mint, proof)? else { continue };
                let holder = db.operation(id)?;
                if !matches!(holder.state, State::Failed | State::Cancelled) {
                    return Ok(Some(holder));
                }
            }
            Ok(None)
        })
    }

    /// Swaps all of the token that is unspent, in one request, and tries again only while a refusal teaches something.
    async fn swap_whole(
        &mut self,
        token: &IncomingToken,
        requirement: &Requirement<'_>,
        on_storing: OnStoring<'_>,
    ) -> Result<OperationId> {
        let mut attempt = Attempt { form: WitnessForm::Likelier, takes_riders: !token.operation.details.alone };
        let mut last_error = MintError::Pending;
        for _ in 0..MAX_TRIES {
            let candidates = self.candidates(token, requirement).await?;
            check_enough(&candidates, token, requirement.sats)?;
            self.resume_open_batches().await?;
            let candidates = self.unspent(candidates).await?;
            check_enough(&candidates, token, requirement.sats)?;

            let keyset = self.output_keyset(&CurrencyUnit::Sat, self.store.now()).await?;
            let batch = self.store.write_spending(|db| {
                let batch = self.open_whole(db, &token.operation, &candidates, &keyset, attempt)?;
                on_storing(db, batch.plan.operations()[0])?;
                Ok(batch)
            })?;
            let id = batch.plan.operations()[0];
            let (error, usage) = match self.run(&batch).await {
                Ok(Settled::Committed) => return Ok(id),
                Ok(Settled::Abandoned(error, usage)) => (error, usage),
                Err(error) => return Err(Error::Unfinished { id, cause: error.to_string() }),
            };

            let class = error.class();
            let had_riders = !batch.plan.own_inputs().is_empty();
            attempt.takes_riders = false;
            if usage.outputs_used {
                self.restore_keyset(&keyset.info).await?;
            } else if class == ErrorClass::NotTaken {
                return Err(error.into());
            } else if usage.inputs_changed() || had_riders {
                // The next try leaves out what is spent, and our own proofs, of which one may have been the cause.
            } else if class == ErrorClass::Forged {
                return Err(Error::Forged);
            } else if attempt.form == WitnessForm::Likelier && witness::has_two_forms(&candidates) {
                attempt.form = WitnessForm::Other;
            } else if !self.refresh().await? {
                return Err(error.into());
            }
            last_error = error;
        }
        Err(last_error.into())
    }

    /// The token's proofs with their keysets, if all are in sats and none is shown to be forged.
    async fn candidates(&mut self, token: &IncomingToken, requirement: &Requirement<'_>) -> Result<Vec<Candidate>> {
        if token.proofs.len() > self.profile.max_array_length {
            return Err(Error::TooManyProofs);
        }
        let lacks_keyset = token.proofs.iter().any(|one| self.profile.keyset_named(&one.proof.keyset_id).is_none());
        if lacks_keyset
            && !self.is_fresh
            && (!requirement.needs_dleq || self.wallet.take_turn_to_fetch_ahead(&self.url))
        {
            self.refresh().await?;
        }
        let operation = Arc::new(token.operation.clone());
        let mut candidates = Vec::new();
        for mut incoming in token.proofs.iter().cloned() {
            let keyset = self.profile.keyset_named(&incoming.proof.keyset_id).cloned();
            let keyset = keyset.ok_or(Error::UnfitPayment("its mint does not know its keyset"))?;
            if keyset.unit != CurrencyUnit::Sat {
                return Err(Error::UnfitPayment("it is not in sats"));
            }
            if !incoming.is_genuine {
                incoming.is_genuine = is_genuine(&incoming.proof, &keyset, &*self.keys(keyset.id).await?)?;
            }
            if requirement.needs_dleq && !incoming.is_genuine {
                return Err(Error::UnfitPayment("it has no DLEQ proofs to show that its mint signed it"));
            }
            candidates.push(Candidate { incoming, keyset, operation: operation.clone(), is_fresh: true });
        }
        Ok(candidates)
    }

    /// Leaves out the proofs that are spent, and those that are in our balance already.
    async fn unspent(&self, candidates: Vec<Candidate>) -> Result<Vec<Candidate>> {
        let ys: Vec<_> = candidates.iter().map(|candidate| candidate.incoming.y).collect();
        let states = self.states(&ys).await?;
        let mut unspent = Vec::new();
        for (candidate, state) in candidates.into_iter().zip(states) {
            let own = self.store.read(|db| db.own_proof(&self.url, candidate.incoming.y))?;
            match state {
                ProofState::Unspent if matches!(own, None | Some((Holding::Sent(_), _))) => unspent.push(candidate),
                ProofState::Unspent | ProofState::Spent => {}
                _ => return Err(Error::UnfitPayment("someone is spending it right now")),
            }
        }
        Ok(unspent)
    }

    /// Stores the operation, its proofs and its swap.
    fn open_whole(
        &self,
        db: &Db,
        operation: &Operation,
        candidates: &[Candidate],
        keyset: &OutputKeyset,
        attempt: Attempt,
    ) -> Result<Batch> {
        db.check_not_silenced(&self.url, SWAP_PATH)?;
        let amount = value_of(candidates);
        let mut stored = Operation { amount: amount.into(), unit: CurrencyUnit::Sat, ..operation.clone() };
        stored.details.already_spent = operation.amount.to_u64() - amount;
        let id = db.add_operation(stored, None)?;
        candidates.iter().try_for_each(|candidate| db.add_incoming(id, &candidate.incoming))?;

        let most = self.profile.max_array_length;
        let held = self.held(db, &CurrencyUnit::Sat)?;
        let riders = if attempt.takes_riders { riders(candidates, &held, most) } else { Vec::new() };
        let fee = input_fee(ppks_of(candidates));
        let kept = amount.saturating_add(coins::value(&riders)) - fee;
        let amounts = self.split_keeping_change(kept, &coins::without(&held, &riders), keyset, most);
        let outputs = self.reserve_outputs(db, keyset, amounts.ok_or(Error::TooManyProofs)?)?;
        let participant = Participant { operation: id, amount, proofs: fingerprints_of(candidates), most_fee: None };
        let mut plan = Plan::new(Purpose::Receive(vec![participant]), keyset, Vec::new(), outputs, fee);
        plan.inputs = witness::signed_inputs(candidates, &plan, self, attempt.form)?;
        plan.inputs.extend(db.proofs_of(&riders)?);
        db.open_batch(&self.url, plan)
    }
}

fn check_enough(candidates: &[Candidate], token: &IncomingToken, required: u64) -> Result<()> {
    if candidates.is_empty() {
        return Err(Error::AlreadySpent);
    }
    let value = value_of(candidates);
    let brings = value.saturating_sub(input_fee(ppks_of(candidates)));
    if brings < required {
        return Err(Error::TooSmall { brings, spent: token.operation.amount.to_u64() - value, required });
    }
    Ok(())
}

impl Db<'_> {
    /// Ends an all-or-nothing receive whose swap was refused, where any other would go back into the queue.
    pub(crate) fn fail_if_all_or_nothing(&self, id: OperationId) -> Result<()> {
        let operation = self.operation(id)?;
        if operation.details.required.is_some() {
            self.forget_queued(id)?;
            self.set_state(id, State::Failed, operation.cause)?;
        }
        Ok(())
    }
}
