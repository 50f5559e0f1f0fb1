//! What happens in the home, as server-sent events.

use std::convert::Infallible;
use std::future::ready;
use std::sync::Arc;

use aide::generate::GenContext;
use aide::openapi::{Operation, Response as ApiResponse, StatusCode};
use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use earnest_app::{ErrorCode, Event};
use futures_util::{StreamExt, stream};
use tokio::sync::{Semaphore, broadcast};
use tokio_util::sync::CancellationToken;

use crate::App;
use crate::failure::Failure;
use crate::guard::Caller;

const MAX_PUBLIC_LISTENERS: usize = 512;

/// Hands each event to all open streams.
pub struct Hub {
    events: broadcast::Sender<Event>,
    public_places: Arc<Semaphore>,
}

impl Default for Hub {
    fn default() -> Self {
        Self { events: broadcast::Sender::new(1024), public_places: Semaphore::new(MAX_PUBLIC_LISTENERS).into() }
    }
}

impl Hub {
    pub fn tell(&self, event: Event) {
        self.events.send(event).ok();
    }
}

pub struct EventStream(Response);

impl IntoResponse for EventStream {
    fn into_response(self) -> Response {
        self.0
    }
}

impl aide::OperationOutput for EventStream {
    type Inner = Event;

    fn inferred_responses(context: &mut GenContext, call: &mut Operation) -> Vec<(Option<StatusCode>, ApiResponse)> {
        let mut responses = axum::Json::<Event>::inferred_responses(context, call);
        for content in responses.iter_mut().map(|(_, response)| &mut response.content) {
            *content = content.drain(..).map(|(_, media)| ("text/event-stream".into(), media)).collect();
        }
        responses
    }
}

/// With no caller the stream is public, and has only the directory's events. A session's ends when it signs out.
pub fn listen(app: &App, caller: Option<Caller>) -> Result<EventStream, Failure> {
    let is_public = caller.is_none();
    let signed_out = match caller {
        Some(Caller::Session { signed_out, .. }) => signed_out,
        Some(Caller::Owner) | None => CancellationToken::new(),
    };
    let busy = |_| Failure::new(ErrorCode::Busy, "too many streams are open");
    let place = if is_public { Some(app.hub.public_places.clone().try_acquire_owned().map_err(busy)?) } else { None };
    // The stream holds its place until it is dropped. One that has fallen behind is told to read everything anew.
    let told = stream::unfold((app.hub.events.subscribe(), place), async |(mut hub, place)| match hub.recv().await {
        Err(broadcast::error::RecvError::Closed) => None,
        received => Some((received.unwrap_or(Event::Ready), (hub, place))),
    });
    let may_see = move |event: &Event| ready(!is_public || matches!(event, Event::Ready | Event::Directory { .. }));
    let events = stream::iter([Event::Ready]).chain(told).filter(may_see).map(encode);
    let events = events.take_until(app.stop.clone().cancelled_owned()).take_until(signed_out.cancelled_owned());
    Ok(EventStream(Sse::new(events).keep_alive(KeepAlive::default()).into_response()))
}

fn encode(event: Event) -> Result<sse::Event, Infallible> {
    let json = serde_json::json!(event);
    Ok(sse::Event::default().event(json["event"].as_str().unwrap_or_default()).data(json.to_string()))
}
