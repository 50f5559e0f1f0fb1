//! The cache: the newest event of each address, less what is deleted or past its signer's allowance.
//! Each rule depends only on the set of events seen, never on their order.

use std::collections::{BTreeMap, HashSet};

use earnest_store::{Json, Sql};
use rusqlite::{Params, Result, Row};

use super::joins::{Change, Joins};
use super::{Db, seconds};
use crate::BadEvent;
use crate::counters::{ACCEPTED, RECEIVED, STALE};
use crate::parse::{Content, Parsed};

/// The newest this many addresses of each kind, and deletion targets, are kept for one signer.
pub const SIGNER_ALLOWANCE: usize = 1000;

/// A row of `events`, without its content.
pub struct EventRow {
    pub row: i64,
    pub author: [u8; 32],
    pub kind: u16,
    pub d: String,
    pub id: [u8; 32],
    pub created_at: i64,
    pub is_live: bool,
}

impl EventRow {
    fn read(row: &Row) -> Result<Self> {
        let (row, author, kind, d, id, created_at, is_live) = row.try_into()?;
        Ok(Self { row, author, kind, d, id, created_at, is_live })
    }

    /// Whether this event replaces the other: it is newer, or as new with a lower id.
    fn beats(&self, other: &Self) -> bool {
        (self.created_at, other.id) > (other.created_at, self.id)
    }
}

/// One transaction's intake of events.
struct Ingest<'c> {
    db: Db<'c>,
    joins: Joins<'c>,
    has_deletions: bool,
    /// The authors and kinds that have gained an address, and may be past their allowance.
    grown: HashSet<([u8; 32], u16)>,
    deleters: HashSet<[u8; 32]>,
}

impl Db<'_> {
    pub fn ingest(self, mut events: Vec<Result<Parsed, BadEvent>>, now: u64) -> Result<()> {
        let has_deletions = self.exists("SELECT 1 FROM deletions", [])?;
        let joins = Joins::new(self);
        let mut ingest = Ingest { db: self, joins, has_deletions, grown: HashSet::new(), deleters: HashSet::new() };
        let mut tally = BTreeMap::from([(RECEIVED, events.len() as u64)]);
        // They go in by the order of the index.
        events.sort_by_cached_key(|parsed| parsed.as_ref().ok().map(|parsed| parsed.event.pubkey));
        for parsed in events {
            let counter = match parsed {
                Ok(parsed) => ingest.event(parsed)?,
                Err(bad) => bad.into(),
            };
            *tally.entry(counter).or_default() += 1;
        }
        ingest.finish(now)?;
        tally.into_iter().try_for_each(|(name, more)| self.count(name, more))
    }

    /// The rows of `events` that `clause`, which is the SQL after the table's name, selects.
    pub(super) fn events(self, clause: &str, params: impl Params) -> Result<Vec<EventRow>> {
        let sql = format!("SELECT row, author, kind, d, id, created_at, live FROM events {clause}");
        self.all(&sql, params, EventRow::read)
    }

    pub fn body(self, row: i64) -> Result<Content> {
        self.only("SELECT body FROM events WHERE row = ?", [row], |row| row.get(0).map(|Json(body)| body))
    }
}

impl Ingest<'_> {
    /// Takes one event, and gives the name of the counter that it falls under.
    fn event(&mut self, Parsed { event, d, body }: Parsed) -> Result<&'static str> {
        let author = event.pubkey.to_bytes();
        let kind = event.kind.as_u16();
        let created_at = seconds(event.created_at);
        if let Content::Deletion(targets) = &body {
            if event.verify().is_err() {
                return Ok(BadEvent::BadSignature.into());
            }
            return self.delete(author, targets, created_at);
        }
        let mut new = EventRow { row: 0, author, kind, d, id: event.id.to_bytes(), created_at, is_live: true };
        let old = self.db.event_at(event.pubkey, kind, &new.d)?;
        // This comes before the signature, which is most of the cost, so that a replay is cheap.
        if old.as_ref().is_some_and(|old| !new.beats(old)) {
            return Ok(STALE);
        }
        if event.verify().is_err() {
            return Ok(BadEvent::BadSignature.into());
        }
        if let Some(old) = old {
            self.joins.remove(&old)?;
        } else if self.grown.insert((author, kind)) {
            self.db.note_signer(author)?;
        }
        new.is_live = !self.is_deleted(&new)?;
        let row = (author, kind, &new.d, new.id, created_at, new.is_live, Json(&body));
        self.db.run("INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", row)?;
        new.row = self.db.last_insert_rowid();
        if new.is_live {
            self.joins.join(&new, &body, Change::Add)?;
        } else {
            self.joins.unsettle(&new);
        }
        Ok(ACCEPTED)
    }

    fn delete(&mut self, author: [u8; 32], targets: &[String], at: i64) -> Result<&'static str> {
        let sql = "INSERT INTO deletions VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET at = ?3 WHERE at < ?3";
        let changed = targets.iter().map(|target| self.db.run(sql, (author, target, at))).sum::<Result<usize>>()?;
        if changed == 0 {
            return Ok(STALE);
        }
        self.has_deletions = true;
        self.deleters.insert(author);
        self.db.note_signer(author)?;
        Ok(ACCEPTED)
    }

    fn is_deleted(&self, event: &EventRow) -> Result<bool> {
        if !self.has_deletions {
            return Ok(false);
        }
        let sql = "SELECT 1 FROM deletions WHERE author = ?1 AND target IN (?2, ?3) AND (target = ?2 OR at >= ?4)";
        let address = format!("{}:{}", event.kind, event.d);
        self.db.exists(sql, (event.author, hex::encode(event.id), address, event.created_at))
    }

    /// Applies the allowances and the deletions, once for each signer however many of its events came.
    fn finish(mut self, now: u64) -> Result<()> {
        let db = self.db;
        for (author, kind) in std::mem::take(&mut self.grown) {
            let sql = "SELECT count(*) > ? FROM events WHERE author = ? AND kind = ?";
            if db.only(sql, (SIGNER_ALLOWANCE, author, kind), |row| row.get(0))? {
                let clause = "WHERE author = ? AND kind = ? ORDER BY created_at DESC, id LIMIT -1 OFFSET ?";
                for surplus in db.events(clause, (author, kind, SIGNER_ALLOWANCE))? {
                    self.joins.remove(&surplus)?;
                }
            }
        }
        for author in std::mem::take(&mut self.deleters) {
            let sql = "DELETE FROM deletions WHERE author = ?1 AND target IN
                (SELECT target FROM deletions WHERE author = ?1 ORDER BY at DESC, target LIMIT -1 OFFSET ?2)";
            db.run(sql, (author, SIGNER_ALLOWANCE))?;
            for event in db.events("WHERE author = ?", [author])? {
                let change = match (event.is_live, self.is_deleted(&event)?) {
                    (true, true) => Change::Remove,
                    (false, false) => Change::Add,
                    _ => continue,
                };
                self.joins.join(&event, &db.body(event.row)?, change)?;
                db.run("UPDATE events SET live = NOT live WHERE row = ?", [event.row])?;
            }
        }
        self.joins.finish(now)
    }
}
