//! How a Worker learns where its Oracles take it to be, so that it quotes only for the places that it can serve.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use earnest_evidence::Place;
use earnest_net::{Address, Limits};
use earnest_protocol::message::{Commitment, FEEDBACK_KIND, Request};
use earnest_protocol::{Inbound, Signed};
use futures_util::future::join_all;
use nostr::{Filter, PublicKey};
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use url::Url;

use super::WorkerEngine;
use super::quoting::on_request;
use crate::places::{PLACE_PATH, PlaceAnswer};
use crate::{Node, stored_events};

/// A machine's address can change, and so can an Oracle's database.
const ASK_EVERY: Duration = Duration::from_secs(5 * 60);
/// Strangers' requests have the Oracles asked no more often than this.
const LEAST_PAUSE: Duration = Duration::from_secs(5);
/// How long a Worker's start waits for the first answers.
const WAIT_AT_START: Duration = Duration::from_secs(2);
const ANSWER_LIMITS: Limits = Limits { time: Duration::from_secs(5), bytes: 1 << 10 };
/// An Oracle commits at about the time that a Worker sees the request, so its commitment is looked for after each of these.
const PAUSES_FOR_A_COMMITMENT: [Duration; 2] = [Duration::from_millis(300), Duration::from_secs(2)];
const MAX_HELD: usize = 100;

/// The requests that name places and came while an Oracle had told the Worker none.
#[derive(Default)]
pub struct PlaceDoubts {
    held: Mutex<VecDeque<(Inbound, Signed<Request>)>>,
    should_ask: Notify,
}

impl PlaceDoubts {
    /// Has the Oracles asked again soon.
    pub fn ask_soon(&self) {
        self.should_ask.notify_one();
    }
}

impl Node {
    /// The place that each Oracle has last told this process's Worker, for those that know one.
    pub fn own_places(&self) -> BTreeMap<PublicKey, Place> {
        self.known_oracles.own_places.borrow().clone()
    }
}

/// Keeps a request that seemed to be for another place for one more try, if one of its Oracles has told none.
/// `places` are those from before it was looked at, since an answer may have come in between.
pub fn hold_if_unplaced(engine: &WorkerEngine, inbound: &Inbound, places: &BTreeMap<PublicKey, Place>) {
    let Ok(request) = Request::read(inbound, Some(&engine.node.identity)) else { return };
    let mut trusted = engine.role.options.policy.oracles.iter();
    if trusted.any(|oracle| request.terms.oracle_ids.contains(oracle) && !places.contains_key(oracle)) {
        let mut held = engine.role.place_doubts.held.lock();
        held.push_front((inbound.clone(), request));
        held.truncate(MAX_HELD);
        engine.role.place_doubts.ask_soon();
    }
}

/// Starts asking the trusted Oracles for as long as the engine runs, and waits a moment for their first answers.
pub async fn start_learning(engine: &WorkerEngine) {
    let (first_round, has_ended) = oneshot::channel::<()>();
    engine.spawn(keep_learning(engine.clone(), first_round));
    timeout(WAIT_AT_START, has_ended).await.ok();
}

async fn keep_learning(engine: WorkerEngine, first_round: oneshot::Sender<()>) {
    let node = &engine.node;
    let doubts = &engine.role.place_doubts;
    let oracles = &engine.role.options.policy.oracles;
    node.mailboxes_of(oracles).await;
    let mut endpoints = node.known_oracles.watch_endpoints();
    let mut first_round = Some(first_round);
    let mut may_be_prompted_at = Instant::now();
    loop {
        let held = std::mem::take(&mut *doubts.held.lock());
        let requests: Vec<_> = held.iter().map(|(_, request)| request).collect();
        let has_started = || first_round.as_ref().is_none_or(oneshot::Sender::is_closed);
        join_all(oracles.iter().map(|oracle| learn_from(node, *oracle, &requests, has_started))).await;
        first_round.take();
        for (inbound, _) in held {
            engine.backlog.postpone(inbound, on_request, Duration::ZERO);
            engine.backlog.wake();
        }
        let prompted = async {
            sleep_until(may_be_prompted_at).await;
            doubts.should_ask.notified().await;
        };
        tokio::select! {
            () = sleep(ASK_EVERY) => {}
            _ = endpoints.changed() => {}
            () = prompted => may_be_prompted_at = Instant::now() + LEAST_PAUSE,
        }
    }
}

/// Asks one Oracle. If it does not answer, what it said last still stands. A change is logged once the Worker has
/// started, since until then whoever starts it is yet to read the places.
async fn learn_from(node: &Node, oracle: PublicKey, requests: &[&Signed<Request>], has_started: impl Fn() -> bool) {
    let Some(endpoint) = endpoint_of(node, oracle, requests).await else { return };
    let asking = earnest_net::Request::get(Address::learnt(endpoint).join(&[PLACE_PATH]));
    let Ok(response) = node.net.send(asking, ANSWER_LIMITS).await else { return };
    let Ok(PlaceAnswer { place }) = serde_json::from_slice(&response.body) else { return };
    let has_changed = node.known_oracles.own_places.send_if_modified(|places| match place {
        Some(place) => places.insert(oracle, place) != Some(place),
        None => places.remove(&oracle).is_some(),
    });
    if has_changed && has_started() {
        let place = place.map_or("no place that it knows".into(), |place| place.to_string());
        tracing::warn!("the Oracle {:.8} now puts this Worker in {place}", oracle.to_hex());
    }
}

/// An Oracle that does not announce itself names its endpoint only in its commitments.
async fn endpoint_of(node: &Node, oracle: PublicKey, requests: &[&Signed<Request>]) -> Option<Url> {
    let known = || node.known_oracles.endpoints_of(&[oracle]).pop();
    let requests: Vec<_> = requests.iter().filter(|request| request.terms.oracle_ids.contains(&oracle)).collect();
    let filter = Filter::new().kind(FEEDBACK_KIND).author(oracle).events(requests.iter().map(|request| request.id().0));
    let learn = |event| {
        let Ok(inbound) = Inbound::new(event) else { return };
        let commitment = requests.iter().find_map(|request| Commitment::read(&inbound, request).ok());
        if let Some(commitment) = commitment.filter(|commitment| commitment.author() == oracle) {
            node.known_oracles.set_endpoint(oracle, commitment.endpoint.as_ref());
        }
    };
    for pause in PAUSES_FOR_A_COMMITMENT {
        if known().is_some() || requests.is_empty() {
            break;
        }
        sleep(pause).await;
        let relays = node.transport.inboxes();
        stored_events::for_each(&*node.transport, relays, filter.clone(), ANSWER_LIMITS.time, &learn).await.ok();
    }
    known()
}
