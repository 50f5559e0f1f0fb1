//! A whole Earnest network on loopback: CDK's mint with fake Lightning, two relays, a Blossom server, an HTTPS site, and
//! proxies that put faults in front of them. Each part stops when it is dropped.
//!
//! Read [`Sandbox`] first, which starts all of them, and then [`Fault`].
//!
//! ```
//! use earnest_sandbox::{Fault, Sandbox};
//! use earnest_wallet::SendRequest;
//!
//! # #[tokio::main] async fn main() -> anyhow::Result<()> {
//! let sandbox = Sandbox::start().await?;
//! let wallet = sandbox.wallet("alice", 64).await?;
//! sandbox.mint_proxy.fail_once("/swap", Fault::LoseReply);
//! let sent = wallet.send(&SendRequest::sats(&sandbox.mint_url, 21)).await?;
//! assert_eq!(sandbox.issuer()?.spend(sent.token().unwrap()).await?, 21);
//! # Ok(()) }
//! ```

mod archive;
mod blossom;
mod camera;
pub mod cast;
pub mod demo;
mod fault_proxy;
mod forward_proxy;
mod issuer;
mod lightning;
mod listings;
mod mailbox;
mod mint;
mod outside;
pub mod places;
mod prover;
mod rate_limits;
mod relay;
mod sandbox;
mod server;
mod session;
mod site;
mod waiting;
mod web_servers;

pub use archive::{Archive, Manners, Refuses};
pub use blossom::Blossom;
pub use camera::{Camera, Shot};
pub use fault_proxy::{Call, Fault, FaultProxy};
pub use forward_proxy::ForwardProxy;
pub use issuer::Issuer;
pub use lightning::{Lightning, LnurlServer, NewInvoice};
pub use listings::Listings;
pub use mint::{Mint, MintConfig, Payment, invoice};
pub use outside::{Nutshell, Outside};
pub use prover::StandInProver;
pub use relay::{Relay, RelayFault};
pub use sandbox::{Sandbox, fund};
pub use server::{Running, listen, listen_as_a_site, serving};
pub use session::MadeUpSession;
pub use site::{CertificatePem, Site, SiteHandshake, SiteRequest};
pub use waiting::{eventually, until_true};
#[cfg(feature = "paused-clock")]
pub use waiting::{skip_ahead, waited_out};
pub use web_servers::{Strictness, WebServer};
