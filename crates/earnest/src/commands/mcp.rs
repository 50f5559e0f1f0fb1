//! `mcp`: the tools, on stdin and stdout.

use std::process::ExitCode;

use earnest_app::{Allowance, Budget, Error, ErrorCode, Home, NotaryKey, SyncScope};
use rmcp::{ServiceExt, transport::stdio};

use super::daemons;
use crate::input;
use crate::mcp::Tools;
use crate::output::Outcome;

#[derive(clap::Args)]
pub struct Arguments {
    /// The most that its bounties may cost in all, with fees, counting earlier runs. Without this it spends nothing
    #[arg(long, value_name = "SATS")]
    budget: Option<u64>,
    /// Keep this budget's account apart from others in the same home
    #[arg(long, value_name = "NAME", default_value = "mcp", requires = "budget")]
    budget_name: String,
    /// An Oracle that its bounties may use; repeat for several [default: those that the home trusts]
    #[arg(long, value_name = "KEY", value_delimiter = ',')]
    oracle: Vec<String>,
    /// An outside notary that its bounties may use; repeat for several
    #[arg(long, value_name = "HEX")]
    notary_key: Vec<NotaryKey>,
    /// Contact no mint that you have not trusted; probing shows each one your address
    #[arg(long)]
    no_probe: bool,
}

impl Arguments {
    pub async fn run(self, home: &Home) -> Outcome {
        let stop = daemons::listen_for_stop()?;
        let allowance = Allowance {
            budget: self.budget.map(|sats| Budget { name: self.budget_name, sats }),
            oracles: input::keys(&self.oracle)?,
            notary_keys: self.notary_key,
        };
        let _background = home.run_in_background()?;
        let sync = home.sync_mints(SyncScope::NewIfAnyRelay, daemons::probing(self.no_probe))?;
        let surveys = home.serve_surveys_within(allowance.clone());
        let tools = Tools { home: home.clone(), allowance, surveys, sync, has_synced: Default::default() };
        let serving = async {
            let service = tools.serve(stdio()).await.map_err(|error| Error::new(ErrorCode::Mcp, error))?;
            service.waiting().await.map_err(|error| Error::new(ErrorCode::Mcp, error))
        };
        tokio::select! {
            ended = serving => ended.map(|_| ExitCode::SUCCESS),
            // Returning would wait for the thread that reads stdin. Stopping anywhere is as safe as a crash.
            () = stop => std::process::exit(0),
        }
    }
}
