//! A directory that strangers fill.

use std::path::Path;

use earnest_directory::{Directory, MintSearch, Scheduler, SyncOptions};
use earnest_net::relay::{Relays, Transport};
use earnest_sandbox::Relay;
use nostr::{Event, Timestamp};

use crate::events::*;
use crate::rig::net;

const LIMIT: u64 = 400 << 10;

/// Announcements, reviews, follow lists and deletions, each under a new key.
fn flood(wave: u64) -> Vec<Event> {
    let text = "a".repeat(2000);
    let stranger = |number: u64| person(1000 * wave + number);
    let mut events = Vec::new();
    for number in 0..30 {
        let mint = url(format!("{wave}-{number}"));
        let keys: Vec<_> = (0..30).map(|key| format!("{key:064x}")).collect();
        let naming = |tag| Vec::from_iter(keys.iter().map(|key| [tag, key.as_str()]));
        events.push(announcement(&stranger(number), &mint, 10));
        events.push(event(&stranger(100 + number), 38000, 10, &[["d", &mint], ["k", "38172"], ["u", &mint]], &text));
        events.push(review(&stranger(200 + number), &url(1), 1, 10));
        events.push(event(&stranger(300 + number), 3, 10, &naming("p"), ""));
        events.push(event(&stranger(400 + number), 5, 10, &naming("e"), ""));
    }
    events
}

fn number(home: &Path, sql: &str) -> u64 {
    let database = rusqlite::Connection::open(home.join("directory.db")).unwrap();
    database.query_row(sql, [], |row| row.get(0)).unwrap()
}

#[test]
fn a_flood_stays_within_the_limit_and_pushes_out_nothing_that_schema_1_held() {
    let home = tempfile::tempdir().unwrap();
    let withdrawn = review(&person(3), &url(1), 1, 10);
    let earlier = [
        announcement(&person(1), &url(1), 10),
        review(&person(2), &url(1), 5, 10),
        deletion_by_id(&person(3), &withdrawn, 11),
    ];
    Directory::open(home.path()).unwrap().add(earlier).unwrap();
    let database = rusqlite::Connection::open(home.path().join("directory.db")).unwrap();
    database.execute_batch(crate::rig::BACK_TO_SCHEMA_2).unwrap();
    database.execute_batch("DROP TABLE signers; PRAGMA user_version = 1").unwrap();

    let directory = Directory::open(home.path()).unwrap().with_size_limit(LIMIT);
    for wave in 1..=8 {
        directory.add(flood(wave)).unwrap();
        let in_use = "SELECT (page_count - freelist_count) * page_size
            FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
        assert!(number(home.path(), in_use) <= LIMIT, "wave {wave}");
    }
    assert!(number(home.path(), "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size") < 2 * LIMIT);
    let orphans = "SELECT count(*) FROM mentions WHERE event NOT IN (SELECT row FROM events)";
    assert_eq!(number(home.path(), orphans), 0);

    directory.add([withdrawn.clone(), announcement(&person(4), &url(4), 10)]).unwrap();
    let detail = directory.detail(&url(1), None).unwrap().unwrap();
    let reviewers: Vec<_> = detail.opinions.iter().map(|opinion| opinion.author).collect();
    assert!(reviewers.contains(&person(2).public_key()) && !reviewers.contains(&withdrawn.pubkey));
    assert_eq!(detail.listed_by.len(), 1);
    assert_eq!(detail.entry.reviews, reviewers.len() as u64);
    assert!(directory.detail(&url(4), None).unwrap().is_some(), "there is room for a newcomer");
}

#[tokio::test]
async fn a_directory_with_no_room_for_strangers_keeps_the_viewers_circle() {
    let home = tempfile::tempdir().unwrap();
    let directory = Directory::open(home.path()).unwrap().with_size_limit(0);
    let relay = Relay::start().await.unwrap();
    let publisher = Relays::new(net(), vec![relay.url.clone()]);
    let [viewer, friend, stranger] = [1, 2, 3].map(person);
    let now = Timestamp::now().as_secs();
    for event in
        [follows(&viewer, &[&friend], now), review(&friend, &url(2), 5, now), review(&stranger, &url(3), 5, now)]
    {
        publisher.publish(&relay.url, &event).await.unwrap();
    }
    let options = SyncOptions {
        viewer: Some(viewer.public_key()),
        probe: false,
        ..SyncOptions::from_relays(vec![relay.url.clone()])
    };
    let scheduler = Scheduler::new(&directory, net(), options).unwrap();
    // The first pass learns whom the viewer follows.
    for _ in 0..2 {
        scheduler.sync_once().await.unwrap();
    }
    let listed: Vec<_> = directory.list(&MintSearch::all()).unwrap().into_iter().map(|entry| entry.id).collect();
    assert_eq!(listed, [url(2)]);
}
