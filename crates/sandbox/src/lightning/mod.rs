//! A Lightning network that behaves as the real one does where a wallet can tell: an invoice is paid only when someone
//! pays it, expires, reveals its preimage, and costs a routing fee.

mod lnurl;
mod node;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use bitcoin::hashes::{Hash, sha256};
use bitcoin::secp256k1::SecretKey;
use cdk::SECP256K1;
use earnest_wallet::Invoice;
use lightning_invoice::{Currency, InvoiceBuilder, PaymentSecret, RawTaggedField, TaggedField};
use tokio::sync::mpsc;

pub use self::lnurl::LnurlServer;
pub(crate) use self::node::MintNode;
use crate::server::locked;

/// All invoices, and which of them are paid. Clones share them.
#[derive(Debug, Clone, Default)]
pub struct Lightning {
    invoices: Arc<Mutex<HashMap<sha256::Hash, Issued>>>,
    /// The mints' nodes, each of which hears of every payment.
    listeners: Arc<Mutex<Vec<mpsc::UnboundedSender<Settled>>>>,
}

/// An invoice's payment hash, and the millisats that it was paid with.
type Settled = (sha256::Hash, u64);

#[derive(Debug)]
struct Issued {
    payee: String,
    preimage: [u8; 32],
    paid_msat: Option<u64>,
}

/// An invoice to issue.
#[derive(Debug, Clone)]
pub struct NewInvoice {
    /// The name under which [`Lightning::received_by`] counts its payment.
    pub payee: String,
    pub msat: Option<u64>,
    pub description: String,
    /// Whether it holds only the hash of the description, as an LNURL's does.
    pub hashes_description: bool,
    pub lifetime: Duration,
    /// Some nodes still write invoices without them.
    pub has_feature_bits: bool,
}

impl NewInvoice {
    pub fn new(payee: &str, sats: u64, description: &str) -> Self {
        Self {
            payee: payee.into(),
            msat: Some(sats * 1000),
            description: description.into(),
            hashes_description: false,
            lifetime: Duration::from_secs(3600),
            has_feature_bits: true,
        }
    }
}

impl Lightning {
    /// What a mint reserves for routing: 2%, and at least 2 sats.
    pub fn fee_reserve(sats: u64) -> u64 {
        sats.div_ceil(50).max(2)
    }

    /// What routing then costs: 0.5%, and at least 1 sat.
    pub fn routing_fee(sats: u64) -> u64 {
        sats.div_ceil(200)
    }

    pub fn invoice(&self, new: NewInvoice) -> String {
        let preimage: [u8; 32] = rand::random();
        let hash = sha256::Hash::hash(&preimage);
        let mut builder = InvoiceBuilder::new(Currency::Bitcoin)
            .payment_hash(hash)
            .payment_secret(PaymentSecret(rand::random()))
            .current_timestamp()
            .expiry_time(new.lifetime)
            .min_final_cltv_expiry_delta(144);
        if let Some(msat) = new.msat {
            builder = builder.amount_milli_satoshis(msat);
        }
        let built = if new.hashes_description {
            builder.description_hash(sha256::Hash::hash(new.description.as_bytes())).build_raw()
        } else {
            builder.description(new.description).build_raw()
        };
        let mut raw = built.expect("the invoice's fields are within their limits");
        if !new.has_feature_bits {
            raw.data
                .tagged_fields
                .retain(|field| !matches!(field, RawTaggedField::KnownSemantics(TaggedField::Features(_))));
        }
        let key = SecretKey::from_slice(&sha256::Hash::hash(new.payee.as_bytes())[..]).expect("a hash is a key");
        let Ok(signed) =
            raw.sign::<_, std::convert::Infallible>(|hash| Ok(SECP256K1.sign_ecdsa_recoverable(hash, &key)));
        locked(&self.invoices).insert(hash, Issued { payee: new.payee, preimage, paid_msat: None });
        signed.to_string()
    }

    /// Pays an invoice that names its amount, as a wallet outside any mint would.
    pub fn pay(&self, invoice: &str) -> anyhow::Result<()> {
        let invoice: Invoice = invoice.parse()?;
        let preimage = invoice.msat.and_then(|msat| self.settle(&invoice, msat));
        anyhow::ensure!(preimage.is_some(), "the invoice is unknown, paid or expired");
        Ok(())
    }

    /// The sats that all invoices of this payee have brought.
    pub fn received_by(&self, payee: &str) -> u64 {
        let invoices = locked(&self.invoices);
        invoices.values().filter(|issued| issued.payee == payee).filter_map(|issued| issued.paid_msat).sum::<u64>()
            / 1000
    }

    /// Marks an invoice as paid and gives its preimage, unless it is unknown, paid or expired.
    fn settle(&self, invoice: &Invoice, msat: u64) -> Option<[u8; 32]> {
        let has_expired = SystemTime::now() > SystemTime::UNIX_EPOCH + Duration::from_secs(invoice.expires_at);
        let mut invoices = locked(&self.invoices);
        let issued =
            invoices.get_mut(&invoice.payment_hash).filter(|issued| issued.paid_msat.is_none() && !has_expired)?;
        issued.paid_msat = Some(msat);
        locked(&self.listeners).retain(|listener| listener.send((invoice.payment_hash, msat)).is_ok());
        Some(issued.preimage)
    }

    fn listen(&self) -> mpsc::UnboundedReceiver<Settled> {
        let (listener, payments) = mpsc::unbounded_channel();
        locked(&self.listeners).push(listener);
        payments
    }

    fn paid_msat(&self, hash: &sha256::Hash) -> Option<u64> {
        locked(&self.invoices).get(hash)?.paid_msat
    }
}
