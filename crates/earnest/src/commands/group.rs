//! `group`: making a FROST key with other Oracles.

use earnest_node::Membership;
use earnest_protocol::frost::{Fault, Group, Status};
use nostr::PublicKey;
use serde_json::json;

use super::Outcome;
use crate::failure::Failure;
use crate::input;
use crate::output::{self, Output};
use crate::settings::Settings;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a group's key. Every member runs this with the same values, within 24 hours and on a relay that all share
    Create {
        /// An Oracle of the group, as hex or npub; repeat for each. This home is one in any case
        #[arg(long, value_name = "KEY", required = true, value_delimiter = ',')]
        member: Vec<String>,
        /// How many members it takes to release an escrow
        #[arg(long, value_name = "T", alias = "quorum")]
        threshold: usize,
        /// A name that is new for these members; a second try takes another
        #[arg(long)]
        label: String,
        /// Do not wait for the others, and leave the rest to this home's running Oracle
        #[arg(long)]
        no_wait: bool,
    },
    /// List this home's groups
    List,
}

impl Command {
    pub async fn run(self, settings: &Settings, output: Output) -> Outcome {
        let Self::Create { member, threshold, label, no_wait } = self else {
            let groups = settings.node()?.groups()?;
            output.show(json!({ "groups": groups }), || match &groups[..] {
                [] => "This home is in no group. See `earnest group create --help`.".into(),
                _ => groups.iter().map(describe).collect::<Vec<_>>().join("\n\n"),
            });
            return Ok(output::status(true));
        };
        let node = settings.node_with_relays()?;
        let members = [input::nostr_keys(&member)?, vec![node.public_key()]].concat();
        let group = Group::new(&members, threshold, label.trim()).map_err(Failure::usage)?;
        output.note(&format!("Group {}\n  Every member has to see this same id.", group.id()));
        let progress = |status: &Status| {
            output.note(&format!("  {}", state(status)));
            !no_wait
        };
        let membership = node.join_group(group, progress).await?;
        output.show(&membership, || describe(&membership));
        if let Status::Ready { .. } = membership.status {
            output.note("Your share is in bounties.db, and the recovery words do not cover it. Back the home up.");
        }
        Ok(output::status(!matches!(membership.status, Status::Aborted { .. })))
    }
}

fn describe(Membership { group_id, group, status }: &Membership) -> String {
    let members: String = group.members().iter().map(|member| format!("\n    {member}")).collect();
    format!("Group {group_id} ({})\n  {}\n  any {} of:{members}", group.label(), state(status), group.threshold())
}

fn state(status: &Status) -> String {
    let short =
        |keys: &[PublicKey]| keys.iter().map(|key| format!("{:.8}", key.to_hex())).collect::<Vec<_>>().join(", ");
    match status {
        Status::Waiting { round, waiting_for } => format!("round {round} of 3: waiting for {}", short(waiting_for)),
        Status::Ready { key } => format!("ready, with the key {key}"),
        Status::Aborted { fault, at_fault, by } => {
            let what = match fault {
                Fault::BadCommitment => "a bad commitment came from",
                Fault::BadShare => "a bad share came from",
                Fault::OtherTranscript => "another first round was seen by",
                Fault::Silent => "nothing came in time from",
            };
            format!("aborted by {}: {what} {}. Try again with a new label", short(&[*by]), short(at_fault))
        }
    }
}
