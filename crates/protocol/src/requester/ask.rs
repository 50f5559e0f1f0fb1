//! What someone wants, and the terms that this makes.

use earnest_evidence::tlsn::NotaryKey;
use earnest_evidence::{Area, Condition, Credentials, Format, Method, Redirects, Statuses, Target, WantedPlaces};
use nostr::{Keys, PublicKey, Timestamp};
use rand::rngs::StdRng;
use url::Url;

use crate::message::{Batch, Bid, EscrowType, Factor, FetchTerms, Login, PrivateTerms, Quorum, Request, Terms};
use crate::message::{MAX_TRIES, Visibility, WebRequirements, json_bytes};
use crate::{Amount, BountyId, Ignored, MintUrl};

/// The most bytes of JSON in a private page's terms: what a public request has room for, which leaves room for tokens.
const MAX_PRIVATE_TERMS: usize = 8192;

#[derive(Debug, Clone)]
pub struct Ask {
    pub description: String,
    pub wanted: Wanted,
    /// The Oracle also decides whether the description is met. For a task it always does.
    pub is_judged: bool,
    /// The Oracle's program adds warnings.
    pub ai_check: bool,
    /// If there are any, only these Workers can read the request and quote.
    pub invited: Vec<PublicKey>,
    pub bid: Amount,
    pub oracles: Vec<PublicKey>,
    /// How many of them have to approve.
    pub quorum: usize,
    /// Only as many Oracles as the quorum are hired and paid. Otherwise all that commit are, so that some may fail.
    pub hires_no_spares: bool,
    pub escrow_type: EscrowType,
    /// The highest fee that any one Oracle may ask.
    pub max_oracle_fee: Amount,
    pub visibility: Visibility,
    pub mint: MintUrl,
    pub relays: Vec<Url>,
    /// The seconds allowed for quotes to come, and then again for the work.
    pub time_allowed: u64,
    /// The seconds for which quotes are collected before the cheapest is taken. With 0, the first is.
    pub compare_for: u64,
    /// After that, the seconds in which an Oracle and a Worker have to answer. With `None`, they have all the time allowed.
    pub patience: Option<u64>,
    /// The most Workers that are hired, one after another.
    pub tries: u8,
}

#[derive(Debug, Clone)]
pub enum Wanted {
    /// What a site answers.
    Page(Box<Page>),
    /// A photo that is taken after the Worker is selected.
    Photo { area: Option<Area>, holds_challenge: bool },
    /// Whatever the description says, as the Oracle judges it.
    Task,
}

#[derive(Debug, Clone)]
pub struct Page {
    /// The request, with its public headers and its way with redirects.
    pub target: Target,
    pub conditions: Vec<Condition>,
    pub statuses: Statuses,
    /// Where the Worker's address has to be.
    pub from: WantedPlaces,
    /// What the witness notary writes. Outside notaries write TLSNotary's format, whatever this says.
    pub format: Format,
    /// The request names only the domain, and the selected Worker and the Oracle get the rest.
    pub is_private: bool,
    /// The outside notaries that count. With none, the Oracle is the notary.
    pub notary_keys: Vec<NotaryKey>,
    /// Secret headers for the Worker, whose own prover sends them.
    pub credentials: Credentials,
    /// Secret headers for the one Oracle, whose witness notary sends them.
    pub notary_headers: Credentials,
    /// Makes this a batch, in which `target` stands for what its pages share.
    pub batch: Option<BatchOfPages>,
}

/// Pages that differ only in their URLs. The bid is for all of them.
#[derive(Debug, Clone)]
pub struct BatchOfPages {
    pub urls: Vec<Url>,
    /// The Workers that are not hired, since they have failed at these pages.
    pub avoided: Vec<PublicKey>,
    /// The batch in which one of them has.
    pub rest_of: Option<BountyId>,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum BadAsk {
    #[error("the deadline must be between 1 second and 24 hours, and within 7 days with the margin")]
    Deadline,
    #[error("the wait for quotes must end well before the deadline: at most {0} s")]
    Wait(u64),
    #[error("the number of tries must be between 1 and {MAX_TRIES}")]
    Tries,
    #[error("the description is empty")]
    NoDescription,
    #[error("headers need an outside notary, as the Oracle's own would read them")]
    CredentialsForTheWitness,
    #[error("headers need an invited Worker, or whoever quotes first would get them")]
    CredentialsForAnyone,
    #[error("headers cannot go with a POST's body, as a proof that hides any of a request cannot show its body")]
    CredentialsWithABody,
    #[error("login headers need exactly one Oracle, as every Oracle that is hired would read them")]
    LoginWithSeveralOracles,
    #[error("with login headers the proof cannot be public, as that would publish the page behind the login")]
    LoginInPublic,
    #[error("login headers go only with a GET, as they must not be used to change anything")]
    LoginWithAPost,
    #[error("login headers go with neither an outside notary nor the tlsnotary format")]
    LoginInTlsnotary,
    #[error("a place goes with neither an outside notary nor the tlsnotary format, whose proofs cannot hold a place")]
    PlaceInTlsnotary,
    #[error("the body, the headers and the conditions of a private page may take {MAX_PRIVATE_TERMS} bytes at most")]
    PrivateTermsTooLarge,
    #[error("an Oracle's or a Worker's key is not a point of the curve")]
    NotAKey,
    #[error("the request cannot be sent: {0}")]
    Request(Ignored),
}

impl Page {
    pub fn public(target: Target, conditions: Vec<Condition>) -> Self {
        Self {
            target,
            conditions,
            statuses: Statuses::default(),
            from: WantedPlaces::default(),
            format: Format::default(),
            is_private: false,
            notary_keys: Vec::new(),
            credentials: Credentials::default(),
            notary_headers: Credentials::default(),
            batch: None,
        }
    }

    /// The format that the proof will have.
    pub fn proof_format(&self) -> Format {
        if self.notary_keys.is_empty() { self.format } else { Format::Tlsnotary }
    }

    /// The target as it will be fetched. TLSNotary's format holds one hop, so under it no redirect is followed.
    pub fn proven_target(&self) -> Target {
        match self.proof_format() {
            Format::Cose => self.target.clone(),
            Format::Tlsnotary => self.target.clone().with_redirects(Redirects::None),
        }
    }

    fn fetch_terms(&self) -> FetchTerms {
        FetchTerms {
            headers: self.target.headers().clone(),
            status: self.statuses.clone(),
            follow_redirects: self.proven_target().redirects() == Redirects::Follow,
        }
    }

    fn needs_fetch_factor(&self) -> bool {
        self.requirements().completed_by(self.private_terms().as_ref()).needs_fetch_factor()
    }

    /// What the request shows of the page.
    fn requirements(&self) -> WebRequirements {
        let url = self.target.url();
        let mut web = WebRequirements::default();
        match &self.batch {
            Some(batch) => web.batch = Some(Batch::of(&batch.urls, batch.rest_of)),
            None if self.is_private => web.domain_hint = url.host_str().map(str::to_owned),
            None => web.target_url = Some(url.clone()),
        }
        if !self.is_private {
            web.method = Some(self.target.method());
            web.body = Some(self.target.body().to_owned()).filter(|body| !body.is_empty());
            web.conditions = self.conditions.clone();
            web.fetch = self.fetch_terms();
        }
        web.format = Some(self.proof_format()).filter(|format| *format != Format::Tlsnotary);
        web.from = self.from.clone();
        web.login = !self.notary_headers.is_empty();
        web.notary_keys = Some(self.notary_keys.clone()).filter(|keys| !keys.is_empty());
        web
    }

    /// The bytes of JSON that the terms besides the URL take, be it in the request or in the selection.
    pub fn bytes_of_terms(&self) -> usize {
        json_bytes(&self.requirements().completed_by(self.private_terms().as_ref()))
    }

    /// What the request keeps back until a Worker is selected.
    pub(super) fn private_terms(&self) -> Option<PrivateTerms> {
        let body = self.target.body().to_owned();
        let terms = PrivateTerms {
            method: self.target.method(),
            body,
            conditions: self.conditions.clone(),
            fetch: self.fetch_terms(),
        };
        self.is_private.then_some(terms)
    }
}

impl From<Page> for Wanted {
    fn from(page: Page) -> Self {
        Self::Page(page.into())
    }
}

impl Ask {
    pub(super) fn page(&self) -> Option<&Page> {
        if let Wanted::Page(page) = &self.wanted { Some(page) } else { None }
    }

    /// Refuses what could never be carried out. [`super::Requester::open`] does so too, so this is for a dry run.
    pub fn check(&self) -> Result<(), BadAsk> {
        ensure!(!self.description.trim().is_empty(), BadAsk::NoDescription);
        ensure!((1..=MAX_TRIES).contains(&self.tries), BadAsk::Tries);
        if let Some(page) = self.page().filter(|page| !page.credentials.is_empty()) {
            ensure!(!page.notary_keys.is_empty(), BadAsk::CredentialsForTheWitness);
            ensure!(!self.invited.is_empty(), BadAsk::CredentialsForAnyone);
            ensure!(page.target.method() == Method::Get, BadAsk::CredentialsWithABody);
        }
        if let Some(page) = self.page().filter(|page| !page.notary_headers.is_empty()) {
            ensure!(self.oracles.len() == 1, BadAsk::LoginWithSeveralOracles);
            ensure!(self.visibility == Visibility::RequesterOnly, BadAsk::LoginInPublic);
            ensure!(page.target.method() == Method::Get, BadAsk::LoginWithAPost);
            ensure!(page.proof_format() == Format::Cose, BadAsk::LoginInTlsnotary);
        }
        if let Some(page) = self.page().filter(|page| !page.from.is_anywhere()) {
            ensure!(page.proof_format() == Format::Cose, BadAsk::PlaceInTlsnotary);
        }
        ensure!(self.invited.iter().chain(&self.oracles).all(|key| key.xonly().is_ok()), BadAsk::NotAKey);
        if let Some(private) = self.page().and_then(Page::private_terms) {
            ensure!(json_bytes(&private) <= MAX_PRIVATE_TERMS, BadAsk::PrivateTermsTooLarge);
            Condition::validate_all(&private.conditions)
                .map_err(|problem| BadAsk::Request(Ignored::Content(format!("cannot be judged: {problem}"))))?;
        }
        Ok(())
    }

    /// The headers for the notary, if there are any, as only the one Oracle can open them.
    pub(super) fn encrypted_login(&self, requester: &Keys, rng: &mut StdRng) -> Result<Option<String>, Ignored> {
        let Some(page) = self.page().filter(|page| !page.notary_headers.is_empty()) else { return Ok(None) };
        Login { headers: page.notary_headers.clone() }.encrypt(requester, self.oracles[0], rng).map(Some)
    }

    pub(super) fn into_request(self, now: Timestamp) -> Request {
        let area = if let Wanted::Photo { area, .. } = self.wanted { area } else { None };
        let terms = Terms {
            verification_requirements: self.factors(),
            tlsn_requirements: self.page().map(Page::requirements),
            description: self.description,
            expected_gps: area.map(|area| area.centre),
            max_gps_distance_km: area.map(|area| area.radius),
            bounty: Bid { amount_sats: self.bid },
            oracle_ids: self.oracles,
            quorum: Quorum { min_approvals: self.quorum },
            visibility: self.visibility,
            mint: self.mint,
            escrow_type: self.escrow_type,
            expires_at: now + self.time_allowed,
            selects_at: (self.compare_for > 0).then(|| now + self.compare_for),
            tries: Some(self.tries),
        };
        Request { terms, relays: self.relays, invited: self.invited }
    }

    fn factors(&self) -> Vec<Factor> {
        let mut factors = match self.wanted {
            Wanted::Page(ref page) if page.needs_fetch_factor() => vec![Factor::Tlsn, Factor::Fetch],
            Wanted::Page(_) => vec![Factor::Tlsn],
            Wanted::Photo { area: None, .. } => vec![Factor::C2pa, Factor::Timestamp],
            Wanted::Photo { area: Some(_), .. } => vec![Factor::C2pa, Factor::Timestamp, Factor::Gps],
            Wanted::Task => Vec::new(),
        };
        if let Wanted::Photo { holds_challenge: true, .. } = self.wanted {
            factors.push(Factor::Nonce);
        }
        if self.is_judged || factors.is_empty() {
            factors.push(Factor::Oracle);
        }
        if self.ai_check {
            factors.push(Factor::AiCheck);
        }
        factors
    }
}
