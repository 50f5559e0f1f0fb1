//! A mailbox: the same events as on a relay, over plain HTTP requests.

use std::time::Duration;

use nostr::{Event, Filter, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::Instant;

use super::Delivery;
use super::raw_event::RawEvent;
use super::reading::{Extent, ReadSpec};
use crate::{Address, Fault, Limits, Net, Request, Source, printable};

/// The most seconds that a request is held open, which is under the 30 after which common proxies give up.
pub const MAX_WAIT: u64 = 25;
const POST_LIMITS: Limits = Limits { time: Duration::from_secs(5), bytes: 16 << 10 };
const MAX_CURSOR: usize = 1024;
/// The limits on one page, which ends with the event that takes it past a mebibyte.
const PAGE_LIMITS: Limits = Limits { time: Duration::from_secs(MAX_WAIT + 15), bytes: 1280 << 10 };
/// The limits on a page that takes no permit, however many mailboxes send one. The largest event of a bounty fits.
const SMALL_PAGE_LIMITS: Limits = Limits { bytes: 128 << 10, ..PAGE_LIMITS };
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
pub(super) async fn read(pages: &PageSource<'_>, spec: &ReadSpec<'_>) -> Result<(), Fault> {
    let ReadSpec { filter, sink, extent, .. } = spec;
    // A mailbox ignores `limit`. A first request that nothing stored can match brings just the newest cursor.
    let first = if *extent == Extent::Live { filter.clone().since(NEVER) } else { filter.clone() };
    let mut request = PageRequest { filters: vec![first], after: Value::Null, wait: 0 };
    let mut expects_large = false;
    loop {
        let began = Instant::now();
        let (page, permit) = pages.fetch(&request, expects_large).await?;
        expects_large = permit.is_some() && page.more == Some(true);
        let has_caught_up = request.wait == 0 && page.more != Some(true);
        let mut has_news = false;
        for event in page.events {
            let Ok(room) = sink.reserve().await else { return Ok(()) };
            if let Some(event) = event.read(&request.filters[0]) {
                room.send(Delivery::Event(event));
                has_news = true;
            }
        }
        drop(permit);
        request.after = page.cursor;
        if has_caught_up {
            if sink.send(Delivery::CaughtUp(pages.mailbox.url.clone())).await.is_err() || *extent == Extent::Stored {
                return Ok(());
            }
            request.filters = vec![filter.clone()];
            request.wait = MAX_WAIT;
        } else if !has_news {
            tokio::time::sleep_until(began + SHORTEST_EMPTY_POLL).await;
        }
    }
}

/// Fetches one mailbox's pages.
pub(super) struct PageSource<'a> {
    pub net: &'a Net,
    pub mailbox: &'a Address,
    pub largest_event: usize,
    /// A large page from a learnt mailbox takes a permit for as long as it is in memory.
    pub large_page_permits: &'a Semaphore,
}

impl PageSource<'_> {
    /// A learnt mailbox's page that turns out to be large is asked for again, once there is a permit for it.
    async fn fetch(
        &self,
        request: &PageRequest,
        expects_large: bool,
    ) -> Result<(MailboxPage<RawEvent>, Option<SemaphorePermit<'_>>), Fault> {
        if self.mailbox.source == Source::Configured {
            return Ok((self.fetch_within(request, PAGE_LIMITS).await?, None));
        }
        if !expects_large {
            match self.fetch_within(request, SMALL_PAGE_LIMITS).await {
                Err(Fault::TooLarge(_)) => {}
                small => return Ok((small?, None)),
            }
        }
        let permit = self.large_page_permits.acquire().await.expect("the semaphore is never closed");
        Ok((self.fetch_within(request, PAGE_LIMITS).await?, Some(permit)))
    }

    /// Fetches a page, and parses nothing in it that could grow much by that. Its `more` is always set.
    async fn fetch_within(&self, request: &PageRequest, limits: Limits) -> Result<MailboxPage<RawEvent>, Fault> {
        let post = Request::post_json(self.mailbox.join(&["events", "query"]), request).repeatable();
        let response = self.net.send(post, limits).await.map_err(|error| error.fault)?;
        if !response.is_success() {
            return Err(Fault::Status(response.status));
        }
        let page: MailboxPage<&RawValue, &RawValue> =
            serde_json::from_slice(&response.body).map_err(|_| not_a_mailbox())?;
        if page.cursor.get().len() > MAX_CURSOR {
            return Err(not_a_mailbox());
        }
        Ok(MailboxPage {
            events: page.events.iter().filter_map(|event| RawEvent::new(event, self.largest_event)).collect(),
            cursor: serde_json::from_str(page.cursor.get()).map_err(|_| not_a_mailbox())?,
            more: Some(page.more.unwrap_or(!page.events.is_empty())),
        })
    }
}

fn not_a_mailbox() -> Fault {
    Fault::Broken("it does not answer as a mailbox does; a relay's URL starts with wss://".into())
}
