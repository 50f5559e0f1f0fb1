//! Starting and stopping.

use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use earnest_directory::{Binding, Counters, InfoFetcher, MintStatus, Scheduler, SyncOptions};
use earnest_net::relay::{Relays, Transport};
use earnest_sandbox::{Archive, Manners, Relay};
use futures_util::FutureExt;
use nostr::Timestamp;

use crate::events::*;
use crate::mints::{Mints, info_naming};
use crate::rig::{Rig, START, eventually, net};

#[tokio::test]
async fn a_started_scheduler_takes_live_events_and_checks_them_even_after_a_hang_up() {
    let (relay, mints, rig) = (Relay::start().await.unwrap(), Mints::start().await, Rig::new());
    let (scheduler, publisher) = (rig.scheduler(&[&relay.url]), || Relays::new(net(), vec![relay.url.clone()]));
    scheduler.start().await;
    eventually(|| !scheduler.relays().unwrap().is_empty()).await;
    for n in 1..=2 {
        let url = mints.serve(&n.to_string(), info_naming(&person(n)));
        publisher().publish(&relay.url, &announcement(&person(n), &url, Timestamp::now().as_secs())).await.unwrap();
        eventually(|| scheduler.snapshot().unwrap().bound == n).await;
        assert_eq!(rig.binding(&url, &person(n)), Binding::Bound);
        relay.hang_up();
    }
}

#[tokio::test]
async fn stop_waits_for_the_probes_in_flight_and_begins_no_more() {
    let mints = Mints::start().await;
    let urls = ["a", "b", "c", "d", "e"].map(|name| mints.serve(name, info_naming(&person(1))));
    let rig = Rig::with(urls.iter().map(|url| announcement(&person(1), url, 10)));
    let options = SyncOptions { probes_at_once: 2, ..SyncOptions::from_relays(vec![]) };
    let scheduler = Scheduler::new(&rig.directory, net(), options).unwrap();
    mints.allow(0);
    scheduler.start().await;
    mints.until_asked(2).await;

    let mut stopping = std::pin::pin!(scheduler.stop());
    assert!(stopping.as_mut().now_or_never().is_none());
    mints.allow(usize::MAX);
    stopping.await;
    assert_eq!(rig.entries().iter().filter(|entry| entry.status == MintStatus::Online).count(), 2);
    assert_eq!((mints.asked().len(), scheduler.snapshot().unwrap().pending), (2, 3));
}

#[tokio::test]
async fn stop_start_and_replay_bring_no_new_row_and_no_new_fetch() {
    let mints = Mints::start().await;
    let (up, down) = (mints.serve("up", info_naming(&person(1))), mints.fail("down"));
    let regret = review(&person(3), &up, 1, START);
    let events = [
        announcement(&person(1), &up, START),
        announcement(&person(1), &down, START),
        review(&person(2), &up, 5, START),
        deletion_by_id(&person(3), &regret, START),
        regret,
    ];
    let relay = Archive::start(Manners::default(), events.clone()).await.unwrap();
    let mut rig = Rig::new();
    let first = rig.scheduler(&[&relay.url]);
    first.stop().await;
    tokio::join!(first.start(), first.start());
    eventually(|| matches!(first.snapshot().unwrap(), Counters { accepted: 5, pending: 0, .. })).await;
    tokio::join!(first.stop(), first.stop());
    let rows = rig.rows();
    assert_eq!(mints.asked().len(), 2);

    rig = rig.restarted();
    for scheduler in [first, rig.scheduler(&[&relay.url])] {
        rig.pass(1);
        scheduler.start().await;
        eventually(|| scheduler.relays().unwrap().iter().any(|relay| relay.cursor == Some(rig.clock()()))).await;
        scheduler.stop().await;
        scheduler.sync_once().await.unwrap();
        assert_eq!(rig.add(events.clone()).stale, 5);
    }
    assert_eq!((rig.rows(), mints.asked().len()), (rows, 2));
}

#[tokio::test]
async fn all_that_is_unchecked_at_a_start_is_checked_beyond_the_first_hundred() {
    let mints = Mints::start().await;
    let urls = (0..250).map(|n| mints.serve(&n.to_string(), info_naming(&person(1))));
    let rig = Rig::with(urls.map(|url| announcement(&person(1), &url, 10))).restarted();
    let scheduler = rig.scheduler(&[]);
    assert_eq!(scheduler.snapshot().unwrap(), Counters { pending: 250, ..Counters::default() });
    scheduler.sync_once().await.unwrap();
    assert_eq!(scheduler.snapshot().unwrap(), Counters { bound: 250, ..Counters::default() });
}

#[tokio::test]
async fn mints_that_work_are_probed_first_and_the_untried_before_those_that_fail() {
    let mints = Mints::start().await;
    let (works, dead) = (mints.serve("works", info_naming(&person(1))), mints.fail("dead"));
    let rig = Rig::with([review(&person(1), &dead, 5, 10), announcement(&person(1), &works, 10)]);
    rig.probe_due().await;
    rig.add([announcement(&person(1), &mints.fail("untried"), 10)]);
    rig.pass(3600);
    let one_by_one = SyncOptions { probes_at_once: 1, ..SyncOptions::from_relays(vec![]) };
    Scheduler::new(&rig.directory, net(), one_by_one).unwrap().sync_once().await.unwrap();
    assert_eq!(mints.asked()[2..], ["works", "untried", "dead"]);
}

/// The runtime has one thread, so a read or a write that waited on it would hold everything up.
#[tokio::test]
async fn a_batch_that_is_being_stored_stalls_no_read_and_no_other_task() {
    let mints = Mints::start().await;
    let mint = mints.serve("up", info_naming(&person(1)));
    let rig = Rig::with([announcement(&person(1), &mint, 10)]);
    let scheduler = rig.scheduler(&[]);

    // A batch reads the clock inside its transaction, so this clock keeps the transaction open.
    let (entered, is_storing) = mpsc::channel();
    let (release, released) = mpsc::channel::<()>();
    let released = Mutex::new(released);
    let stalling = rig.directory.clone().with_clock(Arc::new(move || {
        entered.send(()).ok();
        let waited = released.lock().unwrap().recv_timeout(Duration::from_secs(60));
        assert_eq!(waited, Err(mpsc::RecvTimeoutError::Disconnected), "the batch has stalled the test");
        START
    }));
    let storing = std::thread::spawn(move || stalling.add([announcement(&person(2), &url(2), 10)]));
    is_storing.recv().unwrap();

    let meanwhile = async {
        mints.until_asked(1).await;
        // These exchanges give the probe the time to reach its write.
        for name in ["a", "b", "c"] {
            InfoFetcher::new(net(), 1).fetch(&mints.serve(name, info_naming(&person(1)))).await;
        }
        assert_eq!(rig.listed(), std::slice::from_ref(&mint));
        assert_eq!(scheduler.snapshot().unwrap().accepted, 0);
        drop(release);
    };
    let (probed, ()) = tokio::join!(scheduler.probe(&mint), meanwhile);
    probed.unwrap();
    assert_eq!(storing.join().unwrap().unwrap().accepted, 1);
    assert_eq!(rig.binding(&mint, &person(1)), Binding::Bound);
}

#[tokio::test]
async fn a_relay_that_stops_is_reported_long_before_its_next_pass_is_due() {
    let (relay, rig) = (Relay::start().await.unwrap(), Rig::new());
    let scheduler = rig.scheduler(&[&relay.url]);
    scheduler.start().await;
    eventually(|| scheduler.relays().unwrap().iter().any(|state| state.problem.is_none())).await;
    drop(relay);
    eventually(|| scheduler.relays().unwrap()[0].problem.is_some()).await;
}
