//! What a relay says of its own limits (NIP-11).

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::OnceCell;
use tokio::time::Instant;
use url::Url;

use crate::{Address, Fault, Limits, Net, Request};

const DOCUMENT_LIMITS: Limits = Limits { time: Duration::from_secs(3), bytes: 256 << 10 };
const KEPT_FOR: Duration = Duration::from_secs(10 * 60);
/// The bytes of `["EVENT",` and `]` around an event.
const FRAME_BYTES: usize = 10;

/// The largest event that a relay takes, in bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SizeLimit {
    pub json: usize,
    pub content: usize,
}

impl SizeLimit {
    pub const UNSTATED: Self = Self { json: usize::MAX, content: usize::MAX };
}

/// The limits in a relay's document that we keep to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Limitation {
    pub size: SizeLimit,
    /// The highest `limit` that a filter may have.
    pub max_limit: Option<usize>,
}

impl Limitation {
    fn stated_in(document: &Value) -> Self {
        // Some relays write 0 for a limit that they do not have.
        let stated = |name| document["limitation"][name].as_u64()?.try_into().ok().filter(|limit: &usize| *limit > 0);
        let size = SizeLimit {
            json: stated("max_message_length").map_or(usize::MAX, |frame| frame.saturating_sub(FRAME_BYTES)),
            content: stated("max_content_length").unwrap_or(usize::MAX),
        };
        Self { size, max_limit: stated("max_limit") }
    }
}

/// One fetch of a relay's document, which callers who ask at the same time share.
type SharedFetch = Arc<OnceCell<Option<Limitation>>>;

/// The documents of the relays that were asked lately, with when each was asked.
#[derive(Default)]
pub(super) struct Documents(Mutex<HashMap<Url, (Instant, SharedFetch)>>);

impl Documents {
    /// What the relay's document said, if that has been fetched lately. No request is made.
    pub fn known(&self, relay: &Url) -> Option<Limitation> {
        let (_, shared) = self.0.lock().get(relay)?.clone();
        *shared.get()?
    }

    /// What the relay's document says. `None` if the relay cannot be asked.
    pub async fn limitation(&self, net: &Net, relay: Address) -> Option<Limitation> {
        let (_, shared) = {
            let mut known = self.0.lock();
            known.retain(|_, (asked_at, shared)| asked_at.elapsed() < KEPT_FOR && shared.get() != Some(&None));
            known.entry(relay.url.clone()).or_insert_with(|| (Instant::now(), SharedFetch::default())).clone()
        };
        *shared.get_or_init(|| fetch(net, relay)).await
    }
}

async fn fetch(net: &Net, mut relay: Address) -> Option<Limitation> {
    let scheme = if relay.url.scheme() == "ws" { "http" } else { "https" };
    relay.url.set_scheme(scheme).ok()?;
    match net.send(Request::get(relay).header("accept", "application/nostr+json"), DOCUMENT_LIMITS).await {
        // This is how a proxy answers for a relay that is down.
        Ok(response) if response.status >= 429 => None,
        Ok(response) => Some(Limitation::stated_in(&serde_json::from_slice(&response.body).unwrap_or_default())),
        Err(error) if error.never_sent() || error.fault == Fault::TimedOut => None,
        // A relay need not speak plain HTTP.
        Err(_) => Some(Limitation { size: SizeLimit::UNSTATED, max_limit: None }),
    }
}
