//! The cache: the newest event of each address, less what is deleted or past its signer's allowance.
//! Each rule depends only on the set of events seen, never on their order.

use std::collections::{BTreeMap, HashSet};

use earnest_store::{Json, Sql};
use rusqlite::Row;

use super::joins::Joins;
use super::{Db, seconds};
use crate::counters::{ACCEPTED, RECEIVED, STALE};
use crate::parse::{Content, Parsed};
use crate::{BadEvent, Error};

/// The newest this many addresses of each kind, and deletion targets, are kept for one signer.
pub const SIGNER_ALLOWANCE: usize = 1000;

pub struct EventRow {
    pub row: i64,
    pub author: [u8; 32],
    pub kind: u16,
    pub d: String,
    pub id: [u8; 32],
    pub created_at: i64,
    pub is_live: bool,
}

pub const CACHED: &str = "SELECT row, author, kind, d, id, created_at, live FROM events";

impl EventRow {
    pub fn read(row: &Row) -> rusqlite::Result<Self> {
        let (row, author, kind, d, id, created_at, is_live) = row.try_into()?;
        Ok(Self { row, author, kind, d, id, created_at, is_live })
    }

    /// Newer, or as new with a lower id.
    fn beats(&self, other: &Self) -> bool {
        (self.created_at, other.id) > (other.created_at, self.id)
    }
}

struct Ingest<'c> {
    db: Db<'c>,
    joins: Joins<'c>,
    has_deletions: bool,
    grown: HashSet<([u8; 32], u16)>,
    deleters: HashSet<[u8; 32]>,
}

impl Db<'_> {
    pub fn ingest(self, mut batch: Vec<Result<Parsed, BadEvent>>, now: u64) -> Result<(), Error> {
        let has_deletions = self.0.one("SELECT 1 FROM deletions LIMIT 1", [], |_| Ok(()))?.is_some();
        let mut ingest = Ingest {
            db: self,
            joins: Joins::new(self),
            has_deletions,
            grown: HashSet::new(),
            deleters: HashSet::new(),
        };
        let mut tally = BTreeMap::from([(RECEIVED, batch.len() as u64)]);
        // In the order of the index.
        batch.sort_by_cached_key(|parsed| parsed.as_ref().ok().map(|parsed| parsed.event.pubkey));
        for parsed in batch {
            let fate = match parsed {
                Ok(parsed) => ingest.event(parsed)?,
                Err(bad) => bad.into(),
            };
            *tally.entry(fate).or_default() += 1;
        }
        ingest.finish(now)?;
        tally.into_iter().try_for_each(|(name, more)| self.count(name, more))
    }

    pub(super) fn body(self, row: i64) -> Result<Content, Error> {
        let body =
            self.0.one("SELECT body FROM events WHERE row = ?", [row], |row| row.get(0).map(|Json(body)| body))?;
        Ok(body.ok_or(rusqlite::Error::QueryReturnedNoRows)?)
    }
}

impl Ingest<'_> {
    /// The name of the counter that it falls under.
    fn event(&mut self, Parsed { event, d, body }: Parsed) -> Result<&'static str, Error> {
        let (author, kind, created_at) = (event.pubkey.to_bytes(), event.kind.as_u16(), seconds(event.created_at));
        if let Content::Deletion(targets) = &body {
            return if event.verify().is_ok() {
                self.delete(author, targets, created_at)
            } else {
                Ok(BadEvent::BadSignature.into())
            };
        }
        let mut new = EventRow { row: 0, author, kind, d, id: event.id.to_bytes(), created_at, is_live: true };
        let sql =
            "SELECT row, author, kind, d, id, created_at, live FROM events WHERE author = ? AND kind = ? AND d = ?";
        let old = self.db.0.one(sql, (author, kind, &new.d), EventRow::read)?;
        // Before the signature, which is most of the cost, so that a replay is cheap.
        if old.as_ref().is_some_and(|old| !new.beats(old)) {
            return Ok(STALE);
        }
        if event.verify().is_err() {
            return Ok(BadEvent::BadSignature.into());
        }
        match old {
            Some(old) => self.joins.remove(&old)?,
            None => {
                if self.grown.insert((author, kind)) {
                    self.db.note_signer(author)?;
                }
            }
        }
        new.is_live = !self.is_deleted(&new)?;
        self.db.0.run(
            "INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
            (author, kind, &new.d, new.id, created_at, new.is_live, Json(&body)),
        )?;
        new.row = self.db.0.last_insert_rowid();
        if new.is_live {
            self.joins.attach(&new, &body)?;
        } else {
            self.joins.unsettle(&new);
        }
        Ok(ACCEPTED)
    }

    fn delete(&mut self, author: [u8; 32], targets: &[String], at: i64) -> Result<&'static str, Error> {
        let sql = "INSERT INTO deletions VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET at = ?3 WHERE at < ?3";
        let changed =
            targets.iter().map(|target| self.db.0.run(sql, (author, target, at))).sum::<Result<usize, _>>()?;
        if changed == 0 {
            return Ok(STALE);
        }
        self.has_deletions = true;
        self.deleters.insert(author);
        self.db.note_signer(author)?;
        Ok(ACCEPTED)
    }

    fn is_deleted(&self, event: &EventRow) -> Result<bool, Error> {
        if !self.has_deletions {
            return Ok(false);
        }
        let sql = "SELECT 1 FROM deletions WHERE author = ?1 AND target IN (?2, ?3) AND (target = ?2 OR at >= ?4)";
        Ok(self
            .db
            .0
            .one(
                sql,
                (event.author, hex::encode(event.id), format!("{}:{}", event.kind, event.d), event.created_at),
                |_| Ok(()),
            )?
            .is_some())
    }

    /// What is per signer is done once for a whole batch.
    fn finish(mut self, now: u64) -> Result<(), Error> {
        let db = self.db;
        for (author, kind) in std::mem::take(&mut self.grown) {
            let count =
                db.0.one("SELECT count(*) FROM events WHERE author = ? AND kind = ?", (author, kind), |row| {
                    row.get(0)
                })?;
            if count > Some(SIGNER_ALLOWANCE) {
                let sql = format!(
                    "{CACHED} WHERE author = ? AND kind = ? ORDER BY created_at DESC, id LIMIT -1 OFFSET {SIGNER_ALLOWANCE}"
                );
                db.0.all(&sql, (author, kind), EventRow::read)?
                    .iter()
                    .try_for_each(|surplus| self.joins.remove(surplus))?;
            }
        }
        for author in std::mem::take(&mut self.deleters) {
            let sql = "DELETE FROM deletions WHERE author = ?1 AND target IN
                (SELECT target FROM deletions WHERE author = ?1 ORDER BY at DESC, target LIMIT -1 OFFSET ?2)";
            db.0.run(sql, (author, SIGNER_ALLOWANCE))?;
            for event in db.0.all(&format!("{CACHED} WHERE author = ?"), [author], EventRow::read)? {
                match (event.is_live, self.is_deleted(&event)?) {
                    (true, true) => self.joins.detach(&event, &db.body(event.row)?)?,
                    (false, false) => self.joins.attach(&event, &db.body(event.row)?)?,
                    _ => continue,
                }
                db.0.run("UPDATE events SET live = NOT live WHERE row = ?", [event.row])?;
            }
        }
        self.joins.finish(now)
    }
}
