//! What has come of a survey's pages.

use earnest_protocol::BountyId;
use earnest_store::{Sql, Text};
use rusqlite::{Connection, Row};

use crate::{Result, Store};

/// What has come of one page from one place in one round.
#[derive(Debug, Clone)]
pub struct PageRecord {
    /// The bounty that proved it or that tried last, if any did.
    pub bounty: Option<BountyId>,
    /// Its place among that bounty's pages, if it is proven.
    pub position: Option<u32>,
    /// What the Worker got for it.
    pub sats: u64,
    pub outcome: String,
}

/// A page that has just ended.
#[derive(Debug, Clone)]
pub struct EndedPage {
    pub page: u32,
    pub place: u32,
    pub record: PageRecord,
    /// What it adds to its round's totals.
    pub tally: Tally,
}

/// Rows that have ended alike.
#[derive(Debug, Clone)]
pub struct Tally {
    /// The code of their failure, which is empty if they are proven.
    pub code: String,
    /// The sentence that one of them has for it.
    pub reason: String,
    pub rows: u64,
    /// How many of them differ from the round before.
    pub changed: u64,
}

impl Store {
    /// Ends pages that are in no batch.
    pub fn end_pages(&self, survey: &str, round: u32, pages: &[EndedPage]) -> Result<()> {
        self.write(|db| add(db, survey, round, pages))
    }

    pub fn survey_page(&self, survey: &str, round: u32, page: u32, place: u32) -> Result<Option<PageRecord>> {
        let sql = "SELECT * FROM survey_pages WHERE survey = ? AND round = ? AND page = ? AND place = ?";
        let read = |row: &Row| {
            Ok(PageRecord {
                bounty: row.get::<_, Option<Text<_>>>("query")?.map(|Text(id)| id),
                position: row.get("position")?,
                sats: row.get("sats")?,
                outcome: row.get("outcome")?,
            })
        };
        self.database.read(|db| Ok(db.one(sql, (survey, round, page, place), read)?))
    }

    /// The pages that have ended in a round, each with its place.
    pub fn ended_pages(&self, survey: &str, round: u32) -> Result<Vec<(u32, u32)>> {
        let sql = "SELECT page, place FROM survey_pages WHERE survey = ? AND round = ?";
        self.database.read(|db| Ok(db.all(sql, (survey, round), |row| row.try_into())?))
    }

    /// The proven pages of a round whose bounties are still stored, each as its bounty and its position there.
    pub fn proven_pages(&self, survey: &str, round: u32) -> Result<Vec<(BountyId, u32)>> {
        let sql = "SELECT query, position FROM survey_pages WHERE survey = ? AND round = ? AND position IS NOT NULL
            AND EXISTS (SELECT 1 FROM queries WHERE role = 'requester' AND id = query)";
        let read = |row: &Row| Ok((row.get::<_, Text<_>>("query")?.0, row.get("position")?));
        self.database.read(|db| Ok(db.all(sql, (survey, round), read)?))
    }

    /// Whether this home has asked for the bounty, and has not forgotten it.
    pub fn has_asked(&self, id: BountyId) -> Result<bool> {
        self.value("SELECT EXISTS (SELECT 1 FROM queries WHERE role = 'requester' AND id = ?)", [Text(id)])
    }

    /// The totals of one round, or of all. The commonest code comes first.
    pub fn survey_tallies(&self, survey: &str, round: Option<u32>) -> Result<Vec<Tally>> {
        let sql = "SELECT code, min(reason), sum(count), sum(changed) FROM survey_tallies
            WHERE survey = ?1 AND round BETWEEN coalesce(?2, 0) AND coalesce(?2, 1 << 32) GROUP BY code ORDER BY 3 DESC, 1";
        let read =
            |row: &Row| Ok(Tally { code: row.get(0)?, reason: row.get(1)?, rows: row.get(2)?, changed: row.get(3)? });
        self.database.read(|db| Ok(db.all(sql, (survey, round), read)?))
    }
}

pub(super) fn add(db: &Connection, survey: &str, round: u32, pages: &[EndedPage]) -> Result<()> {
    for EndedPage { page, place, record, tally } in pages {
        let values =
            (survey, round, page, place, record.bounty.map(Text), record.position, record.sats, &record.outcome);
        db.run("INSERT INTO survey_pages VALUES (?, ?, ?, ?, ?, ?, ?, ?)", values)?;
        let sql = "INSERT INTO survey_tallies VALUES (?, ?, ?, ?, ?, ?)
            ON CONFLICT DO UPDATE SET count = count + excluded.count, changed = changed + excluded.changed";
        db.run(sql, (survey, round, &tally.code, &tally.reason, tally.rows, tally.changed))?;
    }
    Ok(())
}
