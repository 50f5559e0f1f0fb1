//! Surveys with their lists. What a survey asks and what its pages said is JSON that only the caller reads.

mod batches;
mod files;
mod pages;

use earnest_store::{Json, Sql, Text};
use rusqlite::Row;
use url::Url;

pub use self::batches::*;
pub use self::files::*;
pub use self::pages::*;
use super::Store;
use super::spending::{IdempotentCall, decide_once};
use crate::Result;

/// A survey as it is stored.
#[derive(Debug, Clone)]
pub struct SurveyRecord {
    pub id: String,
    pub created_at: u64,
    pub plan: String,
    pub standing: SurveyStanding,
    /// Why it could not go on when it was last run.
    pub reason: Option<String>,
    /// The round that began last, counted from 1.
    pub round: u32,
    pub round_began_at: u64,
    /// `None` unless that round is over and another is to follow.
    pub next_round_at: Option<u64>,
}

/// Whether a survey has more to do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum SurveyStanding {
    Open,
    Stopped,
    Finished,
}

/// One row of a survey's list.
#[derive(Debug, Clone)]
pub struct ListRecord {
    /// Its number among the rows, counted from 0.
    pub number: u32,
    /// The line of the file on which it began.
    pub line: u64,
    /// The number of the first row with the same URL.
    pub page: u32,
    pub url: Url,
    pub cells: Vec<String>,
}

/// How a survey that is asked for twice is known to be the same.
#[derive(Debug, Clone, Copy)]
pub enum SurveyIdentity<'a> {
    /// By a hash of its list and terms, for as long as it is open.
    Fingerprint([u8; 32]),
    /// By an idempotency key.
    Call(&'a IdempotentCall),
    /// Not at all.
    Unique,
}

impl Store {
    /// Stores a survey in its first round, unless the same one is there. Gives the id of the one that stands.
    pub fn insert_survey(
        &self,
        id: String,
        identity: SurveyIdentity,
        plan: &str,
        list: impl IntoIterator<Item = ListRecord>,
        now: u64,
    ) -> Result<String> {
        self.write(|db| {
            let mut fingerprint = None;
            let earlier = match identity {
                SurveyIdentity::Fingerprint(hash) => {
                    fingerprint = Some(hash);
                    db.one(OPEN_WITH_FINGERPRINT, [hash], |row| row.get(0))?
                }
                SurveyIdentity::Call(call) => Some(decide_once(db, call, id.clone())?).filter(|first| *first != id),
                SurveyIdentity::Unique => None,
            };
            if let Some(earlier) = earlier {
                return Ok(earlier);
            }
            let sql = "INSERT INTO surveys VALUES (?1, ?2, ?3, ?4, 'open', NULL, 1, ?2, NULL)";
            db.run(sql, (&id, now, fingerprint, plan))?;
            for ListRecord { number, line, page, url, cells } in list {
                let values = (&id, number, line, page, url.as_str(), Json(cells));
                db.run("INSERT INTO survey_lists VALUES (?, ?, ?, ?, ?, ?)", values)?;
            }
            Ok(id)
        })
    }

    /// The id of the open survey with this fingerprint.
    pub fn open_survey_with(&self, fingerprint: [u8; 32]) -> Result<Option<String>> {
        self.database.read(|db| Ok(db.one(OPEN_WITH_FINGERPRINT, [fingerprint], |row| row.get(0))?))
    }

    pub fn survey(&self, id: &str) -> Result<Option<SurveyRecord>> {
        self.database.read(|db| Ok(db.one("SELECT * FROM surveys WHERE id = ?", [id], survey_record)?))
    }

    /// The ids of the newest surveys that start with these digits, newest first.
    pub fn survey_ids(&self, digits: &str, limit: u32) -> Result<Vec<String>> {
        let sql = "SELECT id FROM surveys WHERE substr(id, 1, length(?1)) = ?1 ORDER BY rowid DESC LIMIT ?2";
        self.database.read(|db| Ok(db.all(sql, (digits, limit), |row| row.get(0))?))
    }

    /// The ids of the surveys that are open, or were stopped with batches that have yet to be taken in.
    pub fn unfinished_surveys(&self) -> Result<Vec<String>> {
        let sql = "SELECT id FROM surveys WHERE standing = 'open'
            UNION SELECT survey FROM survey_batches WHERE work IS NOT NULL";
        self.database.read(|db| Ok(db.all(sql, [], |row| row.get(0))?))
    }

    /// Up to `limit` rows of a survey's list, from the one with the number `first`.
    pub fn survey_list(&self, id: &str, first: u32, limit: u32) -> Result<Vec<ListRecord>> {
        let sql = "SELECT * FROM survey_lists WHERE survey = ? AND number >= ? ORDER BY number LIMIT ?";
        let read = |row: &Row| {
            Ok(ListRecord {
                number: row.get("number")?,
                line: row.get("line")?,
                page: row.get("page")?,
                url: row.get::<_, Text<_>>("url")?.0,
                cells: row.get::<_, Json<_>>("cells")?.0,
            })
        };
        self.database.read(|db| Ok(db.all(sql, (id, first, limit), read)?))
    }

    /// Replaces a survey's plan, which may remove whatever held it up.
    pub fn set_survey_plan(&self, id: &str, plan: &str) -> Result<()> {
        self.run("UPDATE surveys SET plan = ?, reason = NULL WHERE id = ?", (plan, id))
    }

    pub fn set_survey_reason(&self, id: &str, reason: Option<&str>) -> Result<()> {
        self.run(
            "UPDATE surveys SET reason = ?1 WHERE id = ?2 AND standing = 'open' AND reason IS NOT ?1",
            (reason, id),
        )
    }

    /// Ends a survey for good, unless it has ended already.
    pub fn close_survey(&self, id: &str, standing: SurveyStanding) -> Result<()> {
        let sql =
            "UPDATE surveys SET standing = ?, reason = NULL, next_round_at = NULL WHERE id = ? AND standing = 'open'";
        self.run(sql, (Text(standing), id)).inspect(|()| self.note_change())
    }

    pub fn end_round(&self, id: &str, next_round_at: u64) -> Result<()> {
        self.run("UPDATE surveys SET next_round_at = ? WHERE id = ? AND standing = 'open'", (next_round_at, id))
    }

    pub fn begin_round(&self, id: &str, now: u64) -> Result<()> {
        let sql = "UPDATE surveys SET round = round + 1, round_began_at = ?, next_round_at = NULL
            WHERE id = ? AND next_round_at IS NOT NULL";
        self.run(sql, (now, id))
    }
}

const OPEN_WITH_FINGERPRINT: &str = "SELECT id FROM surveys WHERE fingerprint = ? AND standing = 'open'";

fn survey_record(row: &Row) -> rusqlite::Result<SurveyRecord> {
    Ok(SurveyRecord {
        id: row.get("id")?,
        created_at: row.get("created_at")?,
        plan: row.get("plan")?,
        standing: row.get::<_, Text<_>>("standing")?.0,
        reason: row.get("reason")?,
        round: row.get("round")?,
        round_began_at: row.get("round_began_at")?,
        next_round_at: row.get("next_round_at")?,
    })
}
