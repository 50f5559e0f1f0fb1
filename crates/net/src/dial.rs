//! Opens TCP connections, directly or through a proxy. Every socket that Earnest dials is opened here.

use std::convert::Infallible;
use std::future::ready;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use hyper::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::Intercept;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tower::{ServiceExt, service_fn};
use url::{Position, Url};

use crate::error::describe;
use crate::policy::{is_localhost, is_onion};
use crate::{Fault, Forbidden, Network, Proxies, Source};

pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a proxy may take to connect to the target. Tor often needs over ten seconds for an onion service.
const TUNNEL_TIMEOUT: Duration = Duration::from_secs(30);
/// The longest that it takes to reach a proxy and have it connect.
pub(crate) const PROXY_CONNECT_TIMEOUT: Duration = CONNECT_TIMEOUT.saturating_add(TUNNEL_TIMEOUT);
/// The head start of one address of a host over the next, as RFC 8305 (Happy Eyeballs) recommends.
const CONNECTION_ATTEMPT_DELAY: Duration = Duration::from_millis(250);

/// Dials the hosts of URLs that have passed [`Network::check`].
#[derive(Clone)]
pub(crate) struct Dialer {
    pub network: Network,
    pub proxies: Proxies,
    /// The address of this machine that connections come from. By default the system chooses.
    pub local_address: Option<IpAddr>,
}

impl Dialer {
    pub fn new(network: Network) -> Self {
        Self { network, proxies: Proxies::default(), local_address: None }
    }

    pub fn is_proxied(&self, target: &Uri) -> bool {
        self.proxies.route(target).is_some()
    }

    /// How long a connection to `target` may take to open.
    pub fn connect_timeout(&self, target: &Uri) -> Duration {
        if self.is_proxied(target) { PROXY_CONNECT_TIMEOUT } else { CONNECT_TIMEOUT }
    }

    /// Refuses an onion address that no proxy would carry. DNS must not be asked for one (RFC 7686).
    pub fn check_route(&self, target: &Uri) -> Result<(), Forbidden> {
        if is_onion(target.host().unwrap_or_default()) && !self.is_proxied(target) {
            return Err(Forbidden::OnionWithoutProxy);
        }
        Ok(())
    }

    /// Connects to the host and port of an `http` or `https` URI. A proxy that fails is never bypassed.
    pub async fn connect(&self, target: &Uri, source: Source) -> Result<TcpStream, Fault> {
        self.check_route(target)?;
        match self.proxies.route(target) {
            Some(proxy) => self.connect_through(&proxy, target).await,
            None => self.connect_directly(target, source).await,
        }
    }

    async fn connect_directly(&self, target: &Uri, source: Source) -> Result<TcpStream, Fault> {
        let connecting = async {
            let ips = self.resolve(target.host().unwrap_or_default(), source).await?;
            connect_to_any(target, ips, self.local_address).await
        };
        timeout(CONNECT_TIMEOUT, connecting).await.unwrap_or_else(|_| Err(no_connection()))
    }

    /// The addresses of a host, if all of them pass the policy. Only these are dialled, so there is no second look-up
    /// for the name to change under.
    async fn resolve(&self, host: &str, source: Source) -> Result<Vec<IpAddr>, Fault> {
        if let Ok(ip) = host.trim_matches(['[', ']']).parse() {
            self.network.check_ip(ip, source)?;
            return Ok(vec![ip]);
        }
        let ips = match self.network {
            _ if is_localhost(host) => vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()],
            Network::Loopback => return Err(Forbidden::NotLoopback.into()),
            Network::Public => {
                let found = tokio::net::lookup_host((host, 0)).await;
                found.map_err(|error| Fault::Unreachable(describe(&error)))?.map(|address| address.ip()).collect()
            }
        };
        self.network.check_resolved(&ips, source)?;
        Ok(ips)
    }

    async fn connect_through(&self, proxy: &Intercept, target: &Uri) -> Result<TcpStream, Fault> {
        // The matcher has taken the user name and password out of this URI.
        let name = proxy.uri().authority().map(ToString::to_string).unwrap_or_default();
        let proxy_failed = |cause: &str| Fault::Proxy(format!("the proxy {name} {cause}"));
        let target_failed = |cause: &str| Fault::Unreachable(format!("the proxy {name} {cause}"));

        let connected = self.connect_directly(proxy.uri(), Source::Configured).await;
        let stream = connected.map_err(|fault| proxy_failed(&fault.to_string()))?;
        match timeout(TUNNEL_TIMEOUT, open_tunnel(stream, proxy, target)).await {
            Ok(Ok(stream)) => Ok(stream),
            // hyper-util keeps the types of these errors private, so only their words tell them apart.
            Ok(Err(cause)) if cause.contains("auth") || cause.contains("credentials") => {
                Err(proxy_failed("did not accept the login, or wants a user name and password"))
            }
            Ok(Err(cause)) if cause.contains("parsing") => Err(proxy_failed("does not speak SOCKS5")),
            Ok(Err(cause)) => Err(target_failed(&format!("did not connect to it ({cause})"))),
            Err(_) => Err(target_failed("did not connect to it in time")),
        }
    }
}

/// The scheme, host and port of a URL in the form that is dialled: a WebSocket's `ws(s)` becomes `http(s)`.
pub(crate) fn origin_of(url: &Url) -> Result<Uri, Forbidden> {
    let scheme = if uses_tls(url) { "https" } else { "http" };
    let host_and_port = &url[Position::BeforeHost..Position::AfterPort];
    format!("{scheme}://{host_and_port}").parse().map_err(|_| Forbidden::Scheme)
}

pub(crate) fn uses_tls(url: &Url) -> bool {
    matches!(url.scheme(), "https" | "wss")
}

pub(crate) fn no_connection() -> Fault {
    Fault::Unreachable("no connection in time".into())
}

/// Races the addresses of `target`, so that one that swallows packets does not hold up the next.
async fn connect_to_any(target: &Uri, mut ips: Vec<IpAddr>, from: Option<IpAddr>) -> Result<TcpStream, Fault> {
    if let Some(from) = from {
        // A connection in the other family would come from an address that the operator did not choose.
        ips.retain(|ip| ip.is_ipv4() == from.is_ipv4());
        if ips.is_empty() {
            // Others may be told of this, so it does not name the address.
            let family = if from.is_ipv4() { "IPv4" } else { "IPv6" };
            return Err(Fault::Unreachable(format!("it has no {family} address, and the source address is {family}")));
        }
    }
    // The connector fills in the port of the URI.
    let addresses: Vec<_> = ips.into_iter().map(|ip| SocketAddr::new(ip, 0)).collect();
    let resolved = service_fn(move |_name| ready(Ok::<_, Infallible>(addresses.clone().into_iter())));
    let mut connector = HttpConnector::new_with_resolver(resolved);
    connector.enforce_http(false);
    connector.set_nodelay(true);
    connector.set_local_address(from);
    connector.set_connection_attempt_delay(Some(CONNECTION_ATTEMPT_DELAY));
    let stream = connector.oneshot(target.clone()).await.map_err(|error| Fault::Unreachable(describe(&error)))?;
    Ok(stream.into_inner())
}

/// Asks the proxy at the other end of `stream` to connect it to `target`, whose name the proxy looks up.
async fn open_tunnel(stream: TcpStream, proxy: &Intercept, target: &Uri) -> Result<TcpStream, String> {
    let mut stream = Some(TokioIo::new(stream));
    let connected = service_fn(move |_proxy| ready(stream.take().ok_or_else(no_connection)));
    let tunnelled = if proxy.uri().scheme_str() == Some("http") {
        let mut tunnel = Tunnel::new(proxy.uri().clone(), connected);
        if let Some(login) = proxy.basic_auth() {
            tunnel = tunnel.with_auth(login.clone());
        }
        tunnel.oneshot(target.clone()).await.map_err(|error| describe(&error))?
    } else {
        let mut socks = SocksV5::new(proxy.uri().clone(), connected).local_dns(false);
        if let Some((user, password)) = proxy.raw_auth() {
            socks = socks.with_auth(user.to_owned(), password.to_owned());
        }
        socks.oneshot(target.clone()).await.map_err(|error| describe(&error))?
    };
    Ok(tunnelled.into_inner())
}

#[cfg(test)]
mod tests {
    use tokio::net::{TcpListener, TcpSocket};

    use super::*;

    #[tokio::test]
    async fn invariant_19_a_name_is_checked_again_once_it_is_resolved() {
        let dialer = Dialer::new(Network::Public);
        // The system resolver reads this "name" as a number, without asking anyone.
        assert_eq!(dialer.resolve("127.1", Source::Learnt).await, Err(Forbidden::NotPublic.into()));
        assert_eq!(dialer.resolve("127.1", Source::Configured).await, Ok(vec![Ipv4Addr::LOCALHOST.into()]));
    }

    /// Listens with a full backlog, at which Linux drops further packets as a dead route does.
    async fn swallow_packets(address: SocketAddr) -> std::io::Result<(TcpListener, TcpStream)> {
        let socket = if address.is_ipv6() { TcpSocket::new_v6()? } else { TcpSocket::new_v4()? };
        socket.bind(address)?;
        Ok((socket.listen(0)?, TcpStream::connect(address).await?))
    }

    #[tokio::test]
    #[cfg(target_os = "linux")]
    async fn a_dead_address_is_not_waited_for_before_the_next_is_tried() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let live = listener.local_addr().unwrap();
        let (dead, _filler) = match swallow_packets((Ipv6Addr::LOCALHOST, live.port()).into()).await {
            Ok(swallowing) => swallowing,
            // Many containers have no IPv6.
            Err(_) => swallow_packets(([127, 0, 0, 2], live.port()).into()).await.unwrap(),
        };
        let target = format!("http://two-addresses.test:{}", live.port()).parse().unwrap();
        // No single address has a time limit, so only a race can get past the dead one.
        let racing = connect_to_any(&target, vec![dead.local_addr().unwrap().ip(), live.ip()], None);
        let stream = timeout(CONNECT_TIMEOUT, racing).await.unwrap().unwrap();
        assert_eq!(stream.peer_addr().unwrap(), live);
    }
}
