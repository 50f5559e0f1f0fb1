//! The wallet's operations: how they are shown, and listing, redeeming and cancelling them.

use earnest_protocol::BountyId;
use earnest_wallet::{Amount, Filter, Kind, OperationId, State, parse_mint_url};
use schemars::JsonSchema;
use serde::Serialize;
use serde_with::skip_serializing_none;

use crate::{CurrencyUnit, Home, Result};

/// One movement of money. Only an operation that is shown by itself has its token or invoice, since a token is money.
#[skip_serializing_none]
#[derive(Clone, Serialize, JsonSchema, derive_more::Deref)]
pub struct Operation {
    /// What the wallet has stored.
    #[deref]
    #[serde(flatten)]
    pub stored: earnest_wallet::Operation,
    /// Its token, but not that of a send which was claimed or taken back, and so is no longer money.
    pub token: Option<String>,
    /// The Lightning invoice of a top-up or a payment.
    pub invoice: Option<String>,
    /// The preimage that proves that a payment has arrived. It has been checked against the invoice.
    pub payment_preimage: Option<String>,
    /// Why it waits or has failed.
    #[serialize_always]
    pub explanation: Option<String>,
    /// Whether it adds to the balance.
    pub is_incoming: bool,
    /// What it has added to the balance or, with a minus, taken from it. These add up to what is spendable, reserved and expired.
    pub balance_change: i64,
    /// What a payment or a move was for. It can hold the payee's own words.
    pub description: Option<String>,
    /// When the invoice of a top-up that waits for its payment expires.
    pub expires_at: Option<u64>,
    /// The bounty whose money it locks or collects.
    pub bounty: Option<BountyId>,
    /// How much of a send was taken back.
    pub taken_back: Option<u64>,
    /// The mint's fee for taking back a pending send that is shown by itself.
    pub take_back_fee: Option<u64>,
    /// How much of an incoming token was spent before it came. It is not part of `amount`.
    pub already_spent: Option<u64>,
}

/// A list of operations.
#[derive(Serialize, JsonSchema)]
pub struct Operations {
    /// The operations, without their tokens and invoices.
    pub operations: Vec<Operation>,
}

/// What came of cancelling an operation.
#[derive(Serialize, JsonSchema)]
pub struct CancelledOperation<Shown = Operation> {
    /// The operation that was named, and then any that took its money back.
    pub operations: Vec<Shown>,
    /// For a deferred receive, its token, which the wallet will not redeem.
    pub token: Option<String>,
}

impl Operation {
    pub(crate) fn in_full(stored: earnest_wallet::Operation) -> Self {
        let is_still_money = stored.kind.is_incoming() || stored.state == State::Pending;
        Self {
            token: if is_still_money { stored.token().map(str::to_owned) } else { None },
            invoice: stored.invoice().map(str::to_owned),
            payment_preimage: stored.payment_preimage().map(str::to_owned),
            ..Self::listed(stored)
        }
    }

    pub(crate) fn listed(stored: earnest_wallet::Operation) -> Self {
        let unless_zero = |amount: Amount| Some(amount.to_u64()).filter(|amount| *amount > 0);
        Self {
            token: None,
            invoice: None,
            payment_preimage: None,
            explanation: stored.explanation(),
            is_incoming: stored.kind.is_incoming(),
            balance_change: stored.balance_change(),
            description: stored.description().map(str::to_owned),
            expires_at: stored.expires_at(),
            bounty: bounty_of(&stored),
            taken_back: unless_zero(stored.taken_back()),
            take_back_fee: None,
            already_spent: unless_zero(stored.already_spent()),
            stored,
        }
    }
}

/// The node stores each of a bounty's operations under a key in which one word is the bounty's id.
fn bounty_of(operation: &earnest_wallet::Operation) -> Option<BountyId> {
    if !matches!(operation.kind, Kind::Lock | Kind::Redeem | Kind::Fee | Kind::Refund) {
        return None;
    }
    operation.idempotency_key.as_ref()?.split(' ').find_map(|word| word.parse().ok())
}

impl Operations {
    pub(crate) fn listed(operations: Vec<earnest_wallet::Operation>) -> Self {
        Self { operations: operations.into_iter().map(Operation::listed).collect() }
    }
}

impl Home {
    /// One operation, with its token or invoice.
    pub fn operation(&self, id: OperationId) -> Result<Operation> {
        let wallet = self.wallet()?;
        let stored = wallet.operation(id)?;
        Ok(Operation { take_back_fee: wallet.reclaim_fee(&stored)?, ..Operation::in_full(stored) })
    }

    /// Lists up to `limit` operations, newest first.
    pub fn history(&self, limit: usize) -> Result<Operations> {
        Ok(Operations::listed(self.wallet()?.history(limit)?))
    }

    /// Like [`Self::history`], without the operations that [`Self::pending`] lists.
    pub fn ended_history(&self, limit: usize) -> Result<Operations> {
        Ok(Operations::listed(self.wallet()?.ended_history(limit)?))
    }

    /// Asks the mint whether a send has been claimed, which tells the mint who made the token.
    pub async fn check_send(&self, id: OperationId) -> Result<Operation> {
        Ok(Operation::listed(self.wallet()?.check_send(id).await?))
    }

    /// Lists the tokens that wait to be redeemed.
    pub fn deferred(&self) -> Result<Operations> {
        Ok(Operations::listed(self.wallet()?.deferred()?))
    }

    /// Lists all operations that are not over.
    pub fn pending(&self) -> Result<Operations> {
        Ok(Operations::listed(self.wallet()?.in_flight()?))
    }

    /// Swaps waiting tokens now, wherever they are worth more than the fee. A mint or a unit narrows that down.
    pub async fn redeem(&self, mint: Option<&str>, unit: Option<CurrencyUnit>) -> Result<Operations> {
        let mint = mint.map(parse_mint_url).transpose()?;
        Ok(Operations::listed(self.wallet()?.redeem(&Filter { mint, unit }).await?))
    }

    /// Hands back a deferred token, takes back a send that is not yet claimed, or stops waiting for a top-up.
    pub async fn cancel_operation(&self, id: OperationId) -> Result<CancelledOperation> {
        let operations: Vec<_> = self.wallet()?.cancel(id).await?.into_iter().map(Operation::in_full).collect();
        let incoming = operations.iter().find(|operation| operation.is_incoming);
        let token = incoming.and_then(|operation| operation.token.clone());
        Ok(CancelledOperation { operations, token })
    }
}
