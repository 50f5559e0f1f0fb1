//! Starting, following and reading surveys.

use std::time::Duration;

use aide::axum::routing::{get_with, post_with};
use axum::Json;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use earnest_app::list::MAX_LIST_BYTES;
use earnest_app::{ComparedPages, PageRange, SurveyPreview, SurveyTable, Surveys};
use earnest_app::{Home, RowRange, Survey, SurveyDryRun, SurveyFields, SurveyId, SurveyRows};
use futures_util::{StreamExt, stream};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio_util::io::{ReaderStream, SyncIoBridge};

use super::body::body_limit;
use super::bounties::Wait;
use super::extract::{Body, CallersHome, IdempotencyKey, InPath, Limit, Params};
use super::{Reply, Routes, described};
use crate::AppState;
use crate::failure::Failure;

/// How long a stop waits for the batches that are at work.
const PATIENCE_FOR_A_STOP: Duration = Duration::from_secs(10);
const TABLE_BUFFER: usize = 64 << 10;
/// The largest list in base64, with room for the terms.
const MAX_BODY: usize = MAX_LIST_BYTES / 3 * 4 + (1 << 20);

pub fn routes() -> Routes {
    let listing = described("list_surveys", "This home's surveys, newest first");
    let posting = described("post_survey", "Start a survey, or try its first page with `dry_run`");
    let previewing =
        described("preview_survey", "The size of a survey and the most that it can cost. It spends nothing");
    let comparing = described("compare_survey", "Some pages of one round, with what differs between their places");
    let showing = described("show_survey", "A survey with its totals and its cost");
    let stopping = described("stop_survey", "Stop a survey for good. Batches that are at work are still paid");
    let budgeting = described("set_survey_budget", "Give a paused survey another budget, with which it goes on");
    let reading = described("survey_rows", "Some rows of one round, in the list's order");
    let exporting = described("survey_table", "All rows of all rounds as CSV");
    let proving = described("survey_proof", "The proof of one row alone");
    let table = get_with(table, |call| exporting(call).response::<200, String>());
    let proof = get_with(proof, |call| proving(call).response::<200, Vec<u8>>());
    let reporting = described("survey_report", "One HTML page with a round's answers and their proofs, as a download");
    let report = get_with(report, |call| reporting(call).response::<200, String>());
    let all = get_with(list, listing).post_with(post, posting).layer(body_limit(MAX_BODY));
    Routes::new()
        .api_route("/surveys", all)
        .api_route("/surveys/preview", post_with(preview, previewing).layer(body_limit(MAX_BODY)))
        .api_route("/surveys/{id}", get_with(show, showing))
        .api_route("/surveys/{id}/stop", post_with(stop, stopping))
        .api_route("/surveys/{id}/budget", post_with(set_budget, budgeting))
        .api_route("/surveys/{id}/rows", get_with(rows, reading))
        .api_route("/surveys/{id}/pages", get_with(pages, comparing))
        .api_route("/surveys/{id}/table", table)
        .api_route("/surveys/{id}/report", report)
        .api_route("/surveys/{id}/rounds/{round}/rows/{row}/proof", proof)
}

#[derive(Deserialize, JsonSchema)]
struct OfSurvey {
    /// The survey's whole id.
    id: SurveyId,
}

#[derive(Deserialize, JsonSchema)]
struct OfRow {
    id: SurveyId,
    round: u32,
    row: u64,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WhichRound {
    /// The round. By default the latest.
    round: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NewBudget {
    /// The most that all rounds may cost, in sats, with what they have cost so far.
    budget: u64,
}

/// The survey, or with `dry_run` what its first page would bring.
#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
enum PostedSurvey {
    Survey(Box<Survey>),
    DryRun(Box<SurveyDryRun>),
}

async fn list(home: CallersHome, Params(Limit { limit }): Params<Limit>) -> Reply<Surveys> {
    Ok(Json(home.surveys(limit)?))
}

async fn post(app: AppState, key: Result<IdempotencyKey, Failure>, fields: Body<SurveyFields>) -> Reply<PostedSurvey> {
    let surveys = &app.open_wallet()?.surveys;
    if fields.page.dry_run {
        return Ok(Json(PostedSurvey::DryRun(surveys.dry_run(&fields).await?.into())));
    }
    Ok(Json(PostedSurvey::Survey(surveys.post(&fields, Some(key?.key)).await?.into())))
}

async fn preview(app: AppState, fields: Body<SurveyFields>) -> Reply<SurveyPreview> {
    Ok(Json(app.open_wallet()?.surveys.preview(&fields).await?))
}

async fn show(home: CallersHome, path: InPath<OfSurvey>, Params(wait): Params<Wait>) -> Reply<Survey> {
    Ok(Json(home.await_survey(path.id, wait.time()).await?))
}

async fn stop(home: CallersHome, path: InPath<OfSurvey>) -> Reply<Survey> {
    Ok(Json(home.stop_survey(path.id, PATIENCE_FOR_A_STOP).await?))
}

async fn set_budget(home: CallersHome, path: InPath<OfSurvey>, new: Body<NewBudget>) -> Reply<Survey> {
    Ok(Json(home.set_survey_budget(path.id, new.budget).await?))
}

async fn rows(home: CallersHome, path: InPath<OfSurvey>, Params(range): Params<RowRange>) -> Reply<SurveyRows> {
    Ok(Json(home.some_survey_rows(path.id, &range)?))
}

async fn pages(home: CallersHome, path: InPath<OfSurvey>, Params(range): Params<PageRange>) -> Reply<ComparedPages> {
    Ok(Json(home.compare_survey(path.id, &range)?))
}

/// The table is sent as it is read, as it can have millions of rows. One that fails halfway breaks the download off.
async fn table(home: CallersHome, path: InPath<OfSurvey>) -> Result<Response, Failure> {
    let survey = home.survey(path.id)?;
    let (reader, writer) = tokio::io::duplex(TABLE_BUFFER);
    let out = SyncIoBridge::new(writer);
    let writing = tokio::task::spawn_blocking(move || write_table(&home, &survey, out));
    let outcome = stream::once(async { writing.await?.map(|()| axum::body::Bytes::new()) });
    let disposition = format!("attachment; filename=\"survey-{:.8}.csv\"", path.id);
    let headers = [(header::CONTENT_TYPE, "text/csv; charset=utf-8"), (header::CONTENT_DISPOSITION, &disposition)];
    Ok((headers, axum::body::Body::from_stream(ReaderStream::new(reader).chain(outcome))).into_response())
}

fn write_table(home: &Home, survey: &Survey, out: impl std::io::Write) -> std::io::Result<()> {
    let mut table = SurveyTable::for_a_file(survey, out)?;
    for row in (1..=survey.rounds).flat_map(|round| home.survey_rows(survey, round)) {
        table.write_row(&row.map_err(std::io::Error::other)?)?;
    }
    table.flush()
}

async fn report(
    home: CallersHome,
    path: InPath<OfSurvey>,
    Params(which): Params<WhichRound>,
) -> Result<Response, Failure> {
    let report = home.report_on_survey(path.id, which.round).await?;
    let disposition = format!("attachment; filename=\"survey-{:.8}.report.html\"", path.id);
    let headers = [(header::CONTENT_TYPE, "text/html; charset=utf-8"), (header::CONTENT_DISPOSITION, &disposition)];
    Ok((headers, report.html).into_response())
}

async fn proof(home: CallersHome, path: InPath<OfRow>) -> Result<Response, Failure> {
    let proof = home.survey_proof(path.id, path.round, path.row).await?;
    let name = format!("{:.8}-{}-{}.{}", path.id, path.round, path.row, proof.format.extension());
    let disposition = format!("attachment; filename=\"{name}\"");
    let headers = [(header::CONTENT_TYPE, "application/octet-stream"), (header::CONTENT_DISPOSITION, &disposition)];
    Ok((headers, proof.bytes).into_response())
}
