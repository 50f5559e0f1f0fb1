//! Bounds the size of `directory.db`. Keys cost nothing, so an allowance for each signer bounds nothing by itself.
//!
//! The strangers who were first seen last give way, so a flood pushes out nothing that was there before it.

use earnest_store::Sql;
use nostr::PublicKey;
use rusqlite::Result;

use super::Db;
use super::joins::Joins;

/// The usual limit in bytes, which holds over a million ordinary events.
pub const SIZE_LIMIT: u64 = 1 << 30;
/// The size is measured again after about this many events have been dropped.
const EVENTS_AT_A_TIME: usize = 200;

impl Db<'_> {
    pub(super) fn note_signer(self, author: [u8; 32]) -> Result<()> {
        self.run("INSERT OR IGNORE INTO signers (author) VALUES (?)", [author]).map(drop)
    }

    /// Marks keys that are no strangers to the user, and whose events are kept however full the directory is.
    pub fn mark_as_known(self, authors: &[PublicKey]) -> Result<()> {
        let sql = "INSERT INTO signers (author, is_known) VALUES (?, 1)
            ON CONFLICT DO UPDATE SET is_known = 1 WHERE NOT is_known";
        authors.iter().try_for_each(|author| self.run(sql, [author.to_bytes()]).map(drop))
    }

    /// If the pages in use exceed `limit`, frees a tenth of it, so that there is room for newcomers again.
    pub fn keep_within(self, limit: u64, now: u64) -> Result<()> {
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

    /// The size of the pages in use. Free ones are used again before the file grows, so they do not count.
    fn bytes_in_use(self) -> Result<u64> {
        let pragma = |name| self.pragma_query_value(None, name, |row| row.get::<_, u64>(0));
        Ok((pragma("page_count")? - pragma("freelist_count")?) * pragma("page_size")?)
    }

    /// Drops the signers seen last, and says how many. A mint that no event names any more goes too, with its probes.
    fn drop_latest_strangers(self, now: u64) -> Result<usize> {
        let sql = "SELECT author FROM signers WHERE NOT is_known ORDER BY row DESC LIMIT ?";
        let latest: Vec<[u8; 32]> = self.all(sql, [EVENTS_AT_A_TIME], |row| row.get(0))?;
        let mut joins = Joins::new(self);
        let mut signers = 0;
        let mut events = 0;
        for author in latest {
            for event in self.events("WHERE author = ?", [author])? {
                joins.remove(&event)?;
                events += 1;
            }
            events += self.run("DELETE FROM deletions WHERE author = ?", [author])?;
            self.run("DELETE FROM signers WHERE author = ?", [author])?;
            signers += 1;
            if events >= EVENTS_AT_A_TIME {
                break;
            }
        }
        joins.finish(now)?;
        Ok(signers)
    }
}
