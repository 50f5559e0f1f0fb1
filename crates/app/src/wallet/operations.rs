//! The wallet's operations: how they are shown, and listing, redeeming and cancelling them.

use earnest_wallet::{Filter, OperationId, State, parse_mint_url};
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
    /// The preimage that proves that a payment has arrived.
    pub payment_preimage: Option<String>,
    /// Why it waits or has failed.
    #[serialize_always]
    pub explanation: Option<String>,
    /// Whether it adds to the balance.
    pub is_incoming: bool,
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
        let explanation = stored.explanation().map(str::to_owned);
        let is_incoming = stored.kind.is_incoming();
        Self { stored, token: None, invoice: None, payment_preimage: None, explanation, is_incoming }
    }
}

impl Operations {
    pub(crate) fn listed(operations: Vec<earnest_wallet::Operation>) -> Self {
        Self { operations: operations.into_iter().map(Operation::listed).collect() }
    }
}

impl Home {
    /// One operation, with its token or invoice.
    pub fn operation(&self, id: OperationId) -> Result<Operation> {
        Ok(Operation::in_full(self.wallet()?.operation(id)?))
    }

    /// Lists up to `limit` operations, newest first.
    pub fn history(&self, limit: usize) -> Result<Operations> {
        Ok(Operations::listed(self.wallet()?.history(limit)?))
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

    /// Hands back a deferred token, or takes back a send that is not yet claimed.
    pub async fn cancel_operation(&self, id: OperationId) -> Result<CancelledOperation> {
        let operations: Vec<_> = self.wallet()?.cancel(id).await?.into_iter().map(Operation::in_full).collect();
        let incoming = operations.iter().find(|operation| operation.is_incoming);
        let token = incoming.and_then(|operation| operation.token.clone());
        Ok(CancelledOperation { operations, token })
    }
}
