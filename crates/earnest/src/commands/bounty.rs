//! `bounty`: this home's queries, in any role.

use std::path::PathBuf;
use std::process::ExitCode;

use earnest_node::{Error, Node, Report, Summary};
use earnest_protocol::QueryId;
use serde_json::json;

use super::{Outcome, ask};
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
    /// Withdraw a bounty that no Oracle has accepted yet
    Cancel {
        /// The query id, or its first digits
        id: String,
    },
}

#[derive(clap::Args)]
pub struct Which {
    /// The query id, or its first digits
    id: String,
    /// Save the proof and the answer in this folder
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
            Self::Show(Which { id, save }) => match node.report(find(&node, &id)?).await {
                Ok(report) => {
                    output.note(&terms(&report));
                    ask::show(&report, save.as_deref(), output)?;
                }
                Err(Error::NoSuchBounty(id)) => show_list(&node.bounty(id)?),
                Err(other) => return Err(other.into()),
            },
            Self::Wait(Which { id, save }) => {
                return ask::wait(node.follow(find(&node, &id)?).await?, save.as_deref(), output).await;
            }
            Self::Cancel { id } => {
                let following = node.follow(find(&node, &id)?).await?;
                following
                    .cancel()
                    .await
                    .map_err(|error| Failure::new(error.code(), format!("it cannot be cancelled: {error}")))?;
                show_list(&node.bounty(following.id())?);
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn terms(report: &Report) -> String {
    let (terms, web) = (&report.terms, report.terms.web_job());
    let mut lines = vec![format!("Bounty {}", report.query_id)];
    lines.extend(web.iter().map(|(target, _)| format!("  {} {}", target.method(), target.url())));
    lines.extend(
        web.iter().flat_map(|(_, web)| &web.conditions).map(|condition| format!("  on the condition that {condition}")),
    );
    lines.push(format!("  a bid of {} sats at {}", terms.bid(), terms.mint));
    lines.extend(terms.oracle_ids.iter().map(|oracle| format!("  for the Oracle {oracle}")));
    lines.join("\n")
}

fn find(node: &Node, digits: &str) -> Result<QueryId, Failure> {
    match node.find_bounty(digits)?[..] {
        [id] => Ok(id),
        [] => Err(Failure::new(
            "no_such_bounty",
            "this home has no bounty with that id. `earnest bounty list` shows those it has",
        )),
        _ => Err(Failure::usage("several bounties start with those digits; give more of them")),
    }
}

pub fn table(bounties: &[Summary]) -> String {
    let row = |bounty: &Summary| {
        let locked =
            bounty.refund_at.map(|time| format!(" (locked until {})", output::utc(time.as_secs()))).unwrap_or_default();
        [
            format!("{:.8}", bounty.query_id.to_string()),
            format!("{:.16}", output::utc(bounty.created_at.as_secs())),
            bounty.role.to_owned(),
            bounty.bid.to_string(),
            bounty
                .url
                .as_ref()
                .and_then(|url| url.host_str())
                .map(|host| earnest_net::printable(host, 24))
                .unwrap_or_default(),
            format!("{}{locked}", bounty.status),
        ]
    };
    output::table(["ID", "TIME (UTC)", "ROLE", "BID", "SITE", "STATUS"], bounties.iter().map(row))
}
