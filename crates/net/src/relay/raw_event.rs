//! An event as text. Parsed, it can take forty times the memory, so it waits in this form and is weighed first.

use nostr::filter::MatchEventOptions;
use nostr::{Event, Filter, Timestamp};
use serde::Deserialize;
use serde_json::value::RawValue;

/// An event's id, key and signature alone take this many bytes.
const SMALLEST_EVENT: usize = 256;
/// What a tag and a string in it take once they are read.
const TAG_WEIGHT: usize = 200;
const STRING_WEIGHT: usize = 50;
/// Tags may weigh this much, and [`WEIGHT_PER_BYTE`] more for each of their bytes, which a list of keys never reaches.
const FREE_WEIGHT: usize = 128 << 10;
const WEIGHT_PER_BYTE: usize = 6;

pub struct RawEvent {
    pub created_at: Timestamp,
    /// The event's JSON, or `None` if it is skipped for being too large or mostly tiny tags.
    json: Option<Box<RawValue>>,
}

#[derive(Deserialize)]
struct DateAndTags<'a> {
    created_at: Timestamp,
    #[serde(borrow)]
    tags: &'a RawValue,
}

impl RawEvent {
    /// Weighs an event. `None` if the JSON is plainly no event.
    pub fn new(json: &RawValue, most_bytes: usize) -> Option<Self> {
        let text = json.get();
        if text.len() < SMALLEST_EVENT {
            return None;
        }
        let DateAndTags { created_at, tags } = serde_json::from_str(text).ok()?;
        let is_worth_reading = text.len() <= most_bytes && tags_are_light(tags.get());
        Some(Self { created_at, json: is_worth_reading.then(|| json.to_owned()) })
    }

    pub fn is_skipped(&self) -> bool {
        self.json.is_none()
    }

    /// Parses the event. `None` unless it is one that matches and is not skipped.
    pub fn read(&self, filter: &Filter) -> Option<Box<Event>> {
        let event: Box<Event> = serde_json::from_str(self.json.as_ref()?.get()).ok()?;
        filter.match_event(&event, MatchEventOptions::new()).then_some(event)
    }
}

/// Whether an event with these tags, as JSON, would be read.
pub fn tags_are_light(tags: &str) -> bool {
    let count = |symbol| tags.bytes().filter(|byte| *byte == symbol).count();
    count(b'[') * TAG_WEIGHT + count(b'"') / 2 * STRING_WEIGHT <= FREE_WEIGHT + WEIGHT_PER_BYTE * tags.len()
}
