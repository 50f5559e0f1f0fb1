//! Strangers audit a `public` bounty from its relays. A party that a relay limited may have reached only our mailbox and
//! then left, so we pass its events on.

use earnest_protocol::oracle::Oracle;
use earnest_protocol::{Inbound, Machine, Party};
use futures_util::future::join_all;
use nostr::Filter;
use url::Url;

use super::OracleEngine;
use crate::stored_events;

/// Sends each of the bounty's relays what it lacks of the request, the selection and the approved result.
pub async fn complete(engine: OracleEngine, oracle: Oracle) {
    let Some(accepted) = oracle.accepted() else { return };
    let results = accepted.approval().into_iter().flatten().filter(|event| event.pubkey != accepted.oracle());
    let ids = [&oracle.request().event, &accepted.sealed.event].into_iter().chain(results).map(|event| event.id);
    let filter = Filter::new().ids(ids);
    let transport = &*engine.node.transport;
    let held_by = async |relay: &Url| -> Vec<Inbound> {
        stored_events::fetch(transport, std::slice::from_ref(relay), filter.clone()).await.unwrap_or_default()
    };
    let in_our_mailbox = held_by(&engine.role.endpoint).await;
    if in_our_mailbox.is_empty() {
        return;
    }
    let complete_one = async |relay: &Url| {
        let held = held_by(relay).await;
        for event in in_our_mailbox.iter().map(Inbound::event) {
            if held.iter().all(|other| other.event().id != event.id)
                && let Err(error) = engine.node.pacer.publish_or_wait(transport, relay, event).await
            {
                tracing::warn!("the public record of bounty {:.8} is not complete: the relay {error}", oracle.id());
            }
        }
    };
    join_all(Vec::from_iter(oracle.relays().iter().map(complete_one))).await;
}
