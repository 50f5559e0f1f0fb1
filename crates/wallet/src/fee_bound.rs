//! The most fee that a payment may cost, over Lightning or in ecash.

use cashu::CurrencyUnit;

use crate::invoice::in_unit;
use crate::{Error, Result};

/// The most that the fees of one payment may come to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FeeBound(pub u64);

impl FeeBound {
    /// The bound that the user has named. With none it is the most that is paid without anyone having seen it: 5% and
    /// 10 sats. Mints reserve 1% to 3%.
    pub(crate) fn named_or_default(named: Option<Self>, amount: u64, unit: &CurrencyUnit) -> Self {
        named.unwrap_or_else(|| Self(amount / 20 + in_unit(10_000, unit).map_or(10, u64::from)))
    }

    /// Fails if fees that can come to `most_fee` could pass the bound.
    pub fn check(self, most_fee: u64, unit: &CurrencyUnit) -> Result<()> {
        if most_fee > self.0 {
            return Err(Error::FeeTooHigh { most: most_fee.into(), allowed: self.0.into(), unit: unit.clone() });
        }
        Ok(())
    }
}
