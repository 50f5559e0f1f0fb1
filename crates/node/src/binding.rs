//! Choosing the address that a Worker fetches from.

use std::net::IpAddr;

use earnest_net::BadLocalAddress;

use crate::Node;

impl Node {
    /// Dials sites and Oracles' endpoints from this address of the machine. The wallet and the transport keep their
    /// own connections, so that a mint or a relay need not be reachable from there.
    pub fn binding(self, address: IpAddr) -> Result<Self, BadLocalAddress> {
        let net = self.net.clone().binding(address)?;
        if net.proxies().for_tls().is_some() {
            tracing::warn!("only the proxy sees {address}; sites and Oracles see the address of the proxy");
        }
        Ok(Self { net, ..self })
    }
}
