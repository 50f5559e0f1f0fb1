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
use super::{FetchOrder, LONGEST_PAUSE, Notary, SILENCE_LIMIT};

/// How long the Worker has to close the session.
const FAREWELL_TIME: Duration = Duration::from_secs(5);

/// A Worker's WebSocket, through which a notary reaches sites.
pub struct NotarySession {
    socket: WebSocket,
    site: Site,
    allowance: Allowance,
}

/// What the Worker of a batch does between two pages.
pub enum WorkersWish {
    Page(usize),
    Done,
    /// It has closed this session, and may have others.
    Leave,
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

    /// Tells the Worker of a batch which pages are left. If it has gone, the next read says so.
    pub async fn offer(&mut self, pages: Vec<usize>) {
        self.say(&FromNotary::Pages(pages)).await;
    }

    /// Waits for the next page of a batch, and drops what is still on its way from the last one's site.
    pub async fn next_wish(&mut self) -> Result<WorkersWish, Cause> {
        let wish = async {
            loop {
                let text = match self.next_message().await? {
                    Some(Message::Text(text)) => text,
                    Some(Message::Close(_)) | None => return Ok(WorkersWish::Leave),
                    Some(_) => continue,
                };
                match serde_json::from_str(&text).map_err(worker_broke_off)? {
                    FromWorker::Page(page) => return Ok(WorkersWish::Page(page)),
                    FromWorker::Done => return Ok(WorkersWish::Done),
                    FromWorker::Connected | FromWorker::Refused(_) => {}
                }
            }
        };
        let wish = timeout(LONGEST_PAUSE, wish).await;
        self.site = Site::BeingDialled;
        self.allowance = Allowance::default();
        wish.unwrap_or_else(|_| Err(Cause::new(Reason::Stalled, "the Worker began no further page")))
    }

    /// Tells the Worker that the site's answer was seen, or the reason why it was not.
    pub async fn report(&mut self, outcome: Result<(), Reason>) {
        self.say(&outcome.map_or_else(FromNotary::Error, |()| FromNotary::Witnessed)).await;
    }

    /// Reports, and waits for the Worker to close the session.
    pub async fn end(mut self, outcome: Result<(), Reason>) {
        self.report(outcome).await;
        // Closing with bytes unread would reset the connection.
        timeout(FAREWELL_TIME, async { while let Some(Ok(_)) = self.socket.recv().await {} }).await.ok();
    }

    async fn say(&mut self, message: &FromNotary) {
        timeout(FAREWELL_TIME, self.socket.send(Message::text(text_of(message)))).await.ok();
    }

    /// The Worker's next message, or `None` if the connection has ended.
    async fn next_message(&mut self) -> Result<Option<Message>, Cause> {
        let message = timeout(SILENCE_LIMIT, self.socket.recv()).await;
        Ok(message.map_err(|_| Cause::new(Reason::Stalled, "the Worker fell silent"))?.and_then(Result::ok))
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
            FromWorker::Page(_) | FromWorker::Done => return Err(worker_broke_off(())),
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
            match (self.next_message().await?, self.site) {
                (Some(Message::Binary(bytes)), Site::BeingDialled) => {
                    self.allowance.spend(bytes.len()).map_err(worker_broke_off)?
                }
                (Some(Message::Binary(bytes)), _) => {
                    self.site = Site::Answering;
                    return self.allowance.spend(bytes.len()).map(|()| bytes);
                }
                (Some(Message::Text(text)), Site::BeingDialled) => self.on_answer_to_connect(&text)?,
                (Some(Message::Ping(_)), Site::Silent(since)) if since.elapsed() > SILENCE_LIMIT => {
                    return Err(Cause::new(Reason::SiteUnreachable, "the site does not answer the TLS greeting"));
                }
                (Some(Message::Ping(_) | Message::Pong(_)), _) => {}
                (other, _) => return Err(worker_broke_off(other)),
            }
        }
    }
}

fn worker_broke_off<E>(_: E) -> Cause {
    Cause::new(Reason::WorkerBrokeOff, "the Worker broke off the session")
}
