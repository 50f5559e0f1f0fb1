//! A Worker's word that it is online, and on what terms. It proves that the key signed it, and nothing else.

use earnest_evidence::Place;
use nostr::{Event, Kind, PublicKey, Timestamp};
use serde::{Deserialize, Serialize};

use super::addressable::Addressable;
use super::{MAX_URLS, payload};
use crate::worker::Policy;
use crate::{Amount, Env, Ignored, MintUrl, Result, Signed};

/// The most Oracles, and the most domains, in a listing.
const MAX_ITEMS: usize = 16;

#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct WorkerListing {
    /// `false` withdraws the listing.
    pub online: bool,
    /// Where its Oracles have told it that it is.
    pub place: Option<Place>,
    pub min_price_sats: Amount,
    /// What it quotes whenever the bid covers it. Without this it quotes the whole bid.
    pub price_sats: Option<Amount>,
    pub oracles: Vec<PublicKey>,
    pub mints: Vec<MintUrl>,
    /// If there are any, it fetches only from these and those under them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub domains: Vec<String>,
    #[serde(default)]
    pub allows_post: bool,
    #[serde(default)]
    pub allows_logins: bool,
}

impl WorkerListing {
    pub const KIND: Kind = Kind::Custom(30089);
    /// The seconds for which a listing holds, and so for which a Worker that has crashed is still shown.
    pub const LIFETIME: u64 = 10 * 60;
    const FORM: Addressable = Addressable { kind: Self::KIND, lifetime: Self::LIFETIME, max_bytes: 16 << 10 };

    /// The listing of a Worker with this policy. A list that is too long is cut short, which only understates its offer.
    pub fn new(policy: &Policy, place: Option<Place>) -> Self {
        Self {
            online: true,
            place,
            min_price_sats: policy.least_price,
            price_sats: policy.price.map(|price| price.max(policy.least_price)),
            oracles: policy.oracles.iter().take(MAX_ITEMS).copied().collect(),
            mints: policy.mints.iter().take(MAX_URLS).cloned().collect(),
            domains: policy.allowed_domains.iter().take(MAX_ITEMS).cloned().collect(),
            allows_post: policy.allow_post,
            allows_logins: policy.allow_logins,
        }
    }

    /// What replaces a listing, and says nothing of the Worker.
    pub fn withdrawn() -> Self {
        Self { online: false, ..Self::new(&Policy::default(), None) }
    }

    /// Signs the listing, and fails for just the reasons that would make others ignore it.
    pub fn sign(&self, env: &mut Env) -> Result<Signed<Self>> {
        Self::read(Self::FORM.sign(payload::encode(self), env), env.now)
    }

    /// Reads a listing that holds at this time.
    pub fn read(event: Event, now: Timestamp) -> Result<Signed<Self>> {
        let body: Self = Self::FORM.read(&event, now)?;
        let is_short = body.oracles.len().max(body.domains.len()) <= MAX_ITEMS && body.mints.len() <= MAX_URLS;
        ensure!(is_short, Ignored::content("has too long a list"));
        Ok(Signed { event, body })
    }
}
