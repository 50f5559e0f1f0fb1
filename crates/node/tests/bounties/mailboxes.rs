//! A mailbox by itself: paging, waiting, and its bounds.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::Result;
use earnest_net::relay::{Delivery, Relays, Transport};
use earnest_net::{Address, Fault, Limits, Net, Network, Request, Source};
use earnest_node::mailbox::{Bounds, Mailbox, PageSize, Refused};
use earnest_sandbox::{FaultProxy, Relay, serving};
use futures_util::FutureExt;
use nostr::{Event, EventBuilder, EventId, Filter, JsonUtil, Keys, Kind, Tag};
use serde_json::json;

use crate::cast::*;

fn event(author: &Keys, query: u8, content: String) -> Event {
    let tags = [["t", "earnest-v1"], ["status", "direct"], ["e", &hex::encode([query; 32])]]
        .map(|tag| Tag::parse(tag).unwrap());
    EventBuilder::new(Kind::JobFeedback, content).tags(tags).sign_with_keys(author).unwrap()
}

fn of_query(query: u8) -> Filter {
    Filter::new().event(EventId::from_byte_array([query; 32]))
}

struct Local {
    mailbox: Mailbox,
    time: Arc<AtomicU64>,
    folder: tempfile::TempDir,
}

impl Local {
    fn open(bounds: Bounds, folder: tempfile::TempDir) -> Result<Self> {
        let time = Arc::new(AtomicU64::new(1_800_000_000));
        let shared = time.clone();
        let clock = Arc::new(move || shared.load(Ordering::Relaxed).into());
        Ok(Self { mailbox: Mailbox::open(&folder.path().join("mailbox.db"), bounds, clock)?, time, folder })
    }

    async fn count(&self, filter: Filter) -> usize {
        self.mailbox.page(&[filter], 0, PageSize::FULL, Duration::ZERO).await.unwrap().events.len()
    }
}

#[tokio::test]
async fn all_events_are_paged_in_order_of_arrival_and_a_new_one_needs_no_poll() -> Result<()> {
    // Three pages of a megabyte, and one query that is held open.
    follow_three_large_pages(Source::Configured, 4).await?;
    // The first page is asked for twice, as a large one from a learnt mailbox has to wait for its turn.
    follow_three_large_pages(Source::Learnt, 5).await
}

async fn follow_three_large_pages(source: Source, queries: usize) -> Result<()> {
    let (mailbox, author) = (Relay::mailbox().await?, Keys::generate());
    let front = FaultProxy::start(mailbox.url.as_str()).await?;
    let configured = Vec::from_iter((source == Source::Configured).then(|| front.url.clone()));
    let client = Relays::new(Net::new(Network::Loopback), configured);
    let stored: Vec<_> = (0..40).map(|number| event(&author, 1, format!("{number:60000}"))).collect();
    for event in stored.iter().chain([&stored[3], &event(&author, 2, String::new())]) {
        client.publish(&mailbox.url, event).await?;
    }
    let ((sink, mut deliveries), live) = (tokio::sync::mpsc::channel(8), event(&author, 1, "live".into()));
    let reading = async {
        for expected in &stored {
            assert!(matches!(deliveries.recv().await, Some(Delivery::Event(event)) if *event == *expected));
        }
        assert!(matches!(deliveries.recv().await, Some(Delivery::CaughtUp(_))));
        let mut calls = Vec::new();
        while calls.last().is_none_or(|call: &earnest_sandbox::Call| call.json()["wait"] == 0) {
            tokio::task::yield_now().await;
            calls.extend(front.take_calls());
        }
        assert_eq!(calls.len(), queries, "{source:?}");
        client.publish(&mailbox.url, &live).await.unwrap();
        assert!(matches!(deliveries.recv().await, Some(Delivery::Event(event)) if *event == live));
        assert!(front.take_calls().len() <= 1);
        drop(deliveries);
    };
    eventually(async { tokio::join!(client.follow(&front.url, Arc::new(|| of_query(1)), sink), reading) })
        .await
        .map(drop)
}

#[tokio::test(start_paused = true)]
async fn a_waiting_query_is_woken_by_its_event_and_by_no_other() -> Result<()> {
    let (local, author, filters) =
        (Local::open(Bounds::default(), tempfile::tempdir()?)?, Keys::generate(), [of_query(1)]);
    let mut waiting = Box::pin(local.mailbox.page(&filters, 0, PageSize::FULL, Duration::from_secs(25)));
    for query in [2, 1] {
        assert!((&mut waiting).now_or_never().is_none());
        local.mailbox.post(event(&author, query, String::new()), |_| false)?;
    }
    assert_eq!(waiting.now_or_never().unwrap()?.events.len(), 1);
    Ok(())
}

#[tokio::test]
async fn limit_a_flood_pushes_out_only_its_own_kind_also_after_a_restart_and_all_expires() -> Result<()> {
    let bounds = Bounds { stored_bytes: 50_000, ..Bounds::default() };
    let (mut local, author) = (Local::open(bounds, tempfile::tempdir()?)?, Keys::generate());
    local.mailbox.post(event(&author, 1, String::new()), |_| true)?;
    for round in 0..2 {
        (0..50)
            .try_for_each(|number| local.mailbox.post(event(&author, 2, format!("{round}{number:9000}")), |_| false))?;
        assert_eq!([local.count(of_query(1)).await, local.count(of_query(2)).await], [1, 4]);
        drop(local.mailbox);
        local = Local::open(bounds, local.folder)?;
    }
    local.time.fetch_add(16 * 86_400, Ordering::Relaxed);
    local.mailbox.post(event(&author, 3, String::new()), |_| false)?;
    assert_eq!(local.count(Filter::new()).await, 1);
    Ok(())
}

#[tokio::test]
async fn limit_rates_hold_for_each_author_and_for_strangers_together() -> Result<()> {
    let local =
        Local::open(Bounds { events_per_author: 3, bytes_taken: 20_000, ..Bounds::default() }, tempfile::tempdir()?)?;
    let takes = |event: Event, is_reserved| match local.mailbox.post(event, |_| is_reserved) {
        Err(Refused::RateLimited) => false,
        posted => posted.map(|()| true).unwrap(),
    };
    let (author, fresh) = (Keys::generate(), || event(&Keys::generate(), 1, String::new()));
    let theirs: Vec<_> = (0..4).map(|number| event(&author, 1, number.to_string())).collect();
    assert_eq!(
        [0, 0, 0, 1, 2, 3, 0].map(|at| takes(theirs[at].clone(), false)),
        [true, true, true, true, true, false, true]
    );
    assert!((5..20).contains(&(0..30).filter(|_| takes(fresh(), false)).count()) && takes(fresh(), true));
    local.time.fetch_add(10, Ordering::Relaxed);
    assert!(takes(theirs[3].clone(), false) && takes(fresh(), false));
    Ok(())
}

#[tokio::test]
async fn limit_a_flood_of_reads_leaves_a_query_readable() -> Result<()> {
    let local = Local::open(Bounds { bytes_served: 0, ..Bounds::default() }, tempfile::tempdir()?)?;
    (0..40).try_for_each(|number| local.mailbox.post(event(&Keys::generate(), 1, number.to_string()), |_| false))?;
    let (url, _server) = serving(earnest_node::mailbox::routes(local.mailbox.into(), |_| false)).await?;
    let (client, (sink, deliveries)) =
        (Relays::new(Net::new(Network::Loopback), Vec::new()), tokio::sync::mpsc::channel(64));
    assert_eq!(client.fetch(&url, Filter::new(), sink.clone()).await.unwrap_err().fault, Fault::Status(429));
    client.fetch(&url, of_query(1), sink).await?;
    assert_eq!(deliveries.len(), 40 + 1);
    Ok(())
}

#[tokio::test]
async fn limits_on_a_page_and_on_one_partys_part_of_the_reserved_lane() -> Result<()> {
    let (local, author) =
        (Local::open(Bounds { bytes_taken: 0, ..Bounds::default() }, tempfile::tempdir()?)?, Keys::generate());
    (0..510).try_for_each(|number| local.mailbox.keep(&[&event(&author, 1, number.to_string())], false))?;
    assert_eq!(local.count(of_query(1)).await, 500);
    // The common lane takes nothing here, and each of these weighs a little over 60 kB.
    let is_taken = |number: &u8| local.mailbox.post(event(&author, 2, format!("{number:60000}")), |_| true).is_ok();
    assert_eq!((0..50).filter(is_taken).count(), (2 << 20) / 61_000 + 1);
    Ok(())
}

#[tokio::test]
async fn what_is_no_event_of_the_protocol_no_query_or_past_a_limit_is_refused_by_name() -> Result<()> {
    let (mailbox, net, author) = (Relay::mailbox().await?, Net::new(Network::Loopback), Keys::generate());
    let client = Relays::new(net.clone(), Vec::new());
    let forged = Event::from_json(event(&author, 1, "one".into()).as_json().replace("one", "two"))?;
    let note = EventBuilder::text_note("hello").sign_with_keys(&author)?;
    let tiny_tags = event(&author, 1, String::new()).tags.into_iter().chain(vec![Tag::hashtag("a"); 1000]);
    let dense = EventBuilder::new(Kind::JobFeedback, "").tags(tiny_tags).sign_with_keys(&author)?;
    for (event, why) in [
        (forged, "signature"),
        (note, "protocol"),
        (dense, "larger"),
        (event(&author, 1, "x".repeat(64_000)), "larger"),
    ] {
        assert!(
            matches!(client.publish(&mailbox.url, &event).await.unwrap_err().fault, Fault::Refused(text) if text.contains(why))
        );
    }
    let many: Vec<_> = (0..600).collect();
    for (query, status) in [
        (json!({ "filters": [{}] }), 200),
        (json!({ "filters": [{ "since": u64::MAX }], "after": u64::MAX }), 200),
        (json!({ "filters": {} }), 400),
        (json!({ "filters": [], "after": "x" }), 400),
        (json!({ "filters": vec![json!({ "kinds": many[..64] }); 8] }), 200),
        (json!({ "filters": vec![json!({}); 9] }), 400),
        (json!({ "filters": [{ "kinds": many[..513] }] }), 400),
        (json!({ "filters": [], "padding": "x".repeat(200_000) }), 413),
    ] {
        let request = Request::post_json(Address::configured(mailbox.url.join("events/query")?), &query);
        assert_eq!(net.send(request, Limits { time: Duration::from_secs(30), bytes: 1 << 16 }).await?.status, status);
    }
    Ok(())
}
