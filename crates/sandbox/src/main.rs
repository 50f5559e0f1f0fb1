//! `earnest-sandbox`: the loopback network, kept running or put through a demo.

use clap::{Parser, Subcommand};
use earnest_sandbox::{Sandbox, demo};
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};

/// A whole Earnest network on this machine, with play money.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// Print JSON instead of text
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the network until it is interrupted, and show how to use it
    Up,
    /// Play a paid bounty and a refunded one, and show the ledger
    Demo,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let Arguments { json, command } = Arguments::parse();
    match command {
        Command::Up => up(json).await?,
        Command::Demo if json => println!("{}", json!(demo::play(&|_| {}).await?)),
        Command::Demo => drop(demo::play(&|line| println!("{line}")).await?),
    }
    Ok(())
}

async fn up(json: bool) -> anyhow::Result<()> {
    let (mut interrupted, mut terminated) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let sandbox = Sandbox::start().await?;
    let (mint, blossom, site) = (&sandbox.mint.url, &sandbox.blossom.url, &sandbox.site.url);
    let listings = sandbox.list_mints(mint).await?;
    if json {
        let (relays, ca) = (sandbox.relay_urls(), sandbox.ca_file());
        println!(
            "{}",
            json!({ "event": "ready", "mint": mint, "impostor": listings.impostor_url, "relays": relays, "blossom": blossom, "site": site, "ca": ca })
        );
    } else {
        let exports: String =
            sandbox.variables().iter().map(|(name, value)| format!("  export {name}='{value}'\n")).collect();
        let folder = sandbox.path("homes");
        let (folder, invoice) = (folder.display(), earnest_sandbox::invoice(21, earnest_sandbox::Payment::Succeeds));
        println!(
            "The sandbox is up. Its money is not real, and Ctrl-C deletes all of it.

  Mint     {mint}  (its top-ups pay themselves)
  Blossom  {blossom}
  Site     {site}  (try /price, /order and /large/1000000)

In another terminal, with `earnest` on the PATH:

{exports}  export EARNEST_MARGIN=10s EARNEST_SKEW=5s  # so that refunds come soon
  homes='{folder}'

  for role in oracle worker requester; do
    earnest --home \"$homes/$role\" init >/dev/null
    earnest --home \"$homes/$role\" wallet trust {mint}
  done
  oracle=$(earnest --home \"$homes/oracle\" id)
  earnest --home \"$homes/oracle\" oracle --listen 127.0.0.1:0 &
  earnest --home \"$homes/worker\" work --oracle \"$oracle\" &

  export EARNEST_HOME=\"$homes/requester\"
  earnest mints sync && earnest mints list
  earnest wallet topup 1000
  earnest ask {site}price --bid 100 --oracle \"$oracle\" --visibility requester_only
  earnest ask {site}order --bid 100 --oracle \"$oracle\" --visibility requester_only --expect status=paid --deadline 20s
  earnest wallet pay {invoice}"
        );
    }
    tokio::select! {
        _ = interrupted.recv() => Ok(()),
        _ = terminated.recv() => Ok(()),
    }
}
