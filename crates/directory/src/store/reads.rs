//! A mint's row, and the reads behind lists and details.

use std::collections::{HashMap, HashSet};

use earnest_store::{Json, Sql};
use itertools::Itertools;
use nostr::{Kind, PublicKey};
use rusqlite::{Result, Row};

use super::{Db, EventRow, MentionKind};
use crate::names::name_key;
use crate::parse::{Content, REVIEW};
use crate::ranking::{self, Circle, Ratings};
use crate::search::SearchText;
use crate::uptime::{HISTORY, History};
use crate::{MintInfo, MintSearch, ProbeRecord};

/// The most signers, and the most reviewers, that are shown besides the mint's own keys and the viewer's circles.
const MOST_SHOWN: usize = 1000;
const MINT: &str = "SELECT row, id, listers, reviews, ratings, stars, announced_name, network, due_at, checked_at,
    failures, failing_since, problem, info, info_at, name_key FROM mints";

#[derive(Default)]
pub struct MintRow {
    pub row: i64,
    pub id: String,
    pub listers: i64,
    pub reviews: i64,
    /// The ratings of all authors, its operator too.
    pub ratings: Ratings,
    pub announced_name: Option<String>,
    pub network: Option<String>,
    pub due_at: Option<u64>,
    pub checked_at: Option<u64>,
    pub failures: u32,
    pub failing_since: Option<u64>,
    pub problem: Option<String>,
    pub info: Option<MintInfo>,
    pub info_at: Option<u64>,
    pub name_key: Option<String>,
}

/// The ratings of a mint that count, and the operators' keys whose own are left out of them.
pub struct CountedRatings {
    pub ratings: Ratings,
    pub left_out: Vec<PublicKey>,
}

impl MintRow {
    fn read(row: &Row) -> Result<Self> {
        Ok(Self {
            row: row.get(0)?,
            id: row.get(1)?,
            listers: row.get(2)?,
            reviews: row.get(3)?,
            ratings: Ratings { count: row.get(4)?, stars: row.get(5)? },
            announced_name: row.get(6)?,
            network: row.get(7)?,
            due_at: row.get(8)?,
            checked_at: row.get(9)?,
            failures: row.get(10)?,
            failing_since: row.get(11)?,
            problem: row.get(12)?,
            info: row.get::<_, Option<_>>(13)?.map(|Json(info)| info),
            info_at: row.get(14)?,
            name_key: row.get(15)?,
        })
    }

    /// Stands in for a mint that no event names. No stored row has its number.
    pub fn unlisted(id: String, info: MintInfo) -> Self {
        Self { id, name_key: info.name.as_deref().and_then(name_key), info: Some(info), ..Self::default() }
    }

    pub fn is_listed(&self) -> bool {
        self.listers + self.reviews > 0
    }

    /// The keys that the mint's last info names as its own.
    pub fn named_keys(&self) -> Vec<PublicKey> {
        self.info.as_ref().map(MintInfo::named_keys).unwrap_or_default()
    }
}

impl Db<'_> {
    pub fn mint(self, id: &str) -> Result<Option<MintRow>> {
        self.one(&format!("{MINT} WHERE id = ?"), [id], MintRow::read)
    }

    pub(super) fn mint_by_row(self, row: i64) -> Result<MintRow> {
        self.only(&format!("{MINT} WHERE row = ?"), [row], MintRow::read)
    }

    pub(super) fn save_mint(self, mint: &MintRow) -> Result<()> {
        let rank = ranking::rank(self.counted_ratings(mint)?.ratings.score(), mint.failures);
        let sql = "UPDATE mints SET listers = ?, reviews = ?, ratings = ?, stars = ?, rank = ?, announced_name = ?, network = ?, due_at = ?,
            checked_at = ?, failures = ?, failing_since = ?, problem = ?, info = ?, info_at = ? WHERE row = ?";
        let values = (
            mint.listers,
            mint.reviews,
            mint.ratings.count,
            mint.ratings.stars,
            rank,
            &mint.announced_name,
            &mint.network,
            mint.due_at,
            mint.checked_at,
            mint.failures,
            mint.failing_since,
            &mint.problem,
            mint.info.as_ref().map(Json),
            mint.info_at,
            mint.row,
        );
        self.run(sql, values).map(drop)
    }

    pub fn counted_ratings(self, mint: &MintRow) -> Result<CountedRatings> {
        let mut counted = CountedRatings { ratings: mint.ratings, left_out: Vec::new() };
        for key in mint.named_keys() {
            let Some(stars) = self.rating_by(mint, key)? else { continue };
            if ranking::is_self_praise(stars) || self.has_listed(mint, key)? {
                counted.ratings = counted.ratings.without([stars]);
                counted.left_out.push(key);
            }
        }
        Ok(counted)
    }

    fn rating_by(self, mint: &MintRow, author: PublicKey) -> Result<Option<u8>> {
        Ok(self.voice(mint.row, MentionKind::Review, author.to_bytes())?.and_then(|voice| voice.rating))
    }

    pub fn has_listed(self, mint: &MintRow, key: PublicKey) -> Result<bool> {
        Ok(self.voice(mint.row, MentionKind::Announcement, key.to_bytes())?.is_some())
    }

    /// The best mints that `admits` takes, up to the search's limit. The SQL only sifts out some that it would not.
    pub fn ranked(
        self,
        search: &MintSearch,
        text: Option<&SearchText>,
        admits: impl Fn(&MintRow) -> Result<bool>,
    ) -> Result<Vec<MintRow>> {
        // Where few match, one sweep of the table beats a look-up for each entry of the index.
        let sweep = if search.needs_info() || text.is_some() { "NOT INDEXED" } else { "" };
        let mut statement = self.prepare_cached(&format!(
            "SELECT row FROM mints {sweep} WHERE (NOT ?1 OR info IS NOT NULL)
                AND (?2 IS NULL OR id LIKE ?2 OR search_name LIKE ?2 OR id = ?3)
            ORDER BY rank DESC, reviews DESC, id"
        ))?;
        let pattern = text.map(|text| format!("%{}%", text.part));
        let mut rows = statement.query((search.needs_info(), pattern, text.and_then(|text| text.id.as_ref())))?;
        let mut mints = Vec::new();
        while mints.len() < search.limit
            && let Some(row) = rows.next()?
        {
            let mint = self.mint_by_row(row.get(0)?)?;
            if admits(&mint)? {
                mints.push(mint);
            }
        }
        Ok(mints)
    }

    /// The author's newest review of a mint, or its newest announcement.
    pub fn mention_by(self, mint: &MintRow, kind: MentionKind, author: PublicKey) -> Result<Option<EventRow>> {
        let clause = "WHERE row =
            (SELECT event FROM mentions WHERE mint = ? AND is_review = ? AND author = ? ORDER BY created_at DESC, id LIMIT 1)";
        Ok(self.events(clause, (mint.row, kind as u8, author.to_bytes()))?.pop())
    }

    /// The newest mention by each of the authors who spoke last, and by each of `always`, newest first.
    pub fn mentions(self, mint: &MintRow, kind: MentionKind, always: &[PublicKey]) -> Result<Vec<EventRow>> {
        let sql = "SELECT author FROM mentions WHERE mint = ? AND is_review = ?
            GROUP BY author ORDER BY max(created_at) DESC, author LIMIT ?";
        let latest = self.all(sql, (mint.row, kind as u8, MOST_SHOWN), |row| row.get(0))?;
        let mut events = Vec::new();
        for author in latest.into_iter().map(PublicKey::from_byte_array).chain(always.iter().copied()).unique() {
            events.extend(self.mention_by(mint, kind, author)?);
        }
        events.sort_unstable_by_key(|event| (std::cmp::Reverse(event.created_at), event.id));
        Ok(events)
    }

    /// The live announcements and reviews that were stored last.
    pub fn latest(self, most: usize) -> Result<Vec<EventRow>> {
        self.events("NOT INDEXED WHERE live AND kind >= ? ORDER BY row DESC LIMIT ?", (REVIEW, most))
    }

    pub fn event_at(self, author: PublicKey, kind: u16, d: &str) -> Result<Option<EventRow>> {
        Ok(self.events("WHERE author = ? AND kind = ? AND d = ?", (author.to_bytes(), kind, d))?.pop())
    }

    /// What the author's one event of a replaceable kind says.
    fn said_by(self, author: PublicKey, kind: Kind) -> Result<Option<Content>> {
        self.event_at(author, kind.as_u16(), "")?.map(|event| self.body(event.row)).transpose()
    }

    pub fn name_of(self, author: PublicKey) -> Result<Option<String>> {
        let Some(Content::Profile { name }) = self.said_by(author, Kind::Metadata)? else { return Ok(None) };
        Ok(name)
    }

    pub fn follows(self, author: PublicKey) -> Result<Vec<PublicKey>> {
        let Some(Content::Follows(keys)) = self.said_by(author, Kind::ContactList)? else { return Ok(Vec::new()) };
        Ok(keys)
    }

    pub fn write_relays(self, author: PublicKey) -> Result<Vec<String>> {
        let Some(Content::WriteRelays(urls)) = self.said_by(author, Kind::RelayList)? else { return Ok(Vec::new()) };
        Ok(urls)
    }

    /// The circle of each key near the viewer. It is empty if the viewer follows nobody, and then all voices are equal.
    pub fn circles(self, viewer: Option<PublicKey>) -> Result<HashMap<PublicKey, Circle>> {
        let mut circles = HashMap::new();
        let Some(viewer) = viewer else { return Ok(circles) };
        let followed = self.follows(viewer)?;
        for key in &followed {
            circles.extend(self.follows(*key)?.into_iter().map(|key| (key, Circle::FollowedByFollowed)));
        }
        circles.extend(followed.iter().map(|key| (*key, Circle::Followed)));
        if !followed.is_empty() {
            circles.insert(viewer, Circle::You);
        }
        Ok(circles)
    }

    /// The rating that an author gives each mint, by the mint's id.
    pub fn ratings_by(self, author: PublicKey) -> Result<HashMap<String, u8>> {
        let mut mints = HashSet::new();
        for event in self.events("WHERE author = ? AND kind = ? AND live", (author.to_bytes(), REVIEW))? {
            let Content::Review(review) = self.body(event.row)? else { continue };
            let sql = "SELECT mint FROM reviews_by_d WHERE d = ? AND event = ?";
            let by_d = self.one(sql, (&event.d, event.row), |row| row.get(0))?;
            mints.extend(review.mints.into_iter().chain(by_d.flatten()));
        }
        let mut ratings = HashMap::new();
        for id in mints {
            let Some(mint) = self.mint(&id)? else { continue };
            let Some(stars) = self.rating_by(&mint, author)? else { continue };
            ratings.insert(id, stars);
        }
        Ok(ratings)
    }

    pub fn history(self, mint: &MintRow, now: u64) -> Result<History> {
        let sql = "SELECT at, latency_ms FROM probes WHERE mint = ? AND at >= ? ORDER BY at";
        let read = |row: &Row| Ok(ProbeRecord { at: row.get(0)?, latency_ms: row.get(1)? });
        Ok(History::new(self.all(sql, (mint.row, now.saturating_sub(HISTORY)), read)?, now))
    }
}
