//! An HTTPS site that sends pages in every way that real ones do, under a root certificate made for the occasion.

mod catalogue;
mod message;
mod pages;
mod tls;

use std::net::IpAddr;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use rustls::server::Acceptor;
use rustls::{NamedGroup, ProtocolVersion};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio_rustls::LazyConfigAcceptor;
use url::Url;

use self::message::Closing;
pub use self::message::SiteRequest;
use self::pages::Pages;
use self::tls::{Authority, Greeting};
use crate::server::{Running, listen_as_a_site, locked, run};

/// The first byte of a TLS handshake record, by which one port tells TLS from plain HTTP.
const TLS_HANDSHAKE: u8 = 22;

/// A site on one port, at `localhost` and every name under it. The path chooses the answer, and the name the TLS.
///
/// # Names
///
/// Labels combine, as in `site.page_at("tls12.p384.key-rsa", "/price")`. Any other label only makes another host.
///
/// | Label | The server |
/// |---|---|
/// | `tls12`, `tls13` | Speaks only that version |
/// | `x25519`, `p256`, `p384` | Takes only that group for the key exchange |
/// | `key-rsa`, `key-p384`, `key-ed25519` | Has a certificate of that kind, in place of P-256 |
/// | `chain`, `no-intermediate` | Has its certificate from an intermediate, which it sends or omits |
/// | `expired`, `misnamed` | Has a certificate that has run out, or is for another name |
/// | `alert` | Answers the greeting with the alert `handshake_failure` |
/// | `plain` | Speaks only plain HTTP, which the other names speak beside TLS |
///
/// # Paths
///
/// | Path | Answer |
/// |---|---|
/// | `/price` | [`Site::PRICE`] |
/// | `/local-price` | `1980 JPY` to a client at [`IN_JAPAN`](crate::places::IN_JAPAN), else `12.50 EUR` |
/// | `/shop/<item>` | HTML with a `.price` and a `.stock`. Both are the same everywhere for `sencha` and `whisk`. In Japan `matcha` and `teapot` cost less, `teapot` is sold out, and `gift-card` gets status 451 |
/// | `/order` | An order whose `status` is `unpaid` |
/// | `/shop` | HTML that differs at each visit by its `#clock`. Its `h1` is [`Site::HEADLINE`], `.price` is `12.50 €`, `a.buy` leads to `/cart?item=7&n=1`, and its JSON-LD has `offers.price` `12.50` |
/// | `/language` | `Grüner Tee` if `Accept-Language` begins with `de`, else `Green tea` |
/// | `/picky` | [`Site::PRICE`] with a `User-Agent` and an `Accept`, else status 403 |
/// | `/latin1` | [`Site::LATIN1`], with its encoding in the header |
/// | `/shift-jis` | [`Site::SHIFT_JIS`], with its encoding in a `<meta>` alone |
/// | `/pixel.png` | [`Site::PIXEL`] |
/// | `/large/<n>` | [`Site::large`] of `n` bytes, in chunks |
/// | `/status/<n>` | That status. From 400 on, its reason phrase is the body |
/// | `/visit/<n>` | The number of this visit while that is under `n`, and then `later` |
/// | `/echo` | The body of the request |
/// | `/method` | The method of the request |
/// | `/headers` | The headers of the request, one a line |
/// | `/account/<n>` | [`Site::ACCOUNT`] with [`Site::AUTHORIZATION`] or [`Site::COOKIE`], else status 401 |
/// | `/account/home`, `/account/away` | Behind the same login, a redirect to `/account/7`, or to `/headers` at `other.localhost` |
/// | `/hops/<n>` | `n` relative redirects, by way of `/hops/<n-1>`. `/hops/0` is [`Site::PRICE`] |
/// | `/loop` | A redirect to itself |
/// | `/redirect/<status>?to=<location>` | That redirect, as [`Site::redirect`] spells it |
/// | `/consent[?to=<location>]` | Sets the cookie `consent=yes`, and redirects to `/consented` or the location |
/// | `/consented` | [`Site::PRICE`] with that cookie, else status 403 |
/// | `/framing/<way>` | [`Site::PRICE`]: ended by TLS's `close-notify`, or by TCP alone (`cut`); with a length and then `no-close-notify` or `kept-open`; `short` of its length; `chunked`, with a trailer; with a `folded` header, a `stray-crlf`, or `bare-lf` line ends; as `http-1.0`; after a `continue` or `early-hints` |
/// | `/coding/<coding>` | [`Site::PRICE`] in `gzip`, `deflate`, `raw-deflate`, `br` or `zstd`. Any other name, such as `UTF-8`, only stands in `Content-Encoding` |
/// | `/corrupt/<coding>` | The same, with the second half of the coded bytes missing |
/// | `/bomb/<coding>` | 16 MiB of zeros in that coding |
pub struct Site {
    pub url: Url,
    /// The same site, for clients that speak TLS 1.3 and no other.
    pub tls13_only_url: Url,
    pub root_pem: String,
    shared: Arc<Shared>,
    _server: Running,
}

/// What a TLS handshake with the site settled on.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SiteHandshake {
    pub server_name: String,
    pub version: ProtocolVersion,
    pub group: NamedGroup,
}

struct Shared {
    authority: Authority,
    pages: Pages,
    log: Mutex<Log>,
}

#[derive(Default)]
struct Log {
    connections: usize,
    handshakes: Vec<SiteHandshake>,
    requests: Vec<SiteRequest>,
}

impl Site {
    pub const PRICE: &str = r#"{"item":"green tea","price":12.5,"currency":"EUR"}"#;
    pub const ACCOUNT: &str = r#"{"holder":"a tea drinker","balance":4211}"#;
    /// The `h1` of `/shop`, with its entities decoded and its white space trimmed.
    pub const HEADLINE: &str = "Green tea & a cup";
    /// `<p>Größe</p>`
    pub const LATIN1: &[u8] = b"<p>Gr\xf6\xdfe</p>";
    /// `<meta charset="Shift_JIS"><p>緑茶</p>`
    pub const SHIFT_JIS: &[u8] = b"<meta charset=\"Shift_JIS\"><p>\x97\xce\x92\x83</p>";
    /// A PNG of one grey pixel.
    pub const PIXEL: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01\x08\0\0\0\0\x3a\x7e\x9b\x55\
        \0\0\0\nIDAT\x78\x9c\x63\x68\0\0\0\x82\0\x81\x77\xcd\x72\xb6\0\0\0\0IEND\xae\x42\x60\x82";
    pub const AUTHORIZATION: &str = "Bearer sandbox-token-5f3a9c1e";
    pub const COOKIE: &str = "session=sandbox-session-7b21d04c";

    pub async fn start() -> Result<Self> {
        let (listener, url) = listen_as_a_site().await?;
        let authority = Authority::new()?;
        let root_pem = authority.root_pem();
        let shared = Arc::new(Shared { authority, pages: Pages::new(url.clone()), log: Mutex::default() });
        let for_connections = shared.clone();
        let server = run(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(connection(client, for_connections.clone()));
                while connections.try_join_next().is_some() {}
            }
        });
        Ok(Self { tls13_only_url: under_localhost(&url, "tls13", "/"), url, root_pem, shared, _server: server })
    }

    /// The URL of a path, which may have a query.
    pub fn page(&self, path: &str) -> Url {
        self.url.join(path).expect("any path can be joined to an https URL")
    }

    /// The URL of a path at `<labels>.localhost`.
    pub fn page_at(&self, labels: &str, path: &str) -> Url {
        under_localhost(&self.url, labels, path)
    }

    /// The URL of a page that redirects to `location`, which is sent as it is given.
    pub fn redirect(&self, status: u16, location: &str) -> Url {
        let mut url = self.page(&format!("/redirect/{status}"));
        url.query_pairs_mut().append_pair("to", location);
        url
    }

    /// How many TCP connections it has accepted, whether or not a handshake followed.
    pub fn connections(&self) -> usize {
        locked(&self.shared.log).connections
    }

    /// Every TLS handshake that it has completed, oldest first.
    pub fn handshakes(&self) -> Vec<SiteHandshake> {
        locked(&self.shared.log).handshakes.clone()
    }

    /// Every request that it has received, oldest first.
    pub fn requests(&self) -> Vec<SiteRequest> {
        locked(&self.shared.log).requests.clone()
    }

    /// A certificate for `localhost` under this site's root and its key, in PEM form, for another server to use.
    /// `labels` choose its kind, as they do in a name.
    pub fn certificate_pem(&self, labels: &str) -> Result<CertificatePem> {
        self.shared.authority.certificate_pem(labels)
    }

    /// Numbered lines, so that no two parts of it are alike.
    pub fn large(bytes: usize) -> String {
        let mut text: String = (0..bytes.div_ceil(16)).map(|line| format!("line {line:010}\n")).collect();
        text.truncate(bytes);
        text
    }
}

/// What a server needs to pose as `localhost`.
pub struct CertificatePem {
    pub chain: String,
    pub key: String,
}

fn under_localhost(site: &Url, labels: &str, path: &str) -> Url {
    let mut url = site.join(path).expect("any path can be joined to an https URL");
    url.set_host(Some(&format!("{labels}.localhost"))).expect("the labels are those of a host name");
    url
}

async fn connection(mut client: TcpStream, shared: Arc<Shared>) -> Result<()> {
    locked(&shared.log).connections += 1;
    client.set_nodelay(true)?;
    let address = client.peer_addr()?.ip();
    let mut first_byte = [0];
    client.peek(&mut first_byte).await?;
    if first_byte != [TLS_HANDSHAKE] {
        return answer(client, "http", address, shared).await;
    }

    let mut acceptor = LazyConfigAcceptor::new(Acceptor::default(), &mut client);
    let hello = (&mut acceptor).await?;
    let server_name = hello.client_hello().server_name().unwrap_or("localhost").to_owned();
    let config = match shared.authority.greeting(&server_name)? {
        Greeting::Handshake(config) => config,
        Greeting::Bytes(bytes) => {
            drop((hello, acceptor));
            return Ok(client.write_all(bytes).await?);
        }
    };
    let stream = hello.into_stream(config).await?;
    let (_, session) = stream.get_ref();
    let version = session.protocol_version().context("the handshake has no version")?;
    let group = session.negotiated_key_exchange_group().context("the handshake has no group")?.name();
    locked(&shared.log).handshakes.push(SiteHandshake { server_name, version, group });
    answer(stream, "https", address, shared).await
}

/// Answers the one request that a connection may carry.
async fn answer(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    scheme: &str,
    client: IpAddr,
    shared: Arc<Shared>,
) -> Result<()> {
    let request = SiteRequest::read(&mut stream, scheme, client).await?;
    locked(&shared.log).requests.push(request.clone());
    // Packing a bomb takes a second, for which the test's other servers should not stand still.
    let answer = if request.url.path().starts_with("/bomb/") {
        tokio::task::spawn_blocking(move || shared.pages.answer(&request)).await??
    } else {
        shared.pages.answer(&request)?
    };
    stream.write_all(&answer.bytes).await?;
    stream.flush().await?;
    match answer.closing {
        Closing::CloseNotify => stream.shutdown().await?,
        Closing::TcpOnly => {}
        Closing::LeftToTheClient => while stream.read(&mut [0; 64]).await? > 0 {},
    }
    Ok(())
}
