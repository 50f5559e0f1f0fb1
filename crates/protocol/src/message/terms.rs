//! What a request asks for, and on what terms.

use cashu::{Amount, MintUrl};
use earnest_evidence::{Area, Condition, Coordinates, Format, Method, Radius, WantedPlaces};
use itertools::Itertools;
use nostr::{PublicKey, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Batch, FetchTerms, WebRequirements};
use crate::LockKind;

pub const MAX_ORACLES: usize = 5;
/// The most Workers that can be tried for one fee.
pub const MAX_TRIES: u8 = 10;
/// All the sats that there will ever be. Sums of such amounts stay far inside 64 bits.
const MAX_BID: u64 = 2_100_000_000_000_000;

#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Terms {
    pub description: String,
    pub verification_requirements: Vec<Factor>,
    pub tlsn_requirements: Option<WebRequirements>,
    pub expected_gps: Option<Coordinates>,
    pub max_gps_distance_km: Option<Radius>,
    pub bounty: Bid,
    pub oracle_ids: Vec<PublicKey>,
    pub quorum: Quorum,
    pub visibility: Visibility,
    pub mint: MintUrl,
    pub escrow_type: EscrowType,
    pub expires_at: Timestamp,
    /// When a Requester that compares quotes chooses among them. Any other takes the first.
    pub selects_at: Option<Timestamp>,
    /// The most Workers that are hired, one after another. `None` in a bounty of version 1, which is only settled and
    /// read: it has one try, and an escrow that cannot be returned.
    pub tries: Option<u8>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Factor {
    Tlsn,
    /// The page's terms go beyond one 2xx answer in TLSNotary's format. A party that does not know this factor refuses
    /// the request, where it would otherwise skip the new fields and judge another question.
    Fetch,
    #[strum(serialize = "c2pa")]
    C2pa,
    Gps,
    Timestamp,
    Nonce,
    /// The Oracle's own judgement of the description.
    Oracle,
    /// Advisory: it only adds warnings.
    AiCheck,
    /// Any that this version cannot judge.
    #[serde(other)]
    Other,
}

/// What the Worker has to bring.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum WorkKind {
    Web,
    Photo,
    Task,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bid {
    /// The most that the Worker will net.
    pub amount_sats: Amount,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Quorum {
    pub min_approvals: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::EnumString, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Visibility {
    /// After an approval the Oracle publishes the job key, so anyone can read the evidence.
    Public,
    RequesterOnly,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::EnumString, strum::Display, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum EscrowType {
    /// One Oracle, whose release is a preimage.
    #[strum(serialize = "htlc")]
    Htlc,
    /// Any t of up to 5 Oracles, each with a key of its own in the lock.
    #[strum(serialize = "p2pk_quorum")]
    P2pkQuorum,
    /// Any t members of a standing group, which has one key in the lock.
    #[strum(serialize = "p2pk_frost")]
    P2pkFrost,
}

impl EscrowType {
    /// The most Oracles that can be hired under this lock, of `listed` that a request names.
    pub fn largest_panel(self, listed: usize) -> usize {
        if self == Self::Htlc { 1 } else { listed }
    }

    pub fn lock_kind(self) -> LockKind {
        match self {
            Self::Htlc => LockKind::Htlc,
            Self::P2pkQuorum | Self::P2pkFrost => LockKind::P2pk,
        }
    }
}

impl Terms {
    pub fn bid(&self) -> Amount {
        self.bounty.amount_sats
    }

    /// The version of the protocol that the bounty follows.
    pub fn version(&self) -> u64 {
        if self.tries.is_some() { 2 } else { 1 }
    }

    pub fn most_tries(&self) -> u8 {
        self.tries.unwrap_or(1)
    }

    pub fn needs(&self, factor: Factor) -> bool {
        self.verification_requirements.contains(&factor)
    }

    pub fn area(&self) -> Option<Area> {
        Some(Area { centre: self.expected_gps?, radius: self.max_gps_distance_km? })
    }

    pub fn has_private_terms(&self) -> bool {
        self.tlsn_requirements.as_ref().is_some_and(WebRequirements::has_private_terms)
    }

    pub fn batch(&self) -> Option<&Batch> {
        self.tlsn_requirements.as_ref()?.batch.as_ref()
    }

    /// How many things the bid is for, which is one unless they are a batch's pages.
    pub fn pages(&self) -> usize {
        self.batch().map_or(1, Batch::pages)
    }

    /// The domain of a private page.
    pub fn domain_hint(&self) -> Option<&str> {
        self.tlsn_requirements.as_ref()?.domain_hint.as_deref()
    }

    /// Whether the page is behind a login, to which the witness notary has the headers.
    pub fn has_login(&self) -> bool {
        self.tlsn_requirements.as_ref().is_some_and(|web| web.login)
    }

    /// Where the Worker has to be, which is anywhere unless a page's terms say otherwise.
    pub fn wanted_places(&self) -> WantedPlaces {
        self.tlsn_requirements.as_ref().map(|web| web.from.clone()).unwrap_or_default()
    }

    pub fn uses_witness_notary(&self) -> bool {
        self.tlsn_requirements.as_ref().is_some_and(|web| web.notary_keys.is_none())
    }

    /// The kind of evidence that can meet all the factors, if one can.
    pub fn kind(&self) -> Option<WorkKind> {
        use Factor::{AiCheck, C2pa, Fetch, Gps, Nonce, Oracle, Timestamp, Tlsn};
        let is_only = |main: Factor, optional: &[Factor]| {
            self.needs(main) && self.verification_requirements.iter().all(|one| *one == main || optional.contains(one))
        };
        if is_only(Tlsn, &[Fetch, Timestamp, Nonce, Oracle, AiCheck]) {
            Some(WorkKind::Web)
        } else if is_only(C2pa, &[Gps, Timestamp, Nonce, Oracle, AiCheck]) {
            Some(WorkKind::Photo)
        } else {
            is_only(Oracle, &[AiCheck]).then_some(WorkKind::Task)
        }
    }

    pub fn place_of(&self, oracle: PublicKey) -> Option<usize> {
        self.oracle_ids.iter().position(|listed| *listed == oracle)
    }

    /// How many lock keys a quote has.
    pub fn worker_keys(&self) -> usize {
        match self.escrow_type {
            EscrowType::P2pkQuorum => self.oracle_ids.len() - self.quorum.min_approvals + 1,
            EscrowType::Htlc | EscrowType::P2pkFrost => 1,
        }
    }

    /// How many Oracles a selection may have.
    pub fn panel_sizes(&self) -> std::ops::RangeInclusive<usize> {
        let most = if self.batch().is_some() { 1 } else { self.escrow_type.largest_panel(self.oracle_ids.len()) };
        self.quorum.min_approvals..=most
    }

    /// Checks that the terms can be carried out and judged. The error completes "its content …".
    pub(super) fn validate(&self, is_invited: bool) -> Result<(), String> {
        let listed = self.oracle_ids.len();
        let needed = self.quorum.min_approvals;
        let is_frost = self.escrow_type == EscrowType::P2pkFrost;
        let most = if is_frost { crate::frost::MAX_MEMBERS } else { MAX_ORACLES };
        ensure!((1..=MAX_BID).contains(&self.bid().to_u64()), "bids nothing, or more sats than exist");
        ensure!((1..=most).contains(&listed), "lists no Oracle, or more than 5 (15 for a FROST group)");
        ensure!(self.oracle_ids.iter().all_unique(), "lists an Oracle twice");
        ensure!((1..=listed).contains(&needed), "asks for a quorum that its Oracles cannot make");
        ensure!(self.escrow_type != EscrowType::Htlc || needed == 1, "asks for a quorum above 1 under an htlc");
        ensure!(!is_frost || needed > 1, "asks a FROST group for a quorum of 1");
        ensure!((1..=MAX_TRIES).contains(&self.most_tries()), "asks for no try, or for more than 10");

        let is_only_advice = self.verification_requirements.iter().all(|factor| *factor == Factor::AiCheck);
        ensure!(!is_only_advice, "names nothing to verify");
        let is_a_page = self.tlsn_requirements.is_some();
        ensure!(self.needs(Factor::Tlsn) == is_a_page, "has the tlsn factor without its terms, or the reverse");
        let needs_gps = self.needs(Factor::Gps);
        let area_agrees = self.expected_gps.is_some() == needs_gps && self.max_gps_distance_km.is_some() == needs_gps;
        ensure!(area_agrees, "has the gps factor without a place and a radius, or the reverse");
        let is_private = is_invited || self.domain_hint().is_some();
        let is_public = self.visibility == Visibility::Public;
        ensure!(!is_private || !is_public, "is public, but invited or with a private target");

        let Some(web) = &self.tlsn_requirements else { return Ok(()) };
        let namings = [web.target_url.is_some(), web.domain_hint.is_some(), web.batch.is_some()];
        let is_named_once = namings.into_iter().filter(|is_given| *is_given).count() == 1;
        ensure!(is_named_once, "needs either a URL or a domain hint or a batch");
        if let Some(batch) = &web.batch {
            batch.validate(self, web)?;
        }
        if web.has_private_terms() {
            let shows_only_the_domain = web.target_url.is_none()
                && web.body.is_none()
                && web.conditions.is_empty()
                && web.fetch == FetchTerms::default();
            ensure!(shows_only_the_domain, "names no method, and yet more of its page than the domain");
        }
        ensure!(web.notary_keys.as_ref().is_none_or(|keys| !keys.is_empty()), "has an empty list of notaries");
        self.validate_page(web)
    }

    /// Checks a page's terms: as the request has them, and again once a selection has completed a private page's.
    pub(crate) fn validate_page(&self, web: &WebRequirements) -> Result<(), String> {
        ensure!(
            self.needs(Factor::Fetch) || !web.needs_fetch_factor(),
            "has terms that need the fetch factor, without it"
        );
        if web.format() == Format::Tlsnotary {
            ensure!(!web.fetch.follow_redirects, "follows redirects, which TLSNotary's format cannot hold");
            ensure!(!web.login, "has a login, which TLSNotary's format cannot leave out");
            ensure!(web.from.is_anywhere(), "names places, which TLSNotary's format cannot hold");
        } else {
            ensure!(web.notary_keys.is_none(), "names outside notaries, which write only TLSNotary's format");
        }
        if web.login {
            ensure!(self.oracle_ids.len() == 1, "has a login, and more than one Oracle");
            ensure!(self.visibility == Visibility::RequesterOnly, "has a login, and is public");
            ensure!(web.method != Some(Method::Post), "has a login, and is not a GET");
        }
        web.known_target().map_err(|problem| format!("cannot be judged: {problem}"))?;
        Condition::validate_all(&web.conditions).map_err(|problem| format!("cannot be judged: {problem}"))
    }
}
