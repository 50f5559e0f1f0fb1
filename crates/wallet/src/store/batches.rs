//! Requests to mints whose outcome is not yet stored.

use cashu::MintUrl;
use earnest_store::{Json, Text};

use super::Db;
use crate::batch::{Batch, Plan};
use crate::{BatchId, Result};

impl Db<'_> {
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
