//! Whole bounties: one against its bare swaps, many at once, and before a crowded Oracle.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use earnest_evidence::{WebClaim, tlsn::Roots};
use earnest_sandbox::{Issuer, MadeUpSession, Nutshell, Outside};
use futures_util::future::try_join_all;
use serde_json::json;

use crate::home::text;
use crate::market::{Market, OPEN_QUERIES, start_oracle};
use crate::measure::{cpu_of, median, peak_megabytes};
use crate::server::Api;

const ROUNDS: usize = 31;
const AT_ONCE: usize = 200;

async fn medians(market: &mut Market) -> Result<[Duration; 2]> {
    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        rounds.push(market.one("price", &[]).await?);
    }
    Ok([0, 1].map(|which| median(rounds.iter().map(|round| round[which]))))
}

pub async fn latency() -> Result<()> {
    let nutshell =
        Outside::nutshell(Nutshell::V0_21_0, 100).await.inspect_err(|why| println!("Nutshell is left out: {why}")).ok();
    for (name, mint) in
        [("CDK", None)].into_iter().chain(nutshell.as_ref().map(|mint| ("Nutshell", Some(mint.url.as_str()))))
    {
        let mut market = Market::open(mint, &[]).await?;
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
    let Market { sandbox, requester, mut worker, oracle, ready, .. } = Market::open(None, &[]).await?;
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

pub async fn crowded_oracle() -> Result<()> {
    let mut market = Market::open(None, &[]).await?;
    for (more, open) in [(10, 10), (OPEN_QUERIES - 10, OPEN_QUERIES)] {
        // No Worker takes so low a bid.
        market.have_committed(vec![market.ask(1)?; more]).await?;
        let [bounty, judging] = medians(&mut market).await?;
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
    medians(&mut market).await?;
    let megabytes = peak_megabytes(market.oracle.process.id().context("it has ended")?).unwrap_or_default();
    println!("  after a kill it is ready in {ready:.1?}, and the first bounty takes {first:.1?}; {megabytes} MB");
    Ok(())
}

pub async fn presentation() -> Result<()> {
    let mut market = Market::open(None, &[]).await?;
    let (folder, page) = (market.sandbox.path("saved"), "large/1400");
    market.one(page, &["--save", folder.to_str().context("the path is not text")?]).await?;
    let files = folder.read_dir()?.map(|file| Ok(file?.path())).collect::<Result<Vec<_>>>()?;
    let file =
        std::fs::read(files.iter().find(|file| file.extension() == Some("tlsn".as_ref())).context("none was saved")?)?;
    let (roots, notary_keys) =
        (market.sandbox.net()?.roots().to_vec().into(), vec![text(&market.ready["notary_key"]).parse()?]);
    let target = Some(earnest_evidence::Target::get(market.sandbox.site.page(page))?);
    let claim = WebClaim { notary_keys, target, ..WebClaim::default() };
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
