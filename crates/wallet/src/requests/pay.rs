//! Paying someone's request once, whatever is repeated or interrupted.
//!
//! A payment is stored first, then its token is made, and last it is marked as delivered. A repeat goes on from there.

use bitcoin::hashes::{Hash, sha256};
use cashu::{Amount, Proof};
use serde_json::{Value, json};

use super::{RequestOrder, RequestPrice};
use crate::mint::{Mint, base64_id};
use crate::send::Spend;
use crate::store::{Fingerprint, Holding, SentPayment};
use crate::{Error, FeeBound, Kind, Operation, OperationId, Result, State, Wallet};

const MAX_DESCRIPTION: usize = 500;

impl RequestOrder {
    /// The payee's own words, as one line.
    pub fn description(&self) -> Option<String> {
        self.request.description.as_deref().map(|words| earnest_net::printable(words, MAX_DESCRIPTION))
    }

    /// A hash that is the same for each way to write the request.
    fn digest(&self) -> [u8; 32] {
        let request = &self.request;
        let lock = request.nut10.as_ref().map(|lock| &lock.data);
        let terms = json!([request.payment_id, request.amount, request.description, lock, self.payees]);
        sha256::Hash::hash(terms.to_string().as_bytes()).to_byte_array()
    }
}

impl Wallet {
    /// What [`Self::pay_request`] would cost now. It fails where that would before it spends.
    pub async fn price_request(&self, order: &RequestOrder) -> Result<RequestPrice> {
        let _lock = self.lock_request(order.digest()).await?;
        match self.payment_to_go_on_with(order).await? {
            Some((_, send)) => Ok(RequestPrice { mint: send.mint, fee: 0, earlier: Some(send.id) }),
            None => self.price_of_new(order).await,
        }
    }

    /// Makes the token for a request, and has `deliver` carry NUT-18's payload to the
    /// payee. It gives the send, which stays pending until the token is seen to be claimed.
    pub async fn pay_request<Delivery: Future<Output = Result<(), String>>>(
        &self,
        order: &RequestOrder,
        deliver: impl FnOnce(Value) -> Delivery,
    ) -> Result<Operation> {
        let _lock = self.lock_request(order.digest()).await?;
        let (payment, send) = match self.payment_to_go_on_with(order).await? {
            Some(earlier) => earlier,
            None => self.begin_payment(order).await?,
        };
        if payment.is_delivered || send.state == State::Finalized {
            return Ok(send);
        }
        let proofs = self.store.read(|db| db.proofs_held(&send.mint, Holding::Sent(send.id)))?;
        if proofs.is_empty() || self.is_being_taken_back(&send, &proofs[0])? {
            return Err(Error::BadPaymentRequest("its earlier payment is being taken back, which has to end first"));
        }
        if let Err(cause) = deliver(payload(order, &send, &proofs, self)).await {
            // A payee may have taken the token although its answer was lost.
            let is_claimed = self.check_send(send.id).await.is_ok_and(|send| send.state == State::Finalized);
            if !is_claimed {
                return Err(Error::NotDelivered { id: send.id, cause, is_locked: order.request.nut10.is_some() });
            }
        }
        self.store.write(|db| db.set_delivered(&payment))?;
        self.operation(send.id)
    }

    /// The earlier payment that this call stands for. It fails if the request must not be paid again.
    async fn payment_to_go_on_with(&self, order: &RequestOrder) -> Result<Option<(SentPayment, Operation)>> {
        if let Some(id) = order.resend {
            return self.payment_to_resend(order, id).await.map(Some);
        }
        let key = order.idempotency_key.as_deref();
        if let Some(key) = key
            && let Some(payment) = self.store.read(|db| db.sent_payment_of_call(key))?
        {
            if payment.request != order.digest() {
                return Err(Error::KeyUsed);
            }
            match self.send_of(&payment).await? {
                Some(send) if send.state == State::Cancelled => return Err(Error::KeyUsed),
                Some(send) => return Ok(Some((payment, send))),
                None => {}
            }
        }
        while let Some(payment) = self.store.read(|db| db.latest_sent_payment(order.digest()))? {
            let Some(send) = self.send_of(&payment).await? else { continue };
            if send.state == State::Cancelled {
                break;
            }
            // A new key means a new payment. With no key, the user is taken to be trying again.
            let is_tried_again = key.is_none() && !payment.is_delivered && send.state == State::Pending;
            if is_tried_again && payment.amount == order.amount {
                return Ok(Some((payment, send)));
            }
            if is_tried_again || order.request.single_use == Some(true) {
                return Err(Error::RequestAlreadyPaid(send.id));
            }
            break;
        }
        Ok(None)
    }

    async fn payment_to_resend(&self, order: &RequestOrder, id: OperationId) -> Result<(SentPayment, Operation)> {
        if let Some(payment) = self.store.read(|db| db.latest_sent_payment(order.digest()))?
            && let Some(send) = self.send_of(&payment).await?
            && send.id == id
            && send.state != State::Cancelled
        {
            return Ok((payment, send));
        }
        Err(Error::BadPaymentRequest("the token to send again has been taken back, or is not its latest payment"))
    }

    /// The send of a payment, finished if need be. A payment whose token was never made is forgotten.
    async fn send_of(&self, payment: &SentPayment) -> Result<Option<Operation>> {
        let key = payment.send_key();
        let mut send = self.operation_with_key(&key)?;
        if let Some(open) = send.as_ref().filter(|send| send.state == State::Executing) {
            send = Mint::locked(self, &open.mint).await?.earlier(Some(&key), Kind::Send).await?;
        }
        if send.is_none() {
            self.store.write(|db| db.remove_sent_payment(payment))?;
        }
        Ok(send)
    }

    async fn begin_payment(&self, order: &RequestOrder) -> Result<(SentPayment, Operation)> {
        let price = self.price_of_new(order).await?;
        let max_fee = FeeBound::named_or_default(order.max_fee, order.amount, &order.unit);
        max_fee.check(price.fee, &order.unit)?;
        let call = order.idempotency_key.as_deref();
        let payment = self.store.write(|db| db.add_sent_payment(order.digest(), order.amount, call))?;
        let key = payment.send_key();
        let spend = Spend {
            idempotency_key: Some(&key),
            most_cost: Some(Amount::from(order.amount.saturating_add(max_fee.0))),
            description: order.description(),
            ..Spend::new(Kind::Send, &order.unit, self.store.now())
        };
        let mut mint = Mint::locked(self, &price.mint).await?;
        let send = mint.spend(&spend, |mint, keyset, held| mint.choose_for_request(order, keyset, held)).await?;
        Ok((payment, send))
    }

    fn is_being_taken_back(&self, send: &Operation, proof: &Proof) -> Result<bool> {
        let fingerprint = Fingerprint::of(&send.mint, &proof.clone().into());
        Ok(self.store.read(|db| db.holder_of(fingerprint))?.is_some())
    }
}

fn payload(order: &RequestOrder, send: &Operation, proofs: &[Proof], wallet: &Wallet) -> Value {
    let mut proofs = json!(proofs);
    base64_id::swap_out(&mut proofs);
    let mint = order.name_for(&send.mint, wallet).unwrap_or_else(|| send.mint.clone());
    let mut payload = json!({ "mint": mint, "unit": send.unit, "proofs": proofs });
    // Some payees refuse an id that is null.
    if let Some(id) = &order.request.payment_id {
        payload["id"] = id.as_str().into();
    }
    payload
}
