//! Posting, following and judging bounties.

use std::time::Duration;

use aide::axum::routing::{get_with, post_with};
use axum::Json;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use earnest_app::{Bounties, Bounty, BountyFields, BountyId, CancelledBounty, Decided, Decision, DryRun, Forgotten};
use earnest_app::{BountyOverview, CostPreview, OverviewQuery};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::download::evidence_file;
use super::extract::{Body, CallersHome, IdempotencyKey, InPath, Limit, OfBounty, Params};
use super::{Reply, Routes, described};
use crate::AppState;
use crate::failure::Failure;

const MAX_WAIT: u64 = 120;

pub fn routes() -> Routes {
    let listing = described("list_bounties", "This home's bounties, newest first. The limit is for each role");
    let paging = described("page_bounties", "What waits for you, and one page of the other bounties");
    let posting = described(
        "post_bounty",
        "Post a bounty, or try it with `dry_run`. No money is locked until a Worker has quoted",
    );
    let previewing = described("preview_bounty", "What the same body would cost this wallet. It posts nothing");
    let showing = described("show_bounty", "A bounty with its timeline, evidence and checks");
    let cancelling =
        described("cancel_bounty", "Withdraw a bounty that is not accepted yet, or give up a quote or a job");
    let forgetting = described("forget_bounty", "Delete a settled bounty that this home asked for, with its evidence");
    let judging = described("judge", "As an Oracle's operator, decide. It is final");
    let downloading = described("download", "A file of the evidence");
    let file = get_with(download, |call| downloading(call).response::<200, Vec<u8>>());
    let reporting = described("report", "One HTML page with a bounty's proven answer and its proof, as a download");
    let report = get_with(report, |call| reporting(call).response::<200, String>());
    Routes::new()
        .api_route("/bounties", get_with(list, listing).post_with(post, posting))
        .api_route("/bounties/preview", post_with(preview, previewing))
        .api_route("/bounties/overview", get_with(overview, paging))
        .api_route("/bounties/{id}", get_with(show, showing))
        .api_route("/bounties/{id}/cancel", post_with(cancel, cancelling))
        .api_route("/bounties/{id}/forget", post_with(forget, forgetting))
        .api_route("/bounties/{id}/verdict", post_with(decide, judging))
        .api_route("/bounties/{id}/files/{version}/{file}", file)
        .api_route("/bounties/{id}/report", report)
}

async fn list(home: CallersHome, Params(Limit { limit }): Params<Limit>) -> Reply<Bounties> {
    Ok(Json(home.bounties(limit)?))
}

async fn overview(home: CallersHome, Params(query): Params<OverviewQuery>) -> Reply<BountyOverview> {
    Ok(Json(home.bounty_overview(&query)?))
}

/// The bounty, or with `dry_run` what it would bring.
#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
enum Posted {
    Bounty(Box<Bounty>),
    DryRun(Box<DryRun>),
}

async fn post(
    app: AppState,
    home: CallersHome,
    key: Result<IdempotencyKey, Failure>,
    fields: Body<BountyFields>,
) -> Reply<Posted> {
    // A dry run spends nothing, so it needs no key and uses none up.
    if fields.dry_run {
        return Ok(Json(Posted::DryRun(home.dry_run(&fields, &app.oracles).await?.into())));
    }
    Ok(Json(Posted::Bounty(home.post(&fields, &app.oracles, key?.key).await?.into())))
}

async fn preview(app: AppState, home: CallersHome, fields: Body<BountyFields>) -> Reply<CostPreview> {
    Ok(Json(home.preview_bounty(&fields, &app.oracles).await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Wait {
    /// Hold the answer back for up to this many seconds, 120 at most, while this home's part in it goes on.
    #[serde(default)]
    wait: u64,
}

impl Wait {
    pub fn time(&self) -> Duration {
        Duration::from_secs(self.wait.min(MAX_WAIT))
    }
}

async fn show(home: CallersHome, path: InPath<OfBounty>, Params(wait): Params<Wait>) -> Reply<Bounty> {
    Ok(Json(home.await_bounty(path.id, wait.time()).await?))
}

async fn cancel(home: CallersHome, path: InPath<OfBounty>) -> Reply<CancelledBounty> {
    Ok(Json(home.cancel_bounty(path.id).await?))
}

async fn forget(home: CallersHome, path: InPath<OfBounty>) -> Reply<Forgotten> {
    Ok(Json(home.forget_bounty(path.id).await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Approval {
    approve: bool,
}

async fn decide(home: CallersHome, path: InPath<OfBounty>, body: Body<Approval>) -> Reply<Decided> {
    Ok(Json(home.decide(path.id, if body.approve { Decision::Approve } else { Decision::Reject })?))
}

#[derive(Deserialize, JsonSchema)]
struct OfFile {
    id: BountyId,
    version: usize,
    file: usize,
}

async fn download(home: CallersHome, path: InPath<OfFile>) -> Result<Response, Failure> {
    let answer = home.bounty(path.id).await?.answer;
    let content = answer.file(path.version, path.file)?;
    let file = &answer.evidence[path.version].files[path.file];
    Ok(evidence_file(&file.name, content.image_type(), content.bytes.to_vec()))
}

async fn report(home: CallersHome, path: InPath<OfBounty>) -> Result<Response, Failure> {
    let report = home.report_on_bounty(path.id).await?;
    let disposition = format!("attachment; filename=\"{:.8}.report.html\"", path.id);
    let headers = [(header::CONTENT_TYPE, "text/html; charset=utf-8"), (header::CONTENT_DISPOSITION, &disposition)];
    Ok((headers, report.html).into_response())
}
