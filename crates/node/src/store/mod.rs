//! `bounties.db`: the state of each query, and what belongs to it.

mod blobs;
mod migrations;
mod spending;
mod timeline;

use std::path::Path;

use earnest_protocol::{Effect, Machine, Query, QueryId, Standing, Timing};
use earnest_store::{Database, Durability, Json, Sql, Text};
use nostr::{EventId, Timestamp};
use rusqlite::{Connection, Params, types::FromSql};
use tokio::sync::watch;

use self::migrations::MIGRATIONS;
pub use self::timeline::Moment;
use crate::{Error, Narrate};

/// A machine whose history can be told.
pub trait Stored: Machine<Status: Narrate> {}
impl<M: Machine<Status: Narrate>> Stored for M {}

/// [`crate::Node`] has its own. This is for those who drive the role machines themselves.
pub struct Store {
    database: Database,
    timing: Timing,
    /// Marked at each change by this process. Those of others have to be looked for.
    changes: watch::Sender<()>,
}

/// A query after a step.
pub struct Change<M> {
    pub query: Query<M>,
    /// Its place among all changes, or `None` if the step left it as it was.
    pub number: Option<u64>,
}

impl Store {
    pub fn open(home: &Path, timing: Timing) -> Result<Self, Error> {
        let database = Database::open(&home.join("bounties.db"), &MIGRATIONS, Durability::Full)?;
        Ok(Self { database, timing, changes: watch::Sender::default() })
    }

    pub fn in_memory(timing: Timing) -> Result<Self, Error> {
        Ok(Self { database: Database::in_memory(&MIGRATIONS)?, timing, changes: watch::Sender::default() })
    }

    /// Gives the change's number, or `None` if the query is there already and so is left as it is.
    pub fn insert<M: Stored>(&self, query: &Query<M>, now: Timestamp) -> Result<Option<u64>, Error> {
        self.inserting(|db| self.insert_in(db, query, now))
    }

    fn insert_in<M: Stored>(&self, db: &Connection, query: &Query<M>, now: Timestamp) -> Result<Option<u64>, Error> {
        let sql = "INSERT OR IGNORE INTO queries VALUES (?, ?, '', 0, 0, NULL, ?, ?, '', 0)";
        if db.run(sql, (M::ROLE, Text(query.machine.id()), now.as_secs(), expiry(query)))? == 0 {
            return Ok(None);
        }
        timeline::add(db, &query.machine, now)?;
        self.save(db, query).map(Some)
    }

    /// Reads, steps and stores in one transaction, so that no two processes can both take a step from one state.
    pub fn update<M: Stored>(
        &self,
        id: QueryId,
        (now, cause): (Timestamp, Option<EventId>),
        step: impl FnOnce(&Query<M>) -> Result<Query<M>, Error>,
    ) -> Result<Change<M>, Error> {
        let change = self.database.write(|db| {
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
        self.changes.send_if_modified(|()| change.number.is_some());
        Ok(change)
    }

    fn inserting<T>(&self, change: impl FnOnce(&Connection) -> Result<T, Error>) -> Result<T, Error> {
        self.database.write(|db| change(db)).inspect(|_| self.changes.send_replace(()))
    }

    fn save<M: Machine>(&self, db: &Connection, query: &Query<M>) -> Result<u64, Error> {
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
        if matches!(standing, Standing::Done | Standing::Forgotten) {
            db.run("DELETE FROM taken WHERE role = ? AND query = ?", (M::ROLE, &id))?;
        }
        if !query.machine.keeps_blobs() {
            db.run("DELETE FROM blobs WHERE role = ? AND query = ?", (M::ROLE, &id))?;
        }
        Ok(number)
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

    /// Those with something to do and, if listening counts, those that wait for an event.
    pub fn with_effects<M: Machine>(&self, listening_counts: bool) -> Result<Vec<QueryId>, Error> {
        let sql = "SELECT id FROM queries WHERE role = ?1 AND has_effects
            UNION SELECT id FROM queries WHERE ?2 AND role = ?1 AND awaits_events";
        self.ids(sql, (M::ROLE, listening_counts))
    }

    /// Whether this event is the query's request, or has changed it.
    pub fn has_taken<M: Machine>(&self, query: QueryId, event: EventId) -> Result<bool, Error> {
        match query.0 == event {
            true => self.value("SELECT count(*) FROM queries WHERE role = ? AND id = ?", (M::ROLE, Text(query))),
            false => {
                let sql = "SELECT count(*) FROM taken WHERE role = ? AND query = ? AND event = ?";
                self.value(sql, (M::ROLE, Text(query), event.as_bytes()))
            }
        }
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

    pub fn count_funded<M: Machine>(&self) -> Result<usize, Error> {
        self.value("SELECT count(*) FROM queries WHERE role = ? AND standing = 'funded'", [M::ROLE])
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
    pub fn changed_since<M: Machine>(&self, number: u64) -> Result<Vec<(QueryId, u64)>, Error> {
        let sql = "SELECT id, change FROM queries WHERE role = ? AND change > ? ORDER BY change";
        self.database
            .read(|db| Ok(db.all(sql, (M::ROLE, number), |row| Ok((row.get::<_, Text<_>>(0)?.0, row.get(1)?)))?))
    }

    pub fn watch(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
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
