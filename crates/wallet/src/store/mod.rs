//! `wallet.db`. All SQL is here, as methods of [`Db`].

mod batches;
mod incoming;
mod mints;
mod operations;
mod paths;
mod proofs;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use earnest_store::{Database, Durability, Sql};
pub use incoming::{Fingerprint, IncomingProof};
pub use paths::CLEARING_SILENCE;
pub use proofs::Holding;
use rusqlite::{Connection, Params, Row};
use tokio::sync::mpsc;

use crate::{Error, Event};

const MIGRATIONS: [&str; 2] = [include_str!("../../migrations/1.sql"), include_str!("../../migrations/2.sql")];

pub struct Store {
    database: Database,
    subscribers: Mutex<Vec<mpsc::UnboundedSender<Event>>>,
    /// A sentence for each row that was passed over because it cannot be read.
    unreadable: Mutex<BTreeSet<String>>,
}

/// A transaction.
pub struct Db<'c> {
    connection: &'c Connection,
    /// Sent once it has committed. `None` while nobody listens.
    events: Option<RefCell<Vec<Event>>>,
    unreadable: &'c Mutex<BTreeSet<String>>,
}

impl Store {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let database = Database::open(path, &MIGRATIONS, Durability::Full)?;
        Ok(Self { database, subscribers: Mutex::default(), unreadable: Mutex::default() })
    }

    pub fn read<T>(&self, query: impl FnOnce(&Db) -> Result<T, Error>) -> Result<T, Error> {
        self.database.read(|connection| query(&Db { connection, events: None, unreadable: &self.unreadable }))
    }

    pub fn write<T>(&self, change: impl FnOnce(&Db) -> Result<T, Error>) -> Result<T, Error> {
        // Held across the commit, so that events leave in the order in which they were stored.
        let mut subscribers = self.subscribers.lock().unwrap_or_else(PoisonError::into_inner);
        let (value, events) = self.database.write(|connection| {
            let events = (!subscribers.is_empty()).then(RefCell::default);
            let db = Db { connection, events, unreadable: &self.unreadable };
            change(&db).map(|value| (value, db.events))
        })?;
        for event in events.into_iter().flat_map(RefCell::into_inner) {
            subscribers.retain(|subscriber| subscriber.send(event.clone()).is_ok());
        }
        Ok(value)
    }

    /// As [`Self::write`], for a change that chooses proofs to spend. One that turns out to be damaged is set aside, and
    /// the choice is made again.
    pub fn write_spending<T>(&self, mut change: impl FnMut(&Db) -> Result<T, Error>) -> Result<T, Error> {
        loop {
            match self.write(&mut change) {
                Err(Error::DamagedProof(row)) => self.write(|db| db.set_damaged_proof_aside(row))?,
                outcome => return outcome,
            }
        }
    }

    pub fn outside_changes(&self) -> Result<u64, Error> {
        Ok(self.database.outside_changes()?)
    }

    pub fn unreadable_rows(&self) -> Vec<String> {
        self.unreadable.lock().unwrap_or_else(PoisonError::into_inner).iter().cloned().collect()
    }

    pub fn subscribe(&self) -> mpsc::UnboundedReceiver<Event> {
        let (sender, receiver) = mpsc::unbounded_channel();
        self.subscribers.lock().unwrap_or_else(PoisonError::into_inner).push(sender);
        receiver
    }
}

impl Db<'_> {
    pub fn mnemonic(&self) -> Result<Option<String>, Error> {
        self.one("SELECT mnemonic FROM seed", [], |row| row.get(0))
    }

    /// `false` if there is one already.
    pub fn add_mnemonic(&self, words: &str) -> Result<bool, Error> {
        Ok(self.run("INSERT OR IGNORE INTO seed VALUES (1, ?)", [words])? == 1)
    }

    pub fn has_companion(&self, file: &str) -> Result<bool, Error> {
        Ok(self.one("SELECT 1 FROM companions WHERE file = ?", [file], |_| Ok(()))?.is_some())
    }

    pub fn add_companion(&self, file: &str) -> Result<(), Error> {
        self.run("INSERT OR IGNORE INTO companions VALUES (?)", [file]).map(drop)
    }

    /// Lists the rows that can be read, and reports each other one as this kind of thing, so that it stops no others.
    /// The query's first column has to be the row's number.
    fn all_readable<T>(
        &self,
        kind: &str,
        sql: &str,
        params: impl Params,
        mut read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>, Error> {
        let rows = self.all(sql, params, |row| match read(row) {
            Ok(value) => Ok(Some(value)),
            Err(_) => {
                self.report_unreadable(kind, row.get(0)?);
                Ok(None)
            }
        })?;
        Ok(rows.into_iter().flatten().collect())
    }

    fn report_unreadable(&self, kind: &str, number: i64) {
        let problem = format!("{kind} {number} in wallet.db is damaged, and was passed over");
        if self.unreadable.lock().unwrap_or_else(PoisonError::into_inner).insert(problem.clone()) {
            tracing::warn!("{problem}");
        }
    }

    fn run(&self, sql: &str, params: impl Params) -> Result<usize, Error> {
        Ok(self.connection.run(sql, params)?)
    }

    fn one<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row) -> rusqlite::Result<T>,
    ) -> Result<Option<T>, Error> {
        Ok(self.connection.one(sql, params, read)?)
    }

    fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>, Error> {
        Ok(self.connection.all(sql, params, read)?)
    }
}
