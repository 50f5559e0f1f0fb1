//! `directory.db`. All SQL is here.

mod cache;
mod checks;
mod descriptions;
mod joins;
mod reads;
mod size_limit;

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

pub use cache::SIGNER_ALLOWANCE;
pub use checks::{BINDING_LIFETIME, CHECK_EVERY, back_off};
use earnest_store::{Database, Durability, Json, Sql};
pub use reads::{MintRow, StoredEvent};
use rusqlite::Connection;
pub use size_limit::SIZE_LIMIT;

use crate::counters::Tally;
use crate::{Error, RelayState};

const MIGRATIONS: [&str; 2] = [include_str!("../../migrations/1.sql"), include_str!("../../migrations/2.sql")];

/// A batch of events holds the writer for a large part of a second, so reads have connections of their own.
pub struct Store {
    path: PathBuf,
    writer: Database,
    idle_readers: Mutex<Vec<Database>>,
}

/// A transaction.
#[derive(Clone, Copy)]
pub struct Db<'c>(&'c Connection);

impl Store {
    pub fn open(path: &Path) -> Result<Self, Error> {
        Ok(Self { path: path.to_owned(), writer: connect(path)?, idle_readers: Mutex::default() })
    }

    /// Sees what was last committed, and waits for no writer and no other reader.
    pub fn read<T>(&self, query: impl FnOnce(Db) -> Result<T, Error>) -> Result<T, Error> {
        let idle = self.idle_readers().pop();
        let reader = match idle {
            Some(reader) => reader,
            None => connect(&self.path)?,
        };
        let outcome = reader.read(|connection| query(Db(connection)));
        self.idle_readers().push(reader);
        outcome
    }

    /// Blocks its thread while another writer is at work. Async code calls `Directory::off_thread` around it.
    pub fn write<T>(&self, change: impl FnOnce(Db) -> Result<T, Error>) -> Result<T, Error> {
        self.writer.write(|connection| change(Db(connection)))
    }

    fn idle_readers(&self) -> MutexGuard<'_, Vec<Database>> {
        self.idle_readers.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn connect(path: &Path) -> Result<Database, Error> {
    Ok(Database::open(path, &MIGRATIONS, Durability::Cache)?)
}

impl Db<'_> {
    pub fn count(self, name: &str, more: u64) -> Result<(), Error> {
        self.0
            .run("INSERT INTO counters VALUES (?1, ?2) ON CONFLICT DO UPDATE SET value = value + ?2", (name, more))?;
        Ok(())
    }

    pub fn tally(self) -> Result<Tally, Error> {
        Ok(self.0.all("SELECT name, value FROM counters", [], |row| row.try_into())?.into_iter().collect())
    }

    pub fn relay_states(self) -> Result<Vec<RelayState>, Error> {
        Ok(self.0.all("SELECT state FROM relays ORDER BY url", [], |row| row.get(0).map(|Json(state)| state))?)
    }

    pub fn set_relay_state(self, state: &RelayState) -> Result<(), Error> {
        self.0.run("INSERT OR REPLACE INTO relays VALUES (?, ?)", (state.url.as_str(), Json(state)))?;
        Ok(())
    }
}

/// SQLite has no unsigned integers, and a stranger chooses an event's time.
fn seconds(time: nostr::Timestamp) -> i64 {
    time.as_secs().try_into().unwrap_or(i64::MAX)
}
