//! Moves events from one relay into the cache, many to a transaction.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use earnest_net::Fault;
use earnest_net::relay::{Delivery, FilterSource, Transport};
use nostr::{EventId, Filter, PublicKey, Timestamp};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, timeout_at};
use url::Url;

use crate::Error;
use crate::directory::PendingEvents;
use crate::scheduler::Syncer;

/// A filter may take this long, and a little more for each event, so that a relay that drips is given up on.
const TIME_FOR_A_FILTER: Duration = Duration::from_secs(30);
const TIME_FOR_AN_EVENT: Duration = Duration::from_millis(5);
const LONGEST_FILTER: Duration = Duration::from_secs(60 * 60);
const LIVE_FLUSH_AFTER: Duration = Duration::from_millis(50);
/// Few events are queued, as a follow list takes megabytes.
const QUEUED_EVENTS: usize = 8;
const MOST_AUTHORS_NOTED: usize = 200;
/// Pages overlap by a second or two. This many ids are enough to tell those repeats from a replay.
const RECENT_IDS: usize = 10_000;

/// Why a pass ends early.
#[derive(derive_more::From)]
pub enum Interruption {
    Stopped,
    Relay(String),
    #[from]
    Failed(Error),
}

pub struct Reader<'a> {
    pub syncer: &'a Syncer,
    pub relay: &'a Url,
    pending: PendingEvents,
    /// The events seen lately, newer generation first. With the signature in it, a forged copy cannot shut one out.
    recent: [HashSet<(EventId, nostr::secp256k1::schnorr::Signature)>; 2],
    pub received: u64,
    /// Some of the authors seen since this was last emptied.
    pub authors: BTreeSet<PublicKey>,
}

impl<'a> Reader<'a> {
    pub fn new(syncer: &'a Syncer, relay: &'a Url) -> Self {
        let pending = PendingEvents::default();
        Self { syncer, relay, pending, recent: Default::default(), received: 0, authors: BTreeSet::new() }
    }

    /// Stores all that matches, and gives the seconds that were crowded. What came before a fault is stored too.
    pub async fn fetch(&mut self, filter: Filter) -> Result<BTreeSet<Timestamp>, Interruption> {
        let Syncer { transport, stop, .. } = self.syncer;
        let (sink, mut deliveries) = mpsc::channel(QUEUED_EVENTS);
        let fetching = transport.fetch(self.relay, filter, sink);
        let storing = async {
            let started = Instant::now();
            let received_before = self.received;
            let mut crowded = BTreeSet::new();
            loop {
                let events = (self.received - received_before).try_into().unwrap_or(u32::MAX);
                let time = LONGEST_FILTER.min(TIME_FOR_A_FILTER + TIME_FOR_AN_EVENT.saturating_mul(events));
                let next = timeout_at(started + time, stop.run_until_cancelled(deliveries.recv())).await;
                match next.map_err(|_| Interruption::Relay("is too slow".into()))?.ok_or(Interruption::Stopped)? {
                    None => return Ok::<_, Interruption>(crowded),
                    Some(Delivery::Crowded(second)) => drop(crowded.insert(second)),
                    Some(delivery) => self.take(delivery).await?,
                }
            }
        };
        // The relay's fault waits until the events before it are taken.
        let outcome = tokio::try_join!(async { Ok(fetching.await) }, storing);
        self.flush().await?;
        let (fetched, crowded) = outcome?;
        fetched.map(|()| crowded).map_err(|error| Interruption::Relay(error.fault.to_string()))
    }

    /// Stores what comes live, until the run is stopped, and keeps `is_reachable` current.
    pub async fn follow(mut self, filter: FilterSource, is_reachable: &watch::Sender<bool>) -> Result<(), Error> {
        let Syncer { transport, stop, .. } = self.syncer;
        let (sink, mut deliveries) = mpsc::channel(QUEUED_EVENTS);
        let following = transport.follow(self.relay, filter, sink);
        let mut breaks = Breaks { in_a_row: 0, is_reachable };
        let storing = async {
            while let Some(Some(first)) = stop.run_until_cancelled(deliveries.recv()).await {
                breaks.note(&first);
                self.take(first).await?;
                let flush_at = Instant::now() + LIVE_FLUSH_AFTER;
                while Instant::now() < flush_at
                    && let Ok(Some(delivery)) = timeout_at(flush_at, deliveries.recv()).await
                {
                    breaks.note(&delivery);
                    self.take(delivery).await?;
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
        let key = (event.id, event.sig);
        let [newer, older] = &mut self.recent;
        if newer.len() == RECENT_IDS {
            *older = std::mem::take(newer);
        }
        if !older.contains(&key) && newer.insert(key) {
            self.received += 1;
            self.pending.push(Ok(*event));
        }
        if self.pending.is_full() { self.flush().await } else { Ok(()) }
    }

    /// Stores the pending events on a thread of their own, as their signatures take a good part of a second.
    async fn flush(&mut self) -> Result<(), Error> {
        let events = std::mem::take(&mut self.pending).events;
        if events.is_empty() {
            return Ok(());
        }
        let directory = &self.syncer.directory;
        directory.off_thread(|directory| directory.write_within_limit(|db, now| db.ingest(events, now))).await
    }
}

/// Tells from the breaks of a live subscription whether its relay can be reached.
struct Breaks<'a> {
    in_a_row: u32,
    is_reachable: &'a watch::Sender<bool>,
}

impl Breaks<'_> {
    fn note(&mut self, delivery: &Delivery) {
        let is_reachable = match delivery {
            Delivery::CaughtUp(_) => {
                self.in_a_row = 0;
                true
            }
            // A relay that refuses is there. So may be one that has hung up once, as many do on idle clients.
            Delivery::Lost(_, error) if !matches!(error.fault, Fault::Refused(_)) => {
                self.in_a_row += 1;
                if self.in_a_row == 1 {
                    return;
                }
                false
            }
            _ => return,
        };
        self.is_reachable.send_if_modified(|known| std::mem::replace(known, is_reachable) != is_reachable);
    }
}
