//! What a relay says of its own limits (NIP-11).

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use serde_json::Value;
use tokio::sync::OnceCell;
use tokio::time::Instant;
use url::Url;

use crate::{Address, Fault, Limits, Net, Request};

const DOCUMENT_LIMITS: Limits = Limits { time: Duration::from_secs(3), bytes: 256 << 10 };
const KEPT_FOR: Duration = Duration::from_secs(10 * 60);
/// `["EVENT",` and `]`.
const FRAME_BYTES: usize = 10;

/// The largest event that a relay takes, in bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SizeLimit {
    pub json: usize,
    pub content: usize,
}

impl SizeLimit {
    pub const UNSTATED: Self = Self { json: usize::MAX, content: usize::MAX };

    fn stated_in(document: &Value) -> Self {
        // Some relays write 0 for a limit that they do not have.
        let stated = |name| document["limitation"][name].as_u64()?.try_into().ok().filter(|bytes: &usize| *bytes > 0);
        Self {
            json: stated("max_message_length").map_or(usize::MAX, |frame| frame.saturating_sub(FRAME_BYTES)),
            content: stated("max_content_length").unwrap_or(usize::MAX),
        }
    }
}

/// Callers that ask at the same time share one request.
type Answer = Arc<OnceCell<Option<SizeLimit>>>;

#[derive(Default)]
pub(super) struct Documents(Mutex<HashMap<Url, (Instant, Answer)>>);

impl Documents {
    pub async fn size_limit(&self, net: &Net, relay: Address) -> Option<SizeLimit> {
        let answer = {
            let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            known.retain(|_, (asked_at, answer)| asked_at.elapsed() < KEPT_FOR && answer.get() != Some(&None));
            known.entry(relay.url.clone()).or_insert_with(|| (Instant::now(), Answer::default())).1.clone()
        };
        *answer.get_or_init(|| fetch(net, relay)).await
    }
}

async fn fetch(net: &Net, mut relay: Address) -> Option<SizeLimit> {
    let scheme = if relay.url.scheme() == "ws" { "http" } else { "https" };
    relay.url.set_scheme(scheme).ok()?;
    match net.send(Request::get(relay).header("accept", "application/nostr+json"), DOCUMENT_LIMITS).await {
        // As a proxy answers for a relay that is down.
        Ok(response) if response.status >= 429 => None,
        Ok(response) => Some(SizeLimit::stated_in(&serde_json::from_slice(&response.body).unwrap_or_default())),
        Err(error) if error.never_sent() || error.fault == Fault::TimedOut => None,
        // A relay need not speak plain HTTP.
        Err(_) => Some(SizeLimit::UNSTATED),
    }
}
