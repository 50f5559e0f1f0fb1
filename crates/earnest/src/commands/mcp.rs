//! `mcp`: the tools, on stdin and stdout.

use std::process::ExitCode;

use earnest_directory::{Directory, Scheduler, SyncOptions};
use earnest_evidence::tlsn::NotaryKey;
use earnest_node::Budget;
use rmcp::ServiceExt;

use super::{Outcome, daemons};
use crate::failure::Failure;
use crate::input;
use crate::mcp::Tools;
use crate::settings::Settings;

#[derive(clap::Args)]
pub struct Arguments {
    /// The most that its bounties may cost in all, with fees, counting earlier runs. Without this it spends nothing
    #[arg(long, value_name = "SATS")]
    budget: Option<u64>,
    /// Keep this budget's account apart from others in the same home
    #[arg(long, value_name = "NAME", default_value = "mcp", requires = "budget")]
    budget_name: String,
    /// An Oracle that its bounties may use; repeat for several. Without this it posts none
    #[arg(long, value_name = "KEY", env = "EARNEST_ORACLES", value_delimiter = ',')]
    oracle: Vec<String>,
    /// An outside notary that its bounties may use; repeat for several
    #[arg(long, value_name = "HEX")]
    notary_key: Vec<NotaryKey>,
    /// Contact no mint that you have not trusted; probing shows each one your address
    #[arg(long)]
    no_probe: bool,
}

impl Arguments {
    pub async fn run(self, settings: &Settings) -> Outcome {
        let (stop, node, directory) =
            (daemons::Stop::listen()?, settings.node_with_relays()?, Directory::open(&settings.home)?);
        let (viewer, relays) = (settings.viewer()?, settings.nostr_relays().unwrap_or_default());
        let syncing = SyncOptions { viewer, probe: !self.no_probe, ..SyncOptions::from_relays(relays) };
        let _attending = node.attend();
        let tools = Tools {
            scheduler: Scheduler::new(&directory, settings.net()?, syncing)?,
            budget: self.budget.map(|sats| Budget { name: self.budget_name, sats }),
            oracles: input::nostr_keys(&self.oracle)?,
            notary_keys: self.notary_key,
            synced: Default::default(),
            directory,
            viewer,
            node,
        };
        let serving = async {
            let service = tools.serve(rmcp::transport::stdio()).await.map_err(|error| Failure::new("mcp", error))?;
            service.waiting().await.map_err(|error| Failure::new("mcp", error))
        };
        tokio::select! {
            ended = serving => ended.map(|_| ExitCode::SUCCESS),
            // Returning would wait for the thread that reads stdin. Stopping anywhere is as safe as a crash.
            () = stop.wait() => std::process::exit(0),
        }
    }
}
