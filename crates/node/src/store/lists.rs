//! Which bounties are in some condition, going by the columns that are derived from their states.

use earnest_protocol::{BountyId, Machine, Role, RoleState, Stage, Standing};
use earnest_store::{Sql, Text};
use nostr::{EventId, Timestamp};
use rusqlite::Row;

use super::{Store, seconds};
use crate::Result;

/// An unfunded bounty that has waited this many seconds has had its chance, since most selections come within a few.
const CHANCE_TO_BE_SELECTED: u64 = 60;
/// A younger bounty never gives way, since its Requester may be locking money for it.
const TIME_TO_LOCK: u64 = 10;
/// Several bounties are asked to give way, since one that is about to be funded does not.
const MOST_CANDIDATES: u32 = 8;

/// One role that this home has in a bounty.
#[derive(Debug, Clone, Copy)]
pub struct ListedRole {
    /// A number that is higher for a role that was stored later.
    pub number: u64,
    pub role: Role,
    pub bounty: BountyId,
}

impl Store {
    /// The bounties whose alarm has come, the longest overdue first.
    pub fn due<M: Machine>(&self, now: Timestamp) -> Result<Vec<BountyId>> {
        self.ids("SELECT id FROM queries WHERE role = ? AND wake_at <= ? ORDER BY wake_at", (M::ROLE, now.as_secs()))
    }

    /// The bounties with something to do and, if listening counts, those that wait for an event.
    pub fn with_effects<M: Machine>(&self, listening_counts: bool) -> Result<Vec<BountyId>> {
        let sql = "SELECT id FROM queries WHERE role = ?1 AND has_effects
            UNION SELECT id FROM queries WHERE ?2 AND role = ?1 AND awaits_events";
        self.ids(sql, (M::ROLE, listening_counts))
    }

    /// Whether this event is the bounty's request, or has changed it.
    pub fn has_taken<M: Machine>(&self, id: BountyId, event: EventId) -> Result<bool> {
        if event == id.0 {
            return self.value("SELECT count(*) FROM queries WHERE role = ? AND id = ?", (M::ROLE, Text(id)));
        }
        let sql = "SELECT count(*) FROM taken WHERE role = ? AND query = ? AND event = ?";
        self.value(sql, (M::ROLE, Text(id), event.as_bytes()))
    }

    /// The bounties that can move on now. It leaves out a settled bounty whose only alarm is still ahead.
    pub fn actionable<M: Machine>(&self, now: Timestamp) -> Result<Vec<BountyId>> {
        let sql = "SELECT id, rowid FROM queries WHERE role = ?1 AND standing IN ('unfunded', 'funded')
            UNION SELECT id, rowid FROM queries WHERE role = ?1 AND has_effects
            UNION SELECT id, rowid FROM queries WHERE role = ?1 AND wake_at <= ?2 ORDER BY 2";
        self.ids(sql, (M::ROLE, now.as_secs()))
    }

    /// The bounties of one standing that have an alarm due or something to do, oldest first.
    pub fn pressing<M: Machine>(&self, standing: Standing, now: Timestamp, most: u32) -> Result<Vec<BountyId>> {
        let sql = "SELECT id, rowid FROM queries INDEXED BY queries_with_effects
                WHERE role = ?1 AND has_effects AND standing = ?2
            UNION SELECT id, rowid FROM queries INDEXED BY queries_by_alarm
                WHERE role = ?1 AND wake_at <= ?3 AND standing = ?2
            ORDER BY 2 LIMIT ?4";
        self.ids(sql, (M::ROLE, <&str>::from(standing), now.as_secs(), most))
    }

    /// The bounties for which money is locked at a mint, or may be.
    pub fn unsettled<M: Machine>(&self) -> Result<Vec<BountyId>> {
        self.ids("SELECT id FROM queries WHERE role = ? AND standing IN ('funded', 'approved')", [M::ROLE])
    }

    pub fn funded<M: Machine>(&self) -> Result<Vec<BountyId>> {
        self.ids("SELECT id FROM queries WHERE role = ? AND standing = 'funded' ORDER BY rowid", [M::ROLE])
    }

    pub fn newest<M: Machine>(&self, most: u32) -> Result<Vec<BountyId>> {
        self.ids("SELECT id FROM queries WHERE role = ? ORDER BY rowid DESC LIMIT ?", (M::ROLE, most))
    }

    /// The newest roles with a number below `before`, but for the bounties of this home's surveys unless `with_surveys`.
    pub fn newest_roles(&self, before: Option<u64>, with_surveys: bool, most: u32) -> Result<Vec<ListedRole>> {
        let sql = "SELECT rowid, role, id FROM queries NOT INDEXED WHERE rowid < ?1 AND role != 'group'
                AND (?2 OR id NOT IN (SELECT query FROM survey_batches WHERE query IS NOT NULL))
            ORDER BY rowid DESC LIMIT ?3";
        let before = before.and_then(|number| number.try_into().ok()).unwrap_or(i64::MAX);
        let read = |row: &Row| {
            let (number, Text(role), Text(bounty)) = row.try_into().ok()?;
            Some(ListedRole { number, role, bounty })
        };
        let rows = |db: &rusqlite::Connection| db.all(sql, (before, with_surveys, most), |row| Ok(read(row)));
        self.database.read(|db| Ok(rows(db)?.into_iter().flatten().collect()))
    }

    /// The funded bounties that are at this stage, found without reading their states.
    pub fn funded_at<M: Machine>(&self, stage: Stage) -> Result<Vec<BountyId>> {
        let sql = "SELECT id FROM queries WHERE role = ?1 AND standing = 'funded' AND ?2 =
            (SELECT stage FROM timeline WHERE query = queries.id AND role = ?1 ORDER BY number DESC LIMIT 1)";
        self.ids(sql, (M::ROLE, Text(stage)))
    }

    /// The bounties that an Oracle has ruled on, the latest first.
    pub fn last_ruled(&self, most: u32) -> Result<Vec<BountyId>> {
        let sql = "SELECT query FROM timeline WHERE role = 'oracle' AND stage IN ('approved', 'rejected')
            ORDER BY number DESC LIMIT ?";
        self.ids(sql, [most])
    }

    /// Up to two bounties whose id begins with these digits, which is enough to see that they are ambiguous.
    pub fn ids_starting_with(&self, digits: &str) -> Result<Vec<BountyId>> {
        let sql = "SELECT DISTINCT id FROM queries WHERE role != 'group' AND substr(id, 1, length(?1)) = ?1 LIMIT 2";
        self.ids(sql, [digits])
    }

    pub fn count_unfunded<M: Machine>(&self) -> Result<usize> {
        self.value("SELECT count(*) FROM queries WHERE role = ? AND standing = 'unfunded'", [M::ROLE])
    }

    pub fn count_funded<M: Machine>(&self) -> Result<usize> {
        self.value("SELECT count(*) FROM queries WHERE role = ? AND standing = 'funded'", [M::ROLE])
    }

    /// The unfunded bounties that could give way to a newcomer, best first: those that have expired, those that would
    /// stay longer than it, and those that have had their chance.
    pub fn giving_way<M: Machine>(&self, newcomer: &RoleState<M>, now: Timestamp) -> Result<Vec<BountyId>> {
        let unfunded = |rule: &str, expiry: Timestamp, stored_before: Timestamp| {
            let sql = "SELECT id FROM queries WHERE role = ?1 AND standing = 'unfunded' AND stored_at < ?3";
            let params = (M::ROLE, seconds(expiry), seconds(stored_before), MOST_CANDIDATES);
            self.ids(&format!("{sql} AND {rule} LIMIT ?4"), params)
        };
        let expiry = newcomer.machine.expires_at();
        let expired = unfunded("expires_at < ?2 ORDER BY expires_at", now, Timestamp::max())?;
        let staying_longer = unfunded("expires_at > ?2 ORDER BY expires_at DESC", expiry, now - TIME_TO_LOCK)?;
        let passed_over = unfunded("expires_at > ?2 ORDER BY stored_at", 0.into(), now - CHANCE_TO_BE_SELECTED)?;
        Ok([expired, staying_longer, passed_over].concat())
    }

    /// The bounties that wait for an event, the funded ones first.
    pub fn awaiting<M: Machine>(&self) -> Result<Vec<BountyId>> {
        self.ids("SELECT id FROM queries WHERE role = ? AND awaits_events ORDER BY standing, stored_at DESC", [M::ROLE])
    }

    /// Whether the bounty was stored before `awake_at`, waits for an event, and has an alarm that is due.
    pub fn is_overdue<M: Machine>(&self, id: BountyId, now: Timestamp, awake_at: Timestamp) -> Result<bool> {
        let sql = "SELECT count(*) FROM queries
            WHERE role = ? AND id = ? AND awaits_events AND wake_at <= ? AND stored_at < ?";
        self.value(sql, (M::ROLE, Text(id), now.as_secs(), awake_at.as_secs()))
    }

    /// When the oldest bounty that still awaits an event was stored.
    pub fn awaiting_since<M: Machine>(&self) -> Result<Option<Timestamp>> {
        let sql = "SELECT min(stored_at) FROM queries WHERE role = ? AND awaits_events";
        Ok(self.value::<Option<u64>>(sql, [M::ROLE])?.map(Timestamp::from))
    }
}
