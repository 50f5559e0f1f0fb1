//! What someone wants, and the terms that this makes.

use earnest_evidence::tlsn::NotaryKey;
use earnest_evidence::{Area, Condition, Credentials, Method, Target};
use nostr::{PublicKey, Timestamp};
use url::Url;

use crate::message::{Bid, Context, EscrowType, Factor, PrivateTerms, Quorum, Request, Terms};
use crate::message::{Visibility, WebRequirements};
use crate::{Amount, Ignored, MintUrl};

/// In bytes of JSON. It is what a public request has room for, and leaves the selection room for its tokens.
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
    /// For each Oracle.
    pub max_oracle_fee: Amount,
    pub visibility: Visibility,
    pub mint: MintUrl,
    pub relays: Vec<Url>,
    /// The seconds allowed for quotes to come, and then again for the work.
    pub time_allowed: u64,
    /// The seconds for which quotes are collected before the cheapest is taken. With 0, the first is.
    pub compare_for: u64,
}

#[derive(Debug, Clone)]
pub enum Wanted {
    Page(Box<Page>),
    /// Taken after the Worker is selected.
    Photo {
        area: Option<Area>,
        holds_challenge: bool,
    },
    Task,
}

#[derive(Debug, Clone)]
pub struct Page {
    pub target: Target,
    pub conditions: Vec<Condition>,
    /// The request names only the domain, and the selected Worker and the Oracle get the rest.
    pub is_private: bool,
    /// With none, the Oracle is the notary.
    pub notary_keys: Vec<NotaryKey>,
    pub credentials: Credentials,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum BadAsk {
    #[error("the deadline must be between 1 second and 24 hours, and within 7 days with the margin")]
    Deadline,
    #[error("the wait for quotes must end well before the deadline: at most {0} s")]
    Wait(u64),
    #[error("the description is empty")]
    NoDescription,
    #[error("headers need an outside notary, as the Oracle's own would read them")]
    CredentialsForTheWitness,
    #[error("headers need an invited Worker, or whoever quotes first would get them")]
    CredentialsForAnyone,
    #[error("headers cannot go with a POST's body, as a proof that hides any of a request cannot show its body")]
    CredentialsWithABody,
    #[error("the body and the conditions of a private page may take {MAX_PRIVATE_TERMS} bytes at most")]
    PrivateTermsTooLarge,
    #[error("an Oracle's or a Worker's key is not a point of the curve")]
    NotAKey,
    #[error("the request cannot be sent: {0}")]
    Request(Ignored),
}

/// A request, with what is kept back from it until a Worker is selected.
pub(super) struct PreparedRequest {
    pub request: Request,
    pub context: Option<Context>,
    pub private_terms: Option<PrivateTerms>,
}

impl Page {
    pub fn public(target: Target, conditions: Vec<Condition>) -> Self {
        Self { target, conditions, is_private: false, notary_keys: Vec::new(), credentials: Credentials::default() }
    }

    fn requirements(self) -> WebRequirements {
        let notary_keys = Some(self.notary_keys).filter(|keys| !keys.is_empty());
        if self.is_private {
            let domain_hint = self.target.url().host_str().map(str::to_owned);
            let conditions = Vec::new();
            return WebRequirements {
                target_url: None,
                domain_hint,
                method: None,
                body: None,
                conditions,
                notary_keys,
            };
        }
        WebRequirements {
            target_url: Some(self.target.url().clone()),
            domain_hint: None,
            method: Some(self.target.method()),
            body: Some(self.target.body().to_owned()).filter(|body| !body.is_empty()),
            conditions: self.conditions,
            notary_keys,
        }
    }

    fn private_terms(&self) -> Result<Option<PrivateTerms>, BadAsk> {
        if !self.is_private {
            return Ok(None);
        }
        let body = self.target.body().to_owned();
        let terms = PrivateTerms { method: self.target.method(), body, conditions: self.conditions.clone() };
        if serde_json::json!(terms).to_string().len() > MAX_PRIVATE_TERMS {
            return Err(BadAsk::PrivateTermsTooLarge);
        }
        Condition::validate_all(&terms.conditions)
            .map_err(|problem| BadAsk::Request(Ignored::Content(format!("cannot be judged: {problem}"))))?;
        Ok(Some(terms))
    }
}

impl From<Page> for Wanted {
    fn from(page: Page) -> Self {
        Self::Page(page.into())
    }
}

impl Ask {
    pub(super) fn prepare(self, now: Timestamp) -> Result<PreparedRequest, BadAsk> {
        let (mut factors, mut page, mut area) = (Vec::new(), None, None);
        match self.wanted {
            Wanted::Page(wanted) => (factors, page) = (vec![Factor::Tlsn], Some(*wanted)),
            Wanted::Photo { area: near, holds_challenge } => {
                let optional = [near.map(|_| Factor::Gps), holds_challenge.then_some(Factor::Nonce)];
                (factors, area) = (
                    [Factor::C2pa, Factor::Timestamp].into_iter().chain(optional.into_iter().flatten()).collect(),
                    near,
                );
            }
            Wanted::Task => {}
        }
        factors.extend((self.is_judged || factors.is_empty()).then_some(Factor::Oracle));
        factors.extend(self.ai_check.then_some(Factor::AiCheck));

        let with_credentials = page.as_ref().filter(|page| !page.credentials.is_empty());
        let objections = [
            (self.description.trim().is_empty(), BadAsk::NoDescription),
            (with_credentials.is_some_and(|page| page.notary_keys.is_empty()), BadAsk::CredentialsForTheWitness),
            (with_credentials.is_some() && self.invited.is_empty(), BadAsk::CredentialsForAnyone),
            (with_credentials.is_some_and(|page| page.target.method() != Method::Get), BadAsk::CredentialsWithABody),
            (self.invited.iter().chain(&self.oracles).any(|key| key.xonly().is_err()), BadAsk::NotAKey),
        ];
        if let Some((_, objection)) = objections.into_iter().find(|(holds, _)| *holds) {
            return Err(objection);
        }
        let context = page
            .as_ref()
            .map(|page| Context { target_url: page.target.url().clone(), headers: page.credentials.clone() });
        let private_terms = page.as_ref().map(Page::private_terms).transpose()?.flatten();
        let terms = Terms {
            description: self.description,
            verification_requirements: factors,
            tlsn_requirements: page.map(Page::requirements),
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
        };
        Ok(PreparedRequest {
            request: Request { terms, relays: self.relays, invited: self.invited },
            context,
            private_terms,
        })
    }
}
