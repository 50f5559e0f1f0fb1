//! Bounds the size of `directory.db`. Keys cost nothing, so an allowance for each signer bounds nothing by itself.
//!
//! The strangers who were first seen last give way, so a flood pushes out nothing that was there before it.

use earnest_store::Sql;
use nostr::PublicKey;

use super::Db;
use super::cache::{CACHED, EventRow};
use super::joins::Joins;
use crate::Error;

/// In bytes. It holds over a million ordinary events.
pub const SIZE_LIMIT: u64 = 1 << 30;
/// The size is measured again after about this many events have been dropped.
const EVENTS_AT_A_TIME: usize = 200;

impl Db<'_> {
    pub(super) fn note_signer(self, author: [u8; 32]) -> Result<(), Error> {
        self.0.run("INSERT OR IGNORE INTO signers (author) VALUES (?)", [author])?;
        Ok(())
    }

    /// Marks keys that are no strangers to the user, and whose events are kept however full the directory is.
    pub fn mark_as_known(self, authors: &[PublicKey]) -> Result<(), Error> {
        let sql = "INSERT INTO signers (author, is_known) VALUES (?, 1)
            ON CONFLICT DO UPDATE SET is_known = 1 WHERE NOT is_known";
        for author in authors {
            self.0.run(sql, [author.to_bytes()])?;
        }
        Ok(())
    }

    /// If the pages in use exceed `limit`, frees a tenth of it, so that there is room for newcomers again.
    pub fn keep_within(self, limit: u64, now: u64) -> Result<(), Error> {
        if self.bytes_in_use()? <= limit {
            return Ok(());
        }
        let mut dropped = 0;
        while self.bytes_in_use()? > limit - limit / 10 {
            match self.drop_latest_strangers(now)? {
                0 => break,
                signers => dropped += signers,
            }
        }
        if dropped > 0 {
            tracing::warn!("the directory is full, and has dropped the events of the {dropped} keys that it saw last");
        }
        Ok(())
    }

    /// Free pages are used again before the file grows, so they do not count.
    fn bytes_in_use(self) -> Result<u64, Error> {
        let pragma = |name| self.0.pragma_query_value(None, name, |row| row.get::<_, u64>(0));
        Ok((pragma("page_count")? - pragma("freelist_count")?) * pragma("page_size")?)
    }

    /// Gives the number of signers dropped. A mint that no event names any more goes too, with its probes.
    fn drop_latest_strangers(self, now: u64) -> Result<usize, Error> {
        let sql = "SELECT author FROM signers WHERE NOT is_known ORDER BY row DESC LIMIT ?";
        let latest: Vec<[u8; 32]> = self.0.all(sql, [EVENTS_AT_A_TIME], |row| row.get(0))?;
        let mut joins = Joins::new(self);
        let mut signers = 0;
        let mut events = 0;
        for author in latest {
            for event in self.0.all(&format!("{CACHED} WHERE author = ?"), [author], EventRow::read)? {
                joins.remove(&event)?;
                events += 1;
            }
            events += self.0.run("DELETE FROM deletions WHERE author = ?", [author])?;
            self.0.run("DELETE FROM signers WHERE author = ?", [author])?;
            signers += 1;
            if events >= EVENTS_AT_A_TIME {
                break;
            }
        }
        joins.finish(now)?;
        Ok(signers)
    }
}
