//! How an Oracle finds the place of a Worker's address, and how it tells the Worker.

mod database;
mod locator;

use earnest_evidence::Place;
use serde::{Deserialize, Serialize};

pub use database::{BadDatabase, PlaceDatabase};
pub use ipnet::IpNet;
pub use locator::{Locator, NoPlaces};

/// The path under an Oracle's endpoint at which any caller learns its own place.
pub(crate) const PLACE_PATH: &str = "place";

/// The answer at [`PLACE_PATH`].
#[derive(Serialize, Deserialize)]
pub(crate) struct PlaceAnswer {
    // Without this, any other JSON object, such as a proxy's error, would read as "no place".
    #[serde(deserialize_with = "Option::deserialize")]
    pub place: Option<Place>,
}
