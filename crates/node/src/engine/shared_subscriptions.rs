//! Relays allow a connection only some twenty subscriptions, so past a few, bounties share theirs.

use std::sync::Arc;
use std::time::Duration;

use earnest_net::relay::FilterSource;
use earnest_protocol::{BountyId, Machine};
use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::sync::{SemaphorePermit, mpsc, watch};
use tokio::time::{sleep, timeout};
use url::Url;

use super::listen::{BOUNTIES_PER_FILTER, Ready, Subject};
use super::{Engine, Role};

/// How many bounties have subscriptions to themselves.
pub const OWN_SUBSCRIPTIONS: usize = 8;
/// Subscribing anew brings all their events again, so newcomers are let in together.
const SHORTEST_SUBSCRIPTION: Duration = Duration::from_millis(500);
/// Newcomers also wait for the relay's answer, or a steady stream of them would keep it from ever coming.
const LONGEST_ANSWER: Duration = Duration::from_secs(15);
/// A bounty that takes longer than this may have a party that its relays limit, so unknown mailboxes are looked up.
const WAIT_BEFORE_LOOK_UP: Duration = Duration::from_millis(200);

/// The bounties that share a subscription. One is listed twice if its new watch begins before its old one has ended.
pub type Members = watch::Sender<Vec<BountyId>>;

impl<R: Role> Engine<R> {
    /// Hears a bounty's events until the call is dropped.
    pub(super) async fn watch(self: &Arc<Self>, machine: &R::Machine) {
        let relays = self.role.relays_to_watch(&self.node, machine);
        let oracles = self.role.mailboxes_to_watch(machine);
        let own = self.own_subscriptions.try_acquire().ok();
        let watch = |relays| self.watch_relays(machine.id(), relays, own.as_ref());
        let look_up = async {
            sleep(WAIT_BEFORE_LOOK_UP).await;
            self.node.mailboxes_of(&oracles).await
        };
        // Each of the Oracles' mailboxes is read as soon as it is known, unless it is one of the relays.
        let watch_mailboxes = async {
            let mut learnt = self.node.known_oracles.watch_endpoints();
            let mut watched = relays.clone();
            let mut watches = FuturesUnordered::new();
            loop {
                for mailbox in self.node.known_oracles.endpoints_of(&oracles) {
                    if !watched.contains(&mailbox) {
                        self.connect_to_mailbox(&mailbox);
                        watched.push(mailbox.clone());
                        watches.push(watch(vec![mailbox]));
                    }
                }
                tokio::select! {
                    changed = learnt.changed() => changed.expect("the node, and so the sender, outlives its engine"),
                    Some(()) = watches.next() => {}
                }
            }
        };
        tokio::join!(watch(relays.clone()), look_up, watch_mailboxes);
    }

    /// Follows these relays for one bounty: by itself if it has a permit for that, and else with others.
    async fn watch_relays(self: &Arc<Self>, id: BountyId, relays: Vec<Url>, own: Option<&SemaphorePermit<'_>>) {
        if own.is_some() {
            return self.follow_bounties(&relays, &[id], None).await;
        }
        let _shares: Vec<_> = relays.into_iter().map(|relay| self.share_subscription(relay, id)).collect();
        std::future::pending().await
    }

    /// Adds a bounty to a relay's shared subscription, until the result is dropped.
    fn share_subscription(self: &Arc<Self>, relay: Url, id: BountyId) -> impl Drop {
        let open = || {
            let (members, listed) = watch::channel(Vec::new());
            self.spawn(self.clone().run_shared_subscription(relay.clone(), listed));
            members
        };
        self.shared_subscriptions.lock().entry(relay.clone()).or_insert_with(open).send_modify(|ids| ids.push(id));
        scopeguard::guard(relay, move |relay| self.leave_subscription(&relay, id))
    }

    fn leave_subscription(&self, relay: &Url, id: BountyId) {
        let mut by_relay = self.shared_subscriptions.lock();
        let Some(members) = by_relay.get(relay) else { return };
        // One that leaves is no reason to subscribe anew.
        members.send_if_modified(|ids| {
            if let Some(place) = ids.iter().position(|other| *other == id) {
                ids.swap_remove(place);
            }
            false
        });
        if members.borrow().is_empty() {
            by_relay.remove(relay);
        }
    }

    /// Follows a relay for the listed bounties, and subscribes anew when others join, until the last has left.
    async fn run_shared_subscription(self: Arc<Self>, relay: Url, mut listed: watch::Receiver<Vec<BountyId>>) {
        let mut has_members = listed.changed().await.is_ok();
        while has_members {
            let ids = listed.borrow_and_update().clone();
            let (answered, mut has_answered) = mpsc::channel(1);
            let next_change = async {
                let _ = tokio::join!(sleep(SHORTEST_SUBSCRIPTION), timeout(LONGEST_ANSWER, has_answered.recv()));
                listed.changed().await.is_ok()
            };
            has_members = tokio::select! {
                goes_on = next_change => goes_on,
                () = self.follow_bounties(std::slice::from_ref(&relay), &ids, Some(answered)) => false,
            };
        }
    }

    async fn follow_bounties(self: &Arc<Self>, relays: &[Url], ids: &[BountyId], ready: Option<Ready>) {
        let source = |filter: nostr::Filter| Arc::new(move || filter.clone()) as FilterSource;
        let filters: Vec<_> = ids.chunks(BOUNTIES_PER_FILTER).map(|some| source(self.events_of(some))).collect();
        self.follow(relays, &filters, ready, Self::receive, Subject::Bounties(ids)).await;
    }
}
