//! Surveys in words.

use std::path::Path;
use std::time::Duration;

use earnest_app::{Cost, Survey, SurveyId, SurveyTotals, WorkerPolicy, printable, usual_least_bid};

use crate::output::{self, counted};

/// What a survey is about to do, and the most that this can cost.
pub fn introduction(survey: &Survey, is_resumed: bool) -> String {
    let id = survey.survey_id;
    let mut lines = vec![if is_resumed {
        format!("Going on with survey {id:.8}, which has the same list and terms: {}.", totals(&survey.totals))
    } else {
        format!("Survey {id:.8}: {}.", scope(survey))
    }];
    let what = if survey.every.is_some() { "A round" } else { "It" };
    let mut cost = format!("{what} costs {} sats at most, with all fees and further tries.", survey.most_cost);
    if let Some(budget) = survey.budget {
        cost += &format!(" The budget is {budget}, of which {} are spent.", survey.cost.total);
    }
    lines.push(cost);
    if !survey.batched {
        lines.push("On these terms pages cannot share a bounty, so each has fees of its own.".into());
    }
    let least = WorkerPolicy::DEFAULT_LEAST_PRICE;
    let enough = usual_least_bid(survey.list_rows, survey.batched);
    if survey.bid < enough {
        lines.push(format!(
            "Most Workers pass over a bounty of less than {least} sats, so this may need --bid {enough}."
        ));
    }
    lines.join("\n")
}

pub fn replaced(file: &Path, earlier: SurveyId) -> String {
    format!(
        "This replaces the table of survey {earlier:.8} in {}, which `earnest survey export` can write again.",
        file.display()
    )
}

/// What has come of a run, and where its rows are.
pub fn conclusion(survey: &Survey, table: Option<&Path>) -> String {
    let mut lines = outcome(survey);
    lines.push(match table {
        Some(file) => format!("Table    {}", file.display()),
        None => format!("Table    earnest survey export {:.8} --csv FILE", survey.survey_id),
    });
    lines.join("\n")
}

pub fn describe(survey: &Survey) -> String {
    let mut state = survey.state.to_string();
    if let Some(reason) = &survey.reason {
        state += &format!(": {}", printable(reason, 500));
    } else if let Some(time) = survey.next_round_at {
        state += &format!(", with its next round at {}", output::utc(time));
    }
    let mut lines = vec![
        format!("Survey   {} ({})", survey.survey_id, printable(&survey.name, 80)),
        format!("Of       {}", scope(survey)),
        format!("Begun    {}", output::utc(survey.created_at)),
        format!("State    {state}"),
    ];
    lines.extend(outcome(survey));
    lines.join("\n")
}

pub fn table(surveys: &[Survey]) -> String {
    if surveys.is_empty() {
        return "There are no surveys yet.".into();
    }
    let row = |survey: &Survey| {
        [
            format!("{:.8}", survey.survey_id),
            format!("{:.16}", output::utc(survey.created_at)),
            survey.state.to_string(),
            survey.rounds.to_string(),
            survey.totals.rows.to_string(),
            survey.totals.proven.to_string(),
            survey.totals.failed.to_string(),
            survey.cost.total.to_string(),
            printable(&survey.name, 40),
        ]
    };
    let heads = ["ID", "TIME (UTC)", "STATE", "ROUNDS", "ROWS", "PROVEN", "FAILED", "COST", "NAME"];
    output::table(heads, surveys.iter().map(row))
}

pub fn totals(totals: &SurveyTotals) -> String {
    let mut text = format!("{} of {} proven", totals.proven, counted(totals.rows, "row"));
    for (count, state) in [(totals.failed, "failed"), (totals.pending, "pending"), (totals.changed, "changed")] {
        if count > 0 {
            text += &format!(", {count} {state}");
        }
    }
    text
}

fn scope(survey: &Survey) -> String {
    let mut text = counted(survey.list_rows, "page");
    if !survey.places.is_empty() {
        text += &format!(" from {}", survey.places.join(", "));
    }
    text += &format!(" at up to {} each", counted(survey.bid, "sat"));
    if let Some(every) = survey.every {
        text += &format!(", every {}", humantime::format_duration(Duration::from_secs(every)));
    }
    text
}

fn outcome(survey: &Survey) -> Vec<String> {
    let mut rows = format!("Rows     {}", totals(&survey.totals));
    if survey.every.is_some() {
        rows += &format!(", in {}", counted(survey.rounds.into(), "round"));
    }
    let mut lines = vec![rows];
    for failure in &survey.totals.failures {
        let such_as = if failure.rows > 1 { ", such as" } else { "" };
        let reason = printable(&failure.reason, 300);
        lines.push(format!("Failed   {} with {}{such_as}: {reason}", failure.rows, printable(&failure.code, 64)));
    }
    let Cost { worker, oracles, mint, total, .. } = survey.cost;
    let of_budget = survey.budget.map(|budget| format!(" of {budget}")).unwrap_or_default();
    lines.push(format!(
        "Cost     {total}{of_budget} sats: {worker} for Workers, {oracles} for Oracles, {mint} for the mint"
    ));
    lines
}
