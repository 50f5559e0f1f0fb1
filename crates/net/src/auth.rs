//! `Authorization: Nostr …` headers, made and checked: NIP-98 for an Oracle's endpoint and BUD-11 for Blossom.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use nostr::{Event, EventId, JsonUtil, Keys, Kind, PublicKey, Tag, TagKind, Timestamp, UnsignedEvent};
use url::Url;

use crate::blossom::BlobHash;

const UPLOAD_KIND: Kind = Kind::Custom(24242);
const UPLOAD_VALID_SECS: u64 = 600;
/// A server refuses a token from its future, so ours is dated a little in the past.
const UPLOAD_BACKDATED_SECS: u64 = 60;

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Unauthorized {
    #[error("the Authorization header is missing or does not hold a signed Nostr event")]
    Unreadable,
    #[error("the authorization was made for another request")]
    OtherRequest,
    #[error("the authorization is too old, or dated in the future")]
    OutOfTime,
}

/// The NIP-98 header for a `GET` of `url`.
pub fn authorize_get(keys: &Keys, url: &Url, now: Timestamp) -> String {
    let event = sign(keys, now, Kind::HttpAuth, vec![tag("u", url), tag("method", "GET")], "");
    format!("Nostr {}", STANDARD.encode(event))
}

/// Who signed the NIP-98 header of a `GET` of exactly `url`, within `skew` seconds of `now`.
pub fn verify_get(header: &str, url: &Url, now: Timestamp, skew: u64) -> Result<PublicKey, Unauthorized> {
    let event = read(header)?;
    if event.kind != Kind::HttpAuth || values(&event, "u") != [url.as_str()] || values(&event, "method") != ["GET"] {
        return Err(Unauthorized::OtherRequest);
    }
    if event.created_at.as_secs().abs_diff(now.as_secs()) > skew {
        return Err(Unauthorized::OutOfTime);
    }
    Ok(event.pubkey)
}

/// A checked permission to upload.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Upload {
    pub uploader: PublicKey,
    pub hashes: Vec<BlobHash>,
    /// The id of the bounty that the blob belongs to, which an Oracle's endpoint asks for.
    pub bounty: Option<EventId>,
}

/// The BUD-11 header for uploading one blob to `server`.
pub fn authorize_upload(keys: &Keys, server: &Url, hash: BlobHash, bounty: Option<EventId>, now: Timestamp) -> String {
    let mut tags = vec![tag("t", "upload"), tag("x", hash), tag("expiration", now + UPLOAD_VALID_SECS)];
    if let Some(host) = server.host_str() {
        tags.push(tag("server", host));
    }
    if let Some(id) = bounty {
        tags.push(Tag::event(id));
    }
    let event = sign(keys, now - UPLOAD_BACKDATED_SECS, UPLOAD_KIND, tags, "Upload evidence");
    // BUD-11 wants no padding and servers older than it want some; a length that needs none suits both.
    let width = event.len().next_multiple_of(3);
    format!("Nostr {}", URL_SAFE_NO_PAD.encode(format!("{event:width$}")))
}

pub fn verify_upload(header: &str, server: &Url, now: Timestamp, skew: u64) -> Result<Upload, Unauthorized> {
    let event = read(header)?;
    let servers = values(&event, "server");
    let is_for_us = servers.is_empty() || servers.contains(&server.host_str().unwrap_or_default());
    if event.kind != UPLOAD_KIND || !values(&event, "t").contains(&"upload") || !is_for_us {
        return Err(Unauthorized::OtherRequest);
    }
    if event.created_at > now + skew || event.tags.expiration().is_none_or(|expiration| *expiration <= now) {
        return Err(Unauthorized::OutOfTime);
    }
    Ok(Upload {
        uploader: event.pubkey,
        hashes: values(&event, "x").iter().filter_map(|hash| hash.parse().ok()).collect(),
        bounty: event.tags.event_ids().next().copied(),
    })
}

fn tag(name: &str, value: impl ToString) -> Tag {
    Tag::custom(TagKind::custom(name), [value.to_string()])
}

fn sign(keys: &Keys, at: Timestamp, kind: Kind, tags: Vec<Tag>, content: &str) -> String {
    let event = UnsignedEvent::new(keys.public_key(), at, kind, tags, content).sign_with_keys(keys);
    event.expect("an event can be signed by the keys that it names").as_json()
}

fn read(header: &str) -> Result<Event, Unauthorized> {
    let (scheme, token) = header.split_once(' ').ok_or(Unauthorized::Unreadable)?;
    let digits = token.trim().trim_end_matches('=').replace('+', "-").replace('/', "_");
    let json = URL_SAFE_NO_PAD.decode(digits).map_err(|_| Unauthorized::Unreadable)?;
    match Event::from_json(json) {
        Ok(event) if scheme.eq_ignore_ascii_case("nostr") && event.verify().is_ok() => Ok(event),
        _ => Err(Unauthorized::Unreadable),
    }
}

fn values<'a>(event: &'a Event, name: &'a str) -> Vec<&'a str> {
    event.tags.filter(TagKind::custom(name)).filter_map(Tag::content).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Timestamp = Timestamp::from_secs(1_800_000_000);

    #[test]
    fn a_get_is_authorized_for_one_url_and_a_short_time() {
        let keys = Keys::generate();
        let url = "https://oracle.test/oracle/preimage/1".parse().unwrap();
        let header = authorize_get(&keys, &url, NOW);
        assert_eq!(verify_get(&header, &url, NOW + 60, 60), Ok(keys.public_key()));
        assert_eq!(verify_get(&header, &url, NOW + 61, 60), Err(Unauthorized::OutOfTime));
        assert_eq!(verify_get(&header, &url, NOW - 61, 60), Err(Unauthorized::OutOfTime));
        assert_eq!(verify_get(&header, &url.join("2").unwrap(), NOW, 60), Err(Unauthorized::OtherRequest));

        let json = String::from_utf8(STANDARD.decode(&header[6..]).unwrap()).unwrap();
        let stolen = json.replace(&keys.public_key().to_hex(), &Keys::generate().public_key().to_hex());
        assert_eq!(
            verify_get(&format!("Nostr {}", STANDARD.encode(stolen)), &url, NOW, 60),
            Err(Unauthorized::Unreadable)
        );
    }

    #[test]
    fn an_upload_is_authorized_for_one_server_until_it_expires() {
        let keys = Keys::generate();
        let server = "https://blobs.test".parse().unwrap();
        let hash = BlobHash::of(b"blob");
        let header = authorize_upload(&keys, &server, hash, None, NOW);
        assert_eq!(
            verify_upload(&header, &server, NOW, 0),
            Ok(Upload { uploader: keys.public_key(), hashes: vec![hash], bounty: None })
        );
        assert_eq!(verify_upload(&header, &server, NOW + UPLOAD_VALID_SECS, 0), Err(Unauthorized::OutOfTime));
        assert_eq!(
            verify_upload(&header, &"https://other.test".parse().unwrap(), NOW, 0),
            Err(Unauthorized::OtherRequest)
        );
        assert_eq!(verify_get(&header, &server, NOW, 60), Err(Unauthorized::OtherRequest));
    }
}
