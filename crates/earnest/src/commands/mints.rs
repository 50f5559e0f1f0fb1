//! `mints`: the directory.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use earnest_app::directory::{Counters, MintKind, RelayState};
use earnest_app::{Home, MintFilter, MintSync, Published, SyncScope};
use itertools::Itertools;
use serde_json::json;

use super::{daemons, mint_text};
use crate::output::{self, Outcome, Output};

const PROGRESS_EVERY: Duration = Duration::from_secs(1);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Fetch announcements and reviews from the relays, then ask each mint about itself
    Sync {
        /// Contact no mint; probing shows each one your address
        #[arg(long)]
        no_probe: bool,
        /// Keep running, and take in events as they come
        #[arg(long)]
        follow: bool,
        /// Read every relay from its beginning
        #[arg(long, conflicts_with = "follow")]
        full: bool,
    },
    /// Take in events from a file of JSON
    Import {
        /// `-` is stdin
        file: PathBuf,
    },
    /// List mints, best first
    List(List),
    /// Show a mint with its reviews, its uptime and who listed it
    Show {
        /// A mint's URL, or a federation's id or invite code
        id: String,
        /// Ask the mint about itself first
        #[arg(long)]
        probe: bool,
    },
    /// Publish a review under this home's key, in place of any earlier one
    Review {
        /// A mint's URL, or a federation's id or invite code
        id: String,
        /// From 1 to 5
        #[arg(long, value_name = "STARS", required_unless_present = "text")]
        rating: Option<u8>,
        /// What others should know [default: the text of your earlier review]
        #[arg(long, allow_hyphen_values = true)]
        text: Option<String>,
    },
    /// Publish an announcement under this home's key
    Announce {
        /// A mint's URL, or a federation's invite code
        url: String,
        /// The Bitcoin network that it is on
        #[arg(long, default_value = "mainnet", value_parser = ["mainnet", "testnet", "signet", "regtest"])]
        chain: String,
    },
    /// Show the counters, the relays, the filters, and the way that each kind of event takes
    Xray,
}

#[derive(clap::Args)]
pub struct List {
    /// Only those with this in their name or URL, or the federation of this invite code
    search: Option<String>,
    /// Hide and cut nothing
    #[arg(long, conflicts_with = "limit")]
    all: bool,
    /// How many at most [default: 50]
    #[arg(long, value_name = "COUNT")]
    limit: Option<usize>,
    /// Only `cashu` mints, or only `fedimint` federations
    #[arg(long, value_parser = |text: &str| text.to_lowercase().parse::<MintKind>().map_err(|_| "it is `cashu` or `fedimint`"))]
    kind: Option<MintKind>,
    /// Only those that issue this unit
    #[arg(long)]
    unit: Option<String>,
    /// Only those that support these NUTs, as in 7,9,14
    #[arg(long, value_name = "NUMBERS", value_delimiter = ',', alias = "nut")]
    nuts: Vec<String>,
    /// Only those announced on this Bitcoin network, such as mainnet or signet
    #[arg(long)]
    chain: Option<String>,
    /// Only those that can hold a bounty's escrow
    #[arg(long)]
    escrow: bool,
    /// Only those that answered their last probe
    #[arg(long)]
    online: bool,
}

impl Command {
    pub async fn run(self, home: &Home, output: Output) -> Outcome {
        match self {
            Self::Sync { no_probe, follow, full } => {
                let scope = if full { SyncScope::Everything } else { SyncScope::New };
                let sync = home.sync_mints(scope, daemons::probing(no_probe))?;
                if follow { keep_syncing(&sync, output).await } else { sync_once(&sync, output).await }
            }
            Self::List(list) => list.run(home, output).await,
            Self::Import { file } => {
                let counters = home.import_events(&file)?;
                output.succeed(&counters, || mint_text::counters(&counters))
            }
            Self::Show { id, probe } => {
                if probe {
                    home.probe_mint(&id).await?;
                }
                let detail = home.mint(&id).await?;
                output.succeed(&detail, || mint_text::detail(&detail))
            }
            Self::Review { id, rating, text } => {
                show_published(&home.review_mint(&id, rating, text.as_deref()).await?, output)
            }
            Self::Announce { url, chain } => show_published(&home.announce_mint(&url, &chain).await?, output),
            Self::Xray => {
                let xray = home.xray().await?;
                output.succeed(&xray, || mint_text::xray(&xray))
            }
        }
    }
}

impl List {
    async fn run(self, home: &Home, output: Output) -> Outcome {
        let Self { search, all, limit, kind, unit, nuts, chain, escrow, online } = self;
        let nuts = Some(nuts.join(","));
        let list = home.mints(MintFilter { search, kind, unit, nuts, chain, escrow, online, all, limit }).await?;
        if list.is_viewer_unknown {
            let why = "No follow list of that viewer is known";
            output.note(&format!("{why}, so these are the common scores. Sync with the same --viewer."));
        }
        output.succeed(&list, || match list.mints.len() {
            0 if list.is_directory_empty => "The directory is empty. Fill it with `earnest mints sync`.".into(),
            0 => "No mint matches. Units, NUTs and escrow are known only for mints that have answered a probe.".into(),
            count if list.is_at_its_limit => {
                format!("{}\n\nThese are the first {count}; --all shows the rest.", mint_text::list(&list))
            }
            _ => mint_text::list(&list),
        })
    }
}

/// The status is a failure only if no relay could be read.
async fn sync_once(sync: &MintSync, output: Output) -> Outcome {
    let shows_progress = !output.json && std::io::stderr().is_terminal();
    let progress = async {
        loop {
            tokio::time::sleep(PROGRESS_EVERY).await;
            if let Ok(Counters { received, accepted, pending, .. }) = sync.progress().map(|synced| synced.counters) {
                eprint!("\r\x1b[K{received} events, {accepted} new; {pending} mints to check");
            }
        }
    };
    let synced = tokio::select! {
        synced = sync.run_once() => synced?,
        never = progress, if shows_progress => never,
    };
    if shows_progress {
        eprint!("\r\x1b[K");
    }
    let relays = mint_text::relays(&synced.relays);
    output.show(&synced, || format!("{relays}\n\n{}", mint_text::counters(&synced.counters)));
    Ok(output::status(synced.relays.iter().any(|relay| relay.problem.is_none())))
}

async fn keep_syncing(sync: &MintSync, output: Output) -> Outcome {
    let mut stopped = std::pin::pin!(daemons::listen_for_stop()?);
    sync.follow().await;
    output.show(json!({ "event": "ready" }), || "Following the relays. Ctrl-C stops.".into());
    let mut shown_counters = Default::default();
    let mut shown_problems = Vec::new();
    loop {
        let is_last = tokio::time::timeout(PROGRESS_EVERY, &mut stopped).await.is_ok();
        if is_last {
            sync.stop().await;
        }
        let synced = sync.progress()?;
        let problem_of = |relay: &RelayState| Some(format!("{} {}", relay.url, relay.problem.as_ref()?));
        let problems: Vec<_> = synced.relays.iter().filter_map(problem_of).collect();
        for problem in problems.iter().filter(|problem| !shown_problems.contains(*problem)) {
            output.note(problem);
        }
        if synced.counters != shown_counters || problems != shown_problems {
            output.show_event("counters", &synced, || mint_text::counters(&synced.counters).replace('\n', " "));
            shown_counters = synced.counters;
            shown_problems = problems;
        }
        if is_last {
            return Ok(ExitCode::SUCCESS);
        }
    }
}

fn show_published(published: &Published, output: Output) -> Outcome {
    published.problems.iter().for_each(|problem| output.note(&format!("The relay {problem}.")));
    output.show(published, || format!("Published to {}.", published.relays.iter().join(", ")));
    if published.is_by_a_third_party {
        let key = published.event.pubkey;
        let next_step = format!("If the mint is yours, add {key} to its info as a `nostr` contact.");
        output.note(&format!("You are listed as a third party. {next_step}"));
    }
    Ok(ExitCode::SUCCESS)
}
