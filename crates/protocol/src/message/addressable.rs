//! What a Worker's listing and an Oracle's counts have in common: each replaces its author's last, and soon expires.

use nostr::{Event, JsonUtil, Kind, Timestamp};
use serde::de::DeserializeOwned;

use super::envelope::{EventDraft, Tags};
use super::{TOPIC, payload};
use crate::{Env, Ignored, Result};

/// How many seconds ahead an event may be dated. A later one could not be replaced, and would hold for too long.
const MAX_AHEAD: u64 = 10 * 60;

/// The form of one kind of addressable event.
pub(super) struct Addressable {
    pub kind: Kind,
    /// The most seconds for which one holds, whatever expiry it gives.
    pub lifetime: u64,
    pub max_bytes: usize,
}

impl Addressable {
    pub fn sign(&self, content: String, env: &mut Env) -> Event {
        EventDraft::new(self.kind).tag(["d", TOPIC]).sign_until(env.now + self.lifetime, content, env.identity, env)
    }

    /// The content of an event that holds at this time. Not every relay drops what has expired.
    pub fn read<T: DeserializeOwned>(&self, event: &Event, now: Timestamp) -> Result<T> {
        ensure!(event.as_json().len() <= self.max_bytes, Ignored::TooLarge);
        ensure!(event.kind == self.kind && Tags(event).value("d") == Ok(TOPIC), Ignored::Foreign);
        let expiry = Tags(event).parsed::<Timestamp>("expiration")?.min(event.created_at + self.lifetime);
        let is_current = event.created_at <= now + MAX_AHEAD && now < expiry;
        ensure!(is_current, Ignored::Unwanted("it has expired, or is dated too far ahead"));
        event.verify().map_err(|_| Ignored::Forged)?;
        payload::decode(&event.content)
    }
}
