//! Whether and when a Worker's daemon quotes for a request.

use std::time::Duration;

use earnest_evidence::Target;
use earnest_protocol::message::{MessageType, Request, WebRequirements};
use earnest_protocol::worker::{Policy, Worker, check_hosts};
use earnest_protocol::{Amount, Ignored, Inbound, Machine, Party, RoleState};
use itertools::Itertools;

use super::{Visits, WorkerEngine, job_slots, own_places};
use crate::{Error, Result};

/// Quoting is free for the one who asks, so the quotes that wait for an answer are bounded.
pub const MAX_OPEN_QUOTES: usize = 1000;
/// For each batch that already wants a site's turns, the quote for another waits this many seconds, so that a Worker
/// with none can be first.
const HANDICAP: u64 = 3;
const ANOTHER_LOOK_AFTER: Duration = Duration::from_secs(1);

pub fn on_event(engine: &WorkerEngine, inbound: &Inbound) -> Result<()> {
    if inbound.message_type() != MessageType::Request {
        return engine.receive(inbound);
    }
    let places = engine.node.own_places();
    let outcome = on_request(engine, inbound);
    if matches!(outcome, Err(Error::NotPossible(Ignored::Elsewhere))) {
        own_places::hold_if_unplaced(engine, inbound, &places);
    }
    outcome
}

pub fn on_request(engine: &WorkerEngine, inbound: &Inbound) -> Result<()> {
    let state = quote(engine, inbound)?;
    let delay = job_slots::delay_before_quoting(state.machine.request(), engine.node.now());
    if delay.is_zero() {
        return send_quote(engine, inbound, &state);
    }
    quote_later(engine, inbound, delay);
    Ok(())
}

fn quote_later(engine: &WorkerEngine, request: &Inbound, delay: Duration) {
    let handler = |engine: &WorkerEngine, request: &Inbound| send_quote(engine, request, &quote(engine, request)?);
    engine.backlog.postpone(request.clone(), handler, delay);
}

/// Stores a new quote, and so sends it, once its site is below the limit and there is a slot for it.
fn send_quote(engine: &WorkerEngine, request: &Inbound, state: &RoleState<Worker>) -> Result<()> {
    let node = &engine.node;
    let id = state.machine.id();
    let web = page_terms(&state.machine)?;
    let targets = web.known_targets().map_err(|_| Error::withdrawn())?;
    let hosts = targets.iter().map(|(target, _)| target.server_name()).collect_vec();
    let visits = |quoted_host| Visits { node, options: &engine.role.options, bounty: id, quoted_host, pace: None };
    let limits: Vec<_> = hosts.iter().map(|host| visits(host).limit_reached_until()).try_collect()?;
    if let Some(time) = limits.into_iter().flatten().max() {
        if time >= state.machine.expires_at() {
            return Err(Ignored::Unwanted("its site is at the limit for longer than it is open").into());
        }
        // Not in the queue for a slot, where it would hold up the requests for other sites.
        quote_later(engine, request, Duration::from_secs((time - node.now()).as_secs().max(1)));
        return Ok(());
    }
    // Nobody waits long for a quote for the rest of a batch.
    if web.batch.as_ref().is_some_and(|batch| batch.rest_of.is_none()) {
        let rivals = engine.role.pace.lock().rivals(&hosts, |other| engine.role.slots.lock().is_held_by(other));
        if node.now() < request.event().created_at + HANDICAP * rivals as u64 && rivals > 0 {
            quote_later(engine, request, ANOTHER_LOOK_AFTER);
            return Ok(());
        }
    }
    if !engine.role.slots.lock().take_for_quote(id) {
        return Err(Error::Busy);
    }
    if web.batch.is_some() {
        engine.role.pace.lock().add_batch(id, hosts.into_iter());
    }
    engine.admit(state, MAX_OPEN_QUOTES).inspect_err(|_| engine.role.slots.lock().give_back(id))?;
    let terms = &state.machine.request().terms;
    engine.prepare_to_inspect(&terms.mint);
    if terms.uses_witness_notary() {
        engine.connect_to_notaries(&state.machine.trusted_oracles());
    }
    Ok(())
}

/// A new bounty that quotes for the request, if the Worker wants it.
fn quote(engine: &WorkerEngine, request: &Inbound) -> Result<RoleState<Worker>> {
    let node = &engine.node;
    let options = &engine.role.options;
    let mut policy = Policy {
        mints: node.wallet.trusted_mints()?,
        unsound_locks: node.unsound_locks()?,
        has_prover: options.prover.is_some(),
        mailboxes: node.known_oracles.watch_endpoints().borrow().clone().into_iter().collect(),
        places: node.own_places(),
        ..options.policy.clone()
    };
    // A few pages that another Worker has left would otherwise be too small a job for anyone.
    if is_the_rest_of_a_quoted_batch(engine, request) {
        policy.least_price = Amount::ZERO;
    }
    let state = node.with_env(|env| Worker::open(request, &policy, env))?;
    let is_public =
        |target: &Target| node.net.check(&options.address_of(target.url())).map_err(|_| "its target is not public");
    check_hosts(page_terms(&state.machine)?, is_public).map_err(Ignored::Unwanted)?;
    Ok(state)
}

fn page_terms(worker: &Worker) -> Result<&WebRequirements> {
    worker.request().terms.tlsn_requirements.as_ref().ok_or_else(Error::withdrawn)
}

/// Whether the request is for the rest of a batch that this Worker has quoted for.
fn is_the_rest_of_a_quoted_batch(engine: &WorkerEngine, request: &Inbound) -> bool {
    let Ok(request) = Request::read(request, Some(&engine.node.identity)) else { return false };
    request.terms.batch().and_then(|batch| batch.rest_of).is_some_and(|earlier| engine.load(earlier).is_ok())
}
