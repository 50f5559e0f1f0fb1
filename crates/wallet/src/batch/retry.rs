//! Plans a request of our own again for as long as its refusals teach us something.

use cashu::CurrencyUnit;

use super::{Batch, Plan, Settled};
use crate::mint::{ErrorClass, Mint, OutputKeyset};
use crate::store::{Db, Holding};
use crate::{Error, Kind, MintError, Operation, State};

/// One for each thing that can be out of date (keysets, spent proofs, used counters), and one to succeed.
const MAX_TRIES: usize = 4;

enum NotOpened {
    /// It would spend more proofs than the mint takes in one request.
    TooManyInputs,
    Failed(Error),
}

impl Mint<'_> {
    /// `plan` runs in the transaction that stores the batch. It gets a keyset of `unit` that lasts until `needed_until`.
    /// Any error but [`Error::Unfinished`] means that no money has moved, and none will.
    pub async fn run_until_settled(
        &mut self,
        unit: &CurrencyUnit,
        needed_until: u64,
        plan: impl Fn(&Self, &Db, &OutputKeyset) -> Result<Plan, Error>,
    ) -> Result<Operation, Error> {
        let mut last_refusal = MintError::Pending;
        for _ in 0..MAX_TRIES {
            let keyset = self.output_keyset(unit, needed_until).await?;
            let batch = loop {
                match self.open_if_it_fits(|db| plan(self, db, &keyset)) {
                    Err(NotOpened::TooManyInputs) => match Box::pin(self.merge_largest(unit)).await {
                        // Recovery finishes the merge, but not the request that needed it, which has to be repeated.
                        Err(Error::Unfinished { .. }) => return Err(MintError::Pending.into()),
                        merged => merged?,
                    },
                    Err(NotOpened::Failed(error)) => return Err(error),
                    Ok(batch) => break batch,
                }
            };
            let id = batch.plan.operations()[0];
            let refusal = match self.run(&batch).await {
                Ok(Settled::Committed) => return self.wallet.operation(id),
                Ok(Settled::Abandoned(refusal)) => refusal,
                Err(error) => return Err(Error::Unfinished { id, cause: error.to_string() }),
            };
            // Either of these means that another wallet has our seed, so more will have changed than the mint has said.
            if refusal.inputs_changed() {
                self.check_own_proofs(Holding::Spendable).await?;
            }
            if refusal.outputs_used {
                self.restore_keyset(&keyset.info).await?;
            }
            let was_examined = refusal.error.class() != ErrorClass::NotTaken;
            let has_learnt = refusal.inputs_changed()
                || refusal.outputs_used
                || (was_examined && self.refresh().await.unwrap_or(false));
            last_refusal = refusal.error;
            if !has_learnt {
                break;
            }
        }
        Err(last_refusal.into())
    }

    /// Stores nothing unless the request can be sent now.
    fn open_if_it_fits(&self, plan: impl Fn(&Db) -> Result<Plan, Error>) -> Result<Batch, NotOpened> {
        let mut has_too_many_inputs = false;
        let opened = self.wallet.store.write_spending(|db| {
            let plan = plan(db)?;
            has_too_many_inputs = plan.inputs.len() > self.profile.max_array_length;
            if has_too_many_inputs {
                return Err(Error::TooManyProofs);
            }
            self.client.check_not_silenced(plan.path(), db)?;
            db.open_batch(&self.url, plan)
        });
        opened.map_err(|error| if has_too_many_inputs { NotOpened::TooManyInputs } else { NotOpened::Failed(error) })
    }

    /// The operation that an earlier call with this key made, finished if need be. `None` if it came to nothing.
    pub async fn earlier(&mut self, idempotency_key: Option<&str>, kind: Kind) -> Result<Option<Operation>, Error> {
        let Some(key) = idempotency_key else { return Ok(None) };
        let wallet = self.wallet;
        let find = || wallet.store.read(|db| db.operation_with_key(key));
        let is_open = |operation: &Operation| {
            operation.state == State::Executing || (operation.kind, operation.state) == (Kind::Pay, State::Pending)
        };
        if let Some(open) = find()?.filter(is_open) {
            self.resume_open_batches()
                .await
                .map_err(|error| Error::Unfinished { id: open.id, cause: error.to_string() })?;
        }
        match find()? {
            Some(other) if other.kind != kind || other.mint != self.url => Err(Error::KeyUsed),
            Some(open) if open.state == State::Executing => {
                Err(Error::Unfinished { id: open.id, cause: open.cause.unwrap_or_default() })
            }
            earlier => Ok(earlier),
        }
    }

    /// Settles what earlier calls left open. One that is still open blocks nothing, unless the mint is out of reach.
    pub async fn resume_open_batches(&mut self) -> Result<(), Error> {
        for batch in self.wallet.store.read(|db| db.batches_at(&self.url))? {
            // One with a damaged operation cannot be settled, and is reported wherever operations are listed.
            if batch.plan.operations().iter().any(|id| self.wallet.operation(*id).is_err()) {
                continue;
            }
            if let Err(error @ (Error::Storage(_) | Error::Mint(MintError::Unreachable(_)))) = self.resume(&batch).await
            {
                return Err(error);
            }
        }
        Ok(())
    }
}
