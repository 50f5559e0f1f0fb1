//! All that is known of one mint.

use std::collections::HashSet;

use itertools::Itertools;
use nostr::PublicKey;
use serde::Serialize;

use crate::listing::Perspective;
use crate::parse::Content;
use crate::ranking::is_self_praise;
use crate::store::{Db, MentionKind, MintRow};
use crate::{Circle, Directory, Entry, Error, MintInfo, MintKind, Period, ProbeRecord};

#[derive(Debug, Clone, PartialEq, Serialize, schemars::JsonSchema)]
pub struct Detail {
    #[serde(flatten)]
    pub entry: Entry,
    /// What the mint says of itself, or else a key that it names. What others say is in `listed_by`.
    pub description: Option<String>,
    /// The info lists the mint's URLs, and this is not among them.
    pub is_missing_from_its_urls: bool,
    pub listed_by: Vec<Lister>,
    /// The reviews: the user's own, those of the viewer's circles, then the newest first.
    pub opinions: Vec<Opinion>,
    /// The probes of the last 30 days.
    pub probes: Vec<ProbeRecord>,
    /// The time from the first of those until now, in parts of equal length.
    pub periods: Vec<Period>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, schemars::JsonSchema)]
pub struct Lister {
    #[schemars(with = "String")]
    pub signer: PublicKey,
    pub signer_name: Option<String>,
    pub created_at: u64,
    /// Whether the mint names the signer. `None` for a federation, which is not probed.
    pub binding: Option<Binding>,
    /// What this signer says of the mint. Anyone can announce any mint.
    pub description: Option<String>,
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
    /// No answer of the last day is known. The mint may not have been asked.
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
    /// Whether the user who asks wrote it. In a public directory nobody did.
    pub is_own: bool,
    /// How near the author is to the viewer, who in a public directory is its host.
    pub circle: Option<Circle>,
    /// The mint's info names the author as a contact, or for a high rating an announcement of it does.
    pub is_operator: bool,
    pub counts: bool,
}

impl Directory {
    /// All that is known of one mint, which is named as [`crate::mint_id`] takes it. No review is marked as one's own.
    pub fn detail(&self, mint: &str, viewer: Option<PublicKey>) -> Result<Option<Detail>, Error> {
        self.detail_for(mint, viewer, &[])
    }

    /// The same for a user who has `own_keys`. The viewer need not be among them, as in a public directory.
    pub fn detail_for(
        &self,
        mint: &str,
        viewer: Option<PublicKey>,
        own_keys: &[PublicKey],
    ) -> Result<Option<Detail>, Error> {
        let id = crate::mint_id(mint).unwrap_or_default();
        self.store.read(|db| db.mint(&id)?.map(|mint| detail(self, db, mint, viewer, own_keys)).transpose())
    }

    /// The detail of a mint that no event names, from what the caller knows of it. Nothing is stored, so that those who
    /// read the directory do not learn of it.
    pub fn detail_of_unlisted(&self, id: &str, info: MintInfo) -> Result<Detail, Error> {
        self.store.read(|db| detail(self, db, MintRow::unlisted(id.to_owned(), info), None, &[]))
    }
}

fn detail(
    directory: &Directory,
    db: Db,
    mint: MintRow,
    viewer: Option<PublicKey>,
    own_keys: &[PublicKey],
) -> rusqlite::Result<Detail> {
    let now = directory.now();
    let mut perspective = Perspective::of(directory, db, viewer)?;
    let (listed_by, said_to_be_contacts) = listers(db, &mint, now)?;
    let opinions = opinions(db, &mint, &perspective, own_keys, &said_to_be_contacts)?;

    let mints_keys = mint.named_keys();
    let mut operators = listed_by.iter().filter(|lister| mints_keys.contains(&lister.signer));
    let info = mint.info.as_ref();
    let description = info.and_then(|info| info.description.clone());
    let history = db.history(&mint, now)?;
    Ok(Detail {
        description: description.or_else(|| operators.find_map(|operator| operator.description.clone())),
        is_missing_from_its_urls: info.is_some_and(|info| !info.urls.is_empty() && !info.urls.contains(&mint.id)),
        listed_by,
        opinions,
        periods: history.periods(),
        probes: history.probes,
        entry: perspective.entry(db, mint, now)?,
    })
}

/// Those who have announced a mint, bound ones first, and the keys that they say are its contacts.
fn listers(db: Db, mint: &MintRow, now: u64) -> rusqlite::Result<(Vec<Lister>, HashSet<PublicKey>)> {
    let named = mint.current_info(now).map(MintInfo::named_keys);
    let mut said_to_be_contacts = HashSet::new();
    let mut listers = Vec::new();
    for event in db.mentions(mint, MentionKind::Announcement, &mint.named_keys())? {
        let Content::Announcement(said) = db.body(event.row)? else { continue };
        let signer = PublicKey::from_byte_array(event.author);
        said_to_be_contacts.extend(said.contacts);
        let binding = match &named {
            _ if MintKind::of(&mint.id) == MintKind::Fedimint => None,
            Some(keys) if keys.contains(&signer) => Some(Binding::Bound),
            Some(keys) => Some(Binding::NotBound { mint_names: keys.clone() }),
            None => Some(Binding::Unknown),
        };
        listers.push(Lister {
            signer,
            signer_name: db.name_of(signer)?,
            created_at: event.created_at.unsigned_abs(),
            binding,
            description: said.description,
            invites: said.invites,
            modules: said.modules.into_iter().unique().collect(),
        });
    }
    listers.sort_by_key(|lister| lister.binding != Some(Binding::Bound));
    Ok((listers, said_to_be_contacts))
}

fn opinions(
    db: Db,
    mint: &MintRow,
    perspective: &Perspective,
    own_keys: &[PublicKey],
    said_to_be_contacts: &HashSet<PublicKey>,
) -> rusqlite::Result<Vec<Opinion>> {
    let mints_keys = mint.named_keys();
    let left_out = db.counted_ratings(mint)?.left_out;
    let always_shown = perspective.circles.keys().chain(own_keys).copied().collect_vec();
    let mut opinions = Vec::new();
    for event in db.mentions(mint, MentionKind::Review, &always_shown)? {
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
            is_own: own_keys.contains(&author),
            circle: perspective.circles.get(&author).copied(),
            is_operator: mints_keys.contains(&author) || praises && said_to_be_contacts.contains(&author),
            counts: review.rating.is_some() && !left_out.contains(&author),
        });
    }
    opinions.sort_by_key(|opinion| (!opinion.is_own, opinion.circle.is_none(), opinion.circle));
    Ok(opinions)
}
