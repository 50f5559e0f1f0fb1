//! The rate limits of deployed mints and relays. Each tells its clients apart by their addresses.

use std::collections::{HashMap, VecDeque};
use std::net::IpAddr;
use std::time::Duration;

use tokio::time::Instant;

const MINUTE: Duration = Duration::from_secs(60);

/// Nutshell's default limits. Every request, refused or not, makes the window of its path last another minute.
#[derive(Default)]
pub struct NutshellLimits {
    /// How many requests each window has had, and when the last came.
    windows: HashMap<(IpAddr, String), (usize, Instant)>,
}

impl NutshellLimits {
    pub fn admits(&mut self, client: IpAddr, path: &str) -> bool {
        let is_a_transaction = ["/v1/swap", "/v1/mint/", "/v1/melt/"].iter().any(|start| path.starts_with(start));
        let allowed = if is_a_transaction { 20 } else { 60 };
        let (requests, last) = self.windows.entry((client, path.to_owned())).or_insert((0, Instant::now()));
        *requests = if last.elapsed() > MINUTE { 1 } else { *requests + 1 };
        *last = Instant::now();
        *requests <= allowed
    }
}

/// A relay's limit on the events that it takes from one client in any minute.
pub struct EventsPerMinute {
    allowed: usize,
    taken: HashMap<IpAddr, VecDeque<Instant>>,
    pub refused: usize,
}

impl EventsPerMinute {
    pub fn new(allowed: usize) -> Self {
        Self { allowed, taken: HashMap::new(), refused: 0 }
    }

    pub fn admits(&mut self, client: IpAddr) -> bool {
        let taken = self.taken.entry(client).or_default();
        taken.retain(|time| time.elapsed() < MINUTE);
        if taken.len() >= self.allowed {
            self.refused += 1;
            return false;
        }
        taken.push_back(Instant::now());
        true
    }
}
