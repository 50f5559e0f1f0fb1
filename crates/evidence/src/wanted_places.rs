//! The countries and networks from which a page is to be fetched.

use std::collections::BTreeSet;
use std::fmt;
use std::num::NonZeroU32;
use std::str::FromStr;

use isocountry::CountryCode;
use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};

use crate::{Country, Failure, Place, PlaceCoverage};

const MAX_PLACES: usize = 64;

/// What people write for a country that is neither its code nor the start of its name in ISO 3166.
const OTHER_NAMES: [(&str, CountryCode); 9] = [
    ("UK", CountryCode::GBR),
    ("BRITAIN", CountryCode::GBR),
    ("GREAT BRITAIN", CountryCode::GBR),
    ("ENGLAND", CountryCode::GBR),
    ("EL", CountryCode::GRC),
    ("RUSSIA", CountryCode::RUS),
    ("SOUTH KOREA", CountryCode::KOR),
    ("UNITED STATES", CountryCode::USA),
    ("VIETNAM", CountryCode::VNM),
];

/// Countries and networks, any one of which will do. With none, which is the default, so will anywhere.
///
/// It is read from text such as `de, AS3320`, and is a list such as `["DE", "AS3320"]` in JSON.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "BTreeSet<Wanted>")]
pub struct WantedPlaces(BTreeSet<Wanted>);

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, derive_more::Display, SerializeDisplay, DeserializeFromStr,
)]
enum Wanted {
    Country(Country),
    #[display("AS{_0}")]
    Network(NonZeroU32),
}

/// Why a text names no place.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum BadPlace {
    #[error("{0:?} is not a place: write a country's two letters, such as DE, or a network, such as AS3320")]
    Unknown(String),
    #[error("{given:?} is not a place: write {meant}")]
    Misspelt { given: String, meant: String },
    #[error("a place is empty: write a country's two letters, such as DE, or a network, such as AS3320")]
    Empty,
    #[error("there are more than {MAX_PLACES} places")]
    TooMany,
}

impl WantedPlaces {
    /// Reads texts that each hold one place, or several between commas or spaces. No text at all means anywhere.
    pub fn parse(texts: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self, BadPlace> {
        let mut places = BTreeSet::new();
        for text in texts {
            let items: Vec<_> = text.as_ref().split(',').map(str::trim).filter(|item| !item.is_empty()).collect();
            // An unset shell variable must not turn a bounty for one country into a bounty for anywhere.
            if items.is_empty() {
                return Err(BadPlace::Empty);
            }
            for item in items {
                places.extend(Wanted::parse_words(item)?);
            }
        }
        places.try_into()
    }

    /// Whether no place is asked for.
    pub fn is_anywhere(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether a Worker in `place` will do. One whose place is unknown does only for anywhere.
    pub fn admits(&self, place: Option<Place>) -> bool {
        self.is_anywhere() || place.is_some_and(|place| self.0.iter().any(|wanted| wanted.holds(place)))
    }

    /// Like [`Self::admits`], with the reason why not.
    pub fn check(&self, place: Option<Place>) -> Result<(), Failure> {
        if self.admits(place) { Ok(()) } else { Err(place.map_or(Failure::UnknownPlace, Failure::WrongPlace)) }
    }

    /// Whether an Oracle with this coverage could find a Worker to be in one of them.
    pub fn can_be_checked_with(&self, coverage: PlaceCoverage) -> bool {
        let is_covered = |wanted: &Wanted| match wanted {
            Wanted::Country(_) => coverage.countries,
            Wanted::Network(_) => coverage.networks,
        };
        self.is_anywhere() || self.0.iter().any(is_covered)
    }

    /// Each place as it is written: `DE` or `AS3320`.
    pub fn names(&self) -> Vec<String> {
        self.0.iter().map(Wanted::to_string).collect()
    }
}

impl TryFrom<BTreeSet<Wanted>> for WantedPlaces {
    type Error = BadPlace;

    fn try_from(places: BTreeSet<Wanted>) -> Result<Self, BadPlace> {
        if places.len() > MAX_PLACES { Err(BadPlace::TooMany) } else { Ok(Self(places)) }
    }
}

impl FromStr for WantedPlaces {
    type Err = BadPlace;

    fn from_str(text: &str) -> Result<Self, BadPlace> {
        Self::parse([text])
    }
}

/// Prints `DE or AS3320`, to follow the word "from".
impl fmt::Display for WantedPlaces {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_anywhere() { f.write_str("anywhere") } else { f.write_str(&self.names().join(" or ")) }
    }
}

impl Wanted {
    /// Reads `AS 3320` as one place and `DE FR` as two. The error is about the whole, which may be `New Zealand`.
    fn parse_words(text: &str) -> Result<Vec<Self>, BadPlace> {
        match text.parse() {
            Ok(one) => Ok(vec![one]),
            Err(error) => text.split_whitespace().map(str::parse).collect::<Result<_, _>>().map_err(|_| error),
        }
    }

    fn holds(self, place: Place) -> bool {
        match self {
            Self::Country(country) => place.country == Some(country),
            Self::Network(asn) => place.asn == Some(asn),
        }
    }
}

impl FromStr for Wanted {
    type Err = BadPlace;

    fn from_str(text: &str) -> Result<Self, BadPlace> {
        let capitals = text.to_ascii_uppercase();
        // `AS` alone is American Samoa.
        if let Ok(country) = capitals.parse::<Country>()
            && country.exists()
        {
            return Ok(Self::Country(country));
        }
        let number = capitals.strip_prefix("ASN").or_else(|| capitals.strip_prefix("AS"));
        if let Some(Ok(asn)) = number.map(|number| number.trim_start().parse()) {
            return Ok(Self::Network(asn));
        }
        let given = text.chars().take(40).collect();
        Err(match likely_meaning(&capitals) {
            Some(meant) => BadPlace::Misspelt { given, meant },
            None => BadPlace::Unknown(given),
        })
    }
}

/// How to write what `capitals` seems to name. It is only suggested, as a wrong guess would cost money.
fn likely_meaning(capitals: &str) -> Option<String> {
    if let Ok(asn) = capitals.parse::<NonZeroU32>() {
        return Some(format!("AS{asn} for that network"));
    }
    let is_named = |country: &&CountryCode| {
        let name = country.name().to_ascii_uppercase();
        country.alpha3() == capitals || name == capitals || name.starts_with(&format!("{capitals} "))
    };
    let by_other_name = OTHER_NAMES.iter().find(|(name, _)| *name == capitals).map(|(_, country)| country);
    let country = by_other_name.or_else(|| CountryCode::iter().find(is_named))?;
    Some(format!("{} for {}", country.alpha2(), country.name()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn place(country: &str, asn: u32) -> Option<Place> {
        Place::new(country.parse().ok(), NonZeroU32::new(asn))
    }

    #[test]
    fn places_read_the_same_however_they_are_written() {
        for texts in [&["DE,FR,AS3320"][..], &["as3320", "fr", "De", "DE"], &[" fr de, AS 3320,"], &["asn3320 DE FR"]] {
            let wanted = WantedPlaces::parse(texts).unwrap();
            assert_eq!(wanted.to_string(), "DE or FR or AS3320");
            assert_eq!(serde_json::to_string(&wanted).unwrap(), r#"["DE","FR","AS3320"]"#);
        }
        assert_eq!("as,xk".parse::<WantedPlaces>().unwrap().names(), ["AS", "XK"]);
    }

    #[test]
    fn any_one_of_the_places_will_do() {
        let wanted: WantedPlaces = "DE,AS2516".parse().unwrap();
        for fits in [place("DE", 1), place("DE", 0), place("JP", 2516), place("", 2516)] {
            assert!(wanted.admits(fits), "{fits:?}");
        }
        for other in [place("JP", 1), place("JP", 0), place("", 1), None] {
            assert!(!wanted.admits(other), "{other:?}");
            assert!(WantedPlaces::default().admits(other));
        }
    }

    #[test]
    fn a_near_miss_is_told_what_to_write() {
        for (text, advice) in [
            ("uk", "write GB for United Kingdom"),
            ("United Kingdom", "write GB for"),
            ("DE,Germany", "\"Germany\" is not a place: write DE for Germany"),
            ("new zealand", "write NZ for"),
            ("USA", "write US for"),
            ("3320", "write AS3320"),
            ("EU", "two letters"),
            ("AS0", "such as AS3320"),
            ("AS4294967296", "such as AS3320"),
            (" , ", "is empty"),
        ] {
            let error = text.parse::<WantedPlaces>().unwrap_err().to_string();
            assert!(error.contains(advice), "{text}: {error}");
        }
    }

    #[test]
    fn limit_a_bounty_names_at_most_64_places() {
        let networks = |count| Vec::from_iter((1..=count).map(|asn| format!("AS{asn}")));
        assert!(WantedPlaces::parse(networks(64)).is_ok());
        assert_eq!(WantedPlaces::parse(networks(65)), Err(BadPlace::TooMany));
        assert!(serde_json::from_value::<WantedPlaces>(networks(65).into()).is_err());
    }
}
