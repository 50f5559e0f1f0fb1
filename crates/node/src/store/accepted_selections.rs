//! The selections that an Oracle keeps for a Requester or a Worker that has lost its home, and so its tokens.
//!
//! The role state is not enough, as it is erased at the locktime, when a returned escrow may still be unspent.

use std::any::Any;

use earnest_protocol::oracle::{Oracle, OracleStatus};
use earnest_protocol::{Machine, Party, RESTORABLE_FOR, RETAIN};
use earnest_store::{Json, Sql, Text};
use nostr::{Event, PublicKey, Timestamp};
use rusqlite::{Connection, Row};
use serde::{Deserialize, Serialize};

use super::{Store, seconds};
use crate::Result;

/// A selection with its request, as the endpoint gives it.
#[derive(Serialize, Deserialize)]
pub struct AcceptedSelection {
    /// Its place among all that this Oracle keeps, after which the next page begins.
    pub number: u64,
    pub request: Event,
    pub selection: Event,
}

impl AcceptedSelection {
    /// A page with fewer is the last.
    pub const PER_PAGE: usize = 32;
}

/// Brings the table up to a machine's new status. A further try replaces the one before, whose escrow is spent by then.
pub fn follow<M: Machine>(db: &Connection, machine: &M, now: Timestamp) -> Result<()> {
    let Some(oracle) = (machine as &dyn Any).downcast_ref::<Oracle>() else { return Ok(()) };
    let request = oracle.request();
    // The secret headers in such a selection have to be erased when its try ends.
    let Some(accepted) = oracle.accepted().filter(|_| !request.terms.has_login()) else { return Ok(()) };
    let selection = &accepted.sealed.selection;
    let is_approved = matches!(oracle.status(), OracleStatus::Approved { .. });
    let kept_until = if is_approved { selection.locktime + RETAIN } else { request.event.created_at + RESTORABLE_FOR };
    db.run("DELETE FROM accepted_selections WHERE kept_until < ?", [seconds(now)])?;
    let sql = "INSERT OR REPLACE INTO accepted_selections VALUES (NULL, ?, ?, ?, ?, ?, ?)";
    let row = (
        Text(oracle.id()),
        Text(request.author()),
        Text(selection.worker()),
        seconds(kept_until),
        Json(&request.event),
        Json(&accepted.sealed.event),
    );
    db.run(sql, row)?;
    Ok(())
}

impl Store {
    /// A page of the selections in which this key is the Requester or the Worker.
    pub(crate) fn accepted_selections(&self, party: PublicKey, after: u64) -> Result<Vec<AcceptedSelection>> {
        let sql = "SELECT number, request, selection FROM accepted_selections WHERE number IN (
                SELECT number FROM accepted_selections WHERE requester = ?1 AND number > ?2
                UNION SELECT number FROM accepted_selections WHERE worker = ?1 AND number > ?2
                ORDER BY number LIMIT ?3
            ) ORDER BY number";
        let read = |row: &Row| {
            let (number, Json(request), Json(selection)) = row.try_into()?;
            Ok(AcceptedSelection { number, request, selection })
        };
        self.database
            .read(|db| Ok(db.all(sql, (Text(party), after.min(i64::MAX as u64), AcceptedSelection::PER_PAGE), read)?))
    }
}
