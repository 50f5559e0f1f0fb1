//! The part of an operation that is stored as JSON.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::OperationId;

/// What only some kinds of operation need. It holds money and keys, so `Debug` shows none of it.
#[skip_serializing_none]
#[derive(derive_more::Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[debug("Details")]
#[serde(default)]
pub(crate) struct Details {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tokens: Vec<String>,
    pub invoice: Option<String>,
    /// What the mint gave as the preimage, which may be wrong.
    pub payment_preimage: Option<String>,
    pub description: Option<String>,
    /// Whom a payment or a move goes to, if that gives a new invoice each time.
    pub payee: Option<String>,
    /// For the payment of a move, the top-up that it pays.
    pub top_up: Option<OperationId>,
    /// The id of a top-up's mint quote. Whoever knows it can mint the proofs.
    pub quote: Option<String>,
    /// The key whose signature mints a locked quote (NUT-20).
    pub quote_key: Option<cashu::SecretKey>,
    /// The idempotency key of the call that began a receive or a payment. Only that call may be repeated.
    pub call: Option<String>,
    /// For a receive that is all or nothing, the sats that it had to bring.
    pub required: Option<u64>,
    /// When a mint quote expires, or by when a locked token has to be redeemed.
    pub deadline: Option<u64>,
    #[serde(skip_serializing_if = "is_zero")]
    pub taken_back: u64,
    #[serde(skip_serializing_if = "is_zero")]
    pub already_spent: u64,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub locked_to_us: bool,
    /// Some proof of it has no DLEQ proof that was checked, so only the mint can tell whether it is money.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_unproven: bool,
    /// A top-up that was cancelled while its invoice could still be paid. The mint is asked about it until that expires.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_watched: bool,
    /// The operation shares no swap with another.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub alone: bool,
    /// After a refused swap or a poll, a timer leaves the operation alone until then.
    pub retry_at: Option<u64>,
    /// When the mint last refused its proofs.
    pub refused_at: Option<u64>,
}

fn is_zero(amount: &u64) -> bool {
    *amount == 0
}
