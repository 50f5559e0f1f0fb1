//! Which of our proofs to spend.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use crate::fees::{input_fee, total};

/// More of one denomination than this only adds to later fees.
pub const COPIES_WORTH_KEEPING: usize = 2;
/// At a mint with no fees there is no other limit to how many surplus proofs ride along.
const MOST_INPUTS_WHEN_TIDYING: usize = 50;

/// What the choice of inputs needs to know of a spendable proof.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Coin {
    pub row: i64,
    pub amount: u64,
    pub keyset: cashu::Id,
    pub ppk: u64,
    /// Its keyset is inactive, so it is better spent than kept.
    pub is_old: bool,
}

impl Coin {
    pub fn is_worth_its_fee(&self) -> bool {
        self.amount.saturating_mul(1000) > self.ppk
    }
}

pub fn value(coins: &[Coin]) -> u64 {
    total(coins.iter().map(|coin| coin.amount))
}

pub fn fee(coins: &[Coin]) -> u64 {
    input_fee(coins.iter().map(|coin| coin.ppk))
}

pub fn largest_first(coins: &[Coin]) -> Vec<Coin> {
    let mut sorted = coins.to_vec();
    sorted.sort_unstable_by_key(|coin| (Reverse(coin.amount), !coin.is_old, coin.row));
    sorted
}

/// The fewest coins that make exactly `amount`. With powers of two, taking the largest first finds them if they exist.
pub fn exact(coins: &[Coin], amount: u64) -> Option<Vec<Coin>> {
    let mut missing = amount;
    let mut chosen = Vec::new();
    for coin in largest_first(coins) {
        if coin.amount <= missing {
            missing -= coin.amount;
            chosen.push(coin);
        }
    }
    (missing == 0).then_some(chosen)
}

/// As few coins as cover `amount` and their own fee, with the last as small as will do.
pub fn covering(coins: &[Coin], amount: u64) -> Option<Vec<Coin>> {
    let sorted = largest_first(coins);
    let mut chosen = Vec::new();
    let mut sum = 0u64;
    let mut ppk = 0u64;
    for (index, coin) in sorted.iter().enumerate().filter(|(_, coin)| coin.is_worth_its_fee()) {
        let completes =
            |last: &&Coin| sum.saturating_add(last.amount).saturating_sub(input_fee([ppk, last.ppk])) >= amount;
        if completes(&coin) {
            chosen.extend(sorted[index..].iter().filter(completes).min_by_key(|last| (last.amount, !last.is_old)));
            return Some(chosen);
        }
        sum = sum.saturating_add(coin.amount);
        ppk = ppk.saturating_add(coin.ppk);
        chosen.push(*coin);
    }
    None
}

/// The coins that are not among `chosen`.
pub fn without(coins: &[Coin], chosen: &[Coin]) -> Vec<Coin> {
    let rows: HashSet<_> = chosen.iter().map(|coin| coin.row).collect();
    coins.iter().filter(|coin| !rows.contains(&coin.row)).copied().collect()
}

/// Adds old and surplus coins for as long as the rounded fee stays the same, which merges them for nothing.
pub fn tidy(chosen: &mut Vec<Coin>, coins: &[Coin], most_inputs: usize) {
    let others = without(coins, chosen);
    let ppks: Vec<_> = chosen.iter().map(|coin| coin.ppk).collect();
    chosen.extend(free_riders(&ppks, &others, most_inputs));
}

/// The old and surplus coins that can join inputs with these fees, smallest first, without raising the rounded fee.
pub fn free_riders(input_ppks: &[u64], coins: &[Coin], most_inputs: usize) -> Vec<Coin> {
    let room = most_inputs.min(MOST_INPUTS_WHEN_TIDYING).saturating_sub(input_ppks.len());
    let mut ppk = total(input_ppks.iter().copied());
    let allowed = input_fee([ppk]);
    let mut copies = HashMap::<u64, usize>::new();
    let mut riders = Vec::new();
    for coin in largest_first(coins).into_iter().rev() {
        if riders.len() == room {
            break;
        }
        let seen = copies.entry(coin.amount).or_default();
        *seen += 1;
        if (coin.is_old || *seen > COPIES_WORTH_KEEPING) && input_fee([ppk, coin.ppk]) == allowed {
            ppk = ppk.saturating_add(coin.ppk);
            riders.push(coin);
        }
    }
    riders
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng, rngs::StdRng};

    use super::*;

    fn coins(amounts: &[u64], ppk: u64) -> Vec<Coin> {
        let keyset = "00ffffffffffffff".parse().unwrap();
        (0..).zip(amounts).map(|(row, amount)| Coin { row, amount: *amount, keyset, ppk, is_old: false }).collect()
    }

    #[test]
    fn selection_matches_a_search_of_every_subset() {
        let mut rng = StdRng::seed_from_u64(4);
        for _ in 0..300 {
            let amounts: Vec<u64> = (0..rng.gen_range(0..9)).map(|_| 1 << rng.gen_range(0..6)).collect();
            let held = coins(&amounts, [0, 100, 600, 2000][rng.gen_range(0..4)]);
            let subset = |mask: u32| held.iter().filter(|coin| mask >> coin.row & 1 == 1).copied().collect::<Vec<_>>();
            let subsets: Vec<_> = (0..1 << held.len()).map(subset).collect();
            let fewest = |fits: &dyn Fn(&[Coin]) -> bool| subsets.iter().filter(|set| fits(set)).map(Vec::len).min();
            let amount = rng.gen_range(1..80);

            let covers = |set: &[Coin]| value(set) >= amount + fee(set);
            assert_eq!(covering(&held, amount).filter(|set| covers(set)).map(|set| set.len()), fewest(&covers));
            let makes = |set: &[Coin]| value(set) == amount;
            assert_eq!(exact(&held, amount).filter(|set| makes(set)).map(|set| set.len()), fewest(&makes));
        }
    }

    #[test]
    fn surplus_coins_ride_along_only_while_they_are_free() {
        let held = coins(&[[512, 64, 2].as_slice(), &[1; 30]].concat(), 100);
        let mut chosen = covering(&held, 50).unwrap();
        assert_eq!(value(&chosen), 64);
        tidy(&mut chosen, &held, 1000);
        assert_eq!((chosen.len(), value(&chosen), fee(&chosen)), (10, 73, 1));
    }
}
