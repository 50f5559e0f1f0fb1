//! Waiting for a bounty that we asked for, and showing how it stands.

use std::path::Path;

use earnest_node::{Following, Narrate, Report};
use earnest_protocol::Amount;
use earnest_protocol::requester::{RequesterStatus, Vote};
use serde_json::json;

use super::answers::Shown;
use super::{Outcome, evidence_text};
use crate::failure::Failure;
use crate::output::{self, Output};
use crate::settings::Settings;

/// Ctrl-C withdraws the query if it still can.
pub async fn wait(mut following: Following, save: Option<&Path>, settings: &Settings, output: Output) -> Outcome {
    let progress = |status: &RequesterStatus| {
        if !matches!(status, RequesterStatus::Ended { .. }) {
            output.note(&format!("  {}", status.narrate()));
        }
    };
    tokio::select! {
        report = following.outcome(progress) => return show(&report?, save, settings, output),
        _ = tokio::signal::ctrl_c() => {}
    }
    let what = following.cancel().await.map_or_else(|error| format!("not cancelled: {error}"), |()| "cancelled".into());
    let next_step = format!(
        "`earnest bounty wait {:.8}` shows how it ends, and `earnest recover` takes back any money that was locked",
        following.id()
    );
    Err(Failure::new("interrupted", format!("the bounty was {what}. {next_step}")))
}

/// Succeeds only with approved evidence that passes here too.
pub fn show(report: &Report, save: Option<&Path>, settings: &Settings, output: Output) -> Outcome {
    // Files cannot be shown on a terminal, so without a folder they go into the home.
    let has_files = report.answer.versions.iter().any(|version| version.found.has_files());
    let folder = save.map(Path::to_owned).or(has_files.then(|| settings.home.join("evidence")));
    let (shown, failure) = match folder.map(|folder| Shown::saved(&report.answer, report.query_id, &folder)) {
        Some(Ok(shown)) => (shown, None),
        unsaved => (Shown::unsaved(&report.answer), unsaved.and_then(Result::err)),
    };
    let paid = report.paid();

    output.note(&format!("  {}", report.status.narrate()));
    for (oracle, vote) in report.votes.iter().filter(|_| report.votes.len() > 1) {
        output.note(&format!("    Oracle {:.8} {}", oracle.to_hex(), vote.narrate()));
    }
    evidence_text::tell_warnings(&report.warnings, output);
    if report.answer.versions.is_empty() && paid > Amount::ZERO {
        output.tell("The proof was approved, but it has not arrived.");
    }
    for found in shown.failing() {
        let reasons = evidence_text::reasons(&found.failures).join("; ");
        output.tell(&format!("An Oracle approved the proof, but it fails here: {reasons}."));
    }
    shown.tell_doubts(output);
    if let Some(time) = report.refund_at {
        output.note(&format!(
            "The escrow stays locked until {}. After that, `earnest recover` takes it back.",
            output::utc(time.as_secs())
        ));
    }
    shown.tell_files(output);
    if let Some(failure) = &failure {
        output.tell(&format!("error: {}. `earnest bounty show --save` can save it elsewhere", failure.message));
    }
    let vote = |(oracle, vote): (_, &Vote)| json!({ "pubkey": oracle, "state": earnest_protocol::requester::VoteKind::from(vote), "reason": vote.narrate() });
    let json = json!({
        "query_id": report.query_id,
        "state": report.state(),
        "reason": report.status.narrate(),
        "mint": report.terms.mint,
        "paid": paid,
        "warnings": report.warnings,
        "refund_at": report.refund_at,
        "oracles": report.votes.iter().map(vote).collect::<Vec<_>>(),
    });
    let next_step = format!("Nothing is lost: `earnest bounty show {:.8}` prints it again", report.query_id);
    output.hand_over(shown.add_to(json), || shown.text(), &next_step)?;
    Ok(output::status(report.answer.is_accepted() && failure.is_none()))
}
