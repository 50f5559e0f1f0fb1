//! How an Oracle finds the place of a Worker's address, and how a Worker learns what it finds.

mod database;
mod locator;

pub use database::{BadDatabase, PlaceDatabase};
pub use locator::{Locator, NoPlaces};
