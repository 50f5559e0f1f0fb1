//! One pass over one relay.

pub mod filters;
mod reader;

use std::collections::HashMap;

use earnest_net::relay::Transport;
use nostr::{Filter, Kind, PublicKey, Timestamp};
use reader::Interruption;
pub use reader::Reader;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;
use url::Url;

use crate::parse::{Content, MINT_KINDS};
use crate::{Directory, Error};

/// A pass starts this long before the cursor, for events that reach a relay a little after their date.
pub const OVERLAP: u64 = 60 * 60;
pub const FULL_PASS_EVERY: u64 = 24 * 60 * 60;
/// A relay with no more events than this is cheap enough to read in full every time.
pub const ALWAYS_FULL_UP_TO: u64 = 5000;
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

pub struct Pass<'a> {
    pub directory: &'a Directory,
    pub transport: &'a dyn Transport,
    pub viewer: Option<PublicKey>,
    pub stop: &'a CancellationToken,
}

impl<'a> Pass<'a> {
    pub fn reader(&self, relay: &'a Url) -> Reader<'a> {
        Reader::new(self.directory, self.transport, relay, self.stop)
    }

    /// A relay's fault is written in its state, and is no error.
    pub async fn over(&self, relay: &'a Url, in_full: bool) -> Result<(), Error> {
        let (now, known) = (self.directory.now(), self.directory.store.read(|db| db.relay_states())?);
        let new = || RelayState {
            url: relay.clone(),
            cursor: None,
            full_pass_at: None,
            size: 0,
            tried_at: now,
            problem: None,
            may_be_missing: Vec::new(),
        };
        let mut state = known.into_iter().find(|state| state.url == *relay).unwrap_or_else(new);
        let mut reader = self.reader(relay);
        let outcome = async {
            self.read_mint_events(&mut reader, &mut state, in_full, now).await?;
            self.read_about_authors(&mut reader).await
        };
        state.problem = match outcome.await {
            Ok(()) => None,
            Err(Interruption::Relay(problem)) => Some(problem),
            Err(Interruption::Asked) => return Ok(()),
            Err(Interruption::Failed(error)) => return Err(error),
        };
        state.tried_at = now;
        self.directory.off_thread(move |directory| directory.store.write(|db| db.set_relay_state(&state))).await
    }

    async fn read_mint_events(
        &self,
        reader: &mut Reader<'_>,
        state: &mut RelayState,
        in_full: bool,
        now: u64,
    ) -> Result<(), Interruption> {
        let since = state.cursor.map(|cursor| Timestamp::from(cursor.min(now)) - OVERLAP);
        let is_full = in_full
            || state.size <= ALWAYS_FULL_UP_TO
            || state.full_pass_at.is_none_or(|at| now.abs_diff(at) >= FULL_PASS_EVERY);
        // What is new comes first, so that it is there even if the long way back is cut short.
        let newer = filters::mint_events().map(|filter| Filter { since, ..filter });
        let older = since.filter(|_| is_full).map(|since| filters::mint_events().map(|filter| filter.until(since + 1)));
        let mut missing = Vec::new();
        for filter in newer.into_iter().chain(older.into_iter().flatten()) {
            for second in reader.fetch(filter.clone()).await?.into_iter().take(MAX_CROWDED_SECONDS) {
                missing.extend(self.narrow(reader, &filter, second).await?.then_some(second.as_secs()));
            }
        }
        if is_full {
            (state.full_pass_at, state.size) = (Some(now), reader.received);
            state.may_be_missing.clear();
        }
        state.may_be_missing.extend(missing);
        state.may_be_missing.sort_unstable();
        state.may_be_missing.dedup();
        state.cursor = Some(now);
        Ok(())
    }

    /// Asks for a crowded second kind by kind, then author by author. Says whether some of it may still be missing.
    async fn narrow(&self, reader: &mut Reader<'_>, filter: &Filter, second: Timestamp) -> Result<bool, Interruption> {
        // One second to either side, as relays differ on whether the bounds belong.
        let around = filter.clone().since(second - 1).until(second + 1);
        let mut is_incomplete = false;
        for kind in filter.kinds.iter().flatten() {
            let of_kind = Filter { kinds: Some([*kind].into()), ..around.clone() };
            reader.authors.clear();
            if !reader.fetch(of_kind.clone()).await?.is_empty() {
                // Authors that no page has shown cannot be asked for.
                is_incomplete = true;
                for author in std::mem::take(&mut reader.authors) {
                    reader.fetch(of_kind.clone().author(author)).await?;
                }
            }
        }
        Ok(is_incomplete)
    }

    async fn read_about_authors(&self, reader: &mut Reader<'_>) -> Result<(), Interruption> {
        self.read_circles(reader, &[Kind::ContactList, Kind::RelayList]).await?;
        let latest = self.directory.store.read(|db| db.latest(filters::AUTHORS_THAT_MATTER))?;
        for filter in filters::about(&latest) {
            reader.fetch(filter).await?;
        }
        Ok(())
    }

    /// First the viewer's, which says whose else are wanted.
    async fn read_circles(&self, reader: &mut Reader<'_>, kinds: &[Kind]) -> Result<(), Interruption> {
        let Some(viewer) = self.viewer else { return Ok(()) };
        self.directory.mark_as_known(vec![viewer]).await?;
        reader.fetch(Filter::new().kinds(kinds.to_vec()).author(viewer)).await?;
        let followed = self.directory.store.read(|db| db.follows(viewer))?;
        self.directory.mark_as_known(followed.clone()).await?;
        for authors in followed.chunks(filters::MOST_VALUES) {
            reader.fetch(Filter::new().kinds(kinds.to_vec()).authors(authors.to_vec())).await?;
        }
        Ok(())
    }

    /// The viewer and those whom it follows may write to other relays than ours. These are the most used of those.
    pub fn outbox_relays(&self) -> Result<Vec<Url>, Error> {
        let mut votes = HashMap::<Url, usize>::new();
        self.directory.store.read(|db| {
            let followed = self.viewer.map(|viewer| db.follows(viewer)).transpose()?.unwrap_or_default();
            for key in self.viewer.into_iter().chain(followed) {
                if let Some(Content::WriteRelays(urls)) = db.event_at(key, Kind::RelayList, "")?.map(|list| list.body) {
                    urls.iter().filter_map(|url| url.parse().ok()).for_each(|url| *votes.entry(url).or_default() += 1);
                }
            }
            Ok(())
        })?;
        let mut relays: Vec<_> = votes.into_iter().filter(|(url, _)| !self.transport.inboxes().contains(url)).collect();
        relays.sort_by(|a, b| b.1.cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
        Ok(relays.into_iter().take(MAX_OUTBOX_RELAYS).map(|(url, _)| url).collect())
    }

    /// These relays are a bonus, so their faults are only logged.
    pub async fn over_outbox(&self, relay: &'a Url) -> Result<(), Error> {
        match self.read_circles(&mut self.reader(relay), &[&[Kind::ContactList][..], &MINT_KINDS].concat()).await {
            Err(Interruption::Failed(error)) => return Err(error),
            Err(Interruption::Relay(problem)) => tracing::debug!("{}: {problem}", relay.host_str().unwrap_or_default()),
            Ok(()) | Err(Interruption::Asked) => {}
        }
        Ok(())
    }
}
