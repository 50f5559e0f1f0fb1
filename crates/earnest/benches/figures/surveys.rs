//! A survey's fees, requests, events and time beside curl's, and how it grows with its list.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use earnest_sandbox::{FaultProxy, Nutshell, Outside, Running, Sandbox, listen};
use itertools::Itertools;
use tokio::process::Child;
use url::Url;

use crate::delay_line::{delay_line, far_away};
use crate::home::{Home, text};
use crate::measure::{Measured, cpu_of, median, peak_megabytes, run};

const ROUNDS: usize = 5;
/// As many as a Worker has sessions for one batch.
const CONNECTIONS: &str = "8";
const ROUND_TRIP: Duration = Duration::from_millis(50);

/// A Requester, an Oracle that charges nothing, and Workers.
struct Parties {
    sandbox: Sandbox,
    requester: Home,
    site: Url,
    /// Counts the requests to the mint, and holds all parties together to the limits that Nutshell has for one.
    mint: FaultProxy,
    oracle: Child,
    workers: Vec<Child>,
    _delay_lines: Vec<Running>,
}

impl Parties {
    /// With a `delay`, every server is that far away.
    async fn start(mint: Option<&Url>, workers: usize, delay: Option<Duration>) -> Result<Self> {
        let sandbox = Sandbox::start().await?;
        let mint = FaultProxy::start(mint.map_or(sandbox.mint.url.to_string(), Url::to_string).as_str()).await?;
        let mut servers = [sandbox.relays[0].url.clone(), mint.url.clone(), sandbox.site.page("/")];
        let mut delay_lines = Vec::new();
        if let Some(delay) = delay {
            for server in &mut servers {
                let (url, line) = far_away(server, delay).await?;
                *server = url;
                delay_lines.push(line);
            }
        }
        let [relay, mint_url, site] = servers;
        let home = async |name: &str| {
            anyhow::Ok(Home::new(&sandbox, name, mint_url.as_str()).await?.with("EARNEST_RELAYS", relay.as_str()))
        };

        let (listener, endpoint) = listen("http").await?;
        let behind_a_delay = if delay.is_some() { &["--endpoint", endpoint.as_str()][..] } else { &[] };
        let mut oracle =
            home("oracle").await?.start(&[&["oracle", "--listen", "127.0.0.1:0"], behind_a_delay].concat())?;
        let ready = oracle.until("ready").await?;
        if let Some(delay) = delay {
            delay_lines.push(delay_line(listener, text(&ready["listen"]).parse()?, delay));
        }
        let oracle_key = text(&ready["pubkey"]);
        let requester = home("requester").await?.with("EARNEST_ORACLES", &oracle_key);
        requester.json(&["wallet", "topup", "50000"]).await?;
        let mut running = Vec::new();
        for number in 0..workers {
            let mut worker = home(&format!("worker {number}")).await?.start(&["work", "--oracle", &oracle_key])?;
            worker.until("ready").await?;
            running.push(worker.unread());
        }
        // What the daemons say and ask at their start belongs to no survey.
        tokio::time::sleep(Duration::from_secs(2)).await;
        Ok(Self {
            sandbox,
            requester,
            site,
            mint,
            oracle: oracle.unread(),
            workers: running,
            _delay_lines: delay_lines,
        })
    }

    /// Writes a list of small pages and these others. Its name makes its URLs differ from those of any other.
    fn list(&self, name: &str, pages: usize, others: &[Url]) -> Result<PathBuf> {
        let good: Vec<_> = (0..pages).map(|page| self.site.join(&format!("/price?{name}={page}"))).try_collect()?;
        let path = self.sandbox.path(&format!("{name}.txt"));
        std::fs::write(&path, good.iter().chain(others).join("\n"))?;
        Ok(path)
    }

    /// Runs a survey at 2 sats a page, and checks how many pages its table has as proven.
    fn survey(&self, list: &Path, proven: usize) -> Result<Measured<String>> {
        let table = list.with_extension("csv");
        let mut survey = self.requester.command(&["survey", "--bid", "2", "--pick", "price=json:price", "--csv"]);
        let measured = run(survey.arg(&table).arg(list).stderr(Stdio::null()).as_std_mut())?;
        let found = std::fs::read_to_string(table)?.matches(",proven,200,").count();
        ensure!(found == proven, "{found} pages are proven: {}", measured.output);
        Ok(measured)
    }

    fn time_curl(&self, list: &Path) -> Result<Duration> {
        let mut curl = Command::new("curl");
        curl.args(["--disable", "--silent", "--no-progress-meter", "--noproxy", "*", "--cacert"])
            .arg(self.sandbox.ca_file());
        curl.args(["--parallel", "--parallel-immediate", "--parallel-max", CONNECTIONS]);
        // Only the pages that can be reached, as curl's status would tell of the others.
        let urls = std::fs::read_to_string(list)?;
        Ok(run(curl.args(urls.lines().filter(|url| url.starts_with(self.site.as_str()))))?.wall)
    }
}

pub async fn of_100_pages() -> Result<()> {
    let nutshell = Outside::nutshell(Nutshell::V0_21_0, 100).await;
    let nutshell = nutshell.inspect_err(|why| println!("CDK stands in for Nutshell: {why}")).ok();
    for (delay, are_unreachable) in [(None, false), (Some(ROUND_TRIP), false), (None, true)] {
        let parties = Parties::start(nutshell.as_ref().map(|mint| &mint.url), 1, delay).await?;
        parties.mint.limit_like_nutshell();
        let dead = if are_unreachable { "https://localhost:1/".parse()? } else { parties.site.join("/status/404")? };
        let dead: Vec<_> = (0..3).map(|number| dead.join(&format!("?{number}"))).try_collect()?;
        let (mut by_survey, mut by_curl, mut most) = (Vec::new(), Vec::new(), [0; 3]);
        for round in 0..ROUNDS {
            let list = parties.list(&format!("round{round}"), 97, &dead)?;
            let [before, ..] = parties.requester.balance().await?;
            let events_before = parties.sandbox.relays[0].seen().len();
            parties.mint.take_calls();
            by_survey.push(parties.survey(&list, 97)?.wall);
            // The Worker collects meanwhile.
            tokio::time::sleep(Duration::from_secs(1)).await;
            let requests = parties.mint.take_calls().len();
            let events = parties.sandbox.relays[0].seen().len() - events_before;
            let fees = before - parties.requester.balance().await?[0] - 194;
            most = [most[0].max(fees as usize), most[1].max(requests), most[2].max(events)];
            by_curl.push(parties.time_curl(&list)?);
        }
        let ([fees, requests, events], by_survey, by_curl) = (most, median(by_survey), median(by_curl));
        let dead = if are_unreachable { "cannot be reached" } else { "answer 404" };
        println!("100 pages, of which 3 {dead}, with {:?} to each server:", delay.unwrap_or_default());
        println!(
            "  at most {fees} sats beyond the Worker's, {requests} requests to the mint and {events} events; the targets are 10, 20 and 20"
        );
        let ratio = by_survey.div_duration_f64(by_curl);
        println!("  {by_survey:.2?}; curl: {by_curl:.2?}; ratio {ratio:.1}, and the target is 3");
    }
    Ok(())
}

pub async fn of_many_pages() -> Result<()> {
    for pages in [1000, 10_000] {
        let parties = Parties::start(None, 4, None).await?;
        let list = parties.list("many", pages, &[])?;
        let oracle = parties.oracle.id().context("it has ended")?;
        let cpu_before = cpu_of(oracle);
        let Measured { wall, cpu, peak_megabytes: megabytes, .. } = parties.survey(&list, pages)?;
        println!("{pages} pages over 4 Workers: {wall:.1?}; the Requester took {cpu:.1?} of CPU and {megabytes} MB");
        let rate = pages as f64 / (cpu_of(oracle) - cpu_before).as_secs_f64();
        let megabytes = peak_megabytes(oracle).unwrap_or_default();
        println!("  the Oracle: {rate:.0} pages for each CPU-second, and {megabytes} MB; the target is 500");
        let workers = parties.workers.iter().filter_map(Child::id);
        println!("  the Workers: {:.1?} of CPU", workers.map(cpu_of).collect_vec());
    }
    Ok(())
}
