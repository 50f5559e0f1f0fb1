//! The uses of bounties, as a Requester, as a person who works, and as an Oracle's operator.

mod ask;
mod batch;
mod budget;
mod claim_fields;
mod cost;
mod cost_preview;
mod dry_run;
mod fields;
mod forget;
mod jobs;
mod judge;
mod mint_choice;
mod new_bounty;
mod outcome_code;
mod overview;
mod sent;
mod summary;
mod view;

pub use self::ask::*;
pub(crate) use self::batch::{BatchDraft, BatchPage};
pub use self::budget::*;
pub(crate) use self::claim_fields::{parse_area, parse_conditions, parse_statuses, parse_target};
pub use self::cost::Cost;
pub use self::cost_preview::CostPreview;
pub use self::dry_run::*;
pub use self::fields::{BountyFields, SecretHeaders};
pub use self::forget::*;
pub use self::jobs::*;
pub use self::judge::*;
pub use self::mint_choice::*;
pub use self::new_bounty::*;
pub use self::outcome_code::*;
pub use self::overview::*;
pub use self::sent::*;
pub use self::summary::*;
pub use self::view::*;
