//! `POST /events` and `POST /events/query`.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use earnest_net::relay::mailbox::{MAX_WAIT, MailboxPage, PageRequest, PostReply};
use earnest_protocol::message::MAX_EVENT;
use earnest_protocol::{Ignored, Inbound};
use nostr::{Event, JsonUtil};
use tokio::sync::Semaphore;

use super::{Mailbox, PageSize, Refused, store};

const MAX_FILTERS: usize = 8;
const MAX_KEYS: usize = 512;
/// The most requests that are held open at once, since each holds a connection.
const MAX_WAITING: usize = 4096;
/// Each key that a request looks up counts as this many bytes served.
const KEY_BYTES: usize = 4 << 10;

struct MailboxServer {
    mailbox: Arc<Mailbox>,
    is_reserved: Box<dyn Fn(&Inbound) -> bool + Send + Sync>,
    waiting: Semaphore,
}

pub fn routes(mailbox: Arc<Mailbox>, is_reserved: impl Fn(&Inbound) -> bool + Send + Sync + 'static) -> Router {
    let server = MailboxServer { mailbox, is_reserved: Box::new(is_reserved), waiting: Semaphore::new(MAX_WAITING) };
    let routes = Router::new().route("/events", post(take_event)).route("/events/query", post(serve_page));
    // The limit leaves room for white space and escapes, which the event's own size does not count.
    routes.layer(DefaultBodyLimit::max(2 * MAX_EVENT)).with_state(Arc::new(server))
}

impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        let status = match &self {
            Self::Invalid(_) => StatusCode::BAD_REQUEST,
            Self::RateLimited => StatusCode::TOO_MANY_REQUESTS,
            Self::Storage(error) => {
                tracing::warn!("the mailbox failed: {error}");
                StatusCode::SERVICE_UNAVAILABLE
            }
        };
        (status, Json(PostReply { accepted: false, message: self.to_string() })).into_response()
    }
}

async fn take_event(State(server): State<Arc<MailboxServer>>, body: Bytes) -> Result<Json<PostReply>, Refused> {
    let event = Event::from_json(body).map_err(|_| Ignored::Unwanted("it is not a Nostr event"))?;
    server.mailbox.post(event, &server.is_reserved)?;
    Ok(Json(PostReply { accepted: true, message: String::new() }))
}

async fn serve_page(State(server): State<Arc<MailboxServer>>, body: Bytes) -> Result<Json<MailboxPage>, Refused> {
    let PageRequest { filters, after, wait } = serde_json::from_slice(&body)
        .map_err(|_| Ignored::Unwanted("it is not JSON with a list of NIP-01 `filters`"))?;
    let after = if after.is_null() { Some(0) } else { after.as_u64() };
    let after = after.ok_or(Ignored::Unwanted("`after` is not a cursor of this mailbox"))?;
    let keys = filters.iter().flat_map(store::keys_for).count();
    if filters.len() > MAX_FILTERS || keys > MAX_KEYS {
        return Err(Ignored::Unwanted("a query has at most 8 filters, with 512 values").into());
    }
    let mailbox = &server.mailbox;
    let is_over_rate = !mailbox.rates.lock().may_read((mailbox.clock)());
    // A narrow request is served even then, or a stranger could keep a Worker from its release.
    if is_over_rate && !(keys == 1 && filters.iter().all(store::is_narrow)) {
        return Err(Refused::RateLimited);
    }
    let size = if is_over_rate { PageSize::SMALL } else { PageSize::FULL };
    mailbox.rates.lock().served += (keys * KEY_BYTES) as u64;
    let permit = server.waiting.try_acquire();
    let wait = if permit.is_ok() { wait.min(MAX_WAIT) } else { 0 };
    let page = mailbox.page(&filters, after, size, Duration::from_secs(wait)).await?;
    mailbox.rates.lock().served += page.events.iter().map(|event| event.get().len() as u64).sum::<u64>();
    Ok(Json(page))
}
