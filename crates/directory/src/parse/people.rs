//! Deletions, profiles, relay lists and follow lists.

use nostr::{Event, EventId, Kind, PublicKey};
use serde_json::Value;

use super::{BadEvent, Content, MAX_CONTENT, MAX_NAME, MAX_URLS, MINT_KINDS, text, values};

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
            let written = event.tags.iter().filter_map(|tag| match tag.as_slice() {
                [name, url, marker @ ..] if name == "r" && marker.first().is_none_or(|marker| marker != "read") => {
                    url::Url::parse(url).ok()
                }
                _ => None,
            });
            Ok(Content::WriteRelays(
                written.map(String::from).filter(|url| url.len() <= super::MAX_URL).take(MAX_URLS).collect(),
            ))
        }
        Kind::ContactList => Ok(Content::Follows(
            values(event, "p").filter_map(|key| PublicKey::from_hex(key).ok()).take(MAX_FOLLOWS).collect(),
        )),
        _ => Err(BadEvent::OtherKind),
    }
}

/// An address of another author is left out here. Whose an id is, only the cache can tell.
fn deletion(event: &Event) -> Result<Content, BadEvent> {
    let is_ours = |kind: &str| kind.parse::<Kind>().is_ok_and(|kind| MINT_KINDS.contains(&kind));
    let may_be_ours = values(event, "k").next().is_none() || values(event, "k").any(is_ours);
    let ids = values(event, "e").filter(|_| may_be_ours).filter_map(|id| Some(EventId::from_hex(id).ok()?.to_hex()));
    let addresses = values(event, "a").filter_map(|address| match address.splitn(3, ':').collect::<Vec<_>>()[..] {
        [kind, author, d]
            if is_ours(kind) && PublicKey::from_hex(author) == Ok(event.pubkey) && d.len() <= super::MAX_D =>
        {
            Some(format!("{kind}:{d}"))
        }
        _ => None,
    });
    let targets: Vec<_> = addresses.chain(ids).take(MAX_TARGETS).collect();
    if targets.is_empty() { Err(BadEvent::OtherApplication) } else { Ok(Content::Deletion(targets)) }
}
