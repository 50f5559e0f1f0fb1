//! What a mint would charge for a lock, worked out beforehand and with no request.

use cashu::{CurrencyUnit, MintUrl};

use crate::coins::{self, Coin};
use crate::fees::{input_fee, split_netting, total};
use crate::{Result, Wallet};

/// Mints issue the powers of two, so no amount takes more proofs than this.
const BITS: usize = u64::BITS as usize;

/// A mint's fees for locking sats and for collecting them, given the proofs that the wallet holds there.
#[derive(Debug, Clone)]
pub struct LockFees {
    ppk: u64,
    held: Vec<Coin>,
}

impl Wallet {
    /// The fees at a trusted mint as the wallet last read them. `None` if it never has.
    pub fn lock_fees(&self, mint: &MintUrl) -> Result<Option<LockFees>> {
        let Some(profile) = self.profile(mint)? else { return Ok(None) };
        let held = self.store.read(|db| db.coins(&db.current_url(mint)?, &CurrencyUnit::Sat, &profile))?;
        Ok(profile.sat_fee_ppk().map(|ppk| LockFees { ppk, held }))
    }
}

impl LockFees {
    /// The fees of a mint that charges `ppk` thousandths of a sat for each proof, for a wallet that is not known.
    pub fn without_wallet(ppk: u64) -> Self {
        Self { ppk, held: Vec::new() }
    }

    /// What is locked beside `net`, so that its payee is left with that much.
    pub fn collecting(&self, net: u64) -> u64 {
        if net == 0 {
            return 0;
        }
        let denominations: Vec<u64> = (0..BITS).map(|bit| 1 << bit).collect();
        match split_netting(net, self.ppk, &denominations, BITS) {
            Some(proofs) => total(proofs) - net,
            None => self.of_new_proofs(BITS as u32),
        }
    }

    /// The fee of the swap that locks `amount`. If the wallet lacks that much, it is the fee to expect after a top-up.
    pub fn locking(&self, amount: u64) -> u64 {
        match coins::covering(&self.held, amount) {
            Some(inputs) => coins::fee(&inputs),
            None => coins::fee(&self.held).max(self.of_new_proofs(amount.count_ones())),
        }
    }

    /// The fee of locking `amount` anew after it has come back, which can be as one proof for each of its binary digits.
    pub fn locking_again(&self, amount: u64) -> u64 {
        self.locking(amount).max(self.of_new_proofs(u64::BITS - amount.leading_zeros() + 1))
    }

    fn of_new_proofs(&self, count: u32) -> u64 {
        input_fee([self.ppk.saturating_mul(count.into())])
    }
}
