//! Which HTTP statuses count as an answer.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use serde_with::{DeserializeFromStr, SerializeDisplay};

const MAX_ENTRIES: usize = 32;
const PARTIAL_CONTENT: u16 = 206;

/// The statuses that count as an answer, written as `200,404`, `2xx,451` or `any`. The default is `2xx`.
#[derive(Debug, Clone, PartialEq, Eq, SerializeDisplay, DeserializeFromStr)]
pub struct Statuses(BTreeSet<Entry>);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, derive_more::Display)]
enum Entry {
    #[display("any")]
    Any,
    /// The statuses that begin with this digit.
    #[display("{_0}xx")]
    Class(u16),
    Exact(u16),
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum BadStatuses {
    #[error(
        "{0:?} is not a final status: write numbers from 200 such as `200,404`, a class from `2xx` to `5xx`, or `any`"
    )]
    Unknown(String),
    #[error("there are more than {MAX_ENTRIES} statuses: name a class such as `4xx`, or `any`")]
    TooMany,
}

impl Statuses {
    pub fn contains(&self, status: u16) -> bool {
        self.0.iter().any(|entry| match *entry {
            Entry::Any => true,
            // A 206 is a success that holds only part of the body, so `2xx` leaves it out.
            Entry::Class(digit) => status / 100 == digit && status != PARTIAL_CONTENT,
            Entry::Exact(number) => status == number,
        })
    }

    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

impl Default for Statuses {
    fn default() -> Self {
        Self(BTreeSet::from([Entry::Class(2)]))
    }
}

impl FromStr for Statuses {
    type Err = BadStatuses;

    fn from_str(text: &str) -> Result<Self, BadStatuses> {
        if text.split(',').nth(MAX_ENTRIES).is_some() {
            return Err(BadStatuses::TooMany);
        }
        text.split(',').map(Entry::parse).collect::<Result<_, _>>().map(Self)
    }
}

impl fmt::Display for Statuses {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let entries: Vec<_> = self.0.iter().map(Entry::to_string).collect();
        f.write_str(&entries.join(","))
    }
}

impl Entry {
    fn parse(text: &str) -> Result<Self, BadStatuses> {
        let text = text.trim();
        let value = |digit: u8| u16::from(digit - b'0');
        match *text.to_ascii_lowercase().as_bytes() {
            [b'a', b'n', b'y'] => Ok(Self::Any),
            [class @ b'2'..=b'5', b'x', b'x'] => Ok(Self::Class(value(class))),
            // Some sites turn programs away with a status past 599, such as 999.
            [class @ b'2'..=b'9', tens @ b'0'..=b'9', ones @ b'0'..=b'9'] => {
                Ok(Self::Exact(100 * value(class) + 10 * value(tens) + value(ones)))
            }
            _ => Err(BadStatuses::Unknown(text.chars().take(20).collect())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn accepted(statuses: &str) -> Vec<u16> {
        let statuses: Statuses = statuses.parse().unwrap();
        [200, 204, 206, 301, 403, 404, 451, 503, 999].into_iter().filter(|status| statuses.contains(*status)).collect()
    }

    #[test]
    fn numbers_classes_and_any() {
        assert_eq!(accepted(&Statuses::default().to_string()), [200, 204]);
        assert_eq!(accepted("200,404"), [200, 404]);
        assert_eq!(accepted("4XX"), [403, 404, 451]);
        assert_eq!(accepted("206, 2xx, 999"), [200, 204, 206, 999]);
        assert_eq!(accepted("any").len(), 9);
    }

    #[test]
    fn equal_sets_are_written_alike() {
        let statuses: Statuses = serde_json::from_str(r#""451, 200,5XX,451""#).unwrap();
        assert_eq!(serde_json::to_string(&statuses).unwrap(), r#""5xx,200,451""#);
        assert!(!statuses.is_default() && "2xx,2xx".parse::<Statuses>().unwrap().is_default());
    }

    #[test]
    fn limit_anything_else_is_refused() {
        for text in ["", "200,", "100", "1xx", "6xx", "20", "2000", "+200", "40x", "200-299", "all", "２００"] {
            assert!(matches!(text.parse::<Statuses>(), Err(BadStatuses::Unknown(_))), "{text}");
        }
        let list = |count| vec!["200"; count].join(",").parse::<Statuses>().map(drop);
        assert_eq!([32, 33].map(list), [Ok(()), Err(BadStatuses::TooMany)]);
    }
}
