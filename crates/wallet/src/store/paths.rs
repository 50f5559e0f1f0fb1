//! The silences and the polls that keep all processes of a home within a mint's rate limits.
//!
//! Nutshell counts the requests on each path, and forgets them only after a minute with none. Even a refused request
//! starts that minute again.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use cashu::MintUrl;
use earnest_store::Text;

use super::Db;
use crate::Error;

/// After this long with no request on a path, a mint has forgotten the earlier ones.
pub const CLEARING_SILENCE: Duration = Duration::from_secs(65);
/// A longer `Retry-After` is cut to this, so that one wrong header cannot lock a mint away.
const LONGEST_SILENCE: Duration = Duration::from_secs(60 * 60);
/// Two fewer than Nutshell allows on a path, which leaves room for a user's own question.
const MOST_POLLS: u32 = 18;

impl Db<'_> {
    /// How much longer no request may go to this path.
    pub fn silence_left(&self, mint: &MintUrl, path: &str) -> Result<Option<Duration>, Error> {
        let sql = "SELECT silent_until FROM paths WHERE mint = ? AND path = ?";
        let silent_until = self.one(sql, (Text(mint), path), |row| row.get(0))?;
        Ok(silent_until.and_then(time_until))
    }

    /// Begins a silence, and gives its length.
    pub fn keep_silent(&self, mint: &MintUrl, path: &str, length: Duration) -> Result<Duration, Error> {
        let length = length.min(LONGEST_SILENCE);
        let sql = "INSERT INTO paths (mint, path, silent_until) VALUES (?1, ?2, ?3)
            ON CONFLICT DO UPDATE SET silent_until = ?3";
        self.run(sql, (Text(mint), path, now_in_millis() + millis(length)))?;
        Ok(length)
    }

    /// Counts one more poll of this path. If there have been too many in a row, it gives the time to wait instead.
    pub fn count_poll(&self, mint: &MintUrl, path: &str) -> Result<Option<Duration>, Error> {
        let now = now_in_millis();
        let cleared_before = now - millis(CLEARING_SILENCE);
        let sql = "DELETE FROM paths WHERE silent_until < ?1 AND polled_at NOT BETWEEN ?2 AND ?1";
        self.run(sql, (now, cleared_before))?;

        let sql = "SELECT polled_at FROM paths WHERE mint = ? AND path = ? AND polls >= ?";
        if let Some(polled_at) = self.one(sql, (Text(mint), path, MOST_POLLS), |row| row.get::<_, u64>(0))?
            && let Some(wait) = time_until(polled_at + millis(CLEARING_SILENCE))
        {
            return Ok(Some(wait));
        }
        self.count_request(mint, path).map(|()| None)
    }

    /// Counts a request that goes out however many there have been, since it too makes the mint's window last.
    pub fn count_request(&self, mint: &MintUrl, path: &str) -> Result<(), Error> {
        let sql = "INSERT INTO paths (mint, path, polls, polled_at) VALUES (?1, ?2, 1, ?3)
            ON CONFLICT DO UPDATE SET polls = polls + 1, polled_at = ?3";
        self.run(sql, (Text(mint), path, now_in_millis())).map(drop)
    }
}

/// `None` for a time that has passed, or that lies so far ahead that the clock must have been set back since.
fn time_until(time_in_millis: u64) -> Option<Duration> {
    let wait = Duration::from_millis(time_in_millis.checked_sub(now_in_millis())?);
    (!wait.is_zero() && wait <= LONGEST_SILENCE).then_some(wait)
}

fn now_in_millis() -> u64 {
    millis(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default())
}

fn millis(span: Duration) -> u64 {
    span.as_millis() as u64
}
