//! Opens connections when they are needed, and runs subscriptions over them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use futures_util::future::BoxFuture;
use nostr::{Event, Filter, Keys};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::time::{Instant, timeout};
use url::Url;

use super::connection::{Connection, Feed, Item};
use super::information::Documents;
use super::paging::Pager;
use super::{Delivery, FilterSource, SizeLimit, Transport, mailbox};
use crate::dial::CONNECT_TIMEOUT;
use crate::{Address, Fault, Net, NetError, Source};

const MAX_FRAME: usize = 1 << 20;
const ACKNOWLEDGE_TIMEOUT: Duration = Duration::from_secs(5);
/// The longest silence before a relay has finished a page.
const PAGE_SILENCE: Duration = Duration::from_secs(15);
const PAGE_SIZE: usize = 5000;
/// Anyone can name relays in a request, so the sockets that this costs us are bounded.
const MAX_LEARNT_RELAYS: usize = 256;
const FIRST_RECONNECT: Duration = Duration::from_millis(500);
const LAST_RECONNECT: Duration = Duration::from_secs(30);

/// Held while dialling, so that one relay gets one socket.
type Slot = Arc<tokio::sync::Mutex<Weak<Connection>>>;

/// A `ws(s)` URL is a relay, and an `http(s)` URL a mailbox.
pub struct Relays {
    net: Net,
    inboxes: Vec<Url>,
    login: Keys,
    slots: Mutex<HashMap<Url, Slot>>,
    documents: Documents,
    /// A connection takes one, and so does a query that is held open at a mailbox.
    learnt_places: Arc<Semaphore>,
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
            learnt_places: Semaphore::new(MAX_LEARNT_RELAYS).into(),
            largest_event: MAX_FRAME,
        }
    }

    pub fn logging_in_as(self, login: Keys) -> Self {
        Self { login, ..self }
    }

    /// Larger ones are skipped unread.
    pub fn with_largest_event(self, bytes: usize) -> Self {
        Self { largest_event: bytes, ..self }
    }

    /// Runs `call`, and once more after logging in if that is what the relay wants.
    async fn with_login<F: Future<Output = Result<(), Fault>>>(
        &self,
        relay: &Url,
        call: impl Fn(Arc<Connection>) -> F,
    ) -> Result<(), Fault> {
        let connection = self.connection(relay).await?;
        match call(connection.clone()).await {
            // Some relays say `restricted` where they mean `auth-required`.
            Err(Fault::Refused(why)) if why.starts_with("auth-required") || why.starts_with("restricted") => {
                let login = timeout(ACKNOWLEDGE_TIMEOUT, connection.log_in(relay, &self.login)).await;
                login.ok().and_then(Result::ok).ok_or(Fault::Refused(why))?;
                call(connection).await
            }
            outcome => outcome,
        }
    }

    fn slot(&self, relay: &Url) -> Slot {
        let mut slots = self.slots.lock().unwrap_or_else(PoisonError::into_inner);
        if !slots.contains_key(relay) {
            slots.retain(|_, slot| {
                Arc::strong_count(slot) > 1 || slot.try_lock().is_ok_and(|held| held.strong_count() > 0)
            });
        }
        slots.entry(relay.clone()).or_default().clone()
    }

    fn place_for(&self, address: &Address) -> Result<Option<OwnedSemaphorePermit>, Fault> {
        let place = (address.source == Source::Learnt).then(|| self.learnt_places.clone().try_acquire_owned());
        place.transpose().map_err(|_| Fault::Unreachable("too many relays are in use".into()))
    }

    async fn connection(&self, relay: &Url) -> Result<Arc<Connection>, Fault> {
        if !matches!(relay.scheme(), "ws" | "wss") {
            return Err(Fault::Unreachable("a relay's URL starts with wss://, and a mailbox's with https://".into()));
        }
        let address = Address::among(relay, &self.inboxes);
        let slot = self.slot(relay);
        let mut held = timeout(CONNECT_TIMEOUT, slot.lock()).await.map_err(|_| Fault::TimedOut)?;
        if let Some(connection) = held.upgrade().filter(|connection| connection.is_open()) {
            return Ok(connection);
        }
        let place = self.place_for(&address)?;
        let socket = self.net.websocket(&address, None, MAX_FRAME).await.map_err(|error| match error.fault {
            Fault::Status(404) => Fault::Broken("it has no relay there; a mailbox's URL starts with https://".into()),
            other => other,
        });
        let connection = Connection::start(socket?, self.largest_event, place);
        *held = Arc::downgrade(&connection);
        Ok(connection)
    }

    async fn send_event(connection: Arc<Connection>, event: &Event) -> Result<(), Fault> {
        timeout(ACKNOWLEDGE_TIMEOUT, connection.publish("EVENT", event)).await.unwrap_or_else(|_| {
            // The socket may be dead without our knowing, and then a retry over it would be wasted too.
            connection.close();
            Err(Fault::TimedOut)
        })
    }

    async fn read(&self, relay: &Url, filter: Filter, sink: &mpsc::Sender<Delivery>, stay: bool) -> Result<(), Fault> {
        if mailbox::is_mailbox(relay) {
            let address = Address::among(relay, &self.inboxes);
            let _place = if stay { self.place_for(&address)? } else { None };
            return mailbox::read(&self.net, &address, filter, sink, stay, self.largest_event).await;
        }
        let filter = filter.limit(PAGE_SIZE);
        self.with_login(relay, |connection| Self::read_on(connection, relay, &filter, sink, stay)).await
    }

    /// Pages through what is stored. With `stay`, the first page's subscription stays open for what comes live.
    async fn read_on(
        connection: Arc<Connection>,
        relay: &Url,
        filter: &Filter,
        sink: &mpsc::Sender<Delivery>,
        stay: bool,
    ) -> Result<(), Fault> {
        let mut feed = Feed::new(connection);
        let first = feed.subscribe(filter);
        let (mut page, mut pager) = (Some(first), Pager::default());
        while page.is_some() || stay {
            let (subscription, item) = match page {
                Some(_) => timeout(PAGE_SILENCE, feed.next()).await.map_err(|_| Fault::TimedOut)??,
                None => feed.next().await?,
            };
            // First, so that no event is read only to wait.
            let Ok(room) = sink.reserve().await else { break };
            let in_page = page == Some(subscription);
            match item {
                Item::Event(unread) => {
                    let (created_at, is_skipped) = (unread.created_at, unread.is_skipped());
                    let event = unread.read(filter);
                    // Or a page of skipped events would hide all that is older.
                    if in_page && (is_skipped || event.is_some()) {
                        pager.saw(created_at);
                    }
                    if let Some(event) = event {
                        room.send(Delivery::Event(event));
                    }
                }
                Item::EndOfStored if in_page => {
                    if subscription != first {
                        feed.unsubscribe(subscription);
                    }
                    let crowded = pager.crowded_second().map(Delivery::Crowded);
                    page = pager.turn().map(|until| feed.subscribe(&filter.clone().until(until)));
                    drop(room);
                    for news in crowded.into_iter().chain(page.is_none().then(|| Delivery::CaughtUp(relay.clone()))) {
                        sink.send(news).await.ok();
                    }
                }
                Item::Closed(reason) if in_page || subscription == first => return Err(Fault::Refused(reason)),
                _ => {}
            }
        }
        Ok(())
    }

    async fn keep_reading(&self, relay: &Url, filter: FilterSource, sink: &mpsc::Sender<Delivery>) {
        let mut pause = FIRST_RECONNECT;
        loop {
            let began = Instant::now();
            let Err(fault) = self.read(relay, filter(), sink, true).await else { return };
            sink.send(Delivery::Lost(relay.clone(), NetError::new(relay, fault))).await.ok();
            if began.elapsed() > LAST_RECONNECT {
                pause = FIRST_RECONNECT;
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
        Box::pin(async {
            let published = match mailbox::is_mailbox(relay) {
                true => mailbox::publish(&self.net, &Address::among(relay, &self.inboxes), event).await,
                false => self.with_login(relay, |connection| Self::send_event(connection, event)).await,
            };
            published.map_err(|fault| NetError::new(relay, fault))
        })
    }

    fn size_limit<'a>(&'a self, relay: &'a Url) -> BoxFuture<'a, Option<SizeLimit>> {
        Box::pin(async {
            match mailbox::is_mailbox(relay) {
                true => Some(SizeLimit::UNSTATED),
                false => self.documents.size_limit(&self.net, Address::among(relay, &self.inboxes)).await,
            }
        })
    }

    fn fetch<'a>(
        &'a self,
        relay: &'a Url,
        filter: Filter,
        sink: mpsc::Sender<Delivery>,
    ) -> BoxFuture<'a, Result<(), NetError>> {
        Box::pin(
            async move { self.read(relay, filter, &sink, false).await.map_err(|fault| NetError::new(relay, fault)) },
        )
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
