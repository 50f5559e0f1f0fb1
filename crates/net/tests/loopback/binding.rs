//! Connections from a chosen address. Only Linux has all of 127.0.0.0/8 without being asked.
#![cfg(target_os = "linux")]

use std::net::IpAddr;
use std::time::Duration;

use anyhow::Result;
use earnest_net::{Address, BadLocalAddress, Fault, Limits, Net, Network, Proxies, Request};
use earnest_sandbox::listen;

const SECOND: [u8; 4] = [127, 0, 0, 2];
const LIMITS: Limits = Limits { time: Duration::from_secs(10), bytes: 1000 };

#[tokio::test]
async fn every_kind_of_connection_comes_from_the_bound_address_also_to_a_proxy() -> Result<()> {
    let (listener, url) = listen("http").await?;
    let server = Address::learnt(url.clone());
    let direct = Net::new(Network::Loopback).binding(SECOND.into())?;
    let proxied = direct.clone().with_proxies(Proxies::all(url.as_str().parse()?, ""));
    let caller = async || listener.accept().await.unwrap().1.ip();
    for net in [direct, proxied] {
        assert_eq!(tokio::join!(caller(), net.connect(&server)).0, IpAddr::from(SECOND));
        assert_eq!(tokio::join!(caller(), net.websocket(&server, None, 100)).0, IpAddr::from(SECOND));
        assert_eq!(tokio::join!(caller(), net.send(Request::get(server.clone()), LIMITS)).0, IpAddr::from(SECOND));
    }
    Ok(())
}

#[tokio::test]
async fn a_host_of_the_other_family_is_not_dialled_from_another_address() -> Result<()> {
    let (listener, mut url) = listen("http").await?;
    let net = Net::new(Network::Loopback).binding(SECOND.into())?;
    url.set_host(Some("[::1]"))?;
    let fault = net.connect(&Address::learnt(url.clone())).await.unwrap_err().fault;
    assert_eq!(fault, Fault::Unreachable("it has no IPv4 address, and the source address is IPv4".into()));

    url.set_host(Some("localhost"))?;
    assert_eq!(net.connect(&Address::learnt(url)).await?.peer_addr()?, listener.local_addr()?);
    Ok(())
}

#[test]
fn an_address_that_nothing_can_come_from_is_refused_at_once() {
    let refusal = |network, address: &str| Net::new(network).binding(address.parse().unwrap()).err();
    assert!(matches!(refusal(Network::Public, "192.0.2.7"), Some(BadLocalAddress::NotOurs(..))));
    assert!(matches!(refusal(Network::Public, "127.0.0.2"), Some(BadLocalAddress::Loopback(_))));
    for address in ["0.0.0.0", "::", "224.0.0.1", "255.255.255.255"] {
        assert!(matches!(refusal(Network::Public, address), Some(BadLocalAddress::NotOneHost(_))), "{address}");
    }
    assert!(refusal(Network::Loopback, "::ffff:127.0.0.2").is_none());
}
