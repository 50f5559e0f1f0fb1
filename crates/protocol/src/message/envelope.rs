//! What every event of the protocol has in common.

use std::{fmt, str::FromStr};

use nostr::{Event, EventId, JsonUtil, Keys, Kind, PublicKey, SECP256K1, Tag, Timestamp, UnsignedEvent};
use serde::{Deserialize, Serialize};

use super::payload::Cipher;
use super::{Terms, Visibility};
use crate::timing::DAY;
use crate::{Env, JobKey, Result};

pub const TOPIC: &str = "earnest-v1";
pub const REQUEST_KIND: Kind = Kind::Custom(5300);
pub const RESULT_KIND: Kind = Kind::Custom(6300);
pub const FEEDBACK_KIND: Kind = Kind::JobFeedback;
/// The size limit of an event, in bytes of JSON.
pub const MAX_EVENT: usize = 64_000;
/// The most URLs in any list of relays or servers.
pub const MAX_URLS: usize = 8;

/// The id of a bounty's request event.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema)]
#[schemars(with = "String", inline)]
pub struct BountyId(pub EventId);

impl fmt::Display for BountyId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0.to_hex())
    }
}

impl FromStr for BountyId {
    type Err = nostr::event::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        EventId::from_hex(text).map(Self)
    }
}

/// Why an input changed nothing.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Ignored {
    #[error("its id or signature is wrong")]
    Forged,
    #[error("it is larger than the protocol allows")]
    TooLarge,
    #[error("it is not a message of this version of the protocol")]
    Foreign,
    #[error("its `{0}` tag is missing, repeated, unreadable or at odds with its content")]
    Tag(&'static str),
    #[error("its content {0}")]
    Content(String),
    #[error("it cannot be decrypted")]
    Undecryptable,
    #[error("its author may not send it")]
    WrongAuthor,
    #[error("it is for another bounty, selection or party")]
    OtherBounty,
    #[error("it has no place at this stage")]
    Untimely,
    #[error("it is for a Worker in another place")]
    Elsewhere,
    #[error("{0}")]
    Unwanted(&'static str),
}

impl Ignored {
    pub(crate) fn content(problem: &str) -> Self {
        Self::Content(problem.to_owned())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MessageType {
    Request,
    Commitment,
    Quote,
    Selection,
    Acceptance,
    Result,
    Verdict,
    Refusal,
    Direct,
    Disclosure,
    Cancellation,
}

/// An event of this protocol with a good signature. What it says has not been checked yet.
#[derive(Debug, Clone)]
pub struct Inbound {
    event: Event,
    bounty_id: BountyId,
    message_type: MessageType,
}

impl Inbound {
    pub fn new(event: Event) -> Result<Self> {
        ensure!(event.as_json().len() <= MAX_EVENT, Ignored::TooLarge);
        let tags = Tags(&event);
        ensure!(tags.values("t").any(|topic| topic == TOPIC), Ignored::Foreign);
        let message_type = classify(&event)?;
        let bounty_id = if message_type == MessageType::Request { BountyId(event.id) } else { tags.parsed("e")? };
        event.verify().map_err(|_| Ignored::Forged)?;
        Ok(Self { event, bounty_id, message_type })
    }

    pub fn event(&self) -> &Event {
        &self.event
    }

    pub fn bounty_id(&self) -> BountyId {
        self.bounty_id
    }

    pub fn message_type(&self) -> MessageType {
        self.message_type
    }

    pub fn author(&self) -> PublicKey {
        self.event.pubkey
    }

    /// Checks that the event names this party.
    pub(crate) fn require_party(&self, party: PublicKey) -> Result<()> {
        Tags(&self.event).require_party(party)
    }

    /// The tags, once the message is known to be of this type, in this bounty, and from one of these authors.
    pub(super) fn expect(&self, expected: MessageType, bounty_id: BountyId, authors: &[PublicKey]) -> Result<Tags<'_>> {
        ensure!(self.message_type == expected && self.bounty_id == bounty_id, Ignored::OtherBounty);
        ensure!(authors.contains(&self.event.pubkey), Ignored::WrongAuthor);
        Ok(Tags(&self.event))
    }

    pub(super) fn with<T>(&self, body: T) -> Signed<T> {
        Signed { event: self.event.clone(), body }
    }
}

impl MessageType {
    /// The type of an event, going by its kind and tags alone.
    pub fn of(event: &Event) -> Option<Self> {
        classify(event).ok()
    }
}

fn classify(event: &Event) -> Result<MessageType> {
    let tags = Tags(event);
    let status = if event.kind == FEEDBACK_KIND { tags.value("status")? } else { "" };
    Ok(match status {
        "" if event.kind == REQUEST_KIND => MessageType::Request,
        "" if event.kind == RESULT_KIND => MessageType::Result,
        "" if event.kind == Kind::EventDeletion => MessageType::Cancellation,
        "committed" => MessageType::Commitment,
        "payment-required" => MessageType::Quote,
        "processing" => MessageType::Selection,
        "accepted" => MessageType::Acceptance,
        "error" if tags.optional("result")?.is_none() => MessageType::Refusal,
        "success" | "error" => MessageType::Verdict,
        "direct" => MessageType::Direct,
        "disclosed" => MessageType::Disclosure,
        _ => return Err(Ignored::Foreign),
    })
}

/// An event together with what it was found to say.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, derive_more::Deref)]
pub struct Signed<T> {
    pub event: Event,
    #[deref]
    pub body: T,
}

impl<T> Signed<T> {
    pub fn author(&self) -> PublicKey {
        self.event.pubkey
    }
}

/// Drops the tags and content of an event that has been read and will not be sent again. Its id, author and date stay.
pub(crate) fn keep_only_the_head(event: &mut Event) {
    event.tags = nostr::Tags::new();
    event.content = String::new();
}

#[derive(Clone, Copy)]
pub(super) struct Tags<'a>(pub &'a Event);

impl<'a> Tags<'a> {
    /// What follows the name, for each tag of that name.
    pub fn all(self, name: &'static str) -> impl Iterator<Item = &'a [String]> {
        let split = self.0.tags.iter().filter_map(|tag| tag.as_slice().split_first());
        split.filter(move |(first, _)| *first == name).map(|(_, rest)| rest)
    }

    pub fn values(self, name: &'static str) -> impl Iterator<Item = &'a str> {
        self.all(name).filter_map(|rest| rest.first()).map(String::as_str)
    }

    pub fn optional(self, name: &'static str) -> Result<Option<&'a [String]>> {
        let mut all = self.all(name);
        let first = all.next();
        ensure!(all.next().is_none(), Ignored::Tag(name));
        Ok(first)
    }

    pub fn one(self, name: &'static str) -> Result<&'a [String]> {
        self.optional(name)?.ok_or(Ignored::Tag(name))
    }

    pub fn value(self, name: &'static str) -> Result<&'a str> {
        self.one(name)?.first().map(String::as_str).ok_or(Ignored::Tag(name))
    }

    pub fn parsed<T: FromStr>(self, name: &'static str) -> Result<T> {
        self.value(name)?.parse().map_err(|_| Ignored::Tag(name))
    }

    pub fn parsed_list<T: FromStr>(self, name: &'static str) -> Result<Vec<T>> {
        self.one(name)?.iter().map(|value| value.parse().map_err(|_| Ignored::Tag(name))).collect()
    }

    pub fn require_party(self, party: PublicKey) -> Result<()> {
        let party = party.to_hex();
        ensure!(self.values("p").any(|named| named == party), Ignored::Tag("p"));
        Ok(())
    }

    /// The key that the event is sealed under, if it grants that to `reader`. Its author can open any of its grants.
    pub fn key_granted_to(self, reader: &Keys) -> Result<JobKey> {
        let own = reader.public_key().to_hex();
        let is_the_author = reader.public_key() == self.0.pubkey;
        let Some([grantee, grant, ..]) = self.all("key").find(|tag| is_the_author || tag.first() == Some(&own)) else {
            return Err(Ignored::OtherBounty);
        };
        let other = if is_the_author { grantee.parse().map_err(|_| Ignored::Tag("key"))? } else { self.0.pubkey };
        let key = Cipher::between(reader, other).decrypt(grant)?;
        hex::FromHex::from_hex(key).map(JobKey).map_err(|_| Ignored::Tag("key"))
    }

    /// Checks that the event is about this selection, and no other of the same bounty.
    pub fn require_selection(self, expected: EventId) -> Result<()> {
        ensure!(self.parsed::<EventId>("selection")? == expected, Ignored::OtherBounty);
        Ok(())
    }
}

/// How many days relays are asked to keep an event, by NIP-40.
#[derive(Clone, Copy)]
pub(super) enum Lifetime {
    /// A quote tells a restored Worker which Oracles to ask, for as long as its pay could be collected.
    Quote = 15,
    /// Long enough for a lost home to be restored and to find its escrows.
    Usual = 90,
    /// What a stranger needs to audit a `public` bounty.
    PublicRecord = 365,
}

impl Lifetime {
    /// The lifetime of an event that belongs to the record of a bounty with these terms.
    pub fn of_record(terms: &Terms) -> Self {
        if terms.visibility == Visibility::Public { Self::PublicRecord } else { Self::Usual }
    }
}

/// An event being written.
pub(super) struct EventDraft {
    kind: Kind,
    tags: Vec<Tag>,
    lifetime: Lifetime,
}

impl EventDraft {
    pub fn new(kind: Kind) -> Self {
        Self { kind, tags: Vec::new(), lifetime: Lifetime::Usual }.tag(["t", TOPIC])
    }

    pub fn about(kind: Kind, bounty_id: BountyId) -> Self {
        Self::new(kind).tag(["e", &bounty_id.to_string()])
    }

    pub fn feedback(bounty_id: BountyId, status: &[&str]) -> Self {
        Self::about(FEEDBACK_KIND, bounty_id).list("status", status)
    }

    pub fn tag<'t>(mut self, parts: impl IntoIterator<Item = &'t str>) -> Self {
        self.tags.push(Tag::parse(parts).expect("a tag has a name"));
        self
    }

    /// Adds a tag that lists values after its name.
    pub fn list(self, name: &str, values: impl IntoIterator<Item = impl ToString>) -> Self {
        let values: Vec<_> = values.into_iter().map(|value| value.to_string()).collect();
        self.tag([name].into_iter().chain(values.iter().map(String::as_str)))
    }

    pub fn party(self, key: PublicKey) -> Self {
        self.tag(["p", &key.to_hex()])
    }

    pub fn oracles(self, keys: impl IntoIterator<Item = PublicKey>) -> Self {
        keys.into_iter().fold(self, |draft, key| draft.tag(["p", &key.to_hex(), "", "oracle"]))
    }

    /// Marks it as sealed under `key`, and hands that to each of `readers`, which have to be points.
    pub fn granting(self, key: &JobKey, readers: &[PublicKey], keys: &Keys, env: &mut Env) -> Result<Self> {
        readers.iter().try_fold(self.tag(["encrypted"]), |draft, reader| {
            let grant = Cipher::between(keys, *reader).encrypt(&hex::encode(key.0), env.rng)?;
            Ok(draft.tag(["key", &reader.to_hex(), &grant]))
        })
    }

    pub fn lasting(self, lifetime: Lifetime) -> Self {
        Self { lifetime, ..self }
    }

    pub fn sign(self, content: String, keys: &Keys, env: &mut Env) -> Event {
        let expiry = env.now + self.lifetime as u64 * DAY;
        self.sign_until(expiry, content, keys, env)
    }

    /// Signs with this expiry in place of the draft's lifetime.
    pub fn sign_until(mut self, expiry: Timestamp, content: String, keys: &Keys, env: &mut Env) -> Event {
        self.tags.push(Tag::expiration(expiry));
        let unsigned = UnsignedEvent::new(keys.public_key(), env.now, self.kind, self.tags, content);
        unsigned.sign_with_ctx(SECP256K1, env.rng, keys).expect("an event can be signed by the keys that it names")
    }
}
