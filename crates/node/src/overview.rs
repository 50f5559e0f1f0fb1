//! All of a home's bounties at once: listing them, and finishing what can be finished.

use earnest_protocol::message::{JobKind, Terms};
use earnest_protocol::oracle::Oracle;
use earnest_protocol::requester::Requester;
use earnest_protocol::worker::Worker;
use earnest_protocol::{Amount, Machine, Party, QueryId};
use earnest_wallet::{Balance, Operation};
use futures_util::{StreamExt, TryStreamExt, stream};
use nostr::Timestamp;
use serde::Serialize;

use crate::engine::{Drives, Engine, Role};
use crate::requester::RequesterRole;
use crate::worker::WorkerRole;
use crate::{Error, Narrate, Node};

/// Relays allow only so many subscriptions on one connection.
const RECOVERIES_AT_ONCE: usize = 8;

/// One role's part in one query.
#[derive(Debug, Clone, Serialize, schemars::JsonSchema)]
pub struct Summary {
    #[schemars(with = "String")]
    pub query_id: QueryId,
    pub role: &'static str,
    /// For a private target, the root of its site.
    pub url: Option<url::Url>,
    /// The Requester's text.
    pub description: String,
    #[schemars(with = "u64")]
    pub bid: Amount,
    #[schemars(with = "u64")]
    pub created_at: Timestamp,
    pub kind: Option<JobKind>,
    /// One word.
    pub stage: &'static str,
    /// A sentence.
    pub status: String,
    /// When a Requester's locked money can be taken back.
    #[schemars(with = "Option<u64>")]
    pub refund_at: Option<Timestamp>,
}

/// Money in a bounty that has not been approved.
#[derive(Debug, Clone, Serialize, schemars::JsonSchema)]
pub struct Locked {
    #[schemars(with = "String")]
    pub query_id: QueryId,
    #[schemars(with = "String")]
    pub mint: earnest_protocol::MintUrl,
    /// The escrow, without fees.
    #[schemars(with = "u64")]
    pub amount: Amount,
    #[schemars(with = "u64")]
    pub refund_at: Timestamp,
}

/// All the money that a home has, or may get back.
#[derive(Debug, Clone, Serialize, schemars::JsonSchema)]
pub struct Funds {
    pub balances: Vec<Balance>,
    pub locked: Vec<Locked>,
}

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
    /// The newest of each role, newest first.
    pub fn bounties(&self, most: u32) -> Result<Vec<Summary>, Error> {
        let newest = [
            self.store.newest::<Requester>(most)?,
            self.store.newest::<Worker>(most)?,
            self.store.newest::<Oracle>(most)?,
        ];
        let (mut ids, mut listed) = (newest.concat(), std::collections::HashSet::new());
        ids.retain(|id| listed.insert(*id));
        let mut summaries = ids.into_iter().map(|id| self.bounty(id)).collect::<Result<Vec<_>, _>>()?.concat();
        summaries.sort_by_key(|summary| std::cmp::Reverse(summary.created_at));
        Ok(summaries)
    }

    /// One summary for each role that this home has in the query.
    pub fn bounty(&self, id: QueryId) -> Result<Vec<Summary>, Error> {
        let refund_at = |requester: &Requester| requester.bounty()?.expected_refund_at(self.settings.timing);
        let roles =
            [self.summary(id, refund_at)?, self.summary(id, |_: &Worker| None)?, self.summary(id, |_: &Oracle| None)?];
        Ok(roles.into_iter().flatten().collect())
    }

    /// As this home knows them in any role.
    pub fn terms(&self, id: QueryId) -> Result<Terms, Error> {
        fn of<M: Party>(node: &Node, id: QueryId) -> Option<Result<Terms, Error>> {
            Some(node.store.load::<M>(id).transpose()?.map(|query| query.machine.request().terms.clone()))
        }
        let found = of::<Requester>(self, id).or_else(|| of::<Worker>(self, id)).or_else(|| of::<Oracle>(self, id));
        found.unwrap_or(Err(Error::NoSuchBounty(id)))
    }

    /// Makes no request.
    pub fn funds(&self) -> Result<Funds, Error> {
        Ok(Funds { balances: self.wallet.balances()?, locked: self.locked()? })
    }

    pub fn locked(&self) -> Result<Vec<Locked>, Error> {
        let mut locked = Vec::new();
        for query_id in self.store.unfinished::<Requester>()? {
            let Some(requester) = self.store.load::<Requester>(query_id)?.map(|query| query.machine) else { continue };
            locked.extend(requester.bounty().and_then(|bounty| {
                let (mint, amount) = (requester.request().terms.mint.clone(), bounty.selection().quote.amount);
                Some(Locked { query_id, mint, amount, refund_at: bounty.expected_refund_at(self.settings.timing)? })
            }));
        }
        Ok(locked)
    }

    /// Refuses while a bounty may still bring a refund, pay or a fee there.
    pub fn untrust(&self, mint: &earnest_protocol::MintUrl) -> Result<(), Error> {
        let funded =
            [self.store.funded::<Requester>()?, self.store.funded::<Worker>()?, self.store.funded::<Oracle>()?];
        for id in funded.concat() {
            if self.terms(id)?.mint == *mint {
                return Err(Error::MintInUse(id));
            }
        }
        Ok(self.wallet.untrust(mint)?)
    }

    /// The queries whose id starts with these digits: none, one, or two if there are several.
    pub fn find_bounty(&self, digits: &str) -> Result<Vec<QueryId>, Error> {
        self.store.ids_starting_with(&digits.trim().to_lowercase())
    }

    fn summary<M: Party<Status: Narrate>>(
        &self,
        id: QueryId,
        refund_at: impl Fn(&M) -> Option<Timestamp>,
    ) -> Result<Option<Summary>, Error> {
        Ok(self.store.load::<M>(id)?.map(|query| {
            let (machine, request) = (&query.machine, query.machine.request());
            Summary {
                query_id: id,
                role: M::ROLE,
                url: request
                    .terms
                    .tlsn_requirements
                    .as_ref()
                    .and_then(|web| Some(web.known_target().ok()?.url().clone())),
                description: request.terms.description.clone(),
                bid: request.terms.bid(),
                created_at: request.event.created_at,
                kind: request.terms.kind(),
                stage: machine.status().stage(),
                status: machine.status().narrate(),
                refund_at: refund_at(machine),
            }
        }))
    }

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
            recovery.problems.extend(fault.map(|fault| format!("bounty {:.8}: {fault}", id.to_string())));
        }
        Ok(())
    }
}
