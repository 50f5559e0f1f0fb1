//! Collecting the payments that come by Nostr, in NIP-17 messages to the home's key.
//!
//! The relays keep a message until it is read. So a relay counts as read only once all its payments are dealt with.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use earnest_net::relay::{Delivery, Relays, Transport};
use earnest_net::{Net, printable};
use earnest_wallet::{Operation, Payment, RequestRelay, Wallet};
use futures_util::future::join_all;
use itertools::Itertools;
use nostr::nips::nip59::UnwrappedGift;
use nostr::{Event, Filter, Keys, Kind, Timestamp};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use crate::{Error, ErrorCode, Home, Result};

/// NIP-59 dates a message up to two days back. The third day is for wrong clocks.
const BACKDATING: u64 = 3 * 24 * 60 * 60;
/// NIP-44 holds 64 KiB, which is a third more in base64.
const MAX_MESSAGE: usize = 128 << 10;
/// A recovery gives one relay this long, so that one which never ends holds up nothing.
const LONGEST_READ: Duration = Duration::from_secs(120);
/// A subscription is begun anew after this long, so that a restart has little to read again.
const LONGEST_SUBSCRIPTION: Duration = Duration::from_secs(6 * 60 * 60);
/// How long a payment that could not be dealt with waits on its relay for the next try.
const RETRY_PAUSE: Duration = Duration::from_secs(60);
/// How often to look for the relays of new requests, which any process may make.
const LOOK_EVERY: Duration = Duration::from_secs(1);

/// What one reading of the relays has brought.
#[derive(Default)]
pub(crate) struct Collected {
    pub(crate) operations: Vec<Operation>,
    pub(crate) problems: Vec<String>,
}

/// The home's messages on the relays that its requests have named.
#[derive(Clone)]
struct Inbox {
    wallet: Arc<Wallet>,
    keys: Keys,
    net: Net,
    /// The relays of the settings.
    configured: Vec<Url>,
}

impl Home {
    /// Collects payments by Nostr as they come, for as long as the future is polled. It dials no relay until the home
    /// has made a request.
    pub fn keep_collecting_payments(&self) -> Result<impl Future<Output = ()> + use<>> {
        let inbox = self.payment_inbox()?;
        Ok(async move {
            let mut readers = HashMap::new();
            loop {
                readers.retain(|_, reader: &mut AbortOnDropHandle<()>| !reader.is_finished());
                for relay in inbox.wallet.request_relays().unwrap_or_default() {
                    let start = || AbortOnDropHandle::new(tokio::spawn(inbox.clone().follow(relay.clone())));
                    readers.entry(relay.url.clone()).or_insert_with(start);
                }
                sleep(LOOK_EVERY).await;
            }
        })
    }

    /// Reads the relays once.
    pub(crate) async fn collect_payments(&self) -> Result<Collected> {
        let relays = self.wallet()?.request_relays()?;
        let mut all = Collected::default();
        if relays.is_empty() {
            return Ok(all);
        }
        let inbox = self.payment_inbox()?;
        for collected in join_all(relays.iter().map(|relay| inbox.read(relay))).await {
            all.operations.extend(collected.operations);
            all.problems.extend(collected.problems);
        }
        all.operations.sort_by_key(|operation| operation.id);
        all.problems = all.problems.into_iter().unique().collect();
        Ok(all)
    }

    /// Reads the relays of the settings for the payments that a lost home had not collected.
    pub(crate) async fn collect_payments_of_lost_home(&self) -> Result<Collected> {
        let relays: Vec<_> = self.nostr_relays().unwrap_or_default().into_iter().map(String::from).collect();
        self.wallet()?.look_back_on_relays(&relays)?;
        self.collect_payments().await
    }

    fn payment_inbox(&self) -> Result<Inbox> {
        let configured = self.config().node.relays.clone();
        Ok(Inbox { wallet: self.wallet()?.clone(), keys: self.keys()?, net: self.net()?, configured })
    }
}

impl Inbox {
    async fn read(&self, relay: &RequestRelay) -> Collected {
        let mut collected = Collected::default();
        let fetched = timeout(LONGEST_READ, self.fetch(relay, &mut collected)).await;
        let fetched = fetched.unwrap_or_else(|_| Err(Error::new(ErrorCode::Delayed, "it took too long")));
        let is_configured = self.configured.iter().any(|url| url.as_str() == relay.url);
        let noted = match &fetched {
            _ if !collected.problems.is_empty() => Ok(()),
            Ok(()) => self.note_read(relay),
            Err(_) if is_configured => Ok(()),
            // A relay that is down, and that the user has dropped, may be gone for good.
            Err(_) => self.wallet.retire_relay_if_idle(&relay.url).map_err(Error::from),
        };
        if let Err(error) = fetched.and(noted) {
            collected.problems.push(format!("payments on {} may be left: {error}", printable(&relay.url, 100)));
        }
        collected
    }

    async fn fetch(&self, relay: &RequestRelay, collected: &mut Collected) -> Result<()> {
        let (url, transport) = self.connect(relay)?;
        let (sink, mut deliveries) = mpsc::channel(16);
        let keep_all = async {
            while let Some(delivery) = deliveries.recv().await {
                let Delivery::Event(message) = delivery else { continue };
                match self.keep(&message).await {
                    Ok(operation) => collected.operations.extend(operation),
                    Err(error) => collected.problems.push(format!("a payment waits on its relay: {error}")),
                }
            }
        };
        let (fetched, ()) = tokio::join!(transport.fetch(&url, self.filter(relay), sink), keep_all);
        fetched.map_err(|error| Error::new(ErrorCode::Unreachable, error))
    }

    /// Follows one relay for a while. Whoever begins it again thereby has what was left on the relay sent again.
    async fn follow(self, relay: RequestRelay) {
        let Ok((url, transport)) = self.connect(&relay) else { return std::future::pending().await };
        let filter = self.filter(&relay);
        let (sink, mut deliveries) = mpsc::channel(16);
        let keep_all = async {
            let mut end = Instant::now() + LONGEST_SUBSCRIPTION;
            let mut is_any_left = false;
            let mut has_warned = false;
            while let Ok(Some(delivery)) = tokio::time::timeout_at(end, deliveries.recv()).await {
                let outcome = match delivery {
                    Delivery::Event(message) => self.keep(&message).await.map(drop),
                    Delivery::CaughtUp(_) if !is_any_left => self.note_read(&relay),
                    Delivery::Lost(_, error) if !has_warned => {
                        tracing::warn!("a relay is not read for payments until it is back: {error}");
                        has_warned = true;
                        Ok(())
                    }
                    _ => Ok(()),
                };
                if let Err(error) = outcome {
                    tracing::warn!("a payment waits on its relay: {error}");
                    is_any_left = true;
                    end = end.min(Instant::now() + RETRY_PAUSE);
                }
            }
        };
        tokio::select! {
            () = transport.follow(&url, Arc::new(move || filter.clone()), sink) => {}
            () = keep_all => {}
        }
    }

    /// The relay was the user's own choice when the request was made. Many give a message only to its recipient.
    fn connect(&self, relay: &RequestRelay) -> Result<(Url, Relays)> {
        let url: Url = relay.url.parse().map_err(|_| Error::new(ErrorCode::Storage, "its stored URL is damaged"))?;
        let transport = Relays::new(self.net.clone(), vec![url.clone()]);
        Ok((url, transport.logging_in_as(self.keys.clone()).with_largest_event(MAX_MESSAGE)))
    }

    fn filter(&self, relay: &RequestRelay) -> Filter {
        let since = Timestamp::from_secs(relay.read_at.saturating_sub(BACKDATING));
        Filter::new().kind(Kind::GiftWrap).pubkey(self.keys.public_key()).since(since)
    }

    fn note_read(&self, relay: &RequestRelay) -> Result<()> {
        self.wallet.note_relay_read(&relay.url)?;
        Ok(self.wallet.retire_relay_if_idle(&relay.url)?)
    }

    /// Gives the wallet the payment in a message, if it has one. An error means that it has to be read again later.
    async fn keep(&self, message: &Event) -> Result<Option<Operation>> {
        let Ok(gift) = UnwrappedGift::from_gift_wrap(&self.keys, message).await else { return Ok(None) };
        let Ok(payment) = Payment::read(gift.rumor.content.as_bytes()) else { return Ok(None) };
        match self.wallet.keep_payment(payment).await {
            Err(error) if !error.is_passing() => {
                tracing::info!("a payment by Nostr was passed over: {error}");
                Ok(None)
            }
            kept => Ok(kept?),
        }
    }
}
