//! Parsing what a proof has to show, for a new bounty and for a check of a file. Each error names its field.

use earnest_evidence::{Area, BadCondition, Condition, Method, Statuses, Target};

use crate::{Error, Result};

/// Makes an error in what the user gave in this field.
pub(super) fn bad<Fault: ToString>(field: &str) -> impl Fn(Fault) -> Error {
    move |fault| Error::usage(fault).in_field(field)
}

pub(crate) fn parse_area(near: Option<&str>, within: Option<&str>) -> Result<Option<Area>> {
    match (near, within) {
        (None, None) => Ok(None),
        (Some(_), None) => Err(bad("within")("say how far from that place the photo may be taken, as in 500m")),
        (None, Some(_)) => Err(bad("near")("a radius needs the place that it is around, as in 53.5436,9.9660")),
        (Some(near), Some(within)) => Ok(Some(Area {
            centre: near.parse().map_err(bad("near"))?,
            radius: within.parse().map_err(bad("within"))?,
        })),
    }
}

pub(crate) fn parse_statuses(text: Option<&str>) -> Result<Statuses> {
    text.map_or(Ok(Statuses::default()), |text| text.parse().map_err(bad("status")))
}

pub(crate) fn parse_conditions(
    expect: &[String],
    contains: &[String],
    regex: &[String],
    pick: &[String],
) -> Result<Vec<Condition>> {
    let conditions = [
        parse_each("expect", expect, Condition::from_expectation)?,
        parse_each("contains", contains, |text| Ok(Condition::Contains { expression: text.into() }))?,
        parse_each("regex", regex, |text| Ok(Condition::Regex { expression: text.into() }))?,
        parse_each("pick", pick, Condition::from_pick)?,
    ]
    .concat();
    // Some limits are for all of them together.
    Condition::validate_all(&conditions).map_err(Error::usage)?;
    Ok(conditions)
}

fn parse_each(
    field: &str,
    texts: &[String],
    parse: fn(&str) -> Result<Condition, BadCondition>,
) -> Result<Vec<Condition>> {
    let mut conditions = Vec::new();
    for (index, text) in texts.iter().enumerate() {
        let which = if texts.len() > 1 { format!("number {} of {}: ", index + 1, texts.len()) } else { String::new() };
        conditions.push(parse(text).map_err(|fault| bad(field)(format!("{which}{fault}")))?);
    }
    Condition::validate_all(&conditions).map_err(bad(field))?;
    Ok(conditions)
}

/// A GET of the URL, or with a body a POST. A mere word is refused, although `https://` would make a URL of it.
pub(crate) fn parse_target(text: &str, post: Option<&str>) -> Result<Target> {
    let not_a_url = || bad("url")("it is not a URL such as https://shop.example.com/tea");
    let url = earnest_net::pasted_url(text, "https").map_err(|_| not_a_url())?;
    let method = if post.is_some() { Method::Post } else { Method::Get };
    let target = Target::new(url, method, post.unwrap_or_default().into()).map_err(bad("url"))?;
    let host = target.url().host_str().unwrap_or_default();
    let is_a_name = host.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_'));
    let is_a_word = !text.contains("://") && !host.contains('.') && host != "localhost";
    if !is_a_name || is_a_word {
        return Err(not_a_url());
    }
    Ok(target)
}
