//! Which batch is posted next, and whether there is money for it.

use std::time::Instant;

use earnest_node::IdempotentCall;

use super::{OpenBatch, Round, StoredBatch};
use crate::surveys::batch::{Batch, Failure};
use crate::surveys::packing;
use crate::{BountyId, ErrorCode, NewBounty, Result};

const MOST_OPEN_BATCHES: usize = 16;
/// Each bounty of a single page takes as many requests to the mint and the relays as a whole batch does.
const MOST_OPEN_SINGLE_PAGES: usize = 8;

impl Round<'_> {
    /// Takes up a batch that an earlier run has stored, and may have posted.
    pub(super) fn take_up(&mut self, stored: StoredBatch) -> Result<()> {
        match self.store.decision(&self.call_for(&stored)?)? {
            Some(id) => self.note_posted(stored, id),
            None => {
                self.planned.push_back(stored);
                Ok(())
            }
        }
    }

    /// Posts batches until enough are open, or none is left, or something is in the way.
    pub(super) async fn post_batches(&mut self) -> Result<()> {
        let most_open = if self.survey.plan.is_batched { MOST_OPEN_BATCHES } else { MOST_OPEN_SINGLE_PAGES };
        while self.obstacle.is_none()
            && self.open.len() < most_open
            && let Some(mut stored) = self.next_batch()?
        {
            if self.is_hopeless(&stored.batch) {
                let no_quote = Failure::of_no_quote(self.survey.plan.place_name(stored.batch.place), None);
                self.give_up(stored, &no_quote)?;
                continue;
            }
            match self.affordable_pages(&mut stored).await {
                Ok(count) if count == stored.batch.pages.len() => self.post(stored).await?,
                // The open batches have yet to show what they cost.
                Ok(_) if !self.open.is_empty() => {
                    self.planned.push_front(stored);
                    break;
                }
                Ok(count) => self.post_a_part(stored, count).await?,
                Err(error) => {
                    self.planned.push_front(stored);
                    self.obstacle = Some(error);
                }
            }
        }
        Ok(())
    }

    /// Further tries come first, while the Workers that quoted for the first remember it.
    fn next_batch(&mut self) -> Result<Option<StoredBatch>> {
        if let Some(at) = self.planned.iter().position(|stored| self.has_room_in(stored.batch.place)) {
            return Ok(self.planned.remove(at));
        }
        for _ in 0..self.places.len() {
            let place = self.next_place as u32;
            self.next_place = (self.next_place + 1) % self.places.len();
            if !self.has_room_in(place) {
                continue;
            }
            let untouched = &mut self.places[place as usize].untouched;
            if let Some(pages) = packing::pack(&self.survey.plan, &self.urls, untouched, place)? {
                let batch = Batch::new(place, pages);
                let number = self.store.add_batch(&self.survey.key, &batch.to_json())?;
                return Ok(Some(StoredBatch { number, batch, most_cost: None }));
            }
        }
        let is_too_soon = Instant::now() < self.put_off_until || self.open.values().any(|open| open.worker.is_some());
        if is_too_soon && !self.has_a_worker_come_free {
            return Ok(None);
        }
        let at = self.put_off.iter().position(|stored| self.has_room_in(stored.batch.place));
        Ok(at.and_then(|at| self.put_off.remove(at)))
    }

    fn has_room_in(&self, place: u32) -> bool {
        self.places[place as usize].presence.has_a_worker()
            || !self.open.values().any(|open| open.stored.batch.place == place)
    }

    fn is_hopeless(&self, batch: &Batch) -> bool {
        let presence = &self.places[batch.place as usize].presence;
        batch.pages.iter().all(|wanted| presence.is_hopeless(self.host_of(wanted.page)))
    }

    /// About how many of a batch's pages the wallet and the budget can pay for, beside the open batches.
    async fn affordable_pages(&mut self, stored: &mut StoredBatch) -> Result<usize> {
        let home = &self.survey.home;
        let first_page = &self.urls[stored.batch.pages[0].page as usize];
        let page = self.survey.plan.page_bounty(first_page, stored.batch.place)?;
        let mint = match &self.mint {
            Some(mint) => mint,
            None => self.mint.insert(home.prepare(page.clone(), |_| {}).await?.mint),
        }
        .clone();
        let most_cost = match stored.most_cost {
            Some(known) => known,
            None => *stored.most_cost.insert(home.most_cost(self.bounty_for(&stored.batch)?, &mint)?),
        };
        let yet_to_lock = self.open.values().filter(|open| open.may_lock_more);
        let promised = yet_to_lock.filter_map(|open| open.stored.most_cost).fold(0, u64::saturating_add);
        let room = home.most_held_for(&page)?.saturating_sub(promised).min(home.left_of(&self.survey.budget())?);
        let pages = stored.batch.pages.len() as u128;
        Ok((pages * u128::from(room) / u128::from(most_cost.max(1))).min(pages) as usize)
    }

    /// Splits a batch that is too dear. One that cannot be split is posted, which names the money that is lacking.
    async fn post_a_part(&mut self, stored: StoredBatch, affordable: usize) -> Result<()> {
        let fewest = self.survey.plan.fewest_pages();
        let pages = stored.batch.pages.len();
        if pages < 2 * fewest {
            return self.post(stored).await;
        }
        let parts = stored.batch.split(affordable.clamp(fewest, pages - fewest));
        for part in self.replace(stored.number, parts.into())?.into_iter().rev() {
            self.planned.push_front(part);
        }
        Ok(())
    }

    async fn post(&mut self, stored: StoredBatch) -> Result<()> {
        let parse = || {
            self.survey.check_allowance(&self.urls[stored.batch.pages[0].page as usize])?;
            self.bounty_for(&stored.batch)
        };
        match self.survey.home.store_once(parse, Some(&self.call_for(&stored)?), Some(&self.survey.budget())).await {
            Ok(id) => self.note_posted(stored, id),
            // The bounty may have been stored all the same, which only a new look at the store can tell.
            Err(error) if error.code == ErrorCode::Storage => Err(error),
            Err(error) => {
                self.planned.push_front(stored);
                self.obstacle = Some(error);
                Ok(())
            }
        }
    }

    fn note_posted(&mut self, stored: StoredBatch, id: BountyId) -> Result<()> {
        self.store.set_batch_bounty(stored.number, id)?;
        self.open.insert(id, OpenBatch { stored, posted_at: Instant::now(), worker: None, may_lock_more: true });
        Ok(())
    }

    fn bounty_for(&self, batch: &Batch) -> Result<NewBounty> {
        let urls = batch.pages.iter().map(|wanted| &self.urls[wanted.page as usize]);
        packing::bounty(&self.survey.plan, urls, batch.place, batch.avoided.clone(), batch.rest_of)
    }

    fn call_for(&self, stored: &StoredBatch) -> Result<IdempotentCall> {
        Ok(IdempotentCall::new(format!("survey {} batch {}", self.survey.key, stored.number), &"batch")?)
    }
}
