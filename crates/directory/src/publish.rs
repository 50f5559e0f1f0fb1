//! Our own reviews and announcements.

use earnest_net::NetError;
use earnest_net::relay::Transport;
use futures_util::future::join_all;
use nostr::{Event, EventBuilder, Filter, Keys, PublicKey, Tag, TagKind};
use serde_json::json;
use url::Url;

use crate::parse::{CASHU, FEDIMINT, MAX_TEXT, REVIEW};
use crate::{Directory, Error, Invite, MintInfo, MintKind};

#[derive(Debug, thiserror::Error)]
pub enum BadDraft {
    #[error("a mint is named by its URL, and a federation by its id or an invite code")]
    Mint,
    #[error("a rating is 1 to 5")]
    Rating,
    #[error("a review's text has {MAX_TEXT} characters at most")]
    Text,
    #[error("a review needs a rating or a text")]
    Empty,
}

/// What to ask a relay for, to get an author's review of the mint with this id.
pub fn review_filter(author: PublicKey, mint_id: &str) -> Filter {
    Filter::new().kind(REVIEW.into()).author(author).identifier(mint_id)
}

/// An event that has yet to be dated and signed.
pub struct EventDraft {
    kind: u16,
    d: String,
    tags: Vec<(&'static str, String)>,
    content: String,
}

impl EventDraft {
    /// A review. Its `d` is the mint's id rather than the key that the mint claims: otherwise reviewing an impostor
    /// would replace the same author's review of its victim.
    pub fn review(mint: &str, rating: Option<u8>, text: &str) -> Result<Self, BadDraft> {
        let id = crate::mint_id(mint).ok_or(BadDraft::Mint)?;
        let text = text.trim();
        if rating.is_some_and(|stars| !(1..=5).contains(&stars)) {
            return Err(BadDraft::Rating);
        }
        if text.chars().count() > MAX_TEXT {
            return Err(BadDraft::Text);
        }
        if text.is_empty() && rating.is_none() {
            return Err(BadDraft::Empty);
        }
        let mut tags = match MintKind::of(&id) {
            MintKind::Cashu => vec![("k", CASHU.to_string()), ("u", id.clone())],
            MintKind::Fedimint => vec![("k", FEDIMINT.to_string())],
        };
        let mut content = text.to_owned();
        if let Some(stars) = rating {
            tags.push(("rating", stars.to_string()));
            content = format!("[{stars}/5] {text}").trim_end().to_owned();
        }
        Ok(Self { kind: REVIEW, d: id, tags, content })
    }

    pub fn cashu_announcement(url: &str, info: &MintInfo, network: &str) -> Result<Self, BadDraft> {
        let url = earnest_net::base_url(url).ok_or(BadDraft::Mint)?;
        let nuts: Vec<_> = info.nuts.iter().map(u16::to_string).collect();
        let content = json!({ "name": info.name, "description": info.description }).to_string();
        let tags = vec![("u", url.clone()), ("nuts", nuts.join(",")), ("n", network.into())];
        Ok(Self { kind: CASHU, d: url, tags, content })
    }

    pub fn fedimint_announcement(invite: &str, network: &str) -> Result<Self, BadDraft> {
        let d = Invite::decode(invite).ok_or(BadDraft::Mint)?.federation_id;
        let tags = vec![("u", invite.trim().to_lowercase()), ("n", network.into())];
        Ok(Self { kind: FEDIMINT, d, tags, content: String::new() })
    }

    pub fn sign(mut self, keys: &Keys, created_at: u64) -> Event {
        self.tags.push(("d", self.d));
        let tags = self.tags.into_iter().map(|(name, value)| Tag::custom(TagKind::custom(name), [value]));
        let builder = EventBuilder::new(self.kind.into(), self.content).tags(tags).custom_created_at(created_at.into());
        builder.sign_with_keys(keys).expect("a key can sign its own event")
    }
}

pub struct Published {
    pub event: Event,
    pub relays: Vec<(Url, Result<(), NetError>)>,
}

impl Published {
    pub fn taken_by(&self) -> Vec<Url> {
        self.relays.iter().filter(|(_, outcome)| outcome.is_ok()).map(|(relay, _)| relay.clone()).collect()
    }

    /// Why the other relays did not take the event.
    pub fn problems(&self) -> Vec<String> {
        self.relays.iter().filter_map(|(_, outcome)| Some(outcome.as_ref().err()?.to_string())).collect()
    }
}

impl Directory {
    /// Signs a draft, sends it to the transport's own relays, and keeps it if one of them takes it.
    pub async fn publish(&self, draft: EventDraft, keys: &Keys, transport: &dyn Transport) -> Result<Published, Error> {
        // A second version within one second has to win all the same.
        let earlier = self.store.read(|db| db.event_at(keys.public_key(), draft.kind, &draft.d))?;
        let event = draft.sign(keys, self.now().max(earlier.map_or(0, |old| old.created_at.unsigned_abs() + 1)));
        let outcomes = join_all(transport.inboxes().iter().map(|relay| transport.publish(relay, &event))).await;
        if outcomes.iter().any(Result::is_ok) {
            self.mark_as_known(vec![keys.public_key()]).await?;
            let own = event.clone();
            self.off_thread(move |directory| directory.add([own])).await?;
        }
        Ok(Published { relays: transport.inboxes().iter().cloned().zip(outcomes).collect(), event })
    }
}
