//! One round of a survey: batches are posted while there is room for them, and taken in as they end.
//!
//! A batch is stored before it is posted, and is posted under a key made of its number. Its outcome is taken in by one
//! transaction. So after a kill each page has ended, or is in just one stored batch, or has not been touched.

mod intake;
mod posting;
mod results;

use std::collections::{HashMap, HashSet, VecDeque};
use std::time::{Duration, Instant};

use earnest_node::Store;
use earnest_node::surveys::{BatchRecord, SurveyStanding};
use earnest_protocol::requester::{Requester, RequesterStatus};
use earnest_protocol::{Machine, Party};
use earnest_wallet::MintUrl;
use nostr::PublicKey;
use url::Url;

use super::batch::Batch;
use super::plan::damaged;
use super::presence::Presence;
use super::run::{Context, SurveyProgress};
use crate::{BountyId, Error, ErrorCode, Result};

/// This process tells of its own changes at once. Those of others are looked for this often.
const LOOK_EVERY: Duration = Duration::from_millis(200);
const LIST_ROWS_AT_ONCE: u32 = 5000;

/// How a round has ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum RoundEnd {
    Complete,
    Stopped,
}

pub(super) struct Round<'a> {
    survey: &'a Context,
    store: &'a Store,
    number: u32,
    /// The URL of each row of the list.
    urls: Vec<Url>,
    /// For each page, how many rows of the list have its URL. It is 0 for all rows but the first of those.
    rows_of_page: Vec<u32>,
    places: Vec<PlaceState>,
    /// The place whose turn it is for a new batch.
    next_place: usize,
    /// Stored batches that are posted next.
    planned: VecDeque<StoredBatch>,
    /// Stored batches for which the Workers had no time. They come after the untouched pages.
    put_off: VecDeque<StoredBatch>,
    /// Whether a Worker has finished a batch since the last one was put off.
    has_a_worker_come_free: bool,
    /// Unless one has, they wait until then.
    put_off_until: Instant,
    open: HashMap<BountyId, OpenBatch>,
    /// The mint whose fees the estimates assume.
    mint: Option<MintUrl>,
    /// What keeps batches from being posted. The end of an open batch may clear it, by bringing money back.
    obstacle: Option<Error>,
    is_stopping: bool,
    ended_rows: u64,
}

#[derive(Default)]
struct PlaceState {
    /// The pages that are in no batch yet.
    untouched: VecDeque<u32>,
    presence: Presence,
}

struct StoredBatch {
    number: u64,
    batch: Batch,
    /// The most that its bounty can cost, once that has been worked out.
    most_cost: Option<u64>,
}

struct OpenBatch {
    stored: StoredBatch,
    posted_at: Instant,
    /// The Worker that is at work on it.
    worker: Option<PublicKey>,
    /// Whether its money has yet to leave the wallet.
    may_lock_more: bool,
}

impl<'a> Round<'a> {
    /// Reads where the round stands.
    pub(super) fn load(survey: &'a Context, number: u32) -> Result<Self> {
        let store = survey.home.node()?.store();
        let mut round = Self {
            survey,
            store,
            number,
            urls: Vec::new(),
            rows_of_page: vec![0; survey.plan.list_rows as usize],
            places: (0..survey.plan.place_count()).map(|_| PlaceState::default()).collect(),
            next_place: 0,
            planned: VecDeque::new(),
            put_off: VecDeque::new(),
            has_a_worker_come_free: false,
            put_off_until: Instant::now(),
            open: HashMap::new(),
            mint: None,
            obstacle: None,
            is_stopping: false,
            ended_rows: store.survey_tallies(&survey.key, Some(number))?.iter().map(|tally| tally.rows).sum(),
        };
        round.load_list()?;
        let mut touched: HashSet<_> = store.ended_pages(&survey.key, number)?.into_iter().collect();
        let served: HashSet<_> = touched.iter().map(|(_, place)| *place).collect();
        for BatchRecord { number, work } in store.unfinished_batches(&survey.key)? {
            let batch: Batch = serde_json::from_str(&work).map_err(|_| damaged(&survey.key))?;
            touched.extend(batch.pages.iter().map(|wanted| (wanted.page, batch.place)));
            round.take_up(StoredBatch { number, batch, most_cost: None })?;
        }
        for (place, state) in (0..).zip(&mut round.places) {
            let pages = (0..).zip(&round.rows_of_page).filter(|(_, rows)| **rows > 0).map(|(page, _)| page);
            state.untouched = pages.filter(|page| !touched.contains(&(*page, place))).collect();
            if served.contains(&place) {
                state.presence = Presence::resumed(Instant::now());
            }
        }
        Ok(round)
    }

    fn load_list(&mut self) -> Result<()> {
        for first in (0..self.survey.plan.list_rows).step_by(LIST_ROWS_AT_ONCE as usize) {
            for row in self.store.survey_list(&self.survey.key, first, LIST_ROWS_AT_ONCE)? {
                *self.rows_of_page.get_mut(row.page as usize).ok_or_else(|| damaged(&self.survey.key))? += 1;
                self.urls.push(row.url);
            }
        }
        if self.urls.len() != self.rows_of_page.len() {
            return Err(damaged(&self.survey.key));
        }
        Ok(())
    }

    /// Runs until every page has ended, or the survey is stopped and its open batches have. Something else has to
    /// drive the bounties.
    pub(super) async fn run(mut self, tell: &mut (impl FnMut(SurveyProgress) + Send)) -> Result<RoundEnd> {
        let mut changes = self.store.watch();
        let mut last_change = self.store.last_change()?;
        let mut changed: Vec<_> = self.open.keys().copied().collect();
        self.catch_up(&changed).await?;
        loop {
            changes.mark_unchanged();
            self.notice_a_stop()?;
            for id in changed {
                self.look_at(id, tell).await?;
            }
            if !self.is_stopping {
                self.post_batches().await?;
            }
            tell(SurveyProgress::Rows { round: self.number, ended: self.ended_rows });
            let has_more_to_post = !self.put_off.is_empty() && !self.is_stopping && self.obstacle.is_none();
            if self.open.is_empty() && !has_more_to_post {
                return self.end();
            }
            tokio::time::timeout(LOOK_EVERY, changes.changed()).await.ok();
            let since = self.store.changed_since::<Requester>(last_change)?;
            last_change = since.keys().copied().max().unwrap_or(last_change);
            changed = since.into_values().collect();
            // A bounty that is forgotten leaves no change behind.
            changed.extend(self.open.keys().filter(|id| matches!(self.store.has_asked(**id), Ok(false))));
        }
    }

    /// A batch that was open while no process ran must not be judged by what was known before.
    async fn catch_up(&self, ids: &[BountyId]) -> Result<()> {
        let home = &self.survey.home;
        let readable: Vec<_> =
            ids.iter().copied().filter(|id| matches!(home.machine::<Requester>(*id), Ok(Some(_)))).collect();
        if !readable.is_empty() {
            home.node()?.bring_up_to_date(&readable).await?;
        }
        Ok(())
    }

    fn notice_a_stop(&mut self) -> Result<()> {
        if !self.is_stopping && self.survey.record()?.standing == SurveyStanding::Stopped {
            self.is_stopping = true;
            for id in self.open.keys() {
                self.survey.home.node()?.withdraw(*id);
            }
        }
        Ok(())
    }

    /// Follows a bounty that has changed, and takes it in if it is one of the open batches and is over.
    async fn look_at(&mut self, id: BountyId, tell: &mut (impl FnMut(SurveyProgress) + Send)) -> Result<()> {
        let Some(open) = self.open.get_mut(&id) else { return Ok(()) };
        let requester = match self.survey.home.machine::<Requester>(id) {
            Ok(Some(requester)) => requester,
            Ok(None) => return self.take_in_lost(id, &earnest_node::Error::NoSuchBounty(id).into()),
            Err(error) if error.code == ErrorCode::DamagedBounty => return self.take_in_lost(id, &error),
            Err(error) => return Err(error),
        };
        open.may_lock_more = requester.may_lock_more();
        open.worker = requester.selection().map(|selection| selection.worker());
        if let Some(worker) = open.worker {
            self.places[open.stored.batch.place as usize].presence.note_work(worker, Instant::now());
        }
        let RequesterStatus::Ended { ending, .. } = requester.status() else { return Ok(()) };
        // Until a batch's money is back its Worker may yet be paid, so its pages must go to no other.
        if let Some(refund_at) = self.survey.home.refund_at(&requester).filter(|_| self.survey.plan.is_batched) {
            open.worker = None;
            tell(SurveyProgress::AwaitingMoney { query_id: id, refund_at });
            return Ok(());
        }
        self.take_in(&requester, &ending).await
    }

    fn end(mut self) -> Result<RoundEnd> {
        if !self.is_stopping {
            return self.obstacle.map_or(Ok(RoundEnd::Complete), Err);
        }
        while let Some(stored) = self.planned.pop_front().or_else(|| self.put_off.pop_front()) {
            self.replace(stored.number, Vec::new())?;
        }
        Ok(RoundEnd::Stopped)
    }

    fn host_of(&self, page: u32) -> &str {
        self.urls[page as usize].host_str().unwrap_or_default()
    }
}
