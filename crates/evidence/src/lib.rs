//! Bytes and terms in, findings out. This crate does no I/O and reads no clock.
//!
//! [`tlsn::verify`] says whether a TLSNotary presentation is cryptographically sound. That alone proves nothing, as
//! anyone can sign one. [`WebClaim::check`] says whether it shows what a site answered to a given request.
//!
//! ```
//! use earnest_evidence::{WebClaim, tlsn::Roots};
//!
//! let findings = WebClaim::default().check(b"not a presentation", &Roots::default());
//! assert!(!findings.valid && !findings.accepted());
//! assert_eq!(findings.failures[0].code(), "invalid_presentation");
//! ```

mod claim;
mod condition;
mod failure;
pub mod http;
mod target;
pub mod tlsn;

pub use claim::{Findings, WebClaim};
pub use condition::{BadCondition, Condition};
pub use failure::Failure;
pub use target::{BadTarget, CHALLENGE_HEADER, Method, Target};
