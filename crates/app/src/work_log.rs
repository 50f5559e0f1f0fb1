//! What a Worker has done, when, and for how much, and what it has fetched from its operator's address for that.

use earnest_node::{WorkDayRow, WorkLogRow};
use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;

use crate::spreadsheet::{as_text, rfc3339};
use crate::{BountyId, BountyTerms, Home, Reason, Result, Stage, WorkKind};

/// The jobs that a home has done for others: pages, photos and tasks.
#[derive(Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct WorkLog {
    /// The jobs, newest first, up to the limit.
    pub jobs: Vec<LoggedJob>,
    /// The totals of each day with any job, newest first. They count the jobs past the limit too.
    pub days: Vec<WorkDay>,
    /// The totals of all those days.
    pub total: WorkTotals,
}

/// One page, batch, photo or task that the Worker was hired for.
#[derive(Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct LoggedJob {
    /// The bounty.
    pub query_id: BountyId,
    /// When the Worker began.
    pub time: u64,
    /// What was asked for. It is null for a person's job whose stored state cannot be read.
    pub kind: Option<WorkKind>,
    /// For a photo or a task, the Requester's words.
    pub description: Option<String>,
    /// The method that the terms give. Like `url`, it is empty for a photo or a task.
    pub method: String,
    /// The page that the terms give. The Worker cannot read the request that the Oracle sends through it.
    pub url: String,
    /// That page or, for a batch, all its pages.
    pub urls: Vec<String>,
    /// Each connection to a site, in order: one for each hop, Oracle and retry. Pages from before 0.5 have none.
    pub connections: Vec<SiteConnection>,
    /// The sats that were quoted.
    pub price: u64,
    /// The sats that were collected.
    pub paid: u64,
    /// `paid` or `unpaid`, or how far it has come.
    pub outcome: Stage,
    /// Why it is unpaid.
    pub reason: Option<Reason>,
}

/// A connection from the operator's address, or from their proxy's.
#[derive(Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct SiteConnection {
    /// When it was made.
    pub time: u64,
    /// The site's name.
    pub host: String,
    /// The site's port.
    pub port: u16,
}

/// The totals of one day.
#[derive(Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct WorkDay {
    /// The day in UTC, as in `2027-01-31`.
    pub day: String,
    /// Its totals.
    #[serde(flatten)]
    pub totals: WorkTotals,
}

/// Sums over jobs.
#[derive(Debug, Default, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct WorkTotals {
    /// How many there were.
    pub jobs: u64,
    /// How many of them were paid.
    pub paid_jobs: u64,
    /// The sats that were collected.
    pub paid: u64,
}

impl Home {
    /// The jobs that this home has worked on from the Unix time `since`, and at most `limit` of them.
    pub fn work_log(&self, since: u64, limit: Option<u32>) -> Result<WorkLog> {
        let store = self.node_for_money()?.store();
        let mut jobs = Vec::new();
        for row in store.work_log(since.into(), limit)? {
            let persons_terms = if row.urls.is_empty() { self.terms(row.bounty).ok() } else { None };
            jobs.push(LoggedJob::new(row, persons_terms));
        }
        let mut days = Vec::new();
        let mut total = WorkTotals::default();
        for WorkDayRow { begins_at, jobs, paid_jobs, paid } in store.work_days(since.into())? {
            total.jobs += jobs;
            total.paid_jobs += paid_jobs;
            total.paid += paid;
            let day = rfc3339(begins_at).chars().take_while(|c| *c != 'T').collect();
            days.push(WorkDay { day, totals: WorkTotals { jobs, paid_jobs, paid } });
        }
        Ok(WorkLog { jobs, days, total })
    }
}

impl LoggedJob {
    /// The log has all of a page's terms that are shown. Those of a photo or a task are in `persons_terms`.
    fn new(row: WorkLogRow, persons_terms: Option<BountyTerms>) -> Self {
        let connections = row.connections.into_iter();
        Self {
            query_id: row.bounty,
            time: row.at,
            kind: if row.urls.is_empty() {
                persons_terms.as_ref().and_then(|terms| terms.kind)
            } else {
                Some(WorkKind::Web)
            },
            description: persons_terms.map(|terms| terms.description),
            method: row.method,
            url: row.urls.first().cloned().unwrap_or_default(),
            urls: row.urls,
            connections: connections
                .map(|one| SiteConnection { time: one.at, host: one.host, port: one.port })
                .collect(),
            price: row.price,
            paid: row.paid,
            outcome: row.stage,
            reason: row.reason,
        }
    }

    /// The hosts that were connected to, each once and in order, with any port but 443.
    pub fn hosts(&self) -> Vec<String> {
        let name = |one: &SiteConnection| match one.port {
            443 => one.host.clone(),
            port => format!("{}:{port}", one.host),
        };
        self.connections.iter().map(name).unique().collect()
    }
}

impl WorkLog {
    /// The jobs as a table for a spreadsheet, in which nothing that a stranger wrote can run as a formula.
    pub fn to_csv(&self) -> String {
        let mut table = csv::Writer::from_writer(Vec::new());
        let mut write =
            |cells: [String; 10]| table.write_record(cells).expect("rows of one length can be put in memory");
        write(
            ["time", "query_id", "method", "url", "hosts", "price", "paid", "outcome", "reason", "description"]
                .map(Into::into),
        );
        for job in &self.jobs {
            write([
                rfc3339(job.time),
                job.query_id.to_string(),
                as_text(&job.method),
                as_text(&job.urls.join(" ")),
                as_text(&job.hosts().join(" ")),
                job.price.to_string(),
                job.paid.to_string(),
                job.outcome.to_string(),
                as_text(&job.reason.as_ref().map(Reason::to_string).unwrap_or_default()),
                as_text(job.description.as_deref().unwrap_or_default()),
            ]);
        }
        String::from_utf8_lossy(&table.into_inner().expect("writing to memory does not fail")).into_owned()
    }
}
