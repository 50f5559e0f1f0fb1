//! `earnest-sandbox`: the loopback network, kept running or put through a demo.

use std::path::PathBuf;

use clap::{Parser, Subcommand};
use earnest_evidence::Place;
use earnest_sandbox::{Camera, Sandbox, Shot, demo};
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
    /// Play whole bounties, and show the ledger
    Demo,
    /// Take a made-up photo, which that network's Oracles trust
    Photo {
        /// The file that `up` names
        #[arg(long, value_name = "FILE")]
        camera: PathBuf,
        /// The place that it signs
        #[arg(long, value_name = "LAT,LON", allow_hyphen_values = true)]
        at: Place,
        /// Where the JPEG goes
        file: PathBuf,
    },
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let Arguments { json, command } = Arguments::parse();
    match command {
        Command::Up => up(json).await?,
        Command::Photo { camera, at, file } => {
            std::fs::write(file, serde_json::from_slice::<Camera>(&std::fs::read(camera)?)?.take(&Shot::at(at))?)?;
        }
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
    let camera = sandbox.path("camera.json");
    std::fs::write(&camera, serde_json::to_vec(&sandbox.camera)?)?;
    if json {
        let (relays, ca, trust_list) = (sandbox.relay_urls(), sandbox.ca_file(), sandbox.trust_list_file());
        println!(
            "{}",
            json!({ "event": "ready", "mint": mint, "impostor": listings.impostor_url, "relays": relays, "blossom": blossom, "site": site, "ca": ca, "trust_list": trust_list, "camera": camera })
        );
    } else {
        let exports: String =
            sandbox.variables().iter().map(|(name, value)| format!("  export {name}='{value}'\n")).collect();
        let (folder, camera) = (sandbox.path("homes"), camera.display());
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
  earnest --home \"$homes/oracle\" oracle --listen 127.0.0.1:0 --attended &
  earnest --home \"$homes/worker\" work --oracle \"$oracle\" &

  export EARNEST_HOME=\"$homes/requester\"
  earnest mints sync && earnest mints list
  earnest wallet topup 1000
  earnest ask {site}price --bid 100 --oracle \"$oracle\" --visibility requester_only
  earnest ask {site}order --bid 100 --oracle \"$oracle\" --visibility requester_only --expect status=paid --deadline 20s
  earnest wallet pay {invoice}

  earnest ask --photo 'The harbour' --near 53.54,9.98 --within 1 --bid 100 --oracle \"$oracle\" --visibility public &
  export EARNEST_HOME=\"$homes/worker\"
  earnest jobs
  earnest quote ID --oracle \"$oracle\"
  earnest-sandbox photo --camera '{camera}' --at 53.541,9.984 harbour.jpg
  earnest submit ID harbour.jpg"
        );
    }
    tokio::select! {
        _ = interrupted.recv() => Ok(()),
        _ = terminated.recv() => Ok(()),
    }
}
