//! Hands a bounty to the operator's own TLSNotary prover, for a request that names outside notaries.

use std::time::Duration;

use earnest_evidence::tlsn::{self, NotaryKey};
use earnest_evidence::{CHALLENGE_HEADER, Evidence};
use earnest_protocol::Reason;
use serde_json::json;

use super::prove::{ProveError, Prover, carry_fault, prover_fault};
use crate::Error;

const PROVER_TIME: Duration = Duration::from_secs(10 * 60);
/// The largest presentation, as hex.
const MAX_OUTPUT: usize = 2 * tlsn::MAX_BYTES + 1024;

impl Prover<'_> {
    pub async fn by_outside_prover(self, notary_keys: &[NotaryKey], failures: u32) -> Result<Evidence, ProveError> {
        let Self { node, options, request, hired } = self;
        let sealed = &hired.sealed;
        let credentials = sealed.credentials(request, &node.identity).map_err(|_| Reason::BadContext)?;
        let prover = options.prover.as_ref().ok_or(Error::Delayed("it needs a Worker with a prover".into()))?;
        let target = self.target()?;
        let carrier = self.carrier(&target);
        let site = carrier.connect(target.url()).await.map_err(|error| carry_fault(error, failures))?;
        let broke_off = |error| prover_fault(Reason::SiteUnreachable, format!("the site broke off: {error}"), failures);
        // This address has passed the address policy, as a second look-up of the name might not.
        let address = site.peer_addr().map_err(broke_off)?;
        drop(site);

        let mut revealed_headers = json!(target.headers());
        revealed_headers[CHALLENGE_HEADER] = hex::encode(sealed.challenge()).into();
        let mut input = json!({
            "url": target.url(),
            "method": target.method(),
            "body": target.body(),
            "revealed_headers": revealed_headers,
            "hidden_headers": credentials,
            "notary_keys": notary_keys,
            "deadline": sealed.selection.deadline,
        });
        let mut hint = "";
        if let Some(proxy) = node.net.proxies().for_tls() {
            // There is no `address`, so a prover that knows nothing of proxies fails rather than connect in the open.
            // The notary is reached through the proxy. So is the site, unless `NO_PROXY` exempts it.
            let is_exempt = !node.net.is_proxied(&options.address_of(target.url()));
            input["version"] = json!(2);
            input["proxy"] = json!(proxy.url_with_credentials());
            input["exempt_address"] = json!(is_exempt.then_some(address));
            hint = "; under a proxy it has to take version 2 of its input";
        } else {
            input["version"] = json!(1);
            input["address"] = json!(address);
        }
        let failed = |error| prover_fault(Reason::ProverFailed, format!("the prover {error}{hint}"), failures);
        carrier.note_visit(target.url());
        let output = prover.run(&input, MAX_OUTPUT, PROVER_TIME).await.map_err(failed)?;
        let text = if tlsn::is_binary(&output) { None } else { str::from_utf8(&output).ok() };
        let presentation = text.and_then(tlsn::unwrap_text).unwrap_or(output);

        let evidence = self.checked(presentation, sealed.selection.commitments[0].author()).await?.evidence;
        let reveals_them = |file: &[u8]| credentials.are_revealed_by(file, &node.examiner.roots);
        if !credentials.is_empty() && evidence.presentation.as_deref().is_some_and(reveals_them) {
            return Err(Reason::CredentialRevealed.into());
        }
        Ok(evidence)
    }
}
