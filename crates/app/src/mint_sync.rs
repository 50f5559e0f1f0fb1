//! Filling the directory, from the relays or from a file.

use std::path::Path;

use earnest_directory::{Counters, RelayState, Scheduler, SyncOptions};
use serde::Serialize;

use crate::{Error, ErrorCode, Home, Result, input};

const MAX_IMPORT: usize = 256 << 20;

/// How far the syncing of the directory has come.
#[derive(Debug, PartialEq, Eq, Serialize)]
pub struct Synced {
    /// What has come in since the sync began.
    #[serde(flatten)]
    pub counters: Counters,
    /// How far each relay has been read.
    pub relays: Vec<RelayState>,
}

/// Whether a sync also asks each mint about itself, which shows the mint our address.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Probing {
    /// Each mint in the directory is asked.
    On,
    /// No mint is contacted.
    Off,
}

/// What a sync reads.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum SyncScope {
    /// What is new on each relay.
    New,
    /// Each relay from its beginning.
    Everything,
    /// What is new, for a server that goes on without it if the settings name only mailboxes.
    NewIfAnyRelay,
}

/// A sync of the directory, which runs once or follows the relays until it is stopped or dropped.
pub struct MintSync(Scheduler);

impl MintSync {
    /// Reads the relays to their ends, and then probes the mints.
    pub async fn run_once(&self) -> Result<Synced> {
        let relays = self.0.sync_once().await?;
        Ok(Synced { counters: self.0.snapshot()?, relays })
    }

    /// Begins to take in events as they come.
    pub async fn follow(&self) {
        self.0.start().await;
    }

    /// Stops following, and stores what has come.
    pub async fn stop(&self) {
        self.0.stop().await;
    }

    /// How far it has come by now.
    pub fn progress(&self) -> Result<Synced> {
        Ok(Synced { counters: self.0.snapshot()?, relays: self.0.relays()? })
    }
}

impl Home {
    /// Prepares a sync of the directory with the home's relays.
    pub fn sync_mints(&self, scope: SyncScope, probing: Probing) -> Result<MintSync> {
        self.relays()?;
        let relays = match scope {
            SyncScope::NewIfAnyRelay => self.nostr_relays().unwrap_or_default(),
            SyncScope::New | SyncScope::Everything => self.nostr_relays()?,
        };
        let options = SyncOptions {
            viewer: self.viewer()?,
            probe: probing == Probing::On,
            in_full: scope == SyncScope::Everything,
            ..SyncOptions::from_relays(relays)
        };
        Ok(MintSync(Scheduler::new(self.directory()?, self.net()?, options)?))
    }

    /// Takes in the events of a file of JSON, or of stdin for `-`.
    pub fn import_events(&self, file: &Path) -> Result<Counters> {
        let counters = self.directory()?.import(&input::read_text(file, MAX_IMPORT)?)?;
        if counters.received == counters.refused_by_reason.get("unreadable").copied().unwrap_or(0) {
            return Err(Error::new(ErrorCode::NoEvents, format!("{} holds no Nostr events as JSON", file.display())));
        }
        Ok(counters)
    }
}
