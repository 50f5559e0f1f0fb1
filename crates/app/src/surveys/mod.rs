//! Surveys: many pages under the same terms, from many places, once or on a schedule.

pub mod list;
mod row;
#[cfg(test)]
pub(crate) mod samples;
mod table;
mod view;

pub use self::row::*;
pub use self::table::SurveyTable;
pub use self::view::*;
