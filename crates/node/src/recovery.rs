//! Finishing, once, whatever of a home's bounties can be finished.

use std::sync::Arc;

use earnest_protocol::requester::Requester;
use earnest_protocol::worker::{self, Worker};
use earnest_protocol::{BountyId, Machine, RoleStatus, Standing};
use earnest_wallet::Operation;
use futures_util::{StreamExt, future::join_all, stream};

use crate::engine::{Drives, Engine, Role};
use crate::requester::RequesterRole;
use crate::requester::refunds::{REFUNDS_AT_ONCE, refund_all};
use crate::worker::WorkerRole;
use crate::{Error, Node, Result};

/// Relays allow only so many subscriptions on one connection.
const RECOVERIES_AT_ONCE: usize = 8;

/// What a recovery has done.
#[derive(Debug, Clone, Default)]
pub struct RecoveryReport {
    /// The wallet's operations that were in flight or that recovery made, as they are now.
    pub operations: Vec<Operation>,
    /// The bounties that it looked at.
    pub bounties: Vec<RecoveredBounty>,
    /// What held a bounty up, which another recovery may get past, and stored rows that are damaged.
    pub problems: Vec<String>,
}

#[derive(Debug, Clone, Copy)]
pub struct RecoveredBounty {
    pub id: BountyId,
    pub role: earnest_protocol::Role,
    /// Whether the recovery has changed its status.
    pub has_moved: bool,
}

/// One role's bounties during a recovery.
struct Recovering<R: Role> {
    engine: Arc<Engine<R>>,
    /// The bounties that can be read, each with its status at the start.
    before: Vec<(BountyId, RoleStatus)>,
    problems: Vec<String>,
}

impl Node {
    /// Goes once through all that is unfinished: swaps, queued tokens, refunds that are due, and pay not yet collected.
    pub async fn recover(&self) -> Result<RecoveryReport> {
        let newest = self.wallet.history(1)?.pop().map(|operation| operation.id);
        let in_flight = self.wallet.in_flight()?;
        let (engine, _service) = Engine::start(self, RequesterRole::default(), Drives::Nothing);
        let mut requesters = Recovering::begin(engine, self.store.actionable::<Requester>(self.now())?)?;
        // Refunds come first, since their swap takes along whatever waits in the wallet's queue.
        let rest = requesters.refund().await;
        let problems = self.wallet.recover_with_problems().await?;
        requesters.engine.catch_up(&rest).await;
        requesters.drive(&rest).await;

        let mut recovery = RecoveryReport { problems, ..RecoveryReport::default() };
        requesters.finish(&mut recovery)?;
        self.recover_workers(&mut recovery).await?;
        for earlier in in_flight.iter().filter(|operation| Some(operation.id) <= newest) {
            recovery.operations.push(self.wallet.operation(earlier.id)?);
        }
        recovery.operations.extend(self.wallet.operations_after(newest)?);
        recovery.problems.extend(self.wallet.unreadable_rows());
        Ok(recovery)
    }

    /// Takes back the money of earlier bounties that were not approved and whose time has come, and touches no other.
    pub async fn collect_refunds(&self) -> Result<RecoveryReport> {
        self.refund(self.store.pressing::<Requester>(Standing::Funded, self.now(), u32::MAX)?).await
    }

    /// Asks, in about one request, whether the pay and fees of the oldest approved bounties were collected in the week
    /// that they had, and takes back what was not.
    pub async fn settle_approved(&self) -> Result<RecoveryReport> {
        self.refund(self.store.pressing::<Requester>(Standing::Approved, self.now(), REFUNDS_AT_ONCE / 2)?).await
    }

    async fn refund(&self, ids: Vec<BountyId>) -> Result<RecoveryReport> {
        let (engine, _service) = Engine::start(self, RequesterRole::default(), Drives::Nothing);
        let mut recovering = Recovering::begin(engine, ids)?;
        recovering.refund().await;
        let mut recovery = RecoveryReport::default();
        recovering.finish(&mut recovery)?;
        Ok(recovery)
    }

    async fn recover_workers(&self, recovery: &mut RecoveryReport) -> Result<()> {
        let (engine, _service) = Engine::start(self, WorkerRole::for_a_person(), Drives::Nothing);
        let mut recovering = Recovering::begin(engine.clone(), self.store.actionable::<Worker>(self.now())?)?;
        let ids = recovering.ids();
        engine.catch_up(&ids).await;
        let is_released = |id: &BountyId| {
            engine.load(*id).is_ok_and(|state| state.machine.status() == worker::WorkerStatus::Released)
        };
        let (released, rest): (Vec<_>, Vec<_>) = ids.into_iter().partition(is_released);
        // All at once, so that they share a swap.
        let faults = join_all(Vec::from_iter(released.iter().map(|id| engine.drive_once(*id)))).await;
        recovering.note_faults(&released, faults);
        recovering.drive(&rest).await;
        recovering.finish(recovery)
    }
}

impl<R: Role> Recovering<R> {
    fn begin(engine: Arc<Engine<R>>, ids: Vec<BountyId>) -> Result<Self> {
        let mut recovering = Self { engine, before: Vec::new(), problems: Vec::new() };
        for id in ids {
            match recovering.engine.load(id) {
                Ok(state) => recovering.before.push((id, state.machine.status().into())),
                Err(Error::NoSuchBounty(_)) => {}
                Err(damaged @ Error::DamagedBounty(_)) => recovering.problems.push(damaged.to_string()),
                Err(other) => return Err(other),
            }
        }
        Ok(recovering)
    }

    fn ids(&self) -> Vec<BountyId> {
        self.before.iter().map(|(id, _)| *id).collect()
    }

    async fn drive(&mut self, ids: &[BountyId]) {
        let drives: Vec<_> = ids.iter().map(|id| self.engine.drive_once(*id)).collect();
        let faults = stream::iter(drives).buffered(RECOVERIES_AT_ONCE).collect().await;
        self.note_faults(ids, faults);
    }

    fn note_faults(&mut self, ids: &[BountyId], faults: Vec<Result<Option<Error>>>) {
        for (id, fault) in ids.iter().zip(faults) {
            if let Ok(Some(fault)) | Err(fault) = fault {
                self.problems.push(format!("bounty {id:.8}: {fault}"));
            }
        }
    }

    fn finish(self, recovery: &mut RecoveryReport) -> Result<()> {
        for (id, before) in self.before {
            match self.engine.load(id) {
                Ok(now) => {
                    let has_moved = now.machine.status().into() != before;
                    recovery.bounties.push(RecoveredBounty { id, role: before.role(), has_moved });
                }
                // A quote that came to nothing has been deleted, and one bad row never stops the others.
                Err(Error::NoSuchBounty(_) | Error::DamagedBounty(_)) => {}
                Err(other) => return Err(other),
            }
        }
        recovery.problems.extend(self.problems);
        Ok(())
    }
}

impl Recovering<RequesterRole> {
    /// Takes back all that is due, and gives the bounties that this did not fail for.
    async fn refund(&mut self) -> Vec<BountyId> {
        let mut ids = self.ids();
        let failures = refund_all(&self.engine, &ids).await;
        for id in &ids {
            if let Some(failure) = failures.get(id) {
                self.problems.push(format!("bounty {id:.8}: {}", failure.cause));
            }
        }
        ids.retain(|id| !failures.contains_key(id));
        ids
    }
}
