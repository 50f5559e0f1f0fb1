//! Plans a request of our own again for as long as its refusals teach us something.

use cashu::CurrencyUnit;

use super::{Plan, Settled};
use crate::mint::{Mint, OutputKeyset};
use crate::store::{Db, Holding};
use crate::{Error, Kind, MintError, Operation, State};

/// One for each thing that can be out of date (keysets, spent proofs, used counters), and one to succeed.
const MAX_TRIES: usize = 4;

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
            let batch = self.wallet.store.write(|db| db.open_batch(&self.url, plan(self, db, &keyset)?))?;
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
            let has_learnt = refusal.inputs_changed() || refusal.outputs_used || self.refresh().await.unwrap_or(false);
            last_refusal = refusal.error;
            if !has_learnt {
                break;
            }
        }
        Err(last_refusal.into())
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
            if let Err(error @ (Error::Storage(_) | Error::Mint(MintError::Unreachable(_)))) = self.resume(&batch).await
            {
                return Err(error);
            }
        }
        Ok(())
    }
}
