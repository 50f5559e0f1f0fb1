//! What a Worker and a witness notary say on their WebSocket.
//!
//! Binary messages are the bytes of the TLS connection; an empty one from the Worker says that the site has closed it.
//! Text messages are a [`FromNotary`] or a [`FromWorker`]. The Worker has connected to the first hop beforehand.

use earnest_protocol::{Cause, Reason};
use serde::{Deserialize, Serialize};

use super::MAX_RECEIVED;

/// The largest binary message.
pub const MAX_CHUNK: usize = 64 << 10;
/// The largest text message, which is a presentation in base64.
pub const MAX_TEXT: usize = 2 * MAX_RECEIVED;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FromNotary {
    /// The bytes that follow are for this site, which the last one has redirected to.
    Connect { host: String, port: u16 },
    /// The proof follows in binary messages, with this many bytes in all.
    Proof(usize),
    /// The proof in base64. A request without the `fetch` factor gets this, as its Worker may know nothing else.
    Presentation(String),
    /// There is no proof. The Worker gets no detail, since that can tell of an answer which it may not see.
    Error(Reason),
}

/// The answer to a [`FromNotary::Connect`].
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FromWorker {
    /// The bytes that follow are from the new site.
    Connected,
    Refused(Cause),
}

pub fn text_of(message: &impl Serialize) -> String {
    serde_json::to_string(message).expect("a message has only text keys")
}
