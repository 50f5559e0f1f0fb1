//! Fetching the events that relays store and that no subscription has brought.
//!
//! A catch-up or a poll has a caller or a timer waiting, so it takes one limited look. On behalf of a subscription, a
//! relay is read to the end.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use earnest_net::relay::Delivery;
use earnest_protocol::message::FEEDBACK_KIND;
use earnest_protocol::{BountyId, Inbound, Machine, retry_delay};
use futures_util::future::join_all;
use itertools::Itertools;
use nostr::{Event, Filter, Timestamp};
use tokio::sync::mpsc;
use url::Url;

use super::listen::{BOUNTIES_PER_FILTER, Handler, SINCE_SLACK};
use super::{Engine, Role};
use crate::{Error, Result, stored_events};

const LOOK_TIME: Duration = Duration::from_secs(5);
/// Few enough bounties that their events stay under what one look at a relay takes in.
const BOUNTIES_PER_LOOK: usize = 100;

impl<R: Role> Engine<R> {
    /// Takes all that these relays store about one bounty, as a poll does.
    pub async fn fetch_events(self: &Arc<Self>, id: BountyId, relays: &[Url]) {
        self.look_at(relays.iter().map(|relay| (relay.clone(), vec![id])).collect()).await;
    }

    /// Reads every relay and mailbox that may hold events which these bounties await.
    pub(super) async fn fetch_from_all_sources(self: &Arc<Self>, ids: &[BountyId]) -> bool {
        let mut by_relay: HashMap<Url, Vec<BountyId>> = HashMap::new();
        for state in ids.iter().filter_map(|id| self.load(*id).ok()).filter(|state| state.machine.awaits_events()) {
            for relay in self.role.all_sources(&self.node, &state.machine).into_iter().unique() {
                by_relay.entry(relay).or_default().push(state.machine.id());
            }
        }
        self.look_at(by_relay).await
    }

    /// Reads each relay for its bounties, and says whether any could be read or there was none to read.
    async fn look_at(self: &Arc<Self>, by_relay: HashMap<Url, Vec<BountyId>>) -> bool {
        let take = |event| {
            if let Err(reason) = self.receive_unless_taken(event) {
                tracing::debug!("an event was ignored: {reason}");
            }
        };
        let read = async |(relay, ids): (Url, Vec<BountyId>)| {
            let relays = [relay];
            for some in ids.chunks(BOUNTIES_PER_LOOK) {
                stored_events::for_each(&*self.node.transport, &relays, self.events_of(some), LOOK_TIME, take).await?;
            }
            Ok::<_, Error>(())
        };
        let outcomes = join_all(Vec::from_iter(by_relay.into_iter().map(read))).await;
        outcomes.is_empty() || outcomes.iter().any(Result::is_ok)
    }

    /// Skips an event that has changed its bounty, as a repeat would cost a resend. One that was ignored is tried again.
    fn receive_unless_taken(self: &Arc<Self>, event: Event) -> Result<()> {
        let inbound = Inbound::new(event)?;
        if self.node.store.has_taken::<R::Machine>(inbound.bounty_id(), inbound.event().id)? {
            return Ok(());
        }
        self.receive(&inbound)
    }

    /// Fetches what a relay stores for us about the bounties that await events, until it has all been read.
    pub(super) async fn fetch_for_open_bounties(self: Arc<Self>, relay: Url, handler: Handler<R>) {
        let mut failures = 0;
        while let Err(error) = self.try_fetch_for_open_bounties(&relay, handler).await {
            tracing::debug!("open bounties were not caught up on: {error}");
            tokio::time::sleep(retry_delay(failures)).await;
            failures += 1;
        }
    }

    async fn try_fetch_for_open_bounties(self: &Arc<Self>, relay: &Url, handler: Handler<R>) -> Result<()> {
        let node = &self.node;
        for ids in node.store.awaiting::<R::Machine>()?.chunks(BOUNTIES_PER_FILTER) {
            for second in self.read_all(relay, self.events_of(ids).pubkey(node.public_key()), handler).await? {
                self.spawn(self.clone().reread_second(vec![relay.clone()], ids.to_vec(), second, handler));
            }
        }
        for authors in Vec::from_iter(R::late_correspondents(self)?).chunks(BOUNTIES_PER_FILTER) {
            // Whoever wrote earlier than that has given up, or writes again.
            let lately = Filter::new().kind(FEEDBACK_KIND).since(node.now() - SINCE_SLACK);
            self.read_all(relay, lately.authors(authors.iter().copied()).pubkey(node.public_key()), handler).await?;
        }
        Ok(())
    }

    /// Reads a crowded second again for just the events of the bounties' own parties, which strangers cannot crowd out.
    pub(super) async fn reread_second(
        self: Arc<Self>,
        relays: Vec<Url>,
        ids: Vec<BountyId>,
        second: Timestamp,
        handler: Handler<R>,
    ) {
        // Each bounty brings a few authors into the filter.
        for some in ids.chunks(BOUNTIES_PER_FILTER / 4) {
            let states = some.iter().filter_map(|id| self.load(*id).ok());
            let parties: Vec<_> = states.flat_map(|state| R::parties(&state.machine)).collect();
            let filter = self.events_of(some).authors(parties).since(second).until(second + 1);
            join_all(Vec::from_iter(relays.iter().map(|relay| self.read_all(relay, filter.clone(), handler)))).await;
        }
    }

    /// Handles all that a relay stores under the filter, and gives the seconds that it could not be read in full for.
    async fn read_all(self: &Arc<Self>, relay: &Url, filter: Filter, handler: Handler<R>) -> Result<Vec<Timestamp>> {
        let (sink, mut deliveries) = mpsc::channel(1);
        let mut crowded = Vec::new();
        let handling = async {
            while let Some(delivery) = deliveries.recv().await {
                match delivery {
                    Delivery::Event(event) => self.handle_once(*event, handler),
                    Delivery::Crowded(second) => crowded.push(second),
                    Delivery::CaughtUp(_) | Delivery::Lost(..) => {}
                }
            }
        };
        tokio::join!(self.node.transport.fetch(relay, filter, sink), handling).0?;
        Ok(crowded)
    }
}
