//! Connections that are open and idle, for the next HTTP call or WebSocket to their origin.
//!
//! hyper's pool does not serve here. It cannot open a connection without a request, give one to a WebSocket, or keep
//! an old one from a request that moves money.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use futures_util::FutureExt;
use hyper::Uri;
use parking_lot::Mutex;
use tokio::io::AsyncReadExt;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::Instant;

use crate::net::Stream;
use crate::{Fault, Source};

/// Under the two minutes after which the most impatient NAT forgets a connection without telling either end.
const LONGEST_IDLE: Duration = Duration::from_secs(90);
/// Under the 5 s of common servers, so that none closes the connection while the request is on its way.
const LONGEST_IDLE_FOR_ONE_TRY: Duration = Duration::from_secs(4);
/// A connection counts as being there for a coming call only if it would still do after this long.
const TIME_TO_A_COMING_CALL: Duration = Duration::from_secs(1);
const MAX_IDLE: usize = 256;
const MAX_IDLE_TO_ONE_ORIGIN: usize = 32;
/// A stranger's request costs nothing and has connections opened ahead, so only this many are in a minute.
const MAX_AHEAD_A_MINUTE: usize = 60;
const MINUTE: Duration = Duration::from_secs(60);
const SWEEP_EVERY: Duration = Duration::from_secs(5);

/// Whether a call may reach the server twice. A server can close an idle connection just as a call is sent, and
/// nothing tells the caller whether it was read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Repeat {
    /// It takes any idle connection, and is sent again on a new one if that breaks before the answer begins.
    Harmless,
    /// It takes only a connection that is too fresh to be closed for idleness, and is sent once.
    Never,
}

impl Repeat {
    fn longest_idle(self) -> Duration {
        match self {
            Self::Harmless => LONGEST_IDLE,
            Self::Never => LONGEST_IDLE_FOR_ONE_TRY,
        }
    }
}

/// Where a connection leads. The source is part of it, so that a learnt URL never rides on a connection that only the
/// operator was allowed.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Destination {
    pub origin: Uri,
    pub source: Source,
}

#[derive(Default)]
pub(crate) struct Pool(Mutex<Connections>);

#[derive(Default)]
struct Connections {
    /// The oldest comes first.
    idle: VecDeque<Idle>,
    /// Those that are being opened ahead, and that no call waits for yet.
    opening: Vec<Opening>,
    /// When each of the last minute's openings began.
    opened_ahead_at: VecDeque<Instant>,
    sweeper: Option<JoinHandle<()>>,
}

struct Idle {
    destination: Destination,
    stream: Stream,
    since: Instant,
    since_by_wall_clock: SystemTime,
}

struct Opening {
    destination: Destination,
    outcome: oneshot::Receiver<Result<Stream, Fault>>,
}

impl Pool {
    /// The freshest connection that will do, or else one that is being opened ahead. `None` if there is neither.
    pub async fn take(&self, destination: &Destination, repeat: Repeat) -> Option<Result<Stream, Fault>> {
        let opening = {
            let mut connections = self.0.lock();
            connections.tidy(|other| other == destination);
            let will_do = |idle: &Idle| idle.destination == *destination && idle.time() < repeat.longest_idle();
            if let Some(at) = connections.idle.iter().rposition(will_do) {
                return Some(Ok(connections.idle.remove(at)?.stream));
            }
            let at = connections.opening.iter().position(|opening| opening.destination == *destination)?;
            connections.opening.remove(at)
        };
        opening.outcome.await.ok()
    }

    /// Keeps a connection on which no request or answer is under way.
    pub fn put(self: &Arc<Self>, destination: Destination, stream: Stream) {
        let mut connections = self.0.lock();
        connections.keep(destination, stream);
        if connections.sweeper.as_ref().is_none_or(JoinHandle::is_finished) {
            connections.sweeper = Some(tokio::spawn(sweep(Arc::downgrade(self))));
        }
    }

    /// Starts `open` for as many connections as `calls` simultaneous calls would lack.
    pub fn open_ahead<F>(
        self: &Arc<Self>,
        destination: &Destination,
        calls: usize,
        repeat: Repeat,
        open: impl Fn() -> F,
    ) where
        F: Future<Output = Result<Stream, Fault>> + Send + 'static,
    {
        let mut connections = self.0.lock();
        connections.tidy(|other| other == destination);
        connections.opened_ahead_at.retain(|began| began.elapsed() < MINUTE);
        let lacking = calls.saturating_sub(connections.count_for_coming_calls(destination, repeat));
        let allowed = MAX_AHEAD_A_MINUTE - connections.opened_ahead_at.len();
        for _ in 0..lacking.min(allowed) {
            let (sender, outcome) = oneshot::channel();
            connections.opened_ahead_at.push_back(Instant::now());
            connections.opening.push(Opening { destination: destination.clone(), outcome });
            let pool = Arc::downgrade(self);
            let opening = open();
            tokio::spawn(async move {
                // The call that waited for it may have been dropped.
                sender.send(opening.await).ok();
                if let Some(pool) = pool.upgrade() {
                    pool.keep_opened();
                }
            });
        }
    }

    /// Moves the connections that have been opened ahead among the idle ones.
    fn keep_opened(self: &Arc<Self>) {
        let mut opened = Vec::new();
        self.0.lock().opening.retain_mut(|opening| match opening.outcome.try_recv() {
            Err(oneshot::error::TryRecvError::Empty) => true,
            Ok(Ok(stream)) => {
                opened.push((opening.destination.clone(), stream));
                false
            }
            // The call that needs it will dial again, and report the fault.
            Ok(Err(_)) | Err(oneshot::error::TryRecvError::Closed) => false,
        });
        for (destination, stream) in opened {
            self.put(destination, stream);
        }
    }
}

impl Connections {
    fn keep(&mut self, destination: Destination, stream: Stream) {
        let is_alike = |idle: &Idle| idle.destination == destination;
        if self.idle.iter().filter(|idle| is_alike(idle)).count() >= MAX_IDLE_TO_ONE_ORIGIN {
            let oldest = self.idle.iter().position(is_alike).expect("they were just counted");
            self.idle.remove(oldest);
        }
        if self.idle.len() >= MAX_IDLE {
            self.idle.pop_front();
        }
        self.idle.push_back(Idle {
            destination,
            stream,
            since: Instant::now(),
            since_by_wall_clock: SystemTime::now(),
        });
    }

    fn count_for_coming_calls(&self, destination: &Destination, repeat: Repeat) -> usize {
        let will_last = |idle: &Idle| idle.time() + TIME_TO_A_COMING_CALL < repeat.longest_idle();
        let idle = self.idle.iter().filter(|idle| idle.destination == *destination && will_last(idle));
        let opening = self.opening.iter().filter(|opening| opening.destination == *destination);
        idle.count() + opening.count()
    }

    /// Drops those connections to these destinations that are too old, or that the server has closed.
    fn tidy(&mut self, is_concerned: impl Fn(&Destination) -> bool) {
        self.idle.retain_mut(|idle| !is_concerned(&idle.destination) || (idle.time() < LONGEST_IDLE && idle.is_open()));
    }
}

impl Idle {
    /// How long it has been idle. Only the wall clock runs while the machine sleeps.
    fn time(&self) -> Duration {
        self.since.elapsed().max(self.since_by_wall_clock.elapsed().unwrap_or_default())
    }

    /// Whether there is nothing to read. A server that speaks unasked is saying goodbye, as with status 408.
    fn is_open(&mut self) -> bool {
        // Tokio would also report nothing to read to a task that has used up its turn.
        tokio::task::unconstrained(self.stream.read_u8()).now_or_never().is_none()
    }
}

/// Closes idle connections in time, until there are none.
async fn sweep(pool: Weak<Pool>) {
    loop {
        tokio::time::sleep(SWEEP_EVERY).await;
        let Some(pool) = pool.upgrade() else { return };
        let mut connections = pool.0.lock();
        connections.tidy(|_| true);
        if connections.idle.is_empty() {
            connections.sweeper = None;
            return;
        }
    }
}
