//! `jobs`, `quote` and `submit`: a person as the Worker.

use std::path::PathBuf;

use earnest_evidence::{Evidence, Examination, File};
use earnest_net::printable;
use earnest_node::{Assignment, Error, Narrate, Node};
use earnest_protocol::message::{Factor, MAX_BLOB, Request};
use earnest_protocol::worker::WorkerStatus;
use earnest_protocol::{BountyId, Signed};
use serde_json::json;

use super::{Outcome, bounty, evidence_text};
use crate::failure::Failure;
use crate::input;
use crate::output::{self, Output};
use crate::settings::Settings;

#[derive(clap::Args)]
pub struct Jobs {
    /// Only those that this Oracle may judge; repeat for several
    #[arg(long, value_name = "KEY", env = "EARNEST_ORACLES", value_delimiter = ',')]
    oracle: Vec<String>,
}

#[derive(clap::Args)]
pub struct Quote {
    /// From `jobs`; its first digits will do
    id: String,
    /// An Oracle that you trust to release your pay; repeat for several
    #[arg(long, value_name = "KEY", env = "EARNEST_ORACLES", value_delimiter = ',')]
    oracle: Vec<String>,
    /// What you ask [default: the whole bid]
    #[arg(long, value_name = "SATS", value_parser = clap::value_parser!(u64).range(1..))]
    price: Option<u64>,
    /// Send the quote and end; the same command later says whether you are hired
    #[arg(long)]
    no_wait: bool,
}

#[derive(clap::Args)]
pub struct Submit {
    /// The job's id, or its first digits
    id: String,
    /// Photos as the camera saved them, or a task's files. With none and no note, it waits for an earlier submission
    file: Vec<PathBuf>,
    /// Words for the Requester and the Oracle
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    note: Option<String>,
}

impl Jobs {
    pub async fn run(self, settings: &Settings, output: Output) -> Outcome {
        let node = settings.node_with_relays()?;
        let (jobs, mints) = (node.open_jobs(&input::nostr_keys(&self.oracle)?).await?, node.wallet().trusted_mints()?);
        let entry = |job: &Signed<Request>| {
            json!({
                "query_id": job.id(),
                "kind": job.terms.kind(),
                "description": job.terms.description,
                "bid": job.terms.bid(),
                "near": job.terms.expected_gps,
                "within_km": job.terms.max_gps_distance_km,
                "factors": job.terms.verification_requirements,
                "visibility": job.terms.visibility,
                "mint": job.terms.mint,
                "mint_is_trusted": mints.contains(&job.terms.mint),
                "oracles": job.terms.oracle_ids,
                "quorum": job.terms.quorum.min_approvals,
                "expires_at": job.terms.expires_at,
            })
        };
        let describe = |job: &Signed<Request>| {
            let mint = if mints.contains(&job.terms.mint) { "" } else { "; your wallet does not trust its mint" };
            format!(
                "{}\n  open until {}{mint}\n\n",
                evidence_text::terms(job.id(), &job.terms),
                output::utc(job.terms.expires_at.as_secs())
            )
        };
        output.show(json!({ "jobs": jobs.iter().map(entry).collect::<Vec<_>>() }), || {
            match jobs.iter().map(describe).collect::<String>() {
                none if none.is_empty() => "No photo job or task is open on these relays.".into(),
                list => list + "To take one: earnest quote ID --oracle KEY",
            }
        });
        Ok(output::status(true))
    }
}

impl Quote {
    pub async fn run(self, settings: &Settings, output: Output) -> Outcome {
        let node = settings.node_with_relays()?;
        let mut assignment = match earlier_assignment(&node, &self.id).await? {
            Some(earlier) => earlier,
            None => self.send(&node).await?,
        };
        let (request, _) = assignment.job()?;
        output.note(&evidence_text::terms(request.id(), &request.terms));
        let is_enough = |status: &WorkerStatus| match status {
            WorkerStatus::Quoted { .. } => self.no_wait,
            WorkerStatus::Selected => false,
            _ => true,
        };
        let status = assignment.until(is_enough, |status| output.note(&format!("  {}", status.narrate()))).await?;
        assignment.flush().await.ok();
        let challenge = assignment.job().ok().and_then(|(_, job)| Some(hex::encode(job?.challenge())));
        let mut json = state(request.id(), &status);
        json["challenge"] = json!(challenge);
        output.show(json, || match (&status, challenge) {
            (WorkerStatus::Hired { deadline }, Some(challenge)) => {
                let photo = if request.terms.needs(Factor::C2pa) { " Take the photo only from now on." } else { "" };
                let nonce = request
                    .terms
                    .needs(Factor::Nonce)
                    .then(|| format!("\nThe camera has to sign this, as in the photo's title: {challenge}"));
                let (until, id) = (output::utc(deadline.as_secs()), request.id().to_string());
                format!(
                    "You are hired, and the pay is locked.{photo}{}\nBefore {until}, run: earnest submit {id:.8} FILE…",
                    nonce.unwrap_or_default()
                )
            }
            _ => status.narrate(),
        });
        Ok(output::status(!matches!(status, WorkerStatus::NotChosen | WorkerStatus::Unpaid { .. })))
    }

    async fn send(&self, node: &Node) -> Result<Assignment, Failure> {
        let (digits, oracles) = (self.id.trim().to_lowercase(), input::nostr_keys(&self.oracle)?);
        let mut jobs = match digits.parse() {
            Ok(whole_id) => Vec::from_iter(node.open_job(whole_id).await?),
            Err(_) => node.open_jobs(&[]).await?,
        };
        jobs.retain(|job| job.id().to_string().starts_with(&digits));
        let job = match &jobs[..] {
            [job] => job,
            [] => {
                return Err(Failure::new(
                    "no_such_job",
                    "no open job has that id. `earnest jobs` lists those that are",
                ));
            }
            _ => return Err(Failure::usage("several jobs start with those digits; give more of them")),
        };
        let needed = job.terms.quorum.min_approvals;
        if job.terms.oracle_ids.iter().filter(|oracle| oracles.contains(oracle)).count() < needed {
            let listed: Vec<_> = job.terms.oracle_ids.iter().map(ToString::to_string).collect();
            return Err(Failure::usage(format!(
                "Oracles decide whether you are paid, so name at least {needed} that you trust with --oracle. This job has {}",
                listed.join(" and ")
            )));
        }
        if !node.wallet().trusted_mints()?.contains(&job.terms.mint) {
            return Err(earnest_wallet::Error::UntrustedMint(job.terms.mint.clone()).into());
        }
        Ok(node.quote(job, oracles, self.price.map(Into::into)).await?)
    }
}

impl Submit {
    pub async fn run(self, settings: &Settings, output: Output) -> Outcome {
        let node = settings.node_with_relays()?;
        let not_quoted =
            || Failure::new("no_such_bounty", "this home has not quoted for a job with that id. See `earnest quote`");
        let mut assignment = earlier_assignment(&node, &self.id).await?.ok_or_else(not_quoted)?;
        let show = |status: &WorkerStatus| output.note(&format!("  {}", status.narrate()));
        match assignment.until(|status| *status != WorkerStatus::Selected, show).await? {
            WorkerStatus::Hired { .. } => self.check_and_submit(&assignment, output).await?,
            WorkerStatus::Submitted | WorkerStatus::Released | WorkerStatus::Paid { .. }
                if self.file.is_empty() && self.note.is_none() => {}
            other => {
                return Err(Failure::new(
                    Error::NotHired.code(),
                    format!("nothing was sent, as the job takes no evidence now ({})", other.narrate()),
                ));
            }
        }
        let status = tokio::select! {
            status = assignment.until(|_| false, show) => status?,
            _ = tokio::signal::ctrl_c() => {
                let next_step = format!("`earnest submit {:.8}` or `earnest recover` collects the pay; do that before the locktime", assignment.id().to_string());
                return Err(Failure::new("interrupted", format!("it is submitted. {next_step}")));
            }
        };
        output.show(state(assignment.id(), &status), || status.narrate());
        Ok(output::status(matches!(status, WorkerStatus::Paid { .. })))
    }

    async fn check_and_submit(&self, assignment: &Assignment, output: Output) -> Result<(), Failure> {
        let read = |path: &PathBuf| {
            Ok(File::new(input::read_bytes(path, MAX_BLOB)?, &path.extension().unwrap_or_default().to_string_lossy()))
        };
        let files = self.file.iter().map(read).collect::<Result<_, Failure>>()?;
        let found = assignment.check(Evidence { presentation: None, files, notes: self.note.clone() }).await?;
        if let Some(failure) = found.failures.first() {
            return Err(Failure::new(
                failure.code().into(),
                format!("nothing was sent, as the Oracle would reject it. {}", self.faults(&found)),
            ));
        }
        found.photos.iter().for_each(|photo| output.note(&format!("  {}", evidence_text::photo(photo))));
        Ok(assignment.submit(found.evidence).await?)
    }

    fn faults(&self, found: &Examination) -> String {
        let of_file = |(path, failures): (&PathBuf, Vec<String>)| {
            (!failures.is_empty()).then(|| format!("{}: {}.", path.display(), failures.join("; ")))
        };
        let by_file = self.file.iter().zip(found.photos.iter().map(|photo| evidence_text::reasons(&photo.failures)));
        match by_file.filter_map(of_file).collect::<Vec<_>>() {
            none if none.is_empty() => "Give files that are not empty, or for a task a --note".into(),
            faults => printable(&faults.join(" "), usize::MAX),
        }
    }
}

async fn earlier_assignment(node: &Node, digits: &str) -> Result<Option<Assignment>, Failure> {
    let Some(id) = bounty::find(node, digits)? else { return Ok(None) };
    match node.assignment(id).await {
        Err(Error::NoSuchBounty(_)) => Ok(None),
        found => Ok(Some(found?)),
    }
}

fn state(id: BountyId, status: &WorkerStatus) -> serde_json::Value {
    json!(earnest_node::Update { status, query_id: id })
}
