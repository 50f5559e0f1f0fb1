//! Whole bounties: one against its bare swaps, many at once, and before a crowded Oracle.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use earnest_evidence::{Roots, Target, WebClaim};
use earnest_sandbox::{Issuer, Nutshell, Outside};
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
            "an Oracle with {open} open queries: witnesses and judges in {judging:.1?}; a bounty takes {bounty:.1?}; {megabytes} MB"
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
    let market = Market::open(None, &[]).await?;
    let folder = market.sandbox.path("saved").display().to_string();
    let roots = market.sandbox.net()?.roots().to_vec().into();
    let oracle = text(&market.ready["pubkey"]);
    for (curve, labels) in [("P-256", "tls12"), ("P-384", "tls12.key-p384")] {
        let url = market.sandbox.site.page_at(labels, "/large/1400");
        let ask = ["ask", url.as_str(), "--bid", "100", "--oracle", &oracle, "--visibility", "requester_only"];
        let answer = market.requester.json(&[&ask[..], &["--format", "tlsnotary", "--save", &folder]].concat()).await?;
        let file = std::fs::read(text(&answer["files"][0]))?;
        let claim = WebClaim {
            notary_keys: vec![text(&market.ready["notary_key"]).parse()?],
            target: Some(Target::get(url)?),
            ..WebClaim::default()
        };
        let time = time_verifying(&claim, &file, &roots)?;
        println!("a TLSNotary presentation of {} bytes, with a {curve} certificate: {time:.2?}", file.len());
    }
    Ok(())
}

/// The median time in which a proof of either format is checked.
pub fn time_verifying(claim: &WebClaim, file: &[u8], roots: &Roots) -> Result<Duration> {
    let verify = |_| {
        let began = Instant::now();
        ensure!(claim.check(file, roots).accepted(), "it does not verify");
        Ok(began.elapsed())
    };
    Ok(median((0..1001).map(verify).collect::<Result<Vec<_>>>()?))
}
