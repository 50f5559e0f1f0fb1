//! Our own proofs, and the balances.

use std::collections::BTreeMap;

use cashu::{Amount, CurrencyUnit, Id, MintUrl, Proof, PublicKey};
use earnest_store::{Json, Text};
use rusqlite::Row;

use super::Db;
use crate::batch::y_of;
use crate::coins::Coin;
use crate::{Balance, BatchId, Error, Kind, Operation, OperationId, Profile, Result, State};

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
    /// The values of the columns `state` and `holder`.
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

    /// The holding of a proof in this state at its mint. `None` if it is spent.
    pub fn as_the_mint_says(state: cashu::State) -> Option<Self> {
        match state {
            cashu::State::Unspent => Some(Self::Spendable),
            cashu::State::Spent => None,
            _ => Some(Self::Pending),
        }
    }
}

impl Db<'_> {
    /// Stores a proof unless it is already here, and says whether it was new.
    pub fn add_proof(&self, mint: &MintUrl, unit: &CurrencyUnit, proof: &Proof, holding: Holding) -> Result<bool> {
        let y = y_of(&proof.secret).to_bytes();
        let (state, holder) = holding.columns();
        self.run("DELETE FROM proofs WHERE y = ? AND state = 'damaged'", [y])?;
        let row = (y, state, holder, Text(mint), Text(unit), Text(proof.keyset_id), proof.amount.to_u64(), Json(proof));
        Ok(self.run("INSERT OR IGNORE INTO proofs VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)? == 1)
    }

    /// Changes what a proof is doing, or with `None` forgets it. Nothing happens for one that is not ours.
    pub fn set_holding(&self, y: PublicKey, holding: Option<Holding>) -> Result<()> {
        let Some((state, holder)) = holding.map(Holding::columns) else {
            return self.run("DELETE FROM proofs WHERE y = ?", [y.to_bytes()]).map(drop);
        };
        self.run("UPDATE proofs SET state = ?, holder = ? WHERE y = ?", (state, holder, y.to_bytes())).map(drop)
    }

    /// Gives proofs of the balance the states that their mint shows. Those that are spent are written off.
    pub fn follow_the_mint<'p>(
        &self,
        mint: &MintUrl,
        proofs: impl Iterator<Item = (&'p Proof, cashu::State)>,
    ) -> Result<()> {
        let mut spent = BTreeMap::<String, Amount>::new();
        for (proof, state) in proofs {
            let y = y_of(&proof.secret);
            let holding = Holding::as_the_mint_says(state);
            let sql = "SELECT unit FROM proofs WHERE y = ?";
            if holding.is_none()
                && let Some(unit) = self.one(sql, [y.to_bytes()], |row| row.get(0))?
            {
                add(spent.entry(unit).or_default(), proof.amount);
            }
            self.set_holding(y, holding)?;
        }
        for (unit, amount) in spent {
            let cause = "it was spent elsewhere, by a wallet with the same words or a copy of this home";
            self.write_off(mint, &unit.parse().unwrap_or_default(), amount, cause)?;
        }
        Ok(())
    }

    /// Gives money that leaves the balance outside any operation a row, so that the history still adds up.
    fn write_off(&self, mint: &MintUrl, unit: &CurrencyUnit, amount: Amount, cause: &str) -> Result<()> {
        let mut loss = Operation::new(Kind::WriteOff, State::Finalized, mint, unit, amount);
        loss.cause = Some(cause.into());
        self.add_operation(loss, None).map(drop)
    }

    /// The keysets in which the wallet has any proof of this mint.
    pub fn keysets_held(&self, mint: &MintUrl) -> Result<Vec<Id>> {
        let sql = "SELECT min(rowid), keyset FROM proofs WHERE mint = ? GROUP BY keyset";
        self.all_readable("proof", sql, [Text(mint)], |row| row.get(1).map(|Text(id)| id))
    }

    pub fn own_proof(&self, mint: &MintUrl, y: PublicKey) -> Result<Option<(Holding, Proof)>> {
        let sql = "SELECT state, holder, proof FROM proofs WHERE y = ? AND mint = ? AND state != 'damaged'";
        self.one(sql, (y.to_bytes(), Text(mint)), |row| Ok((Holding::read(row)?, row.get::<_, Json<_>>(2)?.0)))
    }

    pub fn proofs_held(&self, mint: &MintUrl, holding: Holding) -> Result<Vec<Proof>> {
        let read = |row: &Row| row.get(1).map(|Json(proof)| proof);
        let (state, holder) = holding.columns();
        if let Some(holder) = holder {
            let sql = "SELECT rowid, proof FROM proofs WHERE state = ? AND holder = ?";
            return self.all_readable("proof", sql, (state, holder), read);
        }
        let sql = "SELECT rowid, proof FROM proofs WHERE state = ? AND mint = ?";
        self.all_readable("proof", sql, (state, Text(mint)), read)
    }

    pub fn has_sent_proofs(&self, send: OperationId) -> Result<bool> {
        self.exists("SELECT 1 FROM proofs WHERE state = 'sent' AND holder = ? LIMIT 1", [send])
    }

    /// The spendable proofs, without reading the proofs themselves. One of an expired keyset is
    /// left out, since it would make the mint refuse every swap that it is part of.
    pub fn coins(&self, mint: &MintUrl, unit: &CurrencyUnit, profile: &Profile) -> Result<Vec<Coin>> {
        let sql = "SELECT rowid, amount, keyset FROM proofs WHERE state = 'spendable' AND mint = ? AND unit = ?";
        let mut coins = self.all_readable("proof", sql, (Text(mint), Text(unit)), |row| {
            let Text(keyset) = row.get(2)?;
            let info = profile.keyset(keyset);
            let ppk = info.map_or(0, |info| info.input_fee_ppk);
            let is_old = info.is_none_or(|info| !info.active);
            Ok(Coin { row: row.get(0)?, amount: row.get(1)?, keyset, ppk, is_old })
        })?;
        let expired: Vec<_> = profile.expired().collect();
        coins.retain(|coin| !expired.contains(&coin.keyset));
        Ok(coins)
    }

    pub fn proofs_of(&self, coins: &[Coin]) -> Result<Vec<Proof>> {
        let proof = |coin: &Coin| {
            let stored = self.one("SELECT proof FROM proofs WHERE rowid = ?", [coin.row], |row| Ok(row.get(0).ok()))?;
            stored.flatten().map(|Json(proof)| proof).ok_or(Error::DamagedProof(coin.row))
        };
        coins.iter().map(proof).collect()
    }

    /// Keeps a damaged row from being spent. It is reported with every balance until a restore has made the proof anew.
    pub(super) fn set_damaged_proof_aside(&self, row: i64) -> Result<()> {
        self.report_unreadable("proof", row);
        let sql = "SELECT mint, unit, amount FROM proofs WHERE rowid = ? AND state = 'spendable'";
        if let Some((Text(mint), Text(unit), amount)) = self.one(sql, [row], |row| <(_, _, u64)>::try_from(row))? {
            self.write_off(&mint, &unit, amount.into(), "a stored proof is damaged; restoring the mint makes it anew")?;
        }
        self.run("UPDATE proofs SET state = 'damaged' WHERE rowid = ?", [row]).map(drop)
    }

    /// The balances by mint and unit. Sums are not taken in SQL, where a stranger's token could make them overflow.
    pub fn balances(&self) -> Result<Vec<Balance>> {
        for row in self.all("SELECT rowid FROM proofs WHERE state = 'damaged'", [], |row| row.get(0))? {
            self.report_unreadable("proof", row);
        }
        let mut balances = Balances::default();
        let sql = "SELECT min(rowid), state = 'spendable', mint, unit, amount, count(*) FROM proofs
            WHERE state IN ('spendable', 'reserved', 'pending') GROUP BY state, mint, unit, amount";
        let rows = self.all_readable("proof", sql, [], |row| <(i64, bool, _, _, u64, u64)>::try_from(row))?;
        for (_, is_spendable, Text(mint), Text(unit), amount, count) in rows {
            let balance = balances.of(&mint, &unit);
            let sum = if is_spendable { &mut balance.spendable } else { &mut balance.reserved };
            add(sum, amount.saturating_mul(count).into());
        }
        for operation in self.operations_in(State::Deferred)? {
            let balance = balances.of(&operation.mint, &operation.unit);
            add(&mut balance.deferred, operation.amount);
            if operation.is_at_risk() {
                add(&mut balance.at_risk, operation.amount);
            }
        }
        for operation in self.operations_in(State::Executing)? {
            if operation.kind.is_incoming() {
                add(&mut balances.of(&operation.mint, &operation.unit).reserved, operation.amount);
            }
        }
        // A trusted mint is listed even when it holds nothing.
        let mut empty = Vec::new();
        for mint in self.mints()? {
            self.subtract_expired(&mint, &mut balances)?;
            if balances.0.values().all(|balance| balance.mint != mint) {
                empty.push(empty_balance(mint, CurrencyUnit::Sat));
            }
        }
        Ok(balances.0.into_values().chain(empty).collect())
    }

    fn subtract_expired(&self, mint: &MintUrl, balances: &mut Balances) -> Result<()> {
        let profile = self.mint(mint)?.and_then(|trusted| trusted.profile).unwrap_or_default();
        let sql = "SELECT unit, amount FROM proofs WHERE state = 'spendable' AND mint = ? AND keyset = ?";
        for keyset in profile.expired() {
            for (unit, amount) in self.all(sql, (Text(mint), Text(keyset)), |row| row.try_into())? {
                if let Some(balance) = balances.0.get_mut(&(mint.to_string(), unit)) {
                    balance.spendable = balance.spendable.to_u64().saturating_sub(amount).into();
                    add(&mut balance.expired, amount.into());
                }
            }
        }
        Ok(())
    }
}

/// Balances by the names of their mint and unit.
#[derive(Default)]
struct Balances(BTreeMap<(String, String), Balance>);

impl Balances {
    fn of(&mut self, mint: &MintUrl, unit: &CurrencyUnit) -> &mut Balance {
        self.0.entry((mint.to_string(), unit.to_string())).or_insert_with(|| empty_balance(mint.clone(), unit.clone()))
    }
}

fn empty_balance(mint: MintUrl, unit: CurrencyUnit) -> Balance {
    let zero = Amount::ZERO;
    Balance { mint, unit, spendable: zero, deferred: zero, at_risk: zero, reserved: zero, expired: zero }
}

fn add(sum: &mut Amount, amount: Amount) {
    *sum = sum.to_u64().saturating_add(amount.to_u64()).into();
}
