//! Hands a bounty to the operator's own TLSNotary prover, for a request that names outside notaries.

use std::net::SocketAddr;
use std::time::Duration;

use earnest_evidence::tlsn::{self, NotaryKey};
use earnest_evidence::{CHALLENGE_HEADER, Credentials, Target};
use earnest_net::Proxy;
use earnest_protocol::message::Sealed;
use serde_json::json;

use crate::program::{Program, ProgramError};

const PROVER_TIME: Duration = Duration::from_secs(10 * 60);
/// The largest presentation, as hex.
const MAX_OUTPUT: usize = 2 * tlsn::MAX_BYTES + 1024;

pub struct ProverInput<'a> {
    pub target: &'a Target,
    pub route: Route<'a>,
    pub credentials: &'a Credentials,
    pub notary_keys: &'a [NotaryKey],
    pub sealed: &'a Sealed,
}

/// How the prover has to reach the site.
#[derive(Clone, Copy)]
pub enum Route<'a> {
    /// At this address, which has passed the address policy, as a second look-up of the name might not.
    Direct(SocketAddr),
    /// The notary is reached through the proxy. So is the site, unless `NO_PROXY` exempts it and its address is given.
    Proxied { proxy: &'a Proxy, exempt_address: Option<SocketAddr> },
}

impl ProverInput<'_> {
    pub async fn run(self, prover: &Program) -> Result<Vec<u8>, ProgramError> {
        let mut input = json!({
            "url": self.target.url(),
            "method": self.target.method(),
            "body": self.target.body(),
            "revealed_headers": { CHALLENGE_HEADER: hex::encode(self.sealed.challenge()) },
            "hidden_headers": self.credentials,
            "notary_keys": self.notary_keys,
            "deadline": self.sealed.selection.deadline,
        });
        match self.route {
            Route::Direct(address) => {
                input["version"] = json!(1);
                input["address"] = json!(address);
            }
            // There is no `address`, so a prover that knows nothing of proxies fails rather than connect in the open.
            Route::Proxied { proxy, exempt_address } => {
                input["version"] = json!(2);
                input["proxy"] = json!(proxy.url_with_credentials());
                input["exempt_address"] = json!(exempt_address);
            }
        }
        let output = prover.run(&input, MAX_OUTPUT, PROVER_TIME).await?;
        if tlsn::is_binary(&output) {
            return Ok(output);
        }
        Ok(str::from_utf8(&output).ok().and_then(tlsn::unwrap_text).unwrap_or(output))
    }
}
