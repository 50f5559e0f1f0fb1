//! What this process has learnt of the Oracles that it deals with: their fees, their mints and their endpoints.
//!
//! An endpoint is also a mailbox, through which a bounty goes on while a relay limits one of its parties.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use earnest_evidence::Place;
use earnest_net::relay::{Delivery, mailbox::is_mailbox};
use earnest_protocol::message::{ANNOUNCEMENT_KIND, Announcement, Selection, TOPIC};
use earnest_protocol::{MintUrl, Signed};
use futures_util::future::join_all;
use nostr::{Event, Filter, PublicKey};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;
use url::Url;

use crate::{Node, stored_events};

const LOOK_UP_TIME: Duration = Duration::from_secs(3);
/// The relays are not asked about an Oracle again for this long, whatever they said.
const LOOK_UP_LASTS: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct KnownOracles {
    announcements: Mutex<HashMap<PublicKey, Signed<Announcement>>>,
    endpoints: watch::Sender<HashMap<PublicKey, Url>>,
    /// Where each has last said that this process's Worker is.
    pub own_places: watch::Sender<BTreeMap<PublicKey, Place>>,
    /// Held during a look-up, so that many bounties at once share one.
    looked_up_at: tokio::sync::Mutex<HashMap<PublicKey, Instant>>,
}

impl KnownOracles {
    /// Notes the endpoints of those of a selection's Oracles that are among `wanted`.
    pub fn learn_from_selection(&self, selection: &Selection, wanted: impl Fn(&PublicKey) -> bool) {
        for oracle in selection.oracles().filter(wanted) {
            self.set_endpoint(oracle, selection.endpoint_of(oracle));
        }
    }

    /// The endpoints by Oracle, now and whenever one is learnt.
    pub fn watch_endpoints(&self) -> watch::Receiver<HashMap<PublicKey, Url>> {
        self.endpoints.subscribe()
    }

    pub fn endpoints_of(&self, oracles: &[PublicKey]) -> Vec<Url> {
        let endpoints = self.endpoints.borrow();
        oracles.iter().filter_map(|oracle| endpoints.get(oracle).cloned()).collect()
    }

    /// Notes an announcement, and gives its author.
    fn learn_from_event(&self, event: Event) -> Option<PublicKey> {
        let announcement = Announcement::read(event).ok()?;
        let oracle = announcement.author();
        let mut known = self.announcements.lock();
        if known.get(&oracle).is_none_or(|earlier| earlier.event.created_at <= announcement.event.created_at) {
            self.set_endpoint(oracle, announcement.endpoint.as_ref());
            known.insert(oracle, announcement);
        }
        Some(oracle)
    }

    pub fn set_endpoint(&self, oracle: PublicKey, endpoint: Option<&Url>) {
        if let Some(endpoint) = endpoint.filter(|endpoint| is_mailbox(endpoint)) {
            self.endpoints.send_if_modified(|known| known.insert(oracle, endpoint.clone()).as_ref() != Some(endpoint));
        }
    }
}

impl Node {
    /// Whether an Oracle may serve a mint: it lists that one, or none, or has not been heard from.
    pub fn may_serve(&self, oracle: &PublicKey, mint: &MintUrl) -> bool {
        let announcements = self.known_oracles.announcements.lock();
        announcements.get(oracle).is_none_or(|announced| announced.mints.is_empty() || announced.mints.contains(mint))
    }

    /// An Oracle's fee in millionths of the bid, if its announcement has been seen.
    pub fn announced_fee_ppm(&self, oracle: &PublicKey) -> Option<u32> {
        self.known_oracles.announcements.lock().get(oracle).map(|announced| announced.fee_ppm)
    }

    /// Asks the relays for these Oracles' announcements, for no longer than it takes to get one of each.
    pub async fn look_up_oracles(&self, oracles: &[PublicKey]) {
        let mut looked_up_at = self.known_oracles.looked_up_at.lock().await;
        looked_up_at.retain(|_, time| time.elapsed() < LOOK_UP_LASTS);
        let wanted: Vec<_> = oracles.iter().filter(|oracle| !looked_up_at.contains_key(oracle)).copied().collect();
        if wanted.is_empty() {
            return;
        }
        let missing = Mutex::new(wanted.clone());
        let has_all = Notify::new();
        let learn = |event| {
            let oracle = self.known_oracles.learn_from_event(event);
            let mut missing = missing.lock();
            missing.retain(|other| Some(*other) != oracle);
            if missing.is_empty() {
                has_all.notify_one();
            }
        };
        let transport = &*self.transport;
        tokio::select! {
            _ = stored_events::for_each(transport, transport.inboxes(), announcements_by(&wanted), LOOK_UP_TIME, learn) => {}
            () = has_all.notified() => {}
        }
        looked_up_at.extend(wanted.into_iter().map(|oracle| (oracle, Instant::now())));
    }

    /// The mailboxes of these Oracles, as far as they are known or announced.
    pub(crate) async fn mailboxes_of(&self, oracles: &[PublicKey]) -> Vec<Url> {
        if self.known_oracles.endpoints_of(oracles).len() < oracles.len() {
            self.look_up_oracles(oracles).await;
        }
        self.known_oracles.endpoints_of(oracles)
    }

    /// Learns from these Oracles' announcements for as long as it runs.
    pub(crate) async fn follow_announcements(self, oracles: Vec<PublicKey>) {
        let (sink, mut deliveries) = tokio::sync::mpsc::channel(1);
        let filter = announcements_by(&oracles);
        let source = std::sync::Arc::new(move || filter.clone());
        let relays = self.transport.inboxes().iter();
        let subscriptions: Vec<_> =
            relays.map(|relay| self.transport.follow(relay, source.clone(), sink.clone())).collect();
        let reading = async {
            while let Some(delivery) = deliveries.recv().await {
                if let Delivery::Event(event) = delivery {
                    self.known_oracles.learn_from_event(*event);
                }
            }
        };
        tokio::join!(join_all(subscriptions), reading);
    }
}

fn announcements_by(oracles: &[PublicKey]) -> Filter {
    Filter::new().kind(ANNOUNCEMENT_KIND).identifier(TOPIC).authors(oracles.iter().copied())
}
