//! Posting, following and judging bounties.

use std::sync::Arc;
use std::time::Duration;

use aide::axum::routing::{get_with, post_with};
use axum::Json;
use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use earnest_node::{ListedOracle, Order, Summary};
use earnest_protocol::BountyId;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::bounty_view::{Bounty, downloads};
use super::extract::{Body, Home, IdempotencyKey, InPath, OfQuery, Params};
use super::wallet::Limit;
use super::{Answer, Routes, described};
use crate::App;
use crate::failure::Failure;

const MAX_WAIT: u64 = 120;

pub fn routes() -> Routes {
    let posting = described("post_bounty", "Post a bounty. No money is locked until a Worker has quoted");
    let cancelling = described("cancel_bounty", "Withdraw a bounty that is not accepted yet, or give up a job");
    Routes::new()
        .api_route("/oracles", get_with(oracles, described("list_oracles", "The Oracles that announce themselves")))
        .api_route(
            "/bounties",
            get_with(list, described("list_bounties", "This home's bounties, newest first")).post_with(post, posting),
        )
        .api_route(
            "/bounties/{id}",
            get_with(show, described("show_bounty", "A bounty with its timeline, evidence and checks")),
        )
        .api_route("/bounties/{id}/cancel", post_with(cancel, cancelling))
        .api_route(
            "/bounties/{id}/forget",
            post_with(
                forget,
                described("forget_bounty", "Delete a settled bounty that this home asked for, with its evidence"),
            ),
        )
        .api_route(
            "/bounties/{id}/verdict",
            post_with(decide, described("judge", "As an Oracle's operator, decide. It is final")),
        )
        .api_route(
            "/bounties/{id}/files/{version}/{file}",
            get_with(download, |call| described("download", "A file of the evidence")(call).response::<200, Vec<u8>>()),
        )
}

#[derive(Serialize, JsonSchema)]
struct Oracles {
    oracles: Vec<ListedOracle>,
}

async fn oracles(Home(node): Home) -> Answer<Oracles> {
    Ok(Json(Oracles { oracles: node.oracles().await? }))
}

#[derive(Serialize, JsonSchema)]
struct Bounties {
    /// One entry for each role that this home has in one. The limit is for each role.
    bounties: Vec<Summary>,
}

async fn list(Home(node): Home, Params(limit): Params<Limit>) -> Answer<Bounties> {
    Ok(Json(Bounties { bounties: node.bounties(limit.get())? }))
}

async fn post(
    State(app): State<Arc<App>>,
    Home(node): Home,
    key: IdempotencyKey,
    Body(mut order): Body<Order>,
) -> Answer<Bounty> {
    let call = key.of("post", &order)?;
    if order.oracles.is_empty() {
        order.oracles = app.oracles.iter().map(ToString::to_string).collect();
    }
    Ok(Json(Bounty::of(&node, node.post(&order, Some(&call), None).await?).await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Patience {
    /// Hold the answer back for up to this many seconds, 120 at most, while this home's part in it goes on.
    wait: Option<u64>,
}

async fn show(
    Home(node): Home,
    InPath(OfQuery { id }): InPath<OfQuery>,
    Params(Patience { wait }): Params<Patience>,
) -> Answer<Bounty> {
    if let Some(seconds) = wait {
        node.await_ending(id, Duration::from_secs(seconds.min(MAX_WAIT))).await?;
    }
    Ok(Json(Bounty::of(&node, id).await?))
}

async fn cancel(Home(node): Home, InPath(OfQuery { id }): InPath<OfQuery>) -> Answer<Bounty> {
    node.withdraw(id).await?;
    Ok(Json(Bounty::of(&node, id).await?))
}

#[derive(Serialize, JsonSchema)]
struct Forgotten {
    #[schemars(with = "String")]
    forgotten: BountyId,
}

async fn forget(Home(node): Home, InPath(OfQuery { id }): InPath<OfQuery>) -> Answer<Forgotten> {
    node.forget(id).await?;
    Ok(Json(Forgotten { forgotten: id }))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Decision {
    approve: bool,
}

#[derive(Serialize, JsonSchema)]
struct Decided {
    /// If not, nobody hears of the verdict until this home's Oracle is started.
    oracle_is_running: bool,
}

async fn decide(
    Home(node): Home,
    InPath(OfQuery { id }): InPath<OfQuery>,
    Body(Decision { approve }): Body<Decision>,
) -> Answer<Decided> {
    Ok(Json(Decided { oracle_is_running: node.decide(id, approve)? }))
}

#[derive(Deserialize, JsonSchema)]
struct OfFile {
    #[schemars(with = "String")]
    id: BountyId,
    version: usize,
    file: usize,
}

/// A stranger's file is only ever an image or a download, and is sandboxed should a browser think otherwise.
async fn download(Home(node): Home, InPath(OfFile { id, version, file }): InPath<OfFile>) -> Result<Response, Failure> {
    let (_, answer) = Bounty::with_answer(&node, id).await?;
    let download = answer.versions.get(version).and_then(|version| downloads(id, version).into_iter().nth(file));
    let download = download.ok_or_else(|| Failure::not_found("no_such_file", "this bounty has no such file"))?;
    let disposition =
        format!("{}; filename=\"{}\"", download.image_type.map_or("attachment", |_| "inline"), download.name);
    let headers = [
        (header::CONTENT_TYPE, download.image_type.unwrap_or("application/octet-stream")),
        (header::CONTENT_DISPOSITION, &disposition),
        (header::CONTENT_SECURITY_POLICY, "default-src 'none'; frame-ancestors 'none'; sandbox"),
    ];
    Ok((headers, download.bytes.to_vec()).into_response())
}
