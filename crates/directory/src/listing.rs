//! The ranked list.

use std::collections::HashMap;
use std::ops::ControlFlow;

use nostr::PublicKey;
use serde::Serialize;

use crate::ranking::{self, Circle};
use crate::store::{BINDING_LIFETIME, Db, MintRow};
use crate::{Directory, Error, MintInfo};

const USUAL_LIMIT: usize = 50;
const HIDDEN_AFTER_OFFLINE_FOR: u64 = 7 * 24 * 60 * 60;

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Serialize,
    serde::Deserialize,
    strum::Display,
    strum::EnumString,
    schemars::JsonSchema,
)]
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

/// By the last probe. A federation is never probed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::Display, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum MintStatus {
    Online,
    Offline,
    Unchecked,
}

/// The filters on units, NUTs and escrow go by a mint's live info, never by an announcement.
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
    /// Also those that have been offline for over a week.
    pub with_dead: bool,
    pub limit: usize,
}

impl Default for MintSearch {
    fn default() -> Self {
        Self { with_dead: false, limit: USUAL_LIMIT, ..Self::all() }
    }
}

/// Its name and all of `info` are other people's text.
#[derive(Debug, Clone, PartialEq, Serialize, schemars::JsonSchema)]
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
    /// Over the last 30 days' probes.
    pub uptime: Option<f64>,
    pub latency_ms: Option<u64>,
    /// In a row, up to the last probe.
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
    pub fn of(db: Db, viewer: Option<PublicKey>) -> Result<Self, Error> {
        let (circles, mut ratings) = (db.circles(viewer)?, HashMap::<_, Vec<_>>::new());
        for (author, circle) in &circles {
            db.ratings_by(*author)?
                .into_iter()
                .for_each(|(mint, stars)| ratings.entry(mint).or_default().push((*author, *circle, stars)));
        }
        Ok(Self { circles, ratings })
    }

    pub fn entry(&self, db: Db, mint: MintRow, now: u64) -> Result<Entry, Error> {
        let (ratings, left_out) = db.counted_ratings(&mint)?;
        let near = self.ratings.get(&mint.id).into_iter().flatten().filter(|(author, ..)| !left_out.contains(author));
        let mut near: Vec<_> = near.map(|(_, circle, stars)| (*circle, *stars)).collect();
        near.sort_unstable();
        let operator = db.operator(&mint, mint.current_info(now))?;
        let (uptime, latency) = if mint.checked_at.is_some() { db.uptime(&mint)? } else { (None, None) };
        Ok(Entry {
            kind: MintKind::of(&mint.id),
            name: mint.name().map(str::to_owned),
            reviews: mint.reviews.unsigned_abs(),
            rating: ratings.mean(),
            score: if self.circles.is_empty() { ratings.score() } else { ratings.personal_score(&near) },
            ratings_from_circles: near.len(),
            status: mint.status(),
            operator,
            listers: mint.listers.unsigned_abs(),
            uptime,
            latency_ms: latency.map(|mean| mean.round() as u64),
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

    /// The info, for as long as a verdict may rest on it.
    pub(crate) fn current_info(&self, now: u64) -> Option<&MintInfo> {
        self.info.as_ref().filter(|_| self.info_at.is_some_and(|at| now < at + BINDING_LIFETIME))
    }
}

impl MintSearch {
    /// Hides and cuts nothing.
    pub fn all() -> Self {
        let (search, kind, unit, network) = Default::default();
        Self {
            viewer: None,
            search,
            kind,
            unit,
            nuts: Vec::new(),
            network,
            holds_escrow: false,
            online: false,
            with_dead: true,
            limit: usize::MAX,
        }
    }

    fn needs_info(&self) -> bool {
        self.unit.is_some() || !self.nuts.is_empty() || self.holds_escrow || self.online
    }

    fn admits(&self, db: Db, mint: &MintRow) -> Result<bool, Error> {
        let is_found = |wanted: &String| {
            [&mint.id, mint.name().unwrap_or_default()]
                .iter()
                .any(|text| text.to_lowercase().contains(&wanted.to_lowercase()))
        };
        let fits = |info: &MintInfo| {
            self.unit.iter().all(|unit| info.units.iter().any(|offered| offered.eq_ignore_ascii_case(unit)))
                && self.nuts.iter().all(|nut| info.nuts.contains(nut))
                && (!self.holds_escrow || info.holds_escrow())
        };
        // By the last probe rather than the clock: a mint that nobody has asked for a week is not known to be dead.
        let is_dead = mint
            .failing_since
            .zip(mint.checked_at)
            .is_some_and(|(since, last)| last > since + HIDDEN_AFTER_OFFLINE_FOR);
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

    fn order(&self, other: &Self) -> std::cmp::Ordering {
        other.rank().total_cmp(&self.rank()).then(other.reviews.cmp(&self.reviews)).then_with(|| self.id.cmp(&other.id))
    }
}

impl Directory {
    /// Best first.
    pub fn list(&self, query: &MintSearch) -> Result<Vec<Entry>, Error> {
        self.store.read(|db| {
            let perspective = Perspective::of(db, query.viewer)?;
            // Where no circle has spoken the personal order is the common one, so the index gives the best of those.
            let mut mints = Vec::new();
            db.ranked(query.needs_info(), query.search.as_deref(), |mint| {
                if mints.len() == query.limit {
                    return Ok(ControlFlow::Break(()));
                }
                if !perspective.ratings.contains_key(&mint.id) && query.admits(db, &mint)? {
                    mints.push(mint);
                }
                Ok(ControlFlow::Continue(()))
            })?;
            for id in perspective.ratings.keys() {
                if let Some(mint) = db.mint(id)?
                    && query.admits(db, &mint)?
                {
                    mints.push(mint);
                }
            }
            let mut entries =
                mints.into_iter().map(|mint| perspective.entry(db, mint, self.now())).collect::<Result<Vec<_>, _>>()?;
            entries.sort_by(Entry::order);
            entries.truncate(query.limit);
            Ok(entries)
        })
    }

    /// Without a follow list of the viewer's, its ranking is the common one.
    pub fn knows_follows_of(&self, viewer: PublicKey) -> Result<bool, Error> {
        self.store.read(|db| Ok(!db.follows(viewer)?.is_empty()))
    }

    /// What is known of one mint, named as [`crate::mint_id`] takes it.
    pub fn entry(&self, mint: &str, viewer: Option<PublicKey>) -> Result<Option<Entry>, Error> {
        let id = crate::mint_id(mint).unwrap_or_default();
        self.store
            .read(|db| db.mint(&id)?.map(|mint| Perspective::of(db, viewer)?.entry(db, mint, self.now())).transpose())
    }
}
