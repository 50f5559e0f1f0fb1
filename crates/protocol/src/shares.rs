//! How a batch's escrow is split. A mint spends a proof whole, so each party gets some of the proofs.

use std::cmp::Reverse;

use itertools::Itertools;

/// Whether some of these amounts add up to each number of sats up to their sum.
pub fn is_divisible(amounts: &[u64]) -> bool {
    let add = |sum: u64, amount: &u64| (*amount <= sum.saturating_add(1)).then(|| sum.saturating_add(*amount));
    amounts.iter().sorted().try_fold(0, add).is_some()
}

/// The places of the proofs that leave their holder `pay` after the mint's fee, with the least on top.
pub fn share_netting(amounts: &[u64], pay: u64, fee_ppk: u64) -> Vec<usize> {
    let fee_for = |proofs: usize| fee_ppk.saturating_mul(proofs as u64).div_ceil(1000);
    let fees = (0..=amounts.len()).map(fee_for).dedup();
    let mut shares = fees.filter_map(|fee| {
        let share = adding_up_to(amounts, pay.checked_add(fee)?)?;
        (fee_for(share.len()) <= fee).then_some(share)
    });
    shares.next().unwrap_or_else(|| (0..amounts.len()).collect())
}

/// Taking the largest that fits finds such proofs in any divisible escrow.
fn adding_up_to(amounts: &[u64], mut sats: u64) -> Option<Vec<usize>> {
    let mut share = Vec::new();
    for place in (0..amounts.len()).sorted_by_key(|place| Reverse(amounts[*place])) {
        if amounts[place] <= sats {
            sats -= amounts[place];
            share.push(place);
        }
    }
    share.sort_unstable();
    (sats == 0).then_some(share)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_escrow_with_a_gap_is_not_divisible() {
        assert!(is_divisible(&[4, 1, 2, 8, 2]) && is_divisible(&[1, 1, 1, 4]));
        assert!(!is_divisible(&[2, 2]) && !is_divisible(&[1, 2, 8]) && !is_divisible(&[1, u64::MAX, u64::MAX]));
    }

    #[test]
    fn invariant_03_a_share_nets_exactly_its_pages_at_the_usual_fee_and_never_less_at_any() {
        let escrow = [1, 2, 4, 8, 16, 32, 64, 64, 8, 2];
        for fee_ppk in [0, 100, 333, 1000, 2500_u64] {
            let fee_for = |proofs: usize| (fee_ppk * proofs as u64).div_ceil(1000);
            for pay in 0..=201 - fee_for(escrow.len()) {
                let share = share_netting(&escrow, pay, fee_ppk);
                let net = share.iter().map(|place| escrow[*place]).sum::<u64>() - fee_for(share.len());
                assert!(net == pay || (net > pay && fee_ppk > 100), "{pay} at {fee_ppk}: {net}");
                assert!(net - pay <= fee_for(escrow.len()));
            }
        }
    }
}
