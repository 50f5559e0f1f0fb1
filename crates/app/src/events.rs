//! What happens in a home, for whoever shows it live.

use std::time::Duration;

use earnest_directory::Counters;
use earnest_node::Node;
use earnest_wallet::Event as WalletEvent;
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
    /// Events or probes have come into the directory.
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
}

impl Home {
    /// Tells of all that happens from this call on, for as long as the future is polled.
    pub fn watch<F: Fn(Event) + Sync>(&self, sync: MintSync, tell: F) -> Result<impl Future<Output = ()> + use<F>> {
        let node = if self.has_wallet_access() { Some(self.node()?.clone()) } else { None };
        let mut operations = node.as_ref().map(|node| node.wallet().subscribe());
        let mut timeline = node.as_ref().map(Node::follow_timeline).transpose()?;
        let mut counters = sync.progress()?.counters;
        let mut paid_requests = self.has_wallet_access().then(|| self.follow_paid_requests()).transpose()?;
        let wallet_version = move || node.as_ref().and_then(|node| node.wallet().outside_changes().ok());
        let mut last_wallet_version = wallet_version();
        Ok(async move {
            let bounties = async {
                while let Some(timeline) = &mut timeline {
                    match timeline.next().await {
                        Ok(row) => tell(Event::Bounty(TimelineEntry::new(row))),
                        Err(_) => tokio::time::sleep(LOOK_EVERY).await,
                    }
                }
            };
            let wallet = async {
                use WalletEvent::{Cancelled, Deferred, Executing, Failed, Finalized, Pending};
                while let Some(operations) = &mut operations
                    && let Some(event) = operations.recv().await
                {
                    let (Deferred(new) | Executing(new) | Pending(new) | Finalized(new) | Failed(new) | Cancelled(new)) =
                        event;
                    tell(Event::Operation { operation: Operation::listed(new).into() });
                }
            };
            let the_rest = async {
                loop {
                    tokio::time::sleep(LOOK_EVERY).await;
                    if let Ok(progress) = sync.progress()
                        && progress.counters != counters
                    {
                        counters = progress.counters;
                        tell(Event::Directory { counters: counters.clone() });
                    }
                    for request in paid_requests.iter_mut().flat_map(|feed| feed.news().unwrap_or_default()) {
                        tell(Event::RequestPaid { request: request.into() });
                    }
                    let version = wallet_version();
                    if version != last_wallet_version {
                        last_wallet_version = version;
                        tell(Event::Wallet);
                    }
                }
            };
            tokio::join!(bounties, wallet, the_rest);
        })
    }
}
