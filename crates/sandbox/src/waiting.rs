//! Waiting in tests. None is timed, but none may hang.

use std::time::Duration;

use anyhow::{Context, Result};

pub async fn eventually<T>(future: impl Future<Output = T>) -> Result<T> {
    tokio::time::timeout(Duration::from_secs(120), future).await.context("it never happened")
}

pub async fn until_true(mut holds: impl FnMut() -> bool) -> Result<()> {
    eventually(async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    })
    .await
}

/// Runs `call` until it `is_stuck`, and from then on a clock that skips ahead. Gives the seconds that it then took, to
/// the nearest five, so that the real time before does not count. It needs a runtime with one thread.
#[cfg(feature = "paused-clock")]
pub async fn waited_out<T>(call: impl Future<Output = T>, is_stuck: impl Future) -> (T, u64) {
    let mut call = std::pin::pin!(call);
    let _held = tokio::select! {
        biased;
        _ = &mut call => panic!("it was over before it was stuck"),
        held = is_stuck => held,
    };
    tokio::time::pause();
    let (began, outcome) = (tokio::time::Instant::now(), call.await);
    let seconds = (began.elapsed().as_secs_f64() / 5.0).round() as u64 * 5;
    tokio::time::resume();
    (outcome, seconds)
}

/// Fires every timer that is due within that time, and goes on in real time. It needs a runtime with one thread.
#[cfg(feature = "paused-clock")]
pub async fn skip_ahead(seconds: u64) {
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(seconds)).await;
    tokio::time::resume();
}
