//! Runs the passes and the probes, once or until it is stopped.

use std::sync::Arc;
use std::time::Duration;

use earnest_net::Net;
use earnest_net::relay::{Relays, Transport};
use futures_util::future::join_all;
use nostr::{PublicKey, Timestamp};
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use crate::counters::Tally;
use crate::prober::Prober;
use crate::sync::{OVERLAP, Pass, filters};
use crate::{Counters, Directory, Error, InfoFetcher, RelayState};

pub(crate) const PASS_EVERY: Duration = Duration::from_secs(10 * 60);
const RETRY_RELAY_AFTER: Duration = Duration::from_secs(30);
const LOOK_FOR_DUE_EVERY: Duration = Duration::from_millis(500);
/// In one round, so that a flood of announcements cannot keep a single sync going for hours.
const MOST_PROBES: usize = 2000;

#[derive(Debug, Clone)]
pub struct SyncOptions {
    pub relays: Vec<Url>,
    /// Whose follow lists to fetch, for a personal ranking.
    pub viewer: Option<PublicKey>,
    /// Probing tells each mint our address.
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

/// Dropping it stops it at once, which loses nothing that another pass would not bring.
pub struct Scheduler {
    work: Arc<Work>,
    at_first: Tally,
    running: Mutex<Option<(CancellationToken, AbortOnDropHandle<()>)>>,
}

struct Work {
    directory: Directory,
    transport: Box<dyn Transport>,
    fetcher: InfoFetcher,
    options: SyncOptions,
}

impl Scheduler {
    pub fn new(directory: &Directory, net: Net, options: SyncOptions) -> Result<Self, Error> {
        let fetcher = InfoFetcher::new(net.clone(), options.probes_at_once).with_clock(directory.clock.clone());
        let transport = Box::new(Relays::new(net, options.relays.clone()));
        Ok(Self {
            at_first: directory.tally()?,
            work: Work { directory: directory.clone(), transport, fetcher, options }.into(),
            running: Mutex::default(),
        })
    }

    /// Reads every relay, then probes what is due, and gives each relay's state.
    pub async fn sync_once(&self) -> Result<Vec<RelayState>, Error> {
        let (work, never) = (&self.work, CancellationToken::new());
        let pass = work.pass(&never);
        join_all(work.options.relays.iter().map(|relay| pass.over(relay, work.options.in_full)))
            .await
            .into_iter()
            .collect::<Result<(), _>>()?;
        work.read_outboxes(&never).await?;
        if work.options.probe {
            work.prober(&never).probe_due(MOST_PROBES).await?;
        }
        self.relays()
    }

    /// Probes one URL now, whether or not it is due.
    pub async fn probe(&self, url: &str) -> Result<(), Error> {
        self.work.prober(&CancellationToken::new()).probe(url.to_owned()).await
    }

    /// Follows the relays and probes in the background. Does nothing if it already does.
    pub async fn start(&self) {
        self.running.lock().await.get_or_insert_with(|| {
            let (work, stop) = (self.work.clone(), CancellationToken::new());
            (stop.clone(), AbortOnDropHandle::new(tokio::spawn(async move { work.follow(&stop).await })))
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
        self.work.directory.counters_since(&self.at_first)
    }

    pub fn relays(&self) -> Result<Vec<RelayState>, Error> {
        let states = self.work.directory.store.read(|db| db.relay_states())?;
        Ok(states.into_iter().filter(|state| self.work.options.relays.contains(&state.url)).collect())
    }
}

impl Work {
    fn pass<'a>(&'a self, stop: &'a CancellationToken) -> Pass<'a> {
        Pass { directory: &self.directory, transport: &*self.transport, viewer: self.options.viewer, stop }
    }

    fn prober<'a>(&'a self, stop: &'a CancellationToken) -> Prober<'a> {
        Prober { directory: &self.directory, fetcher: &self.fetcher, at_once: self.options.probes_at_once, stop }
    }

    async fn read_outboxes(&self, stop: &CancellationToken) -> Result<(), Error> {
        let relays = self.pass(stop).outbox_relays()?;
        let pass = self.pass(stop);
        join_all(relays.iter().map(|relay| pass.over_outbox(relay))).await.into_iter().collect()
    }

    async fn follow(&self, stop: &CancellationToken) {
        let relays = join_all(self.options.relays.iter().map(|relay| self.follow_relay(relay, stop)));
        let outboxes = repeat(stop, || async { self.read_outboxes(stop).await.map(|()| PASS_EVERY) });
        let probes = repeat(stop, || async {
            if self.options.probe {
                self.prober(stop).probe_due(MOST_PROBES).await?;
            }
            Ok(LOOK_FOR_DUE_EVERY)
        });
        tokio::join!(relays, outboxes, probes);
    }

    /// Live events are a head start. Only a pass moves the cursor.
    async fn follow_relay(&self, relay: &Url, stop: &CancellationToken) {
        let passes = repeat(stop, || async {
            self.pass(stop).over(relay, false).await?;
            let has_failed = self
                .directory
                .store
                .read(|db| db.relay_states())?
                .iter()
                .any(|state| state.url == *relay && state.problem.is_some());
            Ok(if has_failed { RETRY_RELAY_AFTER } else { PASS_EVERY })
        });
        let live = filters::mint_events().map(|filter| {
            let clock = self.directory.clock.clone();
            let source: earnest_net::relay::FilterSource =
                Arc::new(move || filter.clone().since(Timestamp::from(clock()) - OVERLAP));
            repeat(stop, move || {
                let source = source.clone();
                async move { self.pass(stop).reader(relay).follow(source).await.map(|()| Duration::ZERO) }
            })
        });
        tokio::join!(passes, join_all(live));
    }
}

/// Runs `round`, which says how long to rest after it, until `stop`. A round that has begun is finished.
async fn repeat<F: Future<Output = Result<Duration, Error>>>(stop: &CancellationToken, round: impl Fn() -> F) {
    while !stop.is_cancelled() {
        let rest =
            round().await.inspect_err(|error| tracing::warn!("the directory: {error}")).unwrap_or(RETRY_RELAY_AFTER);
        stop.run_until_cancelled(tokio::time::sleep(rest)).await;
    }
}
