//! Request headers that are part of the terms and of the proof, and the rules that all request headers obey.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::CHALLENGE_HEADER;
use crate::http::MISLEADING_HEADERS;

const MAX_HEADERS: usize = 32;
const MAX_BYTES: usize = 4 << 10;
/// The headers that frame a request or steer its connection, which only the client writes.
const OWNED_BY_THE_CLIENT: [&str; 9] = [
    "Host",
    CHALLENGE_HEADER,
    "Content-Length",
    "Connection",
    "Expect",
    "Keep-Alive",
    "Proxy-Connection",
    "TE",
    "Trailer",
];
/// A header usually holds a secret if its name, in lower case and without punctuation, has one of these in it.
const SIGNS_OF_A_SECRET: [&str; 13] = [
    "auth",
    "apikey",
    "cookie",
    "credential",
    "csrf",
    "jwt",
    "passphrase",
    "password",
    "secret",
    "session",
    "signature",
    "token",
    "xsrf",
];

/// Public request headers, by name. Secret ones are [`Credentials`](crate::Credentials).
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "BTreeMap<String, String>")]
pub struct Headers(BTreeMap<String, String>);

/// Why headers cannot be public ones. No message quotes a value, which may be a misplaced secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum BadHeaders {
    #[error("a header reads `Name: value` on one line")]
    Malformed,
    #[error("the header {0} is given twice")]
    Repeated(String),
    #[error("the header {0} usually holds a secret, and would be part of the proof: send it as a login header")]
    Secret(String),
    #[error("the header {0} cannot be set")]
    Reserved(&'static str),
    #[error("there can be {MAX_HEADERS} headers, of {} KiB in all", MAX_BYTES >> 10)]
    TooLarge,
}

impl Headers {
    /// Reads headers that are each written as `Name: value`.
    pub fn from_lines(lines: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self, BadHeaders> {
        let mut headers = BTreeMap::new();
        for line in lines {
            let (name, value) = line.as_ref().split_once(':').ok_or(BadHeaders::Malformed)?;
            let name = name.trim();
            let value = value.trim();
            if !is_one_line(name, value) {
                return Err(BadHeaders::Malformed);
            }
            if headers.insert(name.to_owned(), value.to_owned()).is_some() {
                return Err(BadHeaders::Repeated(name.to_owned()));
            }
        }
        headers.try_into()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each name with its value.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// These headers without those that describe a body, for a request that has lost its body to a redirect.
    pub(crate) fn without_those_of_a_body(&self) -> Self {
        let mut headers = self.0.clone();
        headers.retain(|name, _| !name.to_ascii_lowercase().starts_with("content-"));
        Self(headers)
    }
}

impl TryFrom<BTreeMap<String, String>> for Headers {
    type Error = BadHeaders;

    fn try_from(headers: BTreeMap<String, String>) -> Result<Self, BadHeaders> {
        let bytes: usize = headers.iter().map(|(name, value)| name.len() + value.len()).sum();
        if headers.len() > MAX_HEADERS || bytes > MAX_BYTES {
            return Err(BadHeaders::TooLarge);
        }
        let mut names = BTreeSet::new();
        for (name, value) in &headers {
            if !is_one_line(name, value) || value.trim() != value {
                return Err(BadHeaders::Malformed);
            }
            let mut unsettable = OWNED_BY_THE_CLIENT.into_iter().chain(MISLEADING_HEADERS.concat());
            if let Some(reserved) = unsettable.find(|other| is_read_as(name, other)) {
                return Err(BadHeaders::Reserved(reserved));
            }
            if looks_secret(name, value) {
                return Err(BadHeaders::Secret(name.clone()));
            }
            if !names.insert(name.to_ascii_lowercase()) {
                return Err(BadHeaders::Repeated(name.clone()));
            }
        }
        Ok(Self(headers))
    }
}

/// Whether a name and a value make exactly one header line.
pub(crate) fn is_one_line(name: &str, value: &str) -> bool {
    is_name(name) && !value.is_empty() && !value.contains(char::is_control)
}

pub(crate) fn is_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

fn looks_secret(name: &str, value: &str) -> bool {
    let letters = name.to_ascii_lowercase().replace(['-', '_', '.'], "");
    SIGNS_OF_A_SECRET.iter().any(|sign| letters.contains(sign))
        || letters.ends_with("key")
        || value.to_ascii_lowercase().starts_with("bearer ")
}

/// Whether a server may take `name` for `other`. Those that follow CGI do not tell `_` and `.` from `-`.
pub(crate) fn is_read_as(name: &str, other: &str) -> bool {
    name.replace(['_', '.'], "-").eq_ignore_ascii_case(other)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headers_are_read_as_typed_and_stored_as_a_json_object() {
        let headers = Headers::from_lines([" Accept-Language :de, en;q=0.5 ", "Referer: https://a.test/"]).unwrap();
        let json = r#"{"Accept-Language":"de, en;q=0.5","Referer":"https://a.test/"}"#;
        assert_eq!(serde_json::to_string(&headers).unwrap(), json);
        assert_eq!(serde_json::from_str::<Headers>(json).unwrap(), headers);
    }

    #[test]
    fn a_secret_is_refused_with_a_pointer_and_is_not_quoted() {
        for name in ["Authorization", "cookie", "Proxy-Authorization", "X-Api-Key", "X_AUTH_TOKEN", "X-RapidAPI-Key"] {
            let message = Headers::from_lines([format!("{name}: hunter2")]).unwrap_err().to_string();
            assert!(message.contains(name) && message.contains("login header") && !message.contains("hunter2"));
        }
        assert_eq!(Headers::from_lines(["X-Who: Bearer abc"]), Err(BadHeaders::Secret("X-Who".into())));
    }

    #[test]
    fn no_header_adds_a_line_or_changes_the_question() {
        assert!(matches!(Headers::from_lines(["X_HTTP_Method_Override: DELETE"]), Err(BadHeaders::Reserved(_))));
        for line in ["no colon", "A B: 1", "A:", ": 1", "A: 1\r\nHost: x", "A: 1\nB: 2"] {
            assert_eq!(Headers::from_lines([line]), Err(BadHeaders::Malformed), "{line:?}");
        }
        for name in ["Host", "Content-Length", "Transfer-Encoding", "Connection", CHALLENGE_HEADER, "Range"] {
            assert_eq!(Headers::from_lines([format!("{}: 1", name.to_lowercase())]), Err(BadHeaders::Reserved(name)));
        }
        for second in ["A: 2", "a: 2"] {
            assert!(matches!(Headers::from_lines(["A: 1", second]), Err(BadHeaders::Repeated(_))));
        }
        assert!(serde_json::from_str::<Headers>(r#"{"A":"1\r\nHost: x"}"#).is_err());
    }

    #[test]
    fn the_limits_are_32_headers_and_4_kib() {
        let many = |count| Headers::from_lines((0..count).map(|number| format!("A{number}: b"))).err();
        assert_eq!([32, 33].map(many), [None, Some(BadHeaders::TooLarge)]);
        let long = |bytes: usize| Headers::from_lines([format!("A: {}", "b".repeat(bytes - 1))]).err();
        assert_eq!([4096, 4097].map(long), [None, Some(BadHeaders::TooLarge)]);
    }
}
