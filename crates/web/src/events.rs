//! What happens in the home, as server-sent events.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use earnest_directory::Counters;
use earnest_node::{Error, Node, TimelineEntry};
use earnest_wallet::{Event as WalletEvent, Operation};
use futures_util::{StreamExt, stream};
use serde::Serialize;
use tokio::sync::{Semaphore, broadcast};
use tokio_util::sync::CancellationToken;

use crate::App;
use crate::failure::Failure;
use crate::guard::Caller;

/// For what no one tells us of: the directory's progress, and other processes' use of the wallet.
const LOOK_EVERY: Duration = Duration::from_millis(500);
const MAX_PUBLIC_LISTENERS: usize = 512;

/// The `data` of an event, whose name is its `event` field.
#[derive(Clone, Serialize, schemars::JsonSchema)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    /// Comes first, and again if events were missed: read anew whatever is shown.
    Ready,
    /// Events or probes have come in. The counters are since the server started.
    Directory {
        counters: Counters,
    },
    /// An operation has entered a state.
    Operation {
        operation: Box<Operation>,
    },
    /// Another process has changed the wallet.
    Wallet,
    Bounty(TimelineEntry),
}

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

    fn inferred_responses(
        context: &mut aide::generate::GenContext,
        operation: &mut aide::openapi::Operation,
    ) -> Vec<(Option<aide::openapi::StatusCode>, aide::openapi::Response)> {
        let mut responses = axum::Json::<Event>::inferred_responses(context, operation);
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
    let busy = |_| Failure::new(axum::http::StatusCode::TOO_MANY_REQUESTS, "busy", "too many streams are open");
    let place = is_public.then(|| app.hub.public_places.clone().try_acquire_owned()).transpose().map_err(busy)?;
    let events =
        stream::unfold((app.hub.events.subscribe(), place), async |(mut events, place)| match events.recv().await {
            Err(broadcast::error::RecvError::Closed) => None,
            received => Some((received.unwrap_or(Event::Ready), (events, place))),
        });
    let events = stream::iter([Event::Ready])
        .chain(events)
        .filter(move |event| std::future::ready(!is_public || matches!(event, Event::Ready | Event::Directory { .. })))
        .map(|event| serde_json::json!(event))
        .map(|json| {
            Ok::<_, Infallible>(
                sse::Event::default().event(json["event"].as_str().unwrap_or_default()).data(json.to_string()),
            )
        });
    let events = events.take_until(app.stop.clone().cancelled_owned()).take_until(signed_out.cancelled_owned());
    Ok(EventStream(Sse::new(events).keep_alive(KeepAlive::default()).into_response()))
}

/// Subscribes at once, so that nothing is missed before the future is first polled.
pub fn gather(app: Arc<App>) -> Result<impl Future<Output = ()>, Error> {
    let (moments, operations) = app.node.as_ref().map(|node| (node.moments(), node.wallet().subscribe())).unzip();
    let (moments, outside_changes) = (moments.transpose()?, |node: &Node| node.wallet().outside_changes().ok());
    let mut before = (app.scheduler.snapshot().ok(), app.node.as_ref().and_then(outside_changes));
    Ok(async move {
        let bounties = async {
            let Some(mut moments) = moments else { return };
            loop {
                match moments.next().await {
                    Ok(moment) => app.hub.tell(Event::Bounty(moment)),
                    Err(_) => tokio::time::sleep(LOOK_EVERY).await,
                }
            }
        };
        let wallet = async {
            use WalletEvent::*;
            let Some(mut operations) = operations else { return };
            while let Some(
                Deferred(operation) | Executing(operation) | Pending(operation) | Finalized(operation)
                | Failed(operation) | Cancelled(operation),
            ) = operations.recv().await
            {
                app.hub.tell(Event::Operation { operation: operation.into() });
            }
        };
        let the_rest = async {
            loop {
                tokio::time::sleep(LOOK_EVERY).await;
                let now = (app.scheduler.snapshot().ok(), app.node.as_ref().and_then(outside_changes));
                let directory =
                    now.0.clone().filter(|_| now.0 != before.0).map(|counters| Event::Directory { counters });
                directory
                    .into_iter()
                    .chain((now.1 != before.1).then_some(Event::Wallet))
                    .for_each(|event| app.hub.tell(event));
                before = now;
            }
        };
        tokio::join!(bounties, wallet, the_rest);
    })
}
