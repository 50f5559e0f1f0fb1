//! Signing and publishing the events that replace their author's last: a Worker's listing and an Oracle's counts.
//!
//! Nobody waits for one of these, so it gives way to a bounty's events at a relay that may be counting.

use std::time::Duration;

use earnest_net::Fault;
use earnest_net::relay::{NotPublished, Urgency, mailbox::is_mailbox};
use earnest_protocol::{Env, Ignored, Signed};
use futures_util::future::join_all;
use nostr::{Event, Kind};
use tokio::sync::watch;
use url::Url;

use crate::{Node, Result};

const LOOK_FOR_ROOM_EVERY: Duration = Duration::from_secs(2);
/// A try that fails may count against a relay's limit too.
const RETRY_AFTER: Duration = Duration::from_secs(60);
/// An earlier date that is further ahead than this many seconds came from a wrong clock, and is not followed.
const MAX_SECONDS_AHEAD: u64 = 60;

impl Node {
    /// Signs an event with a later date than the last of its kind, also across restarts. Of two in one second a relay
    /// keeps the one with the lower id, which may be the older.
    pub(crate) fn sign_replacement<T>(
        &self,
        kind: Kind,
        sign: impl FnOnce(&mut Env) -> Result<Signed<T>, Ignored>,
    ) -> Result<Signed<T>> {
        let last = self.store.last_published(kind)?;
        let signed = self.with_env(|env| {
            if (env.now..env.now + MAX_SECONDS_AHEAD).contains(&last) {
                env.now = last + 1;
            }
            sign(env)
        })?;
        self.store.note_published(kind, signed.event.created_at)?;
        Ok(signed)
    }

    /// Brings the newest of these events to each relay, for as long as it is polled. It waits up to `patience` for a
    /// moment at which a relay has room to spare.
    pub(crate) async fn keep_published(
        &self,
        relays: &[Url],
        newest: watch::Receiver<Option<Event>>,
        patience: Duration,
    ) {
        join_all(relays.iter().map(|relay| self.keep_published_at(relay, newest.clone(), patience))).await;
    }

    async fn keep_published_at(&self, relay: &Url, mut newest: watch::Receiver<Option<Event>>, patience: Duration) {
        while newest.changed().await.is_ok() {
            let room = async {
                while !is_mailbox(relay) && !self.pacer.has_room_to_spare(relay) {
                    tokio::time::sleep(LOOK_FOR_ROOM_EVERY).await;
                }
            };
            tokio::time::timeout(patience, room).await.ok();
            let Some(event) = newest.borrow_and_update().clone() else { continue };
            let outcome = match self.pacer.publish(&*self.transport, relay, &event).await {
                Ok(()) => Ok(()),
                Err(NotPublished::Failed(error)) => Err(error),
                Err(NotPublished::RateLimited) => {
                    self.pacer.publish_in_turn(&*self.transport, relay, &event, Urgency::SpareCopy).await
                }
            };
            let Err(error) = outcome else { continue };
            tracing::debug!("an event of kind {} was not published: {error}", event.kind);
            // A relay that has said no would say so again.
            if !matches!(error.fault, Fault::Refused(_)) {
                tokio::time::sleep(RETRY_AFTER).await;
                newest.mark_changed();
            }
        }
    }
}
