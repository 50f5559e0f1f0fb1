//! `judge`: an Oracle's operator looks at a result, and decides.

use std::path::PathBuf;

use earnest_node::{Node, Referral, Version};
use serde_json::{Value, json};

use super::{Outcome, bounty, evidence_text, saving};
use crate::failure::Failure;
use crate::output::{self, Output};
use crate::settings::Settings;

#[derive(clap::Args)]
pub struct Arguments {
    /// The query id, or its first digits. Without one, all that wait are listed
    id: Option<String>,
    /// It is what was asked for: release the pay. This is final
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
    pub async fn run(self, settings: &Settings, output: Output) -> Outcome {
        let node = settings.node()?;
        let Some(id) = &self.id else { return list(&node, output) };
        let id = bounty::require(&node, id)?;
        let own_folder = settings.home.join("evidence").join(format!("judging-{id}"));
        if self.approve || self.reject {
            if !node.decide(id, self.approve)? {
                output.tell("No Oracle is running in this home. Start it, as nobody hears of this until then.");
            }
            // It is there only if the evidence was looked at.
            std::fs::remove_dir_all(own_folder).ok();
            let state = if self.approve { "approved" } else { "rejected" };
            output.show(json!({ "query_id": id, "state": state }), || format!("It is {state}."));
            return Ok(output::status(true));
        }
        let (referral, Version { found, .. }) = node.referral(id).await?;
        let files = saving::save(&found, &id.to_string(), self.save.as_deref().unwrap_or(&own_folder))?;
        evidence_text::tell_warnings(&referral.warnings, output);
        output.show(evidence_text::with_evidence(entry(&referral), Some(&found), &files), || {
            let files: String = files.iter().map(|file| format!("\n{}", file.display())).collect();
            let decide = format!("Decide with: earnest judge {:.8} --approve, or --reject", id);
            format!("{}\n\n{}{files}\n\n{decide}", describe(&referral), evidence_text::answer(&found))
        });
        Ok(output::status(true))
    }
}

fn list(node: &Node, output: Output) -> Result<std::process::ExitCode, Failure> {
    let waiting = node.referrals()?;
    output.show(json!({ "waiting": waiting.iter().map(entry).collect::<Vec<_>>() }), || match &waiting[..] {
        [] => "No result waits for your decision.".into(),
        _ => waiting.iter().map(describe).collect::<Vec<_>>().join("\n\n") + "\n\nTo see one: earnest judge ID",
    });
    Ok(output::status(true))
}

fn entry(referral: &Referral) -> Value {
    let Referral { query_id, terms, decide_by, warnings } = referral;
    json!({ "query_id": query_id, "description": terms.description, "bid": terms.bid(), "decide_by": decide_by, "warnings": warnings })
}

fn describe(referral: &Referral) -> String {
    format!(
        "{}\n  to be decided before {}",
        evidence_text::terms(referral.query_id, &referral.terms),
        output::utc(referral.decide_by.as_secs())
    )
}
