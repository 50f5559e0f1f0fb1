//! What a proven body must say.

use std::collections::HashSet;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Number, Value};

use crate::json::{self, outside_strings};
use crate::pick::MAX_NAME;
use crate::reading::Reading;
use crate::{Body, Failure, Locator, Pick, Values, pattern};

const MAX_CONDITIONS: usize = 16;
const MAX_EXPRESSION: usize = 1024;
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
    /// This pick has a value.
    Pick(Pick),
}

/// What conditions found in a body.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Evaluation {
    /// The values of the picks that have one.
    pub values: Values,
    /// Why conditions are not met, each reason once. None quotes the body.
    pub failures: Vec<Failure>,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum BadCondition {
    #[error("an expression has 1 to {MAX_EXPRESSION} bytes")]
    Length,
    #[error("the regular expression is not valid: {0}")]
    Regex(String),
    #[error("the JSON path is not valid: {0:?} should read like items[0].price")]
    Path(String),
    #[error(
        "the JSON path could take too long: it may hold one `..`, 3 commas, 2 filters and 4 levels of brackets, \
         and no inner `$`, `match` or `search`"
    )]
    CostlyPath,
    #[error(
        "the regular expressions could take too long: with repetitions written out, they may have {} characters in all",
        pattern::MAX_POSITIONS
    )]
    CostlyRegex,
    #[error("the expected value is nested more than {MAX_EXPECTED_DEPTH} deep")]
    DeepValue,
    #[error("there are more than {MAX_CONDITIONS} conditions and picks")]
    TooMany,
    #[error(
        "`{operator}` is not how equality is written: write `{path}={value}`. For a text that begins with such a sign, \
         put the text in double quotes"
    )]
    MisspeltEquality { path: String, operator: String, value: String },
    #[error(
        "`{operator}` cannot be expected, only equality, as in `{path}={value}`. To compare the value yourself, take it \
         with the pick `NAME=json:{path}`. The items of a list can be compared in a filter, as in `items[?@.price>10]`"
    )]
    Comparison { path: String, operator: String, value: String },
    #[error("a pick is written NAME=css:SELECTOR[@ATTRIBUTE], NAME=json:PATH, NAME=ld:PATH or NAME=regex:PATTERN")]
    PickForm,
    #[error("a pick's name has 1 to {MAX_NAME} bytes of letters, digits, `_`, `-` and `.`")]
    PickName,
    #[error("two picks are named {0}")]
    RepeatedName(String),
    #[error("the CSS selector is not valid at character {0}, or needs a live browser, as `:hover` and `::before` do")]
    Selector(u32),
    #[error("the CSS selector may hold {} levels of brackets", crate::html::MAX_SELECTOR_DEPTH)]
    DeepSelector,
    #[error("the `@` after a CSS selector is followed by the name of one attribute, as in `a.next@href`")]
    Attribute,
    #[error("a pick's regular expression may have {} groups: write the others as `(?:…)`", pattern::MAX_GROUPS)]
    TooManyGroups,
}

impl Condition {
    /// Reads `PATH=VALUE`, or `PATH` alone. An `=` inside brackets or quotes belongs to the path.
    pub fn from_expectation(text: &str) -> Result<Self, BadCondition> {
        let sign = outside_strings(text).find(|next| is_in_operator(next.symbol) && next.depth == 0);
        let (path, comparison) = text.split_at(sign.map_or(text.len(), |sign| sign.at));
        let path = path.trim();
        let expected = match comparison {
            "" => None,
            _ => Some(expected_text(path, comparison)?.into()),
        };
        let condition = Self::Jsonpath { expression: path.into(), expected };
        condition.validate()?;
        Ok(condition)
    }

    /// Reads a [`Pick`] as it is written on the command line.
    pub fn from_pick(text: &str) -> Result<Self, BadCondition> {
        let condition = Self::Pick(Pick::split(text)?);
        Self::validate_all(std::slice::from_ref(&condition))?;
        Ok(condition)
    }

    pub fn as_pick(&self) -> Option<&Pick> {
        match self {
            Self::Pick(pick) => Some(pick),
            _ => None,
        }
    }

    /// Checks that the conditions can be evaluated, at a cost that stays in step with the body's size.
    pub fn validate_all(conditions: &[Self]) -> Result<(), BadCondition> {
        if conditions.len() > MAX_CONDITIONS {
            return Err(BadCondition::TooMany);
        }
        conditions.iter().try_for_each(Self::validate_length)?;
        let positions = conditions.iter().filter_map(Self::pattern).map(pattern::positions);
        if positions.fold(0, usize::saturating_add) > pattern::MAX_POSITIONS {
            return Err(BadCondition::CostlyRegex);
        }
        conditions.iter().try_for_each(Self::validate)?;
        let mut names = HashSet::new();
        for pick in conditions.iter().filter_map(Self::as_pick) {
            if !names.insert(&pick.name) {
                return Err(BadCondition::RepeatedName(pick.name.clone()));
            }
        }
        Ok(())
    }

    /// Tries the conditions on the body's text, or else on its bytes. An invalid condition is not met.
    pub fn evaluate_all(conditions: &[Self], body: &Body) -> Evaluation {
        let reading = Reading::new(body);
        let mut evaluation = Evaluation::default();
        for condition in conditions {
            if let Err(failure) = condition.evaluate(&reading, &mut evaluation.values)
                && !evaluation.failures.contains(&failure)
            {
                evaluation.failures.push(failure);
            }
        }
        evaluation
    }

    /// A pick that is met adds its value to `values`.
    fn evaluate(&self, reading: &Reading, values: &mut Values) -> Result<(), Failure> {
        let is_met = match self {
            Self::Contains { expression } => memchr::memmem::find(reading.searched(), expression.as_bytes()).is_some(),
            Self::Regex { expression } => {
                pattern::compile(expression).is_ok_and(|regex| regex.is_match(reading.searched()))
            }
            Self::Jsonpath { expression, expected } => {
                let root = reading.json().ok_or(Failure::NotJson)?.root();
                let accepted = expected.as_ref().map(readings);
                let matches =
                    |node: &&Value| accepted.as_ref().is_none_or(|all| all.iter().any(|one| equal(node, one)));
                json::path(expression).is_ok_and(|path| path.query(root).iter().any(matches))
            }
            Self::Pick(pick) => {
                values.insert(pick.name.clone(), pick.value(reading)?);
                true
            }
        };
        if !is_met {
            return Err(Failure::ConditionUnmet(self.clone()));
        }
        Ok(())
    }

    fn validate(&self) -> Result<(), BadCondition> {
        self.validate_length()?;
        match self {
            Self::Contains { .. } => Ok(()),
            Self::Regex { expression } => pattern::compile(expression).map(drop),
            Self::Jsonpath { expected: Some(value), .. } if depth(value) > MAX_EXPECTED_DEPTH => {
                Err(BadCondition::DeepValue)
            }
            Self::Jsonpath { expression, .. } => json::path(expression).map(drop),
            Self::Pick(pick) => pick.validate(),
        }
    }

    fn validate_length(&self) -> Result<(), BadCondition> {
        let expression = match self {
            Self::Contains { expression } | Self::Regex { expression } | Self::Jsonpath { expression, .. } => {
                expression
            }
            Self::Pick(pick) => pick.locator.expression(),
        };
        if !(1..=MAX_EXPRESSION).contains(&expression.len()) {
            return Err(BadCondition::Length);
        }
        Ok(())
    }

    /// The condition's regular expression, if it has one.
    fn pattern(&self) -> Option<&str> {
        match self {
            Self::Regex { expression } | Self::Pick(Pick { locator: Locator::Regex { expression }, .. }) => {
                Some(expression)
            }
            _ => None,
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
            Self::Pick(pick) => write!(f, "{pick} has a value"),
        }
    }
}

fn is_in_operator(symbol: char) -> bool {
    "=<>!~≠≤≥".contains(symbol)
}

/// The value in `comparison`, which is what follows the path of an expectation. Any operator but one `=` is refused, as
/// it would otherwise become part of a text that no site sends.
fn expected_text<'a>(path: &str, comparison: &'a str) -> Result<&'a str, BadCondition> {
    let after_operator = comparison.trim_start_matches(is_in_operator);
    let operator = &comparison[..comparison.len() - after_operator.len()];
    let value = after_operator.trim();
    let is_markup = operator == "=<" && value.contains('>');
    if operator == "=" || is_markup {
        return Ok(comparison[1..].trim());
    }
    let path = path.to_owned();
    let value = value.to_owned();
    if operator.chars().all(|symbol| symbol == '=') {
        return Err(BadCondition::MisspeltEquality { path, operator: operator.into(), value });
    }
    Err(BadCondition::Comparison { path, operator: operator.into(), value })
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json::MAX_OBJECTS_AND_LISTS;

    const BODY: &str = r#"{"price":12.50,"id":"007","paid":true,"note":null,"big":9007199254740993,
        "huge":123456789012345678901234567890,"url":"a=b","items":[{"n":"a=b","v":1},{"n":"c","v":2}]}"#;

    fn unmet(conditions: &[Condition], text: &str) -> Vec<Failure> {
        failures(conditions, &Body::new(text.into(), None))
    }

    fn failures(conditions: &[Condition], body: &Body) -> Vec<Failure> {
        Condition::evaluate_all(conditions, body).failures
    }

    #[test]
    fn conditions_read_the_text_of_a_page_and_the_bytes_of_anything_else() {
        let contains = |text: &str| Condition::Contains { expression: text.into() };
        let regex = |text: &str| Condition::Regex { expression: text.into() };
        let size = Condition::from_expectation("size=Größe").unwrap();

        let latin1 = Body::new(b"{\"size\":\"Gr\xf6\xdfe\"}".to_vec(), Some("application/json; charset=latin1"));
        assert_eq!(failures(&[contains("Größe"), regex(r"Gr\w\we"), size.clone()], &latin1), []);

        let pdf = Body::new(b"%PDF-1.7\n\xe2\xe3\0/Title".to_vec(), Some("application/pdf"));
        assert_eq!(failures(&[contains("/Title"), regex("^%PDF-")], &pdf), []);
        assert_eq!(failures(&[contains("\u{fffd}")], &pdf), [Failure::ConditionUnmet(contains("\u{fffd}"))]);
        assert_eq!(failures(&[size], &pdf), [Failure::NotJson]);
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
    fn other_operators_are_refused_with_the_right_spelling() {
        for operator in ["==", " == ", "===", ">", " >= ", "<", "<=", "!=", "!==", "<>", "=>", "=<", "=~", "~=", "≥"]
        {
            let refusal = Condition::from_expectation(&format!("tea.price{operator}12.5")).unwrap_err().to_string();
            assert!(refusal.starts_with(&format!("`{}` ", operator.trim())), "{refusal}");
            assert!(refusal.contains("`tea.price=12.5`"), "{refusal}");
            assert_eq!(refusal.contains("`NAME=json:tea.price`"), !operator.trim().chars().all(|c| c == '='));
        }
        for path in ["price 10", "price gt 10", "price:10", "items[0] price"] {
            assert!(matches!(Condition::from_expectation(path), Err(BadCondition::Path(_))), "{path}");
        }
        let body = r#"{"items":[{"price":12}],"formula":"=1+1","html":"<b>","a>b":1}"#;
        for allowed in ["items[?@.price>10]", "items[?@.price!=3]", r#"formula="=1+1""#, "html=<b>", "['a>b']=1"] {
            assert_eq!(unmet(&[Condition::from_expectation(allowed).unwrap()], body), [], "{allowed}");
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
