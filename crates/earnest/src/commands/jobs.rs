//! `jobs`, `quote` and `submit`: a person as the Worker.

use std::path::PathBuf;

use earnest_app::{
    Error, ErrorCode, Factor, Home, Job, JobProgress, JobWait, MAX_BLOB, Role, Stage, Submission, SubmittedFile,
};

use super::evidence_text;
use crate::input;
use crate::output::{self, Outcome, Output};

#[derive(clap::Args)]
pub struct Jobs {
    /// Only those that this Oracle may judge; repeat for several [default: those that the home trusts]
    #[arg(long, value_name = "KEY", value_delimiter = ',')]
    oracle: Vec<String>,
    /// Also those that no trusted Oracle may judge
    #[arg(long, conflicts_with = "oracle")]
    all: bool,
}

#[derive(clap::Args)]
pub struct Quote {
    /// From `jobs`; its first digits will do
    id: String,
    /// An Oracle that you trust to approve your pay; repeat for several [default: those that the home trusts]
    #[arg(long, value_name = "KEY", value_delimiter = ',')]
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
    pub async fn run(self, home: &Home, output: Output) -> Outcome {
        let oracles = if self.all { Vec::new() } else { home.usual_oracles(&input::keys(&self.oracle)?)? };
        let open = home.jobs(&oracles).await?;
        let describe = |job: &Job| {
            let mint = if job.mint_is_trusted { "" } else { "; your wallet does not trust its mint" };
            let end = output::utc(job.terms.expires_at);
            let own = match &job.own_part {
                Some(part) if part.role == Role::Requester => "; it is your own".into(),
                Some(part) => format!("; {}", part.status),
                None => String::new(),
            };
            format!("{}\n  open until {end}{mint}{own}\n\n", evidence_text::terms(&job.terms))
        };
        if open.is_at_its_limit {
            output.note("Older jobs are left out.");
        }
        output.succeed(&open, || match &open.jobs[..] {
            [] if !oracles.is_empty() => {
                "No photo job or task is open with your Oracles. --all lists any others.".into()
            }
            [] => "No photo job or task is open on these relays.".into(),
            jobs => jobs.iter().map(describe).collect::<String>() + "To take one: earnest quote ID",
        })
    }
}

impl Quote {
    pub async fn run(self, home: &Home, output: Output) -> Outcome {
        let mut job = home.quote(&self.id, input::keys(&self.oracle)?, self.price).await?;
        output.note(&evidence_text::terms(&job.terms));
        let until = if self.no_wait { JobWait::Checked } else { JobWait::Hired };
        job.wait(until, |status| output.note(&format!("  {status}"))).await?;
        let progress = job.progress().await?;
        output.show(&progress, || instructions(&progress));
        Ok(output::status(!matches!(
            progress.event,
            Stage::NotChosen | Stage::Cancelled | Stage::Withdrawn | Stage::Unpaid
        )))
    }
}

/// What a person who is hired has to do, or else the job's status.
fn instructions(progress: &JobProgress) -> String {
    let terms = &progress.bounty.terms;
    if progress.event == Stage::Quoted {
        let end = output::utc(terms.expires_at);
        return format!("{}; it ends at {end}, or with: earnest bounty cancel {:.8}", progress.text, terms.query_id);
    }
    let Some(hired) = &progress.bounty.hired else { return progress.text.clone() };
    let mut text = "You are hired, and the pay is locked.".to_owned();
    if terms.factors.contains(&Factor::C2pa) {
        text += " Take the photo only from now on.";
    }
    if terms.factors.contains(&Factor::Nonce) {
        text += &format!("\nThe camera has to sign this, as in the photo's title: {}", hired.challenge);
    }
    text + &format!("\nBefore {}, run: earnest submit {:.8} FILE…", output::utc(hired.deadline), terms.query_id)
}

impl Submit {
    pub async fn run(self, home: &Home, output: Output) -> Outcome {
        let note = |line: String| output.note(&format!("  {line}"));
        let mut job = home.quoted_job(&self.id).await?;
        job.wait(JobWait::Checked, note).await?;
        let mut files = Vec::new();
        for name in self.file {
            files.push(SubmittedFile { bytes: input::read_bytes(&name, MAX_BLOB)?, name });
        }
        for photo in job.submit(Submission { files, note: self.note }).await? {
            note(evidence_text::photo(&photo));
        }
        let id = job.terms.query_id;
        tokio::select! {
            waited = job.wait(JobWait::Paid, note) => waited?,
            _ = tokio::signal::ctrl_c() => {
                let next_step = format!("`earnest submit {id:.8}` or `earnest recover` collects the pay; do that before the escrow expires");
                return Err(Error::new(ErrorCode::Interrupted, format!("it is submitted. {next_step}")));
            }
        }
        let progress = job.progress().await?;
        output.show(&progress, || progress.text.clone());
        Ok(output::status(progress.event == Stage::Paid))
    }
}
