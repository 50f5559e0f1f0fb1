//! `group`: making a FROST key with other Oracles.

use earnest_node::{Membership, Narrate};
use earnest_protocol::frost::{CeremonyStatus, Group};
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
        #[arg(long, value_name = "KEY", required = true, value_delimiter = ',', num_args = 1..)]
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
    /// Take no more queries with a group's key. It still signs for the escrows that it has
    Retire {
        /// The group's id, or its first digits
        id: String,
    },
}

impl Command {
    pub async fn run(self, settings: &Settings, output: Output) -> Outcome {
        if let Self::Retire { id } = &self {
            let (node, digits) = (settings.node()?, id.trim().to_lowercase());
            let ids = node.groups()?.into_iter().map(|group| group.group_id);
            let [id] =
                ids.filter(|one| !digits.is_empty() && one.to_string().starts_with(&digits)).collect::<Vec<_>>()[..]
            else {
                return Err(Failure::usage("that is not the start of exactly one id in `earnest group list`"));
            };
            let membership = node.retire_group(id)?;
            output.show(&membership, || describe(&membership));
            return Ok(output::status(true));
        }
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
        let progress = |status: &CeremonyStatus| {
            output.note(&format!("  {}", status.narrate()));
            !no_wait
        };
        let membership = node.join_group(group, progress).await?;
        output.show(&membership, || describe(&membership));
        if let CeremonyStatus::Ready { .. } = membership.status {
            output.note("Your share is in bounties.db, and the recovery words do not cover it. Run `earnest backup`.");
        }
        Ok(output::status(!matches!(membership.status, CeremonyStatus::Aborted { .. })))
    }
}

fn describe(Membership { group_id, group, status }: &Membership) -> String {
    let members: String = group.members().iter().map(|member| format!("\n    {member}")).collect();
    format!("Group {group_id} ({})\n  {}\n  any {} of:{members}", group.label(), status.narrate(), group.threshold())
}
