//! Publishes how the Workers that this Oracle has judged have done.

use std::time::Duration;

use earnest_protocol::Signed;
use earnest_protocol::message::WorkerCounts;
use nostr::Event;
use tokio::sync::watch;
use url::Url;

use crate::{Node, Result};

/// The least seconds between two events, so that they take one place at a relay that allows 8 a minute.
const PAUSE: u64 = 60;
/// Counts that have not changed are signed again after this many seconds, as relays lose events.
const RENEW_EVERY: u64 = 6 * 60 * 60;
const LOOK_FOR_CHANGES_EVERY: Duration = Duration::from_secs(1);
/// How long counts give way to commitments at a relay that may be near its limit.
const PATIENCE: Duration = Duration::from_secs(10 * 60);

const _: () = assert!(RENEW_EVERY < WorkerCounts::LIFETIME);

/// Keeps the counts current at these relays, for as long as it is polled.
pub async fn keep_publishing(node: Node, relays: Vec<Url>) {
    let (newest, updates) = watch::channel(None);
    tokio::join!(sign_each_change(&node, newest), node.keep_published(&relays, updates, PATIENCE));
}

async fn sign_each_change(node: &Node, newest: watch::Sender<Option<Event>>) {
    let mut current = None;
    loop {
        match sign_if_due(node, current.as_ref()) {
            Ok(Some(signed)) => {
                newest.send_replace(Some(signed.event.clone()));
                current = Some(signed);
            }
            Ok(None) => {}
            Err(error) => tracing::debug!("the counts for Workers were not signed: {error}"),
        }
        tokio::time::sleep(LOOK_FOR_CHANGES_EVERY).await;
    }
}

fn sign_if_due(node: &Node, current: Option<&Signed<WorkerCounts>>) -> Result<Option<Signed<WorkerCounts>>> {
    let now = node.now();
    // The stored date keeps an Oracle that is restarted over and over to the same pace.
    if now.as_secs().abs_diff(node.store.last_published(WorkerCounts::KIND)?.as_secs()) < PAUSE {
        return Ok(None);
    }
    let counts = node.store.judged_workers()?;
    let is_out = current.is_some_and(|current| current.body == counts && now < current.event.created_at + RENEW_EVERY);
    if is_out || counts.workers.is_empty() {
        return Ok(None);
    }
    node.sign_replacement(WorkerCounts::KIND, |env| counts.sign(env)).map(Some)
}
