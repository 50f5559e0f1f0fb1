//! The Worker's side of a session: it dials the sites that a notary names, and copies ciphertext both ways.
//!
//! The notary may be dishonest, and the Worker cannot read what it carries. So it bounds where it connects, how often,
//! and how much it sends.

use std::pin::pin;

use bytes::Bytes;
use earnest_evidence::fetch::MAX_REDIRECTS;
use earnest_evidence::{Redirects, Target};
use earnest_net::{Address, Fault, Net, NetError};
use earnest_protocol::{Cause, Reason};
use futures_util::SinkExt;
use futures_util::future::maybe_done;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::Message;
use url::Url;

use super::route::{read_chunk, reason_for};
use super::tunnel::{FromNotary, FromWorker};
use super::workers_end::{Tunnel, next_message};
use super::{FETCH_TIME, MAX_RECEIVED};
use crate::WorkerOptions;
use crate::worker::Visits;

/// What a notary may send to all the sites of one fetch. A request is a few kilobytes.
const MAX_SENT: usize = 128 << 10;
/// How a TLS handshake record begins.
const TLS_GREETING: [u8; 2] = [22, 3];
const HTTPS_PORT: u16 = 443;
/// The ports below this are those of mail, SSH and the like.
const FIRST_UNPRIVILEGED_PORT: u16 = 1024;
/// The Worker publishes a notary's code under its own key, so it takes no more than this many plain characters.
const MAX_CODE: usize = 64;

/// A Worker that carries the sessions of one bounty.
#[derive(Clone, Copy)]
pub struct Carrier<'a> {
    pub net: &'a Net,
    pub options: &'a WorkerOptions,
    pub target: &'a Target,
    /// Without this, its connections are neither limited nor logged.
    pub visits: Option<Visits<'a>>,
}

/// Why a notary has not seen the site's answer.
#[derive(Debug, thiserror::Error)]
pub enum CarryError {
    /// The site or the Worker's rules are the cause.
    #[error("{0}")]
    Site(Cause),
    /// The Worker's own proxy is down, which says nothing about the site.
    #[error("the site {0}")]
    Proxy(NetError),
    #[error("the Oracle's endpoint {0}")]
    Endpoint(NetError),
    #[error("the session with the Oracle's notary broke off")]
    BrokeOff,
    #[error("the Oracle's notary {0}")]
    Misconduct(&'static str),
}

impl CarryError {
    pub(super) fn of_notary(reason: &Reason) -> Self {
        let is_plain = |c: &char| c.is_ascii_alphanumeric() || *c == '_';
        let code: String = reason.to_string().chars().filter(is_plain).take(MAX_CODE).collect();
        Self::Site(Reason::from(code).into())
    }
}

/// A fetch under way, with what is left of its allowances.
struct Fetch<'a> {
    carrier: Carrier<'a>,
    tunnel: &'a mut Tunnel,
    /// `None` once the site has closed the connection, or if it was not dialled.
    site: Option<TcpStream>,
    /// The address of that site, until it has had its first bytes.
    ungreeted: Option<Url>,
    redirects_left: usize,
    sent: usize,
    received: usize,
}

impl Carrier<'_> {
    /// Carries one session of the notary at this address, until that has seen the site's answer. The site is dialled
    /// meanwhile, and gets no byte before the session is open, which `on_open` hears of.
    pub async fn carry(self, notary: &Address, authorization: &str, on_open: impl FnOnce()) -> Result<(), CarryError> {
        let mut dialling = pin!(maybe_done(self.connect(self.target.url())));
        let mut opening = pin!(Tunnel::open(self.net, notary, authorization));
        let mut tunnel = tokio::select! {
            opened = &mut opening => opened,
            () = &mut dialling => opening.await,
        }?;
        on_open();
        let first_site = async {
            dialling.as_mut().await;
            dialling.take_output().expect("the dialling is done")
        };
        self.fetch(&mut tunnel, first_site).await
    }

    /// Carries the fetch of one page of a batch, over a session that stays open.
    pub async fn carry_page(self, tunnel: &mut Tunnel, page: usize) -> Result<(), CarryError> {
        tunnel.say(&FromWorker::Page(page)).await;
        // The Worker may have quoted for a batch of which its rules forbid some pages.
        self.fetch(tunnel, self.connect_under_the_rules(self.target)).await
    }

    async fn fetch(
        self,
        tunnel: &mut Tunnel,
        first_site: impl Future<Output = Result<TcpStream, CarryError>>,
    ) -> Result<(), CarryError> {
        let mut fetch = Fetch {
            carrier: self,
            tunnel,
            site: None,
            ungreeted: Some(self.target.url().clone()),
            redirects_left: if self.target.redirects() == Redirects::Follow { MAX_REDIRECTS } else { 0 },
            sent: 0,
            received: 0,
        };
        let carrying = async {
            fetch.take_site(first_site).await?;
            fetch.run().await
        };
        // The fetch may wait for its turn at the notary as long as it takes itself.
        tokio::time::timeout(2 * FETCH_TIME, carrying).await.unwrap_or(Err(CarryError::BrokeOff))
    }

    /// Dials a site under its limit and the address policy, and through the proxy if there is one.
    pub(crate) async fn connect(self, url: &Url) -> Result<TcpStream, CarryError> {
        if let Some(visits) = self.visits {
            visits.admit(url.host_str().unwrap_or_default()).map_err(CarryError::Site)?;
        }
        let address = self.options.address_of(url);
        let error = match self.net.connect(&address).await {
            Ok(site) => return Ok(site),
            Err(error) => error,
        };
        let detail = match error.fault {
            Fault::Proxy(_) => return Err(CarryError::Proxy(error)),
            Fault::Forbidden(_) => {
                // The code does not tell the operator that the cause may be their own VPN.
                tracing::warn!("the site {error}");
                format!("the Worker's address policy does not allow {}", error.host)
            }
            // The error names the proxy, which is no business of the Requester's.
            _ if self.net.is_proxied(&address) => format!("{} cannot be reached", error.host),
            _ => error.to_string(),
        };
        Err(CarryError::Site(Cause::new(reason_for(&error), detail)))
    }

    /// Counts a connection. One that has only been dialled does not count, since it takes no Oracle to cause that.
    pub(crate) fn note_visit(self, url: &Url) {
        if let Some(visits) = self.visits {
            visits.note(url.host_str().unwrap_or_default(), url.port().unwrap_or(HTTPS_PORT));
        }
    }

    /// Dials the site of a hop, if the Worker's rules allow it.
    async fn connect_under_the_rules(self, hop: &Target) -> Result<TcpStream, CarryError> {
        let host = hop.url().host_str().unwrap_or_default();
        let port = hop.port();
        if self.options.policy.check_domain(hop.server_name()).is_err() {
            let detail = format!("the Worker's domain rules do not allow {host}");
            return Err(CarryError::Site(Cause::new(Reason::DomainNotAllowed, detail)));
        }
        if port < FIRST_UNPRIVILEGED_PORT && port != HTTPS_PORT && port != self.target.port() {
            let detail = format!("a Worker follows no redirect to port {port}");
            return Err(CarryError::Site(Cause::new(Reason::PortNotAllowed, detail)));
        }
        self.connect(hop.url()).await
    }
}

impl Fetch<'_> {
    async fn run(mut self) -> Result<(), CarryError> {
        loop {
            // One chunk more than the notary takes, so that it can name the cause.
            let site = if self.received <= MAX_RECEIVED { self.site.as_mut() } else { None };
            let message = tokio::select! {
                message = next_message(&mut self.tunnel.socket) => message?,
                Some(chunk) = async { Some(read_chunk(site?).await) } => {
                    self.pass_to_notary(chunk).await;
                    continue;
                }
                _ = self.tunnel.pings.tick() => {
                    self.tunnel.ping().await;
                    continue;
                }
            };
            let text = match message {
                Message::Text(text) => text,
                Message::Binary(bytes) => {
                    self.pass_to_site(&bytes).await?;
                    continue;
                }
                _ => continue,
            };
            match serde_json::from_str(&text).map_err(|_| CarryError::BrokeOff)? {
                FromNotary::Connect { host, port } => self.switch_site(&host, port).await?,
                FromNotary::Pages(_) => return Err(CarryError::BrokeOff),
                FromNotary::Witnessed => return Ok(()),
                FromNotary::Error(reason) => return Err(CarryError::of_notary(&reason)),
            }
        }
    }

    async fn pass_to_notary(&mut self, chunk: Bytes) {
        self.received += chunk.len();
        let has_site_closed = chunk.is_empty();
        // If the notary has gone, reading from it says so, and may still give its last message.
        let has_notary_gone = self.tunnel.socket.send(Message::Binary(chunk)).await.is_err();
        if has_site_closed || has_notary_gone {
            self.site = None;
        }
    }

    async fn pass_to_site(&mut self, bytes: &[u8]) -> Result<(), CarryError> {
        self.sent += bytes.len();
        if self.sent > MAX_SENT {
            return Err(CarryError::Misconduct("sent more than a request takes"));
        }
        let Some(site) = &mut self.site else { return Ok(()) };
        if self.ungreeted.is_some() && !bytes.starts_with(&TLS_GREETING) {
            return Err(CarryError::Misconduct("did not begin with a TLS handshake"));
        }
        // If the site has gone, reading from it says so.
        site.write_all(bytes).await.ok();
        // The disk works while the site answers the greeting, and the request goes out only after that.
        if let Some(url) = self.ungreeted.take() {
            self.carrier.note_visit(&url);
        }
        Ok(())
    }

    async fn switch_site(&mut self, host: &str, port: u16) -> Result<(), CarryError> {
        if self.redirects_left == 0 {
            return Err(CarryError::Misconduct("asked for more connections than the terms allow"));
        }
        self.redirects_left -= 1;
        self.site = None;
        let url = Url::parse(&format!("https://{host}:{port}/")).ok().filter(|url| url.host_str() == Some(host));
        let hop = url.and_then(|url| Target::get(url).ok()).ok_or(CarryError::Misconduct("named no host"))?;
        self.ungreeted = Some(hop.url().clone());
        self.take_site(self.carrier.connect_under_the_rules(&hop)).await?;
        if let Some(visits) = self.carrier.visits
            && self.site.is_some()
        {
            visits.count_redirect(host);
        }
        Ok(())
    }

    /// Waits for a site to be dialled, and tells the notary what has come of it.
    async fn take_site(
        &mut self,
        dialling: impl Future<Output = Result<TcpStream, CarryError>>,
    ) -> Result<(), CarryError> {
        let answer = match self.tunnel.pinging(dialling).await {
            Ok(site) => {
                self.site = Some(site);
                FromWorker::Connected
            }
            Err(CarryError::Site(cause)) => FromWorker::Refused(cause),
            Err(other) => return Err(other),
        };
        self.tunnel.say(&answer).await;
        Ok(())
    }
}
