//! Moving sats from one mint to another: a payment at the first, of a top-up's invoice at the second.
//!
//! Both are stored in one transaction before the payment leaves, so recovery finishes a move as it finishes either.

use std::time::Duration;

use cashu::{CurrencyUnit, MintUrl};

use crate::mint::Mint;
use crate::store::Db;
use crate::{Error, FeeBound, Invoice, Kind, Operation, PaymentQuote, Result, SendAmount, State, Wallet};

/// How long the second mint is given to notice a payment that the first has made. After that it is left to recovery.
const ARRIVAL_TIME: Duration = Duration::from_secs(30);

/// Two mints' offers for a move. Nothing is stored for it.
pub struct MoveQuote {
    /// The payment at the mint that the money leaves. Its amount is what arrives.
    pub payment: PaymentQuote,
    top_up: Operation,
}

/// The two operations of a move. The money has arrived once the top-up is finalised.
#[derive(Debug, Clone)]
pub struct Moved {
    pub payment: Operation,
    pub top_up: Operation,
}

impl Wallet {
    /// Asks two trusted mints what a move can cost. An exact amount is what arrives, and the fees come on top.
    pub async fn quote_move(&self, from: &MintUrl, to: &MintUrl, amount: SendAmount) -> Result<MoveQuote> {
        let from = Mint::cached(self, from)?.url;
        let to = Mint::cached(self, to)?.url;
        if from == to {
            return Err(Error::SameMint);
        }
        let invoice_for = |sats: u64| self.quote_top_up(&to, sats.into(), &CurrencyUnit::Sat);
        let (mut payment, mut top_up) = match amount {
            SendAmount::All => self.quote_paying_all(&from, u64::MAX, invoice_for).await?,
            SendAmount::Exactly(sats) => {
                let (invoice, top_up) = invoice_for(sats.to_u64()).await?;
                (self.quote_payment(&from, &CurrencyUnit::Sat, invoice, None).await?, top_up)
            }
        };
        payment.description = Some(format!("a move to {to}"));
        top_up.details.description = Some(format!("a move from {from}"));
        payment.payee = Some(format!("{from} to {to}"));
        top_up.details.payee = payment.payee.clone();
        Ok(MoveQuote { payment, top_up })
    }

    /// Carries a move out. With a key, repeating the call goes on with the same move.
    pub async fn move_quoted(
        &self,
        quote: &MoveQuote,
        max_fee: Option<FeeBound>,
        idempotency_key: Option<&str>,
    ) -> Result<Moved> {
        let store_top_up = |db: &Db, payment: &mut Operation| {
            if let Some(earlier) = idempotency_key.map(|key| db.operation_with_key(key)).transpose()?.flatten() {
                return Err(Error::AlreadyPaid(earlier.id, earlier.state));
            }
            let to = &quote.top_up.mint;
            db.mint(to)?.ok_or_else(|| Error::UntrustedMint(to.clone()))?;
            // A payment that is planned again finds the top-up of its first try.
            let earlier = db.payable_top_ups(to)?.into_iter().find(|top_up| top_up.invoice() == quote.top_up.invoice());
            let top_up =
                earlier.map_or_else(|| db.add_operation(quote.top_up.clone(), None), |top_up| Ok(top_up.id))?;
            db.set_key(top_up, idempotency_key)?;
            payment.details.top_up = Some(top_up);
            Ok(())
        };
        match (self.melt(&quote.payment, max_fee, store_top_up).await, idempotency_key) {
            (Err(Error::AlreadyPaid(..)), Some(key)) => self.repeated_move(key).await?.ok_or(Error::KeyUsed),
            (payment, _) => self.see_move_through(payment?).await,
        }
    }

    /// The move that the call with this key began, taken as far as it goes. `None` if there is none, or it has failed.
    pub async fn repeated_move(&self, idempotency_key: &str) -> Result<Option<Moved>> {
        let Some(top_up) = self.operation_with_key(idempotency_key)? else { return Ok(None) };
        let invoice: Invoice =
            top_up.invoice().filter(|_| top_up.kind == Kind::TopUp).ok_or(Error::KeyUsed)?.parse()?;
        match self.earlier_payment(&invoice).await? {
            Some(payment) => self.see_move_through(payment).await.map(Some),
            None => Ok(None),
        }
    }

    /// Waits for the money of a payment that has been made to arrive.
    pub(crate) async fn see_move_through(&self, payment: Operation) -> Result<Moved> {
        let top_up = payment.details.top_up.ok_or(Error::AlreadyPaid(payment.id, payment.state))?;
        if payment.state == State::Finalized
            && let Ok(Err(error)) = tokio::time::timeout(ARRIVAL_TIME, self.await_top_up(top_up)).await
        {
            // The money has left, whatever keeps it from being collected now.
            let is_told = matches!(error, Error::Unfinished { .. });
            return Err(if is_told { error } else { Error::Unfinished { id: top_up, cause: error.to_string() } });
        }
        Ok(Moved { payment, top_up: self.operation(top_up)? })
    }
}

impl Db<'_> {
    /// Ends the top-up of a move whose payment has failed. Nobody else has its invoice.
    pub(crate) fn give_up_move(&self, payment: &Operation, were_inputs_used: bool) -> Result<()> {
        let Some(top_up) = payment.details.top_up else { return Ok(()) };
        self.release_key(top_up)?;
        // A mint that has taken the inputs may have paid whatever it says, so the top-up is then watched until it expires.
        if !were_inputs_used && self.operation(top_up)?.state == State::Pending {
            self.set_state(top_up, State::Cancelled, Some("the payment of this move failed".into()))?;
        }
        Ok(())
    }

    /// Whether this wallet has paid a top-up's invoice, or is paying it.
    pub(crate) fn pays_own_top_up(&self, top_up: &Operation) -> Result<bool> {
        let Some(invoice) = top_up.invoice().and_then(|text| text.parse::<Invoice>().ok()) else { return Ok(false) };
        Ok(self.operation_with_key(&invoice.payment_key())?.is_some())
    }
}
