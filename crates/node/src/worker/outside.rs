//! Hands a job to the operator's own TLSNotary prover, for a request that names outside notaries.

use std::net::SocketAddr;
use std::time::Duration;

use earnest_evidence::tlsn::{self, NotaryKey};
use earnest_evidence::{CHALLENGE_HEADER, Credentials, Target};
use earnest_protocol::message::Sealed;
use serde_json::json;

use crate::program::{Program, ProgramError};

const PROVER_TIME: Duration = Duration::from_secs(10 * 60);
/// The largest presentation, as hex.
const MAX_OUTPUT: usize = 2 * tlsn::MAX_BYTES + 1024;

pub struct Errand<'a> {
    pub target: &'a Target,
    /// Where the site is. It has passed the address policy, as a second look-up of the name might not.
    pub address: SocketAddr,
    pub credentials: &'a Credentials,
    pub notary_keys: &'a [NotaryKey],
    pub job: &'a Sealed,
}

impl Errand<'_> {
    pub async fn run(self, prover: &Program) -> Result<Vec<u8>, ProgramError> {
        let errand = json!({
            "version": 1,
            "url": self.target.url(),
            "address": self.address,
            "method": self.target.method(),
            "body": self.target.body(),
            "revealed_headers": { CHALLENGE_HEADER: hex::encode(self.job.challenge()) },
            "hidden_headers": self.credentials,
            "notary_keys": self.notary_keys,
            "deadline": self.job.selection.deadline,
        });
        let output = prover.run(&errand, MAX_OUTPUT, PROVER_TIME).await?;
        let unwrapped = str::from_utf8(&output).ok().filter(|_| !tlsn::is_binary(&output)).and_then(tlsn::unwrap_text);
        Ok(unwrapped.unwrap_or(output))
    }
}
