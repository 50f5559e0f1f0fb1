//! Opening a directory, and putting events in.

use std::path::Path;
use std::sync::Arc;

use nostr::{Event, JsonUtil, PublicKey};
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use crate::counters::Tally;
use crate::names::{KnownMint, name_key};
use crate::parse::{Parsed, parse};
use crate::store::{Db, SIZE_LIMIT, Store};
use crate::{BadEvent, Clock, Counters, Error};

/// How deep an import's lists may nest, which is enough for an array of relays' frames.
const MAX_NESTING: u8 = 2;

/// The cache in a home folder. Cheap to clone, and safe to share with other processes.
#[derive(Clone)]
pub struct Directory {
    pub(crate) store: Arc<Store>,
    pub(crate) clock: Clock,
    size_limit: u64,
    pub(crate) known_mints: Arc<[KnownMint]>,
}

/// Events that have been through Layer A, on their way into one transaction.
#[derive(Default)]
pub(crate) struct PendingEvents {
    pub events: Vec<Result<Parsed, BadEvent>>,
    bytes: usize,
}

impl PendingEvents {
    /// Larger transactions spread the cost of a commit, and hold up other processes for longer.
    const MAX_EVENTS: usize = 10_000;
    const MAX_BYTES: usize = 8 << 20;

    pub fn push(&mut self, event: Result<Event, BadEvent>) {
        let parsed = event.and_then(parse);
        self.bytes += parsed.as_ref().map_or(0, |parsed| parsed.event.content.len() + 200 * parsed.event.tags.len());
        self.events.push(parsed);
    }

    pub fn is_full(&self) -> bool {
        self.events.len() >= Self::MAX_EVENTS || self.bytes >= Self::MAX_BYTES
    }
}

impl Directory {
    /// The name of the directory's file in a home.
    pub const FILE: &str = "directory.db";

    pub fn open(home: &Path) -> Result<Self, Error> {
        let store = Store::open(&home.join(Self::FILE))?.into();
        Ok(Self { store, clock: crate::system_clock(), size_limit: SIZE_LIMIT, known_mints: Arc::default() })
    }

    /// Opens the home's directory if it has one, and makes none.
    pub fn open_existing(home: &Path) -> Result<Option<Self>, Error> {
        home.join(Self::FILE).exists().then(|| Self::open(home)).transpose()
    }

    pub fn with_clock(self, clock: Clock) -> Self {
        Self { clock, ..self }
    }

    /// Sets the size at which strangers' events give way, in place of 1 GiB.
    pub fn with_size_limit(self, bytes: u64) -> Self {
        Self { size_limit: bytes, ..self }
    }

    /// Has reads through this handle also warn of names that are shared with these mints, each given by its id and its
    /// name. They are not stored, so that others who read the directory do not learn of them.
    pub fn knowing(self, mints: impl IntoIterator<Item = (String, String)>) -> Self {
        let known = mints.into_iter().filter_map(|(id, name)| Some(KnownMint { id, name_key: name_key(&name)? }));
        Self { known_mints: known.collect(), ..self }
    }

    /// Takes events of any origin. Their signatures are checked here.
    pub fn add(&self, events: impl IntoIterator<Item = Event>) -> Result<Counters, Error> {
        self.add_all(events.into_iter().map(Ok))
    }

    /// Takes JSON events one after another, in arrays or in a relay's `["EVENT", …]`, however they are laid out. A line
    /// that is not JSON is counted and skipped.
    pub fn import(&self, mut text: &str) -> Result<Counters, Error> {
        let next_value = move || -> Option<Box<dyn Iterator<Item = _>>> {
            let mut values = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
            match values.next()? {
                Ok(value) => {
                    text = &text[values.byte_offset()..];
                    Some(events_in(value, MAX_NESTING))
                }
                Err(error) => {
                    // The line on which it went wrong may be sound, after one that was cut short.
                    let before_it: usize = text.split_inclusive('\n').take(error.line() - 1).map(str::len).sum();
                    let after_first = text.trim_start().split_once('\n').map_or("", |(_, rest)| rest);
                    text = &text[before_it.max(text.len() - after_first.len())..];
                    Some(Box::new(std::iter::once(Err(BadEvent::Unreadable))))
                }
            }
        };
        self.add_all(std::iter::from_fn(next_value).flatten())
    }

    fn add_all(&self, events: impl Iterator<Item = Result<Event, BadEvent>>) -> Result<Counters, Error> {
        let before = self.store.read(|db| db.tally())?;
        let mut pending = PendingEvents::default();
        for event in events {
            pending.push(event);
            if pending.is_full() {
                self.write_within_limit(|db, now| db.ingest(std::mem::take(&mut pending).events, now))?;
            }
        }
        self.write_within_limit(|db, now| db.ingest(pending.events, now))?;
        self.counters_since(&before)
    }

    /// Makes a change, which is given the time, and drops strangers' events if that has filled the directory.
    pub(crate) fn write_within_limit(&self, change: impl FnOnce(Db, u64) -> rusqlite::Result<()>) -> Result<(), Error> {
        self.store.write(|db| {
            let now = self.now();
            change(db, now)?;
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

    pub(crate) fn counters_since(&self, before: &Tally) -> Result<Counters, Error> {
        self.store.read(|db| {
            let mut tally = db.tally()?;
            for (name, total) in &mut tally {
                *total = total.saturating_sub(before.get(name).copied().unwrap_or(0));
            }
            Ok(Counters::new(tally, db.count_due(self.now())?))
        })
    }
}

fn events_in(value: &RawValue, nesting: u8) -> Box<dyn Iterator<Item = Result<Event, BadEvent>> + '_> {
    let text = value.get();
    // The items are counted first, which takes no memory: a long list of tiny ones would take many times its size.
    if nesting > 0
        && serde_json::from_str::<Vec<IgnoredAny>>(text).is_ok_and(|items| items.len() <= 3 + text.len() / 32)
        && let Ok(mut items) = serde_json::from_str::<Vec<&RawValue>>(text)
    {
        // The strings in a frame are its type and its subscription.
        items.retain(|item| !item.get().starts_with('"'));
        return Box::new(items.into_iter().flat_map(move |item| events_in(item, nesting - 1)));
    }
    Box::new(std::iter::once(Event::from_json(text).map_err(|_| BadEvent::Unreadable)))
}
