//! A mint's row, and the reads behind lists and details.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;

use earnest_store::{Json, Sql};
use nostr::{EventId, Kind, PublicKey};
use rusqlite::Row;

use super::Db;
use super::cache::{CACHED, EventRow};
use crate::parse::{Content, REVIEW};
use crate::ranking::{self, Circle, Ratings};
use crate::{Error, MintInfo, ProbeRecord};

const MINT: &str =
    "SELECT row, id, listers, reviews, ratings, stars, announced_name, network, due_at, checked_at, failures,
    failing_since, problem, info, info_at FROM mints";

pub struct MintRow {
    pub row: i64,
    pub id: String,
    pub listers: i64,
    pub reviews: i64,
    /// Of all authors, its operator too.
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
}

/// A live announcement or review.
pub struct StoredEvent {
    pub author: PublicKey,
    pub kind: u16,
    pub d: String,
    pub id: EventId,
    pub created_at: u64,
    pub body: Content,
}

fn read_mint(row: &Row) -> rusqlite::Result<MintRow> {
    let (
        row,
        id,
        listers,
        reviews,
        count,
        stars,
        announced_name,
        network,
        due_at,
        checked_at,
        failures,
        failing_since,
        problem,
        info,
        info_at,
    ) = row.try_into()?;
    let (ratings, info) = (Ratings { count, stars }, Option::map(info, |Json(info)| info));
    Ok(MintRow {
        row,
        id,
        listers,
        reviews,
        ratings,
        announced_name,
        network,
        due_at,
        checked_at,
        failures,
        failing_since,
        problem,
        info,
        info_at,
    })
}

impl Db<'_> {
    pub fn mint(self, id: &str) -> Result<Option<MintRow>, Error> {
        Ok(self.0.one(&format!("{MINT} WHERE id = ?"), [id], read_mint)?)
    }

    pub(super) fn mint_by_row(self, row: i64) -> Result<MintRow, Error> {
        Ok(self
            .0
            .one(&format!("{MINT} WHERE row = ?"), [row], read_mint)?
            .ok_or(rusqlite::Error::QueryReturnedNoRows)?)
    }

    pub(super) fn save_mint(self, mint: &MintRow) -> Result<(), Error> {
        let rank = ranking::rank(self.counted_ratings(mint)?.0.score(), mint.failures);
        let sql = "UPDATE mints SET listers = ?, reviews = ?, ratings = ?, stars = ?, rank = ?, announced_name = ?, network = ?, due_at = ?,
            checked_at = ?, failures = ?, failing_since = ?, problem = ?, info = ?, info_at = ? WHERE row = ?";
        let MintRow {
            row,
            listers,
            reviews,
            ratings,
            announced_name,
            network,
            due_at,
            checked_at,
            failures,
            failing_since,
            problem,
            info_at,
            ..
        } = mint;
        let info = mint.info.as_ref().map(Json);
        self.0.run(
            sql,
            (
                listers,
                reviews,
                ratings.count,
                ratings.stars,
                rank,
                announced_name,
                network,
                due_at,
                checked_at,
                failures,
                failing_since,
                problem,
                info,
                info_at,
                row,
            ),
        )?;
        Ok(())
    }

    /// The ratings that count, and the operators' keys whose own are left out of them.
    pub fn counted_ratings(self, mint: &MintRow) -> Result<(Ratings, Vec<PublicKey>), Error> {
        let (mut ratings, mut left_out) = (mint.ratings, Vec::new());
        for key in mint.info.iter().flat_map(MintInfo::named_keys) {
            let Some(stars) = self.voice((mint.row, true, key.to_bytes()))?.flatten() else { continue };
            if ranking::is_self_praise(stars) || self.has_listed(mint, key)? {
                ratings = ratings.without([stars]);
                left_out.push(key);
            }
        }
        Ok((ratings, left_out))
    }

    pub fn has_listed(self, mint: &MintRow, key: PublicKey) -> Result<bool, Error> {
        Ok(self.voice((mint.row, false, key.to_bytes()))?.is_some())
    }

    /// Best first, for as long as `visit` wants more. It may be shown mints that `search` does not match.
    pub fn ranked(
        self,
        only_with_info: bool,
        search: Option<&str>,
        mut visit: impl FnMut(MintRow) -> Result<ControlFlow<()>, Error>,
    ) -> Result<(), Error> {
        // SQLite knows the case of ASCII alone.
        let pattern = search.filter(|text| text.is_ascii()).map(|text| format!("%{text}%"));
        // Where few match, one sweep of the table beats a look-up for each entry of the index.
        let sweep = if only_with_info || pattern.is_some() { "NOT INDEXED" } else { "" };
        let mut statement = self.0.prepare_cached(&format!(
            "SELECT row FROM mints {sweep} WHERE (NOT ?1 OR info IS NOT NULL)
                AND (?2 IS NULL OR id LIKE ?2 OR announced_name LIKE ?2 OR info ->> 'name' LIKE ?2)
            ORDER BY rank DESC, reviews DESC, id"
        ))?;
        for row in statement.query_map((only_with_info, pattern), |row| row.get(0))? {
            if visit(self.mint_by_row(row?)?)?.is_break() {
                break;
            }
        }
        Ok(())
    }

    /// The author's newest review of a mint, or its newest announcement.
    pub fn mention_by(self, mint: &MintRow, is_review: bool, author: PublicKey) -> Result<Option<StoredEvent>, Error> {
        let sql = "SELECT row, author, kind, d, id, created_at, live FROM events WHERE row =
            (SELECT event FROM mentions WHERE mint = ? AND is_review = ? AND author = ? ORDER BY created_at DESC, id LIMIT 1)";
        self.0
            .one(sql, (mint.row, is_review, author.to_bytes()), EventRow::read)?
            .map(|event| self.stored(event))
            .transpose()
    }

    /// [`Self::mention_by`] the `most` authors who spoke last, and by all of `always`. Newest first.
    pub fn mentions(
        self,
        mint: &MintRow,
        are_reviews: bool,
        most: usize,
        always: impl IntoIterator<Item = PublicKey>,
    ) -> Result<Vec<StoredEvent>, Error> {
        let sql = "SELECT author FROM mentions WHERE mint = ? AND is_review = ?
            GROUP BY author ORDER BY max(created_at) DESC, author LIMIT ?";
        let latest =
            self.0.all(sql, (mint.row, are_reviews, most), |row| row.get(0).map(PublicKey::from_byte_array))?;
        let mut events = Vec::new();
        for author in latest.into_iter().chain(always).collect::<HashSet<_>>() {
            events.extend(self.mention_by(mint, are_reviews, author)?);
        }
        events.sort_unstable_by_key(|event| (std::cmp::Reverse(event.created_at), event.id));
        Ok(events)
    }

    /// The live announcements and reviews that were stored last.
    pub fn latest(self, most: usize) -> Result<Vec<StoredEvent>, Error> {
        let sql = format!("{CACHED} NOT INDEXED WHERE live AND kind >= {REVIEW} ORDER BY row DESC LIMIT ?");
        self.0.all(&sql, [most], EventRow::read)?.into_iter().map(|event| self.stored(event)).collect()
    }

    pub fn event_at(self, author: PublicKey, kind: Kind, d: &str) -> Result<Option<StoredEvent>, Error> {
        let event = self.0.one(
            &format!("{CACHED} WHERE author = ? AND kind = ? AND d = ?"),
            (author.to_bytes(), kind.as_u16(), d),
            EventRow::read,
        )?;
        event.map(|event| self.stored(event)).transpose()
    }

    fn stored(self, event: EventRow) -> Result<StoredEvent, Error> {
        let EventRow { row, author, kind, d, id, created_at, .. } = event;
        let (author, id) = (PublicKey::from_byte_array(author), EventId::from_byte_array(id));
        Ok(StoredEvent { author, kind, d, id, created_at: created_at.unsigned_abs(), body: self.body(row)? })
    }

    pub fn follows(self, author: PublicKey) -> Result<Vec<PublicKey>, Error> {
        Ok(match self.event_at(author, Kind::ContactList, "")? {
            Some(StoredEvent { body: Content::Follows(keys), .. }) => keys,
            _ => Vec::new(),
        })
    }

    /// Empty if the viewer follows nobody, and then all voices are equal.
    pub fn circles(self, viewer: Option<PublicKey>) -> Result<HashMap<PublicKey, Circle>, Error> {
        let (mut circles, followed) =
            (HashMap::new(), viewer.map(|viewer| self.follows(viewer)).transpose()?.unwrap_or_default());
        for key in &followed {
            circles.extend(self.follows(*key)?.into_iter().map(|key| (key, Circle::FollowedByFollowed)));
        }
        circles.extend(followed.iter().map(|key| (*key, Circle::Followed)));
        circles.extend(viewer.filter(|_| !followed.is_empty()).map(|viewer| (viewer, Circle::You)));
        Ok(circles)
    }

    /// The rating that an author gives each mint, by the mint's id.
    pub fn ratings_by(self, author: PublicKey) -> Result<HashMap<String, u8>, Error> {
        let (mut ratings, mut mints) = (HashMap::new(), HashSet::new());
        for event in self.0.all(
            &format!("{CACHED} WHERE author = ? AND kind = {REVIEW} AND live"),
            [author.to_bytes()],
            EventRow::read,
        )? {
            let Content::Review(review) = self.body(event.row)? else { continue };
            let by_d = self.0.one(
                "SELECT mint FROM reviews_by_d WHERE d = ? AND event = ?",
                (&event.d, event.row),
                |row| row.get(0),
            )?;
            mints.extend(review.mints.into_iter().chain(by_d.flatten()));
        }
        for id in mints {
            let voice = self.mint(&id)?.map(|mint| self.voice((mint.row, true, author.to_bytes()))).transpose()?;
            ratings.extend(voice.flatten().flatten().map(|stars| (id, stars)));
        }
        Ok(ratings)
    }

    pub fn probes(self, mint: &MintRow) -> Result<Vec<ProbeRecord>, Error> {
        Ok(self.0.all("SELECT at, latency_ms FROM probes WHERE mint = ? ORDER BY at", [mint.row], |row| {
            Ok(ProbeRecord { at: row.get(0)?, latency_ms: row.get(1)? })
        })?)
    }

    /// The share of probes that were answered, and their mean latency.
    pub fn uptime(self, mint: &MintRow) -> Result<(Option<f64>, Option<f64>), Error> {
        let sql = "SELECT avg(latency_ms IS NOT NULL), avg(latency_ms) FROM probes WHERE mint = ?";
        Ok(self.0.one(sql, [mint.row], |row| row.try_into())?.unwrap_or_default())
    }
}
