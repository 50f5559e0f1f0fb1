//! Works through one mint's queue.

use std::collections::HashSet;

use cashu::{CurrencyUnit, MintUrl};

use super::deferral::Deferral;
use super::pass::QueuePass;
use super::timing::Trigger;
use crate::mint::{Mint, SWAP_PATH};
use crate::store::Db;
use crate::{DeferredReason, Error, Operation, OperationId, Result, State, Wallet};

/// Enough passes for the keysets to change once, and for a real proof to get past a forgery with its secret.
const MAX_PASSES: usize = 3;

/// Which of a mint's queued operations are looked at.
pub enum QueueScope {
    All,
    Unit(CurrencyUnit),
    Fresh(FreshOperations),
}

/// Operations that were just stored, with their units. The rest of those units' queues rides along.
#[derive(Default)]
pub struct FreshOperations {
    pub ids: HashSet<OperationId>,
    pub units: HashSet<CurrencyUnit>,
}

impl FreshOperations {
    /// Whether the operation is one of these, or was split off one.
    pub fn contains(&self, operation: &Operation) -> bool {
        self.ids.contains(&operation.part_of.unwrap_or(operation.id))
    }
}

impl QueueScope {
    fn operations(&self, db: &Db, mint: &MintUrl) -> Result<Vec<Operation>> {
        let mut operations = db.operations_at(mint, State::Deferred)?;
        operations.retain(|operation| match self {
            Self::All => true,
            Self::Unit(unit) => operation.unit == *unit,
            Self::Fresh(fresh) => {
                // What is set aside is not tried again with every receive.
                let is_set_aside = operation.details.alone
                    || operation.deferred_reason == Some(DeferredReason::Refused)
                    || operation.details.retry_at > Some(db.store.now());
                fresh.contains(operation) || (fresh.units.contains(&operation.unit) && !is_set_aside)
            }
        });
        Ok(operations)
    }
}

impl Wallet {
    /// Works through a mint's queue for operations that were just stored.
    pub(crate) async fn work_queue_for(&self, url: &MintUrl, fresh: FreshOperations) -> Result<()> {
        self.work_queue(url, &QueueScope::Fresh(fresh), Trigger::Receive).await
    }

    /// Swaps what is due. Only the store can fail it: any other fault is written on the operations that it holds up.
    pub(crate) async fn work_queue(&self, url: &MintUrl, scope: &QueueScope, trigger: Trigger) -> Result<()> {
        let url = &self.current_url(url)?;
        let deferral = match self.try_queue(url, scope, trigger).await {
            Ok(()) => return Ok(()),
            Err(Error::UntrustedMint(_)) => Deferral::new(DeferredReason::UntrustedMint),
            Err(Error::Storage(error)) => return Err(error.into()),
            Err(other) => Deferral::with_cause(DeferredReason::MintUnreachable, other),
        };
        self.store.write(|db| {
            let ids: Vec<_> = match scope {
                QueueScope::Fresh(fresh) => fresh.ids.iter().copied().collect(),
                _ => scope.operations(db, url)?.iter().map(|operation| operation.id).collect(),
            };
            ids.into_iter().try_for_each(|id| db.defer(id, deferral.clone()))
        })
    }

    async fn try_queue(&self, url: &MintUrl, scope: &QueueScope, trigger: Trigger) -> Result<()> {
        let mut mint = Mint::locked(self, url).await?;
        mint.resume_open_batches().await?;
        mint.client.check_not_silenced(SWAP_PATH)?;
        // Reading a long queue for each new token, only to find the mint still down, would cost n².
        if matches!(scope, QueueScope::Fresh(_)) && self.store.read(|db| db.was_unreachable(url))? {
            mint.refresh().await?;
        }
        for _ in 0..MAX_PASSES {
            let mut operations = self.store.read(|db| scope.operations(db, url))?;
            if trigger == Trigger::Timer {
                operations.retain(|operation| operation.details.retry_at <= Some(self.store.now()));
            }
            if operations.is_empty() {
                break;
            }
            let mut pass = QueuePass::new(&mut mint, trigger);
            pass.run(operations, scope).await?;
            if !pass.is_stale && !pass.has_twins {
                break;
            }
        }
        Ok(())
    }
}
