//! Runs a Worker: its subscriptions and its tasks.

mod job_slots;
mod listing;
mod outside_prover;
mod own_places;
mod person;
mod prove;
mod sessions;
mod site_limit;
mod upload;
mod visits;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use earnest_evidence::Target;
use earnest_net::Address;
use earnest_protocol::message::{MessageType, Sealed, Selection};
use earnest_protocol::worker::{HiredBounty, Outcome, Policy, Task, Worker, WorkerStatus};
use earnest_protocol::{Amount, Ignored, Inbound, Input, KeySecret, Machine, Party, Reason, RoleState};
use futures_util::future::join_all;
use nostr::{Event, JsonUtil, PublicKey};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use self::job_slots::JobSlots;
use self::own_places::PlaceDoubts;
pub use self::person::Assignment;
use self::prove::Prover;
pub use self::site_limit::{BadSiteLimit, SiteLimit};
pub use self::visits::Visits;
use crate::engine::{Drives, Engine, Role};
use crate::node::token;
use crate::release::OraclesPart;
use crate::{Error, Node, Program, Result, Service};

/// Quoting is free for the one who asks, so the quotes that wait for an answer are bounded.
const MAX_OPEN_QUOTES: usize = 1000;
/// A selection that finds all slots taken is turned down after this long, before its Oracle would drop the Worker.
const WAIT_FOR_A_SLOT: Duration = Duration::from_secs(earnest_protocol::START_WITHIN - 3);

#[derive(Debug, Clone)]
pub struct WorkerOptions {
    /// Which requests get a quote. Its mints and its prover are filled in from the wallet and from `prover`.
    pub policy: Policy,
    /// The most pages that it is hired for at once. Further requests wait for their quote.
    pub max_jobs: usize,
    /// Lets strangers have pages of the operator's own network fetched.
    pub allow_private_targets: bool,
    /// The program that proves pages for requests that name outside notaries.
    pub prover: Option<Program>,
    /// How often it fetches one site. Requests for a site that is at the limit wait for their quote.
    pub site_limit: Option<SiteLimit>,
    /// Whether it tells the relays that it is online, with its place and its policy.
    pub is_listed: bool,
}

impl WorkerOptions {
    pub const DEFAULT_MAX_JOBS: usize = 4;

    pub fn trusting(oracles: Vec<PublicKey>) -> Self {
        let policy = Policy::trusting(oracles);
        Self {
            policy,
            max_jobs: Self::DEFAULT_MAX_JOBS,
            allow_private_targets: false,
            prover: None,
            site_limit: Some(SiteLimit::DEFAULT),
            is_listed: false,
        }
    }

    pub(crate) fn address_of(&self, target: &Url) -> Address {
        let url = target.clone();
        if self.allow_private_targets { Address::configured(url) } else { Address::learnt(url) }
    }
}

pub(crate) struct WorkerRole {
    options: WorkerOptions,
    slots: Mutex<JobSlots>,
    /// One permit for each slot. A selection that comes late, as from a slow mint, can find none left.
    fetches: Semaphore,
    place_doubts: PlaceDoubts,
    /// The daemon quotes by itself and follows its inboxes all the time. A person's process does neither.
    is_daemon: bool,
}

type WorkerEngine = Arc<Engine<WorkerRole>>;

impl WorkerRole {
    fn new(options: WorkerOptions) -> Self {
        let slots = JobSlots::new(options.max_jobs).into();
        Self {
            slots,
            fetches: Semaphore::new(options.max_jobs),
            place_doubts: PlaceDoubts::default(),
            is_daemon: true,
            options,
        }
    }
}

impl Node {
    /// Takes web bounties at the wallet's trusted mints, and carries on with whatever an earlier run left open.
    pub async fn start_worker(&self, options: WorkerOptions) -> Result<Service<WorkerStatus>> {
        let claim = self.claim_role(Worker::ROLE)?;
        let oracles = options.policy.oracles.clone();
        let (engine, service) = Engine::start(self, WorkerRole::new(options), Drives::All);
        engine.spawn(self.clone().tend_wallet());
        engine.spawn(self.clone().keep_profiles_fresh());
        engine.spawn(self.clone().follow_announcements(oracles.clone()));
        engine.spawn(follow_mailboxes(engine.clone()));
        let filters = vec![engine.requests_for(oracles)];
        let following = engine.follow_inboxes(self.transport.inboxes().to_vec(), filters, on_event);
        tokio::join!(following, own_places::start_learning(&engine));
        // Only now, so that the first listing has the place.
        if engine.role.options.is_listed {
            engine.spawn(listing::keep_listed(self.clone(), engine.role.options.policy.clone()));
        }
        Ok(service.holding(claim))
    }
}

/// Reads each trusted Oracle's mailbox as an inbox once it is known, since a party that its relays limit writes there.
async fn follow_mailboxes(engine: WorkerEngine) {
    let oracles = &engine.role.options.policy.oracles;
    let mut learnt = engine.node.known_oracles.watch_endpoints();
    let mut followed = HashMap::new();
    loop {
        let mut mailboxes = engine.node.known_oracles.endpoints_of(oracles);
        mailboxes.retain(|mailbox| !engine.node.transport.inboxes().contains(mailbox));
        followed.retain(|mailbox, _| mailboxes.contains(mailbox));
        for mailbox in mailboxes {
            followed.entry(mailbox.clone()).or_insert_with(|| {
                let engine = engine.clone();
                let requests = [engine.requests_for(oracles.clone())];
                let following = async move { engine.follow_as_inboxes(&[mailbox], &requests, None, on_event).await };
                AbortOnDropHandle::new(tokio::spawn(following))
            });
        }
        learnt.changed().await.expect("the node, and so the sender, outlives its engine");
    }
}

fn on_event(engine: &WorkerEngine, inbound: &Inbound) -> Result<()> {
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

fn on_request(engine: &WorkerEngine, inbound: &Inbound) -> Result<()> {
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
    let target = known_target(&state.machine)?;
    let visits = Visits { node, options: &engine.role.options, bounty: id, quoted_host: target.server_name() };
    if let Some(time) = visits.limit_reached_until()? {
        if time >= state.machine.expires_at() {
            return Err(Ignored::Unwanted("its site is at the limit for longer than it is open").into());
        }
        // Not in the queue for a slot, where it would hold up the requests for other sites.
        quote_later(engine, request, Duration::from_secs((time - node.now()).as_secs().max(1)));
        return Ok(());
    }
    if !engine.role.slots.lock().take_for_quote(id) {
        return Err(Error::Busy);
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
    let policy = Policy {
        mints: node.wallet.trusted_mints()?,
        unsound_locks: node.unsound_locks()?,
        has_prover: options.prover.is_some(),
        mailboxes: node.known_oracles.watch_endpoints().borrow().clone().into_iter().collect(),
        places: node.own_places(),
        ..options.policy.clone()
    };
    let state = node.with_env(|env| Worker::open(request, &policy, env))?;
    let target = known_target(&state.machine)?;
    node.net.check(&options.address_of(target.url())).map_err(|_| Ignored::Unwanted("its target is not public"))?;
    Ok(state)
}

/// The page as far as the request tells it, which for a private one is its site.
fn known_target(worker: &Worker) -> Result<Target> {
    let web = worker.request().terms.tlsn_requirements.as_ref();
    web.and_then(|web| web.known_target().ok()).ok_or_else(Error::withdrawn)
}

impl Role for WorkerRole {
    type Machine = Worker;

    async fn perform(engine: &WorkerEngine, worker: &Worker, task: Task, failures: u32) -> Result<Outcome> {
        let node = &engine.node;
        let hired = worker.hired().ok_or_else(Error::withdrawn)?;
        match task {
            Task::Inspect => {
                let Sealed { selection, tokens, .. } = &hired.sealed;
                node.known_oracles.learn_from_selection(selection, |oracle| hired.trusted().contains(oracle));
                node.inspect_keysets(&worker.request().terms.mint, &[&tokens.escrow]).await.map(Outcome::Inspected)
            }
            // Only the daemon knows its operator's options.
            Task::Prove if !engine.role.is_daemon => Err(Error::Delayed("its page is left to `earnest work`".into())),
            Task::Prove => {
                let Ok(_slot) = tokio::time::timeout(WAIT_FOR_A_SLOT, engine.role.fetches.acquire()).await else {
                    return Ok(Outcome::CannotProve(Reason::Busy.into()));
                };
                let prover = Prover { node, options: &engine.role.options, request: worker.request(), hired };
                if worker.request().terms.uses_witness_notary() {
                    return sessions::carry_all(engine, prover, failures).await;
                }
                prover.prove(failures).await
            }
            Task::Poll(_) => poll(engine, worker, hired).await,
            Task::Redeem => redeem(node, worker).await,
        }
    }

    /// A person's process would fetch pages under none of the daemon's options.
    fn drives(&self, worker: &Worker) -> bool {
        self.is_daemon || worker.request().terms.tlsn_requirements.is_none()
    }

    fn relays_to_watch(&self, node: &Node, worker: &Worker) -> Vec<Url> {
        let inboxes = node.transport.inboxes();
        let mut relays: Vec<_> = worker.relays().iter().filter(|relay| !inboxes.contains(relay)).cloned().collect();
        if !self.is_daemon {
            relays.extend_from_slice(inboxes);
        }
        relays
    }

    /// The daemon reads its Oracles' mailboxes all the time.
    fn mailboxes_to_watch(&self, worker: &Worker) -> Vec<PublicKey> {
        if self.is_daemon { Vec::new() } else { worker.trusted_oracles() }
    }

    fn parties(worker: &Worker) -> Vec<PublicKey> {
        worker.parties()
    }

    fn all_sources(&self, node: &Node, worker: &Worker) -> Vec<Url> {
        let endpoints = worker.selection().map(Selection::endpoints).unwrap_or_default();
        [worker.relays(), node.transport.inboxes(), &endpoints].concat()
    }

    async fn mailboxes_to_send_to(engine: &WorkerEngine, worker: &Worker) -> Vec<Url> {
        match worker.hired() {
            Some(hired) => hired.sealed.selection.endpoints(),
            None => engine.node.mailboxes_of(&worker.trusted_oracles()).await,
        }
    }

    fn on_change(engine: &Engine<Self>, state: &RoleState<Worker>) {
        let worker = &state.machine;
        let is_a_page = worker.request().terms.tlsn_requirements.is_some();
        if is_a_page && engine.role.slots.lock().follow(worker.id(), &worker.status()) {
            engine.backlog.wake();
        }
        if matches!(worker.status(), WorkerStatus::Unpaid { reason } if reason.is_about_the_place()) {
            engine.role.place_doubts.ask_soon();
        }
    }
}

/// Asks the Oracles' endpoints and the relays for the release, all at once. Whatever fails is asked again at the next poll.
async fn poll(engine: &WorkerEngine, worker: &Worker, hired: &HiredBounty) -> Result<Outcome> {
    let node = &engine.node;
    let selection = &hired.sealed.selection;
    let id = worker.id();
    let awaited = hired.awaited();
    let ask_endpoint = async |oracle: &PublicKey| {
        let endpoint = selection.endpoint_of(*oracle)?.clone();
        let answer = node.ask_endpoint(endpoint, ["preimage", &id.to_string()], &node.identity).await;
        let response = answer.inspect_err(|error| tracing::warn!("{error}")).ok()?;
        if response.status == 410 {
            return engine.step(id, Input::Outcome(Outcome::NoRelease(*oracle))).map(drop).ok();
        }
        engine.receive(&Inbound::new(Event::from_json(&response.body).ok()?).ok()?).ok()
    };
    let relays = selection.all_ways_to(&awaited, worker.request());
    tokio::join!(join_all(awaited.iter().map(ask_endpoint)), engine.fetch_events(id, &relays));
    let is_gone = node.now() > selection.locktime
        && node.wallet.is_spent(&token(&hired.sealed.tokens.escrow)?).await.unwrap_or(false);
    Ok(if is_gone { Outcome::EscrowGone } else { Outcome::Polled })
}

/// Spends the escrow at the mint, with the release and the Worker's own keys.
async fn redeem(node: &Node, worker: &Worker) -> Result<Outcome> {
    let (escrow, unlock, secrets) = worker.claim().ok_or_else(Error::withdrawn)?;
    let oracles_part = OraclesPart::new(escrow.token(), unlock);
    let key = format!("redeem {}", worker.id());
    let signers: Vec<_> = secrets.iter().map(KeySecret::expose).collect();
    match node.wallet.redeem_escrow(&key, token(escrow.token())?, oracles_part.release(), &signers).await {
        Ok(Amount::ZERO) => Ok(Outcome::EscrowGone),
        Ok(netted) => Ok(Outcome::Redeemed(netted)),
        Err(earnest_wallet::Error::PastLocktime) => Ok(Outcome::PastLocktime),
        Err(error) => Err(error.into()),
    }
}
