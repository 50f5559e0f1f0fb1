//! `wallet.db`. All SQL is here, as methods of [`Db`].

mod incoming;
mod mints;
mod operations;
mod paths;
mod proofs;
mod requests;
mod sent_payments;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use earnest_store::{Database, Durability, Sql, lock};
pub use incoming::{Fingerprint, IncomingProof};
use parking_lot::Mutex;
pub use paths::CLEARING_SILENCE;
pub use proofs::Holding;
use rusqlite::{Connection, Params, Result as SqlResult, Row};
pub use sent_payments::SentPayment;
use tokio::sync::mpsc;

use crate::{Clock, Error, Event, Result};

const MIGRATIONS: [&str; 3] = [
    include_str!("../../migrations/1.sql"),
    include_str!("../../migrations/2.sql"),
    include_str!("../../migrations/3.sql"),
];

pub struct Store {
    pub database: Database,
    pub clock: Clock,
    pub subscribers: Mutex<Vec<mpsc::UnboundedSender<Event>>>,
    /// A sentence for each row that was passed over because it cannot be read.
    pub unreadable_rows: Mutex<BTreeSet<String>>,
}

/// A transaction on `wallet.db`.
pub struct Db<'c> {
    connection: &'c Connection,
    pub store: &'c Store,
    /// The events to send once the transaction has committed. `None` while nobody listens.
    events: Option<&'c RefCell<Vec<Event>>>,
}

impl Store {
    pub fn open(path: &Path) -> Result<Self> {
        let database = Database::open(path, &MIGRATIONS, Durability::Full)?;
        let clock = Arc::new(SystemTime::now);
        Ok(Self { database, clock, subscribers: Mutex::default(), unreadable_rows: Mutex::default() })
    }

    /// The wallet's time, in seconds since 1970.
    pub fn now(&self) -> u64 {
        self.since_epoch().as_secs()
    }

    fn since_epoch(&self) -> Duration {
        (self.clock)().duration_since(UNIX_EPOCH).unwrap_or_default()
    }

    pub fn read<T>(&self, query: impl FnOnce(&Db) -> Result<T>) -> Result<T> {
        self.database.read(|connection| query(&Db { connection, store: self, events: None }))
    }

    pub fn write<T>(&self, change: impl FnOnce(&Db) -> Result<T>) -> Result<T> {
        // Held across the commit, so that events leave in the order in which they were stored.
        let mut subscribers = lock(&self.subscribers);
        let unsent = RefCell::default();
        let events = if subscribers.is_empty() { None } else { Some(&unsent) };
        let value = self.database.write(|connection| change(&Db { connection, store: self, events }))?;
        for event in unsent.into_inner() {
            subscribers.retain(|subscriber| subscriber.send(event.clone()).is_ok());
        }
        Ok(value)
    }

    /// As [`Self::write`], for a change that chooses proofs to spend. One that turns out to be damaged is set aside, and
    /// the choice is made again.
    pub fn write_spending<T>(&self, mut change: impl FnMut(&Db) -> Result<T>) -> Result<T> {
        loop {
            match self.write(&mut change) {
                Err(Error::DamagedProof(row)) => self.write(|db| db.set_damaged_proof_aside(row))?,
                outcome => return outcome,
            }
        }
    }
}

impl Db<'_> {
    pub fn mnemonic(&self) -> Result<Option<String>> {
        self.one("SELECT mnemonic FROM seed", [], |row| row.get(0))
    }

    /// Stores the recovery words unless the wallet has some, and says whether it did.
    pub fn add_mnemonic(&self, words: &str) -> Result<bool> {
        Ok(self.run("INSERT OR IGNORE INTO seed VALUES (1, ?)", [words])? == 1)
    }

    pub fn has_companion(&self, file: &str) -> Result<bool> {
        self.exists("SELECT 1 FROM companions WHERE file = ?", [file])
    }

    pub fn add_companion(&self, file: &str) -> Result<()> {
        self.run("INSERT OR IGNORE INTO companions VALUES (?)", [file]).map(drop)
    }

    /// Lists the rows that can be read, and reports each other one as this kind of thing, so that it stops no others.
    /// The query's first column has to be the row's number.
    fn all_readable<T>(
        &self,
        kind: &str,
        sql: &str,
        params: impl Params,
        mut read: impl FnMut(&Row) -> SqlResult<T>,
    ) -> Result<Vec<T>> {
        let rows = self.all(sql, params, |row| {
            let value = read(row).ok();
            if value.is_none() {
                self.report_unreadable(kind, row.get(0)?);
            }
            Ok(value)
        })?;
        Ok(rows.into_iter().flatten().collect())
    }

    fn report_unreadable(&self, kind: &str, number: i64) {
        let problem = format!("{kind} {number} in wallet.db is damaged, and was passed over");
        if lock(&self.store.unreadable_rows).insert(problem.clone()) {
            tracing::warn!("{problem}");
        }
    }

    fn run(&self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.connection.run(sql, params)?)
    }

    fn exists(&self, sql: &str, params: impl Params) -> Result<bool> {
        Ok(self.one(sql, params, |_| Ok(()))?.is_some())
    }

    fn one<T>(&self, sql: &str, params: impl Params, read: impl FnOnce(&Row) -> SqlResult<T>) -> Result<Option<T>> {
        Ok(self.connection.one(sql, params, read)?)
    }

    fn all<T>(&self, sql: &str, params: impl Params, read: impl FnMut(&Row) -> SqlResult<T>) -> Result<Vec<T>> {
        Ok(self.connection.all(sql, params, read)?)
    }
}
