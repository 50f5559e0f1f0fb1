//! Walks back through what a relay stores. Relays cap an answer without saying so, and disagree on whether `until`
//! includes its own second, so each page overlaps the last.

use nostr::Timestamp;

/// No relay caps its answers lower than this, so a smaller page is never a sign of a crowded second.
const SMALLEST_CAP: usize = 5;

#[derive(Default)]
pub struct Pager {
    oldest: Option<Timestamp>,
    oldest_before_page: Option<Timestamp>,
    newest_in_page: Option<Timestamp>,
    in_page: usize,
    largest_page: usize,
    /// Pages in a row that brought nothing older.
    stalls: u64,
}

impl Pager {
    pub fn saw(&mut self, created_at: Timestamp) {
        self.in_page += 1;
        self.newest_in_page = self.newest_in_page.max(Some(created_at));
        self.oldest = Some(self.oldest.map_or(created_at, |oldest| oldest.min(created_at)));
    }

    /// The second that the page under way is filled with, if it is: the relay may hold more of it than it will send.
    pub fn crowded_second(&self) -> Option<Timestamp> {
        let is_full_repeat =
            self.oldest_before_page == self.oldest && self.in_page >= self.largest_page.max(SMALLEST_CAP);
        self.oldest.filter(|_| is_full_repeat && self.newest_in_page == self.oldest)
    }

    /// Ends a page. Gives the `until` of the next, or `None` when there is nothing older.
    pub fn turn(&mut self) -> Option<Timestamp> {
        let size = std::mem::take(&mut self.in_page);
        self.newest_in_page = None;
        let progressed = std::mem::replace(&mut self.oldest_before_page, self.oldest) != self.oldest;
        self.stalls = if progressed { 0 } else { self.stalls + 1 };
        self.largest_page = self.largest_page.max(size);
        // A full page with nothing older is all overlap, so step back a second. A shorter one is the end.
        let is_end = !progressed && (size < self.largest_page || self.stalls > 2);
        self.oldest.filter(|_| !is_end).map(|oldest| oldest + 1 - self.stalls)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// The positions of the events that paging finds among `times`, which are newest first.
    fn page_through(times: &[u64], cap: usize, inclusive: bool) -> BTreeSet<usize> {
        let (mut pager, mut found, mut until) = (Pager::default(), BTreeSet::new(), Some(Timestamp::max()));
        while let Some(limit) = until.map(|until| until.as_secs()) {
            let page = times.iter().enumerate().filter(|(_, time)| **time < limit || inclusive && **time == limit);
            for (position, time) in page.take(cap) {
                found.insert(position);
                pager.saw(Timestamp::from_secs(*time));
            }
            until = pager.turn();
        }
        found
    }

    #[test]
    fn everything_is_found_while_no_second_holds_more_than_a_page() {
        for inclusive in [true, false] {
            for (cap, per_second) in [(1, 1), (5, 1), (5, 3), (5, 5), (100, 7)] {
                for count in 0..40 {
                    let times: Vec<u64> = (0..count).map(|position| 1000 - position / per_second).collect();
                    assert_eq!(
                        page_through(&times, cap, inclusive).len(),
                        times.len(),
                        "{inclusive} {cap} {per_second}"
                    );
                }
            }
        }
    }

    #[test]
    fn a_flooded_second_does_not_hide_older_events() {
        let times = [[500; 20].as_slice(), &[499, 100]].concat();
        for inclusive in [true, false] {
            assert!(page_through(&times, 5, inclusive).is_superset(&BTreeSet::from([20, 21])));
        }
    }
}
