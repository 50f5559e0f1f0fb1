//! The ranked list.

use std::collections::HashMap;

use itertools::Itertools;
use nostr::PublicKey;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

use crate::ranking::{self, Circle};
use crate::store::{BINDING_LIFETIME, CountedRatings, Db, MintRow, Uptime};
use crate::{Directory, Error, MintInfo};

const USUAL_LIMIT: usize = 50;
const HIDDEN_AFTER_OFFLINE_FOR: u64 = 7 * 24 * 60 * 60;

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

/// Which mints to list. The filters on units, NUTs and escrow go by a mint's live info, never by an announcement.
#[derive(Debug, Clone)]
pub struct MintSearch {
    /// Whose follows count most.
    pub viewer: Option<PublicKey>,
    /// Part of the id or the name, in any case.
    pub search: Option<String>,
    pub kind: Option<MintKind>,
    pub unit: Option<String>,
    pub nuts: Vec<u16>,
    pub network: Option<String>,
    pub holds_escrow: bool,
    pub online: bool,
    /// Whether to list the mints that have been offline for over a week too.
    pub with_dead: bool,
    pub limit: usize,
}

impl Default for MintSearch {
    fn default() -> Self {
        Self { with_dead: false, limit: USUAL_LIMIT, ..Self::all() }
    }
}

/// One mint in a list. Its name and all of `info` are other people's text.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
pub struct Entry {
    /// The URL, or the federation's id.
    pub id: String,
    pub kind: MintKind,
    pub name: Option<String>,
    /// The number of authors, whether or not they gave a rating.
    pub reviews: u64,
    /// The plain mean of the ratings that count.
    pub rating: Option<f64>,
    pub score: f64,
    /// How many of its ratings come from the viewer's circles.
    pub ratings_from_circles: usize,
    pub status: MintStatus,
    /// A signer who announced this URL, and whom its info names.
    #[schemars(with = "Option<String>")]
    pub operator: Option<PublicKey>,
    pub listers: u64,
    pub network: Option<String>,
    /// The share of the last 30 days' probes that were answered.
    pub uptime: Option<f64>,
    pub latency_ms: Option<u64>,
    /// How many probes in a row have failed, up to the last.
    pub failures: u32,
    pub problem: Option<String>,
    pub checked_at: Option<u64>,
    pub holds_escrow: bool,
    pub info: Option<MintInfo>,
}

/// The ratings that the viewer's circles give, by mint.
pub(crate) struct Perspective {
    pub circles: HashMap<PublicKey, Circle>,
    ratings: HashMap<String, Vec<(PublicKey, Circle, u8)>>,
}

impl Perspective {
    pub fn of(db: Db, viewer: Option<PublicKey>) -> rusqlite::Result<Self> {
        let circles = db.circles(viewer)?;
        let mut ratings = HashMap::<_, Vec<_>>::new();
        for (author, circle) in &circles {
            for (mint, stars) in db.ratings_by(*author)? {
                ratings.entry(mint).or_default().push((*author, *circle, stars));
            }
        }
        Ok(Self { circles, ratings })
    }

    pub fn entry(&self, db: Db, mint: MintRow, now: u64) -> rusqlite::Result<Entry> {
        let CountedRatings { ratings, left_out } = db.counted_ratings(&mint)?;
        let near = self.ratings.get(&mint.id).into_iter().flatten().filter(|(author, ..)| !left_out.contains(author));
        let near = near.map(|(_, circle, stars)| (*circle, *stars)).sorted().collect_vec();
        let uptime = if mint.checked_at.is_some() { db.uptime(&mint)? } else { Uptime::default() };
        Ok(Entry {
            kind: MintKind::of(&mint.id),
            name: mint.name().map(str::to_owned),
            reviews: mint.reviews.unsigned_abs(),
            rating: ratings.mean(),
            score: if self.circles.is_empty() { ratings.score() } else { ratings.personal_score(&near) },
            ratings_from_circles: near.len(),
            status: mint.status(),
            operator: db.operator(&mint, mint.current_info(now))?,
            listers: mint.listers.unsigned_abs(),
            uptime: uptime.share,
            latency_ms: uptime.mean_latency_ms.map(|mean| mean.round() as u64),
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
    fn name(&self) -> Option<&str> {
        self.info.as_ref().and_then(|info| info.name.as_deref()).or(self.announced_name.as_deref())
    }

    fn status(&self) -> MintStatus {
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

impl MintSearch {
    /// A search that hides and cuts nothing.
    pub fn all() -> Self {
        Self {
            viewer: None,
            search: None,
            kind: None,
            unit: None,
            nuts: Vec::new(),
            network: None,
            holds_escrow: false,
            online: false,
            with_dead: true,
            limit: usize::MAX,
        }
    }

    pub(crate) fn needs_info(&self) -> bool {
        self.unit.is_some() || !self.nuts.is_empty() || self.holds_escrow || self.online
    }

    fn admits(&self, db: Db, mint: &MintRow) -> rusqlite::Result<bool> {
        let texts = [&mint.id, mint.name().unwrap_or_default()];
        let is_found = |wanted: &String| texts.iter().any(|text| text.to_lowercase().contains(&wanted.to_lowercase()));
        let fits = |info: &MintInfo| {
            self.unit.iter().all(|unit| info.units.iter().any(|offered| offered.eq_ignore_ascii_case(unit)))
                && self.nuts.iter().all(|nut| info.nuts.contains(nut))
                && (!self.holds_escrow || info.holds_escrow())
        };
        // This goes by the last probe, not the clock: a mint that nobody has asked for a week is not known to be dead.
        let is_dead = mint.failing_since.is_some_and(|since| mint.checked_at > Some(since + HIDDEN_AFTER_OFFLINE_FOR));
        Ok(self.search.iter().all(is_found)
            && self.kind.is_none_or(|kind| kind == MintKind::of(&mint.id))
            && (!self.needs_info() || mint.info.as_ref().is_some_and(fits))
            && (!self.online || mint.status() == MintStatus::Online)
            && (self.with_dead || !is_dead)
            && self.network.as_ref().map_or(Ok(true), |network| db.is_on_network(mint, network))?)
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
            let perspective = Perspective::of(db, search.viewer)?;
            // Where no circle has spoken the personal order is the common one, so the index gives the best of those.
            let mut mints =
                db.ranked(search, |mint| Ok(!perspective.ratings.contains_key(&mint.id) && search.admits(db, mint)?))?;
            for id in perspective.ratings.keys() {
                if let Some(mint) = db.mint(id)?
                    && search.admits(db, &mint)?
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

    /// What is known of one mint, named as [`crate::mint_id`] takes it.
    pub fn entry(&self, mint: &str, viewer: Option<PublicKey>) -> Result<Option<Entry>, Error> {
        let id = crate::mint_id(mint).unwrap_or_default();
        self.store.read(|db| {
            let Some(mint) = db.mint(&id)? else { return Ok(None) };
            Perspective::of(db, viewer)?.entry(db, mint, self.now()).map(Some)
        })
    }
}
