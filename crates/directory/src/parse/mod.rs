//! Layer A: what an event says, or why it cannot name a mint. Real events stray far from NIP-87, so it asks little.

mod invite;

use itertools::Itertools;
use nostr::{Event, EventId, Kind, PublicKey, Tag, TagKind};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use invite::{Guardian, Invite};

pub const CASHU: u16 = 38172;
pub const FEDIMINT: u16 = 38173;
pub const REVIEW: u16 = 38000;
pub const MINT_KINDS: [Kind; 3] = [Kind::Custom(CASHU), Kind::Custom(FEDIMINT), Kind::Custom(REVIEW)];

pub const MAX_CONTENT: usize = 16 << 10;
const MAX_TAG_BYTES: usize = 64 << 10;
pub const MAX_URLS: usize = 16;
const MAX_URL: usize = 512;
const MAX_D: usize = 512;
pub const MAX_NAME: usize = 100;
pub const MAX_TEXT: usize = 2000;
const MAX_FOLLOWS: usize = 5000;
const MAX_TARGETS: usize = 1000;

/// Why an event is not taken into the directory.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum BadEvent {
    #[error("it is not a Nostr event")]
    Unreadable,
    #[error("its id or signature is wrong")]
    BadSignature,
    #[error("its kind is of no use here")]
    OtherKind,
    #[error("it is another application's use of the kind")]
    OtherApplication,
    #[error("it names no usable URL")]
    NoUrl,
    #[error("it holds no readable invite code")]
    NoInvite,
    #[error("its federation id differs from its invite's")]
    IdMismatch,
    #[error("a field is oversized")]
    Oversized,
}

/// What Layer A made of an event, which is the form that is stored.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    Announcement(MintAnnouncement),
    Review(Review),
    /// The targets of a deletion, each an event's id in hex, or `<kind>:<d>`.
    Deletion(Vec<String>),
    Profile {
        name: Option<String>,
    },
    WriteRelays(Vec<String>),
    Follows(Vec<PublicKey>),
}

#[serde_with::skip_serializing_none]
#[serde_with::apply(Vec => #[serde(skip_serializing_if = "Vec::is_empty")])]
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct MintAnnouncement {
    /// The mints that are announced: URLs, or one federation id.
    pub mints: Vec<String>,
    pub name: Option<String>,
    pub description: Option<String>,
    pub network: Option<String>,
    pub invites: Vec<String>,
    pub modules: Vec<String>,
    /// The keys that the announcer says are the mint's.
    pub contacts: Vec<PublicKey>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Review {
    /// The mints that are reviewed. A review that names none is joined to a mint by its `d`.
    pub mints: Vec<String>,
    pub rating: Option<u8>,
    pub text: String,
}

/// An event that has passed Layer A. Its signature is checked only if the cache turns out to want it.
pub struct Parsed {
    pub event: Event,
    pub d: String,
    pub body: Content,
}

/// A mint's URL in its one spelling, or a federation's id, from that, an invite code or a URL as people write it.
pub fn mint_id(text: &str) -> Option<String> {
    federation_id(text).or_else(|| Some(Invite::decode(text)?.federation_id)).or_else(|| mint_url(text))
}

fn federation_id(text: &str) -> Option<String> {
    (text.len() == 64 && text.bytes().all(|digit| digit.is_ascii_hexdigit())).then(|| text.to_ascii_lowercase())
}

fn mint_url(text: &str) -> Option<String> {
    // Without a scheme, any word would pass for a host.
    let is_a_url = text.contains("://") || text.split('/').next().is_some_and(|host| host.contains('.'));
    if is_a_url && text.len() <= MAX_URL { earnest_net::base_url(text) } else { None }
}

pub fn parse(event: Event) -> Result<Parsed, BadEvent> {
    let d = if event.kind.is_addressable() { values(&event, "d").next().unwrap_or_default() } else { "" };
    let body = match event.kind.as_u16() {
        CASHU | FEDIMINT | REVIEW if is_oversized(&event, d) => return Err(BadEvent::Oversized),
        CASHU if urls(&event).is_empty() => return Err(BadEvent::NoUrl),
        CASHU => announcement(&event, urls(&event), Vec::new()),
        FEDIMINT => {
            let codes = invites(&event).map(|(code, _)| code.trim().to_lowercase()).unique().collect_vec();
            match federation(&event, d)? {
                Some(id) if !codes.is_empty() => announcement(&event, vec![id], codes),
                _ => return Err(BadEvent::NoInvite),
            }
        }
        REVIEW => review(&event, reviewed_mints(&event, d)?),
        _ => about_author(&event)?,
    };
    Ok(Parsed { d: d.to_owned(), body, event })
}

fn is_oversized(event: &Event, d: &str) -> bool {
    let tag_bytes: usize = event.tags.iter().flat_map(Tag::as_slice).map(|part| part.len() + 1).sum();
    let url_count = values(event, "u").count();
    event.content.len() > MAX_CONTENT || d.len() > MAX_D || tag_bytes > MAX_TAG_BYTES || url_count > MAX_URLS
}

fn announcement(event: &Event, mints: Vec<String>, invites: Vec<String>) -> Content {
    let about: Value = serde_json::from_str(&event.content).unwrap_or_default();
    let first_of = |keys: &[&str], most| keys.iter().find_map(|key| text(&about[key], most));
    let network = values(event, "n").next().map(|name| clip(name.trim(), 20).to_lowercase());
    let network = network.filter(|name| !name.is_empty());
    let modules = values(event, "modules").flat_map(|list| list.split(','));
    Content::Announcement(MintAnnouncement {
        mints,
        name: first_of(&["name", "federation_name", "display_name"], MAX_NAME),
        description: first_of(&["description", "about"], MAX_TEXT),
        network: network.map(|name| if name == "bitcoin" { "mainnet".into() } else { name }),
        invites,
        modules: modules.take(MAX_URLS).map(|name| clip(name.trim(), 20)).collect(),
        contacts: crate::info::nostr_contacts(&about["contact"]),
    })
}

/// The mints that a review names. It is empty for a review of a Cashu mint that has only its `d` to go by.
fn reviewed_mints(event: &Event, d: &str) -> Result<Vec<String>, BadEvent> {
    let urls = urls(event);
    match values(event, "k").next().map(str::parse) {
        Some(Ok(FEDIMINT)) => Ok(vec![federation(event, d)?.ok_or(BadEvent::NoInvite)?]),
        Some(Ok(CASHU)) if !urls.is_empty() => Ok(urls),
        Some(Ok(CASHU)) if d.is_empty() => Err(BadEvent::NoUrl),
        Some(Ok(CASHU)) if d.contains("://") => Ok(Vec::from_iter(mint_url(d))),
        Some(Ok(CASHU)) => Ok(Vec::new()),
        Some(_) => Err(BadEvent::OtherApplication),
        None => {
            let mints = urls.into_iter().chain(invites(event).map(|(_, id)| id)).unique().collect_vec();
            if mints.is_empty() { Err(BadEvent::OtherApplication) } else { Ok(mints) }
        }
    }
}

fn review(event: &Event, mints: Vec<String>) -> Content {
    let in_tag = values(event, "rating").next().and_then(|stars| stars.trim().trim_end_matches("/5").parse().ok());
    let mut rating = in_tag.filter(|stars| (1..=5).contains(stars));
    let mut text = event.content.trim();
    // Some clients put the prefix in again at each edit.
    while let [b'[', stars @ b'1'..=b'5', b'/', b'5', b']', ..] = text.as_bytes() {
        rating = rating.or(Some(stars - b'0'));
        text = text["[5/5]".len()..].trim_start();
    }
    Content::Review(Review { mints, rating, text: clip(text, MAX_TEXT) })
}

/// Reads a deletion, a profile, a relay list or a follow list.
fn about_author(event: &Event) -> Result<Content, BadEvent> {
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
        let (kind, author, d) = address.splitn(3, ':').collect_tuple()?;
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

fn urls(event: &Event) -> Vec<String> {
    values(event, "u").filter_map(mint_url).unique().collect()
}

/// The one federation that an event's `d` and invites agree on.
fn federation(event: &Event, d: &str) -> Result<Option<String>, BadEvent> {
    let mut ids = federation_id(d).into_iter().chain(invites(event).map(|(_, id)| id)).unique().collect_vec();
    let announces_another = event.kind.as_u16() == FEDIMINT && federation_id(d).is_none() && !ids.is_empty();
    if ids.len() > 1 || announces_another { Err(BadEvent::IdMismatch) } else { Ok(ids.pop()) }
}

/// The readable invite codes of an event, each with the id of its federation.
fn invites(event: &Event) -> impl Iterator<Item = (&str, String)> {
    values(event, "u").filter_map(|code| Some((code, Invite::decode(code)?.federation_id)))
}

fn values<'a>(event: &'a Event, name: &'a str) -> impl Iterator<Item = &'a str> {
    event.tags.filter(TagKind::custom(name)).filter_map(Tag::content)
}

fn clip(text: &str, most_chars: usize) -> String {
    text.chars().take(most_chars).collect()
}

/// A JSON string, trimmed and cut to length. An empty one counts as absent.
pub fn text(value: &Value, most_chars: usize) -> Option<String> {
    value.as_str().map(str::trim).filter(|text| !text.is_empty()).map(|text| clip(text, most_chars))
}
