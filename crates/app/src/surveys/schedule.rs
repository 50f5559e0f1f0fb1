//! When a survey's next round begins.

/// The next of the times `first + n * every` after a round. Those that have passed are not made up for, and one that
/// would follow a late round too closely is skipped.
pub(super) fn next_round_at(first: u64, every: u64, began_at: u64, ended_at: u64) -> u64 {
    let earliest = ended_at.max(began_at + every.div_ceil(2));
    first + earliest.saturating_sub(first).div_ceil(every) * every
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounds_keep_their_time_of_day_and_none_is_made_up_for() {
        let after = |began_at, ended_at| next_round_at(1000, 100, began_at, ended_at);
        assert_eq!(after(1000, 1000), 1100);
        assert_eq!(after(1101, 1130), 1200);
        assert_eq!(after(1000, 1250), 1300, "a long round");
        assert_eq!(after(5020, 5021), 5100, "after a sleep");
        assert_eq!(after(5095, 5096), 5200, "after a sleep that ended just before a round");
    }
}
