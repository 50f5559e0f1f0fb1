//! One WebSocket to one relay, shared by all who publish or subscribe there. It is never reopened, only replaced.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::{SinkExt, StreamExt};
use nostr::{Event, EventBuilder, EventId, Filter, Keys, Kind, Tag, TagKind};
use parking_lot::Mutex;
use serde_json::{json, value::RawValue};
use tokio::sync::{Notify, OwnedSemaphorePermit, mpsc, oneshot, watch};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_tungstenite::tungstenite::Message;
use tokio_util::sync::CancellationToken;

use super::notices::{Awaited, Notices};
use super::paging::{Observed, PageLimit};
use super::raw_event::RawEvent;
use super::reasons;
use crate::{Fault, WebSocket, printable};

pub const ACKNOWLEDGE_TIMEOUT: Duration = Duration::from_secs(5);
const PING_EVERY: Duration = Duration::from_secs(30);
const DEAD_AFTER: Duration = Duration::from_secs(75);
/// How long a relay that is merely busy has to send any frame, after a ping that an overdue reply brought on.
const PONG_TIMEOUT: Duration = Duration::from_secs(10);
/// How often a request that waits looks whether a notice has refused it.
const NOTICE_CHECK: Duration = Duration::from_millis(250);
/// How often the wall clock is read. Timers stand still while the machine sleeps, but the wall clock does not.
const CLOCK_CHECK: Duration = Duration::from_secs(2);
/// After a sleep of this length the relay has likely dropped the socket, without our hearing of it.
const LONGEST_SLEEP: Duration = Duration::from_secs(30);
/// Few items are queued for a reader, as each may be as large as a frame. The socket buffers the rest.
const QUEUED_ITEMS: usize = 4;

pub struct Connection {
    outgoing: mpsc::UnboundedSender<Message>,
    waiting: Mutex<Awaiting>,
    challenge: watch::Sender<Option<String>>,
    closed: CancellationToken,
    /// Woken when an answer is overdue, which may mean that the socket is dead.
    overdue: Notify,
    /// When this process was last seen running, by the wall clock.
    awake_at: Mutex<SystemTime>,
    /// The limit that the relay last took, and what pages under that limit have shown.
    paging: Mutex<(PageLimit, Observed)>,
    largest_event: usize,
    /// The permit that a relay which others have named takes for as long as it is connected.
    _permit: Option<OwnedSemaphorePermit>,
}

/// The publishers and subscribers who wait for the relay.
#[derive(Default)]
struct Awaiting {
    acknowledgements: HashMap<EventId, Vec<oneshot::Sender<Result<(), Fault>>>>,
    subscriptions: HashMap<u64, mpsc::Sender<Addressed>>,
    notices: Notices,
    last_subscription: u64,
    used_lately: bool,
}

/// An item with the number of its subscription.
type Addressed = (u64, Item);

pub enum Item {
    Event(RawEvent),
    EndOfStored,
    Closed(String),
}

impl Connection {
    pub fn start(socket: WebSocket, largest_event: usize, permit: Option<OwnedSemaphorePermit>) -> Arc<Self> {
        let (outgoing, to_send) = mpsc::unbounded_channel();
        let connection = Arc::new(Self {
            outgoing,
            waiting: Mutex::default(),
            challenge: watch::Sender::default(),
            closed: CancellationToken::new(),
            overdue: Notify::new(),
            awake_at: Mutex::new(SystemTime::now()),
            paging: Mutex::new((PageLimit::USUAL, Observed::default())),
            largest_event,
            _permit: permit,
        });
        tokio::spawn(connection.clone().run(socket, to_send));
        connection
    }

    pub fn is_open(&self) -> bool {
        !self.closed.is_cancelled() && !self.has_slept()
    }

    /// The limit to ask for pages with.
    pub fn page_limit(&self) -> PageLimit {
        self.paging.lock().0
    }

    /// What earlier pages with this limit have shown of the relay.
    pub fn observed_under(&self, limit: PageLimit) -> Observed {
        let (last_limit, observed) = *self.paging.lock();
        if limit == last_limit { observed } else { Observed::default() }
    }

    /// Records that the relay answered a page with this limit.
    pub fn remember(&self, limit: PageLimit, mut observed: Observed) {
        let earlier = self.observed_under(limit);
        observed.until_is_inclusive |= earlier.until_is_inclusive;
        observed.largest_page = observed.largest_page.max(earlier.largest_page);
        *self.paging.lock() = (limit, observed);
    }

    /// Logs in (NIP-42). It waits for the relay's challenge, which may come just after the denial that calls for it.
    pub async fn log_in(&self, relay: &url::Url, keys: &Keys) -> Result<(), Fault> {
        let mut challenges = self.challenge.subscribe();
        let challenge = challenges.wait_for(Option::is_some).await.ok().and_then(|challenge| challenge.clone());
        let tags = [Tag::custom(TagKind::Relay, [relay.as_str()]), Tag::custom(TagKind::Challenge, challenge)];
        let login = EventBuilder::new(Kind::Authentication, "").tags(tags).sign_with_keys(keys);
        self.publish("AUTH", &login.expect("a key can sign its own event")).await
    }

    /// Sends an event once, and waits for its `OK`. `verb` is `EVENT` or `AUTH`.
    pub async fn publish(&self, verb: &str, event: &Event) -> Result<(), Fault> {
        // This runs however the wait ends, and after `answer` is dropped.
        scopeguard::defer!(self.waiting.lock().forget_gone(event.id));
        let answer = self.waiting.lock().expect_ok(event.id);
        self.send(json!([verb, event]));
        tokio::select! {
            biased;
            Ok(outcome) = answer => outcome,
            () = self.closed.cancelled() => Err(hung_up()),
            fault = self.failure_of(Awaited::Event(event.id), Instant::now() + ACKNOWLEDGE_TIMEOUT) => Err(fault),
        }
    }

    /// Ends when a notice has refused the request, or at the deadline. The caller waits for the answer meanwhile.
    pub async fn failure_of(&self, request: Awaited, deadline: Instant) -> Fault {
        while Instant::now() < deadline {
            if let Some(why) = self.waiting.lock().notices.denial_of(request) {
                return Fault::Refused(why);
            }
            sleep_until(deadline.min(Instant::now() + NOTICE_CHECK)).await;
        }
        self.overdue.notify_one();
        self.waiting.lock().notices.said_about(request).map_or(Fault::TimedOut, Fault::Refused)
    }

    fn send(&self, message: serde_json::Value) {
        // If the socket is gone, `closed` tells whoever waits for an answer.
        self.outgoing.send(Message::text(message.to_string())).ok();
    }

    async fn run(self: Arc<Self>, socket: WebSocket, mut to_send: mpsc::UnboundedReceiver<Message>) {
        let (mut writer, mut reader) = socket.split();
        let write = async {
            while let Some(message) = to_send.recv().await
                && writer.send(message).await.is_ok()
            {}
        };
        let read = async {
            loop {
                // Silence counts only here, and not while a slow subscriber keeps us from reading.
                let message = tokio::select! {
                    biased;
                    message = reader.next() => message,
                    () = self.dead_silence() => None,
                };
                let Some(Ok(message)) = message else { break };
                if let Message::Text(text) = message
                    && let Some((subscription, item)) = self.route(&text)
                    && let Some(sink) = self.sink_of(subscription)
                {
                    sink.send((subscription, item)).await.ok();
                }
                // A relay that never stops must not keep the others from being heard.
                tokio::task::yield_now().await;
            }
        };
        let keep_alive = async {
            loop {
                sleep(PING_EVERY).await;
                if !std::mem::take(&mut self.waiting.lock().used_lately) && Arc::strong_count(&self) == 1 {
                    break;
                }
                self.ping();
            }
        };
        let stay_awake = async {
            while !self.has_slept() {
                *self.awake_at.lock() = SystemTime::now();
                sleep(CLOCK_CHECK).await;
            }
        };
        tokio::select! {
            () = write => {}
            () = read => {}
            () = keep_alive => {}
            () = stay_awake => {}
        }
        self.closed.cancel();
    }

    /// Ends once the relay has been silent for so long that the socket counts as dead. One late answer does not close
    /// a socket that many share: it brings on a ping, and only silence after that does.
    async fn dead_silence(&self) {
        let unanswered_ping = async {
            self.overdue.notified().await;
            self.ping();
            sleep(PONG_TIMEOUT).await;
        };
        tokio::time::timeout(DEAD_AFTER, unanswered_ping).await.ok();
    }

    fn ping(&self) {
        self.outgoing.send(Message::Ping(Default::default())).ok();
    }

    fn has_slept(&self) -> bool {
        self.awake_at.lock().elapsed().is_ok_and(|gap| gap > LONGEST_SLEEP)
    }

    fn sink_of(&self, subscription: u64) -> Option<mpsc::Sender<Addressed>> {
        self.waiting.lock().subscriptions.get(&subscription).cloned()
    }

    /// Settles an `OK`, or says which subscription gets the frame. Whatever cannot be read is skipped.
    fn route(&self, frame: &str) -> Option<Addressed> {
        let parts: Vec<&RawValue> = serde_json::from_str(frame).ok()?;
        let text = |index: usize| serde_json::from_str::<String>(parts.get(index)?.get()).ok();
        let reason = |index: usize| printable(&text(index).unwrap_or_default(), 200);
        let item = match text(0)?.as_str() {
            "EVENT" => Item::Event(RawEvent::new(parts.get(2)?, self.largest_event)?),
            "EOSE" => Item::EndOfStored,
            "CLOSED" => Item::Closed(reason(2)),
            "AUTH" => {
                self.challenge.send_replace(text(1));
                return None;
            }
            "NOTICE" => return self.take_notice(reason(1)),
            "OK" => {
                let accepted = parts.get(2)?.get() == "true";
                self.settle(&text(1)?, if accepted { Ok(()) } else { Err(reason(3)) });
                return None;
            }
            _ => return None,
        };
        let subscription = text(1)?.parse().ok()?;
        let notices = &mut self.waiting.lock().notices;
        match item {
            Item::Closed(_) => notices.failed(Awaited::Subscription(subscription)),
            Item::Event(_) | Item::EndOfStored => notices.answered(Awaited::Subscription(subscription)),
        }
        Some((subscription, item))
    }

    /// Keeps a notice for the requests that wait, or says which subscription it closes.
    fn take_notice(&self, text: String) -> Option<Addressed> {
        let mut waiting = self.waiting.lock();
        let has_suspects = waiting.notices.notice(text.clone());
        if has_suspects || !reasons::is_denial(&text) || !reasons::is_subscription_cap(&text) {
            return None;
        }
        // At its cap on subscriptions a relay may send what is stored, and only then refuse to keep the newest open.
        Some((waiting.last_subscription, Item::Closed(text)))
    }

    /// Hands an `OK` to those who wait for it. `outcome` has the relay's words if it is a denial.
    fn settle(&self, id: &str, outcome: Result<(), String>) {
        let mut waiting = self.waiting.lock();
        let Ok(id) = EventId::from_hex(id) else {
            if let Err(why) = outcome {
                waiting.notices.unnamed_event_refused(why);
            }
            return;
        };
        match outcome {
            Ok(()) => waiting.notices.answered(Awaited::Event(id)),
            Err(_) => waiting.notices.failed(Awaited::Event(id)),
        }
        for waiter in waiting.acknowledgements.remove(&id).unwrap_or_default() {
            waiter.send(outcome.clone().map_err(Fault::Refused)).ok();
        }
    }
}

impl Awaiting {
    /// Adds a publisher who waits for the event's `OK`.
    fn expect_ok(&mut self, event: EventId) -> oneshot::Receiver<Result<(), Fault>> {
        let (waiter, answer) = oneshot::channel();
        self.acknowledgements.entry(event).or_default().push(waiter);
        self.notices.asked(Awaited::Event(event));
        self.used_lately = true;
        answer
    }

    /// Forgets the publishers who have stopped waiting for the event's `OK`.
    fn forget_gone(&mut self, event: EventId) {
        let Some(waiters) = self.acknowledgements.get_mut(&event) else { return };
        waiters.retain(|waiter| !waiter.is_closed());
        if waiters.is_empty() {
            self.acknowledgements.remove(&event);
            self.notices.failed(Awaited::Event(event));
        }
    }
}

/// Some subscriptions on one connection, read through one queue so that none can block another's reader.
pub struct Feed {
    connection: Arc<Connection>,
    sink: mpsc::Sender<Addressed>,
    items: mpsc::Receiver<Addressed>,
    open: Vec<u64>,
}

impl Feed {
    pub fn new(connection: Arc<Connection>) -> Self {
        let (sink, items) = mpsc::channel(QUEUED_ITEMS);
        Self { connection, sink, items, open: Vec::new() }
    }

    pub fn subscribe(&mut self, filter: &Filter) -> u64 {
        let mut waiting = self.connection.waiting.lock();
        waiting.last_subscription += 1;
        let id = waiting.last_subscription;
        waiting.subscriptions.insert(id, self.sink.clone());
        waiting.notices.asked(Awaited::Subscription(id));
        self.open.push(id);
        self.connection.send(json!(["REQ", id.to_string(), filter]));
        id
    }

    pub fn unsubscribe(&mut self, id: u64) {
        self.open.retain(|open| *open != id);
        let mut waiting = self.connection.waiting.lock();
        waiting.subscriptions.remove(&id);
        waiting.notices.failed(Awaited::Subscription(id));
        self.connection.send(json!(["CLOSE", id.to_string()]));
    }

    pub async fn next(&mut self) -> Result<Addressed, Fault> {
        tokio::select! {
            biased;
            Some(item) = self.items.recv() => Ok(item),
            () = self.connection.closed.cancelled() => Err(hung_up()),
        }
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        for id in self.open.clone() {
            self.unsubscribe(id);
        }
    }
}

fn hung_up() -> Fault {
    Fault::Broken("the connection closed".into())
}

#[cfg(test)]
mod tests {
    use tokio::net::{TcpListener, TcpStream};
    use tokio_tungstenite::{MaybeTlsStream, tungstenite::protocol::Role};

    use super::*;

    #[tokio::test]
    async fn a_socket_is_given_up_as_soon_as_the_machine_has_slept() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let stream = MaybeTlsStream::Plain(TcpStream::connect(listener.local_addr().unwrap()).await.unwrap());
        let connection = Connection::start(WebSocket::from_raw_socket(stream, Role::Client, None).await, 1000, None);
        assert!(connection.is_open());

        tokio::time::pause();
        let began = Instant::now();
        *connection.awake_at.lock() -= Duration::from_secs(3600);
        assert!(!connection.is_open());
        connection.closed.cancelled().await;
        assert!(began.elapsed() <= CLOCK_CHECK);
    }
}
