//! Opening a directory, and putting events in.

use std::io::{BufRead, Read};
use std::path::Path;
use std::sync::Arc;

use nostr::{Event, JsonUtil};

use crate::counters::Tally;
use crate::parse::{Parsed, parse};
use crate::store::Store;
use crate::{Clock, Counters, Error, Refusal};

const FILE: &str = "directory.db";
/// One transaction. Larger ones spread the cost of a commit, and hold up other processes for longer.
pub(crate) const BATCH: usize = 4000;
const MAX_LINE: u64 = 1 << 20;

/// The cache in a home folder. Cheap to clone, and safe to share with other processes.
#[derive(Clone)]
pub struct Directory {
    pub(crate) store: Arc<Store>,
    pub(crate) clock: Clock,
}

/// Events that have been through Layer A, on their way into one transaction.
#[derive(Default)]
pub(crate) struct Batch {
    pub events: Vec<Result<Parsed, Refusal>>,
    bytes: usize,
}

impl Batch {
    const MAX_BYTES: usize = 8 << 20;

    pub fn push(&mut self, event: Result<Event, Refusal>) {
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
        Ok(Self { store: Store::open(&home.join(FILE))?.into(), clock: crate::system_clock() })
    }

    /// `None` if the home has no directory, in which case none is made.
    pub fn open_existing(home: &Path) -> Result<Option<Self>, Error> {
        home.join(FILE).exists().then(|| Self::open(home)).transpose()
    }

    pub fn with_clock(self, clock: Clock) -> Self {
        Self { clock, ..self }
    }

    /// Takes events of any origin. Their signatures are checked here.
    pub fn add(&self, events: impl IntoIterator<Item = Event>) -> Result<Counters, Error> {
        self.add_all(events.into_iter().map(|event| Ok(Ok(event))))
    }

    /// Takes one event to a line, bare or as a relay's `["EVENT", …]`. A line that is neither is counted and skipped.
    pub fn import(&self, mut lines: impl BufRead) -> Result<Counters, Error> {
        let mut next = move || {
            loop {
                let mut line = Vec::new();
                if lines.by_ref().take(MAX_LINE).read_until(b'\n', &mut line)? as u64 == MAX_LINE
                    && !line.ends_with(b"\n")
                {
                    lines.skip_until(b'\n')?;
                    return Ok(Some(Err(Refusal::Oversized)));
                }
                // Brackets and commas on lines of their own make a JSON array of the same lines.
                match line.trim_ascii() {
                    _ if line.is_empty() => return Ok(None),
                    b"" | b"[" | b"]" => {}
                    json => return Ok(Some(event_in(json.strip_suffix(b",").unwrap_or(json)))),
                }
            }
        };
        self.add_all(std::iter::from_fn(|| next().transpose()))
    }

    fn add_all(&self, events: impl Iterator<Item = Result<Result<Event, Refusal>, Error>>) -> Result<Counters, Error> {
        let (before, mut batch) = (self.tally()?, Batch::default());
        for event in events {
            batch.push(event?);
            if batch.is_full() {
                self.store_batch(std::mem::take(&mut batch))?;
            }
        }
        self.store_batch(batch)?;
        self.counters_since(&before)
    }

    pub(crate) fn store_batch(&self, batch: Batch) -> Result<(), Error> {
        self.store.write(|db| db.ingest(batch.events, self.now()))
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

fn event_in(json: &[u8]) -> Result<Event, Refusal> {
    let in_frame =
        || Event::from_json(serde_json::from_slice::<Vec<&serde_json::value::RawValue>>(json).ok()?.last()?.get()).ok();
    Event::from_json(json).ok().or_else(in_frame).ok_or(Refusal::Unreadable)
}
