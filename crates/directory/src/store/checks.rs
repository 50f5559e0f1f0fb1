//! Layer B's part of the store: which URLs are due, and what their probes showed.
//!
//! No verdict is stored. It follows from the URL's last info and the signer's key whenever it is read, so a late probe
//! has no announcement to land on, and a failure cannot turn into "not bound".

use earnest_store::Sql;

use super::Db;
use crate::counters::{BOUND, NOT_BOUND, UNKNOWN};
use crate::{Error, FetchError, Probe};

pub const CHECK_EVERY: u64 = 15 * 60;
pub const BINDING_LIFETIME: u64 = 24 * 60 * 60;
const FIRST_BACK_OFF: u64 = 30;
const LONGEST_BACK_OFF: u64 = 60 * 60;
const HISTORY: u64 = 30 * 24 * 60 * 60;

/// Seconds until the next probe, after this many failures in a row.
pub fn back_off(failures: u32) -> u64 {
    LONGEST_BACK_OFF.min(FIRST_BACK_OFF.saturating_mul(2u64.saturating_pow(failures.saturating_sub(1))))
}

impl Db<'_> {
    /// Those that have answered before, then the untried, then those that fail, so that no flood of dead URLs keeps
    /// the mints that matter waiting.
    pub fn due(self, by: u64, most: usize) -> Result<Vec<String>, Error> {
        let sql = "SELECT id FROM mints INDEXED BY mints_by_due WHERE due_at <= ?
            ORDER BY info IS NULL, problem IS NOT NULL, failures, reviews DESC, due_at, row LIMIT ?";
        Ok(self.0.all(sql, (by, most), |row| row.get(0))?)
    }

    pub fn count_due(self, by: u64) -> Result<u64, Error> {
        Ok(self.0.one("SELECT count(*) FROM mints WHERE due_at <= ?", [by], |row| row.get(0))?.unwrap_or(0))
    }

    pub fn record_probe(self, url: &str, probe: &Probe, now: u64) -> Result<(), Error> {
        // Its last event may have been deleted meanwhile.
        let Some(mut mint) = self.mint(url)? else { return Ok(()) };
        let listers = mint.listers.unsigned_abs();
        let is_new = mint.checked_at < Some(probe.at);
        mint.problem = probe.outcome.as_ref().err().map(ToString::to_string);
        let latency = match &probe.outcome {
            Ok(answer) => {
                let voices =
                    answer.info.named_keys().into_iter().map(|key| self.voice((mint.row, false, key.to_bytes())));
                let bound = voices.collect::<Result<Vec<_>, _>>()?.iter().flatten().count() as u64;
                self.count(BOUND, bound)?;
                self.count(NOT_BOUND, listers - bound)?;
                (mint.info, mint.info_at, mint.failures, mint.failing_since) =
                    (Some(answer.info.clone()), Some(probe.at), 0, None);
                mint.due_at = Some(now + CHECK_EVERY);
                self.describe(&mut mint)?;
                Some(answer.latency.as_millis() as u64)
            }
            // That is our policy at work, and says nothing of the mint.
            Err(FetchError::NotDialled(_)) => {
                mint.due_at = Some(now + LONGEST_BACK_OFF);
                return self.count(UNKNOWN, listers).and(self.save_mint(&mint));
            }
            // Nor does a proxy that is down, which may be back soon.
            Err(FetchError::Network(earnest_net::Fault::Proxy(_))) => {
                mint.due_at = Some(now + FIRST_BACK_OFF);
                return self.count(UNKNOWN, listers).and(self.save_mint(&mint));
            }
            Err(_) => {
                self.count(UNKNOWN, listers)?;
                mint.failures += u32::from(is_new || mint.failures == 0);
                (mint.failing_since, mint.due_at) =
                    (mint.failing_since.or(Some(probe.at)), Some(now + back_off(mint.failures)));
                None
            }
        };
        mint.checked_at = Some(probe.at);
        self.0.run("INSERT OR REPLACE INTO probes VALUES (?, ?, ?)", (mint.row, probe.at, latency))?;
        self.0.run("DELETE FROM probes WHERE mint = ? AND at < ?", (mint.row, now.saturating_sub(HISTORY)))?;
        self.save_mint(&mint)
    }
}
