//! Reads one HTTP/1.1 exchange from a transcript, and refuses each way in which hidden bytes could change its meaning.

mod answer;
mod body;
mod coding;
mod framing;
mod head;
mod request;
mod response;

pub use answer::{Answer, AnswerReader};
pub use body::Body;
pub(crate) use framing::Head;
pub use framing::{Closing, Progress};
pub use head::Header;
pub(crate) use head::{Masked, unfold, values};
pub(crate) use request::{MISLEADING_HEADERS, ShownRequest};
pub use response::check_framing;
pub(crate) use response::{ShownResponse, read_head};

/// The largest response body that is judged, after decompression.
pub const MAX_BODY: usize = 8 << 20;
/// The most that a fetch receives over all its hops, with heads and chunking.
pub const MAX_ANSWER: usize = MAX_BODY + (1 << 20);
/// The largest head of a response, which is Chrome's limit.
const MAX_HEAD: usize = 256 << 10;
