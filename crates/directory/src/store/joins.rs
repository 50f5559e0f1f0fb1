//! Joins live events to the mints that they name, and keeps each mint's totals in step.

use std::collections::{HashMap, HashSet, hash_map::Entry};

use earnest_store::Sql;
use itertools::Itertools;
use rusqlite::Result;

use super::{Db, EventRow};
use crate::MintKind;
use crate::parse::{CASHU, Content, REVIEW};
use crate::ranking::PRIOR;

/// The two ways in which an event names a mint, by their values in the column `is_review`.
#[derive(Clone, Copy, PartialEq)]
pub enum MentionKind {
    Announcement = 0,
    Review = 1,
}

/// An author's newest mention of a mint.
#[derive(Clone, Copy)]
pub struct Voice {
    pub rating: Option<u8>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    Add,
    Remove,
}

/// What one transaction has changed for one mint.
#[derive(Default)]
struct Delta {
    row: i64,
    listers: i64,
    reviews: i64,
    ratings: i64,
    stars: i64,
    announcements_changed: bool,
    was_announced: bool,
}

pub struct Joins<'c> {
    db: Db<'c>,
    mints: HashMap<String, Delta>,
    /// Values of `d` that may now point to another mint, or to none.
    unsettled: HashSet<String>,
}

impl<'c> Joins<'c> {
    pub fn new(db: Db<'c>) -> Self {
        Self { db, mints: HashMap::new(), unsettled: HashSet::new() }
    }

    /// Deletes an event from the cache, with all that it says of mints.
    pub fn remove(&mut self, event: &EventRow) -> Result<()> {
        if event.is_live {
            self.join(event, &self.db.body(event.row)?, Change::Remove)?;
        } else {
            self.unsettle(event);
        }
        self.db.run("DELETE FROM events WHERE row = ?", [event.row])?;
        Ok(())
    }

    /// Notes that an event has come or gone, live or not, which may change what its `d` points to.
    pub fn unsettle(&mut self, event: &EventRow) {
        if event.kind == CASHU {
            self.unsettled.insert(event.d.clone());
        }
    }

    /// Joins a live event to the mints that it names, or parts it from them.
    pub fn join(&mut self, event: &EventRow, body: &Content, change: Change) -> Result<()> {
        self.unsettle(event);
        match body {
            Content::Announcement(said) => self.mention(&said.mints, event, None, change),
            Content::Review(review) if !review.mints.is_empty() => {
                self.mention(&review.mints, event, review.rating, change)
            }
            Content::Review(_) if change == Change::Add => {
                self.unsettled.insert(event.d.clone());
                self.db.run("INSERT INTO reviews_by_d VALUES (?, ?, NULL)", (&event.d, event.row)).map(drop)
            }
            Content::Review(review) => {
                let sql = "DELETE FROM reviews_by_d WHERE d = ? AND event = ? RETURNING mint";
                let joined: Option<String> = self.db.one(sql, (&event.d, event.row), |row| row.get(0))?.flatten();
                self.mention(joined.as_slice(), event, review.rating, change)
            }
            _ => Ok(()),
        }
    }

    /// Adds or removes an event's mention of each of these mints, and books what that does to their totals.
    fn mention(&mut self, mints: &[String], event: &EventRow, rating: Option<u8>, change: Change) -> Result<()> {
        let db = self.db;
        let kind = if event.kind == REVIEW { MentionKind::Review } else { MentionKind::Announcement };
        for mint in mints {
            let delta = match self.mints.entry(mint.clone()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(Delta { row: db.mint_row(mint)?, ..Delta::default() }),
            };
            let before = db.voice(delta.row, kind, event.author)?;
            if change == Change::Add {
                let row = (delta.row, kind as u8, event.author, event.created_at, event.id, event.row, rating);
                db.run("INSERT INTO mentions VALUES (?, ?, ?, ?, ?, ?, ?)", row)?;
            } else {
                let sql = "DELETE FROM mentions WHERE (mint, is_review, author, created_at, id) = (?, ?, ?, ?, ?)";
                db.run(sql, (delta.row, kind as u8, event.author, event.created_at, event.id))?;
            }
            let is_first = before.is_none() && change == Change::Add;
            let after = if is_first { Some(Voice { rating }) } else { db.voice(delta.row, kind, event.author)? };

            let growth = |measure: fn(Voice) -> i64| after.map_or(0, measure) - before.map_or(0, measure);
            if kind == MentionKind::Review {
                delta.reviews += growth(|_| 1);
                delta.ratings += growth(|voice| voice.rating.is_some().into());
                delta.stars += growth(|voice| voice.rating.unwrap_or(0).into());
            } else {
                delta.listers += growth(|_| 1);
                delta.announcements_changed = true;
                delta.was_announced |= change == Change::Add;
            }
        }
        Ok(())
    }

    pub fn finish(mut self, now: u64) -> Result<()> {
        let db = self.db;
        if db.exists("SELECT 1 FROM reviews_by_d", [])? {
            std::mem::take(&mut self.unsettled).iter().try_for_each(|d| self.rejoin(d))?;
        }
        // The mints are saved in the order of the table, so that each of its pages is touched once.
        for (id, delta) in self.mints.into_iter().sorted_unstable_by_key(|(_, delta)| delta.row) {
            let mut mint = db.mint_by_row(delta.row)?;
            mint.listers += delta.listers;
            mint.reviews += delta.reviews;
            mint.ratings.count += delta.ratings;
            mint.ratings.stars += delta.stars;
            if !mint.is_listed() {
                db.run("DELETE FROM mints WHERE row = ?", [mint.row])?;
                db.run("DELETE FROM probes WHERE mint = ?", [mint.row])?;
                db.run("DELETE FROM names WHERE mint = ?", [mint.row])?;
                continue;
            }
            if delta.announcements_changed {
                db.describe(&mut mint, now)?;
            }
            // A new announcement is checked, but cannot cut a back-off short.
            let needs_probe = mint.due_at.is_none() || (delta.was_announced && mint.failures == 0);
            if needs_probe && MintKind::of(&id) == MintKind::Cashu {
                mint.due_at = Some(mint.due_at.map_or(now, |due| due.min(now)));
            }
            db.save_mint(&mint)?;
        }
        Ok(())
    }

    /// Joins the reviews with this `d` to the one mint that has it. If two share it, neither gets them: one may be an
    /// impostor. Deleted announcements count, or an impostor would inherit the reviews of a mint that has closed.
    fn rejoin(&mut self, d: &str) -> Result<()> {
        let db = self.db;
        let sql = "SELECT event, mint FROM reviews_by_d WHERE d = ?";
        let reviews: Vec<(i64, Option<String>)> = db.all(sql, [d], |row| row.try_into())?;
        if reviews.is_empty() {
            return Ok(());
        }
        let sql = "SELECT url.value, max(live) FROM events, json_each(body, '$.announcement.mints') url
            WHERE kind = 38172 AND d = ? GROUP BY url.value LIMIT 2";
        let target = match &db.all(sql, [d], |row| <(String, bool)>::try_from(row))?[..] {
            [(only, true)] => Some(only.clone()),
            _ => None,
        };
        for (row, joined) in reviews.into_iter().filter(|(_, joined)| *joined != target) {
            let Content::Review(review) = db.body(row)? else { continue };
            let Some(event) = db.events("WHERE row = ?", [row])?.pop() else { continue };
            self.mention(joined.as_slice(), &event, review.rating, Change::Remove)?;
            self.mention(target.as_slice(), &event, review.rating, Change::Add)?;
            db.run("UPDATE reviews_by_d SET mint = ? WHERE d = ? AND event = ?", (&target, d, row))?;
        }
        Ok(())
    }
}

impl Db<'_> {
    fn mint_row(self, id: &str) -> Result<i64> {
        if let Some(row) = self.one("SELECT row FROM mints WHERE id = ?", [id], |row| row.get(0))? {
            return Ok(row);
        }
        self.run("INSERT INTO mints (id, rank) VALUES (?, ?)", (id, PRIOR))?;
        Ok(self.last_insert_rowid())
    }

    /// An author's one say about a mint: its newest mention, and of two in one second the one with the lower id.
    pub(super) fn voice(self, mint_row: i64, kind: MentionKind, author: [u8; 32]) -> Result<Option<Voice>> {
        let sql = "SELECT rating FROM mentions WHERE mint = ? AND is_review = ? AND author = ? ORDER BY created_at DESC, id LIMIT 1";
        self.one(sql, (mint_row, kind as u8, author), |row| Ok(Voice { rating: row.get(0)? }))
    }
}
