//! NUT-02 fees, who bears them, and the denominations that an amount is issued in.

use std::cmp::Reverse;

use crate::batch::Participant;

/// The fee for spending proofs with these fees in parts per thousand.
pub fn input_fee(ppks: impl IntoIterator<Item = u64>) -> u64 {
    total(ppks).div_ceil(1000)
}

/// A sum that others' numbers cannot overflow. A mint refuses whatever is built on one that saturated.
pub fn total(values: impl IntoIterator<Item = u64>) -> u64 {
    values.into_iter().fold(0, u64::saturating_add)
}

/// Each payer's share of a fee, in the order given. The largest pay first, so dust arrives whole.
pub fn shares(payers: &[Participant], fee: u64) -> Vec<u64> {
    let mut order: Vec<usize> = (0..payers.len()).collect();
    order.sort_unstable_by_key(|index| (Reverse(payers[*index].amount), payers[*index].operation));
    let mut shares = vec![0; payers.len()];
    let mut owed = fee;
    for index in order {
        let Participant { amount, most_fee, .. } = payers[index];
        shares[index] = owed.min(amount).min(most_fee.unwrap_or(amount));
        owed -= shares[index];
    }
    shares
}

/// The fewest of `denominations`, which ascend, that make `amount`. `None` if that takes more than `most`.
pub fn split(mut amount: u64, denominations: &[u64], most: usize) -> Option<Vec<u64>> {
    let mut parts = Vec::new();
    for denomination in denominations.iter().rev().filter(|denomination| **denomination > 0) {
        let count = usize::try_from(amount / denomination).ok()?;
        if count > most - parts.len() {
            return None;
        }
        parts.extend(std::iter::repeat_n(*denomination, count));
        amount %= denomination;
    }
    (amount == 0).then_some(parts)
}

/// Proofs whose holder is left with exactly `net` after the fee for spending them.
pub fn split_netting(net: u64, ppk: u64, denominations: &[u64], most: usize) -> Option<Vec<u64>> {
    let fee_of = |count: usize| input_fee(std::iter::repeat_n(ppk, count));
    (1..=most).find_map(|count| {
        let mut parts = split(net.checked_add(fee_of(count))?, denominations, count)?;
        // With fewer proofs than planned the fee would be less, and the holder would get more than agreed.
        while fee_of(parts.len()) < fee_of(count) {
            let halved = parts.iter().position(|part| part % 2 == 0 && denominations.contains(&(part / 2)))?;
            parts[halved] /= 2;
            parts.push(parts[halved]);
        }
        Some(parts)
    })
}

/// Proofs that leave their holder at least `net` after the fee, and of which some add up to any smaller sum.
pub fn split_divisibly(net: u64, ppk: u64, denominations: &[u64], most: usize) -> Option<Vec<u64>> {
    (1..=most).find_map(|count| {
        let whole = net.checked_add(input_fee(std::iter::repeat_n(ppk, count)))?;
        let mut parts = Vec::new();
        let mut sum = 0;
        while sum < whole && parts.len() < count {
            // A proof above `sum + 1` would leave that amount unpayable.
            let largest = (sum + 1).min(whole - sum);
            let part = *denominations.iter().rfind(|denomination| (1..=largest).contains(*denomination))?;
            parts.push(part);
            sum += part;
        }
        (sum == whole).then_some(parts)
    })
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng, rngs::StdRng, seq::SliceRandom};

    use super::*;
    use crate::OperationId;

    fn powers() -> Vec<u64> {
        (0..32).map(|exponent| 1 << exponent).collect()
    }

    fn shares(members: &[(OperationId, u64)], fee: u64) -> Vec<u64> {
        let payer = |(id, amount): &(OperationId, u64)| Participant {
            operation: *id,
            amount: *amount,
            proofs: Vec::new(),
            most_fee: None,
        };
        super::shares(&members.iter().map(payer).collect::<Vec<_>>(), fee)
    }

    #[test]
    fn invariant_03_an_escrow_in_a_shared_swap_pays_no_more_than_it_would_alone() {
        let escrow =
            |id| Participant { operation: OperationId(id), amount: 101, proofs: Vec::new(), most_fee: Some(1) };
        assert_eq!(super::shares(&[1, 2, 3, 4, 5].map(escrow), 2), [1, 1, 0, 0, 0]);
    }

    #[test]
    fn shares_sum_to_the_fee_never_exceed_an_amount_and_ignore_order() {
        let mut rng = StdRng::seed_from_u64(3);
        for _ in 0..2000 {
            let largest = *[1, 3, 1000].choose(&mut rng).unwrap();
            let mut members: Vec<_> =
                (0..rng.gen_range(1..30)).map(|id| (OperationId(id), rng.gen_range(1..=largest))).collect();
            let fee = rng.gen_range(0..=total(members.iter().map(|member| member.1)));
            let by_id = shares(&members, fee);
            assert_eq!(total(by_id.iter().copied()), fee);

            members.shuffle(&mut rng);
            for ((id, amount), share) in members.iter().zip(shares(&members, fee)) {
                assert!(share <= *amount);
                assert_eq!(share, by_id[id.0 as usize]);
            }
        }
    }

    #[test]
    fn the_largest_pays_first_and_ties_go_by_id() {
        let [a, b, c] = [1, 2, 3].map(OperationId);
        assert_eq!(shares(&[(a, 1), (b, 10)], 1), [0, 1]);
        assert_eq!(shares(&[(c, 1), (b, 1), (a, 1)], 2), [0, 1, 1]);
    }

    #[test]
    fn invariant_03_an_escrow_nets_exactly_its_quote_under_any_fee() {
        for ppk in [0, 1, 100, 333, 999, 1000, 2000, 7500] {
            for net in (1..300).chain([1023, 65_535, 1_000_000]) {
                let most = (u64::ilog2(net) as usize + 3).max(8);
                let parts = split_netting(net, ppk, &powers(), most).unwrap_or_else(|| panic!("{net} at {ppk}"));
                assert_eq!(total(parts.iter().copied()) - input_fee(parts.iter().map(|_| ppk)), net, "{net} at {ppk}");
            }
        }
    }

    #[test]
    fn a_divisible_escrow_covers_its_fee_has_no_gap_and_takes_few_proofs() {
        assert_eq!(split_divisibly(200, 100, &powers(), 14), Some(vec![1, 2, 4, 8, 16, 32, 64, 64, 8, 2]));
        for ppk in [0, 100, 333, 1000] {
            for net in 1..5000 {
                let most = 2 * u64::ilog2(net + 32) as usize;
                let mut parts = split_divisibly(net, ppk, &powers(), most).unwrap_or_else(|| panic!("{net} at {ppk}"));
                assert!(total(parts.iter().copied()) - input_fee(parts.iter().map(|_| ppk)) >= net);
                parts.sort_unstable();
                assert!((0..parts.len()).all(|at| parts[at] <= 1 + total(parts[..at].iter().copied())));
            }
        }
    }

    #[test]
    fn an_amount_that_needs_too_many_proofs_is_not_split() {
        assert_eq!(split(13, &powers(), 3), Some(vec![8, 4, 1]));
        assert_eq!(split(13, &powers(), 2), None);
        assert_eq!(split(u64::MAX, &[1, 2], 1000), None);
        assert_eq!(split(3, &[2], 10), None);
    }
}
