//! What this home has done for others as a Worker: each page with the connections that it took, each photo and each task.

use std::any::Any;

use earnest_protocol::worker::{Worker, WorkerStatus};
use earnest_protocol::{BountyId, Machine, Party, Reason, RoleStatus, Stage};
use earnest_store::{Sql, Text};
use itertools::Itertools;
use nostr::Timestamp;
use rusqlite::{Connection, Row};

use super::{Store, load, seconds};
use crate::Result;

const SECONDS_IN_A_DAY: u64 = 24 * 60 * 60;

/// A job that this home was hired for.
#[derive(Debug, Clone)]
pub struct WorkLogRow {
    pub bounty: BountyId,
    pub at: u64,
    pub method: String,
    /// The page, or all those of a batch. A photo or a task has none, and no method.
    pub urls: Vec<String>,
    pub price: u64,
    pub stage: Stage,
    /// Why it is unpaid.
    pub reason: Option<Reason>,
    pub paid: u64,
    /// Oldest first.
    pub connections: Vec<ConnectionRow>,
}

/// A connection that carried bytes to a site.
#[derive(Debug, Clone)]
pub struct ConnectionRow {
    pub at: u64,
    pub host: String,
    pub port: u16,
}

/// The sums over the pages of one day in UTC.
#[derive(Debug, Clone, Copy)]
pub struct WorkDayRow {
    pub begins_at: u64,
    pub jobs: u64,
    pub paid_jobs: u64,
    pub paid: u64,
}

/// Brings the log up to a machine's new status. Only a Worker has a row, from the moment that it is hired.
pub fn follow<M: Machine>(db: &Connection, machine: &M, now: Timestamp) -> Result<()> {
    let Some(worker) = (machine as &dyn Any).downcast_ref::<Worker>() else { return Ok(()) };
    match worker.status() {
        WorkerStatus::Working => add_page(db, worker, now)?,
        WorkerStatus::Hired { .. } => add_job(db, worker, now, "", "")?,
        _ => {}
    }
    set_outcome(db, worker)
}

fn add_page(db: &Connection, worker: &Worker, now: Timestamp) -> Result<()> {
    if let Some(selection) = worker.selection()
        && let Some(target) = selection.target(worker.request())
    {
        // No URL has a space in it.
        let urls = if selection.is_a_batch() { selection.pages.iter().join(" ") } else { target.url().to_string() };
        add_job(db, worker, now, &target.method().to_string(), &urls)?;
    }
    Ok(())
}

fn add_job(db: &Connection, worker: &Worker, now: Timestamp, method: &str, urls: &str) -> Result<()> {
    let sql = "INSERT OR IGNORE INTO work_log VALUES (?, ?, ?, ?, ?, '', NULL, 0)";
    db.run(sql, (Text(worker.id()), seconds(now), method, urls, worker.price().to_u64()))?;
    Ok(())
}

fn set_outcome(db: &Connection, worker: &Worker) -> Result<()> {
    let id = Text(worker.id());
    let status = worker.status();
    let (reason, paid) = match &status {
        WorkerStatus::Paid { amount } => (None, amount.to_u64()),
        WorkerStatus::Unpaid { reason } => (Some(reason.to_string()), 0),
        _ => (None, 0),
    };
    let stage = Text(RoleStatus::from(status).stage());
    db.run("UPDATE work_log SET stage = ?, reason = ?, paid = ? WHERE query = ?", (stage, reason, paid, &id))?;
    Ok(())
}

impl Store {
    /// The pages from `since` on, newest first. A damaged row is passed over.
    pub fn work_log(&self, since: Timestamp, most: Option<u32>) -> Result<Vec<WorkLogRow>> {
        self.database.read(|db| {
            let sql = "SELECT * FROM work_log WHERE at >= ? ORDER BY at DESC, rowid DESC LIMIT ?";
            let no_limit = -1;
            let rows = db.all(sql, (seconds(since), most.map_or(no_limit, i64::from)), |row| Ok(read_page(row)))?;
            let mut pages: Vec<_> = rows.into_iter().flatten().collect();
            for page in &mut pages {
                let sql = "SELECT at, host, port FROM connections WHERE query = ? ORDER BY rowid";
                let rows = db.all(sql, [Text(page.bounty)], |row| Ok(row.try_into().ok()))?;
                page.connections =
                    rows.into_iter().flatten().map(|(at, host, port)| ConnectionRow { at, host, port }).collect();
            }
            Ok(pages)
        })
    }

    /// The days on which there was any page from `since` on, newest first.
    pub fn work_days(&self, since: Timestamp) -> Result<Vec<WorkDayRow>> {
        let sql = "SELECT at / ?1 * ?1, count(*), sum(paid > 0), sum(max(paid, 0)) FROM work_log WHERE at >= ?2
            GROUP BY 1 ORDER BY 1 DESC";
        let read = |row: &Row| {
            let (begins_at, jobs, paid_jobs, paid) = row.try_into()?;
            Ok(WorkDayRow { begins_at, jobs, paid_jobs, paid })
        };
        self.database.read(|db| Ok(db.all(sql, (SECONDS_IN_A_DAY, seconds(since)), read)?))
    }

    /// Notes a connection to `host`, which belongs to the registrable domain `site`.
    pub(crate) fn add_connection(&self, id: BountyId, at: Timestamp, site: &str, host: &str, port: u16) -> Result<()> {
        self.database.write(|db| {
            db.run("INSERT INTO connections VALUES (?, ?, ?, ?, ?)", (Text(id), seconds(at), site, host, port))?;
            // One Oracle of several can begin its session before enough have accepted for the Worker to be hired.
            let has_row = db.one("SELECT 1 FROM work_log WHERE query = ?", [Text(id)], |_| Ok(()))?.is_some();
            if !has_row && let Some(state) = load::<Worker>(db, id)? {
                add_page(db, &state.machine, at)?;
                set_outcome(db, &state.machine)?;
            }
            Ok(())
        })
    }

    /// When, and for which bounty, a site was connected to from `since` until `now`, oldest first.
    pub(crate) fn connections_to(
        &self,
        site: &str,
        since: Timestamp,
        now: Timestamp,
    ) -> Result<Vec<(Timestamp, BountyId)>> {
        let sql = "SELECT at, query FROM connections WHERE site = ? AND at BETWEEN ? AND ? ORDER BY at";
        let read = |row: &Row| Ok(<(u64, Text<BountyId>)>::try_from(row).ok());
        let rows = self
            .database
            .read(|db| Ok::<_, crate::Error>(db.all(sql, (site, seconds(since), seconds(now)), read)?))?;
        Ok(rows.into_iter().flatten().map(|(at, Text(id))| (at.into(), id)).collect())
    }
}

fn read_page(row: &Row) -> Option<WorkLogRow> {
    let (Text(bounty), at, method, urls, price, Text(stage), reason, paid): (_, _, _, String, _, _, Option<String>, _) =
        row.try_into().ok()?;
    let reason = reason.map(Reason::from);
    let urls = urls.split_whitespace().map(str::to_owned).collect();
    Some(WorkLogRow { bounty, at, method, urls, price, stage, reason, paid, connections: Vec::new() })
}
