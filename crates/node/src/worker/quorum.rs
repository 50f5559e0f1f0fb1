//! Doing one thing with each of several Oracles, of which some may never answer.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use earnest_protocol::GRACE;
use futures_util::{StreamExt, stream::FuturesUnordered};
use nostr::PublicKey;
use tokio::time::{Instant, timeout_at};

/// Runs them all at once. Once `needed` trusted ones have succeeded, the rest get as long again, and at least the
/// grace. Fails, with all faults, if fewer succeed.
pub async fn enough_of<T, E, F: Future<Output = Result<T, E>>>(
    oracles: Vec<PublicKey>,
    trusted: &BTreeSet<PublicKey>,
    needed: usize,
    with: impl Fn(PublicKey) -> F,
) -> Result<BTreeMap<PublicKey, T>, Vec<E>> {
    let began = Instant::now();
    let mut under_way = FuturesUnordered::new();
    for (oracle, task) in oracles.into_iter().map(|oracle| (oracle, with(oracle))) {
        under_way.push(async move { (oracle, task.await) });
    }
    let (mut done, mut faults) = (BTreeMap::new(), Vec::new());
    while done.keys().filter(|oracle| trusted.contains(oracle)).count() < needed {
        match under_way.next().await {
            Some((oracle, Ok(value))) => drop(done.insert(oracle, value)),
            Some((_, Err(fault))) => faults.push(fault),
            None => return Err(faults),
        }
    }
    let limit = Instant::now() + began.elapsed().max(Duration::from_secs(GRACE));
    while let Ok(Some((oracle, outcome))) = timeout_at(limit, under_way.next()).await {
        done.extend(outcome.ok().map(|value| (oracle, value)));
    }
    Ok(done)
}
