//! `group`: making a FROST key with other Oracles.

use earnest_app::{CeremonyStatus, Home, Membership, Narrate, NewGroup};
use itertools::Itertools;

use crate::input;
use crate::output::{self, Outcome, Output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a group's key. Every member runs this with the same values, within 24 hours and on a relay that all share
    Create {
        /// An Oracle of the group, as hex or npub; repeat for each. This home is one in any case
        #[arg(long, value_name = "KEY", required = true, value_delimiter = ',', num_args = 1..)]
        member: Vec<String>,
        /// How many members it takes to approve a payment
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
    /// Take no more bounties with a group's key. It still signs for the escrows that it has
    Retire {
        /// The group's id, or its first digits
        id: String,
    },
}

impl Command {
    pub async fn run(self, home: &Home, output: Output) -> Outcome {
        match self {
            Self::Create { member, threshold, label, no_wait } => {
                let mut has_shown_id = false;
                let goes_on_waiting = |id, status: &CeremonyStatus| {
                    if !has_shown_id {
                        has_shown_id = true;
                        output.note(&format!("Group {id}\n  Every member has to see this same id."));
                    }
                    output.note(&format!("  {}", status.narrate()));
                    !no_wait
                };
                let new = NewGroup { members: input::keys(&member)?, threshold, label };
                let membership = home.create_group(new, goes_on_waiting).await?;
                output.show(&membership, || describe(&membership));
                if let CeremonyStatus::Ready { .. } = membership.status {
                    let warning = "Your share is in bounties.db, and the recovery words do not cover it";
                    output.note(&format!("{warning}. Run `earnest backup`."));
                }
                Ok(output::status(!matches!(membership.status, CeremonyStatus::Aborted { .. })))
            }
            Self::List => {
                let list = home.groups()?;
                output.succeed(&list, || match &list.groups[..] {
                    [] => "This home is in no group. See `earnest group create --help`.".into(),
                    groups => groups.iter().map(describe).join("\n\n"),
                })
            }
            Self::Retire { id } => {
                let membership = home.retire_group(&id)?;
                output.succeed(&membership, || describe(&membership))
            }
        }
    }
}

fn describe(Membership { group_id, group, status }: &Membership) -> String {
    let members: String = group.members().iter().map(|member| format!("\n    {member}")).collect();
    format!("Group {group_id} ({})\n  {}\n  any {} of:{members}", group.label(), status.narrate(), group.threshold())
}
