//! A mint quote, for a top-up, or a melt quote, for a payment, in the forms that mints of all ages give it.

use cashu::Amount;
use serde::Deserialize;

#[derive(Deserialize)]
pub struct QuoteReply {
    pub quote: String,
    pub request: Option<String>,
    pub amount: Option<Amount>,
    pub fee_reserve: Option<Amount>,
    pub expiry: Option<u64>,
    pub payment_preimage: Option<String>,
    state: Option<QuoteState>,
    /// What the newest mints give in place of `state`.
    amount_paid: Option<u64>,
    amount_issued: Option<u64>,
    /// What the oldest mints give in place of `state`.
    paid: Option<bool>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum QuoteState {
    #[serde(alias = "FAILED")]
    Unpaid,
    Paid,
    Issued,
    /// Whatever is not known to be over is taken to be under way.
    #[serde(other)]
    Pending,
}

impl QuoteReply {
    pub fn state(&self) -> QuoteState {
        match (self.state, self.amount_paid, self.paid) {
            (Some(state), ..) => state,
            (None, Some(0), _) | (None, None, Some(false)) => QuoteState::Unpaid,
            (None, Some(paid), _) if self.amount_issued >= Some(paid) => QuoteState::Issued,
            (None, Some(_), _) | (None, None, Some(true)) => QuoteState::Paid,
            (None, None, None) => QuoteState::Pending,
        }
    }

    /// Whether a top-up's proofs may have been issued. The oldest mints go on calling such a quote paid.
    pub fn may_be_issued(&self) -> bool {
        let says_only_paid = self.state.is_none() && self.amount_paid.is_none() && self.paid == Some(true);
        says_only_paid || self.state() == QuoteState::Issued
    }
}
