//! A new bounty as flags and JSON give it, and the one place where that text is parsed.

use earnest_evidence::{Credentials, Format, Headers, Redirects, WantedPlaces};
use earnest_protocol::message::{EscrowType, Visibility};
use earnest_protocol::requester::{BadAsk, Page};
use nostr::PublicKey;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::claim_fields::{bad, parse_area, parse_conditions, parse_statuses, parse_target};
use crate::trusted_oracles::none_is_trusted;
use crate::{Error, MAX_LISTED_ORACLES, NewBounty, NotaryKey, OraclePanel, Photo, Result, Work, input};

/// The fields of a new bounty. Give exactly one of `url`, `photo` and `task`.
// A hash of this JSON is stored with an idempotency key, so a field that is added has to be left out while it is unset.
#[derive(Clone, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BountyFields {
    /// The page to prove. Unless it is `private` or `invite` is given, it is published, so it must hold no secret.
    pub url: Option<String>,
    /// What a new photo is to show. It has to come from a camera that signs its pictures.
    pub photo: Option<String>,
    /// Anything else, which the Oracles judge by this description.
    pub task: Option<String>,
    /// The most that the Worker is paid, in sats. Fees come on top. Only a dry run can do without it.
    pub bid: Option<u64>,
    /// The Oracles that you trust to judge, as hex or npub. By default the first 5 that the home trusts.
    #[serde(default)]
    pub oracles: Vec<String>,
    /// Who may read the evidence once it is approved. By default `requester_only`.
    pub visibility: Option<Visibility>,
    /// How many Oracles have to approve. By default only one of them is hired. Above 1, all are. With 1, all are if
    /// `escrow_type` is also given as `p2pk_quorum`.
    pub quorum: Option<usize>,
    /// `p2pk_frost` if the Oracles are a FROST group. By default `p2pk_quorum`. Few mints are safe for `htlc`.
    pub escrow_type: Option<EscrowType>,
    /// The seconds allowed for quotes, and then again for the work. By default 600 for a page, else 3600. A page
    /// with no deadline is also given up if nobody answers within 25.
    pub deadline: Option<u64>,
    /// The most Workers that are hired, one after another, for one Oracle fee. By default 3 for a page, else 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tries: Option<u8>,
    /// Collect quotes for this many seconds, and take the cheapest of the Workers with the best record.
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
    /// For a page: values to take out of the answer, each as `NAME=css:SELECTOR[@ATTRIBUTE]`, `NAME=json:PATH`,
    /// `NAME=ld:PATH` for the page's JSON-LD, or `NAME=regex:PATTERN`. One that matches nothing fails the bounty.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pick: Vec<String>,
    /// For a page: the statuses that count as an answer, as in `200,404`, `4xx` or `any`. By default `2xx`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<String>,
    /// For a page: where the Worker's address has to be, as countries such as `DE` or networks such as `AS3320`. Any one
    /// of them will do.
    #[serde(default, skip_serializing_if = "Vec::is_empty", deserialize_with = "one_or_many")]
    pub from: Vec<String>,
    /// For a page: request headers, each as `Name: value`. They are part of the proof, so they must hold no secret.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub headers: Vec<String>,
    /// For a page: secret headers for a GET, each as `Name: value`. Only the one Oracle gets them, and the Worker does
    /// not see the answer.
    #[serde(default, skip_serializing_if = "SecretHeaders::is_empty")]
    #[schemars(with = "Vec<String>")]
    pub notary_headers: SecretHeaders,
    /// For a page: prove the first answer. By default up to 5 redirects are followed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub no_redirects: bool,
    /// For a page: the proof's format, by default `cose`. With `tlsnotary` no redirect is followed, and the site has to
    /// offer TLS 1.2.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub format: Option<Format>,
    /// For a page: post nothing, but fetch it from this machine, and give the status, the values, each condition's
    /// outcome and the cost. It is free, and proves nothing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub dry_run: bool,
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
    /// For a photo: how far from there it may be, as in `500m` or `2km`.
    pub within: Option<String>,
    /// For a photo: whether the Oracles judge that it shows what was asked for, as they do by default. With `false`, a
    /// picture of anything is paid for.
    pub judged: Option<bool>,
    /// For a photo: the camera also has to sign the bounty's challenge.
    #[serde(default)]
    pub nonce: bool,
}

/// Secret headers as a field. JSON can give them, but they reach neither an error nor the JSON that is hashed.
#[derive(Clone, Default)]
pub struct SecretHeaders(pub Credentials);

impl SecretHeaders {
    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Serialize for SecretHeaders {
    /// A stored hash of the headers themselves would let a weak password be guessed.
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str("withheld")
    }
}

impl<'de> Deserialize<'de> for SecretHeaders {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Serde's own error for a value of the wrong type would quote that value.
        let Ok(lines) = Vec::<String>::deserialize(serde_json::Value::deserialize(deserializer)?) else {
            return Err(de::Error::custom("secret headers are a list of texts, each as `Name: value`"));
        };
        lines.join("\n").parse().map(Self).map_err(de::Error::custom)
    }
}

/// Reads a list of texts, or one text in its place.
fn one_or_many<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    serde_with::As::<serde_with::OneOrMany<serde_with::Same>>::deserialize(deserializer)
}

impl BountyFields {
    /// Parses the fields. `usual_oracles` judge the bounty if the fields name none.
    pub fn parse(&self, usual_oracles: &[PublicKey]) -> Result<NewBounty> {
        if self.dry_run {
            return Err(Error::usage("a dry run posts no bounty"));
        }
        let work = self.work()?;
        let Some(bid) = self.bid.filter(|bid| *bid > 0) else {
            return Err(bad("bid")("give a bid of 1 sat or more, which is the most that the Worker is paid"));
        };
        let visibility = self.visibility.unwrap_or(Visibility::RequesterOnly);
        let oracles = self.listed_oracles(usual_oracles)?;
        if oracles.is_empty() {
            return Err(none_is_trusted().in_field("oracles"));
        }
        let invited = input::keys(&self.invite).map_err(bad("invite"))?;
        let panel = OraclePanel::new(oracles, self.quorum, self.escrow_type)?;
        if visibility == Visibility::Public && (self.private || !invited.is_empty()) {
            return Err(bad("visibility")(
                "the proof cannot be public if the address is private, or the Workers are invited",
            ));
        }
        let mint = self.mint.as_deref().map(earnest_wallet::parse_mint_url).transpose();
        Ok(NewBounty {
            invited,
            ai_check: self.ai_check,
            deadline: self.deadline,
            tries: self.tries,
            wait: self.wait.unwrap_or(0),
            max_fee: self.max_fee,
            mint: mint.map_err(|fault| Error::from(fault).in_field("mint"))?,
            ..NewBounty::new(work, bid, panel, visibility)
        })
    }

    /// The Oracles that the fields name, or else as many of the usual ones as a request can list.
    pub(super) fn listed_oracles(&self, usual_oracles: &[PublicKey]) -> Result<Vec<PublicKey>> {
        if !self.oracles.is_empty() {
            return input::keys(&self.oracles).map_err(bad("oracles"));
        }
        // A group is of no use with some of its members left out.
        if self.escrow_type == Some(EscrowType::P2pkFrost) {
            return Ok(usual_oracles.to_vec());
        }
        Ok(usual_oracles.iter().take(MAX_LISTED_ORACLES).copied().collect())
    }

    pub(super) fn outside_notaries(&self) -> Result<Vec<NotaryKey>> {
        self.notary_keys.iter().map(|key| key.parse().map_err(bad("notary_keys"))).collect()
    }

    fn work(&self) -> Result<Work> {
        if self.url.is_none()
            && let Some(field) = self.first_field_for_a_page()
        {
            return Err(bad(field)(format!("`{field}` is for a page")));
        }
        let has_photo_fields = self.near.is_some() || self.within.is_some() || self.judged == Some(true) || self.nonce;
        if has_photo_fields && self.photo.is_none() {
            return Err(Error::usage("`near`, `within`, `judged` and `nonce` are for a photo"));
        }
        match (&self.url, &self.photo, &self.task) {
            (Some(url), None, None) => Ok(Work::Page(self.page(url)?.into())),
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

    fn first_field_for_a_page(&self) -> Option<&'static str> {
        let fields = [
            ("expect", !self.expect.is_empty()),
            ("contains", !self.contains.is_empty()),
            ("regex", !self.regex.is_empty()),
            ("pick", !self.pick.is_empty()),
            ("status", self.status.is_some()),
            ("from", !self.from.is_empty()),
            ("headers", !self.headers.is_empty()),
            ("notary_headers", !self.notary_headers.is_empty()),
            ("no_redirects", self.no_redirects),
            ("format", self.format.is_some()),
            ("post", self.post.is_some()),
            ("private", self.private),
            ("notary_keys", !self.notary_keys.is_empty()),
        ];
        fields.into_iter().find(|(_, is_given)| *is_given).map(|(name, _)| name)
    }

    fn page(&self, url: &str) -> Result<Page> {
        if self.post.is_some() && !self.credentials.is_empty() {
            return Err(Error::usage(BadAsk::CredentialsWithABody));
        }
        if self.format == Some(Format::Cose) && !self.notary_keys.is_empty() {
            return Err(bad("format")("outside notaries write only the format `tlsnotary`; leave `format` out"));
        }
        let headers = Headers::from_lines(&self.headers).map_err(bad("headers"))?;
        let redirects = if self.no_redirects { Redirects::None } else { Redirects::Follow };
        Ok(Page {
            target: parse_target(url, self.post.as_deref())?.with_headers(headers).with_redirects(redirects),
            conditions: parse_conditions(&self.expect, &self.contains, &self.regex, &self.pick)?,
            statuses: parse_statuses(self.status.as_deref())?,
            from: WantedPlaces::parse(&self.from).map_err(bad("from"))?,
            format: self.format.unwrap_or_default(),
            is_private: self.private,
            notary_keys: self.outside_notaries()?,
            credentials: self.credentials.clone(),
            notary_headers: self.notary_headers.0.clone(),
            batch: None,
        })
    }
}
