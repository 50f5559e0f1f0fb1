//! A new bounty as flags and JSON give it, and the one place where that text is parsed.

use earnest_evidence::{Area, Condition, Credentials, Method, Target};
use earnest_protocol::message::{EscrowType, Visibility};
use earnest_protocol::requester::{BadAsk, Page};
use nostr::PublicKey;
use serde::{Deserialize, Serialize};

use crate::{Error, NewBounty, OraclePanel, Photo, Result, Work, input};

/// The fields of a new bounty. Give exactly one of `url`, `photo` and `task`.
// A hash of this JSON is stored with an idempotency key, so a field that is added has to be left out while it is unset.
#[derive(Clone, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BountyFields {
    /// The page to prove. Unless it is `private` or `invite` is given, it is published, so it must hold no secret.
    pub url: Option<String>,
    /// What a new photo is to show. It has to come from a camera that signs its pictures.
    pub photo: Option<String>,
    /// Anything else, which the Oracles judge by this description.
    pub task: Option<String>,
    /// The most that the Worker is paid, in sats. Fees come on top.
    pub bid: u64,
    /// The Oracles that you trust to judge, as hex or npub.
    #[serde(default)]
    pub oracles: Vec<String>,
    /// Who may read the evidence once it is approved.
    pub visibility: Visibility,
    /// How many Oracles have to approve. By default only one of them is hired. Above 1, all are. With 1, all are if
    /// `escrow_type` is also given as `p2pk_quorum`.
    pub quorum: Option<usize>,
    /// `p2pk_frost` if the Oracles are a FROST group. By default `p2pk_quorum`. Few mints are safe for `htlc`.
    pub escrow_type: Option<EscrowType>,
    /// The seconds allowed for quotes, and then again for the work. By default 600 for a page, else 3600.
    pub deadline: Option<u64>,
    /// Collect quotes for this many seconds and take the cheapest, rather than the first.
    pub wait: Option<u64>,
    /// The most that each Oracle may charge, in sats. By default a tenth of the bid.
    pub max_fee: Option<u64>,
    /// The mint that holds the escrow. By default the best ranked of those at which the wallet can pay, and that
    /// the Oracles serve.
    pub mint: Option<String>,
    /// Only these Workers can read the request and quote.
    #[serde(default)]
    pub invite: Vec<String>,
    /// Have the Oracles' programs look at the result too, and add warnings.
    #[serde(default)]
    pub ai_check: bool,
    /// For a page: JSON values that the answer must have, as in `order.status=paid`. A path alone has to exist.
    #[serde(default)]
    pub expect: Vec<String>,
    /// For a page: texts that the answer must hold.
    #[serde(default)]
    pub contains: Vec<String>,
    /// For a page: regular expressions that must match in the answer.
    #[serde(default)]
    pub regex: Vec<String>,
    /// For a page: the request is a POST with this body.
    pub post: Option<String>,
    /// For a page: publish only the URL's domain. The selected Worker and the Oracles get the rest of the URL, the
    /// body and the conditions.
    #[serde(default)]
    pub private: bool,
    /// For a page: outside notaries that you trust, in hex, in place of the Oracles' own.
    #[serde(default)]
    pub notary_keys: Vec<String>,
    /// For a page: secret headers for the Worker alone. JSON cannot give them.
    #[serde(skip)]
    pub credentials: Credentials,
    /// For a photo: where it is to be taken, as in `53.5436,9.9660`.
    pub near: Option<String>,
    /// For a photo: how far from there it may be, in kilometres or as in `500m`.
    pub within: Option<String>,
    /// For a photo: whether the Oracles judge that it shows what was asked for, as they do by default. With `false`, a
    /// picture of anything is paid for.
    pub judged: Option<bool>,
    /// For a photo: the camera also has to sign the bounty's challenge.
    #[serde(default)]
    pub nonce: bool,
}

impl BountyFields {
    /// Parses the fields. `usual_oracles` judge the bounty if the fields name none.
    pub fn parse(&self, usual_oracles: &[PublicKey]) -> Result<NewBounty> {
        let work = self.work()?;
        let oracles = if self.oracles.is_empty() { usual_oracles.to_vec() } else { input::keys(&self.oracles)? };
        let invited = input::keys(&self.invite)?;
        let panel = OraclePanel::new(oracles, self.quorum, self.escrow_type)?;
        if self.visibility == Visibility::Public && (self.private || !invited.is_empty()) {
            return Err(Error::usage("`private` and `invite` need the visibility `requester_only`"));
        }
        Ok(NewBounty {
            invited,
            ai_check: self.ai_check,
            deadline: self.deadline,
            wait: self.wait.unwrap_or(0),
            max_fee: self.max_fee,
            mint: self.mint.as_deref().map(earnest_wallet::parse_mint_url).transpose()?,
            ..NewBounty::new(work, self.bid, panel, self.visibility)
        })
    }

    fn work(&self) -> Result<Work> {
        let conditions = parse_conditions(&self.expect, &self.contains, &self.regex)?;
        let has_page_fields =
            !conditions.is_empty() || self.post.is_some() || self.private || !self.notary_keys.is_empty();
        if has_page_fields && self.url.is_none() {
            return Err(Error::usage("conditions, `post`, `private` and notary keys are for a page"));
        }
        let has_photo_fields = self.near.is_some() || self.within.is_some() || self.judged == Some(true) || self.nonce;
        if has_photo_fields && self.photo.is_none() {
            return Err(Error::usage("`near`, `within`, `judged` and `nonce` are for a photo"));
        }
        match (&self.url, &self.photo, &self.task) {
            (Some(url), None, None) => Ok(Work::Page(self.page(url, conditions)?.into())),
            (None, Some(description), None) => Ok(Work::Photo(Photo {
                description: description.clone(),
                area: parse_area(self.near.as_deref(), self.within.as_deref())?,
                is_judged: self.judged.unwrap_or(true),
                holds_challenge: self.nonce,
            })),
            (None, None, Some(description)) => Ok(Work::Task(description.clone())),
            _ => Err(Error::usage("give exactly one of `url`, `photo` and `task`")),
        }
    }

    fn page(&self, url: &str, conditions: Vec<Condition>) -> Result<Page> {
        if self.post.is_some() && !self.credentials.is_empty() {
            return Err(Error::usage(BadAsk::CredentialsWithABody));
        }
        Ok(Page {
            is_private: self.private,
            notary_keys: self.notary_keys.iter().map(|key| key.parse().map_err(Error::usage)).collect::<Result<_>>()?,
            credentials: self.credentials.clone(),
            ..Page::public(parse_target(url, self.post.as_deref())?, conditions)
        })
    }
}

pub(crate) fn parse_area(near: Option<&str>, within: Option<&str>) -> Result<Option<Area>> {
    if near.is_some() != within.is_some() {
        return Err(Error::usage("`near` and `within` go together"));
    }
    let Some((near, within)) = near.zip(within) else { return Ok(None) };
    Ok(Some(Area { centre: near.parse().map_err(Error::usage)?, radius: within.parse().map_err(Error::usage)? }))
}

pub(crate) fn parse_conditions(expect: &[String], contains: &[String], regex: &[String]) -> Result<Vec<Condition>> {
    let mut conditions = Vec::new();
    for text in expect {
        conditions.push(Condition::from_expectation(text).map_err(Error::usage)?);
    }
    conditions.extend(contains.iter().cloned().map(|expression| Condition::Contains { expression }));
    conditions.extend(regex.iter().cloned().map(|expression| Condition::Regex { expression }));
    Condition::validate_all(&conditions).map_err(Error::usage)?;
    Ok(conditions)
}

/// A GET of the URL, or with a body a POST.
pub(crate) fn parse_target(url: &str, post: Option<&str>) -> Result<Target> {
    let url = earnest_net::pasted_url(url, "https")
        .map_err(|error| Error::usage(format!("the page's address is not a URL ({error})")))?;
    let method = if post.is_some() { Method::Post } else { Method::Get };
    Target::new(url, method, post.unwrap_or_default().into()).map_err(Error::usage)
}
