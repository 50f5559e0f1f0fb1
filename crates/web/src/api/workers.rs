//! The Workers that are online, and what this home has done as a Worker.

use aide::axum::routing::get_with;
use axum::Json;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use earnest_app::{WorkLog, Workers};
use schemars::JsonSchema;
use serde::Deserialize;

use super::extract::{CallersHome, Params};
use super::{Reply, Routes, described};
use crate::AppState;
use crate::failure::Failure;

const USUAL_LIMIT: u32 = 50;

pub fn routes() -> Routes {
    let listing = described("list_workers", "The Workers that say that they are online, with their records");
    let logged = described("work_log", "The jobs that this home has done for others, with totals by day");
    let as_a_table = described("work_log_csv", "Those jobs as a table for a spreadsheet");
    Routes::new()
        .api_route("/workers", get_with(list, listing))
        .api_route("/work/log", get_with(log, logged))
        .api_route("/work/log.csv", get_with(csv, |call| as_a_table(call).response::<200, String>()))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WhichWorkers {
    /// Also those that trust none of your Oracles.
    #[serde(default)]
    all: bool,
}

async fn list(app: AppState, home: CallersHome, Params(WhichWorkers { all }): Params<WhichWorkers>) -> Reply<Workers> {
    Ok(Json(home.workers(&app.oracles, all).await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct PartOfLog {
    /// Only from this Unix time on.
    #[serde(default)]
    since: u64,
    /// The most jobs to list. By default 50, or all in a table.
    limit: Option<u32>,
}

async fn log(home: CallersHome, Params(PartOfLog { since, limit }): Params<PartOfLog>) -> Reply<WorkLog> {
    Ok(Json(home.work_log(since, limit.or(Some(USUAL_LIMIT)))?))
}

async fn csv(home: CallersHome, Params(PartOfLog { since, limit }): Params<PartOfLog>) -> Result<Response, Failure> {
    let headers = [
        (header::CONTENT_TYPE, "text/csv; charset=utf-8"),
        (header::CONTENT_DISPOSITION, "attachment; filename=\"work-log.csv\""),
    ];
    Ok((headers, home.work_log(since, limit)?.to_csv()).into_response())
}
