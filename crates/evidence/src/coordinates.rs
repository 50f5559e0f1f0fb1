//! Points and circles on the Earth.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

const EARTH_RADIUS_KM: f64 = 6371.0088;
/// A phone finds its place to about this many metres, so a number from here up could mean metres or kilometres.
const LEAST_LIKELY_METRES: f64 = 5.0;

/// A point on the Earth, in degrees.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, schemars::JsonSchema, derive_more::Display)]
#[serde(try_from = "Unchecked")]
#[display("{lat:.5},{lon:.5}")]
pub struct Coordinates {
    lat: f64,
    lon: f64,
}

#[derive(Deserialize, schemars::JsonSchema)]
struct Unchecked {
    lat: f64,
    lon: f64,
}

/// A distance in kilometres, above zero.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "f64")]
pub struct Radius(f64);

// Neither can hold a NaN.
impl Eq for Coordinates {}
impl Eq for Radius {}

#[derive(Debug, Clone, Copy, PartialEq, Eq, derive_more::Display)]
#[display("within {} km of {centre}", radius.0)]
pub struct Area {
    pub centre: Coordinates,
    pub radius: Radius,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum BadCoordinates {
    #[error("coordinates are a latitude and a longitude, as in 48.8584,2.2945")]
    Unreadable,
    #[error("a latitude lies between -90 and 90, and a longitude between -180 and 180")]
    OffTheEarth,
    #[error("a radius is above zero, and reads like 500m or 2km")]
    Radius,
    #[error("that radius could be metres or kilometres: give its unit, as in 500m or 2km")]
    NoUnit,
}

impl Coordinates {
    pub fn new(lat: f64, lon: f64) -> Result<Self, BadCoordinates> {
        if lat.abs() <= 90.0 && lon.abs() <= 180.0 { Ok(Self { lat, lon }) } else { Err(BadCoordinates::OffTheEarth) }
    }

    pub fn lat(self) -> f64 {
        self.lat
    }

    pub fn lon(self) -> f64 {
        self.lon
    }

    /// The distance along a sphere, which is right to within 0.6%.
    pub fn km_to(self, other: Self) -> f64 {
        let haversine = |degrees: f64| (degrees.to_radians() / 2.0).sin().powi(2);
        let narrowing = self.lat.to_radians().cos() * other.lat.to_radians().cos();
        let share = haversine(other.lat - self.lat) + narrowing * haversine(other.lon - self.lon);
        2.0 * EARTH_RADIUS_KM * share.min(1.0).sqrt().asin()
    }
}

/// Degrees, with minutes and seconds if there are any, and a sign or one of `hemispheres` before or after.
pub(crate) fn degrees(text: &str, [positive, negative]: [char; 2]) -> Option<f64> {
    let text = text.trim().to_uppercase().replace('−', "-");
    let number = text.trim_matches([positive, negative, ' ']);
    let is_negative = number.starts_with('-') || text.contains(negative);
    let parts = number.trim_start_matches(['-', '+']).split([',', ' ', '°', '\'', '′', '"', '″']);
    let parse = |part: &str| part.parse().ok().filter(|part: &f64| *part >= 0.0);
    let parts: Vec<f64> = parts.filter(|part| !part.is_empty()).map(parse).collect::<Option<_>>()?;
    let size: f64 = parts.iter().zip([1.0, 60.0, 3600.0]).map(|(part, in_a_degree)| part / in_a_degree).sum();
    let is_plain = (1..=3).contains(&parts.len()) && parts[1..].iter().all(|part| *part < 60.0);
    is_plain.then_some(if is_negative { -size } else { size })
}

impl FromStr for Coordinates {
    type Err = BadCoordinates;

    /// Reads coordinates as maps copy them: `48.8584, 2.2945`, `geo:48.8584,2.2945` or `48°51'30"N 2°17'40"E`.
    fn from_str(text: &str) -> Result<Self, BadCoordinates> {
        let text = text.trim().trim_start_matches("geo:").trim_matches(['(', ')', '@']);
        let halves = match text.split(',').collect::<Vec<_>>()[..] {
            [lat, lon] => Some((lat, lon)),
            [_] => text.split_once(char::is_whitespace).filter(|(_, lon)| !lon.trim().contains(char::is_whitespace)),
            _ => None,
        };
        let (lat, lon) = halves.ok_or(BadCoordinates::Unreadable)?;
        let read = |half, hemispheres| degrees(half, hemispheres).ok_or(BadCoordinates::Unreadable);
        Self::new(read(lat, ['N', 'S'])?, read(lon, ['E', 'W'])?)
    }
}

impl TryFrom<Unchecked> for Coordinates {
    type Error = BadCoordinates;

    fn try_from(Unchecked { lat, lon }: Unchecked) -> Result<Self, BadCoordinates> {
        Self::new(lat, lon)
    }
}

impl Radius {
    pub fn km(self) -> f64 {
        self.0
    }
}

impl TryFrom<f64> for Radius {
    type Error = BadCoordinates;

    fn try_from(km: f64) -> Result<Self, BadCoordinates> {
        if km > 0.0 && km.is_finite() { Ok(Self(km)) } else { Err(BadCoordinates::Radius) }
    }
}

impl FromStr for Radius {
    type Err = BadCoordinates;

    /// Reads `500m` or `2km`. A bare number is kilometres, and is taken only if it is too small to mean metres.
    fn from_str(text: &str) -> Result<Self, BadCoordinates> {
        let text = text.trim().to_ascii_lowercase();
        let (number, unit) = text.split_at(text.trim_end_matches(['k', 'm']).len());
        let number: f64 = number.trim().parse().map_err(|_| BadCoordinates::Radius)?;
        match unit {
            "m" => (number / 1000.0).try_into(),
            "" if number >= LEAST_LIKELY_METRES => Err(BadCoordinates::NoUnit),
            "" | "km" => number.try_into(),
            _ => Err(BadCoordinates::Radius),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn coordinates_read_the_same_however_a_map_copies_them() {
        for text in [
            "-33.5,-70.25",
            " -33.5, −70.25\n",
            "geo:-33.5,-70.25",
            "-33.5 -70.25",
            "33°30'0\"S 70°15'W",
            "33.5° S, 70.25° W",
        ] {
            assert_eq!(text.parse(), Coordinates::new(-33.5, -70.25), "{text}");
        }
        for text in
            ["", "33.5", "33,5,70,25", "33,5 70,25", "NaN,0", "inf,0", "91,0", "0,181", "70W,33S", "33°61'N 70°E"]
        {
            assert!(text.parse::<Coordinates>().is_err(), "{text}");
        }
        assert_eq!(["0.5", "0.5 km", "500m"].map(str::parse), [Ok(Radius(0.5)); 3]);
        assert_eq!(["0", "-1", "NaN", "5mi"].map(str::parse::<Radius>), [Err(BadCoordinates::Radius); 4]);
    }

    #[test]
    fn a_typed_radius_that_could_be_metres_needs_its_unit_and_a_stored_one_does_not() {
        assert_eq!(["5", "500", "5e2"].map(str::parse::<Radius>), [Err(BadCoordinates::NoUnit); 3]);
        assert_eq!(["4.9", "500 KM"].map(str::parse), [Ok(Radius(4.9)), Ok(Radius(500.0))]);
        assert_eq!(["5mm", "5k"].map(str::parse::<Radius>), [Err(BadCoordinates::Radius); 2]);
        assert_eq!(serde_json::from_str::<Radius>("500").unwrap(), Radius(500.0));
    }

    #[test]
    fn distance_is_right_across_the_date_line_and_a_pole() {
        let km = |from: &str, to: &str| from.parse::<Coordinates>().unwrap().km_to(to.parse().unwrap()).round();
        assert_eq!([km("0,179.5", "0,-179.5"), km("89.5,0", "89.5,180"), km("60,0", "60,1")], [111.0, 111.0, 56.0]);
        assert_eq!(km("10,20", "-10,-160"), 20_015.0);
    }
}
