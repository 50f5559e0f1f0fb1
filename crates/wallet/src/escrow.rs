//! Locking money for someone else, and asking a mint about what others have locked. A lock takes an idempotency key,
//! so that a caller that stores its own state elsewhere can simply repeat the call after a crash.

use std::collections::HashMap;

use cashu::secret::Secret;
use cashu::{Amount, CurrencyUnit, Id, KeySet, KeySetInfo, MintUrl, PublicKey};
use earnest_mints::{Features, LockKind};

use crate::batch::{BlindedOutput, y_of};
use crate::coins::Coin;
use crate::fees::{split_divisibly, split_netting, total};
use crate::mint::{Mint, OutputKeyset};
use crate::receive::is_genuine;
use crate::send::{Spend, SwapChoice, cover};
use crate::{Error, Kind, MintError, Operation, Result, State, Token, Wallet};

/// For this many seconds, what a mint has said of itself serves every inspection. Asking each time would use up its
/// rate limit for that, and a pause of this length clears it.
pub(crate) const PROFILE_REUSED_FOR: u64 = 5 * 60;

/// One token of a lock.
pub struct LockedPart<'a> {
    /// What its payee is left with after the mint's fee.
    pub net: Amount,
    /// Whether some of its proofs have to add up to any part of that.
    pub is_divisible: bool,
    pub most_proofs: usize,
    /// Writes a proof's secret around a random nonce.
    pub secret: &'a (dyn Fn(&[u8; 32]) -> String + Sync),
}

/// What a mint has lately said about itself, and has just said about some tokens.
#[derive(Debug, Clone)]
pub struct Inspection {
    pub features: Features,
    pub clock_offset: Option<u64>,
    /// The keysets that the tokens name and the mint has.
    pub keysets: Vec<KeySet>,
    /// The state of each proof that the mint is shown to have signed, by its `Y`.
    pub states: HashMap<PublicKey, cashu::State>,
}

impl Wallet {
    /// Locks sats in one swap and gives one token for each part. Their keyset lasts until `needed_until`, and with
    /// the fee they take no more than `most_cost`. A mint at which this kind of lock is not safe is refused.
    pub async fn lock(
        &self,
        key: &str,
        mint: &MintUrl,
        parts: &[LockedPart<'_>],
        lock: LockKind,
        needed_until: u64,
        most_cost: Option<Amount>,
    ) -> Result<Vec<String>> {
        let mut mint = Mint::locked(self, mint).await?;
        match mint.earlier(Some(key), Kind::Lock).await? {
            Some(earlier) if earlier.state == State::Finalized => return Ok(earlier.details.tokens),
            Some(_) => return Err(Error::KeyUsed),
            None => mint.resume_open_batches().await?,
        }
        mint.refresh_if_stale().await?;
        mint.profile.features().check_escrow(lock)?;
        let spend =
            Spend { idempotency_key: Some(key), most_cost, ..Spend::new(Kind::Lock, &CurrencyUnit::Sat, needed_until) };
        let locked = mint.spend(&spend, |_, keyset, held| choose_for_lock(parts, keyset, held)).await?;
        Ok(locked.details.tokens)
    }

    /// Makes sure that no lock is made under this key from now on, by any process. If one was, gives its tokens.
    pub async fn forgo_lock(&self, key: &str, mint: &MintUrl) -> Result<Option<Vec<String>>> {
        let _lock = self.lock_mint(mint).await?;
        let earlier = match Mint::cached(self, mint) {
            Ok(mut mint) => mint.earlier(Some(key), Kind::Lock).await?,
            Err(_) => self.operation_with_key(key)?,
        };
        if earlier.is_none() {
            let never = Operation::new(Kind::Lock, State::Cancelled, mint, &CurrencyUnit::Sat, Amount::ZERO);
            self.store.write(|db| db.add_operation(never, Some(key)))?;
        }
        Ok(earlier.filter(|lock| lock.state == State::Finalized).map(|lock| lock.details.tokens))
    }

    /// Asks a trusted mint afresh about tokens, without spending them.
    ///
    /// Strangers send these tokens, so a forged one must not use up the mint's rate limit. The mint is asked only about
    /// proofs that it is shown to have signed.
    pub async fn inspect(&self, mint: &MintUrl, tokens: &[Token]) -> Result<Inspection> {
        let mut inspection = self.inspect_keysets(mint, tokens).await?;
        let mint = Mint::cached(self, mint)?;
        let mut ys = Vec::new();
        for proof in tokens.iter().flat_map(|token| &token.proofs) {
            if let Some(info) = mint.profile.keyset_named(&proof.keyset_id)
                && let Some(keyset) = inspection.keysets.iter().find(|keyset| keyset.id == info.id)
                && is_genuine(proof, info, &keyset.keys).unwrap_or(false)
            {
                ys.push(y_of(&proof.secret));
            }
        }
        inspection.states = ys.iter().copied().zip(mint.states(&ys).await?).collect();
        Ok(inspection)
    }

    /// An inspection with no states, which mostly takes no request. The mint is asked only so often about keysets that
    /// it did not have.
    pub async fn inspect_keysets(&self, mint: &MintUrl, tokens: &[Token]) -> Result<Inspection> {
        let mut mint = Mint::cached(self, mint)?;
        let proofs = || tokens.iter().flat_map(|token| &token.proofs);
        if self.store.now().abs_diff(mint.profile.fetched_at) > PROFILE_REUSED_FOR {
            mint.refresh().await?;
        } else if proofs().any(|proof| mint.profile.keyset_named(&proof.keyset_id).is_none()) {
            if let Some(wait) = self.store.write(|db| db.count_poll(&mint.url, "keysets"))? {
                return Err(MintError::RateLimited(wait).into());
            }
            mint.refresh().await?;
        }

        let named = proofs().filter_map(|proof| mint.profile.keyset_named(&proof.keyset_id));
        let named: HashMap<Id, _> = named.map(|info| (info.id, info.clone())).collect();
        let mut keysets = Vec::new();
        for info in named.into_values() {
            let keys = (*mint.keys(info.id).await?).clone();
            let KeySetInfo { id, unit, active, input_fee_ppk, final_expiry } = info;
            keysets.push(KeySet { id, unit, active: Some(active), keys, input_fee_ppk, final_expiry });
        }
        let states = HashMap::new();
        Ok(Inspection { features: mint.profile.features(), clock_offset: mint.profile.clock_offset, keysets, states })
    }

    /// Whether a trusted mint shows every proof of the token as spent.
    pub async fn is_spent(&self, token: &Token) -> Result<bool> {
        let ys: Vec<_> = token.proofs.iter().map(|proof| y_of(&proof.secret)).collect();
        let states = Mint::cached(self, &token.mint)?.states(&ys).await?;
        Ok(states.iter().all(|state| *state == cashu::State::Spent))
    }
}

fn choose_for_lock(parts: &[LockedPart], keyset: &OutputKeyset, held: &[Coin]) -> Result<SwapChoice> {
    let mut locked = Vec::new();
    for (token, part) in parts.iter().enumerate() {
        let split = if part.is_divisible { split_divisibly } else { split_netting };
        let amounts = split(part.net.to_u64(), keyset.info.input_fee_ppk, &keyset.denominations, part.most_proofs);
        for amount in amounts.ok_or(Error::BadAmount)? {
            let secret = Secret::new((part.secret)(&rand::random()));
            locked.push(BlindedOutput::locked(secret, amount, token));
        }
    }
    let inputs = cover(held, total(locked.iter().filter_map(|output| output.amount)), &CurrencyUnit::Sat)?;
    Ok(SwapChoice { inputs, plain: Vec::new(), locked })
}
