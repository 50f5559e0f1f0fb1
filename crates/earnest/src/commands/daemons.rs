//! `work` and `oracle`, which run until they are stopped.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::process::ExitCode;

use earnest_app::{
    CashOut, Daemon, Error, ErrorCode, Home, IpNet, Narrate, OperationState, OracleDetails, OracleOptions, Probing,
    Program, SiteLimit, Sweep, WorkerOptions, WorkerPolicy,
};
use itertools::Itertools;
use serde::Serialize;
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};
use url::{Host, Url};

use super::work_log;
use crate::input;
use crate::output::{self, Outcome, Output};

#[derive(clap::Args)]
pub struct WorkArguments {
    #[command(subcommand)]
    command: Option<WorkCommand>,
    /// An Oracle that you trust to approve your pay, as hex or npub [default: those that the home trusts]
    #[arg(long, value_name = "KEY", num_args = 1.., value_delimiter = ',')]
    oracle: Vec<String>,
    /// Pass over lower bids for a page or for a whole batch of pages
    #[arg(long, value_name = "SATS", default_value_t = WorkerPolicy::DEFAULT_LEAST_PRICE)]
    min_price: u64,
    /// Pass over batches that bid less for each page
    #[arg(long, value_name = "SATS", default_value_t = WorkerPolicy::DEFAULT_LEAST_PAGE_PRICE)]
    min_page_price: u64,
    /// Quote this for each page whenever the bid covers it [default: the whole bid]
    #[arg(long, value_name = "SATS")]
    price: Option<u64>,
    /// The most pages or batches to fetch at once
    #[arg(long, value_name = "COUNT", default_value_t = WorkerOptions::DEFAULT_MAX_JOBS as u16, value_parser = clap::value_parser!(u16).range(1..))]
    max_jobs: u16,
    /// The most connections to one public site, with its subdomains, as in 500/1h
    #[arg(long, value_name = "COUNT/TIME", default_value_t = SiteLimit::DEFAULT)]
    site_limit: SiteLimit,
    /// Fetch any site as often as you are hired to
    #[arg(long, conflicts_with = "site_limit")]
    no_site_limit: bool,
    /// Show anyone in `earnest workers` that you are online, with your place, price, Oracles and mints
    #[arg(long)]
    listed: bool,
    /// Fetch only from this domain and those under it; repeat for several
    #[arg(long, value_name = "DOMAIN", value_delimiter = ',', value_parser = domain)]
    allow_domain: Vec<String>,
    /// Never fetch from this domain or those under it; repeat for several
    #[arg(long, value_name = "DOMAIN", value_delimiter = ',', value_parser = domain)]
    deny_domain: Vec<String>,
    /// Also send POST requests, with strangers' bodies, from your address
    #[arg(long)]
    allow_post: bool,
    /// Also carry requests that an Oracle sends with a stranger's secret headers, and whose answers you cannot see
    #[arg(long)]
    allow_logins: bool,
    /// Also fetch from addresses that are not public, such as your own network's
    #[arg(long)]
    allow_private_targets: bool,
    /// Dial sites and Oracles from this IP address of the machine
    #[arg(long, value_name = "ADDRESS", value_parser = ip_address)]
    bind: Option<IpAddr>,
    /// Your TLSNotary prover, for requests that name outside notaries; it gets each job as JSON on stdin
    #[arg(long, value_name = "COMMAND", value_parser = program)]
    prover: Option<Program>,
    /// Pay all sats that this home holds at a mint to this Lightning address or LNURL, whenever they pass --above
    #[arg(long, value_name = "ADDRESS")]
    cash_out: Option<String>,
    /// The most sats to leave at one mint
    #[arg(long, value_name = "SATS", requires = "cash_out", default_value_t = CashOut::DEFAULT_ABOVE)]
    above: u64,
}

#[derive(clap::Subcommand)]
enum WorkCommand {
    /// Show what was fetched from your address, when and for how much, with totals by day
    Log(work_log::Arguments),
}

#[derive(clap::Args)]
pub struct OracleArguments {
    /// The address of its HTTP endpoint; port 0 picks a free one
    #[arg(long, value_name = "ADDR", value_parser = input::listen_address)]
    listen: SocketAddr,
    /// The public https:// URL at which Workers reach that address
    #[arg(long, value_name = "URL", value_parser = input::https_url)]
    endpoint: Option<Url>,
    /// The address or range of the proxy in front, which has to put its client's address last in X-Forwarded-For
    #[arg(long, value_name = "ADDRESS", value_delimiter = ',', value_parser = address_range)]
    trusted_proxy: Vec<IpNet>,
    /// A database of countries or networks in MaxMind's format; repeat for several [default: those of `proof fetch-places`]
    #[arg(long, value_name = "FILE")]
    places: Vec<PathBuf>,
    /// Serve Prometheus metrics at this address, which should not be public
    #[arg(long, value_name = "ADDR", value_parser = input::listen_address)]
    metrics_listen: Option<SocketAddr>,
    /// The fee for a verdict, in millionths of the bid
    #[arg(long, value_name = "N", default_value = "0", value_parser = clap::value_parser!(u32).range(..=1_000_000))]
    fee_ppm: u32,
    /// Refuse lower bids
    #[arg(long, value_name = "SATS")]
    min_bid: Option<u64>,
    /// Refuse higher bids
    #[arg(long, value_name = "SATS")]
    max_bid: Option<u64>,
    /// The name that it announces itself under
    #[arg(long, default_value = "", hide_default_value = true)]
    name: String,
    /// What its announcement says of it
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
    /// Do not announce it on the relays, nor publish its counts for Workers
    #[arg(long, conflicts_with_all = ["name", "description"])]
    unlisted: bool,
    /// The most commitments that may wait for a selection
    #[arg(long, value_name = "COUNT", default_value_t = OracleOptions::DEFAULT_MAX_OPEN)]
    max_open: usize,
    /// Take tasks too, and decide on them yourself with `earnest judge`
    #[arg(long)]
    attended: bool,
    /// Take tasks and AI checks, and have this program decide; it gets each result as JSON on stdin
    #[arg(long, value_name = "COMMAND", value_parser = program)]
    judge: Option<Program>,
}

fn program(command: &str) -> Result<Program, String> {
    command.parse().map_err(|error| format!("the command {error}"))
}

/// Parses an IP address, also in the brackets of a URL or with the prefix length that `ip address` prints.
fn ip_address(text: &str) -> Result<IpAddr, String> {
    let address = text.split_once('/').map_or(text, |(address, _prefix_length)| address);
    let address = address.trim().trim_matches(['[', ']']);
    address.parse().map_err(|_| "it is not an IP address without a port, such as 192.0.2.7 or 2001:db8::7".into())
}

/// Parses an IP address, or a range such as `10.0.0.0/8`.
fn address_range(text: &str) -> Result<IpNet, &'static str> {
    let text = text.trim().trim_matches(['[', ']']).replace("localhost", "127.0.0.1");
    let one_address = text.parse::<IpAddr>().map(|address| address.to_canonical().into());
    match one_address.or_else(|_| text.parse::<IpNet>()) {
        Ok(range) if range.prefix_len() == 0 => Err("that is every address, so any Worker could claim any place"),
        Ok(range) => Ok(range),
        Err(_) => Err("it is neither an IP address without a port, such as 127.0.0.1, nor a range such as 10.0.0.0/8"),
    }
}

/// Parses a domain into the form that a target's name has, so that no spelling slips past a list.
fn domain(text: &str) -> Result<String, String> {
    let url = input::https_url(text.trim().trim_start_matches(['*', '.'])).map_err(|error| error.message)?;
    match url.host() {
        Some(Host::Domain(name)) if !name.contains('*') => Ok(name.trim_end_matches('.').to_owned()),
        _ => Err("it is not a domain name".into()),
    }
}

impl WorkArguments {
    pub async fn run(self, home: &Home, output: Output) -> Outcome {
        if let Some(WorkCommand::Log(arguments)) = self.command {
            return arguments.run(home, output);
        }
        let policy = WorkerPolicy {
            least_price: self.min_price.into(),
            least_page_price: self.min_page_price.into(),
            price: self.price.map(Into::into),
            allow_post: self.allow_post,
            allow_logins: self.allow_logins,
            allowed_domains: self.allow_domain,
            denied_domains: self.deny_domain,
            ..WorkerPolicy::trusting(input::keys(&self.oracle)?)
        };
        let stop = listen_for_stop()?;
        let options = WorkerOptions {
            policy,
            max_jobs: self.max_jobs.into(),
            allow_private_targets: self.allow_private_targets,
            prover: self.prover,
            site_limit: if self.no_site_limit { None } else { Some(self.site_limit) },
            is_listed: self.listed,
        };
        let cash_out = match &self.cash_out {
            Some(address) => Some(home.cash_out(address, self.above).await?),
            None => None,
        };
        let worker = match self.bind {
            Some(address) => home.work_from(address, options).await?,
            None => home.work(options).await?,
        };
        let pubkey = home.public_key()?;
        let places = worker.places();
        output.show(json!({ "event": "ready", "pubkey": pubkey, "places": places }), || {
            let from = places.values().unique().join(" or ");
            format!("Working as {pubkey}{}{from}. Ctrl-C stops.", if from.is_empty() { "" } else { ", from " })
        });
        tokio::select! {
            outcome = report_until(stop, worker, output) => outcome,
            never = report_sweeps(cash_out, output) => never,
        }
    }
}

async fn report_sweeps(mut cash_out: Option<CashOut>, output: Output) -> Outcome {
    while let Some(cash_out) = &mut cash_out
        && let Some(sweep) = cash_out.next().await
    {
        let news = match &sweep {
            Sweep::CashedOut { operation } if operation.state == OperationState::Finalized => {
                format!("Cashed out {} sats, for {} in fees.", operation.amount, operation.fee)
            }
            Sweep::CashedOut { operation } => format!("A cash-out of {} sats is on its way.", operation.amount),
            Sweep::CashOutFailed { error, retry_in } => format!("Not cashed out: {error}. Next try in {retry_in} s."),
        };
        output.show(&sweep, || format!("{}  {news}", output::utc(output::now())));
    }
    std::future::pending().await
}

impl OracleArguments {
    pub async fn run(self, home: &Home, output: Output) -> Outcome {
        let stop = listen_for_stop()?;
        let options = OracleOptions {
            min_bid: self.min_bid,
            max_bid: self.max_bid,
            is_listed: !self.unlisted,
            name: self.name,
            description: self.description,
            listen: self.listen,
            endpoint: self.endpoint,
            metrics_listen: self.metrics_listen,
            fee_ppm: self.fee_ppm,
            max_open: self.max_open,
            judge: self.judge,
            is_attended: self.attended,
            places: self.places.iter().map(|file| earnest_app::read_places(file)).try_collect()?,
            trusted_proxies: self.trusted_proxy,
        };
        let (oracle, details) = home.oracle(options).await?;
        output.show_event("ready", &details, || {
            let factors = details.factors.iter().map(<&str>::from).join(" ");
            let OracleDetails { pubkey, endpoint, notary_key, .. } = &details;
            let places = describe_places(&details);
            format!("Oracle      {pubkey}\nEndpoint    {endpoint}\nNotary key  {notary_key}\nIt judges   {factors}\nPlaces      {places}\nCtrl-C stops.")
        });
        report_until(stop, oracle, output).await
    }
}

fn describe_places(details: &OracleDetails) -> String {
    if let Some(problem) = &details.places_problem {
        return format!("none, as {problem}");
    }
    let parts = [details.places.countries.then_some("countries"), details.places.networks.then_some("networks")];
    let credit = details.places_credit.as_ref().map(|credit| format!(". {credit}")).unwrap_or_default();
    parts.into_iter().flatten().join(" and ") + &credit
}

pub fn probing(no_probe: bool) -> Probing {
    if no_probe { Probing::Off } else { Probing::On }
}

/// Gives a future that ends at a signal to stop. Call it before the ready line, so that a signal sent on seeing that
/// line is already handled.
pub fn listen_for_stop() -> Result<impl Future<Output = ()>, Error> {
    let listen = |kind| signal(kind).map_err(|error| Error::new(ErrorCode::Signal, error));
    let mut interrupted = listen(SignalKind::interrupt())?;
    let mut terminated = listen(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupted.recv() => {}
            _ = terminated.recv() => {}
        }
    })
}

async fn report_until(stop: impl Future, mut daemon: Daemon<impl Narrate + Serialize>, output: Output) -> Outcome {
    let mut stopped = std::pin::pin!(stop);
    loop {
        tokio::select! {
            biased;
            Some(update) = daemon.next() => output.show(&update, || {
                format!("{}  {:.8}  {}", output::utc(output::now()), update.query_id, update.status.narrate())
            }),
            _ = &mut stopped => break,
        }
    }
    daemon.stop().await?;
    Ok(ExitCode::SUCCESS)
}
