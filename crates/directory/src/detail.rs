//! All that is known of one mint.

use std::collections::HashSet;

use nostr::{Kind, PublicKey};
use serde::Serialize;

use crate::listing::Perspective;
use crate::parse::{Content, MintAnnouncement, distinct};
use crate::ranking::is_self_praise;
use crate::store::{Db, StoredEvent};
use crate::{Circle, Directory, Entry, Error, MintKind};

/// Of signers, and of reviewers, besides the mint's own keys and the viewer's circles. The counts take in all.
const MOST_SHOWN: usize = 1000;

#[derive(Debug, Clone, PartialEq, Serialize, schemars::JsonSchema)]
pub struct Detail {
    #[serde(flatten)]
    pub entry: Entry,
    pub description: Option<String>,
    /// The info lists the mint's URLs, and this is not among them.
    pub is_missing_from_its_urls: bool,
    pub listed_by: Vec<Lister>,
    /// The viewer's circles first, then newest first.
    pub opinions: Vec<Opinion>,
    pub probes: Vec<ProbeRecord>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, schemars::JsonSchema)]
pub struct Lister {
    #[schemars(with = "String")]
    pub signer: PublicKey,
    pub signer_name: Option<String>,
    pub created_at: u64,
    /// `None` for a federation, which has no Layer B.
    pub binding: Option<Binding>,
    pub invites: Vec<String>,
    pub modules: Vec<String>,
}

/// Whether a URL names the signer who announced it. That shows who runs it, and not that they are honest.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[serde(tag = "verdict", rename_all = "snake_case")]
pub enum Binding {
    Bound,
    /// No accusation: most mints are listed by third parties.
    NotBound {
        #[schemars(with = "Vec<String>")]
        mint_names: Vec<PublicKey>,
    },
    /// The mint has not answered in the last day.
    Unknown,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, schemars::JsonSchema)]
pub struct Opinion {
    #[schemars(with = "String")]
    pub author: PublicKey,
    pub author_name: Option<String>,
    pub created_at: u64,
    pub rating: Option<u8>,
    pub text: String,
    pub circle: Option<Circle>,
    /// The mint's info names the author as a contact, or for a high rating an announcement of it does.
    pub is_operator: bool,
    pub counts: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, schemars::JsonSchema)]
pub struct ProbeRecord {
    pub at: u64,
    /// `None` for a failure.
    pub latency_ms: Option<u64>,
}

fn name_of(db: Db, key: PublicKey) -> Result<Option<String>, Error> {
    Ok(db
        .event_at(key, Kind::Metadata, "")?
        .and_then(|profile| if let Content::Profile { name } = profile.body { name } else { None }))
}

impl Directory {
    /// The mint is named as [`crate::mint_id`] takes it.
    pub fn detail(&self, mint: &str, viewer: Option<PublicKey>) -> Result<Option<Detail>, Error> {
        let (id, now) = (crate::mint_id(mint).unwrap_or_default(), self.now());
        self.store.read(|db| {
            let Some(mint) = db.mint(&id)? else { return Ok(None) };
            let (perspective, (_, left_out)) = (Perspective::of(db, viewer)?, db.counted_ratings(&mint)?);
            let named = mint.current_info(now).map(|info| info.named_keys());
            let own_keys: Vec<_> = mint.info.iter().flat_map(|info| info.named_keys()).collect();
            let mut said_to_be_contacts = HashSet::new();
            let mut description = mint.info.as_ref().and_then(|info| info.description.clone());

            let mut listed_by = Vec::new();
            for StoredEvent { author, created_at, body, .. } in
                db.mentions(&mint, false, MOST_SHOWN, own_keys.clone())?
            {
                let Content::Announcement(MintAnnouncement { contacts, description: said, invites, modules, .. }) =
                    body
                else {
                    continue;
                };
                said_to_be_contacts.extend(contacts);
                description = description.or(said);
                let binding = (MintKind::of(&id) == MintKind::Cashu).then(|| match &named {
                    Some(keys) if keys.contains(&author) => Binding::Bound,
                    Some(keys) => Binding::NotBound { mint_names: keys.clone() },
                    None => Binding::Unknown,
                });
                let (signer_name, modules) = (name_of(db, author)?, distinct(modules));
                listed_by.push(Lister { signer: author, signer_name, created_at, binding, invites, modules });
            }
            listed_by.sort_by_key(|lister| lister.binding != Some(Binding::Bound));

            let (mut opinions, near) = (Vec::new(), perspective.circles.keys().copied());
            for StoredEvent { author, created_at, body, .. } in db.mentions(&mint, true, MOST_SHOWN, near)? {
                let Content::Review(review) = body else { continue };
                // Anyone can announce a mint, and must not be able to discredit its critics that way.
                let praises = review.rating.is_some_and(is_self_praise);
                opinions.push(Opinion {
                    author,
                    author_name: name_of(db, author)?,
                    created_at,
                    rating: review.rating,
                    text: review.text,
                    circle: perspective.circles.get(&author).copied(),
                    is_operator: own_keys.contains(&author) || praises && said_to_be_contacts.contains(&author),
                    counts: review.rating.is_some() && !left_out.contains(&author),
                });
            }
            opinions.sort_by_key(|opinion| (opinion.circle.is_none(), opinion.circle));

            let is_missing_from_its_urls =
                mint.info.as_ref().is_some_and(|info| !info.urls.is_empty() && !info.urls.contains(&id));
            let probes = db.probes(&mint)?;
            Ok(Some(Detail {
                entry: perspective.entry(db, mint, now)?,
                description,
                is_missing_from_its_urls,
                listed_by,
                opinions,
                probes,
            }))
        })
    }
}
