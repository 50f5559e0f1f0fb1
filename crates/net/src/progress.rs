//! The time limit of a large transfer, which may be as slow as a poor mobile link but must keep moving.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};

/// A transfer begins with this much time, and bytes that arrive never put it further ahead.
const LONGEST_STALL: Duration = Duration::from_secs(30);
/// Bytes that were written can wait in the buffers of the socket and of a proxy, which hold megabytes. The sender sees
/// no progress while those drain, so it may get further ahead.
const LONGEST_DRAIN: Duration = Duration::from_secs(120);
/// The bytes that earn one more second. Without such a floor, a byte now and then would hold a transfer open for ever.
const SLOWEST_BYTES_PER_SECOND: f64 = 4096.0;

/// A deadline that moves on as bytes do. Clones share the deadline.
#[derive(Clone)]
pub struct Progress {
    deadline: Arc<Mutex<Instant>>,
}

/// A transfer stopped, or fell below the slowest rate.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stalled;

impl Progress {
    pub fn start() -> Self {
        Self { deadline: Arc::new(Mutex::new(Instant::now() + LONGEST_STALL)) }
    }

    /// Counts bytes that have arrived.
    pub fn received(&self, bytes: usize) {
        self.earn(bytes, LONGEST_STALL);
    }

    /// Counts bytes that were handed to the socket.
    pub fn sent(&self, bytes: usize) {
        self.earn(bytes, LONGEST_DRAIN);
    }

    /// Runs a transfer that reports to this value, until it ends or the deadline catches up with it.
    pub async fn watch<T>(&self, transfer: impl Future<Output = T>) -> Result<T, Stalled> {
        let mut transfer = pin!(transfer);
        loop {
            let deadline = *self.deadline.lock();
            if let Ok(outcome) = timeout_at(deadline, &mut transfer).await {
                return Ok(outcome);
            }
            if *self.deadline.lock() == deadline {
                return Err(Stalled);
            }
        }
    }

    fn earn(&self, bytes: usize, most_ahead: Duration) {
        let earned = Duration::from_secs_f64(bytes as f64 / SLOWEST_BYTES_PER_SECOND);
        let mut deadline = self.deadline.lock();
        let moved_on = (*deadline + earned).min(Instant::now() + most_ahead);
        *deadline = moved_on.max(*deadline);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For how many seconds a transfer is let run that moves `bytes` in each of its first `seconds`, and then stalls.
    async fn lifetime(count: fn(&Progress, usize), bytes: usize, seconds: u64) -> u64 {
        let began = Instant::now();
        let progress = Progress::start();
        let transfer = async {
            for _ in 0..seconds {
                tokio::time::sleep(Duration::from_secs(1)).await;
                count(&progress, bytes);
            }
            std::future::pending::<()>().await;
        };
        assert_eq!(progress.watch(transfer).await, Err(Stalled));
        began.elapsed().as_secs()
    }

    #[tokio::test(start_paused = true)]
    async fn a_transfer_lasts_while_it_moves_4_kib_a_second_and_ends_soon_after_it_stalls() {
        assert_eq!(lifetime(Progress::received, 4096, 3600).await, 3630);
        assert_eq!(lifetime(Progress::received, 1 << 20, 10).await, 40);
        assert_eq!(lifetime(Progress::sent, 1 << 20, 10).await, 130);
        assert_eq!(lifetime(Progress::received, 1, 3600).await, 30);
    }
}
