//! Every kind of connection, through both kinds of proxy.

use std::time::Duration;

use anyhow::Result;
use earnest_net::relay::{Relays, Transport};
use earnest_net::{Address, Fault, Forbidden, Limits, Net, NetError, Network, Proxies, Request};
use earnest_sandbox::{ForwardProxy, Relay, Site, listen, serving, waited_out};
use nostr::{EventBuilder, Keys};
use url::Url;

const LIMITS: Limits = Limits { time: Duration::from_secs(5), bytes: 1000 };
const SCHEMES: [&str; 2] = ["socks5h", "http"];

fn through(network: Network, proxy: &str, exempt: &str) -> Net {
    Net::new(network).with_proxies(Proxies::all(proxy.parse().unwrap(), exempt))
}

fn renamed(url: &Url, host: &str) -> Url {
    let mut url = url.clone();
    url.set_host(Some(host)).unwrap();
    url
}

/// The errors of an HTTP call, a WebSocket and a bare connection.
async fn errors_at(net: &Net, address: &Address) -> [NetError; 3] {
    [
        net.send(Request::get(address.clone()), LIMITS).await.err().unwrap(),
        net.websocket(address, None, 1000).await.unwrap_err(),
        net.connect(address).await.unwrap_err(),
    ]
}

#[tokio::test]
async fn https_websockets_and_bare_connections_go_through_the_proxy_on_loopback_too() -> Result<()> {
    let proxy = ForwardProxy::start().await?;
    let site = Site::start().await?;
    let relay = Relay::capped_at(10).await?;
    for scheme in SCHEMES {
        let proxies = Proxies::all(proxy.url(scheme).parse()?, "");
        let net = Net::with_roots(Network::Loopback, &site.root_pem)?.with_proxies(proxies);
        let price = Address::learnt(site.page("/price"));
        assert_eq!(net.send(Request::get(price.clone()), LIMITS).await?.body, Site::PRICE.as_bytes());
        net.websocket(&Address::learnt(relay.url.clone()), None, 1000).await?;
        assert_eq!(net.connect(&price).await?.peer_addr()?, proxy.address);
        assert_eq!(proxy.take_targets(), [&site.url, &relay.url, &site.url].map(Url::authority));
    }
    Ok(())
}

#[tokio::test]
async fn a_learnt_onion_address_works_without_tls_and_its_name_goes_to_the_proxy() -> Result<()> {
    let proxy = ForwardProxy::start().await?;
    let (server, _server) = serving(axum::Router::new().fallback(async || "hello")).await?;
    let relay = Relay::capped_at(10).await?;
    let mint_url = renamed(&server, "mint.onion");
    let relay_url = renamed(&relay.url, "relay.onion");
    for scheme in SCHEMES {
        let net = through(Network::Public, &proxy.url(scheme), "");
        assert_eq!(net.send(Request::get(Address::learnt(mint_url.clone())), LIMITS).await?.body, b"hello");
        let note = EventBuilder::text_note("hello").sign_with_keys(&Keys::generate())?;
        Relays::new(net, Vec::new()).publish(&relay_url, &note).await?;
        assert_eq!(proxy.take_targets(), [mint_url.authority(), relay_url.authority()]);
    }
    Ok(())
}

#[tokio::test]
async fn invariant_19_a_learnt_url_that_is_plainly_private_is_not_passed_to_the_proxy() -> Result<()> {
    let proxy = ForwardProxy::start().await?;
    let net = Net::new(Network::Public).with_proxies(proxy.as_socks());
    let (_listener, private) = listen("https").await?;
    for url in [renamed(&private, "localhost"), renamed(&private, "printer.local"), private] {
        for error in errors_at(&net, &Address::learnt(url)).await {
            assert_eq!(error.fault, Forbidden::NotPublic.into());
        }
    }
    assert!(proxy.take_targets().is_empty());
    Ok(())
}

#[test]
fn an_onion_address_is_refused_unless_a_proxy_carries_it() {
    let onion = Address::configured("http://mint.onion".parse().unwrap());
    let tor = "socks5h://127.0.0.1:9050";
    assert_eq!(Net::new(Network::Public).check(&onion), Err(Forbidden::OnionWithoutProxy));
    assert_eq!(through(Network::Public, tor, "*").check(&onion), Err(Forbidden::OnionWithoutProxy));
    assert_eq!(through(Network::Loopback, tor, "").check(&onion), Err(Forbidden::NotLoopback));
    assert_eq!(through(Network::Public, tor, "").check(&onion), Ok(()));
}

#[tokio::test]
async fn a_proxy_that_is_down_or_refuses_the_login_is_named_and_nothing_is_dialled() -> Result<()> {
    let down = ForwardProxy::down()?;
    let strict = ForwardProxy::start().await?;
    let (listener, url) = listen("http").await?;
    for scheme in SCHEMES {
        for (proxy, login, cause) in [
            (&down, "alice:sesame@", "cannot be reached"),
            (&strict, "alice:sesame@", "did not accept the login"),
            (&strict, "", "wants a user name and password"),
        ] {
            let net = through(Network::Loopback, &format!("{scheme}://{login}{}", proxy.address), "");
            for error in errors_at(&net, &Address::learnt(url.clone())).await {
                let message = error.to_string();
                assert!(matches!(error.fault, Fault::Proxy(_)) && error.never_sent(), "{message}");
                assert!(
                    message.contains(&format!("the proxy {}", proxy.address)) && message.contains(cause),
                    "{message}"
                );
                assert!(!message.contains("alice") && !message.contains("sesame"), "{message}");
            }
        }
    }
    assert!(listener.into_std()?.accept().is_err(), "it was dialled");
    Ok(())
}

#[tokio::test]
async fn a_host_that_the_proxy_cannot_reach_is_not_the_proxys_fault() -> Result<()> {
    let proxy = ForwardProxy::start().await?;
    let closed = ForwardProxy::down()?;
    let address = Address::learnt(format!("http://{}", closed.address).parse()?);
    for scheme in SCHEMES {
        for error in errors_at(&through(Network::Loopback, &proxy.url(scheme), ""), &address).await {
            assert!(matches!(error.fault, Fault::Unreachable(_)), "{error}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_proxy_that_hangs_gets_thirty_seconds_and_the_call_counts_as_never_sent() -> Result<()> {
    let (listener, proxy) = listen("http").await?;
    let (_server, url) = listen("http").await?;
    let net = through(Network::Loopback, proxy.as_str(), "");
    let is_asked = async {
        let (stream, _) = listener.accept().await.unwrap();
        stream.readable().await.map(|()| stream)
    };
    let (outcome, seconds) = waited_out(net.send(Request::get(Address::learnt(url)), LIMITS), is_asked).await;
    let error = outcome.err().unwrap();
    assert!(error.never_sent() && error.to_string().contains("the proxy"), "{error}");
    assert_eq!(seconds, 30);
    Ok(())
}

#[tokio::test]
async fn an_exempt_host_is_dialled_directly() -> Result<()> {
    let proxy = ForwardProxy::down()?;
    let (listener, url) = listen("http").await?;
    let net = through(Network::Loopback, &proxy.url("socks5h"), "example.com,127.0.0.0/8");
    assert_eq!(net.connect(&Address::learnt(url)).await?.peer_addr()?, listener.local_addr()?);
    Ok(())
}

#[tokio::test]
async fn the_loopback_network_resolves_no_name_for_a_proxy_either() -> Result<()> {
    let proxy = ForwardProxy::start().await?;
    let (_listener, url) = listen("http").await?;
    // The system would resolve this name to the running proxy, but the policy cannot know that.
    let net = through(Network::Loopback, &format!("socks5h://127.1:{}", proxy.address.port()), "");
    for error in errors_at(&net, &Address::learnt(url)).await {
        assert!(error.never_sent() && error.to_string().contains("reaches only this machine"), "{error}");
    }
    Ok(())
}
