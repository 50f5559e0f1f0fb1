//! Each status that a bounty has had.

use earnest_protocol::message::MessageType;
use earnest_protocol::{BountyId, Inbound, Machine, Role, RoleStatus, Stage};
use earnest_store::{Json, Sql, Text};
use nostr::Timestamp;
use rusqlite::{Connection, Params, Row};

use super::Store;
use crate::Result;

/// One role has reached a status in a bounty.
#[derive(Debug, Clone)]
pub struct TimelineRow {
    /// A number that rises with each row, over all bounties of the home.
    pub number: u64,
    pub bounty: BountyId,
    pub role: Role,
    pub at: u64,
    pub stage: Stage,
    /// Rows from before schema 4 have no status, but its `sentence`.
    pub status: Option<RoleStatus>,
    pub sentence: String,
}

pub fn add<M: Machine>(db: &Connection, machine: &M, now: Timestamp) -> Result<()> {
    let status: RoleStatus = machine.status().into();
    let sql = "INSERT INTO timeline (role, query, at, stage, text, status) VALUES (?, ?, ?, ?, '', ?)";
    db.run(sql, (M::ROLE, Text(machine.id()), now.as_secs(), Text(status.stage()), Json(&status)))?;
    Ok(())
}

/// When the news came about that a Requester hears only now, if its event is dated before `long_ago`. That date is its
/// author's word, so it never takes a row behind the one before.
pub fn earlier_time<M: Machine>(
    db: &Connection,
    cause: Option<&Inbound>,
    long_ago: Timestamp,
) -> Result<Option<Timestamp>> {
    use MessageType::{Acceptance, Refusal, Verdict};
    let Some(inbound) = cause else { return Ok(None) };
    let dated = inbound.event().created_at;
    let is_news = matches!(inbound.message_type(), Acceptance | Refusal | MessageType::Result | Verdict);
    if M::ROLE != Role::Requester.into_str() || !is_news || dated >= long_ago {
        return Ok(None);
    }
    let sql = "SELECT max(at) FROM timeline WHERE query = ? AND role = ?";
    let last: Option<u64> = db.query_row(sql, (Text(inbound.bounty_id()), M::ROLE), |row| row.get(0))?;
    Ok(Some(dated.max(last.unwrap_or(0).into())))
}

impl Store {
    /// A bounty's rows over all of this home's roles in it, oldest first.
    pub fn timeline(&self, id: BountyId) -> Result<Vec<TimelineRow>> {
        self.timeline_rows("SELECT * FROM timeline WHERE query = ? ORDER BY number", [Text(id)])
    }

    pub(crate) fn timeline_after(&self, number: u64) -> Result<Vec<TimelineRow>> {
        self.timeline_rows("SELECT * FROM timeline WHERE number > ? ORDER BY number LIMIT 1000", [number])
    }

    pub(crate) fn last_timeline_number(&self) -> Result<u64> {
        self.value("SELECT coalesce(max(number), 0) FROM timeline", [])
    }

    /// A row that is damaged is passed over, so that it hides neither its bounty nor the rows after it.
    fn timeline_rows(&self, sql: &str, params: impl Params) -> Result<Vec<TimelineRow>> {
        let read = |row: &Row| {
            let (number, Text(role), Text(bounty), at, Text(stage), sentence, status): (_, _, _, _, _, _, Option<_>) =
                row.try_into().ok()?;
            Some(TimelineRow { number, bounty, role, at, stage, status: status.map(|Json(status)| status), sentence })
        };
        self.database.read(|db| Ok(db.all(sql, params, |row| Ok(read(row)))?.into_iter().flatten().collect()))
    }
}
