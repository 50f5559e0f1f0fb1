//! Which selections have a session of the notary at present, and the wait for a Worker that has none.
//!
//! This is kept in memory, so that after a restart of the Oracle each Worker has its whole time again.

use std::collections::HashSet;
use std::time::Duration;

use earnest_protocol::START_WITHIN;
use nostr::EventId;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

/// After this long, a Worker whose sessions keep failing gets no further one.
const TIME_FOR_SESSIONS: Duration = Duration::from_secs(2 * START_WITHIN);

#[derive(Default)]
pub struct LiveSessions(watch::Sender<HashSet<EventId>>);

/// A session counts as live until this is dropped.
pub struct LiveSession {
    all: watch::Sender<HashSet<EventId>>,
    selection: EventId,
}

impl LiveSessions {
    /// Begins a session, unless this selection has one.
    pub fn begin(&self, selection: EventId) -> Option<LiveSession> {
        self.0.send_if_modified(|live| live.insert(selection)).then(|| LiveSession { all: self.0.clone(), selection })
    }

    /// Returns once the selection's Worker has been without a session for too long.
    pub async fn await_absence(&self, selection: EventId) {
        let began = Instant::now();
        let mut live = self.0.subscribe();
        while began.elapsed() < TIME_FOR_SESSIONS {
            let next_session = async { live.wait_for(|live| live.contains(&selection)).await.is_ok() };
            if timeout(Duration::from_secs(START_WITHIN), next_session).await != Ok(true) {
                return;
            }
            live.wait_for(|live| !live.contains(&selection)).await.ok();
        }
    }
}

impl Drop for LiveSession {
    fn drop(&mut self) {
        self.all.send_modify(|live| _ = live.remove(&self.selection));
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_worker_has_ten_seconds_for_each_session_and_cannot_go_on_opening_them() {
        let selection = EventId::all_zeros();
        // Each session is the seconds before it, and the seconds that it lasts.
        for (sessions, dropped_after) in
            [(&[][..], 10), (&[(9, 1)], 20), (&[(1, 2), (2, 2)], 17), (&[(1, 50)], 51), (&[(8, 1); 9], 27)]
        {
            let live = LiveSessions::default();
            let began = Instant::now();
            let working = async {
                for (pause, length) in sessions {
                    sleep(Duration::from_secs(*pause)).await;
                    let _session = live.begin(selection).unwrap();
                    assert!(live.begin(selection).is_none());
                    sleep(Duration::from_secs(*length)).await;
                }
                std::future::pending().await
            };
            tokio::select! { () = live.await_absence(selection) => {}, () = working => {} }
            assert_eq!(began.elapsed().as_secs(), dropped_after, "{sessions:?}");
        }
    }
}
