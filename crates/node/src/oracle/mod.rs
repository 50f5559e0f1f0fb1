//! Runs an Oracle: its subscriptions, its tasks and its HTTP endpoint.

mod blobs;
mod endpoint;
mod witness;

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError};

use earnest_evidence::tlsn::{NotaryKey, NotarySigner};
use earnest_net::Address;
use earnest_protocol::message::{MessageType, Presentation, TOPIC};
use earnest_protocol::oracle::{Case, Oracle, Outcome, Policy, Status, Task};
use earnest_protocol::{Ignored, Inbound, Input, MAX_OPEN, Machine};
use nostr::{Filter, JsonUtil, Kind};
use tokio::{net::TcpListener, sync::Semaphore};
use url::Url;

use crate::engine::{Drives, Engine, Role};
use crate::evidence::presentation_of;
use crate::node::token;
use crate::{Error, Node, Service};

const MAX_EARLY_CANCELLATIONS: usize = 1024;
const MAX_EARLY_BYTES: usize = 2048;
/// Each holds a presentation in memory.
const SESSIONS_AT_ONCE: usize = 32;
const JUDGEMENTS_AT_ONCE: usize = 4;
/// The NIP-06 account of the witness notary's key.
const NOTARY_ACCOUNT: u16 = 1;

#[derive(Debug, Clone)]
pub struct OracleOptions {
    pub listen: SocketAddr,
    /// Where others reach `listen`. It has to be TLS and public, except on the loopback network.
    pub endpoint: Option<Url>,
    pub fee_ppm: u32,
    /// The most commitments that wait for a selection. Past that, the one that would wait longest gives way.
    pub max_open: usize,
}

impl OracleOptions {
    pub const DEFAULT_MAX_OPEN: usize = 10_000;

    pub fn listening_on(listen: SocketAddr) -> Self {
        Self { listen, endpoint: None, fee_ppm: 0, max_open: Self::DEFAULT_MAX_OPEN }
    }
}

pub struct RunningOracle {
    pub service: Service<Status>,
    pub listening_on: SocketAddr,
    pub endpoint: Url,
    pub notary_key: NotaryKey,
}

struct OracleRole {
    options: OracleOptions,
    endpoint: Url,
    notary: NotarySigner,
    sessions: Arc<Semaphore>,
    judgements: Semaphore,
    /// Cancellations that overtook their request.
    early: Mutex<VecDeque<Inbound>>,
}

type OracleEngine = Arc<Engine<OracleRole>>;

impl Node {
    /// Serves the wallet's trusted mints, and carries on with whatever an earlier run left open.
    pub async fn start_oracle(&self, options: OracleOptions) -> Result<RunningOracle, Error> {
        let claim = self.claim_role(Oracle::ROLE)?;
        let cannot_listen = |error| Error::CannotListen(options.listen, error);
        let listener = TcpListener::bind(options.listen).await.map_err(cannot_listen)?;
        let listening_on = listener.local_addr().map_err(cannot_listen)?;
        let own_address = || {
            format!("http://{listening_on}")
                .parse()
                .map_err(|_| Error::BadEndpoint(listening_on.to_string(), earnest_net::Forbidden::NotPublic))
        };
        let endpoint = options.endpoint.clone().map_or_else(own_address, Ok)?;
        self.net
            .network()
            .check(&Address::learnt(endpoint.clone()))
            .map_err(|why| Error::BadEndpoint(endpoint.origin().ascii_serialization(), why))?;

        let notary = NotarySigner::new(&self.wallet.seed().account_key(NOTARY_ACCOUNT).to_secret_bytes())
            .expect("both are secp256k1 keys");
        let notary_key = notary.key();
        let (sessions, judgements) = (Semaphore::new(SESSIONS_AT_ONCE).into(), Semaphore::new(JUDGEMENTS_AT_ONCE));
        let role =
            OracleRole { options, endpoint: endpoint.clone(), notary, sessions, judgements, early: Mutex::default() };
        let (engine, service) = Engine::start(self, role, Drives::All);
        engine.spawn(endpoint::serve(engine.clone(), listener));
        engine.spawn(self.clone().tend_wallet());

        let clock = self.clock.clone();
        let cancellations =
            Arc::new(move || Filter::new().kind(Kind::EventDeletion).hashtag(TOPIC).since(clock() - MAX_OPEN));
        engine
            .follow_inboxes(
                vec![cancellations, engine.requests_for(vec![self.public_key()]), engine.events_for_us()],
                on_event,
            )
            .await;
        Ok(RunningOracle { service: service.holding(claim), listening_on, endpoint, notary_key })
    }
}

fn on_event(engine: &OracleEngine, inbound: Inbound) -> Result<(), Error> {
    let (Engine { node, role, .. }, received) = (&**engine, engine.receive(&inbound));
    let Err(Error::NoSuchBounty(id)) = received else { return received };
    let mut early = role.early.lock().unwrap_or_else(PoisonError::into_inner);
    match inbound.message_type() {
        MessageType::Cancellation if inbound.event().as_json().len() <= MAX_EARLY_BYTES => {
            early.push_front(inbound);
            early.truncate(MAX_EARLY_CANCELLATIONS);
            Ok(())
        }
        MessageType::Request => {
            let policy = Policy {
                mints: node.wallet.trusted_mints()?,
                fee_ppm: role.options.fee_ppm,
                relays: node.transport.inboxes().to_vec(),
                endpoint: role.endpoint.clone(),
                notary_key: role.notary.key(),
            };
            let mut query = node.with_env(|env| Oracle::open(&inbound, &policy, env))?;
            for cancellation in early.iter().filter(|cancellation| cancellation.query() == id) {
                query = node.with_env(|env| query.step(Input::Event(cancellation), env)).unwrap_or(query);
            }
            engine.admit(&query, role.options.max_open)
        }
        _ => received,
    }
}

impl Role for OracleRole {
    type Machine = Oracle;

    async fn perform(engine: &OracleEngine, oracle: &Oracle, task: Task, _failures: u32) -> Result<Outcome, Error> {
        let (node, case) = (&engine.node, oracle.case().ok_or_else(Error::withdrawn));
        match task {
            Task::Inspect(selection) => {
                let job = oracle.candidate().ok_or_else(Error::withdrawn)?;
                let tokens = [&job.escrow_token]
                    .into_iter()
                    .chain(job.fee_token.iter().filter(|_| job.selection.commitment.fee_sats.to_u64() > 0));
                Ok(Outcome::Inspected(
                    selection,
                    node.inspect(&oracle.request().terms.mint, tokens.collect::<Vec<_>>()).await?,
                ))
            }
            Task::BankFee => {
                let case = case?;
                let (fee, secret) = case.fee().ok_or_else(Error::withdrawn)?;
                let redeem_by = case.job.selection.locktime - node.settings.timing.margin;
                node.wallet
                    .collect_fee(
                        &format!("fee {}", oracle.id()),
                        token(fee.token())?,
                        secret.expose(),
                        redeem_by.as_secs(),
                    )
                    .await?;
                Ok(Outcome::FeeBanked)
            }
            Task::Judge => judge(engine, oracle, case?).await.map(Outcome::Judged),
            Task::AwaitSpent => match node.wallet.is_spent(&token(&case?.job.escrow_token)?).await? {
                true => Ok(Outcome::ReleaseConfirmed),
                false => Err(Ignored::Unwanted("the escrow is still unspent").into()),
            },
        }
    }

    /// All that concerns an Oracle is sent to its own relays.
    fn relays_to_watch(_: &Node, _: &Oracle) -> Vec<Url> {
        Vec::new()
    }
}

/// The codes of the checks that fail. The terms come from the stored request and selection, never from the result.
async fn judge(engine: &OracleEngine, oracle: &Oracle, case: &Case) -> Result<Vec<String>, Error> {
    let node = &engine.node;
    let (result, claim) =
        case.result().zip(case.job.claim(oracle.request(), node.settings.timing)).ok_or_else(Error::withdrawn)?;
    // Its one blob is kept before an approval, so that the Requester can have it whatever the Worker deletes.
    match (result.attachments(), result.presentation()) {
        ([], _) => {}
        ([only], Some(Presentation::Attached(..))) if only.size <= blobs::MAX_WEB_BLOB => {
            if let Err(unusable) = blobs::keep(engine, oracle.id(), only).await? {
                return Ok(vec![unusable.into()]);
            }
        }
        _ => return Ok(vec!["unexpected_attachment".into()]),
    }
    let _turn = engine.role.judgements.acquire().await;
    let kept = async |attachment| blobs::keep(engine, oracle.id(), &attachment).await;
    let mut codes: Vec<_> = match presentation_of(result, kept).await? {
        Ok(presentation) => {
            node.check(claim, presentation).await?.failures.iter().map(|failure| failure.code().to_owned()).collect()
        }
        Err(unusable) => vec![unusable.into()],
    };
    codes.dedup();
    Ok(codes)
}
