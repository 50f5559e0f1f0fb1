//! `directory.db`. All SQL is here.

mod cache;
mod checks;
mod descriptions;
mod joins;
mod names;
mod reads;
mod size_limit;

use std::path::{Path, PathBuf};

pub use cache::{EventRow, SIGNER_ALLOWANCE};
pub use checks::{BINDING_LIFETIME, CHECK_EVERY, back_off};
use earnest_store::{Database, Durability, Json, Sql, StoreError};
pub use joins::MentionKind;
use parking_lot::Mutex;
pub use reads::{CountedRatings, MintRow};
use rusqlite::{Connection, Params, Result, Row, Transaction};
pub use size_limit::SIZE_LIMIT;

use crate::counters::Tally;
use crate::{Error, RelayState};

const MIGRATIONS: [fn(&Transaction) -> Result<()>; 3] = [
    |db| db.execute_batch(include_str!("../../migrations/1.sql")),
    |db| db.execute_batch(include_str!("../../migrations/2.sql")),
    names::add_names,
];

/// The database. Storing events holds the writer for a large part of a second, so reads have connections of their own.
pub struct Store {
    path: PathBuf,
    writer: Database,
    idle_readers: Mutex<Vec<Database>>,
}

/// A transaction.
#[derive(Clone, Copy, derive_more::Deref)]
pub struct Db<'c>(&'c Connection);

impl Store {
    pub fn open(path: &Path) -> Result<Self, Error> {
        Ok(Self { path: path.to_owned(), writer: connect(path)?, idle_readers: Mutex::default() })
    }

    /// Runs reads, which see what was last committed, and wait for no writer and no other reader.
    pub fn read<T>(&self, reads: impl FnOnce(Db) -> Result<T>) -> Result<T, Error> {
        let idle = self.idle_readers.lock().pop();
        let reader = idle.map_or_else(|| connect(&self.path), Ok)?;
        let outcome = reader.read(|connection| reads(Db(connection)).map_err(StoreError::from));
        self.idle_readers.lock().push(reader);
        Ok(outcome?)
    }

    /// Makes a change. It blocks while another writer is at work, so async code wraps it in `Directory::off_thread`.
    pub fn write<T>(&self, change: impl FnOnce(Db) -> Result<T>) -> Result<T, Error> {
        Ok(self.writer.write(|connection| change(Db(connection)).map_err(StoreError::from))?)
    }
}

fn connect(path: &Path) -> Result<Database, Error> {
    Ok(Database::open(path, &MIGRATIONS, Durability::Cache)?)
}

impl Db<'_> {
    fn exists(self, sql: &str, params: impl Params) -> Result<bool> {
        self.prepare_cached(sql)?.exists(params)
    }

    /// Reads the row of a statement that always gives one.
    fn only<T>(self, sql: &str, params: impl Params, read: impl FnOnce(&Row) -> Result<T>) -> Result<T> {
        self.prepare_cached(sql)?.query_row(params, read)
    }

    fn count(self, name: &str, more: u64) -> Result<()> {
        let sql = "INSERT INTO counters VALUES (?1, ?2) ON CONFLICT DO UPDATE SET value = value + ?2";
        self.run(sql, (name, more)).map(drop)
    }

    pub fn tally(self) -> Result<Tally> {
        Ok(self.all("SELECT name, value FROM counters", [], |row| row.try_into())?.into_iter().collect())
    }

    pub fn relay_states(self) -> Result<Vec<RelayState>> {
        self.all("SELECT state FROM relays ORDER BY url", [], |row| row.get(0).map(|Json(state)| state))
    }

    pub fn relay_state(self, url: &url::Url) -> Result<Option<RelayState>> {
        Ok(self.relay_states()?.into_iter().find(|state| state.url == *url))
    }

    pub fn set_relay_state(self, state: &RelayState) -> Result<()> {
        self.run("INSERT OR REPLACE INTO relays VALUES (?, ?)", (state.url.as_str(), Json(state))).map(drop)
    }
}

/// An event's time as a column. SQLite has no unsigned integers, and a stranger chooses that time.
fn seconds(time: nostr::Timestamp) -> i64 {
    time.as_secs().try_into().unwrap_or(i64::MAX)
}
