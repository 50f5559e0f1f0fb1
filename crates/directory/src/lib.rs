//! A directory of Cashu mints and Fedimint federations, from NIP-87 events.
//!
//! Read [`Directory`] first, the cache that is listed and searched, and then [`Scheduler`], which fills it. On the way
//! in, *Layer A* checks the shape of an event, and later *Layer B* asks the mint whether it names its announcer.
//! A program that also pays or is paid should use `Home` in `earnest-app`.
//!
//! ```no_run
//! use earnest_directory::{Directory, InfoFetcher, MintSearch, Scheduler, SyncOptions};
//! use earnest_net::{Net, Network};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let net = Net::new(Network::Public);
//! let directory = Directory::open("my-home".as_ref())?;
//! let options = SyncOptions::from_relays(vec!["wss://relay.example.com".parse()?]);
//! let scheduler = Scheduler::new(&directory, net.clone(), options)?;
//! scheduler.sync_once().await?; // Or `start`, to follow until `stop`.
//! println!("{:?}", scheduler.snapshot()?);
//! for mint in directory.list(&MintSearch::default())? {
//!     println!("{:.2} {}", mint.score, mint.id);
//! }
//!
//! // The fetcher works by itself too.
//! let probe = InfoFetcher::new(net, 4).fetch("https://mint.example.com").await;
//! println!("{:?}", probe.outcome.map(|fetched| fetched.info.name.clone()));
//! # Ok(())
//! # }
//! ```

mod counters;
mod detail;
mod directory;
mod fetcher;
mod info;
mod listing;
mod names;
mod parse;
pub mod publish;
mod ranking;
mod scheduler;
mod search;
mod store;
mod sync;
mod uptime;
mod xray;

use std::sync::Arc;

pub use counters::Counters;
pub use detail::{Binding, Detail, Lister, Opinion};
pub use directory::Directory;
pub use fetcher::{FetchError, FetchedInfo, InfoFetcher, Probe};
pub use info::MintInfo;
pub use listing::{Entry, MintKind, MintStatus};
pub use names::{Namesake, SharedName};
pub use parse::{BadEvent, Guardian, Invite, mint_id};
pub use ranking::{Circle, PRIOR};
pub use scheduler::{Scheduler, SyncOptions};
pub use search::MintSearch;
pub use sync::RelayState;
pub use uptime::{Period, ProbeRecord};
pub use xray::{Path, Xray};

/// Gives the time in Unix seconds.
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
