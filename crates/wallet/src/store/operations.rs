//! Operations, the events that their changes cause, and the batches whose outcome is not yet stored.

use cashu::MintUrl;
use earnest_store::{Json, Text};
use itertools::Itertools;
use rusqlite::{Params, Row, ToSql, params};

use super::Db;
use crate::batch::{Batch, Plan};
use crate::details::Details;
use crate::{BatchId, DeferredReason, Error, Operation, OperationId, Result, State, Wallet};

const ROWS_AT_ONCE: i64 = 1000;
const SELECT: &str =
    "SELECT id, kind, state, mint, unit, amount, fee, deferred_reason, cause, batch, part_of, created_at, details,
    coalesce(idempotency_key, (SELECT idempotency_key FROM operations whole WHERE whole.id = operations.part_of))
    FROM operations";

impl Wallet {
    /// The latest operations, newest first.
    pub fn history(&self, most: usize) -> Result<Vec<Operation>> {
        self.store.read(|db| db.operations("ORDER BY id DESC LIMIT ?", [i64::try_from(most).unwrap_or(i64::MAX)]))
    }

    /// The same, of the operations that are over.
    pub fn ended_history(&self, most: usize) -> Result<Vec<Operation>> {
        let clause = "WHERE state NOT IN ('deferred', 'executing', 'pending') ORDER BY id DESC LIMIT ?";
        self.store.read(|db| db.operations(clause, [i64::try_from(most).unwrap_or(i64::MAX)]))
    }

    /// The operations that were made after this one, oldest first.
    pub fn operations_after(&self, id: Option<OperationId>) -> Result<Vec<Operation>> {
        self.store.read(|db| db.operations("WHERE id > ? ORDER BY id", [id.unwrap_or_default()]))
    }

    /// All operations, oldest first. They are read in parts, so that a long history neither fills the memory nor holds up
    /// a payment.
    pub fn whole_history(&self) -> Result<impl Iterator<Item = Result<Operation>> + '_> {
        let newest = self.operation_before_the_latest(0)?.unwrap_or_default();
        let read_part = move |first: i64| {
            let last = (first + ROWS_AT_ONCE - 1).min(newest.0);
            self.store.read(|db| db.operations("WHERE id BETWEEN ? AND ? ORDER BY id", [first, last]))
        };
        Ok((1..=newest.0).step_by(ROWS_AT_ONCE as usize).map(read_part).flatten_ok())
    }

    /// The newest operation that is not among the latest `count`.
    pub fn operation_before_the_latest(&self, count: usize) -> Result<Option<OperationId>> {
        let sql = "SELECT id FROM operations ORDER BY id DESC LIMIT 1 OFFSET ?";
        self.store.read(|db| db.one(sql, [i64::try_from(count).unwrap_or(i64::MAX)], |row| row.get(0)))
    }

    /// Tokens that are stored and not yet swapped.
    pub fn deferred(&self) -> Result<Vec<Operation>> {
        self.store.read(|db| db.operations_in(State::Deferred))
    }

    /// The operations that are not over, deferred tokens included.
    pub fn in_flight(&self) -> Result<Vec<Operation>> {
        self.store.read(|db| db.operations("WHERE state IN ('deferred', 'executing', 'pending') ORDER BY id", []))
    }
}

impl Db<'_> {
    pub fn add_operation(&self, mut new: Operation, idempotency_key: Option<&str>) -> Result<OperationId> {
        // What is left over of a token has waited for as long as the token has.
        if new.part_of.is_none() {
            new.created_at = self.store.now();
        }
        let sql = "INSERT INTO operations
            (state, unit, amount, fee, deferred_reason, cause, batch, details, kind, mint, part_of, created_at, idempotency_key)
            VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
        let fixed = params![Text(new.kind), Text(&new.mint), new.part_of, new.created_at, idempotency_key];
        self.write_operation(sql, &new, fixed)?;
        new.id = OperationId(self.connection.last_insert_rowid());
        self.announce(&new);
        Ok(new.id)
    }

    pub fn change_operation(&self, id: OperationId, change: impl FnOnce(&mut Operation)) -> Result<Operation> {
        let before = self.operation(id)?;
        let mut after = before.clone();
        change(&mut after);
        if after != before {
            let sql = "UPDATE operations
                SET state = ?, unit = ?, amount = ?, fee = ?, deferred_reason = ?, cause = ?, batch = ?, details = ? WHERE id = ?";
            self.write_operation(sql, &after, params![id])?;
        }
        if after.state != before.state || after.deferred_reason != before.deferred_reason {
            self.announce(&after);
        }
        Ok(after)
    }

    pub fn set_state(&self, id: OperationId, state: State, cause: Option<String>) -> Result<()> {
        self.change_operation(id, |operation| operation.enter(state, cause)).map(drop)
    }

    /// Runs a statement whose parameters are the operation's columns that can change, and then `others`.
    fn write_operation(&self, sql: &str, operation: &Operation, others: &[&dyn ToSql]) -> Result<()> {
        let Operation { state, unit, amount, fee, deferred_reason, cause, batch_id, details, .. } = operation;
        let reason = deferred_reason.map(Text);
        let changing =
            params![Text(state), Text(unit), amount.to_u64(), fee.to_u64(), reason, cause, batch_id, Json(details)];
        self.run(sql, [changing, others].concat().as_slice()).map(drop)
    }

    fn read_operation(&self, row: &Row) -> rusqlite::Result<Operation> {
        let Json::<Details>(details) = row.get(12)?;
        Ok(Operation {
            id: row.get(0)?,
            kind: row.get::<_, Text<_>>(1)?.0,
            state: row.get::<_, Text<_>>(2)?.0,
            mint: row.get::<_, Text<_>>(3)?.0,
            unit: row.get::<_, Text<_>>(4)?.0,
            amount: row.get::<_, u64>(5)?.into(),
            fee: row.get::<_, u64>(6)?.into(),
            deferred_reason: row.get::<_, Option<Text<_>>>(7)?.map(|reason| reason.0),
            cause: row.get(8)?,
            batch_id: row.get(9)?,
            part_of: row.get(10)?,
            created_at: row.get(11)?,
            is_ours_alone: details.locked_to_us && details.deadline.is_none_or(|deadline| self.store.now() < deadline),
            is_past_deadline: details.deadline.is_some_and(|deadline| deadline < self.store.now()),
            details,
            idempotency_key: row.get(13)?,
        })
    }

    /// Lets the same call be made again after this operation came to nothing.
    pub fn release_key(&self, id: OperationId) -> Result<()> {
        self.set_key(id, None)
    }

    pub fn set_key(&self, id: OperationId, idempotency_key: Option<&str>) -> Result<()> {
        self.run("UPDATE operations SET idempotency_key = ? WHERE id = ?", (idempotency_key, id)).map(drop)
    }

    fn announce(&self, operation: &Operation) {
        if let Some(events) = self.events
            && operation.deferred_reason != Some(DeferredReason::Queued)
        {
            events.borrow_mut().push(operation.clone().into());
        }
    }

    pub fn operation(&self, id: OperationId) -> Result<Operation> {
        self.one(&format!("{SELECT} WHERE id = ?"), [id], |row| self.read_operation(row))?
            .ok_or(Error::NoSuchOperation(id))
    }

    pub fn operation_with_key(&self, idempotency_key: &str) -> Result<Option<Operation>> {
        // Never passed over when it is damaged, or the call would be carried out twice.
        self.one(&format!("{SELECT} WHERE idempotency_key = ?"), [idempotency_key], |row| self.read_operation(row))
    }

    /// The operations that hold what was left over of this one's token.
    pub fn parts_of(&self, id: OperationId) -> Result<Vec<Operation>> {
        self.operations("WHERE part_of = ? ORDER BY id", [id])
    }

    pub fn operations_in(&self, state: State) -> Result<Vec<Operation>> {
        self.operations("WHERE state = ? ORDER BY id", [Text(state)])
    }

    pub fn operations_at(&self, mint: &MintUrl, state: State) -> Result<Vec<Operation>> {
        self.operations("WHERE state = ? AND mint = ? ORDER BY id", (Text(state), Text(mint)))
    }

    pub fn open_payments_and_top_ups(&self) -> Result<Vec<Operation>> {
        self.operations("WHERE state IN ('executing', 'pending') AND kind IN ('pay', 'top-up') ORDER BY id", [])
    }

    /// The top-ups at a mint whose invoices may yet be paid, cancelled ones included.
    pub fn payable_top_ups(&self, mint: &MintUrl) -> Result<Vec<Operation>> {
        let clause = "WHERE state IN ('pending', 'cancelled') AND mint = ? AND kind = 'top-up' ORDER BY id";
        let mut top_ups = self.operations(clause, [Text(mint)])?;
        top_ups.retain(|top_up| top_up.state == State::Pending || top_up.details.is_watched);
        Ok(top_ups)
    }

    /// Whether a mint has ever signed an output of this wallet's.
    pub fn has_been_issued_to(&self, mint: &MintUrl) -> Result<bool> {
        self.exists(
            "SELECT 1 FROM operations WHERE state = 'finalized' AND mint = ? AND amount > fee LIMIT 1",
            [Text(mint)],
        )
    }

    /// Whether some token waits because this mint could not be reached.
    pub fn was_unreachable(&self, mint: &MintUrl) -> Result<bool> {
        let sql = "SELECT 1 FROM operations WHERE state = 'deferred' AND mint = ? AND deferred_reason = ? LIMIT 1";
        self.exists(sql, (Text(mint), Text(DeferredReason::MintUnreachable)))
    }

    /// An operation, followed by those that were split off it.
    pub fn with_parts(&self, id: OperationId) -> Result<Vec<Operation>> {
        Ok([vec![self.operation(id)?], self.parts_of(id)?].concat())
    }

    /// Whether any part of an incoming operation is still queued, or in a swap whose outcome is unknown.
    pub fn has_unswapped_part(&self, id: OperationId) -> Result<bool> {
        Ok(self.with_parts(id)?.iter().any(|part| matches!(part.state, State::Deferred | State::Executing)))
    }

    pub(super) fn operations(&self, clause: &str, params: impl Params) -> Result<Vec<Operation>> {
        self.all_readable("operation", &format!("{SELECT} {clause}"), params, |row| self.read_operation(row))
    }

    pub fn add_batch(&self, mint: &MintUrl, plan: Plan) -> Result<Batch> {
        // Stored as unanswered, since a crash from here on hides whether it left.
        let sql = "INSERT INTO batches (mint, plan, unanswered_at) VALUES (?, ?, ?)";
        self.run(sql, (Text(mint), Json(&plan), self.store.now()))?;
        Ok(Batch { id: BatchId(self.connection.last_insert_rowid()), plan, unanswered_at: None })
    }

    pub fn batches_at(&self, mint: &MintUrl) -> Result<Vec<Batch>> {
        let sql = "SELECT id, plan, unanswered_at FROM batches WHERE mint = ? ORDER BY id";
        self.all_readable("open request", sql, [Text(mint)], |row| {
            Ok(Batch { id: row.get(0)?, plan: row.get::<_, Json<_>>(1)?.0, unanswered_at: row.get(2)? })
        })
    }

    pub fn set_unanswered_at(&self, id: BatchId, time: u64) -> Result<()> {
        self.run("UPDATE batches SET unanswered_at = ? WHERE id = ?", (time, id)).map(drop)
    }

    pub fn remove_batch(&self, id: BatchId) -> Result<()> {
        self.run("DELETE FROM batches WHERE id = ?", [id]).map(drop)
    }
}
