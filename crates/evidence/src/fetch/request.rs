//! Writes the request of one hop.

use url::Position;

use crate::{CHALLENGE_HEADER, Format, Method, Target};

/// The form that well-behaved robots use: it names Earnest, and passes the filters that look for `Mozilla`.
const USER_AGENT: &str = "Mozilla/5.0 (compatible; Earnest)";

/// A request before its last headers are known.
pub(crate) struct Draft<'a> {
    pub target: &'a Target,
    pub challenge: &'a [u8; 32],
    pub format: Format,
    /// The names of the secret headers. No default is sent under one of these.
    pub secret_names: &'a [String],
}

impl Draft<'_> {
    /// The request with `further` headers. `Url` has percent-encoded whatever could break a line.
    pub fn to_bytes(&self, further: &[(&str, &str)]) -> Vec<u8> {
        let target = self.target;
        let host = &target.url()[Position::BeforeHost..Position::AfterPort];
        let challenge = hex::encode(self.challenge);
        let length = target.body().len().to_string();

        let mut headers = vec![("Host", host), (CHALLENGE_HEADER, &challenge)];
        headers.extend(self.defaults().into_iter().filter(|(name, _)| !self.is_given(name)));
        headers.extend(target.headers().iter());
        headers.extend(further);
        headers.push(("Connection", "close"));
        if target.method() == Method::Post {
            headers.push(("Content-Length", &length));
        }

        let mut request = format!("{} {} HTTP/1.1\r\n", target.method(), target.path_and_query());
        for (name, value) in headers {
            request.extend([name, ": ", value, "\r\n"]);
        }
        request.extend(["\r\n", target.body()]);
        request.into_bytes()
    }

    fn defaults(&self) -> Vec<(&'static str, &'static str)> {
        let encodings = match self.format {
            Format::Cose => "gzip, deflate, br, zstd",
            // TLSNotary's own tools show a transcript as it is.
            Format::Tlsnotary => "identity",
        };
        let mut defaults = vec![("User-Agent", USER_AGENT), ("Accept", "*/*"), ("Accept-Encoding", encodings)];
        if self.target.method() == Method::Post {
            let is_json = serde_json::from_str::<serde::de::IgnoredAny>(self.target.body()).is_ok();
            let media_type = if is_json { "application/json" } else { "application/x-www-form-urlencoded" };
            defaults.push(("Content-Type", media_type));
        }
        defaults
    }

    fn is_given(&self, name: &str) -> bool {
        let public = self.target.headers().iter().map(|(name, _)| name);
        public.chain(self.secret_names.iter().map(String::as_str)).any(|given| given.eq_ignore_ascii_case(name))
    }
}
