//! Whether a selection can reach its readers. Money that is locked for one that cannot waits for the locktime.

use std::collections::HashMap;

use earnest_net::relay::{SizeLimit, Transport};
use earnest_protocol::Signed;
use earnest_protocol::message::{EventSize, Request, Selection, TokenPlan};
use futures_util::{StreamExt, stream::FuturesUnordered};
use url::Url;

pub enum Obstacle {
    TooLarge,
    /// Too large for the relays that have answered. Another may yet.
    Unanswered,
}

/// The token plans with which the Worker and t Oracles each have a relay that takes the selection, by the relays' own word.
/// It asks no longer than it has to, so a silent relay costs no time where another will do.
pub async fn plans_that_arrive(
    transport: &dyn Transport,
    selection: &Selection,
    request: &Signed<Request>,
) -> Result<Vec<TokenPlan>, Obstacle> {
    let relays = selection.relays(request);
    let mut limits = HashMap::<&Url, SizeLimit>::new();
    let mut asking: FuturesUnordered<_> =
        relays.iter().map(|relay| async move { Some((relay, transport.size_limit(relay).await?)) }).collect();
    while let Some(answer) = asking.next().await {
        limits.extend(answer);
        let one_takes = |size: EventSize, relays: &[Url]| {
            let stated = Vec::from_iter(relays.iter().filter_map(|relay| limits.get(relay)));
            let is_nothing_to_learn = stated.is_empty() && (asking.is_empty() || relays.is_empty());
            is_nothing_to_learn || stated.iter().any(|limit| size.json <= limit.json && size.content <= limit.content)
        };
        let plans = selection.token_plans_within(request, |size| {
            let oracles = selection.commitments.iter().filter(|commitment| one_takes(size, &commitment.relays));
            one_takes(size, &request.relays) && oracles.count() >= request.terms.quorum.min_approvals
        });
        if let Some(plans) = plans {
            return Ok(plans);
        }
    }
    Err(if limits.len() < relays.len() { Obstacle::Unanswered } else { Obstacle::TooLarge })
}
