//! Paying a Lightning invoice, with change (NUT-05 and NUT-08).

use std::time::Duration;

use cashu::{Amount, CurrencyUnit, MintUrl};
use lightning_invoice::Bolt11Invoice;

use crate::batch::{Plan, Purpose};
use crate::coins;
use crate::mint::{Mint, OutputKeyset};
use crate::send::cover;
use crate::store::Db;
use crate::{Error, Kind, MintError, Operation, Result, State, Wallet};

const NUT_CHANGE: u8 = 8;

/// Finds the invoice in what wallets and sites hand out: a `lightning:` or `bitcoin:` link, capitals, broken lines.
pub fn parse_invoice(text: &str) -> Result<Bolt11Invoice> {
    let text = text.to_lowercase();
    let start = ["lnbc", "lntb", "lnsb"].iter().filter_map(|prefix| text.find(prefix)).min();
    let start = start.ok_or(Error::BadInvoice("it is not a BOLT11 invoice"))?;
    let ends_it = |c: char| !c.is_ascii_alphanumeric() && !c.is_whitespace() && c != '>';
    let lines = text[start..].split(ends_it).next().unwrap_or_default();
    // It has a checksum, so lines can be added until it reads. A long invoice wraps over some thirty.
    let mut joined = String::new();
    for line in lines.split(|c: char| !c.is_ascii_alphanumeric()).filter(|line| !line.is_empty()).take(100) {
        joined.push_str(line);
        if let Ok(invoice) = joined.parse() {
            return Ok(invoice);
        }
    }
    Err(Error::BadInvoice("it is cut short or mistyped"))
}

/// Millisats in a unit, rounded up. `None` for a unit whose price only the mint knows.
pub(crate) fn in_unit(msat: u64, unit: &CurrencyUnit) -> Option<Amount> {
    match unit {
        CurrencyUnit::Sat => Some(msat.div_ceil(1000).into()),
        CurrencyUnit::Msat => Some(msat.into()),
        _ => None,
    }
}

impl Wallet {
    /// Pays an invoice once. The operation is finalised once it is paid, or pending while the payment is on its way.
    ///
    /// An invoice that this wallet has paid, or is paying, fails with [`Error::AlreadyPaid`], so that nobody books it
    /// twice. Only a call with the `idempotency_key` of the one that began the payment gets that operation again.
    pub async fn pay(
        &self,
        url: &MintUrl,
        unit: &CurrencyUnit,
        invoice: &Bolt11Invoice,
        idempotency_key: Option<&str>,
    ) -> Result<Operation> {
        let key = format!("pay {}", invoice.payment_hash());
        if let Some(earlier) = self.earlier_payment(&key).await? {
            return as_repeated(earlier, idempotency_key);
        }
        let mut mint = Mint::locked(self, url).await?;
        if let Some(earlier) = self.operation_with_key(&key)? {
            return as_repeated(earlier, idempotency_key);
        }
        let msat = invoice.amount_milli_satoshis().ok_or(Error::BadInvoice("it names no amount"))?;
        if invoice.would_expire(Duration::from_secs(self.store.now())) {
            return Err(Error::BadInvoice("it has expired"));
        }
        mint.resume_open_batches().await?;
        mint.refresh_if_stale().await?;
        // Without it the mint would keep all that the inputs exceed the invoice by.
        mint.profile.require(NUT_CHANGE)?;

        let quote = mint.client.new_melt_quote(&invoice.to_string(), unit).await?;
        let (Some(amount), Some(reserve)) = (quote.amount, quote.fee_reserve) else {
            return Err(MintError::BadReply("its quote names no amount").into());
        };
        if in_unit(msat, unit).is_some_and(|asked| amount > asked) {
            return Err(MintError::BadReply("its quote is for more than the invoice").into());
        }
        let mut payment = Operation::new(Kind::Pay, State::Executing, url, unit, amount);
        payment.details.invoice = Some(invoice.to_string());
        payment.details.call = idempotency_key.map(str::to_owned);

        let plan = |mint: &Mint, db: &Db, keyset: &OutputKeyset| {
            // The lock of this mint does not keep another call from paying the invoice at another.
            if let Some(earlier) = db.operation_with_key(&key)? {
                return Err(Error::AlreadyPaid(earlier.id));
            }
            let inputs = cover(&mint.held(db, unit)?, amount.to_u64().saturating_add(reserve.to_u64()))?;
            let fee = coins::fee(&inputs);
            // One blank output for each bit of the most change that there can be.
            let most_change = coins::value(&inputs) - fee - amount.to_u64();
            let blanks = vec![None::<u64>; most_change.checked_ilog2().map_or(0, |top| top as usize + 1)];
            let outputs = mint.reserve_outputs(db, keyset, blanks)?;
            let operation = db.add_operation(payment.clone(), Some(&key))?;
            let purpose = Purpose::Pay { operation, quote: quote.quote.clone() };
            Ok(Plan::new(purpose, keyset, db.proofs_of(&inputs)?, outputs, fee))
        };
        match mint.run_until_settled(unit, self.store.now(), plan).await {
            Err(Error::Unfinished { id, .. }) if self.operation(id)?.state == State::Pending => self.operation(id),
            Err(Error::Mint(refused @ MintError::Refused { .. })) => Err(Error::PaymentFailed(refused.to_string())),
            other => other,
        }
    }

    /// The payment that an earlier call began under this key, finished if need be. `None` if it came to nothing.
    async fn earlier_payment(&self, key: &str) -> Result<Option<Operation>> {
        let Some(earlier) = self.operation_with_key(key)? else { return Ok(None) };
        if earlier.state == State::Finalized {
            return Ok(Some(earlier));
        }
        Mint::locked(self, &earlier.mint).await?.earlier(Some(key), Kind::Pay).await
    }
}

fn as_repeated(earlier: Operation, idempotency_key: Option<&str>) -> Result<Operation> {
    if earlier.is_of_call(idempotency_key) { Ok(earlier) } else { Err(Error::AlreadyPaid(earlier.id)) }
}
