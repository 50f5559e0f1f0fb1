//! `judge`: an Oracle's operator looks at a result, and decides.

use std::path::PathBuf;

use earnest_app::{BountyTerms, Decision, Home};

use super::evidence_text;
use crate::output::{self, Outcome, Output};

#[derive(clap::Args)]
pub struct Arguments {
    /// The bounty's id, or its first digits. Without one, all that wait are listed
    id: Option<String>,
    /// It is what was asked for: the Worker is paid. This is final
    #[arg(long, requires = "id", conflicts_with_all = ["reject", "save"])]
    approve: bool,
    /// It is not: the Requester gets the money back. This is final
    #[arg(long, requires = "id", conflicts_with = "save")]
    reject: bool,
    /// Save the evidence in this folder [default: `evidence` in the home, until you decide]
    #[arg(long, value_name = "DIR", requires = "id")]
    save: Option<PathBuf>,
}

impl Arguments {
    pub async fn run(self, home: &Home, output: Output) -> Outcome {
        let Some(digits) = &self.id else { return list(home, output) };
        let id = home.find_bounty(digits)?;
        if self.approve || self.reject {
            let decided = home.decide(id, if self.approve { Decision::Approve } else { Decision::Reject })?;
            if !decided.oracle_is_running {
                output.tell("No Oracle is running in this home. Start it, as nobody hears of this until then.");
            }
            return output.succeed(&decided, || format!("It is {}.", <&str>::from(decided.state)));
        }
        let bounty = home.review_referral(id, self.save.as_deref()).await?;
        evidence_text::tell_warnings(&bounty.warnings, output);
        let terms = describe(&bounty.terms, bounty.decide_by.unwrap_or_default());
        let files: String = bounty.answer.agreed.files.iter().map(|file| format!("\n{}", file.display())).collect();
        let decide = format!("Decide with: earnest judge {id:.8} --approve, or --reject");
        output.succeed(&bounty, || format!("{terms}\n\n{}{files}\n\n{decide}", evidence_text::answer(&bounty.answer)))
    }
}

fn list(home: &Home, output: Output) -> Outcome {
    let referrals = home.referrals()?;
    let list: String = referrals.waiting.iter().map(|one| describe(&one.terms, one.decide_by) + "\n\n").collect();
    let last_line = if list.is_empty() { "No result waits for your decision." } else { "To see one: earnest judge ID" };
    output.succeed(&referrals, || list + last_line)
}

fn describe(terms: &BountyTerms, decide_by: u64) -> String {
    format!("{}\n  to be decided before {}", evidence_text::terms(terms), output::utc(decide_by))
}
