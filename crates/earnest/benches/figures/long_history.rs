//! The wallet's daily uses with few and with very many operations behind them, through the command and the API.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use earnest_sandbox::Sandbox;
use earnest_wallet::SendRequest;
use serde_json::json;

use crate::home::Home;
use crate::measure::{self, earnest, median, median_wall};
use crate::server::Api;

const RUNS: usize = 11;
/// The most that a use may take behind 100,000 operations, as a multiple of its time behind 10.
const TARGET: f64 = 2.0;
const USES: [&str; 4] = ["receive", "send", "balance", "history of 50"];

pub async fn run() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let few = time_uses(&sandbox, 10).await?;
    let many = time_uses(&sandbox, 100_000).await?;
    for (front_end, (few, many)) in ["command", "API"].into_iter().zip(few.into_iter().zip(many)) {
        for (name, (few, many)) in USES.into_iter().zip(few.into_iter().zip(many)) {
            let ratio = many.div_duration_f64(few);
            println!(
                "{name}, {front_end}: {few:.1?} behind 10, {many:.1?} behind 100,000; {ratio:.1} times (target {TARGET})"
            );
        }
    }
    let json = earnest(&sandbox, "100000", &["wallet", "history"])?;
    let csv = measure::run(Home::empty(&sandbox, "100000").command(&["wallet", "history", "--csv"]).as_std_mut())?;
    println!(
        "all 100,000 as JSON: {:.2?}, {} MB; as CSV: {:.2?}, {} MB",
        json.wall, json.peak_megabytes, csv.wall, csv.peak_megabytes
    );
    Ok(())
}

/// The median time of each use, through the command and through the API.
async fn time_uses(sandbox: &Sandbox, operations: usize) -> Result<[[Duration; 4]; 2]> {
    let name = &operations.to_string();
    fill(sandbox, name, operations).await?;
    let mut tokens = sandbox.issuer()?.tokens(&[64; 2 * RUNS]).await?;
    let receive = |token: String| Ok(earnest(sandbox, name, &["wallet", "receive", &token])?.wall);
    let by_command = [
        median(tokens.drain(..RUNS).map(receive).collect::<Result<Vec<_>>>()?),
        median_wall(sandbox, name, &["wallet", "send", "21"])?,
        median_wall(sandbox, name, &["wallet", "balance"])?,
        median_wall(sandbox, name, &["wallet", "history", "--limit", "50"])?,
    ];

    let api = Api::start(&Home::empty(sandbox, name), &["--no-probe"]).await?;
    let mut times: [Vec<Duration>; 4] = Default::default();
    for (run, token) in tokens.into_iter().enumerate() {
        for (times, (path, body)) in times.iter_mut().zip([
            ("/wallet/receive", Some(json!({ "text": token }))),
            ("/wallet/send", Some(json!({ "amount": 21 }))),
            ("/wallet/balance", None),
            ("/wallet/history?limit=50", None),
        ]) {
            let began = Instant::now();
            match body {
                Some(body) => {
                    ensure!(api.spend(path, &format!("{path} {run}"), &body).await?.0 == 200, "{path} failed")
                }
                None => drop(api.get(path).await?),
            }
            times.push(began.elapsed());
        }
    }
    Ok([by_command, times.map(median)])
}

/// A real receive and a real send, copied with the receive's fingerprint. One send in a hundred was never seen claimed.
pub async fn fill(sandbox: &Sandbox, name: &str, operations: usize) -> Result<()> {
    let wallet = sandbox.wallet(name, 10_000).await?;
    wallet.receive(sandbox.issuer()?.tokens(&[64]).await?[0].parse()?, &Default::default()).await?;
    wallet.send(&SendRequest::sats(&sandbox.mint_url, 63)).await?;
    rusqlite::Connection::open(sandbox.path(name).join("wallet.db"))?.execute_batch(&format!(
        "WITH RECURSIVE copies (n) AS (SELECT 4 UNION ALL SELECT n + 1 FROM copies WHERE n < {operations})
            INSERT INTO operations (kind, state, mint, unit, amount, fee, details, created_at)
            SELECT kind, iif(n % 200 = 1, 'pending', 'finalized'), mint, unit, amount, fee, details, created_at
            FROM copies JOIN operations ON id = 2 + n % 2;
        INSERT INTO incoming SELECT randomblob(32), id, 64, NULL FROM operations WHERE kind = 'receive' AND id > 3;"
    ))?;
    Ok(())
}
