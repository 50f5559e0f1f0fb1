//! What a program needs that stays running on a user's behalf: work in the background, and news of it.

use std::collections::VecDeque;

use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::engine::{CLOCK_TICK, Drives, Engine};
use crate::requester::RequesterRole;
use crate::worker::WorkerRole;
use crate::{Node, Result, TimelineRow};

/// Work that goes on until this is dropped. Stopping it anywhere is as safe as a crash.
pub struct Background {
    _work: AbortOnDropHandle<()>,
}

/// The statuses that the home's bounties reach from now on, in whichever process.
pub struct TimelineFeed {
    node: Node,
    changes: watch::Receiver<()>,
    last_read: u64,
    unread: VecDeque<TimelineRow>,
}

impl Node {
    /// Keeps the wallet's queue, the bounties that this home has asked for, and those that its owner works on moving,
    /// whichever process began them.
    pub fn run_in_background(&self) -> Background {
        let (_, requester) = Engine::start(self, RequesterRole::default(), Drives::All);
        let (_, person) = Engine::start(self, WorkerRole::for_a_person(), Drives::All);
        let node = self.clone();
        let work = async move {
            tokio::join!(requester.run_unwatched(), person.run_unwatched(), node.tend_wallet());
        };
        Background { _work: AbortOnDropHandle::new(tokio::spawn(work)) }
    }

    /// Keeps only the bounties moving that this home has asked for.
    pub fn drive_own_bounties(&self) -> Background {
        let (_, requester) = Engine::start(self, RequesterRole::default(), Drives::All);
        Background { _work: AbortOnDropHandle::new(tokio::spawn(requester.run_unwatched())) }
    }

    pub fn follow_timeline(&self) -> Result<TimelineFeed> {
        let changes = self.store.watch();
        let last_read = self.store.last_timeline_number()?;
        Ok(TimelineFeed { node: self.clone(), changes, last_read, unread: VecDeque::new() })
    }
}

impl TimelineFeed {
    pub async fn next(&mut self) -> Result<TimelineRow> {
        loop {
            if self.unread.is_empty() {
                self.changes.mark_unchanged();
                self.unread = self.node.store.timeline_after(self.last_read)?.into();
            }
            if let Some(row) = self.unread.pop_front() {
                self.last_read = row.number;
                return Ok(row);
            }
            tokio::time::timeout(CLOCK_TICK, self.changes.changed()).await.ok();
        }
    }
}
