//! The batches of surveys: which pages go into which bounty, and what those bounties have cost.

use earnest_protocol::BountyId;
use earnest_store::{Sql, Text};
use rusqlite::{Connection, Row};

use super::pages::{self, EndedPage};
use crate::{Cost, Result, Store};

/// A batch whose outcome has yet to be taken in.
#[derive(Debug, Clone)]
pub struct BatchRecord {
    /// No other batch of the home has it, or ever will.
    pub number: u64,
    pub work: String,
}

/// All that follows from a batch's end.
#[derive(Debug)]
pub struct BatchEnd<'a> {
    pub number: u64,
    /// The bounty, unless none was posted.
    pub bounty: Option<BountyId>,
    /// What that has cost, unless money is still expected back.
    pub final_cost: Option<Cost>,
    pub pages: &'a [EndedPage],
    /// The work of the batches in which its other pages are tried again.
    pub further_batches: Vec<String>,
}

/// What a survey's bounties have cost.
#[derive(Debug)]
pub struct SurveySpending {
    /// The final costs, as the sums for Workers, Oracles and mints.
    pub settled: [u64; 3],
    /// The bounties whose cost may yet change.
    pub unsettled: Vec<BountyId>,
}

impl Store {
    /// Stores a batch that is yet to be posted, and gives its number.
    pub fn add_batch(&self, survey: &str, work: &str) -> Result<u64> {
        self.write(|db| add(db, survey, work))
    }

    pub fn set_batch_bounty(&self, number: u64, bounty: BountyId) -> Result<()> {
        self.run("UPDATE survey_batches SET query = ? WHERE number = ?", (Text(bounty), number))
    }

    /// The survey that has posted this bounty, if one has.
    pub fn survey_of(&self, bounty: BountyId) -> Result<Option<String>> {
        self.value("SELECT (SELECT survey FROM survey_batches WHERE query = ?)", [Text(bounty)])
    }

    /// Whether any survey has posted a bounty.
    pub fn has_survey_bounties(&self) -> Result<bool> {
        self.value("SELECT EXISTS (SELECT 1 FROM survey_batches WHERE query IS NOT NULL)", [])
    }

    /// A survey's batches whose outcome has yet to be taken in, oldest first.
    pub fn unfinished_batches(&self, survey: &str) -> Result<Vec<BatchRecord>> {
        let sql = "SELECT number, work FROM survey_batches WHERE survey = ? AND work IS NOT NULL ORDER BY number";
        let read = |row: &Row| Ok(BatchRecord { number: row.get("number")?, work: row.get("work")? });
        self.database.read(|db| Ok(db.all(sql, [survey], read)?))
    }

    /// Ends a batch in one transaction, so that each of its pages has either ended or is in one further batch. Gives
    /// the numbers of those.
    pub fn end_batch(&self, survey: &str, round: u32, end: BatchEnd) -> Result<Vec<u64>> {
        self.write(|db| {
            let parts = end.final_cost.map(|cost| [cost.worker, cost.oracles, cost.mint].map(|part| part.to_u64()));
            let [worker, oracles, mint] = parts.map_or([None; 3], |parts| parts.map(Some));
            let sql = "UPDATE survey_batches SET work = NULL, query = ?, to_worker = ?, to_oracles = ?, to_mint = ?
                WHERE number = ?";
            db.run(sql, (end.bounty.map(Text), worker, oracles, mint, end.number))?;
            pages::add(db, survey, round, end.pages)?;
            end.further_batches.iter().map(|work| add(db, survey, work)).collect()
        })
    }

    pub fn survey_spending(&self, survey: &str) -> Result<SurveySpending> {
        let sums = "SELECT coalesce(sum(to_worker), 0), coalesce(sum(to_oracles), 0), coalesce(sum(to_mint), 0)
            FROM survey_batches WHERE survey = ?";
        let read = |row: &Row| Ok([row.get(0)?, row.get(1)?, row.get(2)?]);
        let settled = self.database.read(|db| -> Result<_> { Ok(db.query_row(sums, [survey], read)?) })?;
        let unsettled = "SELECT query FROM survey_batches WHERE survey = ? AND query IS NOT NULL AND to_worker IS NULL";
        Ok(SurveySpending { settled, unsettled: self.ids(unsettled, [survey])? })
    }
}

fn add(db: &Connection, survey: &str, work: &str) -> Result<u64> {
    let mut insert = db.prepare_cached("INSERT INTO survey_batches (survey, work) VALUES (?, ?) RETURNING number")?;
    Ok(insert.query_row((survey, work), |row| row.get(0))?)
}
