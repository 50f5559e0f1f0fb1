//! The silences and the polls that keep all processes of a home within a mint's rate limits.
//!
//! Nutshell counts the requests on each path, and forgets them only after a minute with none. Even a refused request
//! starts that minute again.

use std::time::Duration;

use cashu::MintUrl;
use earnest_store::Text;

use super::Db;
use crate::{MintError, Result};

/// After this long with no request on a path, a mint has forgotten the earlier ones.
pub const CLEARING_SILENCE: Duration = Duration::from_secs(65);
/// A `Retry-After` of 0 would have the wallet ask as fast as it can.
const SHORTEST_SILENCE: Duration = Duration::from_secs(1);
/// A longer `Retry-After` is cut to this, so that one wrong header cannot lock a mint away.
const LONGEST_SILENCE: Duration = Duration::from_secs(60 * 60);
/// Two fewer than Nutshell allows on a path, which leaves room for a user's own question.
const MOST_POLLS: u32 = 18;

impl Db<'_> {
    /// Fails while the mint's rate limit keeps this path silent.
    pub fn check_not_silenced(&self, mint: &MintUrl, path: &[&str]) -> Result<()> {
        let sql = "SELECT silent_until FROM paths WHERE mint = ? AND path = ?";
        // A silence that cannot be read is no reason to keep away from the mint.
        let silent_until = self.one(sql, (Text(mint), path.join("/")), |row| row.get(0)).unwrap_or(None);
        match silent_until.and_then(|time| self.time_until(time)) {
            Some(wait) => Err(MintError::RateLimited(wait).into()),
            None => Ok(()),
        }
    }

    /// Begins a silence, and gives its length.
    pub fn keep_silent(&self, mint: &MintUrl, path: &str, length: Duration) -> Result<Duration> {
        let length = length.clamp(SHORTEST_SILENCE, LONGEST_SILENCE);
        let sql = "INSERT INTO paths (mint, path, silent_until) VALUES (?1, ?2, ?3)
            ON CONFLICT DO UPDATE SET silent_until = ?3";
        self.run(sql, (Text(mint), path, millis(self.store.since_epoch() + length)))?;
        Ok(length)
    }

    /// Counts one more poll of this path. If there have been too many in a row, it gives the time to wait instead.
    pub fn count_poll(&self, mint: &MintUrl, path: &str) -> Result<Option<Duration>> {
        let now = millis(self.store.since_epoch());
        let cleared_before = now.saturating_sub(millis(CLEARING_SILENCE));
        let sql = "DELETE FROM paths WHERE silent_until < ?1 AND polled_at NOT BETWEEN ?2 AND ?1";
        self.run(sql, (now, cleared_before))?;

        let sql = "SELECT polled_at FROM paths WHERE mint = ? AND path = ? AND polls >= ?";
        let polled_at: Option<u64> = self.one(sql, (Text(mint), path, MOST_POLLS), |row| row.get(0))?;
        let wait = polled_at.and_then(|time| self.time_until(time + millis(CLEARING_SILENCE)));
        if wait.is_none() {
            self.count_request(mint, path)?;
        }
        Ok(wait)
    }

    /// Counts a request that goes out however many there have been, since it too makes the mint's window last.
    pub fn count_request(&self, mint: &MintUrl, path: &str) -> Result<()> {
        let sql = "INSERT INTO paths (mint, path, polls, polled_at) VALUES (?1, ?2, 1, ?3)
            ON CONFLICT DO UPDATE SET polls = polls + 1, polled_at = ?3";
        self.run(sql, (Text(mint), path, millis(self.store.since_epoch()))).map(drop)
    }

    /// The wait until a time, unless it has passed or lies so far ahead that the clock must have been set back since.
    fn time_until(&self, time_in_millis: u64) -> Option<Duration> {
        let wait = Duration::from_millis(time_in_millis.checked_sub(millis(self.store.since_epoch()))?);
        (!wait.is_zero() && wait <= LONGEST_SILENCE).then_some(wait)
    }
}

fn millis(span: Duration) -> u64 {
    span.as_millis() as u64
}
