//! Bytes and terms in, findings out. It does no I/O, and reads a clock only for the expiry of a photo's certificate.
//!
//! Read [`Claim`] first, which is what a bounty asks to be shown, and then [`Examination`], which is what is found in
//! a Worker's [`Evidence`]. A program that pays for proof should use `Home` in `earnest-app`.
//!
//! [`fetch::verify`] and [`tlsn::verify`] say whether a fetch proof or a TLSNotary presentation is cryptographically
//! sound. That alone proves nothing, as anyone can sign one. [`WebClaim::check`] takes either, and says whether it
//! shows what a site answered to a given request.
//! [`photo::PhotoClaim::check`] does both for a photo.
//!
//! ```
//! use earnest_evidence::{Roots, WebClaim};
//!
//! let findings = WebClaim::default().check(b"not a presentation", &Roots::default());
//! assert!(!findings.valid && !findings.accepted());
//! assert_eq!(findings.failures[0].code().to_string(), "invalid_presentation");
//! ```

mod certificates;
mod checklist;
mod claim;
mod condition;
mod coordinates;
mod credentials;
mod examination;
mod failure;
pub mod fetch;
mod file;
mod findings;
mod format;
mod headers;
mod html;
pub mod http;
mod json;
mod linked_data;
mod pattern;
pub mod photo;
mod pick;
mod place;
mod reading;
mod statuses;
mod target;
mod text;
pub mod tlsn;
mod wanted_places;

pub use certificates::Roots;
pub use checklist::{Check, CheckOutcome};
pub use claim::WebClaim;
pub use condition::{BadCondition, Condition, Evaluation};
pub use coordinates::{Area, BadCoordinates, Coordinates, Radius};
pub use credentials::{BadCredentials, Credentials};
pub use examination::{Claim, Evidence, Examination};
pub use failure::{Failure, FailureCode};
pub use file::{File, extension_of};
pub use findings::{Findings, Redirect};
pub use format::Format;
pub use headers::{BadHeaders, Headers};
pub use http::{Body, Header};
pub use pick::{Locator, Pick, PickProblem, Values};
pub use place::{BadCountry, Country, Place, PlaceCoverage};
pub use statuses::{BadStatuses, Statuses};
pub use target::{BadTarget, CHALLENGE_HEADER, Method, Redirects, Target};
pub use wanted_places::{BadPlace, WantedPlaces};
