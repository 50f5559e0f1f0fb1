//! Each status that a bounty has had.

use earnest_protocol::BountyId;
use earnest_store::{Sql, Text};
use nostr::Timestamp;
use rusqlite::{Connection, Params};
use serde::Serialize;

use super::{Store, Stored};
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

pub fn add<M: Stored>(db: &Connection, machine: &M, now: Timestamp) -> Result<(), Error> {
    let (sql, status) =
        ("INSERT INTO timeline (role, query, at, stage, text) VALUES (?, ?, ?, ?, ?)", machine.status());
    Ok(db.run(sql, (M::ROLE, Text(machine.id()), now.as_secs(), status.stage(), status.narrate())).map(drop)?)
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
            let (number, role, Text(query_id), at, stage, text) = row.try_into()?;
            Ok(TimelineEntry { number, query_id, role, at, stage, text })
        };
        self.database.read(|db| Ok(db.all(sql, params, moment)?))
    }
}
