//! A bounty's fetch and its checks, from this machine and for no pay.

use std::sync::Arc;

use earnest_evidence::tlsn::NotarySigner;
use earnest_evidence::{Findings, Roots, WebClaim};
use earnest_net::Net;
use earnest_protocol::Cause;
use earnest_protocol::requester::Page;
use nostr::{Keys, Timestamp};

use super::route::DirectRoute;
use super::{FetchOrder, Notary};

/// Fetches a page as a notary would, under the address policy of a Worker, and checks it as an Oracle would.
///
/// The notary and the Oracle of the findings are made up for the occasion. [`cause_of`](super::cause_of) says why
/// findings are not accepted; an error is a fetch that gave no answer to check.
pub async fn dry_run(net: &Net, page: &Page, now: Timestamp) -> Result<Findings, Cause> {
    let roots = Arc::new(Roots::from(net.roots().to_vec()));
    let keys = Keys::generate();
    let signer = NotarySigner::new(&keys.secret_key().to_secret_bytes()).expect("both are secp256k1 keys");
    let notary = Notary::new(signer, &keys, roots.clone());
    let secret_headers = if page.notary_headers.is_empty() { &page.credentials } else { &page.notary_headers };
    let order = FetchOrder {
        target: page.proven_target(),
        format: page.proof_format(),
        secret_headers: secret_headers.clone(),
        challenge: rand::random(),
        time: now,
        place: None,
    };
    let mut route = DirectRoute::connect(net, &order.target).await?;
    let proof = notary.witness(&mut route, &order).await?;

    let claim = WebClaim {
        notary_keys: vec![notary.key()],
        target: Some(order.target),
        challenge: Some(order.challenge),
        conditions: page.conditions.clone(),
        statuses: page.statuses.clone(),
        ..WebClaim::default()
    };
    // A large body under a costly condition takes seconds.
    let checking = tokio::task::spawn_blocking(move || claim.check(&proof, &roots));
    Ok(checking.await.expect("a check does not panic"))
}
