//! What happens in a home, for whoever shows it live.

use std::sync::Arc;
use std::time::Duration;

use earnest_directory::Counters;
use earnest_wallet::Event as WalletEvent;
use futures_util::future::OptionFuture;
use schemars::JsonSchema;
use serde::Serialize;

use crate::{Home, MintSync, Operation, PaymentRequest, Result, TimelineEntry};

/// How often to look at what nobody tells us of: the directory's progress, and other processes' use of the wallet.
const LOOK_EVERY: Duration = Duration::from_millis(500);

/// Something that has happened in a home.
#[derive(Clone, Serialize, JsonSchema)]
#[serde(tag = "event", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Event {
    /// Events may have been missed, as at the start of a stream: read anew whatever is shown.
    Ready,
    /// Events or probes have come into the directory, or a relay's state has changed.
    Directory {
        /// What has come in since the sync began.
        counters: Counters,
    },
    /// An operation has entered a state.
    Operation {
        /// The operation as it now is.
        operation: Box<Operation>,
    },
    /// A payment request has been paid, in whichever process.
    RequestPaid {
        /// The request as it now is.
        request: Box<PaymentRequest>,
    },
    /// The trusted mints have changed, or another process has used the wallet.
    Wallet,
    /// A bounty has reached a status.
    Bounty(TimelineEntry),
    /// Some bounty has changed, perhaps with no new status, as when one Oracle of several has voted or a verdict is sent.
    Bounties,
}

impl Home {
    /// Tells of all that happens from this call on, for as long as the future is polled.
    pub fn watch<F: Fn(Event) + Send + Sync>(
        &self,
        sync: MintSync,
        tell: F,
    ) -> Result<impl Future<Output = ()> + use<F>> {
        let tell = Arc::new(tell);
        let tell_too = tell.clone();
        let money = self.has_wallet_access().then(|| self.watch_money(move |event| tell_too(event))).transpose()?;
        let directory = sync.watch(move |event| tell(event))?;
        Ok(async move {
            tokio::join!(OptionFuture::from(money), directory);
        })
    }

    /// The part of [`Self::watch`] that needs a wallet: its operations, payment requests and bounties.
    pub fn watch_money<F: Fn(Event)>(&self, tell: F) -> Result<impl Future<Output = ()> + use<F>> {
        let node = self.node()?.clone();
        let mut operations = node.wallet().subscribe();
        let mut timeline = node.follow_timeline()?;
        let mut paid_requests = self.follow_paid_requests()?;
        let bounties_node = node.clone();
        let bounties_version = move || bounties_node.store().last_change().ok();
        let mut last_bounties_version = bounties_version();
        let wallet_version = move || node.wallet().outside_changes().ok();
        let mut last_wallet_version = wallet_version();
        Ok(async move {
            let bounties = async {
                loop {
                    match timeline.next().await {
                        Ok(row) => tell(Event::Bounty(TimelineEntry::new(row))),
                        Err(_) => tokio::time::sleep(LOOK_EVERY).await,
                    }
                }
            };
            let wallet = async {
                use WalletEvent::{Cancelled, Deferred, Executing, Failed, Finalized, Pending};
                while let Some(event) = operations.recv().await {
                    let (Deferred(new) | Executing(new) | Pending(new) | Finalized(new) | Failed(new) | Cancelled(new)) =
                        event;
                    tell(Event::Operation { operation: Operation::listed(new).into() });
                }
            };
            let the_rest = async {
                loop {
                    tokio::time::sleep(LOOK_EVERY).await;
                    for request in paid_requests.news().unwrap_or_default() {
                        tell(Event::RequestPaid { request: request.into() });
                    }
                    let version = wallet_version();
                    if version != last_wallet_version {
                        last_wallet_version = version;
                        tell(Event::Wallet);
                    }
                    let version = bounties_version();
                    if version != last_bounties_version {
                        last_bounties_version = version;
                        tell(Event::Bounties);
                    }
                }
            };
            tokio::join!(bounties, wallet, the_rest);
        })
    }
}

impl MintSync {
    /// The part of [`Home::watch`] that needs no wallet: what comes into the directory.
    pub fn watch<F: Fn(Event)>(self, tell: F) -> Result<impl Future<Output = ()> + use<F>> {
        let mut last_progress = self.progress()?;
        Ok(async move {
            loop {
                tokio::time::sleep(LOOK_EVERY).await;
                if let Ok(progress) = self.progress()
                    && progress != last_progress
                {
                    tell(Event::Directory { counters: progress.counters.clone() });
                    last_progress = progress;
                }
            }
        })
    }
}
