//! JSON that a site sent, and paths into it at a bounded cost.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;
use serde_json_path::JsonPath;

use crate::{BadCondition, text};

/// The most objects and lists in a body that is parsed, where the smallest object takes over 600 bytes.
pub(crate) const MAX_OBJECTS_AND_LISTS: usize = 200_000;

/// Parsed JSON beside its source, which alone has numbers as they were written.
pub(crate) struct Document<'a> {
    source: Cow<'a, str>,
    root: Value,
}

impl<'a> Document<'a> {
    /// `None` if `source` is not JSON, or has too many objects and lists.
    pub(crate) fn parse(source: Cow<'a, str>) -> Option<Self> {
        if objects_and_lists(&source) > MAX_OBJECTS_AND_LISTS {
            return None;
        }
        let root = serde_json::from_str(&source).ok()?;
        Some(Self { source, root })
    }

    pub(crate) fn root(&self) -> &Value {
        &self.root
    }

    /// One of this document's nodes as a pick's value: a string's text, and anything else as it was written but for the
    /// white space between its parts. So `12.50` keeps its zero, and a long id all its digits.
    pub(crate) fn text_of(&self, node: &Value) -> String {
        if let Value::String(string) = node {
            return text::from_source(string);
        }
        self.source_of(node).map_or_else(|| node.to_string(), without_spacing)
    }

    fn source_of(&self, node: &Value) -> Option<&str> {
        let mut steps = steps_back(&self.root, node)?;
        steps.reverse();
        let source = Route(&steps).deserialize(&mut serde_json::Deserializer::from_str(&self.source));
        source.ok().flatten()
    }
}

/// Reads an RFC 9535 query, in which `a.b` is short for `$.a.b`.
pub(crate) fn path(expression: &str) -> Result<JsonPath, BadCondition> {
    let path = with_root(expression);
    // Each descent, union, nested filter or look back at the root multiplies the nodes visited.
    let count = |text| outside_strings(&path).filter(|next| path[next.at..].starts_with(text)).count();
    let too_deep = outside_strings(&path).any(|next| next.depth > 4);
    // These two functions compile their pattern again for every node.
    let has_regex = count("match(") + count("search(") > 0;
    if count("..") > 1 || count(",") > 3 || count("?") > 2 || count("$") > 1 || too_deep || has_regex {
        return Err(BadCondition::CostlyPath);
    }
    JsonPath::parse(&path).map_err(|_| BadCondition::Path(expression.to_owned()))
}

/// The path with its leading `$`.
pub(crate) fn with_root(expression: &str) -> String {
    let root = match expression.chars().next() {
        Some('$') => "",
        Some('.' | '[') => "$",
        _ => "$.",
    };
    format!("{root}{expression}")
}

pub(crate) fn objects_and_lists(source: &str) -> usize {
    outside_strings(source).filter(|next| matches!(next.symbol, '{' | '[')).count()
}

/// A character outside any string literal.
pub(crate) struct Unquoted {
    pub at: usize,
    pub symbol: char,
    /// Brackets and parentheses open around it. An opening one counts itself.
    pub depth: usize,
}

/// The characters of a path, a CSS selector or JSON that are neither part of a string literal nor escaped.
pub(crate) fn outside_strings(text: &str) -> impl Iterator<Item = Unquoted> {
    let mut quote = None;
    let mut escaped = false;
    let mut depth = 0usize;
    text.char_indices().filter_map(move |(at, symbol)| {
        match (quote, symbol) {
            _ if escaped => escaped = false,
            (_, '\\') => escaped = true,
            (Some(open), _) if open == symbol => quote = None,
            (Some(_), _) => {}
            (None, '\'' | '"') => quote = Some(symbol),
            (None, _) => {
                match symbol {
                    '[' | '(' => depth += 1,
                    ']' | ')' => depth = depth.saturating_sub(1),
                    _ => {}
                }
                return Some(Unquoted { at, symbol, depth });
            }
        }
        None
    })
}

fn without_spacing(source: &str) -> String {
    let mut compact = String::new();
    let mut copied = 0;
    for space in outside_strings(source).filter(|next| next.symbol.is_ascii_whitespace()) {
        compact.push_str(&source[copied..space.at]);
        copied = space.at + 1;
    }
    compact + &source[copied..]
}

enum Step<'a> {
    Member(&'a str),
    Item(usize),
}

/// The steps that lead from `from` to the very node `to`, last first. The library could name them, but only by keeping
/// the steps to every node that a path visits.
fn steps_back<'a>(from: &'a Value, to: &Value) -> Option<Vec<Step<'a>>> {
    if std::ptr::eq(from, to) {
        return Some(Vec::new());
    }
    let through = |step, child| {
        let mut steps = steps_back(child, to)?;
        steps.push(step);
        Some(steps)
    };
    match from {
        Value::Array(items) => items.iter().enumerate().find_map(|(index, item)| through(Step::Item(index), item)),
        Value::Object(members) => members.iter().find_map(|(name, member)| through(Step::Member(name), member)),
        _ => None,
    }
}

/// Finds the source of the node at the end of these steps, in one pass over the document.
struct Route<'a>(&'a [Step<'a>]);

impl<'de> DeserializeSeed<'de> for Route<'_> {
    type Value = Option<&'de str>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        if self.0.is_empty() {
            return Ok(Some(<&RawValue>::deserialize(deserializer)?.get()));
        }
        deserializer.deserialize_any(self)
    }
}

/// Of two members with one name the last counts, so the route may first run into a node of any other type.
impl<'de> Visitor<'de> for Route<'_> {
    type Value = Option<&'de str>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Self::Value, A::Error> {
        let mut found = None;
        while let Some(name) = members.next_key::<String>()? {
            match self.0 {
                [Step::Member(wanted), rest @ ..] if *wanted == name => found = members.next_value_seed(Route(rest))?,
                _ => _ = members.next_value::<IgnoredAny>()?,
            }
        }
        Ok(found)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        let mut found = None;
        if let [Step::Item(index), rest @ ..] = self.0 {
            for _ in 0..*index {
                if items.next_element::<IgnoredAny>()?.is_none() {
                    return Ok(None);
                }
            }
            found = items.next_element_seed(Route(rest))?.flatten();
        }
        IgnoredAny.visit_seq(items)?;
        Ok(found)
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(None)
    }

    fn visit_bool<E>(self, _: bool) -> Result<Self::Value, E> {
        Ok(None)
    }

    fn visit_i64<E>(self, _: i64) -> Result<Self::Value, E> {
        Ok(None)
    }

    fn visit_u64<E>(self, _: u64) -> Result<Self::Value, E> {
        Ok(None)
    }

    fn visit_f64<E>(self, _: f64) -> Result<Self::Value, E> {
        Ok(None)
    }

    fn visit_str<E>(self, _: &str) -> Result<Self::Value, E> {
        Ok(None)
    }
}
