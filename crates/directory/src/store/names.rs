//! Each mint's name in the forms in which it is compared and searched, and since when it has had it.

use earnest_store::Sql;
use rusqlite::{Result, Transaction};

use super::{Db, MintRow};
use crate::names::{KnownMint, Namesake, Namesakes, name_key, search_form};

const NAMES_REMEMBERED: usize = 16;
const NAMESAKES_SHOWN: usize = 5;

impl Db<'_> {
    /// Stores the forms of the name that a mint now has.
    pub(super) fn note_name(self, mint: &MintRow, now: u64) -> Result<()> {
        let key = mint.name().and_then(name_key);
        let sql = "INSERT OR IGNORE INTO names SELECT ?1, ?2, ?3
            WHERE ?2 IS NOT NULL AND (SELECT count(*) FROM names WHERE mint = ?1) < ?4";
        if key != mint.name_key {
            self.run(sql, (mint.row, &key, now, NAMES_REMEMBERED))?;
            let sql = "UPDATE mints SET name_key = ?2,
                named_at = coalesce((SELECT seen_at FROM names WHERE mint = ?1 AND key = ?2), ?3) WHERE row = ?1";
            self.run(sql, (mint.row, &key, now))?;
        }
        self.run("UPDATE mints SET search_name = ? WHERE row = ?", (mint.name().map(search_form), mint.row)).map(drop)
    }

    pub fn namesakes(self, key: &str, known: &[KnownMint]) -> Result<Namesakes> {
        let listed = self.only("SELECT count(*) FROM mints WHERE name_key = ?", [key], |row| row.get(0))?;
        let sql = "SELECT id, nullif(named_at, 0) FROM mints WHERE name_key = ? ORDER BY named_at, id LIMIT ?";
        let earliest =
            self.all(sql, (key, NAMESAKES_SHOWN), |row| Ok(Namesake { id: row.get(0)?, seen_at: row.get(1)? }))?;
        let mut unlisted = Vec::new();
        for KnownMint { id, .. } in known.iter().filter(|mint| mint.name_key == key) {
            if !self.is_listed_under(id, key)? {
                unlisted.push(id.clone());
            }
        }
        Ok(Namesakes { listed, earliest, unlisted })
    }

    pub fn is_listed_under(self, mint: &str, key: &str) -> Result<bool> {
        self.only("SELECT count(*) FROM mints WHERE id = ? AND name_key = ?", [mint, key], |row| row.get(0))
    }
}

/// The migration to schema 3. SQL cannot work out the forms of the names that are already stored.
pub(super) fn add_names(db: &Transaction) -> Result<()> {
    db.execute_batch(include_str!("../../migrations/3.sql"))?;
    let sql = "SELECT row, coalesce(info ->> 'name', announced_name) AS name FROM mints WHERE name IS NOT NULL";
    for (row, name) in db.all(sql, [], |row| <(i64, String)>::try_from(row))? {
        let sql = "UPDATE mints SET name_key = ?, search_name = ? WHERE row = ?";
        db.run(sql, (name_key(&name), search_form(&name), row))?;
    }
    db.execute_batch("INSERT INTO names SELECT row, name_key, 0 FROM mints WHERE name_key IS NOT NULL")
}
