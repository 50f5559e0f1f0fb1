//! [`Net`], which holds the address policy, the proxies and the TLS roots that all connections share.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use rustls_pki_types::{CertificateDer, ServerName, TrustAnchor, pem::PemObject};
use tokio::net::{TcpSocket, TcpStream};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_rustls::TlsConnector;
use tokio_tungstenite::tungstenite::{self, client::IntoClientRequest, protocol::WebSocketConfig};
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream, client_async_with_config};
use url::{Position, Url};

use crate::dial::{CONNECT_TIMEOUT, Dialer, no_connection, origin_of, uses_tls};
use crate::error::describe;
use crate::pool::{Destination, Pool};
use crate::{Address, Fault, Forbidden, NetError, Network, Proxies, Repeat};

/// CDNs refuse a request that has no `User-Agent`. It has no version, which would help to tell users apart.
pub(crate) const USER_AGENT: &str = "earnest";
/// A WebSocket's read buffer is an eighth of tungstenite's default, since hundreds of relays can be open at once.
const READ_BUFFER: usize = 16 << 10;

pub(crate) type Stream = MaybeTlsStream<TcpStream>;
pub type WebSocket = WebSocketStream<Stream>;

/// The one door to the network. Cheap to clone.
#[derive(Clone)]
pub struct Net {
    pub(crate) dialer: Dialer,
    tls: TlsConnector,
    roots: Arc<rustls::RootCertStore>,
    pub(crate) pool: Arc<Pool>,
}

#[derive(Debug, thiserror::Error)]
#[error("it does not hold root certificates in PEM form")]
pub struct BadRoots;

/// Why connections cannot come from an address.
#[derive(Debug, thiserror::Error)]
pub enum BadLocalAddress {
    #[error("{0} is not the address of one machine")]
    NotOneHost(IpAddr),
    #[error("nothing outside this machine can be reached from {0}")]
    Loopback(IpAddr),
    #[error("this machine has no usable address {0}: {1}")]
    NotOurs(IpAddr, std::io::Error),
}

impl Net {
    /// A `Net` that trusts Mozilla's root certificates, and uses no proxy until [`Self::with_proxies`] gives it one.
    pub fn new(network: Network) -> Self {
        Self::build(Dialer::new(network), mozilla_roots().into())
    }

    /// Like [`Self::new`], but also trusts the root certificates in `pem`.
    pub fn with_roots(network: Network, pem: &str) -> Result<Self, BadRoots> {
        let mut roots = mozilla_roots();
        let further = CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>();
        let (added, ignored) = roots.add_parsable_certificates(further.map_err(|_| BadRoots)?);
        if added == 0 || ignored > 0 {
            return Err(BadRoots);
        }
        Ok(Self::build(Dialer::new(network), roots.into()))
    }

    /// Sends every connection through these proxies.
    pub fn with_proxies(self, proxies: Proxies) -> Self {
        Self::build(Dialer { proxies, ..self.dialer }, self.roots)
    }

    /// Makes every connection come from this address of the machine, also one to a proxy. A host that has no address
    /// of the same family is then unreachable.
    pub fn binding(self, address: IpAddr) -> Result<Self, BadLocalAddress> {
        let address = address.to_canonical();
        if address.is_unspecified() || address.is_multicast() || address == Ipv4Addr::BROADCAST {
            return Err(BadLocalAddress::NotOneHost(address));
        }
        if address.is_loopback() && self.network() == Network::Public && self.proxies().for_tls().is_none() {
            return Err(BadLocalAddress::Loopback(address));
        }
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() };
        let bound = socket.and_then(|socket| socket.bind((address, 0).into()));
        bound.map_err(|error| BadLocalAddress::NotOurs(address, error))?;
        Ok(Self::build(Dialer { local_address: Some(address), ..self.dialer }, self.roots))
    }

    fn build(dialer: Dialer, roots: Arc<rustls::RootCertStore>) -> Self {
        let tls = rustls::ClientConfig::builder_with_provider(tls_provider().into())
            .with_safe_default_protocol_versions()
            .expect("ring supports the default TLS versions")
            .with_root_certificates(roots.clone())
            .with_no_client_auth();
        Self { dialer, tls: Arc::new(tls).into(), roots, pool: Arc::default() }
    }

    pub fn network(&self) -> Network {
        self.dialer.network
    }

    pub fn proxies(&self) -> &Proxies {
        &self.dialer.proxies
    }

    pub fn roots(&self) -> &[TrustAnchor<'static>] {
        &self.roots.roots
    }

    /// Whether an address would be dialled, as far as its URL tells: it passes [`Network::check`], and if it is an
    /// onion address, a proxy carries it.
    pub fn check(&self, address: &Address) -> Result<(), Forbidden> {
        self.network().check(address)?;
        self.dialer.check_route(&origin_of(&address.url)?)
    }

    /// Whether connections to this address go through a proxy.
    pub fn is_proxied(&self, address: &Address) -> bool {
        origin_of(&address.url).is_ok_and(|origin| self.dialer.is_proxied(&origin))
    }

    /// A bare TCP connection to the URL's host and port. If it [is proxied](Self::is_proxied), its peer is the proxy.
    pub async fn connect(&self, address: &Address) -> Result<TcpStream, NetError> {
        let connecting = async {
            self.check(address)?;
            self.dialer.connect(&origin_of(&address.url)?, address.source).await
        };
        connecting.await.map_err(|fault: Fault| NetError::new(&address.url, fault))
    }

    /// Begins to open connections, with their TLS, so that this many calls or WebSockets to the address's origin find
    /// one each. No request is sent. It is only a hint: nothing happens if enough are open, if the policy forbids the
    /// address, or if too many were opened ahead lately.
    pub fn connect_ahead(&self, address: &Address, calls: usize, repeat: Repeat) {
        let Ok(destination) = self.destination_of(address) else { return };
        self.pool.open_ahead(&destination, calls, repeat, || {
            let net = self.clone();
            let destination = destination.clone();
            async move { net.open(&destination).await }
        });
    }

    /// Opens a WebSocket at a `ws(s)` or `http(s)` URL, over an idle connection if there is one. No redirect is followed.
    pub async fn websocket(
        &self,
        address: &Address,
        authorization: Option<&str>,
        max_message: usize,
    ) -> Result<WebSocket, NetError> {
        let opening = async {
            let destination = self.destination_of(address)?;
            if let Some(stream) = self.pool.take(&destination, Repeat::Harmless).await {
                match upgrade(stream?, &address.url, authorization, max_message).await {
                    // The server may have closed it for being idle.
                    Err(Fault::Unreachable(_)) => {}
                    outcome => return outcome,
                }
            }
            upgrade(self.open(&destination).await?, &address.url, authorization, max_message).await
        };
        Box::pin(opening).await.map_err(|fault| NetError::new(&address.url, fault))
    }

    /// Where the connections to an address lead, if the policy allows it.
    pub(crate) fn destination_of(&self, address: &Address) -> Result<Destination, Forbidden> {
        self.check(address)?;
        Ok(Destination { origin: origin_of(&address.url)?, source: address.source })
    }

    /// A new connection, with TLS if the origin has it.
    pub(crate) async fn open(&self, destination: &Destination) -> Result<Stream, Fault> {
        let Destination { origin, source } = destination;
        let deadline = Instant::now() + self.dialer.connect_timeout(origin);
        let stream = self.dialer.connect(origin, *source).await?;
        if origin.scheme_str() != Some("https") {
            return Ok(MaybeTlsStream::Plain(stream));
        }
        let host = origin.host().unwrap_or_default().trim_matches(['[', ']']);
        let name = ServerName::try_from(host.to_owned()).map_err(|error| Fault::Unreachable(describe(&error)))?;
        match timeout_at(deadline, self.tls.connect(name, stream)).await {
            Ok(Ok(stream)) => Ok(MaybeTlsStream::Rustls(stream)),
            Ok(Err(error)) => Err(Fault::Unreachable(describe(&error))),
            Err(_) => Err(no_connection()),
        }
    }
}

/// Makes a WebSocket of a connection to the URL's origin.
async fn upgrade(
    stream: Stream,
    url: &Url,
    authorization: Option<&str>,
    max_message: usize,
) -> Result<WebSocket, Fault> {
    let config = WebSocketConfig::default()
        .max_message_size(Some(max_message))
        .max_frame_size(Some(max_message))
        .read_buffer_size(READ_BUFFER);
    let upgrading = async {
        let scheme = if uses_tls(url) { "wss" } else { "ws" };
        let mut request = format!("{scheme}{}", &url[Position::AfterScheme..]).into_client_request()?;
        request.headers_mut().insert("user-agent", USER_AGENT.parse()?);
        if let Some(value) = authorization {
            request.headers_mut().insert("authorization", value.parse()?);
        }
        client_async_with_config(request, stream, Some(config)).await
    };
    match timeout(CONNECT_TIMEOUT, upgrading).await {
        Ok(Ok((socket, _response))) => Ok(socket),
        Ok(Err(tungstenite::Error::Http(response))) if response.status() != hyper::StatusCode::REQUEST_TIMEOUT => {
            Err(Fault::Status(response.status().as_u16()))
        }
        Ok(Err(error)) => Err(Fault::Unreachable(describe(&error))),
        Err(_) => Err(Fault::TimedOut),
    }
}

/// The one TLS provider. rustls deprecates ring for lacking post-quantum key exchange, but the alternative needs more
/// than a C compiler on some platforms, and is not what our other dependencies link.
#[allow(deprecated)]
pub fn tls_provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

fn mozilla_roots() -> rustls::RootCertStore {
    webpki_roots::TLS_SERVER_ROOTS.iter().cloned().collect()
}
