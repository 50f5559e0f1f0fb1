//! Each status that a bounty has had.

use earnest_protocol::{BountyId, Machine, RoleStatus};
use earnest_store::{Json, Sql, Text};
use nostr::Timestamp;
use rusqlite::{Connection, Params};
use serde::Serialize;

use super::Store;
use crate::{Error, Narrate};

/// A bounty has reached a status.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, schemars::JsonSchema)]
pub struct TimelineEntry {
    /// Rises with each, over all bounties of the home.
    pub number: u64,
    #[schemars(with = "String")]
    pub query_id: BountyId,
    /// `requester`, `worker`, `oracle` or, for a key generation, `group`.
    pub role: String,
    pub at: u64,
    pub stage: String,
    /// A sentence, which may hold other people's codes.
    pub text: String,
}

pub fn add<M: Machine>(db: &Connection, machine: &M, now: Timestamp) -> Result<(), Error> {
    let status: RoleStatus = machine.status().into();
    let sql = "INSERT INTO timeline (role, query, at, stage, text, status) VALUES (?, ?, ?, ?, '', ?)";
    db.run(sql, (M::ROLE, Text(machine.id()), now.as_secs(), Text(status.stage()), Json(&status)))?;
    Ok(())
}

impl Store {
    pub fn timeline(&self, query: BountyId) -> Result<Vec<TimelineEntry>, Error> {
        self.moments("SELECT * FROM timeline WHERE query = ? ORDER BY number", [Text(query)])
    }

    pub fn moments_after(&self, number: u64) -> Result<Vec<TimelineEntry>, Error> {
        self.moments("SELECT * FROM timeline WHERE number > ? ORDER BY number LIMIT 1000", [number])
    }

    pub fn last_moment(&self) -> Result<u64, Error> {
        self.value("SELECT coalesce(max(number), 0) FROM timeline", [])
    }

    fn moments(&self, sql: &str, params: impl Params) -> Result<Vec<TimelineEntry>, Error> {
        let moment = |row: &rusqlite::Row| {
            let (number, role, Text(query_id), at, stage, text, status): (_, _, _, _, _, _, Option<Json<RoleStatus>>) =
                row.try_into()?;
            let text = status.map_or(text, |Json(status)| status.narrate());
            Ok(TimelineEntry { number, query_id, role, at, stage, text })
        };
        self.database.read(|db| Ok(db.all(sql, params, moment)?))
    }
}
