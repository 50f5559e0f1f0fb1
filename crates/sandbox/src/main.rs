//! `earnest-sandbox`: the loopback network, kept running or put through a demo.

use std::path::PathBuf;

use clap::{Parser, Subcommand};
use earnest_evidence::Coordinates;
use earnest_protocol::Timing;
use earnest_sandbox::cast::{self, FUNDS};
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
        at: Coordinates,
        /// Where the JPEG goes
        file: PathBuf,
    },
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let Arguments { json, command } = Arguments::parse();
    earnest_app::hide_shutdown_panics();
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
    let mut cast = sandbox.cast(mint).await?;
    sandbox.add_worker_in_japan(&mut cast, mint).await?;
    let (link, worker_link, oracle_link, oracle) =
        (cast.requester.link(), cast.worker.link(), cast.oracle.link(), cast.oracle_key);
    let (home, invoice) = (sandbox.path("requester"), earnest_sandbox::invoice(21, earnest_sandbox::Payment::Succeeds));
    if json {
        let ready = json!({
            "event": "ready", "link": link, "worker_link": worker_link, "oracle_link": oracle_link, "oracle": oracle,
            "home": home, "mint": mint, "impostor": listings.impostor_url, "relays": sandbox.relay_urls(),
            "blossom": blossom, "site": site, "ca": sandbox.ca_file(), "trust_list": sandbox.trust_list_file(),
            "places": sandbox.places_file(), "camera": camera, "invoice": invoice.to_string(),
        });
        println!("{ready}");
    } else {
        let exports: String =
            sandbox.variables().iter().map(|(name, value)| format!("  export {name}='{value}'\n")).collect();
        let (home, camera, Timing { margin, skew, .. }) = (home.display(), camera.display(), cast::TIMING);
        println!(
            "The sandbox is up. Its money is not real, and Ctrl-C deletes all of it.

  Open this wallet, which holds {FUNDS} sats, and post a bounty for {site}price
    {link}

  Or start a survey there from DE, JP, with the pick price=css:.price and these pages:
    {site}shop/sencha
    {site}shop/matcha
    {site}shop/teapot

  Two Workers prove pages by themselves, from a made-up Germany and Japan. Take photo jobs and tasks as the first here:
    {worker_link}
  Judge tasks as the Oracle here:
    {oracle_link}

  Mint     {mint}  (its top-ups pay themselves)
  Blossom  {blossom}
  Site     {site}  (try /price, /order and /large/1000000)

The same wallet in another terminal, with `earnest` on the PATH:

{exports}  export EARNEST_HOME='{home}' EARNEST_MARGIN={margin}s EARNEST_SKEW={skew}s
  earnest oracles trust {oracle}

  earnest mints list
  earnest workers
  earnest ask {site}price --bid 100
  earnest ask {site}order --bid 100 --expect status=paid --deadline 20s
  earnest ask {site}local-price --bid 100 --from JP
  earnest ask --photo 'The harbour' --near 53.54,9.98 --within 1km --bid 100 --visibility public
  earnest wallet pay {invoice}

A photo for that job, to be taken once you are hired:

  earnest-sandbox photo --camera '{camera}' --at 53.541,9.984 harbour.jpg"
        );
    }
    tokio::select! {
        _ = interrupted.recv() => Ok(()),
        _ = terminated.recv() => Ok(()),
    }
}
