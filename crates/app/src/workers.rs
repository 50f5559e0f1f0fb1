//! The Workers that say that they are online, with what is known of each.

use std::cmp::Reverse;
use std::time::Duration;

use earnest_net::relay::{Relays, Transport};
use earnest_node::stored_events;
use earnest_protocol::message::{TOPIC, WorkerCounts, WorkerListing};
use earnest_protocol::{Count, Ignored, Records, Repute, Signed};
use itertools::Itertools;
use nostr::{Event, Filter, PublicKey, Timestamp};
use schemars::JsonSchema;
use serde::Serialize;

use crate::{ErrorCode, Home, Place, Result};

const READING_TIME: Duration = Duration::from_secs(5);

/// The Workers that have chosen to be listed. Others may quote too.
#[derive(Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Workers {
    /// The best record first, and then the lowest price.
    pub workers: Vec<ListedWorker>,
}

/// A Worker's listing. All but `pubkey` and `record` is its own word.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct ListedWorker {
    /// The key that signed the listing.
    #[schemars(with = "String")]
    pub pubkey: PublicKey,
    /// Where it says that it is. Only the place in a bounty's proof is checked.
    pub place: Option<Place>,
    /// The lowest bid that it quotes for.
    pub min_price: u64,
    /// What it quotes whenever the bid covers it. Without this it quotes the whole bid.
    pub price: Option<u64>,
    /// How it has done.
    pub record: WorkerRecord,
    /// The Oracles that it trusts.
    #[schemars(with = "Vec<String>")]
    pub oracles: Vec<PublicKey>,
    /// The mints at which it takes pay.
    pub mints: Vec<String>,
    /// If there are any, it fetches only from these domains.
    pub domains: Vec<String>,
    /// Whether it sends a POST.
    pub allows_post: bool,
    /// Whether it carries a request with secret headers.
    pub allows_logins: bool,
    /// The date of its listing, which a running Worker renews every 4 minutes.
    pub last_seen: u64,
}

/// How a Worker has done. A bounty that this home asked for can be in both counts.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct WorkerRecord {
    /// What a bounty of this home makes of the counts when it chooses.
    pub repute: Repute,
    /// In the bounties that this home has asked for.
    pub own: Count,
    /// The sum of the counts that the trusted Oracles have signed.
    pub oracles: Count,
}

impl Home {
    /// Lists the Workers that are online and trust one of the home's Oracles, or of the `named` ones. With `all`, or
    /// with no Oracle, it lists every one. It needs no wallet.
    pub async fn workers(&self, named: &[PublicKey], all: bool) -> Result<Workers> {
        let oracles = self.usual_oracles(named)?;
        let relays = self.transport()?;
        let now = Timestamp::now();
        let recent = Filter::new().kind(WorkerListing::KIND).since(now - WorkerListing::LIFETIME);
        let (listings, mut records) =
            tokio::join!(newest_of_each(&relays, recent, WorkerListing::read), oracles_records(&relays, &oracles));

        let mut listings = listings?;
        listings.retain(|listing| listing.online);
        if !all && !oracles.is_empty() {
            listings.retain(|listing| listing.oracles.iter().any(|oracle| oracles.contains(oracle)));
        }
        self.add_own_records(&mut records, &listings)?;

        let mut workers = Vec::new();
        for listing in listings {
            let worker = listing.author();
            let record = WorkerRecord {
                repute: records.repute(worker, &oracles, now),
                own: records.own(worker).map(|own| own.count).unwrap_or_default(),
                oracles: records.with_oracles(worker, &oracles),
            };
            workers.push(ListedWorker::new(listing, record));
        }
        workers.sort_by_key(|worker| (worker.record.repute, worker.price.unwrap_or(worker.min_price), worker.pubkey));
        Ok(Workers { workers })
    }

    fn add_own_records(&self, records: &mut Records, listings: &[Signed<WorkerListing>]) -> Result<()> {
        let store = match self.node_for_money() {
            Err(error) if error.code == ErrorCode::NoWallet => return Ok(()),
            node => node?.store(),
        };
        for worker in listings.iter().map(Signed::author) {
            if let Some(own) = store.own_record(worker)? {
                records.set_own(worker, own);
            }
        }
        Ok(())
    }
}

impl ListedWorker {
    fn new(Signed { event, body }: Signed<WorkerListing>, record: WorkerRecord) -> Self {
        Self {
            pubkey: event.pubkey,
            place: body.place.and_then(|place| Place::new(place.country, place.asn)),
            min_price: body.min_price_sats.to_u64(),
            price: body.price_sats.map(|price| price.to_u64()),
            record,
            oracles: body.oracles,
            mints: body.mints.iter().map(ToString::to_string).collect(),
            domains: body.domains,
            allows_post: body.allows_post,
            allows_logins: body.allows_logins,
            last_seen: event.created_at.as_secs(),
        }
    }
}

/// These Oracles' counts, as far as they can be had.
async fn oracles_records(relays: &Relays, oracles: &[PublicKey]) -> Records {
    let mut records = Records::default();
    // A filter with no author would ask for everybody's.
    if oracles.is_empty() {
        return records;
    }
    let filter = Filter::new().kind(WorkerCounts::KIND).authors(oracles.iter().copied());
    for counts in newest_of_each(relays, filter, WorkerCounts::read).await.unwrap_or_default() {
        records.set_oracles(counts.author(), counts.body.workers.into_iter().collect());
    }
    records
}

/// The newest event of each author that matches, and that `read` takes.
async fn newest_of_each<T>(
    relays: &Relays,
    filter: Filter,
    read: fn(Event, Timestamp) -> Result<Signed<T>, Ignored>,
) -> Result<Vec<Signed<T>>> {
    let (sender, events) = std::sync::mpsc::channel();
    let keep = |event| drop(sender.send(event));
    stored_events::for_each(relays, relays.inboxes(), filter.identifier(TOPIC), READING_TIME, keep).await?;
    let mut found: Vec<_> = events.try_iter().filter_map(|event| read(event, Timestamp::now()).ok()).collect();
    // Of two in one second, NIP-01 keeps the one with the lower id.
    found.sort_by_key(|signed| (Reverse(signed.event.created_at), signed.event.id));
    Ok(found.into_iter().unique_by(Signed::author).collect())
}
