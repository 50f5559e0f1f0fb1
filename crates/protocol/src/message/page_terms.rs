//! The terms of a page: how it is asked for, and which answers count.

use earnest_evidence::tlsn::NotaryKey;
use earnest_evidence::{BadTarget, Condition, Format, Headers, Method, Redirects, Statuses, Target, WantedPlaces};
use serde::{Deserialize, Serialize};
use url::Url;

use super::Batch;

#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct WebRequirements {
    pub target_url: Option<Url>,
    /// In place of the URL of a private target, which comes with the selection.
    pub domain_hint: Option<String>,
    /// In place of the URL, for many pages that share the other terms.
    pub batch: Option<Batch>,
    /// Left out for a private page, whose method, body and conditions come with the selection.
    pub method: Option<Method>,
    pub body: Option<String>,
    pub conditions: Vec<Condition>,
    /// Outside notaries. When absent, an Oracle takes only its own witness notary.
    pub notary_keys: Option<Vec<NotaryKey>>,
    /// When absent, the proof is TLSNotary's. [`Self::format`] says which it is.
    pub format: Option<Format>,
    /// The selection has secret headers for the witness notary, and the Worker does not see the answer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub login: bool,
    /// Where the Worker's address has to be. A private page shows it too, since Workers quote by it.
    #[serde(default, skip_serializing_if = "WantedPlaces::is_anywhere")]
    pub from: WantedPlaces,
    /// Left at its default for a private page, whose own comes with the selection.
    #[serde(flatten)]
    pub fetch: FetchTerms,
}

/// How a page is asked for, and which answers count. Each default is what a request without the `fetch` factor means.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FetchTerms {
    #[serde(default, skip_serializing_if = "Headers::is_empty")]
    pub headers: Headers,
    #[serde(default, skip_serializing_if = "Statuses::is_default")]
    pub status: Statuses,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub follow_redirects: bool,
}

/// What a private page's request keeps back, besides the URL, until a Worker is selected.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PrivateTerms {
    pub method: Method,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub body: String,
    pub conditions: Vec<Condition>,
    #[serde(flatten)]
    pub fetch: FetchTerms,
}

crate::secret::redacted!(PrivateTerms);

impl FetchTerms {
    /// The target with these headers and this way with redirects.
    pub(crate) fn apply_to(&self, target: Target) -> Target {
        let redirects = if self.follow_redirects { Redirects::Follow } else { Redirects::None };
        target.with_headers(self.headers.clone()).with_redirects(redirects)
    }
}

impl WebRequirements {
    pub fn format(&self) -> Format {
        self.format.unwrap_or(Format::Tlsnotary)
    }

    /// These terms with what a private page's selection adds to them.
    pub(crate) fn completed_by(&self, private: Option<&PrivateTerms>) -> Self {
        let Some(PrivateTerms { method, body, conditions, fetch }) = private.cloned() else { return self.clone() };
        let body = if body.is_empty() { None } else { Some(body) };
        Self { method: Some(method), body, conditions, fetch, ..self.clone() }
    }

    /// Whether a party that does not know the `fetch` factor would misread these terms.
    pub(crate) fn needs_fetch_factor(&self) -> bool {
        let has_picks = self.conditions.iter().any(|condition| condition.as_pick().is_some());
        self.format() != Format::Tlsnotary || self.login || self.fetch != FetchTerms::default() || has_picks
    }

    /// Whether the method, the body and the conditions are kept back for the selection.
    pub fn has_private_terms(&self) -> bool {
        self.method.is_none()
    }

    /// The request that these terms make at a URL, as far as they say.
    pub(crate) fn target_at(&self, url: Url) -> Result<Target, BadTarget> {
        let target = Target::new(url, self.method.unwrap_or(Method::Get), self.body.clone().unwrap_or_default())?;
        Ok(self.fetch.apply_to(target))
    }

    /// The target or, while that is private, the root of its site. For a batch that is the root of its first host.
    pub fn known_target(&self) -> Result<Target, BadTarget> {
        let first_host = self.batch.as_ref().and_then(|batch| batch.hosts.keys().next());
        match &self.target_url {
            Some(url) => self.target_at(url.clone()),
            None => self.root_of(self.domain_hint.as_ref().or(first_host).ok_or(BadTarget::NoHostName)?),
        }
    }

    /// The known target of each host, with the number of its pages.
    pub fn known_targets(&self) -> Result<Vec<(Target, usize)>, BadTarget> {
        let Some(batch) = &self.batch else { return Ok(vec![(self.known_target()?, 1)]) };
        batch.hosts.iter().map(|(host, pages)| Ok((self.root_of(host)?, usize::from(*pages)))).collect()
    }

    pub(super) fn root_of(&self, host: &str) -> Result<Target, BadTarget> {
        let root = Url::parse(&format!("https://{host}/")).ok().filter(|url| url.host_str() == Some(host));
        self.target_at(root.ok_or(BadTarget::NoHostName)?)
    }
}
