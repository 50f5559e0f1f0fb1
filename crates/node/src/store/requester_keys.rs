//! The count of each week's Requester keys, which all processes of a home share.

use super::Store;
use crate::Result;

impl Store {
    /// Takes the week's next number, counted from 0.
    pub(crate) fn take_key_number(&self, week: u64) -> Result<u64> {
        let sql =
            "INSERT INTO requester_keys VALUES (?, 1) ON CONFLICT DO UPDATE SET used = used + 1 RETURNING used - 1";
        self.write(|db| Ok(db.prepare_cached(sql)?.query_row([week], |row| row.get(0))?))
    }

    /// Gives back a number whose key has signed nothing that was stored, unless a later one has been taken.
    pub(crate) fn give_back_key_number(&self, week: u64, number: u64) -> Result<()> {
        self.run("UPDATE requester_keys SET used = ?2 WHERE week = ?1 AND used = ?2 + 1", [week, number])
    }

    pub(crate) fn keys_used(&self, week: u64) -> Result<u64> {
        self.value("SELECT coalesce(max(used), 0) FROM requester_keys WHERE week = ?", [week])
    }

    /// Makes sure that no number below `used` is taken from now on.
    pub(crate) fn note_keys_used(&self, week: u64, used: u64) -> Result<()> {
        self.run(
            "INSERT INTO requester_keys VALUES (?1, ?2) ON CONFLICT DO UPDATE SET used = max(used, ?2)",
            [week, used],
        )
    }
}
