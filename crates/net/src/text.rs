//! Small helpers for text and URLs that come from other people.

use url::Url;

/// At most `max_chars` of someone else's text, as one line that cannot steer a terminal or forge a log entry.
pub fn printable(text: &str, max_chars: usize) -> String {
    let steers = |c: char| {
        c.is_control() || matches!(c, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    let mut line: String = text.chars().take(max_chars).map(|c| if steers(c) { '\u{fffd}' } else { c }).collect();
    if text.chars().nth(max_chars).is_some() {
        line.push('…');
    }
    line
}

/// The one spelling of a service's URL: `https://` if no scheme is given, the host in lower case, no default port and
/// no trailing slash. The path keeps its case. `None` if it is not `http(s)`, or has a user name, query or fragment.
pub fn base_url(text: &str) -> Option<String> {
    let text = text.trim();
    let url = if text.contains("://") { Url::parse(text) } else { Url::parse(&format!("https://{text}")) }.ok()?;
    let has_login = !url.username().is_empty() || url.password().is_some();
    if !matches!(url.scheme(), "http" | "https") || has_login || url.query().is_some() || url.fragment().is_some() {
        return None;
    }
    Some(url.as_str().trim_end_matches('/').to_owned())
}

/// Why a text is no URL.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum BadUrl {
    #[error("it names no site")]
    NoHost,
    #[error("the site's name has a space or another character that no name can have")]
    BadHost,
    #[error("what follows the colon after the site's name is not a port from 0 to 65535")]
    BadPort,
    #[error("it does not begin like https://example.com")]
    BadScheme,
}

/// A URL as people paste it, whose scheme may be left out.
pub fn pasted_url(text: &str, usual_scheme: &str) -> Result<Url, BadUrl> {
    let text = text.trim().trim_start_matches('<').trim_end_matches('>');
    let parsed = if text.contains("://") { Url::parse(text) } else { Url::parse(&format!("{usual_scheme}://{text}")) };
    parsed.map_err(|error| match error {
        url::ParseError::EmptyHost => BadUrl::NoHost,
        url::ParseError::InvalidPort => BadUrl::BadPort,
        url::ParseError::RelativeUrlWithoutBase => BadUrl::BadScheme,
        _ => BadUrl::BadHost,
    })
}

/// A message without the ` (os error 111)` that the standard library adds to the system's own words.
pub fn without_error_number(message: &str) -> String {
    let mut parts = message.split(" (os error ");
    let first = parts.next().unwrap_or_default();
    parts.fold(first.to_owned(), |kept, part| kept + part.split_once(')').map_or(part, |(_, rest)| rest))
}

/// `base` with path segments added. Each is escaped, so none can leave the base.
pub fn under(base: &Url, segments: &[&str]) -> Url {
    let mut url = base.clone();
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(segments);
    }
    url
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn foreign_text_stays_one_inert_line() {
        assert_eq!(printable("a\u{1b}[2J\nb\u{202e}ü", 20), "a\u{fffd}[2J\u{fffd}b\u{fffd}ü");
        assert_eq!(printable("äöüß", 3), "äöü…");
    }

    #[test]
    fn errors_are_in_a_users_words() {
        assert_eq!(
            without_error_number("a: Connection refused (os error 111). Try again"),
            "a: Connection refused. Try again"
        );
        for (text, error) in [
            ("not a url", BadUrl::BadHost),
            ("", BadUrl::NoHost),
            ("a:b", BadUrl::BadPort),
            ("://a", BadUrl::BadScheme),
        ] {
            assert_eq!(pasted_url(text, "https"), Err(error), "{text}");
        }
    }

    #[test]
    fn segments_stay_under_the_base() {
        let base = "https://mint.test/Bitcoin/".parse().unwrap();
        assert_eq!(under(&base, &["v1", "../x?y"]).as_str(), "https://mint.test/Bitcoin/v1/..%2Fx%3Fy");
    }
}
