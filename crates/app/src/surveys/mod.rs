//! Surveys: many pages under the same terms, from many places, once or on a schedule.

pub mod list;
mod row;
mod view;

pub use self::row::*;
pub use self::view::*;
