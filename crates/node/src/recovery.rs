//! Finishing, once, whatever of a home's bounties can be finished.

use earnest_protocol::requester::Requester;
use earnest_protocol::worker::Worker;
use earnest_protocol::{Machine, QueryId};
use earnest_wallet::Operation;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;

use crate::engine::{Drives, Engine, Role};
use crate::requester::RequesterRole;
use crate::worker::WorkerRole;
use crate::{Error, Node, Summary};

/// Relays allow only so many subscriptions on one connection.
const RECOVERIES_AT_ONCE: usize = 8;

#[derive(Debug, Clone, Default, Serialize, schemars::JsonSchema)]
pub struct Recovery {
    /// The wallet's operations that were in flight or that recovery made, as they are now.
    pub operations: Vec<Operation>,
    /// The bounties that have moved on, or still have money locked.
    pub bounties: Vec<Summary>,
    /// What held a bounty up. Another recovery may get past it.
    pub problems: Vec<String>,
}

impl Node {
    /// Goes once through all that is unfinished: swaps, queued tokens, refunds that are due, and pay not yet collected.
    pub async fn recover(&self) -> Result<Recovery, Error> {
        let newest = self.wallet.history(1)?.pop().map(|operation| operation.id);
        let mut recovery = Recovery { operations: self.wallet.recover().await?, ..Recovery::default() };
        self.drive_once(RequesterRole, self.store.unfinished::<Requester>()?, &mut recovery).await?;
        let worker = WorkerRole::by_hand();
        self.drive_once(worker, self.store.unfinished::<Worker>()?, &mut recovery).await?;
        recovery.operations.retain(|operation| Some(operation.id) <= newest);
        recovery.operations.extend(self.wallet.operations_after(newest)?);
        Ok(recovery)
    }

    /// Takes back the money of earlier queries whose time has come, and touches no other.
    pub async fn collect_refunds(&self) -> Result<Recovery, Error> {
        let mut due = Vec::new();
        for id in [self.store.due::<Requester>(self.now())?, self.store.with_effects::<Requester>(false)?].concat() {
            let requester = self.store.load::<Requester>(id)?.map(|query| query.machine);
            let is_due =
                |bounty: &earnest_protocol::requester::Bounty| bounty.refund_at(self.settings.timing) <= self.now();
            due.extend(
                Some(id).filter(|id| {
                    requester.as_ref().and_then(Requester::bounty).is_some_and(is_due) && !due.contains(id)
                }),
            );
        }
        let mut recovery = Recovery::default();
        self.drive_once(RequesterRole, due, &mut recovery).await.map(|()| recovery)
    }

    async fn drive_once<R: Role>(&self, role: R, ids: Vec<QueryId>, recovery: &mut Recovery) -> Result<(), Error> {
        let (engine, _service) = Engine::start(self, role, Drives::Nothing);
        let own = |id| Ok::<_, Error>(self.bounty(id)?.into_iter().find(|summary| summary.role == R::Machine::ROLE));
        let before =
            ids.iter().map(|id| Ok(own(*id)?.map(|summary| summary.status))).collect::<Result<Vec<_>, Error>>()?;
        let drives: Vec<_> = ids.iter().map(|id| engine.drive_once(*id)).collect();
        let faults: Vec<_> = stream::iter(drives).buffered(RECOVERIES_AT_ONCE).try_collect().await?;
        for ((id, fault), before) in ids.into_iter().zip(faults).zip(before) {
            recovery
                .bounties
                .extend(own(id)?.filter(|now| now.refund_at.is_some() || Some(&now.status) != before.as_ref()));
            recovery.problems.extend(fault.map(|fault| format!("bounty {:.8}: {fault}", id)));
        }
        Ok(())
    }
}
