//! A relay that only serves what it is handed, valid or not, with the manners of the less obliging ones.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use nostr::filter::MatchEventOptions;
use nostr::{ClientMessage, Event, Filter, JsonUtil, PublicKey, RelayMessage, SubscriptionId};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio_tungstenite::tungstenite::Message;
use url::Url;

use crate::server::{Running, listen, locked, run};

const CHALLENGE: &str = "who goes there";
const SLOW_DOWN: &str = "rate-limited: slow down";

#[derive(Debug, Clone, Copy)]
pub struct Manners {
    /// The most events in one answer.
    pub cap: usize,
    pub until_is_exclusive: bool,
    /// Before its first answer on a connection.
    pub delay: Duration,
    /// NIP-42.
    pub wants_login: bool,
    /// It answers this many requests on a connection, and closes the rest.
    pub patience: usize,
    /// It refuses a filter with a higher `limit`.
    pub max_limit: usize,
    /// Whether its NIP-11 document gives `max_limit`.
    pub states_max_limit: bool,
    /// It refuses a subscription while this many are open on the connection.
    pub max_subscriptions: usize,
    /// The request of each connection, counted from 1, that it refuses as `rate-limited:`.
    pub rate_limited_request: Option<usize>,
    pub refuses: Refuses,
}

/// How a relay words a refusal. It refuses every event that is published to it as `rate-limited:`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Refuses {
    /// With `CLOSED` or `OK false`, which name the request.
    ByName,
    /// With a `NOTICE`, which does not.
    ByNotice,
}

impl Default for Manners {
    fn default() -> Self {
        Self {
            cap: 100,
            until_is_exclusive: false,
            delay: Duration::ZERO,
            wants_login: false,
            patience: usize::MAX,
            max_limit: usize::MAX,
            states_max_limit: false,
            max_subscriptions: usize::MAX,
            rate_limited_request: None,
            refuses: Refuses::ByName,
        }
    }
}

#[derive(Default)]
struct Shelf {
    /// Newest first.
    events: Vec<Event>,
    requests: Vec<Filter>,
    logins: Vec<PublicKey>,
    refusals: usize,
    documents_served: usize,
}

pub struct Archive {
    pub url: Url,
    shelf: Arc<Mutex<Shelf>>,
    _server: Running,
}

impl Archive {
    pub async fn start(manners: Manners, events: impl IntoIterator<Item = Event>) -> anyhow::Result<Self> {
        let ((listener, url), shelf) = (listen("ws").await?, Arc::<Mutex<Shelf>>::default());
        let shared = shelf.clone();
        let server = run(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                connections.spawn(connection(stream, manners, shared.clone()));
            }
        });
        let archive = Self { url, shelf, _server: server };
        archive.add(events);
        Ok(archive)
    }

    pub fn add(&self, events: impl IntoIterator<Item = Event>) {
        let shelved = &mut locked(&self.shelf).events;
        shelved.extend(events);
        shelved.sort_by_key(|event| (Reverse(event.created_at), event.id));
    }

    /// The keys that have logged in, in order.
    pub fn logins(&self) -> Vec<PublicKey> {
        locked(&self.shelf).logins.clone()
    }

    /// How many subscriptions and events it has refused, other than for want of a login.
    pub fn refusals(&self) -> usize {
        locked(&self.shelf).refusals
    }

    /// How often it was asked for its NIP-11 document.
    pub fn documents_served(&self) -> usize {
        locked(&self.shelf).documents_served
    }

    /// The filters that it has answered since this was last called.
    pub fn take_requests(&self) -> Vec<Filter> {
        std::mem::take(&mut locked(&self.shelf).requests)
    }
}

impl Shelf {
    fn answer(&mut self, id: SubscriptionId, filter: Filter, manners: Manners) -> Vec<RelayMessage<'static>> {
        let until = filter.until.map(|until| until - u64::from(manners.until_is_exclusive));
        let first = self.events.partition_point(|event| until.is_some_and(|until| event.created_at > until));
        let matching = self.events[first..].iter().filter(|event| filter.match_event(event, MatchEventOptions::new()));
        let page = matching.take(manners.cap.min(filter.limit.unwrap_or(usize::MAX)));
        let mut answer: Vec<_> = page.map(|event| RelayMessage::event(id.clone(), event.clone())).collect();
        answer.push(RelayMessage::eose(id));
        self.requests.push(filter);
        answer
    }
}

/// One client's WebSocket.
struct Session {
    manners: Manners,
    shelf: Arc<Mutex<Shelf>>,
    requests: usize,
    open: HashSet<SubscriptionId>,
}

impl Session {
    fn answer(&mut self, message: ClientMessage) -> Vec<RelayMessage<'static>> {
        match message {
            ClientMessage::Req { subscription_id, filters } => {
                self.subscribe(subscription_id.into_owned(), filters.into_iter().map(Cow::into_owned).collect())
            }
            ClientMessage::Close(id) => {
                self.open.remove(&id);
                Vec::new()
            }
            ClientMessage::Event(event) => self.refuse(RelayMessage::ok(event.id, false, SLOW_DOWN), SLOW_DOWN),
            ClientMessage::Auth(login) => {
                let is_good = login.verify().is_ok() && login.tags.challenge() == Some(CHALLENGE);
                self.manners.wants_login &= !is_good;
                locked(&self.shelf).logins.extend(is_good.then_some(login.pubkey));
                vec![RelayMessage::ok(login.id, is_good, "")]
            }
            _ => Vec::new(),
        }
    }

    fn subscribe(&mut self, id: SubscriptionId, filters: Vec<Filter>) -> Vec<RelayMessage<'static>> {
        if self.manners.wants_login {
            return vec![RelayMessage::closed(id, "auth-required: members only"), RelayMessage::auth(CHALLENGE)];
        }
        self.requests += 1;
        let why = match &filters[..] {
            _ if self.requests > self.manners.patience => "error: too many requests",
            _ if self.manners.rate_limited_request == Some(self.requests) => SLOW_DOWN,
            _ if self.open.len() >= self.manners.max_subscriptions => "ERROR: too many concurrent REQs",
            [filter] if filter.limit > Some(self.manners.max_limit) => "invalid: the limit is too high",
            [filter] => {
                self.open.insert(id.clone());
                return locked(&self.shelf).answer(id, filter.clone(), self.manners);
            }
            _ => "error: too many filters",
        };
        self.refuse(RelayMessage::closed(id, why), why)
    }

    fn refuse(&self, by_name: RelayMessage<'static>, why: &str) -> Vec<RelayMessage<'static>> {
        locked(&self.shelf).refusals += 1;
        match self.manners.refuses {
            Refuses::ByName => vec![by_name],
            Refuses::ByNotice => vec![RelayMessage::notice(why)],
        }
    }
}

async fn connection(mut stream: TcpStream, manners: Manners, shelf: Arc<Mutex<Shelf>>) -> anyhow::Result<()> {
    stream.set_nodelay(true)?;
    let mut buffer = [0; 4096];
    let length = stream.peek(&mut buffer).await?;
    let head = String::from_utf8_lossy(&buffer[..length]).to_lowercase();
    // As the CDNs in front of many relays do.
    if !head.contains("\r\nuser-agent:") {
        stream.read_exact(&mut buffer[..length]).await?;
        return respond(stream, "403 Forbidden", "").await;
    }
    if head.contains("application/nostr+json") {
        stream.read_exact(&mut buffer[..length]).await?;
        locked(&shelf).documents_served += 1;
        let max_limit = manners.states_max_limit.then_some(manners.max_limit);
        return respond(stream, "200 OK", &json!({ "limitation": { "max_limit": max_limit } }).to_string()).await;
    }

    let mut client = tokio_tungstenite::accept_async(stream).await?;
    let mut session = Session { manners, shelf, requests: 0, open: HashSet::new() };
    tokio::time::sleep(manners.delay).await;
    while let Some(message) = client.next().await {
        let Ok(message) = ClientMessage::from_json(message?.into_data()) else { continue };
        for answer in session.answer(message) {
            client.feed(Message::text(answer.as_json())).await?;
        }
        client.flush().await?;
    }
    Ok(())
}

async fn respond(mut stream: TcpStream, status: &str, body: &str) -> anyhow::Result<()> {
    let response = format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    Ok(stream.write_all(response.as_bytes()).await?)
}
