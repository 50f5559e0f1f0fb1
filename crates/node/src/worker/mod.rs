//! Runs a Worker: its subscriptions and its tasks.

mod by_hand;
mod outside;
mod prove;
mod upload;

use std::sync::Arc;

use earnest_net::{Address, Source};
use earnest_protocol::message::MessageType;
use earnest_protocol::worker::{Job, Outcome, Policy, Status, Task, Worker};
use earnest_protocol::{Amount, Ignored, Inbound, Machine};
use nostr::{Event, JsonUtil, PublicKey};
use tokio::sync::Semaphore;
use url::Url;

pub use self::by_hand::Assignment;
use crate::engine::{Drives, Engine, Role};
use crate::node::token;
use crate::{Error, Node, Program, Service};

/// Quoting is free for the one who asks, so the quotes that wait for an answer are bounded.
const MAX_OPEN_QUOTES: usize = 1000;

#[derive(Debug, Clone)]
pub struct WorkerOptions {
    /// Its mints are the wallet's trusted ones, and it has a prover if there is one here, whatever it says.
    pub policy: Policy,
    /// The most sites that are fetched at once. While that many are, nothing is quoted.
    pub max_jobs: usize,
    /// Lets strangers have pages of the operator's own network fetched.
    pub allow_private_targets: bool,
    /// For requests that name outside notaries.
    pub prover: Option<Program>,
}

impl WorkerOptions {
    pub const DEFAULT_MAX_JOBS: usize = 4;

    pub fn trusting(oracles: Vec<PublicKey>) -> Self {
        Self {
            policy: Policy::trusting(oracles),
            max_jobs: Self::DEFAULT_MAX_JOBS,
            allow_private_targets: false,
            prover: None,
        }
    }

    fn address_of(&self, target: &Url) -> Address {
        Address {
            url: target.clone(),
            source: if self.allow_private_targets { Source::Configured } else { Source::Learnt },
        }
    }
}

pub(crate) struct WorkerRole {
    options: WorkerOptions,
    jobs: Semaphore,
    /// Requests that wait for a job to end before they are quoted.
    backlog: Arc<Semaphore>,
    follows_inboxes: bool,
}

type WorkerEngine = Arc<Engine<WorkerRole>>;

impl WorkerRole {
    fn new(options: WorkerOptions) -> Self {
        Self {
            jobs: Semaphore::new(options.max_jobs),
            backlog: Semaphore::new(MAX_OPEN_QUOTES).into(),
            follows_inboxes: true,
            options,
        }
    }
}

impl Node {
    /// Takes web bounties at the wallet's trusted mints, and carries on with whatever an earlier run left open.
    pub async fn start_worker(&self, options: WorkerOptions) -> Result<Service<Status>, Error> {
        let claim = self.claim_role(Worker::ROLE)?;
        let oracles = options.policy.oracles.clone();
        let (engine, service) = Engine::start(self, WorkerRole::new(options), Drives::All);
        engine.spawn(self.clone().tend_wallet());
        engine.follow_inboxes(vec![engine.events_for_us(), engine.requests_for(oracles)], on_event).await;
        Ok(service.holding(claim))
    }
}

fn on_event(engine: &WorkerEngine, inbound: Inbound) -> Result<(), Error> {
    if inbound.message_type() != MessageType::Request {
        return engine.receive(&inbound);
    }
    if engine.role.jobs.available_permits() > 0 {
        return quote(engine, &inbound);
    }
    let place = engine
        .role
        .backlog
        .clone()
        .try_acquire_owned()
        .map_err(|_| Ignored::Unwanted("too many requests are waiting"))?;
    let waiting = engine.clone();
    engine.spawn(async move {
        drop((waiting.role.jobs.acquire().await, place));
        if let Err(reason) = quote(&waiting, &inbound) {
            tracing::debug!("request {} got no quote: {reason}", inbound.query());
        }
    });
    Ok(())
}

fn quote(engine: &WorkerEngine, request: &Inbound) -> Result<(), Error> {
    let (node, options) = (&engine.node, &engine.role.options);
    let policy =
        Policy { mints: node.wallet.trusted_mints()?, has_prover: options.prover.is_some(), ..options.policy.clone() };
    let query = node.with_env(|env| Worker::open(request, &policy, env))?;
    let web = query.machine.request().terms.tlsn_requirements.as_ref();
    let target = web.and_then(|web| web.known_target().ok()).ok_or_else(Error::withdrawn)?;
    node.net
        .network()
        .check(&options.address_of(target.url()))
        .map_err(|_| Ignored::Unwanted("its target is not public"))?;
    engine.admit(&query, MAX_OPEN_QUOTES)
}

impl Role for WorkerRole {
    type Machine = Worker;

    async fn perform(engine: &WorkerEngine, worker: &Worker, task: Task, failures: u32) -> Result<Outcome, Error> {
        let (node, job) = (&engine.node, worker.job().ok_or_else(Error::withdrawn)?);
        match task {
            Task::Inspect => {
                node.inspect(&worker.request().terms.mint, [&job.sealed.escrow_token]).await.map(Outcome::Inspected)
            }
            Task::Prove => {
                let _turn = engine.role.jobs.acquire().await;
                prove::prove(node, &engine.role.options, worker.request(), &job.sealed, failures).await
            }
            Task::Poll(_) => poll(engine, worker, job).await,
            Task::Redeem => {
                let (escrow, preimage, secret) = worker.claim().ok_or_else(Error::withdrawn)?;
                let key = format!("redeem {}", worker.id());
                let netted = node
                    .wallet
                    .redeem_escrow(&key, token(escrow.token())?, &preimage.expose(), secret.expose())
                    .await?;
                Ok(if netted == Amount::ZERO { Outcome::EscrowGone } else { Outcome::Redeemed(netted) })
            }
        }
    }

    fn relays_to_watch(&self, node: &Node, worker: &Worker) -> Vec<Url> {
        let (inboxes, theirs) = (node.transport.inboxes(), &worker.request().relays);
        let others = theirs.iter().filter(|relay| !inboxes.contains(relay));
        others.chain(inboxes.iter().filter(|_| !self.follows_inboxes)).cloned().collect()
    }
}

/// Asks everywhere at once. Whatever fails is asked again at the next poll.
async fn poll(engine: &WorkerEngine, worker: &Worker, job: &Job) -> Result<Outcome, Error> {
    let (node, selection) = (&engine.node, &job.sealed.selection);
    let ask_endpoint = async {
        let id = worker.id().to_string();
        let answer = node.ask_endpoint(selection.commitment.endpoint.clone()?, ["preimage", &id], &node.identity).await;
        let response = answer.inspect_err(|error| tracing::warn!("{error}")).ok()?;
        if let Some(release) = Event::from_json(&response.body).ok().and_then(|event| Inbound::new(event).ok()) {
            engine.receive(&release).ok();
        }
        Some(response.status)
    };
    let relays = selection.relays(worker.request());
    let (status, ()) = tokio::join!(ask_endpoint, engine.catch_up(worker.id(), &relays));
    if status == Some(410) {
        return Ok(Outcome::NoRelease);
    }
    let is_gone = node.now() > selection.locktime
        && node.wallet.is_spent(&token(&job.sealed.escrow_token)?).await.unwrap_or(false);
    Ok(if is_gone { Outcome::EscrowGone } else { Outcome::Polled })
}
