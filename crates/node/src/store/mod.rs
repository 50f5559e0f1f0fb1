//! `bounties.db`: the role state of each bounty, and what belongs to it. In SQL a bounty is called a query.

mod accepted_selections;
mod blobs;
mod findings;
mod lists;
mod migrations;
mod published;
mod records;
mod requester_keys;
mod spending;
pub mod surveys;
mod timeline;
mod work_log;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use earnest_protocol::{BountyId, Effect, Inbound, Machine, RoleState, Standing, Timing};
use earnest_store::{Database, Durability, Json, Sql, Text};
use nostr::Timestamp;
use parking_lot::Mutex;
use rusqlite::{Connection, Params, Row, types::FromSql};
use tokio::sync::watch;

pub(crate) use self::accepted_selections::AcceptedSelection;
pub use self::findings::Finding;
pub use self::lists::ListedRole;
use self::migrations::MIGRATIONS;
pub use self::spending::{Charge, IdempotentCall};
pub use self::timeline::TimelineRow;
pub use self::work_log::{ConnectionRow, WorkDayRow, WorkLogRow};
use crate::{Error, Result};

pub const FILE: &str = "bounties.db";
/// The format in which this code stores a [`RoleState`], as JSON. A row of a later format is neither read nor changed.
///
/// Raise it whenever an earlier Earnest would misread the new JSON, or lose part of it by storing it again. Then give
/// new fields a serde default, or have [`load`] convert rows of the earlier formats, and add samples to `tests/stored`.
const STATE_VERSION: i64 = 3;
/// A write that failed counts as a present fault for this long, unless one succeeds before.
const FAILURE_REMEMBERED_FOR: Duration = Duration::from_secs(90);

/// A home's `bounties.db`. A [`crate::Node`] opens its own.
pub struct Store {
    database: Database,
    timing: Timing,
    /// Marked at each change by this process. The changes of other processes have to be looked for.
    changes: watch::Sender<()>,
    write_failed_at: Mutex<Option<Instant>>,
}

/// What one step has done to a bounty.
pub struct Change<M> {
    pub state: RoleState<M>,
    /// The step's place among all changes to the store, or `None` if it left the state as it was.
    pub number: Option<u64>,
    pub has_new_status: bool,
}

/// Why a stored role state is passed over and left as it is.
#[derive(Debug, thiserror::Error)]
pub enum UnreadableState {
    #[error("bounty {:.8} in bounties.db is damaged, and is passed over. Only a backup can bring it back", .0)]
    Damaged(BountyId),
    #[error("bounty {:.8} in bounties.db was written by a newer Earnest, and is passed over. Upgrade to read it", .0)]
    Newer(BountyId),
}

impl Store {
    pub fn open(home: &Path, timing: Timing) -> Result<Self> {
        Ok(Self::new(Database::open(&home.join(FILE), &MIGRATIONS, Durability::Full)?, timing))
    }

    pub fn in_memory(timing: Timing) -> Result<Self> {
        Ok(Self::new(Database::in_memory(&MIGRATIONS)?, timing))
    }

    fn new(database: Database, timing: Timing) -> Self {
        Self { database, timing, changes: watch::Sender::default(), write_failed_at: Mutex::default() }
    }

    /// Whether the last try to store a bounty failed, as it does when the disk is full.
    pub fn is_failing_to_write(&self) -> bool {
        self.write_failed_at.lock().is_some_and(|time| time.elapsed() < FAILURE_REMEMBERED_FOR)
    }

    /// Runs a transaction that may store a bounty, and notes whether the database took it.
    fn write<T>(&self, change: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let outcome = self.database.write(|db| change(db));
        if let Err(Error::Storage(_)) = outcome {
            *self.write_failed_at.lock() = Some(Instant::now());
        }
        outcome
    }

    /// Runs a transaction that adds or deletes a bounty, and tells those who [`Self::watch`].
    fn inserting<T>(&self, change: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        self.write(change).inspect(|_| self.note_change())
    }

    fn note_change(&self) {
        *self.write_failed_at.lock() = None;
        self.changes.send_replace(());
    }

    /// Stores a new bounty and gives the change's number, or `None` if it is there already and so is left as it is.
    pub fn insert<M: Machine>(&self, state: &RoleState<M>, now: Timestamp) -> Result<Option<u64>> {
        self.inserting(|db| self.insert_in(db, state, now))
    }

    fn insert_in<M: Machine>(&self, db: &Connection, state: &RoleState<M>, now: Timestamp) -> Result<Option<u64>> {
        let sql = "INSERT OR IGNORE INTO queries (role, id, stored_at, expires_at, standing, awaits_events, has_effects, state)
            VALUES (?, ?, ?, ?, '', 0, 0, '')";
        if db.run(sql, (M::ROLE, Text(state.machine.id()), now.as_secs(), seconds(state.machine.expires_at())))? == 0 {
            return Ok(None);
        }
        timeline::add(db, &state.machine, now)?;
        self.save(db, state, now).map(Some)
    }

    /// Reads, steps and stores in one transaction, so that no two processes can both take a step from one state.
    /// If the state changes, the event that is the `cause` is remembered for [`Self::has_taken`].
    pub fn update<M: Machine>(
        &self,
        id: BountyId,
        now: Timestamp,
        cause: Option<&Inbound>,
        step: impl FnOnce(&RoleState<M>) -> Result<RoleState<M>>,
    ) -> Result<Change<M>> {
        let change = self.write(|db| {
            let before = load(db, id)?.ok_or(Error::NoSuchBounty(id))?;
            let state = step(&before)?;
            if state == before {
                // The last process to store it may have had other timing settings.
                let sql = "UPDATE queries SET wake_at = ?3 WHERE role = ?1 AND id = ?2 AND wake_at IS NOT ?3";
                db.run(sql, (M::ROLE, Text(id), self.alarm(&state)))?;
                return Ok(Change { state, number: None, has_new_status: false });
            }
            let has_new_status = state.machine.status() != before.machine.status();
            if has_new_status {
                let happened_at = timeline::earlier_time::<M>(db, cause, now - self.timing.skew)?;
                timeline::add(db, &state.machine, happened_at.unwrap_or(now))?;
                work_log::follow(db, &state.machine, now)?;
                accepted_selections::follow(db, &state.machine, now)?;
            }
            if let Some(inbound) = cause {
                db.run(
                    "INSERT OR IGNORE INTO taken VALUES (?, ?, ?)",
                    (M::ROLE, Text(id), inbound.event().id.as_bytes()),
                )?;
            }
            Ok(Change { number: Some(self.save(db, &state, now)?), state, has_new_status })
        })?;
        if change.number.is_some() {
            self.note_change();
        }
        Ok(change)
    }

    /// Writes a state with the columns that are derived from it, and gives the change's number.
    fn save<M: Machine>(&self, db: &Connection, state: &RoleState<M>, now: Timestamp) -> Result<u64> {
        let id = Text(state.machine.id());
        let standing = state.machine.standing();
        let mut next_number = db.prepare_cached("UPDATE counters SET changes = changes + 1 RETURNING changes")?;
        let number = next_number.query_row([], |row| row.get(0))?;
        records::count_marks(db, &state.machine, now, number)?;
        if standing == Standing::Forgotten {
            db.run("DELETE FROM marks WHERE role = ? AND query = ?", (M::ROLE, &id))?;
            db.run("DELETE FROM queries WHERE role = ? AND id = ?", (M::ROLE, &id))?;
            db.run("DELETE FROM timeline WHERE role = ? AND query = ?", (M::ROLE, &id))?;
        } else {
            let sql = "UPDATE queries SET state = ?, version = ?, change = ?, standing = ?, awaits_events = ?, has_effects = ?,
                wake_at = ? WHERE role = ? AND id = ?";
            let standing = <&str>::from(standing);
            let awaits = state.machine.awaits_events();
            let has_effects = state.effects().iter().any(|effect| *effect != Effect::Listen);
            let alarm = self.alarm(state);
            db.run(sql, (Json(state), STATE_VERSION, number, standing, awaits, has_effects, alarm, M::ROLE, &id))?;
        }
        if matches!(standing, Standing::Approved | Standing::Done | Standing::Forgotten) {
            db.run("DELETE FROM taken WHERE role = ? AND query = ?", (M::ROLE, &id))?;
        }
        if !state.machine.keeps_blobs() {
            db.run("DELETE FROM blobs WHERE role = ? AND query = ?", (M::ROLE, &id))?;
        }
        Ok(number)
    }

    fn alarm<M: Machine>(&self, state: &RoleState<M>) -> Option<i64> {
        state.wake_at(self.timing).and_then(|time| time.as_secs().try_into().ok())
    }

    pub fn load<M: Machine>(&self, id: BountyId) -> Result<Option<RoleState<M>>> {
        self.database.read(|db| load(db, id))
    }

    /// Deletes a Requester's bounty with its evidence and history. Whatever it has cost a budget stays charged, and
    /// what it has shown of Workers stays counted.
    pub fn forget(&self, id: BountyId) -> Result<()> {
        self.inserting(|db| {
            db.run("DELETE FROM queries WHERE role = 'requester' AND id = ?", [Text(id)])?;
            for table in ["timeline", "taken", "blobs", "marks"] {
                db.run(&format!("DELETE FROM {table} WHERE role = 'requester' AND query = ?"), [Text(id)])?;
            }
            db.run("DELETE FROM findings WHERE query = ?", [Text(id)])?;
            db.run("UPDATE charges SET is_final = 1 WHERE query = ?", [Text(id)])?;
            Ok(())
        })
    }

    /// The number of the Oracle's present run. FROST nonces of any other run are void.
    pub fn oracle_run(&self) -> Result<u64> {
        self.value("SELECT oracle_run FROM counters", [])
    }

    pub fn begin_oracle_run(&self) -> Result<()> {
        self.run("UPDATE counters SET oracle_run = ?", [rand::random::<u64>() >> 1])
    }

    pub fn last_change(&self) -> Result<u64> {
        self.value("SELECT changes FROM counters", [])
    }

    /// The bounties that any process has changed after change `number`, by the number of their last change.
    pub fn changed_since<M: Machine>(&self, number: u64) -> Result<BTreeMap<u64, BountyId>> {
        let sql = "SELECT change, id FROM queries WHERE role = ? AND change > ?";
        let read = |row: &Row| Ok((row.get("change")?, row.get::<_, Text<_>>("id")?.0));
        self.database.read(|db| Ok(BTreeMap::from_iter(db.all(sql, (M::ROLE, number), read)?)))
    }

    /// A receiver that is marked whenever this process changes a bounty.
    pub fn watch(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    fn run(&self, sql: &str, params: impl Params) -> Result<()> {
        self.database.write(|db| Ok(db.run(sql, params).map(drop)?))
    }

    fn ids(&self, sql: &str, params: impl Params) -> Result<Vec<BountyId>> {
        self.database.read(|db| {
            // A row whose very id is damaged names no bounty.
            let ids = db.all(sql, params, |row| Ok(row.get(0).ok().map(|Text(id)| id)))?;
            Ok(ids.into_iter().flatten().collect())
        })
    }

    fn value<T: FromSql>(&self, sql: &str, params: impl Params) -> Result<T> {
        self.database.read(|db| Ok(db.prepare_cached(sql)?.query_row(params, |row| row.get(0))?))
    }
}

/// A time as SQLite can hold it.
fn seconds(time: Timestamp) -> i64 {
    time.as_secs().try_into().unwrap_or(i64::MAX)
}

fn load<M: Machine>(db: &Connection, id: BountyId) -> Result<Option<RoleState<M>>> {
    let read = |row: &Row| {
        if row.get::<_, i64>("version")? > STATE_VERSION {
            return Ok(Err(UnreadableState::Newer(id)));
        }
        Ok(row.get("state").map(|Json(state)| state).map_err(|_| UnreadableState::Damaged(id)))
    };
    let found = db.one("SELECT version, state FROM queries WHERE role = ? AND id = ?", (M::ROLE, Text(id)), read)?;
    found.transpose().map_err(Error::DamagedBounty)
}
