//! The witness notary: the Oracle runs a TLS client through the Worker, and signs what it saw.
//!
//! This is not MPC. The Oracle reads the whole exchange, which is why it sends nothing but the terms. The Worker
//! only copies ciphertext, so the site is seen from the Worker's address and the Worker cannot change a byte.
//!
//! [`Notary`] is the client. A [`NotarySession`] runs it through a Worker's [`Carrier`], and [`dry_run`] from here.

mod carrier;
mod client;
mod dry_run;
mod exchange;
mod route;
mod session;
mod tunnel;
mod workers_end;

use std::time::Duration;

pub use carrier::{Carrier, CarryError};
pub use client::{FetchOrder, Notary, cause_of};
pub use dry_run::dry_run;
pub use exchange::Exchange;
pub use session::{NotarySession, WorkersWish};
pub use workers_end::Tunnel;

/// How long a fetch may take, with all its hops.
const FETCH_TIME: Duration = Duration::from_secs(60);
/// How long a notary waits for a sign of life from the Worker, or for a site's first bytes.
const SILENCE_LIMIT: Duration = Duration::from_secs(earnest_protocol::START_WITHIN);
/// How many sessions a batch has at once. Each fetches one page after another.
pub(crate) const SESSIONS_OF_A_BATCH: usize = 8;
/// How long such a session may be between two pages, as it is while the Worker spaces out its fetches of a site.
pub(crate) const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// The most that the sites of one fetch may send: the largest answers, and the TLS around them.
const MAX_RECEIVED: usize = earnest_evidence::http::MAX_ANSWER + (256 << 10);
/// The proof of the largest answers, with room for its requests and certificates.
pub(crate) const MAX_PROOF: usize = earnest_evidence::http::MAX_ANSWER + (1 << 20);
