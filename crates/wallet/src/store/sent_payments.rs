//! Our payments of other people's requests.

use rusqlite::Params;

use super::Db;
use crate::Result;

/// One payment of a request. It is stored before its token is made.
pub struct SentPayment {
    pub number: i64,
    /// A hash of the request's terms.
    pub request: [u8; 32],
    /// What the payee is to get after fees.
    pub amount: u64,
    pub is_delivered: bool,
}

impl SentPayment {
    /// The idempotency key of the send that makes its token.
    pub fn send_key(&self) -> String {
        format!("request payment {}", self.number)
    }
}

impl Db<'_> {
    pub fn add_sent_payment(&self, request: [u8; 32], amount: u64, call: Option<&str>) -> Result<SentPayment> {
        self.run("INSERT INTO sent_payments (request, amount, call) VALUES (?, ?, ?)", (request, amount, call))?;
        Ok(SentPayment { number: self.connection.last_insert_rowid(), request, amount, is_delivered: false })
    }

    pub fn sent_payment_of_call(&self, call: &str) -> Result<Option<SentPayment>> {
        self.sent_payment("WHERE call = ?", [call])
    }

    pub fn latest_sent_payment(&self, request: [u8; 32]) -> Result<Option<SentPayment>> {
        self.sent_payment("WHERE request = ? ORDER BY number DESC LIMIT 1", [request])
    }

    fn sent_payment(&self, clause: &str, params: impl Params) -> Result<Option<SentPayment>> {
        // Never passed over when it is damaged, or the request would be paid twice.
        self.one(&format!("SELECT number, request, amount, is_delivered FROM sent_payments {clause}"), params, |row| {
            let (number, request, amount, is_delivered) = row.try_into()?;
            Ok(SentPayment { number, request, amount, is_delivered })
        })
    }

    pub fn set_delivered(&self, payment: &SentPayment) -> Result<()> {
        self.run("UPDATE sent_payments SET is_delivered = 1 WHERE number = ?", [payment.number]).map(drop)
    }

    pub fn remove_sent_payment(&self, payment: &SentPayment) -> Result<()> {
        self.run("DELETE FROM sent_payments WHERE number = ?", [payment.number]).map(drop)
    }
}
