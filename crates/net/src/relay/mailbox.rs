//! A mailbox: the same events as on a relay, over plain HTTP requests.

use std::time::Duration;

use nostr::{Event, Filter, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};
use tokio::time::Instant;

use super::Delivery;
use super::raw_event::RawEvent;
use super::reading::{Extent, ReadSpec};
use crate::{Address, Fault, Limits, Net, Request, printable};

/// The most seconds that a request is held open, which is under the 30 after which common proxies give up.
pub const MAX_WAIT: u64 = 25;
const POST_LIMITS: Limits = Limits { time: Duration::from_secs(5), bytes: 16 << 10 };
const MAX_CURSOR: usize = 1024;
/// The limits on one page, which ends with the event that takes it past a mebibyte.
const PAGE_LIMITS: Limits = Limits { time: Duration::from_secs(MAX_WAIT + 15), bytes: 1280 << 10 };
/// The least time between empty polls of a mailbox that does not hold a request open.
const SHORTEST_EMPTY_POLL: Duration = Duration::from_millis(250);
/// The last second of the year 9999, after which no event is dated.
const NEVER: Timestamp = Timestamp::from_secs(253_402_300_799);

/// The reply to `POST <url>/events`.
#[derive(Debug, Serialize, Deserialize)]
pub struct PostReply {
    pub accepted: bool,
    #[serde(default)]
    pub message: String,
}

/// The body of `POST <url>/events/query`.
#[derive(Debug, Serialize, Deserialize)]
pub struct PageRequest {
    pub filters: Vec<Filter>,
    /// An earlier page's cursor.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub after: Value,
    /// For how many seconds to hold the reply back while it would be empty.
    #[serde(default)]
    pub wait: u64,
}

/// The reply to `POST <url>/events/query`. A reader takes the cursor as raw JSON, so as to check its size first.
#[derive(Debug, Serialize, Deserialize)]
pub struct MailboxPage<Json = Box<RawValue>, Cursor = Value> {
    /// The events that match, in order of arrival.
    pub events: Vec<Json>,
    pub cursor: Cursor,
    /// Whether more is stored after the cursor. If it is left out, an empty page is the last.
    pub more: Option<bool>,
}

pub fn is_mailbox(url: &url::Url) -> bool {
    matches!(url.scheme(), "http" | "https")
}

pub(super) async fn publish(net: &Net, mailbox: &Address, event: &Event) -> Result<(), Fault> {
    let request = Request::post_json(mailbox.join(&["events"]), event).repeatable();
    let response = net.send(request, POST_LIMITS).await.map_err(|error| error.fault)?;
    match serde_json::from_slice(&response.body) {
        Ok(PostReply { accepted: true, .. }) if response.is_success() => Ok(()),
        // Being busy is no denial of the event.
        Ok(PostReply { message, .. }) if response.status < 429 => Err(Fault::Refused(printable(&message, 200))),
        _ if response.is_success() || response.status == 404 => Err(not_a_mailbox()),
        _ => Err(Fault::Status(response.status)),
    }
}

/// Pages through what is stored. For what comes live, one request after another is then held open.
pub(super) async fn read(net: &Net, mailbox: &Address, spec: &ReadSpec<'_>, largest_event: usize) -> Result<(), Fault> {
    let ReadSpec { filter, sink, extent, .. } = spec;
    // A mailbox ignores `limit`. A first request that nothing stored can match brings just the newest cursor.
    let first = if *extent == Extent::Live { filter.clone().since(NEVER) } else { filter.clone() };
    let mut request = PageRequest { filters: vec![first], after: Value::Null, wait: 0 };
    loop {
        let began = Instant::now();
        let post = Request::post_json(mailbox.join(&["events", "query"]), &request).repeatable();
        let page = fetch_page(net, post, largest_event).await?;
        let has_caught_up = request.wait == 0 && page.more != Some(true);
        let mut has_news = false;
        for event in page.events {
            let Ok(room) = sink.reserve().await else { return Ok(()) };
            if let Some(event) = event.read(&request.filters[0]) {
                room.send(Delivery::Event(event));
                has_news = true;
            }
        }
        request.after = page.cursor;
        if has_caught_up {
            if sink.send(Delivery::CaughtUp(mailbox.url.clone())).await.is_err() || *extent == Extent::Stored {
                return Ok(());
            }
            request.filters = vec![filter.clone()];
            request.wait = MAX_WAIT;
        } else if !has_news {
            tokio::time::sleep_until(began + SHORTEST_EMPTY_POLL).await;
        }
    }
}

/// Fetches a page, and parses nothing in it that could grow much by that. Its `more` is always set.
async fn fetch_page(net: &Net, request: Request, largest_event: usize) -> Result<MailboxPage<RawEvent>, Fault> {
    let response = net.send(request, PAGE_LIMITS).await.map_err(|error| error.fault)?;
    if !response.is_success() {
        return Err(Fault::Status(response.status));
    }
    let page: MailboxPage<&RawValue, &RawValue> =
        serde_json::from_slice(&response.body).map_err(|_| not_a_mailbox())?;
    if page.cursor.get().len() > MAX_CURSOR {
        return Err(not_a_mailbox());
    }
    Ok(MailboxPage {
        events: page.events.iter().filter_map(|event| RawEvent::new(event, largest_event)).collect(),
        cursor: serde_json::from_str(page.cursor.get()).map_err(|_| not_a_mailbox())?,
        more: Some(page.more.unwrap_or(!page.events.is_empty())),
    })
}

fn not_a_mailbox() -> Fault {
    Fault::Broken("it does not answer as a mailbox does; a relay's URL starts with wss://".into())
}
