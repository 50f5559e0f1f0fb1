//! What the wallet holds at one mint and in one unit.

use cashu::{Amount, CurrencyUnit, MintUrl};
use serde::Serialize;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, schemars::JsonSchema)]
pub struct Balance {
    #[schemars(with = "String")]
    pub mint: MintUrl,
    #[schemars(with = "String")]
    pub unit: CurrencyUnit,
    #[schemars(with = "u64")]
    pub spendable: Amount,
    /// The face value of tokens that are stored and not yet swapped.
    #[schemars(with = "u64")]
    pub deferred: Amount,
    /// The part of `deferred` that its senders could still spend.
    #[schemars(with = "u64")]
    pub at_risk: Amount,
    /// In requests whose outcome is not yet known.
    #[schemars(with = "u64")]
    pub reserved: Amount,
    /// In keysets that have expired, for which the mint owes nothing any more.
    #[schemars(with = "u64")]
    pub expired: Amount,
}
