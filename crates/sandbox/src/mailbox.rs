//! The Oracle's kind of mailbox, by itself and behind the same front as a relay.

use std::sync::{Arc, Mutex};

use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json, Router};
use earnest_net::relay::mailbox::PostReply;
use earnest_node::mailbox::{Bounds, Mailbox, routes};
use nostr::{Event, JsonUtil, Timestamp};

use crate::relay::{Front, RelayFault};
use crate::server::locked;

pub fn faulty_routes(front: Arc<Mutex<Front>>) -> anyhow::Result<Router> {
    let folder = Arc::new(tempfile::tempdir()?);
    let mailbox = Mailbox::open(&folder.path().join("mailbox.db"), Bounds::default(), Arc::new(Timestamp::now))?;
    // The routes own the folder, which is deleted with them.
    Ok(routes(mailbox.into(), |_| false).layer(from_fn_with_state(front, mishandle)).layer(Extension(folder)))
}

async fn mishandle(State(front): State<Arc<Mutex<Front>>>, request: Request, next: Next) -> Response {
    let (head, body) = request.into_parts();
    let (body, hang_up) = (to_bytes(body, usize::MAX).await.unwrap_or_default(), locked(&front).hang_up.clone());
    let fault = Event::from_json(&body).map_or(RelayFault::None, |event| locked(&front).fault_for(&event));
    let receipt = |accepted, message: &str| Json(PostReply { accepted, message: message.into() }).into_response();
    match fault {
        RelayFault::Swallow => receipt(true, ""),
        RelayFault::Refuse => receipt(false, "blocked: not today"),
        RelayFault::RateLimit => receipt(false, "rate-limited: slow down"),
        RelayFault::Ignore => std::future::pending().await,
        RelayFault::None => {
            let answer = hang_up.run_until_cancelled(next.run(Request::from_parts(head, Body::from(body)))).await;
            answer.unwrap_or_else(|| StatusCode::BAD_GATEWAY.into_response())
        }
    }
}
