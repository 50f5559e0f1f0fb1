//! A person as the Worker.

use aide::axum::routing::{get_with, post_with};
use aide::transform::TransformOperation;
use axum::Json;
use axum::extract::multipart::MultipartError;
use axum::extract::{DefaultBodyLimit, Multipart};
use axum::http::StatusCode;
use axum::response::Response;
use earnest_app::{
    BountyId, Error, ErrorCode, JobProgress, Jobs, MAX_ATTACHMENTS, MAX_FILES_BYTES, Submission, SubmittedFile, input,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::download::evidence_file;
use super::extract::{Body, CallersHome, InPath, OfBounty};
use super::{Reply, Routes, described};
use crate::AppState;
use crate::failure::Failure;

pub fn routes() -> Routes {
    let listing = described("list_jobs", "The photo jobs and tasks that are open, newest first");
    let about =
        "Check evidence and hand it in, as a form with a `file` for each and a `note`. Nothing that fails is sent";
    let submitting = post_with(submit, |call| with_the_form(described("submit", about)(call)))
        .layer(DefaultBodyLimit::max(MAX_FILES_BYTES + (1 << 20)));
    let downloading = described("download_sent", "A file that this home has handed in");
    Routes::new()
        .api_route("/jobs", get_with(list, listing))
        .api_route("/jobs/{id}/quote", post_with(quote, described("quote", "Offer to do a job")))
        .api_route("/jobs/{id}/submit", submitting)
        .api_route("/jobs/{id}/sent/{file}", get_with(download, |call| downloading(call).response::<200, Vec<u8>>()))
}

fn with_the_form(mut call: TransformOperation) -> TransformOperation {
    let fields = json!({ "file": { "type": "array", "items": { "type": "string", "format": "binary" } }, "note": { "type": "string" } });
    let body = json!({ "required": true, "content": { "multipart/form-data": { "schema": { "type": "object", "properties": fields } } } });
    call.inner_mut().request_body = serde_json::from_value(body).expect("it is a request body");
    call
}

async fn list(home: CallersHome) -> Reply<Jobs> {
    Ok(Json(home.jobs(&[]).await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NewQuote {
    /// The Oracles that you trust to release your pay. By default the server's, or else the home's.
    #[serde(default)]
    oracles: Vec<String>,
    /// What you ask, by default the whole bid.
    price: Option<u64>,
}

async fn quote(app: AppState, home: CallersHome, path: InPath<OfBounty>, new: Body<NewQuote>) -> Reply<JobProgress> {
    let oracles = if new.oracles.is_empty() { app.oracles.clone() } else { input::keys(&new.oracles)? };
    let job = home.quote(&path.id.to_string(), oracles, new.price).await?;
    Ok(Json(job.progress().await?))
}

async fn submit(home: CallersHome, path: InPath<OfBounty>, form: Multipart) -> Reply<JobProgress> {
    let job = home.quoted_job(&path.id.to_string()).await?;
    job.submit(read_form(form).await?).await?;
    Ok(Json(job.progress().await?))
}

#[derive(Deserialize, JsonSchema)]
struct OfSentFile {
    id: BountyId,
    /// The file's place in the bounty's `sent`, from 0.
    file: usize,
}

async fn download(home: CallersHome, path: InPath<OfSentFile>) -> Result<Response, Failure> {
    let file = home.sent_file(path.id, path.file)?;
    Ok(evidence_file(&file.name, file.image_type, file.bytes))
}

fn unreadable(why: MultipartError) -> Failure {
    let message = match why.status() {
        StatusCode::PAYLOAD_TOO_LARGE => {
            format!("the files are larger than the {} MiB that they may have together", MAX_FILES_BYTES >> 20)
        }
        _ => "the files did not arrive whole".into(),
    };
    Failure::with_status(why.status(), Error::usage(message).in_field("file"))
}

async fn read_form(mut form: Multipart) -> Result<Submission, Failure> {
    let mut submission = Submission::default();
    // One file too many is read, so that the limit is named where it is kept.
    while submission.files.len() <= MAX_ATTACHMENTS
        && let Some(field) = form.next_field().await.map_err(unreadable)?
    {
        match field.name() {
            Some("note") => {
                let note = field.text().await.map_err(unreadable)?;
                submission.note = if note.trim().is_empty() { None } else { Some(note) };
            }
            Some("file") => {
                let name = field.file_name().unwrap_or_default().into();
                submission.files.push(SubmittedFile { name, bytes: field.bytes().await.map_err(unreadable)?.into() });
            }
            _ => return Err(Failure::new(ErrorCode::Usage, "the form's fields are `file` and `note`")),
        }
    }
    Ok(submission)
}
