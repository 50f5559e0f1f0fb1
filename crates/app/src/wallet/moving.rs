//! Moving sats between two trusted mints over Lightning.

use earnest_node::IdempotentCall;
use earnest_wallet::{FeeBound, MoveQuote, parse_mint_url};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::spend::chosen_amount;
use crate::{Home, Operation, PaymentPreview, Result};

/// Sats to move from one trusted mint to another.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewMove {
    /// How much arrives. The fees come on top.
    pub amount: Option<u64>,
    /// In place of `amount`: as much as the first mint's balance covers with all fees.
    #[serde(default)]
    pub all: bool,
    /// The mint that the money leaves.
    pub from: String,
    /// The mint at which it arrives.
    pub to: String,
    /// The most that the fees may come to, by default 5% and 10 sats.
    pub max_fee: Option<u64>,
}

/// A move that only waits for its owner's yes.
pub struct PlannedMove {
    /// What to show them.
    pub preview: PaymentPreview,
    quote: MoveQuote,
}

/// The two operations of a move.
#[derive(Serialize, JsonSchema)]
pub struct Moved {
    /// The payment at the first mint.
    pub payment: Operation,
    /// The top-up at the second. The money has arrived once it is `finalized`, which recovery sees to.
    pub top_up: Operation,
}

impl Home {
    /// Asks both mints what a move can cost. Nothing is moved.
    pub async fn plan_move(&self, new: &NewMove) -> Result<PlannedMove> {
        let quote = self.quote_move(new).await?;
        self.wallet()?.check_none_is_open(&quote.payment)?;
        Ok(PlannedMove { preview: PaymentPreview::of_quote(&quote.payment).within(new.max_fee)?, quote })
    }

    async fn quote_move(&self, new: &NewMove) -> Result<MoveQuote> {
        let amount = chosen_amount(new.amount, new.all)?;
        Ok(self.wallet()?.quote_move(&parse_mint_url(&new.from)?, &parse_mint_url(&new.to)?, amount).await?)
    }

    /// Moves for no more than the preview says.
    pub async fn move_as_planned(&self, PlannedMove { preview, quote }: PlannedMove) -> Result<Moved> {
        Ok(self.wallet()?.move_quoted(&quote, Some(FeeBound(preview.most_fee)), None).await?.into())
    }

    /// Moves without a preview. Repeating the call with its idempotency key goes on with the same move.
    pub async fn move_money(&self, new: NewMove, idempotency_key: Option<String>) -> Result<Moved> {
        let wallet = self.wallet()?;
        let call = idempotency_key.map(|key| IdempotentCall::new(key, &("move", &new))).transpose()?;
        if let Some(call) = &call {
            // This ties the key to the request, so that it is refused with any other.
            self.node_for_money()?.store().decide_once(call, parse_mint_url(&new.from)?)?;
            if let Some(earlier) = wallet.repeated_move(&call.wallet_key()).await? {
                return Ok(earlier.into());
            }
        }
        let quote = if call.is_some() { self.quote_move(&new).await? } else { self.plan_move(&new).await?.quote };
        let key = call.as_ref().map(IdempotentCall::wallet_key);
        Ok(wallet.move_quoted(&quote, new.max_fee.map(FeeBound), key.as_deref()).await?.into())
    }
}

impl From<earnest_wallet::Moved> for Moved {
    fn from(moved: earnest_wallet::Moved) -> Self {
        Self { payment: Operation::in_full(moved.payment), top_up: Operation::listed(moved.top_up) }
    }
}
