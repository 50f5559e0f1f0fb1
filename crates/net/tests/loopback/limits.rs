//! The limits on the network, against servers that say too much or nothing.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use earnest_net::blossom::BlobHash;
use earnest_net::relay::{Delivery, Relays, SizeLimit, Transport};
use earnest_net::{Fault, Net, Network, auth};
use earnest_sandbox::{
    Archive, Blossom, Manners, Relay, RelayFault, eventually, listen, serving, skip_ahead, until_true, waited_out,
};
use futures_util::{SinkExt, StreamExt, future::select_all};
use nostr::{Event, EventBuilder, Filter, Keys, Tag, Timestamp};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio_tungstenite::WebSocketStream;

fn client() -> Relays {
    Relays::new(Net::new(Network::Loopback), Vec::new())
}

fn note(text: String) -> Event {
    EventBuilder::text_note(text).sign_with_keys(&Keys::generate()).unwrap()
}

async fn request_has_come(listener: &TcpListener) -> TcpStream {
    let (stream, _) = listener.accept().await.unwrap();
    stream.readable().await.map(|()| stream).unwrap()
}

async fn first_request(listener: &TcpListener) -> WebSocketStream<TcpStream> {
    let mut socket = tokio_tungstenite::accept_async(listener.accept().await.unwrap().0).await.unwrap();
    socket.next().await;
    socket
}

#[tokio::test]
async fn a_relay_gets_ten_seconds_to_connect_five_to_acknowledge_and_fifteen_of_silence() -> Result<()> {
    let ((listener, url), note) = (listen("ws").await?, note(String::new()));
    let (sink, _deliveries) = mpsc::channel(8);
    let waits = [
        waited_out(client().publish(&url, &note), request_has_come(&listener)).await,
        waited_out(client().publish(&url, &note), first_request(&listener)).await,
        waited_out(client().fetch(&url, Filter::new(), sink), first_request(&listener)).await,
    ];
    let waits = waits.map(|(outcome, seconds)| (outcome.unwrap_err().fault, seconds));
    assert_eq!(waits, [10, 5, 15].map(|seconds| (Fault::TimedOut, seconds)));
    Ok(())
}

#[tokio::test]
async fn a_mailbox_gets_five_seconds_to_acknowledge() -> Result<()> {
    let (mailbox, client, note) = (Relay::mailbox().await?, client(), note(String::new()));
    let (tell, mut has_come) = mpsc::unbounded_channel();
    mailbox.set_rule(move |_| tell.send(()).map_or(RelayFault::None, |()| RelayFault::Ignore));
    let (outcome, seconds) = waited_out(client.publish(&mailbox.url, &note), has_come.recv()).await;
    assert_eq!((outcome.unwrap_err().fault, seconds), (Fault::TimedOut, 5));
    Ok(())
}

#[tokio::test]
async fn a_mailboxs_answer_and_its_cursor_have_their_sizes() -> Result<()> {
    for (cursor, padding, is_read) in [(1022, 1279 << 10, false), (1022, 1278 << 10, true), (1023, 0, false)] {
        let page = json!({ "events": [], "cursor": "a".repeat(cursor) }).to_string() + &" ".repeat(padding);
        let (mailbox, _server) = serving(axum::Router::new().fallback(async move || page)).await?;
        let (sink, _deliveries) = mpsc::channel(8);
        assert_eq!(client().fetch(&mailbox, Filter::new(), sink).await.is_ok(), is_read);
    }
    Ok(())
}

#[tokio::test]
async fn a_frame_past_a_mebibyte_ends_the_connection() -> Result<()> {
    let ((listener, url), client) = (listen("ws").await?, client());
    let frame = |letters| json!(["EVENT", "1", note("a".repeat(letters))]).to_string();
    let (room, (sink, deliveries)) = ((1 << 20) - frame(0).len(), mpsc::channel(8));
    let sending = async {
        let mut socket = first_request(&listener).await;
        for letters in [room, room + 1, 0] {
            socket.send(frame(letters).into()).await.ok();
        }
        socket
    };
    let (fetched, _socket) =
        eventually(async { tokio::join!(client.fetch(&url, Filter::new(), sink), sending) }).await?;
    assert!(matches!(fetched.unwrap_err().fault, Fault::Broken(_)) && deliveries.len() == 1);
    Ok(())
}

#[tokio::test]
async fn an_event_that_is_too_large_or_mostly_tiny_tags_is_skipped_and_a_long_follow_list_is_not() -> Result<()> {
    let tagged = |tag: &[&str], count, time: u64| {
        let tags = vec![Tag::parse(tag.iter().copied()).unwrap(); count];
        EventBuilder::text_note("").tags(tags).custom_created_at(time.into()).sign_with_keys(&Keys::generate()).unwrap()
    };
    let key = Keys::generate().public_key().to_hex();
    let (follows, hashtags) = (tagged(&["p", &key, "", ""], 10_000, 20), tagged(&["t", "a"], 500, 10));
    // These fill the first pages.
    let skipped = (30..50).flat_map(|time| [tagged(&["t"], 1000, time), tagged(&[""; 5000], 1, time)]);
    let events = skipped.chain([follows.clone(), hashtags.clone()]);
    let archive = Archive::start(Manners { cap: 10, ..Manners::default() }, events).await?;
    for (client, expected) in
        [(client(), vec![follows.id, hashtags.id]), (client().with_largest_event(80_000), vec![hashtags.id])]
    {
        let ((sink, mut deliveries), mut found) = (mpsc::channel(64), HashSet::new());
        client.fetch(&archive.url, Filter::new(), sink).await?;
        while let Some(delivery) = deliveries.recv().await {
            found.extend(if let Delivery::Event(event) = delivery { Some(event.id) } else { None });
        }
        assert_eq!(found, HashSet::from_iter(expected));
    }
    Ok(())
}

#[tokio::test]
async fn only_256_relays_and_mailboxes_that_others_name_are_in_use_at_once_and_ones_own_always() -> Result<()> {
    let empty = async || axum::Json(json!({ "events": [], "cursor": 0 }));
    let (relay, (mailbox, _server)) =
        (Relay::capped_at(10).await?, serving(axum::Router::new().fallback(empty)).await?);
    let (client, (sink, mut deliveries)) =
        (Relays::new(Net::new(Network::Loopback), vec![relay.url.clone()]), mpsc::channel(8));
    let urls: Vec<_> =
        (0..300).map(|number| [&relay.url, &mailbox][number % 2].join(&number.to_string()).unwrap()).collect();
    let following = select_all(urls.iter().map(|url| client.follow(url, Arc::new(Filter::new), sink.clone())));
    let counting = async {
        let mut answered = HashMap::new();
        while answered.len() < urls.len() {
            match deliveries.recv().await.unwrap() {
                Delivery::CaughtUp(url) => answered.insert(url, true),
                Delivery::Lost(url, error) if error.to_string().contains("too many") => answered.insert(url, false),
                other => panic!("{other:?}"),
            };
        }
        assert_eq!(answered.values().filter(|is_followed| **is_followed).count(), 256);
        client.publish(&relay.url, &note(String::new())).await
    };
    tokio::select! {
        _ = following => unreachable!(),
        published = eventually(counting) => Ok(published??),
    }
}

#[tokio::test]
async fn only_32_large_pages_from_mailboxes_that_others_name_are_held_at_once_and_small_ones_always() -> Result<()> {
    let page = |letters| {
        let page = json!({ "events": vec![note("a".repeat(letters)); 2], "cursor": 0, "more": false }).to_string();
        axum::routing::post(async move || page)
    };
    let pages = axum::Router::new().route("/small/events/query", page(60_000)).fallback(page(70_000));
    let (mailbox, _server) = serving(pages).await?;
    let (own, small) = (mailbox.join("own")?, mailbox.join("small")?);
    let client = Arc::new(Relays::new(Net::new(Network::Loopback), vec![own.clone()]));
    // A reader that takes nothing keeps the second event, and so the page, in memory.
    let start_reading = |url: url::Url| {
        let (client, (sink, deliveries)) = (client.clone(), mpsc::channel(1));
        tokio::spawn(async move { client.fetch(&url, Filter::new(), sink).await });
        deliveries
    };
    let mut readers: Vec<_> = (0..40).map(|_| start_reading(mailbox.clone())).collect();
    let with_a_page = |readers: &[mpsc::Receiver<_>]| readers.iter().filter(|reader| !reader.is_empty()).count();
    until_true(|| with_a_page(&readers) >= 32).await?;
    for url in [own, small] {
        assert!(matches!(eventually(start_reading(url).recv()).await?, Some(Delivery::Event(_))));
    }
    assert_eq!(with_a_page(&readers), 32);

    readers.retain(mpsc::Receiver::is_empty);
    until_true(|| with_a_page(&readers) == 8).await
}

#[tokio::test]
async fn a_relays_own_limits_are_read_once_and_a_dead_relay_has_none() -> Result<()> {
    let (relay, client) = (Relay::capped_at(10).await?, client());
    relay.set_limitation(json!({ "max_message_length": 16_384, "max_content_length": 0 }));
    let stated = Some(SizeLimit { json: 16_374, content: usize::MAX });
    assert_eq!(client.size_limit(&relay.url).await, stated);
    relay.set_limitation(json!("nonsense"));
    assert_eq!(client.size_limit(&relay.url).await, stated);
    skip_ahead(600).await;
    assert_eq!(client.size_limit(&relay.url).await, Some(SizeLimit::UNSTATED));

    let closed = tokio::net::TcpSocket::new_v4()?;
    closed.bind("127.0.0.1:0".parse()?)?;
    assert_eq!(client.size_limit(&format!("ws://{}", closed.local_addr()?).parse()?).await, None);
    Ok(())
}

#[tokio::test]
async fn a_relays_document_has_256_kib_and_is_not_waited_for() -> Result<()> {
    let relay = Relay::capped_at(10).await?;
    for (padding, content) in [(255 << 10, 4096), (256 << 10, usize::MAX)] {
        relay.set_limitation(json!({ "max_content_length": 4096, "padding": "a".repeat(padding) }));
        assert_eq!(client().size_limit(&relay.url).await.unwrap().content, content);
    }
    let (listener, url) = listen("ws").await?;
    let (limit, seconds) = waited_out(client().size_limit(&url), request_has_come(&listener)).await;
    assert!(limit.is_none() && seconds <= 5);
    Ok(())
}

#[tokio::test]
async fn a_blob_server_reads_eight_uploads_at_once() -> Result<()> {
    let (server, keys) = (Blossom::start().await?, Keys::generate());
    let authorization = auth::authorize_upload(&keys, &server.url, BlobHash::of(b"blob"), None, Timestamp::now());
    // The server asks for a body only when it is ready to read it.
    let head = format!(
        "PUT /upload HTTP/1.1\r\nAuthorization: {authorization}\r\nContent-Length: 4\r\nExpect: 100-continue\r\n\r\n"
    );
    let mut uploads = Vec::new();
    for number in 0..9 {
        let mut upload = TcpStream::connect(server.url.socket_addrs(|| None)?[0]).await?;
        upload.write_all(head.as_bytes()).await?;
        if number < 8 {
            eventually(upload.read_u8()).await??;
        }
        uploads.push(upload);
    }
    assert!(tokio::time::timeout(Duration::from_millis(300), uploads[8].read_u8()).await.is_err());
    uploads[0].write_all(b"blob").await?;
    Ok(eventually(uploads[8].read_u8()).await?.map(drop)?)
}
