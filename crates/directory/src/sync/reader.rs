//! From one relay into the cache, a batch at a time.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use earnest_net::relay::{Delivery, FilterSource, Transport};
use nostr::{EventId, Filter, PublicKey, Timestamp};
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use url::Url;

use crate::directory::PendingEvents;
use crate::{Directory, Error};

/// A filter may take this long, and a little more for each event, so that a relay that drips is given up on.
const TIME_FOR_A_FILTER: Duration = Duration::from_secs(30);
const TIME_FOR_AN_EVENT: Duration = Duration::from_millis(5);
const LONGEST_FILTER: Duration = Duration::from_secs(60 * 60);
const LIVE_BATCH_WAIT: Duration = Duration::from_millis(50);
/// Few, as a follow list takes megabytes.
const QUEUED_EVENTS: usize = 8;
const MOST_AUTHORS_NOTED: usize = 200;
/// Pages overlap by a second or two. This many ids are enough to tell those repeats from a replay.
const RECENT_IDS: usize = 10_000;

/// Why a pass ends early.
pub enum Interruption {
    Asked,
    Relay(String),
    Failed(Error),
}

impl From<Error> for Interruption {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub struct Reader<'a> {
    directory: &'a Directory,
    transport: &'a dyn Transport,
    relay: &'a Url,
    stop: &'a CancellationToken,
    batch: PendingEvents,
    /// The newer generation first. With the signature, so that a forged copy cannot shut the real event out.
    recent: [HashSet<(EventId, nostr::secp256k1::schnorr::Signature)>; 2],
    pub received: u64,
    /// Some of the authors seen since this was last emptied.
    pub authors: BTreeSet<PublicKey>,
}

impl<'a> Reader<'a> {
    pub fn new(
        directory: &'a Directory,
        transport: &'a dyn Transport,
        relay: &'a Url,
        stop: &'a CancellationToken,
    ) -> Self {
        Self {
            directory,
            transport,
            relay,
            stop,
            batch: PendingEvents::default(),
            recent: Default::default(),
            received: 0,
            authors: BTreeSet::new(),
        }
    }

    /// Stores all that matches, and gives the seconds that were crowded. What came before a fault is stored too.
    pub async fn fetch(&mut self, filter: Filter) -> Result<BTreeSet<Timestamp>, Interruption> {
        let (sink, mut deliveries) = mpsc::channel(QUEUED_EVENTS);
        let (fetching, stop) = (self.transport.fetch(self.relay, filter, sink), self.stop);
        let storing = async {
            let (started, received, mut crowded) = (Instant::now(), self.received, BTreeSet::new());
            loop {
                let earned =
                    TIME_FOR_AN_EVENT.saturating_mul((self.received - received).try_into().unwrap_or(u32::MAX));
                match timeout_at(
                    started + LONGEST_FILTER.min(TIME_FOR_A_FILTER + earned),
                    stop.run_until_cancelled(deliveries.recv()),
                )
                .await
                {
                    Err(_) => return Err(Interruption::Relay("is too slow".into())),
                    Ok(None) => return Err(Interruption::Asked),
                    Ok(Some(None)) => return Ok(crowded),
                    Ok(Some(Some(Delivery::Crowded(second)))) => drop(crowded.insert(second)),
                    Ok(Some(Some(delivery))) => self.take(delivery).await?,
                }
            }
        };
        // The relay's fault waits until the events before it are taken.
        let outcome = tokio::try_join!(async { Ok(fetching.await) }, storing);
        self.flush().await?;
        let (fetched, crowded) = outcome?;
        fetched.map(|()| crowded).map_err(|error| Interruption::Relay(error.fault.to_string()))
    }

    /// Stores what comes live, until it is asked to stop.
    pub async fn follow(&mut self, filter: FilterSource) -> Result<(), Error> {
        let (sink, mut deliveries) = mpsc::channel(QUEUED_EVENTS);
        let (following, stop) = (self.transport.follow(self.relay, filter, sink), self.stop);
        let storing = async {
            while let Some(Some(first)) = stop.run_until_cancelled(deliveries.recv()).await {
                self.take(first).await?;
                let flush_at = Instant::now() + LIVE_BATCH_WAIT;
                while let Ok(Some(delivery)) =
                    timeout(flush_at.saturating_duration_since(Instant::now()), deliveries.recv()).await
                {
                    self.take(delivery).await?;
                    if Instant::now() >= flush_at {
                        break;
                    }
                }
                self.flush().await?;
            }
            Ok(())
        };
        tokio::select! {
            stored = storing => stored,
            () = following => Ok(()),
        }
    }

    async fn take(&mut self, delivery: Delivery) -> Result<(), Error> {
        let Delivery::Event(event) = delivery else { return Ok(()) };
        if self.authors.len() < MOST_AUTHORS_NOTED {
            self.authors.insert(event.pubkey);
        }
        let ([newer, older], key) = (&mut self.recent, (event.id, event.sig));
        if newer.len() == RECENT_IDS {
            *older = std::mem::take(newer);
        }
        if !older.contains(&key) && newer.insert(key) {
            self.received += 1;
            self.batch.push(Ok(*event));
        }
        if self.batch.is_full() { self.flush().await } else { Ok(()) }
    }

    /// On a thread of its own: a batch is a fraction of a second of signatures.
    async fn flush(&mut self) -> Result<(), Error> {
        if self.batch.events.is_empty() {
            return Ok(());
        }
        let batch = std::mem::take(&mut self.batch);
        self.directory.off_thread(move |directory| directory.store_events(batch)).await
    }
}
