//! Waiting for a bounty that we asked for, and showing how it stands.

use std::path::Path;

use earnest_node::{Following, Narrate, Report};
use earnest_protocol::Amount;
use earnest_protocol::requester::{Ending, Status};
use serde_json::json;

use super::{Outcome, evidence_views, saving};
use crate::failure::Failure;
use crate::output::{self, Output};
use crate::settings::Settings;

/// Ctrl-C withdraws the query if it still can.
pub async fn wait(mut following: Following, save: Option<&Path>, settings: &Settings, output: Output) -> Outcome {
    let progress = |status: &Status| {
        if !matches!(status, Status::Ended { .. }) {
            output.note(&format!("  {}", status.narrate()));
        }
    };
    tokio::select! {
        report = following.outcome(progress) => return show(&report?, save, settings, output),
        _ = tokio::signal::ctrl_c() => {}
    }
    let what = if following.cancel().await.is_ok() { "cancelled" } else { "accepted already, so it goes on" };
    let next_step = format!(
        "`earnest bounty wait {:.8}` shows how it ends, and `earnest recover` takes back any money that was locked",
        following.id().to_string()
    );
    Err(Failure::new("interrupted", format!("the bounty was {what}. {next_step}")))
}

/// Succeeds only with approved evidence that passes here too.
pub fn show(report: &Report, save: Option<&Path>, settings: &Settings, output: Output) -> Outcome {
    let saved = report
        .found
        .as_ref()
        .map_or(Ok(Vec::new()), |found| saving::save_or_keep(found, report.query_id, save, settings));
    let files = saved.as_deref().unwrap_or_default();
    let paid = if let Some(Ending::Approved { paid }) = report.ending() { *paid } else { Amount::ZERO };

    output.note(&format!("  {}", report.status.narrate()));
    evidence_views::tell_warnings(&report.warnings, output);
    match &report.found {
        None if paid > Amount::ZERO => output.tell("The Oracle approved the proof, but it has not arrived."),
        Some(found) if !found.accepted() => {
            output.tell(&format!(
                "The Oracle approved the proof, but it fails here: {}.",
                evidence_views::reasons(&found.failures).join("; ")
            ));
        }
        _ => {}
    }
    if let Some(time) = report.refund_at {
        output.note(&format!(
            "The escrow stays locked until {}. After that, `earnest recover` takes it back.",
            output::utc(time.as_secs())
        ));
    }
    files.iter().for_each(|file| output.note(&format!("Saved {}", file.display())));
    if let (Some(file), Some(notary)) =
        (files.first(), report.found.as_ref().and_then(|found| found.web.as_ref()?.notary_key))
    {
        output.note(&format!("Anyone can check it: earnest proof verify {} --notary-key {notary}", file.display()));
    }
    if let Err(failure) = &saved {
        output.tell(&format!("error: {}. `earnest bounty show --save` can save it elsewhere", failure.message));
    }
    let json = json!({
        "query_id": report.query_id,
        "state": report.ending().map_or("open", Ending::state),
        "reason": report.status.narrate(),
        "mint": report.terms.mint,
        "paid": paid,
        "warnings": report.warnings,
        "refund_at": report.refund_at,
    });
    output.show(evidence_views::with_evidence(json, report.found.as_ref(), files), || {
        report.proven().map(evidence_views::answer).unwrap_or_default()
    });
    Ok(output::status(report.proven().is_some() && saved.is_ok()))
}
