//! How soon and how often a page is answered when Workers fail, and how many events it puts on a relay.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use earnest_sandbox::{Fault, ForwardProxy, Sandbox, Site, listen};
use futures_util::{StreamExt, TryStreamExt, stream};
use nostr::PublicKey;
use serde_json::Value;
use tokio::process::Child;

use crate::home::{Home, text};
use crate::measure::median;

const BOUNTIES: usize = 100;
const BOUNTIES_AT_ONCE: usize = 4;
/// The bad Workers ask less than the good ones, so that they win wherever only the price decides.
const LOW_PRICE: [&str; 2] = ["--price", "5"];

/// A Requester and an Oracle, for whom Workers can be started.
struct Parties {
    sandbox: Sandbox,
    requester: Home,
    oracle_key: String,
    _oracle: Child,
}

impl Parties {
    async fn start() -> Result<Self> {
        let sandbox = Sandbox::start().await?;
        let mint = sandbox.mint_url.to_string();
        let requester = Home::new(&sandbox, "requester", &mint).await?;
        requester.json(&["wallet", "topup", "50000"]).await?;
        let oracle = Home::new(&sandbox, "oracle", &mint).await?;
        let mut oracle = oracle.start(&["oracle", "--listen", "127.0.0.1:0", "--fee-ppm", "30000"])?;
        let oracle_key = text(&oracle.until("ready").await?["pubkey"]);
        Ok(Self { sandbox, requester, oracle_key, _oracle: oracle.unread() })
    }

    async fn worker_home(&self, name: &str) -> Result<Home> {
        // Of all servers only the site has a name, so a proxy carries nothing else.
        Ok(Home::new(&self.sandbox, name, &self.sandbox.mint_url.to_string()).await?.with("NO_PROXY", "127.0.0.1"))
    }

    async fn work(&self, home: &Home, flags: &[&str]) -> Result<Child> {
        let mut worker = home.start(&[&["work", "--oracle", &self.oracle_key], flags].concat())?;
        worker.until("ready").await?;
        Ok(worker.unread())
    }

    /// The bounty's JSON, and the time that `ask` took.
    async fn ask(&self) -> Result<(Value, Duration)> {
        let page = self.sandbox.site.page("/price");
        let began = Instant::now();
        let (_, bounty) =
            self.requester.try_json(&["ask", page.as_str(), "--bid", "20", "--oracle", &self.oracle_key]).await?;
        Ok((bounty, began.elapsed()))
    }
}

pub async fn events_on_a_relay() -> Result<()> {
    let parties = Parties::start().await?;
    let home = parties.worker_home("worker").await?;
    let _worker = parties.work(&home, &[]).await?;
    let worker: PublicKey = text(&home.json(&["id"]).await?["pubkey"]).parse()?;
    let oracle: PublicKey = parties.oracle_key.parse()?;
    let relay = &parties.sandbox.relays[0];
    // What the daemons say of themselves at their start belongs to no page.
    tokio::time::sleep(Duration::from_secs(2)).await;
    let before = relay.seen().len();
    let (bounty, _) = parties.ask().await?;
    ensure!(bounty["body"] == Site::PRICE, "{bounty}");
    // Longer than it takes for anything to be sent again.
    tokio::time::sleep(Duration::from_secs(20)).await;

    let events = relay.seen().split_off(before);
    let by_worker = events.iter().filter(|event| event.pubkey == worker).count();
    let by_oracle = events.iter().filter(|event| event.pubkey == oracle).count();
    let by_requester = events.len() - by_worker - by_oracle;
    println!(
        "events on a relay for one page: {by_requester} from the Requester, {by_worker} from the Worker and \
         {by_oracle} from the Oracle; the target is 2 from each"
    );
    Ok(())
}

pub async fn frozen_first_worker() -> Result<()> {
    let parties = Parties::start().await?;
    let first = parties.work(&parties.worker_home("first").await?, &[]).await?;
    let second = parties.work(&parties.worker_home("second").await?, &[]).await?;
    let first_id = first.id().context("it has ended")?;
    let second_id = second.id().context("it has ended")?;
    signal("STOP", second_id);
    // The first swap is the lock, so the first Worker has been chosen and does not know it yet.
    parties.sandbox.mint_proxy.set_rule(move |call| {
        if call.path == "/v1/swap" {
            signal("STOP", first_id);
            signal("CONT", second_id);
        }
        Fault::None
    });
    let (bounty, time) = parties.ask().await?;
    ensure!(bounty["body"] == Site::PRICE && tries_of(&bounty) == 2, "{bounty}");
    println!("a frozen first Worker and a good second one: answered in {time:.1?}; the target is 20 s");
    Ok(())
}

pub async fn half_of_the_workers_bad() -> Result<()> {
    let parties = Parties::start().await?;
    let site = parties.sandbox.site.page("/");
    let (_silent, silent) = listen("http").await?;
    let impostor = Site::start().await?;
    // Each of these proxies takes its Worker to something else than the site.
    let mut proxies = Vec::new();
    for elsewhere in [&silent, &impostor.page("/"), &parties.sandbox.blossom.url] {
        let proxy = ForwardProxy::start().await?;
        proxy.redirect(site.authority(), elsewhere.authority());
        proxies.push(proxy);
    }
    let down = ForwardProxy::down()?;
    let mut workers = Vec::new();
    for url in proxies.iter().map(|proxy| proxy.url("socks5h")).chain([down.url("socks5h")]) {
        let home = parties.worker_home(&format!("bad {}", workers.len())).await?;
        workers.push(parties.work(&home.with("EARNEST_PROXY", &url), &LOW_PRICE).await?);
    }
    let bad = workers.len() + 1;
    for number in 0..bad {
        workers.push(parties.work(&parties.worker_home(&format!("good {number}")).await?, &[]).await?);
    }

    let silent_proxy = proxies[0].url("socks5h");
    let asking = stream::iter(0..BOUNTIES).map(|_| parties.ask()).buffer_unordered(BOUNTIES_AT_ONCE);
    let bounties: Vec<_> = tokio::select! {
        bounties = asking.try_collect() => bounties?,
        Err(error) = die_and_return(&parties, &silent_proxy) => return Err(error),
    };
    let answered = bounties.iter().filter(|(bounty, _)| bounty["body"] == Site::PRICE).count();
    let tries: usize = bounties.iter().map(|(bounty, _)| tries_of(bounty)).sum();
    let longest = bounties.iter().map(|(_, time)| *time).max().unwrap_or_default();
    let usual = median(bounties.iter().map(|(_, time)| *time));
    println!(
        "{bad} bad Workers and {bad} good ones: {answered} of {BOUNTIES} bounties answered, in {tries} tries; the \
         median took {usual:.1?} and the slowest {longest:.1?}; the target is 95"
    );
    Ok(())
}

/// A bad Worker that no record can catch: it dies once it is selected, and comes back with a new key. Its proxy leads
/// nowhere, so that it cannot deliver in its last moment.
async fn die_and_return(parties: &Parties, silent_proxy: &str) -> Result<()> {
    for life in 0.. {
        let home = parties.worker_home(&format!("life {life}")).await?.with("EARNEST_PROXY", silent_proxy);
        let mut worker = home.start(&[&["work", "--oracle", &parties.oracle_key], &LOW_PRICE[..]].concat())?;
        // One that nobody selects for minutes starts afresh too.
        worker.until("selected").await.ok();
    }
    Ok(())
}

fn tries_of(bounty: &Value) -> usize {
    bounty["tries"].as_array().map_or(0, Vec::len)
}

fn signal(name: &str, process: u32) {
    assert!(Command::new("sh").args(["-c", &format!("kill -{name} {process}")]).status().unwrap().success());
}
