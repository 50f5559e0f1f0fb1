//! What was found in the proof of a page, in either format.

use url::Url;

use crate::fetch::{HopName, OracleKey, Paths};
use crate::http::Header;
use crate::tlsn::NotaryKey;
use crate::{Body, Failure, Format, Place, Values};

/// What a presentation showed. Unless it is [accepted](Self::accepted), the optional fields are only the file's word.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Findings {
    /// Whether the cryptography is sound, which alone proves nothing.
    pub valid: bool,
    pub failures: Vec<Failure>,
    pub format: Option<Format>,
    pub notary_key: Option<NotaryKey>,
    /// The Oracle whose notary key that is. Only a fetch proof names one.
    pub oracle: Option<OracleKey>,
    /// The server that gave the last answer.
    pub server_name: Option<String>,
    pub time: Option<u64>,
    /// Where the Worker reached the notary from. Only a fetch proof can say.
    pub place: Option<Place>,
    /// The challenge of a fetch proof.
    pub challenge: Option<[u8; 32]>,
    /// The method and URL of the first request.
    pub request: Option<String>,
    /// The headers that the first request shows.
    pub request_headers: Vec<Header>,
    /// The names of the secret headers that a notary sent with the first request.
    pub secret_headers: Vec<String>,
    /// The hops before the last.
    pub redirects: Vec<Redirect>,
    /// The URL of the last hop.
    pub url: Option<Url>,
    /// The status of the last answer.
    pub status: Option<u16>,
    /// The headers of the last answer, in order. Behind a login its cookies are left out.
    pub headers: Vec<Header>,
    /// Where the last answer leads, if it is a redirect that was not followed.
    pub location: Option<Url>,
    /// The last answer's body, if it is whole and nothing in it is hidden.
    pub body: Option<Body>,
    /// What the claim's picks found. They are tried only once all but the conditions has passed.
    pub values: Values,
}

/// A hop whose answer led to another.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Redirect {
    pub url: Url,
    pub status: u16,
}

impl Findings {
    pub fn accepted(&self) -> bool {
        self.valid && self.failures.is_empty()
    }

    /// The first failure in one sentence, with the hop and the URL that an unfollowed redirect leads to.
    /// It never quotes the body, nor a path behind a login.
    pub fn cause(&self) -> Option<String> {
        let failure = self.failures.first()?;
        let paths = if self.secret_headers.is_empty() { Paths::Shown } else { Paths::Withheld };
        let mut cause = failure.to_string();
        if let (Failure::BadStatus(_), Some(location)) = (failure, &self.location) {
            cause += &format!(", a redirect to {}", paths.quote(location));
        }
        if let Some(url) = &self.url
            && !self.redirects.is_empty()
            && is_about_an_answer(failure)
        {
            cause += &format!(", at {}", HopName::new(self.redirects.len() + 1, url, paths));
        }
        Some(cause)
    }

    /// Records `failure`, once.
    pub(crate) fn fail(&mut self, failure: Failure) {
        if !self.failures.contains(&failure) {
            self.failures.push(failure);
        }
    }

    /// Records `failure` unless the check has passed.
    pub(crate) fn require(&mut self, passed: bool, failure: Failure) {
        if !passed {
            self.fail(failure);
        }
    }
}

fn is_about_an_answer(failure: &Failure) -> bool {
    use Failure::*;
    matches!(failure, MalformedResponse(_) | TruncatedResponse | UnframedResponse | ExtraResponse | ResponseTooLarge)
        || matches!(failure, BadStatus(_) | NotJson | ConditionUnmet(_) | UnusablePick { .. })
}
