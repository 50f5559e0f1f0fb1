//! Opens connections when they are needed, and runs subscriptions over them.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::BoxFuture;
use nostr::{Event, Filter, Keys};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::time::{Instant, timeout};
use url::Url;

use super::connection::{ACKNOWLEDGE_TIMEOUT, Connection};
use super::information::{Documents, Limitation};
use super::reading::{Extent, RATE_LIMIT_PAUSE, ReadSpec, Reading};
use super::{Delivery, FilterSource, SizeLimit, Transport, mailbox, reasons};
use crate::dial::{CONNECT_TIMEOUT, PROXY_CONNECT_TIMEOUT};
use crate::{Address, Fault, Net, NetError, Source};

const MAX_FRAME: usize = 1 << 20;
/// Anyone can name relays in a request, so the sockets that this costs us are bounded.
const MAX_LEARNT_RELAYS: usize = 256;
/// Each of those could send a page of over a mebibyte, so only this many large pages are in memory at once.
const MAX_LARGE_PAGES: usize = 32;
const FIRST_RECONNECT: Duration = Duration::from_millis(500);
const LAST_RECONNECT: Duration = Duration::from_secs(30);

/// A relay's connection. The lock is held while dialling, so that one relay gets one socket.
type Slot = Arc<tokio::sync::Mutex<Weak<Connection>>>;

/// The [`Transport`] over the real network. A `ws(s)` URL is a relay, and an `http(s)` URL a mailbox.
pub struct Relays {
    net: Net,
    inboxes: Vec<Url>,
    login: Keys,
    slots: Mutex<HashMap<Url, Slot>>,
    documents: Documents,
    /// A connection to a learnt relay takes a permit, and so does a request that is held open at a learnt mailbox.
    learnt_permits: Arc<Semaphore>,
    large_page_permits: Semaphore,
    largest_event: usize,
}

impl Relays {
    /// A relay that demands a login (NIP-42) gets one from a key made for the occasion.
    pub fn new(net: Net, inboxes: Vec<Url>) -> Self {
        Self {
            net,
            inboxes,
            login: Keys::generate(),
            slots: Mutex::default(),
            documents: Documents::default(),
            learnt_permits: Semaphore::new(MAX_LEARNT_RELAYS).into(),
            large_page_permits: Semaphore::new(MAX_LARGE_PAGES),
            largest_event: MAX_FRAME,
        }
    }

    pub fn logging_in_as(self, login: Keys) -> Self {
        Self { login, ..self }
    }

    /// Sets the size above which an event is skipped unread.
    pub fn with_largest_event(self, bytes: usize) -> Self {
        Self { largest_event: bytes, ..self }
    }

    /// Runs `call`, and once more after logging in if that is what the relay wants.
    async fn with_login<F>(&self, relay: &Url, call: impl Fn(Arc<Connection>) -> F) -> Result<(), Fault>
    where
        F: Future<Output = Result<(), Fault>>,
    {
        let connection = self.connection(relay).await?;
        match call(connection.clone()).await {
            Err(Fault::Refused(why)) if reasons::wants_login(&why) => {
                let login = timeout(ACKNOWLEDGE_TIMEOUT, connection.log_in(relay, &self.login)).await;
                login.ok().and_then(Result::ok).ok_or(Fault::Refused(why))?;
                call(connection).await
            }
            outcome => outcome,
        }
    }

    fn slot(&self, relay: &Url) -> Slot {
        let mut slots = self.slots.lock();
        if !slots.contains_key(relay) {
            slots.retain(|_, slot| {
                Arc::strong_count(slot) > 1 || slot.try_lock().is_ok_and(|held| held.strong_count() > 0)
            });
        }
        slots.entry(relay.clone()).or_default().clone()
    }

    fn permit_for(&self, address: &Address) -> Result<Option<OwnedSemaphorePermit>, Fault> {
        if address.source == Source::Configured {
            return Ok(None);
        }
        let permit = self.learnt_permits.clone().try_acquire_owned();
        permit.map(Some).map_err(|_| Fault::Unreachable("too many relays are in use".into()))
    }

    async fn connection(&self, relay: &Url) -> Result<Arc<Connection>, Fault> {
        if !matches!(relay.scheme(), "ws" | "wss") {
            return Err(Fault::Unreachable("a relay's URL starts with wss://, and a mailbox's with https://".into()));
        }
        let address = Address::among(relay, &self.inboxes);
        let slot = self.slot(relay);
        let dial_time = if self.net.is_proxied(&address) { PROXY_CONNECT_TIMEOUT } else { CONNECT_TIMEOUT };
        let mut held = timeout(dial_time, slot.lock()).await.map_err(|_| Fault::TimedOut)?;
        if let Some(connection) = held.upgrade().filter(|connection| connection.is_open()) {
            return Ok(connection);
        }
        let permit = self.permit_for(&address)?;
        let socket = self.net.websocket(&address, None, MAX_FRAME).await.map_err(|error| match error.fault {
            Fault::Status(404) => Fault::Broken("it has no relay there; a mailbox's URL starts with https://".into()),
            other => other,
        });
        let connection = Connection::start(socket?, self.largest_event, permit);
        *held = Arc::downgrade(&connection);
        Ok(connection)
    }

    async fn limitation(&self, relay: &Url) -> Option<Limitation> {
        self.documents.limitation(&self.net, Address::among(relay, &self.inboxes)).await
    }

    async fn read(&self, spec: &ReadSpec<'_>) -> Result<(), Fault> {
        if mailbox::is_mailbox(spec.relay) {
            let address = Address::among(spec.relay, &self.inboxes);
            let _permit = if spec.extent != Extent::Stored { self.permit_for(&address)? } else { None };
            let pages = mailbox::PageSource {
                net: &self.net,
                mailbox: &address,
                largest_event: self.largest_event,
                large_page_permits: &self.large_page_permits,
            };
            return mailbox::read(&pages, spec).await;
        }
        self.with_login(spec.relay, |connection| self.read_on(connection, spec)).await
    }

    /// Reads with the highest `limit` that the relay takes. Its document is fetched only after a denial, so that the
    /// usual relay, which lowers a limit by itself, costs no further round trip.
    async fn read_on(&self, connection: Arc<Connection>, spec: &ReadSpec<'_>) -> Result<(), Fault> {
        let known = self.documents.known(spec.relay);
        let mut limit = connection.page_limit().within(known.and_then(|stated| stated.max_limit));
        loop {
            let mut reading = Reading::start(connection.clone(), spec, limit);
            let why = match reading.run().await {
                Err(Fault::Refused(why)) if reading.is_on_first_page() && reasons::may_be_about_filter(&why) => why,
                outcome => return outcome,
            };
            drop(reading);
            let max_limit = self.limitation(spec.relay).await.and_then(|stated| stated.max_limit);
            limit = limit.after_denial(&why, max_limit).ok_or(Fault::Refused(why))?;
        }
    }

    async fn keep_reading(&self, relay: &Url, filter: FilterSource, sink: &mpsc::Sender<Delivery>) {
        let mut pause = FIRST_RECONNECT;
        loop {
            let began = Instant::now();
            let filter = filter();
            // A `limit` of 0 asks for nothing that is stored, as in NIP-01.
            let extent = if filter.limit == Some(0) { Extent::Live } else { Extent::StoredAndLive };
            let Err(fault) = self.read(&ReadSpec { relay, filter, sink, extent }).await else { return };
            let is_rate_limited = matches!(&fault, Fault::Refused(why) if reasons::is_rate_limit(why));
            sink.send(Delivery::Lost(relay.clone(), NetError::new(relay, fault))).await.ok();
            if began.elapsed() > LAST_RECONNECT {
                pause = FIRST_RECONNECT;
            }
            if is_rate_limited {
                pause = pause.max(RATE_LIMIT_PAUSE);
            }
            tokio::time::sleep(pause).await;
            pause = LAST_RECONNECT.min(pause * 2);
        }
    }
}

impl Transport for Relays {
    fn inboxes(&self) -> &[Url] {
        &self.inboxes
    }

    fn publish<'a>(&'a self, relay: &'a Url, event: &'a Event) -> BoxFuture<'a, Result<(), NetError>> {
        Box::pin(async move {
            let published = if mailbox::is_mailbox(relay) {
                mailbox::publish(&self.net, &Address::among(relay, &self.inboxes), event).await
            } else {
                self.with_login(relay, |connection| async move { connection.publish("EVENT", event).await }).await
            };
            published.map_err(|fault| NetError::new(relay, fault))
        })
    }

    fn size_limit<'a>(&'a self, relay: &'a Url) -> BoxFuture<'a, Option<SizeLimit>> {
        if mailbox::is_mailbox(relay) {
            return Box::pin(async { Some(SizeLimit::UNSTATED) });
        }
        Box::pin(async { Some(self.limitation(relay).await?.size) })
    }

    fn fetch<'a>(
        &'a self,
        relay: &'a Url,
        filter: Filter,
        sink: mpsc::Sender<Delivery>,
    ) -> BoxFuture<'a, Result<(), NetError>> {
        Box::pin(async move {
            let spec = ReadSpec { relay, filter, sink: &sink, extent: Extent::Stored };
            self.read(&spec).await.map_err(|fault| NetError::new(relay, fault))
        })
    }

    fn follow<'a>(&'a self, relay: &'a Url, filter: FilterSource, sink: mpsc::Sender<Delivery>) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            tokio::select! {
                () = self.keep_reading(relay, filter, &sink) => {}
                () = sink.closed() => {}
            }
        })
    }
}
