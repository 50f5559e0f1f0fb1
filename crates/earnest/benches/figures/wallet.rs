use anyhow::{Result, ensure};
use earnest_sandbox::{Issuer, Sandbox};

use crate::measure::{Measured, earnest, median_wall};

pub async fn run() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let issuer = sandbox.issuer()?;
    let file = sandbox.path("tokens.txt").display().to_string();
    let spendable =
        |home| anyhow::Ok(earnest(&sandbox, home, &["wallet", "balance"])?.output["balances"][0]["spendable"].clone());

    std::fs::write(&file, issuer.tokens(&[8; 200]).await?.join("\n"))?;
    earnest(&sandbox, "batch", &["init"])?;
    let Measured { cpu, .. } = earnest(&sandbox, "batch", &["wallet", "receive", "--trust", "--file", &file])?;
    println!(
        "200 tokens of 8 sats, at a mint never seen: {} sats kept, {} requests, {cpu:.0?} of CPU",
        spendable("batch")?,
        sandbox.mint_proxy.take_calls().len()
    );

    let mut costs = Vec::new();
    for (home, count) in [("thousand", 1000), ("ten thousand", 10_000)] {
        std::fs::write(&file, issuer.tokens(&vec![8; count]).await?.join("\n"))?;
        sandbox.wallet(home, 0).await?;
        sandbox.mint_proxy.set_down(true).await?;
        let queued = earnest(&sandbox, home, &["wallet", "receive", "--file", &file])?;
        sandbox.mint_proxy.set_down(false).await?;
        let redeemed = earnest(&sandbox, home, &["wallet", "redeem"])?;
        ensure!(spendable(home)? == count * 8 - count / 10, "not all were redeemed");
        let (cpu, peak) = (queued.cpu + redeemed.cpu, queued.peak_megabytes.max(redeemed.peak_megabytes));
        println!("{count} tokens queued while the mint is down, then redeemed: {cpu:.2?} of CPU, {peak} MB at most");
        costs.push(cpu);
    }
    println!("  the second costs {:.1} times the first", costs[1].div_duration_f64(costs[0]));

    fill(&sandbox, &issuer, "full", 100_000).await?;
    println!(
        "wallet balance over 100,000 proofs ({} sats): {:.1?}",
        spendable("full")?,
        median_wall(&sandbox, "full", &["wallet", "balance"])?
    );
    Ok(())
}

/// The wallet merges what it receives, so this many proofs can only be put in by hand: one real row, copied.
async fn fill(sandbox: &Sandbox, issuer: &Issuer, home: &str, proofs: usize) -> Result<()> {
    sandbox.wallet(home, 0).await?.receive(issuer.tokens(&[2]).await?[0].parse()?, &Default::default()).await?;
    let copy = "WITH RECURSIVE copies (n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM copies WHERE n < ?)
        INSERT INTO proofs SELECT randomblob(33), state, holder, mint, unit, keyset, 1 << (n % 16), proof
        FROM copies, (SELECT * FROM proofs LIMIT 1)";
    rusqlite::Connection::open(sandbox.path(home).join("wallet.db"))?.execute(copy, [proofs])?;
    Ok(())
}
