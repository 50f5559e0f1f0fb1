//! When a group of queued proofs is worth a swap.

use crate::fees::{input_fee, total};

/// Dust has waited long enough for company after this many seconds.
const LONGEST_WAIT: u64 = 24 * 60 * 60;
/// A deadline counts as come this many seconds early, so that a timer and one retry fit before it.
const LEAD: u64 = 60;
/// A fee that is locked to us waits for company if swapping it alone would cost more than this part of it.
const SMALL_FEE_RATIO: u64 = 10;

/// What has made the wallet look at a queue.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Trigger {
    Receive,
    Timer,
    Recovery,
    Redeem,
}

/// One operation's proofs in a group.
#[derive(Debug, Clone, Default)]
pub struct QueuedToken {
    pub amount: u64,
    pub ppks: Vec<u64>,
    pub since: u64,
    /// Its locktime or its keyset's expiry makes it unsafe to wait beyond this.
    pub deadline: Option<u64>,
    /// Its sender cannot take it back before the deadline, and more of its kind will come.
    pub is_patient: bool,
}

pub fn should_swap(group: &[QueuedToken], trigger: Trigger, now: u64) -> bool {
    let ppks = || group.iter().flat_map(|token| token.ppks.iter().copied());
    let fee = input_fee(ppks());
    let is_urgent = |token: &QueuedToken| {
        let own_fee = input_fee(token.ppks.iter().copied());
        let may_wait =
            token.is_patient && trigger != Trigger::Recovery && own_fee.saturating_mul(SMALL_FEE_RATIO) > token.amount;
        (token.amount > own_fee && !may_wait)
            || token.since + LONGEST_WAIT <= now
            || token.deadline.is_some_and(|time| time <= now + LEAD)
    };
    let is_full = input_fee(ppks().chain(ppks().max())) > fee;
    total(group.iter().map(|token| token.amount)) > fee
        && (trigger == Trigger::Redeem || is_full || group.iter().any(is_urgent))
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: u64 = 1_800_000_000;

    fn token(amount: u64) -> QueuedToken {
        QueuedToken { amount, ppks: vec![100], since: NOW, ..QueuedToken::default() }
    }

    #[test]
    fn dust_waits_until_the_fee_is_used_up() {
        let swapping: Vec<_> =
            (0..=25).filter(|count| should_swap(&vec![token(1); *count], Trigger::Receive, NOW)).collect();
        assert_eq!(swapping, [10, 20]);
    }

    #[test]
    fn dust_goes_with_a_larger_token_after_a_day_before_a_deadline_or_on_request() {
        let dust = [token(1), token(1)];
        assert!(!should_swap(&dust, Trigger::Recovery, NOW + LONGEST_WAIT - 1));
        assert!(should_swap(&dust, Trigger::Timer, NOW + LONGEST_WAIT));
        assert!(should_swap(&dust, Trigger::Redeem, NOW));
        assert!(should_swap(&[token(1), token(2)], Trigger::Receive, NOW));
        assert!(should_swap(&[token(1), QueuedToken { deadline: Some(NOW + LEAD), ..token(1) }], Trigger::Timer, NOW));
    }

    #[test]
    fn a_group_worth_no_more_than_its_fee_always_waits() {
        assert!(!should_swap(&[QueuedToken { deadline: Some(0), ..token(1) }], Trigger::Redeem, NOW + LONGEST_WAIT));
    }

    #[test]
    fn a_small_locked_fee_waits_for_others_until_its_deadline() {
        let fee = |amount| [QueuedToken { is_patient: true, deadline: Some(NOW + 600), ..token(amount) }];
        assert!(!should_swap(&fee(4), Trigger::Receive, NOW));
        assert!(should_swap(&fee(4), Trigger::Timer, NOW + 600 - LEAD));
        assert!(should_swap(&fee(4), Trigger::Recovery, NOW));
        assert!(should_swap(&fee(16), Trigger::Receive, NOW));
    }
}
