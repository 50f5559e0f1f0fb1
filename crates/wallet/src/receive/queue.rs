//! Works through one mint's queue.

use std::collections::HashSet;

use cashu::{CurrencyUnit, MintUrl};

use super::pass::QueuePass;
use super::timing::Trigger;
use crate::mint::{Mint, SWAP_PATH};
use crate::store::Db;
use crate::{DeferredReason, Error, Operation, OperationId, State, Wallet};

/// Enough for the keysets to change once, and for a real proof to get past a forgery with its secret.
const MAX_PASSES: usize = 3;

pub enum QueueScope {
    All,
    Unit(CurrencyUnit),
    /// Operations that were just stored, with their units. The rest of those units' queues rides along.
    Fresh(HashSet<OperationId>, Vec<CurrencyUnit>),
}

impl QueueScope {
    pub fn add(&mut self, id: OperationId, unit: CurrencyUnit) {
        if let Self::Fresh(ids, units) = self {
            ids.insert(id);
            units.extend(Some(unit).filter(|unit| !units.contains(unit)));
        }
    }

    pub fn is_fresh(&self, operation: &Operation) -> bool {
        let id = operation.part_of.unwrap_or(operation.id);
        match self {
            Self::Fresh(ids, _) => ids.contains(&id),
            Self::All | Self::Unit(_) => false,
        }
    }

    /// What is set aside is not tried again with every receive.
    fn operations(&self, db: &Db, mint: &MintUrl) -> Result<Vec<Operation>, Error> {
        let mut operations = db.operations_at(mint, State::Deferred)?;
        operations.retain(|operation| match self {
            Self::All => true,
            Self::Unit(unit) => operation.unit == *unit,
            Self::Fresh(_, units) => {
                let is_set_aside = operation.details.alone
                    || operation.deferred_reason == Some(DeferredReason::Refused)
                    || operation.details.retry_at > Some(crate::now());
                self.is_fresh(operation) || (units.contains(&operation.unit) && !is_set_aside)
            }
        });
        Ok(operations)
    }
}

impl Wallet {
    /// Fails only if the store does. Whatever else goes wrong is written on the operations that it holds up.
    pub(crate) async fn work_queue(&self, url: &MintUrl, scope: &QueueScope, trigger: Trigger) -> Result<(), Error> {
        let (reason, cause) = match self.try_queue(url, scope, trigger).await {
            Ok(()) => return Ok(()),
            Err(Error::UntrustedMint(_)) => (DeferredReason::UntrustedMint, None),
            Err(Error::Storage(error)) => return Err(error.into()),
            Err(other) => (DeferredReason::MintUnreachable, Some(other.to_string())),
        };
        self.store.write(|db| {
            let ids = match scope {
                QueueScope::Fresh(ids, _) => ids.iter().copied().collect(),
                _ => scope.operations(db, url)?.iter().map(|operation| operation.id).collect::<Vec<_>>(),
            };
            ids.into_iter().try_for_each(|id| db.defer(id, reason, cause.clone()))
        })
    }

    async fn try_queue(&self, url: &MintUrl, scope: &QueueScope, trigger: Trigger) -> Result<(), Error> {
        Mint::cached(self, url)?;
        let _lock = self.lock_mint(url).await?;
        let mut mint = Mint::cached(self, url)?;
        mint.resume_open_batches().await?;
        mint.work_queue(scope, trigger).await
    }
}

impl Mint<'_> {
    /// The caller holds the mint's lock.
    async fn work_queue(&mut self, scope: &QueueScope, trigger: Trigger) -> Result<(), Error> {
        self.wallet.store.read(|db| Ok(self.client.check_not_silenced(SWAP_PATH, db)?))?;
        // Reading a long queue for each new token, only to find the mint still down, would cost n².
        if matches!(scope, QueueScope::Fresh(..)) && self.wallet.store.read(|db| db.was_unreachable(&self.url))? {
            self.refresh().await?;
        }
        for _ in 0..MAX_PASSES {
            let mut operations = self.wallet.store.read(|db| scope.operations(db, &self.url))?;
            operations
                .retain(|operation| trigger != Trigger::Timer || operation.details.retry_at <= Some(crate::now()));
            if operations.is_empty() {
                break;
            }
            let mut round = QueuePass::new(self, trigger);
            let settled = async {
                for group in round.sort(operations, scope).await? {
                    round.settle(group).await?;
                }
                Ok::<_, Error>(())
            }
            .await;
            let needs_another = round.finish(settled.as_ref().err())?;
            settled?;
            if !needs_another {
                break;
            }
        }
        Ok(())
    }
}
