//! The ciphertexts of results' attachments.

use earnest_protocol::{BountyId, Hash32, Machine};
use earnest_store::{Sql, Text};

use super::Store;
use crate::Error;

impl Store {
    /// Past `allowance` bytes, the bounty's oldest blobs give way. `false` if it was there already.
    pub fn add_blob<M: Machine>(&self, query: BountyId, bytes: &[u8], allowance: usize) -> Result<bool, Error> {
        let (query, hash) = (Text(query), Hash32::of(bytes).0);
        self.database.write(|db| {
            let added = db.run("INSERT OR IGNORE INTO blobs VALUES (?, ?, ?, ?, ?)", (M::ROLE, &query, hash, bytes.len(), bytes))?;
            let sql = "DELETE FROM blobs WHERE rowid IN (SELECT rowid FROM
                (SELECT rowid, sum(size) OVER (ORDER BY rowid DESC) AS total FROM blobs WHERE role = ? AND query = ?) WHERE total > ?)";
            db.run(sql, (M::ROLE, &query, i64::try_from(allowance).unwrap_or(i64::MAX)))?;
            Ok(added == 1)
        })
    }

    pub fn blob_sizes<M: Machine>(&self, query: BountyId) -> Result<Vec<(Hash32, usize)>, Error> {
        let sql = "SELECT hash, size FROM blobs WHERE role = ? AND query = ?";
        self.database.read(|db| Ok(db.all(sql, (M::ROLE, Text(query)), |row| Ok((Hash32(row.get(0)?), row.get(1)?)))?))
    }

    pub fn remove_blob<M: Machine>(&self, query: BountyId, hash: Hash32) -> Result<(), Error> {
        let sql = "DELETE FROM blobs WHERE role = ? AND hash = ? AND query = ?";
        self.database.write(|db| Ok(db.run(sql, (M::ROLE, hash.0, Text(query))).map(drop)?))
    }

    pub fn blob<M: Machine>(&self, query: BountyId, hash: Hash32) -> Result<Option<Vec<u8>>, Error> {
        let sql = "SELECT bytes FROM blobs WHERE role = ? AND hash = ? AND query = ?";
        self.database.read(|db| Ok(db.one(sql, (M::ROLE, hash.0, Text(query)), |row| row.get(0))?))
    }

    pub fn queries_with_blob<M: Machine>(&self, hash: Hash32) -> Result<Vec<BountyId>, Error> {
        self.ids("SELECT query FROM blobs WHERE role = ? AND hash = ?", (M::ROLE, hash.0))
    }

    pub fn blob_bytes_besides<M: Machine>(&self, query: Option<BountyId>) -> Result<u64, Error> {
        self.value(
            "SELECT coalesce(sum(size), 0) FROM blobs WHERE role = ? AND query IS NOT ?",
            (M::ROLE, query.map(Text)),
        )
    }
}
