//! Which addresses may be dialled. Everything here is a pure function.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::{Ipv4Net, Ipv6Net};
use serde::{Deserialize, Serialize};
use url::{Host, Url};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, strum::EnumString, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Network {
    #[default]
    Public,
    /// Dials this machine only, resolves only `localhost` and the names under it, and allows plain `http` and `ws`.
    Loopback,
}

/// Who chose an address.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Source {
    /// The operator, who may point anywhere.
    Configured,
    /// An event, a token or a redirect, which must not reach into the operator's own network.
    Learnt,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Address {
    pub url: Url,
    pub source: Source,
}

impl Address {
    pub fn configured(url: Url) -> Self {
        Self { url, source: Source::Configured }
    }

    pub fn learnt(url: Url) -> Self {
        Self { url, source: Source::Learnt }
    }

    /// An address that counts as configured if the operator listed this very URL, and else as learnt.
    pub fn among(url: &Url, configured: &[Url]) -> Self {
        if configured.contains(url) { Self::configured(url.clone()) } else { Self::learnt(url.clone()) }
    }

    pub fn join(&self, segments: &[&str]) -> Self {
        Self { url: crate::under(&self.url, segments), source: self.source }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Forbidden {
    #[error("it is not an http(s) or ws(s) URL")]
    Scheme,
    #[error("an address from someone else must use TLS")]
    NoTls,
    #[error("an address from someone else must not hold a user name or password")]
    UserInfo,
    #[error("an address from someone else must be public")]
    NotPublic,
    #[error("the loopback network reaches only this machine")]
    NotLoopback,
    #[error("an onion address needs Tor as the proxy, as with --proxy socks5h://127.0.0.1:9050")]
    OnionWithoutProxy,
    #[error(
        "its name resolves into 198.18.0.0/15, the fake addresses that some VPNs give every name; \
         turn off the VPN's fake-IP mode, or give its proxy with --proxy"
    )]
    FakeAddress,
}

impl Network {
    /// Checks what the URL alone tells. A name is checked again once it is resolved, unless a proxy resolves it.
    pub fn check(self, address: &Address) -> Result<(), Forbidden> {
        let Address { url, source } = address;
        let learnt = *source == Source::Learnt;
        match url.scheme() {
            "https" | "wss" => {}
            // Tor itself encrypts the connection to an onion service, and checks that it has the key in its name.
            "http" | "ws" if url.domain().is_some_and(is_onion) => {}
            "http" | "ws" if learnt && self == Self::Public => return Err(Forbidden::NoTls),
            "http" | "ws" => {}
            _ => return Err(Forbidden::Scheme),
        }
        if learnt && (!url.username().is_empty() || url.password().is_some()) {
            return Err(Forbidden::UserInfo);
        }
        match url.host().ok_or(Forbidden::Scheme)? {
            Host::Ipv4(ip) => self.check_ip(ip.into(), *source),
            Host::Ipv6(ip) => self.check_ip(ip.into(), *source),
            Host::Domain(name) if is_localhost(name) => self.check_ip(Ipv4Addr::LOCALHOST.into(), *source),
            Host::Domain(_) if self == Self::Loopback => Err(Forbidden::NotLoopback),
            Host::Domain(name) if learnt && is_local_name(name) => Err(Forbidden::NotPublic),
            Host::Domain(_) => Ok(()),
        }
    }

    /// Checks all the addresses that a name resolved to.
    pub(crate) fn check_resolved(self, ips: &[IpAddr], source: Source) -> Result<(), Forbidden> {
        let is_fake = |ip: &IpAddr| matches!(ip.to_canonical(), IpAddr::V4(ip) if BENCHMARKING.contains(&ip));
        match ips.iter().try_for_each(|ip| self.check_ip(*ip, source)) {
            // The VPN alone knows what such an address stands for, so it stays refused.
            Err(Forbidden::NotPublic) if ips.iter().any(is_fake) => Err(Forbidden::FakeAddress),
            outcome => outcome,
        }
    }

    pub fn check_ip(self, ip: IpAddr, source: Source) -> Result<(), Forbidden> {
        match (self, source) {
            (Self::Loopback, _) if !ip.is_loopback() => Err(Forbidden::NotLoopback),
            (Self::Public, Source::Learnt) if !is_public(ip) => Err(Forbidden::NotPublic),
            _ => Ok(()),
        }
    }
}

/// Names that public DNS does not serve. Even asking for one would tell the local resolver about it.
fn is_local_name(name: &str) -> bool {
    let name = name.trim_end_matches('.');
    !name.contains('.') || [".localhost", ".local", ".internal", ".home.arpa"].iter().any(|end| name.ends_with(end))
}

/// Whether a name is `localhost` or under it, and so stands for this machine without a look-up (RFC 6761).
pub fn is_localhost(name: &str) -> bool {
    name == "localhost" || name.ends_with(".localhost")
}

/// Whether a name is that of a Tor onion service.
pub fn is_onion(name: &str) -> bool {
    name.trim_end_matches('.').ends_with(".onion")
}

const fn v4(a: u8, b: u8, c: u8, prefix: u8) -> Ipv4Net {
    Ipv4Net::new_assert(Ipv4Addr::new(a, b, c, 0), prefix)
}

const fn v6(a: u16, b: u16, prefix: u8) -> Ipv6Net {
    Ipv6Net::new_assert(Ipv6Addr::new(a, b, 0, 0, 0, 0, 0, 0), prefix)
}

/// The block that is set aside for benchmarks, and used by VPNs that give every name a fake address.
const BENCHMARKING: Ipv4Net = v4(198, 18, 0, 15);
/// IANA's special-purpose blocks, with multicast and the reserved rest.
const SPECIAL_V4: [Ipv4Net; 14] = [
    v4(0, 0, 0, 8),
    v4(10, 0, 0, 8),
    v4(100, 64, 0, 10),
    v4(127, 0, 0, 8),
    v4(169, 254, 0, 16),
    v4(172, 16, 0, 12),
    v4(192, 0, 0, 24),
    v4(192, 0, 2, 24),
    v4(192, 88, 99, 24),
    v4(192, 168, 0, 16),
    BENCHMARKING,
    v4(198, 51, 100, 24),
    v4(203, 0, 113, 24),
    v4(224, 0, 0, 3),
];
const GLOBAL_V6: Ipv6Net = v6(0x2000, 0, 3);
/// Inside the global block: Teredo and other protocol blocks, documentation, and 6to4.
const SPECIAL_V6: [Ipv6Net; 4] = [v6(0x2001, 0, 23), v6(0x2001, 0xdb8, 32), v6(0x2002, 0, 16), v6(0x3fff, 0, 20)];
/// How an IPv6-only network reaches IPv4 hosts: the last four bytes are the host.
const NAT64: Ipv6Net = v6(0x64, 0xff9b, 96);

/// Whether an address belongs to the internet at large.
fn is_public(ip: IpAddr) -> bool {
    match ip.to_canonical() {
        IpAddr::V4(ip) => !SPECIAL_V4.iter().any(|block| block.contains(&ip)),
        IpAddr::V6(ip) if NAT64.contains(&ip) => is_public(Ipv4Addr::from_bits(ip.to_bits() as u32).into()),
        IpAddr::V6(ip) => GLOBAL_V6.contains(&ip) && !SPECIAL_V6.iter().any(|block| block.contains(&ip)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn learnt(network: Network, url: &str) -> Result<(), Forbidden> {
        network.check(&Address::learnt(url.parse().unwrap()))
    }

    #[test]
    fn invariant_19_a_learnt_url_must_be_tls_and_public() {
        for host in [
            "127.0.0.1",
            "2130706433",
            "0x7f.1",
            "0.0.0.0",
            "10.1.2.3",
            "100.64.0.1",
            "169.254.1.1",
            "172.31.255.255",
            "192.168.0.1",
            "198.19.0.1",
            "224.0.0.1",
            "255.255.255.255",
            "[::]",
            "[::1]",
            "[::ffff:10.0.0.1]",
            "[::10.0.0.1]",
            "[64:ff9b::7f00:1]",
            "[fc00::1]",
            "[fe80::1]",
            "[ff02::1]",
            "[2002:7f00:1::]",
            "[2001::1]",
            "localhost",
            "LOCALHOST.",
            "a.localhost",
            "printer",
            "nas.local",
            "db.internal",
        ] {
            assert_eq!(learnt(Network::Public, &format!("https://{host}/")), Err(Forbidden::NotPublic), "{host}");
        }
        for host in
            ["example.com", "172.32.0.1", "100.128.0.1", "[2600::1]", "[64:ff9b::ac20:1]", "[::ffff:172.32.0.1]"]
        {
            assert_eq!(learnt(Network::Public, &format!("wss://{host}/")), Ok(()), "{host}");
        }
        assert_eq!(learnt(Network::Public, "http://example.com"), Err(Forbidden::NoTls));
        assert_eq!(learnt(Network::Public, "https://me@example.com"), Err(Forbidden::UserInfo));
        assert_eq!(learnt(Network::Public, "file:///etc/passwd"), Err(Forbidden::Scheme));
    }

    #[test]
    fn invariant_19_only_an_onion_address_may_be_learnt_without_tls() {
        for url in ["http://mint.onion", "ws://relay.onion./", "https://mint.onion"] {
            assert_eq!(learnt(Network::Public, url), Ok(()), "{url}");
            assert_eq!(learnt(Network::Loopback, url), Err(Forbidden::NotLoopback), "{url}");
        }
        assert_eq!(learnt(Network::Public, "http://mint.onion.example.com"), Err(Forbidden::NoTls));
        assert_eq!(learnt(Network::Public, "http://me@mint.onion"), Err(Forbidden::UserInfo));
    }

    #[test]
    fn a_name_that_a_vpn_resolves_to_a_fake_address_is_refused_with_that_cause() {
        let ips = ["fc00::12".parse().unwrap(), "198.19.0.18".parse().unwrap()];
        assert_eq!(Network::Public.check_resolved(&ips, Source::Learnt), Err(Forbidden::FakeAddress));
        assert_eq!(Network::Public.check_resolved(&ips[..1], Source::Learnt), Err(Forbidden::NotPublic));
        assert_eq!(Network::Public.check_resolved(&ips, Source::Configured), Ok(()));
    }

    #[test]
    fn the_operator_may_point_anywhere_but_out_of_the_loopback_network() {
        let lan = Address::configured("http://192.168.0.1:3338".parse().unwrap());
        assert_eq!(Network::Public.check(&lan), Ok(()));
        assert_eq!(Network::Loopback.check(&lan), Err(Forbidden::NotLoopback));
        assert_eq!(learnt(Network::Loopback, "https://example.com"), Err(Forbidden::NotLoopback));
        for url in ["ws://127.0.0.1:1", "http://localhost:1", "https://shop.localhost", "https://[::1]"] {
            assert_eq!(learnt(Network::Loopback, url), Ok(()), "{url}");
        }
    }
}
