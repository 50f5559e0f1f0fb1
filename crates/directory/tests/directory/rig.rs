//! A directory in a folder of its own, on a clock that the test moves.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use earnest_directory::{
    Binding, Clock, Counters, Detail, Directory, Entry, MintSearch, RelayState, Scheduler, SyncOptions,
};
use earnest_net::{Net, Network};
use nostr::{Event, Keys};
use tempfile::TempDir;
use url::Url;

pub const START: u64 = 1_760_000_000;
pub const DAY: u64 = 24 * 60 * 60;
pub const BACK_TO_SCHEMA_2: &str = "DROP TABLE names; DROP INDEX mints_by_name; ALTER TABLE mints DROP name_key;
    ALTER TABLE mints DROP search_name; ALTER TABLE mints DROP named_at; PRAGMA user_version = 2";

pub struct Rig {
    pub directory: Directory,
    now: Arc<AtomicU64>,
    home: TempDir,
}

pub fn net() -> Net {
    Net::new(Network::Loopback)
}

pub async fn eventually(holds: impl FnMut() -> bool) {
    earnest_sandbox::until_true(holds).await.unwrap();
}

impl Rig {
    pub fn new() -> Self {
        let home = tempfile::tempdir().unwrap();
        let rig = Self { directory: Directory::open(home.path()).unwrap(), now: Arc::new(START.into()), home };
        rig.restarted()
    }

    pub fn with(events: impl IntoIterator<Item = Event>) -> Self {
        let rig = Self::new();
        rig.add(events);
        rig
    }

    pub fn restarted(self) -> Self {
        Self { directory: Directory::open(self.home.path()).unwrap().with_clock(self.clock()), ..self }
    }

    pub fn clock(&self) -> Clock {
        let now = self.now.clone();
        Arc::new(move || now.load(Ordering::Relaxed))
    }

    pub fn pass(&self, seconds: u64) {
        self.now.fetch_add(seconds, Ordering::Relaxed);
    }

    pub fn add(&self, events: impl IntoIterator<Item = Event>) -> Counters {
        self.directory.add(events).unwrap()
    }

    pub fn scheduler(&self, relays: &[&Url]) -> Scheduler {
        let options = SyncOptions::from_relays(relays.iter().map(|&url| url.clone()).collect());
        Scheduler::new(&self.directory, net(), options).unwrap()
    }

    /// With a new scheduler, and so an empty cache of infos.
    pub async fn sync(&self, relays: &[&Url]) -> Vec<RelayState> {
        self.scheduler(relays).sync_once().await.unwrap()
    }

    pub async fn probe_due(&self) {
        self.sync(&[]).await;
    }

    pub fn entries(&self) -> Vec<Entry> {
        self.directory.list(&MintSearch::all()).unwrap()
    }

    pub fn ids(&self, query: MintSearch) -> Vec<String> {
        self.directory.list(&query).unwrap().into_iter().map(|entry| entry.id).collect()
    }

    pub fn listed(&self) -> Vec<String> {
        self.ids(MintSearch::all())
    }

    pub fn detail(&self, mint: &str) -> Detail {
        self.directory.detail(mint, None).unwrap().expect("it is listed")
    }

    pub fn binding(&self, mint: &str, signer: &Keys) -> Binding {
        let lister = self.detail(mint).listed_by.into_iter().find(|lister| lister.signer == signer.public_key());
        lister.expect("the signer lists it").binding.unwrap()
    }

    pub fn database(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.home.path().join("directory.db")).unwrap()
    }

    /// Every row of every table that holds what events and mints have said.
    pub fn rows(&self) -> Vec<Vec<rusqlite::types::Value>> {
        let database = self.database();
        let mut rows = Vec::new();
        for table in ["events", "deletions", "mints", "mentions", "reviews_by_d", "probes", "names"] {
            let mut all = database.prepare(&format!("SELECT * FROM {table}")).unwrap();
            let columns = all.column_count();
            let read = all.query_map([], |row| (0..columns).map(|column| row.get(column)).collect()).unwrap();
            rows.extend(read.map(Result::unwrap));
        }
        rows
    }
}
