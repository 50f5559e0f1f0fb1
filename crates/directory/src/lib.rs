//! A directory of Cashu mints and Fedimint federations, from NIP-87 events.
//!
//! ```text
//! relays → Layer A (shape) → cache → Layer B (does the mint name its announcer?) → ranking
//! ```
//!
//! ```no_run
//! use earnest_directory::{Directory, InfoFetcher, MintSearch, Scheduler, SyncOptions};
//! use earnest_net::{Net, Network};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let net = Net::new(Network::Public);
//! let directory = Directory::open("my-home".as_ref())?;
//! let scheduler = Scheduler::new(&directory, net.clone(), SyncOptions::from_relays(vec!["wss://relay.example.com".parse()?]))?;
//! scheduler.sync_once().await?; // Or `start`, to follow until `stop`.
//! println!("{:?}", scheduler.snapshot()?);
//! for mint in directory.list(&MintSearch::default())? {
//!     println!("{:.2} {}", mint.score, mint.id);
//! }
//!
//! // The fetcher works by itself too.
//! let probe = InfoFetcher::new(net, 4).fetch("https://mint.example.com").await;
//! println!("{:?}", probe.outcome.map(|answer| answer.info.name.clone()));
//! # Ok(())
//! # }
//! ```

mod counters;
mod detail;
mod directory;
mod fetcher;
mod info;
mod listing;
mod parse;
mod prober;
pub mod publish;
mod ranking;
mod scheduler;
mod store;
mod sync;
mod xray;

use std::sync::Arc;

pub use counters::Counters;
pub use detail::{Binding, Detail, Lister, Opinion, ProbeRecord};
pub use directory::Directory;
pub use fetcher::{FetchError, FetchedInfo, InfoFetcher, Probe};
pub use info::MintInfo;
pub use listing::{Entry, MintKind, MintSearch, MintStatus};
pub use parse::{BadEvent, Guardian, Invite, mint_id};
pub use ranking::{Circle, PRIOR};
pub use scheduler::{Scheduler, SyncOptions};
pub use sync::RelayState;
pub use xray::{Path, Xray};

/// Unix seconds.
pub type Clock = Arc<dyn Fn() -> u64 + Send + Sync>;

fn system_clock() -> Clock {
    Arc::new(|| nostr::Timestamp::now().as_secs())
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Storage(#[from] earnest_store::StoreError),
    #[error("storing the events broke off: {0}")]
    Interrupted(#[from] tokio::task::JoinError),
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        Self::Storage(error.into())
    }
}
