//! Sweeping what a home holds to a Lightning address, so that it never has much at a mint.

use std::collections::HashMap;
use std::time::Duration;

use earnest_wallet::{CurrencyUnit, MintUrl, SendAmount};
use serde::Serialize;
use tokio::sync::mpsc;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::lnurl::Lnurl;
use crate::{Error, ErrorCode, Home, Operation, Result};

/// The balance is looked at this often, for money that other processes bring.
const CHECK_EVERY: Duration = Duration::from_secs(10);
/// A sweep takes up to six quotes, and a mint allows some twenty a minute.
const PAUSE_AFTER_A_SWEEP: Duration = Duration::from_secs(30);
const LONGEST_PAUSE: Duration = Duration::from_secs(60 * 60);

/// Sweeps that go on until this is dropped, which is as safe as a crash.
pub struct CashOut {
    reports: mpsc::UnboundedReceiver<Sweep>,
    _sweeping: AbortOnDropHandle<()>,
}

/// What came of one sweep.
#[derive(Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Sweep {
    /// A payment has left. It has arrived if it is `finalized`.
    CashedOut {
        /// The payment.
        operation: Box<Operation>,
    },
    /// Nothing was paid, or it is not known yet. It is tried again.
    CashOutFailed {
        /// Why.
        error: Error,
        /// The seconds until the next try.
        retry_in: u64,
    },
}

/// When a mint is next swept, and how long the pause before that was.
struct Pause {
    until: Instant,
    length: Duration,
}

impl CashOut {
    /// The default number of sats above which a mint's balance is swept. A payment of it has some 2% of fees at most.
    pub const DEFAULT_ABOVE: u64 = 1000;

    /// Waits for the next sweep.
    pub async fn next(&mut self) -> Option<Sweep> {
        self.reports.recv().await
    }
}

impl Home {
    /// Pays all sats at a mint to a Lightning address or an LNURL, whenever there are more than `above`. It fails at once
    /// for an address that its server does not know, and not for a server that is down.
    pub async fn cash_out(&self, address: &str, above: u64) -> Result<CashOut> {
        let not_reusable =
            || Error::usage("cashing out takes a Lightning address, such as name@example.com, or an LNURL");
        let lnurl = Lnurl::find(address).ok_or_else(not_reusable)??;
        let mut wallet_events = self.wallet()?.subscribe();
        match lnurl.terms(self.net()?).await {
            Err(error) if error.code == ErrorCode::Unreachable => tracing::warn!("{error}"),
            terms => drop(terms?),
        }
        let (report, reports) = mpsc::unbounded_channel();
        let home = self.clone();
        let sweeping = async move {
            let mut pauses = HashMap::new();
            loop {
                while wallet_events.try_recv().is_ok() {}
                let balances = home.wallet().and_then(|wallet| Ok(wallet.balances()?));
                for held in balances.inspect_err(|error| tracing::warn!("{error}")).unwrap_or_default() {
                    let is_due = pauses.get(&held.mint).is_none_or(|pause: &Pause| pause.until <= Instant::now());
                    if is_due && held.unit == CurrencyUnit::Sat && held.spendable.to_u64() > above {
                        let outcome = home.sweep(&lnurl, &held.mint).await;
                        report.send(pause_after(outcome, held.mint, &mut pauses)).ok();
                    }
                }
                tokio::time::timeout(CHECK_EVERY, wallet_events.recv()).await.ok();
            }
        };
        Ok(CashOut { reports, _sweeping: AbortOnDropHandle::new(tokio::spawn(sweeping)) })
    }

    async fn sweep(&self, lnurl: &Lnurl, mint: &MintUrl) -> Result<Operation> {
        let terms = lnurl.terms(self.net()?).await?;
        let quote = self.quote_lnurl(&terms, Some(SendAmount::All), mint, &CurrencyUnit::Sat).await?;
        self.pay_quoted(&quote, None, None).await
    }
}

/// Begins a mint's pause, which doubles with each failure in a row.
fn pause_after(outcome: Result<Operation>, mint: MintUrl, pauses: &mut HashMap<MintUrl, Pause>) -> Sweep {
    let length = match (&outcome, pauses.get(&mint)) {
        (Err(_), Some(last)) => (2 * last.length).min(LONGEST_PAUSE),
        _ => PAUSE_AFTER_A_SWEEP,
    };
    pauses.insert(mint, Pause { until: Instant::now() + length, length });
    match outcome {
        Ok(payment) => Sweep::CashedOut { operation: Box::new(payment) },
        Err(error) => Sweep::CashOutFailed { error, retry_in: length.as_secs() },
    }
}
