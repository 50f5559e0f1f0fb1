//! What keeps a program from spending twice, or too much: idempotency keys and the charges to budgets.

use std::{fmt::Display, str::FromStr};

use earnest_protocol::requester::Requester;
use earnest_protocol::{BountyId, Hash32, Machine, RoleState};
use earnest_store::{Sql, Text};
use nostr::Timestamp;
use rusqlite::Connection;

use super::Store;
use crate::{Error, Result};

const MAX_KEY: usize = 255;

/// A call under an idempotency key. Repeating it gives the first one's outcome, and spends nothing more.
#[derive(Debug, Clone)]
pub struct IdempotentCall {
    key: String,
    request: Hash32,
}

/// What a new bounty takes from a budget.
#[derive(Debug, Clone, Copy)]
pub struct Charge<'a> {
    pub budget: &'a str,
    /// The most that all of the budget's bounties may take.
    pub limit: u64,
    /// The most that its first try can cost.
    pub sats: u64,
    /// The mint's fees for further tries. They are charged as far as the budget allows, and then limit those tries.
    pub for_further_tries: u64,
}

impl IdempotentCall {
    pub fn new(key: String, request: &impl serde::Serialize) -> Result<Self> {
        if !(1..=MAX_KEY).contains(&key.len()) {
            return Err(Error::BadIdempotencyKey(MAX_KEY));
        }
        Ok(Self { key, request: Hash32::of(serde_json::json!(request).to_string().as_bytes()) })
    }

    /// The key as the wallet gets it, which keeps it apart from the keys of our own making.
    pub fn wallet_key(&self) -> String {
        format!("call {}", self.key)
    }
}

impl Store {
    /// What was decided for this call before, if it has been made.
    pub fn decision<T: FromStr>(&self, call: &IdempotentCall) -> Result<Option<T>> {
        self.database.read(|db| decision(db, call))
    }

    /// Stores a decision for this call, unless it has one. Gives the one that stands.
    pub fn decide_once<T: FromStr + Display>(&self, call: &IdempotentCall, proposed: T) -> Result<T> {
        self.database.write(|db| decide_once(db, call, proposed))
    }

    /// Stores a bounty with its key and its charge, or none of them. Gives the id of the call's one bounty.
    pub(crate) fn insert_once(
        &self,
        state: &RoleState<Requester>,
        call: Option<&IdempotentCall>,
        charge: Option<Charge>,
        now: Timestamp,
    ) -> Result<BountyId> {
        let id = state.machine.id();
        self.inserting(|db| {
            if let Some(call) = call {
                let decided = decide_once(db, call, id)?;
                if decided != id {
                    return Ok(decided);
                }
            }
            if let Some(Charge { budget, limit, sats, for_further_tries }) = charge {
                let left = limit.saturating_sub(charged(db, budget)?);
                if sats > left {
                    return Err(Error::OverBudget { needed: sats, left });
                }
                let sats = sats.saturating_add(for_further_tries).min(left);
                db.run("INSERT INTO charges VALUES (?, ?, ?, 0)", (Text(id), budget, sats))?;
            }
            self.insert_in(db, state, now)?;
            Ok(id)
        })
    }

    /// The sum of a budget's charges.
    pub fn charged(&self, budget: &str) -> Result<u64> {
        self.database.read(|db| charged(db, budget))
    }

    pub(crate) fn charge_of(&self, id: BountyId) -> Result<Option<u64>> {
        self.value("SELECT max(sats) FROM charges WHERE query = ?", [Text(id)])
    }

    /// The bounties of a budget whose cost is not final.
    pub fn open_charges(&self, budget: &str) -> Result<Vec<BountyId>> {
        self.ids("SELECT query FROM charges WHERE budget = ? AND NOT is_final", [budget])
    }

    /// Lowers a charge. It never rises, so a process that acts on older knowledge does no harm.
    pub fn lower_charge(&self, id: BountyId, sats: u64, is_final: bool) -> Result<()> {
        let sql = "UPDATE charges SET sats = min(sats, ?2), is_final = ?3 WHERE query = ?1 AND NOT is_final AND (sats > ?2 OR ?3)";
        self.run(sql, (Text(id), sats, is_final))
    }
}

fn charged(db: &Connection, budget: &str) -> Result<u64> {
    Ok(db.query_row("SELECT coalesce(sum(sats), 0) FROM charges WHERE budget = ?", [budget], |row| row.get(0))?)
}

fn decision<T: FromStr>(db: &Connection, call: &IdempotentCall) -> Result<Option<T>> {
    let sql = "SELECT request, decision FROM calls WHERE key = ?";
    let Some((request, decision)) = db.one(sql, [&call.key], |row| <([u8; 32], String)>::try_from(row))? else {
        return Ok(None);
    };
    if request != call.request.0 {
        return Err(Error::KeyReused);
    }
    decision.parse().map(Some).map_err(|_| Error::KeyReused)
}

pub(super) fn decide_once<T: FromStr + Display>(db: &Connection, call: &IdempotentCall, proposed: T) -> Result<T> {
    if let Some(earlier) = decision(db, call)? {
        return Ok(earlier);
    }
    db.run("INSERT INTO calls VALUES (?, ?, ?)", (&call.key, call.request.0, Text(&proposed)))?;
    Ok(proposed)
}
