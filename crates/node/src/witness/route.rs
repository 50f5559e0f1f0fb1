//! How the client's bytes get to a site and back.

use bytes::Bytes;
use earnest_evidence::{Failure, Target};
use earnest_net::{Address, Fault, Net, NetError};
use earnest_protocol::{Cause, Reason};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::MAX_RECEIVED;
use super::tunnel::MAX_CHUNK;

/// A connection to one site at a time, which is open to the first hop's site from the start.
pub(super) trait Route {
    /// Leaves the site for that of this target. A failure may show only at the next [`Self::receive`].
    async fn switch_to(&mut self, target: &Target) -> Result<(), Cause>;

    async fn send(&mut self, bytes: Vec<u8>) -> Result<(), Cause>;

    /// The next bytes from the site, or none if it has closed the connection.
    async fn receive(&mut self) -> Result<Bytes, Cause>;
}

/// The route from this machine, under the address policy for a stranger's URL.
pub(super) struct DirectRoute<'a> {
    net: &'a Net,
    site: TcpStream,
    allowance: Allowance,
}

/// Counts what the sites of one fetch send. Endless TLS records can hold no answer at all, so this counts ciphertext.
#[derive(Default)]
pub(super) struct Allowance {
    received: usize,
}

impl Allowance {
    pub fn spend(&mut self, bytes: usize) -> Result<(), Cause> {
        self.received += bytes;
        if self.received > MAX_RECEIVED { Err(Failure::ResponseTooLarge.into()) } else { Ok(()) }
    }
}

impl<'a> DirectRoute<'a> {
    pub fn over(net: &'a Net, site: TcpStream) -> Self {
        Self { net, site, allowance: Allowance::default() }
    }

    pub async fn connect(net: &'a Net, target: &Target) -> Result<Self, Cause> {
        let address = Address::learnt(target.url().clone());
        let site = net.connect(&address).await.map_err(|error| Cause::new(reason_for(&error), error.to_string()))?;
        Ok(Self::over(net, site))
    }
}

impl Route for DirectRoute<'_> {
    async fn switch_to(&mut self, target: &Target) -> Result<(), Cause> {
        self.site = Self::connect(self.net, target).await?.site;
        Ok(())
    }

    async fn send(&mut self, bytes: Vec<u8>) -> Result<(), Cause> {
        // If the site has gone, reading from it says so, and may still give its alert.
        self.site.write_all(&bytes).await.ok();
        Ok(())
    }

    async fn receive(&mut self) -> Result<Bytes, Cause> {
        let chunk = read_chunk(&mut self.site).await;
        self.allowance.spend(chunk.len())?;
        Ok(chunk)
    }
}

/// The next bytes of a connection, or none once it is closed or broken.
pub(super) async fn read_chunk(site: &mut TcpStream) -> Bytes {
    let mut chunk = Vec::with_capacity(MAX_CHUNK);
    site.read_buf(&mut chunk).await.ok();
    chunk.into()
}

/// The code for a site that could not be dialled.
pub(super) fn reason_for(error: &NetError) -> Reason {
    match error.fault {
        Fault::Forbidden(_) => Reason::SiteNotPublic,
        _ => Reason::SiteUnreachable,
    }
}
