//! What relays are asked for.

use nostr::{Alphabet, Filter, Kind, SingleLetterTag};

use crate::parse::MINT_KINDS;
use crate::store::StoredEvent;

/// Profiles and the like are fetched for the authors of this many events, those stored last.
pub const AUTHORS_THAT_MATTER: usize = 2000;
/// In one list of one filter. Some relays take no message over 16 KiB.
pub const MOST_VALUES: usize = 200;

/// Announcements and reviews, and the deletions that say that they are of those.
pub fn mint_events() -> [Filter; 2] {
    let kinds = MINT_KINDS.map(|kind| kind.to_string());
    [
        Filter::new().kinds(MINT_KINDS),
        Filter::new().kind(Kind::EventDeletion).custom_tags(SingleLetterTag::lowercase(Alphabet::K), kinds),
    ]
}

/// The authors' profiles and relay lists, and the deletions of these events that name no kind.
pub fn about(events: &[StoredEvent]) -> Vec<Filter> {
    let mut authors: Vec<_> = events.iter().map(|event| event.author).collect();
    authors.sort_unstable();
    authors.dedup();
    let people = authors
        .chunks(MOST_VALUES)
        .map(|authors| Filter::new().kinds([Kind::Metadata, Kind::RelayList]).authors(authors.to_vec()));
    let deletions = events.chunks(MOST_VALUES / 2).flat_map(|events| {
        let (deletions, address) = (Filter::new().kind(Kind::EventDeletion), |event: &StoredEvent| {
            format!("{}:{}:{}", event.kind, event.author, event.d)
        });
        [
            deletions.clone().events(events.iter().map(|event| event.id)),
            deletions.custom_tags(SingleLetterTag::lowercase(Alphabet::A), events.iter().map(address)),
        ]
    });
    people.chain(deletions).collect()
}
