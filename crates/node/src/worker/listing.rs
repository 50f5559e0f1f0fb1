//! Tells the relays that this Worker is online, if its operator wants that.

use std::time::Duration;

use earnest_evidence::Place;
use earnest_protocol::Signed;
use earnest_protocol::message::WorkerListing;
use earnest_protocol::worker::Policy;
use futures_util::future::join_all;
use itertools::Itertools;
use nostr::Event;
use tokio::sync::watch;

use crate::{Node, Result};

const RENEW_EVERY: u64 = 4 * 60;
/// How long a listing gives way to quotes at a relay that may be near its limit.
const PATIENCE: Duration = Duration::from_secs(2 * 60);
/// Other processes change the trusted mints, and an Oracle can tell another place.
const LOOK_FOR_CHANGES_EVERY: Duration = Duration::from_secs(1);
/// A stop waits no longer than this for a relay, since a listing soon expires by itself.
const WITHDRAWAL_TIME: Duration = Duration::from_secs(1);

const _: () = assert!(RENEW_EVERY + PATIENCE.as_secs() < WorkerListing::LIFETIME);

/// Keeps the listing current, for as long as it is polled.
pub async fn keep_listed(node: Node, policy: Policy) {
    let (newest, updates) = watch::channel(None);
    let publishing = node.keep_published(node.transport.inboxes(), updates, PATIENCE);
    tokio::join!(sign_each_change(&node, &policy, newest), publishing);
}

async fn sign_each_change(node: &Node, policy: &Policy, newest: watch::Sender<Option<Event>>) {
    let mut current = None;
    let mut has_warned = false;
    loop {
        match sign_if_due(node, policy, current.as_ref()) {
            Ok(Some(signed)) => {
                newest.send_replace(Some(signed.event.clone()));
                current = Some(signed);
            }
            Err(error) if !has_warned => {
                tracing::warn!("this Worker cannot be listed: {error}");
                has_warned = true;
            }
            Ok(None) | Err(_) => {}
        }
        tokio::time::sleep(LOOK_FOR_CHANGES_EVERY).await;
    }
}

fn sign_if_due(
    node: &Node,
    policy: &Policy,
    current: Option<&Signed<WorkerListing>>,
) -> Result<Option<Signed<WorkerListing>>> {
    let policy = Policy { mints: node.wallet.trusted_mints()?, ..policy.clone() };
    let listing = WorkerListing::new(&policy, commonest_place(node));
    if current.is_some_and(|current| current.body == listing && node.now() < current.event.created_at + RENEW_EVERY) {
        return Ok(None);
    }
    node.sign_replacement(WorkerListing::KIND, |env| listing.sign(env)).map(Some)
}

/// The place that most of its Oracles have told the Worker. Their databases can differ.
fn commonest_place(node: &Node) -> Option<Place> {
    let votes = node.own_places().into_values().counts();
    votes.into_iter().max_by_key(|(place, count)| (*count, *place)).map(|(place, _)| place)
}

impl Node {
    /// Tries once to tell the relays that this home's Worker has stopped.
    pub async fn withdraw_listing(&self) -> Result<()> {
        let withdrawal = self.sign_replacement(WorkerListing::KIND, |env| WorkerListing::withdrawn().sign(env))?;
        let publish = |relay| self.pacer.publish(&*self.transport, relay, &withdrawal.event);
        tokio::time::timeout(WITHDRAWAL_TIME, join_all(self.transport.inboxes().iter().map(publish))).await.ok();
        Ok(())
    }
}
