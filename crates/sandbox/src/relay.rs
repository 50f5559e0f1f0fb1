//! rust-nostr's relay or a mailbox, behind a front that records every event and can mishandle some.

use std::net::IpAddr;
use std::sync::{Arc, Mutex};

use futures_util::{SinkExt, StreamExt};
use nostr::Event;
use nostr_relay_builder::prelude::{LocalRelay, RateLimit, RelayBuilder};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::{Message, protocol::Role};
use tokio_util::sync::CancellationToken;
use url::Url;

use crate::rate_limits::EventsPerMinute;
use crate::server::{Running, listen, locked, run, serve};

/// On one connection. Public relays allow about as many.
const MOST_SUBSCRIPTIONS: usize = 32;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RelayFault {
    None,
    /// `OK true`, and the event is gone.
    Swallow,
    /// `OK false`.
    Refuse,
    /// `OK false`, with `rate-limited:`.
    RateLimit,
    /// No answer.
    Ignore,
}

type Rule = Box<dyn FnMut(&Event) -> RelayFault + Send>;

#[derive(Default)]
pub(crate) struct Front {
    rule: Option<Rule>,
    seen: Vec<Event>,
    served: Vec<Message>,
    limitation: Value,
    rate_limit: Option<EventsPerMinute>,
    pub hang_up: CancellationToken,
}

impl Front {
    pub fn fault_for(&mut self, event: &Event) -> RelayFault {
        self.seen.push(event.clone());
        self.rule.as_mut().map_or(RelayFault::None, |rule| rule(event))
    }
}

pub struct Relay {
    pub url: Url,
    front: Arc<Mutex<Front>>,
    _server: Running,
}

impl Relay {
    /// With this variable set, [`Self::start`] gives mailboxes, so that the same tests run over both.
    pub const MAILBOXES: &str = "EARNEST_SANDBOX_MAILBOXES";

    pub async fn start() -> anyhow::Result<Self> {
        if std::env::var_os(Self::MAILBOXES).is_some() { Self::mailbox().await } else { Self::capped_at(500).await }
    }

    pub async fn mailbox() -> anyhow::Result<Self> {
        let ((listener, url), front) = (listen("http").await?, Arc::<Mutex<Front>>::default());
        Ok(Self { url, _server: serve(listener, crate::mailbox::faulty_routes(front.clone())?), front })
    }

    /// Runs those tests of the calling test program that match `filters` once more, over mailboxes.
    pub fn rerun_over_mailboxes(filters: &[&str]) -> anyhow::Result<()> {
        let mut tests = std::process::Command::new(std::env::current_exe()?);
        let run = tests.args(filters).env(Self::MAILBOXES, "1").output()?;
        let report = String::from_utf8_lossy(&run.stdout);
        anyhow::ensure!(run.status.success() && !report.contains("ok. 0 passed"), "{report}");
        Ok(())
    }

    /// One answer holds `most_events` at most, whatever limit is asked for.
    pub async fn capped_at(most_events: usize) -> anyhow::Result<Self> {
        let limits = RateLimit { max_reqs: MOST_SUBSCRIPTIONS, notes_per_minute: u32::MAX };
        let relay = LocalRelay::new(
            RelayBuilder::default().rate_limit(limits).max_filter_limit(most_events).default_filter_limit(most_events),
        );
        let ((listener, url), front) = (listen("ws").await?, Arc::<Mutex<Front>>::default());
        let shared = front.clone();
        let server = run(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                let hang_up = locked(&shared).hang_up.clone();
                connections.spawn(hang_up.run_until_cancelled_owned(connection(stream, relay.clone(), shared.clone())));
                while connections.try_join_next().is_some() {}
            }
        });
        Ok(Self { url, front, _server: server })
    }

    pub fn set_rule(&self, rule: impl FnMut(&Event) -> RelayFault + Send + 'static) {
        locked(&self.front).rule = Some(Box::new(rule));
    }

    /// From now on it answers `rate-limited:` to a client that it has taken this many events from in the last minute.
    pub fn limit_events_per_minute(&self, allowed: usize) {
        locked(&self.front).rate_limit = Some(EventsPerMinute::new(allowed));
    }

    /// How many events it has refused for that limit.
    pub fn rate_limited(&self) -> usize {
        locked(&self.front).rate_limit.as_ref().map_or(0, |limit| limit.refused)
    }

    /// What its NIP-11 document says. It is held to none of that, and a mailbox has no such document.
    pub fn set_limitation(&self, limitation: Value) {
        locked(&self.front).limitation = limitation;
    }

    /// All that was sent to it, in order, whatever became of it.
    pub fn seen(&self) -> Vec<Event> {
        locked(&self.front).seen.clone()
    }

    /// The events that it has sent to its clients since this was last asked. A mailbox records none.
    pub fn take_served(&self) -> Vec<Event> {
        let messages = std::mem::take(&mut locked(&self.front).served);
        let event_in = |message: Message| serde_json::from_slice::<(String, String, Event)>(&message.into_data()).ok();
        messages.into_iter().filter_map(event_in).map(|(.., event)| event).collect()
    }

    /// Drops every open connection. New ones are taken as before.
    pub fn hang_up(&self) {
        std::mem::take(&mut locked(&self.front).hang_up).cancel();
    }
}

async fn connection(mut stream: TcpStream, relay: LocalRelay, front: Arc<Mutex<Front>>) -> anyhow::Result<()> {
    stream.set_nodelay(true)?;
    let (address, mut head) = (stream.peer_addr()?, [0; 4096]);
    let length = stream.peek(&mut head).await?;
    if String::from_utf8_lossy(&head[..length]).contains("application/nostr+json") {
        let document = json!({ "name": "Earnest sandbox", "limitation": locked(&front).limitation }).to_string();
        stream.read_exact(&mut head[..length]).await?;
        let head = format!("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", document.len());
        return Ok(stream.write_all((head + &document).as_bytes()).await?);
    }
    let mut client = tokio_tungstenite::accept_async(stream).await?;
    let (near, far) = tokio::io::duplex(4 << 20);
    let _relay_side = run(async move { relay.take_connection(far, address).await.ok() });
    let mut inner = WebSocketStream::from_raw_socket(near, Role::Client, None).await;
    loop {
        tokio::select! {
            Some(message) = inner.next() => {
                let message = message?;
                locked(&front).served.push(message.clone());
                client.send(message).await?;
            }
            message = client.next() => {
                let Some(message) = message.transpose()? else { return Ok(()) };
                match intercept(&message, address.ip(), &front) {
                    Intercepted::No => inner.send(message).await?,
                    Intercepted::Answered(answer) => client.send(Message::text(answer.to_string())).await?,
                    Intercepted::Dropped => {}
                }
            }
        }
    }
}

/// What the front does with a client's message in place of passing it on.
enum Intercepted {
    No,
    Answered(Value),
    Dropped,
}

fn intercept(message: &Message, client: IpAddr, front: &Mutex<Front>) -> Intercepted {
    let Ok((_, event)) = serde_json::from_str::<(String, Event)>(message.to_text().unwrap_or_default()) else {
        return Intercepted::No;
    };
    let answer = |is_taken: bool, why: &str| Intercepted::Answered(json!(["OK", event.id, is_taken, why]));
    let mut front = locked(front);
    let fault = front.fault_for(&event);
    let is_over_the_limit = front.rate_limit.as_mut().is_some_and(|limit| !limit.admits(client));
    match if is_over_the_limit { RelayFault::RateLimit } else { fault } {
        RelayFault::RateLimit => answer(false, "rate-limited: slow down"),
        RelayFault::None => Intercepted::No,
        RelayFault::Swallow => answer(true, ""),
        RelayFault::Refuse => answer(false, "blocked: not today"),
        RelayFault::Ignore => Intercepted::Dropped,
    }
}
