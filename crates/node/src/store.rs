//! `bounties.db`: the state of each query, and blobs.

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use earnest_protocol::{Hash32, Machine, Query, QueryId, Standing, Timing};
use earnest_store::{Database, Durability, Json, Sql, Text};
use nostr::Timestamp;
use rusqlite::{Connection, Params, types::FromSql};

use crate::Error;
use crate::migrations::MIGRATIONS;

pub struct Store {
    database: Database,
    timing: Timing,
    /// By this process, which SQLite does not count.
    steps: AtomicU64,
}

/// A query before and after a step.
pub struct Change<M> {
    pub before: Query<M>,
    pub after: Query<M>,
}

impl Store {
    pub fn open(home: &Path, timing: Timing) -> Result<Self, Error> {
        let database = Database::open(&home.join("bounties.db"), &MIGRATIONS, Durability::Full)?;
        Ok(Self { database, timing, steps: AtomicU64::default() })
    }

    /// `false` if the query is there already, which is then left as it is.
    pub fn insert<M: Machine>(&self, query: &Query<M>, now: Timestamp) -> Result<bool, Error> {
        self.database.write(|db| {
            let sql = "INSERT OR IGNORE INTO queries VALUES (?, ?, '', 0, 0, NULL, ?, ?, '')";
            let is_new = db.run(sql, (M::ROLE, Text(query.machine.id()), now.as_secs(), expiry(query)))? == 1;
            if is_new {
                self.save(db, query)?;
            }
            Ok(is_new)
        })
    }

    /// Reads, steps and stores in one transaction, so that no two processes can both take a step from one state.
    pub fn update<M: Machine>(
        &self,
        id: QueryId,
        step: impl FnOnce(&Query<M>) -> Result<Query<M>, Error>,
    ) -> Result<Change<M>, Error> {
        self.database.write(|db| {
            let before = load(db, id)?.ok_or(Error::NoSuchBounty(id))?;
            let after = step(&before)?;
            self.steps.fetch_add(1, Ordering::Relaxed);
            if after != before {
                self.save(db, &after)?;
            } else {
                // The last process to store it may have had other timing settings.
                let sql = "UPDATE queries SET wake_at = ?3 WHERE role = ?1 AND id = ?2 AND wake_at IS NOT ?3";
                db.run(sql, (M::ROLE, Text(id), self.alarm(&after)))?;
            }
            Ok(Change { before, after })
        })
    }

    fn save<M: Machine>(&self, db: &Connection, query: &Query<M>) -> Result<(), Error> {
        let (id, standing) = (Text(query.machine.id()), query.machine.standing());
        if standing == Standing::Forgotten {
            db.run("DELETE FROM queries WHERE role = ? AND id = ?", (M::ROLE, &id))?;
        } else {
            let sql = "UPDATE queries SET standing = ?, awaits_events = ?, has_effects = ?, wake_at = ?, state = ? WHERE role = ? AND id = ?";
            let (awaits_events, has_effects) = (query.machine.awaits_events(), !query.effects().is_empty());
            db.run(
                sql,
                (<&str>::from(standing), awaits_events, has_effects, self.alarm(query), Json(query), M::ROLE, &id),
            )?;
        }
        if !query.machine.keeps_blobs() {
            db.run("DELETE FROM blobs WHERE role = ? AND query = ?", (M::ROLE, &id))?;
        }
        Ok(())
    }

    fn alarm<M: Machine>(&self, query: &Query<M>) -> Option<i64> {
        query.wake_at(self.timing).and_then(|time| time.as_secs().try_into().ok())
    }

    pub fn load<M: Machine>(&self, id: QueryId) -> Result<Option<Query<M>>, Error> {
        self.database.read(|db| load(db, id))
    }

    pub fn due<M: Machine>(&self, now: Timestamp) -> Result<Vec<QueryId>, Error> {
        self.ids("SELECT id FROM queries WHERE role = ? AND wake_at <= ? ORDER BY wake_at", (M::ROLE, now.as_secs()))
    }

    pub fn with_effects<M: Machine>(&self) -> Result<Vec<QueryId>, Error> {
        self.ids("SELECT id FROM queries WHERE role = ? AND has_effects", [M::ROLE])
    }

    pub fn unfinished<M: Machine>(&self) -> Result<Vec<QueryId>, Error> {
        self.ids(
            "SELECT id FROM queries WHERE role = ? AND (standing != 'done' OR has_effects) ORDER BY rowid",
            [M::ROLE],
        )
    }

    pub fn funded<M: Machine>(&self) -> Result<Vec<QueryId>, Error> {
        self.ids("SELECT id FROM queries WHERE role = ? AND standing = 'funded' ORDER BY rowid", [M::ROLE])
    }

    pub fn newest<M: Machine>(&self, most: u32) -> Result<Vec<QueryId>, Error> {
        self.ids("SELECT id FROM queries WHERE role = ? ORDER BY rowid DESC LIMIT ?", (M::ROLE, most))
    }

    pub fn ids_starting_with(&self, digits: &str) -> Result<Vec<QueryId>, Error> {
        self.ids(
            "SELECT DISTINCT id FROM queries WHERE role != 'group' AND substr(id, 1, length(?1)) = ?1 LIMIT 2",
            [digits],
        )
    }

    pub fn count_unfunded<M: Machine>(&self) -> Result<usize, Error> {
        self.value("SELECT count(*) FROM queries WHERE role = ? AND standing = 'unfunded'", [M::ROLE])
    }

    /// The unfunded query that would stay longest, if that is longer than `newcomer` would.
    pub fn outlasting<M: Machine>(&self, newcomer: &Query<M>) -> Result<Option<QueryId>, Error> {
        let sql = "SELECT id FROM queries WHERE role = ? AND standing = 'unfunded' AND expires_at > ? ORDER BY expires_at DESC LIMIT 1";
        Ok(self.ids(sql, (M::ROLE, expiry(newcomer)))?.pop())
    }

    /// When the oldest query that still awaits an event was stored.
    pub fn awaiting_since<M: Machine>(&self) -> Result<Option<Timestamp>, Error> {
        Ok(self
            .value::<Option<u64>>("SELECT min(stored_at) FROM queries WHERE role = ? AND awaits_events", [M::ROLE])?
            .map(Into::into))
    }

    pub fn oracle_run(&self) -> Result<u64, Error> {
        self.value("SELECT run FROM oracle_run", [])
    }

    pub fn begin_oracle_run(&self) -> Result<(), Error> {
        self.database.write(|db| Ok(db.run("UPDATE oracle_run SET run = ?", [rand::random::<u64>() >> 1]).map(drop)?))
    }

    /// Rises with each step that is taken here, and each commit of another process.
    pub fn changes(&self) -> Result<u64, Error> {
        Ok(self.database.outside_changes()? + self.steps.load(Ordering::Relaxed))
    }

    /// Past `allowance` bytes, the query's oldest blobs give way. `false` if it was there already.
    pub fn add_blob<M: Machine>(&self, query: QueryId, bytes: &[u8], allowance: usize) -> Result<bool, Error> {
        let (query, hash) = (Text(query), Hash32::of(bytes).0);
        self.database.write(|db| {
            let added = db.run("INSERT OR IGNORE INTO blobs VALUES (?, ?, ?, ?, ?)", (M::ROLE, &query, hash, bytes.len(), bytes))?;
            let sql = "DELETE FROM blobs WHERE rowid IN (SELECT rowid FROM
                (SELECT rowid, sum(size) OVER (ORDER BY rowid DESC) AS total FROM blobs WHERE role = ? AND query = ?) WHERE total > ?)";
            db.run(sql, (M::ROLE, &query, i64::try_from(allowance).unwrap_or(i64::MAX)))?;
            Ok(added == 1)
        })
    }

    pub fn blob_sizes<M: Machine>(&self, query: QueryId) -> Result<Vec<(Hash32, usize)>, Error> {
        let sql = "SELECT hash, size FROM blobs WHERE role = ? AND query = ?";
        self.database.read(|db| Ok(db.all(sql, (M::ROLE, Text(query)), |row| Ok((Hash32(row.get(0)?), row.get(1)?)))?))
    }

    pub fn remove_blob<M: Machine>(&self, query: QueryId, hash: Hash32) -> Result<(), Error> {
        let sql = "DELETE FROM blobs WHERE role = ? AND hash = ? AND query = ?";
        self.database.write(|db| Ok(db.run(sql, (M::ROLE, hash.0, Text(query))).map(drop)?))
    }

    pub fn blob<M: Machine>(&self, query: QueryId, hash: Hash32) -> Result<Option<Vec<u8>>, Error> {
        let sql = "SELECT bytes FROM blobs WHERE role = ? AND hash = ? AND query = ?";
        self.database.read(|db| Ok(db.one(sql, (M::ROLE, hash.0, Text(query)), |row| row.get(0))?))
    }

    pub fn queries_with_blob<M: Machine>(&self, hash: Hash32) -> Result<Vec<QueryId>, Error> {
        self.ids("SELECT query FROM blobs WHERE role = ? AND hash = ?", (M::ROLE, hash.0))
    }

    pub fn blob_bytes_besides<M: Machine>(&self, query: QueryId) -> Result<u64, Error> {
        self.value("SELECT coalesce(sum(size), 0) FROM blobs WHERE role = ? AND query != ?", (M::ROLE, Text(query)))
    }

    fn ids(&self, sql: &str, params: impl Params) -> Result<Vec<QueryId>, Error> {
        self.database.read(|db| Ok(db.all(sql, params, |row| row.get(0).map(|Text(id)| id))?))
    }

    fn value<T: FromSql>(&self, sql: &str, params: impl Params) -> Result<T, Error> {
        self.database.read(|db| Ok(db.prepare_cached(sql)?.query_row(params, |row| row.get(0))?))
    }
}

fn expiry<M: Machine>(query: &Query<M>) -> i64 {
    query.machine.expires_at().as_secs().try_into().unwrap_or(i64::MAX)
}

fn load<M: Machine>(db: &Connection, id: QueryId) -> Result<Option<Query<M>>, Error> {
    Ok(db.one("SELECT state FROM queries WHERE role = ? AND id = ?", (M::ROLE, Text(id)), |row| {
        row.get(0).map(|Json(query)| query)
    })?)
}
