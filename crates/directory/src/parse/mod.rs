//! Layer A: what an event says, or why it cannot name a mint. Real events stray far from NIP-87, so it asks little.

mod invite;
mod people;

use nostr::{Event, Kind, PublicKey};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use invite::{Guardian, Invite};

pub const CASHU: u16 = 38172;
pub const FEDIMINT: u16 = 38173;
pub const REVIEW: u16 = 38000;
pub const MINT_KINDS: [Kind; 3] = [Kind::Custom(CASHU), Kind::Custom(FEDIMINT), Kind::Custom(REVIEW)];

pub const MAX_CONTENT: usize = 16 << 10;
pub const MAX_TAG_BYTES: usize = 64 << 10;
pub const MAX_URLS: usize = 16;
const MAX_URL: usize = 512;
const MAX_D: usize = 512;
pub const MAX_NAME: usize = 100;
pub const MAX_TEXT: usize = 2000;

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

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    Announcement(MintAnnouncement),
    Review(Review),
    /// Each target is an event's id in hex, or `<kind>:<d>`.
    Deletion(Vec<String>),
    Profile {
        name: Option<String>,
    },
    WriteRelays(Vec<String>),
    Follows(Vec<PublicKey>),
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct MintAnnouncement {
    /// URLs, or one federation id.
    pub mints: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub network: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub invites: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub modules: Vec<String>,
    /// The keys that the announcer says are the mint's.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub contacts: Vec<PublicKey>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Review {
    /// With none, it joins by its `d`.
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
    earnest_net::base_url(Some(text).filter(|text| is_a_url && text.len() <= MAX_URL)?)
}

pub fn parse(event: Event) -> Result<Parsed, BadEvent> {
    let kind = event.kind.as_u16();
    let d = if event.kind.is_addressable() { values(&event, "d").next().unwrap_or_default() } else { "" };
    let tag_bytes = || event.tags.iter().flat_map(|tag| tag.as_slice()).map(|part| part.len() + 1).sum::<usize>();
    let body = match kind {
        CASHU | FEDIMINT | REVIEW
            if event.content.len() > MAX_CONTENT || d.len() > MAX_D || tag_bytes() > MAX_TAG_BYTES =>
        {
            Err(BadEvent::Oversized)
        }
        CASHU | FEDIMINT | REVIEW if values(&event, "u").count() > MAX_URLS => Err(BadEvent::Oversized),
        CASHU => announcement(&event, distinct(values(&event, "u").filter_map(mint_url)), BadEvent::NoUrl),
        FEDIMINT => announcement(
            &event,
            federation(&event, d)?.into_iter().filter(|_| invites(&event).next().is_some()).collect(),
            BadEvent::NoInvite,
        ),
        REVIEW => review(&event, d),
        _ => people::parse(&event),
    }?;
    Ok(Parsed { d: d.to_owned(), body, event })
}

fn announcement(event: &Event, mints: Vec<String>, if_none: BadEvent) -> Result<Content, BadEvent> {
    if mints.is_empty() {
        return Err(if_none);
    }
    let about: Value = serde_json::from_str(&event.content).unwrap_or_default();
    let first_of = |keys: &[&str], most| keys.iter().find_map(|key| text(&about[key], most));
    let network =
        values(event, "n").next().map(|name| clip(name.trim(), 20).to_lowercase()).filter(|name| !name.is_empty());
    Ok(Content::Announcement(MintAnnouncement {
        mints,
        name: first_of(&["name", "federation_name", "display_name"], MAX_NAME),
        description: first_of(&["description", "about"], MAX_TEXT),
        network: network.map(|name| if name == "bitcoin" { "mainnet".into() } else { name }),
        invites: distinct(
            invites(event).filter(|_| event.kind.as_u16() == FEDIMINT).map(|(code, _)| code.trim().to_lowercase()),
        ),
        modules: values(event, "modules")
            .flat_map(|list| list.split(','))
            .take(MAX_URLS)
            .map(|name| clip(name.trim(), 20))
            .collect(),
        contacts: crate::info::nostr_contacts(&about["contact"]),
    }))
}

fn review(event: &Event, d: &str) -> Result<Content, BadEvent> {
    let urls = || distinct(values(event, "u").filter_map(mint_url));
    let mints = match values(event, "k").next().map(str::parse) {
        Some(Ok(FEDIMINT)) => vec![federation(event, d)?.ok_or(BadEvent::NoInvite)?],
        Some(Ok(CASHU)) => match urls() {
            urls if !urls.is_empty() => urls,
            _ if d.is_empty() => return Err(BadEvent::NoUrl),
            _ => mint_url(d).filter(|_| d.contains("://")).into_iter().collect(),
        },
        None => Some(distinct(urls().into_iter().chain(invites(event).map(|(_, invite)| invite.federation_id))))
            .filter(|mints| !mints.is_empty())
            .ok_or(BadEvent::OtherApplication)?,
        Some(_) => return Err(BadEvent::OtherApplication),
    };
    let (mut text, mut in_text) = (event.content.trim(), None);
    // Some clients put the prefix in again at each edit.
    while let [b'[', stars @ b'1'..=b'5', b'/', b'5', b']', ..] = text.as_bytes() {
        (in_text, text) = (in_text.or(Some(stars - b'0')), text["[5/5]".len()..].trim_start());
    }
    let in_tag = values(event, "rating").next().and_then(|stars| stars.trim().trim_end_matches("/5").parse().ok());
    Ok(Content::Review(Review {
        mints,
        rating: in_tag.filter(|stars| (1..=5).contains(stars)).or(in_text),
        text: clip(text, MAX_TEXT),
    }))
}

/// The one federation that an event's `d` and invites agree on.
fn federation(event: &Event, d: &str) -> Result<Option<String>, BadEvent> {
    let mut ids = distinct(federation_id(d).into_iter().chain(invites(event).map(|(_, invite)| invite.federation_id)));
    let announces_another = event.kind.as_u16() == FEDIMINT && federation_id(d).is_none() && !ids.is_empty();
    if ids.len() > 1 || announces_another { Err(BadEvent::IdMismatch) } else { Ok(ids.pop()) }
}

fn invites(event: &Event) -> impl Iterator<Item = (&str, Invite)> {
    values(event, "u").filter_map(|code| Some((code, Invite::decode(code)?)))
}

fn values<'a>(event: &'a Event, name: &'a str) -> impl Iterator<Item = &'a str> {
    event.tags.iter().filter_map(move |tag| match tag.as_slice() {
        [first, value, ..] if first == name => Some(value.as_str()),
        _ => None,
    })
}

pub fn distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut kept = Vec::new();
    for item in items {
        if !kept.contains(&item) {
            kept.push(item);
        }
    }
    kept
}

fn clip(text: &str, most_chars: usize) -> String {
    text.chars().take(most_chars).collect()
}

/// An empty string counts as absent.
pub fn text(value: &Value, most_chars: usize) -> Option<String> {
    value.as_str().map(str::trim).filter(|text| !text.is_empty()).map(|text| clip(text, most_chars))
}
