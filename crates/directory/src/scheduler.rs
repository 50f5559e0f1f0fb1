//! Runs the passes and the probes, once or until it is stopped.

use std::sync::Arc;
use std::time::Duration;

use earnest_net::Net;
use earnest_net::relay::{FilterSource, Relays};
use futures_util::future::join_all;
use futures_util::{StreamExt, TryFutureExt, TryStreamExt, stream};
use nostr::{PublicKey, Timestamp};
use tokio::sync::{Mutex, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use crate::counters::Tally;
use crate::store::Db;
use crate::sync::{OVERLAP, Reader, filters};
use crate::{Counters, Directory, Error, InfoFetcher, RelayState};

const PASS_EVERY: Duration = Duration::from_secs(10 * 60);
const RETRY_RELAY_AFTER: Duration = Duration::from_secs(30);
const LOOK_FOR_DUE_EVERY: Duration = Duration::from_millis(500);
/// The most probes in one go, so that a flood of announcements cannot keep a single sync going for hours.
const MOST_PROBES: usize = 2000;
const PROBES_QUEUED: usize = 100;

#[derive(Debug, Clone)]
pub struct SyncOptions {
    pub relays: Vec<Url>,
    /// Whose follow lists to fetch, for a personal ranking.
    pub viewer: Option<PublicKey>,
    /// Whether to probe the mints, which tells each of them our address.
    pub probe: bool,
    pub probes_at_once: usize,
    /// Read each relay from its beginning, however large it is and however lately that was done.
    pub in_full: bool,
}

impl SyncOptions {
    pub fn from_relays(relays: Vec<Url>) -> Self {
        Self { relays, viewer: None, probe: true, probes_at_once: 16, in_full: false }
    }
}

/// Keeps a directory up to date. Dropping it stops it at once, which loses nothing that another pass would not bring.
pub struct Scheduler {
    syncer: Syncer,
    at_first: Tally,
    running: Mutex<Option<(CancellationToken, AbortOnDropHandle<()>)>>,
}

/// What the passes and probes of one run share.
#[derive(Clone)]
pub(crate) struct Syncer {
    pub directory: Directory,
    pub transport: Arc<Relays>,
    fetcher: Arc<InfoFetcher>,
    pub options: SyncOptions,
    /// Ends the run. Probes that are under way are seen through and stored.
    pub stop: CancellationToken,
}

impl Scheduler {
    pub fn new(directory: &Directory, net: Net, options: SyncOptions) -> Result<Self, Error> {
        let fetcher = InfoFetcher::new(net.clone(), options.probes_at_once).with_clock(directory.clock.clone()).into();
        let transport = Relays::new(net, options.relays.clone()).into();
        let syncer = Syncer { directory: directory.clone(), transport, fetcher, options, stop: Default::default() };
        Ok(Self { syncer, at_first: directory.store.read(|db| db.tally())?, running: Mutex::default() })
    }

    /// Reads every relay, then probes what is due, and gives each relay's state.
    pub async fn sync_once(&self) -> Result<Vec<RelayState>, Error> {
        let SyncOptions { relays, in_full, .. } = &self.syncer.options;
        let passes = relays.iter().map(|relay| Reader::new(&self.syncer, relay).pass(*in_full));
        join_all(passes).await.into_iter().collect::<Result<(), _>>()?;
        self.syncer.read_outboxes().await?;
        self.syncer.probe_due().await?;
        self.relays()
    }

    /// Probes one URL now, whether or not it is due.
    pub async fn probe(&self, url: &str) -> Result<(), Error> {
        self.syncer.probe(url.to_owned()).await
    }

    /// Follows the relays and probes in the background. Does nothing if it already does.
    pub async fn start(&self) {
        self.running.lock().await.get_or_insert_with(|| {
            let syncer = Syncer { stop: CancellationToken::new(), ..self.syncer.clone() };
            (syncer.stop.clone(), AbortOnDropHandle::new(tokio::spawn(syncer.follow())))
        });
    }

    /// Returns once all that was in flight is stored. Does nothing if it is not running.
    pub async fn stop(&self) {
        let mut running = self.running.lock().await;
        if let Some((stop, task)) = running.take() {
            stop.cancel();
            task.await.ok();
        }
    }

    /// What has happened to the directory since this scheduler was made.
    pub fn snapshot(&self) -> Result<Counters, Error> {
        self.syncer.directory.counters_since(&self.at_first)
    }

    pub fn relays(&self) -> Result<Vec<RelayState>, Error> {
        let states = self.syncer.directory.store.read(|db| db.relay_states())?;
        Ok(states.into_iter().filter(|state| self.syncer.options.relays.contains(&state.url)).collect())
    }
}

impl Syncer {
    async fn follow(self) {
        let relays = join_all(self.options.relays.iter().map(|relay| self.follow_relay(relay)));
        let outboxes = self.repeat(|| async { self.read_outboxes().await.map(|()| PASS_EVERY) });
        let probes = self.repeat(|| async { self.probe_due().await.map(|()| LOOK_FOR_DUE_EVERY) });
        tokio::join!(relays, outboxes, probes);
    }

    /// Makes passes over a relay, and takes its live events as a head start. Only a pass moves the cursor.
    async fn follow_relay(&self, relay: &Url) {
        let is_reachable = &watch::Sender::new(true);
        let passes = self.repeat(|| async {
            let mut reachability = is_reachable.subscribe();
            Reader::new(self, relay).pass(false).await?;
            let state = self.directory.store.read(|db| db.relay_state(relay))?;
            let rest = if state.is_some_and(|state| state.problem.is_some()) { RETRY_RELAY_AFTER } else { PASS_EVERY };
            // A relay that has gone or come back gets its next pass at once, so that its state says so.
            self.stop.run_until_cancelled(tokio::time::timeout(rest, reachability.changed())).await;
            Ok(Duration::ZERO)
        });
        let live = filters::mint_events().map(|filter| {
            let clock = self.directory.clock.clone();
            let source: FilterSource = Arc::new(move || filter.clone().since(Timestamp::from(clock()) - OVERLAP));
            self.repeat(move || {
                Reader::new(self, relay).follow(source.clone(), is_reachable).map_ok(|()| Duration::ZERO)
            })
        });
        tokio::join!(passes, join_all(live));
    }

    /// Layer B: probes each URL that is due now, once.
    async fn probe_due(&self) -> Result<(), Error> {
        let by = self.directory.now();
        let mut left = MOST_PROBES;
        while self.options.probe && !self.stop.is_cancelled() {
            let urls = self.directory.store.read(|db| db.due(by, PROBES_QUEUED.min(left)))?;
            if urls.is_empty() {
                break;
            }
            left -= urls.len();
            let queue = stream::iter(urls).take_until(self.stop.cancelled()).map(Ok);
            // The fetcher has the same limit, so no probe waits in its queue and each ends within its time.
            queue.try_for_each_concurrent(self.options.probes_at_once, |url| self.probe(url)).await?;
        }
        Ok(())
    }

    async fn probe(&self, url: String) -> Result<(), Error> {
        let probe = self.fetcher.fetch(&url).await;
        let record = move |db: Db, now| db.record_probe(&url, &probe, now);
        self.directory.off_thread(|directory| directory.write_within_limit(record)).await
    }

    /// Runs `step`, which says how long to rest after it, until the run is stopped. A step that has begun is finished.
    async fn repeat<F: Future<Output = Result<Duration, Error>>>(&self, step: impl Fn() -> F) {
        while !self.stop.is_cancelled() {
            let rest = step().await.inspect_err(|error| tracing::warn!("the directory: {error}"));
            self.stop.run_until_cancelled(tokio::time::sleep(rest.unwrap_or(RETRY_RELAY_AFTER))).await;
        }
    }
}
