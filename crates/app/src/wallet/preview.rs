//! What a send, a payment or a move would cost, to be shown before it is confirmed.

use earnest_wallet::{CurrencyUnit, FeeBound, MintUrl, OperationId, PaymentQuote};
use schemars::JsonSchema;
use serde::Serialize;

use super::spend::unit;
use crate::Result;

/// What a send, a payment or a move would bring and could cost. Nothing has been paid.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct PaymentPreview {
    /// The mint that pays.
    pub mint: String,
    /// The unit of the amounts.
    pub unit: String,
    /// What arrives.
    pub amount: u64,
    /// The most that the fees can come to. What is not used comes back.
    pub most_fee: u64,
    /// The amount and the most fee together.
    pub most_cost: u64,
    /// Whom or what it is for. It can hold the payee's own words.
    pub description: Option<String>,
    /// When it can no longer be paid.
    pub expires_at: Option<u64>,
    /// For a payment request whose token is made and was not delivered, that send. It costs nothing more.
    #[schemars(with = "Option<String>")]
    pub resend: Option<OperationId>,
}

impl PaymentPreview {
    pub(super) fn new(mint: &MintUrl, unit: &CurrencyUnit, amount: u64, most_fee: u64) -> Self {
        Self {
            mint: mint.to_string(),
            unit: unit.to_string(),
            amount,
            most_fee,
            most_cost: amount.saturating_add(most_fee),
            description: None,
            expires_at: None,
            resend: None,
        }
    }

    pub(super) fn of_quote(quote: &PaymentQuote) -> Self {
        Self {
            description: quote.description.clone(),
            expires_at: Some(quote.invoice.expires_at),
            ..Self::new(&quote.mint, &quote.unit, quote.amount.to_u64(), quote.most_fee.to_u64())
        }
    }

    /// Fails if the fees could pass a bound that the user has named. The default bound is only for fees that nobody sees.
    pub(super) fn within(self, max_fee: Option<u64>) -> Result<Self> {
        if let Some(allowed) = max_fee {
            FeeBound(allowed).check(self.most_fee, &unit(Some(&self.unit))?)?;
        }
        Ok(self)
    }
}
