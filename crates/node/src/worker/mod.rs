//! Runs a Worker: its subscriptions and its tasks.

mod batch;
mod job_slots;
mod listing;
mod outside_prover;
mod own_places;
mod pace;
mod person;
mod prove;
mod quoting;
mod sent;
mod sessions;
mod site_limit;
mod upload;
mod visits;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use earnest_net::Address;
use earnest_protocol::message::{Sealed, Selection};
use earnest_protocol::worker::{HiredBounty, Outcome, Policy, Task, Worker, WorkerStatus};
use earnest_protocol::{Amount, Inbound, Input, KeySecret, Machine, Party, Reason, RoleState};
use futures_util::future::join_all;
use nostr::{Event, JsonUtil, PublicKey};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use self::job_slots::JobSlots;
use self::own_places::PlaceDoubts;
use self::pace::Pace;
pub use self::person::{Assignment, OpenJobs};
use self::prove::Prover;
use self::quoting::on_event;
pub use self::site_limit::{BadSiteLimit, SiteLimit, site_of};
pub use self::visits::Visits;
use crate::engine::{Drives, Engine, Role};
use crate::node::token;
use crate::release::OraclesPart;
use crate::{Error, Node, Program, Result, Service};

/// A selection that finds all slots taken is turned down after this long, before its Oracle would drop the Worker.
const WAIT_FOR_A_SLOT: Duration = Duration::from_secs(earnest_protocol::START_WITHIN - 3);

#[derive(Debug, Clone)]
pub struct WorkerOptions {
    /// Which requests get a quote. Its mints and its prover are filled in from the wallet and from `prover`.
    pub policy: Policy,
    /// The most pages or batches that it is hired for at once. Further requests wait for their quote.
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
    pace: Mutex<Pace>,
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
            pace: Pace::new(options.site_limit).into(),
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

    /// A person waits for an answer to their quote. The daemon's quotes lapse unseen.
    fn follows_cancellations(&self) -> bool {
        !self.is_daemon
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
    let pay = unlock.part_of(escrow.token());
    let oracles_part = OraclesPart::new(pay, unlock);
    let key = format!("redeem {}", worker.id());
    let signers: Vec<_> = secrets.iter().map(KeySecret::expose).collect();
    match node.wallet.redeem_escrow(&key, token(pay)?, oracles_part.release(), &signers).await {
        Ok(Amount::ZERO) => Ok(Outcome::EscrowGone),
        Ok(netted) => Ok(Outcome::Redeemed(netted)),
        Err(earnest_wallet::Error::PastLocktime) => Ok(Outcome::PastLocktime),
        Err(error) => Err(error.into()),
    }
}
