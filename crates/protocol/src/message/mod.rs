//! The messages on the wire. Each has a `sign` that writes it and a `read` that validates it against its bounty.

mod addressable;
mod announcement;
mod batch;
mod commitment;
mod direct;
mod envelope;
mod login;
mod notice;
mod page_terms;
mod payload;
mod quote;
mod request;
mod result;
mod routes;
mod sealed;
mod selection;
mod size_budget;
mod terms;
mod verdict;
mod worker_counts;
mod worker_listing;

pub use announcement::{ANNOUNCEMENT_KIND, AnnouncedGroup, Announcement, ORACLE_TOPIC};
pub use batch::{Batch, MAX_PAGES, MAX_PARTS, PageOutcome, PageReport, Part};
pub use commitment::{Commitment, Pledge};
pub use direct::{Direct, Return};
pub(crate) use envelope::keep_only_the_head;
pub use envelope::{
    BountyId, FEEDBACK_KIND, Ignored, Inbound, MAX_EVENT, MAX_URLS, MessageType, REQUEST_KIND, RESULT_KIND, Signed,
    TOPIC,
};
pub use login::AnswerKey;
pub(crate) use login::Login;
pub use notice::{Acceptance, Cancellation, Disclosure, Refusal, RefusalCode};
pub use page_terms::{FetchTerms, PrivateTerms, WebRequirements};
pub(crate) use payload::Cipher;
pub use quote::Quote;
pub use request::{MAX_REQUEST, Request};
pub use result::{Attached, Attachment, BlobKey, MAX_ATTACHMENTS, MAX_BLOB, MAX_NOTES, WorkResult};
pub use sealed::{Sealed, Tokens};
pub use selection::{Context, Selection};
pub(crate) use size_budget::json_bytes;
pub use size_budget::{EventSize, READER_BYTES, TokenPlan, room_for_urls};
pub use terms::{Bid, EscrowType, Factor, MAX_ORACLES, MAX_TRIES, Quorum, Terms, Visibility, WorkKind};
pub use verdict::{Approval, Judgement, Verdict};
pub use worker_counts::WorkerCounts;
pub use worker_listing::WorkerListing;
