//! Events as other clients write them.

use nostr::{Event, EventBuilder, Keys, SecretKey, Tag};
use serde_json::json;

/// The same keys for the same number.
pub fn person(number: u64) -> Keys {
    Keys::new(SecretKey::from_hex(&format!("{:064x}", number + 1)).unwrap())
}

pub fn event(signer: &Keys, kind: u16, at: u64, tags: &[[&str; 2]], content: &str) -> Event {
    let tags = tags.iter().map(|tag| Tag::parse(*tag).unwrap());
    let builder = EventBuilder::new(kind.into(), content).tags(tags).allow_self_tagging();
    builder.custom_created_at(at.into()).sign_with_keys(signer).unwrap()
}

pub fn named_announcement(signer: &Keys, d: &str, urls: &[&str], name: &str, at: u64) -> Event {
    let tags: Vec<_> = urls.iter().map(|url| ["u", url]).chain([["d", d]]).collect();
    event(signer, 38172, at, &tags, &json!({ "name": name }).to_string())
}

pub fn announcement(signer: &Keys, url: &str, at: u64) -> Event {
    named_announcement(signer, url, &[url], "", at)
}

pub fn review(signer: &Keys, url: &str, stars: u8, at: u64) -> Event {
    event(signer, 38000, at, &[["d", url], ["k", "38172"], ["u", url]], &format!("[{stars}/5]"))
}

pub fn review_by_d(signer: &Keys, d: &str, stars: u8, at: u64) -> Event {
    event(signer, 38000, at, &[["d", d], ["k", "38172"]], &format!("[{stars}/5]"))
}

pub fn follows(signer: &Keys, followed: &[&Keys], at: u64) -> Event {
    let keys: Vec<_> = followed.iter().map(|keys| keys.public_key().to_hex()).collect();
    event(signer, 3, at, &keys.iter().map(|key| ["p", key]).collect::<Vec<_>>(), "")
}

pub fn deletion_by_id(signer: &Keys, target: &Event, at: u64) -> Event {
    event(signer, 5, at, &[["e", &target.id.to_hex()]], "")
}

pub fn deletion_by_address(signer: &Keys, target: &Event, at: u64) -> Event {
    let address = format!("{}:{}:{}", target.kind, target.pubkey, target.tags.identifier().unwrap());
    event(signer, 5, at, &[["a", &address]], "")
}

/// With its id intact and another event's signature.
pub fn forged(mut event: Event) -> Event {
    event.sig = follows(&person(0), &[], 0).sig;
    event
}

pub fn invite(federation: [u8; 32], guardian: &str) -> String {
    let length = guardian.len() as u8;
    let bytes = [&[2, 0, length + 2, length], guardian.as_bytes(), &[0, 1, 32], &federation].concat();
    bech32::encode::<bech32::Bech32m>(bech32::Hrp::parse_unchecked("fed1"), &bytes).unwrap()
}

pub fn url(number: impl std::fmt::Display) -> String {
    format!("https://mint{number}.example")
}
