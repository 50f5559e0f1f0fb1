//! Reads one HTTP/1.1 exchange from a transcript, and refuses each way in which hidden bytes could change its meaning.

mod body;
mod head;
mod request;
mod response;

pub use body::Body;
pub(crate) use request::{MISLEADING_HEADERS, ShownRequest};
pub(crate) use response::ShownResponse;
pub use response::check_framing;

/// The largest response body that is judged, after decompression.
pub const MAX_BODY: usize = 8 << 20;
