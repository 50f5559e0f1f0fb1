//! Earnest's web app and JSON API, with all its assets embedded.
//!
//! ```no_run
//! use earnest_net::{Net, Network};
//! use earnest_node::Settings;
//! use earnest_web::{Options, Server};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let settings = Settings { relays: vec!["wss://relay.example.com".parse()?], ..Settings::default() };
//! let server = Server::start("my-home".as_ref(), Net::new(Network::Public), settings, Options::default()).await?;
//! println!("Open {}", server.link());
//! std::future::pending::<()>().await;
//! # Ok(())
//! # }
//! ```

mod api;
mod assets;
mod events;
mod failure;
mod guard;
mod sessions;

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use axum::serve::ListenerExt;
use earnest_directory::{Directory, Scheduler, SyncOptions};
use earnest_net::Net;
use earnest_net::relay::mailbox::is_mailbox;
use earnest_node::{Attending, Node, Settings};
use nostr::PublicKey;
use tokio::sync::Semaphore;
use tokio_util::sync::{CancellationToken, DropGuard};
use url::Url;

use crate::events::Hub;
use crate::guard::Guard;

const MIN_TOKEN: usize = 32;
/// Each read of the directory takes a thread and a connection with its cache, and anyone can ask for one.
const DIRECTORY_READS_AT_ONCE: usize = 2;

#[derive(Clone)]
pub struct Options {
    pub listen: SocketAddr,
    /// Where browsers reach it through a proxy.
    pub public_url: Option<Url>,
    /// Serves the directory alone, and opens no wallet.
    pub directory_only: bool,
    /// Probing tells each mint our address.
    pub probe: bool,
    /// Offered in the forms, and used by a call that names none.
    pub oracles: Vec<PublicKey>,
    /// In place of a new one at each start.
    pub token: Option<String>,
}

impl Options {
    pub const DEFAULT_LISTEN: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(std::net::Ipv4Addr::LOCALHOST), 3278);
}

impl Default for Options {
    fn default() -> Self {
        let (public_url, oracles, token) = Default::default();
        Self { listen: Self::DEFAULT_LISTEN, public_url, directory_only: false, probe: true, oracles, token }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Node(#[from] earnest_node::Error),
    #[error(
        "on {0} the token would cross the network in the clear. Listen on loopback, or name the https:// URL of a proxy"
    )]
    NotLoopback(SocketAddr),
    #[error("a token has at least {MIN_TOKEN} ASCII letters, digits, `-` or `_`")]
    BadToken,
    #[error("the public URL is http(s)://, with a host and no path")]
    BadPublicUrl,
}

impl From<earnest_directory::Error> for Error {
    fn from(error: earnest_directory::Error) -> Self {
        Self::Node(error.into())
    }
}

/// What every handler can reach.
struct App {
    directory: Directory,
    directory_reads: Arc<Semaphore>,
    scheduler: Scheduler,
    net: Net,
    /// Those of the settings that carry the directory's events.
    relays: Vec<Url>,
    viewer: Option<PublicKey>,
    /// `None` in a public directory.
    node: Option<Node>,
    oracles: Vec<PublicKey>,
    guard: Guard,
    hub: Hub,
    stop: CancellationToken,
}

/// It serves, syncs the directory and keeps the wallet and the bounties moving until it is dropped.
pub struct Server {
    pub url: Url,
    /// `None` for a public directory, where nothing needs one.
    pub token: Option<String>,
    _attending: Option<Attending>,
    _stop: DropGuard,
}

impl Server {
    pub async fn start(home: &Path, net: Net, settings: Settings, options: Options) -> Result<Self, Error> {
        options.check()?;
        let (relays, named_viewer) = (settings.relays.clone(), settings.viewer);
        let node = (!options.directory_only).then(|| Node::open(home, net.clone(), settings)).transpose()?;
        let (listener, address) = earnest_node::listen(options.listen).await?;

        let (directory, viewer) = (Directory::open(home)?, named_viewer.or(node.as_ref().map(Node::public_key)));
        let relays: Vec<_> = relays.into_iter().filter(|relay| !is_mailbox(relay)).collect();
        let syncing = SyncOptions { viewer, probe: options.probe, ..SyncOptions::from_relays(relays.clone()) };
        let token = node.as_ref().map(|_| options.token.unwrap_or_else(sessions::new_token));
        let app = Arc::new(App {
            scheduler: Scheduler::new(&directory, net.clone(), syncing)?,
            guard: Guard::new(address, options.public_url, token.clone()),
            oracles: options.oracles,
            hub: Hub::default(),
            stop: CancellationToken::new(),
            directory_reads: Semaphore::new(DIRECTORY_READS_AT_ONCE).into(),
            directory,
            net,
            relays,
            viewer,
            node,
        });
        app.scheduler.start().await;
        app.spawn(events::gather(app.clone())?);
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        app.spawn(
            axum::serve(listener, api::routes(&app))
                .with_graceful_shutdown(app.stop.clone().cancelled_owned())
                .into_future(),
        );
        let (_attending, _stop) = (app.node.as_ref().map(Node::attend), app.stop.clone().drop_guard());
        Ok(Self { url: app.guard.url().clone(), token, _attending, _stop })
    }

    /// Opening it signs a browser in. The token is in the fragment, so that it reaches no proxy's log.
    pub fn link(&self) -> Url {
        let mut link = self.url.clone();
        link.set_fragment(self.token.as_ref().map(|token| format!("token={token}")).as_deref());
        link
    }
}

impl Options {
    fn check(&self) -> Result<(), Error> {
        let is_origin = |url: &Url| {
            matches!(url.scheme(), "http" | "https") && url.as_str() == url.origin().ascii_serialization() + "/"
        };
        let is_token = |token: &String| {
            token.len() >= MIN_TOKEN && token.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        let is_private =
            |url: &Url| url.scheme() == "https" || matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
        if !self.public_url.iter().all(is_origin) {
            Err(Error::BadPublicUrl)
        } else if !self.token.iter().all(is_token) {
            Err(Error::BadToken)
        } else if !(self.directory_only || self.listen.ip().is_loopback() || self.public_url.iter().any(is_private)) {
            Err(Error::NotLoopback(self.listen))
        } else {
            Ok(())
        }
    }
}

impl App {
    fn spawn<T: Send + 'static>(&self, task: impl Future<Output = T> + Send + 'static) {
        tokio::spawn(self.stop.clone().run_until_cancelled_owned(task));
    }
}
