//! Runs an Oracle: its subscriptions, its tasks and its HTTP endpoint.

mod announce;
mod batch;
mod blobs;
mod counts;
mod endpoint;
mod judge;
mod live_sessions;
mod monitor;
mod notary;
mod open_batch;
mod own_mailbox;
mod public_record;
mod referrals;

use std::collections::{HashSet, VecDeque};
use std::net::SocketAddr;
use std::sync::Arc;

use earnest_evidence::PlaceCoverage;
use earnest_evidence::tlsn::{NotaryKey, NotarySigner};
use earnest_net::{Address, Forbidden};
use earnest_protocol::message::{Factor, MessageType, TOPIC};
use earnest_protocol::oracle::{Oracle, OracleStatus, Outcome, Policy, SessionEnd, Task};
use earnest_protocol::{Ignored, Inbound, Input, MAX_OPEN, Machine, Party, RoleState, RoleStatus};
use futures_util::future::OptionFuture;
use nostr::{EventId, Filter, JsonUtil, Kind, PublicKey};
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, broadcast};
use url::Url;

pub use self::referrals::Referral;

use self::live_sessions::LiveSessions;
use self::open_batch::OpenBatches;
use self::own_mailbox::WithOwnMailbox;
use crate::engine::{Drives, Engine, READY_WAIT, Role};
use crate::groups::MemberRole;
use crate::mailbox::{Bounds, Mailbox};
use crate::node::token;
use crate::places::{IpNet, Locator, NoPlaces, PlaceDatabase};
use crate::witness::Notary;
use crate::{Error, Node, Program, Result, Service};

const MAX_EARLY_CANCELLATIONS: usize = 1024;
const MAX_EARLY_BYTES: usize = 2048;
/// The most sessions of the witness notary at once. Each holds a presentation in memory.
const SESSIONS_AT_ONCE: usize = 32;
const RULINGS_CAUGHT_UP_ON: u32 = 200;
const JUDGEMENTS_AT_ONCE: usize = 4;
/// The NIP-06 account of the witness notary's key.
const NOTARY_ACCOUNT: u16 = 1;

#[derive(Debug, Clone)]
pub struct OracleOptions {
    pub listen: SocketAddr,
    /// Where others reach `listen`. It has to be TLS and public, except on the loopback network.
    pub endpoint: Option<Url>,
    /// Where `/metrics` is served. It shows the Oracle's earnings, so it is not on the endpoint.
    pub metrics_listen: Option<SocketAddr>,
    pub fee_ppm: u32,
    pub min_bid: Option<u64>,
    pub max_bid: Option<u64>,
    /// Whether it announces itself, under this name and description, and publishes its counts for Workers.
    pub is_listed: bool,
    pub name: String,
    pub description: Option<String>,
    /// The most commitments that wait for a selection. Past that, the one that would wait longest gives way.
    pub max_open: usize,
    /// Judges descriptions, and gives the advisory check.
    pub judge: Option<Program>,
    /// The operator judges descriptions, by [`Node::decide`].
    pub is_attended: bool,
    /// Where it looks Workers' addresses up. Each part of a place comes from the first that has it.
    pub places: Vec<PlaceDatabase>,
    /// The proxies in front of `listen` whose `X-Forwarded-For` is believed.
    pub trusted_proxies: Vec<IpNet>,
}

impl OracleOptions {
    pub const DEFAULT_MAX_OPEN: usize = 10_000;

    pub fn listening_on(listen: SocketAddr) -> Self {
        Self {
            listen,
            endpoint: None,
            metrics_listen: None,
            fee_ppm: 0,
            min_bid: None,
            max_bid: None,
            is_listed: true,
            name: String::new(),
            description: None,
            max_open: Self::DEFAULT_MAX_OPEN,
            judge: None,
            is_attended: false,
            places: Vec::new(),
            trusted_proxies: Vec::new(),
        }
    }

    fn factors(&self, node: &Node) -> Vec<Factor> {
        let mut factors = vec![Factor::Tlsn, Factor::Fetch, Factor::Timestamp, Factor::Nonce];
        if !node.settings.trust_list.is_empty() {
            factors.extend([Factor::C2pa, Factor::Gps]);
        }
        if self.judge.is_some() {
            factors.extend([Factor::Oracle, Factor::AiCheck]);
        } else if self.is_attended {
            factors.push(Factor::Oracle);
        }
        factors
    }
}

pub struct RunningOracle {
    pub service: Service<OracleStatus>,
    pub listening_on: SocketAddr,
    pub metrics_on: Option<SocketAddr>,
    pub endpoint: Url,
    pub notary_key: NotaryKey,
    /// The factors that it can judge. It refuses a request with any other.
    pub factors: Vec<Factor>,
    /// What it can tell of a Worker's address, or why it can tell nothing.
    pub places: Result<PlaceCoverage, NoPlaces>,
}

struct OracleRole {
    options: OracleOptions,
    endpoint: Url,
    /// Its relays and its own mailbox.
    sources: Vec<Url>,
    mailbox: Arc<Mailbox>,
    metrics: monitor::Metrics,
    notary: Notary,
    locator: Option<Locator>,
    sessions: Semaphore,
    live_sessions: LiveSessions,
    batches: OpenBatches,
    /// The ids of accepted selections, for the sessions that wait for theirs.
    acceptances: broadcast::Sender<EventId>,
    judgements: Semaphore,
    consultations: Semaphore,
    /// Cancellations that overtook their request.
    early: Mutex<VecDeque<Inbound>>,
}

type OracleEngine = Arc<Engine<OracleRole>>;

impl Node {
    /// Serves the wallet's trusted mints, and carries on with whatever an earlier run left open.
    pub async fn start_oracle(&self, options: OracleOptions) -> Result<RunningOracle> {
        let claim = self.claim_role(Oracle::ROLE)?;
        let (listener, listening_on) = listen(options.listen).await?;
        let (monitoring, metrics_on) =
            OptionFuture::from(options.metrics_listen.map(listen)).await.transpose()?.unzip();
        let endpoint = self.checked_endpoint(options.endpoint.clone(), listening_on)?;
        let notary_secret = self.wallet.seed().account_key(NOTARY_ACCOUNT).to_secret_bytes();
        let signer = NotarySigner::new(&notary_secret).expect("both are secp256k1 keys");
        let notary = Notary::new(signer, &self.identity, self.examiner.roots.clone());
        let notary_key = notary.key();
        let factors = options.factors(self);
        let locator = Locator::new(options.places.clone(), options.trusted_proxies.clone(), &endpoint);
        let places = locator.as_ref().map(Locator::coverage).map_err(|why| *why);
        let mailbox = Arc::new(Mailbox::open(&self.home.join("mailbox.db"), Bounds::default(), self.clock.clone())?);
        let transport = WithOwnMailbox::new(self.transport.clone(), mailbox.clone(), endpoint.clone());
        let relays = transport.all_to_follow();
        let node = self.clone().with_transport(Arc::new(transport));
        self.store.begin_oracle_run()?;
        self.reload_keyring()?;
        let role = OracleRole {
            options,
            mailbox,
            metrics: Default::default(),
            endpoint: endpoint.clone(),
            sources: relays.clone(),
            notary,
            locator: locator.ok(),
            sessions: Semaphore::new(SESSIONS_AT_ONCE),
            live_sessions: LiveSessions::default(),
            batches: OpenBatches::default(),
            acceptances: broadcast::Sender::new(256),
            judgements: Semaphore::new(JUDGEMENTS_AT_ONCE),
            consultations: Semaphore::new(JUDGEMENTS_AT_ONCE),
            early: Mutex::default(),
        };
        let (engine, service) = Engine::start(&node, role, Drives::All);
        let (published, is_published) = tokio::sync::oneshot::channel::<()>();
        if engine.role.options.is_listed {
            engine.spawn(announce::keep_announcing(engine.clone(), announce::signed(&engine)?, published));
            engine.spawn(counts::keep_publishing(node.clone(), relays.clone()));
        } else {
            drop(published);
        }
        engine.spawn(Engine::start(&node, MemberRole, Drives::All).1.run_unwatched());
        engine.spawn(endpoint::serve(engine.clone(), listener));
        if let Some(listener) = monitoring {
            let routes = monitor::routes(engine.clone());
            engine.spawn(async { drop(axum::serve(listener, routes).await) });
        }
        engine.spawn(self.clone().tend_wallet());
        engine.spawn(self.clone().keep_profiles_fresh());

        let clock = self.clock.clone();
        let cancellations =
            Arc::new(move || Filter::new().kind(Kind::EventDeletion).hashtag(TOPIC).since(clock() - MAX_OPEN));
        let filters = vec![cancellations, engine.requests_for(vec![self.public_key()])];
        let announced = async { tokio::time::timeout(READY_WAIT, is_published).await.ok() };
        tokio::join!(engine.follow_inboxes(relays, filters, on_event), announced);
        Ok(RunningOracle {
            service: service.holding(claim),
            listening_on,
            metrics_on,
            endpoint,
            notary_key,
            factors,
            places,
        })
    }

    /// The configured endpoint or else the listening address, if others may connect to it.
    fn checked_endpoint(&self, configured: Option<Url>, listening_on: SocketAddr) -> Result<Url> {
        let not_a_url = |_| Error::BadEndpoint(listening_on.to_string(), Forbidden::NotPublic);
        let endpoint = configured.map_or_else(|| format!("http://{listening_on}").parse(), Ok).map_err(not_a_url)?;
        let check = self.net.network().check(&Address::learnt(endpoint.clone()));
        check.map_err(|why| Error::BadEndpoint(endpoint.origin().ascii_serialization(), why))?;
        Ok(endpoint)
    }
}

/// Binds a listener, and gives the address that it got, which differs for port 0.
pub async fn listen(address: SocketAddr) -> Result<(TcpListener, SocketAddr)> {
    let bound = TcpListener::bind(address).await.and_then(|listener| listener.local_addr().map(|got| (listener, got)));
    bound.map_err(|error| Error::CannotListen(address, error))
}

fn on_event(engine: &OracleEngine, inbound: &Inbound) -> Result<()> {
    let Engine { node, role, .. } = &**engine;
    let received = engine.receive(inbound);
    let Err(Error::NoSuchBounty(id)) = received else { return received };
    let mut early = earnest_store::lock(&role.early);
    match inbound.message_type() {
        MessageType::Cancellation if inbound.event().as_json().len() <= MAX_EARLY_BYTES => {
            early.push_front(inbound.clone());
            early.truncate(MAX_EARLY_CANCELLATIONS);
            Ok(())
        }
        MessageType::Request => {
            node.reload_keyring()?;
            let policy = Policy {
                mints: node.wallet.trusted_mints()?,
                unsound_locks: node.unsound_locks()?,
                fee_ppm: role.options.fee_ppm,
                bids: role.options.min_bid.unwrap_or(0)..=role.options.max_bid.unwrap_or(u64::MAX),
                relays: node.transport.inboxes().to_vec(),
                endpoint: role.endpoint.clone(),
                blossom_servers: node.settings.blossom.clone(),
                notary_key: role.notary.key(),
                factors: role.options.factors(node),
                places: role.place_coverage(),
                has_room: blobs::has_room_for_new_bounties(engine)?,
            };
            let mut state = node.with_env(|env| Oracle::open(inbound, &policy, env))?;
            for cancellation in early.iter().filter(|cancellation| cancellation.bounty_id() == id) {
                state = node.with_env(|env| state.step(Input::Event(cancellation), env)).unwrap_or(state);
            }
            engine.admit(&state, role.options.max_open)?;
            if state.machine.status() == OracleStatus::Committed {
                engine.prepare_to_inspect(&state.machine.request().terms.mint);
            }
            Ok(())
        }
        _ => received,
    }
}

impl OracleRole {
    fn place_coverage(&self) -> PlaceCoverage {
        self.locator.as_ref().map(Locator::coverage).unwrap_or_default()
    }
}

impl Role for OracleRole {
    type Machine = Oracle;
    /// All that concerns an Oracle is sent to its own relays.
    const WATCHES: bool = false;

    fn is_decided_elsewhere(oracle: &Oracle) -> bool {
        matches!(oracle.status(), OracleStatus::Approved { .. } | OracleStatus::Rejected { .. })
    }

    fn parties(oracle: &Oracle) -> Vec<PublicKey> {
        oracle.parties()
    }

    fn all_sources(&self, _: &Node, _: &Oracle) -> Vec<Url> {
        self.sources.clone()
    }

    async fn mailboxes_to_send_to(engine: &OracleEngine, _: &Oracle) -> Vec<Url> {
        vec![engine.role.endpoint.clone()]
    }

    /// A Worker asks for its release or for signature shares, and other Oracles' verdicts count towards a disclosure.
    fn late_correspondents(engine: &Engine<Self>) -> Result<HashSet<PublicKey>> {
        let mut correspondents = HashSet::new();
        for id in engine.node.store.last_ruled(RULINGS_CAUGHT_UP_ON)? {
            if let Ok(state) = engine.load(id) {
                // A Requester's key would bring its selection again, and a Requester also asks over HTTP.
                let requester = state.machine.request().author();
                correspondents.extend(state.machine.parties().into_iter().filter(|party| *party != requester));
            }
        }
        Ok(correspondents)
    }

    fn on_delivered(engine: &OracleEngine, oracle: &Oracle, event: &nostr::Event) {
        if MessageType::of(event) == Some(MessageType::Disclosure) {
            engine.spawn(public_record::complete(engine.clone(), oracle.clone()));
        }
    }

    /// Puts all that a step has to say into the mailbox at once, so that a result and its verdict take one round trip.
    fn on_change(engine: &Engine<Self>, state: &RoleState<Oracle>) {
        let Some(accepted) = state.machine.accepted() else { return };
        let for_the_mailbox = state.outbox.iter().filter(|outgoing| !outgoing.via.is_empty());
        let mut events = Vec::from_iter(for_the_mailbox.map(|outgoing| &outgoing.event));
        // A Requester that reads an approval before its result asks for both again, over the relays.
        events.sort_by_key(|event| MessageType::of(event) == Some(MessageType::Verdict));
        // After a failure, each event is still sent by itself.
        engine.role.mailbox.keep(&events, true).ok();
        engine.role.acceptances.send(accepted.sealed.event.id).ok();
    }

    fn on_status(&self, status: &OracleStatus) {
        self.metrics.stages.get_or_create(&[("stage", RoleStatus::from(status.clone()).stage().into())]).inc();
    }

    async fn perform(engine: &OracleEngine, oracle: &Oracle, task: Task, failures: u32) -> Result<Outcome> {
        let node = &engine.node;
        let accepted = oracle.accepted().ok_or_else(Error::withdrawn);
        match task {
            Task::Inspect(selection) => {
                let sealed = oracle.candidate().ok_or_else(Error::withdrawn)?;
                let fee =
                    sealed.expected_fee(oracle.request(), node.public_key()).filter(|fee| fee.amount.to_u64() > 0);
                let tokens = Vec::from_iter([&sealed.tokens.escrow].into_iter().chain(fee.map(|fee| fee.token)));
                Ok(Outcome::Inspected(selection, node.inspect(&oracle.request().terms.mint, &tokens).await?))
            }
            Task::AwaitSession(selection) => {
                engine.role.live_sessions.await_absence(selection).await;
                Ok(Outcome::Session { selection, end: SessionEnd::NoneCame })
            }
            Task::BankFee => {
                let fee = oracle.fee().ok_or_else(Error::withdrawn)?;
                let redeem_by = fee.locktime - node.settings.timing.margin;
                let key = format!("fee {}", oracle.id());
                node.wallet.collect_fee(&key, token(fee.token.token())?, fee.key.expose(), redeem_by.as_secs()).await?;
                Ok(Outcome::FeeBanked)
            }
            Task::Judge => {
                let began = std::time::Instant::now();
                let outcome = judge::judge(engine, oracle, failures).await?;
                engine.role.metrics.judgement_seconds.observe(began.elapsed().as_secs_f64());
                Ok(outcome)
            }
            Task::Mirror => blobs::mirror(engine, oracle).await.map(|()| Outcome::Mirrored),
            Task::AwaitSpent => {
                if !node.wallet.is_spent(&token(&accepted?.sealed.tokens.escrow)?).await? {
                    return Err(Ignored::Unwanted("the escrow is still unspent").into());
                }
                Ok(Outcome::ReleaseConfirmed)
            }
        }
    }
}
