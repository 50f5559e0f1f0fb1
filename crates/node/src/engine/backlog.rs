//! Events that came when they could not be taken: the disk was full, or there was no room for another request, or
//! it was too early to answer one.
//!
//! A relay sends an event once, so they are kept here and tried again.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use earnest_protocol::Inbound;
use earnest_protocol::message::MessageType;
use nostr::EventId;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::listen::Handler;
use super::{Engine, Role};
use crate::Error;

/// The length of each queue. Past it one event is dropped for each that is added.
const MAX_WAITING: usize = 1000;
const RETRY_EVERY: Duration = Duration::from_millis(500);
const WARN_EVERY: Duration = Duration::from_secs(60);

struct Waiting<R: Role> {
    inbound: Inbound,
    handler: Handler<R>,
}

pub struct Backlog<R: Role> {
    queues: Mutex<Queues<R>>,
    room_was_made: Notify,
}

struct Queues<R: Role> {
    /// Waiting requests. The newest is tried first, so that an earlier flood does not keep it waiting.
    requests: VecDeque<Waiting<R>>,
    /// Waiting events of every other type. The oldest is tried first.
    others: VecDeque<Waiting<R>>,
    /// Requests by the time at which they join `requests`.
    postponed: BTreeMap<(Instant, EventId), Waiting<R>>,
    warned_at: Option<Instant>,
}

impl<R: Role> Default for Backlog<R> {
    fn default() -> Self {
        let queues =
            Queues { requests: VecDeque::new(), others: VecDeque::new(), postponed: BTreeMap::new(), warned_at: None };
        Self { queues: queues.into(), room_was_made: Notify::new() }
    }
}

/// Whether an event that failed with this error may be taken later.
pub fn is_worth_keeping(error: &Error) -> bool {
    error.is_storage() || matches!(error, Error::NoRoom | Error::Busy)
}

impl<R: Role> Backlog<R> {
    /// Keeps an event for another try, and gives the event that had to be dropped to make room, if one had to.
    pub fn keep(&self, inbound: Inbound, handler: Handler<R>, cause: &Error) -> Option<Inbound> {
        let mut queues = self.queues.lock();
        let is_usual = matches!(cause, Error::Busy);
        if !is_usual && queues.warned_at.is_none_or(|time| time.elapsed() >= WARN_EVERY) {
            queues.warned_at = Some(Instant::now());
            tracing::warn!("{cause}; what arrives now has to wait");
        }
        let queue =
            if inbound.message_type() == MessageType::Request { &mut queues.requests } else { &mut queues.others };
        queue.push_back(Waiting { inbound, handler });
        if queue.len() > MAX_WAITING { queue.pop_front().map(|oldest| oldest.inbound) } else { None }
    }

    /// Has a request handled after `delay`. When too many wait, the one that would wait longest is dropped.
    pub fn postpone(&self, request: Inbound, handler: Handler<R>, delay: Duration) {
        let mut queues = self.queues.lock();
        let key = (Instant::now() + delay, request.event().id);
        queues.postponed.insert(key, Waiting { inbound: request, handler });
        if queues.postponed.len() > MAX_WAITING {
            queues.postponed.pop_last();
        }
    }

    /// Moves the postponed requests whose time has come to the queue of requests.
    fn release_postponed(&self) {
        let mut queues = self.queues.lock();
        while let Some(first) = queues.postponed.first_entry()
            && first.key().0 <= Instant::now()
        {
            let request = first.remove();
            queues.requests.push_back(request);
        }
        let surplus = queues.requests.len().saturating_sub(MAX_WAITING);
        queues.requests.drain(..surplus);
    }

    /// Whether any request waits for room.
    pub fn has_requests(&self) -> bool {
        !self.queues.lock().requests.is_empty()
    }

    /// Has the waiting requests tried again at once.
    pub fn wake(&self) {
        self.room_was_made.notify_one();
    }
}

impl<R: Role> Engine<R> {
    pub(super) async fn work_off_backlog(self: Arc<Self>) {
        let backlog = &self.backlog;
        let oldest_other = || backlog.queues.lock().others.pop_front();
        let newest_request = || backlog.queues.lock().requests.pop_back();
        loop {
            tokio::time::timeout(RETRY_EVERY, backlog.room_was_made.notified()).await.ok();
            backlog.release_postponed();
            while let Some(waiting) = oldest_other() {
                if self.has_to_wait_on(&waiting).await {
                    backlog.queues.lock().others.push_front(waiting);
                    break;
                }
            }
            while let Some(waiting) = newest_request() {
                if self.has_to_wait_on(&waiting).await {
                    backlog.queues.lock().requests.push_back(waiting);
                    break;
                }
            }
        }
    }

    /// Tries an event again, and says whether it still cannot be taken.
    async fn has_to_wait_on(self: &Arc<Self>, Waiting { inbound, handler }: &Waiting<R>) -> bool {
        match handler(self, inbound) {
            Err(error) if is_worth_keeping(&error) => return true,
            outcome => self.note_handled(inbound.event().id, outcome),
        }
        tokio::task::yield_now().await;
        false
    }
}
