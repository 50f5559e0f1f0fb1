//! Where a Worker is on the Internet: the country and the network of its address.

use std::fmt;
use std::num::NonZeroU32;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};

/// What an Oracle's databases say about an address. They may know one part and not the other.
///
/// It prints as `DE, AS3320`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Place {
    /// The country, as two capital letters of ISO 3166-1.
    #[schemars(with = "Option<String>")]
    pub country: Option<Country>,
    /// The number of the network, which is an autonomous system.
    pub asn: Option<NonZeroU32>,
}

/// A country's code of two letters, such as `DE`.
///
/// Any two letters parse, so that a proof stays readable whichever codes come and go.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, SerializeDisplay, DeserializeFromStr)]
pub struct Country([u8; 2]);

/// Which parts of a place an Oracle can tell.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct PlaceCoverage {
    pub countries: bool,
    pub networks: bool,
}

/// The text is not two letters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("a country is two letters, such as DE")]
pub struct BadCountry;

impl Place {
    /// The place with these parts, unless neither is known.
    pub fn new(country: Option<Country>, asn: Option<NonZeroU32>) -> Option<Self> {
        (country.is_some() || asn.is_some()).then_some(Self { country, asn })
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.country, self.asn) {
            (Some(country), Some(asn)) => write!(f, "{country}, AS{asn}"),
            (Some(country), None) => write!(f, "{country}"),
            (None, Some(asn)) => write!(f, "AS{asn}"),
            (None, None) => f.write_str("an unknown place"),
        }
    }
}

impl Country {
    /// Whether a country has this code. Databases also hold codes such as `EU` and `ZZ`, which name none.
    pub fn exists(self) -> bool {
        self.name().is_some()
    }

    /// The country's name in English.
    pub fn name(self) -> Option<&'static str> {
        match self.to_string().as_str() {
            // ISO 3166 has no code for Kosovo, and the databases agree on this one.
            "XK" => Some("Kosovo"),
            code => isocountry::CountryCode::for_alpha2(code).ok().map(|country| country.name()),
        }
    }
}

impl FromStr for Country {
    type Err = BadCountry;

    fn from_str(text: &str) -> Result<Self, BadCountry> {
        match *text.as_bytes() {
            [first, second] if first.is_ascii_alphabetic() && second.is_ascii_alphabetic() => {
                Ok(Self([first.to_ascii_uppercase(), second.to_ascii_uppercase()]))
            }
            _ => Err(BadCountry),
        }
    }
}

impl fmt::Display for Country {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", char::from(self.0[0]), char::from(self.0[1]))
    }
}

impl fmt::Debug for Country {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_prints_the_parts_that_are_known() {
        for (json, text) in [
            (r#"{"country":"DE","asn":3320}"#, "DE, AS3320"),
            (r#"{"country":"DE","asn":null}"#, "DE"),
            (r#"{"country":null,"asn":3320}"#, "AS3320"),
        ] {
            let place: Place = serde_json::from_str(json).unwrap();
            assert_eq!(place.to_string(), text);
            assert_eq!(serde_json::to_string(&place).unwrap(), json);
        }
    }

    #[test]
    fn a_country_holds_nothing_but_two_letters() {
        for text in ["", "D", "DEU", "D3", "é", "\u{1b}[", "<b"] {
            assert_eq!(text.parse::<Country>(), Err(BadCountry), "{text}");
        }
    }
}
