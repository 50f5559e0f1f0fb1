//! What a proven body must say.

use std::{cell::LazyCell, fmt};

use regex_syntax::hir::{Hir, HirKind};
use serde::{Deserialize, Serialize};
use serde_json::{Number, Value};
use serde_json_path::JsonPath;

use crate::{Body, Failure};

const MAX_CONDITIONS: usize = 16;
const MAX_EXPRESSION: usize = 1024;
const MAX_COMPILED_REGEX: usize = 4 << 20;
/// At worst a search takes one step for each position of the pattern and each byte of the body.
const MAX_REGEX_POSITIONS: usize = 300;
/// The most objects and lists in a body that is parsed, where the smallest object takes over 600 bytes.
pub(crate) const MAX_OBJECTS_AND_LISTS: usize = 200_000;
/// How deep an expected value may nest: far less than JSON parsers take, as it is stored inside further levels.
const MAX_EXPECTED_DEPTH: usize = 16;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Condition {
    /// The body holds this text.
    Contains { expression: String },
    /// This regular expression matches somewhere in the body.
    Regex { expression: String },
    /// This RFC 9535 query, where `a.b` is short for `$.a.b`, selects a node, and one that equals `expected` if given.
    Jsonpath {
        expression: String,
        // This keeps `"expected": null` apart from no `expected` at all.
        #[serde(default, skip_serializing_if = "Option::is_none", with = "serde_with::rust::unwrap_or_skip")]
        expected: Option<Value>,
    },
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum BadCondition {
    #[error("an expression has 1 to {MAX_EXPRESSION} bytes")]
    Length,
    #[error("the regular expression is not valid: {0}")]
    Regex(String),
    #[error("the JSON path is not valid: {0}")]
    Path(String),
    #[error(
        "the JSON path could take too long: it may hold one `..`, 3 commas, 2 filters and 4 levels of brackets, \
         and no inner `$`, `match` or `search`"
    )]
    CostlyPath,
    #[error(
        "the regular expressions could take too long: with repetitions written out, they may have {MAX_REGEX_POSITIONS} characters in all"
    )]
    CostlyRegex,
    #[error("the expected value is nested more than {MAX_EXPECTED_DEPTH} deep")]
    DeepValue,
    #[error("there are more than {MAX_CONDITIONS} conditions")]
    TooMany,
}

impl Condition {
    /// Reads `PATH=VALUE`, or `PATH` alone. An `=` inside brackets or quotes belongs to the path.
    pub fn from_expectation(text: &str) -> Result<Self, BadCondition> {
        let split = outside_strings(text).find(|next| next.symbol == '=' && next.depth == 0).map(|next| next.at);
        let expression = text[..split.unwrap_or(text.len())].trim().into();
        let condition = Self::Jsonpath { expression, expected: split.map(|at| text[at + 1..].trim().into()) };
        condition.validate().map(|()| condition)
    }

    /// Checks that the conditions can be evaluated, at a cost that stays in step with the body's size.
    pub fn validate_all(conditions: &[Self]) -> Result<(), BadCondition> {
        if conditions.len() > MAX_CONDITIONS {
            return Err(BadCondition::TooMany);
        }
        let size = |condition: &Self| match condition {
            Self::Regex { expression } if expression.len() <= MAX_EXPRESSION => {
                regex_syntax::parse(expression).map_or(0, |tree| positions(&tree))
            }
            _ => 0,
        };
        if conditions.iter().map(size).fold(0, usize::saturating_add) > MAX_REGEX_POSITIONS {
            return Err(BadCondition::CostlyRegex);
        }
        conditions.iter().try_for_each(Self::validate)
    }

    fn validate(&self) -> Result<(), BadCondition> {
        let (Self::Contains { expression } | Self::Regex { expression } | Self::Jsonpath { expression, .. }) = self;
        match self {
            _ if !(1..=MAX_EXPRESSION).contains(&expression.len()) => Err(BadCondition::Length),
            Self::Contains { .. } => Ok(()),
            Self::Regex { .. } => regex(expression).map(drop),
            Self::Jsonpath { expected: Some(value), .. } if depth(value) > MAX_EXPECTED_DEPTH => {
                Err(BadCondition::DeepValue)
            }
            Self::Jsonpath { .. } => json_path(expression).map(drop),
        }
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Contains { expression } => write!(f, "contains {expression:?}"),
            Self::Regex { expression } => write!(f, "matches /{expression}/"),
            Self::Jsonpath { expression, expected: None } => write!(f, "{expression} exists"),
            Self::Jsonpath { expression, expected: Some(Value::String(text)) } => write!(f, "{expression} = {text}"),
            Self::Jsonpath { expression, expected: Some(value) } => write!(f, "{expression} = {value}"),
        }
    }
}

/// The failures of the conditions that the body's text, or else its bytes, do not meet. An invalid one is not met.
pub(crate) fn unmet(conditions: &[Condition], body: &Body) -> Vec<Failure> {
    let json = LazyCell::new(|| parse_json(body.text()?));
    let searched = body.text().map_or(body.bytes(), str::as_bytes);
    let failure = |condition: &Condition| {
        let is_met = match condition {
            Condition::Contains { expression } => memchr::memmem::find(searched, expression.as_bytes()).is_some(),
            Condition::Regex { expression } => regex(expression).is_ok_and(|regex| regex.is_match(searched)),
            Condition::Jsonpath { expression, expected } => {
                let Some(json) = &*json else { return Some(Failure::NotJson) };
                let accepted = expected.as_ref().map(readings);
                let matches =
                    |node: &&Value| accepted.as_ref().is_none_or(|all| all.iter().any(|one| equal(node, one)));
                json_path(expression).is_ok_and(|path| path.query(json).iter().any(matches))
            }
        };
        (!is_met).then(|| Failure::ConditionUnmet(condition.clone()))
    };
    conditions.iter().filter_map(failure).collect()
}

fn parse_json(text: &str) -> Option<Value> {
    let mut openings = outside_strings(text).filter(|next| matches!(next.symbol, '{' | '['));
    if openings.nth(MAX_OBJECTS_AND_LISTS).is_some() {
        return None;
    }
    serde_json::from_str(text).ok()
}

/// The values that meet an expectation. A command line cannot tell `42` from `"42"`, so text also stands for its JSON.
fn readings(expected: &Value) -> Vec<Value> {
    let spelt = expected.as_str().and_then(|text| serde_json::from_str(text).ok());
    spelt.into_iter().chain([expected.clone()]).collect()
}

fn equal(node: &Value, expected: &Value) -> bool {
    match (node, expected) {
        (Value::Number(a), Value::Number(b)) => equal_numbers(a, b),
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| equal(a, b)),
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| equal(a, b)))
        }
        _ => node == expected,
    }
}

fn equal_numbers(a: &Number, b: &Number) -> bool {
    // From 2^53 up, different integers share a float; those are never called equal on a float's word.
    const EXACT: f64 = (1u64 << 53) as f64;
    match (a.as_i128(), b.as_i128()) {
        (Some(a), Some(b)) => a == b,
        _ => a.as_f64() == b.as_f64() && a.as_f64().is_some_and(|a| a.abs() < EXACT),
    }
}

fn depth(value: &Value) -> usize {
    let items = value.as_array().into_iter().flatten();
    let members = value.as_object().into_iter().flat_map(|members| members.values());
    1 + items.chain(members).map(depth).max().unwrap_or(0)
}

/// How many characters a pattern has, with its repetitions written out.
fn positions(tree: &Hir) -> usize {
    match tree.kind() {
        HirKind::Literal(literal) => literal.0.len(),
        HirKind::Repetition(repeated) => {
            positions(&repeated.sub).saturating_mul(repeated.max.unwrap_or(repeated.min).max(1) as usize)
        }
        other => other.subs().iter().map(positions).fold(0, usize::saturating_add).max(1),
    }
}

fn regex(expression: &str) -> Result<regex::bytes::Regex, BadCondition> {
    let invalid = |error: String| BadCondition::Regex(error.lines().last().unwrap_or_default().to_owned());
    // The builder would take patterns that this parser refuses, and whose cost `validate_all` has thus not counted.
    regex_syntax::parse(expression).map_err(|error| invalid(error.to_string()))?;
    let built = regex::bytes::RegexBuilder::new(expression).size_limit(MAX_COMPILED_REGEX).build();
    built.map_err(|error| invalid(error.to_string()))
}

fn json_path(expression: &str) -> Result<JsonPath, BadCondition> {
    let root = match expression.chars().next() {
        Some('$') => "",
        Some('.' | '[') => "$",
        _ => "$.",
    };
    let path = format!("{root}{expression}");
    // Each descent, union, nested filter or look back at the root multiplies the nodes visited.
    let count = |text| outside_strings(&path).filter(|next| path[next.at..].starts_with(text)).count();
    let too_deep = outside_strings(&path).any(|next| next.depth > 4);
    // These two functions compile their pattern again for every node.
    let has_regex = count("match(") + count("search(") > 0;
    if count("..") > 1 || count(",") > 3 || count("?") > 2 || count("$") > 1 || too_deep || has_regex {
        return Err(BadCondition::CostlyPath);
    }
    JsonPath::parse(&path).map_err(|error| BadCondition::Path(error.to_string()))
}

/// A character outside any string literal.
struct Unquoted {
    at: usize,
    symbol: char,
    /// Brackets and parentheses open around it.
    depth: usize,
}

/// The characters of a path, or of JSON, that are not part of a string literal.
fn outside_strings(path: &str) -> impl Iterator<Item = Unquoted> {
    let mut quote = None;
    let mut escaped = false;
    let mut depth = 0usize;
    path.char_indices().filter_map(move |(at, symbol)| {
        match (quote, symbol) {
            (Some(_), _) if escaped => escaped = false,
            (Some(_), '\\') => escaped = true,
            (Some(open), _) => quote = Some(open).filter(|open| *open != symbol),
            (None, '\'' | '"') => quote = Some(symbol),
            (None, _) => {
                depth = (depth + usize::from("[(".contains(symbol))).saturating_sub(usize::from("])".contains(symbol)));
                return Some(Unquoted { at, symbol, depth });
            }
        }
        None
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const BODY: &str = r#"{"price":12.50,"id":"007","paid":true,"note":null,"big":9007199254740993,
        "huge":123456789012345678901234567890,"url":"a=b","items":[{"n":"a=b","v":1},{"n":"c","v":2}]}"#;

    fn unmet(conditions: &[Condition], text: &str) -> Vec<Failure> {
        super::unmet(conditions, &Body::new(text.into(), None))
    }

    #[test]
    fn conditions_read_the_text_of_a_page_and_the_bytes_of_anything_else() {
        let contains = |text: &str| Condition::Contains { expression: text.into() };
        let regex = |text: &str| Condition::Regex { expression: text.into() };
        let size = Condition::from_expectation("size=Größe").unwrap();

        let latin1 = Body::new(b"{\"size\":\"Gr\xf6\xdfe\"}".to_vec(), Some("application/json; charset=latin1"));
        assert_eq!(super::unmet(&[contains("Größe"), regex(r"Gr\w\we"), size.clone()], &latin1), []);

        let pdf = Body::new(b"%PDF-1.7\n\xe2\xe3\0/Title".to_vec(), Some("application/pdf"));
        assert_eq!(super::unmet(&[contains("/Title"), regex("^%PDF-")], &pdf), []);
        assert_eq!(super::unmet(&[contains("\u{fffd}")], &pdf), [Failure::ConditionUnmet(contains("\u{fffd}"))]);
        assert_eq!(super::unmet(&[size], &pdf), [Failure::NotJson]);
        assert!(matches!(Condition::validate_all(&[regex("(?-u:.{20}){20}")]), Err(BadCondition::Regex(_))));
    }

    #[test]
    fn limit_a_body_of_too_many_objects_is_not_parsed() {
        let body = |objects| format!(r#"[{}"{{["]"#, "{},".repeat(objects));
        let first = [Condition::from_expectation("[0]").unwrap()];
        assert_eq!(unmet(&first, &body(MAX_OBJECTS_AND_LISTS - 1)), []);
        assert_eq!(unmet(&first, &body(MAX_OBJECTS_AND_LISTS)), [Failure::NotJson]);
    }

    #[test]
    fn limits_on_number_length_and_depth() {
        let check =
            |count, bytes| Condition::validate_all(&vec![Condition::Contains { expression: "a".repeat(bytes) }; count]);
        assert_eq!(
            [check(16, 1024), check(17, 1), check(1, 1025)],
            [Ok(()), Err(BadCondition::TooMany), Err(BadCondition::Length)]
        );
        let first = [Condition::from_expectation("[0]").unwrap()];
        let nested = |depth| unmet(&first, &("[".repeat(depth) + &"]".repeat(depth)));
        assert_eq!([127, 128].map(nested), [vec![], vec![Failure::NotJson]]);
    }

    fn holds(expectation: &str) -> bool {
        unmet(&[Condition::from_expectation(expectation).unwrap()], BODY).is_empty()
    }

    #[test]
    fn expectations_compare_by_meaning() {
        for true_one in [
            "price=12.5",
            "$.price = 12.50",
            ".paid=true",
            "note=null",
            "note",
            "id=007",
            r#"id="007""#,
            "url=a=b",
            "items[*].v=2",
            "items[?@.n=='a=b'].v=1",
            "$..v=2",
            "big=9007199254740993",
            "['price']=12.5",
        ] {
            assert!(holds(true_one), "{true_one}");
        }
        for false_one in [
            "price=1250",
            "id=7",
            "paid=yes",
            "missing",
            "items[?@.n=='c'].v=1",
            "big=9007199254740992",
            "huge=123456789012345678901234567891",
            "price=",
        ] {
            assert!(!holds(false_one), "{false_one}");
        }
    }

    #[test]
    fn an_expected_null_survives_the_wire() {
        let condition: Condition =
            serde_json::from_str(r#"{"type":"jsonpath","expression":"paid","expected":null}"#).unwrap();
        assert_eq!(unmet(std::slice::from_ref(&condition), BODY), [Failure::ConditionUnmet(condition)]);
    }

    #[test]
    fn text_conditions_look_at_the_whole_body() {
        let contains = |text: &str| Condition::Contains { expression: text.into() };
        let regex = |text: &str| Condition::Regex { expression: text.into() };
        assert_eq!(unmet(&[contains("12.50"), regex(r#""id":"\d{3}""#)], BODY), []);
        assert_eq!(unmet(&[contains("13.50"), regex("^price")], BODY).len(), 2);
        assert_eq!(unmet(&[Condition::from_expectation("a").unwrap()], "<html>"), [Failure::NotJson]);
        assert!(matches!(regex("(a").validate(), Err(BadCondition::Regex(_))));
    }

    #[test]
    fn limit_costly_patterns_and_deep_values_are_refused() {
        let regex = |text: &str| Condition::Regex { expression: text.into() };
        assert_eq!(Condition::validate_all(&[regex(r"price: \d{1,9}\.\d\d \w+"), regex("(a|b)*c.{0,200}")]), Ok(()));
        assert_eq!(Condition::validate_all(&[regex("(a{20}){20}")]), Err(BadCondition::CostlyRegex));
        assert_eq!(Condition::validate_all(&[regex(".{200}"), regex(".{200}")]), Err(BadCondition::CostlyRegex));
        let deep = Condition::Jsonpath {
            expression: "a".into(),
            expected: Some((0..100).fold(Value::Null, |inner, _| vec![inner].into())),
        };
        assert_eq!(Condition::validate_all(&[deep]), Err(BadCondition::DeepValue));
    }

    #[test]
    fn limit_paths_that_multiply_work_are_refused() {
        for path in
            ["$..*..*", "$[0,0,0][0,0,0]", "$[?@.a==$[*].b]", "$[?((((@.a))))]", "$[?@[?@[?@.a]]]", "$[?search(@,'a')]"]
        {
            assert_eq!(Condition::from_expectation(path), Err(BadCondition::CostlyPath), "{path}");
        }
        assert!(Condition::from_expectation("$['a,b,c,d,e..f..$']").is_ok());
    }
}
