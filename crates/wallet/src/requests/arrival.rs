//! A payment that arrives for one of our requests.
//!
//! Anyone can send one. So what is stored on a payer's word alone is bounded, and only trusted mints are dialled.

use bitcoin::hashes::{Hash, sha256};
use cashu::{CurrencyUnit, MintUrl};
use itertools::Itertools;
use serde::Deserialize;

use super::{OwnRequest, RequestState};
use crate::receive::{Admission, FreshOperations, Queued, Requirement};
use crate::store::Db;
use crate::token::JsonProof;
use crate::{Error, Kind, Operation, Result, Token, TokenError, Wallet};

/// The most bytes of a payment. It has room for some 500 proofs.
pub const MAX_PAYMENT: usize = 256 << 10;
/// Once this many payments for one request have brought nothing, further ones have to show that they are money.
const MOST_FRUITLESS_PAYMENTS: usize = 20;
/// Even a token that its mint has signed can be refused by it, which leaves a failed operation.
const MOST_FAILURES_A_DAY: usize = 100;
const DAY: u64 = 24 * 60 * 60;

/// The message in which a payer sends its proofs.
#[derive(Debug)]
pub struct Payment {
    request: Option<String>,
    token: Token,
}

#[derive(Deserialize)]
struct WrittenPayment {
    id: Option<String>,
    mint: MintUrl,
    unit: Option<CurrencyUnit>,
    proofs: Vec<JsonProof>,
}

impl Payment {
    /// Reads the JSON of NUT-18's payload.
    pub fn read(json: &[u8]) -> Result<Self> {
        const UNREADABLE: TokenError = TokenError::Damaged("it is not the payload of a payment request");
        if json.len() > MAX_PAYMENT {
            return Err(Error::TooManyProofs);
        }
        let WrittenPayment { id, mint, unit, proofs } = serde_json::from_slice(json).map_err(|_| UNREADABLE)?;
        let proofs = proofs.into_iter().map(JsonProof::read).try_collect()?;
        Ok(Self { request: id, token: Token { mint, unit, memo: None, proofs }.checked()? })
    }
}

impl Wallet {
    /// Takes a payment whose sender waits for the answer, and so keeps its token if that is no. It is taken only if it
    /// pays this request now. A repeat of the one that did succeeds again.
    pub async fn accept_payment(&self, request: &str, payment: Payment) -> Result<Operation> {
        if payment.request.as_deref() != Some(request) {
            return Err(Error::NoSuchPaymentRequest);
        }
        let request = self.request(request)?;
        if !request.terms.mints.contains(&self.current_url(&payment.token.mint)?) {
            return Err(Error::UnfitPayment("the request does not take its mint"));
        }
        let needs_dleq = !self.takes_payers_word_for(&request)?;
        if needs_dleq {
            self.check_worth_a_try(&payment.token)?;
        }
        let call = format!("request {}", request.id);
        let requirement = Requirement { sats: request.terms.amount, preimage: None, call: Some(&call), needs_dleq };
        let on_storing = |db: &Db, operation| {
            if db.request(&request.id)?.state != RequestState::Open {
                return Err(Error::RequestClosed);
            }
            db.add_request_payment(operation, Some(&request.id), None)
        };
        Ok(self.receive_if_enough(payment.token, &requirement, &on_storing).await?.operation)
    }

    /// Takes a payment whose sender hears no answer, and has therefore given its token up. It is kept whether or not
    /// it pays a request. It gives the new operation, or `None` for a payment that was dealt with before.
    ///
    /// After an error that [`Error::is_passing`], the payment should be offered again later.
    pub async fn keep_payment(&self, payment: Payment) -> Result<Option<Operation>> {
        let Payment { request, token } = payment;
        let digest = sha256::Hash::hash(token.encode().as_bytes()).to_byte_array();
        if self.store.read(|db| db.has_request_payment(digest))? {
            return Ok(None);
        }
        let request = match request.map(|id| self.request(&id)) {
            None | Some(Err(Error::NoSuchPaymentRequest)) => None,
            Some(request) => Some(request?),
        };
        if let Some(request) = &request
            && self.takes_payers_word_for(request)?
        {
            return self.queue_payment(request, token, digest).await;
        }

        self.check_worth_a_try(&token)?;
        let requirement = Requirement { sats: 1, needs_dleq: true, ..Requirement::default() };
        let id = request.as_ref().map(|request| request.id.as_str());
        let on_storing = |db: &Db, operation| db.add_request_payment(operation, id, None);
        match self.receive_if_enough(token, &requirement, &on_storing).await {
            Err(Error::AlreadyReceived(..)) => Ok(None),
            received => Ok(Some(received?.operation)),
        }
    }

    async fn queue_payment(&self, request: &OwnRequest, token: Token, digest: [u8; 32]) -> Result<Option<Operation>> {
        let mut token = Admission::new(self).admit(token, Kind::Receive, None)?;
        // In a shared swap it would bear the fee of others, and could fall short for that.
        token.operation.details.alone |=
            request.state == RequestState::Open && request.terms.is_met_by(&token.operation);
        let mint = token.operation.mint.clone();
        let unit = token.operation.unit.clone();
        let stored = self.store.write(|db| {
            // Another relay, read at the same time, may have brought the same message.
            if db.has_request_payment(digest)? {
                return Ok(None);
            }
            let Queued::New(id) = token.store(db, None)? else { return Ok(None) };
            db.add_request_payment(id, Some(&request.id), Some(digest))?;
            Ok(Some(id))
        })?;
        let Some(id) = stored else { return Ok(None) };
        self.work_queue_for(&mint, FreshOperations { ids: [id].into(), units: [unit].into() }).await?;
        self.operation(id).map(Some)
    }

    fn takes_payers_word_for(&self, request: &OwnRequest) -> Result<bool> {
        Ok(self.store.read(|db| db.fruitless_payments_for(&request.id))? < MOST_FRUITLESS_PAYMENTS)
    }

    /// Refuses what a mint may turn down although it has signed it and calls it unspent.
    fn check_worth_a_try(&self, token: &Token) -> Result<()> {
        if token.is_locked() {
            return Err(Error::UnfitPayment("it has a lock, which was not asked for"));
        }
        let yesterday = self.store.now().saturating_sub(DAY);
        if self.store.read(|db| db.failed_payments_since(yesterday))? >= MOST_FAILURES_A_DAY {
            return Err(Error::TooManyFailedPayments);
        }
        Ok(())
    }
}
