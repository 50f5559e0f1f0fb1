//! Finding the bounties that a home was hired for, by the selections that name its key.

use std::collections::HashMap;

use earnest_protocol::escrow::MintReport;
use earnest_protocol::message::{FEEDBACK_KIND, MessageType, Quote, Request, Sealed};
use earnest_protocol::worker::Worker;
use earnest_protocol::{Inbound, MAX_LOCK, MAX_OPEN, RETAIN, RoleState};
use futures_util::future::join_all;
use itertools::Itertools;
use nostr::Filter;
use url::Url;

use super::{Found, Search, last_tries};
use crate::engine::BOUNTIES_PER_FILTER;
use crate::{Error, Result};

/// After this long since a quote, no Oracle keeps its release and its Requester has taken the pay back.
const COLLECTABLE_FOR: u64 = MAX_OPEN + MAX_LOCK + RETAIN;

/// A Worker's state for each bounty whose selection can be found and holds a good escrow, be that spent or not.
pub async fn find(search: &Search<'_>, trusted_mailboxes: &[Url]) -> Result<Vec<RoleState<Worker>>> {
    let node = search.node;
    let found = last_tries(selections(search, trusted_mailboxes).await);
    let mut workers = Vec::new();
    for (mint, found) in found.into_iter().into_group_map_by(|one| one.request.terms.mint.clone()) {
        let escrows = found.iter().map(|one| &one.sealed.tokens.escrow).collect_vec();
        let report: MintReport = match node.inspect_keysets(&mint, &escrows).await {
            Ok(report) => report,
            Err(Error::Wallet(error)) => {
                search.note_unchecked(&mint, &error);
                continue;
            }
            Err(other) => return Err(other),
        };
        for Found { request, sealed } in found {
            workers.extend(node.with_env(|env| Worker::restore(request, sealed, &report, env)).ok());
        }
    }
    Ok(workers)
}

/// The selections of the home's own quotes, from the relays and from each Oracle that it trusts or has quoted under.
async fn selections(search: &Search<'_>, trusted_mailboxes: &[Url]) -> Vec<Found> {
    let node = search.node;
    let relays = node.transport.inboxes();
    let lately = Filter::new().kind(FEEDBACK_KIND).since(node.now() - COLLECTABLE_FOR);
    let quotes = search.read(relays, lately.clone().author(node.public_key()), &[MessageType::Quote]).await;
    let quoted_under = quotes.iter().flat_map(Quote::mailboxes_in);
    let endpoints = quoted_under.chain(trusted_mailboxes.iter().cloned()).unique().collect_vec();
    let sources = relays.iter().chain(&endpoints).unique().cloned().collect_vec();

    let mut events = search.read(&sources, lately.pubkey(node.public_key()), &[MessageType::Selection]).await;
    for ids in events.iter().map(|selection| selection.bounty_id().0).unique().collect_vec().chunks(BOUNTIES_PER_FILTER)
    {
        events.extend(search.read(&sources, Filter::new().ids(ids.iter().copied()), &[MessageType::Request]).await);
    }
    let calls = endpoints.iter().map(|endpoint| search.ask_oracle(endpoint, &node.identity)).collect_vec();
    events.extend(join_all(calls).await.into_iter().flatten());

    let requests = events.iter().filter_map(|event| Request::read(event, Some(&node.identity)).ok());
    let requests: HashMap<_, _> = requests.map(|request| (request.id(), request)).collect();
    let open = |event: &Inbound| {
        let request = requests.get(&event.bounty_id())?;
        let sealed = Sealed::read(event, request, &node.identity).ok()?;
        // An Oracle is named in selections too.
        (sealed.selection.worker() == node.public_key()).then(|| Found { request: request.clone(), sealed })
    };
    events.iter().unique_by(|event| event.event().id).filter_map(open).collect()
}
