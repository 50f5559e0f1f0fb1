//! All that is known of one mint.

use std::collections::HashSet;

use itertools::Itertools;
use nostr::PublicKey;
use serde::Serialize;

use crate::listing::Perspective;
use crate::parse::Content;
use crate::ranking::is_self_praise;
use crate::store::MentionKind;
use crate::{Circle, Directory, Entry, Error, MintInfo, MintKind};

#[derive(Debug, Clone, PartialEq, Serialize, schemars::JsonSchema)]
pub struct Detail {
    #[serde(flatten)]
    pub entry: Entry,
    pub description: Option<String>,
    /// The info lists the mint's URLs, and this is not among them.
    pub is_missing_from_its_urls: bool,
    pub listed_by: Vec<Lister>,
    /// The reviews: those of the viewer's circles first, then the newest first.
    pub opinions: Vec<Opinion>,
    pub probes: Vec<ProbeRecord>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, schemars::JsonSchema)]
pub struct Lister {
    #[schemars(with = "String")]
    pub signer: PublicKey,
    pub signer_name: Option<String>,
    pub created_at: u64,
    /// Whether the mint names the signer. `None` for a federation, which is not probed.
    pub binding: Option<Binding>,
    pub invites: Vec<String>,
    pub modules: Vec<String>,
}

/// Whether a URL names the signer who announced it. That shows who runs it, and not that they are honest.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[serde(tag = "verdict", rename_all = "snake_case")]
pub enum Binding {
    Bound,
    /// The mint names other keys or none. That is no accusation: most mints are listed by third parties.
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
    /// How long the mint took to answer. `None` if the probe failed.
    pub latency_ms: Option<u64>,
}

impl Directory {
    /// All that is known of one mint, which is named as [`crate::mint_id`] takes it.
    pub fn detail(&self, mint: &str, viewer: Option<PublicKey>) -> Result<Option<Detail>, Error> {
        let id = crate::mint_id(mint).unwrap_or_default();
        let now = self.now();
        self.store.read(|db| {
            let Some(mint) = db.mint(&id)? else { return Ok(None) };
            let named = mint.current_info(now).map(MintInfo::named_keys);
            let own_keys = mint.named_keys();
            let mut said_to_be_contacts = HashSet::new();
            let mut description = mint.info.as_ref().and_then(|info| info.description.clone());

            let mut listed_by = Vec::new();
            for event in db.mentions(&mint, MentionKind::Announcement, &own_keys)? {
                let Content::Announcement(said) = db.body(event.row)? else { continue };
                let signer = PublicKey::from_byte_array(event.author);
                said_to_be_contacts.extend(said.contacts);
                description = description.or(said.description);
                let binding = match &named {
                    _ if MintKind::of(&id) == MintKind::Fedimint => None,
                    Some(keys) if keys.contains(&signer) => Some(Binding::Bound),
                    Some(keys) => Some(Binding::NotBound { mint_names: keys.clone() }),
                    None => Some(Binding::Unknown),
                };
                listed_by.push(Lister {
                    signer,
                    signer_name: db.name_of(signer)?,
                    created_at: event.created_at.unsigned_abs(),
                    binding,
                    invites: said.invites,
                    modules: said.modules.into_iter().unique().collect(),
                });
            }
            listed_by.sort_by_key(|lister| lister.binding != Some(Binding::Bound));

            let perspective = Perspective::of(db, viewer)?;
            let left_out = db.counted_ratings(&mint)?.left_out;
            let near = Vec::from_iter(perspective.circles.keys().copied());
            let mut opinions = Vec::new();
            for event in db.mentions(&mint, MentionKind::Review, &near)? {
                let Content::Review(review) = db.body(event.row)? else { continue };
                let author = PublicKey::from_byte_array(event.author);
                // Anyone can announce a mint, and must not be able to discredit its critics that way.
                let praises = review.rating.is_some_and(is_self_praise);
                opinions.push(Opinion {
                    author,
                    author_name: db.name_of(author)?,
                    created_at: event.created_at.unsigned_abs(),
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
            let entry = perspective.entry(db, mint, now)?;
            Ok(Some(Detail { entry, description, is_missing_from_its_urls, listed_by, opinions, probes }))
        })
    }
}
