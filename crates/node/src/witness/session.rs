//! The Oracle's side of a session: its client's route through a Worker.

use std::time::Duration;

use axum::extract::WebSocketUpgrade;
use axum::extract::ws::{Message, WebSocket};
use axum::response::Response;
use bytes::Bytes;
use earnest_evidence::Target;
use earnest_protocol::{Cause, Reason};
use tokio::time::{Instant, timeout};

use super::route::{Allowance, Route};
use super::tunnel::{FromNotary, FromWorker, MAX_CHUNK, text_of};
use super::{FetchOrder, Notary, SILENCE_LIMIT};

/// How long the Worker has to close the session.
const FAREWELL_TIME: Duration = Duration::from_secs(5);

/// A Worker's WebSocket, through which a notary reaches sites.
pub struct NotarySession {
    socket: WebSocket,
    site: Site,
    allowance: Allowance,
}

/// How far the Worker has got with the present hop's site.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Site {
    /// What comes meanwhile is from the last one.
    BeingDialled,
    /// Connected at this time, and silent since.
    Silent(Instant),
    Answering,
}

impl NotarySession {
    /// Answers a Worker's request for a WebSocket, and gives the session to `run`.
    pub fn accept<F>(upgrade: WebSocketUpgrade, run: impl FnOnce(Self) -> F + Send + 'static) -> Response
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let upgrade = upgrade.max_message_size(MAX_CHUNK).max_frame_size(MAX_CHUNK);
        upgrade.on_upgrade(|socket| run(Self { socket, site: Site::BeingDialled, allowance: Allowance::default() }))
    }

    /// Has the notary fetch through the Worker, and gives its proof.
    pub async fn witness(&mut self, notary: &Notary, order: &FetchOrder) -> Result<Vec<u8>, Cause> {
        notary.witness(self, order).await
    }

    /// Tells the Worker that the site's answer was seen, or the reason why it was not.
    pub async fn end(mut self, outcome: Result<(), Reason>) {
        let last_words = outcome.map_or_else(FromNotary::Error, |()| FromNotary::Witnessed);
        let farewell = async {
            self.socket.send(Message::text(text_of(&last_words))).await.ok();
            // Closing with bytes unread would reset the connection.
            while let Some(Ok(_)) = self.socket.recv().await {}
        };
        timeout(FAREWELL_TIME, farewell).await.ok();
    }

    fn on_answer_to_connect(&mut self, text: &str) -> Result<(), Cause> {
        use Reason::{DomainNotAllowed, PortNotAllowed, SiteNotPublic, SiteUnreachable};
        match serde_json::from_str(text).map_err(worker_broke_off)? {
            FromWorker::Connected => self.site = Site::Silent(Instant::now()),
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
        self.site = Site::BeingDialled;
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
            let Ok(message) = timeout(SILENCE_LIMIT, self.socket.recv()).await else {
                return Err(Cause::new(Reason::Stalled, "the Worker fell silent"));
            };
            match (message, self.site) {
                (Some(Ok(Message::Binary(bytes))), Site::BeingDialled) => {
                    self.allowance.spend(bytes.len()).map_err(worker_broke_off)?
                }
                (Some(Ok(Message::Binary(bytes))), _) => {
                    self.site = Site::Answering;
                    return self.allowance.spend(bytes.len()).map(|()| bytes);
                }
                (Some(Ok(Message::Text(text))), Site::BeingDialled) => self.on_answer_to_connect(&text)?,
                (Some(Ok(Message::Ping(_))), Site::Silent(since)) if since.elapsed() > SILENCE_LIMIT => {
                    return Err(Cause::new(Reason::SiteUnreachable, "the site does not answer the TLS greeting"));
                }
                (Some(Ok(Message::Ping(_) | Message::Pong(_))), _) => {}
                (other, _) => return Err(worker_broke_off(other)),
            }
        }
    }
}

fn worker_broke_off<E>(_: E) -> Cause {
    Cause::new(Reason::WorkerBrokeOff, "the Worker broke off the session")
}
