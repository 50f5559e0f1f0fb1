//! Paying a Lightning invoice, with change (NUT-05 and NUT-08).

use cashu::{CurrencyUnit, MintUrl};

use crate::batch::{Plan, Purpose};
use crate::coins;
use crate::mint::{Mint, OutputKeyset};
use crate::send::cover;
use crate::store::Db;
use crate::{Error, FeeBound, Invoice, Kind, MintError, Operation, PaymentQuote, Result, State, Wallet};

impl Wallet {
    /// Quotes an invoice and pays it as [`Self::pay_quoted`] does, within the default bound on fees.
    pub async fn pay(
        &self,
        url: &MintUrl,
        unit: &CurrencyUnit,
        invoice: &Invoice,
        idempotency_key: Option<&str>,
    ) -> Result<Operation> {
        if let Some(earlier) = self.repeated_payment(invoice, idempotency_key).await? {
            return Ok(earlier);
        }
        match self.quote_payment(url, unit, invoice.clone(), None).await {
            Ok(quote) => self.pay_quoted(&quote, None, idempotency_key).await,
            // Another call may have paid it meanwhile, which is then why the mint or the balance says no.
            Err(error) => self.repeated_payment(invoice, idempotency_key).await?.ok_or(error),
        }
    }

    /// Pays an invoice once. The operation is finalised once it is paid, or pending while the payment is on its way.
    /// With no `max_fee`, the fees may come to 5% and 10 sats.
    ///
    /// An invoice that this wallet has paid, or is paying, fails with [`Error::AlreadyPaid`], so that nobody books it
    /// twice. Only a call with the `idempotency_key` of the one that began the payment gets that operation again.
    pub async fn pay_quoted(
        &self,
        quote: &PaymentQuote,
        max_fee: Option<FeeBound>,
        idempotency_key: Option<&str>,
    ) -> Result<Operation> {
        let name_the_call = |_: &Db, payment: &mut Operation| {
            payment.details.call = idempotency_key.map(str::to_owned);
            Ok(())
        };
        match self.melt(quote, max_fee, name_the_call).await {
            Err(paid @ Error::AlreadyPaid(..)) => {
                self.repeated_payment(&quote.invoice, idempotency_key).await?.ok_or(paid)
            }
            outcome => outcome,
        }
    }

    /// The payment of this invoice that the call with this key began, finished if need be. `None` if the invoice is still
    /// to be paid, and [`Error::AlreadyPaid`] if another call has paid it or is paying it.
    pub async fn repeated_payment(
        &self,
        invoice: &Invoice,
        idempotency_key: Option<&str>,
    ) -> Result<Option<Operation>> {
        match self.earlier_payment(invoice).await? {
            Some(earlier) if !earlier.is_of_call(idempotency_key) => Err(Error::AlreadyPaid(earlier.id, earlier.state)),
            earlier => Ok(earlier),
        }
    }

    /// Fails if this invoice has been paid or is being paid. Unlike [`Self::repeated_payment`] it finishes nothing.
    pub fn check_unpaid(&self, invoice: &Invoice) -> Result<()> {
        self.operation_with_key(&invoice.payment_key())?
            .map_or(Ok(()), |earlier| Err(Error::AlreadyPaid(earlier.id, earlier.state)))
    }

    /// Fails while a payment to the quote's payee is open. As each try gets a new invoice, that is the only sign that the
    /// user is repeating a payment which was cut off.
    pub fn check_none_is_open(&self, quote: &PaymentQuote) -> Result<()> {
        let Some(payee) = &quote.payee else { return Ok(()) };
        let open = self.store.read(|db| db.open_payments_and_top_ups())?;
        match open.iter().find(|operation| operation.details.payee.as_ref() == Some(payee)) {
            Some(earlier) => Err(Error::EarlierPaymentOpen(earlier.id)),
            None => Ok(()),
        }
    }

    /// The payment of this invoice that any call began, finished if need be. `None` if it came to nothing.
    pub(crate) async fn earlier_payment(&self, invoice: &Invoice) -> Result<Option<Operation>> {
        let key = invoice.payment_key();
        let Some(earlier) = self.operation_with_key(&key)? else { return Ok(None) };
        if earlier.state == State::Finalized {
            return Ok(Some(earlier));
        }
        Mint::locked(self, &earlier.mint).await?.earlier(Some(&key), Kind::Pay).await
    }

    /// Stores a payment and sends it. `complete` gets it before that, in the transaction that stores it.
    pub(crate) async fn melt(
        &self,
        quote: &PaymentQuote,
        max_fee: Option<FeeBound>,
        complete: impl Fn(&Db, &mut Operation) -> Result<()>,
    ) -> Result<Operation> {
        let PaymentQuote { unit, invoice, amount, .. } = quote;
        let max_fee = FeeBound::named_or_default(max_fee, amount.to_u64(), unit);
        max_fee.check(quote.most_fee.to_u64(), unit)?;
        let key = invoice.payment_key();
        let plan = |mint: &Mint, db: &Db, keyset: &OutputKeyset| {
            // The lock of this mint does not keep another call from paying the invoice at another.
            if let Some(earlier) = db.operation_with_key(&key)? {
                return Err(Error::AlreadyPaid(earlier.id, earlier.state));
            }
            let inputs = cover(&mint.held(db, unit)?, quote.needed(), unit)?;
            let fee = coins::fee(&inputs);
            // The wallet may hold other proofs by now than it did for the quote.
            max_fee.check(fee.saturating_add(quote.fee_reserve.to_u64()), unit)?;
            // One blank output for each bit of the most change that there can be.
            let most_change = coins::value(&inputs) - fee - amount.to_u64();
            let blanks = vec![None::<u64>; most_change.checked_ilog2().map_or(0, |top| top as usize + 1)];
            let outputs = mint.reserve_outputs(db, keyset, blanks)?;

            let mut payment = Operation::new(Kind::Pay, State::Executing, &mint.url, unit, *amount);
            payment.details.invoice = Some(invoice.to_string());
            payment.details.description = quote.description.clone();
            payment.details.payee = quote.payee.clone();
            complete(db, &mut payment)?;
            let purpose = Purpose::Pay { operation: db.add_operation(payment, Some(&key))?, quote: quote.id.clone() };
            Ok(Plan::new(purpose, keyset, db.proofs_of(&inputs)?, outputs, fee))
        };
        let mut mint = Mint::locked(self, &quote.mint).await?;
        mint.resume_open_batches().await?;
        match mint.run_until_settled(unit, self.store.now(), plan).await {
            Err(Error::Unfinished { id, .. }) if self.operation(id)?.state == State::Pending => self.operation(id),
            Err(Error::Mint(refused @ MintError::Refused { .. })) => Err(Error::PaymentFailed(refused.to_string())),
            other => other,
        }
    }
}

impl Operation {
    /// Ends a payment that the mint has made. Its money is gone whatever the mint gives as proof.
    pub(crate) fn finish_payment(&mut self, spent: u64, preimage: Option<String>) {
        self.fee = spent.saturating_sub(self.amount.to_u64()).into();
        // A node that has no preimage, as when its mint pays itself, gives nothing or zeros.
        self.details.payment_preimage = preimage.filter(|digits| !digits.trim_matches('0').is_empty());
        let doubt = match (self.payment_preimage(), &self.details.payment_preimage) {
            (Some(_), _) => None,
            // The arrival of a move is its proof.
            _ if self.details.top_up.is_some() => None,
            (None, None) => Some("the mint says that it is paid, and gave no preimage as proof"),
            (None, Some(_)) => Some("the mint says that it is paid, but its preimage is not the invoice's"),
        };
        self.enter(State::Finalized, doubt.map(str::to_owned));
    }
}
