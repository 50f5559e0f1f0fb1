//! `bounties.db`: the state of each bounty, and what belongs to it.

mod blobs;
mod findings;
mod lists;
mod migrations;
mod spending;
mod timeline;

use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use earnest_protocol::{BountyId, Effect, Machine, RoleState, Standing, Timing};
use earnest_store::{Database, Durability, Json, Sql, Text};
use nostr::{EventId, Timestamp};
use rusqlite::{Connection, Params, types::FromSql};
use tokio::sync::watch;

pub use self::findings::Finding;
use self::migrations::MIGRATIONS;
pub use self::spending::{Charge, IdempotentCall};
pub use self::timeline::TimelineRow;
use crate::Error;

pub const FILE: &str = "bounties.db";
/// A write that failed counts as a present fault for this long, unless one succeeds before.
const FAILURE_REMEMBERED_FOR: Duration = Duration::from_secs(90);

/// [`crate::Node`] has its own. This is for those who drive the role machines themselves.
pub struct Store {
    database: Database,
    timing: Timing,
    /// Marked at each change by this process. Those of others have to be looked for.
    changes: watch::Sender<()>,
    write_failed_at: Mutex<Option<Instant>>,
}

/// A bounty after a step.
pub struct Change<M> {
    pub query: RoleState<M>,
    /// Its place among all changes, or `None` if the step left it as it was.
    pub number: Option<u64>,
}

impl Store {
    pub fn open(home: &Path, timing: Timing) -> Result<Self, Error> {
        Ok(Self::new(Database::open(&home.join(FILE), &MIGRATIONS, Durability::Full)?, timing))
    }

    pub fn in_memory(timing: Timing) -> Result<Self, Error> {
        Ok(Self::new(Database::in_memory(&MIGRATIONS)?, timing))
    }

    fn new(database: Database, timing: Timing) -> Self {
        Self { database, timing, changes: watch::Sender::default(), write_failed_at: Mutex::default() }
    }

    /// Whether the last try to store a bounty failed, as it does when the disk is full.
    pub fn is_failing_to_write(&self) -> bool {
        let failed_at = *self.write_failed_at.lock().unwrap_or_else(PoisonError::into_inner);
        failed_at.is_some_and(|time| time.elapsed() < FAILURE_REMEMBERED_FOR)
    }

    /// Runs a transaction that may store a bounty, and notes whether the database took it.
    fn write<T>(&self, change: impl FnOnce(&Connection) -> Result<T, Error>) -> Result<T, Error> {
        let outcome = self.database.write(|db| change(db));
        if let Err(Error::Storage(_)) = outcome {
            *self.write_failed_at.lock().unwrap_or_else(PoisonError::into_inner) = Some(Instant::now());
        }
        outcome
    }

    fn note_change(&self) {
        *self.write_failed_at.lock().unwrap_or_else(PoisonError::into_inner) = None;
        self.changes.send_replace(());
    }

    /// Gives the change's number, or `None` if the bounty is there already and so is left as it is.
    pub fn insert<M: Machine>(&self, query: &RoleState<M>, now: Timestamp) -> Result<Option<u64>, Error> {
        self.inserting(|db| self.insert_in(db, query, now))
    }

    fn insert_in<M: Machine>(
        &self,
        db: &Connection,
        query: &RoleState<M>,
        now: Timestamp,
    ) -> Result<Option<u64>, Error> {
        let sql = "INSERT OR IGNORE INTO queries VALUES (?, ?, '', 0, 0, NULL, ?, ?, '', 0)";
        if db.run(sql, (M::ROLE, Text(query.machine.id()), now.as_secs(), expiry(query)))? == 0 {
            return Ok(None);
        }
        timeline::add(db, &query.machine, now)?;
        self.save(db, query).map(Some)
    }

    /// Reads, steps and stores in one transaction, so that no two processes can both take a step from one state.
    pub fn update<M: Machine>(
        &self,
        id: BountyId,
        (now, cause): (Timestamp, Option<EventId>),
        step: impl FnOnce(&RoleState<M>) -> Result<RoleState<M>, Error>,
    ) -> Result<Change<M>, Error> {
        let change = self.write(|db| {
            let before = load(db, id)?.ok_or(Error::NoSuchBounty(id))?;
            let query = step(&before)?;
            if query == before {
                // The last process to store it may have had other timing settings.
                let sql = "UPDATE queries SET wake_at = ?3 WHERE role = ?1 AND id = ?2 AND wake_at IS NOT ?3";
                db.run(sql, (M::ROLE, Text(id), self.alarm(&query)))?;
                return Ok(Change { query, number: None });
            }
            if query.machine.status() != before.machine.status() {
                timeline::add(db, &query.machine, now)?;
            }
            if let Some(event) = cause {
                db.run("INSERT OR IGNORE INTO taken VALUES (?, ?, ?)", (M::ROLE, Text(id), event.as_bytes()))?;
            }
            Ok::<_, Error>(Change { number: Some(self.save(db, &query)?), query })
        })?;
        if change.number.is_some() {
            self.note_change();
        }
        Ok(change)
    }

    fn inserting<T>(&self, change: impl FnOnce(&Connection) -> Result<T, Error>) -> Result<T, Error> {
        self.write(change).inspect(|_| self.note_change())
    }

    fn save<M: Machine>(&self, db: &Connection, query: &RoleState<M>) -> Result<u64, Error> {
        let (id, standing) = (Text(query.machine.id()), query.machine.standing());
        let number = db
            .prepare_cached("UPDATE counters SET changes = changes + 1 RETURNING changes")?
            .query_row([], |row| row.get(0))?;
        if standing == Standing::Forgotten {
            db.run("DELETE FROM queries WHERE role = ? AND id = ?", (M::ROLE, &id))?;
            db.run("DELETE FROM timeline WHERE role = ? AND query = ?", (M::ROLE, &id))?;
        } else {
            let sql = "UPDATE queries SET standing = ?, awaits_events = ?, has_effects = ?, wake_at = ?, state = ?, change = ?
                WHERE role = ? AND id = ?";
            let (awaits_events, has_effects) =
                (query.machine.awaits_events(), query.effects().iter().any(|effect| *effect != Effect::Listen));
            let (standing, alarm) = (<&str>::from(standing), self.alarm(query));
            db.run(sql, (standing, awaits_events, has_effects, alarm, Json(query), number, M::ROLE, &id))?;
        }
        if matches!(standing, Standing::Approved | Standing::Done | Standing::Forgotten) {
            db.run("DELETE FROM taken WHERE role = ? AND query = ?", (M::ROLE, &id))?;
        }
        if !query.machine.keeps_blobs() {
            db.run("DELETE FROM blobs WHERE role = ? AND query = ?", (M::ROLE, &id))?;
        }
        Ok(number)
    }

    fn alarm<M: Machine>(&self, query: &RoleState<M>) -> Option<i64> {
        query.wake_at(self.timing).and_then(|time| time.as_secs().try_into().ok())
    }

    pub fn load<M: Machine>(&self, id: BountyId) -> Result<Option<RoleState<M>>, Error> {
        self.database.read(|db| load(db, id))
    }

    /// Deletes a Requester's bounty with its evidence and history. Whatever it has cost a budget stays charged.
    pub fn forget(&self, id: BountyId) -> Result<(), Error> {
        self.inserting(|db| {
            db.run("DELETE FROM queries WHERE role = 'requester' AND id = ?", [Text(id)])?;
            for table in ["timeline", "taken", "blobs"] {
                db.run(&format!("DELETE FROM {table} WHERE role = 'requester' AND query = ?"), [Text(id)])?;
            }
            db.run("DELETE FROM findings WHERE query = ?", [Text(id)])?;
            db.run("UPDATE charges SET is_final = 1 WHERE query = ?", [Text(id)])?;
            Ok(())
        })
    }

    pub fn oracle_run(&self) -> Result<u64, Error> {
        self.value("SELECT oracle_run FROM counters", [])
    }

    pub fn begin_oracle_run(&self) -> Result<(), Error> {
        self.database
            .write(|db| Ok(db.run("UPDATE counters SET oracle_run = ?", [rand::random::<u64>() >> 1]).map(drop)?))
    }

    pub fn last_change(&self) -> Result<u64, Error> {
        self.value("SELECT changes FROM counters", [])
    }

    /// By any process, each with the number of its last change, in that order.
    pub fn changed_since<M: Machine>(&self, number: u64) -> Result<Vec<(BountyId, u64)>, Error> {
        let sql = "SELECT id, change FROM queries WHERE role = ? AND change > ? ORDER BY change";
        self.database
            .read(|db| Ok(db.all(sql, (M::ROLE, number), |row| Ok((row.get::<_, Text<_>>(0)?.0, row.get(1)?)))?))
    }

    pub fn watch(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    fn ids(&self, sql: &str, params: impl Params) -> Result<Vec<BountyId>, Error> {
        self.database.read(|db| {
            // A row whose very id is damaged names no bounty.
            let ids = db.all(sql, params, |row| Ok(row.get(0).ok().map(|Text(id)| id)))?;
            Ok(ids.into_iter().flatten().collect())
        })
    }

    fn value<T: FromSql>(&self, sql: &str, params: impl Params) -> Result<T, Error> {
        self.database.read(|db| Ok(db.prepare_cached(sql)?.query_row(params, |row| row.get(0))?))
    }
}

fn expiry<M: Machine>(query: &RoleState<M>) -> i64 {
    query.machine.expires_at().as_secs().try_into().unwrap_or(i64::MAX)
}

fn load<M: Machine>(db: &Connection, id: BountyId) -> Result<Option<RoleState<M>>, Error> {
    let sql = "SELECT state FROM queries WHERE role = ? AND id = ?";
    let state = db.one(sql, (M::ROLE, Text(id)), |row| Ok(row.get(0).ok()))?;
    state.map(|state| state.map(|Json(query)| query).ok_or(Error::DamagedBounty(id))).transpose()
}
