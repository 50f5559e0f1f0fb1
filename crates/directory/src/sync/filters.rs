//! What relays are asked for.

use itertools::Itertools;
use nostr::{Alphabet, EventId, Filter, Kind, PublicKey, SingleLetterTag};

use crate::parse::MINT_KINDS;
use crate::store::EventRow;

/// Profiles and the like are fetched for the authors of this many events, those stored last.
pub const AUTHORS_THAT_MATTER: usize = 2000;
/// The most values in one list of a filter. Some relays take no message over 16 KiB.
pub const MOST_VALUES: usize = 200;

/// Announcements and reviews, and the deletions that say that they are of those.
pub fn mint_events() -> [Filter; 2] {
    let kinds = MINT_KINDS.map(|kind| kind.to_string());
    let deletions = Filter::new().kind(Kind::EventDeletion).custom_tags(SingleLetterTag::lowercase(Alphabet::K), kinds);
    [Filter::new().kinds(MINT_KINDS), deletions]
}

/// The authors' profiles and relay lists, and the deletions of these events that name no kind.
pub fn about(events: &[EventRow]) -> Vec<Filter> {
    let authors = events.iter().map(|event| PublicKey::from_byte_array(event.author)).sorted().dedup().collect_vec();
    let mut filters = Vec::new();
    for authors in authors.chunks(MOST_VALUES) {
        filters.push(Filter::new().kinds([Kind::Metadata, Kind::RelayList]).authors(authors.to_vec()));
    }
    let deletions = Filter::new().kind(Kind::EventDeletion);
    for events in events.chunks(MOST_VALUES / 2) {
        let addresses = events.iter().map(|event| format!("{}:{}:{}", event.kind, hex::encode(event.author), event.d));
        filters.push(deletions.clone().events(events.iter().map(|event| EventId::from_byte_array(event.id))));
        filters.push(deletions.clone().custom_tags(SingleLetterTag::lowercase(Alphabet::A), addresses));
    }
    filters
}
