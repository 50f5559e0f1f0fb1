//! How Workers have done, as this home has seen it as a Requester and as an Oracle.
//!
//! `marks` makes each mark count once. The totals are kept apart in `records`, so they outlive their bounties, and
//! reading them takes no longer in an old home.

use std::any::Any;
use std::collections::BTreeMap;

use earnest_protocol::message::WorkerCounts;
use earnest_protocol::oracle::Oracle;
use earnest_protocol::{Conduct, Count, Machine, Mark, OwnRecord, Party};
use earnest_store::{Json, Sql, Text};
use itertools::Itertools;
use nostr::{PublicKey, Timestamp};
use rusqlite::{Connection, Params, Row};

use super::{Store, seconds};
use crate::Result;

/// How many of an Oracle's published counts are for those who have delivered most. A flood of fresh keys cannot push
/// those out. The rest are for those judged last, so that a newcomer gets in.
const PLACES_FOR_THE_BEST: usize = WorkerCounts::MAX_WORKERS * 2 / 3;

/// One Worker's totals.
pub struct RecordRow {
    pub worker: PublicKey,
    pub record: OwnRecord,
    /// The number of the store's change that last touched them.
    pub change: u64,
}

/// Counts those of a machine's marks that are new. One that has changed, as by a late approval, replaces the earlier.
pub fn count_marks<M: Machine>(db: &Connection, machine: &M, now: Timestamp, change: u64) -> Result<()> {
    // An Oracle's totals are published, and who was invited to a bounty is for its parties to know.
    if (machine as &dyn Any).downcast_ref::<Oracle>().is_some_and(|oracle| !oracle.request().invited.is_empty()) {
        return Ok(());
    }
    let id = Text(machine.id());
    for Mark { worker, conduct } in machine.marks().into_iter().rev().unique_by(|mark| mark.worker) {
        let sql = "SELECT conduct FROM marks WHERE role = ? AND query = ? AND worker = ?";
        let earlier = db.one(sql, (M::ROLE, &id, Text(worker)), |row| Ok(row.get(0).ok()))?;
        let earlier: Option<Conduct> = earlier.flatten().map(|Json(conduct)| conduct);
        if earlier == Some(conduct) {
            continue;
        }
        db.run("INSERT OR REPLACE INTO marks VALUES (?, ?, ?, ?)", (M::ROLE, &id, Text(worker), Json(conduct)))?;
        let gain = |counted: Conduct| i64::from(conduct == counted) - i64::from(earlier == Some(counted));
        let sql = "INSERT INTO records VALUES (?1, ?2, max(?3, 0), max(?4, 0), ?5, ?6, ?7) ON CONFLICT DO UPDATE
            SET delivered = delivered + ?3, failed = failed + ?4, last = ?5, last_at = ?6, change = ?7";
        let delivered = gain(Conduct::Delivered);
        let failed = gain(Conduct::Failed);
        db.run(sql, (M::ROLE, Text(worker), delivered, failed, Json(conduct), seconds(now), change))?;
    }
    Ok(())
}

impl Store {
    /// What this home has seen of a Worker in the bounties that it has asked for.
    pub fn own_record(&self, worker: PublicKey) -> Result<Option<OwnRecord>> {
        let rows = self.record_rows("SELECT * FROM records WHERE role = 'requester' AND worker = ?", [Text(worker)])?;
        Ok(rows.first().map(|row| row.record))
    }

    /// Up to `most` of those records that any process has touched after change `number`, the latest first.
    pub(crate) fn own_records_since(&self, number: u64, most: usize) -> Result<Vec<RecordRow>> {
        let sql = "SELECT * FROM records WHERE role = 'requester' AND change > ? ORDER BY change DESC LIMIT ?";
        self.record_rows(sql, (number, most))
    }

    /// The counts that this home's Oracle publishes.
    pub(crate) fn judged_workers(&self) -> Result<WorkerCounts> {
        let best = "SELECT * FROM records WHERE role = 'oracle' ORDER BY delivered DESC LIMIT ?";
        let latest = "SELECT * FROM records WHERE role = 'oracle' ORDER BY change DESC LIMIT ?";
        let mut rows = self.record_rows(best, [PLACES_FOR_THE_BEST])?;
        rows.extend(self.record_rows(latest, [WorkerCounts::MAX_WORKERS])?);
        let chosen = rows.iter().unique_by(|row| row.worker).take(WorkerCounts::MAX_WORKERS);
        Ok(WorkerCounts { workers: BTreeMap::from_iter(chosen.map(|row| (row.worker, row.record.count))) })
    }

    /// A row that is damaged is passed over.
    fn record_rows(&self, sql: &str, params: impl Params) -> Result<Vec<RecordRow>> {
        let read = |row: &Row| {
            let (_role, Text(worker), delivered, failed, Json(last), last_at, change): (String, _, _, _, _, u64, _) =
                row.try_into().ok()?;
            let record = OwnRecord { count: Count { delivered, failed }, last, last_at: last_at.into() };
            Some(RecordRow { worker, record, change })
        };
        self.database.read(|db| Ok(db.all(sql, params, |row| Ok(read(row)))?.into_iter().flatten().collect()))
    }
}
