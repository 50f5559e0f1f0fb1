//! Paying a Lightning invoice, with change (NUT-05 and NUT-08).

use cashu::{Amount, CurrencyUnit, MintUrl};
use lightning_invoice::Bolt11Invoice;

use crate::batch::{BlindedOutput, Plan, Purpose};
use crate::coins;
use crate::mint::Mint;
use crate::send::cover;
use crate::{Error, Kind, MintError, Operation, State, Wallet, now};

const NUT_CHANGE: u8 = 8;

/// Finds the invoice in what wallets and sites hand out: a `lightning:` or `bitcoin:` link, capitals, broken lines.
pub fn parse_invoice(text: &str) -> Result<Bolt11Invoice, Error> {
    let text = text.to_lowercase();
    let is_start = |(at, _): &(usize, _)| ["lnbc", "lntb", "lnsb"].iter().any(|prefix| text[*at..].starts_with(prefix));
    let start = text.match_indices("ln").find(is_start).ok_or(Error::BadInvoice("it is not a BOLT11 invoice"))?.0;
    let run = text[start..]
        .split(|c: char| !c.is_ascii_alphanumeric() && !c.is_whitespace() && c != '>')
        .next()
        .unwrap_or_default();
    // It has a checksum, so lines can be added until it reads. A long invoice wraps over some thirty.
    let mut joined = String::new();
    let mut pieces = run.split(|c: char| !c.is_ascii_alphanumeric()).filter(|piece| !piece.is_empty()).take(100);
    let found = pieces.find_map(|piece| {
        joined.push_str(piece);
        joined.parse().ok()
    });
    found.ok_or(Error::BadInvoice("it is cut short or mistyped"))
}

/// `None` for a unit whose price only the mint knows.
pub(crate) fn in_unit(msat: u64, unit: &CurrencyUnit) -> Option<Amount> {
    match unit {
        CurrencyUnit::Sat => Some(msat.div_ceil(1000).into()),
        CurrencyUnit::Msat => Some(msat.into()),
        _ => None,
    }
}

fn key_of(invoice: &Bolt11Invoice) -> String {
    format!("pay {}", invoice.payment_hash())
}

impl Wallet {
    /// Unless it failed.
    pub fn payment_of(&self, invoice: &Bolt11Invoice) -> Result<Option<Operation>, Error> {
        self.operation_with_key(&key_of(invoice))
    }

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
    ) -> Result<Operation, Error> {
        let key = key_of(invoice);
        if let Some(earlier) = self.earlier_payment(invoice).await? {
            return as_repeated(earlier, idempotency_key);
        }
        let _lock = self.lock_mint(url).await?;
        let mut mint = Mint::cached(self, url)?;
        if let Some(earlier) = self.payment_of(invoice)? {
            return as_repeated(earlier, idempotency_key);
        }
        let msat = invoice.amount_milli_satoshis().ok_or(Error::BadInvoice("it names no amount"))?;
        if invoice.would_expire(std::time::Duration::from_secs(now())) {
            return Err(Error::BadInvoice("it has expired"));
        }
        mint.resume_open_batches().await?;
        mint.refresh_if_stale().await?;
        // Without it the mint would keep all that the inputs exceed the invoice by.
        mint.profile.require(&[NUT_CHANGE])?;

        let quote = mint.client.new_melt_quote(&invoice.to_string(), unit).await?;
        let (amount, reserve) =
            quote.amount.zip(quote.fee_reserve).ok_or(MintError::BadReply("its quote names no amount"))?;
        if in_unit(msat, unit).is_some_and(|asked| amount > asked) {
            return Err(MintError::BadReply("its quote is for more than the invoice").into());
        }
        let mut payment = Operation::new(Kind::Pay, State::Executing, url, unit, amount);
        payment.details.invoice = Some(invoice.to_string());
        payment.details.call = idempotency_key.map(str::to_owned);

        let paid = mint.run_until_settled(unit, now(), |mint, db, keyset| {
            // The lock of this mint does not keep another call from paying the invoice at another.
            if let Some(earlier) = db.operation_with_key(&key)? {
                return Err(Error::AlreadyPaid(earlier.id));
            }
            let inputs = cover(&mint.held(db, unit)?, amount.to_u64().saturating_add(reserve.to_u64()))?;
            let fee = coins::fee(&inputs);
            // One blank output for each bit of the most change that there can be.
            let most_change = coins::value(&inputs) - fee - amount.to_u64();
            let blanks = vec![None::<u64>; most_change.checked_ilog2().map_or(0, |top| top as usize + 1)];
            let outputs = BlindedOutput::reserve(db, &self.seed, keyset.info.id, blanks, None)?;
            let purpose =
                Purpose::Pay { operation: db.add_operation(payment.clone(), Some(&key))?, quote: quote.quote.clone() };
            Ok(Plan {
                purpose,
                unit: unit.clone(),
                inputs: db.proofs_of(&inputs)?,
                keyset: keyset.info.id,
                outputs,
                fee,
            })
        });
        match paid.await {
            Err(Error::Unfinished { id, .. }) if self.operation(id)?.state == State::Pending => self.operation(id),
            Err(Error::Mint(refused @ MintError::Refused { .. })) => Err(Error::PaymentFailed(refused.to_string())),
            other => other,
        }
    }

    /// The payment of this invoice that an earlier call began, finished if need be. `None` if it came to nothing.
    async fn earlier_payment(&self, invoice: &Bolt11Invoice) -> Result<Option<Operation>, Error> {
        let Some(earlier) = self.payment_of(invoice)? else { return Ok(None) };
        if earlier.state == State::Finalized {
            return Ok(Some(earlier));
        }
        let _lock = self.lock_mint(&earlier.mint).await?;
        Mint::cached(self, &earlier.mint)?.earlier(Some(&key_of(invoice)), Kind::Pay).await
    }
}

fn as_repeated(earlier: Operation, idempotency_key: Option<&str>) -> Result<Operation, Error> {
    if idempotency_key.is_some() && earlier.details.call.as_deref() == idempotency_key {
        return Ok(earlier);
    }
    Err(Error::AlreadyPaid(earlier.id))
}
