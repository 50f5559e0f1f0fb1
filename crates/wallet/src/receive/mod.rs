//! Receiving: a token is stored first, then redeemed together with whatever else waits at its mint.

mod admission;
mod conditions;
mod deferral;
mod grouping;
mod pass;
mod queue;
mod require;
mod swap;
mod timing;
mod witness;

use std::collections::{HashMap, HashSet};

pub(crate) use admission::{Admission, IncomingToken, MAX_SECRET, Queued, is_genuine};
use cashu::{CurrencyUnit, MintUrl};
pub(crate) use deferral::Loss;
use futures_util::future::try_join_all;
use itertools::Itertools;
pub(crate) use queue::{FreshOperations, QueueScope};
pub(crate) use require::Requirement;
pub(crate) use timing::Trigger;

use crate::store::Db;
use crate::{DeferredReason, Error, Kind, Operation, Result, State, Token, TokenError, Wallet};

#[derive(Clone, Default)]
pub struct ReceiveOptions {
    /// Trust the token's mint. As the URL comes from a stranger, it is dialled only over TLS at a public address.
    pub trust: bool,
    /// The preimage that opens a token which is locked to a hash.
    pub preimage: Option<[u8; 32]>,
    /// With a key, repeating the call gives its operations again, where any other call would fail as a duplicate.
    pub idempotency_key: Option<String>,
}

/// What became of one token.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Receipt {
    pub operation: Operation,
    /// The operation is an earlier one: of this very call, of a token that failed, or of one that waited for the trust
    /// that this call gave. Any other token that was offered before is [`Error::AlreadyReceived`].
    pub is_duplicate: bool,
    /// If only part of the token could be settled in one swap, the operations that hold the rest.
    pub rest: Vec<Operation>,
}

/// One operation of a [`Receipt`].
#[derive(Debug, Clone, serde::Serialize, schemars::JsonSchema)]
pub struct Received {
    #[serde(flatten)]
    pub operation: Operation,
    /// The operation is an earlier one: of a call with the same idempotency key, of a token that failed, or of one that
    /// waited for the trust that this call gave.
    pub duplicate: bool,
}

/// Which queued tokens to redeem. `None` matches all.
#[derive(Debug, Clone, Default)]
pub struct Filter {
    pub mint: Option<MintUrl>,
    pub unit: Option<CurrencyUnit>,
}

impl Wallet {
    pub async fn receive(&self, token: Token, options: &ReceiveOptions) -> Result<Receipt> {
        self.receive_many(vec![token], options).await?.remove(0)
    }

    /// Receives tokens in one swap for each mint and unit, and gives a result for each, in order.
    ///
    /// An inner error is a token that can never be ours or was offered before, of which nothing was stored.
    /// A mint's fault is no error: the operation is then deferred or executing, and says why.
    pub async fn receive_many(&self, tokens: Vec<Token>, options: &ReceiveOptions) -> Result<Vec<Result<Receipt>>> {
        let mut admission = Admission::new(self);
        let admit = |token| admission.admit(token, Kind::Receive, options.preimage);
        let admitted: Vec<_> = tokens.into_iter().map(admit).collect();
        let mut fresh = HashMap::new();
        let mut stored = Vec::new();
        self.store.write(|db| {
            for token in admitted {
                stored.push(match token {
                    Ok(token) => match queue(db, token, options, &mut fresh) {
                        Err(repeated @ Error::AlreadyReceived(..)) => Err(repeated),
                        queued => Ok(queued?),
                    },
                    Err(refused) => Err(refused),
                });
            }
            Ok(())
        })?;
        let work = async |(mint, fresh)| self.work_queue_for(&mint, fresh).await;
        try_join_all(fresh.into_iter().map(work)).await?;

        self.store.read(|db| {
            let receipt = |queued: Queued| {
                let is_duplicate = matches!(queued, Queued::Duplicate(_));
                Ok(Receipt { operation: db.operation(queued.id())?, is_duplicate, rest: db.parts_of(queued.id())? })
            };
            Ok(stored.into_iter().map(|one| one.and_then(receipt)).collect())
        })
    }

    /// Receives what [`crate::find_tokens`] found. It gives each operation once, and what is wrong with the rest.
    pub async fn receive_found(
        &self,
        found: Vec<Result<Token, TokenError>>,
        options: &ReceiveOptions,
    ) -> Result<(Vec<Received>, Vec<Error>)> {
        let (tokens, mut errors): (Vec<_>, Vec<Error>) = found.into_iter().map(|token| Ok(token?)).partition_result();
        let mut received = Vec::new();
        let mut listed = HashSet::new();
        for receipt in self.receive_many(tokens, options).await? {
            match receipt {
                Ok(Receipt { operation, is_duplicate: duplicate, rest }) if listed.insert(operation.id) => {
                    received.push(Received { operation, duplicate });
                    received.extend(rest.into_iter().map(|operation| Received { operation, duplicate }));
                }
                Ok(_) => {}
                // A link holds its token twice as often as not, and one error is enough for both.
                Err(Error::AlreadyReceived(earlier, _)) if !listed.insert(earlier) => {}
                Err(error) => errors.push(error),
            }
        }
        if received.is_empty() {
            return Err(errors.into_iter().next().unwrap_or(TokenError::Empty.into()));
        }
        Ok((received, errors))
    }

    /// Swaps now every matching group that is worth more than its fee, and gives the operations that were waiting.
    pub async fn redeem(&self, filter: &Filter) -> Result<Vec<Operation>> {
        self.work_queues(filter, Trigger::Redeem).await
    }

    /// Like [`Self::redeem`] at one mint, but dust that is better off waiting for more goes on waiting.
    pub async fn settle_queue(&self, mint: &MintUrl) -> Result<Vec<Operation>> {
        self.work_queues(&Filter { mint: Some(mint.clone()), unit: None }, Trigger::Timer).await
    }

    async fn work_queues(&self, filter: &Filter, trigger: Trigger) -> Result<Vec<Operation>> {
        let mut waiting = self.in_flight()?;
        waiting.retain(|operation| {
            operation.kind.is_incoming()
                && operation.kind != Kind::TopUp
                && filter.mint.as_ref().is_none_or(|mint| *mint == operation.mint)
                && filter.unit.as_ref().is_none_or(|unit| *unit == operation.unit)
        });
        let mints: HashSet<_> = waiting.iter().map(|operation| &operation.mint).collect();
        let scope = filter.unit.clone().map_or(QueueScope::All, QueueScope::Unit);
        try_join_all(mints.into_iter().map(|mint| self.work_queue(mint, &scope, trigger))).await?;
        self.as_they_are_now(&waiting)
    }

    /// The same operations, read again, each followed by those that were split off it since.
    pub(crate) fn as_they_are_now(&self, before: &[Operation]) -> Result<Vec<Operation>> {
        let newest = before.iter().map(|operation| operation.id).max();
        self.store.read(|db| {
            let mut operations = Vec::with_capacity(before.len());
            for id in before.iter().map(|operation| operation.id) {
                operations.push(db.operation(id)?);
                operations.extend(db.parts_of(id)?.into_iter().filter(|part| Some(part.id) > newest));
            }
            Ok(operations)
        })
    }
}

/// Stores one token, and notes it in `fresh` if its mint's queue is to be worked through for it.
fn queue(
    db: &Db,
    mut token: IncomingToken,
    options: &ReceiveOptions,
    fresh: &mut HashMap<MintUrl, FreshOperations>,
) -> Result<Queued> {
    let mint = token.operation.mint.clone();
    let unit = token.operation.unit.clone();
    if options.trust && db.mint(&mint)?.is_none() {
        db.trust(&mint, earnest_net::Source::Learnt)?;
    }
    token.operation.details.call = options.idempotency_key.clone();
    let queued = token.store(db, None)?;
    if let Queued::Duplicate(id) = queued {
        let holder = db.operation(id)?;
        if holder.state == State::Failed {
            return Ok(queued);
        }
        let is_of_this_call = fresh.get(&mint).is_some_and(|fresh| fresh.contains(&holder))
            || holder.is_of_call(options.idempotency_key.as_deref());
        let waited_for_trust = options.trust && holder.deferred_reason == Some(DeferredReason::UntrustedMint);
        if !is_of_this_call && !waited_for_trust {
            return Err(Error::AlreadyReceived(id, holder.state));
        }
        if !db.has_unswapped_part(id)? {
            return Ok(queued);
        }
    }
    let fresh = fresh.entry(mint).or_default();
    fresh.ids.insert(queued.id());
    fresh.units.insert(unit);
    Ok(queued)
}
