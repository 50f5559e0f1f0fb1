//! Turning a payment that was asked for into a mint's quote. An LNURL is asked for its invoice on the way.

use earnest_wallet::{CurrencyUnit, Invoice, MintUrl, PaymentQuote, SendAmount, find_tokens, parse_invoice};

use super::lnurl::{Lnurl, PayTerms};
use super::spend::{chosen_amount, unit};
use crate::{Error, ErrorCode, Home, NewPayment, PaymentPreview, Result};

/// A payment over Lightning whose fields have been read.
pub(super) struct LightningOrder {
    pub(super) payee: Payee,
    /// `None` if it is left to the payee.
    amount: Option<SendAmount>,
    pub(super) mint: MintUrl,
    pub(super) unit: CurrencyUnit,
}

pub(super) enum Payee {
    Invoice(Invoice),
    Lnurl(Lnurl),
}

impl Payee {
    pub(super) fn find(text: &str) -> Result<Self> {
        match (parse_invoice(text), Lnurl::find(text)) {
            (Ok(invoice), _) => Ok(Self::Invoice(invoice)),
            (Err(_), Some(lnurl)) => Ok(Self::Lnurl(lnurl?)),
            (Err(_), None) if find_tokens(text).is_ok_and(|found| found.iter().any(Result::is_ok)) => {
                Err(Error::new(ErrorCode::BadInvoice, "that is a Cashu token, which is received and not paid"))
            }
            (Err(error), None) => Err(error.into()),
        }
    }
}

impl Home {
    pub(super) fn lightning_order(&self, new: &NewPayment) -> Result<LightningOrder> {
        let payee = Payee::find(&new.invoice)?;
        let unit = unit(new.unit.as_deref())?;
        let mint = self.mint_to_spend_from(new.mint.as_deref(), &unit)?;
        let amount = if new.amount.is_some() || new.all { Some(chosen_amount(new.amount, new.all)?) } else { None };
        if new.all && unit != CurrencyUnit::Sat {
            return Err(Error::usage("`all` is for ecash in sats"));
        }
        if new.resend.is_some() {
            return Err(Error::usage("`resend` is for a payment request").in_field("resend"));
        }
        Ok(LightningOrder { payee, amount, mint, unit })
    }

    pub(super) async fn quote_order(&self, order: &LightningOrder) -> Result<PaymentQuote> {
        let LightningOrder { payee, amount, mint, unit } = order;
        let lnurl = match payee {
            Payee::Invoice(invoice) => return self.quote_invoice(invoice.clone(), *amount, mint, unit).await,
            Payee::Lnurl(lnurl) => lnurl,
        };
        let terms = lnurl.terms(self.net()?).await?;
        let quote = self.quote_lnurl(&terms, *amount, mint, unit).await?;
        let is_capped = *amount == Some(SendAmount::All) && quote.amount.to_u64() == *terms.sats.end();
        if is_capped && PaymentPreview::of_quote(&quote).most_cost < self.wallet()?.available(mint, unit)?.to_u64() {
            let message = format!("{} takes no more than {} sats at once", terms.name, terms.sats.end());
            return Err(Error::new(ErrorCode::BadAmount, message));
        }
        Ok(quote)
    }

    async fn quote_invoice(
        &self,
        invoice: Invoice,
        amount: Option<SendAmount>,
        mint: &MintUrl,
        unit: &CurrencyUnit,
    ) -> Result<PaymentQuote> {
        let wallet = self.wallet()?;
        wallet.check_unpaid(&invoice)?;
        let msat = match (invoice.msat, amount) {
            (Some(_), None) => None,
            // A mint may round millisats either way, and its quote's amount is what a preview shows.
            (Some(own), Some(SendAmount::Exactly(sats))) if own.abs_diff(sats.to_u64().saturating_mul(1000)) < 1000 => {
                None
            }
            (Some(own), Some(_)) => {
                let message = format!("the invoice names its own amount, {} sats", own.div_ceil(1000));
                return Err(Error::usage(message).in_field("amount"));
            }
            (None, None) => return Err(Error::new(ErrorCode::AmountNeeded, "the invoice names no amount")),
            (None, Some(SendAmount::Exactly(sats))) => Some(sats.to_u64().saturating_mul(1000)),
            (None, Some(SendAmount::All)) => {
                let the_same = |_| std::future::ready(Ok::<_, Error>((invoice.clone(), ())));
                return Ok(wallet.quote_paying_all(mint, u64::MAX, the_same).await?.0);
            }
        };
        Ok(wallet.quote_payment(mint, unit, invoice, msat).await?)
    }

    /// Quotes a payment to an LNURL. All that is held means no more than the LNURL takes.
    pub(super) async fn quote_lnurl(
        &self,
        terms: &PayTerms,
        amount: Option<SendAmount>,
        mint: &MintUrl,
        unit: &CurrencyUnit,
    ) -> Result<PaymentQuote> {
        let wallet = self.wallet()?;
        let (least, most) = terms.sats.clone().into_inner();
        let fixed = (least == most).then_some(SendAmount::Exactly(least.into()));
        let mut quote = match amount.or(fixed) {
            Some(SendAmount::Exactly(sats)) => {
                wallet.quote_payment(mint, unit, terms.invoice(sats.to_u64()).await?, None).await?
            }
            Some(SendAmount::All) => {
                let invoice_for = |sats| async move { terms.invoice(sats).await.map(|invoice| (invoice, ())) };
                wallet.quote_paying_all(mint, most, invoice_for).await?.0
            }
            None => {
                let message = format!("{} takes any amount from {least} to {most} sats", terms.name);
                return Err(Error::new(ErrorCode::AmountNeeded, message));
            }
        };
        let words = terms.description.as_ref().map(|words| format!(": {words}")).unwrap_or_default();
        quote.payee = Some(terms.payee.clone());
        quote.description = Some(format!("{}{words}", terms.name));
        Ok(quote)
    }
}
