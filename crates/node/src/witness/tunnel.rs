//! What a Worker and a witness notary say on their WebSocket.
//!
//! Binary messages are the bytes of the TLS connection; an empty one from the Worker says that the site has closed it.
//! Text messages are a [`FromNotary`] or a [`FromWorker`]. The Worker dials the first hop unasked, and sends pings
//! throughout, by which a notary tells a slow site from a Worker that has stopped.
//!
//! A session of a batch has many fetches in turn. The Worker names the page of each.

use earnest_protocol::{Cause, Reason};
use serde::{Deserialize, Serialize};

/// The largest message.
pub const MAX_CHUNK: usize = 64 << 10;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FromNotary {
    /// The first message of a batch's session: the pages that are yet to be fetched.
    Pages(Vec<usize>),
    /// The bytes that follow are for this site, which the last one has redirected to.
    Connect { host: String, port: u16 },
    /// The notary has seen the site's answer, and its Oracle judges that.
    Witnessed,
    /// No answer was seen. The Worker gets no detail, since that can tell of an answer which it may not see.
    Error(Reason),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FromWorker {
    /// The first hop's site is dialled, or that of a [`FromNotary::Connect`]. The bytes that follow are from it.
    Connected,
    Refused(Cause),
    /// The Worker is dialling the first hop of this page of a batch.
    Page(usize),
    /// The Worker has no further page of a batch to begin, which then ends with its last session.
    Done,
}

pub fn text_of(message: &impl Serialize) -> String {
    serde_json::to_string(message).expect("a message has only text keys")
}
