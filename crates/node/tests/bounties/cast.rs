use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::Result;
use earnest_app::{BountyFields, Home};
pub use earnest_app::{BountyState, ErrorCode, Stage};
use earnest_evidence::{Area, Coordinates, Evidence, File, Target};
use earnest_node::{
    Assignment, Following, Node, OracleOptions, Program, Report, RunningOracle, Service, Settings, WorkerOptions,
};
use earnest_protocol::message::MessageType;
use earnest_protocol::requester::{Ask, Page, RequesterStatus, Wanted};
use earnest_protocol::{BountyId, Inbound, Timing, worker};
use earnest_sandbox::{ForwardProxy, MintConfig, Sandbox, Shot, StandInProver, skip_ahead};
pub use earnest_sandbox::{eventually, until_true};
use earnest_wallet::{SendAmount, SendRequest};
use itertools::Itertools;
use nostr::{Event, JsonUtil};

pub const FUNDED: u64 = 1000;
/// 3 sats on a bid of 100.
pub const FEE_PPM: u32 = 30_000;
/// For tests that wait for a mint's own locktime.
pub const BRIEF: Timing = Timing { skew: 2, margin: 1, release_wait: 1 };

pub struct Cast {
    pub sandbox: Sandbox,
    pub requester: Node,
    pub worker: Node,
    pub oracle: Node,
}

pub struct Daemons {
    pub worker: Service<worker::WorkerStatus>,
    pub oracle: RunningOracle,
}

pub async fn until<S>(service: &mut Service<S>, wanted: impl Fn(&S) -> bool) -> Result<S> {
    eventually(async {
        loop {
            let status = service.next().await.unwrap().status;
            if wanted(&status) {
                return status;
            }
        }
    })
    .await
}

/// Waits for a status of the Requester's.
pub async fn reached(following: &mut Following, wanted: impl Fn(&RequesterStatus) -> bool) -> Result<()> {
    eventually(async { while !wanted(&following.next().await) {} }).await
}

/// Skips these seconds one by one, so that what is sent at intervals, such as a ping, arrives in between.
pub async fn hurry_through(seconds: u64) {
    for _ in 0..seconds {
        skip_ahead(1).await;
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

pub fn is_a(event: &Event, wanted: MessageType) -> bool {
    Inbound::new(event.clone()).is_ok_and(|inbound| inbound.message_type() == wanted)
}

pub fn home(node: &Node) -> Home {
    Home::of_node(node)
}

pub fn keys_of(node: &Node) -> nostr::Keys {
    earnest_node::identity(node.wallet())
}

pub fn spendable(node: &Node) -> u64 {
    node.wallet().balances().unwrap().iter().map(|held| held.spendable.to_u64()).sum()
}

/// How many seconds a node's clock is ahead.
pub struct Clock(Arc<AtomicU64>);

impl Clock {
    pub fn advance(&self, seconds: u64) {
        self.0.fetch_add(seconds, Ordering::Relaxed);
    }
}

pub fn with_a_hand_on_the_clock(node: &Node) -> (Node, Clock) {
    let ahead = Arc::new(AtomicU64::new(0));
    let clock = Clock(ahead.clone());
    (node.clone().with_clock(Arc::new(move || nostr::Timestamp::now() + ahead.load(Ordering::Relaxed))), clock)
}

/// The node with a clock that is this many seconds ahead.
pub fn later(node: &Node, seconds: u64) -> Node {
    let (node, clock) = with_a_hand_on_the_clock(node);
    clock.advance(seconds);
    node
}

pub fn harbour() -> Coordinates {
    "53.5436,9.9660".parse().unwrap()
}

pub fn files(files: impl IntoIterator<Item = Vec<u8>>) -> Evidence {
    Evidence { files: files.into_iter().map(|bytes| File::new(bytes, "")).collect(), ..Evidence::default() }
}

/// A job for a person, from the moment that the pay is locked.
pub struct Hired {
    pub assignment: Assignment,
    pub following: Following,
}

impl Hired {
    pub async fn outcome(&mut self) -> Result<(Report, worker::WorkerStatus)> {
        let both = async { tokio::try_join!(self.following.outcome(|_| {}), self.assignment.until(|_| false, |_| {})) };
        Ok(eventually(both).await??)
    }
}

impl Cast {
    pub async fn new() -> Result<Self> {
        Self::with(MintConfig::default(), |_| {}).await
    }

    pub async fn with(mint: MintConfig, change: impl FnOnce(&mut Settings)) -> Result<Self> {
        let sandbox = Sandbox::with_mint(mint).await?;
        let mut settings = sandbox.settings();
        change(&mut settings);
        Ok(Self {
            requester: sandbox.node("requester", FUNDED, settings.clone()).await?,
            worker: sandbox.node("worker", 0, settings.clone()).await?,
            oracle: sandbox.node("oracle", 0, settings).await?,
            sandbox,
        })
    }

    pub async fn brief() -> Result<Self> {
        Self::with(MintConfig::default(), |settings| settings.timing = BRIEF).await
    }

    pub fn reopen(&self, home: &str, settings: Settings) -> Result<Node> {
        Ok(Node::open(&self.sandbox.path(home), self.sandbox.net()?, settings)?)
    }

    /// The home as a node whose every connection goes through the proxy.
    pub fn behind(&self, proxy: &ForwardProxy, node: &Node, home: &str) -> Result<Node> {
        let net = self.sandbox.net()?.with_proxies(proxy.as_socks());
        Ok(Node::open(&self.sandbox.path(home), net, node.settings().clone())?)
    }

    pub fn worker_options(&self) -> WorkerOptions {
        WorkerOptions::trusting(vec![self.oracle.public_key()])
    }

    /// The script finds a folder of its own, `judge`, in `$0`.
    pub fn program(&self, script: &str) -> Result<Program> {
        let folder = self.sandbox.path("judge");
        std::fs::create_dir_all(&folder)?;
        Ok(shlex::try_join(["sh", "-c", script, &folder.to_string_lossy()])?.parse()?)
    }

    pub fn judging_by(&self, script: &str) -> Result<OracleOptions> {
        Ok(OracleOptions { judge: Some(self.program(script)?), ..Sandbox::oracle_options(0) })
    }

    pub async fn daemons(&self) -> Result<Daemons> {
        Ok(Daemons {
            worker: self.worker.start_worker(self.worker_options()).await?,
            oracle: self.oracle.start_oracle(Sandbox::oracle_options(FEE_PPM)).await?,
        })
    }

    /// The Oracle's commitments name its endpoint, so it comes back on the same port.
    pub async fn oracle_again(&self, listen: std::net::SocketAddr) -> Result<RunningOracle> {
        let options = OracleOptions { listen, ..Sandbox::oracle_options(FEE_PPM) };
        let started = eventually(async {
            loop {
                match self.oracle.start_oracle(options.clone()).await {
                    Err(earnest_node::Error::CannotListen(..)) => tokio::task::yield_now().await,
                    started => break started,
                }
            }
        });
        Ok(started.await??)
    }

    /// With an outside prover the Worker hands in a result of its own, and all events go over the relays.
    pub fn prover(&self) -> Result<StandInProver> {
        StandInProver::start(&self.sandbox.path("prover"), self.sandbox.net()?, 0)
    }

    pub async fn worker_with(&self, prover: &StandInProver) -> Result<Service<worker::WorkerStatus>> {
        let options = WorkerOptions { prover: Some(prover.command.parse()?), ..self.worker_options() };
        Ok(self.worker.start_worker(options).await?)
    }

    pub async fn daemons_with(&self, prover: &StandInProver) -> Result<Daemons> {
        let worker = self.worker_with(prover).await?;
        Ok(Daemons { worker, oracle: self.oracle.start_oracle(Sandbox::oracle_options(FEE_PPM)).await? })
    }

    /// One try at a page that this prover's notary is to sign.
    pub fn ask_of(&self, prover: &StandInProver, path: &str) -> Ask {
        let target = Target::get(self.sandbox.site.page(path)).unwrap();
        let page = Page { notary_keys: vec![prover.notary_key], ..Page::public(target, Vec::new()) };
        Ask { tries: 1, ..self.ask_for(page.into()) }
    }

    /// Each event that was sent to a relay or is in the Oracle's mailbox, once.
    pub fn events(&self) -> Vec<Event> {
        let mailbox = rusqlite::Connection::open(self.sandbox.path("oracle/mailbox.db")).unwrap();
        let mut query = mailbox.prepare("SELECT json FROM events").unwrap();
        let kept = query.query_map([], |row| row.get::<_, String>(0)).unwrap();
        let kept = kept.map(|json| Event::from_json(json.unwrap()).unwrap());
        self.sandbox.relays.iter().flat_map(|relay| relay.seen()).chain(kept).unique_by(|event| event.id).collect()
    }

    /// Bounties whose money is locked for an Oracle and a Worker that have gone, so that only the locktime frees it.
    pub async fn stranded<const N: usize>(&self) -> Result<[Report; N]> {
        let oracle = self.oracle.start_oracle(Sandbox::oracle_options(FEE_PPM)).await?;
        let mut asked = [(); N].map(|()| self.requester.ask(Ask { time_allowed: 8, ..self.ask("/price") }).unwrap());
        for following in &mut asked {
            reached(following, |status| matches!(status, RequesterStatus::Committed { .. })).await?;
        }
        drop(oracle);
        for following in &asked {
            self.puppet_quotes(following.id()).await?;
        }
        let mut reports = Vec::new();
        for mut following in asked {
            reached(&mut following, |status| matches!(status, RequesterStatus::Selected { .. })).await?;
            reports.push(self.requester.report(following.id()).await?);
        }
        Ok(reports.try_into().unwrap())
    }

    pub fn ask(&self, path: &str) -> Ask {
        self.sandbox.ask(self.oracle.public_key(), path, &[]).unwrap()
    }

    pub fn ask_for(&self, wanted: Wanted) -> Ask {
        self.sandbox.ask_for(self.oracle.public_key(), wanted, "The harbour")
    }

    /// A bounty for the price, as a user gives it, with these fields on top.
    pub fn order(&self, fields: serde_json::Value) -> BountyFields {
        let mut order = serde_json::json!({
            "url": self.sandbox.site.page("/price"),
            "bid": 100,
            "oracles": [self.oracle.public_key()],
            "visibility": "requester_only",
        });
        order.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        serde_json::from_value(order).unwrap()
    }

    /// Posts as the API does.
    pub async fn post(&self, fields: &BountyFields) -> earnest_app::Result<earnest_app::Bounty> {
        home(&self.requester).post(fields, &[], rand::random::<u128>().to_string()).await
    }

    pub fn database(&self, home: &str) -> Result<rusqlite::Connection> {
        Ok(rusqlite::Connection::open(self.sandbox.path(home).join("bounties.db"))?)
    }

    /// How many calls the mint has had on this path since the last look at any.
    pub fn mint_calls(&self, path: &str) -> usize {
        self.sandbox.mint_proxy.take_calls().iter().filter(|call| call.path == path).count()
    }

    /// Within a kilometre of the harbour.
    pub fn ask_for_a_photo(&self) -> Ask {
        let area = Some(Area { centre: harbour(), radius: "1".parse().unwrap() });
        self.ask_for(Wanted::Photo { area, holds_challenge: false })
    }

    pub fn photo(&self) -> Vec<u8> {
        self.sandbox.camera.take(&Shot::at(harbour())).unwrap()
    }

    pub async fn hire(&self, ask: Ask) -> Result<Hired> {
        self.hire_for(self.requester.ask(ask)?, vec![self.oracle.public_key()]).await
    }

    pub async fn hire_for(&self, following: Following, oracles: Vec<nostr::PublicKey>) -> Result<Hired> {
        let hiring = async {
            let job = loop {
                if let Some(job) = self.worker.open_job(following.id()).await? {
                    break job;
                }
            };
            let mut assignment = self.worker.quote(&job, oracles, None).await?;
            let status =
                assignment.until(|status| matches!(status, worker::WorkerStatus::Hired { .. }), |_| {}).await?;
            anyhow::ensure!(matches!(status, worker::WorkerStatus::Hired { .. }), "{status:?}");
            Ok(assignment)
        };
        Ok(Hired { assignment: eventually(hiring).await??, following })
    }

    pub async fn outcome(&self, ask: Ask) -> Result<Report> {
        Ok(eventually(self.requester.ask(ask)?.outcome(|_| {})).await??)
    }

    /// Waits for the mint's locktime, and gives what came back.
    pub async fn refund(&self, id: BountyId) -> Result<u64> {
        let mut following = self.requester.follow(id).await?;
        eventually(async {
            loop {
                if let RequesterStatus::Ended { refunded: Some(amount), .. } = following.next().await {
                    return amount.to_u64();
                }
            }
        })
        .await
    }

    /// What the Requester, the Worker and the Oracle hold. Together it has to be all that the mint owes, and each has
    /// to be able to spend its part.
    pub async fn ledger(&self) -> Result<[u64; 3]> {
        self.ledger_of([&self.requester, &self.worker, &self.oracle]).await
    }

    pub async fn ledger_of<const N: usize>(&self, nodes: [&Node; N]) -> Result<[u64; N]> {
        self.ledger_besides(0, nodes).await
    }

    /// As [`Self::ledger_of`], while this many sats wait for their locktime.
    pub async fn ledger_besides<const N: usize>(&self, locked: u64, nodes: [&Node; N]) -> Result<[u64; N]> {
        for node in nodes {
            node.wallet().recover().await?;
        }
        let held = nodes.map(spendable);
        assert_eq!(held.iter().sum::<u64>() + locked, self.sandbox.mint.outstanding().await?);
        let issuer = self.sandbox.issuer()?;
        for (node, held) in nodes.into_iter().zip(held).filter(|(_, held)| *held > 0) {
            let sent = node
                .wallet()
                .send(&SendRequest { amount: SendAmount::All, ..SendRequest::sats(&self.sandbox.mint_url, 0) })
                .await?;
            assert_eq!(issuer.spend(sent.token().unwrap()).await?, held);
        }
        Ok(held)
    }
}

impl Daemons {
    /// The Worker's pay, or why there is none.
    pub async fn pay(&mut self) -> Result<Result<u64, String>> {
        Ok(
            match until(&mut self.worker, |status| {
                matches!(status, worker::WorkerStatus::Paid { .. } | worker::WorkerStatus::Unpaid { .. })
            })
            .await?
            {
                worker::WorkerStatus::Paid { amount } => Ok(amount.to_u64()),
                worker::WorkerStatus::Unpaid { reason } => Err(reason.to_string()),
                _ => unreachable!(),
            },
        )
    }
}
