//! Earnest's web app and JSON API, with all its assets embedded. Each call parses, calls `earnest-app` and renders.
//!
//! Read [`Server`] first, and then its [`Options`].
//!
//! ```no_run
//! use earnest_app::{Home, Settings};
//! use earnest_web::{Options, Server};
//!
//! # async fn example() -> earnest_app::Result<()> {
//! let server = Server::start(Home::open(Settings::default())?, Options::default()).await?;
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
use std::sync::Arc;

use axum::serve::ListenerExt;
use earnest_app::{Error, ErrorCode, Home, Probing, PublicKey, SurveyService, SyncScope};
use once_cell::sync::OnceCell;
use tokio_util::sync::{CancellationToken, DropGuard};
use url::Url;

use crate::events::Hub;
use crate::guard::Guard;

const MIN_TOKEN: usize = 32;

#[derive(Clone)]
pub struct Options {
    pub listen: SocketAddr,
    /// Where browsers reach it through a proxy.
    pub public_url: Option<Url>,
    /// Serves the directory alone, and opens no wallet.
    pub directory_only: bool,
    pub probing: Probing,
    /// The Oracles that the forms offer, and that a call uses if it names none. By default those that the home trusts.
    pub oracles: Vec<PublicKey>,
    /// The token that calls need, in place of a new one at each start.
    pub token: Option<String>,
}

impl Options {
    pub const DEFAULT_LISTEN: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(std::net::Ipv4Addr::LOCALHOST), 3278);

    fn check(&self) -> Result<(), Error> {
        if let Some(url) = &self.public_url {
            let is_an_origin = url.as_str() == url.origin().ascii_serialization() + "/";
            if !is_an_origin || !matches!(url.scheme(), "http" | "https") {
                return Err(Error::usage("the public URL is http(s)://, with a host and no path"));
            }
        }
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        if self.token.as_ref().is_some_and(|token| token.len() < MIN_TOKEN || !token.bytes().all(is_allowed)) {
            return Err(Error::usage(format!("a token has at least {MIN_TOKEN} ASCII letters, digits, `-` or `_`")));
        }
        let is_private =
            |url: &Url| url.scheme() == "https" || matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
        if self.directory_only || self.listen.ip().is_loopback() || self.public_url.as_ref().is_some_and(is_private) {
            return Ok(());
        }
        let next_step = "Listen on loopback, or name the https:// URL of a proxy";
        Err(Error::usage(format!("on {} the token would cross the network in the clear. {next_step}", self.listen)))
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            listen: Self::DEFAULT_LISTEN,
            public_url: None,
            directory_only: false,
            probing: Probing::On,
            oracles: Vec::new(),
            token: None,
        }
    }
}

/// What every handler can reach.
struct App {
    home: Home,
    is_directory_only: bool,
    oracles: Vec<PublicKey>,
    /// Empty for a public directory, and until the home has a wallet.
    wallet: OnceCell<OpenWallet>,
    guard: Guard,
    hub: Hub,
    stop: CancellationToken,
}

/// What runs for a home that has a wallet.
struct OpenWallet {
    key: PublicKey,
    surveys: SurveyService,
}

type AppState = axum::extract::State<Arc<App>>;

/// A running server. It also syncs the directory and keeps the wallet, the bounties and the surveys moving, until it is dropped.
pub struct Server {
    pub url: Url,
    /// The token that calls need. A public directory has none.
    pub token: Option<String>,
    _stop: DropGuard,
}

impl Server {
    pub async fn start(mut home: Home, options: Options) -> Result<Self, Error> {
        options.check()?;
        let cannot_listen =
            |error| Error::new(ErrorCode::CannotListen, format!("cannot listen on {}: {error}", options.listen));
        let listener = tokio::net::TcpListener::bind(options.listen).await.map_err(cannot_listen)?;
        let address = listener.local_addr().map_err(cannot_listen)?;

        let is_directory_only = options.directory_only;
        if is_directory_only {
            home = home.without_wallet();
        }
        let token = (!is_directory_only).then(|| options.token.unwrap_or_else(sessions::new_token));
        let sync = home.sync_mints(SyncScope::NewIfAnyRelay, options.probing)?;
        sync.follow().await;
        let guard = Guard::new(address, options.public_url, token.clone());
        let stop = CancellationToken::new();
        let stop_on_drop = stop.clone().drop_guard();
        let oracles = options.oracles;
        let app = Arc::new(App {
            home,
            is_directory_only,
            oracles,
            wallet: OnceCell::new(),
            guard,
            hub: Hub::default(),
            stop,
        });
        let listening_app = app.clone();
        app.spawn(sync.watch(move |event| listening_app.hub.tell(event))?);
        match app.open_wallet() {
            // The pages offer to make one.
            Err(error) if error.code == ErrorCode::NoWallet => {}
            opened => drop(opened?),
        }

        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let serving =
            axum::serve(listener, api::routes(&app)).with_graceful_shutdown(app.stop.clone().cancelled_owned());
        app.spawn(serving.into_future());
        Ok(Self { url: app.guard.url.clone(), token, _stop: stop_on_drop })
    }

    /// The link that signs a browser in. The token is in the fragment, so that it reaches no proxy's log.
    pub fn link(&self) -> Url {
        let mut link = self.url.clone();
        link.set_fragment(self.token.as_ref().map(|token| format!("token={token}")).as_deref());
        link
    }
}

impl App {
    /// Starts all that needs a wallet, unless it runs already. Any process may have made the wallet since the last try.
    fn open_wallet(self: &Arc<Self>) -> Result<&OpenWallet, Error> {
        self.wallet.get_or_try_init(|| {
            let key = self.home.public_key()?;
            let background = self.home.run_in_background()?;
            let app = self.clone();
            let watching = self.home.watch_money(move |event| app.hub.tell(event))?;
            let collecting = self.home.keep_collecting_payments()?;
            self.spawn(async move {
                let _background = background;
                tokio::join!(watching, collecting)
            });
            Ok(OpenWallet { key, surveys: self.home.serve_surveys(self.oracles.clone()) })
        })
    }

    fn spawn<T: Send + 'static>(&self, task: impl Future<Output = T> + Send + 'static) {
        tokio::spawn(self.stop.clone().run_until_cancelled_owned(task));
    }
}
