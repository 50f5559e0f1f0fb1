//! Running a survey in the foreground, with a progress bar on a terminal.

use std::process::ExitCode;
use std::time::Duration;

use earnest_app::{Error, ErrorCode, Home, NewSurvey, StartedSurvey, Survey, SurveyProgress, SurveyRun, SurveyState};
use indicatif::{ProgressBar, ProgressStyle};

use super::{export, text};
use crate::commands::daemons;
use crate::output::{self, Outcome, Output};

const BAR: &str = "{prefix}{wide_bar} {human_pos}/{human_len} rows, {elapsed}";
const HOW_TO_GO_ON: &str = "Run the same command again to go on where it was";

pub async fn run(new: NewSurvey, home: &Home, output: Output) -> Outcome {
    let table = new.table.clone();
    let StartedSurvey { survey, is_resumed, replaces_table_of, run, .. } = home.start_survey(new).await?;
    // Also with --json, whose stdout has only rows.
    output.tell(&text::introduction(&survey, is_resumed));
    if let Some((file, earlier)) = table.as_ref().zip(replaces_table_of) {
        output.tell(&text::replaced(file, earlier));
    }
    let Some(mut run) = run else {
        return output.succeed(&survey, || "It runs whenever `earnest serve` does.".into());
    };

    let stop = daemons::listen_for_stop()?;
    let outcome = tokio::select! {
        outcome = run_rounds(&mut run, &survey, home, output) => outcome,
        () = stop => {
            run.write_table().await?;
            Err(Error::new(ErrorCode::Interrupted, "it was interrupted"))
        }
    };
    drop(run);
    let survey = home.survey(survey.survey_id)?;
    if !output.json {
        output.show((), || text::conclusion(&survey, table.as_deref()));
    }
    outcome.map_err(|error| paused(error, &survey))?;
    let has_nothing = survey.state == SurveyState::Finished && survey.totals.proven == 0;
    Ok(if has_nothing { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

async fn run_rounds(run: &mut SurveyRun, survey: &Survey, home: &Home, output: Output) -> Result<(), Error> {
    loop {
        let mut bar = None;
        let ended = run.next_round(|progress| show(progress, &mut bar, survey, output)).await;
        drop(bar);
        let Some(round) = ended? else { return Ok(()) };
        if output.json {
            export::print_json(survey, round, home, output).await?;
        } else if survey.every.is_some() {
            let totals = home.survey_totals(survey, Some(round))?;
            let spent = home.survey(survey.survey_id)?.cost.total;
            output.show((), || format!("Round {round}: {}. {spent} sats spent so far.", text::totals(&totals)));
        }
    }
}

fn show(progress: SurveyProgress, bar: &mut Option<ProgressBar>, survey: &Survey, output: Output) {
    let note = match progress {
        SurveyProgress::Rows { round, ended } if !output.json => {
            return bar.get_or_insert_with(|| new_bar(survey, round)).set_position(ended);
        }
        SurveyProgress::AwaitingMoney { query_id, refund_at } => format!(
            "The money of batch {query_id:.8} is still locked. Its pages wait for it, until {} at the latest.",
            output::utc(refund_at)
        ),
        SurveyProgress::HeldUp(error) => format!("Held up, and trying again: {error}."),
        SurveyProgress::Waiting(time) => format!("The next round is at {}. Ctrl-C pauses.", output::utc(time)),
        _ => return,
    };
    match bar {
        Some(bar) => bar.suspend(|| output.tell(&note)),
        None => output.tell(&note),
    }
}

/// It draws on stderr only if that is a terminal, and clears itself when it is dropped.
fn new_bar(survey: &Survey, round: u32) -> ProgressBar {
    let style = ProgressStyle::with_template(BAR).expect("the template is valid");
    let prefix = if survey.every.is_some() { format!("Round {round} ") } else { String::new() };
    let bar = ProgressBar::new(survey.rows_in_a_round()).with_style(style).with_prefix(prefix);
    bar.enable_steady_tick(Duration::from_secs(1));
    bar
}

fn paused(mut error: Error, survey: &Survey) -> Error {
    let how = if error.code == ErrorCode::OverBudget {
        "Run the same command with a higher --budget to go on where it was"
    } else {
        HOW_TO_GO_ON
    };
    error.message = format!("survey {:.8} is paused: {}. {how}", survey.survey_id, error.message);
    error
}
