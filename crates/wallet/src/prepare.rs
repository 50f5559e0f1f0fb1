//! Making a mint ready while something else is awaited, so that a lock or an inspection then takes one round trip.

use cashu::{CurrencyUnit, MintUrl};
use earnest_net::Repeat;

use crate::escrow::PROFILE_REUSED_FOR;
use crate::mint::{Mint, PROFILE_LIFETIME};
use crate::{Result, Wallet};

/// A profile that would go stale within this many seconds is fetched now.
const TIME_TO_USE: u64 = 30;
/// A stranger's request costs nothing and has a mint made ready, so one that fails is not asked again for this long.
const SECONDS_BETWEEN_FETCHES: u64 = 60;

impl Wallet {
    /// Makes a trusted mint ready for [`Self::lock`]. It makes no request unless the mint's keysets are stale.
    pub async fn prepare_to_lock(&self, mint: &MintUrl) -> Result<()> {
        self.prepare(mint, PROFILE_LIFETIME, Repeat::Never).await
    }

    /// Makes a trusted mint ready for [`Self::inspect`]. It makes no request unless the mint's keysets are stale.
    pub async fn prepare_to_inspect(&self, mint: &MintUrl) -> Result<()> {
        self.prepare(mint, PROFILE_REUSED_FOR, Repeat::Harmless).await
    }

    async fn prepare(&self, mint: &MintUrl, profile_lifetime: u64, repeat: Repeat) -> Result<()> {
        let mut mint = Mint::cached(self, mint)?;
        let now = self.store.now();
        let is_stale = now.abs_diff(mint.profile.fetched_at) + TIME_TO_USE > profile_lifetime;
        let lacks_keys = match mint.profile.best_keyset(&CurrencyUnit::Sat, now) {
            Some(keyset) => mint.cached_keys(keyset.id)?.is_none(),
            None => false,
        };
        if (is_stale || lacks_keys) && self.take_turn_to_fetch_ahead(&mint.url) {
            if is_stale {
                mint.refresh().await?;
            }
            mint.output_keyset(&CurrencyUnit::Sat, now).await?;
        }
        mint.client.connect_ahead(repeat);
        Ok(())
    }

    pub(crate) fn take_turn_to_fetch_ahead(&self, mint: &MintUrl) -> bool {
        let now = self.store.now();
        let mut fetched_at = self.fetched_ahead_at.lock();
        if fetched_at.get(mint).is_some_and(|last| now.abs_diff(*last) < SECONDS_BETWEEN_FETCHES) {
            return false;
        }
        fetched_at.insert(mint.clone(), now);
        true
    }
}
