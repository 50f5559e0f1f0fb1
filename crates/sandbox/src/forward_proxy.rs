//! A proxy that speaks both SOCKS5 (RFC 1928 and 1929) and HTTP `CONNECT` on one port, and records what it is asked for.
//!
//! It takes every name to mean this machine, so a test can use names that only the proxy can resolve, such as onion
//! addresses. It dials nothing outside loopback.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use earnest_net::Proxies;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::server::{Running, listen, locked, run};

const SOCKS_VERSION: u8 = 5;
const SOCKS_LOGIN_METHOD: u8 = 2;
const SOCKS_NO_METHOD: u8 = 0xff;
const SOCKS_REFUSED: u8 = 5;

pub struct ForwardProxy {
    pub address: SocketAddr,
    shared: Arc<Mutex<Shared>>,
    _server: Running,
}

#[derive(Default)]
struct Shared {
    targets: Vec<String>,
    /// The `host:port` that is dialled in place of another.
    redirects: HashMap<String, String>,
    freeze: CancellationToken,
}

impl ForwardProxy {
    pub const USER: &str = "alice";
    pub const PASSWORD: &str = "open@sesame";
    /// [`Self::USER`] and [`Self::PASSWORD`] as they stand in a URL.
    pub const LOGIN: &str = "alice:open%40sesame";

    /// A proxy that lets only [`Self::USER`] in.
    pub async fn start() -> Result<Self> {
        Self::for_client(1).await
    }

    /// Servers see its connections come from 127.0.0.`number`, and so as those of another client.
    pub async fn for_client(number: u8) -> Result<Self> {
        let source = Ipv4Addr::new(127, 0, 0, number);
        let (listener, _) = listen("http").await?;
        let address = listener.local_addr()?;
        let shared = Arc::<Mutex<Shared>>::default();
        let for_connections = shared.clone();
        let server = run(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(connection(client, source, for_connections.clone()));
                while connections.try_join_next().is_some() {}
            }
        });
        Ok(Self { address, shared, _server: server })
    }

    /// A proxy that is not running. Its port is held, so that nothing else answers there.
    pub fn down() -> Result<Self> {
        let socket = TcpSocket::new_v4()?;
        socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
        let address = socket.local_addr()?;
        let holder = run(async move {
            let _held = socket;
            std::future::pending::<()>().await;
        });
        Ok(Self { address, shared: Arc::default(), _server: holder })
    }

    /// Its URL with the login, under the scheme `socks5h` or `http`.
    pub fn url(&self, scheme: &str) -> String {
        format!("{scheme}://{}@{}", Self::LOGIN, self.address)
    }

    /// For a `Net` that sends everything through it by SOCKS.
    pub fn as_socks(&self) -> Proxies {
        Proxies::all(self.url("socks5h").parse().expect("its own URL is valid"), "")
    }

    /// The `host:port` of each connection that it was asked for since this was last called.
    pub fn take_targets(&self) -> Vec<String> {
        std::mem::take(&mut locked(&self.shared).targets)
    }

    /// Whoever asks for the `host:port` `from` gets `to`, as a stored home needs whose mint has another port today.
    /// A `from` of `*` stands for all that have no redirect of their own.
    pub fn redirect(&self, from: &str, to: &str) {
        locked(&self.shared).redirects.insert(from.into(), to.into());
    }

    /// Every open connection stays open and carries nothing more. New ones work.
    pub fn freeze_connections(&self) {
        std::mem::take(&mut locked(&self.shared).freeze).cancel();
    }
}

async fn connection(mut client: TcpStream, source: Ipv4Addr, shared: Arc<Mutex<Shared>>) -> Result<()> {
    client.set_nodelay(true)?;
    let mut first_byte = [0];
    client.peek(&mut first_byte).await?;
    let is_socks = first_byte == [SOCKS_VERSION];
    let target = if is_socks { socks_request(&mut client).await? } else { connect_request(&mut client).await? };
    let (target, freeze) = {
        let mut shared = locked(&shared);
        shared.targets.push(target.clone());
        (shared.redirects.get(&target).or(shared.redirects.get("*")).cloned().unwrap_or(target), shared.freeze.clone())
    };

    let server = dial(&target, source).await;
    let reply: &[u8] = match (is_socks, server.is_ok()) {
        (true, true) => &[SOCKS_VERSION, 0, 0, 1, 0, 0, 0, 0, 0, 0],
        (true, false) => &[SOCKS_VERSION, SOCKS_REFUSED, 0, 1, 0, 0, 0, 0, 0, 0],
        (false, true) => b"HTTP/1.1 200 Connection established\r\n\r\n",
        (false, false) => b"HTTP/1.1 502 Bad Gateway\r\n\r\n",
    };
    client.write_all(reply).await?;
    let mut server = server?;
    match freeze.run_until_cancelled(tokio::io::copy_bidirectional(&mut client, &mut server)).await {
        Some(copied) => Ok(copied.map(drop)?),
        None => std::future::pending().await,
    }
}

async fn dial(target: &str, source: Ipv4Addr) -> Result<TcpStream> {
    let (host, port) = target.rsplit_once(':').context("the target has no port")?;
    let ip = host.trim_matches(['[', ']']).parse().unwrap_or(IpAddr::from(Ipv4Addr::LOCALHOST));
    ensure!(ip.is_loopback(), "the sandbox reaches only this machine");
    let socket = if ip.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
    if ip.is_ipv4() {
        socket.bind((source, 0).into())?;
    }
    let server = socket.connect((ip, port.parse()?).into()).await?;
    server.set_nodelay(true)?;
    Ok(server)
}

/// Checks the login of a SOCKS client, and returns the `host:port` that it asks for.
async fn socks_request(client: &mut TcpStream) -> Result<String> {
    let _version = client.read_u8().await?;
    if !read_counted(client).await?.contains(&SOCKS_LOGIN_METHOD) {
        client.write_all(&[SOCKS_VERSION, SOCKS_NO_METHOD]).await?;
        bail!("the client offers no login");
    }
    client.write_all(&[SOCKS_VERSION, SOCKS_LOGIN_METHOD]).await?;

    let login_version = client.read_u8().await?;
    let user = read_counted(client).await?;
    let password = read_counted(client).await?;
    let is_known = user == ForwardProxy::USER.as_bytes() && password == ForwardProxy::PASSWORD.as_bytes();
    client.write_all(&[login_version, u8::from(!is_known)]).await?;
    ensure!(is_known, "the login is wrong");

    let [_version, _command, _reserved, address_type] = client.read_u32().await?.to_be_bytes();
    let host = match address_type {
        1 => Ipv4Addr::from_bits(client.read_u32().await?).to_string(),
        3 => String::from_utf8(read_counted(client).await?)?,
        _ => format!("[{}]", std::net::Ipv6Addr::from_bits(client.read_u128().await?)),
    };
    Ok(format!("{host}:{}", client.read_u16().await?))
}

/// Reads a SOCKS field that begins with its length in one byte.
async fn read_counted(client: &mut TcpStream) -> Result<Vec<u8>> {
    let mut field = vec![0; client.read_u8().await?.into()];
    client.read_exact(&mut field).await?;
    Ok(field)
}

/// Checks the login of an HTTP client, and returns the `host:port` that it asks for.
async fn connect_request(client: &mut TcpStream) -> Result<String> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.push(client.read_u8().await?);
    }
    let mut headers = [httparse::EMPTY_HEADER; 16];
    let mut request = httparse::Request::new(&mut headers);
    request.parse(&head)?;
    ensure!(request.method == Some("CONNECT"), "only CONNECT is served");

    let login = format!("Basic {}", STANDARD.encode(format!("{}:{}", ForwardProxy::USER, ForwardProxy::PASSWORD)));
    let is_login = |header: &httparse::Header| {
        header.name.eq_ignore_ascii_case("proxy-authorization") && header.value == login.as_bytes()
    };
    if !request.headers.iter().any(is_login) {
        client.write_all(b"HTTP/1.1 407 Proxy Authentication Required\r\n\r\n").await?;
        bail!("the login is wrong");
    }
    Ok(request.path.unwrap_or_default().to_owned())
}
