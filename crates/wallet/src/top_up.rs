//! Turning a Lightning payment into proofs.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use cashu::{Amount, CurrencyUnit, MintRequest, MintUrl, SecretKey};
use earnest_mints::Dialect;

use crate::batch::{Plan, Purpose};
use crate::invoice::in_unit;
use crate::mint::{BlindSignatures, ErrorClass, Mint, OutputKeyset, QuoteState, QuoteSubscription};
use crate::store::{CLEARING_SILENCE, Db};
use crate::{Error, Invoice, Kind, MintError, Operation, OperationId, Result, State, Wallet};

/// A payment that set out just before its invoice expired can still arrive after that.
const GRACE_AFTER_EXPIRY: u64 = 60 * 60;
const NUT_SUBSCRIPTIONS: u8 = 17;
const NUT_LOCKED_QUOTES: u8 = 20;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
/// At this pace the polls that a mint allows in a row last for two minutes.
const LONGEST_PAUSE: Duration = Duration::from_secs(8);
/// A subscription can miss a payment, since some mints look at their Lightning node only when they are asked.
const LONGEST_PAUSE_WHEN_SUBSCRIBED: Duration = Duration::from_secs(30);
/// For this many seconds after a poll, a timer leaves the mint quote to whoever is waiting for it.
const TIMER_PAUSE: u64 = 30;

/// Who wants to know whether a mint quote is paid.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Asker {
    /// A loop, which has to keep within the mint's rate limit however long it runs.
    Poll,
    /// A user, or the mint's own report of a payment.
    Once,
}

impl Wallet {
    /// Asks a trusted mint for an invoice, which is [`Operation::invoice`]. Once that is paid, [`Self::await_top_up`]
    /// or any later recovery mints the proofs.
    pub async fn begin_top_up(&self, mint: &MintUrl, amount: Amount, unit: &CurrencyUnit) -> Result<Operation> {
        let (_, top_up) = self.quote_top_up(mint, amount, unit).await?;
        self.store.write(|db| db.operation(db.add_operation(top_up, None)?))
    }

    /// Asks for an invoice, and gives it with the top-up that has to be stored before anyone pays it.
    pub(crate) async fn quote_top_up(
        &self,
        mint: &MintUrl,
        amount: Amount,
        unit: &CurrencyUnit,
    ) -> Result<(Invoice, Operation)> {
        let mut mint = Mint::cached(self, mint)?;
        mint.refresh_if_stale().await?;
        // Better to learn that it cannot be minted before it is paid for.
        let keyset = mint.output_keyset(unit, self.store.now()).await?;
        if mint.split(amount.to_u64(), &keyset).is_none_or(|amounts| amounts.is_empty()) {
            return Err(Error::BadAmount);
        }

        let quote_key = mint.profile.nuts.contains(&NUT_LOCKED_QUOTES).then(SecretKey::generate);
        let quote = mint.client.new_mint_quote(amount, unit, quote_key.as_ref().map(SecretKey::public_key)).await?;
        let invoice: Option<Invoice> = quote.request.and_then(|text| text.parse().ok());
        let invoice = invoice.ok_or(MintError::BadReply("its invoice cannot be read"))?;
        if invoice.msat.is_none_or(|msat| in_unit(msat, unit).is_some_and(|asked| asked != amount)) {
            return Err(MintError::BadReply("its invoice is for another amount").into());
        }
        let mut top_up = Operation::new(Kind::TopUp, State::Pending, &mint.url, unit, amount);
        top_up.details.deadline = Some(invoice.expires_at).max(quote.expiry);
        top_up.details.invoice = Some(invoice.to_string());
        top_up.details.quote = Some(quote.quote);
        top_up.details.quote_key = quote_key;
        Ok((invoice, top_up))
    }

    /// Waits until the invoice is paid and minted, or has expired. It rides out a mint's passing faults.
    pub async fn await_top_up(&self, id: OperationId) -> Result<Operation> {
        let top_up = self.operation(id)?;
        let mint = Mint::cached(self, &top_up.mint)?;
        let is_subscribed = AtomicBool::new(false);
        // Told when the mint reports a payment or the subscription ends, either of which is a reason to ask.
        let news = tokio::sync::Notify::new();
        let listening = async {
            if let Some(quote) = &top_up.details.quote
                && mint.profile.nuts.contains(&NUT_SUBSCRIPTIONS)
            {
                while let Some(subscription) = QuoteSubscription::open(&mint.client, quote).await {
                    is_subscribed.store(true, Ordering::Relaxed);
                    subscription.paid_or_ended().await;
                    is_subscribed.store(false, Ordering::Relaxed);
                    news.notify_one();
                    tokio::time::sleep(CLEARING_SILENCE).await;
                }
            }
            std::future::pending().await
        };
        let asking = async {
            let mut pause = FIRST_PAUSE;
            let mut asker = Asker::Poll;
            loop {
                let wait = match self.check_top_up(&top_up, asker).await {
                    Ok(()) => pause,
                    Err(error) if error.is_passing() => error.retry_after().unwrap_or(pause),
                    Err(lasting) => return Err(Error::Unfinished { id, cause: lasting.to_string() }),
                };
                let top_up = self.operation(id)?;
                if !matches!(top_up.state, State::Pending | State::Executing) {
                    return Ok(top_up);
                }
                asker = match tokio::time::timeout(wait, news.notified()).await {
                    Ok(()) => Asker::Once,
                    Err(_) => Asker::Poll,
                };
                let is_subscribed = is_subscribed.load(Ordering::Relaxed);
                pause = (pause * 4).min(if is_subscribed { LONGEST_PAUSE_WHEN_SUBSCRIBED } else { LONGEST_PAUSE });
            }
        };
        tokio::select! {
            outcome = asking => outcome,
            never = listening => never,
        }
    }

    async fn check_top_up(&self, top_up: &Operation, asker: Asker) -> Result<()> {
        let mut mint = Mint::locked(self, &top_up.mint).await?;
        if self.operation(top_up.id)?.state == State::Executing {
            mint.resume_open_batches().await?;
        }
        mint.mint_if_paid(top_up.id, asker).await
    }
}

impl Mint<'_> {
    pub(crate) async fn mint_if_paid(&mut self, id: OperationId, asker: Asker) -> Result<()> {
        let top_up = self.wallet.operation(id)?;
        let is_payable =
            top_up.state == State::Pending || (top_up.state == State::Cancelled && top_up.details.is_watched);
        let (true, Some(quote)) = (is_payable, &top_up.details.quote) else { return Ok(()) };
        let now = self.store.now();
        let wait = self.store.write(|db| {
            db.change_operation(id, |top_up| top_up.details.retry_at = Some(now + TIMER_PAUSE))?;
            let path = format!("mint/quote/bolt11/{quote}");
            match asker {
                Asker::Poll => db.count_poll(&self.url, &path),
                Asker::Once => db.count_request(&self.url, &path).map(|()| None),
            }
        })?;
        if let Some(wait) = wait {
            return Err(MintError::RateLimited(wait).into());
        }
        let has_expired = top_up.details.deadline.is_some_and(|expiry| now > expiry.saturating_add(GRACE_AFTER_EXPIRY))
            && !self.store.read(|db| db.pays_own_top_up(&top_up))?;
        let failure = match self.client.mint_quote(quote).await?.state() {
            QuoteState::Paid => return self.mint(&top_up, quote).await,
            QuoteState::Unpaid if has_expired => "the invoice expired unpaid",
            QuoteState::Issued => "another wallet has minted it",
            QuoteState::Unpaid | QuoteState::Pending => return Ok(()),
        };
        let end = |top_up: &mut Operation| {
            top_up.details.is_watched = false;
            if top_up.state != State::Cancelled {
                top_up.enter(State::Failed, Some(failure.into()));
            }
        };
        self.store.write(|db| db.change_operation(id, end).map(drop))
    }

    async fn mint(&mut self, top_up: &Operation, quote: &str) -> Result<()> {
        let plan = |mint: &Self, db: &Db, keyset: &OutputKeyset| {
            let held = mint.held(db, &top_up.unit)?;
            let amounts =
                mint.split_keeping_change(top_up.amount.to_u64(), &held, keyset, mint.profile.max_array_length);
            let amounts = amounts.ok_or(Error::TooManyProofs)?;
            let purpose = Purpose::TopUp { operation: top_up.id, quote: quote.to_owned() };
            Ok(Plan::new(purpose, keyset, Vec::new(), mint.reserve_outputs(db, keyset, amounts)?, 0))
        };
        self.run_until_settled(&top_up.unit, self.store.now(), plan).await.map(drop)
    }

    /// Asks for the proofs of a paid mint quote. A locked one is signed in the form that the mint likelier takes, and
    /// if that is refused in the other.
    pub async fn request_minting(&self, top_up: OperationId, quote: &str, plan: &Plan) -> Result<BlindSignatures> {
        let mut request = MintRequest { quote: quote.to_owned(), outputs: plan.messages(), signature: None };
        let Some(key) = self.wallet.operation(top_up)?.details.quote_key else {
            return Ok(self.client.mint(&request).await?);
        };
        let likelier = self.profile.features().quote_signature();
        sign(&mut request, &key, likelier)?;
        let first_error = match self.client.mint(&request).await {
            Err(error) if error.class() == ErrorClass::Final => error,
            reply => return Ok(reply?),
        };
        sign(&mut request, &key, likelier.other())?;
        match self.client.mint(&request).await {
            // The first error names the cause, if the signature was not that.
            Err(error) if error.class() == ErrorClass::Final => Err(first_error.into()),
            reply => Ok(reply?),
        }
    }
}

fn sign(request: &mut MintRequest<String>, key: &SecretKey, dialect: Dialect) -> Result<()> {
    let signed = match dialect {
        Dialect::Current => request.sign(key),
        Dialect::Older => request.sign_legacy(key.clone()),
    };
    signed.map_err(|_| Error::MissingKey)
}
