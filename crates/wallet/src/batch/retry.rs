//! Plans a request of our own again for as long as its failures teach us something.

use cashu::CurrencyUnit;

use super::{Batch, Plan, Purpose, Settled};
use crate::mint::{ErrorClass, Mint, OutputKeyset};
use crate::store::{Db, Holding};
use crate::{Error, Kind, MintError, Operation, Result, State};

/// One try for each thing that can be out of date (keysets, spent proofs, used counters), and one to succeed.
const MAX_TRIES: usize = 4;

impl Mint<'_> {
    /// Plans and sends a request until it is settled. `plan` runs in the transaction that stores the batch, and gets a
    /// keyset of `unit` that lasts until `needed_until`.
    ///
    /// Any error but [`Error::Unfinished`] means that no money has moved, and none will.
    pub async fn run_until_settled(
        &mut self,
        unit: &CurrencyUnit,
        needed_until: u64,
        plan: impl Fn(&Self, &Db, &OutputKeyset) -> Result<Plan>,
    ) -> Result<Operation> {
        let mut last_error = MintError::Pending;
        for _ in 0..MAX_TRIES {
            let keyset = self.output_keyset(unit, needed_until).await?;
            let batch = loop {
                if let Some(batch) = self.open_if_it_fits(|db| plan(self, db, &keyset))? {
                    break batch;
                }
                match Box::pin(self.merge_largest(unit)).await {
                    // Recovery finishes the merge, but not the request that needed it, which has to be repeated.
                    Err(Error::Unfinished { .. }) => return Err(MintError::Pending.into()),
                    merged => merged?,
                };
            };
            let id = batch.plan.operations()[0];
            let (error, usage) = match self.run(&batch).await {
                Ok(Settled::Committed) => return self.wallet.operation(id),
                Ok(Settled::Abandoned(error, usage)) => (error, usage),
                Err(error) => return Err(Error::Unfinished { id, cause: error.to_string() }),
            };
            // Either of these means that another wallet has our seed, so more will have changed than the mint has said.
            if usage.inputs_changed() {
                self.check_own_proofs(Holding::Spendable).await?;
            }
            if usage.outputs_used {
                self.restore_keyset(&keyset.info).await?;
            }
            let was_examined = error.class() != ErrorClass::NotTaken;
            let has_learnt =
                usage.inputs_changed() || usage.outputs_used || (was_examined && self.refresh().await.unwrap_or(false));
            last_error = error;
            if !has_learnt {
                break;
            }
        }
        Err(last_error.into())
    }

    /// Stores a request if it can be sent now. `None` if it has more inputs than the mint takes at once.
    fn open_if_it_fits(&self, plan: impl Fn(&Db) -> Result<Plan>) -> Result<Option<Batch>> {
        let mut has_too_many_inputs = false;
        let opened = self.store.write_spending(|db| {
            let plan = plan(db)?;
            has_too_many_inputs = plan.inputs.len() > self.profile.max_array_length;
            if has_too_many_inputs {
                // Only an error rolls back what the planning has stored.
                return Err(Error::TooManyProofs);
            }
            db.check_not_silenced(&self.url, plan.path())?;
            db.open_batch(&self.url, plan)
        });
        if has_too_many_inputs { Ok(None) } else { opened.map(Some) }
    }

    /// The operation that an earlier call with this key made, finished if need be. `None` if it came to nothing.
    pub async fn earlier(&mut self, idempotency_key: Option<&str>, kind: Kind) -> Result<Option<Operation>> {
        let Some(key) = idempotency_key else { return Ok(None) };
        let is_open = |operation: &Operation| {
            operation.state == State::Executing || (operation.kind == Kind::Pay && operation.state == State::Pending)
        };
        if let Some(open) = self.wallet.operation_with_key(key)?.filter(is_open) {
            let resumed = self.resume_open_batches().await;
            resumed.map_err(|error| Error::Unfinished { id: open.id, cause: error.to_string() })?;
        }
        match self.wallet.operation_with_key(key)? {
            Some(other) if other.kind != kind || other.mint != self.url => Err(Error::KeyUsed),
            Some(open) if open.state == State::Executing => {
                Err(Error::Unfinished { id: open.id, cause: open.cause.unwrap_or_default() })
            }
            earlier => Ok(earlier),
        }
    }

    /// Settles what earlier calls left open. One that is still open blocks nothing, unless the mint is out of reach.
    pub async fn resume_open_batches(&mut self) -> Result<()> {
        self.resume(self.store.read(|db| db.batches_at(&self.url))?).await
    }

    /// The same without payments, which might be sent. It is for a call that only asks what something would cost.
    pub async fn resume_open_swaps(&mut self) -> Result<()> {
        let mut open = self.store.read(|db| db.batches_at(&self.url))?;
        open.retain(|batch| !matches!(batch.plan.purpose, Purpose::Pay { .. }));
        self.resume(open).await
    }

    async fn resume(&mut self, batches: Vec<Batch>) -> Result<()> {
        for batch in batches {
            // One with a damaged operation cannot be settled, and is reported wherever operations are listed.
            if batch.plan.operations().iter().any(|id| self.wallet.operation(*id).is_err()) {
                continue;
            }
            match self.run(&batch).await {
                Err(error) if error.stops_all_at_mint() => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }
}
