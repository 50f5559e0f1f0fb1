//! The choice of a mint, a page from two places, a dead Worker that is replaced, a photo, a quorum's page and a false
//! claim, played by the code that the commands run.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, ensure};
use earnest_app::Narrate;
use earnest_directory::{Directory, MintSearch, Scheduler, SyncOptions};
use earnest_evidence::{Area, Evidence, File, Target};
use earnest_node::{Following, Node, OracleOptions, Report, Service, WorkerOptions};
use earnest_protocol::message::EscrowType;
use earnest_protocol::requester::{Ask, Ending, Page, RequesterStatus, Wanted};
use earnest_protocol::{oracle, worker};
use futures_util::future::{select_all, try_join_all};
use nostr::PublicKey;
use serde::Serialize;

use crate::places::{self, IN_GERMANY, IN_JAPAN};
use crate::{Fault, Sandbox, Shot};

const FUNDED: u64 = 1000;
const ORACLE_FEE_PPM: u32 = 30_000;
/// Long enough for a Worker to be stopped between its quote and its selection.
const SLOW_SWAP: Duration = Duration::from_millis(500);
const WORKERS: [&str; 3] = ["Worker 1", "Worker 2", "Worker 3"];
const ORACLES: [&str; 3] = ["Oracle 1", "Oracle 2", "Oracle 3"];
const LONGEST_SCENE: Duration = Duration::from_secs(60);

/// Where the sats are, read from the wallets and from the mint's own books.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Ledger {
    pub funded: u64,
    /// All Workers together.
    pub worker: u64,
    /// All three together.
    pub oracle: u64,
    pub requester: u64,
    pub mint_fees: u64,
}

struct Stage<'a> {
    sandbox: &'a Sandbox,
    requester: Node,
    oracle_keys: Vec<PublicKey>,
    /// Each Worker that has been started, in the order of [`WORKERS`].
    workers: Vec<Node>,
    running_workers: Vec<(&'static str, Service<worker::WorkerStatus>)>,
    oracles: Vec<Service<oracle::OracleStatus>>,
    say: &'a dyn Fn(&str),
}

/// `say` gets the story, a line at a time.
pub async fn play(say: &dyn Fn(&str)) -> anyhow::Result<Ledger> {
    let sandbox = Sandbox::start().await?;
    say(&format!(
        "On this machine: a mint at {} that charges 0.1 sat a proof, two relays, and a shop at {}",
        sandbox.mint_url, sandbox.site.url
    ));
    choose_a_mint(&sandbox, say).await?;

    let mut oracles = Vec::new();
    let mut services = Vec::new();
    for name in ORACLES {
        let node = sandbox.node(name, 0, sandbox.settings()).await?;
        let options = OracleOptions { places: places::for_an_oracle()?, ..Sandbox::oracle_options(ORACLE_FEE_PPM) };
        services.push(node.start_oracle(options).await?.service);
        oracles.push(node);
    }
    let oracle = &oracles[0];
    let mut stage = Stage {
        sandbox: &sandbox,
        requester: sandbox.node("requester", FUNDED, sandbox.settings()).await?,
        oracle_keys: oracles.iter().map(Node::public_key).collect(),
        workers: Vec::new(),
        running_workers: Vec::new(),
        oracles: services,
        say,
    };
    say(&format!(
        "   All trust the first. The Requester tops up {FUNDED} sats; the Workers and three Oracles have none."
    ));
    stage.start_worker(IN_GERMANY).await?;

    say("\n2. A true claim: 100 sats for proof that tea costs 12.50, in an escrow that the Oracle's preimage opens");
    let ask = sandbox.ask(oracle.public_key(), "/price", &["price=12.50"])?;
    let paid = stage.scene(Ask { escrow_type: EscrowType::Htlc, ..ask }).await?;
    stage.line(
        "Requester",
        &format!(
            "checked the proof itself. The shop said: {}",
            paid.body().context("the first bounty was not proven")?
        ),
    );

    if places::are_on_this_machine() {
        say("\n3. Two places: 20 sats for the shop's price in Germany, and 20 for its price in Japan");
        stage.places_scene().await?;
        say("\n4. A dead Worker: the price in Japan again, where Worker 2 dies after it has quoted");
        stage.failover_scene().await?;
    } else {
        say(&format!("\n3 and 4 are left out, as this machine lacks the addresses {IN_GERMANY} and {IN_JAPAN}"));
    }

    say("\n5. A photo: 100 sats for a picture of the harbour, taken within 1 km of it");
    stage.photo_scene().await?;

    say("\n6. A quorum: the price again, with 2 of 3 Oracles, of which the third has gone down");
    stage.oracles.pop();
    let ask = sandbox.ask(oracle.public_key(), "/price", &["price=12.50"])?;
    let agreed = stage.scene(Ask { oracles: stage.oracle_keys.clone(), quorum: 2, ..ask }).await?;
    ensure!(agreed.body() == paid.body() && agreed.answer.versions.len() == 2, "the quorum's bounty was not proven");
    stage.line("Requester", "checked both Oracles' own proofs, which say the same. Neither alone could have paid");

    say("\n7. A false claim: 100 sats for proof that order 1042 is paid");
    let rejected = stage.scene(sandbox.ask(oracle.public_key(), "/order", &["status=paid"])?).await?;
    let is_refunded =
        matches!(rejected.status, RequesterStatus::Ended { ending: Ending::Rejected { .. }, refunded: Some(_) });
    ensure!(is_refunded, "the false claim was not rejected and refunded");

    // An Oracle saves its small fees up for one swap, and keeps the mint fees that this spares it.
    try_join_all(oracles.iter().map(|oracle| oracle.wallet().recover())).await?;
    let spendable =
        |node: &Node| anyhow::Ok(node.wallet().balances()?.iter().map(|held| held.spendable.to_u64()).sum());
    let mint_fees = FUNDED - sandbox.mint.outstanding().await?;
    let ledger = Ledger {
        funded: FUNDED,
        worker: stage.workers.iter().map(spendable).sum::<anyhow::Result<u64>>()?,
        oracle: oracles.iter().map(spendable).sum::<anyhow::Result<u64>>()?,
        requester: spendable(&stage.requester)?,
        mint_fees,
    };
    let accounted = ledger.worker + ledger.oracle + ledger.requester + ledger.mint_fees;
    say("\nLedger, in sats");
    let rows = [
        ("Workers", ledger.worker),
        ("Oracles", ledger.oracle),
        ("Requester", ledger.requester),
        ("Mint fees", mint_fees),
        ("Together", accounted),
        ("Funded", FUNDED),
    ];
    rows.iter().for_each(|(name, sats)| stage.line(name, &format!("{sats:>5}")));
    ensure!(accounted == FUNDED, "the ledger does not add up");
    Ok(ledger)
}

async fn choose_a_mint(sandbox: &Sandbox, say: &dyn Fn(&str)) -> anyhow::Result<()> {
    say("\n1. Choosing a mint: the relays list two under one name");
    let (_listings, directory) =
        (sandbox.list_mints(&sandbox.mint_url).await?, Directory::open(&sandbox.path("requester"))?);
    Scheduler::new(&directory, sandbox.net()?, SyncOptions::from_relays(sandbox.relay_urls()))?.sync_once().await?;
    let mints = directory.list(&MintSearch { holds_escrow: true, ..MintSearch::default() })?;
    for mint in &mints {
        let rating = mint.rating.map_or("its only review is its operator's own".into(), |mean| {
            format!("{} reviews of {mean:.1} stars", mint.reviews)
        });
        say(&format!("   {:.2}  {}  \"{}\": {rating}", mint.score, mint.id, mint.name.as_deref().unwrap_or_default()));
    }
    ensure!(
        mints.len() == 2 && mints[0].id == sandbox.mint_url.to_string(),
        "the impostor was not ranked below the mint"
    );
    say("   A mint is its URL, so the second, which copied the first's name, has none of its reviews.");
    Ok(())
}

impl Stage<'_> {
    fn line(&self, who: &str, what: &str) {
        (self.say)(&format!("   {who:<10} {what}"));
    }

    /// Starts the next Worker at this address, and says where the Oracle puts it.
    async fn start_worker(&mut self, address: IpAddr) -> anyhow::Result<()> {
        let name = WORKERS[self.workers.len()];
        let node = places::moved_to(address, self.sandbox.node(name, 0, self.sandbox.settings()).await?)?;
        self.running_workers.push((name, node.start_worker(WorkerOptions::trusting(self.oracle_keys.clone())).await?));
        if let Some(place) = node.own_places().get(&self.oracle_keys[0]) {
            self.line(name, &format!("starts at {address}, which the Oracle's made-up database puts in {place}"));
        }
        self.workers.push(node);
        Ok(())
    }

    /// A bid for the price that the shop shows to a client in this country.
    fn ask_from(&self, country: &str) -> anyhow::Result<Ask> {
        let target = Target::get(self.sandbox.site.page("/local-price"))?;
        let page = Page { from: country.parse()?, ..Page::public(target, Vec::new()) };
        let ask = self.sandbox.ask_for(self.oracle_keys[0], page.into(), "What does tea cost there?");
        Ok(Ask { bid: 20.into(), tries: 2, ..ask })
    }

    fn tell_price_and_place(&self, report: &Report) -> anyhow::Result<()> {
        let place = report.proven().and_then(|found| found.web.as_ref()?.place);
        let (price, place) = report.body().zip(place).context("no price was proven with its place")?;
        self.line("Requester", &format!("has proof of the price {price}, through a Worker with an address in {place}"));
        Ok(())
    }

    async fn places_scene(&mut self) -> anyhow::Result<()> {
        self.start_worker(IN_JAPAN).await?;
        for country in ["DE", "JP"] {
            let report = self.scene(self.ask_from(country)?).await?;
            self.tell_price_and_place(&report)?;
        }
        Ok(())
    }

    async fn failover_scene(&mut self) -> anyhow::Result<()> {
        self.sandbox.mint_proxy.fail_once("/swap", Fault::Delay(SLOW_SWAP));
        let mut following = self.requester.ask(self.ask_from("JP")?)?;
        let until_chosen = async {
            loop {
                let status = following.next().await;
                self.line("Requester", &status.narrate());
                if matches!(status, RequesterStatus::Locking { .. }) {
                    break;
                }
            }
        };
        tokio::time::timeout(LONGEST_SCENE, until_chosen).await.context("no Worker quoted")?;
        self.running_workers.pop();
        self.line("Worker 2", "is killed");
        self.start_worker(IN_JAPAN).await?;

        let report = self.narrate(following, false).await?;
        ensure!(report.tries.len() == 2, "the dead Worker was not replaced");
        self.tell_price_and_place(&report)?;
        // The later scenes have one Worker.
        self.running_workers.pop();
        Ok(())
    }

    /// Narrates until the Requester and a Worker have both heard the end.
    async fn scene(&mut self, ask: Ask) -> anyhow::Result<Report> {
        let following = self.requester.ask(ask)?;
        self.narrate(following, false).await
    }

    async fn narrate(&mut self, mut following: Following, mut worker_is_done: bool) -> anyhow::Result<Report> {
        let mut requester_is_done = false;
        let narration = async {
            while !(requester_is_done && worker_is_done) {
                let oracles = select_all(self.oracles.iter_mut().map(|oracle| Box::pin(oracle.next())));
                let workers = select_all(
                    self.running_workers
                        .iter_mut()
                        .map(|(name, worker)| Box::pin(async move { Some((*name, worker.next().await?)) })),
                );
                let (who, what) = tokio::select! {
                    biased;
                    status = following.next() => {
                        requester_is_done = matches!(status, RequesterStatus::Ended { .. });
                        ("Requester", status.narrate())
                    }
                    (Some(update), at, _) = oracles => (ORACLES[at], update.status.narrate()),
                    (Some((name, update)), ..) = workers, if !worker_is_done => {
                        // A Worker that has just started also quotes for the requests of earlier scenes.
                        if update.query_id != following.id() {
                            continue;
                        }
                        worker_is_done = matches!(update.status, worker::WorkerStatus::Paid { .. } | worker::WorkerStatus::Unpaid { .. });
                        (name, update.status.narrate())
                    }
                };
                self.line(who, &what);
            }
        };
        tokio::time::timeout(LONGEST_SCENE, narration).await.context("the bounty did not end")?;
        Ok(self.requester.report(following.id()).await?)
    }

    /// The Worker is a person here, who shares a home with the program.
    async fn photo_scene(&mut self) -> anyhow::Result<()> {
        let sandbox = self.sandbox;
        let worker = self.workers[0].clone();
        let oracle = self.oracle_keys[0];
        let area = Some(Area { centre: "53.5436,9.9660".parse()?, radius: "1".parse()? });
        let following = self.requester.ask(sandbox.ask_for(
            oracle,
            Wanted::Photo { area, holds_challenge: false },
            "The harbour",
        ))?;
        let say = self.say;
        let say = |what: &str| say(&format!("   {:<10} {what}", WORKERS[0]));
        let person = async {
            let job = loop {
                if let Some(job) = worker.open_jobs(&[oracle]).await?.requests.pop() {
                    break job;
                }
            };
            let mut assignment = worker.quote(&job, vec![oracle], None).await?;
            assignment
                .until(|status| matches!(status, worker::WorkerStatus::Hired { .. }), |status| say(&status.narrate()))
                .await?;
            for place in ["53.5753,10.0153", "53.5459,9.9695"] {
                let files = vec![File::new(sandbox.camera.take(&Shot::at(place.parse()?))?, "jpg")];
                let found = assignment.check(Evidence { files, ..Evidence::default() }).await?;
                match found.failures.first() {
                    Some(failure) => say(&format!("keeps a first photo back, as {failure}")),
                    None => assignment.submit(found.evidence).await?,
                }
            }
            say(&assignment.until(|_| false, |status| say(&status.narrate())).await?.narrate());
            anyhow::Ok(())
        };
        let (report, ()) = tokio::try_join!(self.narrate(following, true), person)?;
        let km =
            report.proven().and_then(|found| found.photos.first()?.distance_km).context("the photo was not proven")?;
        self.line(
            "Requester",
            &format!("checked the photo itself. Its camera signed a place {km:.2} km from the harbour"),
        );
        Ok(())
    }
}
