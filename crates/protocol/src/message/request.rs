//! The request: the terms that everything else in a query refers to.

use std::collections::HashSet;

use cashu::{Amount, MintUrl};
use earnest_evidence::tlsn::NotaryKey;
use earnest_evidence::{Condition, Method, Target};
use nostr::{JsonUtil, Keys, PublicKey, Timestamp};
use serde::{Deserialize, Serialize};
use url::Url;

use super::envelope::{Draft, Tags};
use super::{MAX_URLS, MessageType, REQUEST_KIND, payload};
use crate::{Env, Ignored, Inbound, QueryId, Signed};

const MAX_REQUEST: usize = 8192;
const MAX_LABEL: usize = 255;
const MAX_ORACLES: usize = 5;
const MAX_FROST_ORACLES: usize = 15;
/// All the sats that there will ever be. Sums of such amounts stay far inside 64 bits.
const MAX_BID: u64 = 2_100_000_000_000_000;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Request {
    pub terms: Terms,
    pub relays: Vec<Url>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Terms {
    pub description: String,
    pub verification_requirements: Vec<Factor>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tlsn_requirements: Option<WebRequirements>,
    pub bounty: Bounty,
    pub oracle_ids: Vec<PublicKey>,
    pub quorum: Quorum,
    pub visibility: Visibility,
    pub mint: MintUrl,
    pub escrow_type: EscrowType,
    pub expires_at: Timestamp,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Factor {
    Tlsn,
    Timestamp,
    Nonce,
    /// Any that this version cannot judge.
    #[serde(other)]
    Other,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct WebRequirements {
    /// Absent for a private target.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target_url: Option<Url>,
    pub method: Method,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub body: Option<String>,
    pub conditions: Vec<Condition>,
    /// Outside notaries. When absent, an Oracle takes only its own witness notary.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub notary_keys: Option<Vec<NotaryKey>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bounty {
    /// The most that the Worker will net.
    pub amount_sats: Amount,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Quorum {
    pub min_approvals: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Visibility {
    /// After an approval the Oracle publishes the job key, so anyone can read the evidence.
    Public,
    RequesterOnly,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EscrowType {
    Htlc,
    P2pkQuorum,
    P2pkFrost,
}

impl WebRequirements {
    pub fn new(target: &Target, conditions: Vec<Condition>) -> Self {
        let body = Some(target.body().to_owned()).filter(|body| !body.is_empty());
        Self { target_url: Some(target.url().clone()), method: target.method(), body, conditions, notary_keys: None }
    }

    fn target(&self) -> Option<Result<Target, earnest_evidence::BadTarget>> {
        self.target_url.clone().map(|url| Target::new(url, self.method, self.body.clone().unwrap_or_default()))
    }
}

impl Terms {
    pub fn bid(&self) -> Amount {
        self.bounty.amount_sats
    }

    /// What is to be fetched, if these terms are of the kind that this version carries out: an open web request
    /// under an `htlc`, with no factor that a presentation cannot meet.
    pub fn web_job(&self) -> Option<(Target, &WebRequirements)> {
        let is_supported =
            self.escrow_type == EscrowType::Htlc && !self.verification_requirements.contains(&Factor::Other);
        let web = self.tlsn_requirements.as_ref().filter(|_| is_supported)?;
        Some((web.target()?.ok()?, web))
    }

    fn validate(&self) -> Result<(), Ignored> {
        let require = |condition, problem| Ignored::content(problem).unless(condition);
        let (listed, needed) = (self.oracle_ids.len(), self.quorum.min_approvals);
        let most = if self.escrow_type == EscrowType::P2pkFrost { MAX_FROST_ORACLES } else { MAX_ORACLES };
        require((1..=MAX_BID).contains(&self.bid().to_u64()), "bids nothing, or more sats than exist")?;
        require((1..=most).contains(&listed), "lists no Oracle, or too many")?;
        require(self.oracle_ids.iter().collect::<HashSet<_>>().len() == listed, "lists an Oracle twice")?;
        require((1..=listed).contains(&needed), "asks for a quorum that its Oracles cannot make")?;
        require(self.escrow_type != EscrowType::Htlc || needed == 1, "asks for a quorum above 1 under an htlc")?;
        require(!self.verification_requirements.is_empty(), "names nothing to verify")?;
        let wants_tlsn = self.verification_requirements.contains(&Factor::Tlsn);
        require(
            wants_tlsn == self.tlsn_requirements.is_some(),
            "has the tlsn factor without its terms, or the reverse",
        )?;

        let Some(web) = &self.tlsn_requirements else { return Ok(()) };
        let unusable = |problem: &dyn std::error::Error| Ignored::Content(format!("cannot be judged: {problem}"));
        web.target().transpose().map_err(|problem| unusable(&problem))?;
        Condition::validate_all(&web.conditions).map_err(|problem| unusable(&problem))
    }

    /// What the `i` tag may say, best first.
    fn labels(&self) -> impl Iterator<Item = &str> {
        let url = self.tlsn_requirements.as_ref().and_then(|web| web.target_url.as_ref());
        let labels = [url.map(Url::as_str), Some(&self.description), url.and_then(Url::host_str)];
        labels.into_iter().flatten().filter(|label| label.len() <= MAX_LABEL)
    }

    fn parameters(&self) -> [[String; 2]; 2] {
        let oracles: Vec<_> = self.oracle_ids.iter().map(PublicKey::to_hex).collect();
        [["oracle_ids".into(), oracles.join(",")], ["quorum".into(), self.quorum.min_approvals.to_string()]]
    }
}

impl Request {
    /// Fails for just the reasons that would make others ignore it.
    pub fn sign(self, keys: &Keys, env: &mut Env) -> Result<Signed<Self>, Ignored> {
        let terms = &self.terms;
        let mut draft = Draft::new(REQUEST_KIND).tag(["i", terms.labels().next().unwrap_or_default(), "text"]);
        for [name, value] in terms.parameters() {
            draft = draft.tag(["param", &name, &value]);
        }
        draft = draft
            .tag(["bid", &terms.bid().to_string()])
            .tag(["relays"].into_iter().chain(self.relays.iter().map(Url::as_str)));
        let draft = terms.oracle_ids.iter().copied().fold(draft, Draft::oracle);
        Self::read(&Inbound::new(draft.sign(payload::encode(terms), keys, env))?)
    }

    pub fn read(inbound: &Inbound) -> Result<Signed<Self>, Ignored> {
        let tags = inbound.expect(MessageType::Request, inbound.query(), &[inbound.author()])?;
        Ignored::TooLarge.unless(inbound.event().as_json().len() <= MAX_REQUEST)?;
        Ignored::Unwanted("invited requests are not supported").unless(tags.optional("encrypted")?.is_none())?;
        let terms: Terms = payload::decode(&inbound.event().content)?;
        terms.validate()?;
        check_tags_agree(tags, &terms)?;
        let relays = tags.one("relays")?.iter().map(|url| url.parse().ok()).collect::<Option<Vec<Url>>>();
        let relays = relays.filter(|relays| (1..=MAX_URLS).contains(&relays.len())).ok_or(Ignored::Tag("relays"))?;
        Ok(inbound.with(Self { terms, relays }))
    }
}

fn check_tags_agree(tags: Tags, terms: &Terms) -> Result<(), Ignored> {
    let label = tags.value("i")?;
    Ignored::Tag("i").unless(terms.labels().any(|allowed| allowed == label))?;
    Ignored::Tag("bid").unless(tags.value("bid")? == terms.bid().to_string())?;
    for expected in terms.parameters() {
        let given: Vec<_> = tags.all("param").filter(|parameter| parameter.first() == expected.first()).collect();
        Ignored::Tag("param").unless(given == [&expected])?;
    }
    terms.oracle_ids.iter().try_for_each(|oracle| tags.require_party(*oracle))
}

impl Signed<Request> {
    pub fn id(&self) -> QueryId {
        QueryId(self.event.id)
    }
}
