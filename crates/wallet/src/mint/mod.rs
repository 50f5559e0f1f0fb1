//! A trusted mint: what it says of itself, and the calls that it answers.

pub(crate) mod base64_id;
mod client;
mod error;
mod profile;
mod quote;
mod subscription;

use std::collections::HashMap;
use std::sync::Arc;

use cashu::{CurrencyUnit, Id, KeySet, KeySetInfo, Keys, MintUrl};
pub(crate) use client::{BlindSignatures, MELT_PATH, MINT_PATH, MintClient, SWAP_PATH};
pub(crate) use error::ErrorClass;
pub use error::MintError;
pub use profile::Profile;
pub(crate) use quote::{QuoteReply, QuoteState};
pub(crate) use subscription::QuoteSubscription;

use crate::{Error, Wallet, now};

/// Keysets change seldom, and a stale copy only costs one refused request.
const PROFILE_LIFETIME: u64 = 60 * 60;

/// Reads a mint's URL as people type it, and gives the one spelling that the wallet knows it by.
pub fn parse_mint_url(text: &str) -> Result<MintUrl, Error> {
    earnest_net::base_url(text).and_then(|url| url.parse().ok()).ok_or(Error::BadMintUrl)
}

/// A mint for the length of one operation.
pub(crate) struct Mint<'w> {
    pub wallet: &'w Wallet,
    pub url: MintUrl,
    pub client: MintClient<'w>,
    pub profile: Profile,
    /// Whether the profile was fetched for this operation.
    pub is_fresh: bool,
    keys: HashMap<Id, Arc<Keys>>,
}

/// The keyset that new proofs are issued in.
pub(crate) struct OutputKeyset {
    pub info: KeySetInfo,
    /// Ascending.
    pub denominations: Vec<u64>,
}

impl<'w> Mint<'w> {
    /// Makes no request. The profile is empty if the mint was never reached.
    pub fn cached(wallet: &'w Wallet, url: &MintUrl) -> Result<Self, Error> {
        let trusted = wallet.store.read(|db| db.mint(url))?.ok_or_else(|| Error::UntrustedMint(url.clone()))?;
        let client = MintClient::new(wallet, url, trusted.source)?;
        Ok(Self {
            wallet,
            url: url.clone(),
            client,
            profile: trusted.profile.unwrap_or_default(),
            is_fresh: false,
            keys: HashMap::new(),
        })
    }

    pub async fn refresh_if_stale(&mut self) -> Result<(), Error> {
        if now().abs_diff(self.profile.fetched_at) > PROFILE_LIFETIME {
            self.refresh().await?;
        }
        Ok(())
    }

    /// Says whether anything that a request was planned on has changed.
    pub async fn refresh(&mut self) -> Result<bool, Error> {
        let profile = Profile::fetch(&self.client).await?;
        self.wallet.store.write(|tx| tx.set_profile(&self.url, &profile))?;
        let old = std::mem::replace(&mut self.profile, profile);
        self.is_fresh = true;
        Ok(old.keysets != self.profile.keysets
            || old.max_array_length != self.profile.max_array_length
            || old.version != self.profile.version)
    }

    pub fn cached_keys(&mut self, id: Id) -> Result<Option<Arc<Keys>>, Error> {
        if !self.keys.contains_key(&id) {
            self.keys.extend(self.wallet.store.read(|db| db.keys(id))?.map(|keys| (id, keys.into())));
        }
        Ok(self.keys.get(&id).cloned())
    }

    pub async fn keys(&mut self, id: Id) -> Result<Arc<Keys>, Error> {
        if let Some(keys) = self.cached_keys(id)? {
            return Ok(keys);
        }
        let served = self.client.keyset(id).await?;
        // Some mints give the fee and expiry, which a version 2 id also hashes, only in their list of keysets.
        let listed = self.profile.keyset(id).map(|info| KeySet {
            input_fee_ppk: info.input_fee_ppk,
            final_expiry: info.final_expiry,
            ..served.clone()
        });
        let matches_its_id = match base64_id::original(&id.to_bytes()) {
            Some(original) => base64_id::of_keys(&served.keys) == original,
            None => {
                listed.iter().chain([&served]).any(|keyset| keyset.verify_id_for_legacy_nutshell_migration().is_ok())
            }
        };
        if !matches_its_id {
            return Err(MintError::BadReply("its keys do not match their keyset's id").into());
        }
        self.wallet.store.write(|tx| tx.add_keys(id, &served.keys))?;
        Ok(self.keys.entry(id).or_insert(served.keys.into()).clone())
    }

    /// The best active keyset of a unit whose proofs stay good until `needed_until`.
    pub async fn output_keyset(&mut self, unit: &CurrencyUnit, needed_until: u64) -> Result<OutputKeyset, Error> {
        if self.profile.best_keyset(unit, needed_until).is_none() && !self.is_fresh {
            self.refresh().await?;
        }
        let info = self.profile.best_keyset(unit, needed_until).ok_or(MintError::NoKeyset)?.clone();
        let denominations = self.keys(info.id).await?.iter().map(|(amount, _)| amount.to_u64()).collect();
        Ok(OutputKeyset { info, denominations })
    }

    /// The state of each proof, in order.
    pub async fn states(&self, ys: &[cashu::PublicKey]) -> Result<Vec<cashu::State>, MintError> {
        let (mut states, mut most) = (Vec::with_capacity(ys.len()), self.profile.max_array_length);
        while let Some(chunk) = ys[states.len()..].chunks(most).next() {
            match self.client.states(chunk).await {
                Err(error) if error.is_too_many() && chunk.len() > 1 => most = chunk.len() / 2,
                answer => states.extend(answer?),
            }
        }
        Ok(states)
    }
}
