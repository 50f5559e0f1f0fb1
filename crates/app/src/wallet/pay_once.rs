//! Paying over Lightning once for a call with an idempotency key, however often the call is repeated.

use std::fmt;
use std::str::FromStr;

use earnest_node::IdempotentCall;
use earnest_wallet::{Invoice, MintUrl, PaymentQuote, parse_mint_url};

use super::lightning_order::{LightningOrder, Payee};
use super::lnurl::Lnurl;
use crate::{Home, Operation, Result};

/// What is decided once for a payment to an LNURL. A repeat that asked the LNURL again would pay it again.
struct IssuedInvoice {
    mint: MintUrl,
    invoice: Invoice,
    /// The payee's name and words, of which the invoice has only a hash.
    description: String,
}

impl Home {
    pub(super) async fn pay_once(
        &self,
        call: &IdempotentCall,
        mut order: LightningOrder,
        max_fee: Option<u64>,
    ) -> Result<Operation> {
        match &order.payee {
            Payee::Invoice(invoice) => {
                // Another mint may be the richest when the call is repeated.
                order.mint = self.node_for_money()?.store().decide_once(call, order.mint)?;
                self.pay_unless_repeated(call, invoice, self.quote_order(&order), max_fee).await
            }
            Payee::Lnurl(lnurl) => self.pay_lnurl_once(call, lnurl, &order, max_fee).await,
        }
    }

    async fn pay_lnurl_once(
        &self,
        call: &IdempotentCall,
        lnurl: &Lnurl,
        order: &LightningOrder,
        max_fee: Option<u64>,
    ) -> Result<Operation> {
        let store = self.node_for_money()?.store();
        let (issued, fresh_quote) = match store.decision::<IssuedInvoice>(call)? {
            Some(earlier) => (earlier, None),
            None => {
                let quote = self.quote_order(order).await?;
                (store.decide_once(call, IssuedInvoice::of(&quote))?, Some(quote))
            }
        };
        let quoting = async {
            // A repeat that runs beside this call may have decided on another invoice.
            if let Some(quote) = fresh_quote
                && quote.invoice == issued.invoice
            {
                return Ok(quote);
            }
            let mut quote =
                self.wallet()?.quote_payment(&issued.mint, &order.unit, issued.invoice.clone(), None).await?;
            quote.payee = Some(lnurl.payee());
            quote.description = Some(issued.description.clone());
            Ok(quote)
        };
        self.pay_unless_repeated(call, &issued.invoice, quoting, max_fee).await
    }

    /// Gives the call's earlier payment of the invoice. Only if there is none is `quoting` run, and its quote paid.
    async fn pay_unless_repeated(
        &self,
        call: &IdempotentCall,
        invoice: &Invoice,
        quoting: impl Future<Output = Result<PaymentQuote>>,
        max_fee: Option<u64>,
    ) -> Result<Operation> {
        let wallet = self.wallet()?;
        let key = call.wallet_key();
        if let Some(earlier) = wallet.repeated_payment(invoice, Some(&key)).await? {
            return Ok(Operation::in_full(earlier));
        }
        match quoting.await {
            Ok(quote) => self.pay_quoted(&quote, max_fee, Some(&key)).await,
            // A repeat that runs beside this call may have paid meanwhile, which is then why the quote failed.
            Err(error) => wallet.repeated_payment(invoice, Some(&key)).await?.map(Operation::in_full).ok_or(error),
        }
    }
}

impl IssuedInvoice {
    fn of(quote: &PaymentQuote) -> Self {
        let description = quote.description.clone().unwrap_or_default();
        Self { mint: quote.mint.clone(), invoice: quote.invoice.clone(), description }
    }
}

impl fmt::Display for IssuedInvoice {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} {} {}", self.mint, self.invoice, self.description)
    }
}

impl FromStr for IssuedInvoice {
    type Err = earnest_wallet::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut parts = text.splitn(3, ' ');
        let mut next = || parts.next().unwrap_or_default();
        Ok(Self { mint: parse_mint_url(next())?, invoice: next().parse()?, description: next().into() })
    }
}
