//! Receiving: a token is stored first, then redeemed together with whatever else waits at its mint.

mod admission;
mod conditions;
mod deferral;
mod grouping;
mod pass;
mod queue;
mod swap;
mod timing;
mod witness;

use std::collections::{HashMap, HashSet};

use admission::Queued;
pub(crate) use admission::{IncomingToken, is_genuine};
use cashu::{CurrencyUnit, MintUrl};
pub(crate) use queue::QueueScope;
pub(crate) use timing::Trigger;

use crate::store::Db;
use crate::{DeferredReason, Error, Kind, Operation, State, Token, TokenError, Wallet};

#[derive(Clone, Default)]
pub struct ReceiveOptions {
    /// Trust the token's mint. As the URL comes from a stranger, it is dialled only over TLS at a public address.
    pub trust: bool,
    /// For a token that is locked to a hash.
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
    pub async fn receive(&self, token: Token, options: &ReceiveOptions) -> Result<Receipt, Error> {
        self.receive_many(vec![token], options).await?.remove(0)
    }

    /// Receives tokens in one swap for each mint and unit, and answers for each in order.
    ///
    /// An inner error is a token that can never be ours or was offered before, of which nothing was stored.
    /// A mint's fault is no error: the operation is then deferred or executing, and says why.
    pub async fn receive_many(
        &self,
        tokens: Vec<Token>,
        options: &ReceiveOptions,
    ) -> Result<Vec<Result<Receipt, Error>>, Error> {
        let mut screen = entry::Admission::new(self);
        let entries: Vec<_> =
            tokens.into_iter().map(|token| screen.admit(token, Kind::Receive, options.preimage)).collect();
        let mut scopes: HashMap<MintUrl, QueueScope> = HashMap::new();
        let stored = self.store.write(|db| {
            let mut stored = Vec::with_capacity(entries.len());
            for entry in entries {
                stored.push(match entry {
                    Ok(entry) => queue(db, entry, options, &mut scopes)?,
                    Err(refused) => Err(refused),
                });
            }
            Ok(stored)
        })?;
        let rounds = scopes.iter().map(|(mint, scope)| self.work_queue(mint, scope, Trigger::Receive));
        futures_util::future::try_join_all(rounds).await?;

        self.store.read(|db| {
            let receipt = |queued: Queued| {
                let is_duplicate = matches!(queued, Queued::Duplicate(_));
                Ok(Receipt { operation: db.operation(queued.id())?, is_duplicate, rest: db.parts_of(queued.id())? })
            };
            Ok(stored.into_iter().map(|one| one.and_then(receipt)).collect())
        })
    }

    /// Takes what [`crate::find_tokens`] found. Gives each operation once, and what is wrong with the rest.
    pub async fn receive_found(
        &self,
        found: Vec<Result<Token, TokenError>>,
        options: &ReceiveOptions,
    ) -> Result<(Vec<Received>, Vec<Error>), Error> {
        let (mut tokens, mut errors, mut received, mut listed) = (Vec::new(), Vec::new(), Vec::new(), HashSet::new());
        found
            .into_iter()
            .for_each(|one| one.map_or_else(|error| errors.push(error.into()), |token| tokens.push(token)));
        for receipt in self.receive_many(tokens, options).await? {
            match receipt {
                Ok(Receipt { operation, is_duplicate: duplicate, rest }) if listed.insert(operation.id) => {
                    received
                        .extend([operation].into_iter().chain(rest).map(|operation| Received { operation, duplicate }));
                }
                Ok(_) => {}
                // A link holds its token twice as often as not, and one error is enough for both.
                Err(Error::AlreadyReceived(earlier)) if !listed.insert(earlier) => {}
                Err(error) => errors.push(error),
            }
        }
        match received.is_empty() {
            true => Err(errors.into_iter().next().unwrap_or(TokenError::Empty.into())),
            false => Ok((received, errors)),
        }
    }

    /// Swaps now every matching group that is worth more than its fee, and gives the operations that were waiting.
    pub async fn redeem(&self, filter: &Filter) -> Result<Vec<Operation>, Error> {
        self.work_queues(filter, Trigger::Redeem).await
    }

    /// Like [`Self::redeem`] at one mint, but dust that is better off waiting for more goes on waiting.
    pub async fn settle_queue(&self, mint: &MintUrl) -> Result<Vec<Operation>, Error> {
        self.work_queues(&Filter { mint: Some(mint.clone()), unit: None }, Trigger::Timer).await
    }

    async fn work_queues(&self, filter: &Filter, trigger: Trigger) -> Result<Vec<Operation>, Error> {
        let mut waiting = self.in_flight()?;
        waiting.retain(|operation| {
            operation.kind.is_incoming()
                && operation.kind != Kind::TopUp
                && filter.mint.iter().all(|mint| *mint == operation.mint)
                && filter.unit.iter().all(|unit| *unit == operation.unit)
        });
        let mints: HashSet<_> = waiting.iter().map(|operation| &operation.mint).collect();
        let scope = filter.unit.clone().map_or(QueueScope::All, QueueScope::Unit);
        futures_util::future::try_join_all(mints.into_iter().map(|mint| self.work_queue(mint, &scope, trigger)))
            .await?;
        self.as_they_are_now(&waiting)
    }

    /// The same operations, read again, each followed by those that were split off it since.
    pub(crate) fn as_they_are_now(&self, before: &[Operation]) -> Result<Vec<Operation>, Error> {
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

/// Stores one token, and adds it to the scope that is to be worked through at its mint. The outer error is the store's.
fn queue(
    db: &Db,
    mut entry: IncomingToken,
    options: &ReceiveOptions,
    scopes: &mut HashMap<MintUrl, QueueScope>,
) -> Result<Result<Queued, Error>, Error> {
    let mint = entry.operation.mint.clone();
    let unit = entry.operation.unit.clone();
    if options.trust && db.mint(&mint)?.is_none() {
        db.trust(&mint, earnest_net::Source::Learnt)?;
    }
    entry.operation.details.call = options.idempotency_key.clone();
    let queued = entry.store(db, None)?;
    if let Queued::Duplicate(id) = queued {
        let holder = db.operation(id)?;
        let is_of_this_call = scopes.get(&mint).is_some_and(|scope| scope.is_fresh(&holder))
            || (options.idempotency_key.is_some() && holder.details.call == options.idempotency_key);
        let waited_for_trust = options.trust && holder.deferred_reason == Some(DeferredReason::UntrustedMint);
        if holder.state == State::Failed {
            return Ok(Ok(queued));
        }
        if !is_of_this_call && !waited_for_trust {
            return Ok(Err(Error::AlreadyReceived(id)));
        }
        if !db.has_unswapped_part(id)? {
            return Ok(Ok(queued));
        }
    }
    scopes.entry(mint).or_insert_with(|| QueueScope::Fresh(HashSet::new(), Vec::new())).add(queued.id(), unit);
    Ok(Ok(queued))
}
