//! One look at what relays store.

use std::collections::HashSet;
use std::time::Duration;

use earnest_net::relay::{Delivery, Transport};
use earnest_protocol::Inbound;
use earnest_protocol::QueryId;
use earnest_protocol::message::REQUEST_KIND;
use futures_util::future::join_all;
use nostr::Filter;
use url::Url;

use crate::Error;

const TIME: Duration = Duration::from_secs(10);
const MOST_FROM_ONE_RELAY: usize = 2000;

/// The protocol's events that match, each once. Fails only if nothing came and no relay could be read.
pub async fn fetch(transport: &dyn Transport, relays: &[Url], filter: Filter) -> Result<Vec<Inbound>, Error> {
    let from = async |relay| {
        let ((sink, mut deliveries), mut events) = (tokio::sync::mpsc::channel(64), Vec::new());
        let reading = async {
            while let Some(delivery) = deliveries.recv().await
                && events.len() < MOST_FROM_ONE_RELAY
            {
                if let Delivery::Event(event) = delivery {
                    events.extend(Inbound::new(*event));
                }
            }
            deliveries.close();
        };
        let fetched =
            tokio::time::timeout(TIME, async { tokio::join!(transport.fetch(relay, filter.clone(), sink), reading).0 })
                .await;
        (
            events,
            fetched.map_or(Err(format!("{relay} is too slow")), |fetched| fetched.map_err(|error| error.to_string())),
        )
    };
    let (events, outcomes): (Vec<_>, Vec<_>) = join_all(relays.iter().map(from)).await.into_iter().unzip();
    let (mut events, mut seen) = (events.concat(), HashSet::new());
    events.retain(|inbound| seen.insert(inbound.event().id));
    if events.is_empty() && outcomes.iter().all(Result::is_err) {
        return Err(Error::NoRelay(outcomes.into_iter().filter_map(Result::err).collect::<Vec<_>>().join("; ")));
    }
    Ok(events)
}

pub async fn request(transport: &dyn Transport, id: QueryId) -> Result<Inbound, Error> {
    let found = fetch(transport, transport.inboxes(), Filter::new().kind(REQUEST_KIND).id(id.0)).await?;
    found.into_iter().next().ok_or(Error::NoSuchRequest)
}
