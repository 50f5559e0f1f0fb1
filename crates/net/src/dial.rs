//! Names to checked addresses, and the sockets opened to them.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::{sync::Arc, time::Duration};

use rustls_pki_types::{CertificateDer, TrustAnchor, pem::PemObject};
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::{self, client::IntoClientRequest, protocol::WebSocketConfig};
use tokio_tungstenite::{Connector, MaybeTlsStream, WebSocketStream};
use url::Host;

use crate::error::describe;
use crate::{Address, Fault, NetError, Network, Source};

pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// So that an address that swallows packets leaves time for the host's next one.
const ONE_ADDRESS_TIMEOUT: Duration = Duration::from_secs(4);

pub type WebSocket = WebSocketStream<MaybeTlsStream<TcpStream>>;

/// The one door to the network. Cheap to clone.
#[derive(Clone)]
pub struct Net {
    network: Network,
    roots: Arc<rustls::RootCertStore>,
    tls: Arc<rustls::ClientConfig>,
    // Apart, so that a learnt URL never rides on a pooled connection that only the operator was allowed.
    for_configured: reqwest::Client,
    for_learnt: reqwest::Client,
}

#[derive(Debug, thiserror::Error)]
#[error("it does not hold root certificates in PEM form")]
pub struct BadRoots;

impl Net {
    /// Trusts Mozilla's root certificates.
    pub fn new(network: Network) -> Self {
        Self::with_store(network, mozilla_roots())
    }

    /// Trusts Mozilla's root certificates and those in `pem`.
    pub fn with_roots(network: Network, pem: &str) -> Result<Self, BadRoots> {
        let mut roots = mozilla_roots();
        let further: Vec<_> =
            CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<_, _>>().map_err(|_| BadRoots)?;
        match roots.add_parsable_certificates(further) {
            (1.., 0) => Ok(Self::with_store(network, roots)),
            _ => Err(BadRoots),
        }
    }

    fn with_store(network: Network, roots: rustls::RootCertStore) -> Self {
        let roots = Arc::new(roots);
        let tls = rustls::ClientConfig::builder_with_provider(tls_provider().into())
            .with_safe_default_protocol_versions()
            .expect("ring supports the default TLS versions")
            .with_root_certificates(roots.clone())
            .with_no_client_auth();
        let client = |source| {
            reqwest::Client::builder()
                .use_preconfigured_tls(tls.clone())
                .dns_resolver(Arc::new(Resolver { network, source }))
                // A proxy would resolve names where the policy cannot see them; redirects are followed by hand.
                .no_proxy()
                .redirect(reqwest::redirect::Policy::none())
                .connect_timeout(CONNECT_TIMEOUT)
                // Under the 5 s after which common servers close an idle connection, so none is reused as it closes.
                .pool_idle_timeout(Duration::from_secs(4))
                .user_agent("earnest")
                .build()
                .expect("the client's settings are fixed and valid")
        };
        Self {
            network,
            roots,
            for_configured: client(Source::Configured),
            for_learnt: client(Source::Learnt),
            tls: tls.into(),
        }
    }

    pub fn network(&self) -> Network {
        self.network
    }

    pub fn roots(&self) -> &[TrustAnchor<'static>] {
        &self.roots.roots
    }

    pub(crate) fn client(&self, source: Source) -> &reqwest::Client {
        match source {
            Source::Configured => &self.for_configured,
            Source::Learnt => &self.for_learnt,
        }
    }

    /// A bare TCP connection to the URL's host and port.
    pub async fn connect(&self, address: &Address) -> Result<TcpStream, NetError> {
        let connecting = tokio::time::timeout(CONNECT_TIMEOUT, self.connect_to_any(address)).await;
        connecting.unwrap_or_else(|_| Err(no_connection())).map_err(|fault| NetError::new(&address.url, fault))
    }

    async fn connect_to_any(&self, address: &Address) -> Result<TcpStream, Fault> {
        self.network.check(address)?;
        let ips = match address.url.host() {
            Some(Host::Ipv4(ip)) => vec![ip.into()],
            Some(Host::Ipv6(ip)) => vec![ip.into()],
            _ => {
                Resolver { network: self.network, source: address.source }
                    .lookup(address.url.host_str().unwrap_or_default())
                    .await?
            }
        };
        let port = address.url.port_or_known_default().unwrap_or_default();
        let mut first_fault = None;
        for ip in ips {
            match tokio::time::timeout(ONE_ADDRESS_TIMEOUT, TcpStream::connect((ip, port))).await {
                Ok(Ok(stream)) => {
                    return stream.set_nodelay(true).map(|()| stream).map_err(|e| Fault::Unreachable(describe(&e)));
                }
                Ok(Err(error)) => first_fault.get_or_insert(Fault::Unreachable(describe(&error))),
                Err(_) => first_fault.get_or_insert(no_connection()),
            };
        }
        Err(first_fault.unwrap_or_else(no_connection))
    }

    /// Opens a WebSocket at a `ws(s)` or `http(s)` URL. No redirect is followed.
    pub async fn websocket(
        &self,
        address: &Address,
        authorization: Option<&str>,
        max_message: usize,
    ) -> Result<WebSocket, NetError> {
        let stream = self.connect(address).await?;
        let upgrade = async {
            let mut request = address
                .url
                .as_str()
                .replacen(address.url.scheme(), websocket_scheme(address), 1)
                .into_client_request()?;
            if let Some(value) = authorization {
                request.headers_mut().insert("authorization", value.parse()?);
            }
            let limits =
                WebSocketConfig::default().max_message_size(Some(max_message)).max_frame_size(Some(max_message));
            let tls = Connector::Rustls(self.tls.clone());
            tokio_tungstenite::client_async_tls_with_config(
                request,
                stream,
                Some(limits.read_buffer_size(16 << 10)),
                Some(tls),
            )
            .await
        };
        let fault = match tokio::time::timeout(CONNECT_TIMEOUT, upgrade).await {
            Ok(Ok((socket, _))) => return Ok(socket),
            Ok(Err(tungstenite::Error::Http(response))) => Fault::Status(response.status().as_u16()),
            Ok(Err(error)) => Fault::Unreachable(describe(&error)),
            Err(_) => Fault::TimedOut,
        };
        Err(NetError::new(&address.url, fault))
    }
}

/// The one TLS provider. rustls deprecates ring for lacking post-quantum key exchange, but the alternative needs more
/// than a C compiler on some platforms, and is not what our other dependencies link.
#[allow(deprecated)]
pub fn tls_provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

fn websocket_scheme(address: &Address) -> &'static str {
    if matches!(address.url.scheme(), "https" | "wss") { "wss" } else { "ws" }
}

fn no_connection() -> Fault {
    Fault::Unreachable("no connection in time".into())
}

fn mozilla_roots() -> rustls::RootCertStore {
    webpki_roots::TLS_SERVER_ROOTS.iter().cloned().collect()
}

/// Hands out only addresses that passed the policy, so there is no second look-up for a name to change under.
#[derive(Clone, Copy)]
struct Resolver {
    network: Network,
    source: Source,
}

impl Resolver {
    async fn lookup(self, name: &str) -> Result<Vec<IpAddr>, Fault> {
        let found = match (name, self.network) {
            ("localhost", _) => vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()],
            (_, Network::Loopback) => return Err(crate::Forbidden::NotLoopback.into()),
            (_, Network::Public) => {
                let found =
                    tokio::net::lookup_host((name, 0)).await.map_err(|error| Fault::Unreachable(describe(&error)))?;
                found.map(|address| address.ip()).collect()
            }
        };
        found.iter().try_for_each(|ip| self.network.check_ip(*ip, self.source))?;
        Ok(found)
    }
}

impl reqwest::dns::Resolve for Resolver {
    fn resolve(&self, name: reqwest::dns::Name) -> reqwest::dns::Resolving {
        let resolver = *self;
        Box::pin(async move {
            let ips = resolver.lookup(name.as_str()).await?;
            Ok(Box::new(ips.into_iter().map(|ip| SocketAddr::new(ip, 0))) as reqwest::dns::Addrs)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn invariant_19_a_name_is_checked_again_once_it_is_resolved() {
        let resolver = |source| Resolver { network: Network::Public, source };
        // The system resolver reads this "name" as a number, without asking anyone.
        assert_eq!(resolver(Source::Learnt).lookup("127.1").await, Err(crate::Forbidden::NotPublic.into()));
        assert_eq!(resolver(Source::Configured).lookup("127.1").await, Ok(vec![Ipv4Addr::LOCALHOST.into()]));
    }
}
