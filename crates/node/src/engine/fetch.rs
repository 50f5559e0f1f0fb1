//! Fetching the events that relays store and that no subscription has brought.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use earnest_net::relay::Delivery;
use earnest_protocol::message::FEEDBACK_KIND;
use earnest_protocol::{BountyId, Machine, retry_delay};
use futures_util::future::join_all;
use nostr::{Filter, Timestamp};
use tokio::sync::mpsc;
use url::Url;

use super::listen::{BOUNTIES_PER_FILTER, Handler, SINCE_SLACK, events_of};
use super::{Engine, Role};
use crate::Error;

const BRIEF_TIME: Duration = Duration::from_secs(5);
const BRIEF_EVENTS: usize = 2000;
/// Few enough bounties that their events stay under [`BRIEF_EVENTS`].
const BRIEF_BOUNTIES: usize = 100;

/// How hard a fetch tries.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    /// A caller or a timer waits, so time and events are limited and a part counts as a success. Events that were
    /// ignored before get another try.
    Brief,
    /// The relay is read to the end, on behalf of a subscription.
    Full,
}

/// Reads one relay's stored events into a handler.
pub struct Fetch<R: Role> {
    pub engine: Arc<Engine<R>>,
    pub relay: Url,
    pub handler: Handler<R>,
    pub effort: Effort,
}

impl<R: Role> Engine<R> {
    /// Takes all that these relays store about one bounty, as a poll does.
    pub async fn fetch_events(self: &Arc<Self>, id: BountyId, relays: &[Url]) {
        self.fetch_briefly(relays.iter().map(|relay| (relay.clone(), vec![id])).collect()).await;
    }

    /// Reads every relay and mailbox that may hold events which these bounties await.
    pub(super) async fn fetch_from_all_sources(self: &Arc<Self>, ids: &[BountyId]) -> bool {
        let mut by_relay: HashMap<Url, Vec<BountyId>> = HashMap::new();
        for state in ids.iter().filter_map(|id| self.load(*id).ok()).filter(|state| state.machine.awaits_events()) {
            for relay in HashSet::<Url>::from_iter(self.role.all_sources(&self.node, &state.machine)) {
                by_relay.entry(relay).or_default().push(state.machine.id());
            }
        }
        self.fetch_briefly(by_relay).await
    }

    /// Reads each relay for its bounties, and says whether any could be read or there was none to read.
    async fn fetch_briefly(self: &Arc<Self>, by_relay: HashMap<Url, Vec<BountyId>>) -> bool {
        let read = async |(relay, ids): (Url, Vec<BountyId>)| {
            let fetch = Fetch { engine: self.clone(), relay, handler: Self::receive, effort: Effort::Brief };
            for some in ids.chunks(BRIEF_BOUNTIES) {
                fetch.for_bounties(some, events_of(some)).await?;
            }
            Ok::<_, Error>(())
        };
        let outcomes = join_all(Vec::from_iter(by_relay.into_iter().map(read))).await;
        outcomes.is_empty() || outcomes.iter().any(Result::is_ok)
    }
}

impl<R: Role> Fetch<R> {
    /// Fetches what the relay stores for us about the bounties that await events, until it has all been read.
    pub async fn for_open_bounties(self) {
        let mut failures = 0;
        while let Err(error) = self.try_for_open_bounties().await {
            tracing::debug!("open bounties were not caught up on: {error}");
            tokio::time::sleep(retry_delay(failures)).await;
            failures += 1;
        }
    }

    async fn try_for_open_bounties(&self) -> Result<(), Error> {
        let node = &self.engine.node;
        for ids in node.store.awaiting::<R::Machine>()?.chunks(BOUNTIES_PER_FILTER) {
            self.for_bounties(ids, events_of(ids).pubkey(node.public_key())).await?;
        }
        for authors in Vec::from_iter(R::late_correspondents(&self.engine)?).chunks(BOUNTIES_PER_FILTER) {
            // Whoever wrote earlier than that has given up, or writes again.
            let lately = Filter::new().kind(FEEDBACK_KIND).since(node.now() - SINCE_SLACK);
            self.read(lately.authors(authors.iter().copied()).pubkey(node.public_key())).await?;
        }
        Ok(())
    }

    /// Fetches these bounties' events under `filter`, also those that strangers have crowded out.
    async fn for_bounties(&self, ids: &[BountyId], filter: Filter) -> Result<(), Error> {
        for second in self.read(filter).await? {
            self.for_crowded_second(ids, second).await;
        }
        Ok(())
    }

    /// Reads a crowded second again for just the events of the bounties' own parties, which strangers cannot crowd out.
    pub async fn for_crowded_second(&self, ids: &[BountyId], second: Timestamp) {
        // Each bounty brings a few authors into the filter.
        for some in ids.chunks(BOUNTIES_PER_FILTER / 4) {
            let states = some.iter().filter_map(|id| self.engine.load(*id).ok());
            let parties: Vec<_> = states.flat_map(|state| R::parties(&state.machine)).collect();
            self.read(events_of(some).authors(parties).since(second).until(second + 1)).await.ok();
        }
    }

    /// Handles what the relay stores under the filter, and gives the seconds that it could not be read in full for.
    async fn read(&self, filter: Filter) -> Result<Vec<Timestamp>, Error> {
        let is_brief = self.effort == Effort::Brief;
        let (sink, mut deliveries) = mpsc::channel(1);
        let mut crowded = Vec::new();
        // Only a brief fetch counts its events, to limit them and to settle for a part.
        let mut events = 0;
        let handling = async {
            while let Some(delivery) = deliveries.recv().await
                && events < BRIEF_EVENTS
            {
                match delivery {
                    Delivery::Event(event) if is_brief => {
                        events += 1;
                        self.engine.handle(*event, self.handler);
                    }
                    Delivery::Event(event) => self.engine.handle_once(*event, self.handler),
                    Delivery::Crowded(second) => crowded.push(second),
                    Delivery::CaughtUp(_) | Delivery::Lost(..) => {}
                }
            }
            deliveries.close();
        };
        let reading = async { tokio::join!(self.engine.node.transport.fetch(&self.relay, filter, sink), handling).0 };
        match tokio::time::timeout(if is_brief { BRIEF_TIME } else { Duration::MAX }, reading).await {
            Ok(Err(error)) if events == 0 => Err(error.into()),
            Err(_) if events == 0 => Err(Error::NoRelay(format!("{} is too slow", self.relay))),
            _ => Ok(crowded),
        }
    }
}
