//! One WebSocket to one relay, shared by all who publish or subscribe there. It is never reopened, only replaced.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use nostr::{Event, EventBuilder, EventId, Filter, Keys, Kind, Tag, TagKind};
use serde_json::{json, value::RawValue};
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot, watch};
use tokio_tungstenite::tungstenite::Message;
use tokio_util::sync::CancellationToken;

use super::unread::Unread;
use crate::{Fault, WebSocket, printable};

const PING_EVERY: Duration = Duration::from_secs(30);
const DEAD_AFTER: Duration = Duration::from_secs(75);
/// Few, as each may be as large as a frame. The socket buffers the rest.
const QUEUED_ITEMS: usize = 4;

pub struct Connection {
    outgoing: mpsc::UnboundedSender<Message>,
    waiting: Mutex<Waiting>,
    challenge: watch::Sender<Option<String>>,
    closed: CancellationToken,
    largest_event: usize,
    /// Among the servers that others have named.
    _place: Option<OwnedSemaphorePermit>,
}

#[derive(Default)]
struct Waiting {
    acknowledgements: HashMap<EventId, Vec<oneshot::Sender<Result<(), Fault>>>>,
    subscriptions: HashMap<u64, mpsc::Sender<Addressed>>,
    last_subscription: u64,
    used_lately: bool,
}

/// An item with the number of its subscription.
type Addressed = (u64, Item);

pub enum Item {
    Event(Unread),
    EndOfStored,
    Closed(String),
}

impl Connection {
    pub fn start(socket: WebSocket, largest_event: usize, place: Option<OwnedSemaphorePermit>) -> Arc<Self> {
        let (outgoing, to_send) = mpsc::unbounded_channel();
        let connection = Arc::new(Self {
            outgoing,
            waiting: Mutex::default(),
            challenge: watch::Sender::default(),
            closed: CancellationToken::new(),
            largest_event,
            _place: place,
        });
        tokio::spawn(connection.clone().run(socket, to_send));
        connection
    }

    pub fn is_open(&self) -> bool {
        !self.closed.is_cancelled()
    }

    pub fn close(&self) {
        self.closed.cancel();
    }

    /// Waits for the relay's challenge, which may come just after the refusal that calls for it.
    pub async fn log_in(&self, relay: &url::Url, keys: &Keys) -> Result<(), Fault> {
        let challenge =
            self.challenge.subscribe().wait_for(Option::is_some).await.ok().and_then(|challenge| challenge.clone());
        let tags = [Tag::custom(TagKind::Relay, [relay.as_str()]), Tag::custom(TagKind::Challenge, challenge)];
        let login = EventBuilder::new(Kind::Authentication, "")
            .tags(tags)
            .sign_with_keys(keys)
            .expect("a key can sign its own event");
        self.publish("AUTH", &login).await
    }

    /// `verb` is `EVENT` or `AUTH`, both of which are answered by `OK`.
    pub async fn publish(&self, verb: &str, event: &Event) -> Result<(), Fault> {
        let (answer, answered) = oneshot::channel();
        self.waiting().acknowledgements.entry(event.id).or_default().push(answer);
        self.waiting().used_lately = true;
        self.send(json!([verb, event]));
        tokio::select! {
            biased;
            Ok(outcome) = answered => outcome,
            () = self.closed.cancelled() => Err(hung_up()),
        }
    }

    fn send(&self, message: serde_json::Value) {
        // If the socket is gone, `closed` tells whoever waits for an answer.
        self.outgoing.send(Message::text(message.to_string())).ok();
    }

    fn waiting(&self) -> MutexGuard<'_, Waiting> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn run(self: Arc<Self>, socket: WebSocket, mut to_send: mpsc::UnboundedReceiver<Message>) {
        let (mut writer, mut reader) = socket.split();
        let write = async {
            while let Some(message) = to_send.recv().await
                && writer.send(message).await.is_ok()
            {}
        };
        let read = async {
            while let Ok(Some(Ok(message))) = tokio::time::timeout(DEAD_AFTER, reader.next()).await {
                let routed = if let Message::Text(text) = message { self.route(&text) } else { None };
                if let Some((sink, item)) = routed {
                    sink.send(item).await.ok();
                }
                // A relay that never stops must not keep the others from being heard.
                tokio::task::yield_now().await;
            }
        };
        let keep_alive = async {
            loop {
                tokio::time::sleep(PING_EVERY).await;
                if !std::mem::take(&mut self.waiting().used_lately) && Arc::strong_count(&self) == 1 {
                    break;
                }
                self.outgoing.send(Message::Ping(Default::default())).ok();
            }
        };
        tokio::select! {
            () = write => {}
            () = read => {}
            () = keep_alive => {}
            () = self.closed.cancelled() => {}
        }
        self.close();
    }

    /// Settles an `OK`, or says which subscriber gets the frame. Whatever cannot be read is skipped.
    fn route(&self, frame: &str) -> Option<(mpsc::Sender<Addressed>, Addressed)> {
        let parts: Vec<&RawValue> = serde_json::from_str(frame).ok()?;
        let text = |index: usize| serde_json::from_str::<String>(parts.get(index)?.get()).ok();
        let reason = |index: usize| printable(&text(index).unwrap_or_default(), 200);
        let item = match text(0)?.as_str() {
            "EVENT" => Item::Event(Unread::new(parts.get(2)?, self.largest_event)?),
            "EOSE" => Item::EndOfStored,
            "CLOSED" => Item::Closed(reason(2)),
            "AUTH" => {
                self.challenge.send_replace(text(1));
                return None;
            }
            "OK" => {
                let accepted = parts.get(2)?.get() == "true";
                self.settle(&text(1)?, if accepted { Ok(()) } else { Err(Fault::Refused(reason(3))) });
                return None;
            }
            _ => return None,
        };
        let subscription = text(1)?.parse().ok()?;
        Some((self.waiting().subscriptions.get(&subscription)?.clone(), (subscription, item)))
    }

    fn settle(&self, id: &str, outcome: Result<(), Fault>) {
        let acknowledgements = &mut self.waiting().acknowledgements;
        // Some relays refuse without naming the event. That is clear enough while only one is under way.
        let unnamed =
            acknowledgements.keys().next().copied().filter(|_| outcome.is_err() && acknowledgements.len() == 1);
        let waiters = EventId::from_hex(id).ok().or(unnamed).and_then(|id| acknowledgements.remove(&id));
        for waiter in waiters.into_iter().flatten() {
            waiter.send(outcome.clone()).ok();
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
        let mut waiting = self.connection.waiting();
        waiting.last_subscription += 1;
        let id = waiting.last_subscription;
        waiting.subscriptions.insert(id, self.sink.clone());
        self.open.push(id);
        self.connection.send(json!(["REQ", id.to_string(), filter]));
        id
    }

    pub fn unsubscribe(&mut self, id: u64) {
        self.open.retain(|open| *open != id);
        self.connection.waiting().subscriptions.remove(&id);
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
