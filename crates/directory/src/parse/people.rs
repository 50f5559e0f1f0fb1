//! Deletions, profiles, relay lists and follow lists.

use nostr::{Event, EventId, Kind, PublicKey, Tag, TagKind};
use serde_json::Value;

use super::{BadEvent, Content, MAX_CONTENT, MAX_D, MAX_NAME, MAX_URL, MAX_URLS, MINT_KINDS, text, values};

const MAX_FOLLOWS: usize = 5000;
const MAX_TARGETS: usize = 1000;

pub fn parse(event: &Event) -> Result<Content, BadEvent> {
    match event.kind {
        Kind::EventDeletion => deletion(event),
        Kind::Metadata if event.content.len() > MAX_CONTENT => Err(BadEvent::Oversized),
        Kind::Metadata => {
            let profile: Value = serde_json::from_str(&event.content).unwrap_or_default();
            Ok(Content::Profile { name: ["display_name", "name"].iter().find_map(|key| text(&profile[key], MAX_NAME)) })
        }
        Kind::RelayList => {
            let lists = event.tags.filter(TagKind::custom("r")).map(Tag::as_slice);
            let written = lists.filter(|parts| parts.get(2).is_none_or(|marker| marker != "read"));
            let urls = written.filter_map(|parts| url::Url::parse(parts.get(1)?).ok()).map(String::from);
            Ok(Content::WriteRelays(urls.filter(|url| url.len() <= MAX_URL).take(MAX_URLS).collect()))
        }
        Kind::ContactList => Ok(Content::Follows(
            values(event, "p").filter_map(|key| PublicKey::from_hex(key).ok()).take(MAX_FOLLOWS).collect(),
        )),
        _ => Err(BadEvent::OtherKind),
    }
}

/// The targets of a deletion. An address of another author is left out here. Whose an id is, only the cache can tell.
fn deletion(event: &Event) -> Result<Content, BadEvent> {
    let is_ours = |kind: &str| kind.parse::<Kind>().is_ok_and(|kind| MINT_KINDS.contains(&kind));
    let own_address = |address: &str| {
        let [kind, author, d] = address.splitn(3, ':').collect::<Vec<_>>()[..] else { return None };
        let is_own = is_ours(kind) && PublicKey::from_hex(author) == Ok(event.pubkey) && d.len() <= MAX_D;
        is_own.then(|| format!("{kind}:{d}"))
    };
    let mut targets: Vec<_> = values(event, "a").filter_map(own_address).take(MAX_TARGETS).collect();
    if values(event, "k").next().is_none() || values(event, "k").any(is_ours) {
        let ids = values(event, "e").filter_map(|id| EventId::from_hex(id).ok());
        targets.extend(ids.take(MAX_TARGETS - targets.len()).map(|id| id.to_hex()));
    }
    if targets.is_empty() { Err(BadEvent::OtherApplication) } else { Ok(Content::Deletion(targets)) }
}
