//! Fetches `/v1/info`, politely and at a bounded cost.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use earnest_net::{Address, Fault, Forbidden, Limits, Net, Request};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{OnceCell, Semaphore};

use crate::{Clock, MintInfo};

pub(crate) const LIMITS: Limits = Limits { time: Duration::from_secs(5), bytes: 256 << 10 };
const INFO_LIFETIME: u64 = 5 * 60;
const FAILURE_LIFETIME: u64 = 30;

/// One attempt at a mint.
#[derive(Debug, Clone)]
pub struct Probe {
    /// When the attempt ended. A cached probe keeps its time.
    pub at: u64,
    pub outcome: Result<Arc<FetchedInfo>, FetchError>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct FetchedInfo {
    pub info: MintInfo,
    pub latency: Duration,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum FetchError {
    #[error("not a URL")]
    NotAUrl,
    #[error("not dialled: {0}")]
    NotDialled(Forbidden),
    #[error("timed out")]
    TimedOut,
    #[error("status {0}")]
    Status(u16),
    #[error("not JSON")]
    NotJson,
    #[error("not a mint's info")]
    NotAMint,
    #[error("{0}")]
    Network(Fault),
}

/// Fetches mints' info a few at a time, and remembers it for a while.
pub struct InfoFetcher {
    net: Net,
    clock: Clock,
    /// Tokio's semaphore serves its waiters first in, first out.
    turns: Semaphore,
    cache: Mutex<Cache>,
}

#[derive(Default)]
struct Cache {
    probes: HashMap<String, Arc<OnceCell<Probe>>>,
    sweep_at_len: usize,
}

impl InfoFetcher {
    /// A fetcher that holds every URL to the policy for addresses from strangers.
    pub fn new(net: Net, at_once: usize) -> Self {
        Self { net, clock: crate::system_clock(), turns: Semaphore::new(at_once), cache: Mutex::default() }
    }

    pub fn with_clock(self, clock: Clock) -> Self {
        Self { clock, ..self }
    }

    /// Probes a mint. Concurrent callers share one request. Info is reused for 5 minutes, and a failure for 30 s.
    pub async fn fetch(&self, url: &str) -> Probe {
        let url = earnest_net::base_url(url).unwrap_or_default();
        let slot = self.slot(&url);
        let attempt = async || {
            let _turn = self.turns.acquire().await;
            let outcome = match url.parse() {
                Ok(url) => Self::fetch_now(&self.net, &Address::learnt(url)).await,
                Err(_) => Err(FetchError::NotAUrl),
            };
            Probe { outcome: outcome.map(Arc::new), at: (self.clock)() }
        };
        slot.get_or_init(attempt).await.clone()
    }

    /// One attempt with no cache and no queue, which may also be at an address that the user chose.
    pub async fn fetch_now(net: &Net, mint: &Address) -> Result<FetchedInfo, FetchError> {
        let started = Instant::now();
        let mut info = MintInfo::parse(&get(net, mint, "info", LIMITS).await?).ok_or(FetchError::NotAMint)?;
        let latency = started.elapsed();
        // The fee is a bonus, for which the same time limit has to do.
        let rest = Limits { time: LIMITS.time.saturating_sub(latency), ..LIMITS };
        if let Ok(keysets) = get(net, mint, "keysets", rest).await {
            info.add_keysets(&keysets);
        }
        Ok(FetchedInfo { info, latency })
    }

    fn slot(&self, url: &str) -> Arc<OnceCell<Probe>> {
        let now = (self.clock)();
        let is_current = |slot: &Arc<OnceCell<Probe>>| match slot.get() {
            Some(probe) => now < probe.at + if probe.outcome.is_ok() { INFO_LIFETIME } else { FAILURE_LIFETIME },
            None => Arc::strong_count(slot) > 1,
        };
        let cache = &mut *self.cache.lock();
        if cache.probes.len() >= cache.sweep_at_len {
            cache.probes.retain(|_, slot| is_current(slot));
            cache.sweep_at_len = 2 * cache.probes.len() + 64;
        }
        let slot = cache.probes.entry(url.to_owned()).or_default();
        if !is_current(slot) {
            *slot = Arc::default();
        }
        slot.clone()
    }
}

async fn get(net: &Net, mint: &Address, what: &str, limits: Limits) -> Result<Value, FetchError> {
    let request = Request::get(mint.join(&["v1", what]));
    let response = net.send(request, limits).await.map_err(|error| match error.fault {
        Fault::Forbidden(why) => FetchError::NotDialled(why),
        Fault::TimedOut => FetchError::TimedOut,
        other => FetchError::Network(other),
    })?;
    if !response.is_success() {
        return Err(FetchError::Status(response.status));
    }
    serde_json::from_slice(&response.body).map_err(|_| FetchError::NotJson)
}
