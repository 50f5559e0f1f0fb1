//! What a mint says of itself and of its keysets.

use std::cmp::Reverse;

use cashu::nut02::ShortKeysetId;
use cashu::{CurrencyUnit, Id, KeySetInfo};
use earnest_mints::Features;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::MintError;

/// What CDK and Nutshell allow, and the most that is sent whatever a mint says.
const MAX_ARRAY_LENGTH: usize = 1000;
/// Without a state check and a restore, a lost reply would be lost money.
const NUTS_FOR_RECOVERY: [u8; 2] = [7, 9];
/// Proofs are not left in a keyset that expires within this time, if there is another.
const EXPIRES_SOON: u64 = 30 * 24 * 60 * 60;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Profile {
    /// The name that the mint gives itself.
    pub name: Option<String>,
    /// The software that it says it runs, as in `Nutshell/0.21.0`.
    #[serde(default)]
    pub version: Option<String>,
    pub nuts: Vec<u8>,
    pub max_array_length: usize,
    /// How many seconds its clock was from ours, if it publishes one.
    pub clock_offset: Option<u64>,
    pub keysets: Vec<KeySetInfo>,
    pub fetched_at: u64,
    /// When the wallet fetched the profile or took it from its store. Keysets' expiries are judged by this time.
    #[serde(skip)]
    pub(crate) read_at: u64,
}

impl Default for Profile {
    fn default() -> Self {
        Self {
            name: None,
            version: None,
            nuts: Vec::new(),
            max_array_length: MAX_ARRAY_LENGTH,
            clock_offset: None,
            keysets: Vec::new(),
            fetched_at: 0,
            read_at: 0,
        }
    }
}

impl Profile {
    /// Reads a mint's `/v1/info`, which was asked for at `asked_at` and had arrived by `now`.
    pub(super) fn new(info: &Value, keysets: Vec<KeySetInfo>, asked_at: u64, now: u64) -> Result<Self, MintError> {
        let is_on = |setting: &Value| setting["supported"] != false && setting["disabled"] != true;
        let listed = info["nuts"].as_object().ok_or(MintError::BadReply("it lists no NUTs"))?;
        let turned_on = listed.iter().filter(|(_, setting)| is_on(setting));
        let most_items = info["max_array_length"].as_u64().unwrap_or(u64::MAX);
        let profile = Self {
            name: info["name"].as_str().map(|name| earnest_net::printable(name, 100)),
            version: info["version"].as_str().map(|version| earnest_net::printable(version, 100)),
            nuts: turned_on.filter_map(|(number, _)| number.parse().ok()).collect(),
            max_array_length: most_items.clamp(2, MAX_ARRAY_LENGTH as u64) as usize,
            clock_offset: info["time"].as_u64().map(|time| asked_at.saturating_sub(time).max(time.saturating_sub(now))),
            keysets,
            fetched_at: now,
            read_at: now,
        };
        for nut in NUTS_FOR_RECOVERY {
            profile.require(nut)?;
        }
        Ok(profile)
    }

    pub fn features(&self) -> Features {
        let issues_sats = self.keysets.iter().any(|keyset| keyset.unit == CurrencyUnit::Sat);
        Features::new(self.version.as_deref(), self.nuts.iter().copied().map(u16::from), issues_sats)
    }

    /// Whether the mint has been asked which software it runs. Until then [`Self::features`] takes it for an unknown one.
    pub fn knows_the_software(&self) -> bool {
        self.fetched_at > 0
    }

    pub(crate) fn require(&self, nut: u8) -> Result<(), MintError> {
        if self.nuts.contains(&nut) { Ok(()) } else { Err(MintError::Unsupported(nut)) }
    }

    pub(crate) fn keyset(&self, id: Id) -> Option<&KeySetInfo> {
        self.keysets.iter().find(|keyset| keyset.id == id)
    }

    /// The one keyset that a token's short id stands for. `None` also if it fits two.
    pub(crate) fn keyset_named(&self, short_id: &ShortKeysetId) -> Option<&KeySetInfo> {
        let prefix = short_id.to_bytes();
        self.keysets.iter().filter(|keyset| keyset.id.to_bytes().starts_with(&prefix)).exactly_one().ok()
    }

    /// The keyset to issue new proofs in. Lasting comes before cheap: a fee is small, and an expiry takes everything.
    pub fn best_keyset(&self, unit: &CurrencyUnit, needed_until: u64) -> Option<&KeySetInfo> {
        let expiry = |keyset: &KeySetInfo| keyset.final_expiry.unwrap_or(u64::MAX);
        let usable =
            self.keysets.iter().filter(|keyset| keyset.active && keyset.unit == *unit && expiry(keyset) > needed_until);
        usable.min_by_key(|keyset| (self.expires_soon(keyset), keyset.input_fee_ppk, Reverse(expiry(keyset))))
    }

    /// What new sats cost to spend.
    pub fn sat_fee_ppk(&self) -> Option<u64> {
        self.best_keyset(&CurrencyUnit::Sat, 0).map(|keyset| keyset.input_fee_ppk)
    }

    pub(crate) fn expired(&self) -> impl Iterator<Item = Id> {
        let has_expired = |keyset: &&KeySetInfo| keyset.final_expiry.is_some_and(|expiry| expiry <= self.read_at);
        self.keysets.iter().filter(has_expired).map(|keyset| keyset.id)
    }

    pub(crate) fn expires_soon(&self, keyset: &KeySetInfo) -> bool {
        keyset.final_expiry.is_some_and(|expiry| expiry < self.read_at + EXPIRES_SOON)
    }
}
