//! The choice of a mint, a page, a photo and a quorum's page that are paid for, and a bounty that is refunded,
//! played by the code that the commands run.

use std::time::Duration;

use anyhow::{Context, ensure};
use earnest_app::Narrate;
use earnest_directory::{Directory, MintSearch, Scheduler, SyncOptions};
use earnest_evidence::{Area, Evidence, File};
use earnest_node::{Following, Node, Report, Service, Settings, WorkerOptions};
use earnest_protocol::message::EscrowType;
use earnest_protocol::requester::{Ask, Ending, RequesterStatus, Wanted};
use earnest_protocol::{Timing, oracle, worker};
use futures_util::future::{select_all, try_join_all};
use serde::Serialize;

use crate::{Sandbox, Shot};

const FUNDED: u64 = 1000;
const ORACLE_FEE_PPM: u32 = 30_000;
/// Seconds rather than minutes, so that the refund is worth waiting for.
const TIMING: Timing = Timing { skew: 2, margin: 1, release_wait: 30 };
const REFUNDED_BOUNTY_DEADLINE: u64 = 5;
const LONGEST_SCENE: Duration = Duration::from_secs(60);

/// Where the sats are, read from the wallets and from the mint's own books.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Ledger {
    pub funded: u64,
    pub worker: u64,
    /// All three together.
    pub oracle: u64,
    pub requester: u64,
    pub mint_fees: u64,
}

struct Stage<'a> {
    requester: Node,
    worker: Service<worker::WorkerStatus>,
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

    let settings = || Settings { timing: TIMING, ..sandbox.settings() };
    let (worker, mut oracles, mut services) = (sandbox.node("worker", 0, settings()).await?, Vec::new(), Vec::new());
    for name in ["oracle 1", "oracle 2", "oracle 3"] {
        let node = sandbox.node(name, 0, settings()).await?;
        services.push(node.start_oracle(Sandbox::oracle_options(ORACLE_FEE_PPM)).await?.service);
        oracles.push(node);
    }
    let (oracle, keys) = (&oracles[0], Vec::from_iter(oracles.iter().map(Node::public_key)));
    let mut stage = Stage {
        requester: sandbox.node("requester", FUNDED, settings()).await?,
        worker: worker.start_worker(WorkerOptions::trusting(keys.clone())).await?,
        oracles: services,
        say,
    };
    say(&format!(
        "   All trust the first. The Requester tops up {FUNDED} sats; the Worker and three Oracles have none."
    ));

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

    say("\n3. A photo: 100 sats for a picture of the harbour, taken within 1 km of it");
    stage.photo_scene(&sandbox, &worker, oracle.public_key()).await?;

    say("\n4. A quorum: the price again, with 2 of 3 Oracles, of which the third has gone down");
    stage.oracles.pop();
    let ask = sandbox.ask(oracle.public_key(), "/price", &["price=12.50"])?;
    let agreed = stage.scene(Ask { oracles: keys, quorum: 2, ..ask }).await?;
    ensure!(agreed.body() == paid.body() && agreed.answer.versions.len() == 2, "the quorum's bounty was not proven");
    stage.line("Requester", "checked both Oracles' own proofs, which say the same. Neither alone could have paid");

    say("\n5. A false claim: 100 sats for proof that order 1042 is paid");
    let ask =
        Ask { time_allowed: REFUNDED_BOUNTY_DEADLINE, ..sandbox.ask(oracle.public_key(), "/order", &["status=paid"])? };
    let rejected = stage.scene(ask).await?;
    ensure!(matches!(rejected.ending(), Some(Ending::WorkerRefused { .. })), "the false claim was not rejected");
    stage.refund(&rejected).await?;

    // An Oracle saves its small fees up for one swap, and keeps the mint fees that this spares it.
    try_join_all(oracles.iter().map(|oracle| oracle.wallet().recover())).await?;
    let spendable =
        |node: &Node| anyhow::Ok(node.wallet().balances()?.iter().map(|held| held.spendable.to_u64()).sum());
    let mint_fees = FUNDED - sandbox.mint.outstanding().await?;
    let ledger = Ledger {
        funded: FUNDED,
        worker: spendable(&worker)?,
        oracle: oracles.iter().map(spendable).sum::<anyhow::Result<u64>>()?,
        requester: spendable(&stage.requester)?,
        mint_fees,
    };
    let accounted = ledger.worker + ledger.oracle + ledger.requester + ledger.mint_fees;
    say("\nLedger, in sats");
    let rows = [
        ("Worker", ledger.worker),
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

    /// Narrates until the Requester and the Worker have both heard the end.
    async fn scene(&mut self, ask: Ask) -> anyhow::Result<Report> {
        let following = self.requester.ask(ask)?;
        self.narrate(following, false).await
    }

    async fn narrate(&mut self, mut following: Following, mut worker_is_done: bool) -> anyhow::Result<Report> {
        let mut requester_is_done = false;
        let narration = async {
            while !(requester_is_done && worker_is_done) {
                let oracles = select_all(self.oracles.iter_mut().map(|oracle| Box::pin(oracle.next())));
                let (who, what) = tokio::select! {
                    biased;
                    status = following.next() => {
                        requester_is_done = matches!(status, RequesterStatus::Ended { .. });
                        ("Requester", status.narrate())
                    }
                    (Some(update), at, _) = oracles => (["Oracle 1", "Oracle 2", "Oracle 3"][at], update.status.narrate()),
                    Some(update) = self.worker.next(), if !worker_is_done => {
                        worker_is_done = matches!(update.status, worker::WorkerStatus::Paid { .. } | worker::WorkerStatus::Unpaid { .. });
                        ("Worker", update.status.narrate())
                    }
                };
                self.line(who, &what);
            }
        };
        tokio::time::timeout(LONGEST_SCENE, narration).await.context("the bounty did not end")?;
        Ok(self.requester.report(following.id()).await?)
    }

    /// The Worker is a person here, who shares a home with the program.
    async fn photo_scene(&mut self, sandbox: &Sandbox, worker: &Node, oracle: nostr::PublicKey) -> anyhow::Result<()> {
        let area = Some(Area { centre: "53.5436,9.9660".parse()?, radius: "1".parse()? });
        let following = self.requester.ask(sandbox.ask_for(
            oracle,
            Wanted::Photo { area, holds_challenge: false },
            "The harbour",
        ))?;
        let say = self.say;
        let say = |what: &str| say(&format!("   {:<10} {what}", "Worker"));
        let person = async {
            let job = loop {
                if let Some(job) = worker.open_jobs(&[oracle]).await?.pop() {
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
        // The program has seen some of the same steps.
        while futures_util::FutureExt::now_or_never(self.worker.next()).is_some() {}
        Ok(())
    }

    async fn refund(&self, report: &Report) -> anyhow::Result<()> {
        let wait = report.refund_at.context("nothing is locked")? - nostr::Timestamp::now();
        self.line("Requester", &format!("waits {wait} s for the locktime, after which only the mint is needed"));
        let mut following = self.requester.follow(report.query_id).await?;
        let refunded = async {
            loop {
                if let RequesterStatus::Ended { refunded: Some(amount), .. } = following.next().await {
                    return amount;
                }
            }
        };
        let amount = tokio::time::timeout(LONGEST_SCENE, refunded).await.context("the refund did not come")?;
        self.line("Requester", &format!("took back {amount} sats"));
        Ok(())
    }
}
