//! `bounty`: this home's queries, in any role.

use std::path::PathBuf;
use std::process::ExitCode;

use earnest_node::{Error, Node, Summary};
use earnest_protocol::BountyId;
use serde_json::json;

use super::{Outcome, evidence_text, reports};
use crate::failure::Failure;
use crate::output::{self, Output};
use crate::settings::Settings;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List bounties, newest first
    List {
        /// How many of each role at most
        #[arg(long, value_name = "COUNT", default_value = "50")]
        limit: u32,
    },
    /// Show a bounty as it stands, with its answer if it has one
    Show(Which),
    /// Take up a bounty that you asked for, and wait for its end as `ask` does
    Wait(Which),
    /// Withdraw a bounty that no Oracle has accepted yet, or give up a job that you are hired for
    Cancel {
        /// The query id, or its first digits
        id: String,
    },
    /// Delete a settled bounty that you asked for, with its evidence. Files that you saved elsewhere stay
    Forget {
        /// The query id, or its first digits
        id: String,
    },
}

#[derive(clap::Args)]
pub struct Which {
    /// The query id, or its first digits
    id: String,
    /// Save the evidence in this folder
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
}

impl Command {
    pub async fn run(self, settings: &Settings, output: Output) -> Outcome {
        let node = settings.node()?;
        let show_list = |bounties: &[Summary]| {
            output.show(json!({ "bounties": bounties }), || {
                if bounties.is_empty() { "There are no bounties yet.".into() } else { table(bounties) }
            });
        };
        match self {
            Self::List { limit } => show_list(&node.bounties(limit)?),
            Self::Show(Which { id, save }) => match node.report(require(&node, &id)?).await {
                Ok(report) => {
                    output.note(&evidence_text::terms(report.query_id, &report.terms));
                    reports::show(&report, save.as_deref(), settings, output)?;
                }
                Err(Error::NoSuchBounty(id)) => show_list(&node.bounty(id)?),
                Err(other) => return Err(other.into()),
            },
            Self::Wait(Which { id, save }) => {
                return reports::wait(node.follow(require(&node, &id)?).await?, save.as_deref(), settings, output)
                    .await;
            }
            Self::Cancel { id } => {
                let id = require(&node, &id)?;
                let cancelled = node.withdraw(id).await;
                cancelled.map_err(|error| Failure::new(error.code(), format!("it cannot be cancelled: {error}")))?;
                show_list(&node.bounty(id)?);
            }
            Self::Forget { id } => {
                let id = require(&node, &id)?;
                node.forget(id).await?;
                output.show(json!({ "forgotten": id }), || format!("Bounty {:.8} and its evidence are deleted.", id));
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

pub fn find(node: &Node, digits: &str) -> Result<Option<BountyId>, Failure> {
    match node.find_bounty(digits)?[..] {
        _ if digits.trim().is_empty() => Err(Failure::usage("the id is empty")),
        [] => Ok(None),
        [id] => Ok(Some(id)),
        _ => Err(Failure::usage("several bounties start with those digits; give more of them")),
    }
}

pub fn require(node: &Node, digits: &str) -> Result<BountyId, Failure> {
    let unknown = "this home has no bounty with that id. `earnest bounty list` shows those it has";
    find(node, digits)?.ok_or_else(|| Failure::new("no_such_bounty", unknown))
}

pub fn table(bounties: &[Summary]) -> String {
    let row = |bounty: &Summary| {
        let locked =
            bounty.refund_at.map(|time| format!(" (locked until {})", output::utc(time.as_secs()))).unwrap_or_default();
        [
            format!("{:.8}", bounty.query_id),
            format!("{:.16}", output::utc(bounty.created_at.as_secs())),
            bounty.role.to_owned(),
            bounty.bid.to_string(),
            earnest_net::printable(
                bounty.url.as_ref().and_then(|url| url.host_str()).unwrap_or(&bounty.description),
                24,
            ),
            format!("{}{locked}", bounty.status),
        ]
    };
    output::table(["ID", "TIME (UTC)", "ROLE", "BID", "FOR", "STATUS"], bounties.iter().map(row))
}
