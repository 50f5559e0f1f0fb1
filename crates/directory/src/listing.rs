//! The ranked list.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;
use nostr::PublicKey;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

use crate::names::{KnownMint, Namesakes, name_key};
use crate::ranking::{self, Circle};
use crate::search::SearchText;
use crate::store::{BINDING_LIFETIME, CountedRatings, Db, MintRow};
use crate::uptime::PROBE_STANDS_FOR;
use crate::{Directory, Error, MintInfo, MintSearch, SharedName};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum MintKind {
    Cashu,
    Fedimint,
}

impl MintKind {
    pub(crate) fn of(id: &str) -> Self {
        if id.contains("://") { Self::Cashu } else { Self::Fedimint }
    }
}

/// What the last probe of a mint found. A federation is never probed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Display, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum MintStatus {
    Online,
    Offline,
    Unchecked,
}

/// One mint in a list. Its name and all of `info` are other people's text.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
pub struct Entry {
    /// The URL, or the federation's id.
    pub id: String,
    pub kind: MintKind,
    pub name: Option<String>,
    /// Set if other mints have a name that looks the same.
    pub shared_name: Option<SharedName>,
    /// The number of authors, whether or not they gave a rating.
    pub reviews: u64,
    /// The plain mean of the ratings that count.
    pub rating: Option<f64>,
    pub score: f64,
    /// How many of its ratings come from the viewer's circles.
    pub ratings_from_circles: usize,
    pub status: MintStatus,
    /// Whether the last probe is over two hours old, so that `status` says nothing of the present.
    pub is_stale: bool,
    /// A signer who announced this URL, and whom its info names.
    #[schemars(with = "Option<String>")]
    pub operator: Option<PublicKey>,
    pub listers: u64,
    pub network: Option<String>,
    /// The share of the time in which it was online, of that part of the last 30 days that the probes cover.
    pub uptime: Option<f64>,
    pub latency_ms: Option<u64>,
    /// How many probes in a row have failed, up to the last.
    pub failures: u32,
    pub problem: Option<String>,
    pub checked_at: Option<u64>,
    pub holds_escrow: bool,
    pub info: Option<MintInfo>,
}

/// What the entries of one read have in common: the viewer's circles with their ratings by mint, and shared names.
pub(crate) struct Perspective {
    pub circles: HashMap<PublicKey, Circle>,
    ratings: HashMap<String, Vec<(PublicKey, Circle, u8)>>,
    /// Each name is looked up once, or a list of many copies would take quadratic time.
    namesakes: HashMap<String, Namesakes>,
    known_mints: Arc<[KnownMint]>,
}

impl Perspective {
    pub fn of(directory: &Directory, db: Db, viewer: Option<PublicKey>) -> rusqlite::Result<Self> {
        let circles = db.circles(viewer)?;
        let mut ratings = HashMap::<_, Vec<_>>::new();
        for (author, circle) in &circles {
            for (mint, stars) in db.ratings_by(*author)? {
                ratings.entry(mint).or_default().push((*author, *circle, stars));
            }
        }
        Ok(Self { circles, ratings, namesakes: HashMap::new(), known_mints: directory.known_mints.clone() })
    }

    fn shared_name(&mut self, db: Db, mint: &MintRow) -> rusqlite::Result<Option<SharedName>> {
        let Some(key) = &mint.name_key else { return Ok(None) };
        if !self.namesakes.contains_key(key) {
            self.namesakes.insert(key.clone(), db.namesakes(key, &self.known_mints)?);
        }
        Ok(self.namesakes[key].warning(&mint.id, mint.is_listed()))
    }

    pub fn entry(&mut self, db: Db, mint: MintRow, now: u64) -> rusqlite::Result<Entry> {
        let CountedRatings { ratings, left_out } = db.counted_ratings(&mint)?;
        let near = self.ratings.get(&mint.id).into_iter().flatten().filter(|(author, ..)| !left_out.contains(author));
        let near = near.map(|(_, circle, stars)| (*circle, *stars)).sorted().collect_vec();
        let probed = db.history(&mint, now)?.whole();
        Ok(Entry {
            kind: MintKind::of(&mint.id),
            name: mint.name().map(str::to_owned),
            shared_name: self.shared_name(db, &mint)?,
            reviews: mint.reviews.unsigned_abs(),
            rating: ratings.mean(),
            score: if self.circles.is_empty() { ratings.score() } else { ratings.personal_score(&near) },
            ratings_from_circles: near.len(),
            status: mint.status(),
            is_stale: mint.checked_at.is_some_and(|at| now >= at + PROBE_STANDS_FOR),
            operator: db.operator(&mint, mint.current_info(now))?,
            listers: mint.listers.unsigned_abs(),
            uptime: probed.uptime(),
            latency_ms: probed.latency_ms,
            holds_escrow: mint.info.as_ref().is_some_and(MintInfo::holds_escrow),
            id: mint.id,
            network: mint.network,
            failures: mint.failures,
            problem: mint.problem,
            checked_at: mint.checked_at,
            info: mint.info,
        })
    }
}

impl MintRow {
    pub(crate) fn name(&self) -> Option<&str> {
        self.info.as_ref().and_then(|info| info.name.as_deref()).or(self.announced_name.as_deref())
    }

    pub(crate) fn status(&self) -> MintStatus {
        match (self.checked_at, self.failures) {
            (None, _) => MintStatus::Unchecked,
            (_, 0) => MintStatus::Online,
            _ => MintStatus::Offline,
        }
    }

    /// The mint's info, for as long as a binding may rest on it.
    pub(crate) fn current_info(&self, now: u64) -> Option<&MintInfo> {
        if now < self.info_at? + BINDING_LIFETIME { self.info.as_ref() } else { None }
    }
}

impl Entry {
    /// The score, sunk below all others' if the mint keeps failing. A list is in this order.
    pub fn rank(&self) -> f64 {
        ranking::rank(self.score, self.failures)
    }
}

impl Directory {
    /// The mints that a search finds, best first.
    pub fn list(&self, search: &MintSearch) -> Result<Vec<Entry>, Error> {
        self.store.read(|db| {
            let mut perspective = Perspective::of(self, db, search.viewer)?;
            let text = search.search.as_deref().map(SearchText::new);
            let admits = |mint: &MintRow| search.admits(db, text.as_ref(), mint);
            // Where no circle has spoken the personal order is the common one, so the index gives the best of those.
            let mut mints = db.ranked(search, text.as_ref(), |mint| {
                Ok(!perspective.ratings.contains_key(&mint.id) && admits(mint)?)
            })?;
            for id in perspective.ratings.keys() {
                if let Some(mint) = db.mint(id)?
                    && admits(&mint)?
                {
                    mints.push(mint);
                }
            }
            let entries = mints.into_iter().map(|mint| perspective.entry(db, mint, self.now()));
            let mut entries = entries.collect::<Result<Vec<_>, _>>()?;
            entries.sort_by(|a, b| b.rank().total_cmp(&a.rank()).then(b.reviews.cmp(&a.reviews)).then(a.id.cmp(&b.id)));
            entries.truncate(search.limit);
            Ok(entries)
        })
    }

    /// Whether the viewer's follow list is here. Without it, the viewer's ranking is the common one.
    pub fn knows_follows_of(&self, viewer: PublicKey) -> Result<bool, Error> {
        self.store.read(|db| Ok(!db.follows(viewer)?.is_empty()))
    }

    /// The warning for a mint that calls itself `name`, whether or not it is listed under that name.
    pub fn shared_name(&self, mint: &str, name: &str) -> Result<Option<SharedName>, Error> {
        let id = crate::mint_id(mint).unwrap_or_default();
        let Some(key) = name_key(name) else { return Ok(None) };
        self.store.read(|db| Ok(db.namesakes(&key, &self.known_mints)?.warning(&id, db.is_listed_under(&id, &key)?)))
    }

    /// What is known of one mint, named as [`crate::mint_id`] takes it.
    pub fn entry(&self, mint: &str, viewer: Option<PublicKey>) -> Result<Option<Entry>, Error> {
        let id = crate::mint_id(mint).unwrap_or_default();
        self.store.read(|db| {
            let Some(mint) = db.mint(&id)? else { return Ok(None) };
            Perspective::of(self, db, viewer)?.entry(db, mint, self.now()).map(Some)
        })
    }
}
