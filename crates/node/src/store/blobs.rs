//! The ciphertexts of results' attachments.

use earnest_protocol::{BountyId, Hash32, Machine};
use earnest_store::{Sql, Text};

use super::Store;
use crate::Result;

impl Store {
    /// Stores a blob, and says whether it is new. Past `allowance` bytes, the bounty's oldest blobs give way.
    pub fn add_blob<M: Machine>(&self, id: BountyId, bytes: &[u8], allowance: usize) -> Result<bool> {
        let row = (M::ROLE, Text(id), Hash32::of(bytes).0, bytes.len(), bytes);
        let trim = "DELETE FROM blobs WHERE rowid IN (SELECT rowid FROM
            (SELECT rowid, sum(size) OVER (ORDER BY rowid DESC) AS total FROM blobs WHERE role = ? AND query = ?) WHERE total > ?)";
        self.database.write(|db| {
            let added = db.run("INSERT OR IGNORE INTO blobs VALUES (?, ?, ?, ?, ?)", row)?;
            db.run(trim, (M::ROLE, Text(id), i64::try_from(allowance).unwrap_or(i64::MAX)))?;
            Ok(added == 1)
        })
    }

    pub fn blob_sizes<M: Machine>(&self, id: BountyId) -> Result<Vec<(Hash32, usize)>> {
        let sql = "SELECT hash, size FROM blobs WHERE role = ? AND query = ?";
        self.database.read(|db| Ok(db.all(sql, (M::ROLE, Text(id)), |row| Ok((Hash32(row.get(0)?), row.get(1)?)))?))
    }

    pub fn remove_blob<M: Machine>(&self, id: BountyId, hash: Hash32) -> Result<()> {
        self.run("DELETE FROM blobs WHERE role = ? AND hash = ? AND query = ?", (M::ROLE, hash.0, Text(id)))
    }

    pub fn blob<M: Machine>(&self, id: BountyId, hash: Hash32) -> Result<Option<Vec<u8>>> {
        let sql = "SELECT bytes FROM blobs WHERE role = ? AND hash = ? AND query = ?";
        self.database.read(|db| Ok(db.one(sql, (M::ROLE, hash.0, Text(id)), |row| row.get(0))?))
    }

    pub fn bounties_with_blob<M: Machine>(&self, hash: Hash32) -> Result<Vec<BountyId>> {
        self.ids("SELECT query FROM blobs WHERE role = ? AND hash = ?", (M::ROLE, hash.0))
    }

    /// The size of all of a role's blobs, less those of one bounty if `id` names one.
    pub fn blob_bytes_besides<M: Machine>(&self, id: Option<BountyId>) -> Result<u64> {
        let sql = "SELECT coalesce(sum(size), 0) FROM blobs WHERE role = ? AND query IS NOT ?";
        self.value(sql, (M::ROLE, id.map(Text)))
    }
}
