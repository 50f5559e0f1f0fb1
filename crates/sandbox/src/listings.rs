//! What the sandbox's relays say of its mint, and an impostor that trades on the mint's name.

use axum::{Json, Router, routing::get};
use earnest_directory::InfoFetcher;
use earnest_directory::publish::EventDraft;
use earnest_net::Address;
use earnest_net::relay::{Relays, Transport};
use earnest_protocol::MintUrl;
use nostr::{EventBuilder, Keys, Kind, Metadata, Tag, TagKind, Timestamp};
use serde_json::json;
use url::Url;

use crate::Sandbox;
use crate::server::{Running, listen, serve};

const REVIEWS: [(u8, &str); 6] = [
    (5, "Every withdrawal has arrived."),
    (5, "Held an escrow for a week."),
    (4, "Quick, but it charges fees."),
    (5, ""),
    (5, "No trouble so far."),
    (4, "It was down once."),
];

/// The impostor stops when this is dropped.
pub struct Listings {
    pub impostor_url: Url,
    _impostor: Running,
}

impl Sandbox {
    /// Announces the mint, as reached at `mint`, with made-up reviews. An impostor copies its name and its `d`, serves
    /// a key of its own, and praises itself.
    pub async fn list_mints(&self, mint: &MintUrl) -> anyhow::Result<Listings> {
        let (url, now, impostor) = (mint.to_string(), Timestamp::now().as_secs(), Keys::generate());
        let info = InfoFetcher::fetch_now(&self.net()?, &Address::configured(url.parse()?)).await?.info;
        let (listener, impostor_url) = listen("http").await?;
        let nuts: serde_json::Map<_, _> = info
            .nuts
            .iter()
            .map(|nut| (nut.to_string(), json!({ "supported": true, "methods": [["bolt11", "sat"]] })))
            .collect();
        let claims = Json(json!({ "name": info.name, "pubkey": format!("02{}", impostor.public_key()), "nuts": nuts }));

        let genuine = EventDraft::cashu_announcement(&url, &info, "regtest")?.sign(&self.mint.operator, now);
        let copied = genuine
            .tags
            .iter()
            .filter(|tag| tag.kind() != TagKind::u())
            .cloned()
            .chain([Tag::custom(TagKind::u(), [impostor_url.as_str()])]);
        let mut events = vec![
            EventBuilder::new(genuine.kind, &genuine.content).tags(copied).sign_with_keys(&impostor)?,
            EventDraft::review(impostor_url.as_str(), Some(5), "The one true sandbox mint!")?.sign(&impostor, now),
            genuine,
        ];
        for (number, (stars, text)) in (1..).zip(REVIEWS) {
            let reviewer = Keys::generate();
            let profile = serde_json::to_string(&Metadata::new().name(format!("Sandbox reviewer {number}")))?;
            events.extend([
                EventDraft::review(&url, Some(stars), text)?.sign(&reviewer, now - number),
                EventBuilder::new(Kind::Metadata, profile).sign_with_keys(&reviewer)?,
            ]);
        }
        let relays = Relays::new(self.net()?, self.relay_urls());
        for (relay, event) in relays.inboxes().iter().flat_map(|relay| events.iter().map(move |event| (relay, event))) {
            relays.publish(relay, event).await?;
        }
        Ok(Listings { impostor_url, _impostor: serve(listener, Router::new().route("/v1/info", get(claims))) })
    }
}
