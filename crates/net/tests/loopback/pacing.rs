//! Publishing to a relay that limits its clients.

use std::sync::Mutex;
use std::time::Duration;

use earnest_net::relay::{Delivery, FilterSource, NotPublished, Pacer, Transport, Urgency};
use earnest_net::{Fault, NetError};
use futures_util::future::{BoxFuture, join_all};
use nostr::{Event, EventBuilder, Filter, Keys};
use tokio::{sync::mpsc, time::Instant};
use url::Url;

/// Takes 8 events in any minute. It does no I/O, so that time can be paused.
struct Strict {
    refusal: Fault,
    /// Each event that it was sent, with its time and whether it was taken.
    offered: Mutex<Vec<(String, Instant, bool)>>,
}

impl Transport for Strict {
    fn inboxes(&self) -> &[Url] {
        &[]
    }

    fn publish<'a>(&'a self, relay: &'a Url, event: &'a Event) -> BoxFuture<'a, Result<(), NetError>> {
        let mut offered = self.offered.lock().unwrap();
        let recent = offered.iter().filter(|(_, time, was_taken)| *was_taken && time.elapsed().as_secs() < 60);
        let is_taken = recent.count() < 8;
        offered.push((event.content.clone(), Instant::now(), is_taken));
        Box::pin(async move { if is_taken { Ok(()) } else { Err(NetError::new(relay, self.refusal.clone())) } })
    }

    fn fetch<'a>(&'a self, _: &'a Url, _: Filter, _: mpsc::Sender<Delivery>) -> BoxFuture<'a, Result<(), NetError>> {
        unreachable!("a pacer only publishes")
    }

    fn follow<'a>(&'a self, _: &'a Url, _: FilterSource, _: mpsc::Sender<Delivery>) -> BoxFuture<'a, ()> {
        unreachable!("a pacer only publishes")
    }
}

fn note(content: &str) -> Event {
    EventBuilder::text_note(content).sign_with_keys(&Keys::generate()).unwrap()
}

#[tokio::test(start_paused = true)]
async fn after_one_refusal_nothing_is_sent_into_the_limit_and_money_goes_first() {
    let said = |words: &str| Fault::Refused(words.into());
    for refusal in [said("rate-limited: wait"), said("Rate limit exceeded"), said("slow down"), Fault::Status(429)] {
        let (relay, pacer) = (Strict { refusal, offered: Mutex::default() }, Pacer::default());
        let url = "ws://127.0.0.1:1".parse().unwrap();
        for number in 0..12 {
            let outcome = pacer.publish(&relay, &url, &note("early")).await;
            assert_eq!(outcome, if number < 8 { Ok(()) } else { Err(NotPublished::RateLimited) });
        }

        let began = Instant::now();
        let mut waiting = vec![("copy", Urgency::SpareCopy)];
        waiting.extend([("old offer", Urgency::Offer); 12]);
        waiting.extend([("new offer", Urgency::Offer), ("request", Urgency::Usual), ("result", Urgency::Money)]);
        let send = async |(name, urgency)| pacer.publish_in_turn(&relay, &url, &note(name), urgency).await.unwrap();
        join_all(waiting.into_iter().map(send)).await;

        let offered = relay.offered.into_inner().unwrap();
        let names: Vec<_> = offered[9..].iter().map(|(name, ..)| name.as_str()).collect();
        assert_eq!((&names[..4], names[15]), (&["result", "request", "new offer", "old offer"][..], "copy"));
        assert_eq!(offered.iter().filter(|(.., was_taken)| !was_taken).count(), 1);
        assert_eq!([offered[9].1, offered[24].1].map(|time| time - began), [61, 122].map(Duration::from_secs));
    }
}

#[tokio::test(start_paused = true)]
async fn a_relay_has_no_room_to_spare_while_it_may_be_near_its_limit() {
    let relay = Strict { refusal: Fault::Status(429), offered: Mutex::default() };
    let url: Url = "wss://relay.test".parse().unwrap();
    let pacer = Pacer::default();
    let mut room = Vec::new();
    for _ in 0..9 {
        pacer.publish(&relay, &url, &note("commitment")).await.ok();
        room.push(pacer.has_room_to_spare(&url));
    }
    assert_eq!(room, [true, true, true, true, false, false, false, false, false]);
    tokio::time::advance(Duration::from_secs(61)).await;
    assert!(pacer.has_room_to_spare(&url));
}
