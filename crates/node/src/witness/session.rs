//! The Oracle's side of a session: its client's route through a Worker, and the handing over of the proof.

use std::time::Duration;

use axum::extract::WebSocketUpgrade;
use axum::extract::ws::{Message, WebSocket};
use axum::response::Response;
use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use earnest_evidence::Target;
use earnest_protocol::{Cause, Reason};
use futures_util::{SinkExt, StreamExt};
use tokio::time::timeout;

use super::route::{Allowance, Route};
use super::tunnel::{FromNotary, FromWorker, MAX_CHUNK, text_of};
use super::{FetchOrder, Notary};

/// How long the Worker has to take the proof.
const FAREWELL_TIME: Duration = Duration::from_secs(60);

/// A Worker's WebSocket, through which a notary reaches sites.
pub struct NotarySession {
    socket: WebSocket,
    /// Set from asking for another site until the Worker has connected. What comes meanwhile is from the last one.
    is_switching: bool,
    allowance: Allowance,
}

/// How a proof goes to the Worker.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Delivery {
    Binary,
    /// For a request without the `fetch` factor.
    Base64,
}

impl NotarySession {
    /// Answers a Worker's request for a WebSocket, and gives the session to `run`.
    pub fn accept<F>(upgrade: WebSocketUpgrade, run: impl FnOnce(Self) -> F + Send + 'static) -> Response
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let upgrade = upgrade.max_message_size(MAX_CHUNK).max_frame_size(MAX_CHUNK);
        upgrade.on_upgrade(|socket| run(Self { socket, is_switching: false, allowance: Allowance::default() }))
    }

    /// Has the notary fetch through the Worker, and gives its proof.
    pub async fn witness(&mut self, notary: &Notary, order: &FetchOrder) -> Result<Vec<u8>, Cause> {
        notary.witness(self, order).await
    }

    /// Gives the Worker the proof, or the reason why there is none.
    pub async fn end(self, proof: Result<Vec<u8>, Reason>, delivery: Delivery) {
        let (last_words, mut unsent) = match (proof, delivery) {
            (Ok(proof), Delivery::Binary) => (FromNotary::Proof(proof.len()), Bytes::from(proof)),
            (Ok(proof), Delivery::Base64) => (FromNotary::Presentation(STANDARD.encode(proof)), Bytes::new()),
            (Err(reason), _) => (FromNotary::Error(reason), Bytes::new()),
        };
        let text = Message::text(text_of(&last_words));
        // It can be 12 MB, and the farewell can be long.
        drop(last_words);
        let (mut to_worker, mut from_worker) = self.socket.split();
        let sending = async {
            to_worker.feed(text).await?;
            while !unsent.is_empty() {
                to_worker.feed(Message::Binary(unsent.split_to(unsent.len().min(MAX_CHUNK)))).await?;
            }
            to_worker.flush().await
        };
        // A Worker that cannot send does not read either, and closing with bytes unread would reset the connection.
        let draining = async { while let Some(Ok(_)) = from_worker.next().await {} };
        timeout(FAREWELL_TIME, async { tokio::join!(sending, draining) }).await.ok();
    }

    fn on_answer_to_connect(&mut self, text: &str) -> Result<(), Cause> {
        use Reason::{DomainNotAllowed, PortNotAllowed, SiteNotPublic, SiteUnreachable};
        match serde_json::from_str(text).map_err(worker_broke_off)? {
            FromWorker::Connected => self.is_switching = false,
            FromWorker::Refused(mut cause) => {
                // The cause is stored, so the Worker cannot put just any text in place of a code.
                if !matches!(cause.reason, DomainNotAllowed | PortNotAllowed | SiteNotPublic) {
                    cause.reason = SiteUnreachable;
                }
                return Err(cause);
            }
        }
        Ok(())
    }
}

impl Route for NotarySession {
    /// Does not wait for the Worker's answer, so that the TLS greeting follows at once and a hop costs no round trip more.
    async fn switch_to(&mut self, target: &Target) -> Result<(), Cause> {
        let host = target.url().host_str().unwrap_or_default().to_owned();
        let connect = FromNotary::Connect { host, port: target.port() };
        self.is_switching = true;
        self.socket.send(Message::text(text_of(&connect))).await.map_err(worker_broke_off)
    }

    async fn send(&mut self, bytes: Vec<u8>) -> Result<(), Cause> {
        let mut unsent = Bytes::from(bytes);
        while !unsent.is_empty() {
            let chunk = unsent.split_to(unsent.len().min(MAX_CHUNK));
            self.socket.send(Message::Binary(chunk)).await.map_err(worker_broke_off)?;
        }
        Ok(())
    }

    async fn receive(&mut self) -> Result<Bytes, Cause> {
        loop {
            match self.socket.recv().await {
                Some(Ok(Message::Binary(bytes))) => {
                    self.allowance.spend(bytes.len())?;
                    if !self.is_switching {
                        return Ok(bytes);
                    }
                }
                Some(Ok(Message::Text(text))) if self.is_switching => self.on_answer_to_connect(&text)?,
                Some(Ok(Message::Ping(_) | Message::Pong(_))) => {}
                other => return Err(worker_broke_off(other)),
            }
        }
    }
}

fn worker_broke_off<E>(_: E) -> Cause {
    Cause::new(Reason::SiteBrokeOff, "the Worker broke off the session")
}
