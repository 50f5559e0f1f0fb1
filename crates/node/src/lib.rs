//! Runs the three roles of the bounty protocol against `bounties.db`, a wallet and the network.
//!
//! Programs should use `earnest-app`, which adds a user's defaults, views and error codes. Here, read [`Node`] first,
//! which holds what the roles of one home share, and then [`Driver`], which stores each step of a
//! role's machine and then carries out its effects.
//!
//! ```no_run
//! use earnest_net::{Net, Network};
//! use earnest_node::{Node, Settings, WorkerOptions};
//!
//! # async fn example(oracle: nostr::PublicKey) -> Result<(), Box<dyn std::error::Error>> {
//! let settings = Settings { relays: vec!["wss://relay.example.com".parse()?], ..Settings::default() };
//! let node = Node::open("my-home".as_ref(), Net::new(Network::Public), settings)?;
//! let mut worker = node.start_worker(WorkerOptions::trusting(vec![oracle])).await?;
//! while let Some(update) = worker.next().await {
//!     println!("{}: {:?}", update.query_id, update.status);
//! }
//! # Ok(())
//! # }
//! ```

mod addressable;
mod ahead;
mod background;
mod binding;
pub mod blob_server;
mod engine;
mod error;
mod evidence;
mod gather;
mod groups;
mod known_oracles;
pub mod mailbox;
mod node;
mod oracle;
pub mod places;
mod program;
mod records;
mod recovery;
mod release;
mod requester;
mod restore;
mod store;
pub mod stored_events;
mod versions;
pub mod witness;
mod worker;

pub use background::{Background, TimelineFeed};
pub use engine::{Driver, DriverIo, Drives, Service, Update};
pub use error::Error;
pub use evidence::{Examiner, MAX_FILES_BYTES};
pub use gather::{Gathered, gather};
pub use groups::Membership;
pub use node::{Clock, Node, Settings, identity, token};
pub use oracle::{OracleOptions, Referral, RunningOracle, listen};
pub use program::{Program, ProgramError};
pub use recovery::{RecoveredBounty, RecoveryReport};
pub use requester::{Cost, Following, PageResult, Report, TryReport, lock_key};
pub use store::surveys;
pub use store::{Change, Charge, IdempotentCall, ListedRole, Store, TimelineRow, UnreadableState};
pub use store::{ConnectionRow, WorkDayRow, WorkLogRow};
pub use stored_events::fetch_newest;
pub use versions::{Version, Versions};
pub use witness::{Exchange, cause_of, dry_run};
pub use worker::{Assignment, BadSiteLimit, OpenJobs, SiteLimit, WorkerOptions, site_of};

type Result<T, E = Error> = std::result::Result<T, E>;
