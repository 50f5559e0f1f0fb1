//! Homes that have settled many bounties, or that hold many proofs.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use earnest_node::Node;
use earnest_sandbox::{FaultProxy, Mint, MintConfig, Payment, Sandbox, invoice};
use futures_util::{StreamExt, TryStreamExt, stream};
use nostr::JsonUtil;
use serde_json::json;

use crate::home::text;
use crate::market::Market;
use crate::measure::{earnest, median, median_wall};
use crate::server::Api;

const SETTLED: usize = 2000;
const EIGHT_DAYS: u64 = 8 * 86_400;
const PROOFS: usize = 16_854;

pub async fn run() -> Result<()> {
    many_bounties().await?;
    many_proofs().await
}

/// What the commands that a Requester runs most take.
async fn time_commands(market: &mut Market, name: &str) -> Result<()> {
    let mut bounties = Vec::new();
    for _ in 0..11 {
        bounties.push(market.one("price", &[]).await?[0]);
    }
    let time = |arguments| median_wall(&market.sandbox, "requester", arguments);
    let (balance, recover) = (time(&["wallet", "balance"])?, time(&["recover"])?);
    println!("{name}: a bounty {:.1?}; wallet balance {balance:.1?}; recover {recover:.1?}", median(bounties));
    Ok(())
}

async fn many_bounties() -> Result<()> {
    let mint = Mint::start(MintConfig::default()).await?;
    let front = FaultProxy::start(&mint.url.to_string()).await?;
    let mut market = Market::open(Some(front.url.as_str()), &[]).await?;
    market.requester.json(&["wallet", "topup", "200000"]).await?;
    time_commands(&mut market, "a new home").await?;
    settle_many(&mut market).await?;
    time_commands(&mut market, &format!("after {SETTLED} approved bounties")).await?;

    let relay = &market.sandbox.relays[0];
    market.worker.signal("TERM").await?;
    relay.take_served();
    market.worker = market.worker_home.start(&["work", "--oracle", &text(&market.ready["pubkey"])])?;
    market.worker.until("ready").await?;
    tokio::time::sleep(Duration::from_secs(5)).await;
    let downloaded: usize = relay.take_served().iter().map(|event| event.as_json().len()).sum();
    println!("  a restarted Worker downloads {:.1} MB from a relay", downloaded as f64 / 1e6);

    market.oracle_home.json(&["wallet", "redeem"]).await?;
    let requester = Node::open(&market.requester.path, market.sandbox.net()?, market.sandbox.settings())?
        .with_clock(Arc::new(|| nostr::Timestamp::now() + EIGHT_DAYS));
    front.take_calls();
    let began = Instant::now();
    requester.collect_refunds().await?;
    let (wait, requests) = (began.elapsed(), front.take_calls().len());
    println!("  8 days later, `ask` makes {requests} requests and takes {wait:.1?} before its own bounty");
    let began = Instant::now();
    requester.recover().await?;
    println!("  `recover` closes them all in {:.1?}, with {} requests", began.elapsed(), front.take_calls().len());
    for (role, home) in [("Requester", &market.requester), ("Worker", &market.worker_home)] {
        let database = rusqlite::Connection::open(home.path.join("bounties.db"))?;
        let bytes: f64 = database.query_row("SELECT avg(length(state)) FROM queries", [], |row| row.get(0))?;
        println!("  the {role} keeps {:.1} kB of state for each", bytes / 1e3);
    }
    Ok(())
}

async fn settle_many(market: &mut Market) -> Result<()> {
    let api = &Api::start(&market.requester, &["--oracle", &text(&market.ready["pubkey"])]).await?;
    let order = &json!({ "url": market.sandbox.site.page("price"), "bid": 100, "visibility": "requester_only" });
    let ask = async |number: usize| {
        let id = text(&api.spend("/bounties", &number.to_string(), order).await?.1["query_id"]);
        api.get(&format!("/bounties/{id}?wait=120")).await.map(drop)
    };
    let (worker, oracle) = (&mut market.worker, &mut market.oracle);
    let all_paid = async {
        for _ in 0..SETTLED {
            tokio::try_join!(worker.until("paid"), oracle.until("approved"))?;
        }
        Ok(())
    };
    let all_asked = stream::iter(0..SETTLED).map(ask).buffer_unordered(4).try_collect::<()>();
    tokio::try_join!(all_asked, all_paid).map(drop)
}

/// As an earlier release left a Worker's wallet: the pay of each bounty in three proofs.
async fn many_proofs() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    drop(sandbox.wallet("worker", 1).await?);
    let mut database = rusqlite::Connection::open(sandbox.path("worker/wallet.db"))?;
    let filling = database.transaction()?;
    for proof in sandbox.issuer()?.proofs(&[64, 32, 4].repeat(PROOFS / 3)).await? {
        let sql = "INSERT INTO proofs SELECT ?, state, holder, mint, unit, keyset, ?, ? FROM proofs LIMIT 1";
        filling.execute(sql, (proof.y()?.to_bytes(), proof.amount.to_u64(), json!(proof).to_string()))?;
    }
    filling.commit()?;
    sandbox.mint_proxy.take_calls();
    let paid = earnest(&sandbox, "worker", &["wallet", "pay", &invoice(65_000, Payment::Succeeds)])?;
    ensure!(paid.output["state"] == "finalized", "{}", paid.output);
    let requests = sandbox.mint_proxy.take_calls().len();
    println!("a wallet of {PROOFS} proofs pays 65,000 sats in {:.1?}, with {requests} requests", paid.wall);
    Ok(())
}
