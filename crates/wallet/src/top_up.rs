//! Turning a Lightning payment into proofs.

use std::time::Duration;

use cashu::{Amount, CurrencyUnit, MintUrl};
use lightning_invoice::Bolt11Invoice;

use crate::batch::{Output, Plan, Purpose};
use crate::fees::split;
use crate::mint::{Mint, QuoteState};
use crate::pay::in_unit;
use crate::{Error, Kind, MintError, Operation, OperationId, State, Wallet, now};

/// A payment that set out just before its invoice expired can still arrive after that.
const GRACE_AFTER_EXPIRY: u64 = 60 * 60;
const FIRST_POLL: Duration = Duration::from_millis(50);
/// Under the rate limits that mints have by default.
const SLOWEST_POLL: Duration = Duration::from_secs(4);

impl Wallet {
    /// Asks a trusted mint for an invoice, which is [`Operation::invoice`]. Once that is paid, [`Self::await_top_up`]
    /// or any later recovery mints the proofs.
    pub async fn begin_top_up(&self, mint: &MintUrl, amount: Amount, unit: &CurrencyUnit) -> Result<Operation, Error> {
        let mut mint = Mint::cached(self, mint)?;
        mint.refresh_if_stale().await?;
        // Better to learn that it cannot be minted before it is paid for.
        let keyset = mint.output_keyset(unit, now()).await?;
        split(amount.to_u64(), &keyset.denominations, mint.profile.max_array_length)
            .filter(|parts| !parts.is_empty())
            .ok_or(Error::BadAmount)?;

        let quote = mint.client.new_mint_quote(amount, unit).await?;
        let invoice = quote
            .request
            .and_then(|text| text.parse::<Bolt11Invoice>().ok())
            .ok_or(MintError::BadReply("its invoice cannot be read"))?;
        if invoice.amount_milli_satoshis().and_then(|msat| in_unit(msat, unit)).is_some_and(|asked| asked != amount) {
            return Err(MintError::BadReply("its invoice is for another amount").into());
        }
        let mut top_up = Operation::new(Kind::TopUp, State::Pending, &mint.url, unit, amount);
        top_up.details.deadline = invoice.expires_at().map(|time| time.as_secs()).max(quote.expiry);
        (top_up.details.invoice, top_up.details.quote) = (Some(invoice.to_string()), Some(quote.quote));
        self.store.write(|db| db.operation(db.add_operation(top_up, None)?))
    }

    /// Waits until the invoice is paid and minted, or has expired. It rides out a mint's passing faults.
    pub async fn await_top_up(&self, id: OperationId) -> Result<Operation, Error> {
        let url = self.operation(id)?.mint;
        let mut pause = FIRST_POLL;
        loop {
            let checked = async {
                let _lock = self.lock_mint(&url).await?;
                let mut mint = Mint::cached(self, &url)?;
                mint.resume_open_batches().await?;
                mint.mint_if_paid(id).await
            };
            if let Some(lasting) = checked.await.err().filter(|error| !error.is_passing()) {
                return Err(Error::Unfinished { id, cause: lasting.to_string() });
            }
            match self.operation(id)? {
                over if !matches!(over.state, State::Pending | State::Executing) => return Ok(over),
                _ => tokio::time::sleep(pause).await,
            }
            pause = SLOWEST_POLL.min(pause * 3 / 2);
        }
    }
}

impl Mint<'_> {
    pub(crate) async fn mint_if_paid(&mut self, id: OperationId) -> Result<(), Error> {
        let top_up = self.wallet.operation(id)?;
        let Some(quote) = top_up.details.quote.as_ref().filter(|_| top_up.state == State::Pending) else {
            return Ok(());
        };
        let has_expired =
            top_up.details.deadline.is_some_and(|expiry| now() > expiry.saturating_add(GRACE_AFTER_EXPIRY));
        let failure = match self.client.mint_quote(quote).await?.state {
            QuoteState::Paid => return self.mint(&top_up, quote).await,
            QuoteState::Unpaid if has_expired => "the invoice expired unpaid",
            QuoteState::Issued => "another wallet has minted it",
            QuoteState::Unpaid | QuoteState::Pending => return Ok(()),
        };
        self.wallet
            .store
            .write(|db| db.change_operation(id, |top_up| top_up.enter(State::Failed, Some(failure.into()))).map(drop))
    }

    async fn mint(&mut self, top_up: &Operation, quote: &str) -> Result<(), Error> {
        let minted = self.run_until_settled(&top_up.unit, now(), |mint, db, keyset| {
            let amounts = split(top_up.amount.to_u64(), &keyset.denominations, mint.profile.max_array_length)
                .ok_or(Error::TooManyProofs)?;
            let outputs = Output::reserve(db, &mint.wallet.seed, keyset.info.id, amounts, None)?;
            let purpose = Purpose::TopUp { operation: top_up.id, quote: quote.to_owned() };
            Ok(Plan { purpose, unit: top_up.unit.clone(), inputs: Vec::new(), keyset: keyset.info.id, outputs, fee: 0 })
        });
        minted.await.map(drop)
    }
}
