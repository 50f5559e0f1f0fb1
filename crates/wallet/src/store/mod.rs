//! `wallet.db`. All SQL is here, as methods of [`Db`].

mod batches;
mod incoming;
mod mints;
mod operations;
mod proofs;

use std::cell::RefCell;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use earnest_store::{Database, Durability, Sql};
pub use incoming::{Fingerprint, Incoming};
pub use proofs::Holding;
use rusqlite::{Connection, Params, Row};
use tokio::sync::mpsc;

use crate::{Error, Event};

const MIGRATIONS: [&str; 1] = [include_str!("../../migrations/1.sql")];

pub struct Store {
    database: Database,
    subscribers: Mutex<Vec<mpsc::UnboundedSender<Event>>>,
}

/// A transaction.
pub struct Db<'c> {
    connection: &'c Connection,
    /// Sent once it has committed. `None` while nobody listens.
    events: Option<RefCell<Vec<Event>>>,
}

impl Store {
    pub fn open(path: &Path) -> Result<Self, Error> {
        Ok(Self { database: Database::open(path, &MIGRATIONS, Durability::Full)?, subscribers: Mutex::default() })
    }

    pub fn read<T>(&self, query: impl FnOnce(&Db) -> Result<T, Error>) -> Result<T, Error> {
        self.database.read(|connection| query(&Db { connection, events: None }))
    }

    pub fn write<T>(&self, change: impl FnOnce(&Db) -> Result<T, Error>) -> Result<T, Error> {
        // Held across the commit, so that events leave in the order in which they were stored.
        let mut subscribers = self.subscribers.lock().unwrap_or_else(PoisonError::into_inner);
        let (value, events) = self.database.write(|connection| {
            let db = Db { connection, events: (!subscribers.is_empty()).then(RefCell::default) };
            change(&db).map(|value| (value, db.events))
        })?;
        for event in events.into_iter().flat_map(RefCell::into_inner) {
            subscribers.retain(|subscriber| subscriber.send(event.clone()).is_ok());
        }
        Ok(value)
    }

    pub fn outside_changes(&self) -> Result<u64, Error> {
        Ok(self.database.outside_changes()?)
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
