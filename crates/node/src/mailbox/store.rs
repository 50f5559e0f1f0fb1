//! `mailbox.db`: events in order of arrival.

use std::collections::BTreeSet;
use std::path::Path;

use earnest_net::relay::mailbox::MailboxPage;
use earnest_protocol::message::ANNOUNCEMENT_KIND;
use earnest_protocol::{Inbound, MAX_LOCK, MAX_OPEN, RETAIN};
use earnest_store::{Database, Durability, Sql, lock};
use itertools::Itertools;
use nostr::{Alphabet, Event, Filter, JsonUtil, Kind, SingleLetterTag, Timestamp};
use parking_lot::Mutex;
use rusqlite::Connection;
use serde_json::value::RawValue;

use crate::Error;

const MIGRATIONS: [&str; 1] = [include_str!("../../migrations/mailbox-1.sql")];
/// How long an event is kept, which is as long as any bounty lasts.
const KEPT_FOR: u64 = MAX_OPEN + MAX_LOCK + RETAIN;
const ANY: &str = "any";

/// How many events and bytes one page looks at, whether or not they match.
#[derive(Debug, Clone, Copy)]
pub struct PageSize {
    events: usize,
    bytes: usize,
}

impl PageSize {
    pub const FULL: Self = Self { events: 500, bytes: 1 << 20 };
    pub const SMALL: Self = Self { events: 16, bytes: 16 << 10 };
}

pub struct MailboxStore {
    database: Database,
    capacity: u64,
    /// The weight of the common lane, then that of the reserved one.
    weights: Mutex<[u64; 2]>,
}

/// The space that an event takes: its JSON, and about what its rows in `keys` take.
pub fn weight(event: &Event) -> u64 {
    (event.as_json().len() + 200 * keys_of(event).len()) as u64
}

/// The keys under which an event is indexed.
fn keys_of(event: &Event) -> BTreeSet<String> {
    let Event { id, pubkey, kind, tags, .. } = event;
    let mut keys = BTreeSet::from([format!("id {id}"), format!("author {pubkey}"), format!("kind {kind}"), ANY.into()]);
    keys.extend(address_prefix(*kind).map(|prefix| format!("{prefix} {pubkey}")));
    keys.extend(tags.event_ids().take(1).map(|bounty| format!("e {bounty}")));
    keys.extend(tags.public_keys().map(|key| format!("p {key}")));
    keys
}

/// For a kind of which only each author's newest is kept, what comes before the author in that event's key.
fn address_prefix(kind: Kind) -> Option<String> {
    if kind == ANNOUNCEMENT_KIND {
        return Some("announcer".into());
    }
    kind.is_addressable().then(|| format!("address {kind}"))
}

/// The index keys of a filter's narrowest part. Each event that matches the filter has one of them.
pub fn keys_for(filter: &Filter) -> Vec<String> {
    fn named<T: std::fmt::Display>(name: &str, values: Option<&BTreeSet<T>>) -> Option<Vec<String>> {
        Some(values.filter(|values| !values.is_empty())?.iter().map(|value| format!("{name} {value}")).collect())
    }
    let tag = |letter| filter.generic_tags.get(&SingleLetterTag::lowercase(letter));
    let only_kind = filter.kinds.iter().flatten().exactly_one().ok();
    let by_author = only_kind.and_then(|kind| address_prefix(*kind)).unwrap_or("author".into());
    named("id", filter.ids.as_ref())
        .or_else(|| named("e", tag(Alphabet::E)))
        .or_else(|| named("p", tag(Alphabet::P)))
        .or_else(|| named(&by_author, filter.authors.as_ref()))
        .or_else(|| named("kind", filter.kinds.as_ref()))
        .unwrap_or_else(|| vec![ANY.into()])
}

/// Whether a filter asks about a bounty, or for what is addressed to someone.
pub fn is_narrow(filter: &Filter) -> bool {
    keys_for(filter).iter().all(|key| key.starts_with("e ") || key.starts_with("p "))
}

fn seconds(time: Timestamp) -> i64 {
    time.as_secs().try_into().unwrap_or(i64::MAX)
}

/// The number and the date of an event that has this key.
fn find(db: &Connection, key: &str) -> rusqlite::Result<Option<(u64, i64)>> {
    db.one("SELECT number, created_at FROM keys WHERE key = ?", [key], |row| row.try_into())
}

impl MailboxStore {
    pub fn open(file: &Path, capacity: u64) -> Result<Self, Error> {
        let database = Database::open(file, &MIGRATIONS, Durability::Cache)?;
        let sql = "SELECT coalesce(sum(weight), 0) FROM events WHERE is_reserved = ?";
        let weight = |lane: bool| database.read(|db| Ok::<u64, Error>(db.query_row(sql, [lane], |row| row.get(0))?));
        Ok(Self { weights: [weight(false)?, weight(true)?].into(), database, capacity })
    }

    pub fn has(&self, event: &Event) -> Result<bool, Error> {
        self.database.read(|db| Ok(find(db, &format!("id {}", event.id))?.is_some()))
    }

    /// The weight of the reserved events that this event's author has in its bounty.
    pub fn reserved_by(&self, event: &Inbound) -> Result<u64, Error> {
        let sql = "SELECT coalesce(sum(weight), 0) FROM keys AS bounty CROSS JOIN keys AS author USING (number)
                   CROSS JOIN events USING (number) WHERE bounty.key = ? AND author.key = ? AND is_reserved";
        let keys = (format!("e {}", event.bounty_id()), format!("author {}", event.author()));
        self.database.read(|db| Ok(db.one(sql, keys, |row| row.get(0))?.unwrap_or(0)))
    }

    /// Stores an event and says whether it is new: not there already, nor an addressable one older than the one here.
    pub fn add(&self, event: &Event, is_reserved: bool, now: Timestamp) -> Result<bool, Error> {
        let mut committed = lock(&self.weights);
        let mut weights = *committed;
        let created_at = seconds(event.created_at);
        let is_new = self.database.write(|db| {
            if find(db, &format!("id {}", event.id))?.is_some() {
                return Ok::<_, Error>(false);
            }
            if let Some(prefix) = address_prefix(event.kind)
                && let Some((earlier, earlier_date)) = find(db, &format!("{prefix} {}", event.pubkey))?
            {
                if earlier_date > created_at {
                    return Ok(false);
                }
                remove(db, earlier, &mut weights)?;
            }
            let sql = "INSERT INTO events (is_reserved, arrived_at, weight, json) VALUES (?, ?, ?, ?)";
            db.run(sql, (is_reserved, seconds(now), weight(event), event.as_json()))?;
            let number = db.last_insert_rowid();
            for key in keys_of(event) {
                db.run("INSERT INTO keys VALUES (?, ?, ?)", (key, number, created_at))?;
            }
            weights[usize::from(is_reserved)] += weight(event);

            let sql = "SELECT number, arrived_at FROM events WHERE is_reserved = ? ORDER BY number LIMIT 1";
            for lane in [false, true] {
                while let Some((oldest, arrived_at)) = db.one(sql, [lane], |row| <(u64, u64)>::try_from(row))?
                    && (weights[usize::from(lane)] > self.capacity || arrived_at + KEPT_FOR < now.as_secs())
                {
                    remove(db, oldest, &mut weights)?;
                }
            }
            Ok(true)
        })?;
        *committed = weights;
        Ok(is_new)
    }

    pub fn page(&self, filters: &[Filter], after: u64, size: PageSize) -> Result<MailboxPage, Error> {
        let since = filters.iter().map(|filter| filter.since.map_or(0, seconds)).min().unwrap_or(0);
        self.database.read(|db| {
            let sql = "SELECT seq FROM sqlite_sequence WHERE name = 'events'";
            let last = db.one(sql, [], |row| row.get(0))?.unwrap_or(0);
            // A cursor from the future is from a mailbox that has since been emptied.
            let after = if after > last { 0 } else { after };
            let mut numbers = BTreeSet::<u64>::new();
            let sql =
                "SELECT number FROM keys WHERE key = ? AND number > ? AND created_at >= ? ORDER BY number LIMIT ?";
            for key in filters.iter().flat_map(keys_for) {
                numbers.extend(db.all(sql, (key, after, since, size.events + 1), |row| row.get::<_, u64>(0))?);
            }
            let mut events = Vec::new();
            let mut bytes = 0;
            for (looked_at, number) in numbers.into_iter().enumerate() {
                if looked_at == size.events || bytes >= size.bytes {
                    return Ok(MailboxPage { events, cursor: (number - 1).into(), more: Some(true) });
                }
                let sql = "SELECT json FROM events WHERE number = ?";
                let json: String = db.one(sql, [number], |row| row.get(0))?.unwrap_or_default();
                bytes += json.len();
                if Event::from_json(&json).is_ok_and(|event| super::matches(filters, &event)) {
                    events.extend(RawValue::from_string(json).ok());
                }
            }
            Ok(MailboxPage { events, cursor: last.into(), more: Some(false) })
        })
    }
}

fn remove(db: &Connection, number: u64, weights: &mut [u64; 2]) -> rusqlite::Result<()> {
    let sql = "DELETE FROM events WHERE number = ? RETURNING is_reserved, weight";
    for (lane, weight) in db.all(sql, [number], |row| <(usize, u64)>::try_from(row))? {
        weights[lane] -= weight;
    }
    db.run("DELETE FROM keys WHERE number = ?", [number]).map(drop)
}
