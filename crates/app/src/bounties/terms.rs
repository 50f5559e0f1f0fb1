//! A bounty's terms as they are shown to any of its parties.

use earnest_evidence::{Condition, Coordinates, Format, Method, Redirects};
use earnest_protocol::BountyId;
use earnest_protocol::message::{Batch, EscrowType, Factor, Terms, Visibility, WorkKind};
use schemars::JsonSchema;
use serde::Serialize;
use url::Url;

/// What a bounty asks for. Its texts are the Requester's.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct BountyTerms {
    /// The bounty's id.
    pub query_id: BountyId,
    /// What the Worker has to bring, unless this version does not know that kind.
    pub kind: Option<WorkKind>,
    /// What is wanted, in words.
    pub description: String,
    /// The page that answered, after any redirects. While there is no answer, it is `asked_url`.
    pub url: Option<Url>,
    /// The page that was asked for, or for a private one the root of its site. A batch has none.
    pub asked_url: Option<Url>,
    /// The whole address of a private page, if this home asked for it.
    pub private_url: Option<Url>,
    /// How many pages it is for, if it is a batch of a survey. Their answers are in that survey's rows.
    pub pages: Option<usize>,
    /// The method of the page's request.
    #[schemars(with = "Option<String>")]
    pub method: Option<Method>,
    /// The public headers of the page's request, each as `Name: value`.
    pub request_headers: Vec<String>,
    /// Whether the Oracle also sends secret headers.
    pub login: bool,
    /// Whether redirects are followed.
    pub follows_redirects: bool,
    /// The statuses that count as an answer, as in `2xx,451`.
    pub statuses: Option<String>,
    /// The countries and networks, in one of which the Worker's address has to be. With none, anywhere will do.
    pub from: Vec<String>,
    /// The format of the page's proof.
    pub format: Option<Format>,
    /// Whether only the page's domain was published.
    pub private: bool,
    /// What the page's answer has to meet, which includes that each pick has a value.
    pub conditions: Vec<String>,
    /// The values to take out of the page's answer, each as `NAME=KIND:EXPRESSION`.
    pub picks: Vec<String>,
    /// Where a photo has to be taken.
    pub near: Option<Coordinates>,
    /// How far from there it may be.
    pub within_km: Option<f64>,
    /// What the Oracles check.
    pub factors: Vec<Factor>,
    /// The most that the Worker is paid, in sats.
    pub bid: u64,
    /// The mint that holds the escrow.
    pub mint: String,
    /// The keys of the Oracles that may judge.
    pub oracle_ids: Vec<String>,
    /// How many of them have to approve.
    pub quorum: usize,
    /// The lock on the pay.
    pub escrow_type: EscrowType,
    /// Who may read the evidence once it is approved.
    pub visibility: Visibility,
    /// The end of the wait for quotes.
    pub expires_at: u64,
}

impl BountyTerms {
    pub(crate) fn new(id: BountyId, terms: &Terms) -> Self {
        let page = terms.tlsn_requirements.as_ref();
        let target = page.and_then(|page| page.known_target().ok());
        let url = if terms.batch().is_some() { None } else { target.as_ref().map(|target| target.url().clone()) };
        let headers = target.iter().flat_map(|target| target.headers().iter());
        let conditions = page.map_or(&[][..], |page| &page.conditions);
        Self {
            query_id: id,
            kind: terms.kind(),
            description: terms.description.clone(),
            url: url.clone(),
            asked_url: url,
            private_url: None,
            pages: terms.batch().map(Batch::pages),
            method: target.as_ref().map(|target| target.method()),
            request_headers: headers.map(|(name, value)| format!("{name}: {value}")).collect(),
            login: terms.has_login(),
            follows_redirects: target.as_ref().is_some_and(|target| target.redirects() == Redirects::Follow),
            statuses: page.map(|page| page.fetch.status.to_string()),
            from: terms.wanted_places().names(),
            format: page.map(|page| page.format()),
            private: page.is_some_and(|page| page.domain_hint.is_some() || page.has_private_terms()),
            conditions: conditions.iter().map(ToString::to_string).collect(),
            picks: conditions.iter().filter_map(Condition::as_pick).map(ToString::to_string).collect(),
            near: terms.expected_gps,
            within_km: terms.max_gps_distance_km.map(|radius| radius.km()),
            factors: terms.verification_requirements.clone(),
            bid: terms.bid().to_u64(),
            mint: terms.mint.to_string(),
            oracle_ids: terms.oracle_ids.iter().map(ToString::to_string).collect(),
            quorum: terms.quorum.min_approvals,
            escrow_type: terms.escrow_type,
            visibility: terms.visibility,
            expires_at: terms.expires_at.as_secs(),
        }
    }
}
