//! `mints`: the directory.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use earnest_directory::publish::Draft;
use earnest_directory::{
    Counters, Directory, InfoFetcher, Invite, MintKind, MintSearch, RelayState, Scheduler, SyncOptions,
};
use earnest_net::Address;
use earnest_net::relay::Relays;
use serde::Serialize;
use serde_json::json;

use super::{Outcome, daemons, mint_text};
use crate::failure::Failure;
use crate::input;
use crate::output::{self, Output};
use crate::settings::Settings;

const MAX_IMPORT: usize = 256 << 20;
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
        /// What others should know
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
    /// Only those with this in their name or URL
    search: Option<String>,
    /// Hide and cut nothing
    #[arg(long, conflicts_with = "limit")]
    all: bool,
    /// How many at most
    #[arg(long, value_name = "COUNT", default_value_t = MintSearch::default().limit)]
    limit: usize,
    /// Only `cashu` mints, or only `fedimint` federations
    #[arg(long, value_parser = |text: &str| text.to_lowercase().parse::<MintKind>().map_err(|_| "it is `cashu` or `fedimint`"))]
    kind: Option<MintKind>,
    /// Only those that issue this unit
    #[arg(long)]
    unit: Option<String>,
    /// Only those that support these NUTs, as in 7,9,14
    #[arg(long, value_name = "NUMBERS", value_delimiter = ',', alias = "nut")]
    nuts: Vec<u16>,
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

#[derive(Serialize)]
struct Synced<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    event: Option<&'static str>,
    #[serde(flatten)]
    counters: &'a Counters,
    relays: &'a [RelayState],
}

impl Command {
    pub async fn run(self, settings: &Settings, output: Output) -> Outcome {
        let directory = Directory::open(&settings.home)?;
        let scheduler = |options| {
            Ok::<_, Failure>(Scheduler::new(
                &directory,
                settings.net()?,
                SyncOptions { viewer: settings.viewer()?, ..options },
            )?)
        };
        match self {
            Self::Sync { no_probe, follow, full } => {
                let scheduler = scheduler(SyncOptions {
                    probe: !no_probe,
                    in_full: full,
                    ..SyncOptions::from_relays(settings.nostr_relays()?)
                })?;
                return if follow { keep_syncing(&scheduler, output).await } else { sync(&scheduler, output).await };
            }
            Self::Import { file } => {
                let counters = directory.import(&input::read_text(&file, MAX_IMPORT)?)?;
                if counters.received == counters.refused_by_reason.get("unreadable").copied().unwrap_or(0) {
                    return Err(Failure::new("no_events", format!("{} holds no Nostr events as JSON", file.display())));
                }
                output.show(&counters, || mint_text::counters(&counters));
            }
            Self::List(list) => list.run(&directory, settings, output)?,
            Self::Show { id, probe } => {
                let id = earnest_directory::mint_id(&id)
                    .ok_or_else(|| Failure::usage(earnest_directory::publish::BadDraft::Mint))?;
                if probe && directory.entry(&id, None)?.is_some_and(|entry| entry.kind == MintKind::Cashu) {
                    scheduler(SyncOptions::from_relays(Vec::new()))?.probe(&id).await?;
                }
                let Some(detail) = directory.detail(&id, settings.viewer()?)? else {
                    let next_step = match directory
                        .list(&MintSearch { search: Some(id.clone()), limit: 1, ..MintSearch::all() })?
                        .pop()
                    {
                        Some(near) => format!("It does list {}", near.id),
                        None => "`earnest mints sync` brings it up to date".into(),
                    };
                    return Err(Failure::new(
                        "unknown_mint",
                        format!("the directory has nothing on {id}. {next_step}"),
                    ));
                };
                output.show(&detail, || mint_text::detail(&detail));
            }
            Self::Review { id, rating, text } => {
                publish(
                    &directory,
                    Draft::review(&id, rating, &text.unwrap_or_default()).map_err(Failure::usage)?,
                    settings,
                    output,
                )
                .await?;
            }
            Self::Announce { url, chain } if Invite::decode(&url).is_some() => {
                publish(
                    &directory,
                    Draft::fedimint_announcement(&url, &chain).map_err(Failure::usage)?,
                    settings,
                    output,
                )
                .await?;
            }
            Self::Announce { url, chain } => {
                let (address, own_key) = (
                    Address::configured(input::https_url(&url).map_err(Failure::usage)?),
                    settings.keys()?.public_key(),
                );
                let answer = InfoFetcher::fetch_now(&settings.net()?, &address).await;
                let info = answer
                    .map_err(|error| Failure::new("mint_unreachable", format!("its /v1/info cannot be read: {error}")))?
                    .info;
                publish(
                    &directory,
                    Draft::cashu_announcement(address.url.as_str(), &info, &chain).map_err(Failure::usage)?,
                    settings,
                    output,
                )
                .await?;
                if !info.named_keys().contains(&own_key) {
                    output.note(&format!("You are listed as a third party. If the mint is yours, add {own_key} to its info as a `nostr` contact."));
                }
            }
            Self::Xray => {
                let xray = directory.xray()?;
                output.show(&xray, || mint_text::xray(&xray));
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl List {
    fn run(self, directory: &Directory, settings: &Settings, output: Output) -> Result<(), Failure> {
        let Self { search, all, limit, kind, unit, nuts, chain, escrow, online } = self;
        let limit = if all { usize::MAX } else { limit };
        let query = MintSearch {
            viewer: settings.viewer()?,
            search,
            kind,
            unit,
            nuts,
            network: chain,
            holds_escrow: escrow,
            online,
            with_dead: all,
            limit,
        };
        if settings.named_viewer().map(|viewer| directory.knows_follows_of(viewer)).transpose()? == Some(false) {
            output.note(
                "No follow list of that viewer is known, so these are the common scores. Sync with the same --viewer.",
            );
        }
        let mints = directory.list(&query)?;
        let is_empty = mints.is_empty() && directory.list(&MintSearch { limit: 1, ..MintSearch::all() })?.is_empty();
        output.show(json!({ "mints": mints }), || match mints.len() {
            0 if is_empty => "The directory is empty. Fill it with `earnest mints sync`.".into(),
            0 => "No mint matches. Units, NUTs and escrow are known only for mints that have answered a probe.".into(),
            count if count == limit => {
                format!("{}\n\nThese are the first {limit}; --all shows the rest.", mint_text::list(&mints))
            }
            _ => mint_text::list(&mints),
        });
        Ok(())
    }
}

/// Fails only if no relay could be read.
async fn sync(scheduler: &Scheduler, output: Output) -> Outcome {
    let shows_progress = !output.json && std::io::stderr().is_terminal();
    let progress = async {
        loop {
            tokio::time::sleep(PROGRESS_EVERY).await;
            if let Ok(Counters { received, accepted, pending, .. }) = scheduler.snapshot() {
                eprint!("\r\x1b[K{received} events, {accepted} new; {pending} mints to check");
            }
        }
    };
    let relays = tokio::select! {
        relays = scheduler.sync_once() => relays?,
        never = progress, if shows_progress => never,
    };
    if shows_progress {
        eprint!("\r\x1b[K");
    }
    let counters = scheduler.snapshot()?;
    output.show(Synced { event: None, counters: &counters, relays: &relays }, || {
        format!("{}\n\n{}", mint_text::relays(&relays), mint_text::counters(&counters))
    });
    Ok(output::status(relays.iter().any(|relay| relay.problem.is_none())))
}

async fn keep_syncing(scheduler: &Scheduler, output: Output) -> Outcome {
    let mut stopped = std::pin::pin!(daemons::Stop::listen()?.wait());
    scheduler.start().await;
    output.show(json!({ "event": "ready" }), || "Following the relays. Ctrl-C stops.".into());
    let mut shown = (Counters::default(), Vec::new());
    loop {
        let is_last = tokio::select! {
            () = tokio::time::sleep(PROGRESS_EVERY) => false,
            () = &mut stopped => true,
        };
        if is_last {
            scheduler.stop().await;
        }
        let (counters, relays) = (scheduler.snapshot()?, scheduler.relays()?);
        let problems: Vec<_> =
            relays.iter().filter_map(|relay| Some(format!("{} {}", relay.url, relay.problem.as_ref()?))).collect();
        problems.iter().filter(|problem| !shown.1.contains(*problem)).for_each(|problem| output.note(problem));
        if shown != (counters.clone(), problems.clone()) {
            output.show(Synced { event: Some("counters"), counters: &counters, relays: &relays }, || {
                mint_text::counters(&counters).replace('\n', " ")
            });
            shown = (counters, problems);
        }
        if is_last {
            return Ok(ExitCode::SUCCESS);
        }
    }
}

async fn publish(directory: &Directory, draft: Draft, settings: &Settings, output: Output) -> Result<(), Failure> {
    let keys = settings.keys()?;
    let relays = Relays::new(settings.net()?, settings.nostr_relays()?).logging_in_as(keys.clone());
    let published = directory.publish(draft, &keys, &relays).await?;
    let (taken, problems) = (published.taken_by(), published.problems());
    if taken.is_empty() {
        return Err(Failure::new("not_published", format!("no relay took it: {}", problems.join("; "))));
    }
    problems.iter().for_each(|problem| output.note(&format!("The relay {problem}.")));
    let relays: Vec<_> = taken.iter().map(url::Url::as_str).collect();
    output.show(
        json!({ "id": published.event.id, "event": published.event, "relays": relays, "problems": problems }),
        || format!("Published to {}.", relays.join(", ")),
    );
    Ok(())
}
