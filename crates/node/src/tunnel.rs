//! What a Worker and a witness notary say on their WebSocket.
//!
//! Binary messages are the bytes of the TLS connection; an empty one from the Worker says that the site has closed it.
//! The notary ends with one text message, an [`Ending`].

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub const SESSION_TIME: Duration = Duration::from_secs(60);
pub const MAX_CHUNK: usize = 64 << 10;
/// The largest body, with room for its head, its chunking and the TLS around it.
pub const MAX_RECEIVED: usize = earnest_evidence::http::MAX_BODY + (1 << 20);
pub const MAX_ENDING: usize = 2 * MAX_RECEIVED;
/// The one failure after which another session may go better.
pub const BROKE_OFF: &str = "site_broke_off";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// In base64.
    Presentation(String),
    /// A code.
    Error(String),
}
