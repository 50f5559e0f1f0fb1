//! `work log`: what the operator has earned, and what was fetched from their address.

use earnest_app::{Error, Home, LoggedJob, WorkLog, WorkTotals};

use crate::input;
use crate::output::{self, Outcome, Output};

const USUAL_LIMIT: u32 = 50;

#[derive(clap::Args)]
pub struct Arguments {
    /// Only from this day or time in UTC, as in 2027-01-31, or from this long ago, as in 7d
    #[arg(long, value_name = "WHEN", value_parser = since)]
    since: Option<u64>,
    /// The most jobs to list; the totals count all [default: 50, or all for --csv]
    #[arg(long, value_name = "COUNT")]
    limit: Option<u32>,
    /// List every job
    #[arg(long, conflicts_with = "limit")]
    all: bool,
    /// Print the jobs as a table for a spreadsheet
    #[arg(long)]
    csv: bool,
}

fn since(text: &str) -> Result<u64, &'static str> {
    let midnight = format!("{}T00:00:00Z", text.trim());
    let ago = || input::seconds(text).map(|seconds| output::now().saturating_sub(seconds));
    input::time(text).or(input::time(&midnight)).or_else(|_| ago()).map_err(|_| "it reads like 2027-01-31 or 7d")
}

impl Arguments {
    pub fn run(self, home: &Home, output: Output) -> Outcome {
        if self.csv && output.json {
            return Err(Error::usage("give --csv or --json, and not both"));
        }
        let limit = if self.all || self.csv { self.limit } else { self.limit.or(Some(USUAL_LIMIT)) };
        let log = home.work_log(self.since.unwrap_or(0), limit)?;
        output.succeed(&log, || if self.csv { log.to_csv() } else { describe(&log, self.since) })
    }
}

fn describe(log: &WorkLog, since: Option<u64>) -> String {
    if log.total.jobs == 0 {
        let when = since.map(|time| format!(" since {}", output::utc(time))).unwrap_or_default();
        return format!("No job has been done for others{when}.");
    }
    let mut parts = Vec::new();
    if !log.jobs.is_empty() {
        parts.push(output::table(["Time", "Bounty", "Price", "Paid", "Outcome", "Job"], log.jobs.iter().map(job_row)));
    }
    if log.total.jobs > log.jobs.len() as u64 {
        parts.push(format!("Those are the newest {} of {}. --all lists the rest.", log.jobs.len(), log.total.jobs));
    }
    let days = log.days.iter().map(|day| totals_row(&day.day, &day.totals));
    parts.push(output::table(["Day", "Jobs", "Paid", "Sats"], days.chain([totals_row("Total", &log.total)])));
    parts.join("\n\n")
}

fn job_row(job: &LoggedJob) -> [String; 6] {
    let outcome = match &job.reason {
        Some(reason) => format!("{}: {:.40}", job.outcome, reason.to_string()),
        None => job.outcome.to_string(),
    };
    // The hosts come before the URL, which a stranger could make long enough to push them out of the cell.
    let hosts = job.hosts();
    let page = match job.urls.len() {
        0 => job.description.clone().unwrap_or_default(),
        1 if hosts.len() > 1 => format!("(redirected to {}) {} {}", hosts[1..].join(", "), job.method, job.url),
        1 => format!("{} {}", job.method, job.url),
        pages => format!("{} of {pages} pages, over {}", job.method, hosts.join(", ")),
    };
    [output::utc(job.time), format!("{:.8}", job.query_id), job.price.to_string(), job.paid.to_string(), outcome, page]
}

fn totals_row(label: &str, totals: &WorkTotals) -> [String; 4] {
    [label.to_owned(), totals.jobs.to_string(), totals.paid_jobs.to_string(), totals.paid.to_string()]
}
