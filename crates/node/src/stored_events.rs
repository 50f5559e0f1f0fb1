//! One look at what relays store.

use std::time::Duration;

use earnest_net::relay::{Delivery, Transport};
use earnest_protocol::{Ignored, Inbound};
use futures_util::future::join_all;
use itertools::Itertools;
use nostr::{Event, Filter};
use url::Url;

use crate::{Error, Result};

const TIME: Duration = Duration::from_secs(10);
const MOST_FROM_ONE_RELAY: usize = 2000;

/// Hands over each event as it comes, so that a slow relay holds up no other. Fails only if no relay sent an event or
/// could be read to the end.
pub async fn for_each(
    transport: &dyn Transport,
    relays: &[Url],
    filter: Filter,
    time: Duration,
    handle: impl Fn(Event),
) -> Result<()> {
    let from = async |relay| {
        let (sink, mut deliveries) = tokio::sync::mpsc::channel(1);
        let mut count = 0;
        let reading = async {
            while let Some(delivery) = deliveries.recv().await
                && count < MOST_FROM_ONE_RELAY
            {
                if let Delivery::Event(event) = delivery {
                    count += 1;
                    handle(*event);
                }
            }
            deliveries.close();
        };
        let fetching = async { tokio::join!(transport.fetch(relay, filter.clone(), sink), reading).0 };
        match tokio::time::timeout(time, fetching).await {
            Ok(Err(error)) if count == 0 => Some(error.to_string()),
            Err(_) if count == 0 => Some(format!("{relay} is too slow")),
            _ => None,
        }
    };
    let faults: Option<Vec<_>> = join_all(relays.iter().map(from)).await.into_iter().collect();
    faults.map_or(Ok(()), |faults| Err(Error::NoRelay(faults.join("; "))))
}

/// Fetches the events that match and that `read` takes, without repeats.
pub async fn fetch_as<T>(
    transport: &dyn Transport,
    relays: &[Url],
    filter: Filter,
    read: fn(Event) -> Result<T, Ignored>,
) -> Result<Vec<T>> {
    let (sender, found) = std::sync::mpsc::channel();
    for_each(transport, relays, filter, TIME, |event| drop(sender.send((event.id, read(event))))).await?;
    let readable = found.try_iter().filter_map(|(id, read)| Some((id, read.ok()?)));
    Ok(readable.unique_by(|(id, _)| *id).map(|(_, read)| read).collect())
}

/// Fetches the protocol's events that match, without repeats.
pub async fn fetch(transport: &dyn Transport, relays: &[Url], filter: Filter) -> Result<Vec<Inbound>> {
    fetch_as(transport, relays, filter, Inbound::new).await
}

/// Fetches the newest event that matches and has a good signature, which for a replaceable one is the current version.
pub async fn fetch_newest(transport: &dyn Transport, relays: &[Url], filter: Filter) -> Result<Option<Event>> {
    let signed = |event: Event| if event.verify().is_ok() { Ok(event) } else { Err(Ignored::Foreign) };
    Ok(fetch_as(transport, relays, filter, signed).await?.into_iter().max_by_key(|event| event.created_at))
}
