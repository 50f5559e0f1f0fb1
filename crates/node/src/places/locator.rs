//! Which address a request to an Oracle's endpoint comes from, and the place of that address.
//!
//! No place is better than a wrong one, so any doubt about the address gives none.

use std::net::{IpAddr, SocketAddr};

use axum::http::{HeaderMap, header};
use earnest_evidence::{Place, PlaceCoverage};
use ipnet::IpNet;
use url::Url;

use super::PlaceDatabase;

const FORWARDED_FOR: &str = "x-forwarded-for";

/// Finds the place of whoever calls an Oracle's endpoint.
pub struct Locator {
    databases: Vec<PlaceDatabase>,
    trusted_proxies: Vec<IpNet>,
    /// The endpoint itself speaks plain HTTP, so under an `https` URL no Worker connects to it directly.
    is_behind_a_proxy: bool,
}

/// Why an Oracle can tell nobody's place.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum NoPlaces {
    #[error("it has no database of places. Get one with `earnest proof fetch-places`, or name one with --places")]
    NoDatabase,
    #[error(
        "it sees only the address of its TLS proxy. Name that with --trusted-proxy, as in --trusted-proxy 127.0.0.1"
    )]
    UnnamedProxy,
    #[error("an onion service never learns the address of a Worker")]
    Onion,
}

impl Locator {
    /// The locator of the Oracle that Workers reach at `endpoint`.
    pub fn new(databases: Vec<PlaceDatabase>, trusted_proxies: Vec<IpNet>, endpoint: &Url) -> Result<Self, NoPlaces> {
        // Tor also passes on whatever headers a client writes.
        if endpoint.domain().is_some_and(earnest_net::is_onion) {
            return Err(NoPlaces::Onion);
        }
        if databases.is_empty() {
            return Err(NoPlaces::NoDatabase);
        }
        let is_behind_a_proxy = endpoint.scheme() == "https";
        if is_behind_a_proxy && trusted_proxies.is_empty() {
            return Err(NoPlaces::UnnamedProxy);
        }
        Ok(Self { databases, trusted_proxies, is_behind_a_proxy })
    }

    pub fn coverage(&self) -> PlaceCoverage {
        PlaceDatabase::coverage(&self.databases)
    }

    /// The place of whoever sent a request with these headers over a connection from `peer`.
    pub fn place_of(&self, peer: IpAddr, headers: &HeaderMap) -> Option<Place> {
        PlaceDatabase::look_up(&self.databases, self.caller(peer, headers)?)
    }

    fn caller(&self, peer: IpAddr, headers: &HeaderMap) -> Option<IpAddr> {
        if self.is_trusted_proxy(peer) {
            return last_forwarded(headers).filter(|caller| !self.is_trusted_proxy(*caller));
        }
        // A proxy that nobody named would lend its own place to every Worker.
        let says_it_forwards = headers.contains_key(FORWARDED_FOR) || headers.contains_key(header::FORWARDED);
        if self.is_behind_a_proxy || says_it_forwards { None } else { Some(peer) }
    }

    fn is_trusted_proxy(&self, address: IpAddr) -> bool {
        self.trusted_proxies.iter().any(|proxy| proxy.contains(&address) || proxy.contains(&address.to_canonical()))
    }
}

/// The address that the nearest proxy appended. All before it may be the client's own words.
fn last_forwarded(headers: &HeaderMap) -> Option<IpAddr> {
    let line = headers.get_all(FORWARDED_FOR).iter().next_back()?;
    let last = str::from_utf8(line.as_bytes().rsplit(|byte| *byte == b',').next()?).ok()?.trim();
    let with_port = last.parse::<SocketAddr>().map(|socket| socket.ip());
    with_port.or_else(|_| last.trim_matches(['[', ']']).parse()).ok()
}
