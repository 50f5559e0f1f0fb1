//! The round trips that a cold `ask` takes to its answer, counted by the time that a delay before every server costs.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use earnest_sandbox::{Sandbox, Site, listen};

use crate::delay_line::{delay_line, far_away};
use crate::home::{Home, text};
use crate::measure::median;

/// Long enough that the work at all ends is a small part of it.
const ROUND_TRIP: Duration = Duration::from_millis(500);
const ROUNDS: usize = 3;
const TARGET: usize = 12;

pub async fn run() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let (relay, _relay_line) = far_away(&sandbox.relays[0].url, ROUND_TRIP).await?;
    let (mint, _mint_line) = far_away(&sandbox.mint.url.to_string().parse()?, ROUND_TRIP).await?;
    let (page, _site_line) = far_away(&sandbox.site.page_at("tls13", "/price"), ROUND_TRIP).await?;
    let home = async |name| {
        let home = Home::new(&sandbox, name, mint.as_str()).await?;
        anyhow::Ok(home.with("EARNEST_RELAYS", relay.as_str()))
    };
    let (requester, worker, oracle) = tokio::try_join!(home("requester"), home("worker"), home("oracle"))?;
    requester.json(&["wallet", "topup", "5000"]).await?;

    let (listener, endpoint) = listen("http").await?;
    let arguments = ["oracle", "--listen", "127.0.0.1:0", "--endpoint", endpoint.as_str(), "--fee-ppm", "30000"];
    let mut oracle = oracle.start(&arguments)?;
    let ready = oracle.until("ready").await?;
    let _endpoint_line = delay_line(listener, text(&ready["listen"]).parse()?, ROUND_TRIP);
    let oracle_key = text(&ready["pubkey"]);
    let mut worker = worker.start(&["work", "--oracle", &oracle_key])?;
    worker.until("ready").await?;
    // A Worker that has run for a while has found its Oracle's mailbox.
    tokio::time::sleep(8 * ROUND_TRIP).await;

    let ask = ["ask", page.as_str(), "--bid", "100", "--oracle", &oracle_key, "--visibility", "requester_only"];
    let mut times = Vec::new();
    for _ in 0..=ROUNDS {
        let began = Instant::now();
        let answer = requester.json(&ask).await?;
        times.push(began.elapsed());
        ensure!(answer["body"] == Site::PRICE, "{answer}");
        worker.until("paid").await?;
    }
    let first = times.remove(0).div_duration_f64(ROUND_TRIP);
    let later = median(times).div_duration_f64(ROUND_TRIP);
    println!(
        "a cold ask: {first:.1} round trips of {ROUND_TRIP:?} as the first bounty of its Worker and its Oracle, and \
         {later:.1} after that; the target is {TARGET}"
    );
    Ok(())
}
