//! Uptime goes by time, and only by the time in which somebody looked.

use earnest_directory::{MintStatus, Period};

use crate::events::*;
use crate::mints::{Mints, info_naming};
use crate::rig::{DAY, Rig, START};

const HOUR: u64 = 60 * 60;

/// A mint that is probed in each state, after which that many seconds pass.
async fn probed(states: impl IntoIterator<Item = (bool, u64)>) -> (Rig, String) {
    let mints = Mints::start().await;
    let mint = mints.fail("m");
    let rig = Rig::with([announcement(&person(1), &mint, 10)]);
    for (is_online, seconds) in states {
        if is_online {
            mints.serve("m", info_naming(&person(1)));
        } else {
            mints.fail("m");
        }
        rig.scheduler(&[]).probe(&mint).await.unwrap();
        rig.pass(seconds);
    }
    (rig, mint)
}

fn percent(rig: &Rig) -> Option<f64> {
    rig.entries()[0].uptime.map(|share| (share * 100.0).floor())
}

#[tokio::test]
async fn two_minutes_of_eighteen_are_that_however_many_probes_fail_in_them() {
    let (rig, _) = probed([(true, 900), (false, 30), (false, 60), (false, 30), (true, 60)]).await;
    assert_eq!(percent(&rig), Some(88.0));
}

#[tokio::test]
async fn half_of_the_time_is_half_although_a_mint_that_works_is_probed_four_times_as_often() {
    let (rig, mint) = probed([[(false, HOUR); 3].as_slice(), &[(true, HOUR / 4); 12]].concat()).await;
    assert_eq!(percent(&rig), Some(50.0));
    let uptimes: Vec<_> = rig.detail(&mint).periods.iter().map(Period::uptime).collect();
    assert_eq!(uptimes, [[Some(0.0); 24], [Some(1.0); 24]].concat());
}

#[tokio::test]
async fn a_gap_in_which_nobody_probed_counts_for_neither_side() {
    let (rig, mint) = probed([(false, 10 * DAY), (true, 2 * HOUR), (true, 2 * HOUR), (true, 2 * HOUR)]).await;
    assert_eq!(percent(&rig), Some(75.0));
    let periods = rig.detail(&mint).periods;
    assert_eq!((periods[0].from, periods[0].offline_seconds, periods[24].uptime()), (START, 2 * HOUR, None));
}

#[tokio::test]
async fn a_first_probe_counts_at_once_and_after_forty_days_only_its_date_is_left() {
    let (rig, mint) = probed([(true, 0)]).await;
    assert_eq!((percent(&rig), rig.entries()[0].is_stale), (Some(100.0), false));
    rig.pass(40 * DAY);
    let detail = rig.detail(&mint);
    let entry = detail.entry;
    assert_eq!((entry.status, entry.is_stale, entry.checked_at), (MintStatus::Online, true, Some(START)));
    assert_eq!((entry.uptime, entry.latency_ms, detail.periods.len()), (None, None, 0));
}
