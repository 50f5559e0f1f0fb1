//! `bounty`: this home's bounties, in any role.

use std::path::PathBuf;

use earnest_app::{BountySummary, Home, SentEvidence, printable};

use super::{evidence_text, reports};
use crate::output::{self, Outcome, Output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List bounties, newest first
    List {
        /// How many of each role at most, besides those that wait for you
        #[arg(long, value_name = "COUNT", default_value = "50")]
        limit: u32,
    },
    /// Show a bounty as it stands, with its answer if it has one
    Show(Which),
    /// Take up a bounty that you asked for, and wait for its end as `ask` does
    Wait(Which),
    /// Withdraw a bounty that no Oracle has accepted yet, or give up a job that you have quoted for
    Cancel {
        /// The bounty's id, or its first digits
        id: String,
    },
    /// Delete a settled bounty that you asked for, with its evidence. Files that you saved elsewhere stay
    Forget {
        /// The bounty's id, or its first digits
        id: String,
    },
}

#[derive(clap::Args)]
pub struct Which {
    /// The bounty's id, or its first digits
    id: String,
    /// Save the evidence in this folder
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
}

impl Command {
    pub async fn run(self, home: &Home, output: Output) -> Outcome {
        match self {
            Self::List { limit } => {
                let list = home.bounties(limit)?;
                let if_none = "There are no bounties yet.";
                output.succeed(&list, || if list.bounties.is_empty() { if_none.into() } else { table(&list.bounties) })
            }
            Self::Show(Which { id, save }) => {
                let bounty = home.bounty(home.find_bounty(&id)?).await?;
                if bounty.state.is_none() {
                    return output.succeed(&bounty, || {
                        table(&bounty.roles) + &bounty.sent.as_ref().map(handed_in).unwrap_or_default()
                    });
                }
                output.note(&evidence_text::terms(&bounty.terms));
                reports::show(bounty, save, home, output)?;
                Ok(output::status(true))
            }
            Self::Wait(Which { id, save }) => {
                let mut asked = home.resume(home.find_bounty(&id)?).await?;
                reports::wait(&mut asked, save, home, output).await
            }
            Self::Cancel { id } => {
                let cancelled = home.cancel_bounty(home.find_bounty(&id)?).await?;
                output.succeed(&cancelled, || table(&cancelled.bounties))
            }
            Self::Forget { id } => {
                let deleted = home.forget_bounty(home.find_bounty(&id)?).await?;
                output.succeed(&deleted, || format!("Bounty {:.8} and its evidence are deleted.", deleted.forgotten))
            }
        }
    }
}

fn handed_in(sent: &SentEvidence) -> String {
    let files = sent.files.iter().map(|file| format!("\n  {} ({} bytes)", file.name, file.size));
    let note = sent.notes.iter().map(|note| format!("\n  the note: {}", printable(note, usize::MAX)));
    "\n\nYou handed in:".to_owned() + &files.chain(note).collect::<String>()
}

pub fn table(bounties: &[BountySummary]) -> String {
    let row = |bounty: &BountySummary| {
        let locked = bounty.refund_at.map(|time| format!(" (locked until {})", output::utc(time))).unwrap_or_default();
        let subject = bounty.url.as_ref().and_then(|url| url.host_str()).unwrap_or(&bounty.description);
        [
            format!("{:.8}", bounty.query_id),
            format!("{:.16}", output::utc(bounty.created_at)),
            bounty.role.to_string(),
            bounty.bid.to_string(),
            bounty.cost.map(|cost| cost.total.to_string()).unwrap_or_default(),
            printable(subject, 24),
            format!("{}{locked}", bounty.status),
        ]
    };
    output::table(["ID", "TIME (UTC)", "ROLE", "BID", "COST", "FOR", "STATUS"], bounties.iter().map(row))
}
