//! Whole bounties: one against its bare swaps, many at once, and before a crowded Oracle.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use earnest_evidence::{WebClaim, tlsn::Roots};
use earnest_net::relay::{Relays, Transport};
use earnest_protocol::requester::{Ask, Requester};
use earnest_protocol::{Env, Timing};
use earnest_sandbox::{Issuer, MadeUpSession, Outside, Sandbox};
use futures_util::{StreamExt, TryStreamExt, future::try_join_all, stream};
use rand::{SeedableRng, rngs::StdRng};
use serde_json::{Value, json};

use crate::home::{Home, Running, text};
use crate::measure::{cpu_of, median, peak_megabytes};
use crate::server::Api;

const ROUNDS: usize = 31;
const AT_ONCE: usize = 200;
const OPEN_QUERIES: usize = 10_000;

struct Market {
    sandbox: Sandbox,
    requester: Home,
    oracle_home: Home,
    worker: Running,
    oracle: Running,
    ready: Value,
}

fn start_oracle(home: &Home, address: &str) -> Result<Running> {
    let room = (2 * OPEN_QUERIES).to_string();
    home.start(&["oracle", "--listen", address, "--fee-ppm", "30000", "--max-open", &room])
}

impl Market {
    /// At the sandbox's own mint unless another is named.
    async fn open(mint: Option<&str>) -> Result<Self> {
        let sandbox = Sandbox::start().await?;
        let mint = mint.map_or(sandbox.mint.url.to_string(), str::to_owned);
        let home = async |name| Home::new(&sandbox, name, &mint).await;
        let (requester, worker, oracle_home) = (home("requester").await?, home("worker").await?, home("oracle").await?);
        requester.json(&["wallet", "topup", "50000"]).await?;
        let mut oracle = start_oracle(&oracle_home, "127.0.0.1:0")?;
        let ready = oracle.next().await?;
        let mut worker = worker.start(&["work", "--oracle", &text(&ready["pubkey"])])?;
        worker.next().await?;
        Ok(Self { sandbox, requester, oracle_home, worker, oracle, ready })
    }

    /// From starting `ask` to the Worker's pay, and from the Oracle's having the result to its verdict.
    async fn one(&mut self, page: &str, more: &[&str]) -> Result<[Duration; 2]> {
        let (url, key, began) = (self.sandbox.site.page(page), text(&self.ready["pubkey"]), Instant::now());
        let ask =
            [&["ask", url.as_str(), "--bid", "100", "--oracle", &key, "--visibility", "requester_only"], more].concat();
        let paid = async { self.worker.until("paid").await.map(|_| began.elapsed()) };
        let judged = async {
            let judging = self.oracle.until("judging").await.map(|_| Instant::now())?;
            self.oracle.until("approved").await.map(|_| judging.elapsed())
        };
        let (_, paid, judged) = tokio::try_join!(self.requester.json(&ask), paid, judged)?;
        Ok([paid, judged])
    }

    async fn medians(&mut self) -> Result<[Duration; 2]> {
        let mut rounds = Vec::new();
        for _ in 0..ROUNDS {
            rounds.push(self.one("price", &[]).await?);
        }
        Ok([0, 1].map(|which| median(rounds.iter().map(|round| round[which]))))
    }
}

pub async fn latency() -> Result<()> {
    let nutshell = Outside::nutshell(100).await.inspect_err(|why| println!("Nutshell is left out: {why}")).ok();
    for (name, mint) in
        [("CDK", None)].into_iter().chain(nutshell.as_ref().map(|mint| ("Nutshell", Some(mint.url.as_str()))))
    {
        let mut market = Market::open(mint).await?;
        let mint = mint.map_or(Ok(market.sandbox.mint.url.clone()), str::parse)?;
        let (issuer, mut rounds) = (Issuer::new(&mint, &mint)?, Vec::new());
        for _ in 0..ROUNDS {
            rounds.push([issuer.time_an_escrow().await?, market.one("price", &[]).await?[0]]);
        }
        let [swaps, bounty] = [0, 1].map(|which| median(rounds.iter().map(|round| round[which])));
        println!(
            "a bounty at {name}: {bounty:.1?}; its two swaps: {swaps:.1?}; ratio {:.1}",
            bounty.div_duration_f64(swaps)
        );
    }
    Ok(())
}

pub async fn throughput() -> Result<()> {
    let Market { sandbox, requester, mut worker, oracle, ready, .. } = Market::open(None).await?;
    let (api, oracle) = (Api::start(&requester, &["--oracle", &text(&ready["pubkey"])]).await?, oracle.unread());
    let order = json!({ "url": sandbox.site.page("price"), "bid": 100, "visibility": "requester_only" });
    let processes =
        [api.process.process.id(), worker.process.id(), oracle.id(), Some(std::process::id())].map(Option::unwrap);
    let (before, began) = (processes.map(cpu_of), Instant::now());
    let ask = async |number: usize| {
        let id = text(&api.spend("/bounties", &number.to_string(), &order).await?.1["query_id"]);
        let state = api.get(&format!("/bounties/{id}?wait=120")).await?["state"].take();
        ensure!(state == "approved", "a bounty is {state}");
        Ok(())
    };
    let all_paid = async {
        for _ in 0..AT_ONCE {
            worker.until("paid").await?;
        }
        Ok(())
    };
    tokio::try_join!(try_join_all((0..AT_ONCE).map(ask)), all_paid)?;
    let (wall, cpu) = (began.elapsed(), [0, 1, 2, 3].map(|which| cpu_of(processes[which]) - before[which]));
    println!("{AT_ONCE} bounties at once: {wall:.2?}, {:.1} a second", AT_ONCE as f64 / wall.as_secs_f64());
    println!("  CPU of the Requester, the Worker, the Oracle and the sandbox: {cpu:.2?}");
    Ok(())
}

/// Requests that the Oracle commits to and that no Worker takes.
async fn crowd(market: &mut Market, count: usize) -> Result<()> {
    let (identity, keyring, rng) = (&nostr::Keys::generate(), &Default::default(), &mut StdRng::from_entropy());
    let mut env = Env { now: nostr::Timestamp::now(), timing: Timing::default(), identity, keyring, rng };
    let (relay, oracle) = (market.sandbox.relays[0].url.clone(), text(&market.ready["pubkey"]).parse()?);
    let mut requests = Vec::new();
    for _ in 0..count {
        let (mint, relays) = (market.sandbox.mint.url.clone(), vec![relay.clone()]);
        let ask = Ask { bid: 1.into(), time_allowed: 3600, mint, relays, ..market.sandbox.ask(oracle, "price", &[])? };
        // Relays page by the second.
        env.now = nostr::Timestamp::now() - (requests.len() / 100) as u64;
        requests.extend(Requester::open(ask, &mut env)?.outbox.iter().map(|outgoing| outgoing.event.clone()));
    }
    let relays = Relays::new(market.sandbox.net()?, vec![relay.clone()]);
    for batch in requests.chunks(50) {
        stream::iter(batch)
            .map(|event| relays.publish(&relay, event))
            .buffered(batch.len())
            .try_collect::<()>()
            .await?;
        for _ in batch {
            market.oracle.until("committed").await?;
        }
    }
    Ok(())
}

pub async fn crowded_oracle() -> Result<()> {
    let mut market = Market::open(None).await?;
    for (more, open) in [(10, 10), (OPEN_QUERIES - 10, OPEN_QUERIES)] {
        crowd(&mut market, more).await?;
        let [bounty, judging] = market.medians().await?;
        let megabytes = peak_megabytes(market.oracle.process.id().context("it has ended")?).unwrap_or_default();
        println!(
            "an Oracle with {open} open queries: judges in {judging:.1?}; a bounty takes {bounty:.1?}; {megabytes} MB"
        );
    }
    market.oracle.signal("KILL").await?;
    let began = Instant::now();
    market.oracle = start_oracle(&market.oracle_home, &text(&market.ready["listen"]))?;
    let ready = market.oracle.until("ready").await.map(|_| began.elapsed())?;
    let first = market.one("price", &[]).await?[0];
    market.medians().await?;
    let megabytes = peak_megabytes(market.oracle.process.id().context("it has ended")?).unwrap_or_default();
    println!("  after a kill it is ready in {ready:.1?}, and the first bounty takes {first:.1?}; {megabytes} MB");
    Ok(())
}

pub async fn presentation() -> Result<()> {
    let mut market = Market::open(None).await?;
    let (folder, page) = (market.sandbox.path("saved"), "large/1400");
    market.one(page, &["--save", folder.to_str().context("the path is not text")?]).await?;
    let files = folder.read_dir()?.map(|file| Ok(file?.path())).collect::<Result<Vec<_>>>()?;
    let file =
        std::fs::read(files.iter().find(|file| file.extension() == Some("tlsn".as_ref())).context("none was saved")?)?;
    let (roots, notary_keys) =
        (market.sandbox.net()?.roots().to_vec().into(), vec![text(&market.ready["notary_key"]).parse()?]);
    let target = Some(earnest_evidence::Target::get(market.sandbox.site.page(page))?);
    let claim = WebClaim { notary_keys, target, challenge: None, time: None, conditions: Vec::new() };
    time_verifying("P-384", &claim, &file, &roots)?;

    let (session, body) = (MadeUpSession::new()?, "a".repeat(1500));
    let answer = format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    time_verifying(
        "P-256",
        &session.claim,
        &session.presentation(&session.request(), answer.as_bytes(), &[]),
        &session.roots,
    )
}

fn time_verifying(curve: &str, claim: &WebClaim, file: &[u8], roots: &Roots) -> Result<()> {
    let verify = |_| {
        let began = Instant::now();
        ensure!(claim.check(file, roots).accepted(), "it does not verify");
        Ok(began.elapsed())
    };
    let time = median((0..1001).map(verify).collect::<Result<Vec<_>>>()?);
    println!("a presentation of {} bytes, with {curve} certificates: {time:.2?}", file.len());
    Ok(())
}
