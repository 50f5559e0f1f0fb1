//! Finding the bounties that a home has asked for, by the keys that its seed gives.

use std::collections::{BTreeSet, HashMap, HashSet};

use earnest_protocol::message::{Commitment, FEEDBACK_KIND, MessageType, REQUEST_KIND, Request, Sealed};
use earnest_protocol::requester::Requester;
use earnest_protocol::{BountyId, Inbound, KeySecret, RESTORABLE_FOR, RoleState, Signed};
use futures_util::{StreamExt, stream};
use itertools::Itertools;
use nostr::{Filter, PublicKey};
use url::Url;

use super::{Found, Search, last_tries};
use crate::Result;
use crate::engine::BOUNTIES_PER_FILTER;
use crate::requester::keys::{RequesterKeys, week_of};

/// A week's search ends after this many keys with no request. Requests that reached no relay leave such gaps.
const LONGEST_GAP: u64 = 1000;
const ORACLE_CALLS_AT_ONCE: usize = 8;

/// What the home's keys have signed.
#[derive(Default)]
struct OwnEvents {
    keys: HashMap<PublicKey, KeySecret>,
    requests: HashMap<BountyId, Signed<Request>>,
    selections: Vec<Inbound>,
}

/// A Requester's state for each bounty whose selection can be found, be its escrow spent or not.
pub async fn find(search: &Search<'_>, trusted_mailboxes: &[Url]) -> Result<Vec<RoleState<Requester>>> {
    let node = search.node;
    let relays = node.transport.inboxes();
    let mut own = OwnEvents::default();
    own.scan(search, relays).await?;
    let mut endpoints = own.endpoints(search).await;

    // A selection is mostly in a mailbox alone, and so is a request that the relays were too busy for.
    let on_relays = own.selections.len();
    let mailboxes = endpoints.values().flatten().chain(trusted_mailboxes).unique().cloned().collect_vec();
    own.scan(search, &mailboxes).await?;
    let in_mailboxes: HashSet<_> = own.selections[on_relays..].iter().map(Inbound::bounty_id).collect();

    // A mailbox drops its oldest events when it is full.
    endpoints.retain(|id, _| !in_mailboxes.contains(id));
    let mut calls = Vec::new();
    for (id, endpoints) in &endpoints {
        let keys = own.keys[&own.requests[id].author()].nostr_keys();
        for endpoint in endpoints {
            let keys = keys.clone();
            calls.push(async move { search.ask_oracle(endpoint, &keys).await });
        }
    }
    for event in stream::iter(calls).buffer_unordered(ORACLE_CALLS_AT_ONCE).concat().await {
        own.add(event);
    }

    let restore = |Found { request, sealed }| {
        let key = own.keys[&request.author()].clone();
        node.with_env(|env| Requester::restore(key, request, sealed, env)).ok()
    };
    Ok(last_tries(own.selections.iter().filter_map(|selection| own.open(selection)))
        .into_iter()
        .filter_map(restore)
        .collect())
}

impl OwnEvents {
    /// Reads these sources for the keys of each week, and moves the home's counts past those that were used.
    async fn scan(&mut self, search: &Search<'_>, sources: &[Url]) -> Result<()> {
        if sources.is_empty() {
            return Ok(());
        }
        let node = search.node;
        let root = RequesterKeys::of(&node.wallet);
        for week in (week_of(node.now() - RESTORABLE_FOR)..=week_of(node.now())).rev() {
            let mut used = node.store.keys_used(week)?;
            let mut next = 0;
            while next < used + LONGEST_GAP {
                let numbers = next..next + BOUNTIES_PER_FILTER as u64;
                next = numbers.end;
                let by_key: HashMap<_, _> =
                    numbers.map(|number| (root.key(week, number).nostr_keys().public_key(), number)).collect();
                let filter = Filter::new().kinds([REQUEST_KIND, FEEDBACK_KIND]).authors(by_key.keys().copied());
                for event in search.read(sources, filter, &[MessageType::Request, MessageType::Selection]).await {
                    let Some(number) = by_key.get(&event.author()) else { continue };
                    used = used.max(number + 1);
                    self.keys.insert(event.author(), root.key(week, *number));
                    self.add(event);
                }
            }
            node.store.note_keys_used(week, used)?;
        }
        Ok(())
    }

    fn add(&mut self, event: Inbound) {
        let Some(key) = self.keys.get(&event.author()) else { return };
        if event.message_type() == MessageType::Selection {
            self.selections.push(event);
        } else if let Ok(request) = Request::read(&event, Some(&key.nostr_keys())) {
            self.requests.insert(request.id(), request);
        }
    }

    /// The endpoints of each request's Oracles, by their commitments and by what they announce today.
    async fn endpoints(&self, search: &Search<'_>) -> HashMap<BountyId, BTreeSet<Url>> {
        let node = search.node;
        let mut endpoints = HashMap::<_, BTreeSet<_>>::new();
        for ids in Vec::from_iter(self.requests.keys().map(|id| id.0)).chunks(BOUNTIES_PER_FILTER) {
            let filter = Filter::new().kind(FEEDBACK_KIND).events(ids.iter().copied());
            for event in search.read(node.transport.inboxes(), filter, &[MessageType::Commitment]).await {
                let Some(request) = self.requests.get(&event.bounty_id()) else { continue };
                if let Ok(commitment) = Commitment::read(&event, request) {
                    endpoints.entry(request.id()).or_default().extend(commitment.body.endpoint);
                }
            }
        }
        let oracles =
            self.requests.values().flat_map(|request| &request.terms.oracle_ids).unique().copied().collect_vec();
        node.look_up_oracles(&oracles).await;
        for (id, request) in &self.requests {
            endpoints.entry(*id).or_default().extend(node.known_oracles.endpoints_of(&request.terms.oracle_ids));
        }
        endpoints
    }

    fn open(&self, selection: &Inbound) -> Option<Found> {
        let request = self.requests.get(&selection.bounty_id())?;
        let sealed = Sealed::read(selection, request, &self.keys[&request.author()].nostr_keys()).ok()?;
        Some(Found { request: request.clone(), sealed })
    }
}
