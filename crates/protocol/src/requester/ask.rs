//! What someone wants, and the terms that this makes.

use earnest_evidence::tlsn::NotaryKey;
use earnest_evidence::{Area, Condition, Credentials, Target};
use nostr::{PublicKey, Timestamp};
use url::Url;

use crate::message::{Bounty, Context, EscrowType, Factor, Quorum, Request, Terms, Visibility, WebRequirements};
use crate::{Amount, Ignored, MintUrl};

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
    /// [`EscrowType::usual_for`] the quorum, unless the Oracles are a FROST group.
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
    #[error("an Oracle's or a Worker's key is not a point of the curve")]
    NotAKey,
    #[error("the request cannot be sent: {0}")]
    Request(Ignored),
}

impl Page {
    pub fn public(target: Target, conditions: Vec<Condition>) -> Self {
        Self { target, conditions, is_private: false, notary_keys: Vec::new(), credentials: Credentials::default() }
    }

    fn requirements(self) -> WebRequirements {
        let (url, body) = (self.target.url(), self.target.body());
        WebRequirements {
            target_url: Some(url.clone()).filter(|_| !self.is_private),
            domain_hint: url.host_str().filter(|_| self.is_private).map(str::to_owned),
            method: self.target.method(),
            body: Some(body.to_owned()).filter(|body| !body.is_empty()),
            conditions: self.conditions,
            notary_keys: Some(self.notary_keys).filter(|keys| !keys.is_empty()),
        }
    }
}

impl From<Page> for Wanted {
    fn from(page: Page) -> Self {
        Self::Page(page.into())
    }
}

impl Ask {
    /// The request and, for a page, what is kept back until a Worker is selected.
    pub(super) fn into_request(self, expires_at: Timestamp) -> Result<(Request, Option<Context>), BadAsk> {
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
            (self.invited.iter().chain(&self.oracles).any(|key| key.xonly().is_err()), BadAsk::NotAKey),
        ];
        if let Some((_, objection)) = objections.into_iter().find(|(holds, _)| *holds) {
            return Err(objection);
        }
        let context = page
            .as_ref()
            .map(|page| Context { target_url: page.target.url().clone(), headers: page.credentials.clone() });
        let terms = Terms {
            description: self.description,
            verification_requirements: factors,
            tlsn_requirements: page.map(Page::requirements),
            expected_gps: area.map(|area| area.centre),
            max_gps_distance_km: area.map(|area| area.radius),
            bounty: Bounty { amount_sats: self.bid },
            oracle_ids: self.oracles,
            quorum: Quorum { min_approvals: self.quorum },
            visibility: self.visibility,
            mint: self.mint,
            escrow_type: self.escrow_type,
            expires_at,
        };
        Ok((Request { terms, relays: self.relays, invited: self.invited }, context))
    }
}
