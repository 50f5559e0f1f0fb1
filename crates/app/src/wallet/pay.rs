//! Paying over Lightning: an invoice, an LNURL or a Lightning address. A payment request is passed on to `requests`.
//!
//! A hash of a `NewPayment` is stored with its idempotency key. So a field that is added to it has to be left out of its
//! JSON while it is unset.

use std::fmt;
use std::str::FromStr;

use earnest_node::IdempotentCall;
use earnest_wallet::{CurrencyUnit, MintUrl, PaymentQuote, SendAmount, find_payment_request, parse_invoice};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::lnurl::{Lnurl, PayTerms};
use super::requests::RequestPayment;
use super::spend::{chosen_amount, unit};
use crate::{Error, ErrorCode, Home, Operation, Result};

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

/// What a payment or a move would bring and could cost. Nothing has been paid.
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

enum Payee {
    Invoice(earnest_wallet::Invoice),
    Lnurl(Lnurl),
}

/// What is decided once for a call with an idempotency key. A repeat that asked an LNURL again would pay it again.
struct PaymentDecision {
    mint: MintUrl,
    /// `None` where the call itself names the invoice.
    invoice: Option<earnest_wallet::Invoice>,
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
        let payee = Payee::find(&new.invoice)?;
        let unit = unit(new.unit.as_deref())?;
        let mint = self.mint_to_spend_from(new.mint.as_deref(), &unit)?;
        let quote = self.quote_payment(new, payee, &mint, &unit).await?;
        self.wallet()?.check_none_is_open(&quote)?;
        let preview = PaymentPreview::checked(&quote, new.max_fee)?;
        Ok(PlannedPayment { preview, way: PlannedWay::Lightning(quote.into()) })
    }

    /// Pays for no more than the preview says. The result is as that of [`Home::pay`].
    pub async fn pay_as_planned(&self, planned: PlannedPayment) -> Result<Operation> {
        match planned.way {
            PlannedWay::Lightning(quote) => self.pay_quoted(&quote, Some(quote.most_fee.to_u64()), None).await,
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
        let payee = Payee::find(&new.invoice)?;
        let unit = unit(new.unit.as_deref())?;
        let mint = self.mint_to_spend_from(new.mint.as_deref(), &unit)?;
        let Some(key) = idempotency_key else {
            if let Payee::Invoice(invoice) = &payee {
                // A payment of it that was cut off is finished first, and may turn out to have failed.
                self.wallet()?.repeated_payment(invoice, None).await?;
            }
            let quote = self.quote_payment(&new, payee, &mint, &unit).await?;
            self.wallet()?.check_none_is_open(&quote)?;
            return self.pay_quoted(&quote, new.max_fee, None).await;
        };
        let call = IdempotentCall::new(key, &("pay", &new))?;
        let key = call.wallet_key();
        let store = self.node_for_money()?.store();
        let mut fresh_quote = None;
        let decision = match (store.decision(&call)?, &payee) {
            (Some(earlier), _) => earlier,
            (None, Payee::Invoice(_)) => store.decide_once(&call, PaymentDecision { mint, invoice: None })?,
            (None, Payee::Lnurl(lnurl)) => {
                let quote = self.quote_payment(&new, Payee::Lnurl(lnurl.clone()), &mint, &unit).await?;
                let invoice = Some(fresh_quote.insert(quote).invoice.clone());
                store.decide_once(&call, PaymentDecision { mint, invoice })?
            }
        };
        let invoice = decision.invoice.map_or_else(|| parse_invoice(&new.invoice), Ok)?;
        let wallet = self.wallet()?;
        if let Some(earlier) = wallet.repeated_payment(&invoice, Some(&key)).await? {
            return Ok(Operation::in_full(earlier));
        }
        let quote = match (fresh_quote.filter(|quote| quote.invoice == invoice), payee) {
            (Some(quote), _) => Ok(quote),
            (None, payee @ Payee::Invoice(_)) => self.quote_payment(&new, payee, &decision.mint, &unit).await,
            (None, Payee::Lnurl(lnurl)) => {
                match wallet.quote_payment(&decision.mint, &unit, invoice.clone(), None).await {
                    Ok(mut quote) => {
                        quote.description = Some(lnurl.name.clone());
                        quote.payee = Some(lnurl.name);
                        Ok(quote)
                    }
                    Err(error) => Err(error.into()),
                }
            }
        };
        match quote {
            Ok(quote) => self.pay_quoted(&quote, new.max_fee, Some(&key)).await,
            // A repeat that runs beside this call may have paid meanwhile, which is then why the quote failed.
            Err(error) => wallet.repeated_payment(&invoice, Some(&key)).await?.map(Operation::in_full).ok_or(error),
        }
    }

    pub(super) async fn pay_quoted(
        &self,
        quote: &PaymentQuote,
        max_fee: Option<u64>,
        key: Option<&str>,
    ) -> Result<Operation> {
        let max_fee = max_fee.map_or_else(|| quote.default_max_fee(), Into::into);
        Ok(Operation::in_full(self.wallet()?.pay_quoted(quote, max_fee, key).await?))
    }

    async fn quote_payment(
        &self,
        new: &NewPayment,
        payee: Payee,
        mint: &MintUrl,
        unit: &CurrencyUnit,
    ) -> Result<PaymentQuote> {
        let amount = if new.amount.is_some() || new.all { Some(chosen_amount(new.amount, new.all)?) } else { None };
        if new.all && *unit != CurrencyUnit::Sat {
            return Err(Error::usage("`all` is for ecash in sats"));
        }
        match payee {
            Payee::Invoice(invoice) => self.quote_invoice(invoice, amount, mint, unit).await,
            Payee::Lnurl(lnurl) => {
                let terms = lnurl.terms(self.net()?).await?;
                let quote = self.quote_lnurl(&terms, amount, mint, unit).await?;
                let cost = quote.amount.to_u64().saturating_add(quote.most_fee.to_u64());
                let is_capped = quote.amount.to_u64() == *terms.sats.end();
                if new.all && is_capped && cost < self.wallet()?.available(mint, unit)?.to_u64() {
                    let message = format!("{} takes no more than {} sats at once", terms.name, terms.sats.end());
                    return Err(Error::new(ErrorCode::BadAmount, message));
                }
                Ok(quote)
            }
        }
    }

    async fn quote_invoice(
        &self,
        invoice: earnest_wallet::Invoice,
        amount: Option<SendAmount>,
        mint: &MintUrl,
        unit: &CurrencyUnit,
    ) -> Result<PaymentQuote> {
        let wallet = self.wallet()?;
        wallet.check_unpaid(&invoice)?;
        let msat = match (invoice.msat.map(|msat| msat.div_ceil(1000)), amount) {
            (Some(_), None) => None,
            (Some(own), Some(chosen)) if chosen == SendAmount::Exactly(own.into()) => None,
            (Some(own), Some(_)) => return Err(Error::usage(format!("the invoice names its own amount, {own} sats"))),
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
        quote.payee = Some(terms.name.clone());
        quote.description = Some(format!("{}{words}", terms.name));
        Ok(quote)
    }
}

impl PaymentPreview {
    /// The preview of a quote, unless its fees could be above a bound that the user has named.
    pub(super) fn checked(quote: &PaymentQuote, max_fee: Option<u64>) -> Result<Self> {
        if let Some(allowed) = max_fee {
            quote.check_fee(allowed.into())?;
        }
        Ok(Self {
            mint: quote.mint.to_string(),
            unit: quote.unit.to_string(),
            amount: quote.amount.to_u64(),
            most_fee: quote.most_fee.to_u64(),
            most_cost: quote.amount.to_u64().saturating_add(quote.most_fee.to_u64()),
            description: quote.description.clone(),
            expires_at: Some(quote.invoice.expires_at),
        })
    }
}

impl Payee {
    fn find(text: &str) -> Result<Self> {
        match (parse_invoice(text), Lnurl::find(text)) {
            (Ok(invoice), _) => Ok(Self::Invoice(invoice)),
            (Err(_), Some(lnurl)) => Ok(Self::Lnurl(lnurl?)),
            (Err(error), None) => Err(error.into()),
        }
    }
}

impl fmt::Display for PaymentDecision {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}", self.mint)?;
        self.invoice.iter().try_for_each(|invoice| write!(formatter, " {invoice}"))
    }
}

impl FromStr for PaymentDecision {
    type Err = earnest_wallet::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut words = text.split(' ');
        let mint = earnest_wallet::parse_mint_url(words.next().unwrap_or_default())?;
        Ok(Self { mint, invoice: words.next().map(str::parse).transpose()? })
    }
}
