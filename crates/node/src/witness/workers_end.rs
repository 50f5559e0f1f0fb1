//! The Worker's end of a session's WebSocket, which it keeps alive with pings.

use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use earnest_net::{Address, Net, WebSocket};
use futures_util::{SinkExt, StreamExt};
use tokio::time::{Instant, Interval, MissedTickBehavior, timeout};
use tokio_tungstenite::tungstenite::Message;

use super::tunnel::{FromNotary, FromWorker, MAX_CHUNK, text_of};
use super::{CarryError, SILENCE_LIMIT};

const PING_EVERY: Duration = Duration::from_secs(2);

/// An open session with a notary.
pub struct Tunnel {
    pub(super) socket: WebSocket,
    pub(super) pings: Interval,
}

impl Tunnel {
    pub async fn open(net: &Net, notary: &Address, authorization: &str) -> Result<Self, CarryError> {
        let socket = net.websocket(notary, Some(authorization), MAX_CHUNK).await.map_err(CarryError::Endpoint)?;
        let mut pings = tokio::time::interval_at(Instant::now() + PING_EVERY, PING_EVERY);
        pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Ok(Self { socket, pings })
    }

    /// The pages that the notary of a batch still wants, which it says first.
    pub async fn offered_pages(&mut self) -> Result<Vec<usize>, CarryError> {
        match self.hear().await? {
            FromNotary::Pages(pages) => Ok(pages),
            FromNotary::Error(reason) => Err(CarryError::of_notary(&reason)),
            _ => Err(CarryError::BrokeOff),
        }
    }

    /// Says that the batch has no further page to begin, and waits until the notary has heard that.
    pub async fn end_batch(mut self) -> Result<(), CarryError> {
        self.say(&FromWorker::Done).await;
        self.hear().await.map(drop)
    }

    /// Shows the notary that the Worker is alive while it waits for something else.
    pub async fn pinging<T>(&mut self, awaited: impl Future<Output = T>) -> T {
        let mut awaited = pin!(awaited);
        loop {
            tokio::select! {
                output = &mut awaited => return output,
                _ = self.pings.tick() => self.ping().await,
            }
        }
    }

    /// If the notary has gone, reading from it says so.
    pub(super) async fn say(&mut self, message: &FromWorker) {
        self.socket.send(Message::text(text_of(message))).await.ok();
    }

    pub(super) async fn ping(&mut self) {
        self.socket.send(Message::Ping(Bytes::new())).await.ok();
    }

    async fn hear(&mut self) -> Result<FromNotary, CarryError> {
        let next_text = async {
            loop {
                if let Message::Text(text) = next_message(&mut self.socket).await? {
                    return serde_json::from_str(&text).map_err(|_| CarryError::BrokeOff);
                }
            }
        };
        timeout(SILENCE_LIMIT, next_text).await.unwrap_or(Err(CarryError::BrokeOff))
    }
}

pub(super) async fn next_message(socket: &mut WebSocket) -> Result<Message, CarryError> {
    socket.next().await.and_then(Result::ok).ok_or(CarryError::BrokeOff)
}
