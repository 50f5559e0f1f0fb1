//! A person as the Worker.

use std::sync::Arc;

use aide::axum::routing::{get_with, post_with};
use aide::transform::TransformOperation;
use axum::Json;
use axum::extract::multipart::MultipartError;
use axum::extract::{DefaultBodyLimit, Multipart, State};
use axum::http::StatusCode;
use earnest_evidence::{Evidence, File};
use earnest_node::{MAX_FILES_BYTES, parse_keys};
use earnest_protocol::message::MAX_ATTACHMENTS;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::bounty_view::{Asked, Bounty};
use super::extract::{Body, Home, InPath, OfQuery};
use super::{Answer, Routes, described};
use crate::App;
use crate::failure::Failure;

pub fn routes() -> Routes {
    let about =
        "Check evidence and hand it in, as a form with a `file` for each and a `note`. Nothing that fails is sent";
    let submitting = post_with(submit, |call| with_the_form(described("submit", about)(call)))
        .layer(DefaultBodyLimit::max(MAX_FILES_BYTES + (1 << 20)));
    Routes::new()
        .api_route(
            "/jobs",
            get_with(list, described("list_jobs", "The photo jobs and tasks that are open, newest first")),
        )
        .api_route("/jobs/{id}/quote", post_with(quote, described("quote", "Offer to do a job")))
        .api_route("/jobs/{id}/submit", submitting)
}

fn with_the_form(mut call: TransformOperation) -> TransformOperation {
    let fields = json!({ "file": { "type": "array", "items": { "type": "string", "format": "binary" } }, "note": { "type": "string" } });
    let body = json!({ "required": true, "content": { "multipart/form-data": { "schema": { "type": "object", "properties": fields } } } });
    call.inner_mut().request_body = serde_json::from_value(body).expect("it is a request body");
    call
}

#[derive(Serialize, JsonSchema)]
struct Job {
    #[serde(flatten)]
    asked: Asked,
    mint_is_trusted: bool,
}

#[derive(Serialize, JsonSchema)]
struct Jobs {
    jobs: Vec<Job>,
}

async fn list(Home(node): Home) -> Answer<Jobs> {
    let (open, mints) = (node.open_jobs(&[]).await?, node.wallet().trusted_mints()?);
    let jobs = open
        .iter()
        .map(|job| Job { asked: Asked::new(job.id(), &job.terms), mint_is_trusted: mints.contains(&job.terms.mint) });
    Ok(Json(Jobs { jobs: jobs.collect() }))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Offer {
    /// Those that you trust to release your pay. By default, those that the server was started with.
    #[serde(default)]
    oracles: Vec<String>,
    /// By default the whole bid.
    price: Option<u64>,
}

async fn quote(
    State(app): State<Arc<App>>,
    Home(node): Home,
    InPath(OfQuery { id }): InPath<OfQuery>,
    Body(offer): Body<Offer>,
) -> Answer<Bounty> {
    let oracles = if offer.oracles.is_empty() { app.oracles.clone() } else { parse_keys(&offer.oracles)? };
    let job =
        node.open_job(id).await?.ok_or_else(|| Failure::not_found("no_such_job", "this job is no longer open"))?;
    node.quote(&job, oracles, offer.price.map(Into::into)).await?;
    Ok(Json(Bounty::of(&node, id).await?))
}

async fn submit(Home(node): Home, InPath(OfQuery { id }): InPath<OfQuery>, mut form: Multipart) -> Answer<Bounty> {
    let (assignment, mut evidence) = (node.assignment(id).await?, Evidence::default());
    let unreadable = |why: MultipartError| Failure::new(why.status(), "usage", why.body_text());
    // One file too many is read, so that the limit is named where it is kept.
    while let Some(field) =
        form.next_field().await.map_err(unreadable)?.filter(|_| evidence.files.len() <= MAX_ATTACHMENTS)
    {
        let extension = field.file_name().and_then(|name| name.rsplit_once('.')).unwrap_or_default().1.to_owned();
        match field.name() {
            Some("note") => {
                evidence.notes = Some(field.text().await.map_err(unreadable)?).filter(|note| !note.trim().is_empty())
            }
            Some("file") => evidence.files.push(File::new(field.bytes().await.map_err(unreadable)?.into(), &extension)),
            _ => return Err(Failure::usage("the form's fields are `file` and `note`")),
        }
    }
    let found = assignment.check(evidence).await?;
    if let Some(first) = found.failures.first() {
        let reasons: Vec<_> = found.failures.iter().map(ToString::to_string).collect();
        let message = format!("nothing was sent, as the Oracle would reject it: {}", reasons.join("; "));
        return Err(Failure::new(StatusCode::UNPROCESSABLE_ENTITY, first.code().into(), message));
    }
    assignment.submit(found.evidence).await?;
    Ok(Json(Bounty::of(&node, id).await?))
}
