//! A mailbox: the same events as on a relay, over plain HTTP requests.

use std::time::Duration;

use nostr::{Event, Filter, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::{Delivery, raw_event::RawEvent, reading::Extent};
use crate::{Address, Fault, Limits, Net, Request, printable};

/// In seconds. Under the 30 after which common proxies give up on an answer.
pub const MAX_WAIT: u64 = 25;
const POST_LIMITS: Limits = Limits { time: Duration::from_secs(5), bytes: 16 << 10 };
const MAX_CURSOR: usize = 1024;
/// A page ends with the event that takes it past a mebibyte.
const PAGE_LIMITS: Limits = Limits { time: Duration::from_secs(MAX_WAIT + 15), bytes: 1280 << 10 };
/// For a mailbox that does not hold a query open.
const SHORTEST_EMPTY_POLL: Duration = Duration::from_millis(250);

/// The last second of the year 9999, after which no event is dated.
const NEVER: Timestamp = Timestamp::from_secs(253_402_300_799);

/// The answer to `POST <url>/events`.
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
    /// For how many seconds to hold the answer back while it would be empty.
    #[serde(default)]
    pub wait: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct MailboxPage {
    /// In order of arrival.
    pub events: Vec<Box<RawValue>>,
    pub cursor: Value,
    /// Whether more is stored after the cursor. If it is left out, an empty page is the last.
    pub more: Option<bool>,
}

pub fn is_mailbox(url: &url::Url) -> bool {
    matches!(url.scheme(), "http" | "https")
}

pub(super) async fn publish(net: &Net, mailbox: &Address, event: &Event) -> Result<(), Fault> {
    let request = Request::post_json(mailbox.join(&["events"]), event);
    let response = net.send(request, POST_LIMITS).await.map_err(|error| error.fault)?;
    match serde_json::from_slice(&response.body) {
        Ok(PostReply { accepted: true, .. }) if response.is_success() => Ok(()),
        // Being busy is no denial of the event.
        Ok(PostReply { message, .. }) if response.status < 429 => Err(Fault::Refused(printable(&message, 200))),
        _ if response.is_success() || response.status == 404 => Err(not_a_mailbox()),
        _ => Err(Fault::Status(response.status)),
    }
}

/// Pages through what is stored. For what comes live, one query after another is then held open.
pub(super) async fn read(
    net: &Net,
    mailbox: &Address,
    filter: Filter,
    sink: &mpsc::Sender<Delivery>,
    extent: Extent,
    largest_event: usize,
) -> Result<(), Fault> {
    // A mailbox ignores `limit`. A first query that nothing stored can match brings just the newest cursor.
    let first = if extent == Extent::Live { filter.clone().since(NEVER) } else { filter.clone() };
    let mut query = PageRequest { filters: vec![first], after: Value::Null, wait: 0 };
    loop {
        let (began, request) = (Instant::now(), Request::post_json(mailbox.join(&["events", "query"]), &query));
        let response = net.send(request, PAGE_LIMITS).await.map_err(|error| error.fault)?;
        if !response.is_success() {
            return Err(Fault::Status(response.status));
        }
        let (unread, cursor, has_more) = open_page(response.body, largest_event).ok_or_else(not_a_mailbox)?;
        let has_caught_up = query.wait == 0 && !has_more;
        let mut has_news = has_caught_up;
        for event in unread {
            let Ok(room) = sink.reserve().await else { return Ok(()) };
            if let Some(event) = event.read(&query.filters[0]) {
                room.send(Delivery::Event(event));
                has_news = true;
            }
        }
        if has_caught_up && sink.send(Delivery::CaughtUp(mailbox.url.clone())).await.is_err() {
            return Ok(());
        }
        if !has_news {
            tokio::time::sleep_until(began + SHORTEST_EMPTY_POLL).await;
        }
        match has_caught_up {
            true if extent == Extent::Stored => return Ok(()),
            true => query = PageRequest { filters: vec![filter.clone()], after: Value::Null, wait: MAX_WAIT },
            false => {}
        }
        query.after = cursor;
    }
}

/// A [`MailboxPage`] with nothing in it parsed that could grow much by that: its events, its cursor, and whether more follow.
fn open_page(body: Vec<u8>, largest_event: usize) -> Option<(Vec<RawEvent>, Value, bool)> {
    #[derive(Deserialize)]
    struct RawPage<'a> {
        #[serde(borrow)]
        events: Vec<&'a RawValue>,
        cursor: &'a RawValue,
        more: Option<bool>,
    }
    let RawPage { events, cursor, more } = serde_json::from_slice(&body).ok()?;
    let cursor = serde_json::from_str(Some(cursor.get()).filter(|json| json.len() <= MAX_CURSOR)?).ok()?;
    let unread = events.iter().filter_map(|event| RawEvent::new(event, largest_event)).collect();
    Some((unread, cursor, more.unwrap_or(!events.is_empty())))
}

fn not_a_mailbox() -> Fault {
    Fault::Broken("it does not answer as a mailbox does; a relay's URL starts with wss://".into())
}
