//! A trusted mint: what it says of itself, and the calls that it answers.

pub(crate) mod base64_id;
mod client;
mod error;
mod profile;
mod quote;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use cashu::{CurrencyUnit, Id, KeySet, KeySetInfo, Keys, MintUrl, PublicKey};
pub(crate) use client::{BlindSignatures, MELT_PATH, MINT_PATH, MintClient, SWAP_PATH};
pub(crate) use error::ErrorClass;
pub use error::MintError;
pub use profile::Profile;
pub(crate) use quote::{QuoteReply, QuoteState, QuoteSubscription};

use crate::store::Store;
use crate::wallet::MintLock;
use crate::{Error, Result, Wallet};

/// Keysets change seldom, and a stale copy only costs one refused request.
pub(crate) const PROFILE_LIFETIME: u64 = 60 * 60;

/// Reads a mint's URL as people type it, and gives the one spelling that the wallet knows it by.
pub fn parse_mint_url(text: &str) -> Result<MintUrl> {
    earnest_net::base_url(text).and_then(|url| url.parse().ok()).ok_or(Error::BadMintUrl)
}

/// A mint for the length of one operation.
pub(crate) struct Mint<'w> {
    pub wallet: &'w Wallet,
    pub store: &'w Store,
    pub url: MintUrl,
    pub client: MintClient<'w>,
    pub profile: Profile,
    /// Whether the profile was fetched for this operation.
    pub is_fresh: bool,
    keys: HashMap<Id, Arc<Keys>>,
    _lock: Option<MintLock>,
}

/// The keyset that new proofs are issued in.
pub(crate) struct OutputKeyset {
    pub info: KeySetInfo,
    /// The amounts that the keyset has keys for, in ascending order.
    pub denominations: Vec<u64>,
}

impl<'w> Mint<'w> {
    /// A trusted mint as it is stored, with no request. The profile is empty if the mint was never reached.
    pub fn cached(wallet: &'w Wallet, url: &MintUrl) -> Result<Self> {
        let store = &wallet.store;
        let url = wallet.current_url(url)?;
        let trusted = store.read(|db| db.mint(&url))?.ok_or_else(|| Error::UntrustedMint(url.clone()))?;
        let client = MintClient::new(wallet, &url, trusted.source)?;
        let profile = trusted.profile.unwrap_or_default();
        Ok(Self { wallet, store, url, client, profile, is_fresh: false, keys: HashMap::new(), _lock: None })
    }

    /// As [`Self::cached`], with the right to move money at the mint until it is dropped.
    pub async fn locked(wallet: &'w Wallet, url: &MintUrl) -> Result<Self> {
        // A stranger's token must not leave a lock file for a mint that is not trusted.
        Self::cached(wallet, url)?;
        let _lock = Some(wallet.lock_mint(url).await?);
        Ok(Self { _lock, ..Self::cached(wallet, url)? })
    }

    /// Gives up the right to move money, for work that only asks.
    pub fn unlocked(self) -> Self {
        Self { _lock: None, ..self }
    }

    pub async fn refresh_if_stale(&mut self) -> Result<()> {
        if self.store.now().abs_diff(self.profile.fetched_at) > PROFILE_LIFETIME {
            self.refresh().await?;
        }
        Ok(())
    }

    /// Fetches the profile, and says whether anything that a request was planned on has changed.
    pub async fn refresh(&mut self) -> Result<bool> {
        let profile = self.client.profile().await?;
        self.store.write(|db| db.set_profile(&self.url, &profile))?;
        let old = std::mem::replace(&mut self.profile, profile);
        self.is_fresh = true;
        Ok(old.keysets != self.profile.keysets
            || old.max_array_length != self.profile.max_array_length
            || old.version != self.profile.version)
    }

    pub fn cached_keys(&mut self, id: Id) -> Result<Option<Arc<Keys>>> {
        if !self.keys.contains_key(&id)
            && let Some(stored) = self.store.read(|db| db.keys(id))?
        {
            self.keys.insert(id, stored.into());
        }
        Ok(self.keys.get(&id).cloned())
    }

    pub async fn keys(&mut self, id: Id) -> Result<Arc<Keys>> {
        if let Some(keys) = self.cached_keys(id)? {
            return Ok(keys);
        }
        let served = self.client.keyset(id).await?;
        if !self.matches_its_id(&served) {
            return Err(MintError::BadReply("its keys do not match their keyset's id").into());
        }
        self.store.write(|db| db.add_keys(id, &served.keys))?;
        Ok(self.keys.entry(id).or_insert(served.keys.into()).clone())
    }

    fn matches_its_id(&self, served: &KeySet) -> bool {
        if let Some(original) = base64_id::original(&served.id.to_bytes()) {
            return base64_id::of_keys(&served.keys) == original;
        }
        // Some mints give the fee and expiry, which a version 2 id also hashes, only in their list of keysets.
        let as_listed =
            |&KeySetInfo { input_fee_ppk, final_expiry, .. }| KeySet { input_fee_ppk, final_expiry, ..served.clone() };
        let listed = self.profile.keyset(served.id).map(as_listed);
        listed.iter().chain([served]).any(|keyset| keyset.verify_id_for_legacy_nutshell_migration().is_ok())
    }

    /// The best active keyset of a unit whose proofs stay good until `needed_until`.
    pub async fn output_keyset(&mut self, unit: &CurrencyUnit, needed_until: u64) -> Result<OutputKeyset> {
        if self.profile.best_keyset(unit, needed_until).is_none() && !self.is_fresh {
            self.refresh().await?;
        }
        let info = self.profile.best_keyset(unit, needed_until).ok_or(MintError::NoKeyset)?.clone();
        let denominations = self.keys(info.id).await?.iter().map(|(amount, _)| amount.to_u64()).collect();
        Ok(OutputKeyset { info, denominations })
    }

    /// The amounts of the fewest proofs that make `amount`. `None` if they would not fit into one request.
    pub fn split(&self, amount: u64, keyset: &OutputKeyset) -> Option<Vec<u64>> {
        crate::fees::split(amount, &keyset.denominations, self.profile.max_array_length)
    }

    /// Asks for the state of each proof, in as many requests as it takes, and gives the states in order.
    pub async fn states(&self, ys: &[PublicKey]) -> Result<Vec<cashu::State>, MintError> {
        let mut states = Vec::with_capacity(ys.len());
        let mut most = self.profile.max_array_length;
        while let Some(chunk) = ys[states.len()..].chunks(most).next() {
            match self.client.states(chunk).await {
                Err(error) if error.is_too_many() && chunk.len() > 1 => most = chunk.len() / 2,
                reply => states.extend(reply?),
            }
        }
        Ok(states)
    }

    /// Those of the proofs that the mint shows as spent.
    pub async fn spent_among(&self, ys: &[PublicKey]) -> Result<HashSet<PublicKey>, MintError> {
        let states = self.states(ys).await?;
        Ok(ys.iter().zip(states).filter(|(_, state)| *state == cashu::State::Spent).map(|(y, _)| *y).collect())
    }
}
