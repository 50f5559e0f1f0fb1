//! Payment requests (NUT-18). This file makes and keeps our own. The caller carries the messages.

mod arrival;
mod pay;
mod price;
mod text;

pub use arrival::{MAX_PAYMENT, Payment};
use cashu::{CurrencyUnit, MintUrl, PaymentRequest, Transport, TransportType};
pub use price::{RequestOrder, RequestPrice};
use serde::{Deserialize, Serialize};
pub use text::find_payment_request;

use crate::token::MAX_AMOUNT;
use crate::{Error, Operation, OperationId, Result, Wallet};

/// Late and second payments are looked for during this many seconds after a request was paid or cancelled.
const LATE_PAYMENTS_FOR: u64 = 30 * 24 * 60 * 60;

/// A request for one payment in sats, which this wallet has made.
#[derive(Debug, Clone, Serialize, schemars::JsonSchema)]
pub struct OwnRequest {
    /// The id that a payment has to name.
    pub id: String,
    pub state: RequestState,
    #[serde(flatten)]
    pub terms: RequestTerms,
    pub created_at: u64,
    /// When it was paid or cancelled.
    pub closed_at: Option<u64>,
    /// The receive that paid it.
    #[schemars(with = "Option<String>")]
    pub paid_by: Option<OperationId>,
    /// How many requests had been paid once this one was.
    #[serde(skip)]
    pub paid_number: Option<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::Display, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum RequestState {
    Open,
    /// One payment has brought the whole amount, and its swap is done.
    Paid,
    Cancelled,
}

/// What a request asks for, and where.
#[derive(Debug, Clone, Serialize, Deserialize, schemars::JsonSchema)]
pub struct RequestTerms {
    /// The sats that a payment has to bring after the mint's fee.
    pub amount: u64,
    pub description: Option<String>,
    /// The mints whose ecash pays it.
    #[schemars(with = "Vec<String>")]
    pub mints: Vec<MintUrl>,
    /// The relays that a payment by Nostr is sent to.
    pub relays: Vec<String>,
    /// The URL that a payment by HTTP is posted to.
    pub url: Option<String>,
    /// The request as a payer's wallet reads it.
    pub text: String,
}

/// Where the payment for a new request is to be sent.
pub enum Inbox {
    /// In a NIP-17 message to the key and relays of an `nprofile`.
    Nostr {
        nprofile: String,
        relays: Vec<String>,
    },
    Http {
        url: String,
    },
}

/// A relay at which payments may wait.
#[derive(Debug, Clone)]
pub struct RequestRelay {
    pub url: String,
    /// All that it had been sent by this time has been dealt with.
    pub read_at: u64,
}

impl RequestTerms {
    pub(crate) fn is_met_by(&self, receive: &Operation) -> bool {
        let brings = receive.amount.to_u64().saturating_sub(receive.fee.to_u64());
        receive.unit == CurrencyUnit::Sat && self.mints.contains(&receive.mint) && brings >= self.amount
    }
}

impl Wallet {
    /// Stores a single-use request for sats at these trusted mints. It makes no request to any.
    pub fn add_request(
        &self,
        amount: u64,
        description: Option<String>,
        mints: Vec<MintUrl>,
        inbox: Inbox,
    ) -> Result<OwnRequest> {
        if !(1..=MAX_AMOUNT).contains(&amount) {
            return Err(Error::BadAmount);
        }
        let trusted = self.trusted_mints()?;
        if let Some(untrusted) = mints.iter().find(|mint| !trusted.contains(mint)) {
            return Err(Error::UntrustedMint(untrusted.clone()));
        }
        let (transport, relays, url) = match inbox {
            Inbox::Nostr { nprofile, relays } => {
                let tags = vec![vec!["n".into(), "17".into()]];
                (Transport { _type: TransportType::Nostr, target: nprofile, tags }, relays, None)
            }
            Inbox::Http { url } => (
                Transport { _type: TransportType::HttpPost, target: url.clone(), tags: Vec::new() },
                Vec::new(),
                Some(url),
            ),
        };
        // Only someone who was shown the request can name it, and so have a token stored.
        let id = hex::encode(rand::random::<[u8; 8]>());
        let request = PaymentRequest::builder().payment_id(&id).amount(amount).unit(CurrencyUnit::Sat).single_use(true);
        let mut request = request.mints(mints.clone()).add_transport(transport).build();
        request.description = description.clone();
        let terms = RequestTerms { amount, description, mints, relays, url, text: request.to_string() };
        self.store.write(|db| db.add_request(&id, &terms).and_then(|()| db.request(&id)))
    }

    pub fn request(&self, id: &str) -> Result<OwnRequest> {
        self.store.read(|db| db.request(id))
    }

    /// The latest requests, newest first.
    pub fn requests(&self, most: usize) -> Result<Vec<OwnRequest>> {
        self.store.read(|db| db.latest_requests(most))
    }

    /// The receives that came for a request, whether or not they paid it, oldest first.
    pub fn payments_for(&self, request: &str) -> Result<Vec<Operation>> {
        self.store.read(|db| db.payments_for(request))
    }

    /// Closes a request that is not paid. What still comes for it by Nostr is kept as ordinary money.
    pub fn cancel_request(&self, id: &str) -> Result<OwnRequest> {
        let request = self.store.write(|db| db.cancel_request(id).and_then(|()| db.request(id)))?;
        if request.state == RequestState::Paid {
            return Err(Error::NotCancellable("it has been paid"));
        }
        Ok(request)
    }

    /// How many requests have been paid, in any process.
    pub fn paid_request_count(&self) -> Result<u64> {
        self.store.read(|db| db.paid_request_count())
    }

    /// The requests that were paid after the first `count`, in that order.
    pub fn requests_paid_after(&self, count: u64) -> Result<Vec<OwnRequest>> {
        self.store.read(|db| db.requests_paid_after(count))
    }

    pub fn request_relays(&self) -> Result<Vec<RequestRelay>> {
        self.store.read(|db| db.request_relays())
    }

    /// Has these relays searched for payments of the requests that a lost home may have made.
    pub fn look_back_on_relays(&self, urls: &[String]) -> Result<()> {
        let since = self.store.now().saturating_sub(LATE_PAYMENTS_FOR);
        self.store.write(|db| urls.iter().try_for_each(|url| db.add_request_relay(url, since)))
    }

    /// Notes that all of a relay's payments have been dealt with.
    pub fn note_relay_read(&self, url: &str) -> Result<()> {
        self.store.write(|db| db.set_relay_read_at(url, self.store.now()))
    }

    /// Stops looking for payments at a relay once every request that names it has long been closed.
    pub fn retire_relay_if_idle(&self, url: &str) -> Result<()> {
        let since = self.store.now().saturating_sub(LATE_PAYMENTS_FOR);
        self.store.write(|db| db.forget_relay_unless_named_since(url, since))
    }
}
