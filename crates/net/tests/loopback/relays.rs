use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;
use earnest_net::relay::{Delivery, Relays, Transport};
use earnest_net::{Fault, Net, Network};
use earnest_sandbox::{Outside, Relay, RelayFault, eventually};
use futures_util::{SinkExt, StreamExt};
use nostr::{Event, EventBuilder, EventId, Filter, Keys, Kind};
use serde_json::json;
use tokio::sync::mpsc;
use url::Url;

fn client() -> Arc<Relays> {
    Relays::new(Net::new(Network::Loopback), Vec::new()).into()
}

/// Three to a second.
fn notes(count: u64) -> Vec<Event> {
    let (keys, start) = (Keys::generate(), nostr::Timestamp::now() - 10_000);
    (0..count)
        .map(|n| EventBuilder::text_note(n.to_string()).custom_created_at(start + n / 3).sign_with_keys(&keys).unwrap())
        .collect()
}

async fn fetch_all(relay: &Url) -> Result<HashSet<EventId>> {
    let ((sink, mut deliveries), relays, mut ids) = (mpsc::channel(1), client(), HashSet::new());
    let reading = async {
        while let Some(delivery) = deliveries.recv().await {
            ids.extend(if let Delivery::Event(event) = delivery { Some(event.id) } else { None });
        }
    };
    tokio::join!(relays.fetch(relay, Filter::new().kind(Kind::TextNote), sink), reading).0?;
    Ok(ids)
}

async fn everything_is_paged_from(relay: &Url) -> Result<()> {
    let (relays, events) = (client(), notes(250));
    for event in &events {
        relays.publish(relay, event).await?;
    }
    assert_eq!(fetch_all(relay).await?, events.iter().map(|event| event.id).collect());
    Ok(())
}

#[tokio::test]
async fn paging_gets_past_a_relays_cap() -> Result<()> {
    everything_is_paged_from(&Relay::capped_at(20).await?.url).await
}

#[tokio::test]
#[ignore = "needs the relays that scripts/interop installs"]
async fn paging_gets_past_the_caps_of_independent_relays() -> Result<()> {
    everything_is_paged_from(&Outside::python_relay().await?.url).await?;
    everything_is_paged_from(&Outside::npm_relay().await?.url).await
}

#[tokio::test]
async fn a_refusal_and_a_dead_relay_are_errors() -> Result<()> {
    let (relay, relays, note) = (Relay::start().await?, client(), notes(1).remove(0));
    relay.set_rule(|_| RelayFault::Refuse);
    assert_eq!(relays.publish(&relay.url, &note).await.unwrap_err().fault, Fault::Refused("blocked: not today".into()));

    let closed = tokio::net::TcpSocket::new_v4()?;
    closed.bind("127.0.0.1:0".parse()?)?;
    let dead = format!("ws://{}", closed.local_addr()?).parse()?;
    assert!(relays.publish(&dead, &note).await.unwrap_err().never_sent());
    assert!(fetch_all(&dead).await.is_err());
    Ok(())
}

#[tokio::test]
async fn only_a_true_ok_for_that_event_is_an_acknowledgement() -> Result<()> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let (url, note) = (format!("ws://{}", listener.local_addr()?).parse()?, notes(1).remove(0));
    let frames = [
        json!("garbage"),
        json!(["EVENT"]),
        json!(["EVENT", "1", { "id": 5 }]),
        json!(["OK", "00".repeat(32), true, ""]),
        json!(["OK", "", true, ""]),
        json!(["NOTICE", note.id]),
        json!(["OK", "", false, "invalid:\u{1b}[2J"]),
    ];
    tokio::spawn(async move {
        let mut socket = tokio_tungstenite::accept_async(listener.accept().await.unwrap().0).await.unwrap();
        socket.next().await;
        for frame in frames {
            socket.send(frame.to_string().into()).await.unwrap();
        }
        socket.next().await;
    });
    assert_eq!(client().publish(&url, &note).await.unwrap_err().fault, Fault::Refused("invalid:\u{fffd}[2J".into()));
    Ok(())
}

#[tokio::test]
async fn a_subscription_survives_a_hang_up_and_misses_nothing() -> Result<()> {
    let (relay, reader, events) = (Relay::start().await?, client(), notes(3));
    let ((sink, mut deliveries), url) = (mpsc::channel(1), relay.url.clone());
    tokio::spawn(async move { reader.follow(&url, Arc::new(Filter::new), sink).await });
    assert!(matches!(eventually(deliveries.recv()).await?, Some(Delivery::CaughtUp(_))));
    client().publish(&relay.url, &events[0]).await?;
    assert!(matches!(eventually(deliveries.recv()).await?, Some(Delivery::Event(live)) if *live == events[0]));

    relay.hang_up();
    assert!(matches!(eventually(deliveries.recv()).await?, Some(Delivery::Lost(..))));
    client().publish(&relay.url, &events[1]).await?;
    while !matches!(eventually(deliveries.recv()).await?.unwrap(), Delivery::Event(missed) if *missed == events[1]) {}
    Ok(())
}
