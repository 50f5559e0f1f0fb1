//! Named values that are taken out of a proven body.

use std::fmt;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::json::{self, outside_strings};
use crate::reading::Reading;
use crate::{BadCondition, Condition, Failure, html, linked_data, pattern, text};

pub(crate) const MAX_NAME: usize = 64;
/// The most bytes in one value.
const MAX_VALUE: usize = 64 << 10;

/// The value of each pick under its name, in the order of the picks. Equality ignores the order.
pub type Values = IndexMap<String, String>;

/// A value to take out of a body. It is written `NAME=css:SELECTOR[@ATTRIBUTE]`, `NAME=json:PATH`, `NAME=ld:PATH` or
/// `NAME=regex:PATTERN`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, derive_more::Display)]
#[display("{name}={locator}")]
pub struct Pick {
    pub name: String,
    #[serde(flatten)]
    pub locator: Locator,
}

/// Where in a body a value is.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "from", rename_all = "lowercase")]
pub enum Locator {
    /// The text, or else this attribute, of the first element that a CSS selector matches.
    Css {
        expression: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        attribute: Option<String>,
    },
    /// The first node that a JSON path selects in the body.
    Json { expression: String },
    /// The first node that a JSON path selects in the page's JSON-LD.
    Ld { expression: String },
    /// The first match of a regular expression, or its first group if it has one.
    Regex { expression: String },
}

/// Why a pick has no value, other than that nothing matches it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum PickProblem {
    #[error("the body is not text")]
    NotText,
    #[error("the page has no JSON-LD that can be read")]
    NoLinkedData,
    #[error("the page's markup is too intricate to parse, but `regex:` can still search it")]
    IntricatePage,
    #[error("its selector takes too many steps on this page")]
    CostlySelector,
    #[error("what it matches is longer than {} KiB", MAX_VALUE >> 10)]
    LongValue,
}

impl Pick {
    /// Splits a pick into its parts, which [`Self::validate`] has yet to check.
    pub(crate) fn split(text: &str) -> Result<Self, BadCondition> {
        let (name, rest) = text.split_once('=').ok_or(BadCondition::PickForm)?;
        let (kind, expression) = rest.split_once(':').ok_or(BadCondition::PickForm)?;
        let locator = match kind.trim() {
            "css" => Locator::css(expression),
            "json" => Locator::Json { expression: expression.trim().into() },
            "ld" => Locator::Ld { expression: expression.trim().into() },
            "regex" => Locator::Regex { expression: expression.into() },
            _ => return Err(BadCondition::PickForm),
        };
        Ok(Self { name: name.trim().into(), locator })
    }

    pub(crate) fn validate(&self) -> Result<(), BadCondition> {
        let is_in_name = |symbol: char| symbol.is_alphanumeric() || "_-.".contains(symbol);
        if !(1..=MAX_NAME).contains(&self.name.len()) || !self.name.chars().all(is_in_name) {
            return Err(BadCondition::PickName);
        }
        match &self.locator {
            Locator::Css { expression, attribute } => {
                let is_in_attribute = |symbol: char| symbol.is_alphanumeric() || "_-.:".contains(symbol);
                if let Some(name) = attribute
                    && (!(1..=MAX_NAME).contains(&name.len()) || !name.chars().all(is_in_attribute))
                {
                    return Err(BadCondition::Attribute);
                }
                html::Selector::parse(expression).map(drop)
            }
            Locator::Json { expression } => json::path(expression).map(drop),
            Locator::Ld { expression } => linked_data::Path::parse(expression).map(drop),
            Locator::Regex { expression } => pattern::compile_for_pick(expression).map(drop),
        }
    }

    pub(crate) fn value(&self, reading: &Reading) -> Result<String, Failure> {
        let unusable = |problem| Failure::UnusablePick { pick: self.clone(), problem };
        let unmet = || Failure::ConditionUnmet(Condition::Pick(self.clone()));
        let first_match = match &self.locator {
            Locator::Css { expression, attribute } => {
                let selector = html::Selector::parse(expression).map_err(|_| unmet())?;
                let page = reading.page().map_err(unusable)?;
                page.first_value(&selector, attribute.as_deref()).map_err(unusable)?
            }
            Locator::Json { expression } => {
                let path = json::path(expression).map_err(|_| unmet())?;
                let document = reading.json().ok_or(Failure::NotJson)?;
                path.query(document.root()).first().map(|node| document.text_of(node))
            }
            Locator::Ld { expression } => {
                let path = linked_data::Path::parse(expression).map_err(|_| unmet())?;
                reading.linked_data().map_err(unusable)?.first_value(&path)
            }
            Locator::Regex { expression } => {
                let regex = pattern::compile_for_pick(expression).map_err(|_| unmet())?;
                let found = pattern::first_match(&regex, reading.searched());
                found.map(|bytes| text::from_source(&String::from_utf8_lossy(bytes)))
            }
        };
        let value = first_match.ok_or_else(unmet)?;
        if value.len() > MAX_VALUE {
            return Err(unusable(PickProblem::LongValue));
        }
        Ok(value)
    }
}

impl Locator {
    /// Reads `SELECTOR[@ATTRIBUTE]`. An `@` in brackets, in quotes or after a backslash belongs to the selector.
    fn css(text: &str) -> Self {
        let mark = outside_strings(text).find(|next| next.symbol == '@' && next.depth == 0);
        let Some(mark) = mark else {
            return Self::Css { expression: text.trim().into(), attribute: None };
        };
        Self::Css { expression: text[..mark.at].trim().into(), attribute: Some(text[mark.at + 1..].trim().into()) }
    }

    pub(crate) fn expression(&self) -> &str {
        let (Self::Css { expression, .. }
        | Self::Json { expression }
        | Self::Ld { expression }
        | Self::Regex { expression }) = self;
        expression
    }
}

impl fmt::Display for Locator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Css { expression, attribute: None } => write!(f, "css:{expression}"),
            Self::Css { expression, attribute: Some(attribute) } => write!(f, "css:{expression}@{attribute}"),
            Self::Json { expression } => write!(f, "json:{expression}"),
            Self::Ld { expression } => write!(f, "ld:{expression}"),
            Self::Regex { expression } => write!(f, "regex:{expression}"),
        }
    }
}
