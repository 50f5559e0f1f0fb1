//! The presentation file of TLSNotary 0.1.0-alpha.14 and alpha.15: reading, verifying and writing it.

mod format;
mod hash;
mod identity;
#[cfg(test)]
mod limits;
mod notary;
mod older;
mod transcript;
mod verify;
mod write;

pub use notary::{BadNotaryKey, NotaryKey, NotarySigner};
pub use transcript::{Revealed, Transcript};
pub use verify::{Invalid, Session, is_binary, unwrap_text, verify};
pub use write::{Handshake, UnusableHandshake, Witnessed};

pub use crate::Roots;

/// The largest file that is read, and the largest transcript that a file may describe.
pub const MAX_BYTES: usize = 32 << 20;
