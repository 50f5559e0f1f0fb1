//! Runs the three roles of the bounty protocol against `bounties.db`, a wallet and the network.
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

mod answer;
#[path = "../../app/src/evidence/audit.rs"]
mod audit;
mod background;
pub mod blob_server;
#[path = "../../app/src/oracles.rs"]
mod discovery;
mod engine;
mod error;
mod evidence;
mod gather;
mod groups;
mod known_oracles;
pub mod mailbox;
#[path = "../../app/src/narrate.rs"]
mod narrate;
mod node;
mod oracle;
#[path = "../../app/src/bounties/new_bounty.rs"]
mod order;
#[path = "../../app/src/bounties/overview.rs"]
mod overview;
mod program;
mod recovery;
mod requester;
#[path = "../../app/src/bounties/budget.rs"]
mod spending;
mod store;
mod stored_events;
mod tunnel;
mod worker;

pub use answer::{Answer, Version};
pub use audit::{Audit, audit};
pub use background::{Attending, TimelineFeed};
pub use discovery::{ListedOracle, announced_oracles};
pub use engine::{Service, Update};
pub use error::Error;
pub use evidence::MAX_FILES_BYTES;
pub use groups::Membership;
pub use narrate::Narrate;
pub use node::{Clock, Node, Settings, identity};
pub use oracle::{Exchange, OracleOptions, Referral, RunningOracle, listen};
pub use order::{Order, parse_conditions, parse_key, parse_keys, parse_target};
pub use overview::{Funds, Locked, Summary};
pub use program::{Program, ProgramError};
pub use recovery::Recovery;
pub use requester::{EscrowNeed, Following, MintChoice, Report};
pub use spending::{Budget, Call};
pub use store::{Change, Store, TimelineEntry};
pub use worker::{Assignment, WorkerOptions};
