//! The request that a web claim is about.

use serde::{Deserialize, Serialize};
use url::{Host, Position, Url};

use crate::fetch::Draft;
use crate::{Format, Headers};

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

/// What a fetch does with an answer that redirects.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Redirects {
    /// Up to [`MAX_REDIRECTS`](crate::fetch::MAX_REDIRECTS) are followed.
    #[default]
    Follow,
    /// The first answer is the one that is proven.
    None,
}

/// An HTTPS request that a presentation can be about.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Target {
    url: Url,
    method: Method,
    body: String,
    #[serde(default)]
    headers: Headers,
    #[serde(default)]
    redirects: Redirects,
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
    /// The target has no headers of its own, and follows redirects.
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
            Ok(Self { url, method, body, headers: Headers::default(), redirects: Redirects::Follow })
        }
    }

    pub fn with_headers(self, headers: Headers) -> Self {
        Self { headers, ..self }
    }

    pub fn with_redirects(self, redirects: Redirects) -> Self {
        Self { redirects, ..self }
    }

    /// The same request at another URL.
    pub(crate) fn repeated_at(&self, url: Url) -> Result<Self, BadTarget> {
        let target = Self::new(url, self.method, self.body.clone())?;
        Ok(target.with_headers(self.headers.clone()).with_redirects(self.redirects))
    }

    /// The GET at another URL that this request turns into.
    pub(crate) fn get_at(&self, url: Url) -> Result<Self, BadTarget> {
        if self.method == Method::Get {
            return self.repeated_at(url);
        }
        Ok(Self::get(url)?.with_headers(self.headers.without_those_of_a_body()).with_redirects(self.redirects))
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

    pub fn headers(&self) -> &Headers {
        &self.headers
    }

    pub fn redirects(&self) -> Redirects {
        self.redirects
    }

    /// The name that the certificate must cover: lower case, without the dot that may end it.
    pub fn server_name(&self) -> &str {
        server_name(&self.url)
    }

    pub fn port(&self) -> u16 {
        self.url.port().unwrap_or(443)
    }

    pub(crate) fn path_and_query(&self) -> &str {
        &self.url[Position::BeforePath..]
    }

    /// The bytes that a witness notary sends for a TLSNotary presentation.
    pub fn to_request(&self, challenge: &[u8; 32]) -> Vec<u8> {
        Draft { target: self, challenge, format: Format::Tlsnotary, secret_names: &[] }.to_bytes(&[])
    }
}

pub(crate) fn server_name(url: &Url) -> &str {
    url.host_str().unwrap_or_default().trim_end_matches('.')
}
