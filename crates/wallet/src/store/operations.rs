//! Operations, and the events that their changes cause.

use cashu::{Amount, CurrencyUnit, MintUrl};
use earnest_store::{Json, Text};
use rusqlite::{Params, Row};

use super::Db;
use crate::operation::Details;
use crate::{DeferredReason, Error, Kind, Operation, OperationId, State};

const SELECT: &str =
    "SELECT id, kind, state, mint, unit, amount, fee, deferred_reason, cause, batch, part_of, created_at, details
    FROM operations";

impl Operation {
    /// It gets its id when it is stored.
    pub(crate) fn new(kind: Kind, state: State, mint: &MintUrl, unit: &CurrencyUnit, amount: Amount) -> Self {
        Self {
            id: OperationId::default(),
            kind,
            state,
            mint: mint.clone(),
            unit: unit.clone(),
            amount,
            fee: Amount::ZERO,
            deferred_reason: (state == State::Deferred).then_some(DeferredReason::Queued),
            cause: None,
            batch_id: None,
            part_of: None,
            created_at: crate::now(),
            details: Details::default(),
        }
    }

    pub(crate) fn enter(&mut self, state: State, cause: Option<String>) {
        self.deferred_reason = (state == State::Deferred).then_some(DeferredReason::Queued);
        (self.state, self.cause) = (state, cause);
    }
}

fn read(row: &Row) -> rusqlite::Result<Operation> {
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
        details: row.get::<_, Json<_>>(12)?.0,
    })
}

impl Db<'_> {
    pub fn add_operation(&self, mut new: Operation, idempotency_key: Option<&str>) -> Result<OperationId, Error> {
        let sql = "INSERT INTO operations
            (kind, state, mint, unit, amount, fee, deferred_reason, cause, batch, part_of, created_at, details, idempotency_key)
            VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
        let (kind, state, mint, unit, reason) =
            (Text(new.kind), Text(new.state), Text(&new.mint), Text(&new.unit), new.deferred_reason.map(Text));
        let (amount, fee, details) = (new.amount.to_u64(), new.fee.to_u64(), Json(&new.details));
        self.run(
            sql,
            (
                kind,
                state,
                mint,
                unit,
                amount,
                fee,
                reason,
                &new.cause,
                new.batch_id,
                new.part_of,
                new.created_at,
                details,
                idempotency_key,
            ),
        )?;
        new.id = OperationId(self.connection.last_insert_rowid());
        self.announce(&new);
        Ok(new.id)
    }

    pub fn change_operation(&self, id: OperationId, change: impl FnOnce(&mut Operation)) -> Result<Operation, Error> {
        let before = self.operation(id)?;
        let mut after = before.clone();
        change(&mut after);
        if after != before {
            let sql = "UPDATE operations
                SET state = ?, unit = ?, amount = ?, fee = ?, deferred_reason = ?, cause = ?, batch = ?, details = ? WHERE id = ?";
            let (state, unit, reason) = (Text(after.state), Text(&after.unit), after.deferred_reason.map(Text));
            self.run(
                sql,
                (
                    state,
                    unit,
                    after.amount.to_u64(),
                    after.fee.to_u64(),
                    reason,
                    &after.cause,
                    after.batch_id,
                    Json(&after.details),
                    id,
                ),
            )?;
        }
        if (after.state, after.deferred_reason) != (before.state, before.deferred_reason) {
            self.announce(&after);
        }
        Ok(after)
    }

    /// Lets the same call be made again after this operation came to nothing.
    pub fn release_key(&self, id: OperationId) -> Result<(), Error> {
        self.run("UPDATE operations SET idempotency_key = NULL WHERE id = ?", [id]).map(drop)
    }

    fn announce(&self, operation: &Operation) {
        if let Some(events) = self.events.as_ref().filter(|_| operation.deferred_reason != Some(DeferredReason::Queued))
        {
            events.borrow_mut().push(operation.clone().into());
        }
    }

    pub fn operation(&self, id: OperationId) -> Result<Operation, Error> {
        self.one(&format!("{SELECT} WHERE id = ?"), [id], read)?.ok_or(Error::NoSuchOperation(id))
    }

    pub fn operation_with_key(&self, idempotency_key: &str) -> Result<Option<Operation>, Error> {
        // Never passed over when it is damaged, or the call would be carried out twice.
        self.one(&format!("{SELECT} WHERE idempotency_key = ?"), [idempotency_key], read)
    }

    /// The operations that hold what was left over of this one's token.
    pub fn parts_of(&self, id: OperationId) -> Result<Vec<Operation>, Error> {
        self.operations("WHERE part_of = ? ORDER BY id", [id])
    }

    pub fn operations_in(&self, state: State) -> Result<Vec<Operation>, Error> {
        self.operations("WHERE state = ? ORDER BY id", [Text(state)])
    }

    pub fn operations_at(&self, mint: &MintUrl, state: State) -> Result<Vec<Operation>, Error> {
        self.operations("WHERE state = ? AND mint = ? ORDER BY id", (Text(state), Text(mint)))
    }

    /// Whether some token waits because this mint could not be reached.
    pub fn was_unreachable(&self, mint: &MintUrl) -> Result<bool, Error> {
        let sql = "SELECT 1 FROM operations WHERE state = 'deferred' AND mint = ? AND deferred_reason = ? LIMIT 1";
        Ok(self.one(sql, (Text(mint), Text(DeferredReason::MintUnreachable)), |_| Ok(()))?.is_some())
    }

    /// An operation, followed by those that were split off it.
    pub fn with_parts(&self, id: OperationId) -> Result<Vec<Operation>, Error> {
        Ok([vec![self.operation(id)?], self.parts_of(id)?].concat())
    }

    /// Whether any part of an incoming operation is still queued, or in a swap whose outcome is unknown.
    pub fn has_unswapped_part(&self, id: OperationId) -> Result<bool, Error> {
        Ok(self.with_parts(id)?.iter().any(|part| matches!(part.state, State::Deferred | State::Executing)))
    }

    pub fn operations_after(&self, id: OperationId) -> Result<Vec<Operation>, Error> {
        self.operations("WHERE id > ? ORDER BY id", [id])
    }

    pub fn history(&self, most: usize) -> Result<Vec<Operation>, Error> {
        self.operations("ORDER BY id DESC LIMIT ?", [i64::try_from(most).unwrap_or(i64::MAX)])
    }

    fn operations(&self, clause: &str, params: impl Params) -> Result<Vec<Operation>, Error> {
        self.all_readable("operation", &format!("{SELECT} {clause}"), params, read)
    }
}
