//! Reading all that a relay stores, whatever it caps or refuses.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;
use earnest_net::relay::{Delivery, Relays, Transport};
use earnest_net::{Fault, Net, Network};
use earnest_sandbox::{Archive, Manners, Outside, Refuses, Relay, eventually, skip_ahead};
use nostr::{Event, EventBuilder, EventId, Filter, Keys, Kind, Tag, Timestamp};
use tokio::sync::mpsc;
use url::Url;

const KINDS: [Kind; 2] = [Kind::Custom(6300), Kind::Custom(7000)];

fn client() -> Arc<Relays> {
    Relays::new(Net::new(Network::Loopback), Vec::new()).into()
}

fn query(number: usize) -> EventId {
    EventId::from_byte_array([number as u8; 32])
}

fn of_200_queries() -> Filter {
    Filter::new().kinds(KINDS).events((0..200).map(query))
}

/// Six events for each query, all within this many seconds.
fn events_of(queries: usize, seconds: usize) -> Vec<Event> {
    let keys = Keys::generate();
    let start = Timestamp::now() - 1000;
    let event = |number: usize| {
        EventBuilder::new(KINDS[number % 2], number.to_string())
            .tag(Tag::event(query(number / 6)))
            .custom_created_at(start + (number % seconds) as u64)
            .sign_with_keys(&keys)
            .unwrap()
    };
    (0..queries * 6).map(event).collect()
}

/// Follows the relay until it has caught up, and returns how many different events came.
async fn count_stored(client: &Relays, relay: &Url) -> Result<usize> {
    let (sink, mut deliveries) = mpsc::channel(8);
    let counting = async {
        let mut found = HashSet::new();
        loop {
            match deliveries.recv().await.unwrap() {
                Delivery::Event(event) => found.insert(event.id),
                Delivery::CaughtUp(_) => return found.len(),
                other => panic!("{other:?}"),
            };
        }
    };
    tokio::select! {
        () = client.follow(relay, Arc::new(of_200_queries), sink) => unreachable!(),
        count = eventually(counting) => count,
    }
}

#[tokio::test]
async fn seconds_that_hold_many_pages_are_read_in_full_over_two_subscriptions() -> Result<()> {
    for (queries, seconds, cap, until_is_exclusive) in [(120, 1, 20, false), (120, 2, 20, true), (200, 2, 500, false)] {
        let manners = Manners { cap, until_is_exclusive, max_subscriptions: 2, ..Manners::default() };
        let relay = Archive::start(manners, events_of(queries, seconds)).await?;
        assert_eq!(count_stored(&client(), &relay.url).await?, queries * 6);
        let requests = relay.take_requests().len();
        assert!(requests <= 3 * queries * 6 / cap + 4, "{requests} requests at pages of {cap}");
        assert_eq!((relay.refusals(), relay.documents_served()), (0, 0));
    }
    Ok(())
}

async fn a_full_second_is_read_from(relay: &Url) -> Result<()> {
    let client = client();
    for event in events_of(40, 1) {
        client.publish(relay, &event).await?;
    }
    assert_eq!(count_stored(&client, relay).await?, 240);
    Ok(())
}

#[tokio::test]
async fn a_full_second_is_read_from_rust_nostrs_relay() -> Result<()> {
    a_full_second_is_read_from(&Relay::capped_at(20).await?.url).await
}

#[tokio::test]
#[ignore = "needs the relays that scripts/interop installs"]
async fn a_full_second_is_read_from_independent_relays() -> Result<()> {
    a_full_second_is_read_from(&Outside::python_relay().await?.url).await?;
    a_full_second_is_read_from(&Outside::npm_relay().await?.url).await
}

#[tokio::test]
async fn a_refused_limit_is_lowered_to_what_the_relay_states_or_takes_and_stays_so() -> Result<()> {
    for (max_limit, states_max_limit, refuses, limit, refusals) in [
        (30, true, Refuses::ByName, Some(30), 1),
        (30, true, Refuses::ByNotice, Some(30), 1),
        (1000, false, Refuses::ByNotice, Some(500), 1),
        (300, false, Refuses::ByName, Some(100), 2),
        (30, false, Refuses::ByName, None, 3),
    ] {
        let manners = Manners { max_limit, states_max_limit, refuses, ..Manners::default() };
        let relay = Archive::start(manners, events_of(10, 6)).await?;
        let client = client();
        for _ in 0..2 {
            assert_eq!(count_stored(&client, &relay.url).await?, 60);
        }
        assert!(relay.take_requests().iter().all(|filter| filter.limit == limit), "{manners:?}");
        assert_eq!(relay.refusals(), refusals, "{manners:?}");
    }
    Ok(())
}

#[tokio::test]
async fn a_max_limit_that_is_already_known_is_kept_to_from_the_first_request() -> Result<()> {
    let manners = Manners { max_limit: 30, states_max_limit: true, ..Manners::default() };
    let relay = Archive::start(manners, events_of(10, 6)).await?;
    let client = client();
    client.size_limit(&relay.url).await;
    assert_eq!(count_stored(&client, &relay.url).await?, 60);
    assert_eq!((relay.refusals(), relay.documents_served()), (0, 1));
    Ok(())
}

#[tokio::test]
async fn paging_goes_on_where_a_rate_limit_stopped_it() -> Result<()> {
    let manners = Manners { cap: 20, rate_limited_request: Some(3), ..Manners::default() };
    let relay = Archive::start(manners, events_of(20, 1)).await?;
    let (sink, mut deliveries) = mpsc::channel(8);
    let url = relay.url.clone();
    tokio::spawn(async move { client().follow(&url, Arc::new(of_200_queries), sink).await });

    let mut found = HashSet::new();
    loop {
        match eventually(deliveries.recv()).await?.unwrap() {
            Delivery::Event(event) => drop(found.insert(event.id)),
            Delivery::Lost(_, error) => {
                assert_eq!(error.fault, Fault::Refused("rate-limited: slow down".into()));
                skip_ahead(10).await;
            }
            Delivery::CaughtUp(_) => break,
            Delivery::Crowded(second) => panic!("{second} is crowded"),
        }
    }
    let first_pages = relay.take_requests().into_iter().filter(|filter| filter.until.is_none()).count();
    assert_eq!((found.len(), relay.refusals(), first_pages), (120, 1, 1));
    Ok(())
}
