//! Request headers that only the Requester and whoever sends them may know.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::headers::is_one_line;
use crate::headers::is_read_as;
use crate::http::{Body, Closing, MISLEADING_HEADERS, Masked, ShownResponse};
use crate::{CHALLENGE_HEADER, Roots, fetch, tlsn};

pub(crate) const MAX_BYTES: usize = 8 << 10;
/// The headers that the prover writes.
const RESERVED: [&str; 5] = ["Host", CHALLENGE_HEADER, "Content-Length", "Connection", "Accept-Encoding"];
/// The headers whose values are no secrets, and often come back in a response.
const HARMLESS: [&str; 6] = ["Accept", "Accept-Language", "Content-Type", "Origin", "Referer", "User-Agent"];
/// A shorter part of a value, such as `en` in a cookie, is bound to turn up by chance.
const SHORTEST_TELLING_PART: usize = 12;

#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize, derive_more::Debug)]
#[serde(try_from = "BTreeMap<String, String>")]
#[debug("Credentials")]
pub struct Credentials(BTreeMap<String, String>);

/// Why headers cannot be used. No message quotes a value, nor a name that could be a misplaced one.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum BadCredentials {
    #[error("a header reads `Name: value` on one line, and no name comes twice")]
    Malformed,
    #[error("the header {0} cannot be set")]
    Reserved(&'static str),
    #[error("the headers are larger than {} KiB", MAX_BYTES >> 10)]
    TooLarge,
}

impl TryFrom<BTreeMap<String, String>> for Credentials {
    type Error = BadCredentials;

    fn try_from(headers: BTreeMap<String, String>) -> Result<Self, BadCredentials> {
        for (name, value) in &headers {
            if !is_one_line(name, value) {
                return Err(BadCredentials::Malformed);
            }
            let mut unsettable = RESERVED.into_iter().chain(MISLEADING_HEADERS.concat());
            if let Some(reserved) = unsettable.find(|other| is_read_as(name, other)) {
                return Err(BadCredentials::Reserved(reserved));
            }
        }
        let bytes: usize = headers.iter().map(|(name, value)| name.len() + value.len()).sum();
        if bytes > MAX_BYTES { Err(BadCredentials::TooLarge) } else { Ok(Self(headers)) }
    }
}

impl std::str::FromStr for Credentials {
    type Err = BadCredentials;

    fn from_str(lines: &str) -> Result<Self, BadCredentials> {
        let mut headers = BTreeMap::new();
        for line in lines.lines().filter(|line| !line.trim().is_empty()) {
            let (name, value) = line.split_once(':').ok_or(BadCredentials::Malformed)?;
            if headers.insert(name.trim().to_owned(), value.trim().to_owned()).is_some() {
                return Err(BadCredentials::Malformed);
            }
        }
        headers.try_into()
    }
}

impl Credentials {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each name with its value.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// Whether a presentation shows any of a secret header's value but a scheme such as `Bearer`, or holds a telling
    /// part of one anywhere else, as when a site echoes it. One that cannot be read might.
    pub fn are_revealed_by(&self, presentation: &[u8], roots: &Roots) -> bool {
        let Some(Shown { sent, bodies }) = Shown::by(presentation, roots) else { return !self.is_empty() };
        let mut places = vec![presentation];
        for body in &bodies {
            places.extend([body.bytes(), body.text().unwrap_or_default().as_bytes()]);
        }
        let is_anywhere =
            |part: &str| places.iter().any(|place| memchr::memmem::find(place, part.as_bytes()).is_some());
        let is_harmless = |name: &str| HARMLESS.iter().any(|harmless| harmless.eq_ignore_ascii_case(name));
        let mut secrets = self.0.iter().filter(|(name, _)| !is_harmless(name));
        secrets.any(|(name, value)| is_shown_in(&sent, name, value) || telling_parts(name, value).any(is_anywhere))
    }
}

/// What a presentation can give away besides its own bytes.
struct Shown {
    /// The request with its holes. A fetch proof has none, as its requests leave the secret headers out.
    sent: String,
    /// The body of each answer, once unpacked.
    bodies: Vec<Body>,
}

impl Shown {
    fn by(presentation: &[u8], roots: &Roots) -> Option<Self> {
        let body_of = |answer: Masked<'_>, closing| Some(ShownResponse::read(&answer, closing).ok()?.body);
        if fetch::is_proof(presentation) {
            let hops = fetch::verify(presentation, roots).ok()?.hops;
            let bodies = hops.iter().filter_map(|hop| body_of(Masked::plain(hop.answer), hop.closing)).collect();
            return Some(Self { sent: String::new(), bodies });
        }
        let transcript = tlsn::verify(presentation, roots).ok()?.transcript?;
        let body = body_of(Masked::new(&transcript.received), Closing::Unproven);
        Some(Self { sent: String::from_utf8_lossy(transcript.sent.bytes()).into_owned(), bodies: Vec::from_iter(body) })
    }
}

/// Whether a request shows more of a header's value than the scheme of an authorization.
fn is_shown_in(request: &str, name: &str, value: &str) -> bool {
    let scheme = match value.split_once(' ') {
        Some((scheme, _)) if name.to_lowercase().ends_with("authorization") => scheme,
        _ => "",
    };
    let mut headers = request.lines().filter_map(|line| line.split_once(':'));
    headers
        .any(|(sent, shown)| sent.eq_ignore_ascii_case(name) && !["", scheme].contains(&shown.replace('\0', "").trim()))
}

/// The words of a header's value, or the values of its cookies, that are too long to turn up by chance.
fn telling_parts<'a>(name: &str, value: &'a str) -> impl Iterator<Item = &'a str> {
    let parts = value.split([' ', ';', ',']).map(|part| match part.split_once('=') {
        Some((_, cookie)) if name.eq_ignore_ascii_case("cookie") => cookie,
        _ => part,
    });
    parts.filter(|part| part.len() >= SHORTEST_TELLING_PART)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_is_8_kib() {
        let read = |bytes: usize| format!("A: {}", "b".repeat(bytes - 1)).parse::<Credentials>().err();
        assert_eq!([8192, 8193].map(read), [None, Some(BadCredentials::TooLarge)]);
    }

    #[test]
    fn headers_are_read_as_pasted_and_none_can_add_a_line_or_change_the_question() {
        let read = |text: &str| text.parse::<Credentials>();
        assert_eq!(read("\r\n Cookie :a=b:c \r\n\r\n").unwrap().0, [("Cookie".into(), "a=b:c".into())].into());
        for text in ["no colon", "A: 1\nA: 2", "A B: 1", "A:", "A: 1\rHost: x"] {
            assert_eq!(read(text), Err(BadCredentials::Malformed), "{text:?}");
        }
        assert_eq!(read("host: x"), Err(BadCredentials::Reserved("Host")));
        assert_eq!(read("Range: bytes=0-1"), Err(BadCredentials::Reserved("Range")));
        assert!(serde_json::from_str::<Credentials>(r#"{"A":"1\r\nHost: x"}"#).is_err());
    }
}
