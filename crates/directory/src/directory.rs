//! Opening a directory, and putting events in.

use std::path::Path;
use std::sync::Arc;

use nostr::{Event, JsonUtil, PublicKey};
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use crate::counters::Tally;
use crate::parse::{Parsed, parse};
use crate::store::{SIZE_LIMIT, Store};
use crate::{BadEvent, Clock, Counters, Error, Probe};

const FILE: &str = "directory.db";
/// One transaction. Larger ones spread the cost of a commit, and hold up other processes for longer.
pub(crate) const BATCH: usize = 10_000;
/// An array of relays' frames.
const MAX_NESTING: u8 = 2;

/// The cache in a home folder. Cheap to clone, and safe to share with other processes.
#[derive(Clone)]
pub struct Directory {
    pub(crate) store: Arc<Store>,
    pub(crate) clock: Clock,
    size_limit: u64,
}

/// Events that have been through Layer A, on their way into one transaction.
#[derive(Default)]
pub(crate) struct PendingEvents {
    pub events: Vec<Result<Parsed, BadEvent>>,
    bytes: usize,
}

impl PendingEvents {
    const MAX_BYTES: usize = 8 << 20;

    pub fn push(&mut self, event: Result<Event, BadEvent>) {
        let parsed = event.and_then(parse);
        self.bytes += parsed.as_ref().map_or(0, |parsed| parsed.event.content.len() + 200 * parsed.event.tags.len());
        self.events.push(parsed);
    }

    pub fn is_full(&self) -> bool {
        self.events.len() >= BATCH || self.bytes >= Self::MAX_BYTES
    }
}

impl Directory {
    pub fn open(home: &Path) -> Result<Self, Error> {
        Ok(Self { store: Store::open(&home.join(FILE))?.into(), clock: crate::system_clock(), size_limit: SIZE_LIMIT })
    }

    /// `None` if the home has no directory, in which case none is made.
    pub fn open_existing(home: &Path) -> Result<Option<Self>, Error> {
        home.join(FILE).exists().then(|| Self::open(home)).transpose()
    }

    pub fn with_clock(self, clock: Clock) -> Self {
        Self { clock, ..self }
    }

    /// Sets the size at which strangers' events give way, in place of 1 GiB.
    pub fn with_size_limit(self, bytes: u64) -> Self {
        Self { size_limit: bytes, ..self }
    }

    /// Takes events of any origin. Their signatures are checked here.
    pub fn add(&self, events: impl IntoIterator<Item = Event>) -> Result<Counters, Error> {
        self.add_all(events.into_iter().map(Ok))
    }

    /// Takes JSON events one after another, in arrays or in a relay's `["EVENT", …]`, however they are laid out. A line
    /// that is not JSON is counted and skipped.
    pub fn import(&self, mut text: &str) -> Result<Counters, Error> {
        let next_value = move || {
            let mut values = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
            let (value, start) = (values.next()?, text.trim_start());
            let Err(error) = value else {
                text = &text[values.byte_offset()..];
                return value.ok().map(|value| events_in(value, MAX_NESTING));
            };
            // The line on which it went wrong may be sound, after one that was cut short.
            let after_lines =
                |text: &'_ str, lines| text.split_inclusive('\n').take(lines).map(str::len).sum::<usize>();
            let first_line_ends = text.len() - start.len() + after_lines(start, 1);
            text = &text[first_line_ends.max(after_lines(text, error.line() - 1))..];
            Some(unreadable())
        };
        self.add_all(std::iter::from_fn(next_value).flatten())
    }

    fn add_all(&self, events: impl Iterator<Item = Result<Event, BadEvent>>) -> Result<Counters, Error> {
        let (before, mut batch) = (self.tally()?, PendingEvents::default());
        for event in events {
            batch.push(event);
            if batch.is_full() {
                self.store_events(std::mem::take(&mut batch))?;
            }
        }
        self.store_events(batch)?;
        self.counters_since(&before)
    }

    pub(crate) fn store_events(&self, batch: PendingEvents) -> Result<(), Error> {
        self.store.write(|db| {
            let now = self.now();
            db.ingest(batch.events, now)?;
            db.keep_within(self.size_limit, now)
        })
    }

    pub(crate) fn store_probe(&self, url: &str, probe: &Probe) -> Result<(), Error> {
        self.store.write(|db| {
            let now = self.now();
            db.record_probe(url, probe, now)?;
            db.keep_within(self.size_limit, now)
        })
    }

    /// Keeps these keys' events however full the directory is.
    pub(crate) async fn mark_as_known(&self, authors: Vec<PublicKey>) -> Result<(), Error> {
        self.off_thread(move |directory| directory.store.write(|db| db.mark_as_known(&authors))).await
    }

    /// Runs `work` on a thread that may block. A write on an async thread would stall every task of that thread for as
    /// long as another writer takes.
    pub(crate) async fn off_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let directory = self.clone();
        tokio::task::spawn_blocking(move || work(&directory)).await?
    }

    pub(crate) fn now(&self) -> u64 {
        (self.clock)()
    }

    pub(crate) fn tally(&self) -> Result<Tally, Error> {
        self.store.read(|db| db.tally())
    }

    pub(crate) fn counters_since(&self, before: &Tally) -> Result<Counters, Error> {
        self.store.read(|db| {
            let since = db
                .tally()?
                .into_iter()
                .map(|(name, total)| (total.saturating_sub(before.get(&name).copied().unwrap_or(0)), name));
            Ok(Counters::new(since.map(|(count, name)| (name, count)).collect(), db.count_due(self.now())?))
        })
    }
}

type Events<'a> = Box<dyn Iterator<Item = Result<Event, BadEvent>> + 'a>;

fn unreadable() -> Events<'static> {
    Box::new([Err(BadEvent::Unreadable)].into_iter())
}

fn events_in(value: &RawValue, nesting: u8) -> Events<'_> {
    let text = value.get();
    // Counted first, which takes no memory: a long list of tiny items would take many times its size.
    let is_list = nesting > 0
        && serde_json::from_str::<Vec<IgnoredAny>>(text).is_ok_and(|items| items.len() <= 3 + text.len() / 32);
    match is_list.then(|| serde_json::from_str::<Vec<&RawValue>>(text)) {
        // The texts in a frame are its type and its subscription.
        Some(Ok(items)) => Box::new(
            items
                .into_iter()
                .filter(|item| !item.get().starts_with('"'))
                .flat_map(move |item| events_in(item, nesting - 1)),
        ),
        _ => Box::new([Event::from_json(text).map_err(|_| BadEvent::Unreadable)].into_iter()),
    }
}
