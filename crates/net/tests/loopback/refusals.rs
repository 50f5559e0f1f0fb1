//! Relays that refuse, answer late, or have gone without a word.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use earnest_net::relay::{Delivery, Relays, Transport};
use earnest_net::{Fault, Net, Network};
use earnest_sandbox::{Archive, Manners, Refuses, Relay, RelayFault, eventually, listen, skip_ahead, until_true};
use futures_util::{SinkExt, StreamExt, future::join_all};
use nostr::{Event, EventBuilder, Filter, Keys};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio_tungstenite::WebSocketStream;
use url::Url;

fn client() -> Arc<Relays> {
    Relays::new(Net::new(Network::Loopback), Vec::new()).into()
}

fn note() -> Event {
    EventBuilder::text_note("hello").sign_with_keys(&Keys::generate()).unwrap()
}

fn slow_down() -> Fault {
    Fault::Refused("rate-limited: slow down".into())
}

fn follow(client: &Arc<Relays>, relay: &Url) -> mpsc::Receiver<Delivery> {
    let (sink, deliveries) = mpsc::channel(8);
    let client = client.clone();
    let relay = relay.clone();
    tokio::spawn(async move { client.follow(&relay, Arc::new(Filter::new), sink).await });
    deliveries
}

/// Accepts a WebSocket, reads this many messages, and sends these answers.
async fn answer(listener: &TcpListener, messages: usize, answers: &[Value]) -> WebSocketStream<TcpStream> {
    let mut socket = tokio_tungstenite::accept_async(listener.accept().await.unwrap().0).await.unwrap();
    for _ in 0..messages {
        socket.next().await;
    }
    for answer in answers {
        socket.send(answer.to_string().into()).await.unwrap();
    }
    socket
}

#[tokio::test]
async fn a_rate_limit_reaches_publishers_and_readers_in_the_relays_words_and_nothing_is_resent() -> Result<()> {
    for refuses in [Refuses::ByName, Refuses::ByNotice] {
        let relay =
            Archive::start(Manners { refuses, rate_limited_request: Some(1), ..Manners::default() }, []).await?;
        let client = client();
        let notes = [note(), note(), note()];
        let (sink, _deliveries) = mpsc::channel(8);
        let mut calls = Vec::from_iter(notes.iter().map(|note| client.publish(&relay.url, note)));
        calls.push(client.fetch(&relay.url, Filter::new(), sink));
        for outcome in join_all(calls).await {
            assert_eq!(outcome.unwrap_err().fault, slow_down());
        }
        assert_eq!((relay.refusals(), relay.take_requests().len()), (4, 0));
    }
    Ok(())
}

#[tokio::test]
async fn a_notice_refuses_only_the_event_that_gets_no_ok() -> Result<()> {
    let (listener, url) = listen("ws").await?;
    let client = client();
    let [taken, refused] = [note(), note()];
    let answers = [json!(["NOTICE", "Welcome"]), json!(["NOTICE", "message too large"]), json!(["OK", taken.id, true])];
    let (taken, refused, _socket) =
        tokio::join!(client.publish(&url, &taken), client.publish(&url, &refused), answer(&listener, 2, &answers));
    assert_eq!(taken, Ok(()));
    assert_eq!(refused.unwrap_err().fault, Fault::Refused("message too large".into()));
    Ok(())
}

#[tokio::test]
async fn a_notice_of_too_many_subscriptions_ends_the_newest_even_after_its_stored_events() -> Result<()> {
    let (listener, url) = listen("ws").await?;
    let mut deliveries = follow(&client(), &url);
    let too_many = "ERROR: too many concurrent REQs";
    let _socket = answer(&listener, 1, &[json!(["EOSE", "1"]), json!(["NOTICE", too_many])]).await;
    assert!(matches!(eventually(deliveries.recv()).await?, Some(Delivery::CaughtUp(_))));
    let Some(Delivery::Lost(_, error)) = eventually(deliveries.recv()).await? else { panic!("it was not lost") };
    assert_eq!(error.fault, Fault::Refused(too_many.into()));
    Ok(())
}

#[tokio::test]
async fn a_subscription_that_is_rate_limited_waits_ten_seconds() -> Result<()> {
    let relay = Archive::start(Manners { rate_limited_request: Some(1), ..Manners::default() }, []).await?;
    let mut deliveries = follow(&client(), &relay.url);
    let Some(Delivery::Lost(_, error)) = eventually(deliveries.recv()).await? else { panic!("it was not lost") };
    assert_eq!(error.fault, slow_down());

    tokio::time::pause();
    assert!(tokio::time::timeout(Duration::from_secs(5), deliveries.recv()).await.is_err());
    tokio::time::resume();
    assert!(relay.take_requests().is_empty());
    skip_ahead(5).await;
    assert!(matches!(eventually(deliveries.recv()).await?, Some(Delivery::CaughtUp(_))));
    Ok(())
}

#[tokio::test]
async fn an_ok_that_is_overdue_leaves_the_shared_socket_open() -> Result<()> {
    let relay = Relay::capped_at(10).await?;
    let client = client();
    let mut deliveries = follow(&client, &relay.url);
    assert!(matches!(eventually(deliveries.recv()).await?, Some(Delivery::CaughtUp(_))));

    relay.set_rule(|_| RelayFault::Ignore);
    let ignored = note();
    let (outcome, _) = tokio::join!(client.publish(&relay.url, &ignored), async {
        until_true(|| !relay.seen().is_empty()).await.unwrap();
        skip_ahead(5).await;
    });
    assert_eq!(outcome.unwrap_err().fault, Fault::TimedOut);

    relay.set_rule(|_| RelayFault::None);
    // The subscription hears an event both before and after the time that a ping has.
    for _ in 0..2 {
        client.publish(&relay.url, &note()).await?;
        assert!(matches!(eventually(deliveries.recv()).await?, Some(Delivery::Event(_))));
        skip_ahead(15).await;
    }
    Ok(())
}

#[tokio::test]
async fn a_socket_that_answers_neither_an_event_nor_a_ping_is_given_up_after_fifteen_seconds() -> Result<()> {
    let (listener, url) = listen("ws").await?;
    let client = client();
    let mut deliveries = follow(&client, &url);
    let _unread = answer(&listener, 1, &[json!(["EOSE", "1"])]).await;
    assert!(matches!(eventually(deliveries.recv()).await?, Some(Delivery::CaughtUp(_))));

    tokio::time::pause();
    let began = tokio::time::Instant::now();
    assert_eq!(client.publish(&url, &note()).await.unwrap_err().fault, Fault::TimedOut);
    assert!(matches!(deliveries.recv().await, Some(Delivery::Lost(..))));
    assert_eq!(began.elapsed().as_secs(), 15);
    Ok(())
}
