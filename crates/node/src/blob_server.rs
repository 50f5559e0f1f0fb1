//! The server side of Blossom: `PUT /upload` and `GET /<sha256>`, over whatever keeps the blobs.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Path, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, put};
use axum::{Json, Router};
use earnest_net::Progress;
use earnest_net::auth::{Upload, verify_upload};
use earnest_net::blossom::BlobHash;
use earnest_protocol::message::MAX_BLOB;
use futures_util::StreamExt;
use tokio::sync::Semaphore;
use url::Url;

use crate::Clock;

/// The most uploads, and the most downloads, under way at once. A blob is held in memory while it travels.
const TRANSFERS_AT_ONCE: usize = 8;
/// How long an upload waits for its turn. Its sender, who sees no progress meanwhile, has given up by then.
const LONGEST_WAIT: Duration = Duration::from_secs(120);
const CHUNK: usize = 64 << 10;
const MEDIA_TYPE: &str = "application/octet-stream";

/// An HTTP status with its reason for people, which axum turns into a response.
pub type HttpError = (StatusCode, &'static str);

const TOO_LARGE: HttpError = (StatusCode::PAYLOAD_TOO_LARGE, "the blob is larger than this server takes");

/// Keeps the blobs of a server, and decides who may upload.
pub trait BlobHost: Send + Sync + 'static {
    /// Checks that an upload is wanted, before any of its body is read.
    fn admit(&self, upload: &Upload) -> Result<(), HttpError>;
    fn put(&self, upload: &Upload, blob: &[u8]) -> Result<StoredBlob, HttpError>;
    fn get(&self, hash: BlobHash) -> Result<Option<Vec<u8>>, HttpError>;
}

/// Whether the host already had the blob that was put.
pub enum StoredBlob {
    New,
    Duplicate,
}

struct BlobServer {
    host: Box<dyn BlobHost>,
    url: Url,
    clock: Clock,
    skew: u64,
    uploads: Semaphore,
    downloads: Arc<Semaphore>,
}

/// The Blossom routes, which clients reach at `url`.
pub fn routes(host: impl BlobHost, url: Url, clock: Clock, skew: u64) -> Router {
    let uploads = Semaphore::new(TRANSFERS_AT_ONCE);
    let downloads = Arc::new(Semaphore::new(TRANSFERS_AT_ONCE));
    Router::new()
        .route("/upload", put(upload).options(async || ()))
        .route("/{name}", get(download).options(async || ()))
        .route_layer(axum::middleware::map_response(open_to_browsers))
        .with_state(Arc::new(BlobServer { host: Box::new(host), url, clock, skew, uploads, downloads }))
}

/// Adds the CORS headers that BUD-01 demands. No cookie counts here, so another site's page gains nothing by them.
async fn open_to_browsers(response: Response) -> impl IntoResponse {
    let headers = [
        (header::ACCESS_CONTROL_ALLOW_ORIGIN, "*"),
        (header::ACCESS_CONTROL_ALLOW_HEADERS, "Authorization, *"),
        (header::ACCESS_CONTROL_ALLOW_METHODS, "GET, HEAD, PUT"),
    ];
    (headers, response)
}

pub(crate) fn authorization(headers: &HeaderMap) -> &str {
    headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

async fn upload(State(server): State<Arc<BlobServer>>, request: Request) -> Result<Response, HttpError> {
    let now = (server.clock)();
    let upload = verify_upload(authorization(request.headers()), &server.url, now, server.skew)
        .map_err(|_| (StatusCode::UNAUTHORIZED, "an upload needs a valid BUD-11 authorization"))?;
    if axum::body::HttpBody::size_hint(request.body()).lower() > MAX_BLOB as u64 {
        return Err(TOO_LARGE);
    }
    server.host.admit(&upload)?;

    let turn = tokio::time::timeout(LONGEST_WAIT, server.uploads.acquire()).await;
    let _turn = turn.map_err(|_| (StatusCode::SERVICE_UNAVAILABLE, "too many uploads are under way"))?;
    let blob = receive(request.into_body()).await?;
    let hash = BlobHash::of(&blob);
    if !upload.hashes.contains(&hash) {
        return Err((StatusCode::CONFLICT, "the body is not the blob that was authorized"));
    }
    let status = match server.host.put(&upload, &blob)? {
        StoredBlob::New => StatusCode::CREATED,
        StoredBlob::Duplicate => StatusCode::OK,
    };
    let url = earnest_net::under(&server.url, &[&format!("{hash}.bin")]);
    let descriptor = serde_json::json!({ "url": url, "sha256": hash.to_string(), "size": blob.len(), "type": MEDIA_TYPE, "uploaded": now });
    Ok((status, Json(descriptor)).into_response())
}

/// Reads the body of an upload, for as long as it keeps coming.
async fn receive(body: Body) -> Result<Vec<u8>, HttpError> {
    let progress = Progress::start();
    let mut chunks = body.into_data_stream();
    let mut blob = Vec::new();
    let stalled = (StatusCode::REQUEST_TIMEOUT, "the upload stalled");
    while let Some(chunk) = progress.watch(chunks.next()).await.map_err(|_| stalled)? {
        let chunk = chunk.map_err(|_| (StatusCode::BAD_REQUEST, "the upload broke off"))?;
        if blob.len() + chunk.len() > MAX_BLOB {
            return Err(TOO_LARGE);
        }
        progress.received(chunk.len());
        blob.extend_from_slice(&chunk);
    }
    Ok(blob)
}

async fn download(State(server): State<Arc<BlobServer>>, Path(name): Path<String>) -> Result<Response, HttpError> {
    let not_found = (StatusCode::NOT_FOUND, "there is no such blob");
    let hash = name.split('.').next().and_then(|digits| digits.parse().ok()).ok_or(not_found)?;
    let turn = server.downloads.clone().acquire_owned().await;
    let blob = server.host.get(hash)?.ok_or(not_found)?;
    let length = blob.len();
    let (chunks, mut body) = tokio::sync::mpsc::channel(1);
    // Fed by a task of its own, so that a reader that stalls cannot pin the blob in memory.
    tokio::spawn(async move {
        let progress = Progress::start();
        for chunk in blob.chunks(CHUNK) {
            let sending = chunks.send(Ok::<_, std::convert::Infallible>(chunk.to_vec()));
            let Ok(Ok(())) = progress.watch(sending).await else { break };
            progress.sent(chunk.len());
        }
        drop(turn);
    });
    let body = Body::from_stream(futures_util::stream::poll_fn(move |context| body.poll_recv(context)));
    let headers = [(header::CONTENT_TYPE, MEDIA_TYPE), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")];
    Ok((headers, [(header::CONTENT_LENGTH, length)], body).into_response())
}
