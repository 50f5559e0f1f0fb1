//! Runs a Worker: its subscriptions and its tasks.

mod by_hand;
mod outside;
mod prove;
mod upload;

use std::sync::Arc;

use earnest_net::{Address, Source};
use earnest_protocol::message::MessageType;
use earnest_protocol::worker::{Job, Outcome, Policy, Status, Task, Unlock, Worker};
use earnest_protocol::{Amount, Hash32, Ignored, Inbound, Input, KeySecret, Machine, Party};
use earnest_wallet::Release;
use futures_util::future::join_all;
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
        let filters = vec![engine.events_for_us(), engine.requests_for(oracles)];
        engine.follow_inboxes(self.transport.inboxes().to_vec(), filters, on_event).await;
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
    node.net.check(&options.address_of(target.url())).map_err(|_| Ignored::Unwanted("its target is not public"))?;
    engine.admit(&query, MAX_OPEN_QUOTES)
}

impl Role for WorkerRole {
    type Machine = Worker;

    async fn perform(engine: &WorkerEngine, worker: &Worker, task: Task, failures: u32) -> Result<Outcome, Error> {
        let (node, job) = (&engine.node, worker.job().ok_or_else(Error::withdrawn)?);
        match task {
            Task::Inspect => {
                node.inspect(&worker.request().terms.mint, [&job.sealed.tokens.escrow]).await.map(Outcome::Inspected)
            }
            // Only the daemon knows its operator's options.
            Task::Prove if !engine.role.follows_inboxes => {
                Err(Error::Delayed("its page is left to `earnest work`".into()))
            }
            Task::Prove => {
                let _turn = engine.role.jobs.acquire().await;
                prove::Prover { node, options: &engine.role.options, request: worker.request(), job }
                    .prove(failures)
                    .await
            }
            Task::Poll(_) => poll(engine, worker, job).await,
            Task::Redeem => redeem(node, worker).await,
        }
    }

    /// A person's process would fetch pages under none of the daemon's options.
    fn drives(&self, worker: &Worker) -> bool {
        self.follows_inboxes || worker.request().terms.tlsn_requirements.is_none()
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
    let (id, awaited) = (worker.id(), job.awaited());
    let ask_endpoint = async |oracle: &PublicKey| {
        let endpoint = selection.commitment(*oracle)?.endpoint.clone()?;
        let answer = node.ask_endpoint(endpoint, ["preimage", &id.to_string()], &node.identity).await;
        let response = answer.inspect_err(|error| tracing::warn!("{error}")).ok()?;
        if response.status == 410 {
            return engine.step(id, Input::Outcome(Outcome::NoRelease(*oracle))).map(drop).ok();
        }
        engine.receive(&Inbound::new(Event::from_json(&response.body).ok()?).ok()?).ok()
    };
    let relays = selection.all_ways_to(&awaited, worker.request());
    tokio::join!(join_all(awaited.iter().map(ask_endpoint)), engine.catch_up(id, &relays));
    let is_gone = node.now() > selection.locktime
        && node.wallet.is_spent(&token(&job.sealed.tokens.escrow)?).await.unwrap_or(false);
    Ok(if is_gone { Outcome::EscrowGone } else { Outcome::Polled })
}

async fn redeem(node: &Node, worker: &Worker) -> Result<Outcome, Error> {
    let (escrow, unlock, secrets) = worker.claim().ok_or_else(Error::withdrawn)?;
    let (digests, signatures_on);
    let release = match unlock {
        Unlock::Preimage(preimage) => Release::Preimage(preimage.expose()),
        Unlock::Signatures(by_signer) => {
            digests = escrow.token().digests();
            signatures_on = |secret: &[u8]| {
                let at = digests.iter().position(|digest| *digest == Hash32::of(secret));
                by_signer.iter().filter_map(|signatures| signatures.get(at?)).map(ToString::to_string).collect()
            };
            Release::Signatures(&signatures_on)
        }
    };
    let (key, signers) = (format!("redeem {}", worker.id()), Vec::from_iter(secrets.iter().map(KeySecret::expose)));
    let netted = node.wallet.redeem_escrow(&key, token(escrow.token())?, release, &signers).await?;
    Ok(if netted == Amount::ZERO { Outcome::EscrowGone } else { Outcome::Redeemed(netted) })
}
