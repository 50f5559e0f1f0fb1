//! A bounty as a person or a program orders it: in text, and with defaults for all that is left out.

use earnest_evidence::{Area, Condition, Credentials, Method, Target};
use earnest_protocol::message::{EscrowType, Visibility};
use earnest_protocol::requester::{Ask, BadAsk, Page, Wanted};
use nostr::PublicKey;
use serde::{Deserialize, Serialize};

use crate::{Error, EscrowNeed, MintChoice, Node};

const TIME_FOR_A_PROGRAM: u64 = 10 * 60;
const TIME_FOR_A_PERSON: u64 = 60 * 60;

/// It has exactly one of `url`, `photo` and `task`.
#[derive(Clone, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Order {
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
    #[serde(skip)]
    pub credentials: Credentials,
    /// For a photo: where it is to be taken, as in `53.5436,9.9660`.
    pub near: Option<String>,
    /// For a photo: how far from there it may be, in kilometres or as in `500m`.
    pub within: Option<String>,
    /// For a photo: whether the Oracles judge that it shows what was asked for, as they do by default. With `false`, a
    /// picture of anything is paid for.
    pub judged: Option<bool>,
    /// For a photo: the camera also has to sign the job's challenge.
    #[serde(default)]
    pub nonce: bool,
}

fn bad(why: impl ToString) -> Error {
    Error::BadOrder(why.to_string())
}

/// Hex or npub. The error does not repeat the text, which may be a secret key that was pasted by mistake.
pub fn parse_key(text: &str) -> Result<PublicKey, Error> {
    let key = PublicKey::parse(text.trim()).ok().filter(|key| key.xonly().is_ok());
    key.ok_or_else(|| bad("a public key is an npub, or 64 hex digits that are a point of the curve"))
}

/// Each once.
pub fn parse_keys(texts: &[String]) -> Result<Vec<PublicKey>, Error> {
    let (mut keys, mut seen) =
        (texts.iter().map(|text| parse_key(text)).collect::<Result<Vec<_>, _>>()?, std::collections::HashSet::new());
    keys.retain(|key| seen.insert(*key));
    Ok(keys)
}

pub fn parse_conditions(expect: &[String], contains: &[String], regex: &[String]) -> Result<Vec<Condition>, Error> {
    let expected =
        expect.iter().map(|text| Condition::from_expectation(text)).collect::<Result<Vec<_>, _>>().map_err(bad)?;
    let contains = contains.iter().cloned().map(|expression| Condition::Contains { expression });
    let matches = regex.iter().cloned().map(|expression| Condition::Regex { expression });
    let conditions: Vec<_> = expected.into_iter().chain(contains).chain(matches).collect();
    Condition::validate_all(&conditions).map_err(bad).map(|()| conditions)
}

/// A GET, or with a body a POST.
pub fn parse_target(url: &str, post: Option<&str>) -> Result<Target, Error> {
    let url = earnest_net::pasted_url(url, "https")
        .map_err(|error| bad(format!("the page's address is not a URL ({error})")))?;
    Target::new(url, if post.is_some() { Method::Post } else { Method::Get }, post.unwrap_or_default().into())
        .map_err(bad)
}

impl Order {
    /// All that can be checked without a wallet.
    pub fn validate(&self) -> Result<(), Error> {
        self.wanted()?;
        let (oracles, is_invited) = (parse_keys(&self.oracles)?.len(), !parse_keys(&self.invite)?.is_empty());
        let quorum = self.quorum.unwrap_or(1);
        if oracles == 0 {
            Err(bad("name at least one Oracle"))
        } else if !(1..=oracles).contains(&quorum) {
            Err(bad(format!("a quorum of {quorum} cannot be made of {oracles} different Oracles")))
        } else if self.escrow_type == Some(EscrowType::P2pkFrost) && quorum == 1 {
            Err(bad("a FROST escrow needs the group's threshold as its `quorum`"))
        } else if self.visibility == Visibility::Public && (self.private || is_invited) {
            Err(bad("`private` and `invite` need the visibility `requester_only`"))
        } else if self.post.is_some() && !self.credentials.is_empty() {
            Err(BadAsk::CredentialsWithABody.into())
        } else {
            Ok(())
        }
    }

    /// With its description.
    fn wanted(&self) -> Result<(Wanted, String), Error> {
        let conditions = parse_conditions(&self.expect, &self.contains, &self.regex)?;
        if self.url.is_none()
            && (!conditions.is_empty() || self.post.is_some() || self.private || !self.notary_keys.is_empty())
        {
            return Err(bad("conditions, `post`, `private` and notary keys are for a page"));
        }
        if self.photo.is_none()
            && (self.near.is_some() || self.within.is_some() || self.judged == Some(true) || self.nonce)
        {
            return Err(bad("`near`, `within`, `judged` and `nonce` are for a photo"));
        }
        match (&self.url, &self.photo, &self.task) {
            (Some(url), None, None) => {
                let page = Page::public(parse_target(url, self.post.as_deref())?, conditions);
                let notary_keys =
                    self.notary_keys.iter().map(|key| key.parse()).collect::<Result<_, _>>().map_err(bad)?;
                let description = format!("What does {} say?", page.target.server_name());
                Ok((
                    Page { is_private: self.private, notary_keys, credentials: self.credentials.clone(), ..page }
                        .into(),
                    description,
                ))
            }
            (None, Some(description), None) => {
                let area = match (&self.near, &self.within) {
                    (Some(near), Some(within)) => {
                        Some(Area { centre: near.parse().map_err(bad)?, radius: within.parse().map_err(bad)? })
                    }
                    (None, None) => None,
                    _ => return Err(bad("`near` and `within` go together")),
                };
                Ok((Wanted::Photo { area, holds_challenge: self.nonce }, description.clone()))
            }
            (None, None, Some(description)) => Ok((Wanted::Task, description.clone())),
            _ => Err(bad("give exactly one of `url`, `photo` and `task`")),
        }
    }
}

impl Node {
    /// `tell` hears of the mint if the order names none.
    pub async fn ask_for(&self, order: &Order, tell: impl FnOnce(&MintChoice)) -> Result<Ask, Error> {
        order.validate()?;
        let ((wanted, description), quorum) = (order.wanted()?, order.quorum.unwrap_or(1));
        let escrow_type = order.escrow_type.unwrap_or(EscrowType::P2pkQuorum);
        let oracles = parse_keys(&order.oracles)?;
        let wants_one_of_all = order.quorum == Some(1) && order.escrow_type == Some(EscrowType::P2pkQuorum);
        let mint = match &order.mint {
            Some(named) => {
                let mint = earnest_wallet::parse_mint_url(named)?;
                self.learn_the_software(&mint).await;
                mint
            }
            None => {
                let need = EscrowNeed { bid: order.bid.into(), escrow_type, oracles: &oracles, quorum };
                let viewer = self.settings.viewer.unwrap_or(self.public_key());
                self.choose_mint(need, Some(viewer)).await.inspect(tell)?.mint
            }
        };
        Ok(Ask {
            description,
            wanted,
            is_judged: order.photo.is_some() && order.judged != Some(false),
            ai_check: order.ai_check,
            invited: parse_keys(&order.invite)?,
            bid: order.bid.into(),
            oracles,
            quorum,
            hires_no_spares: quorum == 1 && !wants_one_of_all,
            escrow_type,
            max_oracle_fee: order.max_fee.unwrap_or(order.bid.div_ceil(10)).into(),
            visibility: order.visibility,
            mint,
            relays: self.settings.relays.clone(),
            time_allowed: order.deadline.unwrap_or(if order.url.is_some() {
                TIME_FOR_A_PROGRAM
            } else {
                TIME_FOR_A_PERSON
            }),
            compare_for: order.wait.unwrap_or(0),
        })
    }
}
