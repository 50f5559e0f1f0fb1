//! Decides which pages to ask a relay for, so that all that it stores is read. Nothing here does I/O.
//!
//! A relay sends its newest events up to a cap that it need not state, and the only cursor is `until`, in seconds.
//! So each page begins with the oldest second of the last. When one second fills a page by itself, it is read through
//! narrower filters before the walk goes on.

use nostr::{Event, Filter, Timestamp};

use super::reasons;
use super::split::{FilterValue, Split, divisible_lists, narrowed};

/// No relay caps its answers lower than this, so a smaller page is never a sign of a crowded second.
const SMALLEST_CAP: usize = 5;
/// The limits that are tried, in this order, at a relay that refuses a limit and states none that it takes.
const FALLBACKS: [usize; 2] = [500, 100];

/// The `limit` of a page's filter, or `None` for none. Most relays lower one that is too high, but some refuse it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PageLimit(pub Option<usize>);

impl PageLimit {
    /// The limit for a relay of which nothing is known.
    pub const USUAL: Self = Self(Some(5000));

    /// This limit, kept within the `max_limit` of the relay's NIP-11 document.
    pub fn within(self, max_limit: Option<usize>) -> Self {
        Self(self.0.map(|limit| limit.min(max_limit.unwrap_or(limit))))
    }

    /// The limit to try after the relay refused this one with `why`. `None` if a lower one would not help.
    pub fn after_denial(self, why: &str, max_limit: Option<usize>) -> Option<Self> {
        let refused = self.0?;
        if self.within(max_limit) != self {
            return Some(self.within(max_limit));
        }
        if !reasons::is_about_filter_limit(why) {
            return None;
        }
        Some(Self(FALLBACKS.into_iter().find(|fallback| *fallback < refused)))
    }
}

/// What paging has shown of a relay. It spares later reads some requests.
#[derive(Debug, Clone, Copy, Default)]
pub struct Observed {
    /// NIP-01 says that `until` includes its own second, but some relays leave that second out.
    pub until_is_inclusive: bool,
    /// The relay's cap is at least this.
    pub largest_page: usize,
}

/// What the end of a page has shown.
#[derive(Debug, Default)]
pub struct Turn {
    /// A second that may hold more events than any filter brings out. Each is named once.
    pub crowded: Option<Timestamp>,
    /// Whether everything has been read.
    pub is_last: bool,
}

pub struct Pager {
    filter: Filter,
    pub observed: Observed,
    /// The largest page of this read alone, since a relay may cap different filters differently.
    largest_page: usize,
    /// The newest second that is not known to be read in full. `None` during the first page.
    second: Option<Timestamp>,
    /// The filters that `second` is being read through, each a part of the one before. Empty while walking back.
    splits: Vec<Split>,
    last_crowded: Option<Timestamp>,
    page: CurrentPage,
}

/// The page under way.
struct CurrentPage {
    filter: Filter,
    size: usize,
    /// How many of its events are of the second that is being read.
    in_second: usize,
    newest: Option<Timestamp>,
    oldest: Option<Timestamp>,
    /// The values of the filter that every event so far has matched.
    shared: Vec<FilterValue>,
}

impl CurrentPage {
    fn new(filter: Filter) -> Self {
        let shared = divisible_lists(&filter).concat();
        Self { filter, size: 0, in_second: 0, newest: None, oldest: None, shared }
    }
}

impl Pager {
    pub fn new(filter: Filter, observed: Observed) -> Self {
        let page = CurrentPage::new(filter.clone());
        Self { filter, observed, largest_page: 0, second: None, splits: Vec::new(), last_crowded: None, page }
    }

    /// The filter of the page under way.
    pub fn page_filter(&self) -> &Filter {
        &self.page.filter
    }

    /// Counts an event of the page under way. `event` is `None` for one that was skipped unread.
    pub fn saw(&mut self, created_at: Timestamp, event: Option<&Event>) {
        let page = &mut self.page;
        let is_too_new = page.filter.until.is_some_and(|until| created_at > until);
        let is_too_old = page.filter.since.is_some_and(|since| created_at < since);
        if is_too_new || is_too_old {
            return;
        }
        page.size += 1;
        page.in_second += usize::from(self.second == Some(created_at));
        page.newest = page.newest.max(Some(created_at));
        page.oldest = Some(page.oldest.map_or(created_at, |oldest| oldest.min(created_at)));
        page.shared.retain(|value| event.is_some_and(|event| value.matches(event)));
    }

    /// Forgets what the page under way has brought, so that it can be asked for again.
    pub fn restart_page(&mut self) {
        self.page = CurrentPage::new(self.page.filter.clone());
    }

    /// Ends the page under way, and begins the next unless it was the last.
    pub fn turn(&mut self) -> Turn {
        self.largest_page = self.largest_page.max(self.page.size);
        self.observed.largest_page = self.observed.largest_page.max(self.page.size);
        let Some(second) = self.second.or(self.page.newest) else { return Turn { crowded: None, is_last: true } };
        let reaches_older = self.page.oldest.is_some_and(|oldest| oldest < second);
        let is_cut_short = !reaches_older && is_full(self.page.size, self.largest_page);
        let includes_newer = self.page.newest > Some(second);
        self.observed.until_is_inclusive |= includes_newer;

        if is_cut_short && includes_newer {
            // The next second took up room. The same page is asked for again, now without it.
            self.begin_page(second);
            return Turn::default();
        }
        if self.splits.is_empty() && !is_cut_short {
            let older = self.page.oldest.filter(|oldest| *oldest < second);
            if let Some(oldest) = older {
                self.begin_page(oldest);
            }
            return Turn { crowded: None, is_last: older.is_none() };
        }

        let mut turn = Turn::default();
        if let Some(full_filter) = self.filter_to_split(is_cut_short) {
            let is_split = self.split(full_filter);
            // A larger page from an earlier read shows that this one only looked full.
            if !is_split && is_full(self.page.size, self.observed.largest_page) && self.last_crowded != Some(second) {
                self.last_crowded = Some(second);
                turn.crowded = Some(second);
            }
        }
        self.splits.retain(|split| !split.is_read());
        if !self.splits.is_empty() {
            self.begin_page(second);
        } else if second > self.filter.since.unwrap_or(Timestamp::zero()) {
            self.begin_page(second - 1);
        } else {
            turn.is_last = true;
        }
        turn
    }

    /// Books a page of a second that fills pages. Returns its filter if that has to be split further.
    fn filter_to_split(&mut self, is_cut_short: bool) -> Option<Filter> {
        let Some(split) = self.splits.last_mut() else {
            return (self.page.size >= SMALLEST_CAP).then(|| self.filter.clone());
        };
        if !is_cut_short {
            // Three quarters of a page, since a part that comes out full has to be read again.
            split.finish_part(self.page.in_second, self.largest_page * 3 / 4);
            return None;
        }
        let values = split.values();
        let is_filled_by_one_value = values.len() == 1 || values.iter().any(|value| self.page.shared.contains(value));
        if is_filled_by_one_value {
            return Some(split.take_part());
        }
        split.halve_part();
        None
    }

    /// Splits a filter whose page was full. Returns `false` if that leaves a part that is full and cannot be split.
    fn split(&mut self, mut filter: Filter) -> bool {
        while let Some(mut values) = divisible_lists(&filter).into_iter().next() {
            let Some(position) = values.iter().position(|value| self.page.shared.contains(value)) else {
                let half = values.len().div_ceil(2);
                self.splits.push(Split::new(filter, values, half));
                return true;
            };
            // One value fills the page by itself. The others are asked for together, and it is split by another list.
            let filling = narrowed(&filter, &[values.remove(position)]);
            let all = values.len();
            self.splits.push(Split::new(filter, values, all));
            filter = filling;
        }
        false
    }

    /// Begins a page that starts at `second`: of the next part if that second is split, and else of the whole filter.
    fn begin_page(&mut self, second: Timestamp) {
        let mut filter = self.filter.clone();
        if let Some(split) = self.splits.last() {
            filter = split.part();
            // One second early, since some relays leave out the second of `since` too.
            filter.since = filter.since.max(Some(second - 1));
        }
        let until = if self.observed.until_is_inclusive { second } else { second + 1 };
        filter.until = Some(until.min(self.filter.until.unwrap_or(until)));
        self.second = Some(second);
        self.page = CurrentPage::new(filter);
    }
}

/// Whether a page may have been cut at the relay's cap. A tenth may be missing, because events that came live can
/// have swelled the largest page, and ones that cannot be read are not counted.
fn is_full(size: usize, largest_page: usize) -> bool {
    size > 0 && size >= largest_page - largest_page / 10
}

#[cfg(test)]
mod tests {
    use std::cmp::Reverse;
    use std::collections::HashSet;

    use nostr::filter::MatchEventOptions;
    use nostr::secp256k1::schnorr::Signature;
    use nostr::{EventId, Kind, PublicKey, Tag};
    use sha2::{Digest, Sha256};

    use super::*;

    const KINDS: [Kind; 2] = [Kind::Custom(6300), Kind::Custom(7000)];

    fn id(number: usize) -> EventId {
        EventId::from_byte_array(Sha256::digest(number.to_be_bytes()).into())
    }

    fn author(number: usize) -> PublicKey {
        PublicKey::from_byte_array(id(number).to_bytes())
    }

    /// Event `number` is about one of `bounties`, and has one of two kinds and one of 50 authors. It is not signed.
    fn events(count: usize, bounties: usize, time_of: impl Fn(usize) -> usize) -> Vec<Event> {
        let event = |number: usize| {
            let time = Timestamp::from_secs(time_of(number) as u64);
            let tags = [Tag::event(id(number % bounties))];
            let signature = Signature::from_slice(&[1; 64]).unwrap();
            Event::new(id(number), author(number % 50), time, KINDS[number / bounties % 2], tags, "", signature)
        };
        (0..count).map(event).collect()
    }

    fn of_bounties(count: usize) -> Filter {
        Filter::new().kinds(KINDS).events((0..count).map(id))
    }

    #[derive(Default)]
    struct Read {
        found: HashSet<EventId>,
        crowded: Vec<u64>,
        requests: usize,
    }

    /// Pages through a relay that includes the seconds of both `since` and `until`, or neither.
    fn read(events: &[Event], mut pager: Pager, cap: usize, inclusive: bool) -> Read {
        let mut events = Vec::from_iter(events);
        events.sort_by_key(|event| (Reverse(event.created_at), event.id));
        let mut read = Read::default();
        loop {
            let filter = pager.page_filter().clone();
            let is_sent = |event: &&&Event| {
                let is_on_a_bound = [filter.since, filter.until].contains(&Some(event.created_at));
                filter.match_event(event, MatchEventOptions::new()) && (inclusive || !is_on_a_bound)
            };
            for event in events.iter().filter(is_sent).take(cap) {
                read.found.insert(event.id);
                pager.saw(event.created_at, Some(event));
            }
            read.requests += 1;
            let turn = pager.turn();
            read.crowded.extend(turn.crowded.map(|second| second.as_secs()));
            if turn.is_last {
                return read;
            }
        }
    }

    fn pager(filter: Filter) -> Pager {
        Pager::new(filter, Observed::default())
    }

    #[test]
    fn everything_is_found_while_no_second_holds_more_than_a_page() {
        for inclusive in [true, false] {
            for (cap, per_second) in [(1, 1), (5, 1), (5, 3), (5, 5), (100, 7)] {
                for count in 0..40 {
                    let events = events(count, 1, |number| 1000 - number / per_second);
                    let read = read(&events, pager(Filter::new()), cap, inclusive);
                    assert_eq!(read.found.len(), count, "{inclusive} {cap} {per_second}");
                }
            }
        }
    }

    #[test]
    fn hundreds_of_bounties_in_one_or_two_seconds_are_all_found_in_few_requests() {
        for inclusive in [true, false] {
            for (bounties, cap, seconds) in [(120, 20, 1), (120, 20, 2), (200, 20, 2), (200, 500, 1), (200, 500, 2)] {
                let events = events(bounties * 6, bounties, |number| 1000 - number % 7 % seconds);
                let read = read(&events, pager(of_bounties(200)), cap, inclusive);
                let case = format!("{inclusive} {bounties} {cap} {seconds}: {} requests", read.requests);
                println!("{case}");
                assert_eq!((read.found.len(), read.crowded), (events.len(), vec![]), "{case}");
                assert!(read.requests <= 3 * events.len() / cap + 4, "{case}");
            }
        }
    }

    #[test]
    fn a_full_second_is_split_by_any_list() {
        let events = events(100, 50, |_| 1000);
        let by_recipient = Filter::new().pubkeys((0..50).map(author));
        let mut addressed = events.clone();
        for event in &mut addressed {
            event.tags.push(Tag::public_key(event.pubkey));
        }
        for (filter, events, cap) in [
            (Filter::new().ids((0..100).map(id)), &events, 10),
            (by_recipient, &addressed, 10),
            (Filter::new().authors((0..50).map(author)), &events, 10),
            (Filter::new().kinds(KINDS), &events, 60),
        ] {
            let read = read(events, pager(filter), cap, true);
            assert_eq!((read.found.len(), read.crowded), (100, vec![]));
        }
    }

    #[test]
    fn a_flood_for_one_bounty_is_reported_once_and_hides_neither_other_bounties_nor_older_events() {
        let mut all = events(600, 200, |number| if number < 400 { 1000 } else { 999 - number % 3 });
        let honest: HashSet<_> = all.iter().map(|event| event.id).collect();
        all.extend(events(800, 1, |_| 1000).split_off(600));
        for inclusive in [true, false] {
            let read = read(&all, pager(of_bounties(200)), 20, inclusive);
            let missing: HashSet<_> = honest.difference(&read.found).copied().collect();
            assert!(missing.is_subset(&[id(0), id(200)].into()), "only the flooded bounty may lose events");
            assert_eq!(read.crowded, [1000]);
        }
    }

    #[test]
    fn a_few_events_of_one_bounty_in_one_second_cost_few_requests() {
        let read = read(&events(6, 1, |_| 1000), pager(of_bounties(200)), 500, true);
        assert_eq!((read.found.len(), read.crowded, read.requests), (6, vec![], 6));
    }

    #[test]
    fn a_page_is_not_reported_as_crowded_if_the_relay_has_sent_larger_ones() {
        let events = events(6, 1, |_| 1000);
        assert_eq!(read(&events, pager(Filter::new()), 500, true).crowded, [1000]);
        let informed = Pager::new(Filter::new(), Observed { until_is_inclusive: true, largest_page: 20 });
        let read = read(&events, informed, 500, true);
        assert_eq!((read.crowded, read.requests), (vec![], 2));
    }

    #[test]
    fn the_first_and_the_last_second_of_all_time_end_the_walk() {
        let events = events(40, 10, |number| if number < 20 { 0 } else { usize::MAX });
        assert_eq!(read(&events, pager(of_bounties(10)), 10, true).found.len(), 40);
    }
}
