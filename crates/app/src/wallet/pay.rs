//! Paying over Lightning: an invoice, an LNURL or a Lightning address. A payment request is passed on to `requests`.
//!
//! A hash of a `NewPayment` is stored with its idempotency key. So a field that is added to it has to be left out of its
//! JSON while it is unset.

use earnest_node::IdempotentCall;
use earnest_wallet::{FeeBound, OperationId, PaymentQuote, find_payment_request};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::lightning_order::{LightningOrder, Payee};
use super::requests::RequestPayment;
use crate::{Home, Operation, PaymentPreview, Result};

/// Someone to pay.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewPayment {
    /// A BOLT11 invoice, an LNURL, a Cashu payment request or a link with one of those, or a Lightning address.
    pub invoice: String,
    /// The mint, by default the one at which most is held.
    pub mint: Option<String>,
    /// The unit of the ecash, by default `sat`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unit: Option<String>,
    /// The sats for a payee that names no amount.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub amount: Option<u64>,
    /// In place of `amount`: as much as the mint's balance covers with all fees.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub all: bool,
    /// The most that the fees may come to, by default 5% and 10 sats.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_fee: Option<u64>,
    /// For a payment request, the send whose token is to be delivered again. No new token is then made.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub resend: Option<OperationId>,
}

/// What a payee asks for, by its text alone.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Invoice {
    /// The amount in sats, rounded up and without fees, if the text names one.
    pub amount: Option<u64>,
    /// The payee's own words, or its address.
    pub description: String,
    /// When it can no longer be paid.
    pub expires_at: Option<u64>,
}

/// A payment that only waits for its owner's yes.
pub struct PlannedPayment {
    /// What to show them.
    pub preview: PaymentPreview,
    pub(super) way: PlannedWay,
}

pub(super) enum PlannedWay {
    Lightning(Box<PaymentQuote>),
    Request(Box<RequestPayment>),
}

impl Home {
    /// Reads whom a text would pay over Lightning. It makes no request.
    pub fn read_invoice(&self, text: &str) -> Result<Invoice> {
        Ok(match Payee::find(text)? {
            Payee::Invoice(invoice) => Invoice {
                amount: invoice.msat.map(|msat| msat.div_ceil(1000)),
                description: invoice.description.unwrap_or_default(),
                expires_at: Some(invoice.expires_at),
            },
            Payee::Lnurl(lnurl) => Invoice { amount: None, description: lnurl.name, expires_at: None },
        })
    }

    /// Asks the payee and the mint what a payment can cost. It fails if the payment would, as far as can be told.
    pub async fn plan_payment(&self, new: &NewPayment) -> Result<PlannedPayment> {
        if let Some(request) = find_payment_request(&new.invoice) {
            return self.plan_request_payment(request?, new).await;
        }
        let quote = self.quote_unless_one_is_open(&self.lightning_order(new)?).await?;
        let preview = PaymentPreview::of_quote(&quote).within(new.max_fee)?;
        Ok(PlannedPayment { preview, way: PlannedWay::Lightning(quote.into()) })
    }

    /// Pays for no more than the preview says. The result is as that of [`Home::pay`].
    pub async fn pay_as_planned(&self, planned: PlannedPayment) -> Result<Operation> {
        match planned.way {
            PlannedWay::Lightning(quote) => self.pay_quoted(&quote, Some(planned.preview.most_fee), None).await,
            PlannedWay::Request(payment) => self.make_and_deliver(&payment).await,
        }
    }

    /// Pays without a preview. It is paid only if the operation is `finalized`. Only a call with the idempotency key of the
    /// one that began a payment gets it again, so that nobody books one invoice as paid twice.
    ///
    /// A payment request gives a `send` in any state, which has been delivered. If it has a `token`, the request names no
    /// way to deliver it, and the caller has to.
    pub async fn pay(&self, new: NewPayment, idempotency_key: Option<String>) -> Result<Operation> {
        if let Some(request) = find_payment_request(&new.invoice) {
            return self.pay_request(request?, &new, idempotency_key).await;
        }
        let order = self.lightning_order(&new)?;
        if let Some(key) = idempotency_key {
            return self.pay_once(&IdempotentCall::new(key, &("pay", &new))?, order, new.max_fee).await;
        }
        if let Payee::Invoice(invoice) = &order.payee {
            // A payment of it that was cut off is finished first, and may turn out to have failed.
            self.wallet()?.repeated_payment(invoice, None).await?;
        }
        let quote = self.quote_unless_one_is_open(&order).await?;
        self.pay_quoted(&quote, new.max_fee, None).await
    }

    pub(super) async fn pay_quoted(
        &self,
        quote: &PaymentQuote,
        max_fee: Option<u64>,
        key: Option<&str>,
    ) -> Result<Operation> {
        Ok(Operation::in_full(self.wallet()?.pay_quoted(quote, max_fee.map(FeeBound), key).await?))
    }

    async fn quote_unless_one_is_open(&self, order: &LightningOrder) -> Result<PaymentQuote> {
        let quote = self.quote_order(order).await?;
        self.wallet()?.check_none_is_open(&quote)?;
        Ok(quote)
    }
}
