//! Keeping small change, so that most sends can be made of proofs at hand, with no swap and no fee.

use std::collections::HashMap;

use crate::coins::{self, COPIES_WORTH_KEEPING, Coin};
use crate::fees::{input_fee, split, total};
use crate::mint::{Mint, OutputKeyset};

/// Small change goes up to this part of what is held, so that all of it is less than half.
const LARGEST_PART: u64 = 8;
/// Small change may raise the fee for spending all that is held, but only up to this part of it.
const DEAREST_PART: u64 = 200;

impl Mint<'_> {
    /// The amounts of new proofs for ourselves that make `amount`: the small change that `kept` lacks, and the fewest
    /// for the rest. `None` if there would be more than `room`.
    pub(crate) fn split_keeping_change(
        &self,
        amount: u64,
        kept: &[Coin],
        keyset: &OutputKeyset,
        room: usize,
    ) -> Option<Vec<u64>> {
        let balance = coins::value(kept).saturating_add(amount);
        let kept_ppk = total(kept.iter().map(|coin| coin.ppk));
        let fee_for_all =
            |new: &[u64]| input_fee([kept_ppk, keyset.info.input_fee_ppk.saturating_mul(new.len() as u64)]);
        let fewest = split(amount, &keyset.denominations, room)?;
        let allowed = fee_for_all(&fewest).max(balance / DEAREST_PART);

        let mut change = Vec::new();
        let mut rest = amount;
        let mut best = fewest;
        for wanted in missing(kept, balance, keyset) {
            let Some(less) = rest.checked_sub(wanted) else { continue };
            rest = less;
            change.push(wanted);
            let amounts = [split(rest, &keyset.denominations, room).unwrap_or_default(), change.clone()].concat();
            if total(amounts.iter().copied()) == amount && amounts.len() <= room && fee_for_all(&amounts) <= allowed {
                best = amounts;
            }
        }
        // In the order of their making, the mint could tell what the wallet lacked.
        best.sort_unstable();
        Some(best)
    }
}

/// Inputs for `amount` whose change also makes up the missing small change, if those cost no more than `fewest`.
pub(crate) fn widen(fewest: Vec<Coin>, held: &[Coin], amount: u64, keyset: &OutputKeyset) -> Vec<Coin> {
    let lacking = total(missing(held, coins::value(held).saturating_sub(amount), keyset));
    let wider = coins::covering(held, amount.saturating_add(lacking));
    wider.filter(|wider| coins::fee(wider) <= coins::fee(&fewest)).unwrap_or(fewest)
}

/// The small change that a balance should have and `kept` lacks: one of each amount, smallest first, and then the second ones.
fn missing(kept: &[Coin], balance: u64, keyset: &OutputKeyset) -> Vec<u64> {
    let ppk = keyset.info.input_fee_ppk;
    let mut at_hand = HashMap::<u64, usize>::new();
    for coin in kept {
        *at_hand.entry(coin.amount).or_default() += 1;
    }
    let is_small_change = |amount: &u64| *amount <= balance / LARGEST_PART && amount.saturating_mul(1000) > ppk;
    let amounts = keyset.denominations.iter().copied().filter(is_small_change);
    let lacking =
        |copy| amounts.clone().filter(|amount| *at_hand.get(amount).unwrap_or(&0) <= copy).collect::<Vec<_>>();
    (0..COPIES_WORTH_KEEPING).flat_map(lacking).collect()
}
