//! Waiting for a bounty that we asked for, and showing how it stands.

use std::path::PathBuf;

use earnest_app::{AskedBounty, Bounty, Error, ErrorCode, Home, Stage};

use super::evidence_text;
use crate::advice;
use crate::output::{self, Outcome, Output};

/// Waits for the bounty's end and shows it. Ctrl-C withdraws the bounty if it still can.
pub async fn wait(asked: &mut AskedBounty, save: Option<PathBuf>, home: &Home, output: Output) -> Outcome {
    tokio::select! {
        bounty = asked.outcome(|status| output.note(&format!("  {status}"))) => return show(bounty?, save, home, output),
        _ = tokio::signal::ctrl_c() => {}
    }
    let what = asked.cancel().await.map_or_else(|error| format!("not cancelled: {error}"), |()| "cancelled".into());
    let mut next_step = format!("`earnest bounty wait {:.8}` shows how it ends", asked.id());
    if home.balance()?.locked.iter().any(|locked| locked.query_id == asked.id()) {
        next_step += ", and `earnest recover` takes back any money that stays locked";
    }
    Err(Error::new(ErrorCode::Interrupted, format!("the bounty was {what}. {next_step}")))
}

/// Shows a bounty to its Requester. The status is a success only with an answer that passes the checks here too.
pub fn show(mut bounty: Bounty, save: Option<PathBuf>, home: &Home, output: Output) -> Outcome {
    let saved = match save {
        // This home is also the Oracle, and has yet to judge the evidence.
        _ if bounty.decide_by.is_some() => Ok(()),
        Some(folder) => bounty.answer.save(&folder),
        // Files cannot be shown on a terminal, so without a folder they go into the home.
        None if bounty.answer.has_files() => bounty.answer.save(&home.evidence_folder()),
        None => Ok(()),
    };
    let answer = &bounty.answer;
    output.note(&format!("  {}", bounty.reason.as_deref().unwrap_or_default()));
    if let Some(next_step) = advice::after_failure(bounty.code.as_ref()) {
        output.note(next_step);
    }
    if bounty.oracles.len() > 1 {
        for vote in &bounty.oracles {
            output.note(&format!("    Oracle {:.8} {}", vote.pubkey, vote.reason));
        }
    }
    evidence_text::tell_warnings(&bounty.warnings, output);
    // A batch has its answers in its survey.
    let has_its_answers = answer.proven || (bounty.terms.pages.is_some() && bounty.paid > 0 && bounty.code.is_none());
    if answer.evidence.is_empty() && bounty.paid > 0 && !has_its_answers {
        output.tell("The proof was approved, but it has not arrived.");
    }
    for version in answer.evidence.iter().filter(|version| !version.accepted) {
        let reasons = version.failed.reasons.join("; ");
        output.tell(&format!("An Oracle approved the proof, but it fails here: {reasons}."));
    }
    evidence_text::tell_doubts(answer, output);
    if let Some(time) = bounty.refund_at.map(output::utc) {
        let what = if bounty.stage == Some(Stage::Refunded) {
            "The fee of an Oracle that did not answer"
        } else {
            "The escrow"
        };
        output.note(&format!("{what} stays locked until {time}. After that, `earnest recover` takes it back."));
    }
    evidence_text::tell_hops(answer, &bounty.terms, output);
    evidence_text::tell_files(answer, &bounty.terms, home, output);
    if let Err(error) = &saved {
        output.tell(&format!("error: {error}. `earnest bounty show --save` can save it elsewhere"));
    }
    let next_step = format!("Nothing is lost: `earnest bounty show {:.8}` prints it again", bounty.terms.query_id);
    output.hand_over(&bounty, || evidence_text::answer(answer), &next_step)?;
    Ok(output::status(has_its_answers && saved.is_ok()))
}
