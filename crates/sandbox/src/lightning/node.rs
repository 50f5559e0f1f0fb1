//! A mint's node on the sandbox's Lightning network.

use std::collections::HashMap;
use std::pin::Pin;
use std::sync::Mutex;
use std::time::Duration;

use bitcoin::hashes::{Hash, sha256};
use cashu::{Amount, CurrencyUnit, MeltQuoteState};
use cdk::cdk_payment::{
    Bolt11OutgoingPaymentOptions, Bolt11Settings, CreateIncomingPaymentResponse, Error, Event, IncomingPaymentOptions,
    MakePaymentResponse, MintPayment, OutgoingPaymentOptions, PaymentIdentifier, PaymentQuoteResponse,
    SettingsResponse, WaitPaymentResponse,
};
use earnest_wallet::Invoice;
use futures_util::{Stream, StreamExt};

use super::{Lightning, NewInvoice};
use crate::server::locked;

pub struct MintNode {
    network: Lightning,
    invoice_lifetime: Duration,
    payments: Mutex<HashMap<PaymentIdentifier, MakePaymentResponse>>,
}

impl MintNode {
    pub fn new(network: Lightning, invoice_lifetime: Duration) -> Self {
        Self { network, invoice_lifetime, payments: Mutex::default() }
    }
}

fn sats(amount: u64) -> Amount<CurrencyUnit> {
    Amount::new(amount, CurrencyUnit::Sat)
}

fn identifier(invoice: &Invoice) -> PaymentIdentifier {
    PaymentIdentifier::PaymentHash(invoice.payment_hash.to_byte_array())
}

/// The invoice to pay, and the millisats to pay it with.
fn read(options: OutgoingPaymentOptions) -> Result<(Invoice, u64), Error> {
    let OutgoingPaymentOptions::Bolt11(options) = options else { return Err(Error::UnsupportedPaymentOption) };
    let Bolt11OutgoingPaymentOptions { bolt11, melt_options, .. } = *options;
    let invoice: Invoice = bolt11.to_string().parse().map_err(|_| Error::InvalidHash)?;
    let msat = invoice.msat.or(melt_options.map(|options| options.amount_msat().to_u64()));
    Ok((invoice, msat.ok_or(Error::AmountMismatch)?))
}

fn arrived(hash: sha256::Hash, msat: u64) -> WaitPaymentResponse {
    let payment_identifier = PaymentIdentifier::PaymentHash(hash.to_byte_array());
    WaitPaymentResponse { payment_identifier, payment_amount: sats(msat / 1000), payment_id: hash.to_string() }
}

fn unpaid(id: PaymentIdentifier, status: MeltQuoteState) -> MakePaymentResponse {
    MakePaymentResponse { payment_lookup_id: id, payment_proof: None, status, total_spent: sats(0) }
}

#[async_trait::async_trait]
impl MintPayment for MintNode {
    type Err = Error;

    async fn get_settings(&self) -> Result<SettingsResponse, Error> {
        let bolt11 = Some(Bolt11Settings { mpp: false, amountless: true, invoice_description: false });
        Ok(SettingsResponse { unit: "sat".into(), bolt11, bolt12: None, onchain: None, custom: HashMap::new() })
    }

    async fn create_incoming_payment_request(
        &self,
        options: IncomingPaymentOptions,
    ) -> Result<CreateIncomingPaymentResponse, Error> {
        let IncomingPaymentOptions::Bolt11(options) = options else { return Err(Error::UnsupportedPaymentOption) };
        let new = NewInvoice { lifetime: self.invoice_lifetime, ..NewInvoice::new("mint", options.amount.value(), "") };
        let request = self.network.invoice(new);
        let invoice: Invoice = request.parse().map_err(|_| Error::InvalidHash)?;
        let expiry = Some(invoice.expires_at);
        Ok(CreateIncomingPaymentResponse { request_lookup_id: identifier(&invoice), request, expiry, extra_json: None })
    }

    async fn get_payment_quote(
        &self,
        _: &CurrencyUnit,
        options: OutgoingPaymentOptions,
    ) -> Result<PaymentQuoteResponse, Error> {
        let (invoice, msat) = read(options)?;
        let amount = msat.div_ceil(1000);
        Ok(PaymentQuoteResponse {
            request_lookup_id: Some(identifier(&invoice)),
            amount: sats(amount),
            fee: sats(Lightning::fee_reserve(amount)),
            state: MeltQuoteState::Unpaid,
            extra_json: None,
            estimated_blocks: None,
            fee_options: None,
        })
    }

    async fn make_payment(
        &self,
        _: &CurrencyUnit,
        options: OutgoingPaymentOptions,
    ) -> Result<MakePaymentResponse, Error> {
        let (invoice, msat) = read(options)?;
        let amount = msat.div_ceil(1000);
        let payment = match self.network.settle(&invoice, msat) {
            Some(preimage) => MakePaymentResponse {
                payment_lookup_id: identifier(&invoice),
                payment_proof: Some(hex::encode(preimage)),
                status: MeltQuoteState::Paid,
                total_spent: sats(amount + Lightning::routing_fee(amount)),
            },
            None => unpaid(identifier(&invoice), MeltQuoteState::Failed),
        };
        locked(&self.payments).insert(identifier(&invoice), payment.clone());
        Ok(payment)
    }

    async fn wait_payment_event(&self) -> Result<Pin<Box<dyn Stream<Item = Event> + Send>>, Error> {
        let mut payments = self.network.listen();
        let payments = futures_util::stream::poll_fn(move |context| payments.poll_recv(context));
        Ok(Box::pin(payments.map(|(hash, msat)| Event::PaymentReceived(arrived(hash, msat)))))
    }

    fn is_payment_event_stream_active(&self) -> bool {
        false
    }

    fn cancel_payment_event_stream(&self) {}

    async fn check_incoming_payment_status(&self, id: &PaymentIdentifier) -> Result<Vec<WaitPaymentResponse>, Error> {
        let PaymentIdentifier::PaymentHash(hash) = id else { return Err(Error::InvalidHash) };
        let hash = sha256::Hash::from_byte_array(*hash);
        Ok(self.network.paid_msat(&hash).map(|msat| arrived(hash, msat)).into_iter().collect())
    }

    async fn check_outgoing_payment(&self, id: &PaymentIdentifier) -> Result<MakePaymentResponse, Error> {
        Ok(locked(&self.payments).get(id).cloned().unwrap_or_else(|| unpaid(id.clone(), MeltQuoteState::Unpaid)))
    }
}
