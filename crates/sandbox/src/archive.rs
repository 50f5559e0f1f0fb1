//! A relay that only serves what it is handed, valid or not, with the manners of the less obliging ones.

use std::cmp::Reverse;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use nostr::filter::MatchEventOptions;
use nostr::{ClientMessage, Event, Filter, JsonUtil, PublicKey, RelayMessage, SubscriptionId};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio_tungstenite::tungstenite::Message;
use url::Url;

use crate::server::{Running, listen, locked, run};

const CHALLENGE: &str = "who goes there";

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
}

impl Default for Manners {
    fn default() -> Self {
        Self { cap: 100, until_is_exclusive: false, delay: Duration::ZERO, wants_login: false, patience: usize::MAX }
    }
}

#[derive(Default)]
struct Shelf {
    /// Newest first.
    events: Vec<Event>,
    requests: Vec<Filter>,
    logins: Vec<PublicKey>,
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

    /// The filters that it was sent since this was last called.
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

async fn connection(stream: TcpStream, mut manners: Manners, shelf: Arc<Mutex<Shelf>>) -> anyhow::Result<()> {
    stream.set_nodelay(true)?;
    let mut client = tokio_tungstenite::accept_async(stream).await?;
    tokio::time::sleep(manners.delay).await;
    while let Some(message) = client.next().await {
        let answer = match ClientMessage::from_json(message?.into_data()) {
            Ok(ClientMessage::Req { subscription_id, filters }) => {
                let id = subscription_id.into_owned();
                if manners.wants_login {
                    vec![RelayMessage::closed(id, "auth-required: members only"), RelayMessage::auth(CHALLENGE)]
                } else if let (Some(left), [filter]) = (manners.patience.checked_sub(1), &filters[..]) {
                    manners.patience = left;
                    locked(&shelf).answer(id, filter.clone().into_owned(), manners)
                } else {
                    vec![RelayMessage::closed(id, "error: too many requests")]
                }
            }
            Ok(ClientMessage::Auth(login)) => {
                let is_good = login.verify().is_ok() && login.tags.challenge() == Some(CHALLENGE);
                manners.wants_login &= !is_good;
                locked(&shelf).logins.extend(is_good.then_some(login.pubkey));
                vec![RelayMessage::ok(login.id, is_good, "")]
            }
            _ => continue,
        };
        for message in answer {
            client.feed(Message::text(message.as_json())).await?;
        }
        client.flush().await?;
    }
    Ok(())
}
