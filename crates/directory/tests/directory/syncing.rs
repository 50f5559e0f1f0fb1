//! Reading relays.

use std::time::Duration;

use earnest_directory::{MintSearch, Scheduler, SyncOptions};
use earnest_sandbox::{Archive, Manners};
use nostr::{Event, Kind};

use crate::events::*;
use crate::rig::{DAY, Rig, START, eventually, net};

fn mints(numbers: std::ops::Range<u64>, at: impl Fn(u64) -> u64) -> Vec<Event> {
    numbers.map(|n| announcement(&person(n % 10), &url(n), at(n))).collect()
}

async fn relay(events: impl IntoIterator<Item = Event>) -> Archive {
    Archive::start(Manners::default(), events).await.unwrap()
}

#[tokio::test]
async fn a_relay_capped_at_100_with_250_events_of_which_one_is_invalid_gives_249() {
    for until_is_exclusive in [false, true] {
        let mut events = mints(0..250, |n| 1000 + n / 7);
        events[200] = forged(events[200].clone());
        let relay = Archive::start(Manners { until_is_exclusive, ..Manners::default() }, events).await.unwrap();
        let rig = Rig::new();
        let scheduler = rig.scheduler(&[&relay.url]);
        let states = scheduler.sync_once().await.unwrap();

        let counters = scheduler.snapshot().unwrap();
        assert_eq!([counters.received, counters.accepted, counters.refused], [250, 249, 1]);
        assert_eq!(rig.listed().len(), 249);
        assert_eq!((&states[0].problem, states[0].cursor, states[0].may_be_missing.len()), (&None, Some(START), 0));
        assert!(relay.take_requests().iter().all(|filter| filter.since.is_none()), "an empty cache sends no `since`");
    }
}

#[tokio::test]
async fn a_second_with_more_than_a_page_is_narrowed_passed_and_reported() {
    let relay = relay([mints(0..250, |_| 2000), mints(250..260, |n| n)].concat()).await;
    let rig = Rig::new();
    assert_eq!(rig.sync(&[&relay.url]).await[0].may_be_missing, [2000]);
    assert_eq!(rig.listed().len(), 260);
}

#[tokio::test]
async fn a_month_old_event_is_found_when_it_reaches_a_relay_late_or_a_relay_is_added() {
    let [first, late, elsewhere] = [0, 1, 2].map(|n| announcement(&person(n), &url(n), START - 30 * DAY));
    let (known, added, rig) = (relay([first]).await, relay([elsewhere]).await, Rig::new());
    rig.sync(&[&known.url]).await;
    rig.pass(60);
    known.add([late]);
    rig.sync(&[&known.url, &added.url]).await;
    assert_eq!(rig.listed(), [0, 1, 2].map(url));
}

#[tokio::test]
async fn a_large_relay_is_read_from_its_cursor_with_an_overlap_and_in_full_once_a_day() {
    let other_application = |n: u64| event(&person(0), 38000, n, &[["d", &n.to_string()]], "");
    let relay = Archive::start(Manners { cap: 500, ..Manners::default() }, (1..=5001).map(other_application));
    let (relay, rig) = (relay.await.unwrap(), Rig::new());
    rig.sync(&[&relay.url]).await;
    relay.add([announcement(&person(1), &url(1), START - 600), announcement(&person(2), &url(2), START - 30 * DAY)]);

    rig.pass(600);
    let scheduler = rig.scheduler(&[&relay.url]);
    scheduler.sync_once().await.unwrap();
    assert_eq!((scheduler.snapshot().unwrap().received, rig.listed()), (1, vec![url(1)]));
    rig.pass(DAY);
    rig.sync(&[&relay.url]).await;
    assert_eq!(rig.listed(), [1, 2].map(url));
}

#[tokio::test]
async fn events_still_arrive_after_one_dated_in_the_year_3000() {
    let (relay, rig) = (relay(mints(0..2, |n| [32_503_680_000, u64::MAX][n as usize])).await, Rig::new());
    let state = rig.sync(&[&relay.url]).await.remove(0);
    assert_eq!((state.cursor, state.problem), (Some(START), None));
    rig.pass(60);
    relay.add(mints(2..3, |_| START + 30));
    rig.sync(&[&relay.url]).await;
    assert_eq!(rig.listed(), [0, 1, 2].map(url));
}

#[tokio::test]
async fn a_relay_that_ends_at_once_and_one_that_answers_after_two_seconds_are_both_read() {
    let slow = Manners { delay: Duration::from_secs(2), ..Manners::default() };
    let (quick, slow) = (relay(mints(0..1, |_| 10)).await, Archive::start(slow, mints(1..2, |_| 10)).await.unwrap());
    let rig = Rig::new();
    assert!(rig.sync(&[&quick.url, &slow.url]).await.iter().all(|state| state.problem.is_none()));
    assert_eq!(rig.listed(), [0, 1].map(url));
}

#[tokio::test]
async fn a_relay_that_never_answers_holds_up_no_other_and_no_stop() {
    let mute = Archive::start(Manners { delay: Duration::from_secs(DAY), ..Manners::default() }, []).await.unwrap();
    let (sound, rig) = (relay(mints(0..1, |_| 10)).await, Rig::new());
    let scheduler = rig.scheduler(&[&mute.url, &sound.url]);
    scheduler.start().await;
    eventually(|| !scheduler.relays().unwrap().is_empty()).await;
    scheduler.stop().await;
    let read: Vec<_> = scheduler.relays().unwrap().into_iter().map(|state| state.url).collect();
    assert_eq!((read, rig.listed()), (vec![sound.url], vec![url(0)]));
}

#[tokio::test]
async fn a_dead_or_closing_relay_is_reported_and_its_cursor_stays() {
    // Bound but not listening, so that the port stays ours.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let dead = format!("ws://{}", socket.local_addr().unwrap()).parse().unwrap();
    let closing = Archive::start(Manners { patience: 1, ..Manners::default() }, mints(0..150, |n| n)).await.unwrap();
    for (relay, problem, kept) in [(&dead, "refused", 0), (&closing.url, "too many requests", 100)] {
        let rig = Rig::new();
        let state = rig.sync(&[relay]).await.remove(0);
        assert!(state.problem.as_ref().unwrap().contains(problem), "{state:?}");
        assert_eq!((state.cursor, rig.listed().len()), (None, kept));
    }
}

#[tokio::test]
async fn a_relay_that_wants_a_login_gets_one() {
    let relay = Archive::start(Manners { wants_login: true, ..Manners::default() }, mints(0..1, |_| 10)).await.unwrap();
    let rig = Rig::new();
    assert_eq!(rig.sync(&[&relay.url]).await[0].problem, None);
    assert_eq!(rig.listed(), [url(0)]);
}

#[tokio::test]
async fn profiles_and_deletions_are_fetched_only_for_authors_that_matter() {
    let profile = |n, content| event(&person(n), 0, 10, &[], content);
    let [kept, unreadable, regretted] = [1, 2, 3].map(|n| review(&person(n), &url(0), 5, 20 - n));
    let relay = relay([kept, unreadable, deletion_by_address(&person(3), &regretted, 30), regretted]).await;
    relay.add([profile(1, r#"{"name":"One"}"#), profile(2, "{broken"), profile(4, r#"{"name":"Bystander"}"#)]);
    let rig = Rig::new();
    rig.sync(&[&relay.url]).await;

    let names: Vec<_> = rig.detail(&url(0)).opinions.into_iter().map(|opinion| opinion.author_name).collect();
    assert_eq!(names, [Some("One".to_owned()), None]);
    let for_profiles = relay
        .take_requests()
        .into_iter()
        .filter(|filter| filter.kinds.iter().flatten().any(|kind| *kind == Kind::Metadata));
    assert!(for_profiles.flat_map(|filter| filter.authors.unwrap()).all(|key| key != person(4).public_key()));
}

#[tokio::test]
async fn the_viewers_circles_are_fetched_with_the_reviews_on_their_own_relays() {
    let [viewer, friend, acquaintance] = [100, 101, 102].map(person);
    let theirs = relay([review(&friend, &url(1), 5, 10), follows(&friend, &[&acquaintance], 10)]).await;
    let ours = relay([
        follows(&viewer, &[&friend], 10),
        event(&friend, 10002, 10, &[["r", theirs.url.as_str()]], ""),
        review(&acquaintance, &url(2), 5, 10),
    ])
    .await;
    let (rig, viewer) = (Rig::new(), Some(viewer.public_key()));
    let options = SyncOptions { viewer, ..SyncOptions::from_relays(vec![ours.url.clone()]) };
    Scheduler::new(&rig.directory, net(), options).unwrap().sync_once().await.unwrap();

    let entries = rig.directory.list(&MintSearch { viewer, ..MintSearch::all() }).unwrap();
    let near: Vec<_> = entries.into_iter().map(|entry| (entry.id, entry.ratings_from_circles)).collect();
    assert_eq!(near, [(url(1), 1), (url(2), 1)]);
}
