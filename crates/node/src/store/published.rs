//! The date of the last addressable event of each kind that this home has signed.

use nostr::{Kind, Timestamp};

use super::{Store, seconds};
use crate::Result;

impl Store {
    pub(crate) fn last_published(&self, kind: Kind) -> Result<Timestamp> {
        let sql = "SELECT coalesce(max(dated), 0) FROM published WHERE kind = ? AND dated > 0";
        Ok(self.value::<u64>(sql, [kind.as_u16()])?.into())
    }

    pub(crate) fn note_published(&self, kind: Kind, date: Timestamp) -> Result<()> {
        self.run("INSERT OR REPLACE INTO published VALUES (?, ?)", (kind.as_u16(), seconds(date)))
    }
}
