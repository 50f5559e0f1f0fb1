//! One pass over one relay, and the look at the relays that the viewer's circle writes to.

pub mod filters;
mod reader;

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use futures_util::future::join_all;
use itertools::Itertools;
use nostr::{Filter, Kind, Timestamp};
use reader::Interruption;
pub use reader::Reader;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::Error;
use crate::parse::MINT_KINDS;
use crate::scheduler::Syncer;

/// A pass starts this long before the cursor, for events that reach a relay a little after their date.
pub const OVERLAP: u64 = 60 * 60;
const FULL_PASS_EVERY: u64 = 24 * 60 * 60;
/// A relay with no more events than this is cheap enough to read in full every time.
const ALWAYS_FULL_UP_TO: u64 = 5000;
const MAX_CROWDED_SECONDS: usize = 20;
const MAX_OUTBOX_RELAYS: usize = 8;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct RelayState {
    pub url: Url,
    /// When the last complete pass began. It comes from our clock, so no event's date can move it.
    pub cursor: Option<u64>,
    pub full_pass_at: Option<u64>,
    /// How many events the last full pass brought.
    pub size: u64,
    pub tried_at: u64,
    /// Why the last pass was not complete.
    pub problem: Option<String>,
    /// Seconds of which the relay may hold more events than it would send.
    pub may_be_missing: Vec<u64>,
}

impl Reader<'_> {
    /// Makes one pass over the relay. The relay's fault is written in its state, and is no error.
    pub async fn pass(mut self, in_full: bool) -> Result<(), Error> {
        let directory = &self.syncer.directory;
        let now = directory.now();
        let mut state = directory.store.read(|db| db.relay_state(self.relay))?.unwrap_or(RelayState {
            url: self.relay.clone(),
            cursor: None,
            full_pass_at: None,
            size: 0,
            tried_at: now,
            problem: None,
            may_be_missing: Vec::new(),
        });
        state.tried_at = now;
        let reading = async {
            self.read_mint_events(&mut state, in_full, now).await?;
            self.read_circles(&[Kind::ContactList, Kind::RelayList]).await?;
            for filter in filters::about(&directory.store.read(|db| db.latest(filters::AUTHORS_THAT_MATTER))?) {
                self.fetch(filter).await?;
            }
            Ok(())
        };
        state.problem = match reading.await {
            Ok(()) => None,
            Err(Interruption::Relay(problem)) => Some(problem),
            Err(Interruption::Stopped) => return Ok(()),
            Err(Interruption::Failed(error)) => return Err(error),
        };
        directory.off_thread(move |directory| directory.store.write(|db| db.set_relay_state(&state))).await
    }

    async fn read_mint_events(&mut self, state: &mut RelayState, in_full: bool, now: u64) -> Result<(), Interruption> {
        let since = state.cursor.map(|cursor| Timestamp::from(cursor.min(now)) - OVERLAP);
        let is_overdue = state.full_pass_at.is_none_or(|at| now.abs_diff(at) >= FULL_PASS_EVERY);
        let is_full = in_full || is_overdue || state.size <= ALWAYS_FULL_UP_TO;
        // What is new comes first, so that it is there even if the long way back is cut short.
        let mut wanted = Vec::from(filters::mint_events().map(|filter| Filter { since, ..filter }));
        if is_full && let Some(since) = since {
            wanted.extend(filters::mint_events().map(|filter| filter.until(since + 1)));
        }
        let mut missing = if is_full { BTreeSet::new() } else { state.may_be_missing.iter().copied().collect() };
        for filter in wanted {
            for second in self.fetch(filter.clone()).await?.into_iter().take(MAX_CROWDED_SECONDS) {
                self.read_crowded(&filter, second, &mut missing).await?;
            }
        }
        if is_full {
            state.full_pass_at = Some(now);
            state.size = self.received;
        }
        state.may_be_missing = missing.into_iter().collect();
        state.cursor = Some(now);
        Ok(())
    }

    /// Asks for a crowded second kind by kind, then author by author. If that may not be all, it goes in `missing`.
    async fn read_crowded(
        &mut self,
        filter: &Filter,
        at: Timestamp,
        missing: &mut BTreeSet<u64>,
    ) -> Result<(), Interruption> {
        // One second is added to either side, as relays differ on whether the bounds belong.
        let around = filter.clone().since(at - 1).until(at + 1);
        for kind in filter.kinds.iter().flatten() {
            let of_kind = Filter { kinds: Some([*kind].into()), ..around.clone() };
            self.authors.clear();
            let still_crowded = self.fetch(of_kind.clone()).await?;
            if !still_crowded.is_empty() {
                // Authors that no page has shown cannot be asked for.
                missing.insert(at.as_secs());
                for author in std::mem::take(&mut self.authors) {
                    self.fetch(of_kind.clone().author(author)).await?;
                }
            }
        }
        Ok(())
    }

    /// Reads the viewer's events of these kinds, and then those of the keys that it follows.
    async fn read_circles(&mut self, kinds: &[Kind]) -> Result<(), Interruption> {
        let Syncer { directory, options, .. } = self.syncer;
        let Some(viewer) = options.viewer else { return Ok(()) };
        directory.mark_as_known(vec![viewer]).await?;
        self.fetch(Filter::new().kinds(kinds.to_vec()).author(viewer)).await?;
        let followed = directory.store.read(|db| db.follows(viewer))?;
        directory.mark_as_known(followed.clone()).await?;
        for authors in followed.chunks(filters::MOST_VALUES) {
            self.fetch(Filter::new().kinds(kinds.to_vec()).authors(authors.to_vec())).await?;
        }
        Ok(())
    }
}

impl Syncer {
    /// Reads the other relays that the viewer and those whom it follows write to most.
    pub async fn read_outboxes(&self) -> Result<(), Error> {
        let Some(viewer) = self.options.viewer else { return Ok(()) };
        let mut writers = HashMap::<Url, usize>::new();
        self.directory.store.read(|db| {
            for key in db.follows(viewer)?.into_iter().chain([viewer]) {
                for url in db.write_relays(key)?.iter().filter_map(|url| url.parse().ok()) {
                    *writers.entry(url).or_default() += 1;
                }
            }
            Ok(())
        })?;
        let others = writers.keys().filter(|url| !self.options.relays.contains(url));
        let most_used = others.sorted_by_key(|url| (Reverse(writers[*url]), *url)).take(MAX_OUTBOX_RELAYS);
        join_all(most_used.map(|relay| self.read_outbox(relay))).await.into_iter().collect()
    }

    /// Reads the circles' events at one of their relays. Such a relay is a bonus, so its fault is only logged.
    async fn read_outbox(&self, relay: &Url) -> Result<(), Error> {
        match Reader::new(self, relay).read_circles(&[&[Kind::ContactList][..], &MINT_KINDS].concat()).await {
            Err(Interruption::Failed(error)) => return Err(error),
            Err(Interruption::Relay(problem)) => tracing::debug!("{}: {problem}", relay.host_str().unwrap_or_default()),
            Ok(()) | Err(Interruption::Stopped) => {}
        }
        Ok(())
    }
}
