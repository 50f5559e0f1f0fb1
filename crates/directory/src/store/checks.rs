//! Layer B's part of the store: which URLs are due, and what their probes showed.
//!
//! No binding is stored. It follows from the URL's last info and the signer's key whenever it is read, so a late probe
//! has no announcement to land on, and a failure cannot turn into "not bound".

use earnest_store::Sql;
use rusqlite::Result;

use super::{Db, MintRow};
use crate::counters::{BOUND, NOT_BOUND, UNKNOWN};
use crate::uptime::{HISTORY, PROBE_STANDS_FOR};
use crate::{FetchError, Probe};

pub const CHECK_EVERY: u64 = 15 * 60;
pub const BINDING_LIFETIME: u64 = 24 * 60 * 60;
const FIRST_BACK_OFF: u64 = 30;
const LONGEST_BACK_OFF: u64 = 60 * 60;
const _: () = assert!(PROBE_STANDS_FOR > LONGEST_BACK_OFF, "or a failing mint would have gaps in its history");

/// Seconds until the next probe, after this many failures in a row.
pub fn back_off(failures: u32) -> u64 {
    LONGEST_BACK_OFF.min(FIRST_BACK_OFF.saturating_mul(2u64.saturating_pow(failures.saturating_sub(1))))
}

impl Db<'_> {
    /// The URLs that are due: those that have answered before, then the untried, then those that fail, so that no
    /// flood of dead URLs keeps the mints that matter waiting.
    pub fn due(self, by: u64, most: usize) -> Result<Vec<String>> {
        let sql = "SELECT id FROM mints INDEXED BY mints_by_due WHERE due_at <= ?
            ORDER BY info IS NULL, problem IS NOT NULL, failures, reviews DESC, due_at, row LIMIT ?";
        self.all(sql, (by, most), |row| row.get(0))
    }

    pub fn count_due(self, by: u64) -> Result<u64> {
        self.only("SELECT count(*) FROM mints WHERE due_at <= ?", [by], |row| row.get(0))
    }

    pub fn record_probe(self, url: &str, probe: &Probe, now: u64) -> Result<()> {
        // Its last event may have been deleted meanwhile.
        let Some(mut mint) = self.mint(url)? else { return Ok(()) };
        let listers = mint.listers.unsigned_abs();
        mint.problem = probe.outcome.as_ref().err().map(ToString::to_string);
        if probe.outcome.is_err() {
            self.count(UNKNOWN, listers)?;
        }
        match &probe.outcome {
            Ok(fetched) => {
                let mut bound = 0;
                for key in fetched.info.named_keys() {
                    bound += u64::from(self.has_listed(&mint, key)?);
                }
                self.count(BOUND, bound)?;
                self.count(NOT_BOUND, listers - bound)?;
                mint.info = Some(fetched.info.clone());
                mint.info_at = Some(probe.at);
                mint.failures = 0;
                mint.failing_since = None;
                mint.due_at = Some(now + CHECK_EVERY);
                self.describe(&mut mint, now)?;
            }
            // That is our policy at work, and says nothing of the mint.
            Err(FetchError::NotDialled(_)) => {
                return self.save_mint(&MintRow { due_at: Some(now + LONGEST_BACK_OFF), ..mint });
            }
            // Nor does a proxy that is down, which may be back soon.
            Err(FetchError::Network(earnest_net::Fault::Proxy(_))) => {
                return self.save_mint(&MintRow { due_at: Some(now + FIRST_BACK_OFF), ..mint });
            }
            Err(_) => {
                // A cached failure that comes again counts once.
                if mint.checked_at < Some(probe.at) || mint.failures == 0 {
                    mint.failures += 1;
                }
                mint.failing_since.get_or_insert(probe.at);
                mint.due_at = Some(now + back_off(mint.failures));
            }
        }
        let latency = probe.outcome.as_ref().ok().map(|fetched| fetched.latency.as_millis() as u64);
        mint.checked_at = Some(probe.at);
        self.run("INSERT OR REPLACE INTO probes VALUES (?, ?, ?)", (mint.row, probe.at, latency))?;
        self.run("DELETE FROM probes WHERE mint = ? AND at < ?", (mint.row, now.saturating_sub(HISTORY)))?;
        self.save_mint(&mint)
    }
}
