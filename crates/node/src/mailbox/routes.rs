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
/// Each holds a connection.
const MAX_WAITING: usize = 4096;
/// What a bounty counts for, besides its answer, for each key that it looks up.
const KEY_BYTES: usize = 4 << 10;

struct Server<F> {
    mailbox: Arc<Mailbox>,
    is_reserved: F,
    waiting: Semaphore,
}

pub fn routes<F: Fn(&Inbound) -> bool + Send + Sync + 'static>(mailbox: Arc<Mailbox>, is_reserved: F) -> Router {
    Router::new()
        .route("/events", post(take))
        .route("/events/query", post(query))
        // Room for white space and escapes that the event's own size does not count.
        .layer(DefaultBodyLimit::max(2 * MAX_EVENT))
        .with_state(Arc::new(Server { mailbox, is_reserved, waiting: Semaphore::new(MAX_WAITING) }))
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

async fn take<F: Fn(&Inbound) -> bool>(
    State(server): State<Arc<Server<F>>>,
    body: Bytes,
) -> Result<Json<PostReply>, Refused> {
    let event = Event::from_json(body).map_err(|_| Ignored::Unwanted("it is not a Nostr event"))?;
    server.mailbox.post(event, &server.is_reserved)?;
    Ok(Json(PostReply { accepted: true, message: String::new() }))
}

async fn query<F>(State(server): State<Arc<Server<F>>>, body: Bytes) -> Result<Json<MailboxPage>, Refused> {
    let PageRequest { filters, after, wait } = serde_json::from_slice(&body)
        .map_err(|_| Ignored::Unwanted("it is not JSON with a list of NIP-01 `filters`"))?;
    let after = if after.is_null() { Some(0) } else { after.as_u64() };
    let after = after.ok_or(Ignored::Unwanted("`after` is not a cursor of this mailbox"))?;
    let (mailbox, keys) = (&server.mailbox, filters.iter().flat_map(store::keys_for).count());
    if filters.len() > MAX_FILTERS || keys > MAX_KEYS {
        return Err(Ignored::Unwanted("a query has at most 8 filters, with 512 values").into());
    }
    // Refusing all would let a stranger keep a Worker from its release.
    let size = match mailbox.rates().may_read((mailbox.clock)()) {
        true => PageSize::FULL,
        false if filters.iter().all(store::is_narrow) && keys == 1 => PageSize::SMALL,
        false => return Err(Refused::RateLimited),
    };
    mailbox.rates().count_served((keys * KEY_BYTES) as u64);
    let place = server.waiting.try_acquire();
    let page = mailbox
        .page(&filters, after, size, Duration::from_secs(if place.is_ok() { wait.min(MAX_WAIT) } else { 0 }))
        .await?;
    mailbox.rates().count_served(page.events.iter().map(|event| event.get().len() as u64).sum());
    Ok(Json(page))
}
