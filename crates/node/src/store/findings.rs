//! What this home found when it checked the photos that it paid for.

use earnest_evidence::photo::PhotoFindings;
use earnest_protocol::BountyId;
use earnest_store::{Json, Sql, Text};
use nostr::{PublicKey, Timestamp};
use serde::{Deserialize, Serialize};

use super::Store;
use crate::{Error, Result};

/// A check that the photos of one result passed.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Finding {
    /// What was found in each file.
    pub photos: Vec<PhotoFindings>,
    /// Without a trust list, the signers were left to the Oracle.
    pub had_trust_list: bool,
}

impl Store {
    /// The finding on the evidence that any of these Oracles approved, with the time of the check.
    pub fn finding(&self, id: BountyId, oracles: &[PublicKey]) -> Result<Option<(Finding, Timestamp)>> {
        let sql = "SELECT finding, checked_at FROM findings WHERE query = ? AND oracle = ?";
        for oracle in oracles {
            // A damaged finding counts as none, so the check is made again.
            let read = |row: &rusqlite::Row| Ok(<(Json<Finding>, u64)>::try_from(row).ok());
            let stored = self.database.read(|db| Ok::<_, Error>(db.one(sql, (Text(id), Text(oracle)), read)?))?;
            if let Some((Json(finding), checked_at)) = stored.flatten() {
                return Ok(Some((finding, checked_at.into())));
            }
        }
        Ok(None)
    }

    pub fn add_finding(&self, id: BountyId, oracle: PublicKey, finding: &Finding, now: Timestamp) -> Result<()> {
        let row = (Text(id), Text(oracle), now.as_secs(), Json(finding));
        self.run("INSERT OR REPLACE INTO findings VALUES (?, ?, ?, ?)", row)
    }
}
