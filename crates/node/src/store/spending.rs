//! What keeps a program from spending twice, or too much: idempotency keys and budgets.

use earnest_protocol::requester::Requester;
use earnest_protocol::{BountyId, Machine, RoleState};
use earnest_store::{Sql, Text};
use nostr::Timestamp;
use rusqlite::Connection;

use super::Store;
use crate::{Budget, Call, Error};

impl Store {
    /// What was decided for this call before, if it has been made.
    pub fn decision(&self, call: &Call) -> Result<Option<String>, Error> {
        self.database.read(|db| decision(db, call))
    }

    /// The first decision stands.
    pub fn decide_once(&self, call: &Call, proposed: String) -> Result<String, Error> {
        self.database.write(|db| decision(db, call)?.map_or_else(|| decide(db, call, proposed), Ok))
    }

    /// Stores the bounty with its key and its charge, or none of them. Gives the id of the call's one bounty.
    pub fn insert_once(
        &self,
        query: &RoleState<Requester>,
        call: Option<&Call>,
        charge: Option<(&Budget, u64)>,
        now: Timestamp,
    ) -> Result<BountyId, Error> {
        let id = query.machine.id();
        self.inserting(|db| {
            if let Some(call) = call {
                if let Some(earlier) = decision(db, call)? {
                    return earlier.parse().map_err(|_| Error::KeyReused);
                }
                decide(db, call, id.to_string())?;
            }
            if let Some((budget, needed)) = charge {
                let left = budget.sats.saturating_sub(charged(db, budget)?);
                if needed > left {
                    return Err(Error::OverBudget { needed, left });
                }
                db.run("INSERT INTO charges VALUES (?, ?, ?, 0)", (Text(id), &budget.name, needed))?;
            }
            self.insert_in(db, query, now).map(|_| id)
        })
    }

    pub fn charged(&self, budget: &Budget) -> Result<u64, Error> {
        self.database.read(|db| charged(db, budget))
    }

    pub fn charge_of(&self, query: BountyId) -> Result<Option<u64>, Error> {
        self.value("SELECT max(sats) FROM charges WHERE query = ?", [Text(query)])
    }

    pub fn open_charges(&self, budget: &Budget) -> Result<Vec<BountyId>, Error> {
        self.ids("SELECT query FROM charges WHERE budget = ? AND NOT is_final", [&budget.name])
    }

    /// It only ever falls, so a process that acts on older knowledge does no harm.
    pub fn lower_charge(&self, query: BountyId, sats: u64, is_final: bool) -> Result<(), Error> {
        let sql = "UPDATE charges SET sats = min(sats, ?2), is_final = ?3 WHERE query = ?1 AND NOT is_final AND (sats > ?2 OR ?3)";
        self.database.write(|db| Ok(db.run(sql, (Text(query), sats, is_final)).map(drop)?))
    }
}

fn charged(db: &Connection, budget: &Budget) -> Result<u64, Error> {
    Ok(db.query_row("SELECT coalesce(sum(sats), 0) FROM charges WHERE budget = ?", [&budget.name], |row| row.get(0))?)
}

fn decision(db: &Connection, call: &Call) -> Result<Option<String>, Error> {
    match db
        .one("SELECT request, decision FROM calls WHERE key = ?", [&call.key], |row| <([u8; 32], _)>::try_from(row))?
    {
        Some((request, _)) if request != call.request.0 => Err(Error::KeyReused),
        earlier => Ok(earlier.map(|(_, decision)| decision)),
    }
}

fn decide(db: &Connection, call: &Call, decision: String) -> Result<String, Error> {
    db.run("INSERT INTO calls VALUES (?, ?, ?)", (&call.key, call.request.0, &decision))?;
    Ok(decision)
}
