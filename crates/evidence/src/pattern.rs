//! Regular expressions, and what they may cost.

use regex::bytes::{Regex, RegexBuilder};
use regex_syntax::hir::{Hir, HirKind};

use crate::BadCondition;

/// At worst a search takes one step for each position of the pattern and each byte of the body.
pub(crate) const MAX_POSITIONS: usize = 300;
/// A search for groups copies the bounds of all of them at each step.
pub(crate) const MAX_GROUPS: usize = 8;
const MAX_COMPILED: usize = 4 << 20;

pub(crate) fn compile(expression: &str) -> Result<Regex, BadCondition> {
    let invalid = |error: String| {
        let cause = error.lines().last().unwrap_or_default();
        BadCondition::Regex(cause.trim_start_matches("error: ").to_owned())
    };
    // The builder would take patterns that this parser refuses, and whose cost `positions` has thus not counted.
    regex_syntax::parse(expression).map_err(|error| invalid(error.to_string()))?;
    let built = RegexBuilder::new(expression).size_limit(MAX_COMPILED).build();
    built.map_err(|error| invalid(error.to_string()))
}

pub(crate) fn compile_for_pick(expression: &str) -> Result<Regex, BadCondition> {
    let regex = compile(expression)?;
    if groups(&regex) > MAX_GROUPS {
        return Err(BadCondition::TooManyGroups);
    }
    Ok(regex)
}

/// The first match or, if the pattern has groups, the first group that took part in it.
pub(crate) fn first_match<'a>(regex: &Regex, searched: &'a [u8]) -> Option<&'a [u8]> {
    let found = match groups(regex) {
        0 => regex.find(searched),
        _ => regex.captures(searched)?.iter().skip(1).flatten().next(),
    };
    found.map(|found| found.as_bytes())
}

/// How many characters a pattern has, with its repetitions written out. An invalid pattern has none.
pub(crate) fn positions(expression: &str) -> usize {
    regex_syntax::parse(expression).map_or(0, |tree| positions_in(&tree))
}

fn positions_in(tree: &Hir) -> usize {
    match tree.kind() {
        HirKind::Literal(literal) => literal.0.len(),
        HirKind::Repetition(repeated) => {
            positions_in(&repeated.sub).saturating_mul(repeated.max.unwrap_or(repeated.min).max(1) as usize)
        }
        other => other.subs().iter().map(positions_in).fold(0, usize::saturating_add).max(1),
    }
}

fn groups(regex: &Regex) -> usize {
    // The library counts the whole match as a group.
    regex.captures_len() - 1
}
