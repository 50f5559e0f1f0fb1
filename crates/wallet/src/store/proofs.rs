//! Our own proofs, and the balances.

use std::collections::BTreeMap;

use cashu::{Amount, CurrencyUnit, Id, MintUrl, Proof, PublicKey};
use earnest_store::{Json, Text};
use rusqlite::Row;

use super::Db;
use crate::coins::Coin;
use crate::{Balance, BatchId, Error, OperationId, Profile, State};

/// What one of our proofs is doing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Holding {
    Spendable,
    Reserved(BatchId),
    /// Handed out in a token, and not yet seen spent.
    Sent(OperationId),
    /// Being spent by another wallet with our seed.
    Pending,
}

impl Holding {
    fn columns(self) -> (&'static str, Option<i64>) {
        match self {
            Self::Spendable => ("spendable", None),
            Self::Reserved(batch) => ("reserved", Some(batch.0)),
            Self::Sent(operation) => ("sent", Some(operation.0)),
            Self::Pending => ("pending", None),
        }
    }

    fn read(row: &Row) -> rusqlite::Result<Self> {
        Ok(match row.get_ref(0)?.as_str()? {
            "spendable" => Self::Spendable,
            "reserved" => Self::Reserved(row.get(1)?),
            "sent" => Self::Sent(row.get(1)?),
            _ => Self::Pending,
        })
    }

    /// `None` for a proof that is spent.
    pub fn as_the_mint_says(state: cashu::State) -> Option<Self> {
        match state {
            cashu::State::Unspent => Some(Self::Spendable),
            cashu::State::Spent => None,
            _ => Some(Self::Pending),
        }
    }
}

impl Db<'_> {
    /// `false` if the proof is already here.
    pub fn add_proof(
        &self,
        mint: &MintUrl,
        unit: &CurrencyUnit,
        proof: &Proof,
        holding: Holding,
    ) -> Result<bool, Error> {
        let (y, (state, holder)) = (crate::batch::y_of(&proof.secret).to_bytes(), holding.columns());
        self.run("DELETE FROM proofs WHERE y = ? AND state = 'damaged'", [y])?;
        let row = (y, state, holder, Text(mint), Text(unit), Text(proof.keyset_id), proof.amount.to_u64(), Json(proof));
        Ok(self.run("INSERT OR IGNORE INTO proofs VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)? == 1)
    }

    /// `None` forgets the proof. Nothing happens for one that is not ours.
    pub fn set_holding(&self, y: PublicKey, holding: Option<Holding>) -> Result<(), Error> {
        match holding.map(Holding::columns) {
            Some((state, holder)) => {
                self.run("UPDATE proofs SET state = ?, holder = ? WHERE y = ?", (state, holder, y.to_bytes()))
            }
            None => self.run("DELETE FROM proofs WHERE y = ?", [y.to_bytes()]),
        }
        .map(drop)
    }

    pub fn own_proof(&self, mint: &MintUrl, y: PublicKey) -> Result<Option<(Holding, Proof)>, Error> {
        let sql = "SELECT state, holder, proof FROM proofs WHERE y = ? AND mint = ? AND state != 'damaged'";
        self.one(sql, (y.to_bytes(), Text(mint)), |row| Ok((Holding::read(row)?, row.get::<_, Json<_>>(2)?.0)))
    }

    pub fn proofs_held(&self, mint: &MintUrl, holding: Holding) -> Result<Vec<Proof>, Error> {
        let read = |row: &Row| row.get(1).map(|Json(proof)| proof);
        match holding.columns() {
            (state, None) => {
                let sql = "SELECT rowid, proof FROM proofs WHERE state = ? AND mint = ?";
                self.all_readable("proof", sql, (state, Text(mint)), read)
            }
            (state, Some(holder)) => {
                let sql = "SELECT rowid, proof FROM proofs WHERE state = ? AND holder = ?";
                self.all_readable("proof", sql, (state, holder), read)
            }
        }
    }

    pub fn has_sent_proofs(&self, send: OperationId) -> Result<bool, Error> {
        Ok(self.one("SELECT 1 FROM proofs WHERE state = 'sent' AND holder = ? LIMIT 1", [send], |_| Ok(()))?.is_some())
    }

    /// The spendable proofs, each with its keyset, without reading the proofs themselves. One of an expired keyset is
    /// left out, since it would make the mint refuse every swap that it is part of.
    pub fn coins(&self, mint: &MintUrl, unit: &CurrencyUnit, profile: &Profile) -> Result<Vec<(Coin, Id)>, Error> {
        let sql = "SELECT rowid, amount, keyset FROM proofs WHERE state = 'spendable' AND mint = ? AND unit = ?";
        let mut coins = self.all_readable("proof", sql, (Text(mint), Text(unit)), |row| {
            let Text(keyset) = row.get(2)?;
            let (ppk, is_old) = profile.keyset(keyset).map_or((0, true), |info| (info.input_fee_ppk, !info.active));
            Ok((Coin { row: row.get(0)?, amount: row.get(1)?, ppk, is_old }, keyset))
        })?;
        let expired: Vec<_> = profile.expired().collect();
        coins.retain(|(_, keyset)| !expired.contains(keyset));
        Ok(coins)
    }

    pub fn proofs_of(&self, coins: &[Coin]) -> Result<Vec<Proof>, Error> {
        let proof = |coin: &Coin| {
            let stored = self.one("SELECT proof FROM proofs WHERE rowid = ?", [coin.row], |row| Ok(row.get(0).ok()))?;
            stored.flatten().map(|Json(proof)| proof).ok_or(Error::DamagedProof(coin.row))
        };
        coins.iter().map(proof).collect()
    }

    /// The row is kept, and is reported with every balance until a restore has made the proof anew.
    pub(super) fn set_damaged_proof_aside(&self, row: i64) -> Result<(), Error> {
        self.report_unreadable("proof", row);
        self.run("UPDATE proofs SET state = 'damaged' WHERE rowid = ?", [row]).map(drop)
    }

    /// Sums are taken here rather than in SQL, where a stranger's token could make them overflow.
    pub fn balances(&self) -> Result<Vec<Balance>, Error> {
        for row in self.all("SELECT rowid FROM proofs WHERE state = 'damaged'", [], |row| row.get(0))? {
            self.report_unreadable("proof", row);
        }
        let mut balances = BTreeMap::new();
        let mut add = |mint: MintUrl, unit: CurrencyUnit, amount: u64, field: fn(&mut Balance) -> &mut Amount| {
            let (key, zero) = ((mint.to_string(), unit.to_string()), Amount::ZERO);
            let sum = field(balances.entry(key).or_insert(Balance {
                mint,
                unit,
                spendable: zero,
                deferred: zero,
                at_risk: zero,
                reserved: zero,
            }));
            *sum = sum.to_u64().saturating_add(amount).into();
        };
        let sql = "SELECT min(rowid), state = 'spendable', mint, unit, amount, count(*) FROM proofs
            WHERE state IN ('spendable', 'reserved', 'pending') GROUP BY state, mint, unit, amount";
        for (_, is_spendable, Text(mint), Text(unit), amount, count) in
            self.all_readable("proof", sql, [], |row| <(i64, bool, _, _, u64, u64)>::try_from(row))?
        {
            add(
                mint,
                unit,
                amount.saturating_mul(count),
                if is_spendable { |b| &mut b.spendable } else { |b| &mut b.reserved },
            );
        }
        for operation in self.operations_in(State::Deferred)? {
            let at_risk = if operation.is_at_risk() { operation.amount.to_u64() } else { 0 };
            add(operation.mint.clone(), operation.unit.clone(), at_risk, |b| &mut b.at_risk);
            add(operation.mint, operation.unit, operation.amount.to_u64(), |b| &mut b.deferred);
        }
        for operation in
            self.operations_in(State::Executing)?.into_iter().filter(|operation| operation.kind.is_incoming())
        {
            add(operation.mint, operation.unit, operation.amount.to_u64(), |b| &mut b.reserved);
        }
        for mint in self.mints()? {
            let sql = "SELECT unit, amount FROM proofs WHERE state = 'spendable' AND mint = ? AND keyset = ?";
            for keyset in self.mint(&mint)?.and_then(|trusted| trusted.profile).iter().flat_map(Profile::expired) {
                for (unit, amount) in
                    self.all(sql, (Text(&mint), Text(keyset)), |row| <(String, u64)>::try_from(row))?
                {
                    if let Some(held) = balances.get_mut(&(mint.to_string(), unit)) {
                        held.spendable = held.spendable.to_u64().saturating_sub(amount).into();
                    }
                }
            }
        }
        // A trusted mint is listed even when it holds nothing.
        let empty: Vec<_> =
            self.mints()?.into_iter().filter(|mint| balances.values().all(|held| held.mint != *mint)).collect();
        let zero = Amount::ZERO;
        let empty = empty.into_iter().map(|mint| Balance {
            mint,
            unit: CurrencyUnit::Sat,
            spendable: zero,
            deferred: zero,
            at_risk: zero,
            reserved: zero,
        });
        Ok(balances.into_values().chain(empty).collect())
    }
}
