//! Keeping small change, so that most sends can be made of proofs at hand, with no swap and no fee.

use std::collections::HashMap;

use crate::coins::{self, COPIES_WORTH_KEEPING, Coin};
use crate::fees::{split, total};
use crate::mint::{Mint, OutputKeyset};

/// Small change goes up to this part of what is held, so that all of it is less than half.
const LARGEST_PART: u64 = 8;
/// Spending all the small change may cost a hundredth of what is held, which for each sat is this many thousandths.
const PPK_ALLOWED_PER_SAT: u64 = 10;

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
        let mut rest = amount;
        let mut amounts = Vec::new();
        for wanted in missing(kept, coins::value(kept).saturating_add(amount), keyset) {
            let Some(less) = rest.checked_sub(wanted) else { break };
            rest = less;
            amounts.push(wanted);
        }
        let with_change = room.checked_sub(amounts.len()).and_then(|room| split(rest, &keyset.denominations, room));
        let Some(others) = with_change else { return split(amount, &keyset.denominations, room) };
        amounts.extend(others);
        amounts.sort_unstable();
        Some(amounts)
    }
}

/// Inputs for `amount` whose change also makes up the missing small change, if those cost no more than `fewest`.
pub(crate) fn widen(fewest: Vec<Coin>, held: &[Coin], amount: u64, keyset: &OutputKeyset) -> Vec<Coin> {
    let lacking = total(missing(held, coins::value(held).saturating_sub(amount), keyset));
    let wider = coins::covering(held, amount.saturating_add(lacking));
    wider.filter(|wider| coins::fee(wider) <= coins::fee(&fewest)).unwrap_or(fewest)
}

/// The small change that a balance should have and `kept` lacks, smallest first.
fn missing(kept: &[Coin], balance: u64, keyset: &OutputKeyset) -> Vec<u64> {
    let ppk = keyset.info.input_fee_ppk;
    let most_proofs = balance.saturating_mul(PPK_ALLOWED_PER_SAT).checked_div(ppk).unwrap_or(u64::MAX);
    let mut at_hand = HashMap::<u64, usize>::new();
    for coin in kept {
        *at_hand.entry(coin.amount).or_default() += 1;
    }
    let is_small_change = |amount: &u64| *amount <= balance / LARGEST_PART && amount.saturating_mul(1000) > ppk;
    let amounts = keyset.denominations.iter().copied().filter(is_small_change);
    let wanted = amounts.flat_map(|amount| (0..COPIES_WORTH_KEEPING).map(move |copy| (amount, copy)));
    let affordable = wanted.take(usize::try_from(most_proofs).unwrap_or(usize::MAX));
    affordable.filter(|(amount, copy)| *copy >= *at_hand.get(amount).unwrap_or(&0)).map(|(amount, _)| amount).collect()
}
