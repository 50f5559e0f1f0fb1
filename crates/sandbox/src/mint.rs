//! CDK's mint, in memory, with a fake Lightning node that pays and is paid at once, or one on a [`Lightning`] network.

use std::sync::Arc;
use std::time::Duration;

use axum::{extract::Request, middleware::Next, response::Response};
use cashu::{CurrencyUnit, MeltQuoteState, MintUrl, PaymentMethod};
use cdk::cdk_payment::DynMintPayment;
use cdk::mint::{MintBuilder, MintMeltLimits};
use cdk::types::{FeeReserve, QuoteTTL};
use cdk_fake_wallet::{FakeInvoiceDescription, FakeWallet, create_fake_invoice};
use rand::Rng;

use crate::lightning::{Lightning, MintNode};
use crate::server::{Running, listen, serve};

const MAX_AMOUNT: u64 = 100_000_000;
const QUOTE_LIFETIME: u64 = 3600;

#[derive(Debug, Clone)]
pub struct MintConfig {
    pub fee_ppk: u64,
    /// `sat` and `msat` only: for any other the fake Lightning node would ask the internet for a price.
    pub units: Vec<CurrencyUnit>,
    /// The network that its node is on, for `sat` only. With none, its invoices pay themselves.
    pub lightning: Option<Lightning>,
    /// How long the invoices of its node on that network last.
    pub invoice_lifetime: Duration,
}

impl Default for MintConfig {
    fn default() -> Self {
        let invoice_lifetime = Duration::from_secs(QUOTE_LIFETIME);
        Self { fee_ppk: 100, units: vec![CurrencyUnit::Sat], lightning: None, invoice_lifetime }
    }
}

impl MintConfig {
    pub fn on(network: &Lightning) -> Self {
        Self { lightning: Some(network.clone()), ..Self::default() }
    }
}

pub struct Mint {
    pub url: MintUrl,
    /// Named in its info as a `nostr` contact.
    pub operator: nostr::Keys,
    /// The network that its node is on, unless that is the fake one.
    pub lightning: Option<Lightning>,
    inner: Arc<cdk::Mint>,
    _server: Running,
}

impl Mint {
    pub async fn start(config: MintConfig) -> anyhow::Result<Self> {
        let database = Arc::new(cdk_sqlite::mint::memory::empty().await?);
        let operator = nostr::Keys::generate();
        let contact = cashu::ContactInfo::new("nostr".into(), operator.public_key().to_hex());
        let version = cashu::MintVersion::new("cdk-mintd".into(), "0.18.3".into());
        let mut builder = MintBuilder::new(database.clone())
            .with_name("Earnest sandbox".into())
            .with_version(version)
            .with_contact_info(contact);
        for unit in config.units {
            let reserve = FeeReserve { min_fee_reserve: 4.into(), percent_fee_reserve: 0.02 };
            let lightning: DynMintPayment = match config.lightning.clone() {
                Some(network) => Arc::new(MintNode::new(network, config.invoice_lifetime)),
                None => Arc::new(FakeWallet::new(reserve, Default::default(), Default::default(), 0, unit.clone())),
            };
            builder
                .add_payment_processor(
                    unit.clone(),
                    PaymentMethod::BOLT11,
                    MintMeltLimits::new(1, MAX_AMOUNT),
                    lightning,
                )
                .await?;
            builder.set_unit_fee(&unit, config.fee_ppk)?;
        }
        let seed: [u8; 32] = rand::thread_rng().r#gen();
        let inner = Arc::new(builder.build_with_seed(database, &seed).await?);
        inner.set_quote_ttl(QuoteTTL::new(QUOTE_LIFETIME, QUOTE_LIFETIME)).await?;
        inner.start().await?;
        let (listener, url) = listen("http").await?;
        let routes = cdk_axum::create_mint_router(inner.clone(), vec!["bolt11".into()]).await?;
        let routes = routes.layer(axum::middleware::from_fn(see_through));
        Ok(Self {
            url: url.as_str().parse()?,
            operator,
            lightning: config.lightning,
            inner,
            _server: serve(listener, routes),
        })
    }

    /// Retires the active sat keyset for a new one.
    pub async fn rotate(&self, fee_ppk: u64, has_v2_id: bool, final_expiry: Option<u64>) -> anyhow::Result<()> {
        let amounts = (0..32).map(|exponent| 1 << exponent).collect();
        self.inner.rotate_keyset(CurrencyUnit::Sat, amounts, fee_ppk, has_v2_id, final_expiry).await?;
        Ok(())
    }

    /// What the mint owes: all that it has signed, less all that was spent. Its own books, not any wallet's.
    pub async fn outstanding(&self) -> anyhow::Result<u64> {
        let sum = |by_keyset: std::collections::HashMap<_, cashu::Amount>| {
            by_keyset.values().map(|amount| amount.to_u64()).sum::<u64>()
        };
        Ok(sum(self.inner.total_issued().await?) - sum(self.inner.total_redeemed().await?))
    }
}

/// A swap whose handler is dropped, because its client hung up, would leave its proofs pending until the mint restarts.
async fn see_through(request: Request, next: Next) -> Response {
    tokio::spawn(next.run(request)).await.expect("the mint does not panic")
}

/// What the fake Lightning node does with an invoice.
#[derive(Debug, Clone, Copy)]
pub enum Payment {
    Succeeds,
    Fails,
    StaysPending,
}

pub fn invoice(sats: u64, payment: Payment) -> String {
    let state = match payment {
        Payment::Succeeds => MeltQuoteState::Paid,
        Payment::Fails => MeltQuoteState::Failed,
        Payment::StaysPending => MeltQuoteState::Pending,
    };
    let script = FakeInvoiceDescription {
        pay_invoice_state: state,
        check_payment_state: state,
        pay_err: false,
        check_err: false,
    };
    create_fake_invoice(sats * 1000, serde_json::json!(script).to_string()).to_string()
}
