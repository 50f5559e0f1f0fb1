//! Surveys: many pages under the same terms, from many places, once or on a schedule.
//!
//! Read `start.rs` first, which checks and stores one, then `run.rs` for its rounds, and `round/` for one of those.

mod batch;
mod comparison;
pub mod list;
mod new_survey;
mod overview;
mod packing;
mod plan;
mod presence;
mod preview;
mod proof_folder;
mod round;
mod row;
mod rows;
mod run;
#[cfg(test)]
pub(crate) mod samples;
mod schedule;
mod service;
mod start;
mod table;
mod table_file;
mod view;

pub use self::comparison::*;
pub use self::new_survey::{NewSurvey, SurveyFields};
pub use self::overview::Surveys;
pub use self::preview::{SurveyPreview, usual_least_bid};
pub use self::row::*;
pub use self::rows::{RowRange, SurveyRows};
pub use self::run::{SurveyProgress, SurveyRun};
pub use self::service::SurveyService;
pub use self::start::{StartedSurvey, SurveyDryRun};
pub use self::table::SurveyTable;
pub use self::table_file::SavedTable;
pub use self::view::*;
