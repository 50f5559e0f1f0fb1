//! Keeping connections, and opening them ahead of need.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use anyhow::Result;
use earnest_net::{Address, Fault, Limits, Net, Network, Proxies, Repeat, Request};
use earnest_sandbox::{ForwardProxy, Running, Site, eventually, listen, skip_ahead, until_true};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

const LIMITS: Limits = Limits { time: Duration::from_secs(10), bytes: 1000 };

/// A server that counts, and that can close a connection just as a request comes.
struct Server {
    address: Address,
    seen: Arc<Seen>,
    _accepting: Running,
}

#[derive(Default)]
struct Seen {
    connections: AtomicUsize,
    closed_by_client: AtomicUsize,
    requests: AtomicUsize,
    drops_next_request: AtomicBool,
}

impl Server {
    async fn start() -> Result<Self> {
        let (listener, url) = listen("http").await?;
        let seen = Arc::new(Seen::default());
        let shared = seen.clone();
        let accepting = tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                shared.connections.fetch_add(1, SeqCst);
                tokio::spawn(answer(stream, shared.clone()));
            }
        });
        Ok(Self { address: Address::learnt(url), seen, _accepting: Running::new(accepting) })
    }

    fn get(&self) -> Request {
        Request::get(self.address.clone())
    }

    fn post(&self) -> Request {
        Request::post_json(self.address.clone(), &0)
    }

    /// Connections and requests.
    fn counts(&self) -> (usize, usize) {
        (self.seen.connections.load(SeqCst), self.seen.requests.load(SeqCst))
    }
}

async fn answer(stream: TcpStream, seen: Arc<Seen>) -> Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if stream.read_line(&mut head).await? == 0 {
                seen.closed_by_client.fetch_add(1, SeqCst);
                return Ok(());
            }
        }
        if head.starts_with("POST") {
            stream.read_u8().await?;
        }
        seen.requests.fetch_add(1, SeqCst);
        if seen.drops_next_request.swap(false, SeqCst) {
            return Ok(());
        }
        stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok").await?;
        if head.contains("/last") {
            stream.shutdown().await?;
        }
    }
}

#[tokio::test]
async fn a_connection_is_kept_for_a_minute_and_a_half() -> Result<()> {
    let server = Server::start().await?;
    let net = Net::new(Network::Loopback);
    net.send(server.get(), LIMITS).await?;
    skip_ahead(80).await;
    net.send(server.post().repeatable(), LIMITS).await?;
    assert_eq!(server.counts(), (1, 2));
    skip_ahead(91).await;
    until_true(|| server.seen.closed_by_client.load(SeqCst) == 1).await
}

#[tokio::test]
async fn a_request_that_may_move_money_takes_no_old_connection_and_is_sent_once() -> Result<()> {
    let server = Server::start().await?;
    let net = Net::new(Network::Loopback);
    net.send(server.get(), LIMITS).await?;
    net.send(server.post(), LIMITS).await?;
    assert_eq!(server.counts(), (1, 2));
    skip_ahead(4).await;
    net.send(server.post(), LIMITS).await?;
    assert_eq!(server.counts(), (2, 3));

    server.seen.drops_next_request.store(true, SeqCst);
    let error = net.send(server.post(), LIMITS).await.err().unwrap();
    assert!(matches!(error.fault, Fault::Broken(_)) && !error.never_sent());
    assert_eq!(server.counts(), (2, 4));
    Ok(())
}

#[tokio::test]
async fn a_connection_that_the_server_has_closed_is_not_used() -> Result<()> {
    let server = Server::start().await?;
    let net = Net::new(Network::Loopback);
    net.send(Request::get(server.address.join(&["last"])), LIMITS).await?;
    tokio::time::sleep(Duration::from_millis(50)).await;
    net.send(server.post(), LIMITS).await?;
    assert_eq!(server.counts(), (2, 2));
    Ok(())
}

#[tokio::test]
async fn a_harmless_call_that_meets_a_closing_connection_is_made_on_a_new_one() -> Result<()> {
    let server = Server::start().await?;
    let net = Net::new(Network::Loopback);
    net.send(server.get(), LIMITS).await?;
    server.seen.drops_next_request.store(true, SeqCst);
    assert_eq!(net.send(server.get(), LIMITS).await?.body, b"ok");
    assert_eq!(server.counts(), (2, 3));

    server.seen.drops_next_request.store(true, SeqCst);
    assert_eq!(net.websocket(&server.address, None, 100).await.unwrap_err().fault, Fault::Status(200));
    assert_eq!(server.counts(), (3, 5));
    Ok(())
}

#[tokio::test]
async fn a_connection_is_opened_ahead_with_no_request_and_the_next_call_or_websocket_uses_it() -> Result<()> {
    let server = Server::start().await?;
    let net = Net::new(Network::Loopback);
    for _ in 0..10 {
        net.connect_ahead(&server.address, 2, Repeat::Never);
    }
    // This call finds them still opening.
    net.send(server.post(), LIMITS).await?;
    until_true(|| server.counts() == (2, 1)).await?;
    net.websocket(&server.address, None, 100).await.unwrap_err();
    net.websocket(&server.address, None, 100).await.unwrap_err();
    assert_eq!(server.counts(), (2, 3));
    Ok(())
}

#[tokio::test]
async fn a_connection_that_is_opened_ahead_goes_through_the_proxy_and_has_its_tls() -> Result<()> {
    let site = Site::start().await?;
    let proxy = ForwardProxy::start().await?;
    let net = Net::with_roots(Network::Loopback, &site.root_pem)?;
    let net = net.with_proxies(Proxies::all(proxy.url("socks5h").parse()?, ""));
    let price = Address::learnt(site.page("/price"));
    net.connect_ahead(&price, 1, Repeat::Harmless);
    until_true(|| !proxy.take_targets().is_empty()).await?;
    assert_eq!(net.send(Request::get(price), LIMITS).await?.body, Site::PRICE.as_bytes());
    assert!(proxy.take_targets().is_empty());

    let (listener, url) = listen("https").await?;
    net.connect_ahead(&Address::learnt(url), 1, Repeat::Harmless);
    const TLS_HANDSHAKE: u8 = 22;
    assert_eq!(eventually(eventually(listener.accept()).await??.0.read_u8()).await??, TLS_HANDSHAKE);
    Ok(())
}

#[tokio::test]
async fn invariant_19_a_learnt_address_is_not_opened_ahead_against_the_policy() -> Result<()> {
    let server = Server::start().await?;
    let net = Net::new(Network::Public);
    net.connect_ahead(&server.address, 5, Repeat::Harmless);
    net.send(Request::get(Address::configured(server.address.url.clone())), LIMITS).await?;
    assert!(net.send(server.get(), LIMITS).await.err().unwrap().never_sent());
    assert_eq!(server.counts(), (1, 1));
    Ok(())
}

#[tokio::test]
async fn limit_sixty_connections_a_minute_are_opened_ahead_and_thirty_two_are_kept_to_one_origin() -> Result<()> {
    let server = Server::start().await?;
    let net = Net::new(Network::Loopback);
    net.connect_ahead(&server.address, 100, Repeat::Harmless);
    until_true(|| server.seen.closed_by_client.load(SeqCst) == 60 - 32).await?;
    net.connect_ahead(&server.address, 100, Repeat::Harmless);
    net.send(server.get(), LIMITS).await?;
    assert_eq!(server.counts(), (60, 1));
    skip_ahead(60).await;
    net.connect_ahead(&server.address, 33, Repeat::Harmless);
    until_true(|| server.counts() == (61, 1)).await
}
