//! Everything that a user can do with Earnest: hold ecash, choose a mint, and pay or be paid for proof.
//!
//! The `earnest` command, the HTTP API and the MCP server only parse, call this crate and render, so a program that
//! uses it gets the same rules, fields and error codes. Read [`Home`] first, which has one method for each use, and
//! then [`Bounty`], which is how any bounty is shown.
//!
//! This pays a stranger up to 100 sats for proof of what a page says:
//!
//! ```
//! use earnest_app::{Home, NewBounty, OraclePanel, Visibility, Work};
//!
//! # #[tokio::main] async fn main() -> anyhow::Result<()> {
//! # let sandbox = earnest_sandbox::Sandbox::start().await?;
//! # let cast = sandbox.cast(&sandbox.mint_url).await?;
//! # sandbox.wallet("shopper", 1000).await?;
//! # let (settings, oracle, url) = (sandbox.home_settings("shopper"), cast.oracle_key, sandbox.site.page("/price"));
//! let home = Home::open(settings)?;
//! let page = Work::page(url.as_str())?;
//! let wanted = NewBounty::new(page, 100, OraclePanel::of_one(oracle), Visibility::RequesterOnly);
//! let mut asked = home.ask(wanted, |_| {}).await?;
//! let bounty = asked.outcome(|status| println!("{status}")).await?;
//! assert_eq!(bounty.paid, 100);
//! assert!(bounty.answer.agreed.body.text.is_some_and(|page| page.contains("green tea")));
//! # Ok(()) }
//! ```

#![deny(missing_docs, unreachable_pub)]

mod bounties;
mod daemons;
mod encrypted_backup;
mod error;
mod error_code;
mod events;
mod evidence;
mod groups;
mod home;
pub mod input;
mod mint_sync;
mod mints;
mod narrate;
mod oracles;
mod places;
mod qr;
mod settings;
mod shell;
mod spreadsheet;
mod surveys;
mod trusted_oracles;
mod upkeep;
mod wallet;
mod work_log;
mod workers;

pub use earnest_directory as directory;
pub use earnest_evidence::tlsn::NotaryKey;
pub use earnest_evidence::{
    Area, Check, CheckOutcome, Coordinates, Country, Credentials, FailureCode, Format, Place, PlaceCoverage, Radius,
    Statuses, Values, WantedPlaces,
};
pub use earnest_net::printable;
pub use earnest_node::places::{IpNet, PlaceDatabase};
pub use earnest_node::{Background, MAX_FILES_BYTES, Membership, OracleOptions, Program, SiteLimit, WorkerOptions};
pub use earnest_protocol::frost::CeremonyStatus;
pub use earnest_protocol::message::{EscrowType, Factor, MAX_ATTACHMENTS, MAX_BLOB, Visibility, WorkKind};
pub use earnest_protocol::requester::{BountyState, Page};
pub use earnest_protocol::worker::Policy as WorkerPolicy;
pub use earnest_protocol::{BountyId, Count, Reason, Repute, Role, Stage};
pub use earnest_store::hide_shutdown_panics;
pub use earnest_wallet::{
    Amount, Balance, CurrencyUnit, DeferredReason, Kind as OperationKind, MAX_TEXT, MintUrl, OperationId, RequestState,
    RestoreProgress, State as OperationState,
};
pub use nostr::{PublicKey, ToBech32};

pub use self::bounties::*;
pub use self::daemons::*;
pub use self::encrypted_backup::*;
pub use self::error::{Error, Result};
pub use self::error_code::ErrorCode;
pub use self::events::*;
pub use self::evidence::*;
pub use self::groups::*;
pub use self::home::Home;
pub use self::mint_sync::*;
pub use self::mints::*;
pub use self::narrate::Narrate;
pub use self::oracles::*;
pub use self::places::*;
pub use self::qr::*;
pub use self::settings::Settings;
pub use self::shell::shell_word;
pub use self::spreadsheet::rfc3339;
pub use self::surveys::*;
pub use self::trusted_oracles::{MAX_LISTED_ORACLES, TrustedOracles};
pub use self::upkeep::*;
pub use self::wallet::*;
pub use self::work_log::*;
pub use self::workers::*;
