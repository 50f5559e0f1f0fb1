//! For a program that stays running on a user's behalf.

use std::collections::VecDeque;
use std::time::Duration;

use earnest_protocol::requester::{Requester, RequesterStatus};
use earnest_protocol::worker::Worker;
use earnest_protocol::{BountyId, Machine};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::engine::{CLOCK_TICK, Drives, Engine};
use crate::requester::RequesterRole;
use crate::worker::WorkerRole;
use crate::{Error, Node, TimelineEntry};

/// Dropping it stops the work, which is as safe as a crash.
pub struct Attending {
    _work: AbortOnDropHandle<()>,
}

/// The statuses that the home's bounties reach from now on, in whichever process.
pub struct TimelineFeed {
    node: Node,
    changes: watch::Receiver<()>,
    last: u64,
    unread: VecDeque<TimelineEntry>,
}

impl Node {
    /// Keeps the wallet's queue, the bounties that this home has asked for, and the jobs that its owner does by hand
    /// moving, whichever process began them.
    pub fn attend(&self) -> Attending {
        let requester = Engine::start(self, RequesterRole::default(), Drives::All).1;
        let (person, node) = (Engine::start(self, WorkerRole::for_a_person(), Drives::All).1, self.clone());
        let work = async move {
            tokio::join!(requester.run_unwatched(), person.run_unwatched(), node.tend_wallet());
        };
        Attending { _work: AbortOnDropHandle::new(tokio::spawn(work)) }
    }

    /// Returns once a bounty that this home asked for or works on has ended, or the time is up. Something else has to
    /// drive it.
    pub async fn await_ending(&self, id: BountyId, time: Duration) -> Result<(), Error> {
        let mut moments = self.moments()?;
        let is_open = || {
            let (asked, taken) = (self.store.load::<Requester>(id)?, self.store.load::<Worker>(id)?);
            Ok::<_, Error>(
                asked.is_some_and(|query| !matches!(query.machine.status(), RequesterStatus::Ended { .. }))
                    || taken.is_some_and(|query| !query.machine.status().is_over()),
            )
        };
        let ended = async {
            while is_open()? {
                while moments.next().await?.query_id != id {}
            }
            Ok(())
        };
        tokio::time::timeout(time, ended).await.unwrap_or(Ok(()))
    }

    /// Withdraws a bounty that this home asked for, or else gives up a job that it is hired for.
    pub async fn withdraw(&self, id: BountyId) -> Result<(), Error> {
        match self.follow(id).await {
            Err(Error::NoSuchBounty(_)) => self.assignment(id).await?.give_up().await,
            following => following?.cancel().await,
        }
    }

    /// Oldest first, over all of this home's roles in it.
    pub fn timeline(&self, query: BountyId) -> Result<Vec<TimelineEntry>, Error> {
        self.store.timeline(query)
    }

    pub fn moments(&self) -> Result<TimelineFeed, Error> {
        Ok(TimelineFeed {
            changes: self.store.watch(),
            last: self.store.last_moment()?,
            node: self.clone(),
            unread: VecDeque::new(),
        })
    }
}

impl TimelineFeed {
    pub async fn next(&mut self) -> Result<TimelineEntry, Error> {
        loop {
            if self.unread.is_empty() {
                self.changes.mark_unchanged();
                self.unread = self.node.store.moments_after(self.last)?.into();
            }
            if let Some(moment) = self.unread.pop_front() {
                self.last = moment.number;
                return Ok(moment);
            }
            tokio::time::timeout(CLOCK_TICK, self.changes.changed()).await.ok();
        }
    }
}
