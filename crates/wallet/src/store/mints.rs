//! Trusted mints, their keys, and our counters in their keysets.

use cashu::nut02::KeySetVersion;
use cashu::{Id, Keys, MintUrl};
use earnest_net::Source;
use earnest_store::{Json, Text};

use super::Db;
use crate::{Error, MintError, Profile, Result};

pub struct MintRow {
    pub source: Source,
    pub profile: Option<Profile>,
}

impl Db<'_> {
    pub fn mint(&self, url: &MintUrl) -> Result<Option<MintRow>> {
        self.one("SELECT typed_by_user, profile FROM mints WHERE url = ?", [Text(url)], |row| {
            let source = if row.get(0)? { Source::Configured } else { Source::Learnt };
            // A profile that is missing or damaged is fetched again.
            let profile = row.get(1).ok().map(|Json(profile)| Profile { read_at: self.store.now(), ..profile });
            Ok(MintRow { source, profile })
        })
    }

    pub fn mints(&self) -> Result<Vec<MintUrl>> {
        let sql = "SELECT rowid, url FROM mints ORDER BY rowid";
        self.all_readable("mint", sql, [], |row| row.get(1).map(|Text(url)| url))
    }

    pub fn trust(&self, url: &MintUrl, source: Source) -> Result<()> {
        let sql =
            "INSERT INTO mints VALUES (?1, ?2, NULL) ON CONFLICT DO UPDATE SET typed_by_user = max(typed_by_user, ?2)";
        self.run(sql, (Text(url), source == Source::Configured)).map(drop)
    }

    /// The URL at which the mint that was at this one is now.
    pub fn current_url(&self, url: &MintUrl) -> Result<MintUrl> {
        let moved = self.one("SELECT mint FROM former_urls WHERE url = ?", [Text(url)], |row| row.get(0))?;
        Ok(moved.map_or_else(|| url.clone(), |Text(current)| current))
    }

    /// The URLs that a mint has left.
    pub fn former_urls(&self, mint: &MintUrl) -> Result<Vec<MintUrl>> {
        self.all("SELECT url FROM former_urls WHERE mint = ?", [Text(mint)], |row| row.get(0).map(|Text(url)| url))
    }

    /// Lets a URL stand for itself again.
    pub fn forget_former_url(&self, url: &MintUrl) -> Result<()> {
        self.run("DELETE FROM former_urls WHERE url = ?", [Text(url)]).map(drop)
    }

    /// Moves a mint's trust, proofs, operations and open requests to its new URL.
    pub fn rename_mint(&self, old: &MintUrl, new: &MintUrl) -> Result<()> {
        let urls = || (Text(old), Text(new));
        self.forget_former_url(new)?;
        for table in ["proofs", "operations", "batches", "former_urls"] {
            self.run(&format!("UPDATE {table} SET mint = ?2 WHERE mint = ?1"), urls())?;
        }
        self.run("UPDATE OR REPLACE mints SET url = ?2, typed_by_user = 1 WHERE url = ?1", urls())?;
        self.run("INSERT OR REPLACE INTO former_urls VALUES (?1, ?2)", urls()).map(drop)
    }

    /// Forgets a trusted mint, unless anything at it would be stranded.
    pub fn untrust(&self, url: &MintUrl) -> Result<()> {
        self.mint(url)?.ok_or_else(|| Error::UntrustedMint(url.clone()))?;
        if self.payable_top_ups(url)?.iter().any(|top_up| !top_up.is_past_deadline) {
            return Err(Error::MintInUse("the invoice of a top-up there can still be paid"));
        }
        let unfinished =
            "SELECT 1 FROM operations WHERE state IN ('executing', 'pending') AND mint = ? AND kind != 'send'";
        let money = "SELECT 1 FROM proofs WHERE state IN ('spendable', 'reserved', 'pending') AND mint = ?";
        for (sql, why) in [
            (unfinished, "an operation there is not over"),
            (money, "the wallet holds money there. Sending all of it as a token leaves none"),
        ] {
            if self.one(sql, [Text(url)], |_| Ok(()))?.is_some() {
                return Err(Error::MintInUse(why));
            }
        }
        self.run("DELETE FROM mints WHERE url = ?", [Text(url)]).map(drop)
    }

    pub fn set_profile(&self, url: &MintUrl, profile: &Profile) -> Result<()> {
        self.run("UPDATE mints SET profile = ? WHERE url = ?", (Json(profile), Text(url))).map(drop)
    }

    pub fn keys(&self, keyset: Id) -> Result<Option<Keys>> {
        let stored = self.one("SELECT keys FROM keys WHERE keyset = ?", [Text(keyset)], |row| Ok(row.get(0).ok()))?;
        // Keys that are damaged are fetched again.
        Ok(stored.flatten().map(|Json(keys)| keys))
    }

    pub fn add_keys(&self, keyset: Id, keys: &Keys) -> Result<()> {
        self.run("INSERT OR REPLACE INTO keys VALUES (?, ?)", (Text(keyset), Json(keys))).map(drop)
    }

    /// Takes counters that no signed or open output uses, lowest first.
    pub fn take_counters(&self, keyset: Id, count: usize) -> Result<Vec<u32>> {
        let sql = "SELECT counter FROM free_counters WHERE keyset = ? ORDER BY counter LIMIT ?";
        let mut counters: Vec<u32> = self.all(sql, (Text(keyset), count), |row| row.get(0))?;
        self.run("DELETE FROM free_counters WHERE keyset = ? AND counter <= ?", (Text(keyset), counters.last()))?;
        let next = self.next_counter(keyset)?;
        let new_count = count - counters.len();
        counters.extend((next..).take(new_count));
        self.run("UPDATE counters SET next = next + ? WHERE keyset = ?", (new_count, Text(keyset)))?;
        Ok(counters)
    }

    /// The first counter that was never taken. It fails for a keyset that NUT-13 cannot tell from another: a mint could
    /// announce one to be shown our secrets.
    pub fn next_counter(&self, keyset: Id) -> Result<u32> {
        let derivation = match keyset.get_version() {
            KeySetVersion::Version00 => u32::from(keyset).to_string(),
            KeySetVersion::Version01 => keyset.to_string(),
        };
        self.run("INSERT OR IGNORE INTO counters VALUES (?, ?, 0)", (Text(keyset), derivation))?;
        let next = self.one("SELECT next FROM counters WHERE keyset = ?", [Text(keyset)], |row| row.get(0))?;
        next.ok_or(MintError::CollidingKeyset.into())
    }

    pub fn free_counter(&self, keyset: Id, counter: u32) -> Result<()> {
        self.run("INSERT OR IGNORE INTO free_counters VALUES (?, ?)", (Text(keyset), counter)).map(drop)
    }

    /// Retires a counter that the mint turns out to have signed.
    pub fn mark_counter_used(&self, keyset: Id, counter: u32) -> Result<()> {
        self.run("DELETE FROM free_counters WHERE keyset = ? AND counter = ?", (Text(keyset), counter))?;
        self.run("UPDATE counters SET next = max(next, ? + 1) WHERE keyset = ?", (counter, Text(keyset))).map(drop)
    }
}
