//! Payment requests (NUT-18). This file makes, lists and cancels our own.

mod delivery;
mod endpoint;
mod inbox;
mod pay;
mod wait;

use std::sync::Arc;

use earnest_net::Address;
use earnest_wallet::{Inbox, MintUrl, OwnRequest, Wallet, parse_mint_url};
use itertools::Itertools;
use nostr::nips::nip19::Nip19Profile;
use nostr::{RelayUrl, ToBech32};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::endpoint::PaymentListener;
pub(super) use self::pay::RequestPayment;
use crate::{Error, Home, Operation, Operations, Result, input};

/// With more, a request would hardly fit into a QR code.
const MAX_DESCRIPTION: usize = 500;
const MAX_MINTS: usize = 16;
const MAX_RELAYS: usize = 8;
/// An `nprofile` has one byte for the length of a relay's URL.
const MAX_URL: usize = 255;

/// A payment to ask for.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewPaymentRequest {
    /// The sats to get after the mint's fee.
    pub amount: u64,
    /// What the payer is shown.
    pub description: Option<String>,
    /// The trusted mints whose ecash is taken, by default all.
    #[serde(default)]
    pub mints: Vec<String>,
    /// The URL at which payers reach a [`PaymentListener`]. Without one, the payment comes by Nostr.
    #[serde(skip)]
    pub url: Option<String>,
}

/// A request of this home's for one payment.
#[derive(Clone, Serialize, JsonSchema, derive_more::Deref)]
pub struct PaymentRequest {
    /// What the wallet has stored.
    #[deref]
    #[serde(flatten)]
    pub stored: OwnRequest,
    /// All receives that came for it, oldest first. Those but `paid_by` are ordinary money, or may become that.
    pub payments: Vec<Operation>,
}

/// A list of payment requests.
#[derive(Serialize, JsonSchema)]
pub struct PaymentRequests {
    /// The requests, newest first.
    pub requests: Vec<PaymentRequest>,
}

/// Tells of each request that is paid from its making on.
pub(crate) struct PaidRequests {
    wallet: Arc<Wallet>,
    count: u64,
}

impl Home {
    /// Makes a single-use request. Its payment is collected by [`Home::await_payment`] or, if it comes by Nostr, also
    /// by [`Home::recover`] and [`Home::keep_collecting_payments`].
    pub fn request_payment(&self, new: NewPaymentRequest) -> Result<PaymentRequest> {
        let description = new.description.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty());
        if description.as_ref().is_some_and(|text| text.len() > MAX_DESCRIPTION) {
            return Err(Error::usage(format!("a description has at most {MAX_DESCRIPTION} bytes")));
        }
        let mints = self.mints_to_be_paid_at(&new.mints)?;
        let inbox = match &new.url {
            Some(url) => self.http_inbox(url)?,
            None => self.nostr_inbox()?,
        };
        let stored = self.wallet()?.add_request(new.amount, description, mints, inbox)?;
        Ok(PaymentRequest { stored, payments: Vec::new() })
    }

    /// One request. It asks no relay.
    pub fn payment_request(&self, id: &str) -> Result<PaymentRequest> {
        let wallet = self.wallet()?;
        with_payments(wallet, wallet.request(&id.trim().to_lowercase())?)
    }

    /// Lists up to `limit` requests, newest first. It asks no relay.
    pub fn payment_requests(&self, limit: usize) -> Result<PaymentRequests> {
        let wallet = self.wallet()?;
        let requests = wallet.requests(limit)?.into_iter().map(|stored| with_payments(wallet, stored));
        Ok(PaymentRequests { requests: requests.try_collect()? })
    }

    /// Closes a request that is not paid. A payment that still comes by Nostr is kept as ordinary money.
    pub fn cancel_payment_request(&self, id: &str) -> Result<PaymentRequest> {
        let wallet = self.wallet()?;
        with_payments(wallet, wallet.cancel_request(&self.payment_request(id)?.id)?)
    }

    pub(crate) fn follow_paid_requests(&self) -> Result<PaidRequests> {
        let wallet = self.wallet()?.clone();
        Ok(PaidRequests { count: wallet.paid_request_count()?, wallet })
    }

    fn mints_to_be_paid_at(&self, named: &[String]) -> Result<Vec<MintUrl>> {
        let mut mints: Vec<_> = named.iter().map(|mint| parse_mint_url(mint)).try_collect()?;
        if mints.is_empty() {
            mints = self.wallet()?.trusted_mints()?;
        }
        let mints: Vec<_> = mints.into_iter().unique().collect();
        match mints.len() {
            0 => Err(earnest_node::Error::NoMint.into()),
            1..=MAX_MINTS => Ok(mints),
            _ => Err(Error::usage(format!("a request takes at most {MAX_MINTS} mints; name those"))),
        }
    }

    fn http_inbox(&self, url: &str) -> Result<Inbox> {
        let url = input::url(url, "https")?;
        if !matches!(url.scheme(), "http" | "https") || url.as_str().len() > MAX_URL {
            return Err(Error::usage(format!("a request's URL begins with https://, and has at most {MAX_URL} bytes")));
        }
        let checked = self.net()?.check(&Address::learnt(url.clone()));
        checked.map_err(|why| Error::usage(format!("the request needs a `url` that payers may dial: {why}")))?;
        Ok(Inbox::Http { url: url.into() })
    }

    fn nostr_inbox(&self) -> Result<Inbox> {
        let mut relays = self.nostr_relays()?;
        relays.truncate(MAX_RELAYS);
        if relays.iter().any(|relay| relay.as_str().len() > MAX_URL) {
            return Err(Error::usage(format!("a request's relay has a URL of at most {MAX_URL} bytes")));
        }
        let named: Vec<_> =
            relays.iter().map(|relay| RelayUrl::parse(relay.as_str())).try_collect().map_err(Error::usage)?;
        let nprofile = Nip19Profile::new(self.public_key()?, named).to_bech32();
        let nprofile = nprofile.map_err(|_| Error::usage("the relays' URLs are too long for a request; give fewer"))?;
        Ok(Inbox::Nostr { nprofile, relays: relays.into_iter().map(String::from).collect() })
    }
}

impl PaidRequests {
    /// The requests that have been paid since this was last asked.
    pub(crate) fn news(&mut self) -> Result<Vec<PaymentRequest>> {
        let paid = self.wallet.requests_paid_after(self.count)?;
        let paid: Vec<_> = paid.into_iter().map(|stored| with_payments(&self.wallet, stored)).try_collect()?;
        self.count = paid.last().and_then(|request| request.paid_number).unwrap_or(self.count);
        Ok(paid)
    }
}

fn with_payments(wallet: &Wallet, stored: OwnRequest) -> Result<PaymentRequest> {
    let payments = Operations::listed(wallet.payments_for(&stored.id)?).operations;
    Ok(PaymentRequest { stored, payments })
}
