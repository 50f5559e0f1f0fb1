//! Joins live events to the mints that they name, and keeps each mint's totals in step.

use std::collections::{HashMap, HashSet};

use earnest_store::Sql;

use super::Db;
use super::cache::{CACHED, EventRow};
use crate::parse::{CASHU, Content};
use crate::ranking::PRIOR;
use crate::{Error, MintKind};

/// What one batch has changed for one mint.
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

/// An author's say about a mint: `None` if it has none, else the rating, if any, of its newest event.
type Voice = Option<Option<u8>>;

impl<'c> Joins<'c> {
    pub fn new(db: Db<'c>) -> Self {
        Self { db, mints: HashMap::new(), unsettled: HashSet::new() }
    }

    pub fn attach(&mut self, event: &EventRow, body: &Content) -> Result<(), Error> {
        match body {
            Content::Review(review) if review.mints.is_empty() => {
                self.db.0.run("INSERT INTO reviews_by_d VALUES (?, ?, NULL)", (&event.d, event.row))?;
                self.unsettled.insert(event.d.clone());
                Ok(())
            }
            _ => self.set_mentions(event, body, true),
        }
    }

    pub fn detach(&mut self, event: &EventRow, body: &Content) -> Result<(), Error> {
        match body {
            Content::Review(review) if review.mints.is_empty() => {
                let sql = "DELETE FROM reviews_by_d WHERE d = ? AND event = ? RETURNING mint";
                let joined: Option<Option<String>> = self.db.0.one(sql, (&event.d, event.row), |row| row.get(0))?;
                joined.flatten().iter().try_for_each(|mint| self.set_mention(mint, event, Some(review.rating), false))
            }
            _ => self.set_mentions(event, body, false),
        }
    }

    /// Deletes an event from the cache, with all that it says of mints.
    pub fn remove(&mut self, event: &EventRow) -> Result<(), Error> {
        if event.is_live {
            self.detach(event, &self.db.body(event.row)?)?;
        } else {
            self.unsettle(event);
        }
        self.db.0.run("DELETE FROM events WHERE row = ?", [event.row])?;
        Ok(())
    }

    /// For any event that comes or goes, live or not.
    pub fn unsettle(&mut self, event: &EventRow) {
        self.unsettled.extend((event.kind == CASHU).then(|| event.d.clone()));
    }

    fn set_mentions(&mut self, event: &EventRow, body: &Content, is_there: bool) -> Result<(), Error> {
        self.unsettle(event);
        match body {
            Content::Announcement(announcement) => {
                announcement.mints.iter().try_for_each(|mint| self.set_mention(mint, event, None, is_there))
            }
            Content::Review(review) => {
                review.mints.iter().try_for_each(|mint| self.set_mention(mint, event, Some(review.rating), is_there))
            }
            _ => Ok(()),
        }
    }

    /// `review` is `None` for an announcement.
    fn set_mention(
        &mut self,
        mint: &str,
        event: &EventRow,
        review: Option<Option<u8>>,
        is_there: bool,
    ) -> Result<(), Error> {
        let db = self.db;
        let delta = match self.mints.get_mut(mint) {
            Some(delta) => delta,
            None => self.mints.entry(mint.to_owned()).or_insert(Delta { row: db.mint_row(mint)?, ..Delta::default() }),
        };
        let key = (delta.row, review.is_some(), event.author);
        let before = db.voice(key)?;
        if is_there {
            let row = (key.0, key.1, key.2, event.created_at, event.id, event.row, review.flatten());
            db.0.run("INSERT INTO mentions VALUES (?, ?, ?, ?, ?, ?, ?)", row)?;
        } else {
            let sql =
                "DELETE FROM mentions WHERE mint = ? AND is_review = ? AND author = ? AND created_at = ? AND id = ?";
            db.0.run(sql, (key.0, key.1, key.2, event.created_at, event.id))?;
        }
        let after = if before.is_none() && is_there { Some(review.flatten()) } else { db.voice(key)? };

        let change = |measure: fn(Voice) -> i64| measure(after) - measure(before);
        if review.is_some() {
            delta.reviews += change(|voice| voice.is_some().into());
            delta.ratings += change(|voice| voice.flatten().is_some().into());
            delta.stars += change(|voice| voice.flatten().unwrap_or(0).into());
        } else {
            delta.listers += change(|voice| voice.is_some().into());
            (delta.announcements_changed, delta.was_announced) = (true, delta.was_announced || is_there);
        }
        Ok(())
    }

    pub fn finish(mut self, now: u64) -> Result<(), Error> {
        let db = self.db;
        if db.0.one("SELECT 1 FROM reviews_by_d LIMIT 1", [], |_| Ok(()))?.is_some() {
            std::mem::take(&mut self.unsettled).iter().try_for_each(|d| self.rejoin(d))?;
        }
        // In the order of the table, so that each of its pages is touched once.
        let mut deltas: Vec<_> = self.mints.into_iter().collect();
        deltas.sort_unstable_by_key(|(_, delta)| delta.row);
        for (id, delta) in deltas {
            let mut mint = db.mint_by_row(delta.row)?;
            (mint.listers, mint.reviews) = (mint.listers + delta.listers, mint.reviews + delta.reviews);
            (mint.ratings.count, mint.ratings.stars) =
                (mint.ratings.count + delta.ratings, mint.ratings.stars + delta.stars);
            if mint.listers + mint.reviews == 0 {
                db.0.run("DELETE FROM mints WHERE row = ?", [mint.row])?;
                db.0.run("DELETE FROM probes WHERE mint = ?", [mint.row])?;
                continue;
            }
            if delta.announcements_changed {
                db.describe(&mut mint)?;
            }
            // A new announcement is checked, but cannot cut a back-off short.
            if MintKind::of(&id) == MintKind::Cashu
                && (mint.due_at.is_none() || delta.was_announced && mint.failures == 0)
            {
                mint.due_at = Some(mint.due_at.map_or(now, |due| due.min(now)));
            }
            db.save_mint(&mint)?;
        }
        Ok(())
    }

    /// A `d` that two mints share joins no review to either: one of them may be an impostor. Deleted announcements
    /// count, or an impostor would inherit the reviews of a mint that has closed.
    fn rejoin(&mut self, d: &str) -> Result<(), Error> {
        let db = self.db;
        let reviews: Vec<(i64, Option<String>)> =
            db.0.all("SELECT event, mint FROM reviews_by_d WHERE d = ?", [d], |row| row.try_into())?;
        if reviews.is_empty() {
            return Ok(());
        }
        let sql = "SELECT url.value, max(live) FROM events, json_each(body, '$.announcement.mints') url
            WHERE kind = 38172 AND d = ? GROUP BY url.value LIMIT 2";
        let target = match &db.0.all(sql, [d], |row| <(String, bool)>::try_from(row))?[..] {
            [(only, true)] => Some(only.clone()),
            _ => None,
        };
        for (row, joined) in reviews.into_iter().filter(|(_, joined)| *joined != target) {
            let (Some(event), Content::Review(review)) =
                (db.0.one(&format!("{CACHED} WHERE row = ?"), [row], EventRow::read)?, db.body(row)?)
            else {
                continue;
            };
            joined.iter().try_for_each(|mint| self.set_mention(mint, &event, Some(review.rating), false))?;
            target.iter().try_for_each(|mint| self.set_mention(mint, &event, Some(review.rating), true))?;
            db.0.run("UPDATE reviews_by_d SET mint = ? WHERE d = ? AND event = ?", (&target, d, row))?;
        }
        Ok(())
    }
}

impl Db<'_> {
    fn mint_row(self, id: &str) -> Result<i64, Error> {
        if let Some(row) = self.0.one("SELECT row FROM mints WHERE id = ?", [id], |row| row.get(0))? {
            return Ok(row);
        }
        self.0.run("INSERT INTO mints (id, rank) VALUES (?, ?)", (id, PRIOR))?;
        Ok(self.0.last_insert_rowid())
    }

    /// One opinion for each author and mint: the newest, and of two in one second the one with the lower id.
    pub(super) fn voice(self, mint_role_author: (i64, bool, [u8; 32])) -> Result<Voice, Error> {
        let sql = "SELECT rating FROM mentions WHERE mint = ? AND is_review = ? AND author = ? ORDER BY created_at DESC, id LIMIT 1";
        Ok(self.0.one(sql, mint_role_author, |row| row.get(0))?)
    }
}
