//! Our own payment requests, the payments that came for them, and the relays at which more may come.

use earnest_store::Json;
use rusqlite::{Params, Row};

use super::Db;
use crate::requests::{OwnRequest, RequestRelay, RequestState, RequestTerms};
use crate::{Error, Operation, OperationId, Result};

const SELECT: &str = "SELECT rowid, id, terms, created_at, closed_at, paid_by, paid_number FROM requests";

impl Db<'_> {
    pub fn add_request(&self, id: &str, terms: &RequestTerms) -> Result<()> {
        let now = self.store.now();
        self.run("INSERT INTO requests (id, terms, created_at) VALUES (?, ?, ?)", (id, Json(terms), now))?;
        terms.relays.iter().try_for_each(|relay| self.add_request_relay(relay, now))
    }

    /// Has a relay read from this time on, unless it is already to be read from an earlier one.
    pub fn add_request_relay(&self, url: &str, since: u64) -> Result<()> {
        let sql = "INSERT INTO request_relays VALUES (?1, ?2) ON CONFLICT DO UPDATE SET read_at = min(read_at, ?2)";
        self.run(sql, (url, since)).map(drop)
    }

    pub fn request(&self, id: &str) -> Result<OwnRequest> {
        self.requests("WHERE id = ?", [id])?.pop().ok_or(Error::NoSuchPaymentRequest)
    }

    pub fn latest_requests(&self, most: usize) -> Result<Vec<OwnRequest>> {
        self.requests("ORDER BY rowid DESC LIMIT ?", [i64::try_from(most).unwrap_or(i64::MAX)])
    }

    pub fn paid_request_count(&self) -> Result<u64> {
        Ok(self.one("SELECT coalesce(max(paid_number), 0) FROM requests", [], |row| row.get(0))?.unwrap_or(0))
    }

    pub fn requests_paid_after(&self, count: u64) -> Result<Vec<OwnRequest>> {
        self.requests("WHERE paid_number > ? ORDER BY paid_number", [count])
    }

    fn requests(&self, clause: &str, params: impl Params) -> Result<Vec<OwnRequest>> {
        let mut requests = self.all_readable("payment request", &format!("{SELECT} {clause}"), params, read_request)?;
        for mint in requests.iter_mut().flat_map(|request| &mut request.terms.mints) {
            *mint = self.current_url(mint)?;
        }
        Ok(requests)
    }

    pub fn cancel_request(&self, id: &str) -> Result<()> {
        self.run("UPDATE requests SET closed_at = ? WHERE id = ? AND closed_at IS NULL", (self.store.now(), id))
            .map(drop)
    }

    /// Marks the request that a finished receive came for as paid, if that is still open and the receive meets it.
    pub fn close_request_paid_by(&self, receive: &Operation) -> Result<()> {
        let of_receive = "WHERE id = (SELECT request FROM request_payments WHERE operation = ?) AND closed_at IS NULL";
        let Some(request) = self.requests(of_receive, [receive.id])?.pop() else { return Ok(()) };
        if request.terms.is_met_by(receive) {
            self.change_operation(receive.id, |paying| paying.details.description = request.terms.description.clone())?;
            let sql = "UPDATE requests SET closed_at = ?, paid_by = ?, paid_number = ? WHERE id = ?";
            self.run(sql, (self.store.now(), receive.id, self.paid_request_count()? + 1, request.id))?;
        }
        Ok(())
    }

    pub fn add_request_payment(&self, id: OperationId, request: Option<&str>, digest: Option<[u8; 32]>) -> Result<()> {
        self.run("INSERT INTO request_payments VALUES (?, ?, ?)", (id, request, digest)).map(drop)
    }

    pub fn has_request_payment(&self, digest: [u8; 32]) -> Result<bool> {
        self.exists("SELECT 1 FROM request_payments WHERE digest = ?", [digest])
    }

    /// The receives that came for a request, oldest first.
    pub fn payments_for(&self, request: &str) -> Result<Vec<Operation>> {
        let clause = "WHERE id IN (SELECT operation FROM request_payments WHERE request = ?) ORDER BY id";
        self.operations(clause, [request])
    }

    /// How many of the receives that came for a request have brought no money, or none yet.
    pub fn fruitless_payments_for(&self, request: &str) -> Result<usize> {
        let sql = "SELECT count(*) FROM request_payments JOIN operations ON id = operation
            WHERE request = ? AND state != 'finalized'";
        Ok(self.one(sql, [request], |row| row.get(0))?.unwrap_or(0))
    }

    /// How many receives that payers began since then have failed.
    pub fn failed_payments_since(&self, time: u64) -> Result<usize> {
        let sql = "SELECT count(*) FROM operations JOIN request_payments ON id = operation
            WHERE state = 'failed' AND created_at > ?";
        Ok(self.one(sql, [time], |row| row.get(0))?.unwrap_or(0))
    }

    pub fn request_relays(&self) -> Result<Vec<RequestRelay>> {
        self.all_readable("relay", "SELECT rowid, url, read_at FROM request_relays ORDER BY url", [], |row| {
            Ok(RequestRelay { url: row.get(1)?, read_at: row.get(2)? })
        })
    }

    pub fn set_relay_read_at(&self, url: &str, time: u64) -> Result<()> {
        self.run("UPDATE request_relays SET read_at = ? WHERE url = ?", (time, url)).map(drop)
    }

    /// Forgets a relay, unless a request that names it is open or was closed after `time`.
    pub fn forget_relay_unless_named_since(&self, url: &str, time: u64) -> Result<()> {
        let sql = "DELETE FROM request_relays WHERE url = ?1 AND NOT EXISTS (
            SELECT 1 FROM requests WHERE (closed_at IS NULL OR closed_at > ?2) AND instr(terms, json_quote(?1)))";
        self.run(sql, (url, time)).map(drop)
    }
}

fn read_request(row: &Row) -> rusqlite::Result<OwnRequest> {
    let closed_at: Option<u64> = row.get(4)?;
    let paid_by: Option<OperationId> = row.get(5)?;
    let state = match (closed_at, paid_by) {
        (None, _) => RequestState::Open,
        (Some(_), Some(_)) => RequestState::Paid,
        (Some(_), None) => RequestState::Cancelled,
    };
    let terms = row.get::<_, Json<_>>(2)?.0;
    Ok(OwnRequest {
        id: row.get(1)?,
        state,
        terms,
        created_at: row.get(3)?,
        closed_at,
        paid_by,
        paid_number: row.get(6)?,
    })
}
