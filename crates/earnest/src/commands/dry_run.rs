//! What `ask --dry-run` shows.

use earnest_app::{Check, CheckOutcome, Cost, DryRun, printable};

use super::evidence_text;
use crate::advice;
use crate::output::{self, Outcome, Output};

/// Shows a dry run, which is part or all of `json`. The status is a success only if the bounty would be approved.
pub fn show(json: impl serde::Serialize, run: &DryRun, output: Output) -> Outcome {
    output.show(json, || describe(run));
    if let Some(next_step) = advice::after_failure(run.code.as_ref()) {
        output.note(next_step);
    }
    Ok(output::status(run.accepted))
}

fn describe(run: &DryRun) -> String {
    let mut lines = Vec::new();
    if run.page.status.is_some() {
        lines.extend(evidence_text::hops(&run.url, &run.page));
    }
    if let Some(size) = run.body.facts.body_size {
        lines.push(format!("Body     {}", evidence_text::size_and_type(size, &run.body.facts)));
    }
    lines.extend(evidence_text::named_values(&run.page.values).map(|value| format!("Value    {value}")));
    lines.extend(run.checks.iter().map(check));
    lines.push(format!("Cost     {}", parts_of(&run.cost)));
    lines.push(format!("         {}", run.cost_basis));
    lines.push(match &run.reason {
        Some(reason) => format!("The bounty would fail: {reason}."),
        None => "The bounty would be approved, if the Worker gets the same answer. Nothing was spent.".into(),
    });
    lines.join("\n")
}

/// A cost with what it is made of.
pub fn parts_of(Cost { worker, oracles, mint, total, .. }: &Cost) -> String {
    format!("{total} sats: {worker} for the Worker, {oracles} for Oracles, {mint} for the mint")
}

fn check(check: &Check) -> String {
    let outcome = match check.outcome {
        CheckOutcome::Passed => "Met",
        CheckOutcome::Failed => "Not met",
        CheckOutcome::NotShown => "Untried",
    };
    format!("{outcome:9}{}", printable(&check.claim, 300))
}
