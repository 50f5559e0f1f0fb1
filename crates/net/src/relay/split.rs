//! Splits a filter into parts that match the same events together, by dividing one of its lists of values.

use nostr::filter::MatchEventOptions;
use nostr::{Event, EventId, Filter, Kind, PublicKey, SingleLetterTag};

/// One part is at most this many times as large as the last, since a few values say little about the next ones.
const MOST_GROWTH: usize = 4;

/// One entry of a filter's `ids`, tag lists, `authors` or `kinds`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum FilterValue {
    Id(EventId),
    Tag(SingleLetterTag, String),
    Author(PublicKey),
    Kind(Kind),
}

impl FilterValue {
    pub fn matches(&self, event: &Event) -> bool {
        self.added_to(Filter::new()).match_event(event, MatchEventOptions::new())
    }

    fn added_to(&self, filter: Filter) -> Filter {
        match self {
            Self::Id(id) => filter.id(*id),
            Self::Tag(letter, value) => filter.custom_tag(*letter, value),
            Self::Author(author) => filter.author(*author),
            Self::Kind(kind) => filter.kind(*kind),
        }
    }
}

/// The lists of a filter that have more than one value, in the order in which they are best divided.
pub fn divisible_lists(filter: &Filter) -> Vec<Vec<FilterValue>> {
    let mut lists = vec![Vec::from_iter(filter.ids.iter().flatten().copied().map(FilterValue::Id))];
    for (letter, values) in &filter.generic_tags {
        lists.push(values.iter().map(|value| FilterValue::Tag(*letter, value.clone())).collect());
    }
    lists.push(filter.authors.iter().flatten().copied().map(FilterValue::Author).collect());
    lists.push(filter.kinds.iter().flatten().copied().map(FilterValue::Kind).collect());
    lists.retain(|list| list.len() > 1);
    lists
}

/// `filter` with one of its lists cut down to `values`, which all come from that list.
pub fn narrowed(filter: &Filter, values: &[FilterValue]) -> Filter {
    let mut part = filter.clone();
    match values.first() {
        Some(FilterValue::Id(_)) => part.ids = None,
        Some(FilterValue::Tag(letter, _)) => drop(part.generic_tags.remove(letter)),
        Some(FilterValue::Author(_)) => part.authors = None,
        Some(FilterValue::Kind(_)) => part.kinds = None,
        None => {}
    }
    values.iter().fold(part, |part, value| value.added_to(part))
}

/// A filter that is being read part by part. Each part takes the next values of one list, as many as should fit a page.
pub struct Split {
    filter: Filter,
    unread: Vec<FilterValue>,
    values_per_part: usize,
    /// The values of all the parts that fitted a page, and the events that they brought.
    values_read: usize,
    events_read: usize,
}

impl Split {
    pub fn new(filter: Filter, unread: Vec<FilterValue>, values_per_part: usize) -> Self {
        Self { filter, unread, values_per_part, values_read: 0, events_read: 0 }
    }

    pub fn is_read(&self) -> bool {
        self.unread.is_empty()
    }

    /// The values of the part that is to be read now.
    pub fn values(&self) -> &[FilterValue] {
        &self.unread[..self.values_per_part.min(self.unread.len())]
    }

    /// The filter of the part that is to be read now.
    pub fn part(&self) -> Filter {
        narrowed(&self.filter, self.values())
    }

    /// Puts half of the part's values back, because the part did not fit a page.
    pub fn halve_part(&mut self) {
        self.values_per_part = self.values().len().div_ceil(2);
    }

    /// Moves on from a part that fitted a page. The next is sized to bring `events_wanted`, going by the mean so far.
    pub fn finish_part(&mut self, events_found: usize, events_wanted: usize) {
        let values = self.values().len();
        self.unread.drain(..values);
        self.values_read += values;
        self.events_read += events_found;
        let would_fit = self.values_read * events_wanted / self.events_read.max(1);
        self.values_per_part = would_fit.clamp(1, values * MOST_GROWTH);
    }

    /// Moves on from a part that did not fit a page, and returns its filter to be split further.
    pub fn take_part(&mut self) -> Filter {
        let part = self.part();
        self.unread.drain(..self.values().len());
        part
    }
}
