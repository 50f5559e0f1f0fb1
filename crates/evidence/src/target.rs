//! The request that a web claim is about.

use serde::{Deserialize, Serialize};
use url::{Host, Position, Url};

/// The header that binds a presentation to one bounty, so that it can be neither reused nor stolen.
pub const CHALLENGE_HEADER: &str = "X-Earnest-Challenge";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE", ascii_case_insensitive)]
pub enum Method {
    #[default]
    Get,
    Post,
}

/// An HTTPS request that a presentation can be about.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Target {
    url: Url,
    method: Method,
    body: String,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum BadTarget {
    #[error("only an https:// URL can be proven")]
    NotHttps,
    #[error("a proof names its server, so the URL needs a host name rather than an IP address")]
    NoHostName,
    #[error("the URL must not hold a user name or password")]
    Credentials,
    #[error("a GET request has no body")]
    BodyWithGet,
}

impl Target {
    pub fn get(url: Url) -> Result<Self, BadTarget> {
        Self::new(url, Method::Get, String::new())
    }

    /// Checks that a request can be proven. It drops the URL's fragment, which no server sees.
    pub fn new(mut url: Url, method: Method, body: String) -> Result<Self, BadTarget> {
        url.set_fragment(None);
        if url.scheme() != "https" {
            Err(BadTarget::NotHttps)
        } else if !matches!(url.host(), Some(Host::Domain(_))) {
            Err(BadTarget::NoHostName)
        } else if !url.username().is_empty() || url.password().is_some() {
            Err(BadTarget::Credentials)
        } else if method == Method::Get && !body.is_empty() {
            Err(BadTarget::BodyWithGet)
        } else {
            Ok(Self { url, method, body })
        }
    }

    pub fn url(&self) -> &Url {
        &self.url
    }

    pub fn method(&self) -> Method {
        self.method
    }

    pub fn body(&self) -> &str {
        &self.body
    }

    /// The name that the certificate must cover: lower case, without the dot that may end it.
    pub fn server_name(&self) -> &str {
        self.url.host_str().unwrap_or_default().trim_end_matches('.')
    }

    pub(crate) fn path_and_query(&self) -> &str {
        &self.url[Position::BeforePath..]
    }

    /// The bytes that a witness notary sends. `Url` has percent-encoded whatever could break a line.
    pub fn to_request(&self, challenge: &[u8; 32]) -> Vec<u8> {
        let host = &self.url[Position::BeforeHost..Position::AfterPort];
        let mut head = format!(
            "{} {} HTTP/1.1\r\nHost: {host}\r\n{CHALLENGE_HEADER}: {}\r\nUser-Agent: earnest\r\nAccept: */*\r\n\
             Accept-Encoding: identity\r\nConnection: close\r\n",
            self.method,
            self.path_and_query(),
            hex::encode(challenge),
        );
        if self.method == Method::Post {
            let is_json = serde_json::from_str::<serde::de::IgnoredAny>(&self.body).is_ok();
            let media_type = if is_json { "application/json" } else { "application/x-www-form-urlencoded" };
            head += &format!("Content-Type: {media_type}\r\nContent-Length: {}\r\n", self.body.len());
        }
        [head.as_bytes(), b"\r\n", self.body.as_bytes()].concat()
    }
}
