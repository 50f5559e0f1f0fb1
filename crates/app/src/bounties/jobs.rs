//! A person as the Worker: finding an open photo job or task, quoting for it, and handing evidence in.

use std::path::PathBuf;

use earnest_evidence::{Evidence, Examination, File};
use earnest_node::{Assignment, Error as NodeError, OpenJobs};
use earnest_protocol::message::Request;
use earnest_protocol::worker::{Worker, WorkerStatus};
use earnest_protocol::{Role, RoleStatus, Signed, Stage};
use itertools::Itertools;
use nostr::PublicKey;
use schemars::JsonSchema;
use serde::Serialize;

use crate::{Bounty, BountySummary, BountyTerms, Error, ErrorCode, Home, Narrate, OutcomeCode, PhotoFacts, Result};
use crate::{WorkKind, printable};

/// The photo jobs and tasks that are open to a home.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Jobs {
    /// Those of the newest 250 that are still open, newest first.
    pub jobs: Vec<Job>,
    /// Whether older ones are left out.
    pub is_at_its_limit: bool,
}

/// An open bounty for a person.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Job {
    /// What is asked for.
    #[serde(flatten)]
    pub terms: BountyTerms,
    /// The Oracles, of which a quote has to name the `quorum` as trusted.
    pub oracles: Vec<String>,
    /// Whether the wallet trusts the bounty's mint, as it has to for a quote.
    pub mint_is_trusted: bool,
    /// The seconds that it is open for quotes. Earnest's Requesters allow as long again for the work, from the hiring.
    pub time_allowed: u64,
    /// Where this home stands in it as its Requester, or as a Worker that has quoted. Neither can quote again.
    pub own_part: Option<BountySummary>,
}

/// A bounty that this home has quoted for, with the Worker's status.
#[derive(Debug, Serialize, JsonSchema)]
pub struct JobProgress {
    /// The bounty. If the Worker is `unpaid`, its `reason` is the code that says why.
    #[serde(flatten)]
    pub bounty: Bounty,
    /// The Worker's status in one word.
    pub event: Stage,
    /// The Worker's status as a sentence.
    pub text: String,
    /// The sats that were quoted or paid.
    pub amount: Option<u64>,
    /// While the Worker is hired, the latest time to submit.
    pub deadline: Option<u64>,
    /// Once the Worker is selected, the value in hex that a camera may have to sign.
    pub challenge: Option<String>,
}

/// The evidence that a person hands in.
#[derive(Default)]
pub struct Submission {
    /// Photos as the camera saved them, or a task's files.
    pub files: Vec<SubmittedFile>,
    /// Words for the Requester and the Oracle.
    pub note: Option<String>,
}

/// One file of a submission.
pub struct SubmittedFile {
    /// The name that the person knows it by. A task's file is sent under its last part, and a photo under none.
    pub name: PathBuf,
    /// The file's content.
    pub bytes: Vec<u8>,
}

/// How far [`QuotedJob::wait`] follows a job.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum JobWait {
    /// Until a selection that has already come is checked.
    Checked,
    /// Until the Worker is hired, or will not be.
    Hired,
    /// Until the Worker is paid, or will not be.
    Paid,
}

/// A bounty that this home has quoted for, which this process drives. Dropping it leaves the bounty as it is.
pub struct QuotedJob {
    /// What is asked for.
    pub terms: BountyTerms,
    home: Home,
    assignment: Assignment,
}

impl Home {
    /// Lists the open photo jobs and tasks. With `oracles`, only those that one of them may judge.
    pub async fn jobs(&self, oracles: &[PublicKey]) -> Result<Jobs> {
        let node = self.node_with_relays()?;
        let mints = node.wallet().trusted_mints()?;
        let mut jobs = Vec::new();
        let OpenJobs { requests, is_at_its_limit } = node.open_jobs(oracles).await?;
        for request in requests {
            let terms = BountyTerms::new(request.id(), &request.terms);
            let mint_is_trusted = mints.contains(&request.terms.mint);
            let time_allowed = (request.terms.expires_at - request.event.created_at).as_secs();
            // A damaged bounty of this home must not hide the other jobs.
            let part_as = |role| self.summary(request.id(), role).ok().flatten();
            let own_part = part_as(Role::Requester).or_else(|| part_as(Role::Worker));
            jobs.push(Job { oracles: terms.oracle_ids.clone(), mint_is_trusted, time_allowed, own_part, terms });
        }
        Ok(Jobs { jobs, is_at_its_limit })
    }

    /// Quotes `price`, or the whole bid, for the open job whose id starts with `digits`. `oracles` are those that are
    /// trusted to release the pay, by default the home's. A second call takes up the first quote, and fails if it names
    /// another price.
    pub async fn quote(&self, digits: &str, oracles: Vec<PublicKey>, price: Option<u64>) -> Result<QuotedJob> {
        match self.quoted_job(digits).await {
            Err(error) if error.code == ErrorCode::NoSuchBounty => {}
            Err(other) => return Err(other),
            Ok(earlier) => return earlier.check_price(price).map(|()| earlier),
        }
        let oracles = self.usual_oracles(&oracles)?;
        let request = self.find_open_job(digits).await?;
        let terms = BountyTerms::new(request.id(), &request.terms);
        if price.is_some_and(|price| !(1..=terms.bid).contains(&price)) {
            let message = format!("a price is from 1 sat up to the bid, which is {}", terms.bid);
            return Err(Error::new(ErrorCode::NotPossible, message).in_field("price"));
        }
        if request.terms.oracle_ids.iter().filter(|oracle| oracles.contains(oracle)).count() < terms.quorum {
            let advice =
                format!("trust at least {}, with `earnest oracles trust`, --oracle or `oracles`", terms.quorum);
            let listed = terms.oracle_ids.join(" and ");
            let message = format!("Oracles decide whether you are paid, so {advice}. This job has {listed}");
            return Err(Error::usage(message));
        }
        if !self.wallet()?.trusted_mints()?.contains(&request.terms.mint) {
            return Err(earnest_wallet::Error::UntrustedMint(request.terms.mint.clone()).into());
        }
        let assignment = self.node()?.quote(&request, oracles, price.map(Into::into)).await?;
        Ok(QuotedJob { terms, home: self.clone(), assignment })
    }

    /// Takes up the job whose id starts with `digits`, which this home has quoted for.
    pub async fn quoted_job(&self, digits: &str) -> Result<QuotedJob> {
        let node = self.node_with_relays()?;
        let id = self.find_bounty(digits)?;
        let terms = self.terms(id)?;
        Ok(QuotedJob { terms, home: self.clone(), assignment: node.assignment(id).await? })
    }

    async fn find_open_job(&self, digits: &str) -> Result<Signed<Request>> {
        let node = self.node()?;
        let digits = digits.trim().to_lowercase();
        let mut jobs = match digits.parse() {
            Ok(whole_id) => Vec::from_iter(node.open_job(whole_id).await?),
            Err(_) => node.open_jobs(&[]).await?.requests,
        };
        jobs.retain(|job| job.id().to_string().starts_with(&digits));
        if jobs.len() > 1 {
            return Err(Error::usage("several jobs start with those digits; give more of them"));
        }
        jobs.pop().ok_or_else(|| Error::new(ErrorCode::NoSuchJob, "no open job has that id"))
    }
}

impl QuotedJob {
    /// A Requester keeps only the first quote of each Worker, so another price would change nothing.
    fn check_price(&self, price: Option<u64>) -> Result<()> {
        let Some(worker) = self.home.machine::<Worker>(self.terms.query_id)? else { return Ok(()) };
        let quoted = worker.price().to_u64();
        if price.is_none_or(|price| price == quoted) {
            return Ok(());
        }
        let message = format!(
            "you have already quoted {quoted} sats for this job. A Requester takes one quote from each Worker, so the \
             price cannot be changed"
        );
        Err(Error::new(ErrorCode::NotPossible, message).in_field("price"))
    }

    /// Follows the job that far. `tell` gets a sentence for each status on the way.
    pub async fn wait(&mut self, until: JobWait, mut tell: impl FnMut(String)) -> Result<()> {
        let is_enough = |status: &WorkerStatus| match until {
            JobWait::Checked => *status != WorkerStatus::Selected,
            JobWait::Hired => !matches!(status, WorkerStatus::Selected | WorkerStatus::Quoted { .. }),
            JobWait::Paid => false,
        };
        self.assignment.until(is_enough, |status| tell(status.narrate())).await?;
        // A quote or a refusal gets a moment to leave, as the process may be about to end.
        self.assignment.flush().await.ok();
        Ok(())
    }

    /// The job as it stands.
    pub async fn progress(&self) -> Result<JobProgress> {
        let status = self.assignment.status()?;
        let mut progress = JobProgress {
            bounty: match self.home.bounty(self.terms.query_id).await {
                // A quote that came to nothing is not kept.
                Err(error) if error.code == ErrorCode::NoSuchBounty => self.home.view(self.terms.clone(), None).await?,
                bounty => bounty?,
            },
            event: RoleStatus::from(status.clone()).stage(),
            text: status.narrate(),
            amount: None,
            deadline: None,
            challenge: self.assignment.challenge().map(hex::encode),
        };
        match status {
            WorkerStatus::Quoted { amount } | WorkerStatus::Paid { amount } => progress.amount = Some(amount.to_u64()),
            WorkerStatus::Hired { deadline } => progress.deadline = Some(deadline.as_secs()),
            WorkerStatus::Unpaid { reason } => {
                progress.bounty.reason = Some(reason.to_string());
                progress.bounty.code = Some(OutcomeCode::Reason(reason));
            }
            _ => {}
        }
        Ok(progress)
    }

    /// Checks the evidence as an Oracle would, and hands it in only if it passes. Gives what each photo says of itself.
    /// An empty submission does nothing if evidence was handed in before.
    pub async fn submit(&self, submission: Submission) -> Result<Vec<PhotoFacts>> {
        let is_empty = submission.files.is_empty() && submission.note.is_none();
        match self.assignment.status()? {
            WorkerStatus::Hired { .. } => {}
            WorkerStatus::Submitted | WorkerStatus::Released | WorkerStatus::Paid { .. } if is_empty => {
                return Ok(Vec::new());
            }
            other => {
                return Err(Error::new(ErrorCode::NotHired, format!("{} ({})", NodeError::NotHired, other.narrate())));
            }
        }
        let mut names = Vec::new();
        let mut files = Vec::new();
        for SubmittedFile { name, bytes } in submission.files {
            let file = File::new(bytes, &name.extension().unwrap_or_default().to_string_lossy());
            let is_a_task = self.terms.kind == Some(WorkKind::Task);
            files.push(if is_a_task { file.named(&name.to_string_lossy()) } else { file });
            names.push(name);
        }
        let found = self.assignment.check(Evidence { presentation: None, files, notes: submission.note }).await?;
        if let Some(failure) = found.failures.first() {
            let message = format!("nothing was sent, as the Oracle would reject it. {}", faults(&names, &found));
            return Err(Error::new(ErrorCode::Evidence(failure.code()), message).in_field("file"));
        }
        self.assignment.submit(found.evidence).await?;
        Ok(found.photos.iter().map(PhotoFacts::new).collect())
    }
}

/// What is wrong with each file, by its name.
fn faults(names: &[PathBuf], found: &Examination) -> String {
    let mut faults = Vec::new();
    for (name, photo) in names.iter().zip(&found.photos).filter(|(_, photo)| !photo.failures.is_empty()) {
        faults.push(format!("{}: {}.", name.display(), photo.failures.iter().join("; ")));
    }
    if faults.is_empty() {
        return "Give files that are not empty, or for a task a note".into();
    }
    printable(&faults.join(" "), usize::MAX)
}
